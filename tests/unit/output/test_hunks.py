import difflib
import random
import re

import pytest

from kubectl_safeapply.output import diff as module
from kubectl_safeapply.output.diff import hunks


@pytest.mark.parametrize(
    ("old", "new"),
    [("", "a"), ("ab", ""), ("a", "b"), ("abcdefghijklmnop", "aBcdefghijklmnp"), ("abc", "abxc")],
)
def test_the_format_is_that_of_diff_u(old, new):
    expected = list(difflib.unified_diff(list(old), list(new), lineterm=""))[2:]
    assert list(hunks(list(old), list(new))) == expected


def patched(old, diff):
    new, at = [], 0
    for line in diff:
        if header := re.match(r"@@ -(\d+)(,0)?", line):
            start = int(header[1]) - (not header[2])
            new, at = new + old[at:start], start
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        if line[0] != "-":
            new.append(line[1:])
    return new + old[at:]


@pytest.mark.parametrize("most_pairs", [0, 10**9], ids=["huge texts", "usual texts"])
def test_the_hunks_turn_any_old_text_into_the_new(most_pairs, monkeypatch):
    monkeypatch.setattr(module, "_MOST_PAIRS", most_pairs)
    dice = random.Random(1)
    for _ in range(300):
        old = dice.choices("abcdefgh", k=dice.randrange(40))
        new = [
            each for line in old for each in dice.choice([[line]] * 6 + [[], ["x"], ["a", line]])
        ]
        assert patched(old, hunks(old, new)) == new


def test_scattered_changes_among_repeated_lines_show_no_more_than_changed():
    old = [f"line {at % 50}" for at in range(20_000)]
    new = [f"{line}0" if at % 10 == 1 else line for at, line in enumerate(old)]
    assert sum(line[0] == "-" for line in hunks(old, new)) == 2000
