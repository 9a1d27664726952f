"""The commands that never write: `audit`, `drift` and `mask`."""

import time
from functools import partial

from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.selection import SELECTION, SelectionFlags
from kubectl_safeapply.cli.flags.shared import InputFlags, KeyFlag, SensitivityFlags, StrictFlag
from kubectl_safeapply.cli.flags.types import choice, switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.cluster.own_rights import who_we_are
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.kustomize import shown_name
from kubectl_safeapply.manifests.sources import read_texts
from kubectl_safeapply.output.audit import print_audit, print_audit_as_json
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.drift import gaps_in, print_drift
from kubectl_safeapply.output.sarif import print_sarif
from kubectl_safeapply.output.scans import (
    fails_strictly,
    print_hidden_fields,
    print_masked,
    print_masked_text,
    print_unreadable,
)
from kubectl_safeapply.results import Circumstances
from kubectl_safeapply.scan.audit import find_credentials
from kubectl_safeapply.scan.drift import find_drift
from kubectl_safeapply.scan.export import Export
from kubectl_safeapply.scan.mask import Masker
from kubectl_safeapply.scan.selection import Scan
from kubectl_safeapply.secrecy.mask.texts import mask_texts
from kubectl_safeapply.setup.keys import load_keys


class AuditFlags(SelectionFlags, InputFlags, SensitivityFlags, StrictFlag):
    contents: bool = switch(
        "--contents", help="Also search every field of objects other than Secrets."
    )
    readable: bool = switch(
        "--readable",
        help="Find the credentials that your role can read. Like --contents, but skips the types "
        "that you may not list, and reports each Secret that you may list.",
    )
    output: str = choice(
        "-o",
        "--output",
        of=["table", "json", "sarif"],
        default="table",
        help="table, json or sarif.",
    )


@command("audit", usage=f"audit ({SELECTION} | -f FILENAME | -k DIRECTORY) [options]", error_code=2)
def audit(console: Console, flags: AuditFlags) -> int:
    """Find secret values exposed in annotations, or elsewhere outside Secrets.

    It never reads a Secret's data, and prints only where the values are. Without a TYPE, it reads
    every kind. The exit code is 0 if it finds no values, 1 if it finds some, and 2 on an error.

    Examples:
      # The whole cluster
      kubectl safeapply audit -A

      # Also ConfigMaps, environment variables, arguments and old revisions
      kubectl safeapply audit -A --contents

      # The credentials that one user can read
      kubectl safeapply audit -A --readable --strict --as=jane

      # A pull request's manifests, and a backup, with no cluster
      kubectl safeapply audit --contents -k overlays/prod
      kubectl safeapply audit -R -f backup/
    """
    selection, knowledge = flags.selection(), flags.knowledge(console)
    read_files, now = flags.export_reader(console), time.strftime("%FT%TZ", time.gmtime())
    if read_files and (selection.arguments or flags.readable):
        raise InputError("-f and -k take no types and no --readable; each file needs its own -f")
    files = map(shown_name, filter(None, [*flags.filenames, flags.kustomization]))
    when = Circumstances(now, [*selection.arguments, *files], flags.selector)
    find = partial(
        find_credentials,
        knowledge=knowledge,
        listener=console.listener,
        contents=flags.contents or flags.readable,
        readable=flags.readable,
    )
    if read_files:
        namespace = None if selection.all_namespaces else flags.namespace
        found = find(Export(read_files, flags.selector, namespace))
    else:
        with flags.session(console) as session:
            found = find(Scan(session, selection, console.listener))
            user = who_we_are(session.client) if flags.output == "json" else {}
            # Keep only the name and groups, as the rest of `userInfo` may identify a token.
            identity = {"name": user.get("username"), "groups": user.get("groups")}
            when = when._replace(server=session.server, user=identity if user else None)
    print_unreadable(console, found.coverage.unreadable)
    if flags.output == "sarif":
        print_sarif(console, found)
    elif flags.output == "json":
        print_audit_as_json(console, found, when)
    else:
        print_audit(console, found)
    unparsed = {(each.ref, each.source) for each in found.findings if not each.fields}
    gaps = {"with an unreadable annotation": len(unparsed)}
    if (flags.strict and fails_strictly(console, found.coverage, gaps)) or found.coverage.failed:
        return 2
    return int(bool(found.findings))


class DriftFlags(SelectionFlags, KeyFlag, StrictFlag):
    output: str = choice(
        "-o", "--output", of=["table", "json"], default="table", help="table or json."
    )
    show_unverified: bool = switch(
        "--show-unverified", help="Also list the fields and objects that could not be compared."
    )


@command("drift", usage=f"drift {SELECTION} [options]", error_code=2)
def drift(console: Console, flags: DriftFlags) -> int:
    """Find fields that have changed since the last apply, without the manifests.

    It compares live objects with their last-applied annotations. Secret values are compared only
    if they were applied with --secrets encrypt and you give the key. Without a TYPE, it reads every
    kind. The exit code is 0 if nothing has drifted, 1 if something has, and 2 on an error.

    Examples:
      kubectl safeapply drift deployments,secrets -n shop
      kubectl safeapply drift -A --key-file safeapply.key --strict
    """
    selection, keys = flags.selection(), load_keys(flags.key_file, console.warn)
    with flags.session(console) as session:
        drifts, coverage = find_drift(session, selection, keys, console.listener)
    as_json, with_gaps = flags.output == "json", flags.strict or flags.show_unverified
    print_drift(console, drifts, coverage, as_json=as_json, with_gaps=with_gaps)
    if flags.strict and fails_strictly(console, coverage, gaps_in(drifts)):
        return 2
    if coverage.failed or any(each.error for each in drifts):
        return 2
    return int(any(each.has_drifted for each in drifts))


class MaskFlags(InputFlags, SensitivityFlags, ClusterFlags):
    output: str = choice(
        "-o",
        "--output",
        of=["yaml", "json", "fields"],
        default="yaml",
        help="yaml or json for the masked objects, or fields for what is hidden and why.",
    )
    text: bool = switch("--text", help="Treat the input of -f as plain text, such as a log.")


@command("mask", usage="mask (-f FILENAME | -k DIRECTORY) [options]")
def mask(console: Console, flags: MaskFlags) -> int:
    """Print manifests or exports with their credentials hidden.

    It needs no cluster. An object with a hidden value is marked, so that it cannot be applied.

    Examples:
      # Show a rendered chart in a CI log
      helm template shop ./chart | kubectl safeapply mask -f -

      # See what would be hidden, and by which rule
      kubectl safeapply mask -R -f manifests/ -o fields

      # Mask plain text, such as a pod's description
      kubectl describe pod web | kubectl safeapply mask --text -f -
    """
    if flags.text:
        if not flags.filenames or flags.kustomization or flags.sensitive or flags.output != "yaml":
            raise InputError("--text needs -f, and takes none of -k, -o and --sensitive")
        guesser = flags.knowledge(console).guesser
        texts = read_texts(flags.filenames, recursive=flags.recursive)
        print_masked_text(console, mask_texts(texts, guesser, console.warn))
        return 0
    masker = Masker(flags.reader(console), flags.knowledge(console), console.warn)
    if flags.output == "fields":
        print_hidden_fields(console, list(masker.fields()))
    else:
        print_masked(console, masker.objects(), as_json=flags.output == "json")
    return 0
