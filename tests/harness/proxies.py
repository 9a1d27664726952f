"""Proxies that lead to one loopback port, whatever address they are asked for."""

import contextlib
import http.client

from harness.faulty_relay import serving_context
from support.cluster.relay import LoopbackServer, relay_to


@contextlib.contextmanager
def http_proxy(plane, *, tls=False, status=200):
    """Yields its port and a list of (target, Proxy-Authorization, Authorization), one a tunnel."""
    tunnels = []

    def handle(client, *_):
        with (
            contextlib.suppress(OSError),
            serving_context(plane).wrap_socket(client, server_side=True) if tls else client as peer,
            peer.makefile("rb") as stream,
        ):
            target = stream.readline().split()[1].decode().lower()
            headers = http.client.parse_headers(stream)
            tunnels.append((target, headers["Proxy-Authorization"], headers["Authorization"]))
            peer.sendall(f"HTTP/1.1 {status} Status\r\n\r\n".encode())
            if status == 200:
                relay_to(peer, plane.port)

    with LoopbackServer(handle).serving() as port:
        yield port, tunnels


@contextlib.contextmanager
def socks_proxy(plane):
    """Takes host names and passwords only. Yields its port and a list of (host, user, password)."""
    tunnels = []

    def handle(client, *_):
        with contextlib.suppress(OSError), client.makefile("rb") as stream:

            def counted(after):
                return stream.read(stream.read(after + 1)[-1]).decode()

            counted(after=1)
            client.sendall(b"\x05\x02")
            user, password = counted(after=1), counted(after=0)
            client.sendall(b"\x01\x00")
            tunnels.append((counted(after=4), user, password))
            stream.read(2)
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))
            relay_to(client, plane.port)

    with LoopbackServer(handle).serving() as port:
        yield port, tunnels
