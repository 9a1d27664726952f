from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.shared import InputFlags, SensitivityFlags
from kubectl_safeapply.cli.flags.types import choice, switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.operations.mask import Masker, mask_files
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.masked import print_hidden_fields, print_masked, print_masked_text


class MaskFlags(InputFlags, SensitivityFlags, ClusterFlags):
    output: str = choice(
        "-o",
        "--output",
        of=["yaml", "json", "fields"],
        default="yaml",
        help="yaml or json for the masked objects, or fields for what is hidden and why.",
    )
    text: bool = switch("--text", help="Mask the files of -f as any text, such as a log.")


@command("mask", usage="mask (-f FILENAME | -k DIRECTORY) [options]")
def mask(console: Console, flags: MaskFlags) -> int:
    """Print manifests or exports with their credentials hidden.

    It needs no cluster. An object that has lost a value is marked, so that it cannot be applied.

    Examples:
      # Show a rendered chart in a CI log
      helm template shop ./chart | kubectl safeapply mask -f -

      # See what would be hidden, and by which rule
      kubectl safeapply mask -R -f manifests/ -o fields

      # Share what a pod says
      kubectl describe pod web | kubectl safeapply mask --text -f -
    """
    if flags.text:
        if not flags.filenames or flags.kustomization or flags.sensitive or flags.output != "yaml":
            raise InputError("--text needs -f, and takes none of -k, -o and --sensitive")
        knowledge = flags.knowledge(console)
        print_masked_text(
            console, mask_files(flags.filenames, knowledge, recursive=flags.recursive)
        )
        return 0
    masker = Masker(flags.reader(console), flags.knowledge(console), console.warn)
    if flags.output == "fields":
        print_hidden_fields(console, list(masker.fields()))
    else:
        print_masked(console, masker.objects(), as_json=flags.output == "json")
    return 0
