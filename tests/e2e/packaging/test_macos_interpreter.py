"""The interpreter for macOS can't run here, so its binaries are read."""

import hashlib
import json

import pytest

from support.packaging.conda_packages import unpack_locked
from support.packaging.interpreter import PROGRAM, interpreter_for
from support.packaging.linking import is_binary, missing_libraries


@pytest.mark.parametrize("platform", ["darwin-amd64", "darwin-arm64"])
def test_each_binary_is_as_conda_forge_built_it_and_finds_its_libraries(platform, tmp_path):
    published = {
        entry["sha256"]
        for package in unpack_locked(platform, tmp_path)
        for entry in json.loads((package / "info/paths.json").read_text())["paths"]
        if "sha256" in entry
    }
    files = dict(interpreter_for(platform).files)
    binaries = [name for name, data in files.items() if is_binary(data)]
    assert {PROGRAM, "lib/libssl.3.dylib"} < set(binaries)
    assert {hashlib.sha256(files[name]).hexdigest() for name in binaries} <= published
    assert missing_libraries(files) == []
    del files["lib/libssl.3.dylib"]
    assert "libssl.3.dylib for " in missing_libraries(files)[0]
