"""Times whole runs of the plugin and of kubectl, in turns, on one throwaway cluster."""

import argparse
import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from support.bench.detection import detection_table
from support.bench.inputs import SECRET, write_input
from support.bench.policy import policy_table
from support.bench.report import Row, chart, table
from support.cluster.control_plane import (
    ControlPlane,
    control_plane,
    end_cleanly_on_sigterm,
    environment,
)
from support.cluster.relay import delaying_relay

OURS, CLIENT_SIDE, SERVER_SIDE = ("safeapply",), ("apply",), ("apply", "--server-side")
NETWORKS = {"loopback": 0, "30 ms": 0.03}  # the round trip that each adds
MOST_RUNS, SECONDS_FOR_REPEATS = 31, 12.0

Verb = tuple[str, ...]


class Run(NamedTuple):
    seconds: float
    megabytes: float


class Shell:
    """kubectl, with a home and so with caches of its own."""

    names = (f"bench-{number}" for number in itertools.count())

    def __init__(self, plane: ControlPlane, url: str = "") -> None:
        self.folder = Path(tempfile.mkdtemp(dir=plane.folder))
        kubeconfig = plane.write_kubeconfig(self.folder / "kubeconfig", url=url)
        self.env = environment(self.folder, kubeconfig)

    def run(self, *args: object, every_line_ends: str = "") -> Run:
        """A run that fails, or that did other work than it should, ends the benchmark."""
        with tempfile.TemporaryFile("w+") as output:
            started = time.perf_counter()
            process = subprocess.Popen(["kubectl", *map(str, args)], env=self.env, stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            if process.returncode or not all(
                line.strip().endswith(every_line_ends) for line in output
            ):
                raise SystemExit(f"kubectl {' '.join(map(str, args))} did not do what it should")
        return Run(seconds, usage.ru_maxrss / 1024)

    def apply(self, verb: Verb, *args: object, outcome: str) -> Run:
        ending = "serverside-applied" if verb == SERVER_SIDE else outcome
        return self.run(*verb, *args, every_line_ends=ending)

    def namespace(self) -> str:
        name = next(self.names)
        self.run("create", "namespace", name)
        return name


@contextlib.contextmanager
def reached(plane: ControlPlane, network: str) -> Iterator[Shell]:
    if not NETWORKS[network]:
        yield Shell(plane)
        return
    with delaying_relay(plane.port, NETWORKS[network]) as port:
        yield Shell(plane, f"https://127.0.0.1:{port}")


def named(verb: Verb) -> str:
    return " ".join(("kubectl", *verb))


def medians(*contenders: Callable[[], Run], most_runs: int = MOST_RUNS) -> list[float]:
    """They take turns, each until it has had its runs or its time."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(most_runs):
        for run, taken in zip(contenders, times, strict=True):
            if sum(taken) < SECONDS_FOR_REPEATS:
                taken.append(run().seconds)
    return [statistics.median(taken) for taken in times]


class Bench:
    def __init__(self, near: Shell, timed: Shell, network: str, most_runs: int) -> None:
        self.near, self.timed, self.network, self.most_runs = near, timed, network, most_runs
        self.rows: list[Row] = []
        for verb, revision in itertools.product((OURS, CLIENT_SIDE), (0, 1)):
            timed.run(*verb, "-f", write_input(timed.folder, 5, revision))  # fills the caches

    def compare(
        self, workload: str, make: Callable[[Verb], Callable[[], Run]], *rivals: Verb
    ) -> None:
        ours, *theirs = medians(*map(make, (OURS, *rivals)), most_runs=self.most_runs)
        for rival, seconds in zip(rivals, theirs, strict=True):
            self.rows.append(Row(workload, named(rival), self.network, seconds, ours))
            print(f"measured: {workload}, {self.network}, {named(rival)}", file=sys.stderr)

    def installed(self, verb: Verb, path: Path) -> str:
        namespace = self.near.namespace()
        self.near.apply(verb, "-n", namespace, "-f", path, outcome="created")
        return namespace

    def unchanged(self, path: Path) -> Callable[[Verb], Callable[[], Run]]:
        def make(verb: Verb) -> Callable[[], Run]:
            args = ["-n", self.installed(verb, path), "-f", path]
            # kubectl calls a Secret with stringData configured every time.
            outcome = "unchanged" if verb == OURS else ""
            return lambda: self.timed.apply(verb, *args, outcome=outcome)

        return make

    def generated(self, count: int) -> None:
        paths = [write_input(self.near.folder, count, revision) for revision in (0, 1)]

        def creating(verb: Verb) -> Callable[[], Run]:
            return lambda: self.timed.apply(
                verb, "-n", self.near.namespace(), "-f", paths[0], outcome="created"
            )

        def updating(verb: Verb) -> Callable[[], Run]:
            namespace, turns = self.installed(verb, paths[0]), itertools.cycle(reversed(paths))
            return lambda: self.timed.apply(
                verb, "-n", namespace, "-f", next(turns), outcome="configured"
            )

        self.compare(
            f"{count:,} objects, no change", self.unchanged(paths[0]), CLIENT_SIDE, SERVER_SIDE
        )
        self.compare(f"{count:,} objects, all created", creating, SERVER_SIDE)
        self.compare(f"{count:,} objects, all updated", updating, SERVER_SIDE)

    def one_secret(self) -> None:
        path = write_input(self.near.folder, 1)
        self.compare("one unchanged Secret", self.unchanged(path), CLIENT_SIDE)


def kube_prometheus(folder: Path) -> list[Row]:
    """Its cluster-wide objects can have only one applier, so each program gets a cluster."""
    rows = []
    with control_plane(audit=False) as ours, control_plane(audit=False) as theirs:
        Shell(theirs).run(*SERVER_SIDE, "-f", folder / "setup")
        Shell(theirs).run("wait", "--for=condition=Established", "crd", "--all")
        for network in NETWORKS:
            with reached(ours, network) as our_shell, reached(theirs, network) as their_shell:
                runs = []
                for shell, verb in ((our_shell, OURS), (their_shell, SERVER_SIDE)):
                    for _ in ("installs", "fills the caches"):
                        shell.run(*verb, "-R", "-f", folder)
                    runs.append(partial(shell.apply, verb, "-R", "-f", folder, outcome="unchanged"))
                our_time, their_time = medians(*runs)
            workload = "kube-prometheus, no change"
            rows.append(Row(workload, named(SERVER_SIDE), network, their_time, our_time))
    return rows


def growth(count: int) -> str:
    """Ten times the objects, and an audit of twenty times as many Secrets."""
    lines = ["| objects | all created | no change | all updated |", "|---|---|---|---|"]
    with control_plane(audit=False) as plane:
        shell = Shell(plane)
        for size in (count, 10 * count):
            first, second = (write_input(shell.folder, size, revision) for revision in (0, 1))
            apply = partial(shell.apply, OURS, "-n", shell.namespace(), "-f")
            runs = [apply(first, outcome="created")]
            runs.append(sorted(apply(first, outcome="unchanged") for _ in range(3))[1])
            runs.append(apply(second, outcome="configured"))
            cells = [f"{run.seconds:.2f} s, {run.megabytes:.0f} MB" for run in runs]
            lines.append(f"| {size:,} | {' | '.join(cells)} |")
    with control_plane(audit=False) as plane:
        shell = Shell(plane)
        shell.run(*OURS, "-f", write_input(shell.folder, 20 * count, mix=(SECRET,)))
        audit = shell.run(*OURS, "audit", "-A")
    summary = f"{audit.seconds:.1f} s, {audit.megabytes:.0f} MB"
    return "\n".join([*lines, f"\n`audit -A` over {20 * count:,} Secrets: {summary}"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="50 objects in place of 1,000")
    parser.add_argument("--kube-prometheus", type=Path, help="a folder with its manifests")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    parser.add_argument(
        "--detection",
        type=Path,
        metavar="FOLDER",
        help="in place of the timings, score `mask` on the folder's charts/ and crd-fields.json",
    )
    parser.add_argument(
        "--strip-policy",
        action="store_true",
        help="in place of the timings, measure what `guard --strip` adds to a write",
    )
    args = parser.parse_args()
    if args.detection:
        print(detection_table(args.detection))
        return
    end_cleanly_on_sigterm()
    if args.strip_policy:
        print(policy_table())
        return
    count, rows = 50 if args.quick else 1000, []
    for network in NETWORKS:
        with control_plane(audit=False) as plane, reached(plane, network) as timed:
            bench = Bench(Shell(plane), timed, network, 1 if args.quick else MOST_RUNS)
            bench.one_secret()
            bench.generated(count)
            rows += bench.rows
    if args.kube_prometheus:
        rows += kube_prometheus(args.kube_prometheus.resolve())
    print(table(rows), end="\n\n", flush=True)
    if args.chart:
        args.chart.write_text(chart(rows))
    print(growth(count))


if __name__ == "__main__":
    main()
