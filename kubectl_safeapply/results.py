"""The results of operations. They hold no secret values, except `LastApplied` with `--reveal`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.objects import ObjectRef, holds_values
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.secrecy.mask.objects import Masked, MaskedChange, Revealed

_FEW = 3

Action = Literal[
    "created",
    "configured",
    "unchanged",
    "recreated",
    "restarted",  # only for a live workload that is not in the input
    "pruned",
    "superseded",  # no longer in the input; pruned once the old pods that use it have gone
    "spared",  # in a diff: no longer in the input, but not pruned
    "deleted",
    "deferred",  # its CRD is not installed yet
    "skipped",  # a Helm or Argo CD hook that does not run in this rollout
    "unknown",  # in a read-only diff: the user may not read it, or sops can't decrypt it
    "failed",
    "unfinished",  # the run ended before this object's apply had a result
]


@dataclass(frozen=True)
class Result:
    """The outcome for one object."""

    ref: ObjectRef
    action: Action
    api_version: str = ""
    server_side: bool = False
    error: str | None = None  # the full message, with the file, the object and the cause
    warnings: tuple[str, ...] = ()
    object: Object | None = None  # the object afterwards, with sensitive values masked


class ApplyError(ObjectError):
    """Some objects failed. `results` has the outcome for every object, failed or not."""

    def __init__(self, results: list[Result]) -> None:
        super().__init__(results)
        self.results = results

    def __str__(self) -> str:
        return "\n".join(result.error for result in self.results if result.error)


class DetailedResult(NamedTuple):
    """A Result, plus further details that only the command line prints."""

    result: Result
    server_warnings: tuple[str, ...] = ()  # the subset of `result.warnings` that the server sent
    masked: Masked | None = None  # `result.object`, with the type that printers accept
    change: MaskedChange | None = None
    checked_locally: bool = False  # no server dry run, e.g. as its Namespace or CRD is missing
    is_predicted: bool = True  # False if `diff --read-only` can't tell whether an update would fail
    why_unknown: str = "you may not read it"
    hides_deletions: bool = False  # the object can't be read, so the diff may miss some prunes
    doubt: str = ""  # a warning: the dry run failed, but may pass once earlier objects are applied
    restarted: bool = False
    ready: bool | None = None
    routine: tuple[tuple[str, str], ...] = ()  # (object name, text) for each `Routine` warning
    notes: tuple[str, ...] = ()  # notes that were printed during the run, kept for --report
    is_from_base: bool = False  # compared with `diff --base`, not with the live object


class Routine(str):
    """A warning that is printed once for all objects that get it, and names only the first few.

    Never use it for a warning about secret values or deletions.
    """


def folded(remarks: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Merges the (object name, message) pairs that have the same message into one pair each."""
    by_text: dict[str, list[str]] = {}
    for name, text in remarks:
        by_text.setdefault(text, []).append(name)
    for text, names in by_text.items():
        yield (
            f"each of {len(names):,} objects ({first_few(names)})" if names[1:] else names[0],
            text,
        )


def first_few(names: Sequence[str]) -> str:
    """Lists the first three names and counts the rest: `a, b, c and 2 more`."""
    return ", ".join(names[:_FEW]) + (f" and {len(names) - _FEW:,} more" if names[_FEW:] else "")


def _ignore(*_: object) -> None:
    pass


class Listener(NamedTuple):
    """Callbacks for a running operation's messages and progress. Any thread may call them."""

    warn: Callable[[str], None] = _ignore
    # Takes the activity's name, the number done, and the total if that is known.
    progress: Callable[[str, int, int | None], None] = _ignore
    note: Callable[[str], None] = _ignore


class Unreadable(NamedTuple):
    what: str  # a type, an API group, an object or a file
    why: str
    is_error: bool  # False for a mere warning, such as a 403 on a type that the user didn't name


class Coverage(NamedTuple):
    """How many objects a scan has read, and what it could not read."""

    scope: str  # such as `in namespace shop`
    objects: int
    unreadable: tuple[Unreadable, ...]
    may_be_mistyped: str = ""  # a hint, set if the namespace is missing or nothing was selected
    forbidden: tuple[str, ...] = ()  # for `--readable`, the types that the role can't read at all

    @property
    def failed(self) -> bool:
        return any(each.is_error for each in self.unreadable)


State = Literal["in use", "unencrypted", "old revision", "record"]
# What the user must do to remove an exposed credential. `output/audit` explains each.
Remedy = Literal[
    "encrypt", "restrict", "move", "edit", "replace pods", "scrub", "scrub --history", "delete"
]


class Place(NamedTuple):
    """An object that holds a credential, in a field or in a manifest stored in an annotation."""

    ref: ObjectRef
    annotation: str  # empty if the credential is in a field
    remedy: Remedy | None  # None if this copy needs no action, e.g. a pod that will be replaced


class Finding(NamedTuple):
    """An audit's finding: all credentials in an annotation or, with `--contents`, a single one."""

    ref: ObjectRef
    fields: tuple[str, ...]  # empty if the annotation may hold values, but can't be parsed
    rules: tuple[str, ...]  # for each field, the rule that found it
    annotation: str  # the name of the annotation that holds the credentials, if any
    source: str  # FILE:LINE, if the audit is of files
    # Only `--contents` sets the fields below. If a pod has a copy of its workload's credential, the
    # pod is listed in the `places` of the workload's finding.
    certainty: str = ""
    state: State = "record"
    places: tuple[Place, ...] = ()
    has_older_values: bool = False  # whether any copy differs from the value now in use
    writer: str | None = None
    is_accepted: bool = False  # the user has marked the field as `public`
    key: str = ""  # if the field holds text such as a config file, the name of the setting
    line: int | None = None  # the setting's line in that text


class Audit(NamedTuple):
    findings: list[Finding]
    accepted: int  # how many findings were left out because they are marked as `public`
    coverage: Coverage
    is_of_contents: bool  # whether it was run with --contents or --readable


class Circumstances(NamedTuple):
    """When, where and as whom an audit was made."""

    time: str
    selection: Sequence[str]  # the types and names, or the files
    selector: str
    server: str | None = None
    user: Object | None = None  # the name and groups, if the server reports them


class HiddenField(NamedTuple):
    ref: ObjectRef
    path: str
    rule: str


class Rewrite(NamedTuple):
    """The outcome of scrub or rekey for one object, or of `scrub --history` for one revision."""

    ref: ObjectRef
    changed: bool = False
    warnings: tuple[str, ...] = ()
    server_warnings: tuple[str, ...] = ()
    error: str | None = None
    still_leaks: bool = False
    is_deletion: bool = False


class FieldDrift(NamedTuple):
    path: str
    state: str  # changed, missing, redacted or unverified
    writer: str | None  # the field manager that last wrote the field, if known


class Drift(NamedTuple):
    """How a live object differs from its last-applied annotation."""

    ref: ObjectRef
    fields: tuple[FieldDrift, ...] = ()
    not_checked: str | None = None  # the reason, if the object could not be compared
    error: str | None = None
    is_the_clusters: bool = False  # the object was made by a controller or the server, not applied

    @property
    def has_drifted(self) -> bool:
        return any(field.state != "unverified" for field in self.fields)

    @property
    def is_unverified(self) -> bool:
        return any(field.state == "unverified" for field in self.fields)


@holds_values
class LastApplied(NamedTuple):
    """An object's last-applied manifest. With `--reveal`, this result holds secret values."""

    ref: ObjectRef
    manifest: Masked | Revealed | None = None
    warning: str | None = None
    error: str | None = None
