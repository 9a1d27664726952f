import json

import pytest

from harness.builders import RECORD, config_map, manifest, pod, secret, service
from harness.canaries import assert_no_canary, b64
from harness.planning import owned_by, plan_for, stored
from kubectl_safeapply.kube.annotations import SENSITIVE
from kubectl_safeapply.kube.objects import annotations, with_annotation, with_metadata
from kubectl_safeapply.kube.paths import get_at, replace_at
from kubectl_safeapply.plan.plans import (
    ApplyServerSide,
    Create,
    HandOver,
    Nothing,
    NothingServerSide,
    Patch,
)
from kubectl_safeapply.plan.targets import ManifestError
from kubectl_safeapply.secrecy.record.keys import Key
from kubectl_safeapply.secrecy.record.sealing import Sealing

DB = secret(stringData={"user": "app", "password": "CANARY1"})
ROTATED = secret(stringData={"user": "app", "password": "CANARY2"})
SETTINGS = config_map(data={"license": "CANARY1", "level": "info"})
LARGE = config_map(data={"filler": "x" * 300_000})
UNRECORDED = owned_by(secret(data={"user": b64("app")}), "someone", "Update")
STOCK_APPLIED = owned_by(secret(data={"user": b64("app")}), "kubectl", "Apply")
SEALED = {"sealing": Sealing("encrypt", [Key.generate()])}
STRIP = {"sealing": Sealing("strip")}
SERVER, CLIENT = {"server_side": True}, {"server_side": False}

# The manifest, the live object, the options, the plan, and a piece of each warning.
PLANS = {
    "new": (DB, None, {}, Create, []),
    "new, server-side": (DB, None, SERVER, ApplyServerSide, []),
    "unchanged": (DB, stored(DB), {}, Nothing, []),
    "a changed value, which the record can't show": (ROTATED, stored(DB), {}, Patch, []),
    "no record": (DB, UNRECORDED, {}, Patch, ["is adopted"]),
    "a broken record": (DB, with_annotation(stored(DB), RECORD, "{"), {}, Patch, ["not a JSON"]),
    "being deleted": (
        DB,
        with_metadata(stored(DB), deletionTimestamp="now"),
        {},
        Nothing,
        ["being deleted"],
    ),
    "to be sealed": (DB, stored(DB), SEALED, Patch, []),
    "sealed already": (DB, stored(DB, **SEALED), SEALED, Nothing, []),
    "sealed, with no key": (DB, stored(DB, **SEALED), {}, Nothing, []),
    "sealed and changed, to be stripped": (ROTATED, stored(DB, **SEALED), STRIP, Patch, []),
    "moving to server-side": (DB, stored(DB), SERVER, HandOver, []),
    "moving, and losing its envelope": (
        DB,
        stored(DB, **SEALED),
        SERVER | STRIP,
        HandOver,
        ["no sealed"],
    ),
    "server-side and unchanged": (DB, stored(DB, **SERVER), {}, NothingServerSide, []),
    "server-side and changed": (ROTATED, stored(DB, **SERVER), {}, ApplyServerSide, []),
    "coming back": (DB, stored(DB, **SERVER), CLIENT, Patch, []),
    "applied server-side by kubectl": (DB, STOCK_APPLIED, {}, HandOver, []),
    "too large for a record": (LARGE, None, {}, ApplyServerSide, []),
    "too large to come back": (LARGE, stored(LARGE), CLIENT, NothingServerSide, ["would not fit"]),
    "no longer headless": (
        service(),
        stored(service(spec={"clusterIP": "None"})),
        {},
        Patch,
        ["stays headless"],
    ),
}


@pytest.mark.parametrize(("obj", "live", "options", "kind", "warnings"), PLANS.values(), ids=PLANS)
def test_the_live_object_and_the_options_decide_the_plan(obj, live, options, kind, warnings):
    plan = plan_for(obj, live, **options)
    assert type(plan) is kind
    assert all(piece in text for piece, text in zip(warnings, plan.warnings, strict=True))
    assert (RECORD in annotations(plan.after)) != plan.is_server_side
    assert_no_canary(json.dumps(plan.after["metadata"]) + repr(plan), "the plan")


@pytest.mark.parametrize("before", [{}, SERVER], ids=["from client-side", "from server-side"])
@pytest.mark.parametrize("after", [CLIENT, SERVER], ids=["to client-side", "to server-side"])
class TestEveryChangeOfMode:
    def test_a_dropped_key_goes_and_another_writers_stays(self, before, after):
        live = replace_at(stored(DB, **before), {("data", "theirs"): b64("x")})
        plan = plan_for(secret(stringData={"user": "app"}), live, **after)
        assert plan.after["data"] == {"user": b64("app"), "theirs": b64("x")}

    def test_a_forgotten_flag_is_remembered(self, before, after):
        plan = plan_for(SETTINGS, stored(SETTINGS, "configmap:/data/license", **before), **after)
        assert list(plan.findings.of(plan.after).fields) == [("data", "license")]
        assert_no_canary(json.dumps(plan.after["metadata"]), "metadata")
        assert annotations(plan.after).get(SENSITIVE) == (
            "/data/license" if after is SERVER else None
        )

    def test_a_create_only_key_keeps_its_live_value(self, before, after):
        notes = {"kubectl-safeapply/create-only": "/data/password"}
        live = stored(with_metadata(DB, annotations=notes), **before)
        plan = plan_for(with_metadata(ROTATED, annotations=notes), live, **after)
        assert plan.after["data"] == live["data"]


def test_masked_output_is_refused_where_only_the_live_record_tells_of_the_field():
    masked = config_map(data={"license": "<redacted>"})
    with pytest.raises(ManifestError, match=r"data\.license is the placeholder"):
        plan_for(masked, stored(SETTINGS, "configmap:/data/license"))


def role(**fields):
    return manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "r", **fields)


def api_service(**spec):
    return manifest("apiregistration.k8s.io/v1", "APIService", "a", spec=spec)


AGGREGATED, BUNDLE = role(aggregationRule={"a": "b"}, rules=[]), ("spec", "caBundle")


@pytest.mark.parametrize(
    ("first", "second", "path", "is_kept"),
    [
        (AGGREGATED, AGGREGATED, ("rules",), True),
        (AGGREGATED, role(aggregationRule={"a": "b"}), ("rules",), True),
        (AGGREGATED, role(), ("rules",), False),
        (api_service(caBundle=""), api_service(caBundle="Cg=="), BUNDLE, True),
        (api_service(caBundle="Cg=="), api_service(), BUNDLE, True),
        (api_service(caBundle=b64("ours")), api_service(caBundle="Cg=="), BUNDLE, True),
        (api_service(caBundle=b64("ours")), api_service(), BUNDLE, False),
    ],
)
def test_a_field_is_left_to_its_controller_while_a_manifest_holds_its_place(
    first, second, path, is_kept
):
    live = replace_at(stored(first), {path: "the controller's"})
    assert (get_at(plan_for(second, live).after, path) == "the controller's") == is_kept


@pytest.mark.parametrize("ours", [[], [{"key": "gpu", "operator": "Exists"}]])
def test_tolerations_that_were_added_to_a_pod_need_no_write(ours):
    added = [*ours, {"key": "node.kubernetes.io/not-ready", "tolerationSeconds": 300}]
    live = replace_at(stored(pod(tolerations=ours)), {("spec", "tolerations"): added})
    assert type(plan_for(pod(tolerations=ours), live)) is Nothing
