"""The Roles and the workflow's commands in the CI guide."""

import re
import shutil

import yaml

from harness.builders import config_map, deployment, reading, secret, service
from harness.canaries import canary
from harness.places import DOCS
from harness.rights import as_user_with


def test_the_roles_and_commands_of_the_guide_work_and_the_apply_needs_each_verb(busy_cluster):
    cluster = busy_cluster
    page = (DOCS / "guides/ci.md").read_text()
    planning, applying, pipeline = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", page, re.S))
    plan_command, apply_command = (
        step["run"]
        for each in pipeline["jobs"].values()
        for step in each["steps"]
        if step.get("run", "").startswith("kubectl")
    )

    def run(command, role, lacking=None):
        rules = [
            rule | {"verbs": [v for v in rule["verbs"] if v != lacking]} for rule in role["rules"]
        ]
        rules = [rule for rule in rules if rule["verbs"]]
        user = as_user_with(cluster, rules, f"{role['metadata']['name']}-{lacking}".lower())
        command = command.replace("--prune", f"--prune {user}")
        return cluster.run(["sh", "-c", command], code=None)

    def next_release():
        """It takes a create, a patch and a delete."""
        name, changed = f"only-{canary()[6:]}", secret(stringData={"a": canary()})
        if (cluster.folder / "manifests").exists():
            shutil.copytree(
                cluster.folder / "manifests", cluster.folder / "base/manifests", dirs_exist_ok=True
            )
        web = deployment(container=reading())
        cluster.file("manifests/all.yaml", config_map(name), secret(name), changed, service(), web)

    next_release()
    assert run(apply_command, applying).returncode == 0
    next_release()
    assert run(plan_command, planning).returncode == 0
    whole = (
        "2 to create, 1 to change, 0 to recreate, 2 to prune, 1 to restart; 1 unchanged. 3 objects"
    )
    assert whole in (cluster.folder / "plan.md").read_text()
    for verb in applying["rules"][0]["verbs"]:
        next_release()
        assert "Forbidden" in run(apply_command, applying, verb).stderr, verb
    applying["metadata"]["name"] = "again"
    last = run(apply_command, applying)
    assert " pruned" in last.stdout and "may not list" not in last.stderr
