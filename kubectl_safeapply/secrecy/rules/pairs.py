"""A name and its value in a text: `password: x`, `"token": "x"`, `--pass=x`, `requirepass x`.

In a script, a password's name may be followed by a variable or a call, and by no password.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
from kubectl_safeapply.secrecy.rules import extent, values
from kubectl_safeapply.secrecy.rules.hits import Detector, Hit, Span, TextRule, compiled
from kubectl_safeapply.secrecy.rules.names import CUES, Hint, hint_of, names_a_secret
from kubectl_safeapply.secrecy.rules.values import (
    is_credential,
    is_harmless,
    length_of_scheme,
    stands_out,
)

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
_LITERAL_OF_JSON = r"(true|false|null)[,}\]]{1,9}(?!\S)"
_AFTER_A_WORD = r"""\\{0,7}["']{1,3}(?:[,;)\]}&|>/]{0,4}(?:\s|\Z)|[,;&][\w ]{2,40}=)"""
_AFTER_A_STRING = (
    r"""(?m)\\{0,7}["']{1,3}(?:[,;)\]}]{0,4}[ \t]*\r?$|[,;)]?[ \t]+(?:\W|[\w.-]{1,40} ?=))"""
)
_HEREDOC = r"""<<[-~]?["']?(\w+)["']?\r?\n[ \t]*"""
_NO_DIRECTIVES = r"(?:proxy|fastcgi|uwsgi|grpc|scgi)_pass |sshpass -"
_PROSE = r"(?:[Tt]oken|[Pp]assword|[Ss]ecret|[Cc]redential)s?(?: [a-z]+\b[,.]?){3}"
_DESCRIBED = r"\r?\n----\r?\n(\S(?:[^\n]|\n(?!\r?\n|\Z|[\w.-]+:\r?\n----))*)"
_LONGEST_CALL = 200
# Past this a text is hidden whole, which keeps the time for a megabyte under a second.
_MOST_EFFORT = 80_000

# Python, JavaScript, Go, Ruby, Lua or Rego. In these, a literal needs quotes.
_PROGRAM = r"""(?mx) ^[ \t]{0,80} (?:
    \#!.{0,40}(?:python|node|ruby|perl) | import\ [\w."({] | from\ [\w.]+\ import\b
  | package\ [\w.]+$ | (?:def|func|function|local\ function)\ [\w.]+\(\w
  | (?:const|let)\ \w+\ =[ ] | require[(\ ]["']
)"""
_SHELL = r"""(?mx) ^[ \t]{0,80} (?: \#!.{0,40}sh\b | set\ -[a-z] | (?:fi|done|esac)$ | echo\ )"""
_BOUND = (
    r"(?<![\w.])(\w+)[ \t]{0,9}:?=(?!=)|\b(?:for|as|import) (\w+)"
    r"|\b(?:def|func|function) [\w.]{0,99}\(([^()]{0,300})"
)
_WORDS = (
    r"_*(?:[a-z]{2,}|[A-Z][a-z]{2,}|[A-Z]{3,})(?:_[a-zA-Z]+|[A-Z][a-z]{2,}|[A-Z]{2,}|64[a-z]*)*"
)
_EXPRESSION = r"""(?:await |new )?(?P<root>[A-Za-z_]\w*)(?P<more>(?:\.[A-Za-z_]\w*)*[(\[]?)"""
_END_OF_EXPRESSION = r"""(?m)[,;)\]}]|[ \t]*(?:\r?$|\#|//)|[ ](?:if|or|and|[+%|?]|= None)"""
_FORMATTED = r"""[f`]["']?(?:[A-Z]\w+ )?\$?\{[\w.\[\]()"']+\}["'`]"""
_SHELL_VARIABLE = (
    r"""(?:"?\$(?:(?:[a-z_]+(?:[A-Z][a-z]{2,})*|[A-Z_]+)\d?|\{[^{}:]*\})"?)+(?![^\s;&|)`,}\\'"])"""
)


@holds_values
class _Pair(NamedTuple):
    name: str
    name_start: int
    start: int  # the value's
    hint: Hint
    sign: str  # empty if only white space or a comma parts the two
    setting: extent.Setting
    is_flag: bool
    is_tight: bool  # written `NAME=value`, as in the shell
    trusted: Hint  # the least hint that needs no support from the value's shape

    @property
    def rule(self) -> Detector:
        if self.is_flag:
            return "flag"
        return "url" if self.setting == "query" else "pair"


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
            start += length_of_scheme(text[start : start + 20])
            end = extent.placeholder_end(text, start) or end
            value_text = text[start:end]
            if is_credential(value_text, pair.hint, pair.trusted) and not names_a_secret(
                pair.name, value_text
            ):
                yield pair.rule, start, end
            elif end - start < _LONGEST_CALL:
                continue  # a harmless value may hold a pair, as getenv("DB_PASS", "x") does
            position = max(position, end)


def _pair_at(text: str, match: re.Match[str]) -> _Pair | None:
    """The name and value at a match. None for prose, code or a part of a longer word."""
    name_start, start = match.start(), match.end()
    name = text[name_start : match.end("name")]
    is_flag = name[0] == "-"
    hint = hint_of(name.removeprefix("-D").rstrip("0123456789"))
    if not hint:
        return None
    # A name in capitals is a variable's, and is judged as one in `env` is.
    trusted = Hint.POSSIBLE if name.isupper() else Hint.LIKELY
    word = compiled(_FIRST_WORD).match(text, start)
    is_striking = word is not None and (
        stands_out(word[1], hint) or word[1].startswith(PLACEHOLDER)
    )
    if hint < trusted and not is_striking:
        return None
    sign, is_tight = match["sign"] or "", text[start - 1] not in " \t"
    setting = extent.setting_of(text, name_start, is_quoted=bool(match["quote"]))
    is_assignment = is_tight and sign == "="
    pair = _Pair(name, name_start, start, hint, sign, setting, is_flag, is_assignment, trusted)
    before = text[max(0, name_start - 2) : name_start]
    has_quotes = text.startswith(('"', "'", '\\"', '<<"'), start)
    if is_flag:
        following = compiled(
            r"""(["']?)((?:(?<=["'])[^\n]{0,200}?(?=\1)|[^\s,\]]{0,200}))"""
        ).match(text, start)
        takes_a_value = not name.lstrip("-").startswith(("no-", "skip-", "ask-"))
        is_next_flag = following is not None and values.is_flag(following[2])
        is_pair = sign == "=" or (not sign and takes_a_value and not is_next_flag)
    elif match["comma"]:
        # define('DB_PASSWORD', 'x') in PHP, and {default_pass, "x"} in Erlang
        is_pair = has_quotes and (before in ("('", '("') or before.endswith("{"))
    elif match["item"] or (before.endswith("$") and sign != "=" and setting != "line"):
        is_pair = False
    elif not sign:
        is_pair = _is_directive(text, pair, is_striking=is_striking, has_quotes=has_quotes)
    elif sign == ":" and not match["quote"] and setting not in ("line", "default"):
        is_pair = has_quotes or (not is_tight and (is_striking or setting != "words"))
    else:
        is_pair = True
    return pair if is_pair else None


def _is_directive(text: str, pair: _Pair, *, is_striking: bool, has_quotes: bool) -> bool:
    """Whether a name and a value with no sign between, as in `requirepass x`, are a setting."""
    if compiled(_NO_DIRECTIVES).match(text, pair.name_start) or pair.setting == "quotes":
        return False
    if compiled(_PROSE).match(text, pair.name_start):
        return False
    if pair.setting == "line":
        return pair.hint == Hint.SURE or is_striking or has_quotes
    if pair.hint == Hint.SURE:
        low = max(0, pair.name_start - 80)
        is_in_netrc = compiled(r"\blogin \S+ \Z").search(text, low, pair.name_start)
        return is_striking or has_quotes or bool(is_in_netrc)
    # `get secret db-login-01` names one.
    is_a_subcommand = compiled(r"[a-z-]+(?!\S)").match(text, pair.start)
    return is_striking and (has_quotes or (pair.hint == Hint.VAGUE and not is_a_subcommand))


def _value_of(text: str, pair: _Pair) -> Span | None:
    start, setting = pair.start, pair.setting
    if pair.sign and (header := compiled(_BLOCK_HEADER).match(text, start)):
        return _value_below(text, pair, header) if pair.sign == ":" and setting == "line" else None
    is_literal = setting == "quotes" and text[pair.name_start - 1] == "'"
    if _closes_a_string(text, pair) or (not is_literal and is_code(text, pair.name, start)):
        return None
    if is_literal and pair.is_tight:
        return _bare_value(text, pair)
    if doubled := setting == "connection" and compiled(r'"((?:[^"\n]|"")+)"(?!\w)').match(
        text, start
    ):
        return doubled.span(1)
    if quoted := extent.quoted_value(text, start + 2 * text.startswith('<<"', start)):
        if setting != "line" or pair.sign != "=" or _ends_cleanly(text, pair, *quoted):
            return quoted
        return start, extent.end_of_lines(text, pair.name_start, quoted[1])
    if setting != "connection" and text.startswith(("[", "{", "<<"), start):
        if strings := compiled(_LIST_OF_STRINGS).match(text, start):
            return strings.span(2) if _holds_a_list(text, pair, strings.start(2)) else None
        if heredoc := compiled(_HEREDOC).match(text, start):
            end = compiled(r"\r?\n[ \t]*[A-Z]+(?!\S)|\Z").search(text, heredoc.end())
            return heredoc.end(), end.start() if end else len(text)
        if compiled(_OPENS_A_MAP).match(text, start) and not text.startswith("{{", start):
            return None
    return _bare_value(text, pair)


def _ends_cleanly(text: str, pair: _Pair, start: int, end: int) -> bool:
    """Whether quotes hold the whole value. In INI and properties they are mere characters."""
    if text.startswith(("\n", "\r"), end) or end == len(text):
        return text[end - 1] != "\\"  # they were never closed
    ending = _AFTER_A_WORD if pair.is_tight else _AFTER_A_STRING
    return bool(compiled(ending).match(text, end))


def _closes_a_string(text: str, pair: _Pair) -> bool:
    """Whether the quote after the name is a closing one, as in `read -p "The password: " x`."""
    if not compiled(r"""["'](?:[\s),;]|\Z)""").match(text, pair.start):
        return False
    line = text[max(0, pair.start - 200) : pair.start].rpartition("\n")[2]
    return line.count(text[pair.start]) % 2 == 1


def _value_below(text: str, pair: _Pair, header: re.Match[str]) -> Span | None:
    """YAML's block scalar, or a value or a list of them that starts on the next line."""
    if described := compiled(_DESCRIBED).match(text, header.end()):
        return described.span(1)  # a ConfigMap's key in `kubectl describe`
    if not header["mark"]:
        first = compiled(r"\s{1,200}").match(text, header.end())
        if not first:
            return None
        if compiled(_MAP_ENTRY).match(text, first.end()):
            if not compiled(r"(?i)[\w.-]{0,99}passwords:").match(text, pair.name_start):
                return None
        elif not _holds_a_list(text, pair, first.end() + 2 * text.startswith("- ", first.end())):
            return None
    return extent.indented_block(text, extent.column_of(text, pair.name_start), header.end())


def _holds_a_list(text: str, pair: _Pair, first_item: int) -> bool:
    """Whether this list holds credentials. A list under `secrets` may hold only their names."""
    word = compiled(_FIRST_WORD).match(text, first_item)
    is_generated = word and (word[1] == PLACEHOLDER or not word[1].islower() or word[1].isalnum())
    return pair.hint == Hint.SURE or bool(
        word and is_generated and is_credential(word[1], Hint.FAINT, Hint.SURE)
    )


def _starts_harmlessly(text: str, pair: _Pair) -> bool:
    """Whether the value starts with a reference or a switch, so that the rest is no credential."""
    beginnings = (_REFERENCE_AND_MORE, _WORD_AND_COMMENT, _LITERAL_OF_JSON)
    firsts = (compiled(beginning).match(text, pair.start) for beginning in beginnings)
    return any(first and is_harmless(first[1], pair.hint) for first in firsts)


def _bare_value(text: str, pair: _Pair) -> Span | None:
    start = pair.start
    if pair.setting == "default":
        if text.startswith(("?", "+"), start) or pair.name in ("secret", "secrets"):
            return None
        start += text.startswith("-", start)
    elif _starts_harmlessly(text, pair):
        return None
    if pair.is_flag:
        end = extent.flag_end(text, pair.name_start, start, pair.setting)
    else:
        end = extent.bare_end(text, pair.name_start, start, pair.setting, is_tight=pair.is_tight)
    value = text[start:end].rstrip()
    is_prose = pair.setting == "comment" and pair.sign == ":" and value.count(" ") > 1
    return None if is_prose else (start, start + len(value))


def is_code(text: str, name: str, start: int) -> bool:
    """Whether the value of `name`, which begins at `start`, is an expression of a script."""
    if text.startswith(("$", '"$'), start):
        return bool(compiled(_SHELL_VARIABLE).match(text, start)) and _is_shell(text)
    expression = compiled(_EXPRESSION).match(text, start)
    if (
        not (expression or text.startswith("`", start))
        or (bound := _bound_in_program(text)) is None
    ):
        return False
    if not expression or compiled(_FORMATTED).match(text, start):
        return bool(compiled(_FORMATTED).match(text, start))
    root, more = expression["root"], expression["more"]
    if not bound[root] and not compiled(_WORDS).fullmatch(root):
        return False
    if more.endswith(("(", "[")):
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


RULES = (
    TextRule(
        find_pairs,
        cues=["=", ":", " ", "\t", ",", "\n"],
        hides=["client_secret: «x»", "run --password=«>x» -v", "requirepass «x»", "/a?token=«x»&b"],
        shows=["password_file: db.txt", "password = ${PASSWORD}", "Token lifetime in whole hours"],
        needs_a_name=True,
    ),
)
