"""The indexed search for known values finds exactly what a naive search finds."""

import random
import re

import pytest

from harness.builders import config_map, secret
from kubectl_safeapply.kube.encodings import encode_base64
from kubectl_safeapply.secrecy.detect import copies
from kubectl_safeapply.secrecy.detect.copies import KnownValues, TooManyCopiesError
from kubectl_safeapply.secrecy.detect.into_secrets import SecretValues
from kubectl_safeapply.secrecy.rules.hits import Sensitive

SEEDS = range(8)
# Few letters, so that values overlap and share pieces.
ALPHABETS = {
    "solid": "abcdé1",
    "some blanks": "abcdé1" * 6 + " \n\t\r\x1c\xa0\u2028",
    "many blanks": "abc \n",
}
# Fewer than 50 values are searched one by one. More are looked up by their pieces, and for a text
# of over 2,000 characters they are first narrowed down, to either fewer than 50 or more.
SIZES = pytest.mark.parametrize(
    ("count", "planted", "length"),
    [(5, 5, 200), (5, 5, 3000), (120, 10, 200), (120, 10, 3000), (120, 120, 3000)],
)
each_alphabet = pytest.mark.parametrize("alphabet", ALPHABETS.values(), ids=ALPHABETS)


def random_text(rng, alphabet, length):
    return "".join(rng.choices(alphabet, k=length))


def random_values(rng, alphabet, count):
    values = [random_text(rng, alphabet, rng.choice([3, 7, 8, 9, 10, 30])) for _ in range(count)]
    return [*values, "a" * 9, "a b c d e f", "abcdabcd a\nb c d a"]


def text_with(rng, values, planted, length):
    """Returns filler mixed with whole values, and with values that lack a character."""
    parts = [rng.choice([v, v, v, v + v, v[1:], v[:-1]]) for v in rng.sample(values, planted)]
    parts += [random_text(rng, "xyz  \n", 20) for _ in range(length // 20)]
    rng.shuffle(parts)
    return rng.choice(values) + "".join(parts) + rng.choice(values)


def naive_occurrences(values, text):
    return sorted(
        (value, match.start())
        for value in set(values)
        if len(value) >= 8
        for match in re.finditer(f"(?={re.escape(value)})", text)
    )


def naive_short_occurrences(values, text):
    """Returns where a short value is a whole word or line. The texts have no punctuation."""
    words = [*re.finditer(r"\S+", text), *re.finditer(r"\S(?:.*\S)?", text)]
    return [(each[0], each.start()) for each in words if each[0] in values and len(each[0]) < 8]


@SIZES
@each_alphabet
def test_known_values_are_found_as_by_a_naive_search(alphabet, count, planted, length):
    for rng in map(random.Random, SEEDS):
        values = random_values(rng, alphabet, count)
        text = text_with(rng, values, planted, length)
        assert sorted(KnownValues(values).occurrences(text)) == naive_occurrences(values, text)


@SIZES
@each_alphabet
def test_values_that_leave_a_field_are_found_as_by_a_naive_search(alphabet, count, planted, length):
    for rng in map(random.Random, SEEDS):
        values = [value.strip() or "a" for value in random_values(rng, alphabet, count)]
        old = text_with(rng, values, planted, length)
        new = rng.choice([old, old[: len(old) // 2], "", text_with(rng, values, planted, length)])
        in_secret = secret(stringData={f"k{at}": value for at, value in enumerate(values)})
        found = SecretValues([(None, in_secret)]).with_moved_values(
            config_map(data={"a": old}), config_map(data={"a": new, "b": old}), {}
        )

        values += list(map(encode_base64, values))
        in_old, in_new = (
            naive_occurrences(values, text) + naive_short_occurrences(values, text)
            for text in (old, new)
        )
        kept = {value for value, _ in in_new}
        expected = {at + n for value, at in in_old if value not in kept for n in range(len(value))}
        spans = found.pop(("data", "a"), Sensitive("copy")).spans
        assert {at for span in spans for at in range(*span)} == expected
        assert not found


def test_a_short_value_counts_only_in_the_run_that_adds_it_to_the_secret():
    holder = secret(stringData={"app.ini": "pin = 4711\n"})
    old, new = config_map(data={"a": "--pin=4711"}), config_map(data={"a": ""})
    hidden = {("data", "a"): Sensitive("copy", ((6, 10),))}
    assert SecretValues([(None, holder)]).with_moved_values(old, new, {}) == hidden
    assert SecretValues([(holder, holder)]).with_moved_values(old, new, {}) == {}


def test_a_text_that_is_too_costly_to_search_is_hidden_whole(monkeypatch):
    monkeypatch.setattr(copies, "_MOST_EFFORT", 10)
    value, text = "a" * 8, f"start {'a' * 30} end"
    known = KnownValues([value, "not in the text"])
    with pytest.raises(TooManyCopiesError):
        list(known.occurrences(text))
    assert known.present_in([text]) == {value, "not in the text"}
    in_secrets = SecretValues([(None, secret(stringData={"a": value}))])
    found = in_secrets.with_moved_values(config_map(data={"a": text}), config_map(), {})
    assert found["data", "a"].parts_of(text) == [text]
