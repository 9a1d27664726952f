"""HTTP requests to the API server, with connection pools, credentials and retries."""

import contextlib
import random
import re
import ssl
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple
from urllib.parse import SplitResult, quote, urlencode

import urllib3

from kubectl_safeapply._version import VERSION
from kubectl_safeapply.errors import ClusterError
from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.network.credentials import (
    Credential,
    CredentialSource,
    Headers,
    SharedCredential,
)
from kubectl_safeapply.network.diagnosis import NetworkFailure, Stage, diagnose
from kubectl_safeapply.network.tls import KeyPair, Trust, tls_context
from kubectl_safeapply.network.urls import origin, pool_manager, port_of
from kubectl_safeapply.parallel import DEFAULT_WORKERS

_WARNING = re.compile(r'(\d{3}) \S+ "((?:[^"\\]|\\.)*)"')

# In seconds. It exceeds the API server's own limit of 60, so that its clearer error arrives first.
DEFAULT_TIMEOUT = 65.0
_CONNECT_TIMEOUT = 10.0
_LONGEST_TIMEOUT = 86_400.0
_LONGEST_RETRY_AFTER = 30
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0

_BUSY_RETRIES = 10
_GATEWAY_FAILURES, _GATEWAY_RETRIES = (502, 503, 504), 4
# Retry a 500 only once: it may be a brief etcd failure, but some invalid input also causes it.
_SERVER_ERROR_RETRIES = 1
_NETWORK_RETRIES = {Stage.HOPELESS: 0, Stage.TIMED_OUT: 2, Stage.DROPPED: 4, Stage.NOT_SENT: 5}
_ADVICE = {
    "authority": "check certificate-authority and tls-server-name",
    "client certificate": "check the client certificate",
    "time limit": "--request-timeout sets the limit",
}


@holds_values
class Endpoint(NamedTuple):
    server: SplitResult
    trust: Trust = Trust()
    proxy: SplitResult | None = None
    # Only a Python caller's ApiClient can set these three; a kubeconfig can't.
    proxy_headers: Headers = ()
    proxy_tls: ssl.SSLContext | None = None
    assert_hostname: str | Literal[False] | None = None

    @property
    def url(self) -> str:
        """The server's URL, without credentials."""
        return origin(self.server) + self._path_prefix

    @property
    def request_prefix(self) -> str:
        """What precedes an API path: the server URL's path, or the whole URL if plain HTTP is sent
        through an HTTP proxy."""
        forwarded = self.proxy and self.server.scheme == "http" and "http" in self.proxy.scheme
        return self.url if forwarded else self._path_prefix

    @property
    def _path_prefix(self) -> str:
        return quote(self.server.path.rstrip("/"), safe="/%:@!$&'()*+,;=")

    def open_pool(self, key_pair: KeyPair | None, size: int) -> urllib3.HTTPConnectionPool:
        """Returns a pool of connections to the server. It does not connect until first used."""
        settings: dict[str, Any] = {"maxsize": size}
        if self.server.scheme == "https" or (self.proxy and self.proxy.scheme == "https"):
            settings |= {
                "ssl_context": tls_context(self.trust, key_pair),
                "cert_reqs": ssl.CERT_REQUIRED if self.trust.verify else ssl.CERT_NONE,
                "server_hostname": self.trust.server_name,
                "assert_hostname": self.assert_hostname,
            }
        if not self.trust.verify:
            # Silence urllib3's warning. The user chose this, and only our `output` may print.
            hosts = (re.escape(url.hostname or "") for url in (self.server, self.proxy) if url)
            message = f".* host '({'|'.join(hosts)})'"
            warnings.filterwarnings("ignore", message, urllib3.exceptions.InsecureRequestWarning)
        manager = pool_manager(self.proxy, self.proxy_headers, self.proxy_tls, **settings)
        host = self.server.hostname
        return manager.connection_from_host(host, port_of(self.server), self.server.scheme)


@holds_values
class Response(NamedTuple):
    status: int
    body: bytes
    warnings: tuple[str, ...] = ()
    repeated: bool = False  # the request was retried, and an earlier try may have taken effect
    has_audit_id: bool = False  # the API server sends an Audit-Id header, and a gateway does not


class Transport:
    """Sends requests. It retries every HTTP method, so every write must be safe to repeat."""

    def __init__(
        self,
        endpoint: Endpoint,
        credential_source: CredentialSource,
        *,
        headers: Headers = (),
        pool_size: int = DEFAULT_WORKERS,
        timeout: float | None = None,
        compress: bool = True,
        trace: Callable[[str], None] | None = None,
    ) -> None:
        self.server = endpoint.url
        self._endpoint = endpoint
        self._prefix = endpoint.request_prefix
        self._credential = SharedCredential(credential_source)
        self._headers = urllib3.HTTPHeaderDict(headers)
        self._headers["User-Agent"] = f"kubectl-safeapply/{VERSION}"
        self._headers["Accept-Encoding"] = "gzip" if compress else "identity"
        seconds = min(timeout or DEFAULT_TIMEOUT, _LONGEST_TIMEOUT)
        connect = seconds if timeout else _CONNECT_TIMEOUT
        self._timeout = urllib3.Timeout(connect=connect, read=seconds)
        self._trace = trace
        self._pool_size = pool_size
        self._pools: dict[KeyPair | None, urllib3.HTTPConnectionPool] = {}
        self._pools_lock = threading.Lock()
        self._closed = threading.Event()
        self._has_answered = False

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: bytes | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> Response:
        """Sends a request to a percent-encoded `path`, and returns even a redirect or HTTP error.

        A 401 or a network failure raises ClusterError, once retries are used up.
        """
        if query:
            path += f"?{urlencode(query, errors='surrogateescape')}"
        headers = {"Accept": accept} | ({} if body is None else {"Content-Type": content_type})
        failures = busy_answers = 0
        repeated = renewed = False
        while True:
            credential = self._credential.get()
            outcome = self._attempt(method, path, headers, body, credential)
            if isinstance(outcome, NetworkFailure):
                if failures >= self._retries_after(outcome):
                    raise self._unreachable(outcome)
                repeated |= outcome.stage is not Stage.NOT_SENT
                self._closed.wait(_back_off(failures))
                failures += 1
            elif outcome.status == 401:
                if renewed or self._credential.get(rejected=credential).is_same_as(credential):
                    raise self._unauthorized(credential)
                renewed = True
            elif busy_answers < _retries_after_answer(outcome):
                repeated |= outcome.status != 429
                self._closed.wait(_retry_after(outcome, default=_back_off(busy_answers)))
                busy_answers += 1
            else:
                warnings = _warning_texts(outcome.headers.getlist("Warning"))
                has_audit_id = "Audit-Id" in outcome.headers
                return Response(outcome.status, outcome.data, warnings, repeated, has_audit_id)

    def stream(self, path: str, query: Mapping[str, str]) -> Response | Iterator[bytes]:
        """Sends a GET with no retry. Returns its lines as they arrive, or a Response if not 200."""
        headers, credential = {"Accept": "application/json"}, self._credential.get()
        url = f"{path}?{urlencode(query)}"
        outcome = self._attempt("GET", url, headers, None, credential, is_stream=True)
        if isinstance(outcome, NetworkFailure):
            raise self._unreachable(outcome)
        lines = _lines(outcome)
        return lines if outcome.status == 200 else Response(outcome.status, b"".join(lines))

    def close(self) -> None:
        """Closes the pools. Requests that wait for a retry fail; those in flight finish."""
        self._closed.set()
        with self._pools_lock:
            for pool in self._pools.values():
                pool.close()

    def _attempt(
        self,
        method: str,
        path: str,
        own_headers: dict[str, str],
        body: bytes | None,
        credential: Credential,
        *,
        is_stream: bool = False,
    ) -> urllib3.BaseHTTPResponse | NetworkFailure:
        headers = self._headers.copy()
        headers.update(own_headers)
        if credential.authorization:
            headers["Authorization"] = credential.authorization
        pool = self._pool(credential.key_pair)
        started = time.monotonic()
        outcome: urllib3.BaseHTTPResponse | NetworkFailure
        try:
            outcome = pool.urlopen(
                method,
                self._prefix + path,
                body,
                headers,
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=self._timeout,
                preload_content=not is_stream,
            )
            self._has_answered = True
        except urllib3.exceptions.HTTPError as error:
            outcome = diagnose(error)
        if self._trace:
            result = "no answer" if isinstance(outcome, NetworkFailure) else outcome.status
            self._trace(f"{method} {path} {result} in {(time.monotonic() - started) * 1000:.0f} ms")
        return outcome

    def _pool(self, key_pair: KeyPair | None) -> urllib3.HTTPConnectionPool:
        """Returns `key_pair`'s own pool, because an open connection can't change certificates."""
        with self._pools_lock:
            if self._closed.is_set():
                raise ClusterError(f"the connection to {self.server} has been closed")
            if key_pair not in self._pools:
                self._pools[key_pair] = self._endpoint.open_pool(key_pair, self._pool_size)
            return self._pools[key_pair]

    def _retries_after(self, failure: NetworkFailure) -> int:
        # If the server has never answered, the address is probably wrong, so fail at once.
        if failure.stage is Stage.NOT_SENT and not self._has_answered:
            return 0
        return _NETWORK_RETRIES[failure.stage]

    def _unreachable(self, failure: NetworkFailure) -> ClusterError:
        proxy = self._endpoint.proxy
        route = f" through the proxy {origin(proxy)}" if proxy else ""
        return ClusterError(
            f"cannot reach the server {self.server}{route}: {failure.with_advice(_ADVICE)}"
        )

    def _unauthorized(self, credential: Credential) -> ClusterError:
        if self._endpoint.server.scheme == "http" and not credential.authorization:
            advice = "credentials are not sent over plain HTTP, so use an https:// address"
        else:
            advice = "your credentials are wrong or have expired, so log in again"
        return ClusterError(f"the server {self.server} answered 401 Unauthorized; {advice}")


def _lines(response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
    """Yields a response's lines, and ends without an error if the connection breaks."""
    with contextlib.closing(response), contextlib.suppress(urllib3.exceptions.HTTPError):
        yield from response


def _warning_texts(values: Iterable[str]) -> tuple[str, ...]:
    """Returns the texts of the `Warning` headers with code 299, the only code Kubernetes uses."""
    return tuple(
        re.sub(r"\\(.)", r"\1", text).encode("latin-1").decode(errors="replace")
        for value in values
        for code, text in _WARNING.findall(value)
        if code == "299"
    )


def _retries_after_answer(response: urllib3.BaseHTTPResponse) -> int:
    if response.status == 429 or (response.status >= 500 and "Retry-After" in response.headers):
        return _BUSY_RETRIES
    if response.status in _GATEWAY_FAILURES:
        return _GATEWAY_RETRIES
    return _SERVER_ERROR_RETRIES if response.status >= 500 else 0


def _retry_after(response: urllib3.BaseHTTPResponse, default: float) -> float:
    try:
        return min(max(int(response.headers["Retry-After"]), 0), _LONGEST_RETRY_AFTER)
    except (KeyError, ValueError):
        return default


def _back_off(earlier_retries: int) -> float:
    """Returns the seconds to wait before a retry, with jitter so threads don't retry together."""
    return min(_FIRST_PAUSE * 2.0**earlier_retries, _LONGEST_PAUSE) * random.uniform(0.5, 1)
