"""kubectl's label selectors: `app=web,tier!=db,env in (dev, test),!legacy,replicas>1`."""

import re
from collections.abc import Callable, Mapping

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.objects import metadata
from kubectl_safeapply.kube.paths import Object, as_map

_Test = Callable[[Mapping[str, object]], bool]

_WORD = r"[^\s!=<>(),]"
_REQUIREMENT = rf"""(?x)\s*(?:
        !\s*(?P<absent>{_WORD}+)
      | (?P<key>{_WORD}+)
        (?: \s*(?P<operator>==|=|!=|<|>)\s*(?P<value>{_WORD}*)
          | \s+(?P<membership>in|notin)\s*\((?P<values>[^()]*)\)
        )?
    )\s*(?P<end>,|\Z)"""
_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_INTEGER = r"[-+]?[0-9]{1,19}"
_NAME_RULE = "up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def parse_selector(text: str) -> Callable[[Object], bool]:
    """Returns a function that tells whether an object matches. An empty selector matches all."""
    requirements: list[_Test] = []
    offset, more = 0, bool(text.strip())
    while more:
        match = re.compile(_REQUIREMENT).match(text, offset)
        if not match:
            raise InputError(
                f"the label selector is malformed after {offset} characters; write KEY=VALUE, "
                "KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY, joined by commas"
            )
        requirements.append(_requirement(match))
        offset, more = match.end(), bool(match["end"])
    return lambda obj: all(holds(as_map(metadata(obj).get("labels"))) for holds in requirements)


def _requirement(match: re.Match[str]) -> _Test:
    key = match["absent"] or match["key"]
    _check_key(key)
    operator = match["operator"] or match["membership"]
    if not operator:
        wanted = not match["absent"]
        return lambda labels: (key in labels) == wanted

    values = [match["value"]] if match["operator"] else match["values"].split(",")
    values = [value.strip() for value in values]
    if not all(re.fullmatch(_NAME, value) for value in values if value):
        raise InputError(f"the label selector's value for {key} must be {_NAME_RULE}")
    if operator in ("<", ">"):
        return _comparison(key, operator, values[0])
    wanted = operator in ("=", "==", "in")
    return lambda labels: (_label(labels, key) in values) == wanted


def _comparison(key: str, operator: str, bound: str) -> _Test:
    if not re.fullmatch(_INTEGER, bound):
        raise InputError(f"the label selector's value after {key}{operator} must be an integer")

    def holds(labels: Mapping[str, object]) -> bool:
        label = _label(labels, key)
        if not isinstance(label, str) or not re.fullmatch(_INTEGER, label):
            return False
        return int(label) < int(bound) if operator == "<" else int(label) > int(bound)

    return holds


def _label(labels: Mapping[str, object], key: str) -> object:
    """Returns a label's value, or None if it is absent. A null gives "", like on the server."""
    return "" if key in labels and labels[key] is None else labels.get(key)


def _check_key(key: str) -> None:
    prefix, slash, name = key.rpartition("/")
    is_domain = len(prefix) <= 253 and all(map(re.compile(_DNS_LABEL).fullmatch, prefix.split(".")))
    if not re.fullmatch(_NAME, name) or (slash and not is_domain):
        raise InputError(
            f"a key in the label selector must be {_NAME_RULE}, after an optional DOMAIN/"
        )
