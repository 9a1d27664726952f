"""Redacts records again if the run learns of a credential only after it has written them.

For example, a Secret that is read late can show that a value in an earlier record is a password.
"""

from kubectl_safeapply.cluster.conditional_write import ConditionalWriter
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.objects import ObjectRef, holds_values, with_annotation
from kubectl_safeapply.kube.paths import Object, format_path
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.planning import make_plan
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.secrecy.record.format import record_text
from kubectl_safeapply.write.history import Applied, History


@holds_values
class LateCopies:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._rewritten: dict[ObjectRef, Object] = {}  # the state in which `strip` left each object

    def strip(self, history: History) -> None:
        """Rewrites each record that repeats a credential. Raises ObjectError if that fails.

        Call it before the run replaces the credential, as no later run could recognize it.
        """
        known = history.known()
        for applied in history.of(Applied):
            before = applied.plan.findings
            new = before.with_known(known).fields.items() - before.fields.items()
            if new and record_text(applied.after):
                try:
                    self._rewrite(applied.target.with_known(known), applied.after)
                except ObjectError as error:
                    fields = ", ".join(sorted(format_path(path) for path, _ in new))
                    raise ObjectError(
                        f"{applied.target.name}: its record repeats a credential in {fields}, and "
                        f"can't be rewritten: {error}; `scrub --sensitive` can strip it"
                    ) from None

    def _rewrite(self, target: Target, as_applied: Object) -> None:
        session, options, _ = self._context
        ours = self._rewritten.get(target.ref, as_applied)
        new_records: list[str | None] = []

        def with_new_record(live: Object) -> Object:
            if record_text(live) != record_text(ours):
                return live  # another run has applied the object since
            new_records.append(record_text(make_plan(target, live, options).after))
            return with_annotation(live, RECORD, new_records[-1])

        writer = ConditionalWriter(session.client, target.address, ours)
        writer.edit(with_new_record, self._context.write)
        # Never remember another run's record as ours, or the next call would overwrite it.
        if writer.live and record_text(writer.live) in new_records:
            self._rewritten[target.ref] = writer.live
