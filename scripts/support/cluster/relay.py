"""A loopback TCP relay that makes a near server look far away, for the tests and the benchmark."""

import contextlib
import queue
import socket
import socketserver
import threading
import time
from collections.abc import Iterator

LOOPBACK = "127.0.0.1"


class LoopbackServer(socketserver.ThreadingTCPServer):
    """Listens on a free port, with a thread for each connection."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, handler) -> None:
        super().__init__((LOOPBACK, 0), handler)

    @contextlib.contextmanager
    def serving(self) -> Iterator[int]:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield self.server_address[1]
        finally:
            self.shutdown()
            self.server_close()


@contextlib.contextmanager
def delaying_relay(target_port: int, round_trip_seconds: float) -> Iterator[int]:
    """Yields a port that leads to the target. Opening a connection costs a round trip too."""

    def handle(client: socket.socket, *_: object) -> None:
        time.sleep(round_trip_seconds)
        with contextlib.suppress(OSError):
            relay_to(client, target_port, round_trip_seconds / 2)

    with LoopbackServer(handle).serving() as port:
        yield port


def relay_to(client: socket.socket, target_port: int, delay: float = 0) -> None:
    """Carries bytes both ways, each `delay` seconds late, until both sides have finished."""
    with socket.create_connection((LOOPBACK, target_port)) as server:
        threads = []
        for source, sink in ((client, server), (server, client)):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # Reading never waits for delivery, so the delay does not limit throughput.
            in_flight = queue.SimpleQueue()
            threads += [
                threading.Thread(target=_receive, args=(source, in_flight, delay), daemon=True),
                threading.Thread(target=_deliver, args=(in_flight, sink), daemon=True),
            ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


def _receive(source: socket.socket, in_flight: queue.SimpleQueue, delay: float) -> None:
    with contextlib.suppress(OSError):
        while chunk := source.recv(1 << 16):
            in_flight.put((time.monotonic() + delay, chunk))
    in_flight.put((time.monotonic() + delay, b""))


def _deliver(in_flight: queue.SimpleQueue, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while True:
            due, chunk = in_flight.get()
            if (wait := due - time.monotonic()) > 0:
                time.sleep(wait)
            if not chunk:
                sink.shutdown(socket.SHUT_WR)
                return
            sink.sendall(chunk)
