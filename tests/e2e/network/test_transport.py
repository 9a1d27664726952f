"""The transport against the real server, with faults put in its way."""

import gzip
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from harness.builders import secret
from harness.canaries import assert_no_canary, canary
from harness.faulty_relay import Reply, faulty_relay
from kubectl_safeapply.cluster.config.connection import connect
from kubectl_safeapply.cluster.config.kubeconfig import ConnectionOptions
from kubectl_safeapply.errors import ClusterError
from kubectl_safeapply.network import transport as transport_module
from support.cluster.relay import delaying_relay

BUSY = Reply(429, {"Retry-After": 0})
UNAVAILABLE = Reply(503, {"Retry-After": 0})


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(transport_module, "_FIRST_PAUSE", 0.0001)


@pytest.fixture
def attempts():
    """The trace: one line for each attempt."""
    lines = []
    yield lines
    assert_no_canary("\n".join(lines), "the trace")


@pytest.fixture
def transport_to(cluster, attempts):
    def open_transport(url, **flags):
        options = ConnectionOptions(kubeconfig=str(cluster.kubeconfig), server=url, **flags)
        return closing(connect(options, trace=attempts.append).transport)

    return open_transport


@pytest.fixture
def behind(cluster, transport_to):
    @contextmanager
    def relayed(intercept, **flags):
        with faulty_relay(cluster.plane, intercept) as url, transport_to(url, **flags) as transport:
            yield transport

    return relayed


@pytest.fixture
def create(cluster):
    body = json.dumps(secret(stringData={"password": canary()})).encode()
    path = f"/api/v1/namespaces/{cluster.namespace}/secrets"
    return lambda transport: transport.request("POST", path, body=body)


def at_first(*replies):
    """Gives these replies in place of the server's, and then forwards."""
    pending = list(replies)
    return lambda request, forward: pending.pop(0) if pending else forward()


@pytest.mark.parametrize(
    ("faults", "repeated"),
    [
        ([], False),
        ([BUSY] * 10, False),
        ([Reply(429)], False),
        ([Reply(429, {"Retry-After": "Fri, 31 Dec 1999 23:59:59 GMT"})], False),
        ([UNAVAILABLE] * 10, True),
        ([None] * 4, True),
        ([Reply(201, {"Content-Length": 100}, b"{")], True),
        ([BUSY, None, UNAVAILABLE, None], True),
    ],
)
def test_a_write_lands_after_passing_faults(cluster, behind, create, attempts, faults, repeated):
    with behind(at_first(*faults)) as transport:
        response = create(transport)
    assert (response.status, response.repeated) == (201, repeated)
    assert len(attempts) == len(faults) + 1
    assert list(cluster.secret_data()) == ["password"]


def test_a_create_whose_reply_was_lost_is_marked_as_repeated(behind, create):
    def lose_the_success(request, forward):
        reply = forward()
        return None if reply.status == 201 else reply

    with behind(lose_the_success) as transport:
        response = create(transport)
    assert (response.status, response.repeated) == (409, True)


@pytest.mark.parametrize(
    ("reply", "tries"),
    [
        (BUSY, 11),
        (UNAVAILABLE, 11),
        (Reply(503), 5),
        (Reply(500), 2),
        (Reply(403, {"Retry-After": 0}), 1),
    ],
)
def test_a_lasting_refusal_is_returned_after_bounded_tries(behind, create, attempts, reply, tries):
    with behind(lambda request, forward: reply) as transport:
        assert create(transport).status == reply.status
    assert len(attempts) == tries


def test_a_server_that_always_hangs_up_ends_the_run(behind, create, attempts):
    with behind(lambda *_: None) as transport, pytest.raises(ClusterError, match="complete answer"):
        create(transport)
    assert len(attempts) == 5


@pytest.mark.parametrize("timeout", [None, 0, 0.1])
def test_a_server_that_never_answers_ends_the_run(behind, create, attempts, monkeypatch, timeout):
    if not timeout:
        monkeypatch.setattr(transport_module, "DEFAULT_TIMEOUT", 0.1)
    over = threading.Event()
    with behind(lambda *_: over.wait() and None, request_timeout=timeout) as transport:
        with pytest.raises(ClusterError, match="timed out; --request-timeout"):
            create(transport)
        over.set()
    assert len(attempts) == 3


def test_a_refused_first_connection_is_not_tried_again(transport_to, create, attempts):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{not_listening.getsockname()[1]}"
        with transport_to(url) as transport, pytest.raises(ClusterError) as raised:
            create(transport)
    assert str(raised.value) == (
        f"cannot reach the server {url}: connection refused; check host and port"
    )
    assert len(attempts) == 1


def test_closing_ends_the_wait_for_a_retry(behind, create, attempts):
    def close_and_put_off(request, forward):
        transport.close()
        return Reply(429, {"Retry-After": 3600})

    with behind(close_and_put_off) as transport, pytest.raises(ClusterError, match="closed"):
        create(transport)
    assert len(attempts) == 1


def test_a_redirect_is_not_followed(cluster, behind, create):
    seen = []
    with faulty_relay(cluster.plane, lambda request, _: seen.append(request)) as elsewhere:
        redirect = Reply(307, {"Location": f"{elsewhere}/api"})
        with behind(at_first(redirect)) as transport:
            assert create(transport).status == 307
    assert seen == []


def test_a_rejected_token_ends_the_run_unquoted(cluster, transport_to, create, attempts):
    with (
        transport_to(cluster.plane.url, token=canary()) as transport,
        pytest.raises(ClusterError, match="401 Unauthorized") as raised,
    ):
        create(transport)
    assert_no_canary(str(raised.value), "the error")
    assert len(attempts) == 1


def test_the_request_keeps_the_servers_prefix_and_the_callers_text(cluster, transport_to):
    seen = []

    def record(request, forward):
        seen.append(request)
        return Reply(200)

    with (
        faulty_relay(cluster.plane, record) as url,
        transport_to(f"{url}/k8s/clusters/c-1/?x=1", token=canary()) as transport,
    ):
        transport.request("GET", "/api/a%2Fb%3F%25/..", query={"labelSelector": "a in (b),é=&#"})
    assert seen[0].path == (
        "/k8s/clusters/c-1/api/a%2Fb%3F%25/..?labelSelector=a+in+%28b%29%2C%C3%A9%3D%26%23"
    )
    assert seen[0].headers["User-Agent"].startswith("kubectl-safeapply/")


@pytest.mark.parametrize("disabled", [False, True])
def test_answers_come_compressed_unless_that_is_disabled(behind, create, disabled):
    asked = []

    def compress_on_request(request, forward):
        asked.append(request.headers["Accept-Encoding"] == "gzip")
        reply = forward()
        zipped = Reply(reply.status, {"Content-Encoding": "gzip"}, gzip.compress(reply.body))
        return zipped if asked[-1] else reply

    with behind(compress_on_request, disable_compression=disabled) as transport:
        assert json.loads(create(transport).body)["kind"] == "Secret"
    assert asked == [not disabled]


def test_the_servers_warnings_arrive_as_text(cluster, transport_to):
    body = json.dumps(secret(stringData={"a": canary()}, **{"é, b": 1, "other": 2})).encode()
    path = f"/api/v1/namespaces/{cluster.namespace}/secrets"
    with transport_to(cluster.plane.url) as transport:
        response = transport.request("POST", path, query={"fieldValidation": "Warn"}, body=body)
    assert response.warnings == ('unknown field "é, b"', 'unknown field "other"')


def test_many_threads_share_a_transport_across_a_slow_link(cluster, transport_to):
    values = {f"s{number}": canary() for number in range(48)}
    path = f"/api/v1/namespaces/{cluster.namespace}/secrets"

    def create_named(name):
        body = json.dumps(secret(name, stringData={"value": values[name]})).encode()
        return json.loads(transport.request("POST", path, body=body).body)["metadata"]["name"]

    with (
        delaying_relay(cluster.plane.port, 0.01) as port,
        transport_to(f"https://127.0.0.1:{port}") as transport,
        ThreadPoolExecutor(16) as threads,
    ):
        assert list(threads.map(create_named, values)) == list(values)
    assert cluster.secret_data("s47") == {"value": values["s47"]}
