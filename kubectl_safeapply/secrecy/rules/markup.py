"""Finds credentials in XML elements, in `name=… value=…` pairs and in Terraform's variables."""

from collections.abc import Iterator
from functools import partial

from kubectl_safeapply.secrecy.rules import extent
from kubectl_safeapply.secrecy.rules.hits import Hit, Span, TextRule, compiled
from kubectl_safeapply.secrecy.rules.names import CUES, Hint, hint_of
from kubectl_safeapply.secrecy.rules.values import is_credential, length_of_scheme

_NAME = rf"(?=[\w.:-]{{0,100}}?(?:{CUES}))(?P<name>[\w.:-]{{1,100}})"
_ELEMENTS = (
    rf"<{_NAME}(?:\s[^<>]{{0,200}})?(?<!/)>",  # <password>x
    rf"""\s(?:name|key)=["']{_NAME}["'][^<>]{{0,200}}(?<!/)>(?:\s*<value>)?""",  # key="password">x
    # <name>password</name><value>x
    rf"<(?:name|key)>{_NAME}</\w+>\s*(?:<description>[^<]*</description>\s*)?<(?:value|string)>",
)
_CONTENT = (
    r"\s*(?:<!\[CDATA\[(?P<raw>(?s:.)*?)(?:\]\]>|\Z)|(?P<plain><redacted>|[^<]*)(?P<closed>\s*</)?)"
)
# Matches `name=DB_PASSWORD value=x` in XML attributes, HCL, and YAML or JSON amid other text.
_NAME_THEN_VALUE = (
    rf"""(?:\b(?:name|key|type)|header[_.-]?name)\\?["']? ?[:=] ?\\?["']?{_NAME}\\?["']?"""
    r"""[,\s]{1,200}\\?["']?(?P<label>(?:[\w.-]{0,60}header[_.-]?)?value)\\?["']? ?[:=] ?"""
)
_TERRAFORM = rf"""\bvariable "{_NAME}" \{{[^{{}}]{{0,400}}?\b(?P<label>default) {{0,20}}= ?"""


def find_elements(text: str, lowered: str) -> Iterator[Hit]:
    for pattern in _ELEMENTS:
        position = 0
        while tag := compiled(pattern).search(lowered, position):
            position = tag.end()
            hint = hint_of(name := text[slice(*tag.span("name"))])
            content = compiled(_CONTENT).match(text, position) if hint else None
            if content and (content["raw"] or content["closed"]):
                start, end = content.span("raw" if content["raw"] else "plain")
                position = end
                value = text[start:end].rstrip()
                if is_credential(name, value, hint, Hint.LIKELY):
                    yield "markup", start, start + len(value)


def find_named_values(pattern: str, text: str, lowered: str) -> Iterator[Hit]:
    position = 0
    while match := compiled(pattern).search(lowered, position):
        position = match.end()
        if hint := hint_of(name := text[slice(*match.span("name"))]):
            start, end = _value_at(text, match.start("label"), position)
            start += length_of_scheme(text[start : start + 20])
            end = extent.placeholder_end(text, start) or end
            position = max(position, end)
            if is_credential(name, text[start:end], hint, Hint.POSSIBLE):
                yield "markup", start, end


def _value_at(text: str, label: int, start: int) -> Span:
    """Returns the span of the value at `start`. Its key, such as `value`, begins at `label`."""
    if header := compiled(r"[|>][+-]?(?=\r?\n)").match(text, start):
        block = extent.indented_block(text, extent.column_of(text, label), header.end())
        return block or (start, start)
    if quoted := extent.quoted_value(text, start):
        return quoted
    syntax = extent.syntax_at(text, label, is_quoted=True)
    return start, extent.bare_end(text, label, start, syntax, is_tight=False)


RULES = (
    TextRule(
        find_elements,
        cues=["</"],
        hides=["<password>«x»</password>", '<entry key="db.password">«x»</entry>'],
        shows=["<password>${PASSWORD}</password>"],
        needs_a_name=True,
    ),
    TextRule(
        partial(find_named_values, _NAME_THEN_VALUE),
        cues=["value"],
        hides=['<property name="password" value="«x»"/>'],
        shows=['<property name="password.file" value="x"/>'],
        needs_a_name=True,
    ),
    TextRule(
        partial(find_named_values, _TERRAFORM),
        cues=['variable "'],
        hides=['variable "db_password" {\n  default = "«x»"\n}'],
        shows=['variable "db_user" {\n  default = "x"\n}'],
        needs_a_name=True,
    ),
)
