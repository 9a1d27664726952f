import json
import random

import pytest

from harness.builders import config_map, deployment, secret, widget
from harness.finding import find_sensitive
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import SENSITIVE
from kubectl_safeapply.kube.paths import format_path, replace_at, scalars
from kubectl_safeapply.kube.pointers import annotated_pointers
from kubectl_safeapply.kube.schemas import Schema
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge, parse_fields
from kubectl_safeapply.secrecy.record.format import PLACEHOLDER, as_recorded, strip


def thing(spec, **fields):
    return widget("x.io", spec=spec, **fields)


def found(obj, *flags, **more):
    pointers = Findings.of_manifest(obj, Knowledge(parse_fields(flags))).clues.pointers
    return sorted(map(format_path, find_sensitive(obj, pointers, **more)))


@pytest.mark.parametrize(
    ("obj", "paths"),
    [
        (secret(data={"a": "", "b": None}, stringData={"c": 1}), ["data.a", "stringData.c"]),
        (secret(stringData="x", type="Opaque", labels={"a": "b"}), ["stringData"]),
        (config_map(data={"a": "x"}), []),
        (secret(data={"a": "x"}) | {"kind": "secret"}, ["data.a"]),
        (thing([secret(data={"a": "x"}), config_map(data={"a": "x"})]), ["spec[0].data.a"]),
        (thing("kind: Secret\nstringData:\n  a: x\n"), ["spec"]),
        (thing("- data:\r\n    a: x\r\n  'kind': 'Secret'\r\n"), ["spec"]),
        (thing("{apiVersion: v1, kind: Secret, data: {a: x}}"), ["spec"]),
        (thing(json.dumps(secret(data={"a": "x"}))), ["spec"]),
        (thing("kind: SecretStore\ndata: {}"), []),
        (thing("kind: Secret\nmetadata: {name: db}"), []),
    ],
)
def test_the_values_of_a_secret_are_sensitive_wherever_it_is(obj, paths):
    assert found(obj) == paths


def test_only_the_literal_value_of_a_credential_is_sensitive():
    env = [
        {"name": "MODE", "value": "x"},
        {"name": "API_TOKEN", "value": "x"},
        {"name": "DB_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "k"}}},
    ]
    assert found(deployment(container={"env": env})) == [
        "spec.template.spec.containers[0].env[1].value"
    ]


USERS = {"users": [{"id": "a", "pw": "1"}, {"id": "b", "pw": "2"}], "a/b": {"c": 3}}


@pytest.mark.parametrize(
    ("annotation", "flags", "paths"),
    [
        ("/spec/users/*/pw", [], ["spec.users[0].pw", "spec.users[1].pw"]),
        ("/spec/users/1/pw ,\n/spec/a~1b,", [], ["spec.users[1].pw", 'spec["a/b"].c']),
        ("/spec/absent", ["ConfigMap:/spec"], []),
        ("", ["widget:/spec/*/c"], ['spec["a/b"].c']),
        ("", ["Widget.x.io:/spec/*/c"], ['spec["a/b"].c']),
    ],
)
def test_users_name_fields_by_annotation_or_flag(annotation, flags, paths):
    assert found(thing(USERS, annotations={SENSITIVE: annotation}), *flags) == paths


def test_identity_merge_keys_and_our_annotations_stay_readable():
    users = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"]}
    schema = Schema({"properties": {"spec": {"properties": {"users": users}}}})
    obj = thing(USERS, namespace="n", annotations={SENSITIVE: "/*"})
    paths = found(obj, schema=lambda: schema)
    assert paths == ["spec.users[0].pw", "spec.users[1].pw", 'spec["a/b"].c']


@pytest.mark.parametrize(
    "flag", ["/data/a", "Secret", ":/a", "Secret:data.a", "Secret:/a~2", "a:/"]
)
def test_a_malformed_flag_is_refused(flag):
    with pytest.raises(InputError, match="--sensitive"):
        parse_fields([flag])


def test_a_malformed_annotation_is_refused_in_input_and_skipped_on_a_live_object():
    obj = thing({}, annotations={SENSITIVE: "spec.a,/spec/b"})
    assert annotated_pointers(obj, SENSITIVE) == [("spec", "b")]
    with pytest.raises(InputError, match="JSON Pointers"):
        annotated_pointers(obj, SENSITIVE, strict=True)


R = PLACEHOLDER


def named(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


# The record's spec, the new spec, and the new spec as it is redacted.
LATER = {
    "a key": ({"a": R, "b": "1"}, {"a": "s", "b": "2", "c": "3"}, {"a": R, "b": "2", "c": "3"}),
    "a value that became a map": ({"a": R}, {"a": {"b": "s"}}, {"a": {"b": R}}),
    "named items that moved": (named(a=R, b="1"), named(b="2", a="s"), named(b="2", a=R)),
    "a new named item": (named(a=R), named(a="s", b="t"), named(a=R, b=R)),
    "a new variable": (
        {"env": named(A=R)}, {"env": named(B="1", A="s")}, {"env": named(B="1", A=R)}),
    "a variable whose name is redacted": (
        {"env": [{"name": R, "value": R}]}, {"env": named(A="s")},
        {"env": [{"name": R, "value": R}]}),
    "a duplicate name": (
        named(a=R) + named(a="1"), named(a="s") + named(a="1"), named(a=R) + named(a="1")),
    "arguments that moved": (["-p", R, "-v"], ["-v", "-p", "s"], ["-v", "-p", R]),
    "a password that equals the user": (
        ["-u", "admin", "-p", R], ["-u", "admin", "-p", "admin"], ["-u", "admin", "-p", R]),
    "the same in a list that moved": (
        ["-v", "-u", "admin", "-p", R], ["-u", "admin", "-p", "admin"], ["-u", R, "-p", R]),
    "items with no names": (
        [{"host": "a", "pw": R}], [{"host": "b", "pw": "t"}, {"host": "a", "pw": "s"}],
        [{"host": "b", "pw": R}, {"host": "a", "pw": R}]),
    "a map beside a value": ([R, {"a": "1"}], [{"a": "2"}, "s"], [{"a": "2"}, R]),
    "a ConfigMap beside a Secret": (
        [secret(data={"a": R}), config_map(data={"a": "1"})],
        [secret(data={"a": "s"}), config_map(data={"a": "2"})],
        [secret(data={"a": R}), config_map(data={"a": "2"})]),
}  # fmt: skip


@pytest.mark.parametrize(("recorded", "spec", "redacted"), LATER.values(), ids=LATER)
def test_what_the_record_redacts_stays_redacted(recorded, spec, redacted):
    old = thing(recorded)
    record = strip(old, [path for path, value in scalars(old) if value == R])
    obj = thing(spec)
    found = find_sensitive(obj, records=[None, record])
    assert replace_at(obj, dict.fromkeys(found, PLACEHOLDER)) == thing(redacted)


def test_a_placeholder_in_a_record_with_no_marker_is_plain_text():
    obj = config_map(data={"mask": R})
    assert found(obj, records=[as_recorded(obj)]) == []


def random_tree(rng, depth, value):
    choice = rng.random()
    if not depth or choice < 0.2:
        return value()
    if choice < 0.6:
        return [random_tree(rng, depth - 1, value) for _ in range(rng.randint(0, 4))]
    keys = rng.sample(["name", "value", "env", "a"], rng.randint(0, 3))
    return {key: random_tree(rng, depth - 1, value) for key in keys}


def test_stripping_again_against_its_own_record_redacts_the_same_paths():
    rng = random.Random(3)
    for _ in range(2000):
        obj = thing(random_tree(rng, 4, lambda: rng.choice(["x", "y", 1, True, None])))
        paths = {path for path, _ in scalars(obj["spec"], ("spec",)) if rng.random() < 0.3}
        assert find_sensitive(obj, records=[strip(as_recorded(obj), paths)]).keys() == set(paths)


def shuffled(rng, node):
    if isinstance(node, list):
        return [shuffled(rng, item) for item in rng.sample(node, len(node))]
    if isinstance(node, dict):
        return {key: shuffled(rng, child) for key, child in node.items()}
    return node


def test_no_reordering_of_lists_brings_a_redacted_value_back():
    rng = random.Random(4)
    for _ in range(2000):
        obj = thing(random_tree(rng, 4, lambda: str(rng.random())))
        hidden = {at: value for at, value in scalars(obj["spec"], ("spec",)) if rng.random() < 0.3}
        later = shuffled(rng, obj)
        record = strip(later, find_sensitive(later, records=[strip(obj, hidden)]))
        assert set(hidden.values()).isdisjoint(value for _, value in scalars(record))


@pytest.mark.parametrize(
    "flag",
    [
        "Widget:/spec/a,/spec/b ",
        "widgets:/spec/a, Gadget:/spec/c,Widget.x.io: /spec/b",
        "Widget.v1.x.io:/spec/a,/spec/b,Widget.y.io:/spec/c",
    ],
)
def test_a_flag_takes_a_list_and_any_spelling_of_the_kind(flag):
    assert found(thing(dict.fromkeys("abc", "x")), flag) == ["spec.a", "spec.b"]
