"""The leak and the fix, on a throwaway cluster."""

import argparse
import shlex
import subprocess
from pathlib import Path

from support.cluster.control_plane import (
    MUTATING_POLICY_FLAGS,
    control_plane,
    end_cleanly_on_sigterm,
    environment,
    has_mutating_policies,
)
from support.cluster.policies import install_stripping_policy
from support.demo.picture import draw

HERE = Path(__file__).parent
ANNOTATIONS = "jsonpath={range .items[*]}{.metadata.annotations.*}{end}"


def main() -> None:
    parser = argparse.ArgumentParser("scripts/demo", description=__doc__)
    parser.add_argument("--picture", type=Path, help="only draw a masked diff, into this SVG file")
    picture = parser.parse_args().picture
    end_cleanly_on_sigterm()
    if picture:
        with control_plane(audit=False) as plane:
            env = environment(plane.folder, plane.write_kubeconfig(plane.folder / "kubeconfig"))
            picture.write_text(draw(env, "default"), encoding="utf-8")
    else:
        show_the_leak_and_the_fix()


def show_the_leak_and_the_fix() -> None:
    print("Starting etcd and kube-apiserver on loopback...", flush=True)
    can_strip = has_mutating_policies()
    with control_plane(MUTATING_POLICY_FLAGS if can_strip else (), audit=False) as plane:
        env = environment(plane.folder, plane.write_kubeconfig(plane.folder / "kubeconfig"))

        def kubectl(*args: str, expected: int = 0) -> None:
            command = ["kubectl", *args]
            print(f"$ {shlex.join(command)}", flush=True)
            if (code := subprocess.run(command, env=env, cwd=HERE).returncode) != expected:
                raise SystemExit(f"that command ended with exit code {code}")

        for verb, namespace, caption in [
            ("apply", "before", "kubectl copies every value into an annotation."),
            ("safeapply", "after", "One word changes, and the annotation keeps only the keys."),
        ]:
            print(f"\n# {caption}")
            kubectl("create", "namespace", namespace)
            kubectl(verb, "-n", namespace, "-f", "demo.yaml")
            kubectl("get", "-n", namespace, "-f", "demo.yaml", "-o", ANNOTATIONS)
        print("\n# audit finds what has leaked already, and scrub takes it out.")
        kubectl("safeapply", "audit", "-A", expected=1)
        kubectl("safeapply", "scrub", "-A")
        kubectl("safeapply", "audit", "-A")
        if can_strip:
            print("\n# With the guard in the API server, stock kubectl fails to leak.")
            print("$ kubectl safeapply guard --strip=v1beta1 | kubectl safeapply -f -", flush=True)
            print(install_stripping_policy(env), end="")
            kubectl("create", "namespace", "guarded")
            kubectl("apply", "-n", "guarded", "-f", "secret.yaml")
            kubectl(
                "get",
                "-n",
                "guarded",
                "-f",
                "secret.yaml",
                "-o",
                "jsonpath={.metadata.annotations.*}",
            )
            kubectl("safeapply", "audit", "-A")
        print("\n# A viewer can still read the token in the Deployment, until it is moved.")
        kubectl("safeapply", "audit", "-n", "after", "--contents", expected=1)
        kubectl("safeapply", "-n", "after", "-f", "demo.yaml", "--move-to-secrets")
        kubectl("safeapply", "audit", "-n", "after", "--contents")
    print("\nThe cluster and its files are gone.")


if __name__ == "__main__":
    main()
