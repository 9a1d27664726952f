"""Random steps of a team, its pipeline and other writers, against the real controllers.

After each run of the plugin, its promises are checked. A failure prints the steps that led to it.
"""

# pytest shows what was printed only if a seed fails.
# ruff: noqa: T201
import json
import os
import random
import re

import pytest

from harness.builders import cron_job, namespace, owned_by, reading, secret
from harness.canaries import b64, canary
from harness.containers import containers_of
from harness.faulty_relay import through_relay
from harness.moving import MOVE
from harness.processes import finished, started
from harness.repository import KEEP, Repository
from harness.snapshots import (
    at_rest,
    canaries_in,
    is_current,
    needs_of,
    own_values_of_revisions,
    values_of,
)

SEEDS = os.environ.get("SAFEAPPLY_SEEDS", "1,2").split(",")
STEPS = 16
SET = "--applyset=configmaps/shop"
PART_OF = "applyset.kubernetes.io/part-of"
MODES = ["", "", "--server-side", "--server-side --force-conflicts", "--server-side=false"]
CHANCES = {
    "--prune": 0.7,
    "--force": 0.7,
    "--wait-ready": 0.25,
    "--restart-dependents": 0.25,
    "--overwrite=false": 0.1,
    "--preflight=false": 0.1,
}
ONLY_FOR_APPLY = ("--wait-ready", "--restart-dependents")
WRITTEN = ("created", "configured", "recreated", "unchanged")


def name_of(obj):
    return obj["metadata"]["name"]


def actions(report):
    return {each["name"]: each["action"] for each in report["objects"]}


def named(report, *wanted):
    return {name for name, action in actions(report).items() if action in wanted}


def is_backup(obj):
    return obj.get("type") == "kubectl-safeapply/backup"


def is_numbered(name):
    return bool(re.search(r"-credentials-\d+$", name))


def held_by(backup):
    return name_of(backup).removeprefix("safeapply-backup-").rpartition("-")[0]


class Team:
    def __init__(self, cluster, seed):
        self.cluster, self.random = cluster, random.Random(seed)
        self.repository = Repository(self.random)
        self.live = {}
        self.theirs = set()  # the values that only the cluster has
        self.move = self.random.choice([[], [MOVE]])
        self.revisions = {}  # by uid, what each gave its containers when it was first seen
        self.leaked = set()  # those that stock kubectl has put into metadata

    def step(self):
        steps = [self.deploy] * 7 + [self.write_by_hand] * 5 + [self.deploy_and_kill] * 3
        rare = [self.use_kubectl, self.undo, self.apply_a_part, self.tear_down]
        self.random.choice([*steps * 2, *rare, self.use_kubectl])()

    def deploy(self, flags=None):
        flags = self._edit_and_choose_flags() if flags is None else flags
        path, before = self.cluster.file("app.yaml", *self.repository.manifests()), self.live
        for_diff = (flag for flag in flags if flag not in ONLY_FOR_APPLY)
        diff = ("diff", "-f", path, SET, *for_diff, "-ojson")
        plan = json.loads(self.cluster.safeapply(*diff, code=None).stdout or "{}")
        timeout = "--timeout=3s" if "slow:" in path.read_text() else "--timeout=20s"
        args = ("-f", path, SET, *flags, timeout, "--report=report.json")
        result = self.cluster.safeapply(*args, code=None)
        print(result.stdout, result.stderr)
        report = json.loads((self.cluster.folder / "report.json").read_text())
        self._check(self.repository.manifests())
        if not plan:  # the input is refused as a whole
            assert self.live == before and "can't be put back" in result.stderr
        elif "nothing was written" in result.stderr:
            assert self.live == before
            assert named(plan, "failed") == named(report, "failed")
        else:
            self._check_foretold(plan, report)
        if report["succeeded"]:
            self._check_applied()
            again = json.loads(self.cluster.safeapply(*diff, code=None).stdout)
            assert again["succeeded"] and not any(e["changedPaths"] for e in again["objects"])
            assert not named(again, "created", "recreated")
        self.repository.fault = None

    def deploy_and_kill(self):
        flags, writes = [*self._edit_and_choose_flags(), "--force"], []
        path = self.cluster.file("app.yaml", *self.repository.manifests())
        fatal = self.random.choice([1, 2, 3, 4, "DELETE", "DELETE"])
        print("killed at", fatal)

        def kill(request, forward):
            if request.method == "GET" or "dryRun" in request.path:
                return None if "watch=" in request.path else forward()
            writes.append(request)
            reply = forward()
            if fatal in (len(writes), request.method):
                process.kill()
            return reply

        args = ("-f", path, SET, *flags, "--timeout=3s")
        with through_relay(self.cluster, kill), started(self.cluster, *args) as process:
            finished(process)
        self._check(self.repository.manifests(), may_be_missing=True)
        self.repository.fault = None

    def tear_down(self):
        result = self.cluster.safeapply("delete", SET, "--ignore-not-found")
        print(result.stdout, result.stderr)
        self._check([])
        for name, obj in self.live.items():
            if PART_OF in obj["metadata"].get("labels", {}) or is_backup(obj):
                assert re.search(rf"/{name}\s", result.stderr), f"{name} is left in silence"

    def write_by_hand(self):
        value, target = canary(), self._live_one("Secret", "Secret", "Deployment", "StatefulSet")
        if target is None:
            return
        name, way = name_of(target), self.random.choice(["add", "add", "change", "depend"])
        print("by hand:", way, name)
        if target["kind"] == "Secret" and way == "depend":
            self.cluster.create(cron_job(f"theirs-{value[-6:]}", container=reading(name)))
        elif target["kind"] == "Secret":
            self._set_key(target, "theirs" if way == "add" else "a", value)
        elif way == "depend":
            kept = secret(f"made-{value[-6:]}", stringData={"a": value}, annotations={KEEP: "true"})
            self.cluster.create(owned_by(target, kept))
        else:
            variable = "API_TOKEN" if way == "add" else "DB_PASSWORD"
            self.cluster.kubectl("set", "env", f"{target['kind']}/{name}", f"{variable}={value}")
        if way != "change":  # an apply may overwrite a value that its manifest has too
            self.theirs.add(value)
        self.live = at_rest(self.cluster)

    def _set_key(self, live, key, value):
        """An immutable Secret is first made again, as it was but for that mark."""
        # The writer gives up the value that it replaces, also if a backup still has that.
        self.theirs -= canaries_in(live.get("data", {}).get(key))
        if live.get("immutable"):
            self.cluster.request("DELETE", self.cluster.path(live))
            meta = {
                k: v for k, v in live["metadata"].items() if k not in ("uid", "resourceVersion")
            }
            self.cluster.create(live | {"metadata": meta, "immutable": False})
        mark = {"immutable": True} if live.get("immutable") else {}
        self.cluster.patch(live, {"data": {key: b64(value)}} | mark)

    def apply_a_part(self):
        """Another pipeline adds a key to a Secret, under a field manager of its own."""
        if target := self._live_one("Secret"):
            part = secret(name_of(target), stringData={"rotated": canary()})
            print("a part of", name_of(target))
            flags, before = ("--server-side", "--field-manager=rotator"), self.live
            result = self.cluster.safeapply(part, *flags, code=None)
            self._check([part])
            now = self.live[name_of(target)]
            assert now["data"].keys() >= target["data"].keys()
            # Even a run that is refused first finishes a killed --force of its object.
            is_half_done = name_of(target) in map(held_by, filter(is_backup, before.values()))
            assert result.returncode == 0 or is_half_done or self.live == before

    def use_kubectl(self):
        obj = self.random.choice(self.repository.manifests())
        flags = self.random.choice([[], ["--server-side"]])
        print("kubectl apply", name_of(obj), flags)
        if labels := self.live.get(name_of(obj), {}).get("metadata", {}).get("labels"):
            obj["metadata"]["labels"] = {key: labels[key] for key in labels.keys() & {PART_OF}}
        self.leaked |= canaries_in(obj)
        self.cluster.kubectl("apply", obj, *flags, code=None)
        self.live = at_rest(self.cluster)

    def undo(self):
        name = self.random.choice(["deployment/web", "statefulset/db"])
        print("rollout undo", name)
        self.cluster.kubectl("rollout", "undo", name, code=None)
        self.live = at_rest(self.cluster)

    def _live_one(self, *kinds):
        kind = self.random.choice(kinds)
        # Others' objects have random names, which must not steer the choice.
        own = [obj for obj in self.live.values() if PART_OF in obj["metadata"].get("labels", {})]
        own = [obj for obj in own if not is_numbered(name_of(obj))]
        return self.random.choice([obj for obj in own if obj["kind"] == kind] or [None])

    def _edit_and_choose_flags(self):
        edits = [self.repository.edit() for _ in range(self.random.randint(1, 4))]
        flags = self.random.choice(MODES).split()
        flags += [flag for flag, chance in CHANCES.items() if self.random.random() < chance]
        if self.random.random() < 0.2:
            self.move = self.random.choice([[], [MOVE], [MOVE], [MOVE], [f"{MOVE}=false"]])
        flags += self.move
        print("deploy", edits, self.repository.fault, flags)
        return flags

    def _check(self, manifests, *, may_be_missing=False):
        """What must hold after any run. A killed one may leave an object of its input missing."""
        before, after = self.live, at_rest(self.cluster)
        self.live, in_input = after, set(map(name_of, manifests))
        assert canaries_in([obj["metadata"] for obj in after.values()]) <= self.leaked

        self._check_revisions()
        in_input -= {"cfg"} if MOVE in self.move else set()  # a Secret may take its place
        gone = before.keys() - after.keys() - (in_input if may_be_missing else set())
        users = [obj for obj in after.values() if is_current(obj)]
        for obj in users:
            assert not needs_of(obj) & gone, f"{name_of(obj)} still needs what has gone"
        assert not gone & in_input
        was_there = [before[name] for name in before.keys() - after.keys()]
        if not may_be_missing:
            now, with_all = (
                containers_of([*after.values(), *more], users) for more in ([], was_there)
            )
            assert [at for at in now if now[at] == "cannot start" != with_all[at]] == []

        backups = {value for obj in after.values() if is_backup(obj) for value in values_of(obj)}
        for name, obj in before.items():
            is_kept = obj["metadata"].get("annotations", {}).get(KEEP) == "true"
            if is_backup(obj):
                name = held_by(obj)
            elif obj["kind"] in ("Pod", "ReplicaSet", "ControllerRevision"):
                continue
            assert name in after or name in in_input or not is_kept, f"{name} was to be kept"
            if name in in_input or name in after:
                lost = (values_of(obj) & self.theirs) - values_of(after.get(name, {})) - backups
                assert not lost, f"{name} has lost another writer's value"

    def _check_revisions(self):
        """Every kept revision starts with the values that it had."""
        for uid, pod in own_values_of_revisions(self.live).items():
            got = containers_of(self.live.values(), [pod])
            assert "cannot start" not in got.values() and self.revisions.setdefault(uid, got) == got

    def _check_applied(self):
        for obj in self.repository.manifests():
            moved = [
                each for name, each in self.live.items() if name.startswith(f"{name_of(obj)}-")
            ]
            holders = [self.live.get(name_of(obj), {}), *moved * (MOVE in self.move)]
            assert canaries_in(obj) <= {value for each in holders for value in values_of(each)}
            if "spec" in obj and MOVE in self.move and obj["kind"] != "Job":
                assert canaries_in(obj).isdisjoint(values_of(self.live[name_of(obj)]))
            assert name_of(obj) not in map(held_by, filter(is_backup, self.live.values()))

    def _check_foretold(self, plan, report):
        foretold, done = actions(plan), actions(report)
        for name in named(report, *WRITTEN, "failed"):
            assert foretold[name] == done[name], name
        if report["succeeded"]:
            assert plan["succeeded"]
            # The controllers drop old revisions, which frees their Secrets.
            pruned = {
                name
                for name in named(report, "pruned")
                if name in foretold or not is_numbered(name)
            }
            assert named(plan, "pruned") <= pruned <= named(plan, "pruned", "superseded")


@pytest.mark.parametrize("seed", SEEDS)
def test_the_promises_hold_after_each_random_step(busy_cluster, seed):
    busy_cluster.leaves_leak_on_purpose = True  # each step checks that only kubectl's leaks show
    team = Team(busy_cluster, seed)
    try:
        team.deploy(flags=team.move)
        for _ in range(STEPS):
            team.step()
        team.tear_down()
    finally:
        # Hundreds of seeds would otherwise slow the controllers down.
        busy_cluster.request("DELETE", busy_cluster.path(namespace(busy_cluster.namespace)))
