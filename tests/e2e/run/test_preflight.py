"""A run with later steps writes nothing if an object is sure to fail, and blocks nothing else."""

import json
import threading

import pytest

import kubectl_safeapply
from harness.builders import (
    account,
    claim,
    config_map,
    crd,
    cron_job,
    deployment,
    frozen,
    job,
    manifest,
    namespace,
    pod,
    reading,
    role,
    role_binding,
    secret,
    service,
    widget,
)
from harness.canaries import canary
from harness.cluster import BOTH_MODES, eventually
from harness.faulty_relay import Reply, through_relay
from harness.rights import as_user_who_may, as_user_with
from harness.webhook import webhook

EARLY = {"kubectl-safeapply/wave": "-1"}
MIGRATION = EARLY | {"kubectl-safeapply/recreate": "true"}
READY_WHEN = "kubectl-safeapply/ready-when"
STOPPED = "error: nothing was written"
DOUBT = "fails unless an earlier write mends this"
NO_DOCUMENT = Reply(404, body={"kind": "Status"})
TYPO = {"replica": 2}


def db(**fields):
    return secret(stringData={"password": canary()}, **fields)


def stopped(cluster, *args):
    """The errors of a run that must write nothing. `diff` must give the same ones."""
    writes = len(cluster.writes())
    result = cluster.safeapply(*args, code=1)
    *errors, last = result.stderr.splitlines()
    assert last.startswith(STOPPED) and result.stdout == ""
    assert len(cluster.writes()) == writes
    for_diff = (arg for arg in args if arg not in ("--wait-ready", "--restart-dependents"))
    planned = cluster.safeapply("diff", *for_diff, code=2).stderr.splitlines()
    assert [e.partition("; `diff")[0] for e in planned if e.startswith("error: ")] == errors
    return "\n".join(errors)


@BOTH_MODES
def test_a_typo_in_the_last_wave_stops_the_rotation_and_the_migration(busy_cluster, mode):
    def release(number, **spec):
        migration = job(container=reading() | {"image": f"app:{number}"}, annotations=MIGRATION)
        return db(annotations=EARLY), migration, deployment(container=reading(), spec=spec)

    busy_cluster.safeapply(*release(1), mode)
    errors = stopped(busy_cluster, *release(2, **TYPO), mode)
    assert "deployment.apps/web" in errors and "spec.replica" in errors
    assert "job.batch/migrate was deleted" in busy_cluster.safeapply(*release(2), mode).stderr


@pytest.mark.parametrize(
    ("flags", "is_on"),
    [
        ("", False),
        ("--applyset=shop", False),
        ("--preflight", True),
        ("--wait-ready", True),
        ("--restart-dependents", True),
        ("--prune --applyset=shop", True),
        ("--prune --applyset=shop --preflight=false", False),
    ],
)
def test_which_runs_have_a_preflight(cluster, flags, is_on):
    result = cluster.safeapply(db(), deployment(spec=TYPO), *flags.split(), code=1)
    assert (STOPPED in result.stderr) == (cluster.writes() == []) == is_on
    assert bool(cluster.get(secret())) != is_on


def test_every_sure_failure_is_named_at_once(cluster):
    away = f"{cluster.namespace}-new"
    cluster.safeapply(job(), frozen(name="frozen"), config_map("shared", data={"a": "1"}))
    cluster.patch(config_map("shared"), {"data": {"a": "theirs"}})
    failing = [
        job(container={"image": "app:2"}),
        frozen(name="frozen"),
        config_map("shared", data={"a": "2"}),
        service(ports=[{"port": -1}]),
        widget(cluster.group),
        deployment(spec=TYPO, namespace=away),
    ]
    errors = stopped(cluster, namespace(away), db(), *failing, "--server-side", "--preflight")
    causes = [
        "immutable",
        "immutable",
        "Apply failed with 1 conflict",
        "spec.ports[0].port",
        "no match",
        "spec.replica",
    ]
    assert [cause in line for cause, line in zip(causes, errors.split("\n"), strict=True)] == [
        True
    ] * 6


def test_the_report_and_the_api_tell_of_a_failed_preflight(cluster, monkeypatch):
    objects = [db(annotations=EARLY), deployment(spec=TYPO)]
    cluster.safeapply(*objects, "--report=report.json", code=1)
    report = json.loads((cluster.folder / "report.json").read_text())
    assert report["error"].startswith("nothing was written")
    assert [each["action"] for each in report["objects"]] == ["unfinished", "failed"]
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    for preflight, first in ((None, "unfinished"), (False, "created")):
        with pytest.raises(kubectl_safeapply.ApplyError) as caught:
            kubectl_safeapply.apply(objects, preflight=preflight)
        assert [each.action for each in caught.value.results] == [first, "failed"]


def test_only_changed_objects_get_a_dry_run_and_those_run_side_by_side(cluster):
    same, together = [config_map(f"same-{at}") for at in range(3)], threading.Barrier(3, timeout=30)
    cluster.safeapply(*same)
    tried = []

    def meet(request, forward):
        if "dryRun" in request.path:
            tried.append(json.loads(request.body)["metadata"]["name"])
            together.wait()
        return forward()

    with through_relay(cluster, meet):
        cluster.safeapply(*same, *(db(name=name) for name in "abc"), "--preflight")
    assert sorted(tried) == ["a", "b", "c"]


def test_a_refusal_that_could_be_mended_stops_the_run_only_if_nothing_comes_before_it(cluster):
    user = as_user_who_may(cluster, ["get", "create"], "secrets")
    assert "Forbidden" in stopped(cluster, config_map(), db(), user, "--preflight")
    planned = cluster.safeapply("diff", db(), config_map(), user, code=1).stderr
    assert f"note: configmap/settings: {DOUBT}: Error from server (Forbidden)" in planned
    result = cluster.safeapply(db(), config_map(), user, "--preflight", code=1)
    assert result.stdout == "secret/db created\n" and "Forbidden" in result.stderr


def test_a_dry_run_that_gets_no_answer_stops_the_run(cluster):
    def fail(request, forward):
        return (
            Reply(500) if request.method == "POST" and "/configmaps" in request.path else forward()
        )

    with through_relay(cluster, fail):
        assert "500" in stopped(cluster, db(), config_map(), "--preflight")


def test_a_doubtful_refusal_hides_no_typo(cluster):
    rules = [
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "create"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]},
    ]
    user = as_user_with(cluster, rules)
    assert "spec.replica" in stopped(cluster, db(), deployment(spec=TYPO), user, "--preflight")


def binding_without_bind(cluster):
    verbs = ["get", "create", "patch"]
    user = as_user_with(cluster, [{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}])
    reader = role("reader", [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}])
    return user, reader, role_binding("reader", "reader", {"kind": "User", "name": "app"})


def priority_class(cluster):
    urgent = manifest("scheduling.k8s.io/v1", "PriorityClass", cluster.namespace, value=7)
    return urgent, pod(priorityClassName=cluster.namespace)


def node_port(cluster):
    def exposed(name, **port):
        return service(name, [{"port": 80, **port}], {"type": "NodePort"})

    port = cluster.create(exposed("probe"))["spec"]["ports"][0]["nodePort"]
    cluster.request("DELETE", cluster.path(service("probe")))
    cluster.safeapply(exposed("old", nodePort=port))
    return service("old", spec={"type": "ClusterIP"}), exposed("new", nodePort=port)


def node_port_with_its_taker_first(cluster):
    return node_port(cluster)[::-1]


def refused_for_now(cluster, obj):
    path = f"{cluster.path(obj, named=False)}?dryRun=All"
    eventually(lambda: cluster.request("POST", path, obj)[0] == 403)
    return obj


def limit_range(cluster):
    def limits(most):
        spec = {"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": most}}]}
        return manifest("v1", "LimitRange", "limits", spec=spec)

    cluster.safeapply(limits("1Mi"))
    return limits("5Gi"), refused_for_now(cluster, claim())


def pod_security(cluster):
    def level(name):
        return namespace(cluster.namespace, labels={"pod-security.kubernetes.io/enforce": name})

    cluster.safeapply(level("restricted"))
    return level("privileged"), refused_for_now(cluster, pod())


@pytest.mark.parametrize(
    "case",
    [
        binding_without_bind,
        priority_class,
        node_port,
        node_port_with_its_taker_first,
        limit_range,
        pod_security,
    ],
)
def test_what_an_earlier_write_mends_is_a_note_in_diff_and_no_obstacle(cluster, case):
    args = [*case(cluster), db()]
    planned = cluster.safeapply("diff", *args, "-osummary", code=1)
    assert planned.stderr.count(DOUBT) == 1 and "error" not in planned.stderr
    assert planned.stdout.count("REFUSED unless an earlier write mends it") == 1
    assert DOUBT in cluster.safeapply("diff", *args, "-omarkdown", "--strict", code=2).stdout
    applied = cluster.safeapply(*args, "--preflight")
    assert applied.stdout.count("\n") == 3 and DOUBT not in applied.stderr
    assert cluster.safeapply("diff", *args).stdout == ""


def test_a_webhook_that_waits_for_an_earlier_object_gets_a_second_try(busy_cluster):
    cluster, asked = busy_cluster, []

    def review(obj):
        if obj["metadata"]["name"] == "first":
            return {}
        asked.append(obj)
        # The dry run and the first try both come too early.
        return {"allowed": len(asked) > 2, "status": {"code": 400, "message": "not yet"}}

    with webhook(cluster, "secrets", review):
        result = cluster.safeapply(db(name="first"), db(name="second"), "--preflight")
    assert result.stdout == "secret/first created\nsecret/second created\n"


def with_key(key):
    return {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": key}}}]}


def early(**pod_fields):
    return deployment(pod=pod_fields, annotations=EARLY)


@pytest.mark.parametrize(
    ("user", "later"),
    [
        (job(container=reading("new"), annotations=EARLY), "secret/new, which only wave 0 creates"),
        (job(container=with_key("added"), annotations=EARLY), "key added of secret/db"),
        (early(serviceAccountName="app"), "serviceaccount/app"),
        (
            early(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]),
            "claim/data",
        ),
        (job(container=with_key("password"), annotations=EARLY), None),
        (job(container=reading("new", optional=True), annotations=EARLY), None),
        (cron_job(container=reading("new"), annotations=EARLY), None),
        (job(container=reading("new"), annotations=EARLY | {READY_WHEN: "exists"}), None),
        (early(imagePullSecrets=[{"name": "new"}]), None),
    ],
)
def test_a_workload_that_needs_what_only_a_later_wave_makes_is_refused(cluster, user, later):
    cluster.safeapply(db())
    grown = secret(stringData={"password": canary(), "added": canary()})
    objects = [user, grown, db(name="new"), account(), claim()]
    if later:
        assert later in stopped(cluster, *objects)
    else:
        assert cluster.safeapply("diff", *objects, code=1).stderr == ""


def test_a_running_workload_does_not_keep_a_later_wave_from_restoring_its_secret(busy_cluster):
    objects = [deployment(container=reading(), annotations=EARLY), db()]
    busy_cluster.safeapply(objects[1])
    busy_cluster.safeapply(*objects)
    busy_cluster.request("DELETE", busy_cluster.path(secret()))
    assert "secret/db created" in busy_cluster.safeapply(*objects).stdout


def test_a_custom_resource_waits_for_its_schema_and_is_then_checked(cluster):
    text = {"type": "string", "pattern": "^[a-z]+$"}
    cluster.create(crd(cluster.group, {"type": "object", "properties": {"password": text}}))
    cluster.path(gadget := widget(cluster.group, spec={"password": canary()}))
    assert "spec.password" in cluster.safeapply(gadget, code=1).stderr
    # That run may have missed the real gap, so the first few answers of the next one repeat it.
    gaps = [None] * 6

    def not_yet(request, forward):
        if request.path.startswith("/openapi/v3") and gaps:
            gaps.pop()
            return NO_DOCUMENT
        return forward()

    with through_relay(cluster, not_yet):
        refused = cluster.safeapply(gadget, code=1)
    assert "spec.password" in refused.stderr and cluster.writes() == []


def test_a_value_is_not_sent_unchecked_if_its_schema_never_comes(cluster):
    cluster.create(crd(cluster.group))
    gadget, plain = widget(cluster.group, spec={"password": canary()}), widget(cluster.group, "p")
    cluster.path(gadget)
    with through_relay(
        cluster, lambda r, forward: NO_DOCUMENT if "openapi" in r.path else forward()
    ):
        result = cluster.safeapply(gadget, plain, code=1)
    assert "no OpenAPI v3 schema" in result.stderr and result.stdout.endswith("/p created\n")


def test_backups_are_looked_for_once_and_before_the_first_write(cluster):
    cluster.safeapply(db(), config_map(), deployment(), "--preflight")
    requests = [(event["verb"], event["requestURI"]) for event in cluster.audit_events()]
    looks = [at for at, (_, path) in enumerate(requests) if "safeapply-backup-" in path]
    assert len(looks) == 3
    assert max(looks) < min(at for at, (verb, _) in enumerate(requests) if verb == "create")
