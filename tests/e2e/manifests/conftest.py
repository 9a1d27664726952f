import os

import pytest

from harness.age_keys import IDENTITY
from support.cluster.programs import companion_programs, control_plane_programs


@pytest.fixture
def programs_and_key(tmp_path, monkeypatch):
    folders = [companion_programs(), control_plane_programs()]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("SOPS_AGE_KEY", IDENTITY)
    monkeypatch.chdir(tmp_path)
