"""A field that the user names by its position stays hidden when its list changes."""

import pytest

from harness.builders import config_map, crd, deployment, widget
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


@pytest.mark.parametrize("mode", ["--server-side", "--server-side=false"])
def test_a_key_that_is_a_number_is_no_position(cluster, mode):
    settings = config_map(data={"license": canary(), "1001": canary(), "level": "info"})
    cluster.safeapply(settings, "--server-side", "--sensitive=cm:/data/license,/data/1001")
    for _ in range(2):
        assert "level: info" in cluster.safeapply(settings, mode, "-o", "yaml").stdout


def test_a_pointer_to_a_whole_list_covers_the_items_that_it_gains(cluster):
    env = {"DSN": canary()}
    cluster.safeapply(deployment(env=env), "--server-side", FLAG.removesuffix("/0/value"))
    assert (
        "name: MORE" in cluster.safeapply(deployment(env=env | {"MORE": canary()}), "-oyaml").stdout
    )


def test_a_name_that_is_sensitive_itself_is_not_stored_in_the_annotation(cluster):
    obj = widget(cluster.group, spec={"env": [{"name": canary(), "value": canary()}]})
    flag = "--sensitive=widget:/spec/env/0/name,/spec/env/0/value"
    cluster.safeapply(crd(cluster.group), obj, "--server-side", flag)
    stored = cluster.get(obj)["metadata"]["annotations"]["kubectl-safeapply/sensitive"]
    assert stored == "/spec/env/*/name,/spec/env/*/value"


def test_a_flag_is_followed_from_the_record_that_kubectl_wrote(cluster):
    cluster.kubectl("apply", deployment(env={"DSN": canary()}))
    add_sidecar_in_front(cluster)
    assert "name: DSN" in cluster.safeapply("diff", config_map(), "--prune", FLAG, code=1).stdout
    renamed = deployment(env={"DB_DSN": canary()})
    assert "name: DSN" in cluster.safeapply("diff", renamed, FLAG, code=1).stdout
