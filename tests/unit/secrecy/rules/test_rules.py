"""The examples that each rule carries."""

import re

import pytest

from kubectl_safeapply.secrecy.mask.objects import mask_text
from kubectl_safeapply.secrecy.rules import formats, generated
from kubectl_safeapply.secrecy.rules.guesser import BUILT_IN, RULES

ALL = [*RULES, generated.RUNS, generated.WITH_SYMBOLS]


def bare(example):
    return re.sub("[«»]", "", example)


def test_every_rule_has_examples_of_both_sorts():
    assert all(rule.hides and rule.shows for rule in ALL)


@pytest.mark.parametrize(("rule", "example"), [(r, each) for r in ALL for each in r.hides])
def test_a_rule_hides_what_its_example_marks(rule, example):
    text = bare(example)
    assert any(rule.find(text, text.lower()))
    assert mask_text(text) == re.sub("«[^»]*»", "<redacted>", example)


@pytest.mark.parametrize("example", [each for rule in ALL for each in rule.shows])
def test_a_look_alike_stays_readable(example):
    assert BUILT_IN.in_text(example) is None


def test_each_prefix_of_a_token_has_an_example_as_a_bare_value():
    for rule in formats.TOKENS:
        assert [each.partition("«")[0].lower() for each in rule.hides] == list(rule.cues)
