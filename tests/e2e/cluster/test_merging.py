"""Random sets of kubeconfigs, merged by us and by `kubectl config view`."""

import json
import random

from harness.canaries import canary
from harness.side_by_side import surroundings
from kubectl_safeapply.cluster.config.kubeconfig import ConnectionOptions, select

NAMES = ["a", "b"]


def random_kubeconfig(chance, label, *, complete):
    def some(fields):
        return {key: value for key, value in fields.items() if complete or chance.random() < 0.6}

    def entries(kind, fields):
        return [{"name": name, kind: fields(name)} for name in some(dict.fromkeys(NAMES))]

    def context(name):
        chosen = {"cluster": chance.choice(NAMES), "user": chance.choice(NAMES)}
        return chosen | some({"namespace": f"{label}-{name}"})

    def cluster(name):
        return {"server": f"https://127.0.0.1:1/{label}/{name}"} | some({"tls-server-name": label})

    return some({"current-context": chance.choice(NAMES)}) | {
        "contexts": entries("context", context),
        "clusters": entries("cluster", cluster),
        "users": entries("user", lambda name: {"token": canary()} | some({"as": label})),
    }


def test_random_kubeconfigs_merge_as_in_kubectl(cluster):
    chance = random.Random(1)
    env = {"KUBECONFIG": "one:two:three"}
    for _ in range(12):
        for label in env["KUBECONFIG"].split(":"):
            config = random_kubeconfig(chance, label, complete=label == "three")
            (cluster.folder / label).write_text(json.dumps(config))
        view = cluster.kubectl("config", "view", "--minify", "--raw", "-ojson", env=env)
        theirs = json.loads(view.stdout)
        with surroundings(cluster, env):
            ours = select(ConnectionOptions())
        assert ours.cluster.fields == theirs["clusters"][0]["cluster"]
        assert ours.user.fields == theirs["users"][0]["user"]
        assert ours.namespace == theirs["contexts"][0]["context"].get("namespace", "")
