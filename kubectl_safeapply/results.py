"""What operations hand back: references, paths, verbs and masked data. Never a value."""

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
    "restarted",  # a live workload that is not in the input
    "pruned",
    "superseded",  # it has left the input, and is pruned once its old pods have gone
    "spared",  # in a diff, for what has left the input and is not pruned
    "deleted",
    "deferred",
    "skipped",  # a hook that is no part of this rollout
    "unknown",  # in a read-only plan, for what may not be read or can't be decrypted
    "failed",
    "unfinished",
]


@dataclass(frozen=True)
class Result:
    """The outcome for one object."""

    ref: ObjectRef
    action: Action
    api_version: str = ""
    server_side: bool = False
    error: str | None = None  # a whole message: place, object and cause
    warnings: tuple[str, ...] = ()
    object: Object | None = None  # masked


class ApplyError(ObjectError):
    """Some objects failed. `results` tells what became of each object."""

    def __init__(self, results: list[Result]) -> None:
        super().__init__(results)
        self.results = results

    def __str__(self) -> str:
        return "\n".join(result.error for result in self.results if result.error)


class DetailedResult(NamedTuple):
    """A result, with what only the command line's flags add to it."""

    result: Result
    server_warnings: tuple[str, ...] = ()  # those among the result's that the server sent
    masked: Masked | None = None  # the result's object, in the type that printers take
    change: MaskedChange | None = None
    checked_locally: bool = False  # a plan that the server could not check yet
    is_predicted: bool = True  # false for a read-only plan's change to a kind that we don't know
    why_unknown: str = "you may not read it"
    hides_deletions: bool = False  # whether it keeps a plan from showing all that a prune deletes
    doubt: str = ""  # among the result's warnings: a refusal that an earlier write may mend
    restarted: bool = False
    ready: bool | None = None
    routine: tuple[tuple[str, str], ...] = ()  # its name and the text, for each Routine warning
    notes: tuple[str, ...] = ()  # for the report; they were printed as the run went
    is_from_base: bool = False


class Routine(str):
    """A warning that is about no value and no deletion, so that many objects can share its line."""


def folded(remarks: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """From pairs of a name and a text, one pair for each text. It stands for all of its names."""
    by_text: dict[str, list[str]] = {}
    for name, text in remarks:
        by_text.setdefault(text, []).append(name)
    for text, names in by_text.items():
        yield (
            f"each of {len(names):,} objects ({first_few(names)})" if names[1:] else names[0],
            text,
        )


def first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:_FEW]) + (f" and {len(names) - _FEW:,} more" if names[_FEW:] else "")


def _ignore(*_: object) -> None:
    pass


class Listener(NamedTuple):
    """What an operation says while it runs, from any thread."""

    warn: Callable[[str], None] = _ignore
    # The activity, how much of it is done, and the total if that is known.
    progress: Callable[[str, int, int | None], None] = _ignore
    note: Callable[[str], None] = _ignore


class Unreadable(NamedTuple):
    what: str  # a type, an API group, an object or a file
    why: str
    is_error: bool  # all but a lack of rights to one of many types that nobody named


class Coverage(NamedTuple):
    """How much of a selection was looked at."""

    scope: str  # such as `in namespace shop`
    objects: int
    unreadable: tuple[Unreadable, ...]
    may_be_mistyped: str = ""  # how a namespace or a selector came to select nothing
    forbidden: tuple[str, ...] = ()  # for `--readable`, the types that the role can't read at all

    @property
    def failed(self) -> bool:
        return any(each.is_error for each in self.unreadable)


State = Literal["in use", "unencrypted", "old revision", "record"]
# What a person must do about one place. `output/remedies` explains each.
Remedy = Literal[
    "encrypt", "restrict", "move", "edit", "replace pods", "scrub", "scrub --history", "delete"
]


class Place(NamedTuple):
    """An object that holds a credential: in one of its fields, or in an annotation's manifest."""

    ref: ObjectRef
    annotation: str
    remedy: Remedy | None  # None for a copy that goes with the original


class Finding(NamedTuple):
    """Credentials that can be read: all in one annotation or, for `--contents`, a single one."""

    ref: ObjectRef
    fields: tuple[str, ...]  # none if the annotation should hold a manifest, and can't be read
    rules: tuple[str, ...]  # the one that found each field
    annotation: str  # a record or the like that holds them
    source: str  # their place in an export
    # Only `--contents` knows the rest. It joins the copies under the object that owns them.
    certainty: str = ""
    state: State = "record"
    places: tuple[Place, ...] = ()
    has_older_values: bool = False  # whether a copy holds another value than the one in use
    writer: str | None = None
    is_accepted: bool = False  # by `public`
    key: str = ""  # if the field is a text such as a config file, the setting in that text
    line: int | None = None  # and its line there


class Audit(NamedTuple):
    findings: list[Finding]
    accepted: int  # how many more there are, which `public` accepts
    coverage: Coverage
    is_of_contents: bool


class Circumstances(NamedTuple):
    """When, where and as whom an audit was made."""

    time: str
    selection: Sequence[str]  # the types and names, or the files
    selector: str
    server: str | None = None
    user: Object | None = None  # the name and groups, if the server tells them


class HiddenField(NamedTuple):
    ref: ObjectRef
    path: str
    rule: str


class Rewrite(NamedTuple):
    """What scrub or rekey did to one object's record, or `scrub --history` to one revision."""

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
    writer: str | None  # who last wrote it, if managedFields knows


class Drift(NamedTuple):
    """One object against its record."""

    ref: ObjectRef
    fields: tuple[FieldDrift, ...] = ()
    not_checked: str | None = None  # why
    error: str | None = None
    is_the_clusters: bool = False  # a controller or the server made it, so nobody applies it

    @property
    def has_drifted(self) -> bool:
        return any(field.state != "unverified" for field in self.fields)

    @property
    def is_unverified(self) -> bool:
        return any(field.state == "unverified" for field in self.fields)


@holds_values
class LastApplied(NamedTuple):
    """An object's record. It is masked, but for `--reveal`: the one result that can hold values."""

    ref: ObjectRef
    manifest: Masked | Revealed | None = None
    warning: str | None = None
    error: str | None = None
