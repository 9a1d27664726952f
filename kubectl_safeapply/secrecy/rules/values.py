"""Judges a value by its shape: whether it is harmless, or looks like a credential."""

import re
from itertools import pairwise

from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
from kubectl_safeapply.secrecy.rules.hits import compiled
from kubectl_safeapply.secrecy.rules.names import Hint, is_an_id, strongest_hint_in
from kubectl_safeapply.secrecy.rules.references import (
    LONGEST_REFERENCE,
    NAME_OF_WORDS,
    is_reference,
    may_hold_a_password,
    names_a_secret,
    points_elsewhere,
    without_references,
)

# Values that are never a credential: switches, permissions, a type's name, and empty values.
_KEYWORDS = frozenset(
    """true false yes no on off none null nil enabled disabled required optional auto always never
    ro rw read write allow deny inherit string
    ~ 0 -1 {} [] "" ''""".split()  # noqa: SIM905
)
_HARMLESS_SHAPE = r"""(?x)
    \d{1,4}(?:ms|[smhd]) | 0\.\d+ | \d(?:\.\d+)?e-\d\d?    # a duration, or a fraction
  | 0x[0-9A-F]{16}                                         # a GPG key's id
  | [^\w\s]{1,2} | \[?([*.xX=\#_-])\1{2,}\]?               # an operator, a ruler, or stars
"""
_FOLDERS = (
    "app|certs?|config|data|dev|etc|home|keys|mnt|opt|root|run|secrets?|srv|tmp|usr|va[ru]l?t?"
)
_PATH = rf"""(?x)
    /(?:{_FOLDERS})(?:/[\w.@$(){{}}*-]*)*
  | (?:\.{{0,2}}|~|\$\{{?\w+\}}?|\$\(\w+\))(?:/[a-z_.-]+\d?){{2,}}/?
  | [\w./~$(){{}}-]*\.(?:pem|key|crt|json|txt|ya?ml|conf|jks|p12|keytab)
"""
_COUNT_OR_RELATIVE_PATH = r"-?\d{1,4}(?:\.\d+)?|[a-z]+(?:/[a-z_.-]+\d?){2,}"
_SCHEME = r"(?i)(?:Bearer|Basic|Token|ApiKey|Api-Key|Splunk|GenieKey|Bot) +(?=\S)"
# A word of 10 or more characters with letters and digits that is no host or path, or long base64.
_GENERATED = r"(?=\S*[A-Za-z])(?=\S*\d)[^\s./:]{10,}|[A-Za-z0-9+/]{20,}={0,2}"
_PHRASE = r"(?=.{18})[a-z]+(?:-[a-z]+){2,}"
_USER_AND_PASSWORD = r"[\w.@-]+:(?!/|\d+\Z)[^\s:]{4,}|\w+/(?=[^/]*[\d-])[^\s/.$]{8,}"
# Upper and lower case with digits in between, or letters and digits with one of `!`, `#` and `@`.
_LIKE_A_PASSWORD = (
    r"(?=.*[a-z])(?=.*[A-Z])(?=(?:.*?[a-z]\d+[A-Za-z]){2})[\w+/=-]{8,200}"
    r"|(?=.*\d)(?=.*[A-Za-z]{2})(?=.*[!#@])\w[\w!#@$%^&*-]{7,63}"
)
_LIKE_A_KEY = r"(?=\S*[A-Za-z])(?=\S*[\d+=!@#%^&])\S+|\d{8,}|(?i:\w*(?:secret|pass|change)\w*)"
_FLAG = (
    r"--?(?!(?:\D*\d+[a-z]){2}|.=)[a-z](?:[a-z0-9._-]|[A-Z](?=[a-z]{2}))*(?:=|\Z)"
    r"|-[A-Za-z0-9]{1,3}\Z|--?\Z|-D[a-z]{2,}[\w.-]*(?:=|\Z)|-X(?:X:|m[sx]\d|[a-z]{2,}(?::|\Z))"
)
_UNLIKE_A_NAME = r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20}|.[+=!@#%^&]"


def is_credential(name: str, value: str, hint: Hint, trusted: Hint) -> bool:
    """Whether the setting `name` holds a credential. `hint` is how strongly its name suggests so.

    `trusted` is the weakest hint at which the name is evidence enough. With a weaker `hint`, the
    value itself must look like a credential.
    """
    if value.startswith(PLACEHOLDER):
        return True
    if hint == Hint.ABOUT:
        is_suspect = bool(compiled(_LIKE_A_PASSWORD).fullmatch(value)) and not is_an_id(name)
    elif hint <= Hint.POSSIBLE:
        # Most "keys" only name something, so check the shape. In an `X-Key` header, any word
        # counts.
        shape = r"\S+" if name.startswith("X-") else _LIKE_A_KEY
        is_a_key = hint >= trusted and compiled(shape).fullmatch(value.strip())
        is_a_name = hint != Hint.VAGUE and compiled(NAME_OF_WORDS).fullmatch(value)
        is_suspect = bool(is_a_key or stands_out(value, hint)) and not is_a_name
    else:
        is_suspect = hint >= trusted or stands_out(value, hint)
        is_suspect &= hint == Hint.SURE or not _is_prose_or_harmless_file(value)
    return is_suspect and not is_harmless(value, hint) and not names_a_secret(name, hint, value)


def _is_prose_or_harmless_file(value: str) -> bool:
    """Whether a value is a sentence, or a file with keys such as `password` but no password."""
    if "\n" in value.strip():
        names = " ".join(compiled(r"""(?m)^[ \t{"']{0,80}([\w.-]+)["']? ?[:=]""").findall(value))
        return strongest_hint_in(names) > Hint.NONE and not may_hold_a_password(value)
    has_grammar = not {"the", "to", "of", "for"}.isdisjoint(value.split())
    return has_grammar and value.count(" ") > 5 and is_only_words(value)


def is_harmless(value: str, hint: Hint = Hint.SURE) -> bool:
    """Whether a value is empty, encrypted, a switch, a duration, a path, a URL or a reference.

    `hint` rates the value's name. Below SURE, a small number or a relative path is harmless too.
    """
    value = value.strip()
    if value.startswith("ENC[AES256_GCM,"):
        return True  # encrypted by sops
    if len(value) > LONGEST_REFERENCE:
        return False
    if not value or value.lower() in _KEYWORDS or compiled(_HARMLESS_SHAPE).fullmatch(value):
        return True
    if value.isalnum() and not value[0].isdigit():
        return False
    if compiled(_PATH).fullmatch(value):
        return not any(map(looks_generated, re.split(r"[/.\0]", without_references(value))))
    if hint < Hint.SURE and compiled(_COUNT_OR_RELATIVE_PATH).fullmatch(value):
        return True
    return is_reference(value) or points_elsewhere(value)


def is_flag(word: str) -> bool:
    """Whether a word is a command-line flag, rather than a password that starts with a dash."""
    return bool(compiled(_FLAG).match(word))


def stands_out(value: str, hint: Hint = Hint.SURE) -> bool:
    """Whether a value looks like a credential by its shape alone.

    A generated value always does. If `hint` is above FAINT, so do `user:password` and a passphrase
    such as `correct-horse-battery`.
    """
    if looks_generated(value):
        return True
    shapes = (_PHRASE, _USER_AND_PASSWORD) if hint > Hint.FAINT and len(value) > 8 else ()
    return any(compiled(shape).fullmatch(value[:LONGEST_REFERENCE].strip()) for shape in shapes)


def looks_generated(value: str) -> bool:
    if len(value) < 10:
        return False
    if re.search(r"\d", value[:LONGEST_REFERENCE]):
        return bool(compiled(_GENERATED).fullmatch(value[:LONGEST_REFERENCE].strip()))
    return value.isalpha() and _changes_case_often(value[:LONGEST_REFERENCE])


def _changes_case_often(letters: str) -> bool:
    """Whether the case changes at 40% or more of the letters, which is rare in camelCase."""
    changes = sum(a.isupper() != b.isupper() for a, b in pairwise(letters))
    return changes * 5 >= len(letters) * 2


def cannot_be_a_name(value: str) -> bool:
    """Whether a word is too random, or has the wrong symbols, to name a Secret or its key."""
    return (
        " " not in value
        and not value.startswith("${")
        and bool(compiled(_UNLIKE_A_NAME).search(value[:LONGEST_REFERENCE]))
    )


def length_of_scheme(value: str) -> int:
    """Returns the length of a leading HTTP authentication scheme such as `Bearer `, or 0."""
    scheme = compiled(_SCHEME).match(value) if " " in value[:9] else None
    return scheme.end() if scheme else 0


def is_only_words(value: str) -> bool:
    return bool(compiled(r"[A-Za-z]?[a-z]*(?:[\s.,'/_-]+[A-Za-z]+)*\.?").fullmatch(value[:200]))
