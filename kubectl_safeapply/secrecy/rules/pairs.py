"""Finds credentials after their names: `password: x`, `--pass=x` or `requirepass x`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
from kubectl_safeapply.secrecy.rules import extent, values
from kubectl_safeapply.secrecy.rules.hits import Hit, Span, TextRule, compiled, line_before
from kubectl_safeapply.secrecy.rules.names import CUES, Hint, hint_of, words_of
from kubectl_safeapply.secrecy.rules.references import end_of_substitution, holds_a_literal
from kubectl_safeapply.secrecy.rules.scripts import is_code

_PAIR = rf"""(?x)
    (?<![\w.-]) (?=[\w.-]*?(?:{CUES})) (?P<name>[\w.-]+) (?![\w.-]) (?P<quote>\\{{0,7}}["']\]?)?
    (?: [ \t]{{0,80}} (?P<sign>:=|(?<=[ "'])=>|=>(?=[ ])|\?=|:(?![:/]/|:)
                       |=(?![=~][ ]|=["']\w*["'][\s:)]))
      | (?P<comma>,)
      | (?P<item>\r?\n[ ]{{0,80}}-[ ]|[ ]\\\r?\n|\r?\n[ ]{{2}})
      | [ \t] )
    [ \t]*
"""
_FIRST_WORD = r"""\\{0,7}["']?(?:[A-Z][A-Za-z]{2,7} )?([^\s"',;&\\]{1,200})"""
_BLOCK_HEADER = r"(?m)(?P<mark>[|>][+\-0-9]{0,2})?[ \t]*(?: #[^\n]*)?\r?$"
_MAP_ENTRY = r"""(?:- +)?(?:#|["']?[\w./<-]+["']?:(?:\s|\Z)|[{\[])"""
_OPENS_A_MAP = (
    r"""[{\[]{1,3}(?:\s|\Z|[}\]]{1,3}(?![^\s,])|\\?["'][^\n"']{0,99}["'] ?[:,\]]|\w+: )"""
)
_LIST_OF_STRINGS = r"""\[\s{0,200}(["'])([^\[\]]*)\1,?\s{0,200}\]"""
_REFERENCE_AND_MORE = (
    r"(\$\([^\n()]{0,200}\)|\$\{[^\n{}]{0,200}\}|\{\{[^\n{}]{0,200}\}\}|\$\w{3,200})"
    r"""(?:[,;&}"']{0,3}(?:\s|\Z)|[,;&}"']{1,4}[\w.-]{2,40}["']?[=:])"""
)
_WORD_AND_COMMENT = r"(\S{1,200})(?:[ \t]+(?:#|//)|(?<=\])\r?\n)"
_LITERAL_OF_JSON = r"(true|false|null)[,}\]]"
_AFTER_A_WORD = r"""\\{0,7}["']{1,3}(?:[,;)\]}&|>/]{0,4}(?:\s|\Z)|[,;&][\w ]{2,40}=)"""
_AFTER_A_STRING = (
    r"""(?m)\\{0,7}["']{1,3}(?:[,;)\]}]{0,4}[ \t]*\r?$|[,;)]?[ \t]+(?:\W|[\w.-]{1,40} ?=))"""
)
_HEREDOC = r"""<<[-~]?["']?(\w+)["']?\r?\n[ \t]*"""
_NO_DIRECTIVES = r"(?:proxy|fastcgi|uwsgi|grpc|scgi)_pass |(?:sshpass|slappasswd) -|pwd [>|&;]"
_PROSE = r"[A-Z][a-z]+(?: [A-Za-z']+\b[,.]?){2}|[a-z]+(?: [a-z]+\b[,.]?){3}"
_WORD_OF_PROSE = r"[A-Za-z][a-z']*[,.:]? (?![\w.-]{1,40}[:=])[^\s|;&]"
_VALUE_IN_KUBECTL_DESCRIBE = r"\r?\n----\r?\n(\S(?:[^\n]|\n(?!\r?\n|\Z|[\w.-]+:\r?\n----))*)"
_WORD_AFTER_A_FLAG = r"""(["']?)((?:(?<=["'])[^\n]{0,200}?(?=\1)|[^\s,\]]{0,200}))"""
_WITH_DOUBLED_QUOTES = r'"((?:[^"\n]|"")+)"(?!\w)'
# A text that takes more steps than this is hidden whole, so a megabyte takes under a second.
_MOST_EFFORT = 80_000


@holds_values
class _Pair(NamedTuple):
    name: str
    name_start: int
    start: int  # where the value starts
    hint: Hint
    sign: str  # such as `=` or `:`; empty if only white space or a comma follows the name
    syntax: extent.Syntax
    is_flag: bool
    is_tight: bool  # written `NAME=value`, as in the shell
    trusted: Hint  # if `hint` is weaker than this, the value itself must look like a credential


def find_pairs(text: str, lowered: str) -> Iterator[Hit]:
    position, effort, search = 0, 0, compiled(_PAIR).search
    while match := search(lowered, position):
        position, pair = match.end("name"), _pair_at(text, match)
        effort += 4 if pair else 1
        if effort > _MOST_EFFORT:
            yield "dense", 0, len(text)
            return
        if pair and (value := _value_of(text, pair)):
            start, end = value
            start += values.length_of_scheme(text[start : start + 20])
            end = extent.placeholder_end(text, start) or end
            if _is_a_credential(pair, text[start:end]):
                if pair.is_flag:
                    yield "flag", start, end
                else:
                    yield "url" if pair.syntax == "query" else "pair", start, end
                position = max(position, end)
            else:
                # Don't skip a harmless value, as it may hold a pair itself: getenv("PASS", "x").
                # Its text is then searched again, which counts as effort.
                effort += (end - start) // 100


def _is_a_credential(pair: _Pair, value: str) -> bool:
    # Under a vague name the value must look like a credential. An indented line below may be
    # another setting and not a part of the value, so judge the first line alone too.
    readings = {value, value.partition("\n")[0]} if pair.hint < pair.trusted else {value}
    return any(values.is_credential(pair.name, each, pair.hint, pair.trusted) for each in readings)


def _pair_at(text: str, match: re.Match[str]) -> _Pair | None:
    """Returns the pair that `_PAIR` matched, or None if it is prose, code or a harmless name."""
    name_start, start = match.start(), match.end()
    name = text[name_start : match.end("name")]
    is_flag = name[0] == "-"
    hint = hint_of(name.removeprefix("-D").rstrip("0123456789"))
    if not hint:
        return None
    # An upper-case name is an environment variable, so it is judged like a container's `env`.
    trusted = Hint.POSSIBLE if name.isupper() else Hint.LIKELY
    word = compiled(_FIRST_WORD).match(text, start)
    first_word = word[1] if word else ""
    stands_out = values.stands_out(first_word, hint) or first_word.startswith(PLACEHOLDER)
    if hint < trusted and not stands_out:
        return None
    sign, is_tight = match["sign"] or "", text[start - 1] not in " \t"
    syntax = extent.syntax_at(text, name_start, is_quoted=bool(match["quote"]))
    is_assignment = is_tight and sign == "="
    pair = _Pair(name, name_start, start, hint, sign, syntax, is_flag, is_assignment, trusted)
    before = text[max(0, name_start - 2) : name_start]
    has_quotes = text.startswith(('"', "'", '\\"', '<<"'), start)
    if is_flag:
        following = compiled(_WORD_AFTER_A_FLAG).match(text, start)
        takes_a_value = not name.lstrip("-").startswith(("no-", "skip-", "ask-"))
        is_next_flag = following is not None and values.is_flag(following[2])
        is_pair = sign == "=" or (not sign and takes_a_value and not is_next_flag)
    elif match["comma"]:
        # define('DB_PASSWORD', 'x') in PHP, and {default_pass, "x"} in Erlang
        is_pair = has_quotes and (before in ("('", '("') or before.endswith("{"))
    elif match["item"] or (before.endswith("$") and sign != "=" and syntax != "line"):
        is_pair = False
    elif not sign:
        is_pair = _is_directive(text, pair, stands_out=stands_out, has_quotes=has_quotes)
    elif sign == ":" and not match["quote"] and (syntax not in ("line", "default") or is_tight):
        is_pair = has_quotes or _is_colon_pair(text, pair, stands_out=stands_out)
    else:
        is_pair = True
    return pair if is_pair else None


def _is_colon_pair(text: str, pair: _Pair, *, stands_out: bool) -> bool:
    """Whether `name:value`, or `name: value` in mid-line, is a setting rather than prose."""
    if text[pair.start - 1] == ":":
        is_an_image_or_variable = text[pair.name_start - 1 : pair.name_start] in ("/", "$")
        return pair.syntax in ("line", "default") and not is_an_image_or_variable
    if pair.hint < Hint.SURE:
        has_more_words = compiled(r"[\w.-]+ \w").match(text, pair.start)
        return stands_out or (pair.syntax != "words" and not has_more_words)
    is_a_sentence = compiled(_WORD_OF_PROSE).match(text, pair.start)
    # It is prose if name and value are plain words, as in `cannot get token: connection refused`.
    return pair.syntax != "words" or not (is_a_sentence and len(words_of(pair.name)) == 1)


def _is_directive(text: str, pair: _Pair, *, stands_out: bool, has_quotes: bool) -> bool:
    """Whether a name and a value with no `=` or `:`, as in `requirepass x`, are a setting."""
    if compiled(_NO_DIRECTIVES).match(text, pair.name_start) or pair.syntax == "quotes":
        return False
    if compiled(_PROSE).match(text, pair.name_start):
        return False
    if pair.syntax == "line":
        return pair.hint == Hint.SURE or stands_out or has_quotes
    if pair.hint == Hint.SURE:
        low = max(0, pair.name_start - 80)
        is_in_netrc = compiled(r"\blogin \S+ \Z").search(text, low, pair.name_start)
        is_mixed = compiled(r"[A-Za-z]{0,40}\d{1,9}[A-Za-z][^\s/.]{4}").match(text, pair.start)
        return stands_out or has_quotes or bool(is_in_netrc or is_mixed)
    # In `kubectl get secret db-login-01`, the word after `secret` is only a Secret's name.
    is_a_subcommand = compiled(r"[a-z-]+(?!\S)").match(text, pair.start)
    is_quoted = has_quotes and pair.name.lower() != "secret"
    return stands_out and (is_quoted or (pair.hint == Hint.VAGUE and not is_a_subcommand))


def _value_of(text: str, pair: _Pair) -> Span | None:
    """Returns the span of the pair's value. None if it has none, or it is code or a nested map."""
    start, syntax = pair.start, pair.syntax
    if pair.sign and (header := compiled(_BLOCK_HEADER).match(text, start)):
        return _value_below(text, pair, header) if pair.sign == ":" and syntax == "line" else None
    is_literal = syntax == "quotes" and text[pair.name_start - 1] == "'"
    if _closes_a_string(text, pair) or (not is_literal and is_code(text, pair.name, start)):
        return None
    if is_literal and pair.is_tight:
        return _bare_value(text, pair)
    command_end = end_of_substitution(text, start)
    if command_end and not text[command_end : command_end + 1].isalnum():
        return (start, command_end) if holds_a_literal(text[start:command_end]) else None
    if syntax == "connection" and (doubled := compiled(_WITH_DOUBLED_QUOTES).match(text, start)):
        return doubled.span(1)
    if quoted := extent.quoted_value(text, start + 2 * text.startswith('<<"', start)):
        if syntax != "line" or pair.sign != "=" or _ends_at_its_quote(text, pair, quoted[1]):
            return quoted
        return start, extent.end_of_lines(text, pair.name_start, quoted[1])
    if syntax != "connection" and text.startswith(("[", "{", "<<"), start):
        if strings := compiled(_LIST_OF_STRINGS).match(text, start):
            return strings.span(2) if _are_items_credentials(text, pair, strings.start(2)) else None
        if heredoc := compiled(_HEREDOC).match(text, start):
            return heredoc.end(), extent.next_match(r"\r?\n[ \t]*[A-Z]+(?!\S)", text, heredoc.end())
        if compiled(_OPENS_A_MAP).match(text, start) and not text.startswith("{{", start):
            return None
    return _bare_value(text, pair)


def _ends_at_its_quote(text: str, pair: _Pair, end: int) -> bool:
    """Whether a quoted value really stops at `end`. In INI and properties files, it can go on."""
    if text.startswith(("\n", "\r"), end) or end == len(text):
        return text[end - 1] != "\\"  # the quote is never closed, so a backslash continues the line
    ending = _AFTER_A_WORD if pair.is_tight else _AFTER_A_STRING
    return bool(compiled(ending).match(text, end))


def _closes_a_string(text: str, pair: _Pair) -> bool:
    """Whether the quote after the name is a closing one, as in `read -p "The password: " x`."""
    if not compiled(r"""["'](?:[\s),;]|\Z)""").match(text, pair.start):
        return False
    return line_before(text, pair.start, 200).count(text[pair.start]) % 2 == 1


def _value_below(text: str, pair: _Pair, header: re.Match[str]) -> Span | None:
    """Returns the span of a value on the lines below its name, such as a block scalar or a list."""
    if described := compiled(_VALUE_IN_KUBECTL_DESCRIBE).match(text, header.end()):
        return described.span(1)
    if not header["mark"]:
        first = compiled(r"\s{1,200}").match(text, header.end())
        if not first:
            return None
        item = first.end() + 2 * text.startswith("- ", first.end())
        is_a_map = compiled(_MAP_ENTRY).match(text, first.end())
        if is_a_map or not _are_items_credentials(text, pair, item):
            return None
    return extent.indented_block(text, extent.column_of(text, pair.name_start), header.end())


def _are_items_credentials(text: str, pair: _Pair, first_item: int) -> bool:
    """Whether a list's name or first item suggests credentials, rather than names of Secrets."""
    word = compiled(_FIRST_WORD).match(text, first_item)
    is_generated = word and (word[1] == PLACEHOLDER or not word[1].islower() or word[1].isalnum())
    return pair.hint == Hint.SURE or bool(
        word and is_generated and values.is_credential("", word[1], Hint.FAINT, Hint.SURE)
    )


def _starts_harmlessly(text: str, pair: _Pair) -> bool:
    """Whether the value is one harmless word before other text, as in `password: $PW  # note`."""
    beginnings = (_REFERENCE_AND_MORE, _WORD_AND_COMMENT, _LITERAL_OF_JSON)
    firsts = (compiled(beginning).match(text, pair.start) for beginning in beginnings)
    return any(first and values.is_harmless(first[1], pair.hint) for first in firsts)


def _bare_value(text: str, pair: _Pair) -> Span | None:
    """Returns the span of an unquoted value. None if the value is harmless or prose."""
    start = pair.start
    if pair.syntax == "default":
        if text.startswith(("?", "+"), start) or pair.name in ("secret", "secrets"):
            return None
        start += text.startswith("-", start)
    elif _starts_harmlessly(text, pair):
        return None
    if pair.is_flag:
        end = extent.flag_end(text, pair.name_start, start, pair.syntax)
    elif pair.syntax == "words" and pair.sign == ":":
        end = extent.end_after_a_prefix(text, pair.name_start, start)
    else:
        end = extent.bare_end(text, pair.name_start, start, pair.syntax, is_tight=pair.is_tight)
    value = text[start:end].rstrip()
    is_prose = pair.syntax == "comment" and pair.sign == ":" and value.count(" ") > 1
    return None if is_prose else (start, start + len(value))


RULES = (
    TextRule(
        find_pairs,
        cues=["=", ":", " ", "\t", ",", "\n"],
        hides=["client_secret: «x»", "run --password=«>x» -v", "requirepass «x»", "/a?token=«x»&b"],
        shows=["password_file: db.txt", "password = ${PASSWORD}", "Token lifetime in whole hours"],
        needs_a_name=True,
    ),
)
