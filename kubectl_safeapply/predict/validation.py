"""Validates objects against their schemas locally, because the server's errors quote values.

A Problem names a path and a rule, never a value.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.encodings import decode_base64
from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.kube.paths import Json, Object, Path, children, format_step, get_at
from kubectl_safeapply.kube.schemas import Schema
from kubectl_safeapply.merge.comparison import same, with_defaults
from kubectl_safeapply.merge.lists import by_slot
from kubectl_safeapply.merge.normal_forms import parse_quantity

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "object": (dict,),
    "array": (list,),
}
_NOUNS = {
    str: "a string",
    bool: "a boolean",
    int: "a number",
    float: "a fraction",
    dict: "a map",
    list: "a list",
}
_DATE_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)"
# Messages show a key only if it matches this, as a missing colon or space can make a value a key.
_SHOWABLE_KEY = r"(?a)[\w./-]{1,317}"
# An unknown field is shown only if it looks like a name. Other text may be from a misquoted value.
_MADE_OF_WORDS = r"[A-Za-z][a-z]*(?:[A-Z][a-z]{2,}|[_-][a-z]+)*(?:[A-Z]{2,4}s?)?|[A-Z]+(?:_[A-Z]+)+"
_HIDDEN_KEY = "(a key that is not shown)"
_RULES = {
    "enum": "must be one of {}",
    "minimum": "is below its minimum, {}",
    "maximum": "is above its maximum, {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} items",
    "maxItems": "must have at most {} items",
    "minProperties": "must have at least {} keys",
    "maxProperties": "must have at most {} keys",
    "pattern": "must match {}",
    "format": "must have the format {}",
}
# Only formats that a credential could have are checked. No pattern is stricter than the server.
_FORMATS = {
    "uuid": r"(?i)[0-9a-f-]{32,36}",
    "uri": r"(?s)([\w+.-]+:|[/*]).*",
    "email": r"(?s).*@.*",
}


@holds_values
class Problem(NamedTuple):
    path: Path
    text: str
    is_unknown_field: bool = False
    hides_key: bool = False  # whether to hide the path's last key, which may be part of a value

    def __str__(self) -> str:
        shown = [
            step if re.fullmatch(_SHOWABLE_KEY, str(step)) else _HIDDEN_KEY for step in self.path
        ]
        if self.hides_key:
            shown[-1] = _HIDDEN_KEY
        steps = (f".{step}" if step is _HIDDEN_KEY else format_step(step) for step in shown)
        return f"{''.join(steps).removeprefix('.') or 'the object'} {self.text}"


def looks_like_a_field_name(key: str) -> bool:
    return len(key) <= 40 and bool(re.fullmatch(_MADE_OF_WORDS, key))


def decoding_problems(value: Json, schema: Schema, path: Path = ()) -> Iterator[Problem]:
    """Yields a Problem for each wrong type, malformed value and unknown field."""
    if value is None or not schema.is_known:
        return
    if text := _type_problem(value, schema) or _format_problem(value, schema):
        yield Problem(path, text)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from decoding_problems(item, schema.item, (*path, index))
    elif isinstance(value, dict):
        for key, child in value.items():
            if key in schema.properties or _takes_any_key(key, schema):
                yield from decoding_problems(child, schema.field(key), (*path, key))
            else:
                # A key with no value may be part of a value, like `two` in `{password: one,two}`.
                hides_key = child is None or not looks_like_a_field_name(key)
                text = _unknown_field(key, schema)
                yield Problem((*path, key), text, is_unknown_field=True, hides_key=hides_key)


def _takes_any_key(key: str, schema: Schema) -> bool:
    node = schema.node
    if node.get("x-kubernetes-embedded-resource") and key in ("apiVersion", "kind", "metadata"):
        return True
    if node.get("additionalProperties") is not None:
        return node["additionalProperties"] is not False
    if node.get("x-kubernetes-preserve-unknown-fields") or node.get("type") != "object":
        return True
    return schema.built_in and schema.is_free_form


def _unknown_field(key: str, schema: Schema) -> str:
    if close := get_close_matches(key, schema.properties, n=1):
        return f"is an unknown field; did you mean {close[0]}?"
    return "is an unknown field; check its spelling and indentation"


def _type_problem(value: Json, schema: Schema) -> str | None:
    node = schema.node
    if schema.is_quantity:
        return None
    if node.get("x-kubernetes-int-or-string") or node.get("format") == "int-or-string":
        allowed: tuple[type, ...] = (int, str)
    else:
        allowed = _TYPES.get(node.get("type", ""), ())
    if not allowed or type(value) in allowed:
        return None
    wanted = "a whole number" if allowed == (int,) else _NOUNS[allowed[0]]
    text = f"is {_NOUNS[type(value)]}, but must be {wanted}"
    if str in allowed:
        return text + (" or a string" if int in allowed else "; put it in quotes")
    return text


def _format_problem(value: Json, schema: Schema) -> str | None:
    form = schema.node.get("format")
    if schema.is_quantity and parse_quantity(value) is None:
        return "is not a quantity such as 500m or 2Gi"
    if isinstance(value, str):
        if form == "byte" and decode_base64(value) is None:
            return "is not valid base64"
        if form == "date-time" and schema.built_in and not re.fullmatch(_DATE_TIME, value):
            return "is not a time such as 2006-01-02T15:04:05Z"
    elif isinstance(value, int):
        bits = 32 if form in ("int32", "int-or-string") else 64
        limit = 2 ** (bits - 1)
        if schema.node.get("type") != "number" and not -limit <= value < limit:
            return f"does not fit in {bits} bits"
    return None


def constraint_problems(obj: Object, live: Object | None, schema: Schema) -> Iterator[Problem]:
    """Yields a custom resource's violations of required fields, enums, bounds and formats."""
    from jsonschema import Draft4Validator, ValidationError, validators

    def pattern(_validator: object, rule: str, value: Json, _node: Object) -> Iterator[Exception]:
        # Skip a pattern that does not compile: the server refuses the CRD that has it anyway.
        compiled = compile_re2(rule) if isinstance(value, str) else None
        if compiled is not None and compiled.search(value) is None:
            yield ValidationError("")

    def form(_validator: object, name: str, value: Json, _node: Object) -> Iterator[Exception]:
        rule = _FORMATS.get(str(name).rstrip("345"))
        if rule and value and isinstance(value, str) and not re.fullmatch(rule, value):
            yield ValidationError("")

    root = {**schema.node, "components": {"schemas": schema.definitions}}
    root.pop("$ref", None)
    checker = validators.extend(Draft4Validator, {"pattern": pattern, "format": form})  # type: ignore[no-untyped-call]
    missing: set[Path] = set()
    for error in checker(root).iter_errors(with_defaults(obj, schema)):
        path = tuple(error.absolute_path)
        # The server lets an update keep an invalid value that it does not touch.
        if path[:1] == ("metadata",) or (live and same(get_at(live, path), error.instance)):
            continue
        # Skip false errors: JSON Schema Draft 4 lacks `nullable`, and is stricter than the server
        # about `multipleOf` on floats.
        is_fraction = float in (type(error.instance), type(error.validator_value))
        if error.instance is None or (error.validator == "multipleOf" and is_fraction):
            continue
        if error.validator == "required":
            # jsonschema gives one error per missing field, but no attribute that names the field.
            for name in error.validator_value:
                if name not in error.instance and (*path, name) not in missing:
                    missing.add((*path, name))
                    yield Problem((*path, name), "is required")
        elif error.validator in _RULES:
            yield Problem(path, _RULES[error.validator].format(error.validator_value))
        else:
            yield Problem(path, f"breaks the schema's {error.validator} rule")


def compile_re2(pattern: str) -> Any:
    """Compiles a pattern in the server's RE2 syntax. None if invalid; raises if RE2 won't load."""
    try:
        import re2
    except ImportError:
        raise ObjectError(
            "patterns can't be checked, as RE2 does not load here; "
            "it needs glibc 2.28 with libstdc++, or macOS 13"
        ) from None
    options = re2.Options()
    options.log_errors = False  # the log message would quote the pattern
    try:
        return re2.compile(pattern, options)
    except re2.error:
        return None


def duplicate_problems(value: Json, schema: Schema, path: Path = ()) -> Iterator[Problem]:
    """Yields a Problem for each repeated merge key in a list, which server-side apply refuses."""
    if isinstance(value, list) and schema.list_keys is not None:
        key = " and ".join(schema.list_keys) or "value"
        for index, (_, earlier) in enumerate(by_slot(value, schema)):
            if earlier:
                text = f"is a duplicate: an earlier item has the same {key}; remove one of them"
                yield Problem((*path, index), text)
    for step, child in children(value) if schema.is_known else ():
        yield from duplicate_problems(child, schema.at([step]), (*path, step))
