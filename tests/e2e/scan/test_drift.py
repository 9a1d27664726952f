import json

from harness.builders import RECORD, config_map, crd, deployment, manifest, secret, service, widget
from harness.canaries import b64, canary

KEY = {"SAFEAPPLY_KEY": "A" * 43 + "="}
OTHER_KEY = {"SAFEAPPLY_KEY": "B" * 42 + "A="}
APP = "spec.template.spec.containers[name=app]"


def drift(cluster, *args, **options):
    """By object and field: the state and the last writer."""
    results = json.loads(cluster.safeapply("drift", *args, "-ojson", **options).stdout)["results"]
    return {
        (each["name"], field["path"]): (field["state"], field["writer"])
        for each in results
        for field in each["fields"]
    }


def test_defaults_quantities_status_and_others_additions_are_no_drift(cluster):
    resources = {"limits": {"cpu": 0.5, "memory": "1024Mi"}}
    web = deployment(
        env={"EMPTY": ""}, container={"resources": resources}, status={"replicas": 7}, labels={}
    )
    cluster.safeapply(web, service(), config_map(data={"a": "b"}))
    sidecar = {"spec": {"template": {"spec": {"containers": [{"name": "proxy", "image": "p"}]}}}}
    cluster.patch(web, sidecar, kind="strategic-merge")
    cluster.patch(config_map(), {"data": {"theirs": "x"}, "metadata": {"labels": {"a": "b"}}})
    result = cluster.safeapply("drift", "all,cm")
    assert result.stdout == (
        f"Read 3 objects in namespace {cluster.namespace}: 0 drifted, 3 in sync.\n"
    )


def test_each_changed_or_missing_field_is_named_with_its_writer(cluster):
    web = deployment(
        env={"MODE": "a", "API_TOKEN": canary()},
        spec={"replicas": 2},
        pod={"nodeSelector": {"disk": "ssd"}},
    )
    cluster.kubectl("apply", web)
    cluster.kubectl("set", "env", "deploy/web", "MODE-", f"API_TOKEN={canary()}")
    cluster.patch(web, {"spec": {"replicas": 5}}, subresource="scale", manager="autoscaler")
    cluster.patch(web, {"spec": {"template": {"spec": {"nodeSelector": {"disk": "hdd"}}}}})
    lines = cluster.safeapply("drift", "deploy/web", code=1).stdout.splitlines()
    assert [line.split()[1:] for line in lines[1:-2]] == [
        ["deployment.apps/web", "spec.replicas", "changed", "autoscaler"],
        ["deployment.apps/web", f"{APP}.env[name=MODE]", "missing", "-"],
        ["deployment.apps/web", f"{APP}.env[name=API_TOKEN].value", "changed", "kubectl-set"],
        [
            "deployment.apps/web",
            "spec.template.spec.nodeSelector.disk",
            "changed",
            "another-writer",
        ],
    ]
    assert lines[-1].endswith(": 1 drifted, 0 in sync.")


def test_without_the_key_it_says_what_is_known(cluster):
    db = secret(stringData={"same": canary(), "edited": canary(), "gone": canary()})
    adopted = secret("adopted", stringData={"a": canary()})
    cluster.create(adopted, manager="creator")
    cluster.safeapply(db, adopted, deployment(env={"DB_PASSWORD": canary()}))
    quiet = cluster.safeapply("drift", "secrets,deploy")
    assert "0 drifted, 0 in sync, 3 unverified" in quiet.stdout

    cluster.patch(db, {"data": {"edited": b64(canary()), "gone": None}})
    cluster.patch(adopted, {"metadata": {"labels": {"a": "b"}}}, manager="creator")
    assert drift(cluster, "secrets", code=1) == {
        ("db", "data.same"): ("unverified", "kubectl-client-side-apply"),
        ("db", "data.edited"): ("changed", "another-writer"),
        ("db", "data.gone"): ("missing", None),
        ("adopted", "data.a"): ("unverified", "creator"),
    }


def test_with_the_key_values_are_compared_exactly(cluster):
    db = secret(stringData={"same": canary(), "edited": canary()})
    cluster.safeapply(db, "--secrets=encrypt", env=KEY)
    assert drift(cluster, "secret/db", env=KEY) == {}
    # Under our own manager's name, managedFields shows nothing.
    cluster.patch(db, {"data": {"edited": b64(canary())}}, manager="kubectl-client-side-apply")
    assert drift(cluster, "secret/db", env=KEY, code=1) == {
        ("db", "data.edited"): ("changed", "kubectl-client-side-apply")
    }
    assert {state for state, _ in drift(cluster, "secret/db").values()} == {"unverified"}
    wrong = cluster.safeapply("drift", "secret/db", env=OTHER_KEY, code=2)
    assert "not among the keys given" in wrong.stderr


def test_create_only_fields_never_drift(cluster):
    pointers = {"kubectl-safeapply/create-only": "/stringData/seed,/data/gone"}
    db = secret(annotations=pointers, stringData={"seed": canary(), "gone": canary()})
    cluster.safeapply(db)
    cluster.patch(db, {"data": {"seed": b64(canary()), "gone": None}})
    assert drift(cluster, "secret/db") == {}


def test_objects_with_no_record_of_their_own_are_counted_as_not_checked(cluster):
    cluster.safeapply("--server-side", config_map("applied", data={"a": "b"}))
    cluster.create(config_map("created"))
    cluster.create(config_map("copy", annotations={RECORD: json.dumps(secret("copy"))}))
    cluster.create(config_map("cut", annotations={RECORD: "{"}))
    assert cluster.safeapply("drift", "cm").stdout.endswith(
        ": 0 drifted, 0 in sync, 2 not checked (no record), "
        "1 not checked (record is another object's), 1 not checked (record is not JSON).\n"
    )


def test_an_object_is_read_at_its_records_version(cluster):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"maxReplicas": 2, "targetCPUUtilizationPercentage": 50, "scaleTargetRef": target}
    old = manifest("autoscaling/v1", "HorizontalPodAutoscaler", "web", spec=spec)
    cluster.safeapply(old)
    cluster.patch(old, {"spec": {"maxReplicas": 3}})
    assert drift(cluster, "hpa", code=1) == {
        ("web", "spec.maxReplicas"): ("changed", "another-writer")
    }


def test_a_custom_resource_and_its_definition_are_compared_too(cluster):
    thing = widget(cluster.group, spec={"size": 1, "tags": ["a"], "on": False})
    cluster.safeapply(crd(cluster.group), thing)
    cluster.patch(thing, {"spec": {"tags": ["a", "b"], "on": None}})
    kind = f"widgets.{cluster.group}"
    assert drift(cluster, f"{kind}/w", f"crd/{kind}", code=1) == {
        ("w", "spec.on"): ("missing", None),
        ("w", "spec.tags"): ("changed", "another-writer"),
    }
