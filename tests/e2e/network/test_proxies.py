"""Proxies, side by side with kubectl.

Go exempts `localhost` from proxies only in lower case. So `LOCALHOST` is a name that follows the
rules for remote servers, and yet stays on loopback when a rule sends it there directly.
"""

import sys

import pytest

from harness.builders import config_map
from harness.canaries import b64, canary
from harness.faulty_relay import Reply, faulty_relay
from harness.proxies import http_proxy, socks_proxy
from harness.side_by_side import (
    as_seen_by_server,
    both_act_as,
    both_refuse,
    configure,
    kubectl_request,
    our_request,
)

PASSWORD = canary()


def routes(cluster, tunnels, env=None):
    """The tunnels that kubectl opened, and those that we did. Both must get through."""
    opened = []
    for request in (kubectl_request, our_request):
        tunnels.clear()
        result, seen = as_seen_by_server(cluster, lambda request=request: request(cluster, env))
        assert seen, result
        opened.append(set(tunnels))
    return opened


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_proxy_url_is_used_with_its_credentials_whatever_no_proxy_says(cluster, scheme):
    with http_proxy(cluster.plane, tls=scheme == "https") as (port, tunnels):
        configure(cluster, cluster={"proxy-url": f"{scheme}://me:{PASSWORD}%40@127.0.0.1:{port}"})
        theirs, ours = routes(cluster, tunnels, {"NO_PROXY": "*"})
    target = f"127.0.0.1:{cluster.plane.port}"
    assert ours == theirs == {(target, f"Basic {b64(f'me:{PASSWORD}@')}", None)}


@pytest.mark.parametrize(
    ("host", "variables", "proxied"),
    [
        ("LOCALHOST", {"HTTPS_PROXY": "http://{proxy}"}, True),
        ("LOCALHOST", {"https_proxy": "{proxy}", "HTTPS_PROXY": ""}, True),
        ("LOCALHOST", {"HTTP_PROXY": "{proxy}", "ALL_PROXY": "{proxy}"}, False),
        ("LOCALHOST", {"HTTPS_PROXY": "{proxy}", "no_proxy": "a, localhost"}, False),
        ("LOCALHOST", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "localhost:{port}"}, False),
        ("LOCALHOST", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "localhost:1,.localhost,host"}, True),
        ("localhost", {"HTTPS_PROXY": "{proxy}"}, False),
        ("127.0.0.1", {"HTTPS_PROXY": "{proxy}"}, False),
    ],
)
def test_the_proxy_variables_mean_what_they_mean_to_kubectl(cluster, host, variables, proxied):
    port = cluster.plane.port
    configure(
        cluster, cluster={"server": f"https://{host}:{port}", "tls-server-name": "kubernetes"}
    )
    with http_proxy(cluster.plane) as (proxy_port, tunnels):
        proxy = f"127.0.0.1:{proxy_port}"
        env = {name: value.format(proxy=proxy, port=port) for name, value in variables.items()}
        theirs, ours = routes(cluster, tunnels, env)
    assert ours == theirs
    assert bool(ours) == proxied


def test_a_plain_http_server_is_asked_for_by_its_whole_url(cluster):
    asked = {}

    def record(request, forward):
        wanted = [request.headers.get(name) for name in ("Host", "Proxy-Authorization")]
        asked[request.headers["User-Agent"].partition("/")[0]] = [request.path[:24], *wanted]
        return Reply(403)

    server = f"http://127.0.0.1:{cluster.plane.port}"
    with faulty_relay(cluster.plane, record, tls=False) as url:
        proxy = url.replace("//", f"//me:{PASSWORD}@")
        configure(cluster, cluster={"server": server, "proxy-url": proxy})
        kubectl_request(cluster)
        our_request(cluster)
    assert asked["kubectl-safeapply"] == asked["kubectl"]
    assert asked["kubectl"][0].startswith(server)


def test_a_proxys_refusal_is_reported_without_its_password(cluster):
    with http_proxy(cluster.plane, status=407) as (port, _):
        configure(cluster, cluster={"proxy-url": f"http://me:{PASSWORD}@127.0.0.1:{port}"})
        assert both_refuse(cluster) == (
            f"cannot reach the server {cluster.plane.url} through the proxy "
            f"http://127.0.0.1:{port}: the proxy answered 407; check its user name and password"
        )


def test_a_socks_proxy_resolves_the_name_and_gets_its_credentials(cluster):
    with socks_proxy(cluster.plane) as (port, tunnels):
        entry = {
            "server": f"https://localhost:{cluster.plane.port}",
            "tls-server-name": "kubernetes",
            "proxy-url": f"socks5://me:{PASSWORD}%40@127.0.0.1:{port}",
        }
        configure(cluster, cluster=entry)
        assert both_act_as(cluster)["user"] == "admin"
        theirs, ours = routes(cluster, tunnels)
    assert ours == theirs == {("localhost", "me", f"{PASSWORD}@")}


def test_without_pysocks_a_socks_proxy_is_refused_and_not_bypassed(cluster, monkeypatch):
    monkeypatch.setitem(sys.modules, "socks", None)
    with socks_proxy(cluster.plane) as (port, _):
        configure(cluster, cluster={"proxy-url": f"socks5://me:{PASSWORD}@127.0.0.1:{port}"})
        assert "needs the PySocks package" in our_request(cluster)
    assert cluster.audit_events() == []


def test_the_flag_replaces_the_kubeconfigs_proxy(cluster):
    with http_proxy(cluster.plane) as (port, used), http_proxy(cluster.plane) as (other, unused):
        configure(cluster, cluster={"proxy-url": f"http://127.0.0.1:{other}"})
        cluster.safeapply(config_map(), f"--proxy-url=http://me:{PASSWORD}@127.0.0.1:{port}")
    assert used
    assert not unused
