"""Plans one object: chooses client-side or server-side apply, and plans the client-side one.

The *record* is the last-applied-configuration annotation.
"""

from dataclasses import replace

from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import (
    CREATE_ONLY,
    HELM_RELEASE,
    KEEP,
    RECORD,
    RESTART_PENDING,
    SENSITIVE,
    asks_to_be_kept,
)
from kubectl_safeapply.kube.hooks import is_for_the_install_only
from kubectl_safeapply.kube.kinds import DATA_KINDS
from kubectl_safeapply.kube.objects import (
    annotations,
    identity_of,
    is_being_deleted,
    is_stand_in,
    version_of,
    with_annotation,
)
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.pointers import annotated_pointers, format_pointer
from kubectl_safeapply.merge.comparison import differences, is_settled
from kubectl_safeapply.merge.create_only import with_live_values
from kubectl_safeapply.merge.handover import (
    SERVER_SIDE_MANAGER,
    STOCK_MANAGER,
    applied_fields,
    to_client_side,
)
from kubectl_safeapply.merge.normal_forms import without_nulls
from kubectl_safeapply.merge.ownership import extract, is_applied_by, read_entries, with_entries
from kubectl_safeapply.merge.special_fields import stays_headless
from kubectl_safeapply.merge.three_way import merge
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.helm_values import helms_release, is_rotated
from kubectl_safeapply.plan.lost_values import keys_left_to_others
from kubectl_safeapply.plan.plans import Create, Nothing, Patch, Plan
from kubectl_safeapply.plan.server_side import plan_server_side
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.results import Routine
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.record.format import (
    encode_record,
    envelope_of,
    fits,
    is_stripped,
    record_text,
    same_record,
)
from kubectl_safeapply.secrecy.record.sealing import Sealing
from kubectl_safeapply.secrecy.rules.hits import for_the_record

_HOW_TO_LIFT = {CREATE_ONLY: '""', KEEP: '"false"'}
_ADOPTED = Routine(
    f"has no {RECORD} annotation, so it is adopted: "
    "it gets one now, and fields that the manifest lacks are kept"
)
_KEEPS_ITS_RECORD = Routine(
    "keeps its record, and the fields of earlier applies that this manifest lacks, as a "
    "--field-manager of your own may apply just a part of an object"
)
_TOO_LARGE = Routine("is applied server-side, as its record would not fit in the annotations")
_STAYS_HEADLESS = (
    "stays headless, as the server keeps `clusterIP: None` when the manifest drops it; "
    "delete the Service and apply it again to give it an address"
)


def make_plan(
    target: Target, live: Object | None, options: ApplyOptions, earlier: Findings | None = None
) -> Plan:
    warnings: list[str] = []
    if why := target.premise(live):
        raise ObjectError(why)
    if live and is_left_as_installed(target, options):
        return Nothing(target, live, target.findings.with_clues_from(live), live, {}, ())
    if live and (inherited := inherited_protections(target.body, live, options)):
        target = target.annotated(inherited)
        warnings += [
            Routine(
                f"keeps its annotation {name} from an earlier apply; give --rules if that came "
                f"from a rule, or set it to {_HOW_TO_LIFT[name]} to lift it"
            )
            for name in inherited
            if name in _HOW_TO_LIFT
        ]
    # An object built from `diff --base` has no managedFields, so plan it client-side, however large
    # its record is.
    if is_stand_in(live):
        options = options._replace(server_side=False, sealing=Sealing("strip"))
    if live and _is_plainly_unchanged(target, live, options):
        return Nothing(target, live, target.findings, live, {}, tuple(warnings))
    if live and (keys := keys_left_to_others(target, live, options)):
        target = target.without_keys(keys)

    old = target.findings.record_of(live)
    findings = target.manifest_findings(live, earlier)
    stripped = findings.as_record()
    text = encode_record(stripped)
    if is_being_deleted(live or {}):
        warnings.append("is being deleted; apply it again when it has gone")
    if old is None and record_text(live or {}):
        warnings.append("its last-applied annotation is not a JSON object, so nothing is removed")

    others = annotations(live or {}) | annotations(target.desired) | _room_for_note(target, options)
    is_too_large = not fits(others, text)
    stays = options.server_side is None and live is not None and _is_server_side(live, old)
    if options.server_side or (is_too_large and not is_stand_in(live)) or stays:
        if options.server_side is False:
            warnings.append(_TOO_LARGE)
        is_to_be_sealed = options.sealing.mode == "encrypt" or envelope_of(old) is not None
        plan = plan_server_side(target, live, old, findings, options)
        if record_text(plan.after):
            if not (options.subresource or is_applied_by(live or {}, options.applier)):
                warnings.append(_KEEPS_ITS_RECORD)
        elif is_stripped(stripped) and is_to_be_sealed:
            options.sealing.refuse_to_drop(
                old, "a server-side apply would remove its sealed record"
            )
            warnings.append(
                "is applied server-side and has no record, so no sealed values are kept"
            )
    else:
        plan = _plan_client_side(target, live, old, findings, stripped, text, options)
    if live and stays_headless(plan.last, target.desired, live):
        warnings.append(_STAYS_HEADLESS)
    return replace(plan, warnings=(*warnings, *plan.warnings)) if warnings else plan


def unsealed_plan(target: Target, live: Object | None, options: ApplyOptions) -> Plan:
    """Returns a plan for checks only. It skips encrypting the record, so it needs no key."""
    return make_plan(target, live, options._replace(sealing=Sealing("strip")))


def is_left_as_installed(target: Target, options: ApplyOptions) -> bool:
    return is_for_the_install_only(target.body) and not is_rotated(target, options)


def inherited_protections(manifest: Object, live: Object, options: ApplyOptions) -> dict[str, str]:
    """Returns the live create-only, keep and Helm release annotations to add to the manifest.

    A rules file may have set them, and a run that forgets `--rules` must not remove them.
    """
    inherited, given = {}, annotations(manifest)
    # Put Helm's annotation into the manifest, so that --force and --move-to-secrets carry it over.
    if HELM_RELEASE not in given and (release := helms_release(live, options)):
        inherited[HELM_RELEASE] = release
    if asks_to_be_kept(live) and KEEP not in given:
        inherited[KEEP] = "true"
    own, earlier = (annotated_pointers(obj, CREATE_ONLY) for obj in (manifest, live))
    if given.get(CREATE_ONLY) != "" and not set(earlier) <= set(own):
        # Reuse the live annotation's text if possible, so that a forgotten --rules causes no write.
        both = ",".join(map(format_pointer, dict.fromkeys(own + earlier)))
        inherited[CREATE_ONLY] = annotations(live)[CREATE_ONLY] if set(own) < set(earlier) else both
    return inherited


def _is_plainly_unchanged(target: Target, live: Object, options: ApplyOptions) -> bool:
    """Whether the object is sure to be unchanged. This fast path needs no schema and no merge."""
    return (
        not options.server_side
        and not is_being_deleted(live)
        and not (options.sealing.mode == "encrypt" and for_the_record(target.findings.fields))
        and annotations(live).get(SENSITIVE) == annotations(target.desired).get(SENSITIVE)
        and not is_applied_by(live, SERVER_SIDE_MANAGER)
        and target.is_plainly_applied_as(live)
    )


def _room_for_note(target: Target, options: ApplyOptions) -> Object:
    """Returns a dummy `restart-pending` annotation, so size checks leave room for the real one."""
    may_get_note = target.ref.group_kind in DATA_KINDS and options.restart_dependents
    return {RESTART_PENDING: " " * 64} if may_get_note else {}


def _is_server_side(live: Object, record: Object | None) -> bool:
    return is_applied_by(live, SERVER_SIDE_MANAGER) or (
        record is None and is_applied_by(live, STOCK_MANAGER)
    )


def _plan_client_side(
    target: Target,
    live: Object | None,
    old: Object | None,
    findings: Findings,
    stripped: Object,
    stripped_text: str,
    options: ApplyOptions,
) -> Plan:
    # A recorded null never set its field, so dropping that line must not remove the live value.
    last = target.writable(without_nulls(old or {}))
    if live is None:
        merged = target.initial
    else:
        desired = with_live_values(target.desired, live, target.create_only, target.schema)
        base = live
        if _is_server_side(live, old):
            # When going back to client-side apply, our server-side fields count as last applied.
            owned = applied_fields(read_entries(live), SERVER_SIDE_MANAGER)
            entries = to_client_side(live, applier=SERVER_SIDE_MANAGER, updater=options.updater)
            base = with_entries(live, entries)
            declared = identity_of(live) | extract(live, owned, target.schema)
            last = merge({}, last, target.writable(declared), target.schema)
        merged = merge(last, desired, base, target.schema)

    record, warning = options.sealing.next_record(
        stripped,
        target.recorded,
        target.ref,
        old,
        other_annotations=annotations(merged) | _room_for_note(target, options),
        object_changes=envelope_of(old) is None or any(differences(merged, live, target.schema)),
    )
    text = stripped_text if record is stripped else encode_record(record)
    kept = record_text(live) if live and same_record(old, record) else None
    after = with_annotation(merged, RECORD, kept or text)
    warnings = tuple(filter(None, [warning]))
    if live is None:
        return Create(target, live, findings, after, last, warnings)
    # Check the resourceVersion so as not to warn about an object rebuilt from a backup: it has
    # none.
    if version_of(live) and not record_text(live) and not _is_server_side(live, old):
        warnings += (_ADOPTED,)
    kind = Nothing if is_settled(after, live, target.schema) else Patch
    return kind(target, live, findings, after, last, warnings)
