"""Copies of objects that are safe to print."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.create_only import counterparts
from kubectl_safeapply.merge.pointers import Pointer, annotated_pointers
from kubectl_safeapply.merge.schema import UNKNOWN, Schema
from kubectl_safeapply.objects import (
    RECORD,
    Json,
    Object,
    Path,
    annotations,
    as_list,
    as_map,
    children,
    get_at,
    is_secret,
    replace_at,
    scalars,
    with_annotation,
)
from kubectl_safeapply.secrecy.leaks import exposed_paths, find_leaks
from kubectl_safeapply.secrecy.messages import spellings
from kubectl_safeapply.secrecy.record import (
    encode_record,
    read_record,
    record_text,
    redact,
    strip,
    without_envelope,
)
from kubectl_safeapply.secrecy.sensitive import PLACEHOLDER, SENSITIVE, find_sensitive
from kubectl_safeapply.secrecy.warnings import safe_warning


class Mask(NamedTuple):
    """All that is known about where one object's sensitive values are."""

    pointers: Sequence[Pointer] = ()
    records: Sequence[Object | None] = ()
    schema: Callable[[], Schema] = lambda: UNKNOWN

    def paths(self, obj: Object) -> set[Path]:
        """Sensitive fields, and whole annotations that hold a manifest with some."""
        pointers = [*self.pointers, *annotated_pointers(obj, SENSITIVE)]
        bare = with_annotation(obj, RECORD, None) if RECORD in annotations(obj) else obj
        found = find_sensitive(bare, pointers, [*self.records, read_record(obj)], self.schema)
        leaks = find_leaks(obj, pointers=pointers, schema=self.schema, records=self.records)
        return found | {("metadata", "annotations", leak.annotation) for leak in leaks}

    def values(self, objects: Iterable[Object | None]) -> list[str]:
        """Each sensitive value of these versions of the object, in each of its spellings."""
        return [
            spelling
            for obj in filter(None, objects)
            for path in self.paths(obj)
            for spelling in spellings(get_at(obj, path))
        ]

    def warnings(self, texts: Sequence[str], objects: Sequence[Object | None]) -> tuple[str, ...]:
        """The server's warnings about these versions of the object, made safe to print."""
        known = [with_annotation(obj, RECORD, None) for obj in objects if obj] if texts else []
        values = self.values(known)
        if not values and not any(map(is_secret, known)):
            return tuple(texts)
        names = {
            str(name)
            for obj in known
            for path, value in scalars(redact(obj, self.paths(obj)))
            for name in (*path, value)
        }
        return tuple(safe_warning(text, values, names) for text in texts)

    def record(self, record: Object) -> Object:
        """A record, whoever wrote it, with no values and no envelope."""
        return strip(without_envelope(record), self.paths(without_envelope(record)))

    def object(self, obj: Object) -> Object:
        masked = redact(obj, self.paths(obj))
        if record_text(obj) is None:
            return masked
        record = read_record(obj)
        if record is None:
            return with_annotation(masked, RECORD, PLACEHOLDER)
        # The object can know more than its record: a newer annotation, or its kind.
        record = strip(record, exposed_paths(record, obj, (), self.pointers, self.schema))
        return with_annotation(masked, RECORD, encode_record(self.record(record)))

    def change(self, before: Object | None, after: Object | None) -> tuple[Json, Json]:
        """Both sides with no record, masked so that a changed value still makes a changed line."""
        both = self._replace(
            pointers=[
                *self.pointers,
                *(p for obj in (before, after) for p in annotated_pointers(obj or {}, SENSITIVE)),
            ],
            records=[*self.records, read_record(before or {}), read_record(after or {})],
        )
        old, new = (obj and with_annotation(obj, RECORD, None) for obj in (before, after))
        old_paths, new_paths = (both.paths(obj or {}) for obj in (old, new))
        old_twins, new_twins = _twins(old, new, old_paths), _twins(new, old, new_paths)
        # A field that is sensitive on one side is hidden on both.
        old_twins |= {twin: path for path, twin in new_twins.items() if twin}
        new_twins |= {twin: path for path, twin in old_twins.items() if twin}
        return _marked(old, new, old_twins, "before"), _marked(new, old, new_twins, "after")


def _marked(obj: Json, other: Json, twins: dict[Path, Path | None], side: str) -> Json:
    return replace_at(
        obj,
        {
            path: f"{PLACEHOLDER} ({side})"
            if twin and not same(get_at(obj, path), get_at(other, twin))
            else PLACEHOLDER
            for path, twin in twins.items()
        },
    )


def _twins(obj: Json, other: Json, paths: set[Path]) -> dict[Path, Path | None]:
    """For each path, that of the same field in the other object, whose items may have moved."""
    ways = {path[:length] for path in paths for length in range(len(path))}
    twins: dict[Path, Path | None] = dict.fromkeys(paths)

    def walk(node: Json, twin: Json, path: Path, twin_path: Path) -> None:
        if path in paths and twin is not None:
            twins[path] = twin_path
        elif path in ways and isinstance(node, dict):
            for key, child in node.items():
                walk(child, as_map(twin).get(key), (*path, key), (*twin_path, key))
        elif path in ways:
            numbered = [as_map(item) | {"": index} for index, item in children(as_list(twin))]
            for index, found in enumerate(counterparts(node, numbered, UNKNOWN)):
                if found:
                    walk(node[index], twin[found[""]], (*path, index), (*twin_path, found[""]))

    walk(obj, other, (), ())
    return twins
