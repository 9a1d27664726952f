"""The temporary Secret of `--force`. A later release may be the one that finds it."""

import json

import pytest

from harness.builders import config_map, job, secret
from harness.places import DATA
from harness.planning import target_of
from kubectl_safeapply.deletion.backup import backup_address, packed, unpacked
from kubectl_safeapply.kube.objects import ObjectRef, with_metadata
from kubectl_safeapply.recreate.replacement import as_trusted

FIXTURES = DATA / "formats" / "backup"
BACKUP, OBJECT = (json.loads((FIXTURES / f"{n}.json").read_text()) for n in ("backup", "object"))


def test_a_stored_backup_is_found_and_opens():
    assert backup_address(ObjectRef.of(OBJECT)).ref == ObjectRef.of(BACKUP)
    assert unpacked(BACKUP) == OBJECT


@pytest.mark.parametrize("obj", [secret(data={"a": "/wA=", "b": ""}), config_map(), job()])
def test_an_object_comes_back_whole(obj):
    obj = with_metadata(obj, uid="1")
    assert unpacked(BACKUP | {"data": packed(obj)}) == obj


@pytest.mark.parametrize("lost", BACKUP["data"])
def test_a_backup_that_lacks_a_key_is_not_trusted(lost):
    data = {key: value for key, value in BACKUP["data"].items() if key != lost}
    assert unpacked(BACKUP | {"data": data}) is None


def test_a_backup_of_a_workload_decides_nothing_but_its_credentials():
    notes = {"kubectl-safeapply/create-only": "/spec"}
    held = job(env={"DB_PASSWORD": "CANARY1"}, container={"image": "other:1"}, annotations=notes)
    trusted = as_trusted(held, target_of(job(env={"DB_PASSWORD": "CANARY2"})))
    assert trusted["spec"] == job(env={"DB_PASSWORD": "CANARY1"})["spec"]
