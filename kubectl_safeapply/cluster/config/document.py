"""Typed access to a kubeconfig, a kuberc or an exec plugin's output. Errors quote no values."""

import base64
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import yaml

from kubectl_safeapply.errors import ConfigError
from kubectl_safeapply.kube.objects import holds_values

_TRUE = {"true", "yes", "y", "on"}
_FALSE = {"false", "no", "n", "off", ""}


class _Unquoted(str):
    """The text of a scalar that YAML would read as a number or boolean, such as the name `007`."""


class _Loader(yaml.CSafeLoader):
    def construct_unquoted(self, node: yaml.ScalarNode) -> _Unquoted:
        return _Unquoted(self.construct_text(node))

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return str(self.construct_scalar(node))


for _tag in ("int", "float", "bool"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_unquoted)
for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_text)


@holds_values
class Section(NamedTuple):
    """A map in a configuration file. A null or absent field reads as empty."""

    fields: Mapping[str, Any] = {}
    place: str = ""  # names the map in error messages
    folder: str = ""  # the file's directory, where relative paths start

    def text(self, key: str) -> str:
        return str(self._typed(key, str, "a string") or "")

    def texts(self, key: str) -> tuple[str, ...]:
        items = self._typed(key, list, "a list") or []
        return tuple(self._replace(fields={key: item}).text(key) for item in items)

    def flag(self, key: str) -> bool:
        word = self.text(key).lower()
        if word not in _TRUE | _FALSE:
            raise self.error(f"{key} must be true or false")
        return word in _TRUE

    def path(self, key: str) -> str:
        name = self.text(key)
        if "\0" in name:
            raise self.error(f"{key} is not a file's name")
        return name and os.path.normpath(os.path.join(self.folder, name))

    def data(self, key: str) -> bytes:
        try:
            return base64.b64decode("".join(self.text(key).split()), validate=True)
        except ValueError:
            raise self.error(f"{key} is not valid base64") from None

    def json(self, key: str) -> Any:
        """Returns a free-form field as JSON, with unquoted numbers and booleans parsed."""
        return _with_types(self.fields.get(key))

    def has(self, key: str) -> bool:
        return self.fields.get(key) is not None

    def section(self, key: str) -> "Section":
        return Section(self._typed(key, dict, "a map") or {}, f"{self.place}: {key}", self.folder)

    def sections(self, key: str) -> list["Section"]:
        items = self._typed(key, list, "a list") or []
        named = {f"{key}[{index}]": item for index, item in enumerate(items)}
        return [self._replace(fields=named).section(name) for name in named]

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.place}: {problem}")

    def _typed(self, key: str, kind: type, description: str) -> Any:
        value = self.fields.get(key)
        if value is not None and not isinstance(value, kind):
            raise self.error(f"{key} must be {description}")
        return value


def parse_config(content: bytes, place: str, folder: str = "") -> Section:
    """Parses a configuration file. Like kubectl, it reads the first document only."""
    return next(parse_configs(content, place, folder), Section({}, place, folder))


def parse_configs(content: bytes, place: str, folder: str = "") -> Iterator[Section]:
    try:
        for fields in yaml.load_all(content, _Loader):
            if fields is not None and not isinstance(fields, dict):
                raise ConfigError(f"{place}: not a YAML or JSON map")
            yield Section(fields or {}, place, folder)
    except yaml.reader.ReaderError:
        raise ConfigError(f"{place}: not text; save it as UTF-8") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise ConfigError(f"{place}: not valid YAML or JSON{where}") from None


def read_config_file(path: str, description: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        # `path` may be a pasted key or token, so show it only if it exists or has an extension.
        name = f" {path}" if os.path.lexists(path) or re.fullmatch(r".*\.[a-z]{3,5}", path) else ""
        raise ConfigError(f"cannot read {description}{name}: {error.strerror}") from None


def _with_types(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_types(item) for item in value]
    return yaml.safe_load(str(value)) if isinstance(value, _Unquoted) else value
