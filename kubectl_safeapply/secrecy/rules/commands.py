"""Finds passwords by the syntax of known programs, as in `mysql -px` or `IDENTIFIED BY 'x'`."""

import re
from collections.abc import Iterator

from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
from kubectl_safeapply.secrecy.rules import extent
from kubectl_safeapply.secrecy.rules.hits import Hit, Span, TextRule, compiled, end_of_match
from kubectl_safeapply.secrecy.rules.names import CUES, Hint, hint_of
from kubectl_safeapply.secrecy.rules.references import end_of_substitution
from kubectl_safeapply.secrecy.rules.scripts import is_code
from kubectl_safeapply.secrecy.rules.values import is_credential, is_flag, is_harmless

_USER_AND_COLON = (
    r"""(?:-[a-zA-Z]{0,4}u ?|--user[ =]|--proxy-user[ =])(?P<quote>["']?)[^\s:"']{0,99}:"""
)
_END_OF_COMMAND = r"(?<![\\\r])\r?\n|&& |; | \|\|? |\Z"
_QUOTED_OPERATOR = r"""\s(?P<mark>["'])[^"'\n|;&]{0,200}[|;&][^"'\n]{0,200}(?P=mark)"""
_PIPED = (
    r"""\b(?:echo (?:-n )?|printf )(?P<word>"[^\n"]{1,200}"|'[^\n']{1,200}'|[^\s|]{1,200}) ?\|"""
    r"(?= ?(?:sudo )?(?P<with_user>chpasswd)|[^\n|]{1,200}--password-stdin)"
)
_REDIS_ACL = r"""(?imx) (?:\b|set)user\ \S{1,99}
    (?=[^\n]{0,999}\ o(?:n|ff)(?:\ ["'\\]?[>\#~+&]|\ (?:sanitize|all|reset)|["']?\r?$)) [^\n]*
"""
_IN_AN_ACL = r""" ["'\\]?(?:>|#(?=\w{64}|<))(\S+?)["']?(?!\S)"""
_HAPROXY_CONDITION = (
    r"\b(?:url_param|urlp|f?hdr|cook)(?:_\w{3})?\((?P<name>[\w-]{1,99})\) +"
    r"(?:-i +|-m \w{3} +|eq +)*(?=[^\s}-])"
)
# A variable's default, as in `process.env.PASSWORD || "x"` or `env("PASSWORD", default="x")`.
_FALLBACK = (
    r"""(?<![\w.])(?P<name>[\w.]{2,99})["')\]]{0,3},? """
    r"""(?:\|\||\?\?|or|\| ?default|default=) ?(?=["'])"""
)


def _program(names: str, before_password: str, example: str) -> TextRule:
    """Makes a rule for programs whose password follows the pattern `before_password`.

    `names` is a comma-separated string. `example` is a command line without the program.
    """
    listed = names.split(", ")
    # Put the lookbehind after the name, because a pattern that starts with a literal is faster.
    program = "|".join(rf"{name}(?<![\w.-]{name})(?=[ \t])" for name in listed)

    def find(text: str, _lowered: str) -> Iterator[Hit]:
        flag_or_end = rf"\s(?:{before_password})|(?P<end>{_END_OF_COMMAND})|{_QUOTED_OPERATOR}"
        position, flags = 0, compiled(flag_or_end)
        while name := compiled(program).search(text, position):
            position = name.end()
            while (flag := flags.search(text, position)) and flag["end"] is None:
                if flag["mark"]:
                    position = flag.end()
                    continue
                quote = flag.groupdict().get("quote")
                start, position = _word_at(text, flag.end(), quote)
                word = text[start:position]
                is_shell_code = start == flag.end() and (is_flag(word) or word.startswith("$("))
                is_shell_code |= "'" not in (quote, text[start - 1]) and is_code(text, "", start)
                if not is_harmless(word) and not is_shell_code:
                    yield "flag", start, position
            position = max(position, flag.start() if flag else 0)

    return TextRule(
        find,
        cues=[f"{name} " for name in listed],
        hides=[f"{name} {example}" for name in listed],
        shows=[f"{name} {re.sub('«.*»', '$PASSWORD', example)}" for name in listed],
    )


def _code(cues: str, before_password: str, example: str, *, is_a_list: bool = False) -> TextRule:
    """Makes a rule for SQL or other code in which a password follows `before_password`.

    `cues` is comma-separated. With `is_a_list`, several space-separated passwords may follow.
    """

    def find(text: str, _lowered: str) -> Iterator[Hit]:
        position = 0
        while match := compiled(before_password).search(text, position):
            start, position = _word_at(text, match.end())
            name = match.groupdict().get("name", "password")
            if is_a_list and start == match.end():
                position = end_of_match(r"(?: [^\s}#]+)*", text, position)
            if is_credential(name, text[start:position], hint_of(name), Hint.LIKELY):
                yield "pair", start, position

    return TextRule(find, cues.split(","), [example], [re.sub("«.*»", "${PASSWORD}", example)])


def _find_in_redis_acls(text: str, _lowered: str) -> Iterator[Hit]:
    """Finds the passwords (`>x`) and their hashes (`#x`) in Redis's `user` lines."""
    for line in compiled(_REDIS_ACL).finditer(text):
        for word in compiled(_IN_AN_ACL).finditer(text, *line.span()):
            if not is_harmless(word[1]):
                yield "pair", *word.span(1)


def _find_piped_passwords(text: str, _lowered: str) -> Iterator[Hit]:
    for match in compiled(_PIPED).finditer(text):
        start, end = match.span("word")
        if text[start] in "\"'":
            start, end = start + 1, end - 1
        if match["with_user"]:
            start = max(start, text.find(":", start, end) + 1)
        if not is_harmless(text[start:end]):
            yield "flag", start, end


def starts_of_passwords(line: str) -> list[int]:
    """Returns the offsets at which the rules in `PROGRAMS` find passwords in a command line."""
    rules = (rule for rule in PROGRAMS if " -" in line and any(map(line.__contains__, rule.cues)))
    return sorted(start for rule in rules for _, start, _ in rule.find(line, ""))


def find_recorded_patch(change_cause: str, *, is_secret: bool) -> Iterator[Hit]:
    """Finds a sensitive patch that `kubectl patch --record` left in the change-cause annotation."""
    flag = compiled(r"\s(?:--patch[= ]|-p[= ]?(?=['{\[]))").search(change_cause)
    patch = change_cause[flag.end() :].lower() if flag else ""
    # A JSON Patch addresses a variable by index, not by name, so any value under `/env/` counts.
    is_suspect = "value" in patch and ("/env/" in patch or compiled(CUES).search(patch))
    if flag and (is_suspect or (is_secret and "data" in patch) or patch.startswith(PLACEHOLDER)):
        # The patch is recorded without quotes, so it runs up to any trailing `--flag=value`s.
        flags = compiled(r"(?: --[a-z-]{1,40}=[\w./:-]{0,200}){1,20}\Z")
        later = flags.search(change_cause, max(flag.end(), len(change_cause) - 500))
        yield "change-cause", flag.end(), later.start() if later else len(change_cause)


def _word_at(text: str, start: int, open_quote: str | None = None) -> Span:
    """Returns the span of the shell word at `start`. `open_quote` is a quote opened before it."""
    if end := extent.placeholder_end(text, start) or end_of_substitution(text, start):
        return start, end
    if open_quote:
        return start, extent.end_of_quotes(text, start, open_quote)
    return extent.quoted_value(text, start) or (start, extent.end_of_word(text, start))


PROGRAMS = (
    _program("curl, etcdctl", _USER_AND_COLON, "-u app:«x»"),
    _program("mysql, mysqladmin, mysqldump, mariadb, mariadb-admin", r"-p(?=\S)", "-p«x» shop"),
    _program("7z, 7za, rar, unrar", r"-p(?=\S)", "a x.7z -p«x»"),
    _program("mongo, mongosh, mongodump, mongorestore, cqlsh, cypher-shell", "-p ", "-p «x»"),
    _program("docker login, podman login, registry login, az login", "-p ", "-u app -p «x»"),
    _program(
        "airflow users create, oc login, elasticsearch-users, influx, rabbitmqadmin",
        "-p ",
        "-p «x»",
    ),
    _program("ldapsearch, ldapadd, ldapmodify, ldapwhoami", "-w ", "-w «x»"),
    _program("redis-cli, valkey-cli", "-a |AUTH ", "-a «x» ping"),
    _program("mosquitto_pub, mosquitto_sub, sqlcmd, zip, unzip, ipmitool", "-P ", "-P «x»"),
    _program("vault login, vault operator unseal", r"(?<=(?:login|nseal) )(?![\w.]+=)", "«x»"),
    _program(
        "mc alias set, mc config host add",
        r"\S{0,9}(?:://|\$)\S{1,200} \S{1,99} ",
        "store $URL app «x»",
    ),
    _program("mc admin user add", r"(?<=add )\S{1,99} \S{1,99} ", "store app «x»"),
    _program("sshpass", "(?<=sshpass )-p ?", "-p «x» true"),
    _program("rabbitmqctl", r"(?:add_user|change_password) \S{1,99} ", "add_user app «x»"),
    _program("openssl", r"""-pass(?:in|out|word)? (?P<quote>["']?)pass:""", "-passin pass:«x»"),
    _program("slappasswd", "-s ", "-s «x»"),
    _program("openssl enc", "-k ", "-k «x»"),
    _program("smbclient, lftp", r"""-[uU] ?(?P<quote>["']?)[^\s%,]{1,99}[%,]""", "-u app,«x»"),
    _program("sqlplus, expdp, impdp", r"\w{1,64}/", "app/«x»"),
    _program("sentinel", r"auth-pass \S{1,99} ", "auth-pass main «x»"),
    _program(
        "create secret",
        r"""--from-literal[= ](?P<quote>["']?)[\w.-]{1,253}=""",
        "generic db --from-literal=dsn=«x»",
    ),
)
RULES = (
    *PROGRAMS,
    _code(
        "identified ",
        r"(?i)\bidentified (?:with \w{1,40} )?by (?=['\"\\]|(?-i:(?<=BY )))",
        "CREATE USER app IDENTIFIED BY '«x»';",
    ),
    _code("password(", r"\bPASSWORD\((?=['\"])", "SELECT PASSWORD('«x»');"),
    _code("auth", r"""\bauth(?: ?= ?)?\(["'][^"'\n]{1,99}["'], ?(?=["'])""", 'db.auth("a", "«x»")'),
    _code("loginmodule", r'\suser_[\w.-]{1,99}=(?=\\?")', 'PlainLoginModule user_app="«x»";'),
    TextRule(
        _find_in_redis_acls,
        cues=["user "],
        hides=["user app on >«x» >«y» +@all", "ACL SETUSER app #«" + "9f" * 32 + "» ~* on"],
        shows=["user app on >${PASSWORD} +@all", "echo user app >out.txt", "user app on # a note"],
    ),
    _code(
        "url_param,urlp,hdr,cook",
        _HAPROXY_CONDITION,
        "acl ok url_param(apiKey) -i «x y»",
        is_a_list=True,
    ),
    _code("||,??, or ,default", _FALLBACK, 'login(env.PASSWORD || "«x»")'),
    TextRule(
        _find_piped_passwords,
        cues=["-stdin", "chpasswd"],
        hides=["echo «x» | docker login --password-stdin", "echo 'root:«x y»' | chpasswd"],
        shows=['echo "$TOKEN" | docker login --password-stdin'],
    ),
)
