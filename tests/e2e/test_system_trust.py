"""The way to the system's authorities that macOS and Windows take, as far as Linux can run it."""

import sys

import pytest
import urllib3

from kubectl_safeapply.network import trust


def test_truststore_accepts_a_server_only_if_ssl_cert_file_vouches_for_it(plane, monkeypatch):
    def status():
        with monkeypatch.context() as patched:
            patched.setattr(sys, "platform", "another")
            context = trust.context_trusting_the_system()
        assert type(context).__name__ == "SystemContext"
        with urllib3.PoolManager(ssl_context=context, retries=False) as pool:
            return pool.request("GET", f"{plane.url}/readyz").status

    with pytest.raises(urllib3.exceptions.SSLError):
        status()
    monkeypatch.setenv("SSL_CERT_FILE", str(plane.ca_file))
    assert status() == 200
