"""Passwords on the command lines of common programs, under flags whose names tell nothing."""

from collections.abc import Iterator

from kubectl_safeapply.secrecy.finding.detectors import Detector
from kubectl_safeapply.secrecy.finding.guesses import extent
from kubectl_safeapply.secrecy.finding.guesses.names import CUES
from kubectl_safeapply.secrecy.finding.guesses.patterns import compiled
from kubectl_safeapply.secrecy.finding.guesses.values import is_harmless
from kubectl_safeapply.secrecy.records.record import PLACEHOLDER

_USER_AND_PASSWORD = (
    r"""(?:-[a-zA-Z]{0,4}u ?|--user[ =]|--proxy-user[ =])(?P<quote>["']?)[^\s:"']{0,99}:"""
)
_MYSQL = r"-p(?=\S)"
# By program, what stands just before the password.
FLAGS = {
    **dict.fromkeys(["curl", "etcdctl"], _USER_AND_PASSWORD),
    **dict.fromkeys(["mysql", "mysqladmin", "mysqldump", "mariadb", "mariadb-admin"], _MYSQL),
    **dict.fromkeys(["mongo", "mongosh", "mongodump", "mongorestore", "cqlsh"], "-p "),
    **dict.fromkeys(["docker login", "podman login", "registry login", "cypher-shell"], "-p "),
    **dict.fromkeys(["ldapsearch", "ldapadd", "ldapmodify", "ldapwhoami"], "-w "),
    **dict.fromkeys(["airflow", "az login", "elasticsearch-users", "influx"], "-p "),
    **dict.fromkeys(["redis-cli", "valkey-cli"], "-a |AUTH "),
    **dict.fromkeys(["vault login", "vault operator unseal"], r"(?<=(?:login|nseal) )(?![\w.]+=)"),
    **dict.fromkeys(
        ["mc alias set", "mc config host add"], r"\S{0,9}(?:://|\$)\S{1,200} \S{1,99} "
    ),
    **dict.fromkeys(["mosquitto_pub", "mosquitto_sub", "sqlcmd"], "-P "),
    "sshpass": "-p ?",
    "rabbitmqctl": r"(?:add_user|change_password) \S{1,99} ",
    "rabbitmqadmin": "-p ",
    "mc admin user add": r"(?<=add )\S{1,99} \S{1,99} ",
    "openssl": r"-pass(?:in|out|word)? pass:",
    "sentinel": r"auth-pass \S{1,99} ",
    "create secret": r"""--from-literal[= ](?P<quote>["']?)[\w.-]{1,253}=""",
}
_PROGRAM = rf"(?<![\w.-])({'|'.join(FLAGS)})(?=[ \t])"
_END_OF_COMMAND = rf"(?<![\\\r])\r?\n|&&| \| |{_PROGRAM}|\Z"
# By a cue in lower case, what stands just before a password in SQL and other code.
BEFORE_A_PASSWORD = {
    "identified ": r"(?i)\bidentified (?:with \w{1,40} )?by (?=['\"\\]|(?-i:(?<=BY )))",
    "password(": r"\bPASSWORD\((?=['\"])",
    "auth": r"""\bauth(?: ?= ?)?\(["'][^"'\n]{1,99}["'], ?(?=["'])""",
    "loginmodule": r'\suser_[\w.-]{1,99}=(?=\\?")',  # Kafka's JAAS
    "user ": r"(?m)^user \S{1,99} on (?:[^\s>]{1,99} ){0,9}>",  # Redis's ACL
}
_PIPED = (
    r"""\becho (?:-n )?["']?(?:[\w-]{1,32}:)?([^\s"'|]{1,200})["']? ?\|"""
    r"(?= ?chpasswd|[^\n|]{1,200}--password-stdin)"
)


def find_program_flags(text: str, _lowered: str) -> Iterator[tuple[Detector, int, int]]:
    position = 0
    while program := compiled(_PROGRAM).search(text, position):
        position, before_password = program.end(), compiled(rf"\s(?:{FLAGS[program[1]]})")
        ending = compiled(_END_OF_COMMAND).search(text, position)
        while ending and (flag := before_password.search(text, position, ending.start())):
            start, position = _word_at(text, flag.end(), flag.groupdict().get("quote"))
            if not is_harmless(text[start:position]) and not text.startswith(("-", "$("), start):
                yield "flag", start, position


def find_in_code(text: str, lowered: str) -> Iterator[tuple[Detector, int, int]]:
    for pattern in (pattern for cue, pattern in BEFORE_A_PASSWORD.items() if cue in lowered):
        position = 0
        while match := compiled(pattern).search(text, position):
            start, position = _word_at(text, match.end(), None)
            if not is_harmless(text[start:position]):
                yield "pair", start, position


def find_piped_passwords(text: str, _lowered: str) -> Iterator[tuple[Detector, int, int]]:
    for match in compiled(_PIPED).finditer(text):
        if not is_harmless(match[1]):
            yield "flag", *match.span(1)


def find_recorded_patch(
    change_cause: str, *, is_secret: bool
) -> Iterator[tuple[Detector, int, int]]:
    """`kubectl patch --record` writes its flags with no quotes, and a patch may hold anything."""
    flag = compiled(r"\s(?:--patch[= ]|-p[= ]?(?=['{\[]))").search(change_cause)
    patch = change_cause[flag.end() :].lower() if flag else ""
    # A JSON Patch names a field by its path, or a variable by its position alone.
    sets_one = "value" in patch and ("/env/" in patch or compiled(CUES).search(patch))
    if flag and (sets_one or (is_secret and "data" in patch) or patch.startswith(PLACEHOLDER)):
        flags = compiled(r"(?: --[a-z-]{1,40}=[\w./:-]{0,200}){1,20}\Z")
        later = flags.search(change_cause, max(flag.end(), len(change_cause) - 500))
        yield "change-cause", flag.end(), later.start() if later else len(change_cause)


def _word_at(text: str, start: int, open_quote: str | None) -> tuple[int, int]:
    if end := extent.placeholder_end(text, start):
        return start, end
    if open_quote:
        return start, extent.end_of_quotes(text, start, open_quote)
    return extent.quoted_value(text, start) or (start, extent.end_of_word(text, start))
