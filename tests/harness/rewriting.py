"""The rewrite of `--move-to-secrets` with no server."""

import json

from harness.containers import containers_of, without_added_variables
from kubectl_safeapply.kube.annotations import may_be_moved
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.move.rewrite import Facts, Move, Source
from kubectl_safeapply.secrecy.detect.findings import Findings

CONTAINER = ("spec", "template", "spec", "containers", 0)


def guessed(obj):
    return Findings(obj).exposed()


def relocated(objects, find=guessed):
    others = (obj for obj in objects if obj["kind"] != "Secret")
    return Move([Source(o, Findings(o), find(o), may_be_moved(o)) for o in others], Facts())


def moved(objects, find=guessed):
    """The rewritten objects, then their Secrets; and what is left. No container may notice."""
    given, move = json.dumps(objects), relocated(objects, find)
    kept = (obj for obj in objects if ObjectRef.of(obj) not in move.replaced)
    after = [move.workloads.get(ObjectRef.of(obj), obj) for obj in kept]
    after += move.secrets.values()
    assert without_added_variables(containers_of(after)) == containers_of(objects), given
    assert json.dumps(objects) == given
    return after, move.left


def first_container(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]
