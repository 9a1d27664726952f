import contextlib
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from harness.builders import secret
from harness.canaries import assert_no_canary, b64
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests import limits, urls
from kubectl_safeapply.manifests.sources import read_manifests, read_texts

BODY = json.dumps(secret()).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        status, headers, body = {
            "/db.json": (200, {}, BODY),
            "/near": (302, {"Location": "/db.json"}, b""),
            "/far": (302, {"Location": f"http://{self.server.address}/db.json"}, b""),
            "/loop": (302, {"Location": "/loop?CANARY"}, b""),
            "/file": (302, {"Location": "file:///CANARY"}, b""),
            "/flaky": (200 if len(self.server.seen) > 1 else 503, {}, BODY),
            "/page": (200, {}, b"\n<!DOCTYPE html>CANARY"),
            "/cut": (200, {"Content-Length": 999}, BODY),
            "/huge": (200, {"Content-Length": 2**30}, b""),
            "/packed": (200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 5000)),
            "/slow": (200, {}, b""),
        }.get(urlsplit(self.path).path, (404, {}, b"CANARY"))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body)
            while self.path.startswith("/slow") and not self.server.done.wait(0.02):
                self.wfile.write(b" ")

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def _no_proxy_variables(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.done = [], threading.Event()
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.done.set()
        server.shutdown()


@pytest.mark.parametrize(("path", "forwarded"), [("near", True), ("flaky", True), ("far", False)])
def test_credentials_in_a_url_are_sent_but_not_shown_nor_passed_on(server, path, forwarded):
    url = f"http://me:CANARY%C3%A9@{server.address}/{path}?token=CANARY"
    (manifest,) = read_manifests([url], warn=pytest.fail)
    assert (manifest.body, manifest.where()) == (secret(), f"http://{server.address}/{path}:1")
    basic = f"Basic {b64('me:CANARYé')}"
    sent = [headers["Authorization"] for _, headers in server.seen]
    assert sent == [basic, basic if forwarded else None]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://me:CANARY@{}/absent", "answered 404"),
        ("http://me:CANARY@{}/loop", "more than 10 times"),
        ("http://{}/file", "not http or https"),
        ("http://{}/page", "is a web page"),
        ("http://{}/cut", "without a complete answer"),
        ("http://{}/huge", "limit of 256 MiB"),
        ("http://{}/packed", "limit of 256 MiB"),
        ("https://{}/db.json", "does not speak TLS"),
        ("http://me:CANARY/CANARY@{}/db.json", "malformed"),
    ],
)
def test_a_failed_download_names_its_cause_and_no_token(server, monkeypatch, url, expected):
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match=expected) as caught:
        read_manifests([url.format(server.address) + "?token=CANARY"], warn=pytest.fail)
    assert_no_canary(str(caught.value), "the error")


def test_a_download_that_never_ends_is_given_up(server, monkeypatch):
    monkeypatch.setattr(urls, "TOTAL_SECONDS", 0.2)
    with pytest.raises(InputError, match=r"limit of 0\.2 seconds"):
        read_manifests([f"http://{server.address}/slow"], warn=pytest.fail)


def test_a_download_goes_through_the_proxy_with_its_credentials(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"me:CANARY@{server.address}")
    assert read_manifests(["http://files.invalid/db.json"], warn=pytest.fail)[0].body == secret()
    ((path, headers),) = server.seen
    assert path == "http://files.invalid/db.json"
    assert headers["Proxy-Authorization"] == f"Basic {b64('me:CANARY')}"


def test_texts_whose_urls_differ_only_in_their_queries_are_all_read(server):
    url = f"http://{server.address}/db.json"
    texts = read_texts([f"{url}?page=1", f"{url}?page=2"], recursive=False)
    assert texts == [(url, BODY.decode())] * 2
