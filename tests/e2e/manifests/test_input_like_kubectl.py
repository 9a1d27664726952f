"""The same input through kubectl and through us."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from harness.builders import config_map, secret
from harness.canaries import canary
from kubectl_safeapply.manifests.sources import read_manifests

FRAGMENTS = """\
floats: {1.10: a, 1e6: b, 0.00001: c, 100000.0: d, 3.14159265358979: e, 1e39: f, 2.0: g}
tags: [!!str 1, !!int "0x1F", !!float 1, !!bool yes, !!null "", !!binary aMOp, !!map {a: b}]
merged: {<<: [{a: 1}, {a: 2, b: 2}], b: 3}
anchored: {&k 010: &v 1.0, other: [*k, *v], empty: &e , again: *e}
numbers: [.5_, ._5, 0_x1, 1e1_, -0x8000000000000000, +18446744073709551615, 0o, -, 1e+22]
"""


def test_further_corners_of_the_dialect_read_as_in_kubectl(cluster):
    path = cluster.folder / "corners.yaml"
    path.write_text(yaml.dump(config_map(namespace=cluster.namespace)) + FRAGMENTS)
    printed = cluster.kubectl(
        "create", "--dry-run=client", "--validate=false", "-ojson", "-f", path
    )
    assert read_manifests([str(path)], warn=pytest.fail)[0].body == json.loads(printed.stdout)


def assert_applies_like_kubectl(cluster, password, *args):
    expected = cluster.kubectl("apply", "--dry-run=client", *args).stdout
    assert cluster.safeapply(*args).stdout == expected.replace(" (dry run)", "")
    assert cluster.secret_data() == {"password": password}


def test_a_directory_with_a_utf16_file_is_applied_in_kubectls_order(cluster):
    for number, name in enumerate(["b.yaml", "B.yml", "a/x.json", "a.yaml", "a-b.yaml", "c.txt"]):
        cluster.file(f"all/{name}", config_map(f"map-{number}"))
    password = canary() + "é"
    text = yaml.dump(secret(stringData={"password": password}), allow_unicode=True)
    (cluster.folder / "all/db.yaml").write_text(text, encoding="utf-16", newline="\r\n")
    assert_applies_like_kubectl(cluster, password, "-R", "-f", "all")


def test_a_kustomization_is_applied_as_by_kubectl(cluster):
    password = canary()
    cluster.file("base/map.yaml", config_map())
    generator = {"name": "db", "literals": [f"password={password}"]}
    options = {"generatorOptions": {"disableNameSuffixHash": True}}
    cluster.file(
        "base/kustomization.yaml",
        {"resources": ["map.yaml"], "secretGenerator": [generator], **options},
    )
    assert_applies_like_kubectl(cluster, password, "-k", "base")


def test_a_url_is_applied_as_by_kubectl_and_gets_no_credentials(cluster):
    password, credentials = canary(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            credentials.append(self.headers["Authorization"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(yaml.dump(secret(stringData={"password": password})).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/db.yaml"
            assert_applies_like_kubectl(cluster, password, "-f", url)
        finally:
            server.shutdown()
    assert credentials == [None, None]
