"""Running the `console` blocks of a page of the manual, and comparing their output."""

import re
import shutil
from pathlib import Path

from harness.canaries import assert_no_canary, canary
from harness.places import DOCS
from support.cluster.programs import companion_programs

_PASSWORDS = ("hunter2", "swordfish")
_NEXT = "--- next command ---\n"


def steps_of(page):
    """Each command, with the output that the page gives for it."""
    blocks = "".join(re.findall(r"^```console\n(.*?)^```", page, re.S | re.M))
    steps = re.findall(r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", blocks, re.M)
    return [(command.replace("\n> ", "\n"), output) for command, output in steps]


def fits(expected, output):
    """In `expected`, `…` stands for any text, and a line of it for any number of lines."""
    output = output.rstrip("\n") + "\n" if output else ""
    # A table's columns are as wide as the name of the test's namespace.
    expected, output = (re.sub(r"(?<=\S) {2,}", " ", text) for text in (expected, output))
    pattern = re.sub(r"^…\\\n", "(?s:.*)", re.escape(expected), flags=re.M).replace("…", "(?s:.*?)")
    # Whether a wait takes long enough to say so depends on the machine.
    return bool(re.fullmatch(pattern, re.sub(r"^waiting for .*\n", "", output, flags=re.M)))


def follow(cluster, page):
    """In a copy of the page's examples, with canaries for their passwords."""
    canaries = {password: canary() for password in _PASSWORDS}

    def planted(text):
        return re.sub("|".join(canaries), lambda match: canaries[match[0]], text)

    folder = shutil.copytree(DOCS / "examples" / page.stem, cluster.folder / "examples")
    for path in filter(Path.is_file, folder.rglob("*")):
        path.write_text(planted(path.read_text()))
    steps = steps_of(page.read_text())
    script = "exec 2>&1\n" + "".join(f"{planted(each)}printf %s '{_NEXT}'\n" for each, _ in steps)
    env = {"PATH": f"{cluster.env['PATH']}:{companion_programs()}"}
    printed = cluster.run(["bash", "-c", script], cwd=folder, env=env).stdout
    assert_no_canary(printed, "the output")
    outputs = printed.replace(cluster.namespace, "shop").split(_NEXT)[:-1]
    for (command, expected), output in zip(steps, outputs, strict=True):
        assert fits(expected, output), f"$ {command}{output}"
    return len(steps)
