import json

import pytest

from harness.builders import config_map, deployment, job, secret
from harness.canaries import canary
from harness.processes import on_terminal

LABELS = {"app": "shop"}
TOTALS = "Plan: 1 to create, 2 to change, 1 to recreate, 1 to prune; 1 unchanged."


@pytest.fixture
def upgrade(cluster):
    """The arguments of a diff that has one of everything."""

    def release(version, *more):
        return [
            deployment(container={"image": f"app:{version}"}, labels=LABELS),
            job(container={"image": f"app:{version}"}, labels=LABELS),
            secret(stringData={"password": canary()}, labels=LABELS),
            config_map("same", labels=LABELS),
            *more,
        ]

    cluster.safeapply(*release(1, config_map("old", labels=LABELS)))
    path = cluster.file("new.yaml", *release(2, config_map("new", labels=LABELS)))
    return ["diff", "-f", path, "--prune", "-l", "app=shop", "--force"]


def test_a_summary_has_a_line_for_each_change_and_the_totals(cluster, upgrade):
    assert cluster.safeapply(*upgrade, "-o", "summary", code=1).stdout.splitlines() == [
        "+ create    configmap/new",
        "~ change    deployment.apps/web  (spec.template.spec.containers[name=app].image)",
        "~ change    secret/db  (data.password)",
        "! recreate  job.batch/migrate  (DELETED and created again)",
        "- prune     configmap/old  (DELETED)",
        TOTALS,
    ]
    assert "Plan:" not in cluster.safeapply(*upgrade, code=1).stdout
    *_, deletion, last = on_terminal(cluster, *upgrade).splitlines()
    assert (deletion, last) == ("\x1b[1;31m- prune     configmap/old  (DELETED)\x1b[0m", TOTALS)


def test_json_and_markdown_hold_the_masked_diff(cluster, upgrade):
    report = json.loads(cluster.safeapply(*upgrade, "--read-only", "-o", "json", code=1).stdout)
    assert (report["succeeded"], report["dryRun"]) == (True, "client")
    diffs = "".join(each["diff"] for each in report["objects"])
    assert diffs == cluster.safeapply(*upgrade, "--read-only", code=1).stdout
    comment = cluster.safeapply(*upgrade, "-o", "markdown", code=1).stdout
    assert comment.startswith(f"**{TOTALS}**")
    assert comment.count("<details>") == 5 and "+  password: <redacted> (after)" in comment


@pytest.mark.parametrize("output", [[], ["-o", "summary"], ["-o", "markdown"], ["-o", "json"]])
def test_empty_input_with_prune_is_an_error_in_every_format(cluster, output):
    result = cluster.safeapply("diff", "-f", "-", "--prune", "-l", "a=b", *output, code=2)
    assert "no objects" in result.stderr
    assert result.stdout == "" or "no objects" in result.stdout or "The run failed" in result.stdout
    cluster.safeapply("diff", "-f", "-", *output)
