"""Running and timing kubectl, and through it the plugin as krew installs it."""

import contextlib
import itertools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from support.bench.report import Timing
from support.cluster.control_plane import ControlPlane, control_plane, environment
from support.cluster.programs import companion_programs
from support.cluster.relay import delaying_relay
from support.packaging.files import ROOT
from support.packaging.platforms import this_platform

OURS, CLIENT_SIDE, SERVER_SIDE = ("safeapply",), ("apply",), ("apply", "--server-side")
NETWORKS = {"loopback": 0, "30 ms": 0.03}  # the round trip that each adds
MOST_RUNS = 41

_SECONDS_FOR_REPEATS = 45.0
_FEWEST_OF_OURS = 5

Verb = tuple[str, ...]


class Run(NamedTuple):
    seconds: float
    cpu: float
    server_cpu: float
    megabytes: float


@contextlib.contextmanager
def krew_install() -> Iterator[Path]:
    """Yields the folder with krew's link to the plugin."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        # In a process of its own, as a child's peak memory is never below its parent's.
        build = [ROOT / "scripts/release", "--platform", this_platform(), "--output", root]
        subprocess.run([*build, "--base-url", "http://127.0.0.1"], check=True, capture_output=True)
        (archive,), manifest = root.glob(f"*{this_platform()}*"), root / "safeapply.yaml"
        krew = companion_programs() / "kubectl-krew"
        settings = {"KREW_ROOT": name, "KREW_NO_UPGRADE_CHECK": "1"}
        command = [krew, "install", "--manifest", manifest, "--archive", archive]
        subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)
        yield root / "bin"


class Shell:
    """kubectl, with a home and so with caches of its own."""

    _names = (f"bench-{number}" for number in itertools.count())

    def __init__(self, plane: ControlPlane, plugins: Path, url: str = "") -> None:
        self.plane, self._plugins = plane, plugins
        self.folder = Path(tempfile.mkdtemp(dir=plane.folder))
        kubeconfig = plane.write_kubeconfig(self.folder / "kubeconfig", url=url)
        self.env = environment(self.folder, kubeconfig)
        self.env["PATH"] = f"{plugins}{os.pathsep}{self.env['PATH']}"

    @contextlib.contextmanager
    def over(self, network: str) -> Iterator["Shell"]:
        """Another shell for the same cluster."""
        if not NETWORKS[network]:
            yield Shell(self.plane, self._plugins)
            return
        with delaying_relay(self.plane.port, NETWORKS[network]) as port:
            yield Shell(self.plane, self._plugins, f"https://127.0.0.1:{port}")

    def run(
        self,
        *args: object,
        every_line_ends: str | tuple[str, ...] = "",
        lines: int | None = None,
        code: int = 0,
        program: object = "kubectl",
    ) -> Run:
        """A run that fails, or that did other work than it should, ends the benchmark."""
        command = list(map(str, (program, *args)))
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            server_cpu, started = self.plane.cpu_seconds(), time.perf_counter()
            process = subprocess.Popen(command, env=self.env, stdout=output, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            server_cpu = self.plane.cpu_seconds() - server_cpu
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            errors.seek(0)
            ends = [line.strip().endswith(every_line_ends) for line in output]
            did_its_work = all(ends) and lines in (None, len(ends))
            if process.returncode != code or not did_its_work:
                raise SystemExit(f"{errors.read()}{' '.join(command)} did not do what it should")
        return Run(seconds, usage.ru_utime + usage.ru_stime, server_cpu, usage.ru_maxrss / 1024)

    def apply(self, verb: Verb, *args: object, outcome: str) -> Run:
        ending = "serverside-applied" if verb == SERVER_SIDE else outcome
        return self.run(*verb, *args, every_line_ends=ending)

    def namespace(self) -> str:
        name = next(self._names)
        self.run("create", "namespace", name)
        return name

    def empty_cache(self) -> str:
        return f"--cache-dir={tempfile.mkdtemp(dir=self.folder)}"


@contextlib.contextmanager
def new_cluster(plugins: Path) -> Iterator[Shell]:
    with control_plane(audit=False) as plane:
        yield Shell(plane, plugins)


def timed(*contenders: Callable[[], Run], most_runs: int = MOST_RUNS) -> list[Timing]:
    """They take turns, each until it has had its runs or its time."""
    done: list[list[Run]] = [[] for _ in contenders]
    for _ in range(most_runs):
        for run, runs in zip(contenders, done, strict=True):
            if not _has_had_its_time(runs):
                runs.append(run())
        # Runs that are long after the rivals' would meet another state of the machine.
        if done[1:] and all(map(_has_had_its_time, done[1:])) and len(done[0]) >= _FEWEST_OF_OURS:
            break
    return list(map(_medians, done))


def _has_had_its_time(runs: list[Run]) -> bool:
    return sum(run.seconds for run in runs) >= _SECONDS_FOR_REPEATS


def _medians(runs: list[Run]) -> Timing:
    seconds, cpu, server_cpu, _ = map(statistics.median, zip(*runs, strict=True))
    return Timing(seconds, cpu, server_cpu)
