"""What a value's own shape tells: that it is harmless, or that a program made it up."""

import re
from itertools import pairwise

from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
from kubectl_safeapply.secrecy.rules.hits import compiled
from kubectl_safeapply.secrecy.rules.names import Hint, hint_of

_LONGEST_HARMLESS = 500
_SWITCHES = frozenset(
    """true false yes no on off none null nil enabled disabled required optional auto always never
    ~ 0 -1 {} [] "" ''""".split()  # noqa: SIM905
)
# One reference to a value that is kept elsewhere, in the spellings of common tools.
_REFERENCE = r"""(?x)
    \$\((?:[^()]|\([^()]*\))*\)                       # Kubernetes, and the shell's command
  | \$?\{\{(?:[^{}]|\{[^{}]*\})*\}\}                  # templates
  | \$\{(?:[a-z]+:)?[^{}:]*(?::[-=]?(?:\$\w+|\$\{[^{}]*\}|""|'')?|:\?[^{}]*)?\}  # with no default
  | \$\{(?:file|vault|secrets?|env):[^{}]*\}
  | (?:\$__[a-z]+|\$ENV|[%\#])\{[^{}]*\} | \{(?:env\.\w+|\$\w+|[A-Z_]+|\d?)\}
  | \$(?:[A-Z]+|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|[a-z]+(?:_[a-z]+)+|\d|env:\w+)(?!\w)
  | <%[^<>]*%> | %\([\w.]+\)s | %env\([\w:]+\)% | %[A-Z_]+% | __[A-Z][A-Z_]*__ | @[A-Z_]+@ | %s
"""
_BETWEEN_REFERENCES = r"""(?:![A-Za-z]+ )?[\s"':@/\\;,-]*"""
# As in `$(echo x | base64)`, `{{ "x" | b64enc }}` and `{{ .Values.a | default "x" }}`.
_LITERAL_INSIDE = (
    r"""\b(?:echo|printf)(?: -[a-z]+| ["']?%s["']?)* +(?!["']?%s)["']?[^\s$"'-]"""
    r"""|(?:\{\{-? *|\b(?:default|b64enc)[ (] *)["'][^"']"""
)
_POINTS_ELSEWHERE = r"""(?x)
    (?:[a-z][a-z0-9+.-]*://|arn:|vault:|env:|file:|classpath:|os\.environ/)\S+
  | !(?:secret|env_var|include)\ \S+
  | (?:args|self|config|settings|options|os|process|env|var|local)(?:\.[A-Za-z_]+)+[;,]?
  | \d{1,4}(?:ms|[smhd])                                                # a duration
  | `[^`]*\ [^`]*`                                                      # a command's output
  | (?:[A-Za-z_]+(?:\.|::))*(?:[a-z_]{3,}(?:[A-Z][a-z]+)*|[A-Z_]{3,})       # a call or a lookup
    (?:\(\)|[(\[](?:[a-z_.]{3,}\()?(?:["'][\w<>./ -]+["']|\$[a-z_]{3,}\b).*[)\]])[;,]?
  | <set\ to\ the\ key\ .*                                               # `kubectl describe`
"""
_FOLDERS = (
    "app|certs?|config|data|dev|etc|home|keys|mnt|opt|root|run|secrets?|srv|tmp|usr|va[ru]l?t?"
)
_PATH = rf"""(?x)
    /(?:{_FOLDERS})(?:/[\w.@$(){{}}*-]*)*
  | (?:\.{{0,2}}|~|\$\{{?\w+\}}?|\$\(\w+\))(?:/[a-z_.-]+\d?){{2,}}/?
  | [\w./~$(){{}}-]*\.(?:pem|key|crt|json|txt|ya?ml|conf|jks|p12|keytab)
"""
_COUNT = r"-?\d{1,4}(?:\.\d+)?"
_SCHEME = r"(?i)(?:Bearer|Basic|Token|ApiKey|Api-Key|Splunk|GenieKey|Bot) +(?=\S)"
# A mix of letters and digits, or capitals amid lower case, in one word that is no host or path.
_GENERATED = r"(?=\S*[A-Za-z])(?=\S*\d)[^\s./:]{10,}|[A-Za-z0-9+/]{20,}={0,2}"
_PHRASE = r"(?=.{18})[a-z]+(?:-[a-z]+){2,}"
_USER_AND_PASSWORD = r"[\w.@-]+:(?!/|\d+\Z)[^\s:]{4,}|\w+/(?=[^/]*[\d-])[^\s/.$]{8,}"
# Letters of both cases with digits amid them, or a word with a symbol that no name has.
_LIKE_A_PASSWORD = (
    r"(?=.*[a-z])(?=.*[A-Z])(?=(?:.*?[a-z]\d+[A-Za-z]){2})[\w+/=-]{8,200}"
    r"|(?=.*\d)(?=.*[A-Za-z]{2})(?=.*[!#@])\w[\w!#@$%^&*-]{7,63}"
)
_FLAG = (
    r"--?(?!(?:\D*\d+[a-z]){2}|.=)[a-z](?:[a-z0-9._-]|[A-Z](?=[a-z]{2}))*(?:=|\Z)"
    r"|-[A-Za-z0-9]{1,3}\Z|--?\Z|-D[a-z]{2,}[\w.-]*(?:=|\Z)|-X(?:X:|m[sx]\d|[a-z]{2,}(?::|\Z))"
)
_NO_NAME = r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20}|.[+=!@#%^&]"


def is_credential(value: str, hint: Hint, trusted: Hint) -> bool:
    """Whether a value is a credential. With a hint below `trusted`, its shape must agree."""
    if value.startswith(PLACEHOLDER):
        return True
    if hint == Hint.ABOUT:
        return bool(compiled(_LIKE_A_PASSWORD).fullmatch(value)) and not is_harmless(value, hint)
    return (hint >= trusted or stands_out(value, hint)) and not is_harmless(value, hint)


def is_harmless(value: str, hint: Hint = Hint.SURE) -> bool:
    """Whether it is empty, a switch, a count, a path, or wholly a reference."""
    value = value.strip()
    if value.startswith("ENC[AES256_GCM,"):
        return True  # sops has encrypted it
    if len(value) > _LONGEST_HARMLESS:
        return False
    if not value or value.lower() in _SWITCHES:
        return True
    if value.isalnum() and not value[0].isdigit():
        return False
    if value[0] == "$" and value[1:].isalpha() and hint_of(value[1:]) > Hint.VAGUE:
        return True  # a script's variable, such as $password
    if is_reference(value):
        return True
    if compiled(_PATH).fullmatch(value):
        rest = compiled(_REFERENCE).sub("", value)
        return not any(map(looks_generated, re.split(r"[/.]", rest)))
    shapes = (_POINTS_ELSEWHERE, *([_COUNT] if hint < Hint.SURE else []))
    return any(compiled(shape).fullmatch(value) for shape in shapes)


def is_reference(value: str) -> bool:
    """Whether it holds nothing but references to values that are kept elsewhere."""
    rest, references = compiled(_REFERENCE).subn("", value[: _LONGEST_HARMLESS + 1])
    is_short = len(value) <= _LONGEST_HARMLESS
    if not (references and is_short and compiled(_BETWEEN_REFERENCES).fullmatch(rest)):
        return False
    return not compiled(_LITERAL_INSIDE).search(value)


def is_flag(word: str) -> bool:
    """Whether a word after a flag is the next flag. A generated password can start with a dash."""
    return bool(compiled(_FLAG).match(word))


def stands_out(value: str, hint: Hint = Hint.SURE) -> bool:
    """Whether it is unlike a word of prose or a name, given what its own name hints at."""
    if looks_generated(value):
        return True
    shapes = (_PHRASE, _USER_AND_PASSWORD) if hint > Hint.FAINT and len(value) > 8 else ()
    return any(compiled(shape).fullmatch(value[:_LONGEST_HARMLESS].strip()) for shape in shapes)


def looks_generated(value: str) -> bool:
    if len(value) < 10:
        return False
    if re.search(r"\d", value[:_LONGEST_HARMLESS]):
        return bool(compiled(_GENERATED).fullmatch(value[:_LONGEST_HARMLESS].strip()))
    return value.isalpha() and _changes_case_often(value[:_LONGEST_HARMLESS])


def _changes_case_often(letters: str) -> bool:
    """Whether the case changes more often than in camelCase, whose words have some four letters."""
    changes = sum(a.isupper() != b.isupper() for a, b in pairwise(letters))
    return changes * 5 >= len(letters) * 2


def cannot_be_a_name(value: str) -> bool:
    """Whether it can't be the name of a Secret, here or in an outside store, nor of a key."""
    return " " not in value and bool(compiled(_NO_NAME).search(value[:_LONGEST_HARMLESS]))


def length_of_scheme(value: str) -> int:
    """The length of a scheme such as `Bearer `, which stays readable."""
    scheme = compiled(_SCHEME).match(value) if " " in value[:9] else None
    return scheme.end() if scheme else 0
