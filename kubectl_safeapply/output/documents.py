"""Objects as JSON, and as YAML that kubectl reads back the same. A raw object does not fit."""

import json
import re
from functools import lru_cache
from typing import NewType

import yaml

from kubectl_safeapply.manifests.refusal import BadNode
from kubectl_safeapply.manifests.scalars import plain_value
from kubectl_safeapply.objects import Json, Object
from kubectl_safeapply.secrecy.showing.masking import Masked, Revealed

# What we put together ourselves from names, paths and fixed text, such as a report.
OwnDocument = NewType("OwnDocument", Object)
Printable = Masked | Revealed | OwnDocument

_NO_FOLDING = 2**30
_TERMINAL_CONTROLS = re.compile("[\x7f-\x9f\u2028\u2029]")
_RESOLVER = yaml.resolver.Resolver()
_MAP_START, _MAP_END = yaml.MappingStartEvent(None, None, True), yaml.MappingEndEvent()
_LIST_START, _LIST_END = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()


def to_json(document: Printable) -> str:
    text = json.dumps(document, indent=4, sort_keys=True, ensure_ascii=False)
    return _TERMINAL_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def to_yaml(document: Printable) -> str:
    """The document as YAML. Handing libyaml events takes a third of the time of `yaml.dump`."""
    events: list[yaml.Event] = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    _add_events(document, events)
    events += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    text: str = yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True, width=_NO_FOLDING)
    return text


def _add_events(node: Json, events: list[yaml.Event]) -> None:
    if isinstance(node, str):
        events.append(_text_event(node))
    elif isinstance(node, dict):
        events.append(_MAP_START)
        for key in sorted(node):
            events.append(_text_event(key))
            _add_events(node[key], events)
        events.append(_MAP_END)
    elif isinstance(node, list | tuple):
        events.append(_LIST_START)
        for item in node:
            _add_events(item, events)
        events.append(_LIST_END)
    else:
        text = yaml.representer.SafeRepresenter().represent_data(node).value
        events.append(yaml.ScalarEvent(None, None, (True, False), text))


@lru_cache(maxsize=2**14)
def _text_event(text: str) -> yaml.Event:
    is_plain = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False)).endswith(":str")  # type: ignore[no-untyped-call]
    if _TERMINAL_CONTROLS.search(text) or not (is_plain and _kubectl_reads_as_text(text)):
        style = '"'
    else:
        style = "|" if "\n" in text else ""
    return yaml.ScalarEvent(None, None, (is_plain, True), text, style=style)


def _kubectl_reads_as_text(text: str) -> bool:
    try:
        return isinstance(plain_value(text), str)
    except BadNode:
        return False
