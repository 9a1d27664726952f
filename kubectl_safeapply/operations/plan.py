"""What one apply is to do to one object. Apply, diff and dry runs all carry out the same plan."""

from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.merge.comparison import Difference, differences, is_defaulted
from kubectl_safeapply.merge.nulls import null_paths
from kubectl_safeapply.merge.ownership import FieldPath
from kubectl_safeapply.objects import Object, is_secret
from kubectl_safeapply.operations.targets import Target
from kubectl_safeapply.secrecy.masking import Mask


class Plan(NamedTuple):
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

    @property
    def sensitive_values(self) -> list[str]:
        return self.mask.values([self.target.recorded, self.live])

    @property
    def is_sensitive(self) -> bool:
        # Another writer can put a value into an empty Secret at any moment.
        if is_secret(self.target.recorded) or self.target.sensitive:
            return True
        # A mask that adds nothing to the input's finds nothing more in the manifest.
        manifest = None if self.mask == self.target.mask else self.target.recorded
        return any(self.mask.paths(obj) for obj in (self.live, manifest) if obj)

    def describe(self, error: ApiError) -> str:
        return error.without_values(self.sensitive_values) if self.is_sensitive else error.in_full()

    @property
    def changed_fields(self) -> list[FieldPath]:
        """What the plan sets to something else or adds, apart from any order and spelling."""
        return [path for path, _ in differences(self.after, self.live, self.target.schema)]

    @property
    def changes_nulls(self) -> bool:
        return self.server_side and null_paths(self.after) != null_paths(self.live)

    @property
    def removed_fields(self) -> list[FieldPath]:
        """A list that is replaced whole loses the server's defaults, but gets them back."""
        schema = self.target.schema
        return [
            path
            for path, kind in differences(self.live, self.after, schema)
            if kind is Difference.MISSING
            and not (any(isinstance(step, int) for step in path) and is_defaulted(path, schema))
        ]
