"""Tab completion, as a shell gets it from the real kubectl."""

import pytest

from harness.cluster import needs_kubernetes
from kubectl_safeapply.cli import commands, completion

FILES, NO_FILES = ":0", ":4"


def candidates(output):
    return [line.partition("\t")[0] for line in output.splitlines()]


@needs_kubernetes(26, "kubectl's completion for plugins")
def test_kubectl_completes_commands_flags_and_choices(cluster):
    def complete(*words):
        return cluster.kubectl("__complete", "safeapply", *words).stdout

    assert {*commands.NAMES, "completion", "version"} <= set(candidates(complete("")))
    assert complete("dif") == f"diff\t{commands.load('diff').summary}\n{NO_FILES}\n"
    assert candidates(complete("diff", "--force-c")) == ["--force-conflicts", NO_FILES]
    assert candidates(complete("--secrets", "")) == ["encrypt", "strip", NO_FILES]
    assert candidates(complete("--dry-run=s")) == ["server", NO_FILES]
    assert candidates(complete("-f", "")) == [FILES]
    assert cluster.audit_events() == []


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["-f", "a.yaml", "--wait-r"], ["--wait-ready", NO_FILES]),
        (["-f", "diff", "--wait-r"], ["--wait-ready", NO_FILES]),
        (["diff", "--wait-r"], [NO_FILES]),
        (["-n", "shop", "diff", "--wait-r"], [NO_FILES]),
        (["-n", "shop", "dif"], ["diff", NO_FILES]),
        (["-f", "a.yaml", "dif"], [NO_FILES]),
        (["diff", "dif"], [NO_FILES]),
        (["--profi"], [NO_FILES]),
        (["--dry-run", "dif"], ["diff", NO_FILES]),
        (["--overwrite=f"], ["false", NO_FILES]),
        (["-Rf", "man"], [FILES]),
        (["--key-file=k"], [FILES]),
        (["--namespace", ""], [NO_FILES]),
        (["--nonsense", "--nonsense="], [NO_FILES]),
        (["help", "dif"], ["diff", NO_FILES]),
        (["version", "--"], [NO_FILES]),
    ],
)
def test_the_words_before_the_cursor_decide_what_is_offered(words, expected):
    assert candidates(completion.answer(words)) == expected


@pytest.mark.parametrize("name", commands.NAMES)
def test_every_flag_that_help_shows_is_offered_and_has_an_answer_for_its_value(name):
    shown = {each for flag in commands.load(name).flags if not flag.hidden for each in flag.opts}
    assert set(candidates(completion.answer([name, "-"]))) == {*shown, "--help", NO_FILES}
    for flag in shown:
        assert candidates(completion.answer([name, flag, ""]))[-1] in (FILES, NO_FILES)


def test_the_shim_is_not_mistaken_for_a_script_to_source(cluster):
    assert "one script serves every shell" in cluster.safeapply("completion", "zsh", code=1).stderr
