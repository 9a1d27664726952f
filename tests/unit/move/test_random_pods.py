"""Random pods with random findings, rewritten and put back: no container may notice."""

import base64
import copy
import json
import random

import pytest

from harness.builders import config_map, deployment
from harness.canaries import b64
from harness.containers import containers_of, without_added_variables
from harness.rewriting import CONTAINER, first_container, moved
from kubectl_safeapply.move.literals import restored
from kubectl_safeapply.secrecy.rules.hits import Sensitive

_NAMES = ["A", "B", "P_A", "2.b"]
_BITS = [
    "$",
    "$$",
    "$(",
    ")",
    "(",
    "x",
    " ",
    "é",
    "$(no name)",
    "$(KUBERNETES_SERVICE_HOST)",
    *(f"$({n})" for n in _NAMES),
]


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


def assert_it_can_be_put_back(after, objects):
    by_name = {obj["metadata"]["name"]: obj for obj in copy.deepcopy(after)}

    def value_of(reference):
        if reference and reference["name"] == "web-deployment-credentials":
            return base64.b64decode(by_name[reference["name"]]["data"][reference["key"]]).decode()
        return None

    web = by_name["web"]
    web["spec"]["template"]["spec"]["containers"] = [
        restored(first_container(web), value_of, objects)
    ]
    assert without_added_variables(containers_of(after, [web])) == containers_of(objects)
    assert "SAFEAPPLY_" not in json.dumps(first_container(web))


@pytest.mark.parametrize("seed", range(4))
def test_no_container_notices_in_random_pods(seed):
    rng, started, secrets = random.Random(seed), 0, 0
    for _ in range(250):
        objects = random_objects(rng)
        after, _ = moved(objects, lambda obj: random_findings(rng, obj))
        started += "cannot start" not in containers_of(objects).values()
        secrets += sum(obj["kind"] == "Secret" for obj in after)
        assert_it_can_be_put_back(after, objects)
    assert started > 100 and secrets > 300
