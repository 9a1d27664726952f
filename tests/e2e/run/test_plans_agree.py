"""In each mode, for new and existing objects, each kind of plan equals what apply then does."""

import copy
import json
import re

import pytest

from harness.builders import FREE_FORM, config_map, crd, deployment, secret, service, widget
from harness.canaries import b64, canary
from harness.cluster import eventually
from harness.comparing import comparable, managers

TEXT = {"type": "string"}
AUTH = {"type": "object", "properties": {"token": TEXT, "apiKey": TEXT}}
TYPED = {"type": "object", "properties": {"size": TEXT, "auth": AUTH}}
# The flags of the first apply, and of the one that is planned.
MODES = {
    "client-side": ([], []),
    "server-side": (["--server-side"], ["--server-side"]),
    "fallback": (["--server-side"], []),
    "moving to server-side": ([], ["--server-side"]),
    "coming back": (["--server-side"], ["--server-side=false"]),
}


def content(obj):
    obj = comparable(obj)
    # Before Kubernetes 1.34, the server prints a null here.
    obj.get("spec", {}).get("template", {}).get("metadata", {}).pop("creationTimestamp", None)
    return obj


def holds(whole, part):
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(holds(whole.get(key), part[key]) for key in part)
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def check_plans_against_apply(cluster, objects, flags, *, is_new):
    """Returns the objects as they are afterwards."""

    def diff(*way):
        report = json.loads(cluster.safeapply("diff", "-ojson", *way, *args, code=None).stdout)
        assert report["succeeded"], report
        return [(each["action"], each["changedPaths"]) for each in report["objects"]]

    def results(*way):
        printed = cluster.safeapply(*args, "-ojson", *way).stdout
        return [content(obj) for obj in json.loads(printed)["items"]]

    args, before = [*objects, *flags], [cluster.get(obj) for obj in objects]
    on_server, read_only = diff(), diff("--read-only")
    dry_server, dry_client = results("--dry-run=server"), results("--dry-run=client")
    assert [cluster.get(obj) for obj in objects] == before

    applied = results()
    assert dry_server == applied
    assert read_only == on_server
    if is_new:
        # New content stays as the manifest has it, without the server's defaults.
        assert all(map(holds, applied, dry_client))
        assert {action for action, _ in on_server} == {"created"}
    else:
        assert dry_client == applied
    writes = len(cluster.writes())
    assert diff() == diff("--read-only") == [("unchanged", [])] * len(objects)
    cluster.safeapply(*args)
    assert len(cluster.writes()) == writes
    return [cluster.get(obj) for obj in objects]


def releases(free, typed):
    """For each object, the first release, what another writer adds, and the second release."""
    theirs, password = {"spec": {"auth": {"apiKey": canary()}}}, canary()
    probe = {"livenessProbe": {"httpGet": {"port": 80}}}
    from_secret = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "a"}}}

    def scratch(**source):
        return {"volumes": [{"name": "v", "emptyDir": source}]}

    yield (
        secret(stringData={"old": canary(), "password": password}),
        {"data": {"theirs": b64(canary())}},
        secret(stringData={"password": canary()}),
    )
    yield (
        config_map(data={"a": "1"}, labels={"a": "1"}),
        {"data": {"b": "2"}},
        config_map(annotations={"c": "3"}),
    )
    yield service(spec={"selector": {"a": "1"}}), {}, service(spec={"selector": {"b": "1"}})
    yield (
        deployment(env={"A": "1"}, container=probe, pod=scratch(sizeLimit="1Gi")),
        {"spec": {"minReadySeconds": 5}},
        deployment(
            container={"env": [from_secret]}, pod=scratch(), spec={"strategy": {"type": "Recreate"}}
        ),
    )
    for group in (free, typed):
        for shared in ({}, theirs):
            for name, spec in {
                "dropped": {"size": "1"},
                "emptied": {"size": "1", "auth": {}},
            }.items():
                name += "-shared" * bool(shared)
                first = widget(group, name, spec={"size": "1", "auth": {"token": canary()}})
                yield first, shared, widget(group, name, spec=spec)


@pytest.mark.parametrize("mode", MODES)
def test_every_plan_equals_what_apply_then_does(cluster, mode):
    free, typed = f"free.{cluster.group}", f"typed.{cluster.group}"
    cluster.safeapply(crd(free, FREE_FORM), crd(typed, TYPED))
    eventually(lambda: f"{typed}/v1" in cluster.kubectl("get", "--raw=/openapi/v3").stdout)
    first, patches, second = zip(*releases(free, typed), strict=True)
    check_plans_against_apply(cluster, first, MODES[mode][0], is_new=True)
    for obj, patch in zip(first, patches, strict=True):
        cluster.patch(obj, patch)
    after = check_plans_against_apply(cluster, second, MODES[mode][1], is_new=False)

    assert sorted(after[0]["data"]) == ["password", "theirs"]
    assert after[1]["data"] == {"b": "2"}
    auth = [obj["spec"].get("auth") and sorted(obj["spec"]["auth"]) for obj in after[4:]]
    # As with kubectl, a map with no schema goes whole in one mode, and a struct in the other.
    in_free_form = None if "--server-side" in MODES[mode][1] else ["apiKey"]
    in_struct = None if mode in ("client-side", "coming back") else ["apiKey"]
    assert auth == [None, {}, in_free_form, ["apiKey"], None, {}, in_struct, ["apiKey"]]


@pytest.mark.parametrize(
    "way", [["diff"], ["diff", "--read-only"], ["--dry-run=client"], ["--dry-run=server"]]
)
def test_a_first_install_is_planned_server_side(cluster, way):
    away = {"namespace": f"{cluster.namespace}-away"}
    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": away["namespace"]}}
    db = secret(stringData={"password": canary()}, **away)
    objects = [space, crd(cluster.group), widget(cluster.group, **away), db]
    result = cluster.safeapply(*way, *objects, "--server-side", code=int("diff" in way))
    assert len(re.findall(r"^diff |serverside-applied", result.stdout, re.M)) == len(objects)


def test_a_union_is_switched_on_an_object_that_kubectl_applied_server_side(cluster):
    env = {"DB_PASSWORD": canary()}
    cluster.kubectl("apply", "--server-side", deployment(env=env))
    wanted = deployment(env=env, spec={"strategy": {"type": "Recreate"}})
    cluster.safeapply(config_map())
    live, _ = check_plans_against_apply(cluster, [wanted, config_map()], [], is_new=False)
    assert live["spec"]["strategy"] == {"type": "Recreate"}
    assert live["metadata"]["generation"] == 2


@pytest.mark.parametrize("flags", [[], ["--server-side"]])
def test_an_api_version_with_a_new_default_is_taken_up(cluster, flags):
    definition = crd(cluster.group, copy.deepcopy(TYPED))
    old = widget(cluster.group, spec={"size": "1", "auth": {"token": canary()}})
    cluster.safeapply(definition, old, "--server-side")
    cluster.patch(old, {"spec": {"auth": {"apiKey": canary()}}})
    first = definition["spec"]["versions"][0]
    second = copy.deepcopy(first) | {"name": "v2"}
    schema = second["schema"]["openAPIV3Schema"]["properties"]["spec"]
    schema["properties"]["policy"] = TEXT | {"default": "deny"}
    definition["spec"]["versions"] = [first | {"storage": False}, second]
    for size in "234":
        new = widget(cluster.group, spec={"size": size}) | {"apiVersion": f"{cluster.group}/v2"}
        cluster.safeapply(definition, new, *flags)
    live = cluster.get(new)
    assert (live["spec"]["size"], live["spec"]["policy"]) == ("4", "deny")
    assert list(live["spec"]["auth"]) == ["apiKey"]
    assert ("another-writer", "Update") in managers(live)


def test_a_default_from_before_the_move_to_server_side_is_no_conflict(cluster):
    def app(account, **spec):
        return deployment(env=env, pod={"serviceAccountName": account}, spec=spec)

    env = {"DB_PASSWORD": canary()}
    cluster.safeapply(app("default"))
    cluster.safeapply(app("default"), "--server-side")
    cluster.safeapply(app("shop", revisionHistoryLimit=3), "--server-side")
    live = cluster.get(app(""))["spec"]
    assert (live["template"]["spec"]["serviceAccount"], live["revisionHistoryLimit"]) == ("shop", 3)
