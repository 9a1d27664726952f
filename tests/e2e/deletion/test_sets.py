"""An ApplySet as a whole: adding to it, leaving it, listing it and tearing it down."""

import pytest

from harness.builders import claim, config_map, crd, deployment, manifest, namespace, secret, widget
from harness.canaries import canary
from harness.faulty_relay import Reply, through_relay

SET = "--applyset=shop"
PARENT = secret("shop")


def db(name="db", **fields):
    return secret(name, stringData={"password": canary()}, **fields)


def test_a_hotfix_stays_in_its_set_and_deletes_nothing(cluster):
    cluster.safeapply(db(), config_map(), SET, "--prune")
    hotfix = cluster.safeapply(db(), deployment(), SET)
    assert (hotfix.stdout, hotfix.stderr) == (
        "secret/db configured\ndeployment.apps/web created\n",
        "",
    )
    assert cluster.safeapply(config_map(), SET, "--prune").stdout.count(" pruned\n") == 2


def test_leaving_a_set_or_changing_it_gets_a_warning(cluster):
    cluster.safeapply(db(), SET)
    assert "leaves its ApplySet" in cluster.safeapply("diff", db(), code=1).stderr
    assert "is taken from another ApplySet" in cluster.safeapply(db(), "--applyset=other").stderr
    assert "secret/db: leaves its ApplySet" in cluster.safeapply(db()).stderr
    assert cluster.safeapply(db(), SET).stderr == ""


@pytest.mark.parametrize("may_list_across", [True, False])
def test_lists_grow_with_the_kinds_and_not_with_the_namespaces(cluster, may_list_across):
    names = [f"{cluster.namespace}-{at}" for at in range(6)]
    app = {"app": cluster.namespace}
    for name in names:
        cluster.create(namespace(name))
    cluster.safeapply(*(db("old", namespace=name, labels=app) for name in names))
    kept = [db(namespace=name, labels=app) for name in names[:5]]

    def refuse_across(request, forward):
        is_across = "limit=" in request.path and "/namespaces/" not in request.path
        return Reply(403) if is_across and not may_list_across else forward()

    with through_relay(cluster, refuse_across):
        result = cluster.safeapply(*kept, "--prune", f"-lapp={cluster.namespace}")
    assert result.stdout.count("secret/old pruned") == 5
    assert cluster.get(db("old", namespace=names[5]))
    lists = [event["requestURI"] for event in cluster.audit_events() if event["verb"] == "list"]
    of_scope = [path for path in lists if "labelSelector" in path]
    # Once before the first write, and once before the first delete. Two kinds have no namespace.
    assert len(of_scope) == 2 * (14 + 2 if may_list_across else 14 * 5)
    # Users are read whole, so only in the namespaces that have something to prune, and only once.
    assert sum("/cronjobs?" in path for path in lists if path not in of_scope) == 5


def test_a_set_is_torn_down_in_reverse_order_and_its_parent_last(busy_cluster):
    cluster, early = busy_cluster, {"kubectl-safeapply/wave": "-1"}
    cluster.safeapply(crd(cluster.group), config_map("stranger"))
    account = manifest("v1", "ServiceAccount", "app")
    members = [account, config_map(annotations=early), widget(cluster.group), deployment(), db()]
    cluster.safeapply(*members, SET)
    order = [
        f"widget.{cluster.group}/w",
        "deployment.apps/web",
        "secret/db",
        "serviceaccount/app",
        "configmap/settings",
        "secret/shop",
    ]
    writes = len(cluster.writes())
    planned = cluster.safeapply("delete", SET, "--dry-run").stdout
    assert planned == "".join(f"{name} deleted (dry run)\n" for name in order)
    assert len(cluster.writes()) == writes
    assert cluster.safeapply("delete", SET).stdout == planned.replace(" (dry run)", "")
    assert not any(map(cluster.get, [*members, PARENT]))
    assert cluster.get(config_map("stranger"))
    assert "there is no such ApplySet" in cluster.safeapply("delete", SET, code=1).stderr
    assert cluster.safeapply("delete", SET, "--ignore-not-found").stdout == ""


def test_a_teardown_keeps_what_prune_would_keep_and_then_the_parent_too(busy_cluster):
    cluster = busy_cluster
    cluster.safeapply(db(), claim(), SET)
    cluster.safeapply(db("theirs"), SET, "--server-side", "--field-manager=other")
    result = cluster.safeapply("delete", SET)
    assert result.stdout == "secret/db deleted\n"
    assert "persistentvolumeclaim/data is not deleted, as what it holds" in result.stderr
    assert "secret/theirs is not deleted" in result.stderr
    assert "the parent secret/shop is kept" in result.stderr
    claims = "--prune-allowlist=core/v1/PersistentVolumeClaim"
    cluster.safeapply("delete", SET, claims, "--field-manager=other")
    assert not any(map(cluster.get, [claim(), db("theirs"), PARENT]))


def test_a_teardown_stops_at_a_member_that_lingers_and_a_rerun_finishes(cluster):
    held = deployment()
    held["metadata"]["finalizers"] = ["example.com/hold"]
    cluster.safeapply(held, db(), SET)
    for _ in range(2):
        failed = cluster.safeapply("delete", SET, "--timeout=200ms", code=1)
        assert "held by example.com/hold" in failed.stderr
        assert all(map(cluster.get, [db(), PARENT]))
    cluster.patch(held, {"metadata": {"finalizers": None}})
    assert cluster.safeapply("delete", SET).stdout == "secret/db deleted\nsecret/shop deleted\n"


def test_a_teardown_deletes_nothing_unless_it_sees_the_whole_set(cluster):
    cluster.safeapply(db(), deployment(), SET)

    def refuse_secrets(request, forward):
        return Reply(403) if "/secrets?" in request.path else forward()

    with through_relay(cluster, refuse_secrets):
        assert "nothing is deleted" in cluster.safeapply("delete", SET, code=1).stderr
    assert "is not the parent" in cluster.safeapply("delete", "--applyset=db", code=1).stderr
    assert "needs --applyset" in cluster.safeapply("delete", code=1).stderr
    assert not any(event["verb"] == "delete" for event in cluster.writes())


def test_a_namespace_is_kept_for_a_claim_that_is_kept(cluster):
    away = f"{cluster.namespace}-away"
    cluster.safeapply(namespace(away), claim(namespace=away), db(), SET)
    for command in ([db(), "--prune"], ["delete"]):
        result = cluster.safeapply(*command, SET, "--prune-allowlist=core/v1/Namespace")
        assert "as persistentvolumeclaim/data would go with it" in result.stderr
    assert "deletionTimestamp" not in cluster.get(namespace(away))["metadata"]
