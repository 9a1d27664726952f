"""What the policies of `guard --strip` add to the write of a Secret, on two servers in turns."""

import itertools
import json
import statistics
import time

from support.cluster.control_plane import MUTATING_POLICY_FLAGS, control_plane, environment
from support.cluster.policies import install_stripping_policy

RUNS = 31
RECORD = "kubectl.kubernetes.io/last-applied-configuration"
SIZES = {
    "5 values of 40 bytes": (5, 40),
    "200 values of 900 bytes": (200, 900),
    "4,000 values of 30 bytes": (4000, 30),
}


def leaking_secret(name: str, count: int, size: int) -> dict[str, object]:
    values = {f"key-{number}": "x" * size for number in range(count)}
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name},
        "stringData": values,
    }
    record = json.dumps(secret, separators=(",", ":"))
    return secret | {"metadata": {"name": name, "annotations": {RECORD: record}}}


def policy_table() -> str:
    lines = ["| Secret | without the policies | with them | ratio |", "|---|---|---|---|"]
    names = (f"s{number}" for number in itertools.count())
    with (
        control_plane(MUTATING_POLICY_FLAGS, audit=False) as plain,
        control_plane(MUTATING_POLICY_FLAGS, audit=False) as guarded,
    ):
        kubeconfig = guarded.write_kubeconfig(guarded.folder / "kubeconfig")
        install_stripping_policy(environment(guarded.folder, kubeconfig))
        pools = [plane.connection_pool() for plane in (plain, guarded)]
        for what, shape in SIZES.items():
            times: list[list[float]] = [[], []]
            for _, is_guarded in itertools.product(range(RUNS), (False, True)):
                secret = leaking_secret(next(names), *shape)
                started = time.perf_counter()
                path = "/api/v1/namespaces/default/secrets"
                answer = pools[is_guarded].request("POST", path, json=secret)
                times[is_guarded].append(time.perf_counter() - started)
                if answer.status != 201 or (b"redacted" in answer.data) != is_guarded:
                    raise SystemExit("a write did not do what it should")
            before, after = (statistics.median(each) * 1000 for each in times)
            lines.append(f"| {what} | {before:.1f} ms | {after:.1f} ms | {after / before:.1f} |")
    return "\n".join(lines)
