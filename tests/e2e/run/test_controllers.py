"""Fields that the server, its admission or a controller fills in."""

import pytest

from harness.builders import FREE_FORM, crd, deployment, job, manifest, pod, service, widget
from harness.canaries import b64, canary
from harness.cluster import BOTH_MODES, eventually
from harness.comparing import container, version

RBAC = "rbac.authorization.k8s.io/v1"


def test_real_controllers_make_a_deployment_and_a_job_ready(busy_cluster):
    env = {"DB_PASSWORD": canary()}
    busy_cluster.safeapply(deployment(env=env), job(env=env), "--wait-ready", "--timeout=90s")
    assert busy_cluster.get(deployment())["status"]["availableReplicas"] == 1
    assert busy_cluster.get(job())["status"]["succeeded"] == 1


def account_of(cluster):
    return cluster.get(deployment())["spec"]["template"]["spec"].get("serviceAccountName")


@BOTH_MODES
@pytest.mark.parametrize("field", ["serviceAccountName", "serviceAccount"])
def test_a_service_account_is_changed_and_dropped_under_either_name(cluster, mode, field):
    for account in ("powerful", "modest", None):
        app = deployment(env={"DB_PASSWORD": canary()}, pod={field: account} if account else {})
        cluster.safeapply(app, mode)
        assert account_of(cluster) == account
        assert cluster.safeapply("diff", app, mode).stdout == ""


@pytest.mark.parametrize("theirs", ["--server-side=false", "--server-side"])
@BOTH_MODES
def test_a_service_account_that_kubectl_applied_is_dropped(cluster, theirs, mode):
    cluster.kubectl("apply", deployment(pod={"serviceAccountName": "powerful"}), theirs)
    cluster.safeapply(deployment(), mode)
    assert account_of(cluster) is None


@BOTH_MODES
def test_an_aggregated_roles_rules_are_left_to_the_controller(busy_cluster, mode):
    cluster, label = busy_cluster, {busy_cluster.namespace: "true"}
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
    part = manifest(RBAC, "ClusterRole", f"{cluster.namespace}-part", labels=label, rules=rules)
    aggregation = {"clusterRoleSelectors": [{"matchLabels": label}]}
    whole = manifest(RBAC, "ClusterRole", cluster.namespace, aggregationRule=aggregation, rules=[])
    cluster.safeapply(part, whole, mode)
    eventually(lambda: cluster.get(whole)["rules"] == rules)
    before = cluster.get(whole)
    cluster.safeapply("diff", whole, mode)
    cluster.safeapply(whole, mode)
    cluster.safeapply("drift", f"clusterrole/{cluster.namespace}")
    assert version(cluster.get(whole)) == version(before)


@BOTH_MODES
@pytest.mark.parametrize("placeholder", ["", "Cg=="])
def test_an_injected_authority_survives_its_placeholder_and_the_loss_of_it(
    cluster, mode, placeholder
):
    def hooks(timeout, **bundle):
        hook = {
            "name": "a.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": timeout,
            "clientConfig": {"url": "https://127.0.0.1:1", **bundle},
        }
        kind = "ValidatingWebhookConfiguration"
        return manifest("admissionregistration.k8s.io/v1", kind, cluster.namespace, webhooks=[hook])

    injected = b64("an authority")
    cluster.safeapply(hooks(1, caBundle=placeholder), mode)
    inject = {"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": injected}
    cluster.patch(hooks(1), [inject], kind="json", manager="injector")
    cluster.safeapply("diff", hooks(1, caBundle=placeholder), mode)
    cluster.safeapply("drift", f"validatingwebhookconfiguration/{cluster.namespace}")
    for wanted in (hooks(2, caBundle=placeholder), hooks(3)):
        cluster.safeapply(wanted, mode)
        assert cluster.get(wanted)["webhooks"][0]["clientConfig"]["caBundle"] == injected


def test_the_tolerations_that_admission_adds_are_no_drift(cluster):
    settings = {
        "env": {"DB_PASSWORD": canary()},
        "tolerations": [{"key": "a", "operator": "Exists"}],
    }
    cluster.safeapply(pod(**settings))
    assert len(cluster.get(pod())["spec"]["tolerations"]) == 3
    assert "0 drifted" in cluster.safeapply("drift", "pods").stdout
    cluster.safeapply(pod(labels={"a": "b"}, **settings), "--overwrite=false")
    assert len(cluster.get(pod())["spec"]["tolerations"]) == 3


@BOTH_MODES
def test_dropping_a_headless_services_cluster_ip_gets_a_warning(cluster, mode):
    assert cluster.safeapply(service(spec={"clusterIP": "None"}), mode).stderr == ""
    assert "service/web: stays headless" in cluster.safeapply(service(), mode).stderr


def test_server_side_apply_stores_a_custom_resources_nulls_as_kubectl_does(cluster):
    ttl = {"type": "integer", "nullable": True, "default": 30}
    fields = {"ttl": ttl, "values": FREE_FORM, "plain": {"type": "integer"}}
    cluster.safeapply(crd(cluster.group, {"type": "object", "properties": fields}))
    cluster.safeapply(widget(cluster.group, "ours", spec={"values": {"a": 1}}))
    cluster.kubectl(
        "apply", "--server-side", widget(cluster.group, "theirs", spec={"values": {"a": 1}})
    )
    for spec in [
        {"ttl": None, "values": {"limits": {"cpu": None}}},
        {"ttl": None, "values": {"limits": {"cpu": None, "memory": None}, "list": [{"a": None}]}},
        {"values": {"limits": {"memory": None}}},
    ]:
        ours, theirs = (widget(cluster.group, name, spec=spec) for name in ("ours", "theirs"))
        assert "null" in cluster.safeapply("diff", ours, "--server-side", code=1).stdout
        cluster.safeapply(ours, "--server-side")
        cluster.kubectl("apply", "--server-side", theirs)
        assert cluster.get(ours)["spec"] == cluster.get(theirs)["spec"] == {"ttl": 30} | spec
        writes = len(cluster.writes())
        cluster.safeapply(ours, "--server-side")
        assert len(cluster.writes()) == writes
    cluster.safeapply(
        widget(cluster.group, "ours", spec={"plain": None, "ttl": 1}), "--server-side"
    )
    assert cluster.get(ours)["spec"] == {"ttl": 1}


def test_a_create_only_null_is_kept(cluster):
    g = cluster.group
    schema = {
        "type": "object",
        "properties": {
            "ttl": {"type": "integer", "nullable": True, "default": 5},
            "x": {"type": "integer"},
        },
    }
    w = widget(
        g, spec={"ttl": None, "x": 1}, annotations={"kubectl-safeapply/create-only": "/spec/ttl"}
    )
    cluster.safeapply(crd(g, schema), w, "--server-side")
    cluster.safeapply(w, "--server-side")
    assert cluster.get(w)["spec"] == {"ttl": None, "x": 1}


def test_a_create_only_service_account_covers_its_old_name_too(cluster):
    notes = {"kubectl-safeapply/create-only": "/spec/template/spec/serviceAccountName"}
    app = deployment(pod={"serviceAccountName": "a"}, annotations=notes)
    cluster.safeapply(app, "--server-side")
    cluster.patch(
        app, {"spec": {"template": {"spec": {"serviceAccountName": "b", "serviceAccount": "b"}}}}
    )
    cluster.safeapply(app, "--server-side")
    assert account_of(cluster) == "b"


def test_a_null_removes_a_service_account_that_the_record_lacks(cluster):
    cluster.create(deployment(pod={"serviceAccountName": "powerful"}))
    cluster.safeapply(deployment(pod={"serviceAccountName": None}))
    assert account_of(cluster) is None


def test_a_stray_dash_in_a_keyed_list_is_an_ordinary_error(cluster):
    app = deployment(env={"DB_PASSWORD": canary()})
    cluster.safeapply(app, "--server-side")
    container(app)["env"].append(None)
    assert "deployment.apps/web: " in cluster.safeapply(app, "--server-side", code=1).stderr
