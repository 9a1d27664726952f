"""Guesses credentials from an object's structure: a value's key, or the name or flag beside it."""

from collections.abc import Callable
from typing import Protocol

from kubectl_safeapply.kube.annotations import CHANGE_CAUSE
from kubectl_safeapply.kube.kinds import CRD
from kubectl_safeapply.kube.paths import Json, Object, Path, as_list, as_map, get_at, scalars
from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
from kubectl_safeapply.secrecy.rules import commands, urls
from kubectl_safeapply.secrecy.rules.generated import is_no_secret
from kubectl_safeapply.secrecy.rules.hits import (
    Detector,
    Hit,
    Sensitive,
    compiled,
    found_from,
    joined,
)
from kubectl_safeapply.secrecy.rules.names import (
    Hint,
    holds_only_credentials,
    keys_of_its_header,
    lists_credentials,
)
from kubectl_safeapply.secrecy.rules.references import is_unfilled, may_name_a_key
from kubectl_safeapply.secrecy.rules.values import (
    cannot_be_a_name,
    is_credential,
    is_flag,
    is_only_words,
    length_of_scheme,
    looks_generated,
    stands_out,
)

OF_A_SECRET = Sensitive("secret")
# Copies of a shorter credential are not searched for, because they would match by chance.
SHORTEST_COPY = 8
# These fields hold names, so they are not searched for copies of credentials, except in `data`.
KEYS_OF_NAMES = frozenset({"apiVersion", "kind", "name", "namespace", "image", "selector"})

_NEVER_GUESSED = frozenset({"labels", "matchLabels", "nodeSelector", "managedFields"})
# A SealedSecret's value is base64 of an RSA block's length, the block, and the ciphertext.
_SEALED_SECRETS_VALUE = r"A[QYg][A-Za-z0-9+/\s]{300,}={0,2}\s*"
# Misspelt kinds count too, since the `mask` command has no server to refuse them.
_SECRET_KINDS = ("Secret", "secret", "SECRET", "Secrets")
# These keys say nothing about their value, so judge it by a `_NAME_KEYS` sibling or the parent key.
_VALUE_KEYS = frozenset(
    "value default defaultValue stringValue exact plain inlineString inline_string".split()  # noqa: SIM905
)
_NAME_KEYS = ("name", "key", "type", "header", "headerName")
_PROSE = frozenset({"description", "displayName", "help", "summary", "title"})
_CHECKSUM = Sensitive("checksum", is_for_output_only=True)
_BARE_FLAG = r"--?[A-Za-z][\w.-]*"
# Beside one of these keys, `secret` is an OAuth client's secret and not the name of a Secret.
_BESIDE_A_CREDENTIAL = frozenset({"clientId", "clientID", "client_id", "id", "redirectURIs"})
# These hold a chart's values, which don't follow Kubernetes' conventions for field names.
_HELM_VALUES = frozenset({"values", "valuesObject", "helmValues"})
_DIGEST = r"(?:sha\d+[:-])?[0-9a-f]{32,}"


class TextGuesser(Protocol):
    """The part of `Guesser` that `Walk` needs. Importing `Guesser` would make a cycle."""

    hint_of: Callable[[str], Hint]

    def in_text(self, text: str) -> Sensitive | None: ...

    def is_encoded_credential(self, encoded: str) -> bool: ...


class Walk:
    """Walks an object, and collects in `found` the guessed credentials and any Secret's values."""

    def __init__(self, guesser: TextGuesser, obj: Object) -> None:
        self.found: dict[Path, Sensitive] = {}
        self.texts: list[str] = []  # strings to search later for copies of credentials
        self._obj, self._guesser = obj, guesser
        self._hint_of = guesser.hint_of
        self._is_secret = obj.get("kind") == "Secret"
        self._skipped = skipped_in(obj)
        self._map(obj, ())

    def _map(self, node: Object, path: Path) -> None:
        kind = node.get("kind")
        is_suspect = bool(path) and type(path[-1]) is str and self._hint_of(path[-1]) >= Hint.LIKELY
        for key, child in node.items():
            if key in self._skipped or child is None:
                continue
            if key in ("data", "stringData") and kind in _SECRET_KINDS:
                values = scalars(child, (*path, key))
                # A Secret nested in another object may be a template, so skip its unfilled values.
                self.found |= {
                    at: OF_A_SECRET for at, value in values if not (path and is_unfilled(value))
                }
            elif type(child) is dict:
                if key == "annotations":
                    self._entries(child, (*path, key), self._annotation)
                elif kind == "ConfigMap" and key in ("data", "binaryData"):
                    self._entries(child, (*path, key), self._config_map_entry)
                elif key == "encryptedData":
                    self._entries(child, (*path, key), self._entry_to_be_encrypted)
                elif holds_only_credentials(key):
                    for at, value in scalars(child, (*path, key)):
                        self._note(at, value, self._setting("field", "password", value, Hint.SURE))
                elif lists_credentials(key):
                    self._entries(child, (*path, key), self._entry_among_credentials)
                else:
                    self._map(child, (*path, key))
            elif type(child) is list:
                # Istio matches a header by `key: request.headers[NAME]` and `values`.
                is_matched = key == "values" and "headers[" in str(node.get("key"))
                self._list(child, (*path, key), node["key"] if is_matched else key)
            elif type(child) is bool:
                continue
            elif key in _VALUE_KEYS or self._hint_of(key) or keys_of_its_header(key):
                self._note((*path, key), child, self._field(node, (*path, key), child))
            elif is_suspect and _looks_like_a_password(key, child):
                self._note((*path, key), child, Sensitive("field"))
            elif type(child) is str and len(child) > 3:
                self._note((*path, key), child, self._in_text(key, child))
        if "command" in node or "args" in node:
            self._command_line(node, path)

    def _list(self, items: list[Json], path: Path, name: str) -> None:
        previous = None
        for index, item in enumerate(items):
            if type(item) is dict:
                self._map(item, (*path, index))
            elif type(item) is list:
                self._list(item, (*path, index), "")
            elif item is not None and type(item) is not bool:
                self._note((*path, index), item, self._item(name, previous, item))
            previous = item

    def _entries(
        self, entries: Object, path: Path, judge: Callable[[Path, Json], Sensitive | None]
    ) -> None:
        for key, value in entries.items():
            if isinstance(value, dict | list):
                self._map({key: value}, path)
            elif not key.startswith("kubectl-safeapply/") and not isinstance(value, bool | None):
                self._note((*path, key), value, judge((*path, key), value))

    def _note(self, path: Path, value: Json, found: Sensitive | None) -> None:
        if found:
            self.found[path] = found
        is_long = type(value) is str and len(value) >= SHORTEST_COPY
        is_a_name = path[-1] in KEYS_OF_NAMES and path[:-1] != ("data",)
        if is_long and not is_a_name and (not found or found.spans):
            self.texts.append(value)

    def _command_line(self, node: Object, path: Path) -> None:
        """Finds passwords in `command` and `args` by a program's flags, as in `redis-cli -a x`."""
        words = [
            ((*path, key, index), word)
            for key in ("command", "args")
            for index, word in enumerate(as_list(node.get(key)))
            if isinstance(word, str)
        ]
        line = " ".join(word.partition(" ")[0].partition("\n")[0] for _, word in words)
        starts, offset = commands.starts_of_passwords(line), 0
        for at, word in words if starts else ():
            length = len(word.partition(" ")[0].partition("\n")[0])
            while starts and starts[0] <= offset + length:
                hit: Hit = ("flag", starts.pop(0) - offset, len(word))
                self._note(at, None, found_from([hit], self.found.get(at)))
            offset += length + 1

    def _field(self, parent: Object, path: Path, value: Json) -> Sensitive | None:
        """Judges a scalar in a map."""
        key = str(path[-1])
        if key in _VALUE_KEYS:
            return self._value_of_a_name(parent, path, value)
        key = self._header_or(key, parent)
        if key.isupper():
            return self._setting("key", key, value, Hint.POSSIBLE)  # probably an env variable
        hint = self._hint_of(key)
        if hint == Hint.LIKELY and not _BESIDE_A_CREDENTIAL.isdisjoint(parent):
            return self._setting("field", key, value, Hint.LIKELY)
        is_for_a_chart = not _HELM_VALUES.isdisjoint(path) and "secretKeyRef" not in path
        if is_for_a_chart and looks_generated(str(value)):
            return self._setting("field", key, value, Hint.SURE)
        hint = min(hint, Hint.LIKELY) if may_name_a_key(path, parent) else hint
        return self._strict_setting("field", key, value, hint)

    def _value_of_a_name(self, parent: Object, path: Path, value: Json) -> Sensitive | None:
        """Judges `x` in `{name: DB_PASSWORD, value: x}` or in `password: {value: x}`."""
        detector: Detector = "env" if path[-3:-2] == ("env",) else "key"
        beside = [name for each in _NAME_KEYS if type(name := parent.get(each)) is str]
        if detector == "env" and beside:
            if beside[0].startswith("STAKATER_") and _is_checksum(beside[0], str(value)):
                return _CHECKSUM  # Reloader's hash of a Secret
            if keys_of_its_header(beside[0]):
                items = map(as_map, as_list(get_at(self._obj, path[:-2])))
                variables = {str(each.get("name")): each.get("value") for each in items}
                beside[0] = self._header_or(beside[0], variables)
        for name in filter(self._hint_of, beside):
            # A `key` or `type`, as in a tag's `key: customKey`, is weaker evidence than a `name`.
            trusted = Hint.POSSIBLE if name is parent.get("name") else Hint.LIKELY
            if path[-1] != "value" and self._hint_of(name) < Hint.SURE and not name.isupper():
                found = self._strict_setting(detector, name, value, self._hint_of(name))
            else:
                found = self._setting(detector, name, value, trusted)
            if found:
                return found
        above = path[-2] if len(path) > 1 and isinstance(path[-2], str) else ""
        if path[-1] == "value" and self._hint_of(above) >= Hint.LIKELY:
            return self._setting("field", above, value, Hint.LIKELY)
        if self._hint_of(above) and above not in _VALUE_KEYS:
            return self._field({}, path[:-1], value)
        return self._in_text(beside[0] if beside else above, value)

    def _item(self, key: str, previous: Json, value: Json) -> Sensitive | None:
        """Judges a scalar in a list."""
        is_after_flag = type(previous) is str and compiled(_BARE_FLAG).fullmatch(previous)
        if is_after_flag and not is_flag(str(value)):
            return self._setting("flag", previous, value, Hint.LIKELY)
        hint = Hint.LIKELY if key.endswith("ecretKeys") else self._hint_of(key)
        return self._strict_setting("field", key, value, hint)

    def _header_or(self, key: str, siblings: Object) -> str:
        """Returns the name to judge a value by, which is usually `key`. But for `headerValue`
        beside `headerName: Authorization` or another credential header, it is the header's name."""
        headers = (str(siblings.get(each)) for each in keys_of_its_header(key))
        return next((each for each in headers if self._hint_of(each) >= Hint.LIKELY), key)

    def _entry_among_credentials(self, path: Path, value: Json) -> Sensitive | None:
        return self._setting("field", f"password {path[-1]}", value, Hint.SURE)

    def _entry_to_be_encrypted(self, path: Path, value: Json) -> Sensitive | None:
        is_encrypted = compiled(_SEALED_SECRETS_VALUE).fullmatch(str(value))
        return None if is_encrypted else self._config_map_entry(path, value)

    def _config_map_entry(self, path: Path, value: Json) -> Sensitive | None:
        if path[-2] == "binaryData" and self._guesser.is_encoded_credential(str(value)):
            return Sensitive("encoded")
        name = str(path[-1])
        if keys_of_its_header(name):
            name = self._header_or(name, get_at(self._obj, path[:-1]))
        return self._setting("key", name, value, Hint.POSSIBLE)

    def _annotation(self, path: Path, value: Json) -> Sensitive | None:
        name = str(path[-1])
        if _is_checksum(name, str(value)):
            return _CHECKSUM
        key = name.rpartition("/")[2]
        found = self._strict_setting("key", key, value, self._hint_of(key))
        if name == CHANGE_CAUSE and isinstance(value, str):
            is_secret = self._is_secret or "secret" in value
            patch = found_from(commands.find_recorded_patch(value, is_secret=is_secret))
            # If `found` has no spans, it hides the whole text, including the patch.
            if patch and found and found.spans:
                return patch._replace(spans=joined([*patch.spans, *found.spans]))
            return found or patch
        return found

    def _strict_setting(
        self, detector: Detector, name: str, value: Json, hint: Hint
    ) -> Sensitive | None:
        """Like `_setting`, but for API fields, where `secret` or `key` usually holds a name."""
        if hint == Hint.SURE or (hint and cannot_be_a_name(str(value))):
            return self._setting(detector, name, value, Hint.FAINT)
        if hint and value == PLACEHOLDER:
            return Sensitive(detector)
        return self._in_text(name, value)

    def _setting(
        self, detector: Detector, name: str, value: Json, trusted: Hint
    ) -> Sensitive | None:
        """Judges a value by its name. If that finds no credential, searches the value's text.

        `trusted` is the weakest `Hint` at which the name is evidence enough; see `is_credential`.
        """
        if hint := self._hint_of(name):
            text = str(value)
            start = length_of_scheme(text)
            if is_credential(name, text[start:], hint, trusted):
                return Sensitive(detector, ((start, len(text)),) if start else ())
        return self._in_text(name, value)

    def _in_text(self, name: str, value: Json) -> Sensitive | None:
        if type(value) is not str:
            return None
        found = self._guesser.in_text(value)
        # Show a lone random word that is an image or a public id. With several spans, keep hiding:
        # `detector` describes only the first span, and a later span may be a password.
        is_generated = found and found.detector == "generated" and len(found.spans) == 1
        if is_generated and (name == "image" or is_no_secret(name, value)):
            return None
        if found and found.detector in ("pair", "flag") and name in _PROSE:
            # Descriptions often mention passwords, so plain words after `password:` don't count.
            parts = found.parts_of(value)
            return None if all(is_only_words(e) and not stands_out(e) for e in parts) else found
        if value[:4] == "http":
            return found_from(urls.find_webhook_under(name, value), found)
        return found


def _looks_like_a_password(key: str, value: Json) -> bool:
    is_a_name = key in (*_NAME_KEYS, "namespace")
    return not is_a_name and is_credential(key, str(value), Hint.ABOUT, Hint.SURE)


def skipped_in(obj: Object) -> frozenset[str]:
    """Returns the keys whose content is never searched, such as a CRD's long descriptions."""
    return _NEVER_GUESSED | {"description"} if obj.get("kind") == CRD[1] else _NEVER_GUESSED


def _is_checksum(name: str, value: str) -> bool:
    """Whether a value may be a hash of a Secret, which would let a reader test password guesses."""
    name = name.lower()
    if name.startswith("checksum/"):
        return bool(value)
    is_digest = value.startswith(PLACEHOLDER) or compiled(_DIGEST).fullmatch(value)
    return bool(is_digest and compiled("check|hash|sha|digest|secret|config").search(name))
