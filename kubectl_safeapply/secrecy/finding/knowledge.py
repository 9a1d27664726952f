"""What one run knows of sensitive values, across all of its objects."""

from collections.abc import Callable, Sequence

from kubectl_safeapply.merge.pointers import Pointer
from kubectl_safeapply.objects import Object, ObjectRef
from kubectl_safeapply.secrecy.finding.guesses.copies import KnownValues
from kubectl_safeapply.secrecy.finding.guesses.guesser import BUILT_IN, Guesser
from kubectl_safeapply.secrecy.finding.named_fields import SENSITIVE, SensitiveField, names_kind
from kubectl_safeapply.secrecy.finding.rules import Rules
from kubectl_safeapply.secrecy.finding.usage import Usage


class Knowledge:
    """The user's flags and rules, and the credentials that any object of the run has shown.

    `usage` notes what each flag and rule was needed for.
    """

    def __init__(self, flags: Sequence[SensitiveField] = (), rules: Rules | None = None) -> None:
        self.flags = flags
        self._rules = rules.entries if rules else ()
        self.usage = Usage(flags, self._rules)
        self.guesser = Guesser(rules.credentials) if rules and any(rules.credentials) else BUILT_IN
        self.values = KnownValues()
        self._names_of_kinds: dict[tuple[str, str], Sequence[str]] = {}

    def learn_names(self, group_kind: tuple[str, str], names: Sequence[str]) -> None:
        """Takes note of a kind's names on the server, as a flag may use a short one."""
        self._names_of_kinds[group_kind] = names

    def annotated(self, obj: Object) -> Object:
        """The object with the annotations that the rules give it."""
        annotated = obj
        for number, rule in enumerate(self._rules):
            if rule.match.holds_for(obj):
                self.usage.note(number, rule.pointers.get(SENSITIVE, ()), obj)
                annotated = rule.applied_to(annotated)
        return annotated

    def flagged(self, obj: Object) -> list[Pointer]:
        """The pointers of the flags that name the object's kind."""
        if not self.flags:
            return []
        names = self._names_of_kinds.get((ObjectRef.of(obj).group, str(obj.get("kind"))), ())
        flags = [flag for flag in self.flags if names_kind(flag.kind, obj, names)]
        for flag in flags:
            self.usage.note(flag, [flag.pointer], obj)
        return [flag.pointer for flag in flags]

    def warn_of_idle(self, warn: Callable[[str], None], **scope: bool) -> None:
        for text in self.usage.warnings(**scope):
            warn(text)
