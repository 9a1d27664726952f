"""Values that a program made up, which are credentials under any name and in any position."""

from collections.abc import Iterator

from kubectl_safeapply.secrecy.finding.guesses.patterns import compiled
from kubectl_safeapply.secrecy.finding.guesses.text_rule import Hit, TextRule

# Longer ones are certificates and files. This is 96 bytes in base64.
_LONGEST = 128
_PACKED = ("eyJ", "W3si", "H4sI")  # JSON and gzip in base64, which are unpacked and searched
_RUN = r"[\w+/-]{20,}={0,2}"
# A word, a constant, a number or a digest between the dashes of a name.
_PLAIN_PART = r"[a-z]{3,}\d{0,2}|[A-Z]{3,}|[A-Z][a-z]{3,}|[0-9a-f]{4,}|[0-9A-F]{4,}"
_PIECE = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+"
_WORD = r"(?i)(?=.*[aeiouy])(?!.*[^aeiouy]{5})(?-i:[A-Za-z][a-z]{2,})"
_STEPS_OF_A_PATH = r"/*(?:[a-z][a-z0-9_-]{0,30}/)*"
_MORE_AFTER_DOTS = r"(?:\.(?![a-z]+\d?\b)[\w-]+)*"
_SYMBOLS_BEFORE, _SYMBOLS_AFTER = r"[\w+/-]*[!#%^&*~][\w!#$%^&*~+/-]*\Z", r"(?:[!#%^*~]+[\w+/-]*)*"
_PEM_OF_NO_SECRET = r"-----BEGIN (?![A-Z0-9 ]*PRIVATE)[A-Z0-9 ]+-----[^-]*"
# These are followed by a digest or a public key, whatever its length.
_MARK_OF_NO_SECRET = (
    r"(?i)(?:\b(?:sha\d+|md5|h1)[:=]|\b(?:ssh-\w+|ecdsa-sha2-\w+) |[;,]base64,|ENC\[\S*)\Z"
)
_NAME_OF_NO_SECRET = (
    r"(?i)(?:pub(?:lic)?[_. -]?key|fingerprint|thumbprint|digest|checksum|integrity|sha\d*|hash)"
    r"""s?[\s"':=]*\Z"""
)
_LENGTHS_OF_DIGESTS_AND_KEYS = (24, 28, 43, 44, 64, 88)
_SYNTAX = r"://|a-z|A-Z|0-9|\$[{(]|\{\{|%[A-Za-z].*%[A-Za-z].*%[A-Za-z]"


def is_random(text: str) -> bool:
    """Whether it falls into many short pieces, few of which are words. camelCase has long ones."""
    parts = compiled(r"[A-Za-z0-9]+").findall(text)
    parts = [part for part in parts if not compiled(_PLAIN_PART).fullmatch(part)]
    core, size = "-".join(parts), sum(map(len, parts))
    if size < 15:
        return False
    if min(sum(map(str.isupper, core)), sum(map(str.islower, core))) < 3:
        return any(map(_is_random_in_one_case, parts))
    pieces = compiled(_PIECE).findall(core)
    in_words = sum(len(piece) for piece in pieces if compiled(_WORD).fullmatch(piece))
    return size < 3.3 * len(pieces) and in_words < 0.6 * size


def _is_random_in_one_case(part: str) -> bool:
    is_public_key = part.startswith("age1")
    numbers, letters = (len(compiled(each).findall(part)) for each in (r"\d+", r"(?i)[g-z]"))
    return len(part) >= 24 and numbers >= 4 and letters >= 6 and not is_public_key


def has_a_random_run(text: str) -> bool:
    """Whether it has a generated value, or base64."""
    runs = set(compiled(_RUN).findall(text))
    return any(len(run) > _LONGEST or is_random(run) for run in runs)


def is_digest_or_public_key(before: str, value: str) -> bool:
    """`before` is the value's name, or the text that leads up to it."""
    if compiled(_MARK_OF_NO_SECRET).search(before) or compiled(r"sha\d{1,3}-").match(value):
        return True
    has_the_length = len(value) in _LENGTHS_OF_DIGESTS_AND_KEYS and value[-1] == "="
    return (has_the_length or len(value) in (43, 64)) and bool(
        compiled(_NAME_OF_NO_SECRET).search(before)
    )


def find_generated(text: str, _lowered: str) -> Iterator[Hit]:
    if _is_one_password_with_symbols(text):
        yield "generated", 0, len(text)
        return
    position = 0
    while run := compiled(f"{_PEM_OF_NO_SECRET}|({_RUN})").search(text, position):
        (start, position), before = run.span(), text[max(0, run.start() - 40) : run.start()]
        if not run[1] or len(run[1]) > _LONGEST or run[1].startswith(_PACKED):
            continue
        if not is_random(run[1]):
            continue
        if _is_a_line_of_a_block(text, start, position):
            position = _match_end(r"(?:\s+[\w+/]{20,}=*)*", text, position)
        elif not is_digest_or_public_key(before, run[1]):
            if before.endswith((".", ":")) and "://" in before:
                start = _match_end(_STEPS_OF_A_PATH, text, start)
            elif symbols := compiled(_SYMBOLS_BEFORE).search(before):
                start -= len(symbols[0])
            position = _match_end(_MORE_AFTER_DOTS + _SYMBOLS_AFTER, text, position)
            yield "generated", start, position


def _is_one_password_with_symbols(text: str) -> bool:
    if not compiled(r"(?=.*[!#$%^&*?<>|~;])[!-~]{20,64}").fullmatch(text):
        return False
    has_a_name = compiled(r"-{0,2}[A-Za-z][a-z_.-]{3,}[=:]|[A-Z_]{4,}=").match(text)
    return not has_a_name and not compiled(_SYNTAX).search(text) and is_random(text)


def _is_a_line_of_a_block(text: str, start: int, end: int) -> bool:
    """Whether it is wrapped base64, which is as long as a file."""
    next_line = compiled(r"\r?\n[ \t]*([A-Za-z0-9+/]{60,76})\s").match(text, end)
    return bool(next_line and len(next_line[1]) == end - start)


def _match_end(pattern: str, text: str, start: int) -> int:
    match = compiled(pattern).match(text, start)
    return match.end() if match else start


RULE = TextRule(
    find_generated,
    cues=[],
    hides=[
        "UPSTREAM: «Zq8vLm2xKp4wTr7yHb3nQe5d»",
        "unpack x.7z «-pZq8vLm2xKp4wTr7yHb3n»",
        "https://example.com/ping/«Zq8v-m2xKp4wTr7_Hb3nQe5d»?a=b",
        "«Zq8v!m2xK#4wTr7y$b3nQe5d»",
        "login «k7x2mq9vz4wp8rt3yb6nh5ds»",
    ],
    shows=[
        "RemoveSelfLinkInV1beta1IPv6DualStack TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "9f86d081884c7d659a2feaa0c55ad015 123e4567-e89b-12d3-a456-426614174000",
        "sha256-n4bQgYhMfWWaL+qgxVrQFaO/TxsrC4Is0V1sFbDwCgg=",
        "publicKey: xTIBA5rboUvnH4htodjb6e697QjLERt1NAB4mZqp8Dg=",
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGq8vLm2xKp4wTr7yHb3nQe5dZq8vLm2xKp4wTr7yHb3",
        "-----BEGIN CERTIFICATE-----\nMIIEowZq8vLm2xKp4wTr7yHb3n\n-----END CERTIFICATE-----",
    ],
)
