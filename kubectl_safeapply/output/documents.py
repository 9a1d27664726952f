"""Objects as JSON, and as YAML that kubectl reads back the same."""

import json
import re
from functools import cache
from typing import Any

from kubectl_safeapply.manifests.refusal import BadNode
from kubectl_safeapply.manifests.scalars import plain_value
from kubectl_safeapply.objects import Json

_NO_FOLDING = 2**30
_TERMINAL_CONTROLS = re.compile("[\x7f-\x9f\u2028\u2029]")


def to_json(value: Json) -> str:
    text = json.dumps(value, indent=4, sort_keys=True, ensure_ascii=False)
    return _TERMINAL_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def to_yaml(value: Json) -> str:
    import yaml

    return yaml.dump(value, Dumper=_dumper(), allow_unicode=True, width=_NO_FOLDING)


@cache
def _dumper() -> Any:
    import yaml

    class Dumper(yaml.CSafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    def represent_text(dumper: Dumper, text: str) -> yaml.Node:
        is_plain = dumper.resolve(yaml.ScalarNode, text, (True, False)).endswith(":str")  # type: ignore[no-untyped-call]
        if _TERMINAL_CONTROLS.search(text) or not (is_plain and _kubectl_reads_as_text(text)):
            style = '"'
        else:
            style = "|" if "\n" in text else ""
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)

    Dumper.add_representer(str, represent_text)
    return Dumper


def _kubectl_reads_as_text(text: str) -> bool:
    try:
        return isinstance(plain_value(text), str)
    except BadNode:
        return False
