"""Objects as JSON, and as YAML that kubectl reads back the same. A raw object does not fit."""

import json
import re
from typing import NewType

import yaml

from kubectl_safeapply.manifests.refusal import BadNode
from kubectl_safeapply.manifests.scalars import plain_value
from kubectl_safeapply.objects import Object
from kubectl_safeapply.secrecy.masking import Masked, Revealed

# What we put together ourselves from names, paths and fixed text, such as a report.
OwnDocument = NewType("OwnDocument", Object)
Printable = Masked | Revealed | OwnDocument

_NO_FOLDING = 2**30
_TERMINAL_CONTROLS = re.compile("[\x7f-\x9f\u2028\u2029]")


def to_json(document: Printable) -> str:
    text = json.dumps(document, indent=4, sort_keys=True, ensure_ascii=False)
    return _TERMINAL_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def to_yaml(document: Printable) -> str:
    return yaml.dump(document, Dumper=_Dumper, allow_unicode=True, width=_NO_FOLDING)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        is_plain = self.resolve(yaml.ScalarNode, text, (True, False)).endswith(":str")  # type: ignore[no-untyped-call]
        if _TERMINAL_CONTROLS.search(text) or not (is_plain and _kubectl_reads_as_text(text)):
            style = '"'
        else:
            style = "|" if "\n" in text else ""
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def _kubectl_reads_as_text(text: str) -> bool:
    try:
        return isinstance(plain_value(text), str)
    except BadNode:
        return False
