"""Objects that others write too: create-only fields, and `--overwrite=false`."""

import pytest

from harness.builders import config_map, deployment, manifest, secret, service
from harness.canaries import b64, canary
from harness.comparing import container
from harness.faulty_relay import through_relay

pytestmark = pytest.mark.parametrize("mode", ["--server-side=false", "--server-side"])


def create_only(pointers):
    return {"kubectl-safeapply/create-only": pointers}


def test_a_create_only_key_is_seeded_and_then_the_apps(cluster, mode):
    def db(**keys):
        return secret(stringData=keys, annotations=create_only("/data/seed,/data/unused"))

    seed, unused, rotated, password = canary(), canary(), canary(), canary()
    cluster.safeapply(db(seed=seed, unused=unused, password=password), mode)
    cluster.patch(secret(), {"data": {"seed": b64(rotated)}})
    later = db(seed=canary(), unused=canary(), password=password)
    assert cluster.safeapply("diff", later, mode).stdout == ""

    cluster.safeapply(later, mode)
    cluster.safeapply(db(password=password), mode)
    assert cluster.secret_data() == {"seed": rotated, "unused": unused, "password": password}

    cluster.patch(secret(), {"data": {"seed": None, "password": b64(canary())}})
    shown = cluster.safeapply(
        "diff", later, mode, *["--force-conflicts"] * ("=" not in mode), code=1
    )
    assert "+  password: <redacted> (after)\n+  seed: <redacted>\n" in shown.stdout


def test_a_secrets_whole_contents_can_be_the_apps(cluster, mode):
    annotations, theirs = create_only("/data/*"), {"a": canary(), "b": canary()}
    cluster.safeapply(secret(stringData={"a": "seed"}, annotations=annotations), mode)
    cluster.patch(secret(), {"data": {key: b64(value) for key, value in theirs.items()}})
    cluster.safeapply(secret(annotations=annotations, labels={"v": "2"}), mode)
    assert cluster.secret_data() == theirs
    assert cluster.get(secret())["metadata"]["labels"] == {"v": "2"}


def test_replicas_can_be_create_only(cluster, mode):
    def app(image):
        fields = {"spec": {"replicas": 2}, "annotations": create_only("/spec/replicas")}
        return deployment(env={"API_TOKEN": canary()}, container={"image": image}, **fields)

    cluster.safeapply(app("app:1"), mode)
    assert cluster.get(app(""))["spec"]["replicas"] == 2
    cluster.patch(app(""), {"spec": {"replicas": 5}}, subresource="scale")
    cluster.safeapply(app("app:2"), mode)
    live = cluster.get(app(""))
    assert (live["spec"]["replicas"], container(live)["image"]) == (5, "app:2")


def test_without_overwrite_another_writers_change_stands(cluster, mode):
    def both(password, level):
        return secret(stringData={"password": password}), config_map(data={"level": level})

    cluster.safeapply(*both(canary(), "1"), mode)
    ours, theirs = both(canary(), "2"), canary()
    cluster.safeapply(*ours, mode, "--overwrite=false")
    cluster.patch(secret(), {"data": {"password": b64(theirs)}}, manager="rotator")
    cluster.patch(config_map(), {"data": {"level": "9"}}, manager="admin")
    first, second = cluster.safeapply(*ours, mode, "--overwrite=false", code=1).stderr.splitlines()
    assert 'secret/db: --overwrite=false keeps data.password, set by "rotator"' in first
    assert 'data.level, set by "admin"' in second
    assert cluster.secret_data() == {"password": theirs}
    cluster.safeapply(*both(theirs, "9"), mode, "--overwrite=false")


def test_a_create_only_field_survives_in_a_map_that_is_applied_whole(cluster, mode):
    selector = {"app": "web", "colour": "blue"}
    web = service(spec={"selector": selector}, annotations=create_only("/spec/selector/colour"))
    cluster.safeapply(web, secret(stringData={"password": canary()}), mode)
    cluster.patch(web, {"spec": {"selector": {"colour": "green"}}})
    cluster.safeapply(web, mode)
    assert cluster.get(web)["spec"]["selector"] == selector | {"colour": "green"}


def test_a_create_only_value_that_appears_after_the_read_is_kept(cluster, mode):
    theirs = {"key": canary()}

    def create_first(request, forward):
        if request.method != "GET" and not cluster.get(secret()):
            cluster.create(secret(stringData=theirs))
        return forward()

    seeded = secret(stringData={"key": "seed"}, annotations=create_only("/data/*"))
    with through_relay(cluster, create_first):
        cluster.safeapply(seeded, mode, *["--force-conflicts"] * ("=" not in mode))
    assert cluster.secret_data() == theirs


def test_without_overwrite_an_addition_inside_a_plain_list_stands(cluster, mode):
    rule = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}
    role = manifest("rbac.authorization.k8s.io/v1", "Role", "reader", rules=[rule])
    cluster.safeapply(role, secret(stringData={"password": canary()}), mode)
    cluster.patch(role, {"rules": [rule | {"resourceNames": ["one"]}]})
    refusal = cluster.safeapply(role, mode, "--overwrite=false", code=1).stderr
    assert "keeps rules[0].resourceNames" in refusal
    assert " configured " in cluster.safeapply(role, "--dry-run=client").stdout


def test_all_the_data_of_another_writers_secret_can_be_create_only(cluster, mode):
    theirs = {"password": canary()}
    cluster.create(secret(stringData=theirs))
    for _ in range(2):
        ours = secret(stringData={"password": canary()}, annotations=create_only("/data"))
        cluster.safeapply(ours, mode)
        assert cluster.secret_data() == theirs
