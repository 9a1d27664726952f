"""`audit --contents` on a cluster."""

import base64
import gzip
import json
import re
import time

from harness.builders import (
    config_map,
    crd,
    deployment,
    job,
    job_of,
    owned_by,
    pod,
    role,
    secret,
    widget,
)
from harness.canaries import canary
from harness.cluster import eventually, needs_kubernetes
from harness.drill import apps, at_field, canaries_in, dump
from harness.faulty_relay import through_relay
from harness.moving import MOVE, reader
from harness.processes import on_terminal
from harness.public_data import needs_public_data
from harness.rights import as_user_who_may, as_viewer

AUDIT = ("audit", "--contents")
VARIABLE = "spec.template.spec.containers[name=app].env[name=DB_PASSWORD].value"


def findings(cluster, *args, code=1):
    return json.loads(cluster.safeapply(*AUDIT, *args, "-o", "json", code=code).stdout)["findings"]


def brief(found):
    return [(f"{f['kind']}/{f['name']}", f["fields"][0], f["state"], f["copies"]) for f in found]


def with_password(**options):
    return deployment(env={"MODE": "fast", "DB_PASSWORD": canary()}, **options)


def helm_release(version, status, *objects):
    release = {"name": "shop", "manifest": "\n---\n".join(map(json.dumps, objects))}
    packed = base64.b64encode(gzip.compress(json.dumps(release).encode())).decode()
    labels = {"owner": "helm", "name": "shop", "status": status}
    return config_map(
        f"sh.helm.release.v1.shop.v{version}", labels=labels, data={"release": packed}
    )


@needs_public_data
def test_every_value_that_a_viewer_can_read_is_in_one_finding(busy_cluster):
    cluster, releases = busy_cluster, [apps(), apps()]
    for objects in releases:
        cluster.kubectl("apply", *objects)
        cluster.safeapply("scrub")
    cluster.safeapply(*releases[1], "--wait-ready")
    cluster.create(job_of(cluster.get(releases[1][0]), "tonight"))
    cluster.create(helm_release(1, "deployed", secret(stringData={"password": canary()})))
    viewer = as_viewer(cluster)
    eventually(lambda: "tonight-" in cluster.kubectl("get", "pods", "-o", "name").stdout)

    found, readable = findings(cluster, viewer), dump(cluster, viewer)
    kinds_with_copies = {obj["kind"] for obj in readable if canaries_in(obj)}
    assert kinds_with_copies >= {"Pod", "ReplicaSet", "ControllerRevision", "Job", "CronJob"}
    told, places = set(), [(f["kind"], f["name"], f["fields"][0]) for f in found]
    for obj in (obj for objects in releases for obj in objects):
        for kind, name, field in places:
            if (obj["kind"], obj["metadata"]["name"]) == (kind, name):
                told |= canaries_in(at_field(obj, field))
    assert len(canaries_in(readable)) >= 10 and canaries_in(readable) <= told
    assert ("ConfigMap", "sh.helm.release.v1.shop.v1", "data.release") in places
    assert len({(*place, f["line"]) for place, f in zip(places, found, strict=True)}) == len(found)
    assert not {kind for kind, _, _ in places} & {"Pod", "ReplicaSet", "ControllerRevision", "Job"}
    assert all(f["olderValues"] for f in found if f["kind"] in ("Deployment", "StatefulSet"))

    export = cluster.file("dump.json", {"apiVersion": "v1", "kind": "List", "items": readable})
    assert brief(findings(cluster, "-f", export)) == brief(found)


def test_a_value_that_has_left_the_workload_is_in_its_old_revision(busy_cluster):
    cluster = busy_cluster
    cluster.safeapply(with_password(spec={"replicas": 2}), "--wait-ready")
    lines = cluster.safeapply(*AUDIT, "deploy/web", code=1).stdout.splitlines()
    copies = cluster.kubectl("get", "pods,rs", "-o", "name").stdout.split()
    assert [re.split(r"  +", line)[1:] for line in lines[:2]] == [
        ["OBJECT", "FIELD", "SURE", "COPIES", "WRITER", "STATE", "NEXT", "COPIED TO"],
        [
            "deployment.apps/web",
            "containers[app].env[DB_PASSWORD]",
            "likely",
            "3",
            "kubectl-client-side-apply",
            "in use",
            "move",
            ", ".join(copies),
        ],
    ]
    assert lines[-2].startswith("  move: apply it with --move-to-secrets")

    cluster.safeapply(deployment(env={"MODE": "fast"}, spec={"replicas": 2}), "--wait-ready")
    eventually(lambda: len(cluster.kubectl("get", "pods", "-o", "name").stdout.split()) == 2)
    cluster.kubectl("label", "deploy/web", "team=a")
    export = cluster.file("dump.json", *dump(cluster, "--as="))
    for selection in ([], ["deploy/web", "--strict"], ["-lteam=a"], ["-lteam=a", "-f", export]):
        (found,) = findings(cluster, *selection)
        assert brief([found]) == [("Deployment/web", VARIABLE, "old revision", 0)]
        assert [each["name"] for each in found["places"]] == [copies[-1].partition("/")[2]]
    before = len(cluster.writes())
    assert (
        cluster.safeapply(*AUDIT, code=1).stdout.splitlines()[-2].startswith("  scrub --history: ")
    )
    assert len(cluster.writes()) == before


def test_a_named_field_is_counted_in_copies_that_lack_the_annotation(busy_cluster):
    pointer = {"kubectl-safeapply/sensitive": "/spec/template/spec/containers/0/env/0/value"}
    web = deployment(env={"COLOUR": "8675309"}, annotations=pointer)
    busy_cluster.safeapply(web, deployment("other", env={"COLOUR": "blue"}), "--wait-ready")
    (found,) = findings(busy_cluster, "deploy,rs,pods")
    assert (found["name"], found["certainty"], found["copies"]) == ("web", "certain", 2)


def test_a_copy_stands_for_itself_if_its_owner_is_gone_or_unreadable(cluster):
    owner = cluster.create(with_password())
    cluster.create(owned_by(owner, pod("ours", env={"DB_PASSWORD": canary()})))
    cluster.create(owned_by(deployment(), pod("of-an-earlier-web", env={"DB_PASSWORD": canary()})))
    assert [(f["name"], f["copies"]) for f in findings(cluster, "deploy,pods")] == [
        ("web", 1),
        ("of-an-earlier-web", 0),
    ]
    user = as_user_who_may(cluster, ["list"], "pods")
    assert [f["name"] for f in findings(cluster, user)] == ["of-an-earlier-web", "ours"]


def test_all_kinds_are_searched_but_no_secret_is_downloaded(cluster):
    cluster.leaves_leak_on_purpose = True
    cluster.safeapply(crd(cluster.group), widget(cluster.group, spec={"adminPassword": canary()}))
    cluster.safeapply(secret("safe", stringData={"password": canary()}))
    cluster.kubectl("apply", secret(stringData={"password": canary()}), with_password())
    cluster.create(helm_release(1, "superseded", secret(stringData={"password": canary()})))
    summed = job()
    summed["spec"]["template"]["metadata"]["annotations"] = {"checksum/secret": "9f" * 32}
    cluster.create(summed)
    downloads = []

    def watch(request, forward):
        reply = forward()
        if "/secrets" in request.path:
            downloads.extend(json.loads(reply.body)["items"])
            time.sleep(0.6)  # progress shows only on a slow run
        return reply

    kinds = f"secrets,deploy,cm,jobs,widgets.{cluster.group}"
    with through_relay(cluster, watch):
        found = findings(cluster, kinds)
        assert "auditing: " in on_terminal(cluster, *AUDIT, kinds)
    assert brief(found) == [
        ("ConfigMap/sh.helm.release.v1.shop.v1", "data.release", "old revision", 0),
        ("Deployment/web", VARIABLE, "in use", 1),
        ("Secret/db", "stringData.password", "record", 0),
        ("Widget/w", "spec.adminPassword", "in use", 0),
    ]
    assert downloads and not any("data" in each for each in downloads)


def test_public_accepts_a_finding_and_the_summary_counts_it(cluster):
    cluster.safeapply(with_password(), config_map(data={"password": canary()}))
    rules = cluster.folder / "rules.yaml"
    accepted = "rules:\n- match: {kind: %s}\n  public: ['%s']\n"
    rules.write_text(accepted % ("ConfigMap", "/data/password"))
    result = cluster.safeapply(*AUDIT, "deploy,cm", "--rules", rules, code=1)
    assert "found 1 credential in 1 object; `public` accepts 1 finding." in result.stdout
    variable = "/spec/template/spec/containers/[name=app]/env/[name=DB_PASSWORD]/value"
    rules.write_text(rules.read_text() + (accepted % ("Deployment", variable))[len("rules:\n") :])
    result = cluster.safeapply(*AUDIT, "deploy,cm", "--rules", rules, "-o", "json")
    assert (json.loads(result.stdout)["accepted"], json.loads(result.stdout)["findings"]) == (2, [])


def test_the_guard_is_no_finding(cluster):
    policies = cluster.safeapply("guard", "--strip").stdout
    assert "found no credentials" in cluster.safeapply(*AUDIT, "-f", "-", stdin=policies).stdout


def test_a_selection_includes_all_that_a_custom_resource_owns_and_nothing_else(cluster):
    cluster.safeapply(crd(cluster.group), widget(cluster.group))
    made = cluster.create(owned_by(cluster.get(widget(cluster.group)), deployment()))
    cluster.create(owned_by(made, pod("ours", env={"DB_PASSWORD": canary()})))
    cluster.create(pod("other", env={"DB_PASSWORD": canary()}))
    (found,) = findings(cluster, f"widgets.{cluster.group}/w")
    assert (found["kind"], found["places"][0]["name"]) == ("Widget", "ours")


def test_owned_objects_that_may_not_be_listed_are_a_gap(cluster):
    user = as_user_who_may(cluster, ["get"], "pods")
    cluster.create(pod("web"))
    assert "cannot read configmaps, pods" in cluster.safeapply(*AUDIT, "pod/web", user).stderr
    cluster.safeapply(*AUDIT, "pod/web", user, "--strict", code=2)


@needs_kubernetes(28, "SelfSubjectReview")
def test_the_json_says_when_where_and_as_whom(cluster):
    before, viewer = time.strftime("%FT%TZ", time.gmtime()), as_viewer(cluster)
    report = json.loads(cluster.safeapply("audit", "-ojson", "-la=b", viewer).stdout)
    assert before <= report["time"] <= time.strftime("%FT%TZ", time.gmtime())
    assert report["server"] in cluster.kubeconfig.read_text()
    assert report["user"] == {"name": "viewer", "groups": ["system:authenticated"]}
    assert report["version"] in cluster.safeapply("version").stdout
    assert (report["selector"], report["selection"]) == ("a=b", [])
    assert cluster.namespace in report["scope"]
    assert "secrets" in [each["what"] for each in report["unreadable"]]


def test_readable_answers_what_a_role_can_read(cluster):
    def audit(user, *args, code):
        return cluster.safeapply("audit", "--readable", "--strict", user, *args, code=code)

    cluster.create(secret(stringData={"a": canary()}))
    viewer = as_viewer(cluster)
    cluster.create(config_map())
    # The binding lets it get its own Namespace, but no rule for the whole cluster does.
    report = json.loads(audit(viewer, "-ojson", code=0).stdout)
    assert report["complete"] and {"secrets", "namespaces"} <= set(report["forbidden"])
    cluster.create(with_password())
    assert "; the role can't read " in audit(viewer, code=1).stdout

    everywhere = as_viewer(cluster, everywhere=True)
    cluster.kubectl("label", "cm/settings", f"test={cluster.namespace}")
    audit(everywhere, "-A", f"-ltest={cluster.namespace}", code=0)
    by_name = {
        "apiGroups": [""],
        "resources": ["secrets"],
        "verbs": ["get"],
        "resourceNames": ["db"],
    }
    cluster.create(role("db", [by_name]))
    cluster.kubectl("create", "rolebinding", "db", "--role=db", f"--user={cluster.namespace}")
    eventually(
        lambda: (
            "yes"
            in cluster.kubectl("auth", "can-i", "get", "secret/db", everywhere, code=None).stdout
        )
    )
    assert (
        "secrets: you may read some of them"
        in audit(everywhere, "-A", f"-ltest={cluster.namespace}", code=2).stderr
    )

    listed = json.loads(
        audit(as_user_who_may(cluster, ["list"], "secrets"), "-ojson", code=1).stdout
    )
    assert [(f["name"], f["next"]) for f in listed["findings"]] == [("db", ["restrict"])]
    audit("--as=nobody", code=2)


def test_a_moved_config_map_is_to_be_deleted_only_if_all_its_readers_were_read(cluster):
    cluster.create(config_map("cfg", data={"MODE": "fast", "DSN": "copper-falcon-33"}))
    named = cluster.get(config_map("cfg"))["data"], {"kubectl-safeapply/sensitive": "/data/DSN"}
    cluster.safeapply(config_map("cfg", data=named[0], annotations=named[1]), reader(), MOVE)
    found = findings(cluster, as_viewer(cluster))
    assert [(f["name"], f["next"]) for f in found] == [("cfg", ["delete"])]
    assert [f["next"] for f in findings(cluster, "cm,deploy")] == [["move"]]


def test_a_secret_that_a_workload_owns_is_audited_with_it(cluster):
    cluster.leaves_leak_on_purpose = True
    cluster.kubectl(
        "apply", owned_by(cluster.create(deployment()), secret(stringData={"a": canary()}))
    )
    assert findings(cluster, "deploy/web")[0]["places"][0]["kind"] == "Secret"
    findings(cluster, "deploy/web", "--strict", as_viewer(cluster), code=0)
