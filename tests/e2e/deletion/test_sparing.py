"""What a prune and a teardown must not delete, and what counts as evidence that they have."""

import json

import pytest

from harness.builders import config_map, deployment, job, namespace, secret
from harness.canaries import b64, canary
from harness.faulty_relay import Reply, through_relay
from harness.rights import as_user_who_may

SET = "--applyset=shop"
PRUNE = (SET, "--prune")
PARENT = secret("shop")
KEEP = "kubectl-safeapply/keep"
ARGO = "argocd.argoproj.io/sync-options"
LOST_ROUTE = Reply(404, {"Content-Type": "text/html"}, b"<html>404 Not Found</html>")
BOTH_WAYS = pytest.mark.parametrize(
    "command", [(config_map(), *PRUNE), ("delete", SET)], ids=["prune", "delete"]
)


def db(name="db", **fields):
    return secret(name, stringData={"password": canary()}, **fields)


def other_pipeline(cluster, *args):
    direct = cluster.plane.write_kubeconfig(cluster.folder / "b", namespace=cluster.namespace)
    return cluster.safeapply(*args, f"--kubeconfig={direct}")


def once_before(cluster, method, name, action):
    pending = [action]

    def intercept(request, forward):
        if pending and request.method == method and request.path.endswith(f"/{name}"):
            pending.pop()()
        return forward()

    return through_relay(cluster, intercept)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("-", ""),
        ("rendered/app.yaml", ""),
        ("rendered", "---\n# Source: shop/templates/app.yaml\n"),
        ("rendered", '{"apiVersion": "v1", "kind": "List", "items": []}'),
        ("empty", ""),
    ],
)
def test_an_empty_source_stops_a_prune_before_any_write(cluster, source, text):
    cluster.safeapply(db(), deployment(), *PRUNE)
    cluster.file("rendered/other.yaml", config_map())
    (cluster.folder / "rendered/app.yaml").write_text(text)
    (cluster.folder / "empty").mkdir()
    args, writes = ["-f", source, "-f", cluster.file("db.yaml", db())], len(cluster.writes())
    for command, code in (("apply", 1), ("diff", 2)):
        refusal = cluster.safeapply(command, *args, *PRUNE, code=code).stderr
        assert f"{'STDIN' if source == '-' else source}" in refusal
        assert "has no objects, so --prune would delete" in refusal
    assert len(cluster.writes()) == writes
    assert "secret/db configured" in cluster.safeapply(*args, SET).stdout


MARKED = {
    "ours": {"annotations": {KEEP: "true"}},
    "helm": {"annotations": {"helm.sh/resource-policy": " Keep"}},
    "flux": {"annotations": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}},
    "flux-label": {"labels": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}},
    "flux-paused": {"labels": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}},
    "flux-ignored": {"annotations": {"kustomize.toolkit.fluxcd.io/ssa": "Ignore"}},
    "argo-prune": {"annotations": {ARGO: "Replace=true, Prune=false"}},
    "argo-delete": {"annotations": {ARGO: "Delete=false"}},
    "unmarked": {"annotations": {KEEP: "false", ARGO: "PruneLast=true"}},
}


@BOTH_WAYS
def test_what_is_marked_or_owned_is_spared_named_and_stays_in_the_set(cluster, command):
    marked = [db(name, **marks) for name, marks in MARKED.items()]
    cluster.safeapply(*marked, db("adopted"), config_map(), *PRUNE)
    owner = {"apiVersion": "example.com/v1", "kind": "Vault", "name": "v", "uid": "1"}
    cluster.patch(db("adopted"), {"metadata": {"ownerReferences": [owner | {"controller": True}]}})
    gone = {"unmarked", "argo-prune" if "delete" in command else "argo-delete"}
    spared = {*MARKED, "adopted"} - gone

    for flags in (["--dry-run=client"], ["--dry-run=server"], []):
        result = cluster.safeapply(*command, *flags)
        assert {n for n in spared | gone if f"secret/{n} is not " in result.stderr} == spared
    assert "as it is owned by vault.example.com/v" in result.stderr
    assert {name for name in spared | gone if cluster.get(db(name))} == spared

    cluster.patch(db("adopted"), {"metadata": {"ownerReferences": None}})
    assert "secret/adopted " in cluster.safeapply(*command).stdout


def test_a_rule_keeps_an_object_also_if_it_has_left_the_input_or_the_rules_are_forgotten(cluster):
    (cluster.folder / "rules.yaml").write_text("rules:\n- match: {kind: Secret}\n  keep: true\n")
    cluster.safeapply(db("left"), *PRUNE)
    left = cluster.safeapply(config_map(), *PRUNE, "--rules=rules.yaml").stderr
    assert left == f"Warning: secret/left is not pruned, as it is marked {KEEP}\n"
    cluster.safeapply(db(), SET, "--rules=rules.yaml")
    assert f"keeps its annotation {KEEP}" in cluster.safeapply(db(), SET).stderr
    assert cluster.safeapply("delete", SET, "--rules=rules.yaml").stdout.count("secret/") == 0
    assert cluster.safeapply(config_map(), *PRUNE).stdout.endswith("created\nsecret/left pruned\n")
    cluster.safeapply(db(annotations={KEEP: "false"}), SET)
    assert "secret/db pruned" in cluster.safeapply(config_map(), *PRUNE).stdout
    assert "true or false" in cluster.safeapply(db(annotations={KEEP: "yes"}), code=1).stderr


@BOTH_WAYS
@pytest.mark.parametrize(
    ("flags", "why"),
    [(["--applyset=other"], "changed its ApplySet"), ([SET], "another run has applied it")],
    ids=["taken", "applied again"],
)
def test_what_another_pipeline_takes_after_the_list_is_spared(cluster, command, flags, why):
    cluster.safeapply(db(), config_map(), *PRUNE)
    wanted = db()
    with once_before(cluster, "DELETE", "db", lambda: other_pipeline(cluster, wanted, *flags)):
        assert why in cluster.safeapply(*command).stderr
    assert cluster.secret_data() == wanted["stringData"]


@pytest.mark.parametrize(
    ("change", "is_spared"),
    [
        ({"labels": {"app": "other"}}, True),
        ({"annotations": {KEEP: "true"}}, True),
        ({"annotations": {"seen": "now"}}, False),
    ],
)
def test_an_object_that_changes_before_its_delete_is_judged_again(cluster, change, is_spared):
    app = {"app": "shop"}
    cluster.safeapply(db(labels=app))
    with once_before(cluster, "DELETE", "db", lambda: cluster.patch(db(), {"metadata": change})):
        result = cluster.safeapply(config_map(labels=app), "--prune", "-lapp=shop")
    assert ("secret/db pruned" not in result.stdout) == bool(cluster.get(db())) == is_spared


@pytest.mark.parametrize("moment", ["db", "shop"], ids=["before the last list", "after it"])
@pytest.mark.parametrize("late", [db("late"), job()], ids=["known kind", "new kind"])
def test_a_member_that_joins_during_a_teardown_keeps_its_set(cluster, moment, late):
    cluster.safeapply(db(), SET)
    with once_before(cluster, "DELETE", moment, lambda: other_pipeline(cluster, late, SET)):
        failed = cluster.safeapply("delete", SET, code=1)
    assert f"/{late['metadata']['name']} to the set meanwhile" in failed.stderr
    assert cluster.get(late) and cluster.get(PARENT)
    cluster.safeapply("delete", SET)
    assert not cluster.get(late) and not cluster.get(PARENT)


def test_a_namespace_stays_for_a_member_that_joins_during_a_teardown(cluster):
    away = namespace(f"{cluster.namespace}-away")
    cluster.safeapply(away, db(), SET)
    late = db("late", namespace=away["metadata"]["name"])
    with once_before(cluster, "DELETE", "db", lambda: other_pipeline(cluster, late, SET)):
        cluster.safeapply("delete", SET, "--prune-allowlist=core/v1/Namespace", code=1)
    assert "deletionTimestamp" not in cluster.get(away)["metadata"]


@BOTH_WAYS
def test_a_server_dry_run_asks_the_server_about_each_delete(cluster, command):
    cluster.safeapply(db(), config_map(), *PRUNE)
    writes = len(cluster.writes())
    planned = cluster.safeapply(*command, "--dry-run=server").stdout
    deletes = [event for event in cluster.audit_events() if event["verb"] == "delete"]
    assert len(deletes) == planned.count(" deleted ") + planned.count(" pruned ") > 0
    assert len(cluster.writes()) == writes
    assert cluster.get(db()) and cluster.get(PARENT)
    rights = ["get", "list", "patch"]
    user = as_user_who_may(cluster, rights, "*")
    assert "Forbidden" in cluster.safeapply(*command, "--dry-run=server", user, code=1).stderr


@BOTH_WAYS
@pytest.mark.parametrize("answer", [LOST_ROUTE, Reply(200, body={"ok": True})], ids=["404", "200"])
def test_a_gateways_answer_to_a_delete_is_no_evidence(cluster, command, answer):
    cluster.safeapply(db(), config_map(), *PRUNE)
    with through_relay(cluster, lambda r, forward: answer if r.method == "DELETE" else forward()):
        failed = cluster.safeapply(*command, code=1)
    assert " pruned" not in failed.stdout and " deleted" not in failed.stdout
    assert "proxy" in failed.stderr
    assert "secret/db " in cluster.safeapply(*command).stdout


@pytest.mark.parametrize("path", ["/secrets/shop", "/apis/apps/v1"])
def test_a_gateways_404_to_a_read_does_not_make_a_set_look_absent_or_empty(cluster, path):
    cluster.safeapply(deployment(), SET)
    with through_relay(
        cluster, lambda r, forward: LOST_ROUTE if r.path.endswith(path) else forward()
    ):
        cluster.safeapply("delete", SET, "--ignore-not-found", code=1)
    assert cluster.get(deployment()) and cluster.get(PARENT)


def test_a_gateways_404_does_not_make_a_create_only_value_look_absent(cluster):
    notes = {"kubectl-safeapply/create-only": "/data/password"}
    first = db(annotations=notes)
    cluster.safeapply(first, "--server-side")

    def lose_reads(request, forward):
        return LOST_ROUTE if request.method == "GET" and "/secrets/" in request.path else forward()

    with through_relay(cluster, lose_reads):
        cluster.safeapply(db(annotations=notes), "--server-side", code=1)
    assert cluster.secret_data() == first["stringData"]


@pytest.mark.parametrize(
    ("member", "flag"), [(db("shop"), SET), (config_map("shop"), "--applyset=configmaps/shop")]
)
def test_an_input_object_with_the_name_of_its_sets_parent_is_refused(cluster, member, flag):
    for command, code in (("apply", 1), ("diff", 2)):
        refusal = cluster.safeapply(command, db(), member, flag, code=code).stderr
        assert "/shop: has the name of its ApplySet's parent" in refusal
    assert cluster.writes() == []


def test_a_parent_that_has_been_given_data_outlives_its_set(cluster):
    cluster.safeapply(db(), SET)
    cluster.patch(PARENT, {"data": {"password": b64(canary())}})
    assert "secret/shop is not deleted, as it holds data" in cluster.safeapply("delete", SET).stderr
    assert cluster.get(PARENT) and not cluster.get(db())


def test_nothing_is_pruned_after_a_wait_if_it_is_unknown_what_was_there_before(cluster):
    cluster.safeapply(db(), config_map(), *PRUNE)
    refusals = [Reply(403)]

    def refuse_the_first_list(request, forward):
        return refusals.pop() if refusals and "labelSelector" in request.path else forward()

    with through_relay(cluster, refuse_the_first_list):
        failed = cluster.safeapply(config_map(), *PRUNE, "--wait-ready", code=1)
    assert "nothing is pruned" in failed.stderr
    assert cluster.get(db())


def test_hooks_that_are_no_part_of_a_rollout_are_skipped(cluster):
    helm, argo = "helm.sh/hook", "argocd.argoproj.io/hook"
    hooks = [
        ("applied", {helm: "pre-install, post-rollback"}),
        ("applied", {helm: "pre-delete"}),
        ("test", {helm: "test"}),
        ("both", {helm: "Post-Delete,pre-rollback"}),
        ("argo", {argo: "PostDelete"}),
    ]
    jobs = [job(name, env={"DB_PASSWORD": canary()}, annotations=notes) for name, notes in hooks]
    plan = cluster.safeapply("diff", *jobs, "-o", "summary", code=1).stdout
    assert plan.endswith(
        "1 to create, 0 to change, 0 to recreate, 0 to prune; 0 unchanged, 4 skipped.\n"
    )
    result = cluster.safeapply(*jobs, "--report=report.json")
    assert result.stdout == "job.batch/applied created\n"
    assert "job.batch/applied: is skipped, as it is only a pre-delete hook of Helm" in result.stderr
    assert result.stderr.count("is skipped") == len(result.stderr.splitlines()) == 4
    assert cluster.get(jobs[0])["metadata"]["annotations"][helm] == hooks[0][1][helm]
    report = json.loads((cluster.folder / "report.json").read_text())
    assert [each["action"] for each in report["objects"]] == ["created", *["skipped"] * 4]
    assert "no objects" in cluster.safeapply(*jobs[1:], "--prune", "--all", code=1).stderr


@BOTH_WAYS
def test_an_owner_stays_for_an_object_that_is_to_be_kept(cluster, command):
    cluster.safeapply(db(annotations={KEEP: "true"}), config_map("owner"), config_map(), *PRUNE)
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner"}
    owner["uid"] = cluster.get(config_map("owner"))["metadata"]["uid"]
    cluster.patch(db(), {"metadata": {"ownerReferences": [owner]}})
    assert "as it owns secret/db, which would go with it" in cluster.safeapply(*command).stderr
    assert (
        "configmap/owner " in cluster.safeapply(*command, "--cascade=orphan", "--wait=false").stdout
    )


def test_a_namespace_stays_for_another_field_managers_member(cluster):
    away = namespace(f"{cluster.namespace}-away")
    cluster.safeapply(away, SET)
    cluster.safeapply(
        db(namespace=away["metadata"]["name"]), SET, "--server-side", "--field-manager=b"
    )
    result = cluster.safeapply(config_map(), *PRUNE, "--prune-allowlist=core/v1/Namespace")
    assert "secret/db would go with it" in result.stderr
