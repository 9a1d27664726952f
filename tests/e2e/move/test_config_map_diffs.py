"""What a diff shows and hides of a ConfigMap that has become a Secret."""

import pytest

from harness.builders import config_map, deployment, secret
from harness.canaries import b64, canary
from harness.moving import MOVE, OF_CFG, SET, assert_moved_and_settled, cfg, reader


@pytest.mark.parametrize("flags", [[], ["--read-only"], ["--server-side"]], ids=str)
def test_a_diff_shows_the_lines_of_a_moved_file_and_hides_what_others_have_set(cluster, flags):
    def config(port, **more):
        file = f"port {port}\nrequirepass {password}\n"
        return config_map("cfg", data={"MODE": "fast", "redis.conf": file, "LEVEL": "a", **more})

    password = canary()
    cluster.safeapply(config(6379), reader(), MOVE, *flags[: "--server-side" in flags])
    cluster.patch(secret(OF_CFG), {"data": {"x": b64("8675309 a"), "LEVEL": b64("8675309 b")}})
    flags = [*flags, "--force-conflicts"] if "--server-side" in flags else flags
    lines = cluster.safeapply(
        "diff", config(6380, NEW="shown"), reader(), MOVE, *flags, code=1
    ).stdout
    for line in (
        "-    port 6379",
        "+    port 6380",
        "     requirepass <redacted>",
        "+  NEW: shown",
    ):
        assert f"\n{line}\n" in lines


def test_a_plain_value_of_a_moved_config_map_is_no_credential_elsewhere(cluster):
    client = "3f2504e0-4f89-11d3-9a0c-0305e82c3301"
    objects = [cfg(more={"TENANT": client}), reader(), deployment("api", env={"TENANT": client})]
    cluster.safeapply(*objects, MOVE)
    assert client in cluster.record_text(deployment("api"))
    assert_moved_and_settled(cluster, objects)


def test_a_diff_hides_what_only_a_flag_or_a_rule_reveals(cluster):
    rules = cluster.folder / "rules.yaml"
    rules.write_text("credentials: {names: ['*_NO']}")
    more = {"LICENCE_NO": "8675309 a", "seats": "8675309 b"}
    cluster.safeapply(cfg(more=more), reader(), MOVE, *SET, "--rules", rules)
    for given in ([cfg(), reader()], [config_map("other")]):
        plan = cluster.safeapply(
            "diff", *given, MOVE, *SET, "--sensitive=ConfigMap:/data/seats", code=1
        )
        assert "-  seats: <redacted>" in plan.stdout and "MODE: fast" in plan.stdout


@pytest.mark.parametrize("how", ["kubectl", "kubectl --server-side", "safeapply"])
def test_a_diff_hides_a_value_that_was_applied_to_the_secret_itself(cluster, how):
    cluster.leaves_leak_on_purpose = True
    mode = how.split()[1:]
    cluster.safeapply(cfg(), reader(), MOVE, *mode)
    export = cluster.get(secret(OF_CFG))
    del export["metadata"]["managedFields"]
    export = (secret(OF_CFG) if mode else export) | {"stringData": {"MODE": "8675309 a"}}
    if how == "safeapply":
        cluster.safeapply("diff", export, code=1)
        cluster.safeapply(export)
    else:
        cluster.kubectl("apply", export, *mode, *["--force-conflicts"] * len(mode))
    plan = cluster.safeapply("diff", "--read-only", cfg(), reader(), MOVE, code=1)
    assert "-  MODE: <redacted>" in plan.stdout
