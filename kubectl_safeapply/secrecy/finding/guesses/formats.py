"""Credentials that their own format gives away, under any name.

What names the format stays readable, so that masked text is still known for what it is.
"""

from collections.abc import Iterator

from kubectl_safeapply.merge.secret_data import decode_base64
from kubectl_safeapply.secrecy.finding.detectors import Detector
from kubectl_safeapply.secrecy.finding.guesses.patterns import compiled
from kubectl_safeapply.secrecy.finding.guesses.values import is_harmless, stands_out
from kubectl_safeapply.secrecy.records.record import PLACEHOLDER

_BREAK = r"(?:\s|\\{1,4}[rn])"
_KEY_BEGINS = rf"-----BEGIN [A-Z0-9 ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----{_BREAK}*"
_KEY_ENDS = rf"{_BREAK}{{0,200}}-----END "
# With no END line: base64 and headers, over any number of lines.
_KEY_CUT_SHORT = rf"(?:{_BREAK}{{0,200}}(?:[A-Za-z0-9+/=]{{16,}}|<redacted>))*"
PEM_IN_BASE64 = "LS0tLS1CRUdJTi"

# Each prefix, with the least number of characters that follow it.
TOKEN_PREFIXES = {
    **dict.fromkeys(["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], 30),  # GitHub
    **dict.fromkeys(["glpat-", "glptt-", "glrt-", "gldt-", "glagent-"], 20),  # GitLab
    **dict.fromkeys(["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xapp-"], 20),  # Slack
    **dict.fromkeys(["sk_live_", "sk_test_", "rk_live_", "whsec_"], 20),  # Stripe
    **dict.fromkeys(["sk-ant-", "sk-proj-", "sk-svcacct-"], 30),  # Anthropic and OpenAI
    **dict.fromkeys(["AIza", "GOCSPX-", "ya29."], 28),  # Google
    **dict.fromkeys(["AKIA", "ASIA"], 16),  # AWS
    **dict.fromkeys(["hvs.", "hvb."], 24),  # Vault
    **dict.fromkeys(["glsa_", "glc_"], 30),  # Grafana
    **dict.fromkeys(["dop_v1_", "doo_v1_"], 60),  # DigitalOcean
    **dict.fromkeys(["shpat_", "shpss_"], 32),  # Shopify
    "SG.": 60,  # SendGrid
    "npm_": 36,
    "pypi-AgE": 50,
    "dckr_pat_": 20,
    "hf_": 34,  # Hugging Face
    "NRAK-": 27,  # New Relic
    "tskey-": 20,  # Tailscale
    "AGE-SECRET-KEY-": 58,
    "eyJ": 30,  # a JSON Web Token
}
_PREFIXES = "|".join(TOKEN_PREFIXES).replace(".", r"\.")
_TOKEN = rf"(?<![A-Za-z0-9])({_PREFIXES})(<redacted>|[\w.-]{{16,}}=*)"
_PASSWORD_HASH = r"\$(?:2[aby]|apr1|6|argon2id)\$(<redacted>|[\w./$=,+]{22,})"
_AUTHORIZATION = r"""\b(Bearer|Basic) +([^\s"'\\,;]{8,})"""


def find_private_keys(text: str, _lowered: str) -> Iterator[tuple[Detector, int, int]]:
    position, has_ends = 0, True
    while begin := compiled(_KEY_BEGINS).search(text, position):
        start = begin.end()
        last = text.find("-----END ", start) if has_ends else -1
        has_ends = last >= 0
        if has_ends:
            ending = compiled(_KEY_ENDS).search(text, max(start, last - 200), last + 9)
            position = ending.start() if ending else last
        else:
            body = compiled(_KEY_CUT_SHORT).match(text, start)
            position = body.end() if body else start
        if not is_harmless(text[start:position].strip(".")):
            yield "private-key", start, position


def find_encoded_private_keys(text: str, _lowered: str) -> Iterator[tuple[Detector, int, int]]:
    """As in a kubeconfig."""
    for match in compiled(PEM_IN_BASE64 + r"(<redacted>|[A-Za-z0-9+/]*=*)").finditer(text):
        decoded = decode_base64(match[0][: len(match[0]) // 4 * 4]) or b""
        if match[1] == PLACEHOLDER or b"PRIVATE KEY" in decoded:
            yield "private-key", *match.span(1)


def find_tokens(text: str, _lowered: str) -> Iterator[tuple[Detector, int, int]]:
    for match in compiled(_TOKEN).finditer(text):
        prefix, rest = match[1], match[2].rstrip(".")
        if rest == PLACEHOLDER or _has_the_shape(prefix, rest):
            yield "token", match.start(2), match.start(2) + len(rest)


def _has_the_shape(prefix: str, rest: str) -> bool:
    # A name such as npm_config_registry has neither capitals nor digits.
    if len(rest) < TOKEN_PREFIXES[prefix] or not compiled(r"[A-Z0-9]").search(rest):
        return False
    if prefix == "eyJ":
        return rest.count(".") in (2, 4)  # without dots, it is any JSON in base64
    if prefix in ("AKIA", "ASIA"):
        return bool(compiled(r"[A-Z0-9]{16}").fullmatch(rest))
    return True


def find_password_hashes(text: str, _lowered: str) -> Iterator[tuple[Detector, int, int]]:
    for match in compiled(_PASSWORD_HASH).finditer(text):
        yield "token", *match.span(1)


def find_marks_of_a_diff(text: str, _lowered: str) -> Iterator[tuple[Detector, int, int]]:
    """Wherever one stands, a credential stood, so that such a text is refused as input."""
    for match in compiled(r"<redacted>(?= \((?:before|after)\))").finditer(text):
        yield "copy", *match.span()


def find_authorizations(text: str, _lowered: str) -> Iterator[tuple[Detector, int, int]]:
    """Under the name `Authorization` any value is found. Elsewhere it must not be prose."""
    for match in compiled(_AUTHORIZATION).finditer(text):
        scheme, value = match.groups()
        if scheme == "Basic":
            is_credential = b":" in (decode_base64(value) or b"")
        else:
            is_credential = stands_out(value.replace(".", "")) and not is_harmless(value)
        if is_credential or value == PLACEHOLDER:
            yield "header", *match.span(2)
