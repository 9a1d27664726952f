"""Who the server takes us for, side by side with kubectl."""

import json
import subprocess
import sys

import pytest

from harness.canaries import b64
from harness.certificates import Authority
from harness.cluster import Cluster
from harness.faulty_relay import Reply, faulty_relay
from harness.side_by_side import (
    as_seen_by_server,
    both_act_as,
    both_refuse,
    configure,
    kubectl_request,
    our_request,
)
from support.cluster.control_plane import control_plane

AUTHORITY = Authority()
CERTIFICATE, KEY = AUTHORITY.issue("carol")
INLINE = {"client-certificate-data": b64(CERTIFICATE), "client-key-data": b64(KEY)}
FILES = {"client-certificate": "carol.crt", "client-key": "carol.key"}
DAVE_FLAGS = {"client_certificate": "dave.crt", "client_key": "dave.key"}
WRONG = "CANARYwrong"  # fixed, as it shows in the ids of tests
V1 = "client.authentication.k8s.io/v1"


def plugin(**status):
    answer = json.dumps({"apiVersion": V1, "kind": "ExecCredential", "status": status})
    return {
        "exec": {"apiVersion": V1, "command": "echo", "args": [answer], "interactiveMode": "Never"}
    }


@pytest.fixture(scope="module")
def certificate_plane(tmp_path_factory):
    authority = tmp_path_factory.mktemp("authority") / "ca.crt"
    authority.write_text(AUTHORITY.certificate)
    with control_plane([f"--client-ca-file={authority}"]) as running:
        yield running


@pytest.fixture
def cluster(certificate_plane, tmp_path):
    cluster = Cluster(certificate_plane, tmp_path)
    files = {
        "carol.crt": CERTIFICATE,
        "carol.key": KEY,
        **dict(zip(("dave.crt", "dave.key"), AUTHORITY.issue("dave"), strict=True)),
        "locked.key": AUTHORITY.issue("carol", passphrase=WRONG)[1],
        "other-ca.crt": AUTHORITY.certificate,
        "ca.crt": certificate_plane.ca_file.read_text(),
        "nobody.token": f" {certificate_plane.tokens['nobody']}\r\n",
        "two-lines.token": f"{WRONG}\n{WRONG}\n",
        "empty.token": "\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    yield cluster
    cluster.scan_for_canaries()


def with_tokens(cluster, fields):
    """Puts real tokens in place of $admin and $nobody."""
    text = json.dumps(fields)
    for user, token in cluster.plane.tokens.items():
        text = text.replace(f"${user}", token)
    return json.loads(text)


@pytest.mark.parametrize(
    ("user", "flags", "expected"),
    [
        ({"token": "$admin"}, {"token": "$nobody"}, "nobody"),
        ({"token": "$admin"}, {"token": ""}, "admin"),
        ({"tokenFile": "nobody.token"}, {}, "nobody"),
        ({"token": "$admin", "tokenFile": "nobody.token"}, {}, "nobody"),
        ({"token": "$admin", "tokenFile": "absent"}, {}, "admin"),
        (INLINE, {}, "carol"),
        (FILES, {}, "carol"),
        ({"client-certificate": "carol.crt", "client-key-data": b64(KEY)}, {}, "carol"),
        (INLINE, {"token": "$admin"}, "carol"),
        (FILES, DAVE_FLAGS, "dave"),
        ({"token": "$admin"}, DAVE_FLAGS, "dave"),
        ({"token": "$admin", "client-key": "absent"}, {}, "admin"),
        (plugin(token="$nobody"), {}, "nobody"),
        (plugin(token="$nobody"), {"token": "$admin"}, "admin"),
        (plugin(token="$nobody") | {"token": "$admin"}, {}, "admin"),
        (plugin(clientCertificateData=CERTIFICATE, clientKeyData=KEY), {}, "carol"),
        (plugin(clientCertificateData=CERTIFICATE, clientKeyData=KEY), DAVE_FLAGS, "dave"),
        (plugin(clientCertificateData=CERTIFICATE, clientKeyData=KEY, token="$admin"), {}, "carol"),
    ],
)
def test_the_same_credentials_win_as_in_kubectl(cluster, user, flags, expected):
    configure(cluster, user=with_tokens(cluster, user))
    assert both_act_as(cluster, **with_tokens(cluster, flags))["user"] == expected


@pytest.mark.parametrize(
    ("user", "flags", "expected"),
    [({"tokenFile": "admin.token"}, {"token": "$nobody"}, "nobody"), (INLINE, DAVE_FLAGS, "dave")],
)
def test_a_flag_beats_the_kubeconfig_as_it_does_from_kubectl_1_35(cluster, user, flags, expected):
    (cluster.folder / "admin.token").write_text(cluster.plane.tokens["admin"])
    configure(cluster, user=user)
    error, seen = as_seen_by_server(
        cluster, lambda: our_request(cluster, **with_tokens(cluster, flags))
    )
    assert (error, seen["user"]) == (None, expected)


def test_as_user_extra_reaches_the_server(cluster):
    flags = {"as_user": "u", "as_user_extra": ("scope=a=b", "scope=c", "x/y=")}
    _, seen = as_seen_by_server(cluster, lambda: our_request(cluster, **flags))
    assert seen["as"]["extra"] == {"scope": ["a=b", "c"], "x/y": [""]}
    assert "KEY=VALUE" in our_request(cluster, as_user="u", as_user_extra=("scope",))


@pytest.mark.parametrize(
    ("user", "flags", "cause"),
    [
        ({}, {}, "no credentials"),
        ({"token": WRONG}, {}, "401 Unauthorized"),
        ({"token": f"{WRONG}\n"}, {}, "the token holds a line break"),
        ({"tokenFile": "two-lines.token"}, {}, "holds a line break"),
        ({"tokenFile": "empty.token"}, {}, "is empty"),
        ({"tokenFile": WRONG}, {}, "cannot read the tokenFile"),
        ({"token": "$admin"}, {"username": "a", "password": WRONG}, "keep one"),
        ({"token": "$admin"}, {"user": "typo"}, 'the user "typo" is not in'),
        ({"token": "$admin"}, {"context": "typo"}, 'the context "typo" is not in'),
        ({"token": "$admin"}, {"cluster": "typo"}, 'the cluster "typo" is not in'),
        ({"token": "$admin"}, {"kubeconfig": "typo"}, "typo does not exist"),
        ({"token": "$admin"}, {"as_uid": "1"}, "needs a user too"),
        ({"token": "$admin"}, {"as_user": f"a\r\nX: {WRONG}"}, "holds a line break"),
        (INLINE | FILES, {}, "keep one"),
        ({"client-certificate": "carol.crt"}, {}, "needs client-key"),
        (FILES | {"client-key": "dave.key"}, {}, "does not belong"),
        (FILES | {"client-key": "locked.key"}, {}, "passphrase"),
        (FILES | {"client-key": WRONG}, {}, "cannot read the client-key"),
        (INLINE | {"client-key-data": b64(WRONG)}, {}, "cannot be used"),
        (INLINE | {"client-key-data": f"-----{WRONG}"}, {}, "not valid base64"),
        ({"auth-provider": {"name": "gcp"}}, {}, "gke-gcloud-auth-plugin"),
    ],
)
def test_what_kubectl_refuses_is_refused_by_name(cluster, user, flags, cause):
    configure(cluster, user=with_tokens(cluster, user))
    assert cause in both_refuse(cluster, **flags)


@pytest.mark.parametrize(
    ("flags", "name", "groups"),
    [
        ({}, "zoë", ["a, b", "c"]),
        ({"as_user": "erin", "as_uid": "7"}, "erin", ["a, b", "c"]),
        ({"as_groups": ("x", "y")}, "zoë", ["x", "y"]),
    ],
)
def test_impersonation_is_sent_as_kubectl_sends_it(cluster, flags, name, groups):
    extra = {"example.com/a b%": ["1", "2"]}
    user = {"as": "zoë", "as-groups": ["a, b", "c"], "as-uid": "5", "as-user-extra": extra}
    configure(cluster, user={"token": cluster.plane.tokens["admin"], **user})
    seen = both_act_as(cluster, **flags)["as"]
    assert (seen["username"], seen["groups"][:2], seen["extra"]) == (name, groups, extra)


@pytest.mark.parametrize(
    ("entry", "flags"),
    [
        ({"certificate-authority": "ca.crt"}, {}),
        ({"certificate-authority": None, "insecure-skip-tls-verify": True}, {}),
        ({"certificate-authority": "other-ca.crt"}, {"insecure_skip_tls_verify": True}),
        ({"certificate-authority": "other-ca.crt"}, {"certificate_authority": "ca.crt"}),
        (
            {"certificate-authority": None, "insecure-skip-tls-verify": True},
            {"insecure_skip_tls_verify": False},
        ),
        ({"tls-server-name": "kubernetes.default"}, {}),
        ({"tls-server-name": "wrong"}, {"tls_server_name": "kubernetes"}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_server_that_kubectl_trusts_is_trusted(cluster, entry, flags):
    configure(cluster, cluster=entry)
    assert both_act_as(cluster, **flags)["user"] == "admin"


@pytest.mark.parametrize(
    ("entry", "flags", "cause"),
    [
        ({"certificate-authority": None}, {}, "not trusted"),
        ({"certificate-authority": "other-ca.crt"}, {}, "not trusted"),
        ({"certificate-authority": "carol.key"}, {}, "not a PEM certificate"),
        ({"tls-server-name": "wrong"}, {}, "not valid for 'wrong'"),
        ({"insecure-skip-tls-verify": True}, {}, "keep one"),
        ({"certificate-authority-data": b64(CERTIFICATE)}, {}, "keep one"),
        (
            {"certificate-authority": None, "insecure-skip-tls-verify": True},
            {"certificate_authority": "other-ca.crt"},
            "not trusted",
        ),
    ],
)
def test_a_server_that_kubectl_distrusts_is_distrusted(cluster, entry, flags, cause):
    configure(cluster, cluster=entry)
    assert cause in both_refuse(cluster, **flags)


def test_the_server_flag_drops_the_kubeconfigs_tls_server_name(cluster):
    configure(cluster, cluster={"tls-server-name": "wrong"})
    assert both_act_as(cluster, server=cluster.plane.url)["user"] == "admin"


def test_the_first_kubeconfig_wins_and_paths_start_from_the_file_that_holds_them(cluster):
    def write(name, **fields):
        (cluster.folder / name).parent.mkdir(exist_ok=True)
        (cluster.folder / name).write_text(json.dumps(fields))

    context = {"cluster": "local", "user": "local", "namespace": "first"}
    user = {"client-certificate": "../../carol.crt", "client-key": "../../carol.key"}
    write("a/context", contexts=[{"name": "c", "context": context}], **{"current-context": "c"})
    write("a/b/user", users=[{"name": "local", "user": user}])
    paths = f"absent:empty.token::a/context:a/b/user:{cluster.kubeconfig}"
    seen = both_act_as(cluster, env={"KUBECONFIG": paths})
    assert (seen["user"], seen["namespace"]) == ("carol", "first")
    seen = both_act_as(cluster, env={"KUBECONFIG": paths}, kubeconfig=str(cluster.kubeconfig))
    assert (seen["user"], seen["namespace"]) == ("admin", cluster.namespace)


def test_flags_alone_are_enough(cluster):
    flags = {"server": cluster.plane.url, "certificate_authority": "ca.crt", **DAVE_FLAGS}
    seen = both_act_as(cluster, env={"KUBECONFIG": ""}, **flags)
    assert (seen["user"], seen["namespace"]) == ("dave", "default")


def test_an_inline_key_is_used_by_a_process_that_cannot_write_a_byte_to_disk(cluster):
    long_chain = CERTIFICATE + "# more than a pipe holds\n" * 5000
    configure(cluster, user=INLINE | {"client-certificate-data": b64(long_chain)})
    program = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0));"
        "from kubectl_safeapply.cluster.config.connection import *;"
        "connect(ConnectionOptions()).transport.request('GET', '/api')"
    )
    subprocess.run([sys.executable, "-Bc", program], env=cluster.env, check=True)
    assert [event["user"]["username"] for event in cluster.audit_events()] == ["carol"]


@pytest.mark.parametrize(
    ("address", "user", "authorization"),
    [
        ("http://", {"token": WRONG, "as": "erin"}, None),
        ("http://", plugin(token=WRONG), None),
        ("http://", {"username": "a", "password": WRONG}, None),
        ("", {"token": WRONG}, None),
        ("https://", {"username": "é", "password": WRONG}, f"Basic {b64(f'é:{WRONG}')}"),
        ("https://u:p%40@", {"token": WRONG}, f"Basic {b64('u:p@')}"),
        ("http://u:p%40@", {"token": WRONG}, f"Basic {b64('u:p@')}"),
    ],
)
def test_the_same_headers_are_sent_as_by_kubectl(cluster, address, user, authorization):
    sent = {}

    def record(request, forward):
        program = request.headers["User-Agent"].partition("/")[0]
        sent[program] = [
            request.headers.get(name) for name in ("Authorization", "Impersonate-User")
        ]
        return Reply(403)

    with faulty_relay(cluster.plane, record, tls=address.startswith("https")) as url:
        configure(cluster, cluster={"server": address + url.partition("//")[2]}, user=user)
        kubectl_request(cluster)
        our_request(cluster)
    assert sent["kubectl-safeapply"] == sent["kubectl"] == [authorization, user.get("as")]
