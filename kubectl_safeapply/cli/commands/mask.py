from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.shared import InputFlags, SensitivityFlags
from kubectl_safeapply.cli.flags.types import choice
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.operations.mask import Masker
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.masked import print_hidden_fields, print_masked


class MaskFlags(InputFlags, SensitivityFlags, ClusterFlags):
    output: str = choice(
        "-o",
        "--output",
        of=["yaml", "json", "fields"],
        default="yaml",
        help="yaml or json for the masked objects, or fields for what is hidden and why.",
    )


@command("mask", usage="mask (-f FILENAME | -k DIRECTORY) [options]")
def mask(console: Console, flags: MaskFlags) -> int:
    """Print manifests or exports with their credentials hidden.

    It needs no cluster. An object that has lost a value is marked, so that it cannot be applied.

    Examples:
      # Show a rendered chart in a CI log
      helm template shop ./chart | kubectl safeapply mask -f -

      # See what would be hidden, and by which rule
      kubectl safeapply mask -R -f manifests/ -o fields
    """
    masker = Masker(flags.reader(console), flags.knowledge(console), console.warn)
    if flags.output == "fields":
        print_hidden_fields(console, list(masker.fields()))
    else:
        print_masked(console, masker.objects(), as_json=flags.output == "json")
    return 0
