import io
import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.builders import config_map, secret
from harness.canaries import assert_no_canary
from harness.places import DATA
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.sources import read_manifests

BAD_SECRETS = DATA / "bad-secrets"
HEADER = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\n"
DB = HEADER + "stringData:\n  password: CANARYé\n"
DB_OBJECT = secret(stringData={"password": "CANARYé"})
DB_JSON = json.dumps(DB_OBJECT, indent="\t")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, warn=pytest.fail):
    Path("db.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_manifests(["db.yaml"], warn=warn)


def bodies(content):
    return [manifest.body for manifest in read(content)]


def refusal(content):
    with pytest.raises(InputError) as caught:
        read(content)
    assert_no_canary(str(caught.value), "the error")
    return str(caught.value)


@pytest.mark.parametrize("text", [DB, DB_JSON], ids=["yaml", "json"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_encodings_and_line_ends_give_the_same_object(text, newline, encoding, mark):
    assert bodies((mark + text.replace("\n", newline)).encode(encoding)) == [DB_OBJECT]


@pytest.mark.parametrize(
    "text",
    [
        f"---\n# Source: a.yaml\n---\n{DB}---\n\n--- # b\n{DB}---\n",
        f"---#a\n{DB}---#b\n{DB}",
        f"%YAML 1.2\n---\n{DB}...\n---\n{DB}...\n",
        f"\ufeff{DB}---\n\ufeff{DB}",
        f"\ufeff---\n{DB}\ufeff---\n{DB}",
        DB_JSON + DB_JSON,
        f"{DB_JSON}\nnull\n\ufeff{DB_JSON}\n",
        f"{DB_JSON}\n---\n{DB_JSON}",
        f"{json.dumps(DB_OBJECT)}\n---\n{DB}",
        f"{DB}--- {json.dumps(DB_OBJECT)}",
    ],
)
def test_every_document_of_a_stream_is_read(text):
    assert bodies(text) == [DB_OBJECT, DB_OBJECT]


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n---\n", "kind: List\nitems: []\n"])
def test_a_file_may_hold_no_object(text):
    assert bodies(text) == []


def test_a_last_line_of_4096_bytes_is_kept():
    assert bodies(HEADER + "a: " + "x" * 4093)[0]["a"] == "x" * 4093


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (DB + DB, "db.yaml:7:1: a second object starts here .* ---"),
        (DB.rstrip() + "---\n" + DB, "db.yaml:7:1: a second object starts here"),
        (
            "kind: List\nitems:\n- kind: A\n  metadata: {}\n  kind: B\n  metadata: {}\n",
            "db.yaml:5:3: a second object .* a dash",
        ),
        (DB + "...\n" + DB, "db.yaml:8:1: .*follows the end of a document"),
        (DB.encode("latin-1"), "db.yaml:6:19: invalid UTF-8"),
        (DB + "  a: é\x1bCANARY\n", "db.yaml:7:7: .*control character"),
        (DB + "  a: !CANARY rest\n", "db.yaml:7:6: .*YAML tag"),
        (DB + "  a: ! CANARY\n", "db.yaml:7:6: .*YAML tag"),
        (DB + "  a: !%C0%80CANARY\n", "db.yaml.*YAML tag"),
        (DB + "  a: &CANARY\n", "db.yaml:7:6: .*anchor"),
        (DB + "  a: !!int CANARY\n", "db.yaml:7:6: .*type that its tag names"),
        (DB + "  a: !!binary /w==\n", "db.yaml:7:6: .*UTF-8"),
        (DB + "\ta: CANARY\n", "db.yaml:7:1: .*tab"),
        (DB + " a: CANARY\n", "db.yaml:7:2: .*indentation"),
        (DB + "  a: CANARY: x\n", "db.yaml:7:12: .*colon"),
        (DB + "  a:CANARY\n  b: c\n", "db.yaml:7:3: .*no colon and space"),
        (DB + '  a: "C:\\CANARY"\n', "db.yaml:7:9: .*backslash"),
        (DB + "  a: @CANARY\n", "db.yaml:7:6: .*can't start with"),
        (DB + "  a: [CANARY\n", r"db.yaml:7:6: .*list that \["),
        (DB + "{{- if .Values.CANARY }}\n", "db.yaml:7:.*template"),
        (f"```yaml\n{DB}```\n", "db.yaml:1:1: .*Markdown"),
        (DB.replace(": ", ":\u00a0", 1), "db.yaml:2:5: .*non-breaking space"),
        (f"// CANARY\n{DB_JSON}", "db.yaml:.*remove the comment"),
        ('{"a": "b" // CANARY\n}', "db.yaml:1:11: .*JSON has no comments"),
        (DB + "<<<<<<< CANARY\n  a: b\n", "db.yaml:7:1: .*merge conflict"),
        (HEADER + "a: &x 1\n---\n" + HEADER + "a: *x\n", "db.yaml:11:4: .*no such anchor"),
        ('{"a": "CANARY"\n "b": 1}', "db.yaml:2:2: invalid JSON: a comma"),
        ('{"a": "CANARY', "db.yaml:1:7: invalid JSON: .*never closed"),
        ('{"a": "CANARY\\ud83d"}', "db.yaml:1: .*surrogate"),
        ('{"a": 1e999}', "db.yaml:1: a number is too large"),
        ('{"a": ' + "9" * 5000 + "}", "db.yaml:1: a number is too large"),
        ("CANARY\n", "db.yaml:1: this is text, not a Kubernetes object"),
        (f"[{DB_JSON}]", "db.yaml:1: this is a list, not .*`kind: List`"),
        (DB.replace("v1", "1"), "db.yaml:1: apiVersion is a number"),
        (DB.replace("  name: db", "- CANARY"), "db.yaml:3: metadata is a list"),
        (DB.replace("  name", "name"), "db.yaml:3: metadata.name is not set"),
        (DB.replace("db", "8675309"), "db.yaml:4: metadata.name is a number.*quotes"),
        (DB.replace("name", "generateName"), "db.yaml:4: generateName"),
        (DB.replace("db", ".."), "db.yaml:4: metadata.name may not"),
        (DB.replace("db", "a%2Fb"), "db.yaml:4: metadata.name may not"),
        (HEADER + "  namespace: a/b\n", "db.yaml:5: metadata.namespace may not"),
        (HEADER + "  namespace: no\n", "db.yaml:5: metadata.namespace is a boolean"),
        (HEADER + "  namespace: 0\n", "db.yaml:5: metadata.namespace is a number"),
        ("apiVersion: v1\nkind: List\nitem:\n- {}\n", "db.yaml:1: a List must hold"),
        ("apiVersion: v1\nkind: List\nitems: {a: b}\n", "db.yaml:3: a List must hold"),
        ("kind: List\nitems:\n- apiVersion: v1\n", "db.yaml:3: kind is not set"),
    ],
    ids=lambda value: ascii(value)[-40:],
)
def test_a_bad_file_is_refused_by_place_and_cause(content, expected):
    assert re.match(expected, refusal(content))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("yaml-alias", ":6:6: .*alias"),
        ("yaml-braces", ":6:7: .*template"),
        ("yaml-quote", ":6:6: .*never closed"),
        ("yaml-tag", ":6:6: .*tag"),
        ("no-kind", ":1: kind is not set"),
    ],
)
def test_a_mistyped_secret_is_refused_by_its_cause(name, expected):
    assert re.search(expected, refusal((BAD_SECRETS / f"{name}.yaml").read_text()))


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (DB + "  password: CANARY\n  password: last\n", [7, 8]),
        (DB + "kind: Secret\nstringData: {password: last}\n", [7, 8]),
        (DB_JSON.replace('"\n\t}\n}', '",\n"password": "last"}}'), [9]),
        (HEADER + "stringData:\n  <<: {password: a}\n  password: last\n", []),
    ],
)
def test_a_repeated_key_warns_by_line_and_the_last_wins(text, lines):
    warnings = []
    assert read(text, warnings.append)[0].body["stringData"] == {"password": "last"}
    assert warnings == [
        f"db.yaml:{line}: this key is already in its map; the last value wins" for line in lines
    ]


def test_lists_are_flattened_and_typed_lists_give_their_type():
    typed = {"apiVersion": "v1", "kind": "SecretList", "items": [{"metadata": {"name": "db"}}]}
    own = [config_map(items=[1]), config_map() | {"kind": "AllowList"}]
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": [typed, *own]})
    assert bodies(text) == [secret(), *own]


def test_aliases_give_separate_copies():
    (body,) = bodies(HEADER + "a: &x {b: [1]}\nc: *x\nd: {<<: *x}\n")
    body["a"]["b"].append(2)
    assert body["c"] == body["d"] == {"b": [1]}


def test_json_numbers_are_those_that_go_prints():
    numbers = "[1.0, -0.0, 1e20, 1e21, 0.5, 9223372036854775807, 18446744073709551615]"
    (body,) = bodies(DB_JSON[:-1] + f', "n": {numbers}}}')
    assert json.dumps(body["n"]) == (
        "[1, 0, 100000000000000000000, 1e+21, 0.5, 9223372036854775807, 18446744073709552000]"
    )


def test_where_gives_the_line_of_a_yaml_field_or_its_nearest_parent():
    listed = (
        "kind: List\nitems:\n- {apiVersion: v1, kind: A,\n   metadata: {name: a}, 010: [a,\n b]}"
    )
    first, second = read(f"# comment\n---\n{DB}---\n---\n{listed}")
    paths = [(), ("stringData", "password"), ("stringData", "absent", 1)]
    assert [first.where(path) for path in paths] == ["db.yaml:3", "db.yaml:8", "db.yaml:7"]
    paths = [(), ("8",), ("8", 1)]
    assert [second.where(path) for path in paths] == ["db.yaml:13", "db.yaml:14", "db.yaml:15"]


def test_where_gives_the_line_of_a_json_field():
    _, second = read(json.dumps(secret(a=['}"😀', -1.5e-9, None])) + "\n" + DB_JSON)
    assert (second.where(), second.where(("stringData", "password"))) == ("db.yaml:2", "db.yaml:9")


@pytest.mark.parametrize("start", [HEADER + "a: ", DB_JSON[:-1] + ', "a": '], ids=["yaml", "json"])
def test_nesting_is_taken_up_to_the_limit_and_no_further(start):
    def nested(depth):
        return start + "[" * (depth - 1) + "]" * (depth - 1) + "}" * start.startswith("{")

    assert read(nested(200))[0].where(("a", 0, 0)).startswith("db.yaml:")
    assert "limit of 200" in refusal(nested(201))
    assert "limit of 200" in refusal(nested(1_000_000))


def laughs(levels):
    lines = [f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 10)}]\n" for n in range(levels)]
    return HEADER + "l0: &l0 a\n" + "".join(lines)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: laughs(12), "1,000,000 nodes"),
        (lambda: "---\n".join([laughs(5)] * 1000), "1,000,000 nodes"),
        (lambda: f"a: &a {'x' * 2**20}\nb: [{'*a, ' * 300}]", "256 MiB"),
        (lambda: f"a: &a {'[' * 150}{']' * 150}\nb: {'[' * 150}*a{']' * 150}", "limit of 200"),
        (lambda: "- " * 1_000_000, "limit of 200"),
        (None, "256 MiB"),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_the_limits_hold_under_a_memory_cap(make, limit):
    if make:
        Path("big.yaml").write_text(make())
    program = f"""
import resource
resource.setrlimit(resource.RLIMIT_AS, (150 * 2**20,) * 2)
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.sources import read_manifests
try:
    read_manifests([{"big.yaml" if make else "/dev/zero"!r}], warn=print)
except InputError as error:
    print(error)
"""
    assert limit in subprocess.check_output([sys.executable, "-c", program], text=True)


def test_a_file_over_the_size_limit_is_refused():
    with open("big.yaml", "wb") as file:
        file.truncate(256 * 2**20 + 1)
    with pytest.raises(InputError, match="larger than the limit of 256 MiB"):
        read_manifests(["big.yaml"], warn=pytest.fail)


@pytest.mark.parametrize("seed", range(4))
def test_mangled_input_gives_only_our_errors_and_never_its_text(seed, monkeypatch):
    rng = random.Random(seed)
    extra = "CANARYk: &CANARYa {CANARYb: [1, 'CANARYc', 0.5]}\nz:\n  <<: *CANARYa\n  t: |\n    x\n"
    listed = json.dumps({"kind": "SecretList", "items": [DB_OBJECT]}, indent=1)
    pieces = [bytes([byte]) for byte in b"{}[]:,-?&*!|>'\"%@#\\\t\r\n .0\x00\xff\xc3"]
    pieces += [b"\n---\n", b"\n...\n", b"!!int ", b"<<: ", b"\\ud800", b"NaN", b": ", b"&a "]
    outcomes = set()
    for _ in range(2000):
        content = bytearray(rng.choice([DB + extra, DB_JSON + DB_JSON, listed]).encode())
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(content))
            content[at : at + rng.choice([0, 0, 1, 8])] = rng.choice(pieces)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        messages = []
        try:
            for manifest in read_manifests(["-"], warn=messages.append):
                json.dumps(manifest.body, allow_nan=False, ensure_ascii=False).encode()
                messages.append(manifest.where(("stringData", "password")))
            outcomes.add("read")
        except InputError as error:
            assert error.__cause__ is None
            assert error.__context__ is None or error.__suppress_context__
            messages.append(str(error))
            outcomes.add("refused")
        for message in messages:
            assert re.fullmatch(r"STDIN:\d+.*", message)
            assert_no_canary(message, "a message")
    assert outcomes == {"read", "refused"}
