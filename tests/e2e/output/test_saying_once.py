"""Lines that many objects share, and the names in messages."""

import json

from harness.builders import config_map, crd, deployment, job, namespace, secret, widget
from harness.moving import SET


def report_of(cluster):
    return json.loads((cluster.folder / "report.json").read_text())["objects"]


def test_objects_share_a_routine_warning_and_the_report_has_each(cluster):
    objects = [config_map(f"c{at}") for at in range(5)]
    for obj in objects:
        cluster.create(obj)
    assert cluster.safeapply("diff", *objects).stderr.count("each of 5 objects") == 2
    (line,) = cluster.safeapply(*objects, "--report=report.json").stderr.splitlines()
    assert "each of 5 objects (configmap/c0, configmap/c1, configmap/c2 and 2 more): has no" in line
    assert [len(each["warnings"]) for each in report_of(cluster)] == [1] * 5


def test_objects_share_the_note_that_they_cannot_be_judged_or_predicted(cluster):
    widgets = [widget(cluster.group, f"w{at}", spec={"a": 1}) for at in range(4)]
    kind = crd(cluster.group, status_subresource=False)
    result = cluster.safeapply(
        kind, *widgets, "--wait-ready", "--timeout=1s", "--report=report.json"
    )
    (note,) = (line for line in result.stderr.splitlines() if "cannot tell" in line)
    assert "each of 4 objects" in note
    assert all(
        "cannot tell whether it is ready" in each["notes"][0] for each in report_of(cluster)[1:]
    )
    changed = (each | {"spec": {"a": 2}} for each in widgets)
    said = cluster.safeapply("diff", "--read-only", *changed, code=1).stderr
    assert said.count("is not predicted") == 1


def test_each_spared_object_has_a_line_of_its_own(cluster):
    kept = [secret(f"s{at}", annotations={"kubectl-safeapply/keep": "true"}) for at in range(5)]
    cluster.safeapply(*kept, *SET)
    assert cluster.safeapply(config_map(), *SET).stderr.count("is not pruned") == 5


def test_a_set_is_called_by_its_parent_which_may_be_in_any_namespace(cluster):
    other = f"{cluster.namespace}-b"
    cluster.create(namespace(other))
    objects = [config_map(namespace=cluster.namespace), config_map(namespace=other)]
    flags = ("--applyset=configmaps/shop", f"--applyset-namespace={other}")
    cluster.safeapply(*objects, *flags, "--prune")
    assert cluster.get(config_map("shop", namespace=other)) and not cluster.get(config_map("shop"))
    assert "leaves its ApplySet (configmap/shop)" in cluster.safeapply(objects[1]).stderr
    assert cluster.safeapply("delete", *flags).stdout.count(" deleted") == 2
    assert "needs --applyset" in cluster.safeapply(objects[0], flags[1], code=1).stderr


def test_a_fault_in_a_kustomization_names_the_object_and_its_file(cluster):
    cluster.file("base/web.yaml", deployment(spec={"replica": 2}))
    cluster.file("base/kustomization.yaml", {"resources": ["web.yaml"]})
    cluster.file("prod/kustomization.yaml", {"resources": ["../base"], "namePrefix": "eu-"})
    said = cluster.safeapply("-k", "prod", code=1).stderr
    assert said.startswith(
        "error: base/web.yaml (kubectl kustomize prod): deployment.apps/eu-web: "
    )


def test_the_retry_of_a_failed_migration_gives_one_piece_of_advice(busy_cluster):
    failing = {"container": {"image": "failing:1"}, "spec": {"backoffLimit": 0}}
    objects = [job(annotations={"kubectl-safeapply/wave": "-1"}, **failing), config_map()]
    for _ in range(2):
        said = busy_cluster.safeapply(*objects, code=1).stderr
    assert "runs again only if you change or delete it" in said and "run the command" not in said
