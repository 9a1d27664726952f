import copy
import json
import random
from decimal import Decimal

import pytest

from harness.builders import config_map
from kubectl_safeapply.kube.schemas import Schema, crd_schema
from kubectl_safeapply.merge.comparison import differences, is_settled, matches_without_schema, same
from kubectl_safeapply.merge.json_patch import conditional_patch
from kubectl_safeapply.merge.normal_forms import parse_quantity
from kubectl_safeapply.merge.ownership import format_field_path
from kubectl_safeapply.predict.validation import constraint_problems, decoding_problems


def stored(version="7", **fields):
    obj = config_map(**fields)
    obj["metadata"] |= {"resourceVersion": version, "uid": "u"}
    return obj


def patched(obj, patch):
    """RFC 6902 on maps, or None where a test fails."""
    obj = copy.deepcopy(obj)
    for operation in patch:
        steps = operation["path"].split("/")[1:]
        *way, key = (step.replace("~1", "/").replace("~0", "~") for step in steps)
        parent = obj
        for step in way:
            parent = parent[step]
        if operation["op"] == "remove":
            del parent[key]
        elif operation["op"] == "add":
            parent[key] = operation["value"]
        elif parent.get(key) != operation["value"]:
            return None
    return obj


def random_json(rng, depth=3):
    if depth and rng.random() < 0.7:
        keys = rng.sample(["a", "b/c", "~1", "-", "0", ""], rng.randint(0, 3))
        return {key: random_json(rng, depth - 1) for key in keys}
    return rng.choice([1, True, 0, False, "", "x", [1], [True], []])


@pytest.mark.parametrize("ignore_status", [False, True])
def test_a_patch_turns_the_live_object_into_the_target(ignore_status):
    rng = random.Random(2)
    for _ in range(500):
        live, target = stored(spec=random_json(rng)), stored(spec=random_json(rng))
        result = patched(live, conditional_patch(live, target, ignore_status=ignore_status))
        assert json.dumps(result, sort_keys=True) == json.dumps(target, sort_keys=True)


def test_a_patch_holds_only_the_change_and_the_version():
    live, target = stored(data={"a": "1", "b": "2"}), stored(data={"a": "1", "c/d": "3"})
    assert conditional_patch(live, target) == [
        {"op": "remove", "path": "/data/b"},
        {"op": "add", "path": "/data/c~1d", "value": "3"},
        {"op": "add", "path": "/metadata/resourceVersion", "value": "7"},
    ]


@pytest.mark.parametrize(
    ("meanwhile", "lands"),
    [
        ({"status": {"ready": 1}}, True),
        ({"data": {"a": "theirs"}}, False),
        ({"labels": {"a": "b"}}, False),
        ({"binaryData": {"b": ""}}, False),
    ],
)
def test_a_patch_guarded_by_content_passes_only_status_writes(meanwhile, lands):
    target = stored(data={"a": "2"}, binaryData={"a": ""})
    patch = conditional_patch(stored(data={"a": "1"}), target, ignore_status=True)
    now = stored("8", **{"data": {"a": "1"}, **meanwhile})
    assert (patched(now, patch) is not None) == lands


def test_a_map_with_more_changes_than_the_server_takes_is_sent_whole():
    target = stored(data={str(index): "" for index in range(11_000)})
    patch = conditional_patch(stored(data={"a": ""}), target)
    assert [operation["path"] for operation in patch] == ["/data", "/metadata/resourceVersion"]


@pytest.mark.parametrize(
    ("left", "right", "equal"),
    [(1, 1.0, True), (1, True, False), ({"a": [0]}, {"a": [False]}, False), ([{}], [{}], True)],
)
def test_true_is_not_one(left, right, equal):
    assert same(left, right) == equal


@pytest.mark.parametrize(
    ("text", "amount"),
    [("500m", "0.5"), (0.5, "0.5"), ("1.5Ki", 1536), ("1k", 1000), ("1e3", 1000), ("1E", 10**18)],
)
def test_a_quantity_has_its_amount(text, amount):
    assert parse_quantity(text) == Decimal(amount)


@pytest.mark.parametrize("text", ["lots", "", "1K", "1 Gi", "1GB", True, None])
def test_anything_else_is_no_quantity(text):
    assert parse_quantity(text) is None


BUILT_IN = Schema(
    {
        "type": "object",
        "properties": {
            "cpu": {"$ref": "io.k8s.apimachinery.pkg.api.resource.Quantity"},
            "protocol": {"type": "string", "default": "TCP"},
            "port": {"type": "integer", "format": "int32"},
            "labels": {"type": "object", "additionalProperties": {"type": "string"}},
            "args": {"type": "array"},
            "env": {
                "type": "array",
                "x-kubernetes-patch-strategy": "merge",
                "x-kubernetes-patch-merge-key": "name",
            },
        },
    },
    built_in=True,
)


@pytest.mark.parametrize(
    ("merged", "live", "settled"),
    [
        ({"cpu": 0.5}, {"cpu": "500m"}, True),
        ({"cpu": 1}, {"cpu": "500m"}, False),
        ({}, {"protocol": "TCP"}, True),
        ({}, {"protocol": "UDP"}, False),
        ({"args": [], "labels": {}}, {}, True),
        ({"labels": {"a": ""}}, {"labels": {}}, False),
        ({"labels": {"a": "1k"}}, {"labels": {"a": "1000"}}, False),
        ({"args": ["a", "b"]}, {"args": ["b", "a"]}, False),
    ],
)
def test_a_write_is_needless_only_if_the_server_would_undo_it(merged, live, settled):
    assert is_settled(merged, live, BUILT_IN) == settled


A, B = {"name": "A", "value": "1"}, {"name": "B", "value": "2"}


@pytest.mark.parametrize(
    ("wanted", "live", "found"),
    [
        ({"cpu": 0.5, "protocol": ""}, {"cpu": "500m", "protocol": "TCP", "port": 1}, {}),
        ({"stdin": False, "args": []}, {}, {}),
        ({"privileged": False}, {}, {"privileged": "missing"}),
        ({"labels": {"a": ""}}, {}, {"labels.a": "missing"}),
        ({"env": [A]}, {"env": [B, A]}, {}),
        ({"env": [A, B]}, {"env": [B]}, {"env[name=A]": "missing"}),
        ({"env": [A]}, {"env": [A | {"value": "2"}]}, {"env[name=A].value": "changed"}),
        ({"env": [A | {"value": "?"}]}, {"env": [A]}, {"env[name=A].value": "unverified"}),
        ({"args": ["a"]}, {"args": ["a", "b"]}, {"args": "changed"}),
    ],
)
def test_differences_are_changes_and_removals_but_not_additions(wanted, live, found):
    pairs = differences(wanted, live, BUILT_IN, unknown="?")
    assert {format_field_path(path): kind.value for path, kind in pairs} == found


@pytest.mark.parametrize(
    ("spec", "writers", "holds"),
    [
        ({"env": [A], "selector": {"a": "1"}}, 2, True),
        ({"env": [A | {"default": 1}], "selector": {"a": "1"}}, 1, True),
        ({"env": [A | {"theirs": 1}], "selector": {"a": "1"}}, 2, False),
        ({"env": [A], "selector": {"a": "1", "b": "2"}}, 1, False),
        ({"env": [A | {"value": "2"}], "selector": {"a": "1"}}, 1, False),
        ({"env": [], "selector": {"a": "1"}}, 1, False),
    ],
)
def test_extra_fields_pass_as_defaults_only_with_one_writer(spec, writers, holds):
    fields = {"f:spec": {"f:selector": {}, "f:env": {'k:{"name":"A"}': {".": {}, "f:value": {}}}}}
    live = stored(spec=spec)
    live["metadata"]["managedFields"] = [{"fieldsV1": fields}] * writers
    assert (
        matches_without_schema(config_map(spec={"env": [A], "selector": {"a": "1"}}), live) == holds
    )


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ({"port": "80"}, "port is a string, but must be a whole number"),
        ({"port": 2**31}, "port does not fit in 32 bits"),
        ({"protocl": "TCP"}, "protocl is an unknown field; did you mean protocol?"),
        ({"labels": {"a.b": True}}, 'labels["a.b"] is a boolean, but must be a string; put it in'),
        ({"cpu": "lots"}, "cpu is not a quantity"),
    ],
)
def test_what_the_server_could_not_decode_is_named(value, problem):
    (found,) = decoding_problems(value, BUILT_IN)
    assert str(found).startswith(problem)


@pytest.mark.parametrize(
    ("rules", "value", "live", "problems"),
    [
        ({"required": ["a", "b"]}, {}, None, ["spec.a is required", "spec.b is required"]),
        ({"required": ["a"], "properties": {"a": {"default": 1}}}, {}, None, []),
        ({"pattern": "^[a-z]+$"}, "CANARY", None, ["spec must match ^[a-z]+$"]),
        ({"pattern": "^[a-z]+$"}, "CANARY", {"spec": "CANARY"}, []),
        ({"pattern": r"^\pL+$"}, "abc", None, []),
        ({"items": {"type": "string", "nullable": True}}, [None], None, []),
        ({"multipleOf": 0.1}, 0.3, None, []),
        ({"multipleOf": 2}, 3, None, ["spec must be a multiple of 2"]),
    ],
)
def test_only_what_surely_breaks_a_crd_is_a_problem(rules, value, live, problems):
    schema = crd_schema({"schema": {"openAPIV3Schema": {"properties": {"spec": rules}}}})
    assert list(map(str, constraint_problems(config_map(spec=value), live, schema))) == problems
