"""A `kubernetes.client.ApiClient` in place of a kubeconfig."""

from contextlib import closing

import pytest
from kubernetes import client, config

from harness.canaries import assert_no_canary, canary
from harness.proxies import http_proxy
from harness.side_by_side import surroundings
from kubectl_safeapply.cluster.config.api_client import connect_api_client
from kubectl_safeapply.errors import ClusterError, ConfigError


@pytest.fixture
def api_client(cluster):
    with surroundings(cluster), config.new_client_from_config(str(cluster.kubeconfig)) as loaded:
        loaded.configuration.refresh_api_key_hook = None
        yield loaded


def set_token(configuration, token):
    configuration.api_key = dict.fromkeys(configuration.api_key, f"Bearer {token}")


def statuses(api_client, count=1):
    with closing(connect_api_client(api_client).transport) as transport:
        return [transport.request("GET", "/api").status for _ in range(count)]


def test_its_host_authority_token_and_default_headers_are_used(cluster, api_client):
    api_client.set_default_header("Impersonate-User", "erin")
    assert statuses(api_client) == [200]
    (event,) = cluster.audit_events()
    assert (event["user"]["username"], event["impersonatedUser"]["username"]) == ("admin", "erin")
    connection = connect_api_client(api_client)
    assert (connection.server, connection.namespace) == (cluster.plane.url, "default")


def test_its_refresh_hook_is_asked_for_every_request(cluster, api_client):
    tokens = [cluster.plane.tokens["admin"], cluster.plane.tokens["nobody"] + "\n"]
    api_client.configuration.refresh_api_key_hook = lambda it: set_token(it, tokens.pop(0))
    assert statuses(api_client, 2) == [200, 200]
    assert {event["user"]["username"] for event in cluster.audit_events()} == {"admin", "nobody"}


def test_the_text_of_its_hooks_exception_is_not_repeated(api_client):
    api_client.configuration.refresh_api_key_hook = lambda _: int(canary())
    with pytest.raises(ConfigError, match="refresh raised ValueError") as raised:
        statuses(api_client)
    assert_no_canary(str(raised.value), "the error")


def test_its_proxy_and_no_proxy_are_used(cluster, api_client):
    configuration, password = api_client.configuration, canary()
    with http_proxy(cluster.plane) as (port, tunnels):
        configuration.proxy = f"http://127.0.0.1:{port}"
        configuration.proxy_headers = {"Proxy-Authorization": password}
        assert statuses(api_client) == [200]
        configuration.no_proxy = "127.0.0.1"
        assert statuses(api_client) == [200]
    assert tunnels == [(f"127.0.0.1:{cluster.plane.port}", password, None)]


@pytest.mark.parametrize("name", ["tls_server_name", "assert_hostname"])
@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
def test_its_tls_settings_are_used(api_client, name):
    setattr(api_client.configuration, name, "kubernetes")
    assert statuses(api_client) == [200]
    setattr(api_client.configuration, name, "wrong")
    with pytest.raises(ClusterError, match="not trusted"):
        statuses(api_client)
    api_client.configuration.assert_hostname = None
    api_client.configuration.verify_ssl = False
    assert statuses(api_client) == [200]


def test_one_that_was_never_configured_is_refused():
    with pytest.raises(ConfigError, match="has no host"):
        connect_api_client(client.ApiClient(client.Configuration()))
