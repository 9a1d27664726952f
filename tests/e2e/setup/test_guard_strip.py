"""The mutating policy, on a server that has the feature switched on."""

import json
import random

import pytest
import yaml

from harness.builders import MARKER, RECORD, secret
from harness.canaries import assert_no_canary, b64, canary
from harness.cluster import Cluster, eventually
from harness.finding import stripped_of
from kubectl_safeapply.kube.encodings import go_json
from kubectl_safeapply.secrecy.record.format import ANNOTATION_LIMIT, encode_record
from support.cluster.control_plane import (
    MUTATING_POLICY_FLAGS,
    control_plane,
    has_mutating_policies,
)

R = "<redacted>"
EXEMPT = {"matchExpressions": [{"key": "example.com/keeps-record", "operator": "DoesNotExist"}]}


@pytest.fixture(scope="module")
def guarded_plane(tmp_path_factory):
    if not has_mutating_policies():
        pytest.skip("MutatingAdmissionPolicy needs Kubernetes 1.34")
    with control_plane(MUTATING_POLICY_FLAGS) as plane:
        admin = Cluster(plane, tmp_path_factory.mktemp("admin"))
        *others, binding = yaml.safe_load_all(admin.safeapply("guard", "--strip=v1beta1").stdout)
        binding["spec"]["matchResources"] = {"objectSelector": EXEMPT}
        admin.safeapply(*others, binding)
        eventually(lambda: R in admitted(admin, json.dumps(secret(data={"a": "Yg=="}))))
        yield plane


@pytest.fixture
def cluster(guarded_plane, tmp_path):
    cluster = Cluster(guarded_plane, tmp_path)
    yield cluster
    cluster.scan_for_canaries()
    for each in cluster.request("GET", cluster.path(secret(), named=False))[1]["items"]:
        assert_no_canary(json.dumps(each["metadata"]), "metadata")


def admitted(cluster, record, **fields):
    """What the server makes of a record. The write must succeed, with its data as it was."""
    sent = secret("probe", data={"kept": "YQ=="}, annotations={RECORD: record, "b": "é"}, **fields)
    status, body = cluster.request("POST", cluster.path(sent, named=False) + "?dryRun=All", sent)
    assert (status, body.get("data")) == (201, sent["data"]), body.get("message")
    assert body["metadata"]["annotations"]["b"] == "é"
    return body["metadata"]["annotations"].get(RECORD)


def test_no_verb_of_stock_kubectl_leaves_a_value_in_the_record(cluster):
    for verb in (
        ["create", "--save-config"],
        ["apply"],
        ["replace"],
        ["replace", "--save-config"],
        ["apply", "set-last-applied"],
        ["apply", "--server-side", "--force-conflicts"],
    ):
        db = secret(stringData={"a": canary()}, data={"b": b64(canary())})
        before = cluster.get(db) and cluster.secret_data()
        assert "Warning" not in cluster.kubectl(*verb, db).stderr, verb
        if verb == ["replace"]:
            assert cluster.record(db) is None
            continue
        record = cluster.record(db)
        assert (record["stringData"], record["data"]) == ({"a": R}, {"b": R}), verb
        written = before if "set-last-applied" in verb else db["stringData"]
        assert cluster.secret_data()["a"] == written["a"]
        changed = cluster.kubectl("diff", secret(stringData={"a": canary()}), code=1)
        assert_no_canary(changed.stdout + changed.stderr, "kubectl diff")


@pytest.mark.parametrize("verb", ["create", "apply"])
def test_a_leaking_export_is_restored_without_its_leak(cluster, verb):
    db = secret(data={"a": b64(canary())})
    export = secret(data=db["data"], annotations={RECORD: go_json(db)})
    export["metadata"]["creationTimestamp"] = "2024-01-01T00:00:00Z"
    cluster.kubectl(verb, export)
    assert cluster.get(db)["data"] == db["data"]
    assert cluster.record(db)["metadata"]["creationTimestamp"] == MARKER


def test_stock_kubectl_still_merges_and_prunes_but_cannot_replay(cluster):
    kept, labels = {"a": b64(canary())}, {"app": "shop"}
    db, old = secret(data=kept, labels=labels), secret("old", data=kept, labels=labels)
    cluster.kubectl("apply", db | {"data": kept | {"dropped": b64(canary())}}, old)
    cluster.kubectl("apply", "--prune", "-l", "app=shop", "--prune-allowlist=core/v1/Secret", db)
    assert (cluster.get(db)["data"], cluster.get(old)) == (kept, None)
    cluster.kubectl("diff", db)
    cluster.kubectl("apply", "-f", "-", stdin=cluster.record_text(db), code=1)
    assert cluster.safeapply(db).stdout == "secret/db unchanged\n"
    assert cluster.get(db)["data"] == kept


def test_stripped_sealed_and_harmless_records_pass_byte_for_byte(cluster):
    db = secret(stringData={"a": canary()})
    stripped = encode_record(stripped_of(db))
    key = {"SAFEAPPLY_KEY": cluster.safeapply("keygen").stdout}
    cluster.safeapply("--secrets=encrypt", db, env=key)
    assert "1 in sync" in cluster.safeapply("drift", "secret/db", "--strict", env=key).stdout
    for record in (
        stripped,
        cluster.record_text(db),
        go_json(json.loads(stripped)),
        json.dumps(json.loads(stripped), indent=2),
        json.dumps(secret(data={"a": None}, stringData={}, labels={"data": "a"})),
        "not JSON",
        '{"data":{"a":"Yg=="},"type":"Opaq',
    ):
        assert admitted(cluster, record) == record


def test_a_secret_with_the_exempting_label_keeps_its_record(cluster):
    record = json.dumps(secret(data={"a": "Yg=="}))
    assert admitted(cluster, record, labels={"example.com/keeps-record": "true"}) == record


def random_secret(rng):
    pieces = ['"', "\\", "{", "}", "[", ",", ":", " ", "\n", "é", "<", "null", '"data":{"a":"b"}']
    pieces += ['"metadata":{', '"creationTimestamp":null', '\\"']

    def entries(value):
        keys = rng.sample(["a", "data", "stringData", "metadata", "creationTimestamp", "z.9"], 3)
        return {key: value() for key in keys[: rng.randint(0, 3)]}

    def text():
        return "".join(rng.choices(pieces, k=rng.randint(0, 5)))

    def some(fields):
        return {key: fields[key] for key in rng.sample(sorted(fields), rng.randint(0, len(fields)))}

    meta = {
        "annotations": entries(text),
        "labels": entries(text),
        "creationTimestamp": rng.choice([None, "2024-01-01T00:00:00Z"]),
        "name": "db",
        "ownerReferences": [{"name": text()}],
    }
    values = {
        section: entries(lambda: rng.choice([None, 12, f"{text()}{canary()}{text()}", ""]))
        for section in ("data", "stringData")
    }
    return {"apiVersion": "v1", "kind": "Secret", "metadata": some(meta), **some(values)}


def without_duplicates(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def test_the_policy_strips_as_the_plugin_does(cluster):
    rng = random.Random(5)
    for _ in range(400):
        manifest = random_secret(rng)
        ours = stripped_of(manifest)
        spaced = json.dumps(manifest, indent=rng.choice([None, 2, "\t"]), separators=(" , ", " : "))
        for record in (go_json(manifest) + "\n", spaced):
            theirs = admitted(cluster, record)
            assert json.loads(theirs, object_pairs_hook=without_duplicates) == ours, record


@pytest.mark.parametrize(
    ("count", "size", "indent"),
    [(1, 261_000, None), (250, 1030, None), (11_000, 12, None), (9000, 12, 1)],
)
def test_it_holds_up_to_the_size_limit(cluster, count, size, indent):
    manifest = secret(stringData={f"k{n}": "CANARY".ljust(size, "x") for n in range(count)})
    record = json.dumps(manifest, indent=indent, separators=(",", ":"))
    assert 0.85 * ANNOTATION_LIMIT < len(record) < ANNOTATION_LIMIT
    assert json.loads(admitted(cluster, record)) == stripped_of(manifest)


@pytest.mark.parametrize("time", [{}, {"creationTimestamp": None}])
@pytest.mark.parametrize(("noted", "size"), [(250_000, 10), (125_000, 125_000), (5000, 250_000)])
def test_it_holds_with_large_annotations_in_the_record(cluster, noted, size, time):
    manifest = secret(annotations={"a": "." * noted}, stringData={"a": "CANARY".ljust(size, "x")})
    manifest["metadata"] |= time
    assert json.loads(admitted(cluster, go_json(manifest))) == stripped_of(manifest)


def test_a_record_that_would_outgrow_the_limit_is_removed(cluster):
    assert (
        admitted(cluster, go_json(secret(stringData={f"{n:x}": "a" for n in range(23_000)})))
        is None
    )


def test_a_replayed_placeholder_gets_a_warning_once(cluster):
    assert (
        f"sets a value of the Secret to {R}"
        in cluster.kubectl("create", secret(stringData={"a": R})).stderr
    )
    assert cluster.kubectl("label", "secret", "db", "a=b").stderr == ""


def test_a_bare_flag_prints_the_stable_version(cluster):
    printed = list(yaml.safe_load_all(cluster.safeapply("guard", "--strip").stdout))
    assert {each["apiVersion"] for each in printed} == {"admissionregistration.k8s.io/v1"}
    assert [each["kind"][:8] for each in printed] == ["Validati"] * 2 + ["Mutating"] * 2
