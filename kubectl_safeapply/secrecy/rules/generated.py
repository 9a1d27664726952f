"""Finds randomly generated values, which count as credentials under any name or with no name."""

from collections.abc import Iterator

from kubectl_safeapply.secrecy.rules.hits import Hit, TextRule, compiled, end_of_match
from kubectl_safeapply.secrecy.rules.names import is_an_id

# The longest credential: 96 bytes in base64. Longer runs of base64 are certificates and files.
_LONGEST = 128
_PACKED = ("eyJ", "W3si", "H4sI")  # how JSON and gzip start in base64; `guesser` unpacks them
# A word of 20 to 64 characters. The group `value` leaves out a leading `name=` and any quotes.
_LONG_WORD = (
    r"""(?<!\S)(?=\S{20})((?:-{0,2}[A-Za-z][a-z_.-]{2,40}|[A-Z][A-Z0-9_]{2,40})[=:])?(["']?)"""
    r"(?P<value>[!-~]{20,64}?)\2(?:(?<=[\"'])[,;])?(?!\S)"
)
_RUN = r"[\w+/-]{20,}={0,2}"
# A part of a dashed name that is not random: a word, a constant, a number or a hex digest.
_PLAIN_PART = r"[a-z]{3,}\d{0,2}|[A-Z]{3,}|(?:[A-Z][a-z]{3,})+|[0-9a-f]{4,}|[0-9A-F]{4,}"
_PIECE = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+"
_PRONOUNCEABLE = r"(?i)(?=.*[aeiouy])(?!.*[^aeiouy]{5})(?-i:[A-Za-z][a-z]{2,})"
_STEPS_OF_A_PATH = r"/*(?:[a-z][a-z0-9_-]{0,30}/)*"
_MORE_AFTER_DOTS = r"(?:\.(?![a-z]+\d?\b)[\w-]+)*"
_SYMBOLS_BEFORE, _SYMBOLS_AFTER = r"[\w+/-]*[!#%^&*~][\w!#$%^&*~+/-]*\Z", r"(?:[!#%^*~]+[\w+/-]*)*"
# A PEM block other than a private key, or a value that sops has encrypted.
_PUBLIC_BLOCK = r"-----BEGIN (?![A-Z0-9 ]*PRIVATE)[A-Z0-9 ]+-----[^-]*|ENC\[[^\s\]]*"
# What follows such a prefix is a digest, a public key, a file or a cloud id, whatever its length.
_PREFIX_OF_PUBLIC_DATA = (
    r"(?i)(?:\b(?:sha\d+|md5|h1)[:=]|\b(?:ssh-\w+|ecdsa-sha2-\w+) |[;,]base64,"
    r"|(?:ocid1|\barn:)[^\s,]*)\Z"
)
_NAME_OF_PUBLIC_DATA = (
    r"(?i)(?:pub(?:lic)?[_. -]?key|fingerprint|thumbprint|digest|checksum|integrity|sha\d*|hash)"
    r"""s?[\s"':=]*\Z"""
)
_NAME_OF_A_PUBLISHED_KEY = r"""(?i)(?:publishable|site)[_.-]?key[\s"':=]*\Z"""
# Matches a path or URL, but not base64 with slashes. A path's segments are judged one by one.
_PATH = r"/[a-z]{5,}/|\A(?=.*/).*-.*-"
_SVG_PATH = r"(?i)[mlhvcsqtaz]?(?:[\d.,-]+[mlhvcsqtaz]{1,2}){3,}[\d.,-]*(?:\W|\Z)"
# Symbols that belong to a URL, connection string, regular expression, tag, template or date format.
_SYNTAX = (
    r"\A//|\A\.\.|://|[;&?](?:[A-Z]?[a-z_]{3,}\w*|[A-Z]{3,})=|a-z|A-Z|0-9|\\[dnsw.].*\\[dnsw.]"
    r"|\$[{(](?:\w+[})]|[A-Z_]{4})|\A<.*>\Z|\{\{|ENC\[|%[A-Za-z].*%[A-Za-z].*%[A-Za-z]"
)


def _is_random(text: str) -> bool:
    """Whether a text looks random: digits and changes of case split it into short non-words."""
    steps = text.split("/") if compiled(_PATH).search(text) else [text]
    return any(_is_random_segment(step, has_slashes="/" in text) for step in steps)


def _is_random_segment(text: str, *, has_slashes: bool) -> bool:
    every = compiled(r"[A-Za-z0-9]+").findall(text)
    parts = [part for part in every if not compiled(_PLAIN_PART).fullmatch(part)]
    core, size = "-".join(parts), sum(map(len, parts))
    has_words = len(every) > len(parts) and max(map(len, every)) < 12
    is_a_name = text.count("-") > 3 and (has_words or sum(map(str.isdigit, every)) > 2)
    if size < 15 or is_a_name or compiled(_SVG_PATH).match(text):
        return False
    if min(sum(map(str.isupper, core)), sum(map(str.islower, core))) < 3:
        # In a path or a host name, random text that is all upper or all lower case is just an id.
        return not has_slashes and len(every) <= 2 and any(map(_is_random_in_one_case, parts))
    pieces = compiled(_PIECE).findall(core)
    return size < 3.3 * len(pieces) and _letters_in_words(pieces) < 0.6 * size


def _letters_in_words(pieces: list[str]) -> int:
    return sum(len(piece) for piece in pieces if compiled(_PRONOUNCEABLE).fullmatch(piece))


def _is_random_in_one_case(part: str) -> bool:
    is_public_key = part.startswith("age1")
    numbers, letters = (len(compiled(each).findall(part)) for each in (r"\d+", r"(?i)[g-z]"))
    return len(part) >= 24 and numbers >= 4 and letters >= 6 and not is_public_key


def has_a_random_run(text: str) -> bool:
    """Whether a text has a random-looking word, or a long run of base64."""
    runs = set(compiled(_RUN).findall(text))
    if any(len(run) > _LONGEST or _is_random(run) for run in runs):
        return True
    return any(_is_a_password_with_symbols(each[2]) for each in compiled(_LONG_WORD).findall(text))


def is_no_secret(before: str, value: str) -> bool:
    """Whether a value is a digest, public key or id, judging by the name or text `before` it."""
    if compiled(_PREFIX_OF_PUBLIC_DATA).search(before) or compiled(r"sha\d{1,3}-").match(value):
        return True
    if compiled(_NAME_OF_A_PUBLISHED_KEY).search(before) or is_an_id(before):
        return True
    # The lengths of common digests and public keys in base64, with padding and without.
    has_the_length = len(value) in ((24, 28, 43, 44, 64, 88) if value.endswith("=") else (43, 64))
    return has_the_length and bool(compiled(_NAME_OF_PUBLIC_DATA).search(before))


def _find_with_symbols(text: str, _lowered: str) -> Iterator[Hit]:
    for word in compiled(_LONG_WORD).finditer(text):
        if _is_a_password_with_symbols(word["value"]):
            yield "generated", *word.span("value")


def _find_runs(text: str, _lowered: str) -> Iterator[Hit]:
    position = 0
    while run := compiled(f"{_PUBLIC_BLOCK}|({_RUN})").search(text, position):
        (start, position), before = run.span(), text[max(0, run.start() - 40) : run.start()]
        word = run[1]
        if not word or len(word) > _LONGEST or word.startswith(_PACKED) or not _is_random(word):
            continue
        if _is_wrapped_base64(text, start, position):
            position = end_of_match(r"(?:\s+[\w+/]{20,}=*)*", text, position)
        elif not is_no_secret(before, word):
            if before.endswith((".", ":")) and "://" in before:
                start = end_of_match(_STEPS_OF_A_PATH, text, start)
            elif symbols := compiled(_SYMBOLS_BEFORE).search(before):
                start -= len(symbols[0])
            position = end_of_match(_MORE_AFTER_DOTS + _SYMBOLS_AFTER, text, position)
            yield "generated", start, position


def _is_a_password_with_symbols(word: str) -> bool:
    symbols = set(compiled(r"[!#$%^&*?<>|~;]|=(?=\w)").findall(word))
    is_mostly_symbols = len(compiled(r"[^A-Za-z0-9]").findall(word)) * 2 > len(word)
    if not symbols or is_mostly_symbols or compiled(_SYNTAX).search(word):
        return False
    pieces = compiled(_PIECE).findall(word)
    in_words = _letters_in_words([piece for piece in pieces if len(piece) > 3])
    numbers = sum(map(str.isdigit, pieces))
    has_variety = len(symbols) > 2 and numbers + sum(map(str.isupper, pieces)) > 2
    is_jumbled = has_variety and in_words * 3 < len(word) < len(pieces) * 4
    return is_jumbled or _is_random(word)


def _is_wrapped_base64(text: str, start: int, end: int) -> bool:
    """Whether the span is one line of wrapped base64: another line of the same length follows."""
    next_line = compiled(r"\s{1,80}([A-Za-z0-9+/]{60,76})\s").match(text, end)
    return bool(next_line and len(next_line[1]) == end - start)


WITH_SYMBOLS = TextRule(
    _find_with_symbols,
    cues=[],
    hides=["«Zq8v!m2xK#4wTr7y$b3nQe5d»", "UPSTREAM='«k7(x2m_q9@vz4w*p8rt3=yb6n!h5d&s0f#j1^c»'"],
    shows=["^[a-zA-Z0-9]+(?:_[a-zA-Z0-9]+)*$", "%Y-%m-%dT%H:%M:%S.%fZ|%H:%M"],
)
RUNS = TextRule(
    _find_runs,
    cues=[],
    hides=[
        "UPSTREAM: «Zq8vLm2xKp4wTr7yHb3nQe5d»",
        "unpack x.7z «-pZq8vLm2xKp4wTr7yHb3n»",
        "https://example.com/ping/«Zq8v-m2xKp4wTr7_Hb3nQe5d»?a=b",
        "login «k7x2mq9vz4wp8rt3yb6nh5ds»",
    ],
    shows=[
        "RemoveSelfLinkInV1beta1IPv6DualStack TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "9f86d081884c7d659a2feaa0c55ad015 123e4567-e89b-12d3-a456-426614174000",
        "sha256-n4bQgYhMfWWaL+qgxVrQFaO/TxsrC4Is0V1sFbDwCgg=",
        "publicKey: xTIBA5rboUvnH4htodjb6e697QjLERt1NAB4mZqp8Dg=",
        "ENC[AES256_GCM,data:Zq8vLm2xKp4wTr7yHb3nQe5d,iv:Zq8vLm2xKp4wTr7yHb3nQe5d=,type:str]",
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGq8vLm2xKp4wTr7yHb3nQe5dZq8vLm2xKp4wTr7yHb3",
        "-----BEGIN CERTIFICATE-----\nMIIEowZq8vLm2xKp4wTr7yHb3n\n-----END CERTIFICATE-----",
    ],
)
