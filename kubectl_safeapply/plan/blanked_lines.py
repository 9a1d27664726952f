"""Finds a line that has lost its credential, and is otherwise as it was.

A template with an unset variable turns `db:5432:app:x7Kd92LqPw` into `db:5432:app:`. Comparing the
lines shows that in any file format, even where the credential has no name.
"""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator

from kubectl_safeapply.kube.encodings import encode_base64, text_of_base64
from kubectl_safeapply.secrecy.rules.values import stands_out

# A `/` or a final `=` may be syntax, or a part of a password in base64. So a line is split into
# words in both ways. `%20` is the space in a URL-encoded `Bearer x`.
_CHARACTER = r"""(?!%20)[^\s"'\\:=,;&@<>{}\[\]()]"""
_WORDS = (rf"%20|(?:(?!/){_CHARACTER})+", rf"%20|(?:{_CHARACTER})+(?:=+(?!\w))?")
_KEY_WITHOUT_BODY = r"(?m)^(.*PRIVATE KEY-----)\s*-----END"
_LONGEST_LINE = 2000  # the time for one line is quadratic in its length


def blanked_line(old: str, new: str, credentials: Iterable[str]) -> str | None:
    """Returns a line of `new` that is a line of `old` without one of `credentials`, or None."""
    if (key := re.search(_KEY_WITHOUT_BODY, new)) and key[0] not in old:
        return key[1]
    old_lines, new_lines = Counter(old.splitlines()), Counter(new.splitlines())
    added = new_lines - old_lines
    if not added or "\0" in old:  # a binary file has no lines
        return None
    blanks = [line for line in added if not line.strip()]
    if blanks and new.count("PRIVATE KEY-----") < old.count("PRIVATE KEY-----"):
        return blanks[0]  # a variable that held a whole private key leaves a blank line
    secret_words = {word for each in credentials for word in _secret_words(each)}
    for line in old_lines - new_lines:
        for credential, blanked in _without_each(line, secret_words):
            if blanked.strip() and blanked in added and is_lost(credential, old, new):
                return blanked
    return None


def _without_each(line: str, secret_words: Container[str]) -> Iterator[tuple[str, str]]:
    """Yields each secret word of a line, with what an unset variable may leave of the line."""
    for word in _words_in(line) if len(line) <= _LONGEST_LINE else ():
        if word[0] in secret_words:
            before, after = line[: word.start()], line[word.end() :]
            yield word[0], before + after
            # A token may start with an id, as Telegram's does in `/bot123:x/`.
            yield word[0], re.sub(r"\d+:\Z", "", before) + after
            # In `$USER:$PASSWORD`, both may be unset. Or the pair may be encoded in base64.
            yield word[0], re.sub(r"[\w.@-]+:\Z", ":", before) + after
            user, colon, _ = text_of_base64(word[0]).partition(":")
            for nothing in ("", "None", "null", "undefined"):
                yield word[0], before + encode_base64(user + colon + nothing) + after


def is_lost(credential: str, old: str, new: str) -> bool:
    """False if the edit has only moved the credential. A plain word may recur by chance."""
    return not stands_out(credential) or new.count(credential) < old.count(credential)


def _secret_words(credential: str) -> Iterator[str]:
    """Yields each word of a credential such as `app:x`, but of a file or URL only random ones."""
    words = (word[0] for word in _words_in(credential))
    return filter(stands_out, words) if re.search(r"\s|://", credential) else words


def _words_in(text: str) -> Iterator[re.Match[str]]:
    return (word for pattern in _WORDS for word in re.finditer(pattern, text))
