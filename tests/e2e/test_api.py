"""`kubectl_safeapply.apply`, called as a program would call it."""

import datetime
import json
import logging
import pickle
import subprocess
import sys
import traceback
from http.client import HTTPConnection

import pytest
from kubernetes import client, config

import kubectl_safeapply
from harness.builders import config_map, deployment, secret
from harness.canaries import assert_no_canary, b64, canary
from harness.cluster import needs_kubernetes
from harness.places import DATA
from harness.side_by_side import configure, surroundings
from kubectl_safeapply import (
    ApplyError,
    ClusterError,
    ConfigError,
    EnvelopeError,
    InputError,
    SafeApplyError,
)
from kubectl_safeapply.manifests.models import GROUPS, without_models

KEYS = DATA / "formats/v1/keys.txt"


@pytest.fixture
def apply(cluster, capfd, caplog, recwarn):
    """Every call is checked to print nothing, and to hand no value to its caller or a log."""
    caplog.set_level(logging.DEBUG)

    def checked(*args, **options):
        capfd.readouterr()
        caplog.clear()
        recwarn.clear()
        try:
            with surroundings(cluster):
                results = kubectl_safeapply.apply(*args, **options)
        except SafeApplyError as error:
            assert_no_canary("".join(traceback.format_exception(error)) + repr(error), "the error")
            raise
        finally:
            assert capfd.readouterr() == ("", "")
            assert [each for each in recwarn if each.category is not ResourceWarning] == []
            assert_no_canary(caplog.text, "the log")
        assert_no_canary(repr(results), "the results")
        return results

    return checked


@pytest.fixture
def api_client(cluster):
    with surroundings(cluster):
        loaded = config.new_client_from_config(str(cluster.kubeconfig))
    with loaded:
        yield loaded


def actions(results):
    return [result.action for result in results]


def named(name):
    return client.V1ObjectMeta(name=name)


def test_dicts_are_merged_through_the_users_kubeconfig(cluster, apply):
    password = canary()
    objects = [deployment(env={"DB_PASSWORD": canary()}), secret(stringData={"old": canary()})]
    before = json.dumps(objects)
    assert actions(apply(objects)) == ["created", "created"]
    assert json.dumps(objects) == before

    web, db = apply(iter([objects[0], secret(stringData={"password": password})]))
    assert (web.action, web.api_version, str(web.ref)) == (
        "unchanged",
        "apps/v1",
        "deployment.apps/web",
    )
    assert (db.action, db.ref) == ("configured", ("", "Secret", cluster.namespace, "db"))
    assert list(db.object["data"]) == ["password"]
    assert cluster.secret_data() == {"password": password}


def test_models_need_no_api_version_or_kind(cluster, apply):
    password = canary()
    role = client.V1Role(metadata=named("reader"))
    db = client.V1Secret(metadata=named("db"), string_data={"password": password})
    results = apply([db, {"apiVersion": "v1", "kind": "List", "items": [role]}])
    assert [result.api_version for result in results] == ["v1", "rbac.authorization.k8s.io/v1"]
    assert cluster.secret_data() == {"password": password}
    assert db.kind is None
    assert actions(apply([secret(stringData={"password": password})])) == ["unchanged"]


def test_models_may_be_nested_in_dicts(cluster, apply):
    env = [client.V1EnvVar(name="DB_PASSWORD", value=canary())]
    web = deployment(container={"env": env}) | {"metadata": named("web")}
    assert actions(apply([web])) == ["created"]
    (container,) = cluster.get(deployment())["spec"]["template"]["spec"]["containers"]
    assert container["env"] == [{"name": "DB_PASSWORD", "value": env[0].value}]


def test_models_read_from_the_server_can_be_changed_and_applied(cluster, apply, api_client):
    old, new = canary(), canary()
    apply([secret(stringData={"old": old})])
    (db,) = client.CoreV1Api(api_client).list_namespaced_secret(cluster.namespace).items
    db.data["new"] = b64(new)
    assert actions(apply([db], api_client=api_client)) == ["configured"]
    assert cluster.secret_data() == {"old": old, "new": new}


def test_models_become_what_the_client_itself_would_send(api_client):
    now = datetime.datetime.now(datetime.timezone.utc)
    # The client renames fields that are Python's keywords.
    rule = client.V1NetworkPolicyIngressRule(_from=[client.V1NetworkPolicyPeer()], ports=[])
    policy = client.V1NetworkPolicy(
        api_version="networking.k8s.io/v1",
        kind="NetworkPolicy",
        metadata=client.V1ObjectMeta(name="a", creation_timestamp=now),
        spec=client.V1NetworkPolicySpec(pod_selector=client.V1LabelSelector(), ingress=[rule]),
    )
    assert without_models(policy, "") == api_client.sanitize_for_serialization(policy)


@needs_kubernetes(30, "ValidatingAdmissionPolicy")
def test_each_kind_that_a_model_implies_is_served_in_that_group(cluster):
    for kind, group in GROUPS.items():
        _, served = cluster.request("GET", f"/apis/{group}/v1" if group else "/api/v1")
        assert kind in [resource["kind"] for resource in served["resources"]]
        assert hasattr(client, f"V1{kind}")


def test_an_api_clients_refreshed_token_is_used(cluster, apply, api_client):
    configuration = api_client.configuration
    configuration.api_key = dict.fromkeys(configuration.api_key, "Bearer expired")
    configuration.refresh_api_key_hook = None
    cluster.kubeconfig.unlink()
    objects = [secret(stringData={"password": canary()})]
    with pytest.raises(ClusterError):
        apply(objects, api_client=api_client, namespace=cluster.namespace)

    def refresh(it):
        it.api_key = dict.fromkeys(it.api_key, f"Bearer {cluster.plane.tokens['admin']}")

    configuration.refresh_api_key_hook = refresh
    (result,) = apply(objects, api_client=api_client, namespace=cluster.namespace)
    assert (result.action, result.ref.namespace) == ("created", cluster.namespace)


def test_the_clients_debug_mode_is_refused_as_it_would_print_values(apply, api_client, monkeypatch):
    monkeypatch.setattr(HTTPConnection, "debuglevel", 1)  # all that `debug = True` does to us
    with pytest.raises(ConfigError, match="debugging is on"):
        apply([secret(stringData={"password": canary()})], api_client=api_client)


def test_options_do_what_their_flags_do(cluster, apply):
    db, settings = secret(stringData={"password": canary()}), config_map(data={"dsn": canary()})
    assert actions(apply([db], dry_run="server")) == ["created"]
    assert cluster.get(db) is None

    key_file = cluster.folder / "key"
    key_file.write_bytes(KEYS.read_bytes())
    key_file.chmod(0o644)
    (result,) = apply([db], secrets="encrypt", key_file=key_file)
    assert "kubectl-safeapply/sealed" in cluster.record(db)["metadata"]["annotations"]
    assert "others can read the key file" in result.warnings[0]

    apply([settings], sensitive=iter(["ConfigMap:/data/dsn"]))
    assert cluster.record(settings)["data"] == {"dsn": "<redacted>"}

    (result,) = apply([db], server_side=True, force_conflicts=True, secrets="strip")
    assert (result.server_side, cluster.record(db)) == (True, None)


def test_one_failure_stops_no_other_and_the_error_holds_every_result(cluster, apply):
    apply([secret(immutable=True, stringData={"password": canary()})])
    changed = secret(immutable=True, stringData={"password": canary()})
    with pytest.raises(ApplyError, match=r"objects\[0\]: secret/db: .*immutable") as raised:
        apply([changed, config_map()])
    assert actions(raised.value.results) == ["failed", "created"]
    assert pickle.loads(pickle.dumps(raised.value)).results == raised.value.results


def test_bad_arguments_raise_our_errors_before_any_write(cluster, apply):
    good, endless = secret(stringData={"password": canary()}), {}
    endless["a"] = endless["b"] = endless
    cases = [
        (good, {}, InputError, "put a single one in a list"),
        (client.V1Secret(string_data={"a": canary()}), {}, InputError, "a single one in a list"),
        (None, {}, InputError, "must be a list"),
        ([], {}, InputError, "no objects"),
        ([good, canary()], {}, InputError, r"objects\[1\]: this is text"),
        ([good, endless], {}, InputError, r"objects\[1\]: .*200"),
        ([good, secret("b", data={"a": canary().encode()})], {}, InputError, "type bytes"),
        ([good, secret("b", stringData={"a": 8675309})], {}, InputError, "must be a string"),
        ([good, client.V1Binding(target=client.V1ObjectReference())], {}, InputError, "apiVersion"),
        ([good], {"dry_run": True}, InputError, "dry_run"),
        ([good], {"server_side": "false"}, InputError, "True or False"),
        ([good], {"sensitive": "Secret:/type"}, InputError, "sensitive"),
        ([good], {"sensitive": None}, InputError, "sensitive"),
        ([good], {"namespace": 1}, InputError, "namespace"),
        ([good], {"namespace": "\ud800"}, InputError, "namespace"),
        ([good], {"key_file": "a\0"}, InputError, "key_file"),
        ([good], {"key_file": 1}, InputError, "key_file"),
        ([good], {"secrets": "hide"}, InputError, "strip or encrypt"),
        ([good], {"secrets": "encrypt"}, EnvelopeError, "needs a key"),
        ([good], {"api_client": "default"}, ConfigError, "must be a kubernetes.client.ApiClient"),
    ]
    for objects, options, error, message in cases:
        with pytest.raises(error, match=message):
            apply(objects, **options)
    assert cluster.writes() == []


def test_a_missing_kubeconfig_or_an_untrusted_server_raises_our_errors(cluster, apply):
    objects = [secret(stringData={"password": canary()})]
    configure(cluster, cluster={"tls-server-name": "wrong"})
    with pytest.raises(ClusterError, match="not trusted"):
        apply(objects)
    cluster.kubeconfig.unlink()
    with pytest.raises(ConfigError, match="no cluster is configured"):
        apply(objects)


def modules_after(cluster, code):
    program = f"import sys, kubectl_safeapply; {code}; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program], env=cluster.env, text=True)
    return set(output.split())


def test_importing_the_package_loads_nothing_else_of_ours_and_no_dependency(cluster):
    loaded = modules_after(cluster, "pass")
    ours = {name for name in loaded if name.startswith("kubectl_safeapply")}
    assert ours == {"kubectl_safeapply", "kubectl_safeapply._version"}
    assert not loaded & {"click", "cryptography", "kubernetes", "urllib3", "yaml"}


def test_applying_dicts_loads_neither_the_client_nor_the_command_line(cluster):
    objects = [secret(stringData={"password": canary()})]
    loaded = modules_after(cluster, f"kubectl_safeapply.apply({objects})")
    assert cluster.secret_data() == objects[0]["stringData"]
    assert not loaded & {"click", "cryptography", "kubernetes"}


def test_every_public_name_resolves_and_no_other():
    assert all(getattr(kubectl_safeapply, name) for name in kubectl_safeapply.__all__)
    assert set(kubectl_safeapply.__all__) <= set(dir(kubectl_safeapply))
    assert not hasattr(kubectl_safeapply, "ObjectError")
