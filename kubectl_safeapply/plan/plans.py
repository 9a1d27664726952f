"""What one apply is to do to one object. Apply, diff and dry runs all carry out the same plan."""

from dataclasses import dataclass
from typing import ClassVar

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.kube.objects import is_secret
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.merge.comparison import Difference, differences, is_defaulted
from kubectl_safeapply.merge.ownership import FieldPath
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.mask.admission import AdmissionFilter


@dataclass(frozen=True, repr=False, eq=False)
class _Plan:
    target: Target
    live: Object | None
    findings: Findings  # the manifest's sensitive fields, plus those hidden by earlier applies
    after: Object  # the object as merged here, before the server's defaults
    last: Object  # what the previous apply declared
    warnings: tuple[str, ...]

    is_server_side: ClassVar[bool] = False

    @property
    def is_sensitive(self) -> bool:
        # Even an empty Secret is sensitive, as another writer can put a value into it at any time.
        if is_secret(self.target.recorded) or self.findings.fields:
            return True
        return bool(self.live and self.findings.of(self.live).sensitive)

    def describe(self, error: ApiError) -> str:
        if not self.is_sensitive:
            return error.in_full()
        return error.without_values(AdmissionFilter(self.findings, [self.findings.obj, self.live]))

    @property
    def changed_fields(self) -> list[FieldPath]:
        """The fields that the plan changes or adds, ignoring order and forms like `1000m` for 1."""
        return [path for path, _ in differences(self.after, self.live, self.target.schema)]

    @property
    def removed_fields(self) -> list[FieldPath]:
        """The fields that the plan removes, without the defaults that the server puts back."""
        schema = self.target.schema
        return [
            path
            for path, kind in differences(self.live, self.after, schema)
            if kind is Difference.MISSING
            and not (any(isinstance(step, int) for step in path) and is_defaulted(path, schema))
        ]


class Nothing(_Plan):
    """No write is needed, because the live object is sure to match the manifest."""


class NothingServerSide(Nothing):
    is_server_side = True


class Create(_Plan):
    """Create `after`."""


class Patch(_Plan):
    """Patch `live` into `after`, which includes the new last-applied annotation."""


@dataclass(frozen=True, repr=False, eq=False)
class ApplyServerSide(_Plan):
    applied: Object
    # Whether the apply could lose a value that another writer has set since `live` was read.
    depends_on_live: bool = False

    is_server_side: ClassVar[bool] = True


@dataclass(frozen=True, repr=False, eq=False)
class HandOver(_Plan):
    """Patch the last-applied annotation and managedFields, so a server-side apply can follow."""

    applied: Object
    handed_over: Object  # `live` with only that annotation and managedFields changed
    # Whether the patch must also make the manifest's changes, as an apply can't produce `after`.
    makes_the_change: bool = False
    # If the patch only strips values from that annotation, it is sent as the annotation's owner,
    # which this names. Otherwise this is empty.
    manager: str = ""

    is_server_side: ClassVar[bool] = True


Plan = Nothing | Create | Patch | HandOver | ApplyServerSide
