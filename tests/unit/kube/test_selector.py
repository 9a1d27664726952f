import pytest

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.selectors import parse_selector

LABELS = {"app": "web", "example.com/size": "3", "empty": "", "in": "notin"}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("app=web", True),
        (" app == web , empty= ", True),
        ("app=web,tier=db", False),
        ("absent=", False),
        ("app!=web", False),
        ("absent!=web", True),
        ("app in (db, web)", True),
        ("app in(db)", False),
        ("empty in ()", True),
        ("absent notin (a,b),app", True),
        ("app notin (web)", False),
        ("!app", False),
        ("! absent", True),
        ("in in (notin)", True),
        ("example.com/size>2", True),
        ("example.com/size<3", False),
        ("app>1", False),
    ],
)
def test_a_selector_matches_labels(text, matches):
    assert parse_selector(text)({"metadata": {"labels": LABELS}}) is matches


@pytest.mark.parametrize(
    "text",
    ["=a", "a,", ",a", "a b", "a=b=c", "!a=b", "a in b", "a in (b", "a>b", "a=-b", "A_/b", "a:b"],
)
def test_a_malformed_selector_is_refused(text):
    with pytest.raises(InputError, match="label selector"):
        parse_selector(text)
