"""The rewrite of `--move-to-secrets`, judged by what a model of the kubelet gives containers."""

import json
import random

import pytest

from harness.builders import config_map, deployment, widget
from harness.canaries import b64, canary, find_canary
from harness.containers import containers_of, expanded, without_added_variables
from harness.public_data import PUBLIC, needs_public_data
from kubectl_safeapply.kube.annotations import may_be_moved
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.pointers import format_pointer
from kubectl_safeapply.kube.references import data_read_by
from kubectl_safeapply.move.relocation import Relocation, Source
from kubectl_safeapply.move.secrets import secret_for
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.rules.hits import Sensitive
from support.bench.detection import landings_of, shows, value_at

PASSWORD = canary()
CONTAINER = ("spec", "template", "spec", "containers", 0)


def guessed(obj):
    return Findings(obj).exposed()


def relocated(objects, find=guessed):
    return Relocation(
        [
            Source(obj, find(obj), list(data_read_by(obj)), may_move=may_be_moved(obj))
            for obj in objects
            if obj["kind"] != "Secret"
        ]
    )


def moved(objects, find=guessed):
    """The rewritten objects, then their Secrets; and what is left. No container may notice."""
    given = json.dumps(objects)
    rewrite = relocated(objects, find)
    refs = list(map(ObjectRef.of, objects))
    after = [rewrite.objects.get(ref, obj) for ref, obj in zip(refs, objects, strict=True)]
    after += [secret_for(objects[refs.index(ref)], data) for ref, data in rewrite.data.items()]
    assert without_added_variables(containers_of(after)) == containers_of(objects), given
    assert json.dumps(objects) == given
    return after, rewrite.left


def first_container(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


def from_secret(key):
    return {"secretKeyRef": {"name": "web-deployment-credentials", "key": key}}


def mounting(volume, **options):
    mount = {"volumeMounts": [{"name": "v", "mountPath": "/etc/app"}]}
    return deployment(container=mount, pod={"volumes": [{"name": "v", **volume}]}, **options)


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("$(A)-$(B)", "1-$(B)"),
        ("$$(A) $$$(A) $$$$(A)", "$(A) $1 $$(A)"),
        ("$(A $ $A$", "$(A $ $A$"),
        ("$(A$(A))", "$(A$(A))"),
        ("$(REF)", "$(A)"),
        ("$($$", "$($"),
    ],
)
def test_the_model_expands_as_the_kubelet_does(text, result):
    assert expanded(text, {"A": "1", "REF": "$(A)"}) == result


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
BY_VOLUME = {"configMap": {"name": "settings"}}


@pytest.mark.parametrize(
    ("objects", "why"),
    [
        ([deployment(container={"livenessProbe": LOGIN})], "expands no variable"),
        ([deployment(container={"lifecycle": {"preStop": LOGIN}})], "expands no variable"),
        ([deployment(env={"DB_PASSWORD": PASSWORD}, container=CHECK)], "a probe's command names"),
        ([widget("example.com", spec={"password": PASSWORD})], "only a pod's containers"),
        ([SETTINGS], "no workload of the input reads it"),
        ([SETTINGS, mounting(BY_VOLUME, annotations=OPTS_OUT)], "web reads it, and has"),
        (
            [SETTINGS, mounting(BY_VOLUME), widget("example.com", spec={"configMap": "settings"})],
            "widget.example.com/w may read it",
        ),
    ],
)
def test_what_stays_is_named_with_its_reason(objects, why):
    after, (left,) = moved(objects)
    assert after == objects and why in left.why


def test_an_object_that_opts_out_is_left_alone_and_not_named():
    objects = [deployment(env={"DB_PASSWORD": PASSWORD}, annotations=OPTS_OUT)]
    assert moved(objects) == (objects, [])


def test_the_result_is_left_as_it_is():
    once, _ = moved([SETTINGS, mounting(BY_VOLUME, env={"URL": f"mysql://a:{PASSWORD}@db"})])
    assert not find_canary(json.dumps(once[:2]))
    assert not relocated(once).objects


_NAMES = ["A", "B", "P_A", "a.b"]
_BITS = ["$", "$$", "$(", ")", "(", "x", " ", "é", "$(no name)", *(f"$({n})" for n in _NAMES)]


def random_objects(rng):
    def text():
        return "".join(rng.choices(_BITS, k=rng.randint(0, 5)))

    def some(make, most=3):
        return [make() for _ in range(rng.randint(0, most))]

    def maybe(**fields):
        return {name: value for name, value in fields.items() if rng.random() < 0.5}

    def reference():
        return {"name": rng.choice(["one", "one", "two"]), **maybe(optional=True)}

    def variable():
        by_key = {"valueFrom": {"configMapKeyRef": reference() | {"key": rng.choice(_NAMES)}}}
        return {"name": rng.choice(_NAMES), **(by_key if rng.random() < 0.2 else {"value": text()})}

    def item():
        return {
            "key": rng.choice(_NAMES),
            "path": rng.choice(["A", "B", "d/e", "d/f", "g"]),
            **maybe(mode=256),
        }

    def files():
        return {"configMap": reference() | maybe(items=some(item))}

    def volume(name):
        plain = {"configMap": files()["configMap"] | maybe(defaultMode=320)}
        projected = {"projected": {"sources": some(files), **maybe(defaultMode=320)}}
        return {"name": name, **rng.choice([plain, projected])}

    def mount():
        below = rng.choice([{}, {}, {"subPath": rng.choice(["A", "d"])}, {"subPathExpr": "$(A)"}])
        return {"name": rng.choice("vw"), "mountPath": f"/{rng.random()}", **below}

    def container():
        probe = maybe(readinessProbe={"exec": {"command": [text()]}})
        return {
            "name": f"c{rng.randrange(10**6)}",
            "env": some(variable, 4),
            "envFrom": some(lambda: {"configMapRef": reference(), **maybe(prefix="P_")}, 2),
            "volumeMounts": some(mount, 2),
            **maybe(command=some(text), args=some(text)),
            **probe,
        }

    def settings(name):
        keys = rng.sample(_NAMES, rng.choice([2, 4, 4, 4]))
        binary = {key: b64(text()) for key in keys[: rng.choice([0, 0, 0, 1])]}
        plain = {key: text() for key in keys if key not in binary}
        return config_map(name, data=plain, binaryData=binary)

    pod = {"initContainers": some(container, 1), "volumes": [volume("v"), volume("w")]}
    return [settings("one"), settings("two"), deployment(container=container(), pod=pod)]


def random_findings(rng, obj):
    """Any texts, or any pieces of them, whatever a detector would say."""
    if obj["kind"] == "ConfigMap":
        paths = [(part, key) for part in ("data", "binaryData") for key in obj[part]]
        return {path: Sensitive("named") for path in paths if rng.random() < 0.4}
    found = {}
    for field in ("initContainers", "containers"):
        for number, container in enumerate(obj["spec"]["template"]["spec"][field]):
            texts = {("env", at, "value"): v.get("value") for at, v in enumerate(container["env"])}
            for part in ("command", "args"):
                texts |= {(part, at): word for at, word in enumerate(container.get(part, []))}
            for path, text in texts.items():
                if text and rng.random() < 0.6:
                    spans = rng.choice([(), (tuple(sorted(rng.sample(range(len(text) + 1), 2))),)])
                    found[(*CONTAINER[:3], field, number, *path)] = Sensitive("url", spans)
    return found


@pytest.mark.parametrize("seed", range(4))
def test_no_container_notices_in_random_pods(seed):
    rng, started, secrets = random.Random(seed), 0, 0
    for _ in range(250):
        objects = random_objects(rng)
        after, _ = moved(objects, lambda obj: random_findings(rng, obj))
        started += "cannot start" not in containers_of(objects).values()
        secrets += len(after) - len(objects)
    assert started > 100 and secrets > 300


@needs_public_data
def test_the_public_charts_lose_their_passwords_and_no_container_notices():
    charts = [json.loads(path.read_text()) for path in sorted(PUBLIC.glob("charts/*.json"))]
    gone = stayed = 0
    for chart in charts:
        objects = chart["objects"]
        after, left = moved(objects)
        named = {(each.ref, format_pointer(tuple(map(str, each.path)))) for each in left}
        for password, landing in landings_of(chart, chart["planted"]):
            obj = after[landing["object"]]
            if (ObjectRef.of(obj), landing["pointer"]) in named:
                assert shows(
                    str(value_at(objects[landing["object"]], landing["pointer"])), password
                )
                stayed += "." not in obj["apiVersion"]
            else:
                gone += 1
                others = [at for ref, at in named if ref == ObjectRef.of(obj)]
                assert others or not shows(json.dumps(obj).replace('"', " "), password)
    assert len(charts) == 229 and gone >= 0.9 * (gone + stayed)
