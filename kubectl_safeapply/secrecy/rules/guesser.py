"""Guesses the credentials in a string: by patterns, in embedded YAML or JSON, and inside base64."""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice

from kubectl_safeapply.kube.paths import get_at
from kubectl_safeapply.secrecy.record.format import ENCODED_PLACEHOLDERS
from kubectl_safeapply.secrecy.rules import commands, formats, generated, markup, pairs, urls
from kubectl_safeapply.secrecy.rules.documents import Documents, TooLargeError, fragments
from kubectl_safeapply.secrecy.rules.fields import Walk
from kubectl_safeapply.secrecy.rules.hits import (
    Hit,
    OwnFormats,
    Sensitive,
    TextRule,
    compiled,
    found_from,
)
from kubectl_safeapply.secrecy.rules.names import Hint, hint_of, strongest_hint_in, words_of
from kubectl_safeapply.secrecy.rules.packed import LARGEST_UNPACKED, CannotUnpackError, unpacked
from kubectl_safeapply.secrecy.rules.references import is_a_template
from kubectl_safeapply.secrecy.rules.secret_manifests import find_secret_manifests

# If two rules find the same value, the rule listed first is reported.
RULES = (*formats.RULES, *urls.RULES, *commands.RULES, *markup.RULES, *pairs.RULES)
DENSE = Sensitive("dense")

# A text with more hits is hidden whole, which keeps the time for a megabyte at about a second.
_MOST_HITS = 20_000
# How deep documents and base64 may nest in a text. Anything deeper is hidden unsearched.
_DEEPEST = 4
# Short lower-case words and digits joined by `.`, `/` or `-`, like most strings in a manifest. The
# built-in rules skip such a string, unless it starts like a token.
_PLAIN_WORDS = r"(?:[a-z0-9]{0,23}[./-])*[a-z0-9]{0,23}(?::[0-9][0-9a-z.-]{0,22})?"
_TOKEN_PREFIXES = tuple(cue for rule in formats.TOKENS for cue in rule.cues)
# For each cue of each rule: the cue's first word, the whole cue, and the rule's index in `RULES`.
_CUES = [
    ("".join(cue.split()[:1]), cue, number)
    for number, rule in enumerate(RULES)
    for cue in rule.cues
]
_LONG = 2000
_SVG = r"(?s)\s*(?:<[?!][^<>]*>\s*){0,3}<svg\b.*</svg>\s*\Z"
_BASE64 = r"[\w+/-]{24,}(?:\r?\n[ \t]*[\w+/-]{24,})*(?:\r?\n[ \t]*[\w+/-]{1,23}(?==|\s*\Z))?={0,2}"
# The shell's two ways to put an apostrophe into a quoted word.
_APOSTROPHES = ("'\\''", "'\"'\"'")
# The inside of a value that sops has encrypted. Its base64 can spell `Pw=` or a token by chance.
_CIPHERTEXT = r"(?<=ENC\[AES256_GCM,)data:[\w+/=]*,iv:[\w+/=]{44},tag:[\w+/=]{24}(?=,type:)"


class Guesser:
    """Applies the built-in rules, and the user's `own` formats, to names and strings."""

    def __init__(self, own: OwnFormats, depth: int = 0) -> None:
        self._own = own
        self._globs = [_comparable(glob) for glob in self._own.names]
        self._has_own = any(self._own)
        self._inner = Guesser(own, depth + 1) if depth < _DEEPEST else None
        self.hint_of: Callable[[str], Hint] = (
            lru_cache(maxsize=8192)(self._own_hint_of) if self._globs else hint_of
        )
        # Cached, as the same text recurs in the manifest, the live object and the server's answer.
        self._scan_short = lru_cache(maxsize=16_384)(self._scan)
        self._scan_long = lru_cache(maxsize=512)(self._scan)

    def in_text(self, text: str) -> Sensitive | None:
        """Returns the parts of the text to hide, or None if it seems to have no credential."""
        is_plain = len(text) < 4 or (
            compiled(_PLAIN_WORDS).fullmatch(text) and not text.startswith(_TOKEN_PREFIXES)
        )
        if is_plain and not self._has_own:
            return None
        return self._scan_long(text) if len(text) > _LONG else self._scan_short(text)

    def is_encoded_credential(self, encoded: str) -> bool:
        """Whether base64 decodes to a text with a credential, or is too large to search."""
        return any(self._in_base64(encoded, r"(?s).+"))

    def _own_hint_of(self, name: str) -> Hint:
        return Hint.SURE if self._is_own_name(name) else hint_of(name)

    def _is_own_name(self, name: str) -> bool:
        bare = name.removeprefix("-D").lstrip("-")
        spellings = {_comparable(bare), "_".join(words_of(bare))}
        return any(fnmatchcase(each, glob) for each in spellings for glob in self._globs)

    def _scan(self, text: str) -> Sensitive | None:
        try:
            hits = list(islice(self._hits(text), _MOST_HITS + 1))
        except TooLargeError:
            return DENSE
        is_dense = len(hits) > _MOST_HITS or any(hit[0] == "dense" for hit in hits)
        # `<redacted>` in base64 is no credential. Our own `guard` admission policy has that text.
        hits = [hit for hit in hits if text[hit[1] : hit[2]] not in ENCODED_PLACEHOLDERS]
        return DENSE if is_dense else found_from(hits)

    def _hits(self, text: str) -> Iterator[Hit]:
        for find in self._own.patterns:
            yield from (("custom", *span) for span in find(text))
        plain = self._for_patterns(text)
        # Offsets must stay valid, and `lower` changes the length of some non-ASCII characters.
        lowered = plain.encode("ascii", errors="replace").decode().lower()
        # A long text repeats its words, so checking its distinct words rules out most rules faster.
        is_long = len(text) > _LONG
        words = " ".join(set(plain.split())) if is_long else plain
        hint = strongest_hint_in(words)
        starts: dict[int, int] = {}  # each hit's start, by its end
        for rule in _rules_for(words.lower() if is_long else lowered, lowered):
            for hit in rule.find(plain, lowered) if hint or not rule.needs_a_name else ():
                starts[hit[2]] = hit[1]
                yield hit
        if hint >= Hint.POSSIBLE and ":" in text:
            yield from self._in_documents(text)
        is_a_picture = compiled(_SVG).match(text)
        if is_a_picture or (is_long and not generated.has_a_random_run(words)):
            return
        yield from self._in_base64(text)
        ends = sorted(starts)
        for hit in generated.WITH_SYMBOLS.find(plain, lowered):
            # Skip a word in which another rule has already found where a credential ends. What
            # follows is not secret, like the `@host` in `user:password@host`.
            if bisect(ends, hit[1]) == bisect(ends, hit[2]):
                yield hit
        for hit in generated.RUNS.find(plain, lowered):
            # If another rule hides the end of this word, `before` is the part that it leaves
            # readable. Keep it readable if it is a token's prefix, such as `ghp_`, or a user name.
            before = text[hit[1] : starts.get(hit[2], hit[2])]
            if not (before.lower() in _TOKEN_PREFIXES or compiled(r"[a-z/_-]+").fullmatch(before)):
                yield hit

    def _for_patterns(self, text: str) -> str:
        """Prepares the text for the rules to search, and keeps every offset unchanged.

        Escaped apostrophes and sops's ciphertext become `~`. The credential names from the user's
        rules file become `PWD`, so that the built-in rules match them.
        """
        text = compiled(_CIPHERTEXT).sub(lambda inside: "~" * len(inside[0]), text)
        text = text.replace(":\\/\\/", "__://")  # PHP escapes the slashes of a URL in JSON
        for apostrophe in _APOSTROPHES:
            text = text.replace(apostrophe, "~" * len(apostrophe))
        if not self._globs:
            return text
        return compiled(r"\w[\w.-]+").sub(
            lambda name: (
                "PWD".rjust(len(name[0]), "_")[: len(name[0])]
                if self._is_own_name(name[0])
                else name[0]
            ),
            text,
        )

    def _in_documents(self, text: str) -> Iterator[Hit]:
        documents = Documents(text)
        yield from self._by_fields(documents)
        yield from find_secret_manifests(text, only_in_comments=documents.is_whole)
        for start, end in () if documents.is_whole else fragments(text):
            hits = self._by_fields(Documents(text[start:end]))
            yield from ((detector, start + first, start + last) for detector, first, last in hits)

    def _by_fields(self, documents: Documents) -> Iterator[Hit]:
        if not self._inner:
            raise TooLargeError
        for (_, *steps), each in Walk(self._inner, {"": documents.roots}).found.items():
            value = get_at(documents.roots, path := tuple(steps))
            if each.detector != "secret":
                yield from documents.hits(path, each)
            elif value and not is_a_template(value):
                yield from documents.hits(path, Sensitive("manifest"))

    def _in_base64(self, text: str, pattern: str = _BASE64) -> Iterator[Hit]:
        """Yields the base64 runs that hold a credential, or are too large or damaged to unpack."""
        budget = LARGEST_UNPACKED
        for run in compiled(pattern).finditer(text):
            try:
                inner = unpacked(run[0], budget)
            except CannotUnpackError:
                inner, budget = None, 0
                yield "encoded", *run.span()
            if inner and (not self._inner or self._inner.in_text(inner)):
                yield "encoded", *run.span()
            budget = max(budget - len(inner or ""), 0)


def _rules_for(words: str, text: str) -> Iterable[TextRule]:
    """Returns the rules that have one of their `cues` in `text`, which is in lower case.

    `words` holds the words of `text`, perhaps without repeats, and is checked first for speed.
    """
    numbers = {number for word, cue, number in _CUES if word in words and cue in text}
    return [RULES[number] for number in sorted(numbers)]


def _comparable(name: str) -> str:
    return name.upper().replace("-", "_").replace(".", "_")


BUILT_IN = Guesser(OwnFormats())
