"""Explains libyaml's errors, without quoting either its message or the file."""

import yaml

from kubectl_safeapply.manifests import limits
from kubectl_safeapply.manifests.documents import Refusal, place_of

_TAB = "a tab is used as indentation; use spaces"
_QUOTE_IT = "put the value in quotes"
_ESCAPE = "a backslash in double quotes starts no valid escape; double it, or use single quotes"
_INDENTATION = "the indentation does not match the lines above, or text follows a closed value"
_TAG = f"a value that starts with ! is read as a YAML tag; {_QUOTE_IT}"
_TEMPLATE = "this line holds {{, as a template does; render it first, or " + _QUOTE_IT

# Each entry is (phrase in libyaml's error, `points_at_start`, our explanation). The first match
# wins. With `points_at_start`, we report where the construct began, because libyaml notices an
# unclosed quote or bracket only much later.
_EXPLANATIONS: list[tuple[str, bool, str]] = [
    ("nesting", False, limits.TOO_DEEP),
    ("tab character", False, _TAB),
    ("escape", False, _ESCAPE),
    ("hexdecimal", False, _ESCAPE),
    ("quoted scalar", True, "a quote opens here and is never closed"),
    ("an alias", True, f"a value that starts with * is read as an alias; {_QUOTE_IT}"),
    ("an anchor", True, f"a value that starts with & is read as an anchor; {_QUOTE_IT}"),
    ("directive", False, f"a line that starts with % is read as a directive; {_QUOTE_IT}"),
    ("incompatible YAML", False, "the %YAML version is not supported; remove that line"),
    ("tag", False, _TAG),
    ("block scalar", False, f"text follows | or > on the same line; move it down, or {_QUOTE_IT}"),
    ("simple key", True, "a key has no colon and space after it, or this line lacks indentation"),
    (
        "mapping values are not allowed",
        False,
        "a colon is not allowed here; check the indentation and the colon on the line above, "
        "or put a value that holds a colon in quotes",
    ),
    ("mapping keys are not allowed", False, f"a value starts with ?; {_QUOTE_IT}"),
    ("entries are not allowed", False, f"a list can't start here; move it down, or {_QUOTE_IT}"),
    ("cannot start any token", False, f"a value can't start with this character; {_QUOTE_IT}"),
    ("flow sequence", True, f"the list that [ opens here lacks a comma or its ]; or {_QUOTE_IT}"),
    ("flow mapping", True, f"the map that {{ opens here lacks a comma or its }}; or {_QUOTE_IT}"),
    ("node content", False, f"a value is missing, or starts with punctuation; {_QUOTE_IT}"),
    ("block mapping", False, f"{_INDENTATION}; align the keys, or quote the whole value"),
    ("block collection", False, f"{_INDENTATION}; align the dashes, or quote the whole value"),
    (
        "<document start>",
        False,
        "text follows the end of a document; put a line with --- before it, "
        "or check the indentation",
    ),
]


def explain(error: yaml.YAMLError, text: str, source: str) -> Refusal:
    if isinstance(error, yaml.reader.ReaderError):
        before = text.encode()[: error.position].decode(errors="ignore")
        return Refusal(
            place_of(source, before, len(before)),
            "invalid YAML: a control character; remove it, or escape it inside double quotes",
        )
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return Refusal(source, "invalid YAML")
    mark, why = error.problem_mark, "check the syntax here"
    for phrase, points_at_start, explanation in _EXPLANATIONS:
        if phrase in f"{error.context} {error.problem}":
            why = explanation
            if points_at_start and error.context_mark:
                mark = error.context_mark
            break
    why = _likelier_cause(text, mark.line, mark.column) or why
    return Refusal(f"{source}:{mark.line + 1}:{mark.column + 1}", f"invalid YAML: {why}")


def _likelier_cause(text: str, number: int, column: int) -> str | None:
    """Recognizes common mistakes that libyaml reports as something else, often a line late."""
    line, above = _line(text, number), _line(text, max(number - 1, 0))
    if line[column : column + 1] == "\t":
        return _TAB
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return "this is the marker of a merge conflict; resolve the conflict"
    if line.startswith("```"):
        return "this is a Markdown code fence; remove it"
    if "\u00a0" in line + above:
        return "this line or the one above holds a non-breaking space; use ordinary spaces"
    if any(each.lstrip().startswith(("//", "/*")) for each in (line, above, text[:80])):
        return "// and /* start no comment in YAML or JSON; remove the comment"
    return _TEMPLATE if "{{" in line else None


def _line(text: str, number: int) -> str:
    start = 0
    for _ in range(number):
        start = text.find("\n", start) + 1
        if not start:
            return ""
    return text[start : text.find("\n", start)]
