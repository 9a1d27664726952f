"""Passwords on the command lines of common programs, under flags whose names tell nothing."""

from collections.abc import Iterator

from kubectl_safeapply.secrecy.found import Rule
from kubectl_safeapply.secrecy.guesses import extent
from kubectl_safeapply.secrecy.guesses.patterns import compiled
from kubectl_safeapply.secrecy.guesses.values import is_harmless

_USER_AND_PASSWORD = r"""(?:-u ?|--user[ =]|--proxy-user[ =])(?P<quote>["']?)[^\s:"']{0,99}:"""
_MYSQL = r"-p(?=\S)"
# By program, what stands just before the password.
FLAGS = {
    **dict.fromkeys(["curl", "etcdctl"], _USER_AND_PASSWORD),
    **dict.fromkeys(["mysql", "mysqladmin", "mysqldump", "mariadb", "mariadb-admin"], _MYSQL),
    **dict.fromkeys(["mongo", "mongosh", "mongodump", "mongorestore", "cqlsh"], "-p "),
    **dict.fromkeys(["docker login", "podman login", "registry login", "cypher-shell"], "-p "),
    **dict.fromkeys(["ldapsearch", "ldapadd", "ldapmodify", "ldapwhoami"], "-w "),
    **dict.fromkeys(["redis-cli", "valkey-cli"], "-a "),
    **dict.fromkeys(["mosquitto_pub", "mosquitto_sub", "sqlcmd"], "-P "),
    "sshpass": "-p ?",
    "rabbitmqctl": r"(?:add_user|change_password) \S{1,99} ",
    "mc alias set": r"https?://\S{1,200} \S{1,99} ",
    "create secret": r"""--from-literal[= ](?P<quote>["']?)[\w.-]{1,253}=""",
}
_PROGRAM = rf"(?<![\w.-])({'|'.join(FLAGS)})(?=[ \t])"
_END_OF_COMMAND = rf"(?<![\\\r])\r?\n|&&| \| |{_PROGRAM}|\Z"
_SQL = r"(?i)\bidentified (?:with \w{1,40} )?by "


def find_program_flags(text: str, _lowered: str) -> Iterator[tuple[Rule, int, int]]:
    position = 0
    while program := compiled(_PROGRAM).search(text, position):
        position, before_password = program.end(), compiled(rf"\s(?:{FLAGS[program[1]]})")
        ending = compiled(_END_OF_COMMAND).search(text, position)
        while ending and (flag := before_password.search(text, position, ending.start())):
            start, position = _word_at(text, flag.end(), flag.groupdict().get("quote"))
            if not is_harmless(text[start:position]) and not text.startswith("-", start):
                yield "flag", start, position


def find_sql_passwords(text: str, _lowered: str) -> Iterator[tuple[Rule, int, int]]:
    """`PASSWORD 'x'` is a pair like any other."""
    position = 0
    while match := compiled(_SQL).search(text, position):
        start, position = extent.quoted_value(text, match.end()) or (match.end(), match.end())
        if not is_harmless(text[start:position]):
            yield "pair", start, position


def find_recorded_patch(change_cause: str) -> Iterator[tuple[Rule, int, int]]:
    """`kubectl patch --record` writes its flags with no quotes, and a patch may hold anything."""
    flag = compiled(r"\s(?:--patch[= ]|-p[= ]?(?=['{\[]))").search(change_cause)
    if flag and compiled(r"(?i)data|<redacted>").search(change_cause, flag.end()):
        flags = compiled(r"(?: --[a-z-]{1,40}=[\w./:-]{0,200}){1,20}\Z")
        later = flags.search(change_cause, max(flag.end(), len(change_cause) - 500))
        yield "change-cause", flag.end(), later.start() if later else len(change_cause)


def _word_at(text: str, start: int, open_quote: str | None) -> tuple[int, int]:
    if end := extent.placeholder_end(text, start):
        return start, end
    if open_quote:
        return start, extent.end_of_quotes(text, start, open_quote)
    return extent.quoted_value(text, start) or (start, extent.end_of_word(text, start))
