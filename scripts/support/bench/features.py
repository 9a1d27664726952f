"""What single features cost: the audit of contents, the preflight, the move, sops and the shim."""

import itertools
import json
import os
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from support.bench.inputs import DEPLOYMENT, MIX, SECRET, running_app, write_input
from support.bench.shell import OURS, Run, Shell, new_cluster, timed
from support.cluster.programs import companion_programs

_KINDS = "deployments,replicasets,pods"
_LITERAL = DEPLOYMENT.replace(
    "LOG_LEVEL\n          value: info", "API_TOKEN\n          value: t0ken-{number}"
)


def audit_table(plugins: Path, count: int) -> str:
    lines = ["| objects | `audit --contents` | `kubectl get -o json` |", "|---|---|---|"]
    for size in (2 * count, 20 * count):
        with new_cluster(plugins) as shell:
            _fill(shell, size)
            ours = partial(shell.run, *OURS, "audit", "--contents", _KINDS, code=1)
            theirs = partial(shell.run, "get", _KINDS, "-o", "json")
            megabytes = ours().megabytes, theirs().megabytes
            timings = timed(ours, theirs, most_runs=5)
        cells = [f"{each}, {peak:.0f} MB" for each, peak in zip(timings, megabytes, strict=True)]
        lines.append(f"| {size:,} | {' | '.join(cells)} |")
    return "\n".join(lines)


def _fill(shell: Shell, size: int) -> None:
    """Each app has 20 objects, and a password in each of them."""
    with shell.plane.connection_pool() as pool:
        headers = {**pool.headers, "Content-Type": "application/json"}

        def send(method: str, path: str, obj: dict) -> dict:
            response = pool.request(method, path, json.dumps(obj), headers=headers)
            if response.status >= 300:
                raise SystemExit(response.data.decode())
            return response.json()

        with ThreadPoolExecutor(8) as workers:
            list(workers.map(partial(running_app, send), range(size // 20)))


def costs_table(plugins: Path, count: int) -> str:
    lines = ["| feature | without | with |", "|---|---|---|"]
    with new_cluster(plugins) as shell:
        for feature, (plain, featured) in {
            f"`--preflight`, {count:,} objects, all updated": _checking_first(shell, count),
            f"`--move-to-secrets`, {count:,} unchanged objects with nothing to move": _moving(
                shell, write_input(shell.folder, count)
            ),
            f"the same, with a credential in each of {count // 5} Deployments": _moving(
                shell, write_input(shell.folder, count, 1, (*MIX[:-1], _LITERAL))
            ),
            "`-k` with 40 unchanged Secrets, encrypted by sops": _decrypting(shell),
            "`kubectl version --client` through the shim": _through_the_shim(shell),
        }.items():
            lines.append(
                f"| {feature} | {' | '.join(map(str, timed(plain, featured, most_runs=15)))} |"
            )
    return "\n".join(lines)


_Pair = list[Callable[[], Run]]


def _unchanged(shell: Shell, *args: object) -> Callable[[], Run]:
    apply = partial(shell.apply, OURS, "-n", shell.namespace(), *args)
    apply(outcome="created")
    return partial(apply, outcome="unchanged")


def _checking_first(shell: Shell, count: int) -> _Pair:
    paths = [write_input(shell.folder, count, revision) for revision in (0, 1)]
    apply, turns = partial(shell.apply, OURS, "-n", shell.namespace()), itertools.cycle(paths)
    apply("-f", next(turns), outcome="created")

    def update(*flags: str) -> Run:
        return apply("-f", next(turns), *flags, outcome="configured")

    return [update, partial(update, "--preflight")]


def _moving(shell: Shell, path: Path) -> _Pair:
    return [_unchanged(shell, "-f", path, *flag) for flag in ([], ["--move-to-secrets"])]


def _decrypting(shell: Shell) -> _Pair:
    programs, key = companion_programs(), shell.folder / "age.txt"
    made = subprocess.run([programs / "age-keygen"], check=True, capture_output=True, text=True)
    key.write_text(made.stdout)
    shell.env |= {
        "SOPS_AGE_KEY_FILE": str(key),
        "PATH": f"{shell.env['PATH']}{os.pathsep}{programs}",
    }
    encrypt = [programs / "sops", "-e", "-i", "--encrypted-regex=^stringData$", "--age"]
    names, runs = [f"{number}.yaml" for number in range(40)], []
    for folder in (shell.folder / "plain", shell.folder / "encrypted"):
        folder.mkdir()
        (folder / "kustomization.yaml").write_text(json.dumps({"resources": names}))
        for number, name in enumerate(names):
            (folder / name).write_text(SECRET.format(number=number, revision=0))
            if folder.name == "encrypted":
                subprocess.run([*encrypt, made.stderr.split()[-1], folder / name], check=True)
        runs.append(_unchanged(shell, "-k", folder))
    return runs


def _through_the_shim(shell: Shell) -> _Pair:
    shell.run(*OURS, "shim", shell.folder / "shim")
    version = partial(shell.run, "version", "--client")
    return [version, partial(version, program=shell.folder / "shim" / "kubectl")]
