import json
from pathlib import Path

import pytest

from harness.builders import config_map
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.sources import read_export, read_manifests

DB = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\nstringData:\n  password: CANARYé\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _tree():
    for name in ["b.yaml", "B.yml", ".h.json", "a/x.yaml", "a.yaml", "c.txt", "d,[e].yaml"]:
        path = Path("d", name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(config_map(path.name)))


@pytest.mark.usefixtures("_tree")
@pytest.mark.parametrize(
    ("filenames", "recursive", "expected"),
    [
        (["d"], False, ".h.json B.yml a.yaml b.yaml d,[e].yaml"),
        (["d/"], True, ".h.json B.yml x.yaml a.yaml b.yaml d,[e].yaml"),
        (["d/c.txt,d/a", "d/b.yaml"], False, "c.txt x.yaml b.yaml"),
        (['"d/d,[e].yaml"'], False, "d,[e].yaml"),
        (["d/*.json", "d/[^ad].y*"], False, ".h.json B.yml b.yaml"),
        (["*/*/?.yaml", "d/*/"], False, "x.yaml x.yaml"),
    ],
)
def test_files_are_found_in_kubectls_order(filenames, recursive, expected):
    manifests = read_manifests(filenames, recursive=recursive, warn=pytest.fail)
    assert [manifest.body["metadata"]["name"] for manifest in manifests] == expected.split()


@pytest.mark.parametrize(
    ("filenames", "options", "expected"),
    [
        (["no\x1b.yaml"], {}, r"no\\x1b.yaml: the path does not exist"),
        (["*.yaml"], {}, "no file matches"),
        (["a,"], {}, "empty file name"),
        ([""], {}, "empty file name"),
        (['"a'], {}, "misplaced quote"),
        ([DB], {}, "not text of several lines"),
        (["-", "-"], {}, "only once"),
        (["a"], {"kustomization": "."}, "only one of -f or -k"),
        ([], {"kustomization": ".", "recursive": True}, "can't be used with -f or -R"),
    ],
)
def test_a_bad_source_is_refused(filenames, options, expected):
    with pytest.raises(InputError, match=expected):
        read_manifests(filenames, warn=pytest.fail, **options)


def test_an_export_goes_on_past_what_is_unreadable_or_no_object():
    Path("a.yaml").write_text('a: "CANARY')
    Path("b.yaml").write_text(f"text\n---\nversion: 1\n---\n{DB}sops: {{mac: x}}\n")
    Path("c.json").write_text('[1, {"metadata": {"annotations": {}}}]')
    failures = []
    found = read_export(
        ["absent", "."],
        recursive=False,
        warn=pytest.fail,
        unreadable=lambda source, _why: failures.append(source),
    )
    assert [(each.where(), each.body["kind"], each.body["metadata"]["name"]) for each in found] == [
        ("b.yaml:5", "Secret", "db"),
        ("c.json:1", "", ""),
    ]
    assert failures == ["absent", "a.yaml:1:4"]
