"""Installs what `guard --strip` prints, for the demo and the benchmark."""

import json
import subprocess
import time
from functools import partial

_PROBE = {
    "apiVersion": "v1",
    "kind": "Secret",
    "metadata": {"name": "probe"},
    "stringData": {"a": "b"},
}


def install_stripping_policy(env: dict[str, str]) -> str:
    """Returns what the apply printed, once the server acts on the policy, which takes a moment."""
    run = partial(subprocess.run, env=env, text=True, check=True)
    policies = run(["kubectl", "safeapply", "guard", "--strip=v1beta1"], capture_output=True).stdout
    applied = run(["kubectl", "safeapply", "-f", "-"], input=policies, capture_output=True)
    probe = ["kubectl", "apply", "--dry-run=server", "-o", "json", "-f", "-"]
    for _ in range(100):
        if "redacted" in run(probe, input=json.dumps(_PROBE), capture_output=True).stdout:
            return applied.stdout
        time.sleep(0.2)
    raise SystemExit("the server did not start to strip records")
