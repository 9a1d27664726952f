import copy
import json
import random

import pytest

from harness.builders import RECORD, config_map, manifest, secret
from harness.canaries import assert_no_canary, b64
from harness.counting import lines_run
from harness.finding import find_sensitive
from harness.public_data import PUBLIC, needs_public_data
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.paths import children
from kubectl_safeapply.kube.schemas import Schema, compact_schema
from kubectl_safeapply.merge.three_way import three_way_merge
from kubectl_safeapply.secrecy.record.format import as_recorded, strip


def struct(**properties):
    return {"type": "object", "properties": properties}


def keyed(item, *keys):
    markers = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)}
    return {"type": "array", "items": item, **markers}


def patched(item, *keys, strategy="merge"):
    markers = {"x-kubernetes-patch-strategy": strategy, "x-kubernetes-patch-merge-key": keys[0]}
    return keyed(item, *keys) | markers


TEXT = {"type": "string"}
MAP = {"type": "object", "additionalProperties": TEXT}
SPEC = struct(
    replicas={"type": "integer"},
    labels=MAP,
    probe=struct(path=TEXT, scheme=TEXT),
    args={"type": "array", "items": TEXT},
    env=patched(struct(name=TEXT, value=TEXT, valueFrom=MAP), "name"),
    ports=patched(struct(port={}, protocol={"default": "TCP"}, name=TEXT), "port", "protocol"),
    volumes=patched(struct(name=TEXT), "name", strategy="merge,retainKeys"),
    users=keyed(struct(id=TEXT, password=TEXT), "id"),
    tags={"type": "array", "items": TEXT, "x-kubernetes-list-type": "set"},
)
KIND = {"x-kubernetes-group-version-kind": [{"group": "x.io", "version": "v1", "kind": "Widget"}]}
OPENAPI = {"components": {"schemas": {"io.x.v1.Widget": struct(spec=SPEC) | KIND}}}


def widget(spec, **fields):
    return manifest("x.io/v1", "Widget", "w", spec=spec, **fields)


def env(*pairs):
    return {"env": [{"name": pair[0], "value": pair[1:]} for pair in pairs]}


@needs_public_data
def test_every_vector_of_kubernetes_gives_its_result():
    vectors = json.loads((PUBLIC / "merge-vectors.json").read_text("utf-8"))
    results, expected = [], []
    for case in vectors["cases"]:
        openapi = vectors["openapi"] if case["with_schema"] else None
        merged = three_way_merge(case["last_applied"], case["desired"], case["live"], openapi)
        results.append((case["name"], merged))
        expected.append((case["name"], case["result"]))
    assert results == expected != []


TCP, UDP = {"port": 53, "protocol": "TCP"}, {"port": 53, "protocol": "UDP"}
FROM = {"name": "A", "valueFrom": {"secret": "db"}}
# Record, manifest, live object, result.
SPECS = {
    "a dropped map loses only the recorded entries": (
        {"labels": {"a": "1"}}, {}, {"labels": {"a": "1", "b": "2"}}, {"labels": {"b": "2"}}),
    "a null map loses only the recorded entries": (
        {"labels": {"a": "1"}}, {"labels": None}, {"labels": {"a": "1", "b": "2"}},
        {"labels": {"b": "2"}}),
    "a dropped map that is all ours goes": ({"labels": {"a": "1"}}, {}, {"labels": {"a": "1"}}, {}),
    "a dropped keyed list loses only the recorded items": (
        env("A1"), {}, env("A1", "B2"), env("B2")),
    "a dropped struct goes with its defaults": (
        {"probe": {"path": "/"}}, {}, {"probe": {"path": "/", "scheme": "HTTP"}}, {}),
    "a port is added on UDP beside TCP": (
        {"ports": [{"port": 53}]}, {"ports": [{"port": 53}, UDP]}, {"ports": [TCP]},
        {"ports": [TCP, UDP]}),
    "a port is dropped on TCP and stays on UDP": (
        {"ports": [{"port": 53}, UDP]}, {"ports": [UDP]}, {"ports": [TCP, UDP]}, {"ports": [UDP]}),
    "duplicates are kept in the file's order": (
        env("A1"), env("A1", "B2", "A3"), env("A1"), env("A1", "B2", "A3")),
    "one of two duplicates is dropped": (env("A1", "A2"), env("A2"), env("A1", "A2"), env("A2")),
    "valueFrom clears value with no record": (None, {"env": [FROM]}, env("A1"), {"env": [FROM]}),
    "value clears valueFrom with no record": (None, env("A1"), {"env": [FROM]}, env("A1")),
    "a list of type map merges by its keys": (
        {"users": [{"id": "a"}]}, {"users": [{"id": "c"}]}, {"users": [{"id": "a"}, {"id": "b"}]},
        {"users": [{"id": "b"}, {"id": "c"}]}),
    "a set merges by its members": (
        {"tags": ["a"]}, {"tags": ["c"]}, {"tags": ["a", "b"]}, {"tags": ["c", "b"]}),
    "any other list is replaced": (None, {"args": ["c"]}, {"args": ["a"]}, {"args": ["c"]}),
    "a volume changes its source": (
        None, {"volumes": [{"name": "v", "nfs": {}}]}, {"volumes": [{"name": "v", "csi": {}}]},
        {"volumes": [{"name": "v", "nfs": {}}]}),
    "adoption deletes nothing": (
        None, env("B2"), {"replicas": 2, **env("A1")}, {"replicas": 2, **env("B2", "A1")}),
}  # fmt: skip


@pytest.mark.parametrize(("last", "desired", "live", "result"), SPECS.values(), ids=SPECS)
def test_the_merge_keeps_what_is_others_and_drops_what_was_ours(last, desired, live, result):
    merged = three_way_merge(last and widget(last), widget(desired), widget(live), OPENAPI)
    assert merged == widget(result)


@pytest.mark.parametrize(
    ("last", "desired", "kept"),
    [
        ({"stringData": {"a": "1", "b": "2"}}, {"stringData": {"a": "1"}}, "ac"),
        ({"data": {"a": "MQ==", "b": "Mg=="}}, {"stringData": {"a": "1"}}, "ac"),
        ({"stringData": {"a": "1"}}, {"data": {"a": "MQ\n=="}}, "abc"),
        ({}, {"data": {"a": "eA=="}, "stringData": {"a": "1"}}, "abc"),
        ({"stringData": {"a": "1"}}, {}, "bc"),
        ({"data": {"a": "MQ=="}}, {"data": None}, "bc"),
        ({}, {"data": {"b": None}}, "ac"),
    ],
)
def test_a_secret_has_one_set_of_keys_under_both_spellings(last, desired, kept):
    data = {"a": b64("1"), "b": b64("2"), "c": b64("3")}
    merged = three_way_merge(secret(**last), secret(**desired), secret(data=data))
    assert merged == secret(data={key: data[key] for key in kept})


@pytest.mark.parametrize(("subresource", "spec"), [("scale", {"replicas": 5}), ("", {})])
def test_dropped_replicas_stay_only_while_the_scale_subresource_owns_them(subresource, spec):
    live = widget({"replicas": 5})
    entry = {"subresource": subresource, "fieldsV1": {"f:spec": {"f:replicas": {}}}}
    live["metadata"]["managedFields"] = [entry]
    assert three_way_merge(widget({"replicas": 1}), widget({}), live, OPENAPI)["spec"] == spec


@pytest.mark.parametrize(
    ("pointer", "desired", "live", "result"),
    [
        ("/spec/replicas", {"replicas": 1}, {}, {"replicas": 1}),
        ("/spec/replicas", {"replicas": 1}, {"replicas": 0}, {"replicas": 0}),
        ("/spec/replicas", {}, {"replicas": 5}, {"replicas": 5}),
        ("/spec/replicas", {"replicas": None}, {"replicas": 5}, {"replicas": 5}),
        ("/spec/probe/path", {}, {"probe": {"path": "/x"}}, {"probe": {"path": "/x"}}),
        ("/spec/env/*/value", env("B1", "A1"), env("A9"), env("B1", "A9")),
    ],
)
def test_a_create_only_field_is_set_when_absent_and_then_left(pointer, desired, live, result):
    note = {"kubectl-safeapply/create-only": pointer}
    last = widget({"replicas": 1, "probe": {"path": "/"}})
    merged = three_way_merge(last, widget(desired, annotations=note), widget(live), OPENAPI)
    assert merged["spec"] == result


@pytest.mark.parametrize("pointer", ["/data/a", "/stringData/a"])
def test_a_create_only_key_of_a_secret_is_named_under_either_spelling(pointer):
    note = {"kubectl-safeapply/create-only": pointer}
    desired = secret(annotations=note, stringData={"a": "first", "b": "new"})
    merged = three_way_merge(None, desired, secret(data={"a": b64("rotated"), "b": b64("old")}))
    assert merged["data"] == {"a": b64("rotated"), "b": b64("new")}


def test_the_namespace_stays_when_only_the_record_names_it():
    live = config_map(namespace="shop")
    assert three_way_merge(live, config_map(), live) == live


def test_what_an_export_carries_is_not_merged():
    desired = config_map(annotations={RECORD: "stale"})
    desired["metadata"] |= {"uid": "old", "resourceVersion": "1"}
    live = config_map(annotations={RECORD: "current"})
    assert three_way_merge(None, desired, live) == live


def test_a_kind_that_the_document_lacks_has_its_lists_replaced():
    desired, live = config_map(spec=env("A1")), config_map(spec=env("B2"))
    assert three_way_merge(None, desired, live, OPENAPI) == desired


def containers(node):
    if isinstance(node, dict | list):
        yield id(node)
        for _, child in children(node):
            yield from containers(child)


def test_the_arguments_are_neither_changed_nor_shared():
    arguments = [
        widget(env("A1")),
        widget(env("B2")),
        widget({"args": ["x"], **env("C3")}),
        OPENAPI,
    ]
    before = copy.deepcopy(arguments)
    merged = three_way_merge(*arguments)
    assert arguments == before
    assert set(containers(merged)).isdisjoint(containers(arguments))


LOOP = {}
LOOP["self"] = LOOP


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (('{"a": "CANARY"}', {}, {}), "last_applied must be a dict, not str"),
        ((None, None, {}), "desired must be a dict"),
        ((None, {}, []), "live must be a dict"),
        ((None, {"a": b"CANARY"}, {}), "desired holds a value of type bytes"),
        ((None, {8675309: ""}, {}), "key that is not a string"),
        ((None, LOOP, {}), "nested deeper than the limit of 200"),
        ((None, secret(stringData=["CANARY"]), {}), "stringData must be a dict"),
        ((None, secret(stringData={"a": "CANARY\ud800"}), {}), "lone surrogate"),
        ((None, {}, {}, {"definitions": {}}), "OpenAPI v3"),
        ((None, {}, {}, "CANARY"), "OpenAPI v3"),
        ((None, {}, {}, {"components": {"schemas": {"a": 1}}}), "malformed"),
    ],
)
def test_a_bad_argument_is_refused_by_name(arguments, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        three_way_merge(*arguments)
    assert_no_canary(str(refusal.value), "the error")


def test_a_property_with_an_empty_name_has_its_own_schema():
    schema = Schema({"properties": {"": TEXT}, "additionalProperties": MAP})
    assert [schema.field(name).node for name in ("", "other", "")] == [TEXT, MAP, TEXT]


def random_spec(rng, names):
    def some():
        return rng.sample(names, rng.randint(0, len(names)))

    def value():
        return rng.choice("123")

    fields = {
        "labels": {name: value() for name in some()},
        "env": [{"name": f"{name}_TOKEN", "value": value()} for name in some() + some()[:1]],
        "users": [{"id": name, "password": value()} for name in some()],
        "tags": some(),
        "args": [value() for _ in some()],
    }
    return {key: field for key, field in fields.items() if rng.random() < 0.7}


def entries(spec, names):
    """What a spec holds under some names, in order."""
    return {
        "labels": {key: value for key, value in spec.get("labels", {}).items() if key in names},
        "env": [each for each in spec.get("env", []) if each["name"][0] in names],
        "users": [each for each in spec.get("users", []) if each["id"] in names],
        "tags": [each for each in spec.get("tags", []) if each in names],
    }


@pytest.fixture(scope="module")
def histories():
    """We write the entries a to d, and someone else x to z."""
    rng = random.Random(1)
    cases = []
    for _ in range(300):
        last, desired = widget(random_spec(rng, "abcd")), widget(random_spec(rng, "abcd"))
        live = copy.deepcopy(last)
        for key, theirs in entries(random_spec(rng, "xyz"), "xyz").items():
            if key == "labels":
                live["spec"].setdefault(key, {}).update(theirs)
            else:
                for item in theirs:
                    items = live["spec"].setdefault(key, [])
                    items.insert(rng.randint(0, len(items)), item)
        cases.append((last, desired, live, three_way_merge(last, desired, live, OPENAPI)))
    return cases


def test_merging_again_changes_nothing(histories):
    for _, desired, _, merged in histories:
        assert three_way_merge(desired, desired, merged, OPENAPI) == merged


def test_the_result_holds_all_of_the_manifest_and_nothing_that_it_dropped(histories):
    for _, desired, _, merged in histories:
        assert entries(merged["spec"], "abcd") == entries(desired["spec"], "abcd")
        assert merged["spec"].get("args") == desired["spec"].get("args")


def test_others_entries_survive_in_their_order(histories):
    for _, _, live, merged in histories:
        assert entries(merged["spec"], "xyz") == entries(live["spec"], "xyz")


def test_a_stripped_record_gives_the_same_result_as_a_full_one(histories):
    schema = Schema.from_compact(compact_schema(OPENAPI, "x.io/v1", "Widget"))
    placeholders = 0
    for last, desired, live, merged in histories:
        paths = find_sensitive(last, [("spec",)], schema=lambda: schema)
        placeholders += len(paths)
        assert three_way_merge(strip(as_recorded(last), paths), desired, live, OPENAPI) == merged
    assert placeholders > 1000


def test_a_list_of_10_000_entries_takes_ten_times_the_steps_of_1_000():
    def steps(size):
        items = [{"name": str(index), "value": "v"} for index in range(size)]
        versions = items[: size // 2], items[::-3], items
        return lines_run(three_way_merge, *(widget({"env": each}) for each in versions), OPENAPI)

    assert steps(10_000) < 11 * steps(1_000)


def test_following_redactions_through_a_long_list_without_names_is_linear():
    def steps(size):
        items = [{"host": str(index), "password": "p"} for index in range(size)]
        old = widget({"db": items})
        record = strip(old, find_sensitive(old, [("spec", "db", "*", "password")]))
        return lines_run(find_sensitive, widget({"db": items[1:]}), (), [record])

    assert steps(2_000) < 11 * steps(200)
