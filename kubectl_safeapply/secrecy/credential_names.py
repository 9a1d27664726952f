"""Whether an environment variable's name says that its value is a credential."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Also as the end of a longer word: PGPASSWORD, AUTHTOKEN.
_CREDENTIAL_ENDING = re.compile(
    r"(PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|CREDENTIAL"
    r"|(ACCESS|ACCOUNT|API|AUTH|ENCRYPTION|LICENSE|MASTER|PRIVATE|SECRET|SIGNING)KEY"
    r"|(ADMIN|DB|ROOT|SMTP|SSH|STORE|USER)(PASS|PWD?))S?$"
)
_CREDENTIAL_WORDS = frozenset({"PASS", "PWD", "PW", "PSK", "CREDS", "PAT"})
# Before KEY, these make it an index into something, or a key that is no secret.
_HARMLESS_KEYS = frozenset(
    """
    ANNOTATION CACHE CONFIG CONFIGMAP FOREIGN GROUP IDEMPOTENCY LABEL LOCK MAP MESSAGE OBJECT
    PARTITION PROJECT PUB PUBLIC PUBLISHABLE ROUTING SELECTOR SHARD SITE SORT TAINT TOPOLOGY
    """.split()  # noqa: SIM905
)
# After a credential word, these make the value a fact about the credential.
_DESCRIPTORS = frozenset(
    """
    ALG ALGORITHM ARN AUDIENCE AUTHENTICATION COUNT DAYS DIR DIRECTORY DISABLED DURATION ENABLE
    ENABLED ENDPOINT EXPIRATION EXPIRE EXPIRES EXPIRY FIELD FILE FILENAME FILEPATH FORMAT HEADER
    HOST HOURS ID INTERVAL ISSUER LEN LENGTH LIFETIME LIMIT LOCATION METHOD MINUTES MODE MS NAME
    NAMES NAMESPACE PATH POLICY PORT PREFIX PROVIDER REF REGION REQUIRED ROTATION SECONDS SIZE
    SOURCE STORE TIMEOUT TTL TYPE URI URL USER USERNAME VERSION
    """.split()  # noqa: SIM905
)
# ENABLE_PASSWORD is a switch and MAX_TOKENS a count, but MAX_MIND_LICENSE_KEY is neither.
_SETTING = re.compile(r"(ALLOW|DISABLE|ENABLE|REQUIRE|SKIP|USE)[_.-]|(MAX|MIN)[_.-].*[NY]S$", re.I)


@lru_cache(maxsize=4096)
def is_credential_name(name: str) -> bool:
    words = [word.upper() for word in _WORD.findall(name)]
    if words in ([], ["PWD"], ["GOOGLE", "APPLICATION", "CREDENTIALS"]) or _SETTING.match(name):
        return False
    if words[-2:] == ["SECRET", "ID"] and {"VAULT", "APPROLE"} & set(words):
        return True  # an AppRole's password
    for index in reversed(range(len(words))):
        word = words[index]
        if word in _DESCRIPTORS:
            return False
        if word in _CREDENTIAL_WORDS or _CREDENTIAL_ENDING.search(word):
            return True
        if word in ("KEY", "KEYS") and index and words[index - 1] not in _HARMLESS_KEYS:
            return True
    return False
