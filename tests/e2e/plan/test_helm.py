"""Objects that Helm has installed, and its hooks. The manual's guide runs the real Helm."""

import pytest

from harness.builders import config_map, deployment, job, namespace, secret
from harness.canaries import canary
from harness.cluster import BOTH_MODES
from harness.moving import ALL_OF_CFG, BACK, MOVE, OF_CFG, SET, cfg, reader, variables_of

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
        env = {"MODE": mode} | (
            {"API_TOKEN": in_env, "DB": f"mysql://a:{in_env}@db"} if in_env else {}
        )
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


def test_a_selector_does_not_hide_the_release_from_an_install_job(cluster):
    cluster.create(config_map())
    seed = job("seed", labels={"a": "b"}, **hook("post-install"))
    plan = cluster.safeapply("diff", config_map(), seed, "-l", "a=b", "-osummary")
    assert plan.stdout.startswith("= skipped   job.batch/seed  (it is only an install hook")
    assert "seed created" in cluster.safeapply(seed).stdout


def test_the_refusal_outlasts_a_recreation_a_rename_a_move_and_the_apply_of_a_hook(cluster):
    def chart(password, **options):
        return deployment(env={"DB_PASSWORD": password}, **options)

    password, config = canary(), cfg()
    token = secret(stringData={"a": canary()}, **hook("pre-install,pre-upgrade"))
    install(cluster, chart(password), config, reader("api"))
    cluster.create(token, manager="helm")
    relabelled = chart(password, spec={"selector": {"matchLabels": {"a": "b"}}})
    relabelled["spec"]["template"]["metadata"]["labels"] = {"a": "b"}
    cluster.safeapply(relabelled, token, "--force")
    cluster.safeapply(config, reader("api"), MOVE)
    cluster.kubectl("delete", "configmap/cfg")
    cluster.safeapply(config, reader("api"), BACK)
    cluster.safeapply(config)
    changed = [
        chart(canary(), container={"name": "main"}),
        cfg(),
        token | {"stringData": {"a": canary()}},
    ]
    assert "3 objects have such a fault" in cluster.safeapply(*changed, code=1).stderr


def test_rotate_updates_an_install_hook_and_says_if_it_names_nothing(cluster):
    for _ in range(2):
        token = secret(stringData={"a": canary()}, **hook("pre-install"))
        said = cluster.safeapply(token, "--rotate=secret/db", "--rotate=secret/bd").stderr
    assert cluster.secret_data() == token["stringData"]
    assert said == "Warning: --rotate=secret/bd names no object of the input\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            {"DB_PASSWORD": "§", "DB": "mysql://a:§@db"},
            {"DB_PASSWORD": "§", "DB": "mysql://a:x1@db"},
        ),
        ({"DB": "postgres://a:postgres@db"}, {"DB": "postgres://a:§@db"}),
        ({"DB_PASSWORD": "§"}, {}),
    ],
    ids=["one of two copies", "a common word", "into a Secret"],
)
def test_the_refusal_goes_by_each_field(cluster, old, new):
    def chart(env):
        obj = deployment(env={name: value.replace("§", password) for name, value in env.items()})
        if not env:
            source = {"secretKeyRef": {"name": "db", "key": "a"}}
            obj = deployment(container={"env": [{"name": "DB_PASSWORD", "valueFrom": source}]})
        return obj

    password = canary()
    install(cluster, chart(old))
    cluster.safeapply(chart(old))
    assert "Helm installed it" in cluster.safeapply(chart(new), code=1).stderr


def test_a_blank_is_refused_until_helms_annotation_is_removed(cluster):
    install(cluster, config_map(data={"DB_PASSWORD": canary()}))
    text = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {DB_PASSWORD: }}"
    assert "Helm installed it" in cluster.safeapply("-f", "-", stdin=text, code=1).stderr
    cluster.kubectl("annotate", "configmap/settings", f"{RELEASE}-")
    cluster.safeapply(config_map(data={"DB_PASSWORD": canary()}))


def test_a_moved_install_hook_keeps_its_value_there_and_back(cluster):
    def chart():
        return cfg(**hook("pre-install")), reader()

    cluster.create(chart()[0], manager="helm")
    rotated = chart()
    cluster.safeapply(*rotated, MOVE, *SET, "--rotate=cm/cfg")
    assert cluster.safeapply(*chart(), MOVE, *SET).stdout.count(f"{OF_CFG} unchanged") == 1
    cluster.kubectl("delete", "configmap/cfg", "--ignore-not-found")
    cluster.safeapply(*chart(), BACK, *SET)
    assert cluster.get(cfg())["data"] == rotated[0]["data"]
