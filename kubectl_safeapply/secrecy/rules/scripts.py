"""Recognises code in scripts, so that `password = get_password()` is not taken for a credential."""

from collections import Counter
from functools import lru_cache

from kubectl_safeapply.secrecy.rules.hits import compiled, line_before

# A line of Python, JavaScript, Go, Ruby, Lua or Rego. In these languages, a literal needs quotes.
_PROGRAM = r"""(?mx) ^[ \t]{0,80} (?:
    \#!.{0,40}(?:python|node|ruby|perl) | import\ [\w."({] | from\ [\w.]+\ import\b
  | package\ [\w.]+$ | (?:def|func|function|local\ function)\ [\w.]+\(\w
  | (?:const|let)\ \w+\ =[ ] | require[(\ ]["']
)"""
_SHELL = r"""(?m)^[ \t]{0,80}(?:#!.{0,40}sh\b|set -[a-z]|(?:fi|done|esac)$|echo |\w+="?\$\()"""
_BINDING = (
    r"(?<![\w.])(\w+)[ \t]{0,9}:?=(?!=)|\b(?:for|as|import) (\w+)"
    r"|\b(?:def|func|function) [\w.]{0,99}\(([^()]{0,300})"
)
_IDENTIFIER_OF_WORDS = (
    r"_*(?:[a-z]{2,}|[A-Z][a-z]{2,}|[A-Z]{3,})(?:_[a-zA-Z]+|[A-Z][a-z]{2,}|[A-Z]{2,}|64[a-z]*)*"
)
_EXPRESSION = (
    r"(?:await |new |&|(?P<brace>\$?\{))?(?P<root>[A-Za-z_]\w*)(?P<more>(?:\.[A-Za-z_]\w*)*[(\[{]?)"
)
_END_OF_EXPRESSION = r"""(?m)[,;)\]}]|[ \t]*(?:\r?$|\#|//)|[ ](?:if|or|and|[+%|?]|= None)"""
_FORMAT_STRING = (
    r"""[f`]["']?(?:[A-Z]\w+ )?(?:\$?\{[\w.\[\]()"']+\}:?)+["'`]|.[\w ]*\{\w*\}.\.format"""
)
_OPEN_F_STRING = r"""\bf(["'])(?:(?!\1).)*\Z"""
_SHELL_VARIABLE = (
    r"""(?:"'")?(?:"?\$(?:(?:[a-z_]+(?:[A-Z][a-z]{2,})*|[A-Z_]+)\d?|\{[^{}:]*\})"?)+"""
    r"""(?![^\s;&|)`,}/\\'"])|\.\*[/|#]"""
)


def is_code(text: str, name: str, start: int) -> bool:
    """Whether the value of `name`, which begins at `start`, is code rather than a literal."""
    is_a_variable = compiled(_SHELL_VARIABLE).match(text, start) and _is_shell(text)
    line = line_before(text, start, 200)
    is_in_f_string = text.startswith("{", start) and compiled(_OPEN_F_STRING).search(line)
    if is_a_variable or is_in_f_string or compiled(_FORMAT_STRING).match(text, start):
        return True
    expression = compiled(_EXPRESSION).match(text, start)
    if not expression or (bound := _bound_in_program(text)) is None:
        return False
    root, more = expression["root"], expression["more"]
    if not bound[root] and not compiled(_IDENTIFIER_OF_WORDS).fullmatch(root):
        return False
    if more.endswith(("(", "[", "{")) or (expression["brace"] and bound[root]):
        return True
    # A script can embed a config file, so a lone word is code only if it is a variable or a type.
    is_known = bound[root] > (root == name) or root in ("str", "bytes", "string") or "." in more
    return is_known and bool(compiled(_END_OF_EXPRESSION).match(text, expression.end()))


@lru_cache(maxsize=8)
def _is_shell(text: str) -> bool:
    return bool(compiled(_SHELL).search(text))


@lru_cache(maxsize=8)
def _bound_in_program(text: str) -> Counter[str] | None:
    """Counts each name's assignments and declarations, or returns None if `text` is no program."""
    if not compiled(_PROGRAM).search(text):
        return None
    bindings = " ".join(map("".join, compiled(_BINDING).findall(text)))
    return Counter(compiled(r"\w+").findall(bindings))
