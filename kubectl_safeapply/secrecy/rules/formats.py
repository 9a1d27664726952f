"""Finds credentials by their format, under any name: tokens, private keys and password hashes.

The prefix, such as `ghp_`, stays readable, so that masked text still shows what was there.
"""

import re
from collections.abc import Callable, Iterator

from kubectl_safeapply.kube.encodings import decode_base64
from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
from kubectl_safeapply.secrecy.rules.hits import Detector, Hit, TextRule, compiled, end_of_match
from kubectl_safeapply.secrecy.rules.values import is_harmless, stands_out

_BREAK = r"(?:\s|\\{1,4}[rn])"
_KEY_BEGINS = rf"-----BEGIN [A-Z0-9 ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----{_BREAK}*"
_KEY_ENDS = rf"{_BREAK}{{0,200}}-----END "
# The body of a key that has no END line: any number of lines of base64.
_KEY_CUT_SHORT = rf"(?:{_BREAK}{{0,200}}(?:[A-Za-z0-9+/=]{{16,}}|<redacted>))*"
_PASSWORD_HASH = r"\$(?:2[aby]|apr1|6|argon2id)\$(<redacted>|[\w./$=,+]{22,})"
_AUTHORIZATION = r"""\b(Bearer|Basic) +([^\s"'\\,;]{8,})"""


def _token(prefixes: str, shortest: int, shape: str = "", example: str = "") -> TextRule:
    """Makes a rule for tokens: a prefix, then at least `shortest` characters that match `shape`."""
    listed = prefixes.split()
    pattern = rf"(?<![A-Za-z0-9])(?:{'|'.join(map(re.escape, listed))})(<redacted>|[\w.-]+=*)"

    def find(text: str, _lowered: str) -> Iterator[Hit]:
        for match in compiled(pattern).finditer(text):
            rest = match[1].rstrip(".")
            # Require a capital or a digit, so that a name like npm_config_registry is no token.
            has_the_shape = len(rest) >= shortest and compiled(shape or r".*[A-Z0-9]").match(rest)
            if has_the_shape or rest == PLACEHOLDER:
                yield "token", match.start(1), match.start(1) + len(rest)

    body = example or "a" * shortest + "1"
    return TextRule(
        find,
        cues=prefixes.lower().split(),
        hides=[f"{prefix}«{body}»" for prefix in listed],
        shows=[prefix + other for prefix in listed for other in ("a1", "_name" * shortest)],
    )


def _find_private_keys(text: str, _lowered: str) -> Iterator[Hit]:
    position, has_ends = 0, True
    while begin := compiled(_KEY_BEGINS).search(text, position):
        start = begin.end()
        last = text.find("-----END ", start) if has_ends else -1
        has_ends = last >= 0
        if has_ends:
            ending = compiled(_KEY_ENDS).search(text, max(start, last - 200), last + 9)
            position = ending.start() if ending else last
        else:
            position = end_of_match(_KEY_CUT_SHORT, text, start)
        if not is_harmless(text[start:position].strip(".")):
            yield "private-key", start, position


def _find_authorizations(text: str, _lowered: str) -> Iterator[Hit]:
    """Finds the credential after `Bearer` or `Basic`, unless the word that follows is prose."""
    for match in compiled(_AUTHORIZATION).finditer(text):
        scheme, value = match.groups()
        if scheme == "Basic":
            is_credential = b":" in (decode_base64(value) or b"")
        else:
            is_credential = stands_out(value.replace(".", "")) and not is_harmless(value)
        if is_credential or value == PLACEHOLDER:
            yield "header", *match.span(2)


def _matching(detector: Detector, pattern: str) -> Callable[[str, str], Iterator[Hit]]:
    return lambda text, _: ((detector, *each.span(1)) for each in compiled(pattern).finditer(text))


TOKENS = (
    _token("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", 30),  # GitHub
    _token("glpat- glptt- glrt- gldt- glagent-", 20),  # GitLab
    _token("xoxb- xoxp- xoxa- xoxr- xoxs- xapp-", 20),  # Slack
    _token("sk_live_ sk_test_ rk_live_ whsec_", 20),  # Stripe
    _token("sk-ant- sk-proj- sk-svcacct-", 30),  # Anthropic and OpenAI
    _token("AIza GOCSPX- ya29.", 28),  # Google
    _token("hvs. hvb.", 24),  # Vault
    _token("glsa_ glc_", 30),  # Grafana
    _token("dop_v1_ doo_v1_", 60),  # DigitalOcean
    _token("shpat_ shpss_", 32),  # Shopify
    _token("SG.", 60),  # SendGrid
    _token("npm_", 36),
    _token("pypi-AgE", 50),
    _token("dckr_pat_", 20),
    _token("hf_", 34),  # Hugging Face
    _token("NRAK-", 27),  # New Relic
    _token("tskey-", 20),  # Tailscale
    _token("AGE-SECRET-KEY-", 58),
    # A JSON Web Token. Require its dots, because other JSON in base64 starts with `eyJ` too.
    _token("eyJ", 30, r"[^.]*(?:\.[^.]*\.[^.]*){1,2}\Z", "hbGciOiJub25lIn0.eyJzdWIiOiJhIn0.c2ln"),
)
RULES = (
    *TOKENS,
    TextRule(
        _find_private_keys,
        cues=["private key"],
        hides=["-----BEGIN EC PRIVATE KEY-----\n«MHcCAQEE»\n-----END EC PRIVATE KEY-----"],
        shows=["-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----"],
    ),
    TextRule(
        _matching("token", _PASSWORD_HASH),
        cues=["$2", "$apr1$", "$6$", "$argon2"],
        hides=["admin:$2y$«10$abcdefghijklmnopqrstuv»"],
        shows=["awk '{print $2}'"],
    ),
    TextRule(
        _find_authorizations,
        cues=["bearer ", "basic "],
        hides=["sends Bearer «copper-falcon-33» along", "Basic «YTpodW50ZXIy»"],
        shows=["Basic authentication and Bearer tokens"],
    ),
    # Our diff prints `<redacted> (after)`. Flag that text, so that it is refused in a manifest.
    TextRule(
        _matching("copy", r"(<redacted>) \((?:before|after)\)"),
        cues=["<redacted> ("],
        hides=["run «<redacted>» (after)"],
        shows=["run <redacted> (twice)"],
    ),
    # `kubectl describe secret` prints the length of each value, which is hidden too.
    TextRule(
        _matching("manifest", r"(?m)^[\w.-]+: {2,}(\d+|<redacted>) bytes\r?$"),
        cues=["data\n====", "data\r\n===="],
        hides=["Data\n====\ndsn:  «24» bytes\n"],
        shows=["size:  24 bytes\n"],
    ),
)
