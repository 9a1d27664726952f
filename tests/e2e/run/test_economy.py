"""What makes an apply fast, shown by the requests that it sends and the modules that it loads."""

import re

import pytest

from harness.builders import deployment, secret, service
from harness.canaries import canary
from harness.faulty_relay import through_relay
from harness.processes import on_terminal
from support.cluster.relay import delaying_relay


def requests(cluster, *args):
    stderr = cluster.safeapply(*args, "-v=6").stderr
    return [line.split("?")[0].removesuffix(" ").split(" ")[:2] for line in stderr.splitlines()]


def secrets(count, prefix="s"):
    return [secret(f"{prefix}{number}", stringData={"key": canary()}) for number in range(count)]


def test_an_unchanged_object_takes_one_request_and_no_schema(cluster):
    objects = [*secrets(1), deployment(env={"API_TOKEN": canary()}), service()]
    cluster.safeapply(*objects)
    assert sorted(requests(cluster, *objects)) == sorted(["GET", cluster.path(o)] for o in objects)


def test_the_start_imports_nothing_heavy(cluster):
    stderr = cluster.safeapply(*secrets(1), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = set(re.findall(r"\| +(\w+)$", stderr, re.M))
    assert "urllib3" in imported
    assert imported.isdisjoint({"cryptography", "jsonschema", "kubernetes", "tqdm"})


def test_a_list_is_used_only_where_the_input_names_a_good_share(cluster):
    few, others = secrets(16), secrets(40, "other")
    cluster.safeapply(*few, *others)
    listed = []

    def note(request, forward):
        reply = forward()
        listed.append(reply.body.count(b'"data":'))
        return reply

    with through_relay(cluster, note):
        assert len(requests(cluster, *others)) <= 3  # discovery, a count, and the list
        listed.clear()
        cluster.safeapply(*few)
    assert sum(listed) == len(few)


@pytest.mark.parametrize("damage", ["cut", "swapped", "unwritable"])
def test_a_damaged_cache_is_harmless(cluster, damage):
    cache = cluster.home / "cache"

    def update():
        app = deployment(env={"API_TOKEN": canary()})
        sent = requests(cluster, app, f"--cache-dir={cache}")
        assert (
            cluster.get(app)["spec"]["template"]["spec"]["containers"][0]["env"]
            == (app["spec"]["template"]["spec"]["containers"][0]["env"])
        )
        return ["GET", "/openapi/v3/apis/apps/v1"] in sent

    assert (update(), update()) == (True, False)
    discovery, schema = files = sorted(
        (cache / "safeapply").iterdir(), key=lambda p: p.stat().st_size
    )
    if damage == "cut":
        for path in files:
            path.write_bytes(path.read_bytes()[:200])
    elif damage == "swapped":
        schema.write_bytes(discovery.read_bytes())
    else:
        cache = schema  # a file in place of the folder stops even root
    assert update() is True


def test_a_long_run_shows_progress_on_a_terminal_only(cluster):
    path = cluster.file("many.yaml", *secrets(12))
    with delaying_relay(cluster.plane.port, 0.05) as port:
        args = ["-f", path, "--concurrency=1", f"--server=https://127.0.0.1:{port}"]
        assert re.search(r"applying: .*/12", on_terminal(cluster, *args))
        assert cluster.safeapply(*args).stderr == ""
