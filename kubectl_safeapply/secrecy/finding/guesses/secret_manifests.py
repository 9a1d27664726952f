"""A Secret's manifest in a text that is not YAML as a whole, such as a script that makes one."""

from collections.abc import Iterator

from kubectl_safeapply.secrecy.finding.guesses import extent
from kubectl_safeapply.secrecy.finding.guesses.patterns import compiled
from kubectl_safeapply.secrecy.finding.guesses.text_rule import Hit
from kubectl_safeapply.secrecy.finding.guesses.values import is_reference

# A key of YAML in block or flow style, or of JSON, which may be escaped.
_KEY = r"""(?m)(?:^[ \t-]{0,80}|(?:[{,]|\\n)\s{0,80})\\?["']?(?P<key>%s)\\?["']?[ \t]*:"""
_KIND = _KEY % "kind" + r"""\s*\\?["']?Secret(?:List)?\b"""
_DATA = _KEY % "data|stringData" + r"[ \t]*(?P<rest>[^\r\n]{0,200})"
_VALUE_IN_A_LINE = (
    r"""(?m)^[ \t]*(?:\#.*|["']?[\w.$(){}-]+["']?:(?=\s|\Z)[ \t]*(?:[|>]-?)?)?(.*)$"""
)
_IN_A_COMMENT = r"(?m)^[ \t]*#[ \t]*[\w.-]+: +(\S[^\r\n]*)"
_VARIABLE = r"""["']?\$(?:[a-z_]+|[A-Z_]+|[a-z]+(?:[A-Z][a-z]{2,})+)\d?["']?"""


def find_values(text: str, *, only_in_comments: bool) -> Iterator[Hit]:
    """Finds each block of values that are not all references. In doubt, it is the rest."""
    position = 0 if compiled(_KIND).search(text) else len(text)
    while data := compiled(_DATA).search(text, position):
        rest, position = data["rest"].strip(), data.end()
        if rest and not rest.startswith("#"):
            if not only_in_comments and not _is_no_value(rest):
                yield "manifest", data.start("rest"), len(text.rstrip())
                return
        elif block := extent.indented_block(
            text, extent.column_of(text, data.start("key")), position
        ):
            position = block[1]
            lines = compiled(_VALUE_IN_A_LINE).findall(text[slice(*block)])
            comments = compiled(_IN_A_COMMENT).finditer(text, data.end(), position)
            yield from (("manifest", *each.span(1)) for each in comments)
            if not only_in_comments and not all(_is_no_value(line.strip()) for line in lines):
                yield "manifest", *block


def _is_no_value(text: str) -> bool:
    is_empty = text in ("", "{}", '""', "''")
    return is_empty or is_reference(text) or bool(compiled(_VARIABLE).fullmatch(text))
