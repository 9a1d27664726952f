import pytest

from harness.builders import RECORD, config_map, secret
from kubectl_safeapply.kube.schemas import SECRET_SCHEMA, Schema
from kubectl_safeapply.merge.handover import (
    record_owner,
    same_ownership,
    to_client_side,
    to_server_side,
)
from kubectl_safeapply.merge.ownership import (
    Locator,
    extract,
    format_field_path,
    owners,
    read_entries,
)

OURS, CLIENT = "kubectl-safeapply", "kubectl-client-side-apply"
OWNS_RECORD = {"f:metadata": {"f:annotations": {f"f:{RECORD}": {}}}}


def entry(manager, fields, operation="Update", **header):
    header |= {"manager": manager, "operation": operation}
    return header | {"fieldsType": "FieldsV1", "fieldsV1": fields}


def keys(names, section="data"):
    return {f"f:{section}": {f"f:{name}": {} for name in names}}


def managed(obj, *entries):
    obj["metadata"]["managedFields"] = list(entries)
    return obj


def summary(entries):
    return {
        (each.manager, each.is_apply): sorted(map(format_field_path, each.fields))
        for each in entries
    }


def test_an_entry_is_written_back_as_it_was_read():
    fields = {
        "f:ports": {".": {}, 'k:{"port":53,"protocol":"UDP"}': {".": {}, "f:port": {}}},
        "f:finalizers": {'v:"a/b"': {}},
        "f:list": {"i:0": {}},
        "f:map": {"f:.": {}, "f:": {}},
    }
    written = entry("m", fields, time="t")
    assert [each.to_json() for each in read_entries(managed(config_map(), written))] == [written]


def test_a_set_member_is_not_shown_in_a_path():
    entries = read_entries(managed(config_map(), entry("m", {"f:tags": {'v:"CANARY"': {}}})))
    assert summary(entries) == {("m", False): ["tags[]"]}


def test_the_latest_owner_of_a_list_owns_its_items():
    entries = [entry(name, {"f:args": {}}, time=name) for name in ("1", "2")]
    live = managed(config_map(), *entries, entry("other", keys("a")))
    assert [each.manager for each in owners(read_entries(live), ("args", 0))] == ["2", "1"]


@pytest.mark.parametrize(
    ("protocol", "found"), [("TCP", (("ports", 0), {"port": 53})), ("UDP", None)]
)
def test_a_port_with_no_protocol_is_the_one_on_tcp(protocol, found):
    locator = Locator({"ports": [{"port": 53}]})
    assert locator.find(("ports", (("port", 53), ("protocol", protocol)))) == found


def test_extracting_takes_only_owned_entries_of_a_shared_map():
    live = secret(data={"a": "1", "b": "2"}, labels={"c": "3"})
    fields = [("data",), ("data", "a"), ("data", "gone"), ("metadata", "labels")]
    assert extract(live, fields, SECRET_SCHEMA) == {"data": {"a": "1"}, "metadata": {"labels": {}}}


def test_the_owner_of_the_record_is_an_updater():
    live = managed(secret(), entry("kubectl", OWNS_RECORD, "Apply"), entry("ci", OWNS_RECORD))
    assert record_owner(live).manager == "ci"
    assert record_owner(secret()) is None


HANDOVERS = {
    "recorded keys move and others stay": (
        [entry(CLIENT, keys("a") | OWNS_RECORD), entry("app", keys("b"))], "a", False,
        {(OURS, True): ["data.a"], ("app", False): ["data.b"]}),
    "a patch under kubectl's name keeps what the record lacks": (
        [entry(CLIENT, keys("ab"))], "a", False,
        {(OURS, True): ["data.a"], (CLIENT, False): ["data.b"]}),
    "stock server-side apply through stringData moves whole": (
        [entry("kubectl", keys("ab", "stringData"), "Apply")], "", False,
        {(OURS, True): ["data.a", "data.b"]}),
    "a recorded key with no owner is added": ([], "a", False, {(OURS, True): ["data.a"]}),
    "another's edit stays theirs to conflict": (
        [entry("app", keys("b"))], "b", False,
        {("app", False): ["data.b"]}),
    "force takes another's edit": (
        [entry("app", keys("b"))], "b", True, {(OURS, True): ["data.b"]}),
    "another applier is left alone": (
        [entry("flux", keys("b"), "Apply")], "a", True,
        {(OURS, True): ["data.a"], ("flux", True): ["data.b"]}),
}  # fmt: skip


@pytest.mark.parametrize(
    ("entries", "recorded", "force", "after"), HANDOVERS.values(), ids=HANDOVERS
)
def test_a_secret_moves_to_server_side_apply_in_one_step(entries, recorded, force, after):
    data = {"a": "MQ==", "b": "Mg=="}
    record = secret(stringData=dict.fromkeys(recorded, "1"))

    def move(raw):
        live = managed(secret(data=data), *raw)
        desired = secret(data=data)
        return to_server_side(live, record, desired, SECRET_SCHEMA, manager=OURS, force=force)

    moved = move(entries)
    assert summary(moved) == after
    assert same_ownership(move([each.to_json() for each in moved]), moved)


def test_a_dropped_struct_moves_with_its_defaults():
    schema = Schema({"properties": {"probe": {"properties": {"path": {}, "scheme": {}}}}})
    fields = {"f:probe": {".": {}, "f:path": {}, "f:scheme": {}}, "f:other": {}}
    live = managed(
        config_map(probe={"path": "/", "scheme": "HTTP"}, other=1), entry(CLIENT, fields)
    )
    record = config_map(probe={"path": "/"})
    assert summary(
        to_server_side(live, record, config_map(), schema, manager=OURS, force=False)
    ) == {
        (OURS, True): ["probe", "probe.path", "probe.scheme"],
        (CLIENT, False): ["other"],
    }


def test_the_way_back_joins_our_fields_and_leaves_others():
    entries = entry(OURS, keys("a"), "Apply"), entry(CLIENT, keys("b")), entry("app", keys("c"))
    moved = to_client_side(managed(secret(), *entries), applier=OURS, updater=CLIENT)
    assert summary(moved) == {(CLIENT, False): ["data.a", "data.b"], ("app", False): ["data.c"]}
