"""An HTTPS relay in front of a real API server, for faults that it won't produce on demand.

def lose_replies_to_creates(request, forward):
    reply = forward()
    return None if request.method == "POST" else reply

with through_relay(cluster, lose_replies_to_creates):
    cluster.safeapply(...)
"""

import contextlib
import http.server
import json
import ssl
from dataclasses import dataclass, field
from functools import partial

import urllib3

from support.cluster.relay import LoopbackServer

_PER_HOP = {"connection", "content-encoding", "content-length", "host", "transfer-encoding"}


@dataclass
class Request:
    """Changes to it take effect in `forward()`."""

    method: str
    path: str  # with the query
    headers: urllib3.HTTPHeaderDict
    body: bytes


@dataclass
class Reply:
    """A forwarded one is decompressed. A body that is not bytes is sent as JSON."""

    status: int
    headers: dict = field(default_factory=dict)
    body: bytes | dict = b""


@contextlib.contextmanager
def faulty_relay(plane, intercept, *, tls=True):
    """Yields a URL. `intercept(request, forward)` returns a Reply, or None to hang up.

    It runs in the connection's own thread. What it raises is raised again on leaving the block.
    """
    context = serving_context(plane)
    errors = []

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = urllib3.HTTPHeaderDict(self.headers.items())
            request = Request(self.command, self.path, headers, body)
            try:
                reply = intercept(request, lambda: _forward(upstream, request))
            except BaseException as error:
                errors.append(error)
                reply = None
            if reply is None:
                self.close_connection = True
            else:
                _send(self, reply)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

        def log_message(self, *_):
            pass

    def handle(client, address, server):
        with (
            contextlib.suppress(OSError),
            context.wrap_socket(client, server_side=True) if tls else client as stream,
        ):
            Handler(stream, address, server)

    with plane.connection_pool() as upstream, LoopbackServer(handle).serving() as port:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{port}"
        if errors:
            raise errors[0]


@contextlib.contextmanager
def through_relay(cluster, intercept):
    """Points the test's kubeconfig at a faulty relay."""
    point = partial(cluster.plane.write_kubeconfig, cluster.kubeconfig, namespace=cluster.namespace)
    with faulty_relay(cluster.plane, intercept) as url:
        point(url=url)
        try:
            yield
        finally:
            point()


def serving_context(plane):
    """TLS with the API server's own certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(plane.ca_file, plane.ca_file.with_suffix(".key"))
    return context


def _forward(upstream, request):
    headers = _end_to_end(request.headers)
    # Never empty, or the pool would send its own, as `admin`.
    headers["Accept-Encoding"] = "identity"
    response = upstream.urlopen(
        request.method, request.path, request.body or None, headers, redirect=False
    )
    return Reply(response.status, _end_to_end(response.headers), response.data)


def _end_to_end(headers):
    kept = [(name, value) for name, value in headers.items() if name.lower() not in _PER_HOP]
    return urllib3.HTTPHeaderDict(kept)


def _send(handler, reply):
    body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
    headers = urllib3.HTTPHeaderDict([(name, str(text)) for name, text in reply.headers.items()])
    headers.setdefault("Content-Type", "application/json")
    headers.setdefault("Content-Length", str(len(body)))
    handler.send_response_only(reply.status)
    for name, value in headers.items():
        handler.send_header(name, value)
    handler.end_headers()
    handler.wfile.write(body)
    # A Content-Length beyond the body stands for a reply that was cut short.
    handler.close_connection |= int(headers["Content-Length"]) > len(body)
