"""Reads the settings of a `kubernetes.client.ApiClient`, of version 30 or newer."""

import ssl
from typing import Any
from urllib.parse import SplitResult

from kubectl_safeapply.cluster.config.connection import Connection
from kubectl_safeapply.cluster.config.document import read_config_file
from kubectl_safeapply.errors import ConfigError
from kubectl_safeapply.network.credentials import Credential, Headers, header_value
from kubectl_safeapply.network.tls import KeyPair, Trust
from kubectl_safeapply.network.transport import Endpoint, Transport
from kubectl_safeapply.network.urls import parse_proxy, parse_server

_UNCONFIGURED_HOST = "http://localhost"


def connect_api_client(api_client: Any, namespace: str | None = None) -> Connection:
    """Returns a new connection that uses the ApiClient's server, credentials and headers."""
    configuration = getattr(api_client, "configuration", None)
    if configuration is None or not hasattr(api_client, "default_headers"):
        raise ConfigError("api_client must be a kubernetes.client.ApiClient")
    headers = dict(api_client.default_headers)
    if api_client.cookie:
        headers["Cookie"] = api_client.cookie
    endpoint = _endpoint(configuration)
    transport = Transport(
        endpoint, lambda: _credential(configuration), headers=_checked_headers(headers)
    )
    return Connection(transport, endpoint.url, namespace or "default", bool(namespace))


def _endpoint(configuration: Any) -> Endpoint:
    if configuration.host in (None, "", _UNCONFIGURED_HOST):
        raise ConfigError("the ApiClient has no host; load a configuration before you create it")
    trust = Trust(
        _authorities(configuration),
        verify=bool(configuration.verify_ssl),
        server_name=configuration.tls_server_name or None,
    )
    name = configuration.assert_hostname
    return Endpoint(
        parse_server(configuration.host, "the ApiClient's host"),
        trust,
        _proxy(configuration),
        proxy_headers=_checked_headers(configuration.proxy_headers or {}),
        proxy_tls=getattr(configuration, "proxy_ssl_context", None),
        assert_hostname=None if name is True else name,
    )


def _authorities(configuration: Any) -> bytes | None:
    path, data = configuration.ssl_ca_cert, getattr(configuration, "ca_cert_data", None)
    if isinstance(data, bytes):  # as in `ssl`, bytes mean DER, and text means PEM
        data = ssl.DER_cert_to_PEM_cert(data)
    parts = [read_config_file(path, "the ApiClient's ssl_ca_cert")] if path else []
    parts += [data.encode()] if data else []
    return b"\n".join(parts) if parts else None


def _proxy(configuration: Any) -> SplitResult | None:
    from kubernetes.client.rest import should_bypass_proxies

    if not configuration.proxy or should_bypass_proxies(
        configuration.host, configuration.no_proxy or ""
    ):
        return None
    return parse_proxy(configuration.proxy, "the ApiClient's proxy")


def _credential(configuration: Any) -> Credential:
    try:
        # `auth_settings` runs the ApiClient's refresh hook, which may also change `cert_file`.
        token = configuration.auth_settings().get("BearerToken", {}).get("value")
    except Exception as error:
        raise ConfigError(f"the ApiClient's token refresh raised {type(error).__name__}") from None
    certificate = configuration.cert_file
    key = configuration.key_file or certificate
    return Credential(
        # Strip the token, as the `kubernetes` package keeps the newline that ends a token file.
        header_value(token.strip(), "the ApiClient's token") if token else None,
        KeyPair(str(certificate), str(key)) if certificate else None,
        expires=0,  # the refresh hook decides when to renew, so call it before every request
    )


def _checked_headers(headers: Any) -> Headers:
    return tuple(
        (name, header_value(str(value), f"the ApiClient's {name} header"))
        for name, value in headers.items()
    )
