"""Finds where a value ends in a text of unknown format. When in doubt, it picks the later end."""

from typing import Literal

from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
from kubectl_safeapply.secrecy.rules.hits import Span, compiled, end_of_match, line_before

# The syntax around a name, which decides what ends its value. `syntax_at` has an example of each.
Syntax = Literal[
    "line", "comment", "quotes", "query", "connection", "list", "default", "escaped line", "words"
]

_LOOK_BACK = 120
_LINE_START = r"""(?ix) \s* (?P<comment>(?:\#+|//|;+)\s*)? (?:-\s+)*
    (?:(?:export|set|env|arg|local|readonly|const|let|var)\s+)? (?:[\w./-]*/|\$)? ["']?"""
_OPENING_QUOTE = r"""\"\"\"|'''|\\{0,7}"|\\?'"""
# YAML and SQL escape a quote by doubling it, and most other languages by a backslash. In YAML, SQL
# and the shell a backslash is an ordinary character, so `\'` may also end the string.
_IN_SINGLE_QUOTES = (
    r"""(?:[^'\\]|''|\\(?=''[^\s'])|\\\\|\\'(?=(?:[^'\n]|(?<=\\)'){0,200}'(?!\w))|\\)*"""
)
_IN_DOUBLE_QUOTES = r'(?s)(?:[^"\\]|\\.|""(?![\s,]|\Z))*'
_NEXT_PAIR = r"""\s{0,80}\\?["']?[A-Za-z_][\w .-]{0,40}\\?["']?\s?[:=]"""
# A password may contain `;` or `&`, so they end a value only before a known key such as `host=`.
_WELL_KNOWN_PAIR = (
    r"(?i:[;&, ] ?(?:server|host|port|database|dbname|db|user|user ?id|username|uid|ssl|sslmode"
    r"|encrypt|endpoint\w{0,9}|timeout|initial catalog|data source|client_id|grant_type|scope)=)"
)
_REST_OF_A_COMMAND = (
    r"""[ \t]+(?:\\\r?$|&&|\|\|?[ ]|[\w./"$-][^\n]{0,200}?[ ](?:--?[a-zA-Z]|&&|\|[ ]|\\\r?$))"""
)
_LINE_END = r"(?m)\r?$"
_ENDS: dict[Syntax, str] = {
    "line": rf"(?m)\r?$|{_WELL_KNOWN_PAIR}",
    "comment": _LINE_END,
    "query": r"""[\s&]|\\?["'](?![\w%])|</|\Z""",
    "list": rf"""(?m)[;,]{_NEXT_PAIR}|[;,]?\\?["'](?!\w)|(?:;|,| ?[}})\]]{{1,3}}[,;]?)? ?\r?$|"""
    r" ?[})\]]{1,3}(?=[\s,])|;?</",
    "connection": rf"""(?m);{_NEXT_PAIR}|;?\\?["'][,;)\]}}/> ]{{0,4}}\r?$|;?\\?"[,}}\]]+ ?\\?"\w|"""
    r""";?" \w+="|;?</\w{3,}>|;?\r?$""",
    "default": r"[}\n]|\Z",
    "escaped line": r"""\\[rn]|(?<!\\)"|\n|\Z""",
    "words": r"""(?:\\?["'`][,;)\]}]{0,9}|;)?(?:(?<!\\)\s|\Z)|\\?"[,}\]]{1,9}\\?["{]""",
}
_IN_BRACES = r"\{(?:[^}\n]|\}\}){0,500}\}(?![^;\s\"'])"  # ODBC's way to quote
_ANOTHER_SETTING = r"""["']?[\w./-]+["']?[ \t]*[:=]|[#;<\[}-]"""


def syntax_at(text: str, name_start: int, *, is_quoted: bool) -> Syntax:
    """Tells the syntax from the text before a name. `is_quoted` means a quote follows the name."""
    low = max(0, name_start - _LOOK_BACK)
    line_start = text.rfind("\n", low, name_start) + 1
    before = text[line_start or low : name_start]
    if not before:
        return "line"
    if before[-1] in "\"'" and not is_quoted:
        return "quotes"  # -H "token: x"
    if (line_start or not low) and (start := compiled(_LINE_START).fullmatch(before)):
        return "comment" if start["comment"] else "line"  # the name is first in its line
    if before[-1] in "?&" or before.endswith("&amp;"):
        return "query"  # ?token=x
    if before.endswith("${"):
        return "default"  # ${TOKEN:-x}
    if before[-1] == "\\" or before.rstrip(" ").endswith("\\n"):
        return "escaped line"  # "user=a\ntoken=x"
    if compiled(r"=[^\n]*;\Z").search(before):
        return "connection"  # Server=db;Password=x
    # `{user: a, token: x}` is a list. In `login with token=x`, the name follows other words.
    return "list" if before.rstrip("\\\"' ").endswith((";", ",", "{", "(")) else "words"


def placeholder_end(text: str, start: int) -> int | None:
    return start + len(PLACEHOLDER) if text.startswith(PLACEHOLDER, start) else None


def quoted_value(text: str, start: int) -> Span | None:
    opening = compiled(_OPENING_QUOTE).match(text, start)
    if not opening:
        return None
    quote, inside = opening[0], opening.end()
    end = _closing_quote(text, inside, quote)
    if end is None:
        return inside, next_match(_LINE_END, text, inside)
    # The value can go on after the quote: the shell joins `"a"b`, and INI has no quoting at all.
    rest = compiled(r"""[^\s,;)\]}<>/&|"\\]\S*""").match(text, end + len(quote))
    if rest and rest[0].endswith(quote):
        return inside, rest.end() - len(quote)
    return (start, next_match(_LINE_END, text, end)) if rest else (inside, end)


def _closing_quote(text: str, start: int, quote: str) -> int | None:
    if len(quote) == 3 and quote[0] != "\\":
        end = text.find(quote, start)
        return end if end >= 0 else None
    if quote in ("'", '"'):
        end = end_of_match(_IN_SINGLE_QUOTES if quote == "'" else _IN_DOUBLE_QUOTES, text, start)
    else:
        # In JSON inside a string, the closing quote has as many backslashes as the opening quote.
        end = next_match(r"(?<!\\)" + quote.replace("\\", "\\\\") + r"|\n", text, start)
    return end if text.startswith(quote, end) else None


def bare_end(text: str, name_start: int, start: int, syntax: Syntax, *, is_tight: bool) -> int:
    """Returns where an unquoted value ends. `is_tight` means `NAME=value`, with no space."""
    if syntax == "quotes":
        return end_of_quotes(text, start, text[name_start - 1])
    if syntax == "list" and is_tight and compiled("(?<=; )[A-Z_]+=").match(text, name_start):
        return end_of_word(text, start)  # as in `cd /; PGPASSWORD=x psql`
    if braces := syntax == "connection" and compiled(_IN_BRACES).match(text, start):
        return braces.end()
    if syntax != "line":
        return next_match(_ENDS[syntax], text, start)
    if is_tight:
        word_end = next_match(r"\s|\Z|" + _WELL_KNOWN_PAIR, text, start)
        if compiled("(?m)" + _REST_OF_A_COMMAND).match(text, word_end):
            return word_end
    return _with_further_lines(text, name_start, next_match(_ENDS["line"], text, start))


def end_of_lines(text: str, name_start: int, start: int) -> int:
    """Returns the end of the line that `start` is in, or of its last continuation line."""
    return _with_further_lines(text, name_start, next_match(_LINE_END, text, start))


def end_after_a_prefix(text: str, name_start: int, start: int) -> int:
    """Returns where the value in `INFO name: value` ends: at a closing quote, or the line's end."""
    line = line_before(text, name_start, _LOOK_BACK)
    if quote := next((each for each in "\"'" if line.count(each) % 2), None):
        return end_of_quotes(text, start, quote)
    return next_match(_LINE_END, text, start)


def flag_end(text: str, name_start: int, start: int, syntax: Syntax) -> int:
    """Returns where a flag's value ends. If the flag starts its line, the value may have spaces."""
    if syntax == "line":
        return next_match(r"(?m)[ \t](?:--?[A-Za-z]|[&|>]|\\\r?$)|\r?$", text, start)
    if syntax == "quotes":
        return end_of_quotes(text, start, text[name_start - 1])
    return end_of_word(text, start)


def end_of_quotes(text: str, start: int, quote: str) -> int:
    """Returns where a value inside an open string ends, such as `x` in `-H "X-Token: x"`."""
    before_quote = text[max(0, start - _LOOK_BACK) : start].rpartition(quote)[0]
    is_escaped = before_quote.endswith("\\")
    closing = rf"\\{quote}" if is_escaped else rf"(?<!\\){quote}"
    return next_match(rf"(?m){closing}(?!\w)|\r?$|{_WELL_KNOWN_PAIR}", text, start)


def end_of_word(text: str, start: int) -> int:
    return next_match(_ENDS["words"], text, start)


def _with_further_lines(text: str, name_start: int, end: int) -> int:
    """Moves `end` past any continuation lines, which are indented or follow a backslash."""
    column = column_of(text, name_start)
    while line := compiled(r"\r?\n([ \t]*)(\S[^\r\n]*)").match(text, end):
        is_indented = len(line[1]) > column and not compiled(_ANOTHER_SETTING).match(line[2])
        if not is_indented and text[end - 1] != "\\":
            break
        end = line.end()
    return end


def indented_block(text: str, column: int, line_end: int) -> Span | None:
    """Returns the span of the YAML block after `line_end`, whose key is indented by `column`."""
    start, end = None, line_end
    while line := compiled(r"(?:[ \t\r]*\n)+([ \t]*)(\S[^\r\n]*)").match(text, end):
        if len(line[1]) <= column and not (len(line[1]) == column and line[2].startswith("- ")):
            break
        start, end = start or line.start(2) + 2 * line[2].startswith("- "), line.end()
    return (start, end) if start else None


def column_of(text: str, position: int) -> int:
    """Returns the indentation of the line at `position`. A list's dashes count as spaces."""
    before = line_before(text, position, _LOOK_BACK)
    return len(before) - len(before.lstrip(" \t-"))


def next_match(pattern: str, text: str, start: int) -> int:
    """Returns where the pattern next matches from `start` on, or else the end of the text."""
    end = compiled(pattern).search(text, start)
    return end.start() if end else len(text)
