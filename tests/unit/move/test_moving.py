"""The rewrite of `--move-to-secrets`, judged by what a model of the kubelet gives containers."""

import json

import pytest

from harness.builders import config_map, deployment, manifest, role, widget
from harness.canaries import b64, canary, find_canary
from harness.counting import lines_run
from harness.public_data import PUBLIC, needs_public_data
from harness.rewriting import first_container, moved, relocated
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.pointers import format_pointer
from kubectl_safeapply.move.rewrite import Facts
from support.bench.detection import landings_of, shows, value_at

PASSWORD = canary()


def from_secret(key):
    return {"secretKeyRef": {"name": "web-deployment-credentials", "key": key}}


def mounting(volume, **options):
    mount = {"volumeMounts": [{"name": "v", "mountPath": "/etc/app"}]}
    return deployment(container=mount, pod={"volumes": [{"name": "v", **volume}]}, **options)


@pytest.mark.parametrize("prefix", ["", "my "])
def test_a_variable_from_env_from_is_still_expanded_whatever_its_name(prefix):
    sources = {"envFrom": [{"configMapRef": {"name": "settings"}, "prefix": prefix}]}
    url = f"postgres://web:{PASSWORD}@$({prefix}2FA_HOST)/x"
    objects = [
        config_map(data={"2FA_HOST": "db"}),
        deployment(env={"DB_PASSWORD": url}, container=sources),
    ]
    after, _ = moved(objects)
    assert not find_canary(json.dumps(after[1]))


def test_variables_and_arguments_come_from_one_secret_named_after_the_workload():
    env = {"DB_PASSWORD": f"{PASSWORD}$$", "URL": f"postgres://app:{PASSWORD}@$(HOST)/db"}
    args = {"args": ["serve", "--token", PASSWORD, f"--password={PASSWORD}"]}
    (web, secret), left = moved([deployment(env=env, container=args, labels={"team": "a"})])
    assert first_container(web)["env"] == [
        {"name": "DB_PASSWORD", "value": None, "valueFrom": from_secret("app.DB_PASSWORD")},
        {"name": "SAFEAPPLY_URL", "valueFrom": from_secret("app.SAFEAPPLY_URL")},
        {"name": "URL", "value": "postgres://app:$(SAFEAPPLY_URL)@$(HOST)/db"},
        {"name": "SAFEAPPLY_TOKEN", "valueFrom": from_secret("app.SAFEAPPLY_TOKEN")},
        {"name": "SAFEAPPLY_PASSWORD", "valueFrom": from_secret("app.SAFEAPPLY_PASSWORD")},
    ]
    assert first_container(web)["args"][2:] == [
        "$(SAFEAPPLY_TOKEN)",
        "--password=$(SAFEAPPLY_PASSWORD)",
    ]
    assert secret["data"]["app.DB_PASSWORD"] == b64(f"{PASSWORD}$")
    assert secret["metadata"]["labels"] == {"team": "a"} and not left


SETTINGS = config_map(data={"mode": "fast", "password": PASSWORD})
OPTS_OUT = {"kubectl-safeapply/move-to-secret": "false"}
LOGIN = {"exec": {"command": ["login", f"--password={PASSWORD}"]}}
CHECK = {"livenessProbe": {"exec": {"command": ["check", "$(DB_PASSWORD)"]}}}
ALL = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
MODE = {"key": "mode", "path": "mode"}
BY_VOLUME = {"configMap": {"name": "settings"}}


@pytest.mark.parametrize(
    ("objects", "why"),
    [
        ([deployment(container={"livenessProbe": LOGIN})], "expands no variable"),
        ([deployment(container={"lifecycle": {"preStop": LOGIN}})], "expands no variable"),
        ([deployment(env={"DB_PASSWORD": PASSWORD}, container=CHECK)], "a probe's command names"),
        ([widget("example.com", spec={"password": PASSWORD})], "only a pod's containers"),
        ([SETTINGS], "no workload of the input reads a key"),
        ([SETTINGS, mounting(BY_VOLUME, annotations=OPTS_OUT)], "web names the ConfigMap, and has"),
        ([SETTINGS | {"dta": {}}, mounting(BY_VOLUME)], "is not valid"),
        ([SETTINGS | {"binaryData": {"a": "AA=="}}, deployment(container=ALL)], "its binaryData"),
        ([SETTINGS, mounting({"configMap": {"name": "settings", "items": [MODE]}})], "no workload"),
    ],
)
def test_what_stays_is_named_with_its_reason(objects, why):
    after, (left,) = moved(objects)
    assert after == objects and why in left.text


def test_an_object_that_opts_out_is_left_alone_and_not_named():
    objects = [deployment(env={"DB_PASSWORD": PASSWORD}, annotations=OPTS_OUT)]
    assert moved(objects) == (objects, [])


def test_the_result_is_left_as_it_is():
    once, _ = moved([SETTINGS, mounting(BY_VOLUME, env={"URL": f"mysql://a:{PASSWORD}@db"})])
    assert not find_canary(json.dumps(once[0]))
    assert not relocated(once).workloads


def test_a_config_map_becomes_one_secret_with_all_of_its_keys(monkeypatch):
    notes = {"kubectl-safeapply/create-only": "/binaryData/b", "helm.sh/resource-policy": "keep"}
    settings = config_map(data=SETTINGS["data"], binaryData={"b": "/w=="}, annotations=notes)
    monkeypatch.setattr(Facts, "knows_live_values", True)
    (web, secret), _ = moved([settings, mounting(BY_VOLUME)])
    assert secret["data"] == {"mode": b64("fast"), "password": b64(PASSWORD), "b": "/w=="}
    assert secret["metadata"]["annotations"] == notes | {"kubectl-safeapply/create-only": "/data/b"}
    (volume,) = web["spec"]["template"]["spec"]["volumes"]
    assert volume["secret"] == {"secretName": "settings-configmap-credentials"}


def custom(**spec):
    return widget("example.com", spec=spec)


def annotated_pod(notes):
    other = deployment("other")
    other["spec"]["template"]["metadata"]["annotations"] = notes
    return other


def rule_for(resource):
    return role("r", [{"resources": [resource], "resourceNames": ["settings"], "verbs": ["get"]}])


@pytest.mark.parametrize(
    ("other", "stays"),
    [
        (custom(postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "settings"}]}), True),
        (custom(postBuild={"substituteFrom": [{"kind": "Secret", "name": "settings"}]}), False),
        (custom(jobTargetRef={"template": {"spec": {"containers": [ALL]}}}), True),
        (custom(configMaps=["a", "settings"]), True),
        (custom(rulesCM="shop/settings"), True),
        (custom(rulesCM="other/settings"), False),
        (custom(configMapRef={"name": "settings", "namespace": "other"}), False),
        (custom(service="settings", acme="settings", cmd="settings"), False),
        (rule_for("configmaps"), True),
        (rule_for("leases"), False),
        (annotated_pod({"vault.hashicorp.com/agent-configmap": "settings"}), True),
        (annotated_pod({"configmap.reloader.stakater.com/reload": "a, settings"}), True),
        (deployment("other", env={"CONFIG_MAP_NAME": "settings"}), True),
        (deployment("other", env={"CMD": "settings"}), False),
        (deployment("other", container={"args": ["--configmap=$(POD_NAMESPACE)/settings"]}), True),
        (deployment("other", container={"args": ["--cm", "settings"]}), True),
        (deployment("other", container={"args": ["run --config-map settings -v"]}), True),
        (deployment("other", container={"args": ["--configmap", "a", "settings"]}), False),
        (config_map("other", data={"a.yaml": "level: 1\nconfigMap: settings\n"}), True),
        (manifest("v1", "Service", "settings"), False),
    ],
)
def test_a_config_map_stays_if_it_is_mentioned_as_one(other, stays):
    objects = [SETTINGS, mounting(BY_VOLUME), other]
    _, left = moved(
        [obj | {"metadata": obj["metadata"] | {"namespace": "shop"}} for obj in objects]
    )
    assert [f"as {ObjectRef.of(other)} names" in each.text for each in left] == [True] * stays


@pytest.mark.parametrize(
    ("on_config_map", "on_reader", "stays"),
    [
        ({"labels": {"grafana_datasource": "1"}}, {}, True),
        ({"annotations": {"replicator.v1.mittwald.de/replicate-to": "a"}}, {}, True),
        ({"annotations": {"reflector.v1.k8s.emberstack.com/reflection-allowed": "true"}}, {}, True),
        ({"annotations": {"reloader.stakater.com/match": "true"}}, {}, True),
        ({}, {"annotations": {"configmap.reloader.stakater.com/auto": "true"}}, True),
        ({}, {"annotations": {"reloader.stakater.com/auto": "true"}}, False),
        ({"labels": {"team": "a"}}, {"labels": {"team": "a"}}, False),
        (
            {"labels": {"app.kubernetes.io/name": "a", "helm.sh/chart": "a", "chart": "a"}},
            {},
            False,
        ),
    ],
)
def test_a_config_map_stays_if_it_has_a_mark_for_a_controller(on_config_map, on_reader, stays):
    settings = config_map(data=SETTINGS["data"], **on_config_map)
    assert len(moved([settings, mounting(BY_VOLUME, **on_reader)])[1]) == stays


def test_a_hash_of_what_was_moved_is_named():
    name, web = "settings-h2k4m6t8bc", mounting({"configMap": {"name": "settings-h2k4m6t8bc"}})
    web["spec"]["template"]["metadata"]["annotations"] = {
        "checksum/config": "a",
        "checksum/secret": "b",
    }
    move = relocated([config_map(name, data=SETTINGS["data"]), web])
    suffix, checksum = (each.text for each in move.hash_warnings(*move.replaced))
    assert "its name ends in a hash" in suffix and "checksum/config" in checksum


def test_ten_times_the_objects_take_at_most_twelve_times_the_steps():
    def work(count):
        settings = [config_map(f"c{at}", data=SETTINGS["data"]) for at in range(count)]
        readers = [
            mounting({"configMap": {"name": f"c{at}"}}, name=f"w{at}") for at in range(count)
        ]
        assert len(relocated(settings + readers).replaced) == count

    work(1)  # fills the caches
    assert lines_run(work, 100) <= 12 * lines_run(work, 10)


@needs_public_data
def test_the_public_charts_lose_their_passwords_and_no_container_notices():
    charts = [json.loads(path.read_text()) for path in sorted(PUBLIC.glob("charts/*.json"))]
    gone = stayed = 0
    for chart in charts:
        objects = chart["objects"]
        after, left = moved(objects)
        named = {(each.ref, format_pointer(tuple(map(str, each.path)))) for each in left}
        for password, landing in landings_of(chart, chart["planted"]):
            ref = ObjectRef.of(objects[landing["object"]])
            obj = next((each for each in after if ObjectRef.of(each) == ref), None)
            if (ref, landing["pointer"]) in named:
                assert shows(
                    str(value_at(objects[landing["object"]], landing["pointer"])), password
                )
                stayed += "." not in obj["apiVersion"]
            else:
                gone += 1
                others = [at for each, at in named if each == ref]
                assert others or not shows(json.dumps(obj).replace('"', " "), password)
    assert len(charts) == 229 and gone + stayed == 125 and gone >= 0.9 * 125
