"""The rules that look inside a string. To add one, write a finder and give it a row here."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from kubectl_safeapply.secrecy.finding.detectors import Detector, Sensitive, joined
from kubectl_safeapply.secrecy.finding.guesses import commands, formats, markup, pairs, urls
from kubectl_safeapply.secrecy.finding.guesses.names import CUES
from kubectl_safeapply.secrecy.finding.guesses.patterns import compiled

Hit = tuple[Detector, int, int]


class _TextDetector(NamedTuple):
    find: Callable[[str, str], Iterator[Hit]]  # given the text, and the same in lower case
    # A text is searched only if it has one of these in it, in lower case.
    cues: tuple[str, ...]
    needs_a_name: bool = False


_RULES = (
    _TextDetector(formats.find_private_keys, ("private key",)),
    _TextDetector(formats.find_encoded_private_keys, (formats.PEM_IN_BASE64.lower(),)),
    _TextDetector(formats.find_tokens, tuple(map(str.lower, formats.TOKEN_PREFIXES))),
    _TextDetector(formats.find_password_hashes, ("$2", "$apr1$", "$6$", "$argon2")),
    _TextDetector(formats.find_authorizations, ("bearer ", "basic ")),
    _TextDetector(formats.find_marks_of_a_diff, ("<redacted> (",)),
    _TextDetector(urls.find_user_info, ("@",)),
    _TextDetector(urls.find_webhooks, ("://",)),
    _TextDetector(commands.find_program_flags, tuple(f"{name} " for name in commands.FLAGS)),
    _TextDetector(commands.find_in_code, tuple(commands.BEFORE_A_PASSWORD)),
    _TextDetector(commands.find_piped_passwords, ("-stdin", "chpasswd")),
    _TextDetector(markup.find_elements, ("</",), needs_a_name=True),
    _TextDetector(markup.find_named_values, ("value",), needs_a_name=True),
    _TextDetector(markup.find_values_before_names, ("value",), needs_a_name=True),
    _TextDetector(pairs.find_pairs, ("=", ":", " ", "\t", ","), needs_a_name=True),
)
# A text with more is hidden whole, which keeps the time for a megabyte under a second.
_MOST_HITS = 20_000
# One word of lower case, digits, dots and dashes, as most strings of a manifest are.
_PLAIN_WORD = r"(?!gl[a-z]+-|xox|xapp-|sk-|tskey-|hv[sb]\.)[a-z0-9./-]*(?::[0-9][0-9a-z.-]*)?"


def guess_in_text(text: str) -> Sensitive | None:
    if len(text) < 4 or compiled(_PLAIN_WORD).fullmatch(text):
        return None
    return _scan(text)


# A run meets the same text in the manifest, the live object and the server's answer.
@lru_cache(maxsize=1024)
def _scan(text: str) -> Sensitive | None:
    # `lower` alone would change the length of some characters.
    lowered = text.encode("ascii", errors="replace").decode().lower()
    has_a_name = compiled(CUES).search(lowered)
    finders = [
        rule.find
        for rule in _RULES
        if (has_a_name or not rule.needs_a_name) and any(cue in lowered for cue in rule.cues)
    ]
    hits = list(islice((hit for find in finders for hit in find(text, lowered)), _MOST_HITS + 1))
    return Sensitive("dense") if len(hits) > _MOST_HITS else found_from(hits)


def found_from(hits: Iterable[Hit], earlier: Sensitive | None = None) -> Sensitive | None:
    """It is named after the rule that found the first."""
    listed = [hit for hit in hits if hit[1] < hit[2]]
    if not listed or (earlier and not earlier.spans):
        return earlier
    spans = [hit[1:] for hit in listed]
    if earlier:
        return earlier._replace(spans=joined([*earlier.spans, *spans]))
    return Sensitive(min(listed, key=lambda hit: hit[1])[0], joined(spans))
