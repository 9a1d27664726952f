"""The manual's links, and the help of each command."""

import re

import pytest

from harness.places import DOCS
from harness.transcripts import fits, steps_of
from kubectl_safeapply.cli import commands
from kubectl_safeapply.cli.help import command_help

PAGES = [*sorted(DOCS.parent.glob("*.md")), *sorted(DOCS.rglob("*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("name", commands.NAMES)
def test_help_has_an_example_and_each_flag_once(name):
    command = commands.load(name)
    text = command_help(command)
    own = [max(f.opts, key=len) for f in command.flags if not f.hidden and not f.is_global]
    assert sorted(re.findall(r"^    (?:-\w, )?(--[\w-]+)=", text, re.M)) == sorted(own)
    assert "kubectl safeapply" in text.partition("Examples:")[2].partition("Usage:")[0]


def test_a_transcript_that_differs_is_noticed():
    ((command, expected),) = steps_of("```console\n$ a |\n>   b\n…\nsecret/db-… created\n```\n")
    assert command == "a |\n  b\n"
    assert fits(expected, "secret/db-1 created\n")
    assert not fits(expected, "secret/db-1 unchanged\n")
    assert not fits(expected, "secret/db-1 created\nerror: more\n")
