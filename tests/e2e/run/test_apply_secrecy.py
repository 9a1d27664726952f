import json

import pytest

from harness.builders import (
    MARKER,
    config_map,
    crd,
    deployment,
    job,
    manifest,
    secret,
    service,
    widget,
)
from harness.canaries import assert_no_canary, b64, canary
from harness.cluster import BOTH_MODES
from harness.comparing import container, version
from harness.places import DATA

BAD_SECRETS = DATA / "bad-secrets"
CAUSES = {
    "bad-base64": "is not valid base64",
    "int-label": "must be a string; put it in quotes",
    "int-stringData": "must be a string; put it in quotes",
    "map-value": "is a map, but must be a string",
    "misindented": "indentation",
    "no-kind": "kind is not set",
    "typo-field": "did you mean stringData?",
    "value-as-key": "is invalid as a key",
    "yaml-alias": "alias",
    "yaml-braces": "starts with { or [ in quotes",
    "yaml-quote": "quote",
    "yaml-tag": "YAML tag",
}


def test_the_record_keeps_the_shape_and_loses_the_values(cluster):
    db = secret(stringData={"password": canary()}, data={"token": b64(canary())})
    cluster.safeapply(db)
    assert cluster.record_text(db) == (
        '{"apiVersion":"v1","data":{"token":"<redacted>"},"kind":"Secret","metadata":'
        f'{{"annotations":{{}},"creationTimestamp":"{MARKER}","name":"db",'
        f'"namespace":"{cluster.namespace}"}},"stringData":{{"password":"<redacted>"}}}}\n'
    )


def test_credentials_in_env_and_embedded_secrets_are_stripped(cluster):
    app = deployment(env={"DB_PASSWORD": canary(), "TOKEN_TTL": "60"})
    wrapper = widget(cluster.group, spec={"objects": [secret(stringData={"key": canary()})]})
    cluster.safeapply(app, crd(cluster.group), wrapper)
    assert [each["value"] for each in container(cluster.record(app))["env"]] == ["<redacted>", "60"]
    assert cluster.record(wrapper)["spec"]["objects"][0]["stringData"] == {"key": "<redacted>"}


@pytest.mark.parametrize("naming", ["flag", "annotation", "live annotation"])
def test_a_named_field_stays_stripped_when_its_naming_is_forgotten(cluster, naming):
    annotation = {"kubectl-safeapply/sensitive": "/data/dsn"}
    if naming == "live annotation":
        cluster.create(config_map(annotations=annotation))
    first = config_map(
        data={"dsn": canary(), "mode": "a"},
        annotations=annotation if naming == "annotation" else None,
    )
    cluster.safeapply(first, *["--sensitive=ConfigMap:/data/dsn"] * (naming == "flag"))
    second = config_map(data={"dsn": canary(), "mode": "b"})
    cluster.safeapply(second, "-o", "yaml")
    assert cluster.record(second)["data"] == {"dsn": "<redacted>", "mode": "b"}
    assert cluster.get(second)["data"] == second["data"]


def test_a_pointer_that_protects_nothing_is_pointed_out(cluster):
    flags = ["--sensitive=cm:/data/dns", "--sensitive=Widget:/spec"]
    result = cluster.safeapply(config_map(), secret(stringData={"a": canary()}), *flags)
    assert "the sensitive field /data/dns matches nothing" in result.stderr
    assert "--sensitive names the kind widget, which the input lacks" in result.stderr
    mistyped = config_map(
        data={"a": canary()}, annotations={"kubectl-safeapply/sensitive": "data.a"}
    )
    assert "must hold JSON Pointers" in cluster.safeapply(mistyped, code=1).stderr
    mistyped["metadata"]["annotations"] = {"kubectl-safeapply/sensitve": "/data/a"}
    assert "is unknown; the plugin's annotations" in cluster.safeapply(mistyped, code=1).stderr


def test_taking_over_from_kubectl_cleans_the_record_in_the_same_write(cluster):
    cluster.kubectl("apply", secret(stringData={"password": canary(), "old": canary()}))
    db = secret(stringData={"password": canary()})
    cluster.safeapply(db)
    assert len(cluster.writes()) == 1
    assert cluster.secret_data() == db["stringData"]
    assert cluster.record(db)["stringData"] == {"password": "<redacted>"}


def test_with_nothing_sensitive_kubectl_finds_our_work_unchanged(cluster):
    objects = [
        config_map(data={"page": "<a href='?x&y'>é\u2028</a>"}, annotations={"note": "1"}),
        deployment(env={"MODE": "fast"}, spec={"replicas": 2}),
        service(),
        manifest("rbac.authorization.k8s.io/v1", "ClusterRole", cluster.namespace, namespace="x"),
    ]
    cluster.safeapply(*objects, secret(stringData={"password": canary()}))
    assert cluster.kubectl("apply", *objects).stdout.count(" unchanged\n") == len(objects)


def test_kubectl_still_removes_a_dropped_key(cluster):
    cluster.safeapply(secret(data={"user": b64("app"), "old": b64(canary())}))
    cluster.kubectl("apply", secret(data={"user": b64("app")}))
    assert cluster.secret_data() == {"user": "app"}


@pytest.mark.parametrize(
    "flags", [[], ["--validate=false"], ["--server-side", "--force-conflicts"]]
)
def test_replaying_the_record_is_refused_and_harms_nothing(cluster, flags):
    db = secret(stringData={"password": canary()})
    cluster.safeapply(db)
    before = version(cluster.get(db))
    record = cluster.kubectl("apply", "view-last-applied", "secret/db").stdout
    cluster.kubectl("apply", "-f", "-", *flags, stdin=record, code=1)
    assert "values were removed" in cluster.safeapply("-f-", *flags, stdin=record, code=1).stderr
    assert version(cluster.get(db)) == before


@pytest.mark.parametrize("name", sorted(path.stem for path in BAD_SECRETS.iterdir()))
def test_a_mistyped_secret_is_refused_by_its_cause(cluster, name):
    before = cluster.create(secret("s", stringData={"A": canary()}))
    for flags in ([], ["--validate=false", "--server-side"]):
        result = cluster.safeapply("-f", f"{name}.yaml", *flags, cwd=BAD_SECRETS, code=1)
        assert result.stderr.startswith(f"error: {name}.yaml:")
        assert CAUSES[name] in result.stderr
    assert (cluster.get(before), cluster.writes()) == (before, [])


@BOTH_MODES
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"resources": {"limits": {"cpu": "lots"}}}, "limits.cpu is not a quantity"),
        ({"ports": [{"containerPort": "80"}]}, "containerPort is a string, but must be a whole"),
        ({"imagePulPolicy": "Always"}, "did you mean imagePullPolicy?"),
        ({"imagePullPolicy": "Sometimes"}, "imagePullPolicy has an unsupported value"),
    ],
)
def test_a_bad_deployment_fails_without_its_password_being_echoed(cluster, mode, fault, cause):
    cluster.safeapply(deployment(env={"DB_PASSWORD": canary()}), mode)
    # Also when the password is only in the live object.
    for env in ({"DB_PASSWORD": canary()}, None):
        assert cause in cluster.safeapply(deployment(env=env, container=fault), mode, code=1).stderr


@BOTH_MODES
def test_a_jobs_immutable_template_is_not_echoed(cluster, mode):
    cluster.safeapply(job(env={"DB_PASSWORD": canary()}), mode)
    result = cluster.safeapply(job(env={"DB_PASSWORD": canary()}), mode, code=1)
    assert "env[name=DB_PASSWORD].value: field is immutable; pass --force" in result.stderr


def test_a_jobs_template_is_judged_exactly_as_the_server_judges_it(cluster):
    password = canary()

    def variant(name, *, env=("DB_PASSWORD", "A"), container=None, suspend=False, **pod):
        values = {"DB_PASSWORD": password, "A": "1"}
        made = job(name, env={key: values[key] for key in env}, container=container)
        made["spec"]["template"]["spec"] |= pod
        made["spec"]["suspend"] = suspend
        return made

    toleration = {"key": "k", "operator": "Exists"}
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}
    tiny = {"container": {"resources": {"limits": {"cpu": 0.0001}}}}
    refused = {
        "order": ({}, {"env": ("A", "DB_PASSWORD")}),
        "item": (
            {"tolerations": [toleration | {"effect": "NoSchedule"}]},
            {"tolerations": [toleration]},
        ),
        "zero": ({}, {"shareProcessNamespace": False}),
        "affinity": ({"suspend": True}, {"suspend": True, "affinity": {"podAntiAffinity": apart}}),
    }
    accepted = {
        "default": ({"container": {"imagePullPolicy": "IfNotPresent"}}, {}),
        "rounded": (tiny, tiny),
        "waiting": ({"suspend": True}, {"suspend": True, "nodeSelector": {"zone": "a"}}),
    }
    cluster.safeapply(*(variant(name, **old) for name, (old, _) in (refused | accepted).items()))
    result = cluster.safeapply(
        *(variant(name, **new) for name, (_, new) in refused.items()), code=1
    )
    assert result.stderr.count("field is immutable") == len(refused)
    cluster.safeapply(*(variant(name, **new) for name, (_, new) in accepted.items()))


@pytest.mark.parametrize("first", [[], ["--server-side"]])
def test_a_forgotten_flag_leaks_nothing_on_the_server_side_either(cluster, first):
    cluster.safeapply(config_map(data={"dsn": canary()}), "--sensitive=cm:/data/dsn", *first)
    settings = config_map(data={"dsn": canary()})
    cluster.safeapply(settings, "--server-side")
    assert cluster.safeapply(settings).stdout == "configmap/settings unchanged\n"
    assert "(after)" in cluster.safeapply("diff", config_map(data={"dsn": canary()}), code=1).stdout
    cluster.safeapply(settings, "--server-side=false")
    assert cluster.record(settings)["data"] == {"dsn": "<redacted>"}


def test_a_pod_takes_a_new_image_but_no_new_variable(cluster):
    def pod(password, image):
        template = deployment(env={"DB_PASSWORD": password}, container={"image": image})
        return manifest("v1", "Pod", "p", spec=template["spec"]["template"]["spec"])

    password = canary()
    cluster.safeapply(pod(password, "app:1"))
    assert cluster.safeapply(pod(password, "app:2")).stdout == "pod/p configured\n"
    assert "field is immutable" in cluster.safeapply(pod(canary(), "app:2"), code=1).stderr


@BOTH_MODES
def test_a_value_that_breaks_a_crds_rule_is_not_echoed(cluster, mode):
    token = {"type": "string", "pattern": "^[A-Za-z0-9]+$"}
    definition = crd(cluster.group, {"type": "object", "properties": {"token": token}})
    flags = [mode, "--sensitive=Widget:/spec/token"]
    cluster.safeapply(definition, widget(cluster.group, spec={"token": canary()}), *flags)
    for spec, cause in [
        ({"token": f"{canary()}!"}, "spec.token must match ^[A-Z"),
        ({"token": canary(), "colour": "red"}, "spec.colour"),
    ]:
        result = cluster.safeapply(widget(cluster.group, spec=spec), *flags, code=1)
        assert cause in result.stderr


def test_a_crds_format_or_stricter_rule_puts_no_value_into_the_audit_log(cluster):
    def definition(**rule):
        fields = {"password": {"type": "string", **rule}, "size": {"type": "integer"}}
        return crd(cluster.group, {"type": "object", "properties": fields})

    def gadget(name, **spec):
        return widget(cluster.group, name, spec={"password": password, **spec})

    password = canary()
    cluster.safeapply(definition(), gadget("old"))
    objects = definition(format="uuid"), gadget("old", size=2), gadget("new")
    stderr = cluster.safeapply(*objects, code=1).stderr
    assert 'The Widget "new" is invalid: spec.password must have the format uuid' in stderr
    assert_no_canary(json.dumps(cluster.audit_events()), "the audit log")
