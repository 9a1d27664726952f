"""`diff --read-only` for a user who may not read all that the plan is about."""

from harness.builders import config_map, deployment, manifest, namespace, secret, service
from harness.canaries import canary
from harness.plans import plan
from harness.rights import RBAC, as_user_with, wait_for_right


def test_under_the_view_role_secrets_are_unknown(busy_cluster):
    cluster, labels = busy_cluster, {"app": "shop"}
    role, user = (
        {"kind": "ClusterRole", "name": "view"},
        {"kind": "User", "name": cluster.namespace},
    )
    cluster.create(
        manifest(f"{RBAC}/v1", "ClusterRoleBinding", user["name"], roleRef=role, subjects=[user])
    )
    wait_for_right(cluster, user["name"], "list", "configmaps")
    viewer = f"--as={user['name']}"
    db = secret(stringData={"a": canary()}, labels=labels)
    cluster.safeapply(db, config_map(labels=labels), config_map("old", labels=labels))
    before, read_only = len(cluster.audit_events()), ["--read-only", viewer]

    quiet = cluster.safeapply("diff", *read_only, db, config_map(labels=labels))
    assert (quiet.stdout, quiet.stderr) == (
        "",
        "Warning: secret/db is unknown, as you may not read it\n",
    )
    cluster.safeapply("diff", *read_only, "--strict", db, code=2)
    pruning = plan(
        cluster, *read_only, "--prune", "-l", "app=shop", db, config_map(labels=labels), code=1
    )
    assert {name: action for name, (action, _) in pruning.items()} == {
        "db": "unknown",
        "settings": "unchanged",
        "*": "unknown",
        "old": "pruned",
    }
    in_set = plan(cluster, *read_only, "--prune", "--applyset=shop", config_map("new"), code=1)
    assert in_set == {"new": ("created", []), "shop": ("unknown", [])}
    fresh = f"{cluster.namespace}-new"
    first = plan(cluster, *read_only, namespace(fresh), deployment(namespace=fresh), code=1)
    assert first == {fresh: ("created", []), "web": ("created", [])}
    assert {event["verb"] for event in cluster.audit_events()[before:]} == {"get", "list"}
    for obj in (db, config_map(data={"a": "b"})):
        assert "`diff --read-only`" in cluster.safeapply("diff", viewer, obj, code=2).stderr


def test_a_plan_says_when_it_may_lack_deletions(cluster):
    in_set = ["--prune", "--applyset=shop", "-o", "markdown"]
    cluster.safeapply(*in_set[:2], config_map(), service())
    rule = {"apiGroups": [""], "resources": ["configmaps", "services"], "verbs": ["get", "list"]}
    blind = cluster.safeapply(
        "diff", "--read-only", as_user_with(cluster, [rule]), *in_set, config_map()
    )
    assert "Some deletions can't be seen" in blind.stdout
    assert "deletions may be missing" in blind.stderr
    failed = cluster.safeapply("diff", *in_set, config_map(namespace="absent"), code=2)
    assert "Deletions may be missing" in failed.stdout
    whole = cluster.safeapply("diff", *in_set, config_map(), code=1)
    assert "may be missing" not in whole.stdout + whole.stderr


def test_what_may_be_listed_but_not_read_is_still_planned_to_be_pruned(cluster):
    labels = {"app": "shop"}
    kept = config_map(labels=labels)
    cluster.safeapply(kept, secret(stringData={"a": canary()}, labels=labels))
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]},
    ]
    flags = ["--read-only", as_user_with(cluster, rules), "--prune", "-l", "app=shop"]
    assert plan(cluster, *flags, kept, code=1)["db"] == ("pruned", [])
