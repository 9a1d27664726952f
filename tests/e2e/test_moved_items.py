"""A field that the user names by its position stays hidden when its list changes."""

import pytest

from harness.builders import config_map, deployment
from harness.canaries import canary

POINTER = "/spec/template/spec/containers/0/env/0/value"
FLAG = f"--sensitive=deploy:{POINTER}"
ANNOTATION = {"kubectl-safeapply/sensitive": POINTER}


def add_sidecar_in_front(cluster):
    sidecar = {"name": "proxy", "image": "proxy:1", "env": [{"name": "MODE", "value": "on"}]}
    patch = [{"op": "add", "path": "/spec/template/spec/containers/0", "value": sidecar}]
    cluster.patch(deployment(), patch, kind="json")


def test_a_forgotten_flag_follows_the_variable_and_hides_no_other(cluster):
    dsn = {"DSN": canary()}
    cluster.safeapply(deployment(env=dsn), "--server-side", FLAG)
    moved = deployment(env={"LEVEL": "readable"} | dsn)
    for mode in ("--server-side", "--server-side", "--server-side=false"):
        assert "value: readable" in cluster.safeapply(moved, mode, "-o", "yaml").stdout
    assert "readable" in cluster.record_text(moved)


@pytest.mark.parametrize("mode", ["--server-side", "--server-side=false"])
@pytest.mark.parametrize("naming", ["flag", "forgotten flag", "annotation"])
def test_another_writers_sidecar_uncovers_nothing(cluster, mode, naming):
    def app():
        annotations = ANNOTATION if naming == "annotation" else None
        return deployment(env={"DSN": canary()}, annotations=annotations)

    cluster.safeapply(app(), mode, *[FLAG] * (naming != "annotation"))
    add_sidecar_in_front(cluster)
    flags = [mode, *[FLAG] * (naming == "flag")]
    assert "(after)" in cluster.safeapply("diff", app(), *flags, code=1).stdout
    assert "name: DSN" in cluster.safeapply(app(), *flags, "-o", "yaml").stdout
    assert "name: DSN" in cluster.safeapply("diff", config_map(), "--prune", code=1).stdout


def test_a_position_that_the_first_release_stored_hides_the_whole_list(cluster):
    dsn = {"DSN": canary()}
    stored = deployment(env=dsn, annotations=ANNOTATION)
    cluster.kubectl("apply", stored, "--server-side", "--field-manager=kubectl-safeapply")
    add_sidecar_in_front(cluster)
    assert "name: DSN" in cluster.safeapply("diff", config_map(), "--prune", code=1).stdout
    cluster.safeapply(deployment(env={"LEVEL": "1"} | dsn), "--server-side=false", "-o", "yaml")
    assert "<redacted>" in cluster.record_text(stored)
