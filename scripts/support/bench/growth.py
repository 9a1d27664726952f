"""How the plugin's time grows with the number of objects, and with the size of an input."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from support.bench.inputs import SECRET, write_input
from support.bench.shell import OURS, Run, Shell, new_cluster, timed

_RUNS = 3


def with_objects(plugins: Path, count: int) -> str:
    """Ten times the objects, and an audit of twenty times as many Secrets. One run of each."""
    lines = ["| objects | all created | no change | all updated |", "|---|---|---|---|"]
    with new_cluster(plugins) as shell:
        for size in (count, 10 * count):
            first, second = (write_input(shell.folder, size, revision) for revision in (0, 1))
            apply = partial(shell.apply, OURS, "-n", shell.namespace(), "-f")
            steps = ((first, "created"), (first, "unchanged"), (second, "configured"))
            runs = [apply(path, outcome=outcome) for path, outcome in steps]
            cells = [f"{run.seconds:.2f} s, {run.megabytes:.0f} MB" for run in runs]
            lines.append(f"| {size:,} | {' | '.join(cells)} |")
    with new_cluster(plugins) as shell:
        shell.run(*OURS, "-f", write_input(shell.folder, 20 * count, mix=(SECRET,)))
        audit = shell.run(*OURS, "audit", "-A")
    summary = f"{audit.seconds:.1f} s, {audit.megabytes:.0f} MB"
    return "\n".join([*lines, f"\n`audit -A` over {20 * count:,} Secrets: {summary}"])


def with_size(plugins: Path) -> str:
    lines = ["| input | N | time | at 10 N | factor |", "|---|---|---|---|---|"]
    with new_cluster(plugins) as shell:
        for workload, (size, prepare) in _LARGE_OBJECTS.items():
            small, large = (
                timed(prepare(_Place(shell), each), most_runs=_RUNS)[0].seconds
                for each in (size, 10 * size)
            )
            cells = [
                workload,
                f"{size:,}",
                f"{small:.2f} s",
                f"{large:.2f} s",
                f"{large / small:.1f}",
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


class _Place:
    """A namespace of its own."""

    def __init__(self, shell: Shell) -> None:
        self.shell = shell
        self._namespace = shell.namespace()

    def run(self, *args: str, obj: dict | None = None, code: int = 0) -> Run:
        path = self.shell.folder / "large.json"
        path.write_text(json.dumps(obj))
        files = ["-f", path] if obj else []
        return self.shell.run(*OURS, *args, *files, "-n", self._namespace, code=code)


def _object(kind: str, annotations: dict | None = None, **fields: object) -> dict:
    meta = {"name": "large", "annotations": annotations or {}}
    return {"apiVersion": "v1", "kind": kind, "metadata": meta, **fields}


def _deployment(**container: object) -> dict:
    labels = {"app": "large"}
    pod = {"containers": [{"name": "app", "image": "app:1", **container}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return _object("Deployment", spec=spec) | {"apiVersion": "apps/v1"}


def _with_variables(count: int) -> dict:
    return _deployment(env=[{"name": f"A{at}_TOKEN", "value": f"x{at}y"} for at in range(count)])


def _scattered_changes(place: _Place, count: int) -> Callable[[], Run]:
    def text(change: str) -> dict:
        lines = (f"line {at % 500}{change if at % 7 == 0 else ''}\n" for at in range(count))
        return _object("ConfigMap", data={"text": "".join(lines)})

    place.run(obj=text(""))
    return partial(place.run, "diff", obj=text("0"), code=1)


def _many_keys(place: _Place, count: int) -> Callable[[], Run]:
    place.run(obj=_object("Secret", stringData={f"k{at}": f"x{at}y" for at in range(count)}))
    return partial(place.run, "drift", "secret/large")


def _many_pointers(place: _Place, count: int) -> Callable[[], Run]:
    data = {f"k{at}": f"x{at}y" for at in range(count)}
    pointers = {"kubectl-safeapply/sensitive": ",".join(f"/data/{key}" for key in data)}
    return lambda: _Place(place.shell).run(obj=_object("ConfigMap", pointers, data=data))


def _long_quantity(place: _Place, count: int) -> Callable[[], Run]:
    limits = {"cpu": "1" * count + "x"}
    return partial(place.run, obj=_deployment(resources={"limits": limits}), code=1)


def _first_server_side(place: _Place, count: int) -> Callable[[], Run]:
    def run() -> Run:
        fresh = _Place(place.shell)
        fresh.run(obj=_with_variables(count))
        return fresh.run("--server-side", obj=_with_variables(count))

    return run


def _drift_of_variables(place: _Place, count: int) -> Callable[[], Run]:
    place.run(obj=_with_variables(count))
    return partial(place.run, "drift", "deployment/large")


def _first_move(place: _Place, count: int) -> Callable[[], Run]:
    items = []
    for name in (f"app{at}" for at in range(count)):
        reader = _deployment(envFrom=[{"configMapRef": {"name": name}}])
        settings = _object("ConfigMap", data={"DB_PASSWORD": f"x7-{name}-y"})
        items += (each | {"metadata": {"name": name}} for each in (settings, reader))
    objects = {"apiVersion": "v1", "kind": "List", "items": items}
    place.run(obj=objects)
    # A dry run, so that each run is a first move.
    return partial(place.run, "--move-to-secrets=strict", "--dry-run=server", obj=objects)


_LARGE_OBJECTS = {
    "`diff` of N lines with scattered changes": (2000, _scattered_changes),
    "`drift` of a Secret with N keys": (500, _many_keys),
    "apply with N sensitive pointers": (200, _many_pointers),
    "refusing a quantity of N digits": (600, _long_quantity),
    "first `--server-side` apply with N variables": (300, _first_server_side),
    "`drift` with N variables": (300, _drift_of_variables),
    "dry run of a first move of N ConfigMaps and their readers": (25, _first_move),
}
