import json
import socket

import pytest
import yaml

from harness.builders import (
    MARKER,
    RECORD,
    config_map,
    crd,
    deployment,
    manifest,
    namespace,
    secret,
    service,
    widget,
)
from harness.canaries import b64, canary
from harness.comparing import container, managers, version
from harness.side_by_side import configure

RBAC = "rbac.authorization.k8s.io"


def test_verbs_tell_whether_the_object_changed(cluster):
    first, second = (secret(stringData={"password": canary()}) for _ in range(2))
    assert cluster.safeapply(first).stdout == "secret/db created\n"
    created = version(cluster.get(first))
    assert cluster.safeapply(first).stdout == "secret/db unchanged\n"
    assert version(cluster.get(first)) == created
    assert cluster.safeapply(second).stdout == "secret/db configured\n"
    assert cluster.secret_data() == second["stringData"]
    assert [event["verb"] for event in cluster.writes()] == ["create", "patch"]
    assert managers(cluster.get(first)) == {("kubectl-client-side-apply", "Update")}


def test_what_the_server_normalises_is_unchanged(cluster):
    spelled_oddly = {
        "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}},
        "volumeMounts": [{"name": "v", "mountPath": "/v", "readOnly": False}],
        "args": [],
    }
    pod = {"volumes": [{"name": "v", "configMap": {"name": "c"}}], "hostNetwork": False}
    app = deployment(env={"DB_PASSWORD": canary(), "EMPTY": ""}, container=spelled_oddly, pod=pod)
    app["status"] = {"replicas": 3}
    cluster.safeapply(app)
    before = version(cluster.get(app))
    assert cluster.safeapply(app).stdout == "deployment.apps/web unchanged\n"
    assert cluster.safeapply(app, "--dry-run=client").stdout.endswith("unchanged (dry run)\n")
    assert version(cluster.get(app)) == before


def test_an_edit_by_another_writer_is_put_back(cluster):
    db = secret(stringData={"password": canary()})
    cluster.safeapply(db)
    cluster.patch(db, {"data": {"password": b64(canary())}})
    assert cluster.safeapply(db).stdout == "secret/db configured\n"
    assert cluster.secret_data() == db["stringData"]


def test_namespace_crd_and_resource_apply_in_any_order(cluster):
    home = f"{cluster.namespace}-new"
    objects = [
        widget(cluster.group, namespace=home, spec={"size": 1}),
        secret(namespace=home, stringData={"password": canary()}),
        crd(cluster.group),
        namespace(home),
    ]
    assert cluster.safeapply(*objects).stdout.splitlines() == [
        f"widget.{cluster.group}/w created",
        "secret/db created",
        f"customresourcedefinition.apiextensions.k8s.io/widgets.{cluster.group} created",
        f"namespace/{home} created",
    ]
    assert cluster.safeapply(*objects).stdout.count(" unchanged\n") == 4


def test_what_workloads_need_goes_first_and_webhooks_last(cluster):
    hook = manifest(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", cluster.namespace
    )
    account = manifest("v1", "ServiceAccount", "app")
    cluster.safeapply(hook, deployment(), secret(stringData={"password": canary()}), account)
    events = sorted(cluster.writes(), key=lambda event: event["requestReceivedTimestamp"])
    assert [event["objectRef"]["resource"] for event in events] == [
        "serviceaccounts",
        "secrets",
        "deployments",
        "validatingwebhookconfigurations",
    ]


def test_a_crd_and_its_resource_gain_a_field_in_one_run(cluster):
    def schema(*names):
        return {"type": "object", "properties": {name: {"type": "string"} for name in names}}

    flag = "--sensitive=Widget:/spec/token"
    spec = {"token": canary()}
    cluster.safeapply(crd(cluster.group, schema("token")), widget(cluster.group, spec=spec), flag)
    grown = widget(cluster.group, spec=spec | {"colour": "red"})
    cluster.safeapply(grown, crd(cluster.group, schema("token", "colour")), flag)
    assert cluster.get(grown)["spec"] == grown["spec"]


def test_get_create_and_patch_are_all_the_rights_it_needs(cluster):
    rules = [{"apiGroups": ["", "apps"], "resources": ["*"], "verbs": ["get", "create", "patch"]}]
    cluster.create(manifest(f"{RBAC}/v1", "Role", "applier", rules=rules))
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "applier"},
        "subjects": [{"kind": "User", "name": "applier"}],
    }
    cluster.create(manifest(f"{RBAC}/v1", "RoleBinding", "applier", **binding))
    for verb in ("created", "configured"):
        many = [secret(f"s{number}", stringData={"key": canary()}) for number in range(20)]
        result = cluster.safeapply(*many, deployment(env={"API_TOKEN": canary()}), "--as=applier")
        assert (result.stdout.count(f" {verb}\n"), result.stderr) == (21, "")


def test_a_key_dropped_from_string_data_is_removed(cluster):
    cluster.safeapply(secret(stringData={"user": "app", "old": canary()}))
    cluster.safeapply(secret(stringData={"user": "app"}))
    assert cluster.secret_data() == {"user": "app"}


def test_dropping_whole_maps_and_lists_keeps_what_others_put_there(cluster):
    app = deployment(env={"DB_PASSWORD": canary()}, labels={"ours": "1"})
    cluster.safeapply(app)
    injected = {"name": "app", "env": [{"name": "THEIRS", "value": "1"}]}
    patch = {
        "metadata": {"labels": {"theirs": "1"}},
        "spec": {"template": {"spec": {"containers": [injected]}}},
    }
    cluster.patch(app, patch, kind="strategic-merge")
    cluster.safeapply(deployment())
    live = cluster.get(app)
    assert (live["metadata"]["labels"], container(live)["env"]) == (
        {"theirs": "1"},
        injected["env"],
    )


def test_one_port_on_two_protocols_stays_two_ports(cluster):
    tcp, udp = {"name": "tcp", "port": 53}, {"name": "udp", "port": 53, "protocol": "UDP"}
    cluster.safeapply(service(ports=[tcp]), secret(stringData={"password": canary()}))
    for ports in ([tcp, udp], [udp]):
        cluster.safeapply(service(ports=ports))
        stored = cluster.get(service())["spec"]["ports"]
        assert [port["name"] for port in stored] == [port["name"] for port in ports]


def test_duplicate_variables_are_as_the_file_says(cluster):
    token = {"name": "API_TOKEN", "value": canary()}
    one, two, three = ({"name": "A", "value": value} for value in "123")
    for env in ([one, token, two], [three, token, two], [token, two]):
        cluster.safeapply(deployment(container={"env": env}))
        assert container(cluster.get(deployment()))["env"] == env


def test_replicas_that_an_autoscaler_took_over_are_left_alone(cluster):
    env = {"DB_PASSWORD": canary()}
    cluster.safeapply(deployment(env=env, spec={"replicas": 2}))
    cluster.patch(deployment(), {"spec": {"replicas": 7}}, subresource="scale")
    cluster.safeapply(deployment(env=env))
    assert cluster.get(deployment())["spec"]["replicas"] == 7


def test_value_gives_way_to_value_from_without_a_record(cluster):
    cluster.create(deployment(env={"DB_PASSWORD": canary()}))
    env = [{"name": "DB_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "pw"}}}]
    cluster.safeapply(deployment(container={"env": env}))
    assert container(cluster.get(deployment()))["env"] == env


def test_a_custom_resources_keyed_list_merges_by_the_clusters_schema(cluster):
    fields = {"name": {"type": "string"}, "password": {"type": "string"}}
    users = {
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["name"],
        "items": {"type": "object", "required": ["name"], "properties": fields},
    }
    definition = crd(cluster.group, {"type": "object", "properties": {"users": users}})
    ours, dropped, theirs = ({"name": name, "password": canary()} for name in "abc")
    flag = "--sensitive=widgets:/spec/users/*/password"
    cluster.safeapply(definition, widget(cluster.group, spec={"users": [ours, dropped]}), flag)
    cluster.patch(widget(cluster.group), {"spec": {"users": [ours, dropped, theirs]}})
    cluster.safeapply(widget(cluster.group, spec={"users": [ours]}))
    assert cluster.get(widget(cluster.group))["spec"]["users"] == [ours, theirs]


def test_status_is_applied_where_it_is_no_subresource(cluster):
    planted = secret(stringData={"password": canary()})
    definition = crd(cluster.group, status_subresource=False)
    cluster.safeapply(definition, widget(cluster.group, status={"a": 1}), planted)
    changed = widget(cluster.group, status={"b": 2})
    assert cluster.safeapply(changed).stdout.endswith(" configured\n")
    assert cluster.get(changed)["status"] == {"b": 2}


def test_a_record_that_is_not_json_counts_as_none(cluster):
    kept = canary()
    cluster.create(secret(stringData={"theirs": kept}, annotations={RECORD: f"{{{kept}"}))
    result = cluster.safeapply(secret(stringData={"ours": "1"}))
    assert "Warning: secret/db: its last-applied annotation is not a JSON object" in result.stderr
    assert cluster.secret_data() == {"theirs": kept, "ours": "1"}


def test_an_export_applies_as_long_as_it_is_current(cluster):
    cluster.kubectl("apply", secret(stringData={"password": canary()}))
    export = json.loads(cluster.kubectl("get", "secret", "db", "-o", "json").stdout)
    assert cluster.safeapply(export).stdout == "secret/db configured\n"
    assert cluster.safeapply(export).stdout == "secret/db unchanged\n"
    newer = canary()
    cluster.patch(export, {"data": {"password": b64(newer)}})
    assert (
        "Error from server (Conflict): the object has been modified"
        in cluster.safeapply(export, code=1).stderr
    )
    assert cluster.secret_data() == {"password": newer}


def test_an_object_given_twice_warns_and_the_last_wins(cluster):
    first, last = (secret(stringData={"password": canary()}) for _ in range(2))
    result = cluster.safeapply("-f", cluster.file("db.yaml", first, last).name)
    assert result.stdout == "secret/db created\n"
    assert "db.yaml:3: secret/db: is also given at db.yaml:1; the last one wins" in result.stderr
    assert cluster.secret_data() == last["stringData"]


@pytest.mark.parametrize(("output", "load"), [("json", json.loads), ("yaml", yaml.safe_load)])
def test_printed_objects_are_masked(cluster, output, load):
    app = deployment(env={"DB_PASSWORD": canary(), "DB_USER": "app"})
    printed = load(cluster.safeapply(secret(stringData={"pw": canary()}), app, "-o", output).stdout)
    shown_secret, shown_app = printed["items"]
    assert shown_secret["data"] == {"pw": "<redacted>"}
    assert MARKER in shown_secret["metadata"]["annotations"][RECORD]
    assert "managedFields" not in shown_secret["metadata"]
    assert [each["value"] for each in container(shown_app)["env"]] == ["<redacted>", "app"]
    assert "placeholder" in cluster.safeapply(shown_secret, code=1).stderr


def test_printed_yaml_reads_back_the_same_in_kubectl(cluster):
    odd = [
        "y",
        "n",
        "08",
        "0o14",
        "1e3",
        "1_0",
        "=",
        "",
        " x",
        "a\n",
        "a\n\n b ",
        "\x85",
        "\x1b[0m",
    ]
    settings = config_map(data={f"k{number}": text for number, text in enumerate(odd)} | {"y": "1"})
    printed = cluster.safeapply(settings, secret(stringData={"pw": canary()}), "-oyaml").stdout
    read = cluster.kubectl("label", "--local", "-f-", "a=b", "-ojsonpath={.data}|", stdin=printed)
    assert json.loads(read.stdout.split("|")[0]) == settings["data"]
    assert "\x1b" not in printed


def test_one_objects_failure_does_not_stop_the_others(cluster):
    objects = [
        manifest("example.org/v1", "Gadget", "g"),
        service(ports=[{"port": 70000}]),
        secret(stringData={"password": canary()}),
    ]
    result = cluster.safeapply("-f", cluster.file("app.yaml", *objects).name, code=1)
    unknown, invalid = result.stderr.splitlines()
    assert unknown.startswith('error: app.yaml:1: gadget.example.org/g: no matches for kind "G')
    assert invalid.startswith('error: app.yaml:3: service/web: The Service "web" is invalid: ')
    assert "spec.ports[0].port" in invalid
    assert result.stdout == "secret/db created\n"


def test_a_built_in_kind_that_the_server_lacks_points_at_its_version(cluster):
    objects = [manifest("batch/v1beta1", "CronJob", "c"), secret(stringData={"a": canary()})]
    assert "the server's version of Kubernetes" in cluster.safeapply(*objects, code=1).stderr


def test_a_bad_file_among_good_ones_writes_nothing(cluster):
    cluster.file("in/a.yaml", config_map())
    (cluster.folder / "in" / "b.yaml").write_text(f'kind: Secret\nstringData:\n  a: "{canary()}\n')
    result = cluster.safeapply("-f", "in", code=1)
    assert result.stderr.startswith("error: in/b.yaml:3:6: invalid YAML: a quote opens here")
    assert cluster.writes() == []


def test_each_fault_of_the_connection_gets_one_line(cluster):
    many = [secret(f"s{number}", stringData={"key": canary()}) for number in range(3)]

    def line(*args):
        result = cluster.safeapply(*args, code=1)
        assert (result.stdout, result.stderr.count("\n")) == ("", 1)
        return result.stderr

    assert "401 Unauthorized" in line(*many, f"--token={canary()}")
    forbidden = line(many[0], f"--token={cluster.plane.tokens['nobody']}")
    assert '(Forbidden): User "nobody" cannot get resource "secrets"' in forbidden
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{not_listening.getsockname()[1]}"
        assert f"cannot reach the server {server}" in line(*many, "-s", server)
    configure(cluster, cluster={"certificate-authority": None})
    assert "certificate" in line(*many)


def test_names_stay_text_in_paths_and_on_the_terminal(cluster):
    name = "a b?x=1#é\x1b[31m"
    role = manifest(f"{RBAC}/v1", "Role", name)
    db = secret(stringData={"password": canary()})
    assert cluster.safeapply(role, db).stdout.startswith(f"role.{RBAC}/a b?x=1#é\\x1b[31m created")
    assert cluster.safeapply(role).stdout.endswith(" unchanged\n")
    assert "'/'" in cluster.safeapply(db, "-n", "a/../default", code=1).stderr
