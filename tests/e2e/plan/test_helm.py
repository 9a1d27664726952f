"""Objects that Helm has installed, and its hooks. The manual's guide runs the real Helm."""

import pytest

from harness.builders import config_map, deployment, job, namespace, secret
from harness.canaries import canary
from harness.cluster import BOTH_MODES
from harness.moving import ALL_OF_CFG, MOVE, OF_CFG, SET, variables_of

RELEASE = "meta.helm.sh/release-name"


def hook(events):
    return {"annotations": {"helm.sh/hook": events}}


def install(cluster, *objects):
    for obj in objects:
        meta = obj["metadata"] | {"annotations": {RELEASE: "shop"}}
        cluster.create(obj | {"metadata": meta}, manager="helm")


@pytest.mark.parametrize("flags", [[], [MOVE]], ids=str)
def test_an_install_job_runs_only_if_nothing_of_the_release_exists(cluster, flags):
    seed = job("seed", env={"DB_PASSWORD": canary()}, **hook("post-install,pre-delete"))
    token = secret(stringData={"a": canary()}, **hook("pre-install"))
    cluster.create(token)
    objects = [namespace(cluster.namespace), token, config_map(), seed]
    assert "job.batch/seed created" in cluster.safeapply(*objects, *flags, *SET).stdout
    objects[-1] = job("seed", env={"DB_PASSWORD": canary()}, **hook("post-install"))
    again = cluster.safeapply(
        *objects, *flags, *SET, "--force", "--wait-ready", "--timeout=1s", code=1
    )
    assert set(again.stdout.split()[1::2]) == {"unchanged"} and "seed: is not ready" in again.stderr

    cluster.kubectl("delete", "job/seed")
    said = cluster.safeapply(*objects, *flags, *SET).stderr
    assert "job.batch/seed: is skipped, as it is only an install hook" in said
    assert "configmap/settings is there already" in said and not cluster.get(seed)
    upgrade = job("seed", **hook("post-install,post-upgrade"))
    assert "seed created" in cluster.safeapply(config_map(), upgrade).stdout


@BOTH_MODES
def test_another_install_hook_is_created_if_absent_and_otherwise_left(cluster, mode):
    cluster.create(config_map())
    first = secret(stringData={"a": canary()}, **hook("pre-install"))
    cluster.safeapply(config_map(), first, mode, *SET)
    again = secret(stringData={"a": canary()}, **hook("pre-install"))
    assert cluster.safeapply("diff", config_map(), again, mode, *SET).stdout == ""
    cluster.safeapply(config_map(), again, mode, *SET)
    assert cluster.secret_data() == first["stringData"]


@pytest.mark.parametrize("flags", [[], [MOVE]], ids=str)
def test_helms_credentials_change_only_on_purpose_wherever_they_are(cluster, flags):
    def chart(in_file, in_env, mode="fast"):
        file = {"app.ini": f"mode = {mode}\npassword = {in_file}\n"}
        env = {"MODE": mode, "API_TOKEN": in_env} if in_env else {"MODE": mode}
        return config_map("cfg", data=file), deployment(env=env, container=ALL_OF_CFG)

    in_file, in_env = canary(), canary()
    install(cluster, *chart(in_file, in_env))
    for mode in ("fast", "slow"):
        writes = len(cluster.writes())
        for name, changed in (
            ("configmap/cfg", (canary(), in_env)),
            ("deployment.apps/web", (in_file, canary())),
        ):
            said = cluster.safeapply(*chart(*changed), *flags, code=1).stderr
            assert "Helm installed it" in said and f"pass --rotate={name}" in said
        assert len(cluster.writes()) == writes
        cluster.safeapply(*chart(in_file, in_env, mode), *flags)

    in_file, in_env = canary(), canary()
    cluster.safeapply(
        *chart(in_file, in_env), *flags, "--rotate=configmap/cfg", "--rotate=deploy/web"
    )
    assert variables_of(cluster, deployment())["API_TOKEN"] == in_env
    cluster.safeapply(*chart(in_file, None), *flags)
    cluster.kubectl("annotate", f"secret/{OF_CFG}" if flags else "configmap/cfg", f"{RELEASE}-")
    cluster.safeapply(*chart(canary(), None), *flags)
