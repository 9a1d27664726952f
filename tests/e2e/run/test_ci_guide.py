"""The Roles and the workflow's commands in the CI guide."""

import re
import shutil

import yaml

from harness.builders import config_map, secret, service
from harness.canaries import assert_no_canary, canary
from harness.places import DOCS
from harness.rights import as_user_with
from support.cluster.programs import companion_programs


def test_the_roles_and_commands_of_the_guide_work_and_the_apply_needs_each_verb(busy_cluster):
    cluster = busy_cluster
    page = (DOCS / "guides/ci.md").read_text()
    blocks = re.findall(r"```yaml\n(.*?)```", page, re.S)
    planning, applying, pipeline = yaml.safe_load_all("---\n".join(blocks))
    plan_step, apply_step = (
        step
        for each in pipeline["jobs"].values()
        for step in each["steps"]
        if "kubectl safeapply" in step.get("run", "")
    )
    assert "SOPS" not in str(pipeline | {"jobs": pipeline["jobs"]["plan"]})
    manifests = shutil.copytree(DOCS / "examples/ci/manifests", cluster.folder / "manifests")
    plan, users = cluster.folder / "plan.md", {}

    def shell(script, code=0, **env):
        env["PATH"] = f"{cluster.env['PATH']}:{companion_programs()}"
        return cluster.run(["sh", "-ec", script], code=code, env=env)

    shell("\n".join(re.findall(r"^\$ ((?:age-keygen|sops encrypt) .*)", page, re.M)))
    key = (cluster.folder / "key.txt").read_text()

    def run(step, role, lacking=None):
        rules = [
            rule | {"verbs": [v for v in rule["verbs"] if v != lacking]} for rule in role["rules"]
        ]
        name = f"{role['metadata']['name']}-{lacking}".lower()
        if name not in users:
            users[name] = as_user_with(cluster, [rule for rule in rules if rule["verbs"]], name)
        command = step["run"].replace("--prune", f"--prune {users[name]}")
        env = {"SOPS_AGE_KEY": key} if "SOPS_AGE_KEY" in step["env"] else {}
        result = shell(command, code=1 if lacking else 0, **env)
        assert_no_canary(result.stdout + result.stderr, "the output")
        return result

    def next_release():
        """It takes a create, a patch and a delete."""
        name = f"only-{canary()[6:]}"
        cluster.file("manifests/banner.yaml", config_map(name), secret(name), service())
        change = f"""sops set manifests/db.yaml '["stringData"]["password"]' '"{canary()}"'"""
        shell(change, SOPS_AGE_KEY=key)

    next_release()
    run(plan_step, planning)  # The first pull request has no base.
    assert "to create" in plan.read_text()
    run(apply_step, applying)
    shutil.copytree(manifests, cluster.folder / "base/manifests", dirs_exist_ok=True)
    next_release()
    run(plan_step, planning)
    whole = (
        "2 to create, 1 to change, 0 to recreate, 2 to prune, 1 to restart; 1 unchanged. 3 objects"
    )
    assert whole in plan.read_text()
    assert_no_canary(plan.read_text(), "the plan")
    for verb in applying["rules"][0]["verbs"]:
        next_release()
        refusal = run(apply_step, applying, verb).stderr
        assert "Forbidden" in refusal and f"cannot {verb} resource" in refusal, refusal
    last = run(apply_step, applying)
    assert " pruned" in last.stdout and "may not list" not in last.stderr


def test_the_guides_kubeconfigs_hold_only_their_own_accounts(cluster):
    (script,) = re.findall(r"```sh\n(.*?)```", (DOCS / "guides/ci.md").read_text(), re.S)
    cluster.kubectl("create", "role", "plan", "--verb=list", "--resource=configmaps")
    for _ in ("create", "renew"):
        cluster.run(["sh", "-ec", script.replace("shop", cluster.namespace)])
    assert cluster.plane.tokens["admin"] not in (cluster.folder / "plan.kubeconfig").read_text()
    cluster.kubectl("--kubeconfig=plan.kubeconfig", "get", "configmaps")
    refusal = cluster.kubectl("--kubeconfig=apply.kubeconfig", "get", "configmaps", code=1).stderr
    assert f"system:serviceaccount:{cluster.namespace}:apply" in refusal
