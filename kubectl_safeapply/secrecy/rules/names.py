"""Judges the name of a setting, such as `DB_PASSWORD` or `token_ttl`, by its words."""

import re
from enum import IntEnum
from functools import lru_cache


class Hint(IntEnum):
    """How strongly a name suggests that its value is a credential."""

    NONE = 0
    ABOUT = 1  # PASSWORD_FILE, which describes a credential and should not hold one
    FAINT = 2  # `key` alone
    VAGUE = 3  # `auth`, `cookie`, `routing_key`
    POSSIBLE = 4  # STRIPE_KEY, but also `time_key`
    LIKELY = 5  # `secret`, which can also hold the name of a Secret
    SURE = 6  # `password`, `api_key`


# A quick first test: a name that doesn't match this pattern has no hint.
CUES = (
    "pass|pw|psk|pat(?![a-z])|secret|token|cred|key|auth|salt|pepper|cookie|licen[sc]e|sig"
    "|community|encrypt|userlist|secure|sensitive"
)
_CUE = re.compile(CUES)  # for text in lower case, because IGNORECASE is several times slower
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words for a password. They also count at the end of a longer word, as in PGPASSWORD.
_PASSWORD_ENDINGS = (
    *("PASSWORD", "PASSWD", "PASSPHRASE", "PASSCODE", "AUTHORIZATION", "MASTERAUTH", "SETCOOKIE"),
    *("ADMINPW", "BINDPW", "ROOTPW", "PWD", "USERLIST", "ROCOMMUNITY", "RWCOMMUNITY"),
)
_NO_PASSWORDS = _words("BYPASS COMPASS OVERPASS SURPASS ENCOMPASS HIGHPASS LOWPASS MULTIPASS")
_SHORT_WORDS = _words("PASS PW PSK PAT CREDS SALT PEPPER")
_VAGUE_WORDS = _words("AUTH COMMUNITY COOKIE ENCRYPT LICENSE LICENCE SIG SIGNATURE")
_SURE_ENDINGS = (["ERLANG", "COOKIE"], ["REDISCLI", "AUTH"], ["USER", "INFO"], ["KEY", "BASE"])

# The word before KEY, SECRET or TOKEN decides the hint: API_KEY is a credential, CACHE_KEY is not.
_SURE_KEYS = _words(
    """ACCESS ACCOUNT ADMIN API APP APPLICATION AUTH CRYPTO ENCRYPT ENCRYPTION FERNET HMAC INGEST
    INGESTION INSERT INTEGRATION JWT LICENCE LICENSE MASTER PRESHARED SECRET SECURITY SERVICE
    SESSION SHARED SIGNING SUBSCRIPTION UNSEAL WRITE"""
)
_HARMLESS_KEYS = _words(
    """ANNOTATION CACHE CONFIG CONFIGMAP FOREIGN GROUP IDEMPOTENCY KMS LABEL LOCK MAP
    MESSAGE OBJECT PARTITION PASSWORD PROJECT PUB PUBLIC PUBLISHABLE SELECTOR SHARD SITE SORT TAINT
    TOKEN TOPOLOGY USERNAME"""
)
_SURE_SECRETS = _words(
    """API APP APPLICATION CLIENT CONSUMER COOKIE CSRF ENCRYPTION HMAC JWT SERVER SESSION SHARED"""
)
_NAMES_OF_SECRETS = _words(
    """CA CERT CERTIFICATE CERTS CONFIG EXISTING FROM KUBECONFIG KUBERNETES PASSWORD PULL REGISTRY
    SSL TLS"""
)
_HARMLESS_TOKENS = _words("CANCEL CONTINUATION IDEMPOTENCY NEXT PAGE REQUEST UPDATE")

# After a word such as PASSWORD, these words mean that the value is no credential. It describes one
# (PASSWORD_LENGTH), or is a whole file (PASSWORD_YAML).
_DESCRIPTORS = _words(
    """ACTION AGE ALG ALGORITHM ALIAS ARN ATTR ATTRIBUTE AUDIENCE AUTHENTICATION BACKEND BITS
    BODY CACHE CHECK CHECKSUM CLAIM CLASS CMD COLUMN COMMAND COMPLEXITY CONF CONFIG CONVERTER
    COUNT DAYS DESCRIPTION DESERIALIZER DIR DIRECTORY DISABLED DOMAIN DURATION ENABLE ENABLED
    ENCODER ENCRYPTION ENDPOINT ENGINE ENV EXPIRATION EXPIRE EXPIRES EXPIRY FIELD FILE FILENAME
    FILEPATH FILTER FLAG FORMAT HEADER HINT HOST HOURS HTML ID IDENTIFIER IMAGE INI
    INTERVAL IPS ISSUER JS KEYNAME LABEL LAST LEN LENGTH LIFESPAN LIFETIME LIMIT LOCATION LUA
    MANAGER MAX METHOD MIN MINUTES MODE MOUNT MS NAME NAMESPACE PARAM PARAMETER PATH PATTERN
    PERIOD PLUGIN POLICY PORT PREFIX PROMPT PROPERTIES PROVIDER PY QUERY REALM REF REFERENCE REGEX
    REGION REQUIRED RESET ROLE ROTATION SCOPE SCRIPT SECONDS SELECTOR SERIALIZER SH SIZE
    SOURCE STDIN STORAGE STORE STRATEGY SUFFIX TEMPLATE THUMBPRINT TIME TIMEOUT TOML TPL TTL TYPE
    URI URL USAGE USER USERNAME UUID VALIDITY VAR VERSION VOLUME XML YAML YML"""
)
# These descriptors can also say who owns the credential, like USER in DB_PASSWORD_APP_USER.
_OWNERS = _words(
    """BACKEND CACHE DOMAIN ENGINE ENV HOST MANAGER PLUGIN PROVIDER REGION ROLE SOURCE STORAGE STORE
    USER"""
)
# Directly before a keyword, these words make a credential less likely. So ENABLE_PASSWORD reads as
# a switch, but NO_REPLY_PASSWORD as a password.
_SWITCHES = _words("ALLOW ASK DISABLE EMPTY ENABLE NO RANDOM REQUIRE SKIP USE WITH")
_ACTIONS = _words("DELETE GET LIST PRINT REGENERATE REVOKE ROTATE")  # as in the permission getToken
_FORMS = _words("B BASE HASH HEADER HEX JSON PEM PLAIN STRING TEXT TXT VALUE")
_COUNTS = _words("MAX MIN NUM")  # as in MAX_TOKENS
_SECURE_MAP = r"(?i)(?:secure|sensitive)[_-]?(?:json[_-]?)?(?:data|settings|values|config)\Z"
_MAP_OF_CREDENTIALS = (
    r"(?i)(?:passwords|(?:api|access|auth)[_-]?(?:keys|tokens)|secret[_-]?(?:data|values|env))\Z"
)
_ID = r"(?i)(?:(?:key|client|cluster|@)[_.-]?id|(?<![a-z])(?:kid|uid|etag)|uuid)s?\W*(?:W/\W*)?\Z"
_NO_CREDENTIALS = (["OLDPWD"], ["GOOGLE", "APPLICATION", "CREDENTIALS"])


def words_of(name: str) -> list[str]:
    """Splits a name at punctuation, digits and changes of case, into upper-case words."""
    return [word.upper() for word in _WORD.findall(name)]


@lru_cache(maxsize=8192)
def hint_of(name: str) -> Hint:
    """Rates a name by its last keyword, such as PASSWORD or KEY, and the words around that."""
    if not _CUE.search(name.lower()):
        return Hint.NONE
    if holds_only_credentials(name):
        return Hint.POSSIBLE
    words = words_of(re.sub("(?i)(?:1|one)password", "", name[-200:]))
    if not words or words in _NO_CREDENTIALS:
        return Hint.NONE
    if words[0] in _COUNTS and words[-1].endswith(("NS", "YS")):
        return Hint.ABOUT
    if words[-2:] == ["SECRET", "ID"] and {"VAULT", "APPROLE"} & set(words):
        return Hint.SURE  # an AppRole's password
    if words[-3:] == ["INITIAL", "CLUSTER", "TOKEN"]:
        return Hint.FAINT  # the name of an etcd cluster
    if words[-2:] in _SURE_ENDINGS:
        return Hint.SURE
    for index in reversed(range(len(words))):
        before, after = words[index - 1] if index else "", words[index + 1 :]
        hint = _hint_of_word(words[index], before)
        if hint is None or (after and hint <= Hint.VAGUE):
            continue
        if _is_described(words[index], hint, after):
            return min(hint, Hint.ABOUT)
        is_an_action = words[:index] == [before] and before in _ACTIONS and not name.isupper()
        if is_an_action or before == "PER":
            return Hint.FAINT
        # TOKEN_PROD may hold a token, but most names with words after TOKEN or KEY do not.
        has_suffix = not _FORMS.issuperset(after) and not re.search("PASS|PW|SECRET", words[index])
        return min(hint, Hint.POSSIBLE) if has_suffix or before in _SWITCHES else hint
    return Hint.NONE


def strongest_hint_in(text: str) -> Hint:
    names = re.findall(r"[\w.-]+", text, re.ASCII) if _CUE.search(text.lower()) else ()
    return max(map(hint_of, set(names)), default=Hint.NONE)


@lru_cache(maxsize=8192)
def holds_only_credentials(parent: str) -> bool:
    """Whether every value in a map of this name is a credential, as in `secureJsonData`."""
    return bool(re.search(_SECURE_MAP, parent))


@lru_cache(maxsize=8192)
def lists_credentials(parent: str) -> bool:
    """Whether a map's name, such as `apiKeys`, suggests that its entries are credentials."""
    return bool(re.search(_MAP_OF_CREDENTIALS, parent))


def is_an_id(name: str) -> bool:
    """Whether a name, or a text that ends in a name, stands for a public id such as `client_id`."""
    return bool(re.search(_ID, name[-40:]))


def _is_described(word: str, hint: Hint, after: list[str]) -> bool:
    """Whether the words `after` a credential's `word` only describe it, as in TOKEN_TTL."""
    if after[-1:] == ["VALUE"]:
        return False
    descriptors = _DESCRIPTORS & {*after, *(each.removesuffix("S") for each in after)}
    may_name_an_owner = hint == Hint.SURE and (len(after) > 1 or "PASS" in word)
    return bool(descriptors - _OWNERS if may_name_an_owner else descriptors)


def _hint_of_word(word: str, before: str) -> Hint | None:
    """Rates one word of a name, given the word `before` it. Returns None if it is no keyword."""
    if word in _SHORT_WORDS:
        return Hint.LIKELY if word in ("PAT", "CREDS") or not before else Hint.SURE
    if word.endswith("PASS") and word not in _NO_PASSWORDS:
        return Hint.SURE
    is_plural, word = word.endswith("S"), word.removesuffix("S")
    if word.endswith(_PASSWORD_ENDINGS):
        return Hint.SURE
    if word.endswith("CREDENTIAL"):
        return Hint.LIKELY
    if word.endswith("TOKEN"):
        if (word.removesuffix("TOKEN") or before) in _HARMLESS_TOKENS:
            return Hint.POSSIBLE
        if is_plural and before:
            return Hint.LIKELY if before in _SURE_KEYS else Hint.POSSIBLE
        # A "client token" is often an idempotency key, but in Vault it is the login token.
        return Hint.LIKELY if before == "CLIENT" else Hint.SURE
    if word.endswith("SECRET"):
        qualifier = word.removesuffix("SECRET") or before
        if qualifier in _NAMES_OF_SECRETS:
            return Hint.FAINT
        return Hint.SURE if qualifier in _SURE_SECRETS else Hint.LIKELY
    if word.endswith("KEY"):
        return _hint_of_key(word.removesuffix("KEY"), before)
    return Hint.VAGUE if word in _VAGUE_WORDS else None


def _hint_of_key(stem: str, before: str) -> Hint | None:
    qualifier = stem or before
    if qualifier in _SURE_KEYS or stem.endswith(tuple(_SURE_KEYS)) or before.endswith("API"):
        return Hint.SURE
    if qualifier.endswith("PRIVATE"):
        return Hint.LIKELY  # the value is often only the path of the key's file
    if stem:
        return Hint.FAINT  # the word may only happen to end in KEY, like MONKEY
    if before in _HARMLESS_KEYS:
        return Hint.NONE
    if before in ("ROUTING", "USER"):
        return Hint.VAGUE
    return Hint.POSSIBLE if before else Hint.FAINT


@lru_cache(maxsize=8192)
def keys_of_its_header(key: str) -> tuple[str, ...]:
    """Given a key like `headerValue1`, returns the keys for that header's name: `headerName1` and
    `header1`. Returns () for any other key."""
    if not (word := re.search("(?<=[hH]eader|HEADER)([_.-]?)([vV]alue|VALUE)", key)):
        return ()
    name = {"value": "name", "Value": "Name", "VALUE": "NAME"}[word[2]]
    return key.replace(word[0], word[1] + name), key.replace(word[0], "")
