import base64
import gzip
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.builders import RECORD, config_map, deployment, manifest, namespace, secret
from harness.canaries import assert_no_canary, canary
from harness.faulty_relay import Reply, through_relay
from harness.processes import on_terminal
from harness.rights import as_user_who_may

KAPP, QBEC = "kapp.k14s.io/original", "qbec.io/last-applied"
KUBECFG = "kubecfg.ksonnet.io/last-applied-configuration"


def leaking(obj):
    """As stock kubectl would leave it."""
    return obj | {"metadata": obj["metadata"] | {"annotations": {RECORD: json.dumps(obj)}}}


def packed(obj):
    return base64.b64encode(gzip.compress(json.dumps(obj).encode())).decode()


def found(result):
    findings = json.loads(result.stdout)["findings"]
    return {(f"{f['kind']}/{f['name']}", f["annotation"]): f["fields"] for f in findings}


def test_the_table_names_object_annotation_and_fields(cluster):
    cluster.leaves_leak_on_purpose = True
    cluster.kubectl(
        "apply",
        secret(stringData={"password": canary(), "tls.key": canary()}),
        deployment(env={"MODE": "fast", "API_TOKEN": canary()}),
        config_map(data={"a": "b"}),
    )
    cluster.safeapply(secret("safe", stringData={"password": canary()}))
    result = cluster.safeapply("audit", "secrets,deploy,cm", code=1)
    ns = cluster.namespace
    in_secret = 'stringData.password, stringData["tls.key"]'
    in_env = "spec.template.spec.containers[0].env[1].value"
    assert result.stdout.splitlines() == [
        f"NAMESPACE       OBJECT                {'ANNOTATION':48}   {'FIELDS':45}   RULES",
        f"{ns}   secret/db             {RECORD}   {in_secret:45}   secret, secret",
        f"{ns}   deployment.apps/web   {RECORD}   {in_env}   env",
        "",
        f"Read 4 objects in namespace {ns}: found values in the metadata of 2 objects.",
    ]
    assert "rotate" in result.stderr
    clean = cluster.safeapply("audit", "secret", "safe")
    verdict, looked_at = clean.stdout.splitlines()
    assert verdict == f"Read 1 object in namespace {ns}: found no values in their metadata."
    assert looked_at.endswith("`--contents` also searches data, specs and old revisions.")


def test_copies_on_any_kind_and_of_other_tools_are_found_once(cluster):
    mine = {"test": cluster.namespace}
    source = secret(stringData={"a": canary()})
    copy = {"labels": mine, "annotations": {RECORD: json.dumps(source)}}
    stateful = json.dumps(deployment(kind="StatefulSet", env={"DB_PASSWORD": canary()}))
    others = {KAPP: json.dumps(source), QBEC: packed(source), KUBECFG: packed(source)}
    exported = json.dumps(secret("export", annotations={QBEC: packed(source)}))
    involved = {"namespace": cluster.namespace}
    for obj in (
        config_map("copy", **copy),
        namespace(f"{cluster.namespace}-copy", **copy),
        manifest("v1", "Event", "seen", involvedObject=involved, **copy),
        manifest(
            "apps/v1",
            "ControllerRevision",
            "web-1",
            labels=mine,
            annotations={RECORD: stateful},
            data={},
        ),
        secret("others", labels=mine, annotations=others),
        secret("cut", labels=mine, annotations={RECORD: json.dumps(source)[:-3]}),
        secret("typo", labels=mine, annotations={RECORD: json.dumps(source | {"kind": "secret"})}),
        secret("export", labels=mine, annotations={RECORD: exported}),
    ):
        cluster.create(obj)
    result = cluster.safeapply("audit", "-l", f"test={cluster.namespace}", "-ojson", code=1)
    assert found(result) == {
        ("ConfigMap/copy", RECORD): ["stringData.a"],
        (f"Namespace/{cluster.namespace}-copy", RECORD): ["stringData.a"],
        ("Event/seen", RECORD): ["stringData.a"],
        ("ControllerRevision/web-1", RECORD): ["spec.template.spec.containers[0].env[0].value"],
        **{("Secret/others", name): ["stringData.a"] for name in others},
        ("Secret/cut", RECORD): [],
        ("Secret/typo", RECORD): ["stringData.a"],
        ("Secret/export", RECORD): [f'metadata.annotations["{QBEC}"]'],
    }
    assert json.loads(result.stdout)["objects"] == 8
    assert "deprecated" not in result.stderr


def test_objects_are_selected_as_in_kubectl(cluster):
    mine, other = {"test": cluster.namespace}, f"{cluster.namespace}-other"
    cluster.create(namespace(other))
    cluster.create(leaking(secret("a", labels=mine, stringData={"k": canary()})))
    cluster.create(leaking(secret("b", stringData={"k": canary()})))
    cluster.create(leaking(secret("c", namespace=other, labels=mine, stringData={"k": canary()})))
    cluster.create(leaking(deployment(env={"API_TOKEN": canary()})))
    cluster.create(leaking(config_map(data={"licence": canary()})))
    for args, expected in [
        (["secret", "a", "b"], ["Secret/a", "Secret/b"]),
        (["Secret/b", "deployments.v1.apps/web"], ["Secret/b", "Deployment/web"]),
        (["secrets", "-n", other], ["Secret/c"]),
        (["secrets", "-A", "-l", f"test={cluster.namespace}"], ["Secret/a", "Secret/c"]),
        (["all,deploy"], ["Deployment/web"]),
        (["cm", "--sensitive", "cm:/data/licence"], ["ConfigMap/settings"]),
    ]:
        result = cluster.safeapply("audit", *args, "-o", "json", code=1)
        assert sorted(name for name, _ in found(result)) == sorted(expected), args


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["secrts"], 'doesn\'t have a resource type "secrts"'),
        (["secret/absent"], "cannot read secret/absent: NotFound"),
        (["secret/db", "-A"], "together with -A"),
        (["secret", "db", "-l", "a=b"], "together with -l"),
        (["secret", "secret/db"], "do not mix"),
        (["secret/"], "empty or malformed"),
        (["secrets", "-f", "export.yaml"], "take no types"),
    ],
)
def test_a_wrong_selection_is_an_error(cluster, args, message):
    assert message in cluster.safeapply("audit", *args, code=2).stderr


def test_what_cannot_be_read_is_never_called_clean(cluster):
    user = as_user_who_may(cluster, ["list"], "configmaps")
    cluster.create(config_map())
    partial = cluster.safeapply("audit", user)
    assert "Incomplete" in partial.stdout
    assert " secrets, " in partial.stderr and "Forbidden" in partial.stderr

    asked = json.loads(cluster.safeapply("audit", "cm,secrets", user, "-ojson", code=2).stdout)
    assert (asked["objects"], asked["complete"]) == (1, False)
    assert [each["what"] for each in asked["unreadable"]] == ["secrets"]

    nothing = cluster.safeapply("audit", "--as=nobody", code=2)
    assert "no values" not in nothing.stdout


def test_a_named_object_needs_only_get(cluster):
    user = as_user_who_may(cluster, ["get"], "secrets")
    cluster.create(leaking(secret(stringData={"a": canary()})))
    assert "stringData.a" in cluster.safeapply("audit", "secret/db", user, code=1).stdout


def test_a_broken_api_group_is_listed_and_blocks_no_other(cluster):
    def break_batch(request, forward):
        if request.path == "/apis/batch/v1":
            return Reply(503, body={"reason": "ServiceUnavailable", "message": "down"})
        return forward()

    cluster.create(leaking(deployment(env={"API_TOKEN": canary()})))
    with through_relay(cluster, break_batch):
        result = cluster.safeapply("audit", "all", code=2)
        assert "cannot be read: batch/v1" in cluster.safeapply("audit", "jobs", code=2).stderr
    assert "cannot read the API batch/v1: Error from server (ServiceUnavailable)" in result.stderr
    assert "deployment.apps/web" in result.stdout and "Incomplete" in result.stdout


def test_it_reads_pages_of_metadata_and_shows_progress_on_a_terminal(cluster):
    path = cluster.path(secret(), named=False)
    secrets = [secret(f"s{number:03}", stringData={"a": canary()}) for number in range(260)]
    with ThreadPoolExecutor(8) as pool:
        created = pool.map(lambda obj: cluster.request("POST", path, obj)[0], secrets)
        assert set(created) == {201}
    pages = []

    def watch(request, forward):
        reply = forward()
        if "/secrets" in request.path:
            assert_no_canary(reply.body.decode(), "a download")
            pages.append(len(json.loads(reply.body)["items"]))
            time.sleep(0.3)  # progress shows only on a slow run
        return reply

    with through_relay(cluster, watch):
        shown = on_terminal(cluster, "audit", "secrets")
    assert pages == [250, 10]
    assert "auditing: " in shown and "Read 260 objects" in shown


def test_an_export_is_scanned_with_no_cluster(cluster):
    cluster.kubectl("apply", secret(stringData={"a": canary()}), secret("empty"))
    backup = cluster.folder / "backup"
    backup.mkdir()
    (backup / "all.yaml").write_text(cluster.kubectl("get", "secrets", "-o", "yaml").stdout)
    offline = {"KUBECONFIG": os.devnull}

    result = cluster.safeapply("audit", "-f", "backup", env=offline, code=1)
    assert result.stdout.splitlines()[1].split() == [
        *("backup/all.yaml:3", cluster.namespace, "secret/db", RECORD, "stringData.a", "secret")
    ]
    assert "Read 2 objects in the input" in result.stdout
    cluster.safeapply("audit", "-f", "backup", "-n", "elsewhere", env=offline, code=0)

    (backup / "broken.yaml").write_text(f"a: '{canary()}")
    result = cluster.safeapply("audit", "-f", "backup", "-ojson", env=offline, code=2)
    assert found(result) == {("Secret/db", RECORD): ["stringData.a"]}
    assert "cannot read backup/broken.yaml:1" in result.stderr

    table = cluster.safeapply("audit", "-f", "-", stdin="NAME TYPE\ndb Opaque\n", code=2)
    assert "holds no Kubernetes object" in table.stderr


def test_a_typo_or_a_skipped_folder_does_not_pass_for_clean(cluster):
    cluster.safeapply(config_map(data={"mode": "a"}), secret(stringData={"password": canary()}))
    mistyped = cluster.safeapply("audit", "cm", "--sensitive=cm:/data/mdoe").stderr
    assert "--sensitive cm:/data/mdoe matches nothing in any record" in mistyped
    assert 'no namespace "absent"' in cluster.safeapply("audit", "cm", "-n", "absent").stderr
    cluster.file("backup/settings.yaml", cluster.get(config_map()))
    cluster.file("backup/shop/db.yaml", config_map())
    result = cluster.safeapply("audit", "-f", "backup", "--sensitive=configmaps:/data/mode", code=2)
    assert "data.mode" in result.stdout
    assert "cannot read backup/shop: it is a subfolder; pass -R" in result.stderr
