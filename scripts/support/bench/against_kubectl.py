"""The workloads on which the plugin and kubectl take turns."""

import itertools
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from support.bench.inputs import CONFIG_MAP, write_input
from support.bench.report import Row
from support.bench.shell import (
    CLIENT_SIDE,
    NETWORKS,
    OURS,
    SERVER_SIDE,
    Run,
    Shell,
    Verb,
    new_cluster,
    timed,
)


def _named(verb: Verb) -> str:
    return " ".join(("kubectl", *verb))


class Bench:
    def __init__(self, near: Shell, far: Shell, network: str, most_runs: int) -> None:
        self.near, self.far, self.network, self.most_runs = near, far, network, most_runs
        self.rows: list[Row] = []
        for verb, revision in itertools.product((OURS, CLIENT_SIDE), (0, 1)):
            far.run(*verb, "-f", write_input(far.folder, 5, revision))  # fills the caches

    def compare(
        self, workload: str, make: Callable[[Verb], Callable[[], Run]], *rivals: Verb
    ) -> None:
        ours, *theirs = timed(*map(make, (OURS, *rivals)), most_runs=self.most_runs)
        for rival, timing in zip(rivals, theirs, strict=True):
            self.rows.append(Row(workload, _named(rival), self.network, timing, ours))
            print(f"measured: {workload}, {self.network}, {_named(rival)}", file=sys.stderr)

    def installed(self, verb: Verb, path: Path) -> str:
        namespace = self.near.namespace()
        self.near.apply(verb, "-n", namespace, "-f", path, outcome="created")
        return namespace

    def unchanged(self, path: Path) -> Callable[[Verb], Callable[[], Run]]:
        def make(verb: Verb) -> Callable[[], Run]:
            args = ["-n", self.installed(verb, path), "-f", path]
            # kubectl calls a Secret with stringData configured every time.
            outcome = "unchanged" if verb == OURS else ""
            return lambda: self.far.apply(verb, *args, outcome=outcome)

        return make

    def generated(self, count: int) -> None:
        paths = [write_input(self.near.folder, count, revision) for revision in (0, 1)]

        def creating(verb: Verb) -> Callable[[], Run]:
            return lambda: self.far.apply(
                verb,
                "-n",
                self.near.namespace(),
                "-f",
                paths[0],
                self.far.empty_cache(),
                outcome="created",
            )

        def updating(verb: Verb) -> Callable[[], Run]:
            namespace, turns = self.installed(verb, paths[0]), itertools.cycle(reversed(paths))
            return lambda: self.far.apply(
                verb, "-n", namespace, "-f", next(turns), outcome="configured"
            )

        def pruning(verb: Verb) -> Callable[[], Run]:
            kept = write_input(self.near.folder, 1, mix=(CONFIG_MAP,))

            def run() -> Run:
                # The plugin installs them for both, as that is quicker and leaves kubectl's record.
                namespace = self.installed(OURS, paths[0])
                args = ["-n", namespace, "-f", kept, "--prune", "-l", "app"]
                return self.far.run(
                    *verb, *args, every_line_ends=("created", "pruned"), lines=count + 1
                )

            return run

        self.compare(
            f"{count:,} objects, no change", self.unchanged(paths[0]), SERVER_SIDE, CLIENT_SIDE
        )
        self.compare(f"{count:,} objects, created from an empty cache", creating, SERVER_SIDE)
        self.compare(f"{count:,} objects, all updated", updating, SERVER_SIDE)
        self.compare(f"{count:,} objects, all pruned", pruning, CLIENT_SIDE)

    def one_secret(self) -> None:
        path = write_input(self.near.folder, 1)
        self.compare("one unchanged Secret", self.unchanged(path), CLIENT_SIDE)


def generated(plugins: Path, count: int, most_runs: int) -> list[Row]:
    rows = []
    for network in NETWORKS:
        with new_cluster(plugins) as near, near.over(network) as far:
            bench = Bench(near, far, network, most_runs)
            bench.one_secret()
            bench.generated(count)
            rows += bench.rows
    return rows


def kube_prometheus(plugins: Path, old: Path, new: Path) -> list[Row]:
    """Its cluster-wide objects can have only one applier, so each program gets a cluster."""
    with new_cluster(plugins) as ours, new_cluster(plugins) as theirs:

        def install(folder: Path) -> None:
            theirs.run(*SERVER_SIDE, "-f", folder / "setup")
            theirs.run("wait", "--for=condition=Established", "crd", "--all")
            theirs.run(*SERVER_SIDE, "-R", "-f", folder)
            ours.run(*OURS, "-R", "-f", folder)

        def compare(workload: str, verbs: tuple[Verb, Verb], run: Callable[..., Run]) -> list[Row]:
            rows = []
            for network in NETWORKS:
                with ours.over(network) as our_shell, theirs.over(network) as their_shell:
                    runs = [
                        partial(run, *each)
                        for each in zip((our_shell, their_shell), verbs, strict=True)
                    ]
                    for fill_the_caches in runs:
                        fill_the_caches()
                    our_timing, their_timing = timed(*runs)
                rows.append(Row(workload, _named(verbs[1]), network, their_timing, our_timing))
            return rows

        install(old)
        diffs = compare(
            "kube-prometheus, diff of an upgrade",
            ((*OURS, "diff"), ("diff", "--server-side")),
            lambda shell, verb: shell.run(*verb, "-R", "-f", new, code=1),
        )
        install(new)
        return diffs + compare(
            "kube-prometheus, no change",
            (OURS, SERVER_SIDE),
            lambda shell, verb: shell.apply(verb, "-R", "-f", new, outcome="unchanged"),
        )
