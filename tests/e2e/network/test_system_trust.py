"""The system's authorities. The way that macOS and Windows take is run as far as Linux can."""

import sys

import pytest
import urllib3

from kubectl_safeapply.network import tls

DAMAGED = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"


def test_truststore_accepts_a_server_only_if_ssl_cert_file_vouches_for_it(plane, monkeypatch):
    def status():
        with monkeypatch.context() as patched:
            patched.setattr(sys, "platform", "another")
            context = tls.context_trusting_the_system()
        assert type(context).__name__ == "SystemContext"
        with urllib3.PoolManager(ssl_context=context, retries=False) as pool:
            return pool.request("GET", f"{plane.url}/readyz").status

    with pytest.raises(urllib3.exceptions.SSLError):
        status()
    monkeypatch.setenv("SSL_CERT_FILE", str(plane.ca_file))
    assert status() == 200


def test_a_plain_file_in_the_folder_of_authorities_is_trusted(plane, monkeypatch, tmp_path):
    (tmp_path / "corp.pem").write_text(DAMAGED + plane.ca_file.read_text())
    (tmp_path / "README").write_text("no certificate")
    monkeypatch.setenv("SSL_CERT_DIR", f"{tmp_path / 'absent'}:{tmp_path}")
    with urllib3.PoolManager(ssl_context=tls.context_trusting_the_system()) as pool:
        assert pool.request("GET", f"{plane.url}/readyz").status == 200
