"""Finds credentials in URLs and connection strings. `pairs` finds those in a URL's query."""

import re
from collections.abc import Iterator

from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
from kubectl_safeapply.secrecy.rules.hits import Hit, TextRule, compiled, line_before
from kubectl_safeapply.secrecy.rules.values import is_harmless, stands_out

# The rest of a URL. It stops at the next `://`, because several URLs may be joined by commas.
_AFTER_SCHEME = r"""://((?:\{\{[^{}\n]{0,99}\}\}|\\"|[^\s":]|:(?!//)|"(?=[^\s",/]{0,99}@))*)"""
_ONE_URL = r"[a-z][a-z0-9+.:-]{0,40}://[^\s:/@]*:([^\n]*)@[\w.\[\]:,-]+(?:[/?][^\s@]*)?\s*"
_HOST_AND_PORT = (
    r"[^:]*:(?:\d{1,5}|\$\{?[A-Z_]+\}?|\$\(\w+\))(?:[/?,;'](?P<more>.*)|\Z)|[^:]*[/?]|\["
)
# After a host and its port, an `@` can belong to a path, a query or a digest.
_PATH_WITH_AT = (
    r"[\w./-]*(?<=/)@|[\w./-]*(?:@sha\d|\s)|[a-z./-]*\?[\w=&%.+-]*@|[a-z/]*/[\w.+-]+@\w+\.\w"
)
_WITHOUT_SCHEME = (
    # Go's MySQL driver
    r"""(?<![^\s"'=])[\w.$(){}-]{1,64}:(?!\s)([^\n]{1,200}?)@(?:tcp|unix)?\([^\s()@]*\)/""",
    r"""(?<![^\s"'=])\w{1,64}/([^\s"'/]{1,200})@(?!sha\d)(?://)?[\w.-]{1,99}:\d+/""",  # Oracle
    r"jdbc:oracle:\w+:\w{1,64}/(\S{1,200})@",
)
# Signs of a webhook's URL. Its path is a credential, because anyone who knows it can post there.
_WEBHOOK_WORDS = (
    r"hook|slack|discord|teams|mattermost|telegram|victorops|pagerduty|opsgenie|hc-ping|heartbeat"
)
_WEBHOOK = r"""https?://([^\s/"']{1,200})(/(?:[^\s"'?#,;<\\]|<redacted>)*)"""
_AN_ID = r"\d|[a-z][A-Z]\w{0,20}[a-z][A-Z]|<|^(?=.{18})\w+-\w+-"
_DOCUMENTATION = (
    r"(?:github|gitlab)\.com|(?:docs?|www|help|support)\.|(?!hooks\.)[\w.-]*\.slack\.com"
)


def find_user_info(text: str, _lowered: str) -> Iterator[Hit]:
    for pattern in _WITHOUT_SCHEME:
        for match in compiled(pattern).finditer(text):
            if not is_harmless(match[1]):
                yield "url", *match.span(1)
    # If the whole text is one URL, its password may even contain spaces and quotes.
    if len(text) < 2000 and text.count("://") == 1 and (url := compiled(_ONE_URL).fullmatch(text)):
        if _has_user_info(text.partition("://")[2]) and not is_harmless(url[1]):
            yield "url", *url.span(1)
        return
    for url in compiled(_AFTER_SCHEME).finditer(text):
        user_info, start = _user_info(url[1]), url.start(1)
        user, colon, password = user_info.partition(":")
        if colon and "${" in user and "}" not in user:  # ${env:USER}
            user, _, password = user_info.partition("}:")
            user += "}"
        if password and _has_user_info(url[1]) and not is_harmless(password):
            yield "url", start + len(user) + 1, start + len(user_info)
        elif _is_token(user) and (not password or is_harmless(password)):
            yield "url", start, start + len(user)


def _user_info(rest: str) -> str:
    """Returns `user:password` from the text after `://`. The password may contain `@` or `/`."""
    host = compiled(r"@[\w.\[\]:,$(){}-]*(?:[/?]|\Z)").search(rest[:2000])
    return rest[: host.start()] if host else rest.rpartition("@")[0]


def _has_user_info(rest: str) -> bool:
    """Whether the text after `://` starts with `user:password@`, rather than `host:port/path@`."""
    address = compiled(_HOST_AND_PORT).match(rest.partition("@")[0] + "@")
    if not address or not address["more"]:
        return not address
    return not compiled(_PATH_WITH_AT).match(rest, address.start("more"))


def _is_token(user: str) -> bool:
    return user == PLACEHOLDER or ("/" not in user and stands_out(user) and not is_harmless(user))


def find_webhooks(text: str, lowered: str) -> Iterator[Hit]:
    for url in compiled(_WEBHOOK).finditer(text):
        line = line_before(lowered, url.start(), 60)
        if compiled(_WEBHOOK_WORDS).search(line + url[0][:300].lower()):
            yield from _secret_path(url)


def find_webhook_under(name: str, text: str) -> Iterator[Hit]:
    """Finds the secret part of the URL in `text`, if the field's `name` suggests a webhook."""
    url = compiled(_WEBHOOK).match(text)
    if url and compiled(_WEBHOOK_WORDS).search(name.lower()):
        yield from _secret_path(url)


def _secret_path(url: re.Match[str]) -> Iterator[Hit]:
    """Finds the secret part of a webhook's path, from the first segment that looks like an id."""
    host, path, start = url[1], url[2], url.start(2)
    if "." not in host or compiled(_DOCUMENTATION).match(host) or path.startswith("/docs/"):
        return
    for step in compiled(r"[^/]{8,}").finditer(path):
        if compiled(_AN_ID).search(step[0][:200]) and not is_harmless(step[0]):
            yield "webhook", start + step.start(), start + len(path.rstrip(").`"))
            return


RULES = (
    TextRule(
        find_user_info,
        cues=["@"],
        hides=["postgres://app:«9/x»@db", "app:«two words»@tcp(db)/app", "app/«x»@db:1521/shop"],
        shows=["https://app@example.com", "oci://registry:5000/app@sha256:12"],
    ),
    TextRule(
        find_webhooks,
        cues=["://"],
        hides=["https://hooks.slack.com/services/«T0A1B2C3D/B4E5F6G7H/x»"],
        shows=["https://example.slack.com/archives/C0A1B2C3D"],
    ),
)
