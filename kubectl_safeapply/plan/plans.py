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
    findings: Findings  # for the manifest, with what the live object knows
    after: Object  # the object as merged here, before the server's defaults
    last: Object  # what the previous apply declared
    warnings: tuple[str, ...]

    is_server_side: ClassVar[bool] = False

    @property
    def is_sensitive(self) -> bool:
        # Another writer can put a value into an empty Secret at any moment.
        if is_secret(self.target.recorded) or self.findings.fields:
            return True
        return bool(self.live and self.findings.of(self.live).sensitive)

    def describe(self, error: ApiError) -> str:
        if not self.is_sensitive:
            return error.in_full()
        return error.without_values(AdmissionFilter(self.findings, [self.findings.obj, self.live]))

    @property
    def changed_fields(self) -> list[FieldPath]:
        """What the plan sets to something else or adds, apart from any order and spelling."""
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
    """The object surely is as the manifest wants it."""


class NothingServerSide(Nothing):
    is_server_side = True


class Create(_Plan):
    """Create `after`."""


class Patch(_Plan):
    """Turn `live` into `after`, record and all."""


@dataclass(frozen=True, repr=False, eq=False)
class ApplyServerSide(_Plan):
    applied: Object
    # Whether it could take a value that another writer has set since `live` was read.
    rests_on_live: bool = False

    is_server_side: ClassVar[bool] = True


@dataclass(frozen=True, repr=False, eq=False)
class HandOver(_Plan):
    """Remove the record and take over its fields, so that the next plan can apply server-side."""

    applied: Object
    handed_over: Object  # the live object as it must be made first
    # Whether that patch must also make the change itself, as an apply can't reach `after`.
    makes_the_change: bool = False
    manager: str = ""  # the record's owner, if the patch only strips the record

    is_server_side: ClassVar[bool] = True


Plan = Nothing | Create | Patch | HandOver | ApplyServerSide
