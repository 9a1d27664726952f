import base64
import hashlib

import pytest

from harness.builders import (
    RECORD,
    claim,
    config_map,
    crd,
    manifest,
    namespace,
    secret,
    service,
    widget,
)
from harness.canaries import canary
from harness.cluster import needs_kubernetes
from harness.faulty_relay import through_relay

APP = {"app": "shop"}
BY_LABEL = ("--prune", "-l", "app=shop")
BY_SET = ("--prune", "--applyset=shop")
KUBECTL_APPLYSET = {"KUBECTL_APPLYSET": "true"}


def member(name, **fields):
    return secret(name, stringData={"password": canary()}, **{"labels": APP} | fields)


def is_there(cluster, obj):
    live = cluster.get(obj)
    return live is not None and "deletionTimestamp" not in live["metadata"]


def pruned(result):
    return sorted(line.split()[0] for line in result.stdout.splitlines() if " pruned" in line)


def test_only_what_was_applied_is_pruned(cluster):
    kept = member("kept")
    cluster.safeapply(kept, member("stripped"), member("unlabelled", labels={}))
    cluster.safeapply(member("server-side"), "--server-side")
    cluster.kubectl("apply", "--server-side", member("stock"))
    cluster.create(member("created"))
    cluster.create(member("copy", annotations={RECORD: cluster.record_text(member("stripped"))}))
    expected = ["secret/server-side", "secret/stock", "secret/stripped"]

    planned = cluster.safeapply("diff", kept, *BY_LABEL, code=1).stdout
    assert planned.count("-  password: <redacted>\n") == 3
    for mode in ("client", "server"):
        assert pruned(cluster.safeapply(kept, *BY_LABEL, f"--dry-run={mode}")) == expected
    assert pruned(cluster.safeapply(kept, *BY_LABEL, "--wait")) == expected
    left = cluster.request("GET", cluster.path(kept, named=False))[1]["items"]
    assert [obj["metadata"]["name"] for obj in left] == ["copy", "created", "kept", "unlabelled"]
    assert pruned(cluster.safeapply(kept, "--prune", "--all")) == ["secret/unlabelled"]


@pytest.mark.parametrize("scope", [BY_LABEL, BY_SET])
def test_nothing_is_pruned_after_an_error_or_on_empty_input(cluster, scope):
    cluster.safeapply(member("old"), *scope)
    broken = manifest("v1", "Service", "no-ports", labels=APP)
    failed = cluster.safeapply(member("new"), broken, *scope, "--preflight=false", code=1)
    assert "nothing is pruned" in failed.stderr
    assert "no objects" in cluster.safeapply("-f-", *scope, stdin="---\n", code=1).stderr
    assert is_there(cluster, member("old"))


def test_an_object_that_the_input_names_is_never_pruned(cluster):
    cluster.safeapply(member("a"), member("b"))
    assert pruned(cluster.safeapply(member("a"), member("b", labels={}), *BY_LABEL)) == []


@pytest.mark.parametrize("scope", [["--prune"], ["--prune", "-l", " "], [*BY_SET, "--all"]])
def test_prune_needs_exactly_one_scope(cluster, scope):
    assert "exactly one of" in cluster.safeapply(member("a"), *scope, code=1).stderr


def test_an_object_that_took_the_name_meanwhile_is_not_deleted(cluster):
    cluster.safeapply(member("kept"), member("old"))

    def replace_it_first(request, forward):
        if request.method == "DELETE":
            cluster.request("DELETE", cluster.path(member("old")))
            cluster.create(member("old"))
        return forward()

    with through_relay(cluster, replace_it_first):
        assert pruned(cluster.safeapply(member("kept"), *BY_LABEL)) == []
    assert is_there(cluster, member("old"))


def test_the_allowlist_replaces_the_usual_kinds_and_unlocks_protected_ones(cluster):
    cluster.safeapply(member("kept"), member("old"), claim(labels=APP))
    only_claims = "--prune-allowlist=core/v1/PersistentVolumeClaim"
    dry = cluster.safeapply(member("kept"), *BY_LABEL, "--dry-run=client")
    assert pruned(dry) == ["secret/old"]
    real = cluster.safeapply(member("kept"), *BY_LABEL, only_claims)
    assert pruned(real) == ["persistentvolumeclaim/data"]
    for entry, cause in (("Secret", "GROUP/VERSION/KIND"), ("core/v1/Secrets", "does not have")):
        flag = f"--prune-allowlist={entry}"
        assert cause in cluster.safeapply(member("kept"), *BY_LABEL, flag, code=1).stderr


def test_an_applyset_finds_kinds_and_namespaces_that_the_input_has_left(cluster):
    away = f"{cluster.namespace}-away"
    protected = [namespace(away), crd(cluster.group), claim(labels=APP)]
    leaving = [member("far", namespace=away), widget(cluster.group)]
    kept = config_map()
    cluster.safeapply(kept, *protected, *leaving, *BY_SET)

    result = cluster.safeapply(kept, *BY_SET)
    assert pruned(result) == ["secret/far", f"widget.{cluster.group}/w"]
    assert result.stderr.count("name its kind in --prune-allowlist") == 3
    assert all(is_there(cluster, obj) for obj in protected)

    unlock = "--prune-allowlist=core/v1/Namespace"
    in_use = cluster.safeapply(kept, leaving[0], *BY_SET, unlock)
    assert "the input still has objects in it" in in_use.stderr
    assert pruned(cluster.safeapply(kept, *BY_SET, unlock)) == [f"namespace/{away}", "secret/far"]


@needs_kubernetes(30, "kubectl's --applyset")
def test_kubectl_and_we_take_turns_on_one_applyset(cluster):
    flags = (*BY_SET, "-n", cluster.namespace)
    kept = config_map("kept")
    cluster.kubectl("apply", kept, member("theirs"), *flags, env=KUBECTL_APPLYSET)
    result = cluster.safeapply(kept, member("ours"), *flags)
    assert result.stdout == "configmap/kept unchanged\nsecret/ours created\nsecret/theirs pruned\n"
    assert pruned(cluster.kubectl("apply", kept, *flags, env=KUBECTL_APPLYSET)) == ["secret/ours"]


def test_a_secret_that_is_no_parent_is_not_made_one(cluster):
    before = cluster.create(member("shop"))
    assert "is not the parent" in cluster.safeapply(member("a"), *BY_SET, code=1).stderr
    assert (cluster.get(before), cluster.writes()) == (before, [])


def test_wait_names_the_finalizer_that_holds_a_pruned_object(cluster):
    held = member("held")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    cluster.safeapply(member("kept"), held)
    result = cluster.safeapply(member("kept"), *BY_LABEL, "--wait", "--timeout=200ms", code=1)
    assert "still being deleted after 0.2s, held by example.com/hold" in result.stderr


def test_a_namespace_or_crd_is_kept_for_objects_that_the_selector_leaves_out(cluster):
    label, away = {"test": cluster.namespace}, f"{cluster.namespace}-away"
    left_out = [member("db", namespace=away), widget(cluster.group)]
    kept = config_map(labels=label)
    cluster.safeapply(
        kept, namespace(away, labels=label), crd(cluster.group, labels=label), *left_out
    )
    kinds = ["core/v1/Namespace", "apiextensions.k8s.io/v1/CustomResourceDefinition"]
    flags = ["--prune", f"-ltest={cluster.namespace}", *(f"--prune-allowlist={k}" for k in kinds)]
    result = cluster.safeapply(kept, *left_out, *flags)
    assert (pruned(result), result.stderr.count("the input still has objects")) == ([], 2)


@pytest.mark.parametrize("was_listed", [False, True], ids=["new kind", "emptied kind"])
def test_a_member_that_another_run_adds_during_a_prune_stays_in_the_set(cluster, was_listed):
    kept, late = config_map("kept"), member("late")
    cluster.safeapply(kept, service(), *[member("early")] * was_listed, *BY_SET)
    others = [(kept, service(), late)]

    def run_the_other_pipeline(request, forward):
        if others and request.method == "DELETE":
            kubeconfig = cluster.plane.write_kubeconfig(
                cluster.folder / "b", namespace=cluster.namespace
            )
            cluster.safeapply(*others.pop(), *BY_SET, f"--kubeconfig={kubeconfig}")
        return forward()

    with through_relay(cluster, run_the_other_pipeline):
        cluster.safeapply(kept, *BY_SET, "--concurrency=1")  # so that no delete precedes that run
    assert is_there(cluster, late)
    assert pruned(cluster.safeapply(kept, *BY_SET)) == ["secret/late"]


def test_a_kind_that_another_run_drops_during_an_apply_is_listed_again(cluster):
    kept, late, others = config_map("kept"), member("late"), [1]

    def run_the_other_pipeline(request, forward):
        if others and request.method == "POST" and b'"late"' in request.body:
            others.pop()
            kubeconfig = cluster.plane.write_kubeconfig(
                cluster.folder / "b", namespace=cluster.namespace
            )
            cluster.safeapply(kept, *BY_SET, f"--kubeconfig={kubeconfig}")
        return forward()

    with through_relay(cluster, run_the_other_pipeline):
        broken = service(ports=[{"port": -1}])
        cluster.safeapply(kept, late, broken, *BY_SET, "--preflight=false", code=1)
    assert pruned(cluster.safeapply(kept, *BY_SET)) == ["secret/late"]


def test_a_custom_parent_needs_the_label_that_kubectl_asks_for(cluster):
    definition, name = crd(cluster.group), f"widgets.{cluster.group}"
    identity = hashlib.sha256(f"w.{cluster.namespace}.Widget.{cluster.group}".encode()).digest()
    set_id = f"applyset-{base64.urlsafe_b64encode(identity).decode().rstrip('=')}-v1"
    marks = {
        "labels": {"applyset.kubernetes.io/id": set_id},
        "annotations": {"applyset.kubernetes.io/tooling": "kubectl/v1.34"},
    }
    cluster.safeapply(definition, widget(cluster.group, **marks))
    args = [member("db"), "--prune", f"--applyset={name}/w"]
    assert "applyset.kubernetes.io/is-parent-type=true" in cluster.safeapply(*args, code=1).stderr
    label = {"applyset.kubernetes.io/is-parent-type": "true"}
    cluster.patch(definition, {"metadata": {"labels": label}})
    assert cluster.safeapply(*args).stdout == "secret/db created\n"


def test_prune_does_not_warn_of_kinds_that_the_user_never_named(cluster):
    assert cluster.safeapply(member("db"), *BY_LABEL, "--warnings-as-errors").stderr == ""


def test_a_member_of_another_field_manager_stays_in_the_set(cluster):
    by_set = ["--prune", "--applyset=set"]
    b = [*by_set, "--server-side", "--field-manager=b"]
    kept, late = config_map("kept"), secret("late", stringData={"a": "b"})
    cluster.safeapply(kept, late, *b)
    cluster.safeapply(kept, *by_set)
    cluster.safeapply(kept, *b, "--force-conflicts")
    assert cluster.get(late) is None
