"""`mask --text`. Each row has what must be hidden between « and »."""

import re

import pytest

from kubectl_safeapply.secrecy.mask.texts import mask_texts
from kubectl_safeapply.secrecy.rules.guesser import BUILT_IN

R, P = "<redacted>", "copper-falcon-33"
PREFIXES = [
    *("", "+", "- ", "> ", "2026-01-05T10:00:00.123Z ", "[pod/web/app] ", "web-1  | "),
    *("[pod/web/app] 2026-01-05 10:00:00,123 INFO ", "I0105 10:00:00.1  1 main.go:7] "),
    "2026-01-05T10:00:00Z stdout F ",
]
# These are known only by being on several lines. `#` is the line's number.
REPEATED = ["INFO config ", "web-5d8 app ", "May  1 10:00:0# host app[12]: ", "a.yaml-#-", "   #\t"]


def masked(*texts, warn=pytest.fail):
    return mask_texts([(f"{at}.log", text) for at, text in enumerate(texts)], BUILT_IN, warn)


def check(row):
    assert masked(re.sub("[«»]", "", row)) == re.sub("«[^»]*»", R, row)


@pytest.mark.parametrize("prefix", PREFIXES + REPEATED)
@pytest.mark.parametrize(
    "row",
    [
        "DB_PASSWORD: «s3cr3t!Pw»\nMODE: fast\n",
        "password: «two plain words»\nuser: a\n",
        "requirepass «swordfish»\nport 1\n",
        "env:\n  - name: DB_PASSWORD\n    value: «x1»\n  - name: MODE\n    value: fast\n",
        "password: |\n  «x1»\nuser: a\n",
        "kind: Secret\ndata:\n  a: «eDE=»\ntype: Opaque\n",
        "cannot get token: connection refused\n",
    ],
)
def test_a_prefix_on_each_line_changes_nothing(prefix, row):
    lines = enumerate(row.splitlines(keepends=True))
    check("".join(prefix.replace("#", str(number)) + line for number, line in lines))


@pytest.mark.parametrize(
    "row",
    [
        "INFO config DB_PASSWORD: «s3cr3t!Pw»\nweb[12]: password: «swordfish»\n",
        'level=info msg="loaded api.token: «two words»" took=1s\n',
        "INFO config requirepass «s3cr3tPw9»",
        "INFO config password: «swordfish user: app»",
        "@@ -1 +1 @@\n - name: DB_PASSWORD\n-  value: «x1»\n+  value: «x2»\n",
        "Data\n====\nDB_PASSWORD:\n----\n«x1»\n\nMODE:\n----\na\n",
        "    Args:\n      --password\n      «x1»\n    Environment:\n      API_TOKEN:  «x2»\n",
        "      DB_PASSWORD:  <set to the key 'a' in secret 'db'>  Optional: false\n",
    ],
)
def test_logs_diffs_and_descriptions(row):
    check(row)


def test_a_long_log_is_masked_line_by_line_with_its_copies_and_without_its_colours():
    lines = "".join(f"{n} token=t{n * 7919:012}x\n" for n in range(7000))
    result = masked(lines, f"\x1b[36mpassword\x1b[0m={P}\nsent {P}\n")
    assert result.splitlines()[-3:] == [f"6999 token={R}", f"password={R}", f"sent {R}"]


def test_a_long_line_loses_only_its_credentials():
    check("".join(f'{{"n": {n}, "token": "«t{n * 7919:012}x»"}}, ' for n in range(5000)))


def test_what_cannot_be_searched_is_hidden_with_a_word_of_why():
    warnings = []
    assert masked("token: ''\na: " + "[" * 300, warn=warnings.append) == R
    assert len(warnings) == 1 and warnings[0].startswith("0.log:1: ")


@pytest.mark.parametrize("mark", ["", "+"])
@pytest.mark.parametrize(
    "lines",
    [
        [r"    a\",\n\t\"db_password\":", rf"    \"{P}\",\n\t\"z\":"],
        [r"    a b \npassword", rf"    = {P}\nc d"],
        [r"    a b \nrun --password", rf"    {P} -v\nc d"],
        [r"    a b \nlog level", rf"    is \nmysql -u root -p{P} db\nc d"],
        [r"    a b \nlog level", rf"    is \npassword: |\n  {P}\nc: d"],
        ["    a b \\nrequirepass\\", rf"    \ {P}\nc d"],
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_quoted_file_may_be_folded_between_a_name_and_its_value(mark, lines, end):
    shown = masked("".join(f"{mark}{line}{end}" for line in lines))
    assert P not in shown and shown.startswith(mark + lines[0])


def test_a_large_quoted_file_is_not_cut_apart():
    filler = "".join(f"- name: host{number}\\n  value: {'x' * 90}\\n" for number in range(1300))
    check(f'data:\n  env.yaml: "{filler}- name: DB_PASSWORD\\n  value: «{P}»\\n"\n')
