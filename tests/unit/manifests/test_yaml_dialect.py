import json

import pytest

from harness.places import DATA
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.sources import read_manifests

CASES = json.loads((DATA / "yaml-dialect.json").read_text("utf-8"))
HEADER = "apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: w\n"


@pytest.fixture
def value_of(tmp_path):
    def read(fragment):
        path = tmp_path / "w.yaml"
        path.write_bytes((HEADER + fragment).encode())
        (manifest,) = read_manifests([str(path)], warn=pytest.fail)
        return manifest.body["value"]

    return read


def exactly(value):
    """Python holds 1, 1.0 and True equal. Their JSON differs."""
    return json.dumps(value, sort_keys=True)


@pytest.mark.parametrize("case", [c for c in CASES if "value" in c], ids=lambda c: c["name"])
def test_a_fragment_has_the_value_that_kubectl_reads(value_of, case):
    assert exactly(value_of(case["yaml"])) == exactly(case["value"])


@pytest.mark.parametrize("case", [c for c in CASES if c.get("refused")], ids=lambda c: c["name"])
def test_a_fragment_that_kubectl_refuses_is_refused_by_line_and_column(value_of, case):
    with pytest.raises(InputError, match=r"w\.yaml:[5-8]:\d+: "):
        value_of(case["yaml"])
