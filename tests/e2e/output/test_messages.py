"""What a user is told about input and results that are easy to misread."""

import subprocess

import pytest

from harness.builders import (
    RECORD,
    config_map,
    crd,
    deployment,
    job,
    manifest,
    namespace,
    pod,
    secret,
    widget,
)
from harness.canaries import b64, canary
from harness.cluster import eventually, needs_kubernetes
from harness.comparing import container
from harness.processes import started
from harness.webhook import webhook
from support.cluster.programs import control_plane_programs

GENERATED = "canarybird"  # an ordinary word, so only knowing it as a value keeps it out


@pytest.mark.parametrize(
    ("say", "shown"),
    [
        (lambda obj: f"weak: {obj['data']['password']}", "weak: <redacted>"),
        (lambda obj: f"it has {len(obj['data']['password'])} bytes", "it has <redacted> bytes"),
    ],
    ids=["base64", "length"],
)
def test_a_webhooks_words_about_a_value_are_redacted(busy_cluster, say, shown):
    def review(obj):
        if obj["metadata"]["name"] == "db":
            return {"warnings": [say(obj)]}
        return {"allowed": False, "status": {"message": say(obj)}}

    busy_cluster.lets_admission_quote = True
    objects = [secret(name, stringData={"password": canary()}) for name in ("db", "denied")]
    with webhook(busy_cluster, "secrets", review):
        warning, error = busy_cluster.safeapply(*objects, code=1).stderr.splitlines()
    assert warning == f"Warning: secret/db: {shown}"
    assert error.endswith(f'admission webhook "test.example.com" denied the request: {shown}')


def test_a_value_that_a_webhook_has_set_is_redacted_in_its_warning(busy_cluster):
    patch = [{"op": "add", "path": "/data/generated", "value": b64(GENERATED)}]
    with webhook(
        busy_cluster, "secrets", lambda _: {"warnings": [f"set to {GENERATED}"], "patch": patch}
    ):
        result = busy_cluster.safeapply(secret(stringData={"password": canary()}))
    assert result.stderr == "Warning: secret/db: set to <redacted>\n"


@needs_kubernetes(30, "ValidatingAdmissionPolicy")
def test_a_policy_says_why_it_refuses(cluster):
    why, group = "every object needs a cost-center label", "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": ["apps"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}}
    spec = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "false", "message": why}],
    }
    cluster.create(manifest(group, "ValidatingAdmissionPolicy", cluster.namespace, spec=spec))
    spec = {"policyName": cluster.namespace, "validationActions": ["Deny"]}
    cluster.create(
        manifest(group, "ValidatingAdmissionPolicyBinding", cluster.namespace, spec=spec)
    )
    app = deployment(env={"DB_PASSWORD": canary()})
    app["spec"]["template"]["metadata"]["annotations"] = {"checksum/secret": "ab" * 32}
    error = eventually(lambda: cluster.safeapply(app, "--dry-run=server", code=None).stderr)
    assert error.endswith(f"denied request: {why}\n")


@pytest.mark.parametrize("mode", ["warn", "enforce"])
def test_pod_security_is_quoted_as_kubectl_quotes_it(cluster, mode):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted"}
    cluster.patch(namespace(cluster.namespace), {"metadata": {"labels": labels}})
    app, flags = pod(env={"DB_PASSWORD": canary()}), ["--dry-run=server"]
    theirs = eventually(lambda: cluster.kubectl("create", app, *flags, code=None).stderr)
    ours = cluster.safeapply(app, *flags, code=None).stderr
    assert ours.partition("PodSecurity")[2] == theirs.partition("PodSecurity")[2] != ""


@pytest.mark.parametrize(
    ("pattern", "value"),
    [
        ("^[A-Za-z0-9]+$", "CANARY1\n"),
        ("^[[:lower:]]+$", "CANARY1"),
        ("^[A-Z0-9]+$", "CANARYé"),
        ("^([a-z0-9]+-?)+$", "a" * 40 + "_CANARY"),
    ],
)
def test_a_pattern_is_checked_here_as_the_server_would(cluster, pattern, value):
    schema = {"type": "object", "properties": {"word": {"type": "string", "pattern": pattern}}}
    wrong = widget(cluster.group, spec={"word": value})
    result = cluster.safeapply(
        crd(cluster.group, schema), wrong, "--sensitive=widget:/spec/word", code=1
    )
    assert f"spec.word must match {pattern}" in result.stderr


def test_a_replayed_record_is_reported_as_drift(cluster):
    replayed = [secret(stringData={"password": "<redacted>"}), deployment(env={"A": "<redacted>"})]
    cluster.kubectl("apply", *replayed)
    cluster.create(secret("plain", stringData={"a": canary(), "b": "<redacted>"}))
    result = cluster.safeapply("drift", "secrets,deploy", code=1)
    assert [line.split()[1:4] for line in result.stdout.splitlines()[1:4]] == [
        ["secret/db", "data.password", "redacted"],
        ["secret/plain", "data.b", "redacted"],
        [
            "deployment.apps/web",
            "spec.template.spec.containers[name=app].env[name=A].value",
            "redacted",
        ],
    ]
    assert "3 drifted, 0 in sync." in result.stdout


def test_adoption_gets_a_warning_that_names_each_namespace(cluster):
    other = cluster.create(namespace(f"{cluster.namespace}-b"))["metadata"]["name"]
    twins = [
        secret(namespace=each, stringData={"a": canary()}) for each in (cluster.namespace, other)
    ]
    for each in twins:
        cluster.create(each)
    names = ", ".join(f"secret/db in namespace {each}" for each in (cluster.namespace, other))
    (line,) = cluster.safeapply(*twins).stderr.splitlines()
    assert line.startswith(f"Warning: each of 2 objects ({names}): has no {RECORD} annotation")
    assert cluster.safeapply(*twins).stderr == ""


@pytest.mark.parametrize(
    ("kind", "body", "warning"),
    [
        (
            "Secret",
            "stringData:\n  a: CANARY1\n  token:\n",
            "STDIN:6: secret/db: stringData.token has no",
        ),
        ("ConfigMap", "data:\n  mode:\n", "STDIN:5: configmap/db: data.mode has no value"),
        (
            "Secret",
            "stringData: {a: correct,horse}\n",
            "stringData.(a key that is not shown) has no",
        ),
    ],
)
def test_a_key_with_no_value_gets_a_warning(cluster, kind, body, warning):
    text = f"apiVersion: v1\nkind: {kind}\nmetadata: {{name: db}}\n{body}"
    assert warning in cluster.safeapply("-f", "-", stdin=text).stderr


def test_what_is_too_large_is_refused_without_being_sent(cluster):
    def filler(size):
        return canary().ljust(size, "x")

    for obj in (
        secret(stringData={"a": filler(8 * 2**20)}),
        secret(stringData={"a": filler(2**19)}, data={"b": b64(filler(2**19 + 1))}),
        config_map(data={"a": "é" * (2**19 + 1)}),
        deployment(env={"DB_PASSWORD": filler(4 * 2**20)}),
    ):
        assert "is too large" in cluster.safeapply(obj, code=1).stderr
    assert cluster.writes() == []
    assert (
        cluster.safeapply(secret(stringData={"a": filler(2**20)})).stdout == "secret/db created\n"
    )


def test_the_error_for_an_immutable_job_is_one_short_line(cluster):
    cluster.safeapply(job())
    assert cluster.safeapply(job(env={"A": "1"}), code=1).stderr == (
        'error: STDIN:1: job.batch/migrate: The Job "migrate" is invalid: '
        "spec.template: field is immutable; "
        "pass --force to delete and recreate it\n"
    )


def test_a_duplicate_variable_is_named_under_server_side(cluster):
    app = deployment(env={"DB_PASSWORD": canary()})
    container(app)["env"] *= 2
    stderr = cluster.safeapply(app, "--server-side", code=1).stderr
    assert "containers[0].env[1] is a duplicate: an earlier item has the same name" in stderr


@pytest.mark.parametrize(
    ("name", "text", "code", "message"),
    [
        ("kustomization.yaml", "resources: [db.yaml]", 1, "give its folder to -k"),
        ("base.yaml", "apiVersion: kustomize.config.k8s.io/v1beta1", 1, "give its folder to -k"),
        ("Chart.yaml", "apiVersion: v2\nname: shop", 1, "pipe `helm template`"),
        (".sops.yaml", "creation_rules: []", 0, "app/.sops.yaml is skipped"),
    ],
)
def test_another_tools_file_in_a_folder_is_named_for_what_it_is(cluster, name, text, code, message):
    cluster.file("app/db.yaml", secret(stringData={"password": canary()})).with_name(
        name
    ).write_text(text)
    assert message in cluster.safeapply("-f", "app", code=code).stderr
    assert bool(cluster.get(secret())) == (code == 0)


def test_the_report_replaces_nothing_but_a_report(cluster):
    manifest = cluster.file("db.yaml", secret(stringData={"password": canary()}))
    cluster.safeapply("keygen", "--key-file=k")
    (cluster.folder / "link").symlink_to("k")
    before = manifest.read_text(), (cluster.folder / "k").read_text()
    for name in ("./db.yaml", "k", "link"):
        result = cluster.safeapply("-f", "db.yaml", "--key-file=k", "--report", name, code=1)
        assert f"--report would overwrite {name}, which is not a report" in result.stderr
    assert (manifest.read_text(), (cluster.folder / "k").read_text()) == before
    for action in ("created", "unchanged"):
        cluster.safeapply("-f", "db.yaml", "--report=report.json")
        assert action in (cluster.folder / "report.json").read_text()


@pytest.mark.parametrize("command", [["diff", "-f", "absent"], ["audit", "nonsense"]])
def test_an_error_keeps_its_exit_code_when_stderr_cannot_be_written(cluster, command):
    with (
        open("/dev/full", "w") as full,
        started(cluster, *command, stderr=full, stdout=subprocess.DEVNULL) as process,
    ):
        assert process.wait(60) == 2


def test_flags_that_a_script_or_a_message_gives_are_taken(cluster):
    cluster.safeapply(
        "diff", config_map(), "--cascade=orphan", "--timeout=5s", "--show-secrets=false", code=1
    )
    assert (
        "never prints a value"
        in cluster.safeapply("diff", config_map(), "--show-secrets", code=2).stderr
    )
    for command in ("version", "guard", "options", "help"):
        assert (
            cluster.safeapply("--context", "x", command).stdout == cluster.safeapply(command).stdout
        )


@needs_kubernetes(34, "kyaml")
def test_kyaml_is_rendered_by_the_kubectl_that_started_the_plugin(cluster):
    env = {"PATH": "/nowhere", "KUBECTL_PATH": str(control_plane_programs() / "kubectl")}
    shown = cluster.safeapply(
        secret(stringData={"password": canary()}), "-o", "kyaml", env=env
    ).stdout
    assert 'password: "<redacted>",' in shown and "managedFields" not in shown
