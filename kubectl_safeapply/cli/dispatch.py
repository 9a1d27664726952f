"""Runs the command that the arguments name, and turns errors into messages and exit codes."""

import contextlib
import traceback

import click

from kubectl_safeapply._version import VERSION
from kubectl_safeapply.cli import commands, completion
from kubectl_safeapply.cli.help import command_help, flags_help
from kubectl_safeapply.cli.parsing import PROGRAM, Command, suggestion
from kubectl_safeapply.errors import InputError, SafeApplyError
from kubectl_safeapply.output.console import Console


def run(args: list[str]) -> int:
    console, error_code = Console(), 1
    try:
        if args[:1] == ["__kubectl"]:
            from kubectl_safeapply.cli.as_kubectl import arguments_for_the_plugin

            # `diff` exits with 2 on an error, because 1 means that there are differences.
            error_code = 2 if args[2 + int(args[1])] == "diff" else 1
            args = arguments_for_the_plugin(int(args[1]), args[2:])
        name, args = _split(args)
        if name in commands.NAMES:
            command = commands.load(name)
            error_code = command.error_code
            code = _invoke(command, args, console)
        else:
            console.document(_text_of_built_in(name, args))
            code = 0
        console.finish()
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        # Return the error's exit code even if stderr can't be written.
        with contextlib.suppress(OSError):
            _print_failure(console, error)
        if isinstance(error, KeyboardInterrupt):
            raise
        return error_code
    return code


def _print_failure(console: Console, error: BaseException) -> None:
    if isinstance(error, click.ClickException):
        console.error(error.format_message())
    elif isinstance(error, SafeApplyError):
        console.error(str(error))
    elif isinstance(error, KeyboardInterrupt):
        console.error("interrupted")
    elif isinstance(error, OSError):  # such as a full disk
        console.error(f"input or output failed: {error.strerror or type(error).__name__}")
    else:
        # The exception's message could quote a secret, so print only its type and frames.
        console.error(f"internal error, {type(error).__name__}; please report these lines:")
        for frame in traceback.extract_tb(error.__traceback__):
            console.note(f"  {frame.filename}:{frame.lineno} in {frame.name}")


def _split(args: list[str]) -> tuple[str, list[str]]:
    """Returns the command's name and its arguments. With only flags, the command is `apply`."""
    if args == ["--version"]:
        return "version", []
    if not args:
        return "help", []
    if args[0] == "apply":
        name, rest = _find_command(args[1:])
        return (name, rest) if name.endswith("-last-applied") else ("apply", args[1:])
    if not args[0].startswith("-"):
        return args[0], args[1:]
    name, rest = _find_command(args)
    return _split([name, *rest]) if name else ("apply", args)


def _find_command(args: list[str]) -> tuple[str, list[str]]:
    """Returns the first known command among `args`, or "", and the arguments to pass to it."""
    # Unknown words are skipped, because they may be the values of mistyped flags.
    for position, flag, value in commands.load("apply").read(args):
        if flag is None and value in (*commands.NAMES, "edit-last-applied"):
            return value, args[:position] + args[position + 1 :]
        if flag is None and value in completion.BUILT_IN:
            return value, args[position + 1 :]
    return "", args


def _invoke(command: Command, args: list[str], console: Console) -> int:
    flags = command.parse(args)
    if flags is None:
        console.document(_help(command))
        return 0
    code = command.run(console, flags)
    if getattr(flags, "warnings_as_errors", False):
        console.refuse_server_warnings()
    return code


def _text_of_built_in(name: str, args: list[str]) -> str:
    if name == "version":
        return f"kubectl-safeapply {VERSION}\n"
    if name == "options":
        listed = flags_help(flag for flag in commands.load("apply").flags if flag.is_global)
        return f"These flags go after `{PROGRAM}`, for any command that uses a cluster:\n\n{listed}"
    if name == "help":
        return _help(commands.load(args[0] if args and args[0] in commands.NAMES else "apply"))
    if name in ("completion", "__complete"):
        return completion.script(args) if name == "completion" else completion.answer(args)
    if name == "edit-last-applied":
        raise InputError(
            "edit-last-applied is not supported, as it would put values into a temporary file; "
            "edit the manifest and use set-last-applied"
        )
    if name.endswith((".yaml", ".yml", ".json")) or "/" in name:
        raise InputError(f'unknown command "{name}"; to apply a file, put -f before it')
    raise InputError(f'unknown command "{name}"{suggestion(name, commands.NAMES)}')


def _help(command: Command) -> str:
    others = commands.NAMES[1:] if command.name == "apply" else ()
    return command_help(command, map(commands.load, others))
