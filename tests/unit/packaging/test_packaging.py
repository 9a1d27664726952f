"""The pins and checks of a release that need no build."""

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from support.packaging import conda_packages, linking, wheels
from support.packaging.files import ROOT
from support.packaging.platforms import PLATFORMS, this_platform


def test_the_committed_manifest_names_each_platform_and_no_address_checksum_or_version():
    spec = yaml.safe_load((ROOT / "plugin.yaml").read_text())["spec"]
    labels = [entry["selector"]["matchLabels"] for entry in spec["platforms"]]
    assert ["{os}-{arch}".format_map(each) for each in labels] == list(PLATFORMS)
    assert {entry[key] for entry in spec["platforms"] for key in ("uri", "sha256")} == {None}
    assert spec["version"] is spec["homepage"] is None


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_lock_meets_the_requirements_in_setup_cfg(platform):
    pinned = dict(parse_wheel_filename(name)[:2] for name in wheels.locked(platform))
    for requirement in map(Requirement, wheels.requirements()):
        assert pinned[canonicalize_name(requirement.name)] in requirement.specifier


def test_a_wheel_with_another_checksum_stops_the_build(tmp_path, monkeypatch):
    name = next(iter(wheels.locked(this_platform())))
    monkeypatch.setattr(wheels, "_STORE", tmp_path)
    monkeypatch.setattr(wheels, "_download", lambda *_: (tmp_path / name).write_text("changed"))
    with pytest.raises(SystemExit, match=name):
        wheels.locked_wheels(this_platform())


def test_an_interpreter_with_another_checksum_stops_the_build(tmp_path, monkeypatch):
    (tmp_path / PLATFORMS["linux-amd64"].conda_name).mkdir()
    monkeypatch.setattr(conda_packages, "_STORE", tmp_path)
    monkeypatch.setattr(conda_packages, "_download", lambda path: path.write_text("changed"))
    with pytest.raises(SystemExit, match="did not deliver"):
        conda_packages.unpack_locked("linux-amd64", tmp_path)


@pytest.mark.parametrize(
    ("library", "search_path", "is_found"),
    [
        ("libssl.so.3", ["$ORIGIN/../lib"], True),
        ("libssl.so.3", ["/opt/build/lib", "$ORIGIN"], False),
        ("@rpath/libssl.so.3", ["@loader_path/../lib/"], True),
        ("@loader_path/../lib/libssl.so.3", [], True),
        ("/opt/homebrew/lib/libssl.so.3", ["@loader_path/../lib"], False),
        ("/usr/lib/libSystem.B.dylib", [], True),
    ],
)
def test_a_library_must_be_the_systems_or_in_the_archive(
    library, search_path, is_found, monkeypatch
):
    monkeypatch.setattr(linking, "_elf_needs", lambda _: linking.Needs([library], search_path))
    files = {"python/bin/python": b"\x7fELF", "python/lib/libssl.so.3": b""}
    assert (linking.missing_libraries(files) == []) == is_found
