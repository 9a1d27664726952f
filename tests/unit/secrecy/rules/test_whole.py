"""No five characters of a password show, whatever made it and whatever it is written into."""

import base64
import json
import random
import shlex
import string
from urllib.parse import quote
from xml.sax.saxutils import escape, quoteattr

import pytest
import yaml

from harness.builders import config_map, deployment
from harness.finding import masked_of
from kubectl_safeapply.kube.paths import scalars

ALPHANUMERIC = string.ascii_letters + string.digits
WORDS = [
    "copper",
    "falcon",
    "meadow",
    "harbour",
    "violet",
    "thunder",
    "lantern",
    "willow",
    "Quartz",
]
GENERATORS = {
    "pwgen -s": lambda rng: "".join(rng.choices(ALPHANUMERIC, k=16)),
    "openssl rand -base64": lambda rng: base64.b64encode(rng.randbytes(16)).decode(),
    "token_urlsafe": lambda rng: base64.urlsafe_b64encode(rng.randbytes(18)).decode(),
    "openssl rand -hex": lambda rng: rng.randbytes(12).hex(),
    "any symbol": lambda rng: "".join(rng.choices(ALPHANUMERIC + string.punctuation * 2, k=20)),
    "passphrase": lambda rng: rng.choice(" -.").join(rng.sample(WORDS, 4)) + rng.choice(["", "!"]),
}


def in_shell(word):
    return "'" + word.replace("'", "'\\''") + "'"


def in_double_quotes(word):
    return '"' + "".join(f"\\{c}" if c in '"\\$`' else c for c in word) + '"'


def in_ado(word):
    return '"' + word.replace('"', '""') + '"' if set(word) & set(";'\"") else word


def in_odbc(word):
    return "{" + word.replace("}", "}}") + "}"


def in_libpq(word):
    return "'" + word.replace("\\", "\\\\").replace("'", "\\'") + "'"


def in_sql(word):
    return "'" + word.replace("'", "''") + "'"


def in_properties(word):
    return word.replace("\\", "\\\\")


def script(line):
    return f"#!/bin/sh\nset -e\n{line}\necho done\n"


FILES = {
    "YAML": lambda p: yaml.dump({"db": {"password": p, "user": "a"}}),
    "folded YAML": lambda p: yaml.dump({"db": {"password": p, "user": "a"}}, width=21),
    "flow YAML": lambda p: yaml.dump({"password": p, "user": "a"}, default_flow_style=True),
    "YAML's env": lambda p: yaml.dump({"env": [{"name": "DB_PASSWORD", "value": p}]}),
    "YAML's args": lambda p: yaml.dump({"args": ["--password", p]}, default_flow_style=None),
    "JSON": lambda p: json.dumps({"password": p, "user": "a"}),
    "JSON in JSON": lambda p: json.dumps({"conf": json.dumps({"token": p, "user": "a"})}),
    "JSON in a log": lambda p: "sent " + json.dumps({"password": p, "user": "a"}),
    "INI": lambda p: f"[db]\npassword = {p}\nuser = a\n",
    "TOML": lambda p: f"[db]\npassword = {json.dumps(p)}\nuser = 'a'\n",
    "dotenv": lambda p: f"MODE=a\nDB_PASSWORD={p}\nUSER=a\n",
    "properties": lambda p: f"db.password={in_properties(p)}\ndb.user=a\n",
    "continued": lambda p: f"db.password={in_properties(p[:3])}\\\n  {in_properties(p[3:])}\n",
    "XML": lambda p: f"<db><password>{escape(p)}</password></db>",
    "XML's attribute": lambda p: f"<db password={quoteattr(p)} user='a'/>",
    "XML's property": lambda p: f'<property name="password" value={quoteattr(p)}/>',
    "Python": lambda p: f"import db\ndb.connect(user='a', password={p!r})\n",
    "export": lambda p: script(f"export DB_PASSWORD={in_shell(p)}"),
    "in double quotes": lambda p: script(f"PGPASSWORD={in_double_quotes(p)} psql -h db"),
    "a flag": lambda p: script(f"app --password={in_shell(p)} --user a"),
    "a quoted flag": lambda p: script(shlex.join(["app", f"--password={p}", "--user=a"])),
    "a flag's word": lambda p: script(f"app --token {shlex.quote(p)} --user a"),
    "on the next line": lambda p: script(f"app --token \\\n  {shlex.quote(p)} --user a"),
    "curl": lambda p: script(f"curl -s -u {in_shell(f'app:{p}')} http://api"),
    "a header": lambda p: script(f"curl -H {in_shell(f'X-Api-Key: {p}')} http://api"),
    "mysql": lambda p: script(f"mysql -h db \\\n  -p{in_shell(p)} shop"),
    "a literal": lambda p: script(f"kubectl create secret --from-literal={in_shell(f'a={p}')}"),
    "a pipe": lambda p: script(f"echo {in_shell(p)} | docker login --password-stdin"),
    "SQL": lambda p: f"CREATE USER a WITH PASSWORD {in_sql(p)};",
    "ADO.NET": lambda p: f"Server=db;Password={in_ado(p)};Encrypt=true",
    "ODBC": lambda p: f"Driver=a;PWD={in_odbc(p)};UID=a",
    "libpq": lambda p: f"host=db password={in_libpq(p)} sslmode=require",
    "a URL": lambda p: f"url = postgres://app:{quote(p, safe='')}@db/shop\n",
    "a bare URL": lambda p: f"postgres://app:{p}@db/shop",
    "a query": lambda p: f"https://api.example.com/v1?token={quote(p, safe='')}&page=2",
    "Go's MySQL": lambda p: f"app:{p}@tcp(db:3306)/shop",
}  # fmt: skip
PLACES = {
    **{name: lambda p, file=file: config_map(data={"a": file(p)}) for name, file in FILES.items()},
    "env": lambda p: deployment(env={"DB_PASSWORD": p}),
    "one argument": lambda p: deployment(container={"args": [f"--password={p}"]}),
    "two arguments": lambda p: deployment(container={"args": ["--password", p, "-v"]}),
}  # fmt: skip


def shown_pieces(place, password):
    def text_of(obj):
        return "\n".join(str(value) for _, value in scalars(obj))

    shown, anyway = text_of(masked_of(place(password))), text_of(place("")) + "<redacted>"
    pieces = (password[at : at + 5] for at in range(len(password) - 4))
    return [piece for piece in pieces if piece in shown and piece not in anyway]


@pytest.mark.parametrize("place", PLACES)
def test_no_five_characters_of_a_generated_password_show(place):
    rng = random.Random(place)
    for password in (make(rng) for make in GENERATORS.values() for _ in range(100)):
        assert not shown_pieces(PLACES[place], password), password


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "password",
    [
        ">Zq8vLm2xKp",
        "-TeUufHMGPuaIxQNBJhG54w5",
        "9/xZq8vLm2",
        "[{xZq8vLm2",
        "ac(xq8vLm$y2Kp)",
        "it's Zq8vLm2x",
        "Zq),8vLm2xKp",
        "two lantern words",
    ],
)
def test_no_five_characters_of_a_password_that_looks_like_syntax_show(place, password):
    assert not shown_pieces(PLACES[place], password)
