"""A prune or a teardown spares what is still used, and the owners that would take it along."""

import json

import pytest

from harness.builders import (
    account,
    claim,
    config_map,
    crd,
    cron_job,
    deployment,
    ingress,
    job,
    job_of,
    namespace,
    owned_by,
    pod,
    pod_template,
    reading,
    role,
    role_binding,
    secret,
    service,
    widget,
)
from harness.canaries import canary
from harness.cluster import eventually
from harness.faulty_relay import Reply, through_relay
from harness.rights import as_user_who_may, as_user_with, wait_for_right

SET = "--applyset=shop"
PRUNE = (SET, "--prune")
CLAIMS = "--prune-allowlist=core/v1/PersistentVolumeClaim"
BOTH_WAYS = pytest.mark.parametrize(
    "command", [(config_map(), *PRUNE), ("delete", SET)], ids=["prune", "delete"]
)


def db(name="db", **fields):
    return secret(name, stringData={"password": canary()}, **fields)


def container_reading(**reference):
    return [{"name": "app", "image": "app:1", **reading(**reference)}]


def pods(cluster):
    return cluster.request("GET", cluster.path(pod(), named=False))[1]["items"]


def test_what_the_input_still_names_stays_until_it_does_not(cluster):
    operator = widget(cluster.group, spec={"worker": pod_template("w", container=reading("c"))})
    users = [ingress("a"), cron_job(container=reading("b")), operator]
    users.append(account(imagePullSecrets=[{"name": "d"}]))
    cluster.safeapply(crd(cluster.group))
    cluster.safeapply(*users, *map(db, "abcd"), *PRUNE)
    for way in (["diff"], ["diff", "--read-only"], ["--dry-run=client"], []):
        result = cluster.safeapply(*way, *users, *PRUNE)
        assert "pruned" not in result.stdout and result.stderr.count("still uses it") == 4
    assert (
        "Warning: secret/a is not pruned, as ingress.networking.k8s.io/web still uses it; "
        f"`kubectl delete -n {cluster.namespace} secret/a` deletes it all the same\n"
    ) in result.stderr
    # The account is deleted after its Secret, but does not hold it up.
    result = cluster.safeapply(config_map(), *PRUNE)
    assert (result.stdout.count(" pruned"), result.stderr) == (8, "")


@BOTH_WAYS
def test_live_users_outside_the_set_count_unless_they_are_over(cluster, command):
    def replica_set(name, replicas):
        return deployment(
            name, kind="ReplicaSet", container=reading(name), spec={"replicas": replicas}
        )

    staying = {
        "cron": cron_job(container=reading("cron")),
        "suspended": job("suspended", container=reading("suspended"), spec={"suspend": True}),
        "scaled-down": deployment(container=reading("scaled-down"), spec={"replicas": 0}),
        "replicas": replica_set("replicas", 1),
        "held": pod("held", containers=container_reading(name="held", optional=True)),
        "tls": ingress("tls"),
    }
    over = {
        "revision": replica_set("revision", 0),
        "optional": deployment("optional", container=reading("optional", optional=True)),
        "ended": pod("ended", containers=container_reading(name="ended")),
        "ending": pod("ending", containers=container_reading(name="ending"), nodeName="n"),
    }
    cluster.safeapply(*map(db, staying | over), SET)
    for user in (staying | over).values():
        cluster.create(user)
    cluster.patch(over["ended"], {"status": {"phase": "Succeeded"}}, subresource="status")
    cluster.request("DELETE", cluster.path(over["ending"]))
    result = cluster.safeapply(*command)
    assert {name for name in staying | over if cluster.get(db(name))} == staying.keys()
    assert result.stderr.count("deletes it all the same") == len(staying)
    cluster.request("DELETE", cluster.path(staying["cron"]))
    assert "secret/cron " in cluster.safeapply(*command).stdout


@BOTH_WAYS
def test_a_workload_goes_with_its_secret_unless_it_stays_or_its_pods_do(busy_cluster, command):
    cluster, kept = busy_cluster, {"kubectl-safeapply/keep": "true"}
    apps = [deployment("a", container=reading("a"), pod={"serviceAccountName": "a"})]
    apps.append(deployment("b", pod={"serviceAccountName": "b"}, annotations=kept))
    accounts = [account("a"), account("b", imagePullSecrets=[{"name": "b"}])]
    cluster.safeapply(*apps, *accounts, db("a"), db("b"), SET, "--wait-ready")
    orphaning = cluster.safeapply(*command, "--cascade=orphan", "--dry-run=server").stderr
    assert "secret/a is not" in orphaning
    cluster.safeapply(*command)
    assert [bool(cluster.get(obj)) for obj in (db("a"), db("b"), *accounts)] == [False, True] * 2


def test_a_secret_stays_if_the_delete_of_its_reader_is_refused(cluster):
    cluster.safeapply(db(), deployment(container=reading()), SET)

    def refuse(request, forward):
        return Reply(403) if request.method == "DELETE" and "/deploy" in request.path else forward()

    with through_relay(cluster, refuse):
        result = cluster.safeapply(config_map(), *PRUNE, code=1)
    assert "secret/db is not pruned, as deployment.apps/web still uses it" in result.stderr


def test_an_optional_secret_stays_between_a_pod_and_its_successor(cluster):
    app = deployment(kind="StatefulSet", container=reading(optional=True))
    cluster.safeapply(db(), app, SET)
    cluster.patch(app, {"status": {"replicas": 1}}, subresource="status")
    assert "statefulset.apps/web still uses it" in cluster.safeapply(app, *PRUNE).stderr
    cluster.patch(app, {"status": {"replicas": 0}}, subresource="status")
    assert "secret/db pruned" in cluster.safeapply(app, *PRUNE).stdout


def test_the_pods_of_a_workload_that_is_recreated_hold_nothing_back(busy_cluster):
    def release(name):
        spec = {"serviceName": name, "updateStrategy": {"rollingUpdate": {"partition": 1}}}
        app = deployment(kind="StatefulSet", container=reading(name), spec=spec)
        return app, db(name), *PRUNE, "--force"

    busy_cluster.safeapply(*release("old"), "--wait-ready")
    for way in (["--dry-run=server"], []):
        assert "secret/old pruned" in busy_cluster.safeapply(*release("new"), *way).stdout


def test_a_renamed_account_stays_for_the_pod_below_a_partition(busy_cluster):
    def release(name):
        spec = {"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}}
        app = deployment(kind="StatefulSet", pod={"serviceAccountName": name}, spec=spec)
        return app, account(name), db(), *PRUNE

    busy_cluster.safeapply(*release("old"), "--wait-ready")
    for wait in ([], ["--wait-ready"]):
        said = busy_cluster.safeapply(*release("new"), *wait).stderr
        assert "serviceaccount/old is not pruned, as statefulset.apps/web is still running" in said


@pytest.mark.parametrize("image", ["app:1", "slow:1"], ids=["rolled out", "stalled"])
def test_a_deploy_with_generators_is_quiet_and_diff_is_empty_after_it(busy_cluster, image):
    cluster, args = busy_cluster, ["-k", ".", *PRUNE]

    def release(image):
        cluster.file("web.yaml", deployment(container=reading() | {"image": image}))
        generator = {"name": "db", "literals": [f"password={canary()}"]}
        cluster.file(
            "kustomization.yaml", {"resources": ["web.yaml"], "secretGenerator": [generator]}
        )

    release("app:1")
    old = cluster.safeapply(*args, "--wait-ready").stdout.split()[0]
    release(image)
    assert (
        f"- later     {old}  (superseded"
        in cluster.safeapply("diff", *args, "-osummary", code=1).stdout
    )
    assert f"{old} pruned" in cluster.safeapply(*args, "--wait-ready", "--dry-run").stdout
    # The pods' list is held back from the rollout, which could otherwise be over at once.
    pod_before = pods(cluster)[0]

    def still_there(request, forward):
        reply = forward()
        if "/pods?" in request.path and "labelSelector" not in request.path:
            return Reply(200, body=json.loads(reply.body) | {"items": [pod_before]})
        return reply

    with through_relay(cluster, still_there):
        (note,) = cluster.safeapply(*args).stderr.splitlines()
    assert note.startswith("note: superseded") and note.endswith(old)
    if image == "app:1":
        eventually(lambda: old.partition("/")[2] not in json.dumps(pods(cluster)))
    planned = cluster.safeapply("diff", *args)
    assert (planned.stdout, planned.stderr) == ("", f"{note}\n")
    assert (f"{old} pruned" in cluster.safeapply(*args).stdout) == (image == "app:1")


def test_a_generated_secret_with_no_successor_is_a_difference(cluster):
    cluster.safeapply(db("db-2456789bcd"), same := db("other-2456789bcd"), *PRUNE)
    assert "1 to prune" in cluster.safeapply("diff", same, *PRUNE, "-osummary", code=1).stdout


def test_kinds_that_the_role_may_not_list_are_left_out_with_one_note(cluster):
    cluster.safeapply(db("a"), db("b"), config_map(), SET)
    user = as_user_who_may(cluster, ["get", "list", "patch", "delete"], "*")
    result = cluster.safeapply(config_map(), *PRUNE, user)
    assert result.stdout.count(" pruned") == 2
    (note,) = result.stderr.splitlines()
    assert note.startswith("note: you may not list cronjobs, daemonsets, deployments, ingresses")


@BOTH_WAYS
@pytest.mark.parametrize("kind", ["cronjobs", "persistentvolumeclaims"])
def test_a_list_that_fails_is_no_sign_that_nothing_is_tied_to_an_object(cluster, command, kind):
    cluster.safeapply(db(), config_map(), SET)
    with through_relay(
        cluster, lambda r, forward: Reply(500) if f"/{kind}?" in r.path else forward()
    ):
        assert "can't be listed" in cluster.safeapply(*command, code=1).stderr
    assert cluster.get(db())


@BOTH_WAYS
def test_an_owner_stays_for_what_it_made_outside_the_set(cluster, command):
    cluster.safeapply(crd(cluster.group))
    names = ["used", "through-another", "kept", "claim", "own-pod", "unused"]
    cluster.safeapply(db(), *(widget(cluster.group, name) for name in names), SET)
    owners = {name: cluster.get(widget(cluster.group, name)) for name in names}
    middle = cluster.create(owned_by(owners["through-another"], widget(cluster.group, "middle")))
    for obj in (
        owned_by(owners["used"], db("a")),
        owned_by(middle, db("b")),
        owned_by(owners["kept"], db("c", annotations={"helm.sh/resource-policy": "keep"})),
        owned_by(owners["claim"], claim()),
        owned_by(owners["own-pod"], db("d")),
        owned_by(owners["own-pod"], pod(containers=container_reading(name="d"))),
        owned_by(owners["unused"], db("e")),
        cron_job("a", container=reading("a")),
        ingress("b"),
    ):
        cluster.create(obj)
    result = cluster.safeapply(*command)
    assert [name for name in names if cluster.get(owners[name])] == names[:4]
    assert (
        "it owns secret/a, which would go with it (cronjob.batch/a still uses it)" in result.stderr
    )
    assert "/claim " in cluster.safeapply(*command, CLAIMS).stdout


@BOTH_WAYS
def test_a_member_that_is_spared_keeps_what_it_uses(cluster, command):
    selector = {"basicAuth": {"password": {"name": "db", "key": "password"}}}
    kept = widget(cluster.group, spec=selector, annotations={"kubectl-safeapply/keep": "true"})
    cluster.safeapply(crd(cluster.group))
    cluster.safeapply(db(), kept, SET)
    assert f"as widget.{cluster.group}/w still uses it" in cluster.safeapply(*command).stderr
    assert cluster.get(db())


@BOTH_WAYS
def test_the_right_to_list_is_enough_to_see_that_a_user_goes_with_its_owner(cluster, command):
    cluster.safeapply(db(), cron_job(container=reading()), SET)
    running = cluster.create(job_of(cluster.get(cron_job()), "run"))
    cluster.create(owned_by(running, pod(containers=container_reading())))
    verbs = ["get", "list", "create", "patch", "delete"]
    rules = [
        {
            "apiGroups": ["", "batch"],
            "resources": ["secrets", "configmaps", "cronjobs"],
            "verbs": verbs,
        },
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]},
    ]
    assert cluster.safeapply(*command, as_user_with(cluster, rules)).stderr == ""
    assert not cluster.get(db())


def test_a_cron_jobs_running_job_is_an_old_pod_also_after_a_wait(cluster):
    cluster.safeapply(db("old"), cron_job(container=reading("old")), SET)
    cluster.create(job_of(cluster.get(cron_job()), "run"))
    args = [db("new"), cron_job(container=reading("new")), *PRUNE, "--wait-ready"]
    for way in (["--dry-run=server"], []):
        assert cluster.safeapply(*args, *way).stderr.startswith("note: superseded")
    assert cluster.get(db("old"))


def test_every_format_of_a_plan_tells_of_a_spared_object(cluster):
    cluster.safeapply(db(), ingress("db"), SET)

    def plan(output):
        return cluster.safeapply("diff", ingress("db"), *PRUNE, "-o", output).stdout

    for output in ("summary", "markdown"):
        assert "= spared    secret/db  (ingress.networking.k8s.io/web still uses it;" in plan(
            output
        )
    last = json.loads(plan("json"))["objects"][-1]
    assert last["action"] == "spared" and "still uses it" in last["warnings"][0]


@BOTH_WAYS
def test_the_role_and_the_binding_that_the_run_itself_needs_stay(cluster, command):
    everything = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    own, theirs = (role_binding(name, "ci", {"kind": "User", "name": name}) for name in ("u", "v"))
    cluster.safeapply(role("ci", everything), own, theirs, db(), SET)
    wait_for_right(cluster, "u", "get", "secrets")
    assert cluster.safeapply(*command, "--as=u").stderr.count("gives you your own rights") == 2
    assert [bool(cluster.get(obj)) for obj in (own, theirs, db())] == [True, False, False]
    assert cluster.safeapply(*command).stderr == ""


def test_a_teardown_spares_the_owner_of_a_kept_object_that_only_has_the_sets_label(cluster):
    cluster.safeapply(db(), service("owner"), SET)
    owner = cluster.get(service("owner"))
    marks = {
        "labels": owner["metadata"]["labels"],
        "annotations": {"kubectl-safeapply/keep": "true"},
    }
    cluster.create(owned_by(owner, service("made", **marks)))
    assert "as it owns service/made" in cluster.safeapply("delete", SET).stderr
    assert cluster.get(owner)


def test_a_claim_that_may_be_pruned_stays_for_its_pod(cluster):
    cluster.safeapply(db(), claim(), SET)
    cluster.create(pod(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]))
    assert "as pod/app is still running with it" in cluster.safeapply(db(), *PRUNE, CLAIMS).stderr


def test_a_prune_by_label_names_the_protected_objects_that_kubectl_would_take(cluster):
    app = {"app": cluster.namespace}
    away = namespace(f"{cluster.namespace}-away", labels=app)
    cluster.safeapply(db(labels=app), claim(labels=app), away)
    said = cluster.safeapply(db(labels=app), "--prune", f"-lapp={cluster.namespace}").stderr
    assert "persistentvolumeclaim/data is not pruned" in said and "-away is not pruned" in said
    (said,) = cluster.safeapply(db(labels=app), "--prune", "--all").stderr.splitlines()
    assert "persistentvolumeclaim/data is not pruned" in said
