"""Formats objects as JSON, as YAML that kubectl parses to the same values, or by a template.

The formatters take a `Printable`, so mypy refuses an object unless it was masked or revealed on
purpose. Templates are rendered by running kubectl, so they have kubectl's syntax.
"""

import json
import os
import re
from functools import lru_cache
from typing import NamedTuple, NewType

import yaml

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.paths import Json, Object
from kubectl_safeapply.kubectl import WITHOUT_KUBERC, run_kubectl
from kubectl_safeapply.manifests.documents import BadNode
from kubectl_safeapply.manifests.yaml_scalars import plain_value
from kubectl_safeapply.secrecy.mask.objects import (
    Masked,
    Revealed,
    masked_list,
    without_managed_fields,
)

# A document that needs no masking, such as a report: it has only names, paths and fixed text.
OwnDocument = NewType("OwnDocument", Object)
Printable = Masked | Revealed | OwnDocument

_PLAIN = ("", "json", "name", "yaml")
_TEMPLATES = (
    *("go-template", "go-template-file", "template", "templatefile"),
    *("jsonpath", "jsonpath-as-json", "jsonpath-file"),
    "kyaml",
)

_NO_FOLDING = 2**30
_TERMINAL_CONTROLS = re.compile("[\x7f-\x9f\u2028\u2029]")
_RESOLVER = yaml.resolver.Resolver()
_MAP_START, _MAP_END = yaml.MappingStartEvent(None, None, True), yaml.MappingEndEvent()
_LIST_START, _LIST_END = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()


def to_json(document: Printable, indent: int = 4) -> str:
    text = json.dumps(document, indent=indent, sort_keys=True, ensure_ascii=False)
    return _TERMINAL_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def to_yaml(document: Printable) -> str:
    """Returns YAML. Passing events to libyaml directly takes a third of `yaml.dump`'s time."""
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


class Format(NamedTuple):
    output: str = ""
    template: str = ""
    allow_missing_keys: bool = True
    show_managed_fields: bool = False

    @property
    def prints_objects(self) -> bool:
        return self.output not in ("", "name") or bool(self.template)

    @property
    def _is_template(self) -> bool:
        return self.output.partition("=")[0] in _TEMPLATES if self.output else bool(self.template)

    def check(self) -> None:
        """Raises InputError for invalid output flags or templates. Call it before any write."""
        if self._is_template:
            try:
                self._through_kubectl(OwnDocument({"apiVersion": "v1", "kind": "Probe"}))
            except InputError as error:
                # A valid template can fail to execute on this dummy object, so ignore that.
                if "executing" not in str(error):
                    raise
        elif self.output not in _PLAIN:
            raise InputError(f"-o takes one of: {', '.join(sorted(_PLAIN[1:] + _TEMPLATES))}")
        elif self.template:
            raise InputError("--template needs -o go-template or -o jsonpath")

    def render(self, objects: list[Masked], *, as_list: bool) -> str:
        if not self.show_managed_fields and self.output in (*_PLAIN, "kyaml") and not self.template:
            objects = [without_managed_fields(obj) for obj in objects]
        document = masked_list(objects) if as_list else objects[0]
        if self._is_template:
            return self._through_kubectl(document)
        return to_json(document) if self.output == "json" else to_yaml(document)

    def _through_kubectl(self, document: Printable) -> str:
        import tempfile

        # Given a List as input, kubectl would apply the template to each item separately. So give
        # it an empty object, and a patch that turns that object into the document.
        patch = [
            {"op": "add", "path": f"/{key}", "value": value} for key, value in document.items()
        ]
        with tempfile.TemporaryDirectory(prefix="kubectl-safeapply-") as folder:
            patch_file = os.path.join(folder, "masked.json")
            with open(patch_file, "w", encoding="ascii") as file:
                json.dump(patch, file)
            command = [
                *("patch", "--local", f"--kubeconfig={os.devnull}"),
                *("--filename=-", "--type=json", f"--patch-file={patch_file}"),
                f"--output={self.output or 'go-template'}",
                f"--show-managed-fields={self.show_managed_fields}",
                f"--allow-missing-template-keys={self.allow_missing_keys}",
                *([f"--template={self.template}"] if self.template else []),
            ]
            empty = json.dumps({"apiVersion": "v1", "kind": "Empty"})
            env = {"KUBECTL_KYAML": "true"} | os.environ | WITHOUT_KUBERC  # kyaml is opt-in in 1.34
            try:
                done = run_kubectl(command, input=empty, encoding="utf-8", env=env)
            except OSError:
                raise InputError("this format needs kubectl on the PATH; or use -o json") from None
        if done.returncode:
            raise InputError(done.stderr.partition("\n")[0].removeprefix("error: "))
        return str(done.stdout)
