"""Guesses from the structure of an object: the key above a value, or the name or flag beside it."""

from functools import lru_cache

from kubectl_safeapply.merge.secret_data import decode_base64
from kubectl_safeapply.objects import CHANGE_CAUSE, CRD, Json, Object, Path, as_list
from kubectl_safeapply.secrecy.finding.detectors import Detector, Sensitive, Span, joined
from kubectl_safeapply.secrecy.finding.guesses import commands, urls
from kubectl_safeapply.secrecy.finding.guesses.names import Hint, hint_of, words_of
from kubectl_safeapply.secrecy.finding.guesses.patterns import compiled
from kubectl_safeapply.secrecy.finding.guesses.text import Hit, found_from, guess_in_text
from kubectl_safeapply.secrecy.finding.guesses.values import (
    cannot_be_a_name,
    is_credential,
    length_of_scheme,
    looks_generated,
)
from kubectl_safeapply.secrecy.records.record import PLACEHOLDER

NEVER_GUESSED = frozenset({"labels", "matchLabels", "nodeSelector", "managedFields"})

_REFERENCE_WORDS = frozenset({"REF", "REFS", "REFERENCE", "SELECTOR", "NAMES", "KEYS"})
# With one of these beside it, `secret` is a client's own and not the name of a Secret.
_BESIDE_A_CREDENTIAL = frozenset({"clientId", "clientID", "client_id", "id", "redirectURIs"})
# Below these are an application's settings, in which the conventions of Kubernetes don't hold.
_HELM_VALUES = frozenset({"values", "valuesObject", "helmValues"})
_DIGEST = r"(?:sha\d+[:-])?[0-9a-f]{32,}"


def guess_fields(obj: Object) -> dict[Path, Sensitive]:
    walk = _Walk(obj)
    walk.map(obj, ())
    return walk.found


class _Walk:
    def __init__(self, obj: Object) -> None:
        self.found: dict[Path, Sensitive] = {}
        self._is_secret = obj.get("kind") == "Secret"
        # A CRD's schema describes credentials at length, and holds none.
        self._skipped = (
            NEVER_GUESSED | {"description"} if obj.get("kind") == CRD[1] else NEVER_GUESSED
        )

    def map(self, node: Object, path: Path) -> None:
        kind = node.get("kind")
        for key, child in node.items():
            if key in self._skipped or child is None or child is True or child is False:
                continue
            if type(child) is dict:
                if key == "annotations":
                    self._annotations(child, (*path, key))
                elif kind == "ConfigMap" and key in ("data", "binaryData"):
                    self._config_map(child, (*path, key))
                elif kind != "Secret" or key not in ("data", "stringData"):
                    self.map(child, (*path, key))
            elif type(child) is list:
                self._list(child, (*path, key))
            elif key == "value" or hint_of(key) or (type(child) is str and "://" in child):
                self._note((*path, key), _field(node, (*path, key), child))
            elif type(child) is str and (found := guess_in_text(child)):
                place = (*path, key)
                self.found[place] = found
        if "command" in node or "args" in node:
            self._command_line(node, path)

    def _list(self, items: list[Json], path: Path) -> None:
        previous = None
        for index, item in enumerate(items):
            if type(item) is dict:
                self.map(item, (*path, index))
            elif type(item) is list:
                self._list(item, (*path, index))
            elif item is not None and type(item) is not bool:
                self._note((*path, index), _item(str(path[-1]), previous, item))
            previous = item

    def _annotations(self, annotations: Object, path: Path) -> None:
        for name, value in annotations.items():
            if isinstance(value, dict | list):
                self.map({name: value}, path)
            elif not name.startswith("kubectl-safeapply/") and not isinstance(value, bool | None):
                self._note((*path, name), _annotation(name, value, is_on_secret=self._is_secret))

    def _config_map(self, data: Object, path: Path) -> None:
        for key, value in data.items():
            if isinstance(value, dict | list):
                self.map({key: value}, path)
            elif not isinstance(value, bool | None):
                self._note((*path, key), _setting("key", key, value, Hint.POSSIBLE))
                if path[-1] == "binaryData" and _holds_one_in_base64(str(value)):
                    place = (*path, key)
                    self.found[place] = Sensitive("key")

    def _command_line(self, node: Object, path: Path) -> None:
        """A program's own flags, such as `redis-cli -a x`, when each word is an item."""
        words = [
            ((*path, key, index), word)
            for key in ("command", "args")
            for index, word in enumerate(as_list(node.get(key)))
            if isinstance(word, str)
        ]
        line = " ".join(word.partition(" ")[0].partition("\n")[0] for _, word in words)
        starts = (
            [start for _, start, _ in commands.find_program_flags(line, "")] if " -" in line else []
        )
        offset = 0
        for at, word in words if starts else ():
            length = len(word.partition(" ")[0].partition("\n")[0])
            while starts and starts[0] <= offset + length:
                hit: Hit = ("flag", starts.pop(0) - offset, len(word))
                self._note(at, found_from([hit], self.found.get(at)))
            offset += length + 1

    def _note(self, path: Path, found: Sensitive | None) -> None:
        if found:
            self.found[path] = found


def _field(parent: Object, path: Path, value: Json) -> Sensitive | None:
    """A scalar in a map."""
    key = str(path[-1])
    if key == "value":
        name = parent.get("name") or parent.get("key") or parent.get("type")
        if isinstance(name, str):
            return _setting("env" if path[-3:-2] == ("env",) else "key", name, value, Hint.POSSIBLE)
        if len(path) > 1 and isinstance(path[-2], str):
            key, path = str(path[-2]), path[:-1]  # password: {value: x}
    if key.isupper():
        return _setting("key", key, value, Hint.POSSIBLE)  # a variable, in a map of them
    if hint_of(key) == Hint.LIKELY and not _BESIDE_A_CREDENTIAL.isdisjoint(parent):
        return _setting("field", key, value, Hint.LIKELY)
    if not _HELM_VALUES.isdisjoint(path) and looks_generated(str(value)):
        return _setting("field", key, value, Hint.SURE)
    hint = min(hint_of(key), Hint.LIKELY) if _may_name_a_key(path) else hint_of(key)
    return _strict_setting("field", key, value, hint)


def _may_name_a_key(path: Path) -> bool:
    """As in `passwordSecretRef.password` or `caSecretKey`, which tell where a credential is."""
    words = words_of(str(path[-1]))
    if words[-2:] == ["SECRET", "KEY"]:
        is_qualified = len(words) > 2 and words[-3] not in ("AWS", "S", "MINIO", "ACCESS", "API")
        if is_qualified or (len(path) > 1 and isinstance(path[-2], int)):
            return True
    parents = [step for step in path[:-1] if isinstance(step, str)][-2:]
    if parents[-1:] != ["key"]:
        parents = parents[-1:]
    return any(map(_is_reference, parents))


@lru_cache(maxsize=1024)
def _is_reference(key: str) -> bool:
    *qualifiers, last = words_of(key) or [""]
    if last == "KEYS":
        return qualifiers[-1:] == ["SECRET"]
    return last in _REFERENCE_WORDS or (last == "SECRET" and bool(qualifiers))


def _item(key: str, previous: Json, value: Json) -> Sensitive | None:
    """A scalar in a list."""
    is_after_flag = isinstance(previous, str) and compiled(r"--?[A-Za-z][\w.-]*").fullmatch(
        previous
    )
    if is_after_flag and not compiled(r"--[\w.-]+(?:=|\Z)|-[a-z.-]+(?:=|\Z)|-[A-Z]").match(
        str(value)
    ):
        return _setting("flag", previous, value, Hint.LIKELY)
    return _strict_setting("field", key, value, hint_of(key))


def _annotation(name: str, value: Json, *, is_on_secret: bool) -> Sensitive | None:
    if _is_checksum(name, str(value)):
        return Sensitive("checksum", is_for_output_only=True)
    key = name.rpartition("/")[2]
    found = _strict_setting("key", key, value, hint_of(key))
    if name == CHANGE_CAUSE and isinstance(value, str):
        is_secret = is_on_secret or "secret" in value
        patch = found_from(commands.find_recorded_patch(value, is_secret=is_secret))
        if patch and found:
            return patch._replace(spans=joined([*patch.spans, *found.spans]))
        return patch or found
    return found


def _is_checksum(name: str, value: str) -> bool:
    """Charts roll their pods by a hash of their Secrets, with which a guess can be checked."""
    name = name.lower()
    if name.startswith("checksum/"):
        return bool(value)
    is_digest = value.startswith(PLACEHOLDER) or compiled(_DIGEST).fullmatch(value)
    return bool(is_digest and compiled("check|hash|sha|digest|secret|config").search(name))


def _strict_setting(detector: Detector, name: str, value: Json, hint: Hint) -> Sensitive | None:
    """Among an object's own fields, `secret` and `key` mostly hold the name of one."""
    if hint == Hint.SURE or (hint and cannot_be_a_name(str(value))):
        return _setting(detector, name, value, Hint.FAINT)
    if hint and value == PLACEHOLDER:
        return Sensitive(detector)
    return _in_text(name, value)


def _setting(detector: Detector, name: str, value: Json, trusted: Hint) -> Sensitive | None:
    if hint := hint_of(name):
        text = str(value)
        start = length_of_scheme(text)
        if is_credential(text[start:], hint, trusted):
            return Sensitive(detector, (Span(start, len(text)),) if start else ())
    return _in_text(name, value)


def _in_text(name: str, value: Json) -> Sensitive | None:
    if not isinstance(value, str):
        return None
    found = guess_in_text(value)
    return found_from(urls.find_webhook_under(name, value), found) if value[:4] == "http" else found


def _holds_one_in_base64(value: str) -> bool:
    text = (decode_base64(value) or b"").decode(errors="replace")
    return value == PLACEHOLDER or ("\0" not in text and guess_in_text(text) is not None)
