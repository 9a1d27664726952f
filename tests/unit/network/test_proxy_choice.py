import os
from unittest import mock
from urllib.parse import urlsplit

import pytest

from kubectl_safeapply.network.urls import proxy_from_environment


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("api.example.com", "", True),
        ("api.example.com", ",", True),
        ("api.example.com", "a, *", False),
        ("api.example.com", "EXAMPLE.com", False),
        ("api.example.com", ".example.com", False),
        ("api.example.com", "*.example.com", False),
        ("example.com", ".example.com", True),
        ("notexample.com", "example.com", True),
        ("example.com", "example.com:443", False),
        ("example.com:6443", "example.com:443", True),
        ("192.0.2.7", "192.0.2.0/24", False),
        ("192.0.2.7", "192.0.2.0/30,2.7,x/y,::/0", True),
        ("192.0.2.7:6443", "192.0.2.7:6443", False),
        ("[2001:db8::1]", "2001:db8:0::1", False),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", False),
        ("[2001:db8::1]", "2001:db8::/32", False),
        ("localhost", "", False),
        ("[::1]", "", False),
        ("127.8.0.1", "", False),
    ],
)
def test_no_proxy_follows_gos_rules(host, no_proxy, proxied):
    with mock.patch.dict(os.environ, {"HTTPS_PROXY": "proxy:1", "NO_PROXY": no_proxy}, clear=True):
        proxy = proxy_from_environment(urlsplit(f"https://{host}"))
    assert proxy == (urlsplit("http://proxy:1") if proxied else None)
