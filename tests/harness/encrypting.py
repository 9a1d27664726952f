"""Files that the real sops has encrypted, and reading them in the test's own folder."""

import subprocess
from pathlib import Path

import pytest
import yaml

from harness.age_keys import RECIPIENT
from harness.builders import secret
from harness.canaries import assert_no_canary, canary
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.sources import read_manifests

PASSWORD = canary()
DB = secret(stringData={"password": PASSWORD, "flag": "yes", "pem": "a\nb\n"})


def encrypt(name, text, *flags):
    Path(name).write_text(text)
    subprocess.run(["sops", "--encrypt", "--age", RECIPIENT, *flags, "-i", name], check=True)
    encrypted = Path(name).read_text()
    assert PASSWORD not in encrypted
    return encrypted


def encrypt_db():
    return encrypt("db.yaml", yaml.dump(DB), "--encrypted-regex", "^stringData$")


def refusal(*filenames, **options):
    with pytest.raises(InputError) as caught:
        read_manifests(filenames, warn=pytest.fail, **options)
    assert_no_canary(str(caught.value), "the error")
    return str(caught.value)


def built(**options):
    return [
        each.body for each in read_manifests([], kustomization=".", warn=pytest.fail, **options)
    ]
