"""The same command lines through kubectl and through the plugin."""

import os
import re
import shlex

import pytest

from harness.builders import config_map, deployment, secret, service
from harness.canaries import b64, canary
from harness.cluster import Cluster
from harness.comparing import comparable
from harness.faulty_relay import Reply, through_relay
from harness.processes import finished, started
from kubectl_safeapply.cli import commands

APP = {"app": "shop"}
OBJECTS = [
    config_map("a", data={"k": "1"}, labels=APP),
    config_map("b", data={"k": "2"}),
    config_map("typo", dat={"k": "3"}),
    secret(data={"password": b64(canary())}, labels=APP),
    service(),
    deployment(),
]
# Each entry is a series of command lines, run in a namespace of their own.
SERIES = [
    ["-f a.yaml", "-f a.yaml", "-f a2.yaml", "-f b.yaml -f app"],
    ["-fa.yaml", "-f=b.yaml", "--filename=a2.yaml", "--filename app/db.yaml"],
    ["-Rf app -oname", "--recursive=false -f app -o name", "-R=true -f app"],
    ["-f a.yaml,b.yaml", "-f 'app/*.yaml'"],
    ["-f a.yaml -f b.yaml -l app=shop", "-f b.yaml -l app=shop", "-f b.yaml -l '!app'"],
    ["-f a.yaml --dry-run", "-f a.yaml --dry-run=server", "-f a.yaml --dry-run=none"],
    ["-f a.yaml", "-f a2.yaml --dry-run=client", "-f a2.yaml --dry-run=server -o name"],
    ["-f a.yaml --server-side", "-f a2.yaml --server-side --force-conflicts --dry-run=server"],
    ["-f a.yaml --server-side --field-manager=one", "-f a2.yaml --server-side --field-manager=two"],
    ["-f typo.yaml", "-f typo.yaml --validate", "-f typo.yaml --validate=warn"],
    ["-f typo.yaml --validate=false"],
    ["-f typo.yaml --validate=warn --warnings-as-errors"],
    ["-f a.yaml -o 'jsonpath={.metadata.name}:{.data}'"],
    ["-f a.yaml,b.yaml -o 'jsonpath={range .items[*]}{.metadata.name}{\"\\n\"}{end}'"],
    ["-f a.yaml -o go-template --template '{{.data.k}}'", "-f a.yaml --template '{{.kind}}'"],
    ["-f a.yaml -o 'jsonpath={.nope}' --allow-missing-template-keys=false"],
    ["-f a.yaml -f app/db.yaml", "-f a.yaml --prune -l app=shop"],
    ["-k kustomized", "-k kustomized -f a.yaml"],
    ["-f a.yaml --overwrite=false --wait --timeout=1m --grace-period=5 --cascade=foreground"],
    ["-f a.yaml --as=nobody", "-f a.yaml --context=absent", "-f elsewhere.yaml -n default"],
    ["", "-f absent.yaml", "-f a.yaml extra", "-f", "--nope", "-f a.yaml --force-conflicts"],
    ["-f a.yaml --dry-run=maybe", "-f a.yaml --prune", "-f a.yaml --server-side=perhaps"],
]


def lay_out(cluster):
    a, b, typo, db, exposed, app = OBJECTS
    cluster.file("a.yaml", a)
    cluster.file("a2.yaml", a | {"data": {"k": "changed", "more": "1"}})
    cluster.file("b.yaml", b)
    cluster.file("typo.yaml", typo)
    cluster.file("elsewhere.yaml", config_map(namespace="kube-public"))
    cluster.file("app/db.yaml", db)
    cluster.file("app/web/service.yaml", exposed)
    cluster.file("app/web/deployment.yaml", app)
    cluster.file("kustomized/b.yaml", b)
    cluster.file("kustomized/kustomization.yaml", {"resources": ["b.yaml"]})


@pytest.mark.parametrize("series", SERIES, ids=lambda series: series[0] or "usage errors")
def test_both_programs_print_exit_and_store_the_same(cluster, tmp_path_factory, series):
    twin = Cluster(cluster.plane, tmp_path_factory.mktemp("twin"))
    lay_out(cluster)
    lay_out(twin)
    cluster.safeapply(secret("planted", stringData={"password": canary()}))
    for line in series:
        ours = cluster.safeapply("apply", *shlex.split(line), code=None)
        theirs = twin.kubectl("apply", *shlex.split(line), code=None)
        assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout), line
        assert ours.returncode == 0 or ours.stderr.count("error: ") == 1
        for obj in OBJECTS:
            assert comparable(cluster.get(obj)) == comparable(twin.get(obj)), line


@pytest.mark.parametrize(
    "path", ["apply", "diff", "apply view-last-applied", "apply set-last-applied"]
)
def test_every_flag_in_kubectls_help_is_taken_or_refused(cluster, path):
    text = cluster.kubectl(*path.split(), "--help").stdout + cluster.kubectl("options").stdout
    listed = re.findall(r"^ +(?:(-\w), )?(--[\w-]+)=", text, re.M)
    names = {name for pair in listed for name in pair if name}
    assert {"-f", "--filename", "--kubeconfig"} <= names
    assert names - commands.load(path.split()[-1]).flags_by_name.keys() == set()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dif", 'unknown command "dif"; did you mean diff?'),
        ("a.yaml", "put -f before it"),
        ("-f a.yaml --server-sid", "unknown flag: --server-sid; did you mean --server-side?"),
        ("-f a.yaml --tokn=CANARY", "unknown flag: --tokn; did you mean --token?"),
        ("--tokn CANARY -f a.yaml", "unknown flag: --tokn; did you mean --token?"),
        ("--dry-run server -f a.yaml", "join a switch to its value with ="),
        ("-f a.yaml --overwrite=", "write true or false"),
        ("-f a.yaml -n \udcff", "-n is not valid UTF-8"),
        ("-f a.yaml --report a.yaml", "a file of its own"),
        ("scrub --everything", "see `kubectl safeapply scrub --help`"),
        ("-f a.yaml CANARY", "give each file its own -f"),
        ("-f a.yaml --openapi-patch=false", "--openapi-patch is not supported; "),
        ("-f a.yaml --vmodule=x=1", "--vmodule is not supported; use -v"),
        ("-f a.yaml -o jsonpath={.unclosed", "error parsing jsonpath"),
        ("-f a.yaml -o wide", "-o takes one of: go-template, "),
        ("-f a.yaml --timeout=soon", "such as 30s"),
        ("apply edit-last-applied secret/db", "use set-last-applied"),
    ],
)
def test_a_mistake_gets_one_line_that_says_what_to_do(cluster, line, message):
    stderr = cluster.safeapply(*line.split(), code=1).stderr
    assert message in stderr and stderr.count("\n") == 1


def test_help_names_the_program_as_it_is_typed(cluster):
    text = cluster.kubectl("safeapply", "--help").stdout
    for part in ("Examples:\n", "\n    -f, --filename=[]:\n", "Usage:\n  kubectl safeapply (-f"):
        assert part in text
    for name in commands.NAMES[1:]:
        assert f"\n  {name} " in text
        assert f"Usage:\n  kubectl safeapply {name}" in cluster.safeapply(name, "-h").stdout
    assert "--as-group=[]" in cluster.safeapply("options").stdout


def test_flags_may_come_before_the_command(cluster):
    db = secret(stringData={"password": canary()})
    assert "+kind: Secret" in cluster.safeapply("-n", cluster.namespace, "diff", db, code=1).stdout
    cluster.safeapply(db)
    shown = cluster.safeapply("apply", "-o", "json", "view-last-applied", "secrets").stdout
    assert '"password": "<redacted>"' in shown


def test_a_diff_of_nothing_finds_nothing_as_in_kubectl(cluster):
    args = ["diff", secret(stringData={"password": canary()}), "-l", "app=none"]
    assert cluster.safeapply(*args).stdout == cluster.kubectl(*args).stdout == ""


def test_a_full_disk_gets_one_line(cluster):
    path = cluster.file("db.yaml", secret(stringData={"password": canary()}))
    with open("/dev/full", "w") as full, started(cluster, "-f", path, stdout=full) as process:
        assert process.stderr.read() == "error: input or output failed: No space left on device\n"
        assert process.wait() == 1


def test_verbosity_logs_requests_but_no_body_or_token(cluster):
    stderr = cluster.safeapply(secret(stringData={"password": canary()}), "-v=9").stderr
    assert re.search(r"^POST /api/v1/namespaces/\S+/secrets\S* 201 in \d+ ms$", stderr, re.M)
    assert cluster.plane.tokens["admin"] not in stderr


def test_a_server_warning_is_printed_unless_it_quotes_a_value(cluster):
    password = canary()

    def warn(request, forward):
        reply = forward()
        if request.method == "POST":
            for text in ("soon outdated", f"{password[3:]} is weak"):
                reply.headers.add("Warning", f'299 - "{text}"')
        return reply

    with through_relay(cluster, warn):
        stderr = cluster.safeapply(secret(stringData={"password": password})).stderr
    first, second = stderr.splitlines()
    assert (first, second) == ("Warning: soon outdated", "Warning: secret/db: <redacted> is weak")


def test_an_unforeseen_error_shows_its_type_and_frames_but_not_its_message(cluster):
    def nonsense(request, forward):
        count = {"continue": "x", "remainingItemCount": canary()}
        return Reply(200, body={"metadata": count}) if "limit=1" in request.path else forward()

    path = cluster.file("many.yaml", *(secret(f"s{number}") for number in range(20)))
    with through_relay(cluster, nonsense), started(cluster, "-f", path) as process:
        result = finished(process)
    assert result.returncode == 1
    assert result.stderr.startswith("error: internal error, ValueError;")
    assert "client.py" in result.stderr


def test_a_closed_pipe_ends_quietly_with_the_work_done(cluster):
    db = secret(stringData={"password": canary()})
    reader, writer = os.pipe()
    os.close(reader)
    with started(cluster, "-f", cluster.file("db.yaml", db), stdout=writer) as process:
        os.close(writer)
        assert (process.stderr.read(), process.wait()) == ("", 141)
    assert cluster.secret_data() == db["stringData"]
