import json

import pytest

from harness.builders import MARKER, RECORD, config_map, deployment, manifest, secret
from harness.canaries import assert_no_canary, b64, canary
from harness.cluster import needs_kubernetes
from harness.faulty_relay import through_relay
from harness.rights import as_user_who_may

SEALED, KAPP = "kubectl-safeapply/sealed", "kapp.k14s.io/original"
KEY = {"SAFEAPPLY_KEY": "A" * 43 + "="}


def all_but_the_record(obj):
    meta = obj["metadata"]
    annotations = {key: text for key, text in meta["annotations"].items() if key != RECORD}
    owners = [(e["manager"], e["apiVersion"], e["fieldsV1"]) for e in meta["managedFields"]]
    return obj | {"metadata": (meta["uid"], meta.get("labels"), annotations, owners)}


def test_only_the_record_changes_even_on_an_immutable_secret(cluster):
    objects = [
        secret(stringData={"a": canary()}, immutable=True, annotations={"team": "shop"}),
        deployment(env={"API_TOKEN": canary()}),
        config_map(data={"a": "b"}),
    ]
    cluster.kubectl("apply", "--field-manager=pipeline", *objects)
    before = [cluster.get(obj) for obj in objects]

    for flag, suffix in [("--dry-run", "(dry run)"), ("--dry-run=server", "(server dry run)")]:
        assert (
            f"secret/db scrubbed {suffix}\n" in cluster.safeapply("scrub", "secrets", flag).stdout
        )
    assert cluster.writes() == []

    result = cluster.safeapply("scrub", "secrets,deploy,cm")
    assert result.stdout.splitlines() == [
        "secret/db scrubbed",
        "deployment.apps/web scrubbed",
        f"Read 3 objects in namespace {cluster.namespace}: scrubbed 2 records.",
    ]
    assert "rotate" in result.stderr
    assert [all_but_the_record(cluster.get(obj)) for obj in objects] == [
        *map(all_but_the_record, before)
    ]
    assert cluster.record(secret())["stringData"] == {"a": "<redacted>"}
    assert cluster.record(secret())["metadata"]["creationTimestamp"] == MARKER

    # What is clean is not written again, by scrub or by the next apply.
    assert cluster.safeapply("scrub", "secrets,deploy,cm").stderr == ""
    assert cluster.safeapply(*objects).stdout.count("unchanged") == 3
    assert len(cluster.writes()) == 2


def test_stock_kubectl_still_merges_and_prunes(cluster):
    cluster.leaves_leak_on_purpose = True
    full = {"labels": {"app": "shop"}, "data": {"kept": "eA==", "dropped": b64(canary())}}
    cluster.kubectl("apply", secret(**full), secret("pruned", **full))
    assert "scrubbed 2 records" in cluster.safeapply("scrub", "secrets").stdout
    fewer = secret(labels={"app": "shop"}, data={"kept": "eA=="})
    cluster.kubectl("apply", "--prune", "-l", "app=shop", fewer)
    assert cluster.secret_data() == {"kept": "x"}
    assert cluster.get(secret("pruned")) is None


@needs_kubernetes(26, "kubectl's move of its fields to server-side apply")
def test_stock_kubectls_move_to_server_side_still_removes_dropped_keys(cluster):
    cluster.kubectl("apply", secret(data={"kept": "eA==", "dropped": b64(canary())}))
    assert "scrubbed 1 record" in cluster.safeapply("scrub", "secrets").stdout
    cluster.kubectl("apply", "--server-side", secret(data={"kept": "eA=="}))
    assert cluster.secret_data() == {"kept": "x"}


def test_the_record_is_deleted_where_server_side_apply_would_refill_it(cluster):
    db = secret(stringData={"a": canary()})
    cluster.kubectl("apply", db)
    cluster.kubectl("apply", "--server-side", db)
    assert "would refill" in cluster.safeapply("scrub", "secret/db").stderr
    assert cluster.record_text(db) is None
    cluster.kubectl(
        "apply", "--server-side", "--force-conflicts", secret(stringData={"a": canary()})
    )
    assert cluster.record_text(db) is None


def test_it_writes_at_the_version_of_the_records_owner(cluster):
    spec = {"maxReplicas": 2, "scaleTargetRef": {"kind": "Deployment", "name": "web"}}
    spec["scaleTargetRef"]["apiVersion"] = "apps/v1"
    old = manifest("autoscaling/v1", "HorizontalPodAutoscaler", "web", spec=spec)
    cluster.kubectl("apply", old)
    before = cluster.get(old)
    cluster.safeapply("scrub", "hpa", "--sensitive", "hpa:/spec/maxReplicas")
    assert cluster.record(old)["spec"]["maxReplicas"] == "<redacted>"
    assert all_but_the_record(cluster.get(old)) == all_but_the_record(before)


def test_other_tools_annotations_are_reported_and_left_alone(cluster):
    cluster.leaves_leak_on_purpose = True
    text = json.dumps(secret(stringData={"a": canary()}))
    cluster.create(secret(annotations={KAPP: text, RECORD: text}))
    result = cluster.safeapply("scrub", "secrets")
    assert f"secret/db: the annotation {KAPP} holds values" in result.stderr
    assert cluster.get(secret())["metadata"]["annotations"][KAPP] == text
    assert_no_canary(cluster.record_text(secret()), "the record")


def test_a_record_that_is_not_json_is_deleted_only_from_a_secret(cluster):
    cut = json.dumps(secret(stringData={"a": canary()}))[:-3]
    cluster.create(secret(annotations={RECORD: cut}))
    cluster.create(config_map(annotations={RECORD: cut}))
    result = cluster.safeapply("scrub", "secrets,cm")
    assert result.stdout.splitlines()[:2] == ["configmap/settings unchanged", "secret/db scrubbed"]
    assert "configmap/settings: its record is not a JSON object" in result.stderr
    assert (cluster.record_text(secret()), cluster.record_text(config_map())) == (None, cut)


def test_a_record_with_no_room_for_the_marker_is_deleted(cluster):
    db = secret(stringData={"a": canary()})
    text = json.dumps(db)
    filler = "x" * (262_144 - len(RECORD + text + "filler"))
    cluster.create(secret(annotations={RECORD: text, "filler": filler}))
    assert "would not fit" in cluster.safeapply("scrub", "secret/db").stderr
    assert cluster.record_text(db) is None


def test_encrypt_seals_an_objects_own_record_and_only_strips_a_copy(cluster):
    db = secret(stringData={"a": canary()})
    cluster.kubectl("apply", db)
    original = cluster.record(db)
    cluster.create(config_map(annotations={RECORD: cluster.record_text(db)}))
    cluster.safeapply("scrub", "secrets,cm", "--secrets=encrypt", code=1)
    assert cluster.writes() == []

    cluster.safeapply("scrub", "secrets,cm", "--secrets=encrypt", env=KEY)
    view = ["view-last-applied", "secret/db", "--reveal", "-ojson"]
    assert json.loads(cluster.safeapply(*view, env=KEY, reveals=True).stdout) == original
    assert cluster.record(config_map())["stringData"] == {"a": "<redacted>"}
    assert SEALED not in cluster.record_text(config_map())


def test_a_field_that_is_named_later_joins_the_envelope(cluster):
    values = {"a": canary(), "b": canary(), "c": canary()}
    settings = config_map(data=values)
    cluster.safeapply(settings, "--sensitive=cm:/data/a", "--secrets=encrypt", env=KEY)
    cluster.safeapply("scrub", "cm", "--sensitive=cm:/data/b", env=KEY)
    view = ["view-last-applied", "cm/settings", "--reveal", "-ojson"]
    assert json.loads(cluster.safeapply(*view, env=KEY, reveals=True).stdout)["data"] == values

    keyless = ["scrub", "cm", "--sensitive=cm:/data/c"]
    assert "--secrets strip" in cluster.safeapply(*keyless, code=1).stderr
    assert SEALED in cluster.record_text(settings)
    cluster.safeapply(*keyless, "--secrets=strip")
    assert cluster.record(settings)["data"] == dict.fromkeys(values, "<redacted>")
    assert SEALED not in cluster.record_text(settings)


@pytest.mark.parametrize("writer", ["status", "apply"])
def test_a_write_between_its_read_and_its_own_is_not_lost(cluster, writer):
    web = deployment(env={"API_TOKEN": canary()})
    cluster.kubectl("apply", web)
    newer = json.dumps(deployment(env={"API_TOKEN": canary(), "MODE": "new"}))
    patches = []

    def write_first(request, forward):
        if request.method == "PATCH":
            patches.append(request)
            if writer == "status":
                cluster.patch(web, {"status": {"replicas": len(patches)}}, subresource="status")
            elif len(patches) == 1:
                cluster.patch(web, {"metadata": {"annotations": {RECORD: newer}}})
        return forward()

    with through_relay(cluster, write_first):
        cluster.safeapply("scrub", "deploy/web")
    env = cluster.record(web)["spec"]["template"]["spec"]["containers"][0]["env"]
    expected = {"status": ["<redacted>"], "apply": ["<redacted>", "new"]}[writer]
    assert [each["value"] for each in env] == expected
    assert len(patches) == 2


def test_a_refusal_is_an_error_that_quotes_nothing(cluster):
    user = as_user_who_may(cluster, ["get", "list"], "secrets")
    cluster.kubectl("apply", secret(stringData={"a": canary()}))
    cluster.leaves_leak_on_purpose = True
    result = cluster.safeapply("scrub", "secrets", user, code=1)
    assert 'error: secret/db: Error from server (Forbidden): User "u" cannot patch' in result.stderr
    assert result.stdout.endswith("scrubbed 0 records, 1 failed.\n")
