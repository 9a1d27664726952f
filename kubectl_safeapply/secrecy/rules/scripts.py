"""In a script, a password's name may be followed by a variable or a call, and by no password."""

from collections import Counter
from functools import lru_cache

from kubectl_safeapply.secrecy.rules.hits import compiled

# Python, JavaScript, Go, Ruby, Lua or Rego. In these, a literal needs quotes.
_PROGRAM = r"""(?mx) ^[ \t]{0,80} (?:
    \#!.{0,40}(?:python|node|ruby|perl) | import\ [\w."({] | from\ [\w.]+\ import\b
  | package\ [\w.]+$ | (?:def|func|function|local\ function)\ [\w.]+\(\w
  | (?:const|let)\ \w+\ =[ ] | require[(\ ]["']
)"""
_SHELL = r"""(?m)^[ \t]{0,80}(?:#!.{0,40}sh\b|set -[a-z]|(?:fi|done|esac)$|echo |\w+="?\$\()"""
_BOUND = (
    r"(?<![\w.])(\w+)[ \t]{0,9}:?=(?!=)|\b(?:for|as|import) (\w+)"
    r"|\b(?:def|func|function) [\w.]{0,99}\(([^()]{0,300})"
)
_WORDS = (
    r"_*(?:[a-z]{2,}|[A-Z][a-z]{2,}|[A-Z]{3,})(?:_[a-zA-Z]+|[A-Z][a-z]{2,}|[A-Z]{2,}|64[a-z]*)*"
)
_EXPRESSION = (
    r"(?:await |new |&|(?P<brace>\$?\{))?(?P<root>[A-Za-z_]\w*)(?P<more>(?:\.[A-Za-z_]\w*)*[(\[{]?)"
)
_END_OF_EXPRESSION = r"""(?m)[,;)\]}]|[ \t]*(?:\r?$|\#|//)|[ ](?:if|or|and|[+%|?]|= None)"""
_FORMATTED = r"""[f`]["']?(?:[A-Z]\w+ )?(?:\$?\{[\w.\[\]()"']+\}:?)+["'`]|.[\w ]*\{\w*\}.\.format"""
_SHELL_VARIABLE = (
    r"""(?:"'")?(?:"?\$(?:(?:[a-z_]+(?:[A-Z][a-z]{2,})*|[A-Z_]+)\d?|\{[^{}:]*\})"?)+"""
    r"""(?![^\s;&|)`,}/\\'"])|\.\*[/|#]"""
)


def is_code(text: str, name: str, start: int) -> bool:
    """Whether the value of `name`, which begins at `start`, is an expression of a script."""
    is_a_variable = compiled(_SHELL_VARIABLE).match(text, start) and _is_shell(text)
    line = text[max(0, start - 200) : start].rpartition("\n")[2]
    is_a_field = text.startswith("{", start) and compiled(r"""\bf(["'])(?:(?!\1).)*\Z""").search(
        line
    )
    if is_a_variable or is_a_field or compiled(_FORMATTED).match(text, start):
        return True
    expression = compiled(_EXPRESSION).match(text, start)
    if not expression or (bound := _bound_in_program(text)) is None:
        return False
    root, more = expression["root"], expression["more"]
    if not bound[root] and not compiled(_WORDS).fullmatch(root):
        return False
    if more.endswith(("(", "[", "{")) or (expression["brace"] and bound[root]):
        return True
    # A script can hold a config file, so a lone word must be one of the script's own variables.
    is_known = bound[root] > (root == name) or root in ("str", "bytes", "string") or "." in more
    return is_known and bool(compiled(_END_OF_EXPRESSION).match(text, expression.end()))


@lru_cache(maxsize=8)
def _is_shell(text: str) -> bool:
    return bool(compiled(_SHELL).search(text))


@lru_cache(maxsize=8)
def _bound_in_program(text: str) -> Counter[str] | None:
    """How often each name is assigned or declared. None if the text is no program."""
    if not compiled(_PROGRAM).search(text):
        return None
    bindings = " ".join(map("".join, compiled(_BOUND).findall(text)))
    return Counter(compiled(r"\w+").findall(bindings))
