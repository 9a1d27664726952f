"""The fields that a user names as sensitive, by flag or by annotation."""

from collections.abc import Iterable
from typing import NamedTuple

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.merge.pointers import Pointer, parse_pointer
from kubectl_safeapply.objects import Object

SENSITIVE = "kubectl-safeapply/sensitive"
PUBLIC = "kubectl-safeapply/public"


class SensitiveField(NamedTuple):
    """One `--sensitive KIND:POINTER`."""

    kind: str
    pointer: Pointer


def names_kind(typed: str, obj: Object, aliases: Iterable[str] = ()) -> bool:
    """Whether `typed` names the object's kind. `aliases` are its names on the server, if known."""
    name, _, qualifier = typed.partition(".")
    kind = str(obj.get("kind", "")).lower()
    group, _, version = str(obj.get("apiVersion", "")).rpartition("/")
    names = (kind, f"{kind}s", f"{kind}es", f"{kind[:-1]}ies", *aliases)
    return name in names and qualifier in ("", group, f"{version}.{group}")


def parse_fields(texts: Iterable[str]) -> list[SensitiveField]:
    """Parses texts of the form KIND:POINTER. More pointers may follow after commas."""
    fields = []
    for text in texts:
        kind = ""
        for part in map(str.strip, text.split(",")):
            if not part.startswith("/"):
                kind, _, part = map(str.strip, part.partition(":"))
            if not kind or "/" in kind:
                raise InputError("--sensitive takes KIND:POINTER, such as ConfigMap:/data/password")
            fields.append(SensitiveField(kind.lower(), parse_pointer(part, "--sensitive")))
    return fields
