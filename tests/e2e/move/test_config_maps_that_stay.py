"""ConfigMaps that must stay, for a reader that can't be switched to a Secret."""

import pytest

from harness.builders import crd, cron_job, job, pod, role, widget
from harness.containers import containers_of
from harness.moving import (
    ALL_OF_CFG,
    BACK,
    MOVE,
    OF_CFG,
    SET,
    assert_moved_and_settled,
    cfg,
    listed,
    live_containers,
    names_of_secrets,
    reader,
    variables_of,
)
from harness.rights import as_user_with


def _custom_resource(cluster):
    cluster.create(crd(cluster.group))
    cluster.create(widget(cluster.group, spec={"jobTargetRef": job(container=ALL_OF_CFG)["spec"]}))


def _sidecar(cluster):
    pod_spec = {"containers": [{"name": "side", "image": "side:1", **ALL_OF_CFG}]}
    cluster.patch(reader(), {"spec": {"template": {"spec": pod_spec}}}, kind="strategic-merge")


_RULE = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["cfg"], "verbs": ["get"]}
_IN_THE_CLUSTER = {
    "widget": _custom_resource,
    "role": lambda cluster: cluster.create(role("r", [_RULE])),
    "cronjob": lambda cluster: cluster.create(cron_job(container=ALL_OF_CFG)),
    "deployment.apps/web": _sidecar,
    "deployment": lambda c: c.kubectl("set", "env", "deploy/web", "--from=cm/cfg", "--prefix=A_"),
    "a controller": lambda c: c.patch(cfg(), {"metadata": {"labels": {"mirror": "true"}}}),
    "another writer": lambda cluster: cluster.patch(cfg(), {"data": {"theirs": "x"}}),
}


@pytest.mark.parametrize("who", _IN_THE_CLUSTER)
def test_a_config_map_stays_for_what_only_the_cluster_shows(cluster, who):
    cluster.safeapply(cfg(), reader())
    _IN_THE_CLUSTER[who](cluster)
    config = cfg()
    assert (
        f"is not moved, as {who}"
        in cluster.safeapply(config, reader(), f"{MOVE}=strict", code=1).stderr
    )
    cluster.safeapply(config, reader(), MOVE)
    assert cluster.get(config)["data"].items() >= config["data"].items()
    assert names_of_secrets(cluster) == []


def test_a_config_map_stays_for_a_job_that_has_not_finished_or_if_no_reader_can_be_seen(cluster):
    resources = ["configmaps", "secrets", "deployments"]
    user = as_user_with(cluster, [{"apiGroups": ["*"], "resources": resources, "verbs": ["*"]}])
    assert (
        "its other readers can't be listed" in cluster.safeapply(cfg(), reader(), MOVE, user).stderr
    )
    cluster.safeapply(job(container=ALL_OF_CFG))
    said = cluster.safeapply(cfg(), reader(), job(container=ALL_OF_CFG), MOVE, "--force").stderr
    assert "as job.batch/migrate names the ConfigMap" in said and names_of_secrets(cluster) == []


def test_a_reader_that_turns_up_later_gets_the_config_map_and_the_others_keep_the_secret(cluster):
    cluster.safeapply(cfg(), reader(), MOVE)
    cluster.create(reader("theirs"))
    assert "deployment.apps/web unchanged" in cluster.safeapply(cfg(), reader(), MOVE).stdout
    assert variables_of(cluster, reader("theirs")) == variables_of(cluster, reader())


def test_a_label_that_all_manifests_have_dropped_is_no_mark_on_the_old_config_map(cluster):
    cluster.safeapply(cfg(labels={"team": "a"}), reader(labels={"team": "a"}))
    for _ in range(2):
        assert "configmap/cfg" not in cluster.safeapply(cfg(), reader(), f"{MOVE}=strict").stdout


def test_a_reader_that_the_run_prunes_does_not_count(cluster):
    cluster.safeapply(cfg(), reader("old"), *SET)
    assert (
        "configmap/cfg pruned" in cluster.safeapply(cfg(), reader(), f"{MOVE}=strict", *SET).stdout
    )
    cluster.safeapply(cfg(), reader("new"), BACK, *SET)
    assert f"{OF_CFG} pruned" in cluster.safeapply(cfg(), reader("new"), *SET).stdout


def test_pods_that_no_rollout_replaces_still_get_new_data(busy_cluster):
    cluster, config = busy_cluster, cfg()
    held = reader(kind="StatefulSet", spec={"updateStrategy": {"type": "OnDelete"}})
    cluster.safeapply(config, held, *SET, "--wait-ready")
    cluster.safeapply(config, held, f"{MOVE}=strict", *SET)
    assert_moved_and_settled(cluster, [config, held], *SET)
    config = cfg()
    assert (
        "old pods of statefulset.apps/web still read"
        in cluster.safeapply(config, held, MOVE, *SET).stderr
    )
    assert list(live_containers(cluster, listed(cluster, pod())).values()) == list(
        containers_of([config, held]).values()
    )
    cluster.kubectl("delete", "pod", "web-0")
    assert (
        "configmap/cfg pruned" in cluster.safeapply(config, held, MOVE, *SET, "--wait-ready").stdout
    )
