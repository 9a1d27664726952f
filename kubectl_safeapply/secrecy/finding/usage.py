"""Which flags, rules and pointers a run had use for. A typo in one would leave a value readable."""

from collections.abc import Iterator, Sequence

from kubectl_safeapply.merge.pointers import Pointer, format_pointer, matches, paths_by_pointer
from kubectl_safeapply.merge.secret_data import fold_string_data
from kubectl_safeapply.objects import Object, is_secret
from kubectl_safeapply.secrecy.finding.named_fields import SENSITIVE, SensitiveField
from kubectl_safeapply.secrecy.finding.rules import Rule
from kubectl_safeapply.secrecy.records.record import read_record


class Usage:
    """Tracks which flags, rules and pointers have matched. Any thread may use it."""

    def __init__(self, flags: Sequence[SensitiveField], rules: Sequence[Rule]) -> None:
        self._flags = flags
        self._rules = rules
        # By the flag, or the rule's number, that met an object: the pointers that found a field.
        self._found: dict[SensitiveField | int, set[Pointer]] = {}
        self._misses: list[tuple[str, Pointer]] = []

    def note(self, source: SensitiveField | int, pointers: Sequence[Pointer], obj: Object) -> None:
        found = self._found.setdefault(source, set())
        for pointer in set(pointers) - found:
            versions = (obj, fold_string_data(obj), read_record(obj))
            if any(any(matches(version, [pointer])) for version in versions):
                found.add(pointer)

    def note_misses(self, place: str, pointers: Sequence[Pointer], obj: Object) -> None:
        """Notes those of a manifest's own pointers, and of its kind's flags, that miss it."""
        if pointers and not is_secret(obj):
            paths = paths_by_pointer(obj, pointers)
            self._misses += [(place, each) for each in paths if not paths[each]]

    def warnings(self, *, is_about_records: bool = False, is_early: bool = False) -> Iterator[str]:
        """`is_early` leaves out the rules that may yet match an object outside the input."""
        idle = list(self._misses)
        for flag in self._flags:
            if self._found.get(flag):
                continue
            if is_about_records:
                typed = f"{flag.kind}:{format_pointer(flag.pointer)}"
                yield f"--sensitive {typed} matches nothing in any record"
            elif flag not in self._found:
                yield f"--sensitive names the kind {flag.kind}, which the input lacks"
        for number, rule in enumerate(self._rules):
            if (found := self._found.get(number)) is None:
                yield from () if is_early else [f"{rule.place}: the rule matches no object"]
            else:
                idle += [
                    (rule.place, p) for p in rule.pointers.get(SENSITIVE, ()) if p not in found
                ]
        for place, pointer in idle:
            yield f"{place}: the sensitive field {format_pointer(pointer)} matches nothing"
