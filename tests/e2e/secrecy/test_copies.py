"""A password that any object of a run shows is hidden in all the others."""

import pytest

from harness.builders import config_map, crd, deployment, secret, widget
from harness.canaries import canary
from harness.faulty_relay import Reply, through_relay

PRUNE = ("--applyset=shop", "--prune")
# Words that no rule takes for a credential, unless some other object says that they are one.
OLD, NEW = "copper-falcon-33", "silver-heron-71"


def wave(number):
    return {"kubectl-safeapply/wave": str(number)}


def script(password):
    return config_map(data={"start": f"run --login app {password}"})


def db(**fields):
    return secret(stringData={"password": canary()}, **fields)


@pytest.mark.parametrize("number", [-1, 0, 1])
@pytest.mark.parametrize("flags", [[], ["--read-only"]])
def test_an_old_password_is_hidden_whichever_wave_its_holder_is_in(cluster, number, flags):
    def app(password):
        return deployment(env={"DB_PASSWORD": password}, annotations=wave(number))

    cluster.kubectl("apply", script(OLD), app(OLD))
    cluster.leaves_leak_on_purpose = True
    shown = cluster.safeapply("diff", script(NEW), app(NEW), db(), *flags, code=1).stdout
    assert "-  start: run --login app <redacted> (before)" in shown
    assert OLD not in shown and NEW not in shown


@pytest.mark.parametrize("flags", [[], ["--read-only"]])
def test_an_old_password_is_hidden_when_its_secret_is_pruned(cluster, flags):
    def holder(name, password):
        return secret(name, stringData={"password": password, "token": canary()})

    cluster.kubectl("apply", script(OLD), holder("db-1", OLD))
    cluster.leaves_leak_on_purpose = True
    objects = [script(NEW), holder("db-2", NEW)]
    shown = cluster.safeapply("diff", *objects, "--prune", *flags, code=1).stdout
    assert "-  name: db-1" in shown and "-  start: run --login app <redacted> (before)" in shown
    assert OLD not in shown and NEW not in shown


def test_a_pruned_secrets_password_reaches_no_record(cluster):
    cluster.safeapply(secret(stringData={"password": OLD, "token": canary()}), *PRUNE)
    result = cluster.safeapply(script(OLD), *PRUNE, "-oyaml")
    assert "secret/db pruned" in result.stderr
    assert OLD not in result.stdout + cluster.record_text(script(OLD))


def test_a_value_that_another_writer_has_added_to_an_unchanged_object_is_hidden(cluster):
    unchanged = secret()
    cluster.safeapply(unchanged, script(OLD))
    cluster.patch(unchanged, {"stringData": {"admin-password": OLD, "token": canary()}})
    shown = cluster.safeapply("diff", unchanged, script("$(PASSWORD)"), code=1).stdout
    assert "-  start: run --login app <redacted>" in shown and OLD not in shown


def test_an_old_password_that_only_kubectls_record_still_has_is_hidden(cluster):
    cluster.kubectl("apply", script(OLD), secret(stringData={"password": OLD}))
    cluster.patch(secret(), {"stringData": {"password": canary()}})
    cluster.leaves_leak_on_purpose = True
    shown = cluster.safeapply("diff", db(), script("$(PASSWORD)"), code=1).stdout
    assert "-  start: run --login app <redacted>" in shown and OLD not in shown


def test_a_script_with_a_copy_of_a_password_is_compared_line_by_line(cluster):
    def steps(last):
        return config_map(data={"run.sh": f"set -e\nlogin app {OLD}\n{last}\n"})

    holder = secret(stringData={"password": OLD, "token": canary()})
    cluster.safeapply(steps("migrate"), holder)
    lines = cluster.safeapply("diff", steps("drop"), holder, code=1).stdout.splitlines()
    assert [line for line in lines[3:] if line[0] in "+-"] == ["-    migrate", "+    drop"]


def test_an_old_password_is_hidden_when_its_resource_moves_to_a_new_version(cluster):
    definition = crd(cluster.group)
    cluster.safeapply(definition, widget(cluster.group, spec={"password": OLD}))
    versions = definition["spec"]["versions"]
    versions.append(versions[0] | {"name": "v2", "storage": False})
    moved = widget(cluster.group, spec={"password": canary()}) | {
        "apiVersion": f"{cluster.group}/v2"
    }
    shown = cluster.safeapply(definition, moved, script(OLD), "-oyaml").stdout
    assert OLD not in shown + cluster.record_text(script(OLD))


@pytest.mark.parametrize("mishap", ["its first read is refused", "it changes before its write"])
def test_a_password_that_is_read_late_is_hidden_in_every_record(cluster, mishap):
    cluster.safeapply(db())
    due = [mishap]

    def intercept(request, forward):
        method = "GET" if mishap == "its first read is refused" else "PATCH"
        if due and request.method == method and "/secrets/db" in request.path:
            due.pop()
            cluster.patch(secret(), {"stringData": {"password": OLD}})
            if method == "GET":
                return Reply(403)
        return forward()

    later = config_map("later", data=script(OLD)["data"], annotations=wave(1))
    with through_relay(cluster, intercept):
        shown = cluster.safeapply(script(OLD), db(), later, "-oyaml").stdout
    assert not due
    assert OLD not in shown + cluster.record_text(later) + cluster.record_text(script(OLD))


@pytest.mark.parametrize("may_patch_the_copy", [True, False])
def test_a_copy_is_stripped_before_its_late_read_password_is_replaced(cluster, may_patch_the_copy):
    """Once the Secret has its new password, no run can recognize the old one."""
    cluster.safeapply(secret(stringData={"password": OLD, "a": canary()}))
    first, records = config_map(data=script(OLD)["data"], annotations=wave(-1)), []

    def intercept(request, forward):
        if "/secrets/db" in request.path and not cluster.get(first):
            return Reply(403)
        if request.method == "PATCH" and "/secrets/db" in request.path:
            records.append(cluster.record_text(first))
        elif request.method == "PATCH" and not may_patch_the_copy:
            return Reply(403)
        return forward()

    with through_relay(cluster, intercept):
        done = cluster.safeapply(first, db(), "--preflight=false", code=int(not may_patch_the_copy))
    if not may_patch_the_copy:
        assert "its record repeats a credential in data.start" in done.stderr
        assert cluster.secret_data()["password"] == OLD
        cluster.safeapply(first, db())
        records.append(cluster.record_text(first))
    assert len(records) == 1 and OLD not in records[0]


def test_late_reads_leave_a_record_that_another_run_has_written_since(cluster):
    def secrets(first, second):
        later = secret("later", stringData={"password": second}, annotations=wave(1))
        return secret(stringData={"password": first}), later

    cluster.safeapply(*secrets(OLD, canary()))
    ours = config_map(data=script(OLD)["data"], annotations=wave(-1))
    theirs = [config_map(data={"theirs": "1"}, annotations=wave(-1))]

    def intercept(request, forward):
        if "/secrets" in request.path and not cluster.get(ours):
            return Reply(403)
        if "/secrets" in request.path and theirs:
            cluster.safeapply(theirs.pop(), "--rotate=configmap/settings")
        return forward()

    with through_relay(cluster, intercept):
        cluster.safeapply(ours, *secrets(canary(), canary()), "--preflight=false")
    assert not theirs and "theirs" in cluster.record_text(ours)


@pytest.mark.parametrize("value", [OLD, "swordfish", "4711", "two plain words"])
@pytest.mark.parametrize("file", ["{}", "A=1\nDSN='{}'\n"])
def test_a_value_that_leaves_an_object_for_a_secret_is_hidden(cluster, value, file):
    old = [config_map(data={"DSN": value, "MODE": "a"}), config_map("b", data={"a": f"x={value}"})]
    cluster.safeapply(*old, *PRUNE)
    new = [
        config_map(data={"MODE": "b"}),
        secret(stringData={"DSN": file.format(value), "a": canary()}),
    ]
    shown = cluster.safeapply("diff", *new, *PRUNE, code=1).stdout
    assert {"-  DSN: <redacted>", "-  MODE: a", "-  a: x=<redacted>"} <= set(shown.splitlines())


def test_a_field_that_held_a_copy_stays_hidden_in_a_run_without_the_original(cluster):
    cluster.safeapply(script(OLD), secret(stringData={"password": OLD, "a": canary()}))
    assert NEW not in cluster.safeapply("diff", script(NEW), code=1).stdout
    cluster.safeapply(script(NEW))
    assert NEW not in cluster.record_text(script(NEW))
