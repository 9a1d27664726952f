"""Real projects' manifests, installed and upgraded here and, on another cluster, by kubectl."""

import re
from collections import Counter

import pytest

from harness.builders import secret
from harness.canaries import canary
from harness.cluster import Cluster
from harness.comparing import comparable
from harness.public_data import PUBLIC, needs_public_data
from harness.rights import as_viewer
from kubectl_safeapply.manifests.sources import read_manifests
from support.cluster.control_plane import control_plane

pytestmark = needs_public_data

# kubectl can't apply these two client-side: their CRDs don't fit in an annotation.
TOO_LARGE_FOR_KUBECTL = ("kube-prometheus", "argo-cd")
IMMUTABLE_JOBS = {f"job.batch/ingress-nginx-admission-{name}" for name in ("create", "patch")}


@pytest.fixture(scope="module")
def planes():
    with control_plane() as ours, control_plane() as theirs:
        yield ours, theirs


def objects_in(folder, namespace):
    objects = [each.body for each in read_manifests([str(folder)], recursive=True, warn=print)]
    for obj in objects:
        obj["metadata"].setdefault("namespace", namespace)
    return objects


def lines_ending(verb, result):
    return [line.split()[0] for line in result.stdout.splitlines() if line.endswith(verb)]


def named_in_diff(result):
    """Kind and name of each object."""
    pattern = r"^--- LIVE/(?:\S+?\.)?v\d\w*\.([A-Z]\w+)\.[\w-]*\.(\S+)$"
    return sorted((kind.lower(), name) for kind, name in re.findall(pattern, result.stdout, re.M))


def changed_lines(result, sign):
    """Those with this sign, less those that only moved."""
    lines = result.stdout.splitlines()
    added, removed = (
        Counter(line[1:].strip(" -") for line in lines if line[:1] == each) for each in "+-"
    )
    return added - removed if sign == "+" else removed - added


def kubectl_applies(cluster, name, folder):
    if name == "kube-prometheus":  # it takes kubectl two passes
        cluster.kubectl("apply", "--server-side", "-f", folder / "setup")
        for obj in objects_in(folder, cluster.namespace):
            cluster.path(obj)  # waits until its kind is served
        cluster.kubectl("apply", "--server-side", "-f", folder)
    else:
        mode = "--server-side" if name in TOO_LARGE_FOR_KUBECTL else "--force"
        cluster.kubectl("apply", mode, "-f", folder)


@pytest.mark.parametrize("name", [*TOO_LARGE_FOR_KUBECTL, "ingress-nginx", "microservices-demo"])
def test_a_set_installs_and_upgrades_as_planned_and_as_with_kubectl(planes, tmp_path_factory, name):
    ours, theirs = (Cluster(plane, tmp_path_factory.mktemp("cluster")) for plane in planes)
    ours.safeapply(secret("planted", stringData={"password": canary()}))
    for release in ("old", "new"):
        args = ["-R", "-f", PUBLIC / name / release]
        force = ["--force"] * (name == "ingress-nginx" and release == "new")
        if force:
            refusal = ours.safeapply(*args, "--dry-run=server", code=1).stderr
            assert set(re.findall(r"(job\.batch/\S+): .*immutable", refusal)) == IMMUTABLE_JOBS
            assert refusal.count("pass --force") == refusal.count("error: ") == 2
            writes = len(ours.writes())
            assert "nothing was written" in ours.safeapply(*args, "--wait-ready", code=1).stderr
            assert len(ours.writes()) == writes

        writes = len(ours.writes())
        by_server = ours.safeapply("diff", *args, *force, code=1)
        planned = named_in_diff(by_server)
        read_only = ours.safeapply("diff", "--read-only", *args, *force, code=1)
        assert named_in_diff(read_only) == planned
        # The server gives a recreated Job another uid and status, which no client can foresee.
        assert force or changed_lines(read_only, "-") == changed_lines(by_server, "-")
        assert list(changed_lines(read_only, "+") - changed_lines(by_server, "+")) == []
        assert len(ours.writes()) == writes
        result = ours.safeapply(*args, *force, "--preflight")
        changed = lines_ending(" created", result) + lines_ending(" configured", result)
        assert planned == sorted((re.split("[./]", ref)[0], ref.split("/")[1]) for ref in changed)

        objects = objects_in(PUBLIC / name / release, ours.namespace)
        assert release == "new" or len(planned) == len(objects)
        assert len(lines_ending(" unchanged", ours.safeapply(*args))) == len(objects)

        if release == "new":
            assert ours.safeapply("diff", *args).stdout == ""
            assert ours.safeapply("diff", "--read-only", *args).stdout == ""
            blind = ours.safeapply(
                "diff", *args, "--base", args[-1], "-osummary", as_viewer(ours, everywhere=True)
            )
            assert blind.stderr == "" and f"; {len(objects)} unchanged." in blind.stdout

        kubectl_applies(theirs, name, PUBLIC / name / release)
        twins = objects_in(PUBLIC / name / release, theirs.namespace)
        for obj, twin in zip(objects, twins, strict=True):
            assert comparable(ours.get(obj)) == comparable(theirs.get(twin))
    ours.scan_for_canaries()
