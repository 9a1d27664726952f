"""Where a value in a text ends, when we don't know the text's format. In doubt, it is longer."""

from typing import Literal

from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
from kubectl_safeapply.secrecy.rules.hits import compiled

# What stands before a name, which tells what can end its value.
Setting = Literal[
    "line", "comment", "quotes", "query", "connection", "list", "default", "escaped line", "words"
]

_LOOK_BACK = 120
_LINE_START = r"""(?ix) \s* (?P<comment>(?:\#+|//|;+)\s*)? (?:-\s+)*
    (?:(?:export|set|env|arg|local|readonly|const|let|var)\s+)? (?:[\w./-]*/|\$)? ["']?"""
_OPENING_QUOTE = r"""\"\"\"|'''|\\{0,7}"|\\?'"""
# YAML and SQL double a quote. Most other languages put a backslash before it, which in those two
# and in the shell is an ordinary character.
_IN_SINGLE_QUOTES = (
    r"""(?:[^'\\]|''|\\(?=''[^\s'])|\\\\|\\'(?=(?:[^'\n]|(?<=\\)'){0,200}'(?!\w))|\\)*"""
)
_NEXT_PAIR = r"""\s{0,80}\\?["']?[A-Za-z_][\w .-]{0,40}\\?["']?\s?[:=]"""
# In a line of its own, a value may hold any character, so only a well-known neighbour ends it.
_NEIGHBOUR = (
    r"(?i:[;&, ] ?(?:server|host|port|database|dbname|db|user|user ?id|username|uid|ssl|sslmode"
    r"|encrypt|endpoint\w{0,9}|timeout|initial catalog|data source|client_id|grant_type|scope)=)"
)
_REST_OF_A_COMMAND = (
    r"""[ \t]+(?:\\\r?$|&&|\|\|?[ ]|[\w./"$-][^\n]{0,200}?[ ](?:--?[a-zA-Z]|&&|\|[ ]|\\\r?$))"""
)
_ENDS: dict[Setting, str] = {
    "line": rf"(?m)\r?$|{_NEIGHBOUR}",
    "comment": r"(?m)\r?$",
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


def setting_of(text: str, name_start: int, *, is_quoted: bool) -> Setting:
    """The kind of text around a name. With `is_quoted`, a quote before the name is its own."""
    low = max(0, name_start - _LOOK_BACK)
    line_start = text.rfind("\n", low, name_start) + 1
    before = text[line_start or low : name_start]
    if not before:
        return "line"
    if before[-1] in "\"'" and not is_quoted:
        return "quotes"
    if (line_start or not low) and (start := compiled(_LINE_START).fullmatch(before)):
        return "comment" if start["comment"] else "line"
    if before[-1] in "?&" or before.endswith("&amp;"):
        return "query"
    if before.endswith("${"):
        return "default"
    if before[-1] == "\\" or before.rstrip(" ").endswith("\\n"):
        return "escaped line"
    if compiled(r"=[^\n]*;\Z").search(before):
        return "connection"
    return "list" if before.rstrip("\\\"' ").endswith((";", ",", "{", "(")) else "words"


def placeholder_end(text: str, start: int) -> int | None:
    """Where a placeholder that begins at `start` ends, whatever follows it. None if none does."""
    return start + len(PLACEHOLDER) if text.startswith(PLACEHOLDER, start) else None


def quoted_value(text: str, start: int) -> tuple[int, int] | None:
    """What is between the quotes, if a quote opens at `start`."""
    opening = compiled(_OPENING_QUOTE).match(text, start)
    if not opening:
        return None
    quote, inside = opening[0], opening.end()
    end = _closing(text, inside, quote)
    if end is None:
        return inside, _search(_ENDS["comment"], text, inside)
    # More of the same word, as the shell allows, or a quote that was only a character.
    rest = compiled(r"""[^\s,;)\]}<>/&|"\\]\S*""").match(text, end + len(quote))
    if rest and rest[0].endswith(quote):
        return inside, rest.end() - len(quote)
    return (start, _search(_ENDS["comment"], text, end)) if rest else (inside, end)


def _closing(text: str, start: int, quote: str) -> int | None:
    if len(quote) == 3 and quote[0] != "\\":
        end = text.find(quote, start)
        return end if end >= 0 else None
    if quote == "'":
        body = compiled(_IN_SINGLE_QUOTES).match(text, start)
    elif quote == '"':
        body = compiled(r'(?s)(?:[^"\\]|\\.|""(?![\s,]|\Z))*').match(text, start)
    else:
        # In JSON inside a JSON string, only a quote with as many backslashes closes the value.
        closing = compiled(r"(?<!\\)" + quote.replace("\\", "\\\\") + r"|\n").search(text, start)
        return closing.start() if closing and closing[0] == quote else None
    return body.end() if body and text.startswith(quote, body.end()) else None


def bare_end(text: str, name_start: int, start: int, setting: Setting, *, is_tight: bool) -> int:
    """Where an unquoted value ends. `is_tight` says that it is written `NAME=value`."""
    if setting == "quotes":
        return end_of_quotes(text, start, text[name_start - 1])
    if setting == "list" and is_tight and compiled("(?<=; )[A-Z_]+=").match(text, name_start):
        return end_of_word(text, start)  # a variable before the next command
    if braces := setting == "connection" and compiled(_IN_BRACES).match(text, start):
        return braces.end()
    if setting != "line":
        return _search(_ENDS[setting], text, start)
    if is_tight:
        word_end = _search(r"\s|\Z|" + _NEIGHBOUR, text, start)
        if compiled("(?m)" + _REST_OF_A_COMMAND).match(text, word_end):
            return word_end
    return _with_further_lines(text, name_start, _search(_ENDS["line"], text, start))


def end_of_lines(text: str, name_start: int, start: int) -> int:
    return _with_further_lines(text, name_start, _search(_ENDS["comment"], text, start))


def end_after_a_prefix(text: str, name_start: int, start: int) -> int:
    """Where the value of `INFO name: value` ends: with its line, or with the quotes around it."""
    line = text[max(0, name_start - _LOOK_BACK) : name_start].rpartition("\n")[2]
    if quote := next((each for each in "\"'" if line.count(each) % 2), None):
        return end_of_quotes(text, start, quote)
    return _search(_ENDS["comment"], text, start)


def flag_end(text: str, name_start: int, start: int, setting: Setting) -> int:
    """Where a flag's value ends. On a line of its own, as in `args`, it may have spaces."""
    if setting == "line":
        return _search(r"(?m)[ \t](?:--?[A-Za-z]|[&|>]|\\\r?$)|\r?$", text, start)
    if setting == "quotes":
        return end_of_quotes(text, start, text[name_start - 1])
    return end_of_word(text, start)


def end_of_quotes(text: str, start: int, quote: str) -> int:
    """Where a value ends that closes a quoted string, as in `-H "X-Token: x"`."""
    is_escaped = text.rfind("\\" + quote, max(0, start - _LOOK_BACK), start) + 1 == text.rfind(
        quote, max(0, start - _LOOK_BACK), start
    )
    closing = rf"\\{quote}" if is_escaped else rf"(?<!\\){quote}"
    return _search(rf"(?m){closing}(?!\w)|\r?$|{_NEIGHBOUR}", text, start)


def end_of_word(text: str, start: int) -> int:
    return _search(_ENDS["words"], text, start)


def _with_further_lines(text: str, name_start: int, end: int) -> int:
    """Where a value ends that goes on after a backslash, or on indented lines."""
    column = column_of(text, name_start)
    while line := compiled(r"\r?\n([ \t]*)(\S[^\r\n]*)").match(text, end):
        is_indented = len(line[1]) > column and not compiled(_ANOTHER_SETTING).match(line[2])
        if not is_indented and text[end - 1] != "\\":
            break
        end = line.end()
    return end


def indented_block(text: str, column: int, line_end: int) -> tuple[int, int] | None:
    """The lines after `line_end` that are indented past `column`."""
    start, end = None, line_end
    while line := compiled(r"(?:[ \t\r]*\n)+([ \t]*)(\S[^\r\n]*)").match(text, end):
        if len(line[1]) <= column and not (len(line[1]) == column and line[2].startswith("- ")):
            break
        start, end = start or line.start(2) + 2 * line[2].startswith("- "), line.end()
    return (start, end) if start else None


def column_of(text: str, position: int) -> int:
    low = max(0, position - _LOOK_BACK)
    before = text[text.rfind("\n", low, position) + 1 or low : position]
    return len(before) - len(before.lstrip(" \t-"))


def _search(pattern: str, text: str, start: int) -> int:
    end = compiled(pattern).search(text, start)
    return end.start() if end else len(text)
