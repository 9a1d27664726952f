"""Recognises references: values such as `${PASSWORD}` that only say where a credential is."""

import re
from collections.abc import Iterable
from functools import lru_cache

from kubectl_safeapply.kube.paths import Json, Path
from kubectl_safeapply.secrecy.rules.hits import compiled, end_of_match
from kubectl_safeapply.secrecy.rules.names import Hint, hint_of, strongest_hint_in, words_of

LONGEST_REFERENCE = 500
# A variable or template expression of a common tool, unless it has a literal default. The group
# `name` matches ambiguous forms like `$word`, which could be part of a password. Those count as
# references only if they have a word such as TOKEN.
_REFERENCE = r"""(?x)
    \$\((?:[^()]|\([^()]*\))*\) | `[^`]*\ [^`]*`      # Kubernetes, and a command's output
  | \$?\{\{(?:[^{}]|\{[^{}]*\})*\}\} | \{%[^{}]*%\} | <%[^<>]*%> | \(\([a-z][\w./-]*\)\)
  | \$\{(?:[a-z]+:)?[^{}:]*(?::[-=]?(?:\$\w+|\$\{[^{}]*\}|\$\([^()]*\)|""|'')?|:\?[^{}]*)?\}
  | \$\{(?:file|vault|secrets?|env):[^{}]*\} | <path:[^<>]*>
  | <(?!redacted>)(?:[A-Za-z][a-z]+(?:64)?(?:[_-][a-z]+|\ \w+|[A-Z][a-z]+)*|[A-Z][A-Z_ -]+)>
  | (?:\$__[a-z]+|\$ENV|[%\#])\{[^{}]*\} | \{(?:(?:env|file)[.:][\w./~-]+|\$\w+|[A-Z_]+|\d?)\}
  | \$(?:[A-Z]+|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|[a-z]+(?:_[a-z]+)+|\d|env:\w+)(?!\w)
  | %\([\w.]+\)s | %env\([\w:]+\)% | %[A-Z_]+% | __[A-Z][A-Z_]*__ | @[A-Z_]+@ | %(?:\[\d\])?s
  | (?P<name>\$(?:[A-Z0-9]+|[a-zA-Z]+(?:[.:-][a-zA-Z]+)*)(?!\w) | \{[a-z_.()]+(?:\[.\w+.\])?\})
"""
_GAP = "\0"  # what `without_references` puts in place of each reference
_ONLY_REFERENCES = r"""(?:![A-Za-z]+ )?(?:[\s"':@/\\;,$-]|\0(?:[._-][a-z]+\b)*)*"""
# References among plain words, as in `admin:$PASSWORD`, but not `$USER:swordfish` or `Top$Secret`.
_AMID_WORDS = r"""(?:[\s"'@/;,=._-]|:(?!\w)|\0(?!\w)|(?:[A-Za-z][a-z]+|[A-Z]{2,})\d?(?![\w\0]))*"""
# A literal in an expression: `$(echo x | base64)`, `{{ "x" | b64enc }}`, `{{ .a | default "x" }}`.
_LITERAL_INSIDE = (
    r"""\b(?:echo|printf)(?: -[a-z]+| ["']?%s["']?)* +(?!["']?(?:%s|\w+:\$))["']?[^\s$"'-]"""
    r"""|(?:\{\{-? *|\b(?:default|b64enc)[ (] *)["'][^"']"""
)
_POINTS_ELSEWHERE = r"""(?x)
    (?:[a-z][a-z0-9+.-]*://|arn:|env:|file:|classpath:|os\.environ/|ENC\[\w+@|encrypted:\w+!)\S+
  | >{0,2}(?:[a-z]+:)?[a-z-]*(?:vault|bao|secrets?-?manager|secretref|ssm|akeyless|conjur):\S+
  | [\w-]+@[a-z]*keyvault(?:\?\S+)? | @Microsoft\.KeyVault\(.*\) | projects/[\w-]+/[a-z]+/\S+
  | !(?:secret|env_var|include)\ \S+ | <set\ to\ the\ key\ .*           # `kubectl describe`
  | (?:args|self|config|settings|options|os|process|env|var|local|param(?:eter)?s?|org|com|io)
    (?:\.[A-Za-z_$]+)+[;,]?                                             # a lookup, or a class
  | (?:[a-z_]{2,}\.)+[a-z_]{3,}\(.*                                     # calls
  | (?:[A-Za-z_]+(?:\.|::))*(?:[a-z_]{3,}(?:[A-Z][a-z]+)*|[A-Z_]{3,})
    (?:\(\)|[(\[](?:[a-z_.]{3,}\()?(?:["'][\w<>./ -]+["']|\$[a-z_]{3,}\b).*[)\]])[;,]?
"""
_COMMAND = r'"?(?:\$\(\s{0,80}|`)[a-z_./][\w./-]{1,99}\s'

_SETTING_THAT_NAMES_A_SECRET = (
    r"(?:TOKEN|PASSWORD|CREDENTIALS?|CREDS|KEY|SSH|AUTH|CERT)_SECRETS?(?:_KEY)?\Z|_SECRETS\Z"
    r"|(?:K_S|KUBE|KUBERNETES|EXISTING)_SECRET"
)
_WORDS_OF_NAMES = frozenset(
    """AUTH CERT CERTIFICATE CERTS CONFIG CREDENTIALS CREDS ENV KEY KEYS NAME PASSWORD SECRET
    SECRETS SSH TLS TOKEN VARS""".split()  # noqa: SIM905
)
# Words that are common in made-up passwords, such as `my-top-secret`, and rare in Secrets' names.
_WORDS_OF_PASSWORDS = frozenset("A CHANGE IS ME MY SOME SUPER TOP VERY YOUR".split())  # noqa: SIM905
_REFERENCE_WORDS = frozenset({"REF", "REFS", "REFERENCE", "SELECTOR", "NAMES", "KEYS"})
_ANY_NAME = r"[a-z]+|[A-Z_]+|(?:(?:[a-z]+(?:\d{1,3}[a-z]*)?|\d{1,3})(?:[./_-]|\Z)){2,12}"
# A likely password after `:` or `=`: 8 or more characters with a digit, and not a host name.
_PASSWORD_IN_A_FILE = (
    r"""[:=][ \t"']{0,9}(?=\w[A-Za-z_!@#/-]{0,99}\d)[\w!@#/-]{8,200}(?![\w./:-])"""
)
NAME_OF_WORDS = r"(?:[a-z]+(?:\d[a-z]*)?(?:[._-]|\Z)){2,12}|[A-Z]+(?:_[A-Z]+){1,12}"


def without_references(value: str) -> str:
    def gap(match: re.Match[str]) -> str:
        return _GAP if not match["name"] or hint_of(match["name"]) >= Hint.VAGUE else match[0]

    return compiled(_REFERENCE).sub(gap, value.replace(_GAP, "?"))


def is_reference(value: str) -> bool:
    """Whether a value only refers to a credential, by a variable, a template or a command."""
    if len(value) > LONGEST_REFERENCE or _GAP not in (rest := without_references(value)):
        return False
    references = " ".join(each[0] for each in compiled(_REFERENCE).finditer(value))
    is_amid_words = strongest_hint_in(references) >= Hint.LIKELY and _consists_of(_AMID_WORDS, rest)
    return (is_amid_words or _consists_of(_ONLY_REFERENCES, rest)) and not holds_a_literal(value)


def _consists_of(pieces: str, text: str) -> bool:
    """Whether the pattern `pieces` matches the whole text. `fullmatch` could be very slow."""
    return end_of_match(pieces, text, 0) == len(text)


def holds_a_literal(expression: str) -> bool:
    return bool(compiled(_LITERAL_INSIDE).search(expression))


def is_a_template(text: str) -> bool:
    """Whether a text is a reference, or a file in which every credential is a reference."""
    lines = text.strip().splitlines()
    refers = (
        strongest_hint_in(line) >= Hint.LIKELY and _GAP in without_references(line[:200])
        for line in lines
    )
    has_a_literal = holds_a_literal(text) or may_hold_a_password(without_references(text))
    return is_reference(text) or (len(lines) > 1 and any(refers) and not has_a_literal)


def may_hold_a_password(file: str) -> bool:
    return bool(compiled(_PASSWORD_IN_A_FILE).search(file))


def points_elsewhere(value: str) -> bool:
    """Whether a value is a URL, a secret injector's reference such as `vault:…`, or code."""
    return bool(compiled(_POINTS_ELSEWHERE).fullmatch(value))


def end_of_substitution(text: str, start: int) -> int | None:
    """Returns where the shell's `$(…)` or backticks at `start` end, or None if there are none."""
    if not (opening := compiled(_COMMAND).match(text, start)):
        return None
    depth, marks = 1, compiled("`" if "`" in opening[0] else r"[()]")
    for mark in marks.finditer(text, opening.end(), start + LONGEST_REFERENCE):
        if not (depth := depth + (1 if mark[0] == "(" else -1)):
            return mark.end() + (text[start] == '"' and text.startswith('"', mark.end()))
    return end_of_match(rf"[^\n]{{0,{LONGEST_REFERENCE}}}", text, start)


def names_a_secret(name: str, hint: Hint, value: str) -> bool:
    """Whether a value is the name of a Secret or its key, as in `WEBHOOK_SECRET: webhook-cert`."""
    own, words = words_of(name[-200:]), set(words_of(value[:200]))
    is_made_up = not words.isdisjoint(_WORDS_OF_PASSWORDS) and "NAME" not in words
    if is_made_up or words.isdisjoint(_WORDS_OF_NAMES):
        return False
    if compiled(_SETTING_THAT_NAMES_A_SECRET).search("_".join(own)):
        return bool(compiled(_ANY_NAME).fullmatch(value))
    return hint < Hint.SURE and bool(compiled(NAME_OF_WORDS).fullmatch(value))


def is_unfilled(value: Json) -> bool:
    """Whether a Secret's value is still a template expression, such as `{{ .password }}`."""
    return (
        isinstance(value, str) and value.startswith(("${", "$(", "{{", "<")) and is_reference(value)
    )


def may_name_a_key(path: Path, siblings: Iterable[str] = ()) -> bool:
    """Whether a field, such as `secretRef.password`, probably holds the name of a Secret's key."""
    words = words_of(str(path[-1]))
    if words[-2:] == ["SECRET", "KEY"]:
        is_qualified = len(words) > 2 and words[-3] not in ("AWS", "S", "MINIO", "ACCESS", "API")
        is_an_item = len(path) > 1 and isinstance(path[-2], int)
        if is_qualified or is_an_item or not {"remoteRef", "secretName"}.isdisjoint(siblings):
            return True
    parents = [step for step in path[:-1] if isinstance(step, str)][-2:]
    if parents[-1:] != ["key"]:
        parents = parents[-1:]
    return any(map(_is_a_map_of_names, parents))


@lru_cache(maxsize=1024)
def _is_a_map_of_names(key: str) -> bool:
    *qualifiers, last = words_of(key) or [""]
    if last == "KEYS":
        return qualifiers[-1:] == ["SECRET"]
    return last in _REFERENCE_WORDS or (last == "SECRET" and bool(qualifiers))
