"""Scores the guesses on charts with planted passwords, custom resources and example manifests."""

import base64
import json
import random
import string
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from kubectl_safeapply.kube.paths import get_at
from kubectl_safeapply.kube.pointers import format_pointer
from kubectl_safeapply.secrecy.detect.findings import Findings

Object = dict[str, Any]

_WORDS = ("copper", "falcon", "meadow", "harbour", "violet", "thunder", "lantern", "willow")
# Each chart is scored again with its planted values replaced, so that no rule can lean on them.
SHAPES: dict[str, Callable[[str, random.Random], str]] = {
    "as planted": lambda planted, _: planted,
    "`copper-falcon-33`": lambda _, rng: "-".join(
        [*rng.sample(_WORDS, 2), str(rng.randint(10, 99))]
    ),
    "32 hex digits": lambda _, rng: rng.randbytes(16).hex(),
}
_PLAIN_PLACES = ("%s", "upstream = %s\n", "login app %s --quiet", "unpack a.7z -p%s", '["%s"]')
_FIELD_VALUE = "Zq8vLm2xKp4wY"


def masked(objects: list[Object]) -> list[Object]:
    done = subprocess.run(
        [Path(sys.executable).parent / "kubectl-safeapply", "mask", "-o", "json", "-f", "-"],
        input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}),
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=True,
    )
    return json.loads(done.stdout)["items"]


def steps_of(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def value_at(node: Any, pointer: str) -> Any:
    for step in steps_of(pointer):
        node = node[int(step)] if isinstance(node, list) else node[step]
    return node


def shows(text: str, password: str) -> bool:
    """Plain, or inside any word that is base64."""
    return password in text or any(password.encode() in each for each in _decoded_words(text))


def _decoded_words(text: str) -> Iterator[bytes]:
    for word in text.split():
        try:
            yield base64.b64decode(word, validate=True)
        except ValueError:
            continue


def with_shape(chart: Object, shape: str, rng: random.Random) -> Object:
    text = json.dumps(chart)
    for planted in chart["planted"]:
        if all(landing["form"] == "plain" for _, landing in landings_of(chart, [planted])):
            text = text.replace(planted["value"], SHAPES[shape](planted["value"], rng))
    return json.loads(text)


def landings_of(chart: Object, planted: list[Object]) -> Iterator[tuple[str, Object]]:
    """Those outside Secrets."""
    for each in planted:
        for landing in each["landings"]:
            if chart["objects"][landing["object"]]["kind"] != "Secret":
                yield each["value"], landing


def lines_of(obj: Object) -> list[str]:
    """Each line of a text inside the object is a line of its own."""
    bare = {**obj, "metadata": {**obj.get("metadata", {}), "creationTimestamp": None}}
    return (
        yaml.dump(bare, Dumper=yaml.CSafeDumper, width=2**30, default_style='"')
        .replace("\\n", "\n")
        .splitlines()
    )


def score_charts(charts: list[Object]) -> tuple[str, str]:
    everything = iter(masked([obj for chart in charts for obj in chart["objects"]]))
    hidden = landings = other_hidden = others = 0
    for chart in charts:
        after = [next(everything) for _ in chart["objects"]]
        passwords = [each["value"] for each in chart["planted"]]
        for password, landing in landings_of(chart, chart["planted"]):
            landings += 1
            hidden += not shows(
                str(value_at(after[landing["object"]], landing["pointer"])), password
            )
        for old, new in zip(chart["objects"], after, strict=True):
            if old["kind"] != "Secret":
                lines = [line for line in lines_of(old) if _is_other(line, passwords)]
                others += len(lines)
                other_hidden += (Counter(lines) - Counter(lines_of(new))).total()
    return share(hidden, landings), share(other_hidden, others, digits=3)


def _is_other(line: str, passwords: list[str]) -> bool:
    """A `checksum/` annotation is hidden on purpose."""
    text = line.replace('"', " ")
    return "checksum/" not in line and not any(shows(text, password) for password in passwords)


def score_fields(fields: list[Object]) -> tuple[str, str]:
    """The values are too short to be told by their shape, so only the field's path counts."""
    objects = []
    for number, field in enumerate(fields):
        node: Any = f"{_FIELD_VALUE}{number:03}"
        for step in reversed(steps_of(field["pointer"])):
            node = [node] if step == "*" else {step: node}
        version = f"{field['group']}/{field['version']}"
        objects.append(
            {"apiVersion": version, "kind": field["kind"], "metadata": {"name": "a"}} | node
        )
    outcomes: dict[bool, list[bool]] = {True: [], False: []}
    for field, obj in zip(fields, masked(objects), strict=True):
        outcomes[field["is_credential"]].append(_FIELD_VALUE not in json.dumps(obj))
    credentials, others = outcomes[True], outcomes[False]
    return share(sum(credentials), len(credentials)), share(sum(others), len(others))


def score_manifests(cases: list[Object]) -> tuple[str, str]:
    """Each object is searched alone. A credential counts as hidden only if all of it is."""
    hidden = credentials = right = wrong = 0
    for case in cases:
        obj, labelled = case["object"], case.get("credentials", [])
        hits = [
            (format_pointer(tuple(map(str, path))), start, end)
            for path, found in Findings(obj).sensitive.items()
            if found.detector != "checksum"
            for start, end in found.spans or [(0, len(str(get_at(obj, path))))]
        ]
        credentials += len(labelled)
        for pointer, start, end in labelled:
            hidden += any(at == pointer and a <= start and end <= b for at, a, b in hits)
        for hit in hits:
            is_right = _overlaps(hit, labelled)
            right += is_right
            wrong += not is_right and not _overlaps(hit, case.get("neither", []))
    return share(hidden, credentials), share(right, right + wrong)


def _overlaps(hit: tuple[str, int, int], spans: list[list[Any]]) -> bool:
    return any(at == hit[0] and start < hit[2] and hit[1] < end for at, start, end in spans)


def score_random_values(rng: random.Random) -> str:
    """One counts as hidden if no five of its characters show."""
    alphabet = string.ascii_letters + string.digits + "-_"
    values = ["".join(rng.choices(alphabet, k=rng.randint(24, 40))) for _ in range(2000)]
    objects = [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
        | {"data": {"UPSTREAM": _PLAIN_PLACES[number % len(_PLAIN_PLACES)] % value}}
        for number, value in enumerate(values)
    ]
    texts = (obj["data"]["UPSTREAM"] for obj in masked(objects))
    shown = sum(
        any(value[at : at + 5] in text for at in range(len(value) - 4))
        for value, text in zip(values, texts, strict=True)
    )
    return share(len(values) - shown, len(values))


def share(part: int, whole: int, digits: int = 1) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.{digits}%})"


def detection_table(folder: Path) -> str:
    charts = [json.loads(path.read_text()) for path in sorted(folder.glob("charts/*.json"))]
    rng, rows = random.Random(0), []
    for shape in SHAPES:
        found, others = score_charts([with_shape(chart, shape, rng) for chart in charts])
        rows.append((f"passwords outside Secrets, {shape}", found))
        if shape == "as planted":
            other_lines = ("other lines outside Secrets", others)
    credentials, look_alikes = score_fields(json.loads((folder / "crd-fields.json").read_text()))
    files = (json.loads(path.read_text()) for path in sorted(folder.glob("manifests/*.json")))
    in_manifests, right = score_manifests([case for file in files for case in file["cases"]])
    rows += [
        other_lines,
        ("custom resources' credential fields", credentials),
        ("fields that only look like one", look_alikes),
        ("credentials in hand-written manifests", in_manifests),
        ("hits in those that are right", right),
        ("random values under plain names and by position", score_random_values(rng)),
    ]
    return "\n".join(["| | hidden |", "|---|---|", *(f"| {what} | {n} |" for what, n in rows)])
