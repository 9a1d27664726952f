"""Tab completion. kubectl runs `kubectl_complete-safeapply WORDS`, and expects cobra's format."""

from kubectl_safeapply.cli import commands
from kubectl_safeapply.cli.parsing import PROGRAM, Command
from kubectl_safeapply.errors import InputError

Candidates = dict[str, str]  # each possible word, with its description

# The last line of an answer tells the shell what to do when there is no candidate.
_OFFER_FILES, _OFFER_NOTHING = ":0", ":4"

BUILT_IN = {
    "completion": "Print the script that gives a krew install tab completion",
    "help": "Describe a command",
    "options": "List the flags that choose cluster and user",
    "version": "Print the version",
}
_SCRIPT = """\
#!/bin/sh
# Save this on your PATH as kubectl_complete-safeapply, and make it executable.
kubectl-safeapply __complete "$@"
"""


def script(args: list[str]) -> str:
    if args not in ([], ["-h"], ["--help"]):
        raise InputError(
            "completion takes no arguments, as one script serves every shell; save the output "
            f"of `{PROGRAM} completion` on your PATH as kubectl_complete-safeapply"
        )
    return _SCRIPT


def answer(args: list[str]) -> str:
    """Returns the completions of the last argument, which is being typed and may be empty."""
    *before, word = args or [""]
    found = _candidates(before, word)
    if found is None:
        return f"{_OFFER_FILES}\n"
    lines = [f"{text}\t{description}".rstrip() for text, description in sorted(found.items())]
    return "\n".join([*lines, _OFFER_NOTHING, ""])


def _candidates(before: list[str], word: str) -> Candidates | None:
    """Returns the completions of `word`, or None if the shell should offer file names."""
    apply = commands.load("apply")
    name = next((value for _, flag, value in apply.read([*before, ""]) if flag is None), "")
    if name in BUILT_IN:
        return _starting_with(word, _summaries()) if before == ["help"] else {}
    command = commands.load(name) if name in commands.NAMES else apply
    # Append an empty word: if it is parsed as a flag's value, then `word` is that flag's value.
    flags = [flag for _, flag, _ in command.read([*before, ""])]
    if waiting := flags[-1]:
        return _values(command, waiting, word)
    if word.startswith("-"):
        flag_name, equals, value = word.partition("=")
        return _values(command, flag_name, value) if equals else _flags(command, word)
    has_command = name or {"-f", "--filename", "-k", "--kustomize"}.intersection(flags)
    return {} if has_command else _starting_with(word, _summaries() | BUILT_IN)


def _summaries() -> Candidates:
    return {name: commands.load(name).summary for name in commands.NAMES}


def _flags(command: Command, word: str) -> Candidates:
    described = {"--help": BUILT_IN["help"]}
    for flag in command.flags:
        first_sentence = (flag.help or "").partition(". ")[0].removesuffix(".")
        described |= dict.fromkeys(flag.opts, first_sentence)
    return _starting_with(word, described)


def _values(command: Command, flag_name: str, word: str) -> Candidates | None:
    flag = command.flags_by_name.get(flag_name)
    if flag is None:
        return {}
    if flag.takes_path:
        return None
    values = getattr(flag.type, "choices", ())
    return _starting_with(word, dict.fromkeys(values, ""))


def _starting_with(word: str, candidates: Candidates) -> Candidates:
    return {text: about for text, about in candidates.items() if text.startswith(word)}
