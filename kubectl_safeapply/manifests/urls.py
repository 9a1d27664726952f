"""Downloads `-f URL`, on a connection of its own that never has the cluster's credentials."""

import threading
from urllib.parse import urljoin, urlsplit

import urllib3

from kubectl_safeapply.errors import printable
from kubectl_safeapply.manifests import limits
from kubectl_safeapply.manifests.documents import Refusal
from kubectl_safeapply.network.diagnosis import diagnose
from kubectl_safeapply.network.tls import context_trusting_the_system
from kubectl_safeapply.network.urls import basic_from_url, pool_manager, proxy_from_environment

SILENCE_SECONDS = 30.0
TOTAL_SECONDS = 120.0
MAX_REDIRECTS = 10

_RETRIES = urllib3.Retry(
    total=2,
    other=0,
    status_forcelist=(500, 502, 503, 504),
    backoff_factor=0.25,
    raise_on_status=False,
    respect_retry_after_header=False,
)
_HINTS = {
    401: "it needs credentials, so download the file and pipe it to `-f -`",
    403: "check that the link is public and has not expired",
    404: "check the address",
    407: "check the credentials in HTTPS_PROXY or HTTP_PROXY",
}


def source_name(url: str) -> str:
    """Returns the URL for messages, without the user, password and query, which may be secret."""
    scheme, _, rest = url.partition("://")
    address = rest.partition("?")[0].partition("#")[0]
    # A password with an unescaped /, ? or # spills into `host` and `path`, as in
    # `https://user:pass/word@example.com`. If that may have happened, show neither.
    host, _, path = address.partition("/")
    if "@" in rest[len(host) :] and ":" in host:
        return f"{scheme}://..."
    return printable(f"{scheme}://{host.rpartition('@')[2]}{'/' if path else ''}{path}")


def download(url: str) -> bytearray:
    source = source_name(url)
    outcome: list[bytearray | Exception] = []

    def fetch() -> None:
        try:
            outcome.append(_follow_redirects(url, source))
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            outcome.append(Refusal(source, f"can't be downloaded: {_explain(error)}"))
        except Exception as error:
            outcome.append(error)

    # Download in a thread, so that we can limit the total time. A socket timeout would not stop a
    # slow DNS lookup, or a server that keeps sending a few bytes at a time.
    thread = threading.Thread(target=fetch, daemon=True)
    thread.start()
    thread.join(TOTAL_SECONDS)
    if not outcome:
        why = f"the download passed the limit of {TOTAL_SECONDS:g} seconds; save the file first"
        raise Refusal(source, why)
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def _follow_redirects(url: str, source: str) -> bytearray:
    for _ in range(MAX_REDIRECTS + 1):
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https"):
            raise Refusal(source, "redirects to an address that is not http or https")
        proxy, authorization = proxy_from_environment(parts), basic_from_url(parts)
        without_credentials = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        with pool_manager(proxy, ssl_context=context_trusting_the_system()) as pool:
            response = pool.request(
                "GET",
                without_credentials,
                headers={"Authorization": authorization} if authorization else {},
                redirect=False,
                retries=_RETRIES,
                timeout=SILENCE_SECONDS,
                preload_content=False,
            )
            with response:
                location = response.get_redirect_location()
                if not location:
                    return _body(response, source)
        # A relative redirect keeps the URL's user and password. An absolute one drops them.
        url = urljoin(url, location)
    raise Refusal(source, f"redirects more than {MAX_REDIRECTS} times")


def _body(response: urllib3.BaseHTTPResponse, source: str) -> bytearray:
    if response.status != 200:
        hint = _HINTS.get(response.status, "check the address, or try again later")
        raise Refusal(source, f"the server answered {response.status}; {hint}")
    if (response.length_remaining or 0) > limits.MAX_BYTES:
        raise Refusal(source, limits.TOO_LARGE)
    content = limits.join_within_limit(response.stream(limits.CHUNK_BYTES), source)
    if content[:256].lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise Refusal(source, "is a web page, not a manifest; use the address of the raw file")
    return content


def _explain(error: Exception) -> str:
    if isinstance(error, ValueError):
        return "the address, or the proxy's, is malformed"
    why = diagnose(error).with_advice({"authority": "name its authority in SSL_CERT_FILE"})
    is_proxy = isinstance(getattr(error, "reason", error), urllib3.exceptions.ProxyError)
    return f"the proxy of HTTPS_PROXY or HTTP_PROXY failed: {why}" if is_proxy else why
