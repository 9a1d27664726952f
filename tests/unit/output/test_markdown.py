import re

import pytest

from harness.builders import config_map
from harness.finding import change_of
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.merge.normal_forms import canonical_quantity
from kubectl_safeapply.output.markdown import LIMIT, to_markdown
from kubectl_safeapply.output.plan import entries_of
from kubectl_safeapply.results import DetailedResult, Result


def detail(name, action, text="a"):
    obj = config_map(name, data={"a": text})
    sides = {"created": (None, obj), "pruned": (obj, None)}[action]
    return DetailedResult(Result(ObjectRef.of(obj), action, "v1"), change=change_of(*sides))


def markdown(*details):
    return to_markdown(entries_of(details, show_managed_fields=False), [])


def outside_code(text):
    """By CommonMark's rule, a fence is closed by one that is at least as long."""
    lines, fence = [], ""
    for line in text.splitlines():
        if fence:
            fence = "" if re.fullmatch(f" {{0,3}}{fence}`* *", line) else fence
        elif opening := re.match("`{3,}", line):
            fence = opening[0]
        else:
            lines.append(re.sub("<code>[^<]*</code>", "", line))
    assert not fence
    return "\n".join(lines)


def test_a_manifests_text_stays_text():
    hostile = "```\n`````\n</details></code><img src=x> @everyone\n"
    text = markdown(detail(hostile, "created", hostile), detail("@team", "pruned", hostile))
    assert "@everyone" in text
    assert not re.search("@|<img|`", outside_code(text))
    assert outside_code(text).count("</details>") == 2


def test_the_largest_diffs_are_shortened_and_small_ones_stay_whole():
    large = [detail(f"large-{n}", "created", "é line\n" * 20_000) for n in range(3)]
    text = markdown(
        *large, detail("one-line", "created", "`x " * 50_000), detail("small", "pruned")
    )
    assert 0.9 * LIMIT < len(text.encode()) < LIMIT
    assert "4 diffs shortened" in outside_code(text)
    assert "-  name: small\n```" in text


@pytest.mark.parametrize(("created", "pruned"), [(3000, 100), (10, 3000)])
def test_no_deletion_is_left_out(created, pruned):
    details = [detail(f"new-settings-{n}", "created") for n in range(created)]
    text = markdown(*details, *(detail(f"old-{n}", "pruned") for n in range(pruned)))
    assert len(text.encode()) < LIMIT
    assert len(set(re.findall(r"old-\d+", text))) == pruned
    assert "left out" in outside_code(text)


@pytest.mark.parametrize(
    ("given", "printed"),
    [
        (0.5, "500m"),
        (2, "2"),
        ("1000m", "1"),
        ("1024Mi", "1Gi"),
        ("1.5Gi", "1536Mi"),
        ("2000", "2k"),
    ],
)
def test_a_new_quantity_is_shown_as_the_server_prints_it(given, printed):
    assert canonical_quantity(given) == printed
