"""What one apply is to do to one object. Apply, diff and dry runs all carry out the same plan."""

from dataclasses import dataclass
from functools import cached_property

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.merge.comparison import Difference, differences
from kubectl_safeapply.merge.ownership import FieldPath
from kubectl_safeapply.objects import Object, get_at, is_secret
from kubectl_safeapply.operations.targets import Target
from kubectl_safeapply.secrecy.masking import Mask
from kubectl_safeapply.secrecy.messages import spellings


@dataclass(frozen=True)
class Plan:
    target: Target
    live: Object | None
    mask: Mask
    after: Object  # the object as merged here, before the server's defaults
    last: Object | None = None  # what the previous apply declared
    is_settled: bool = False  # surely nothing to write
    warnings: tuple[str, ...] = ()
    # Server-side only: what to apply, and the live object as it must be made first.
    applied: Object | None = None
    handed_over: Object | None = None

    @property
    def server_side(self) -> bool:
        return self.applied is not None

    @cached_property
    def sensitive_values(self) -> list[str]:
        return [
            spelling
            for obj in filter(None, [self.target.recorded, self.live])
            for path in self.mask.paths(obj)
            for spelling in spellings(get_at(obj, path))
        ]

    @property
    def is_sensitive(self) -> bool:
        # Another writer can put a value into an empty Secret at any moment.
        return is_secret(self.target.recorded) or bool(self.sensitive_values)

    def describe(self, error: ApiError) -> str:
        return error.without_values(self.sensitive_values) if self.is_sensitive else error.in_full()

    @cached_property
    def changed_fields(self) -> list[FieldPath]:
        """What the plan sets to something else or adds, apart from any order and spelling."""
        return [path for path, _ in differences(self.after, self.live, self.target.schema)]

    @cached_property
    def removed_fields(self) -> list[FieldPath]:
        """A list that is replaced whole loses the server's defaults, but gets them back."""
        return [
            path
            for path, kind in differences(self.live, self.after, self.target.schema)
            if kind is Difference.MISSING and not any(isinstance(step, int) for step in path)
        ]
