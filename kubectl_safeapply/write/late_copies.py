"""Redacts records again if the run learns of a credential only after it has written them.

For example, a Secret that is read late can show that a value in an earlier record is a password.
"""

from collections.abc import Iterator

from kubectl_safeapply.cluster.conditional_write import ConditionalWriter
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.objects import with_annotation
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.planning import make_plan
from kubectl_safeapply.secrecy.detect.copies import KnownValues
from kubectl_safeapply.secrecy.record.format import record_text
from kubectl_safeapply.write.history import Applied, Failed, History, Indexed


def strip_late_copies(context: Context, history: History) -> Iterator[Failed]:
    known, has_grown = history.known(), len(history.of(Indexed)) > 1
    for applied in history.of(Applied) if has_grown else ():
        findings = applied.plan.findings
        if record_text(applied.after) and findings.with_known(known).fields != findings.fields:
            try:
                _rewrite_record(applied, known, context)
            except ObjectError as error:
                why = f"its record still repeats a credential; run the command again: {error}"
                yield Failed(applied.target.address, why)


def _rewrite_record(applied: Applied, known: KnownValues, context: Context) -> None:
    target = applied.target.with_known(known)

    def with_new_record(live: Object) -> Object:
        if record_text(live) != record_text(applied.after):
            return live  # another run has applied the object since
        plan = make_plan(target, live, context.options)
        return with_annotation(live, RECORD, record_text(plan.after))

    writer = ConditionalWriter(context.session.client, target.address, applied.after)
    writer.edit(with_new_record, context.write)
