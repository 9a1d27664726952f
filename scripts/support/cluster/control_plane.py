"""A throwaway control plane on loopback, for the tests, the demo and the benchmark."""

import contextlib
import json
import os
import random
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import urllib3
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.cluster.programs import control_plane_programs

AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
}
# At Go's default, the servers spend much of their time on collecting garbage.
_GO_SETTINGS = {"GOGC": "300"}
CONTROLLERS = (
    *("deployment", "replicaset", "statefulset", "daemonset", "job", "ttl-after-finished"),
    *("garbagecollector", "namespace", "resourcequota", "clusterrole-aggregation"),
    *("persistentvolume-binder", "pvc-protection"),
)
# Kubernetes 1.34 and 1.35 serve MutatingAdmissionPolicy only with these.
MUTATING_POLICY_FLAGS = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)


@dataclass(frozen=True)
class ControlPlane:
    folder: Path
    port: int
    tokens: dict[str, str]  # by user: `admin` may do anything, `nobody` nothing
    processes: list[subprocess.Popen[bytes]] = field(default_factory=list)

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.port}"

    @property
    def ca_file(self) -> Path:
        return self.folder / "certs" / "apiserver.crt"

    @property
    def signing_key(self) -> Path:
        return self.folder / "service-account.key"

    @property
    def audit_log(self) -> Path:
        return self.folder / "audit.log"

    def write_kubeconfig(
        self, path: Path, *, namespace: str = "default", token: str = "", url: str = ""
    ) -> Path:
        cluster = {"server": url or self.url, "certificate-authority": str(self.ca_file)}
        context = {"cluster": "local", "user": "local", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "local", "user": {"token": token or self.tokens["admin"]}}],
            "contexts": [{"name": "local", "context": context}],
        }
        path.write_text(json.dumps(config))
        return path

    def cpu_seconds(self) -> float:
        """The user and system time that etcd and the API server have used so far."""
        stats = (Path(f"/proc/{each.pid}/stat").read_text() for each in self.processes)
        ticks = (int(count) for text in stats for count in text.rpartition(")")[2].split()[11:13])
        return sum(ticks) / os.sysconf("SC_CLK_TCK")

    def minor_version(self) -> int:
        with self.connection_pool() as pool:
            return int(pool.request("GET", "/version").json()["minor"].rstrip("+"))

    def connection_pool(self) -> urllib3.HTTPSConnectionPool:
        """Connections as `admin`."""
        return urllib3.HTTPSConnectionPool(
            "127.0.0.1",
            self.port,
            maxsize=16,
            ca_certs=str(self.ca_file),
            headers={"Authorization": f"Bearer {self.tokens['admin']}"},
            retries=False,
            timeout=60,
        )


def environment(home: Path, kubeconfig: Path) -> dict[str, str]:
    """For a process that finds kubectl and the plugin, and knows of no other cluster."""
    folders = [Path(sys.executable).parent, control_plane_programs(), "/usr/bin", "/bin"]
    return {
        "PATH": os.pathsep.join(map(str, folders)),
        "HOME": str(home),
        "KUBECONFIG": str(kubeconfig),
        "LANG": "C.UTF-8",
    }


def has_mutating_policies() -> bool:
    program = control_plane_programs() / "kube-apiserver"
    version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    return int(version.split(".")[1]) >= 34


def end_cleanly_on_sigterm() -> None:
    """By default the signal would leave the servers running."""
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))


@contextlib.contextmanager
def control_plane(
    extra_flags: Sequence[str] = (), *, audit: bool = True, webhooks: bool = False
) -> Iterator[ControlPlane]:
    """etcd and kube-apiserver. With `webhooks`, give it no manifest that names another host."""
    programs = control_plane_programs()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="control-plane-")))
        client_port, peer_port, port = (stack.enter_context(_reserved_port()) for _ in range(3))
        tokens = {user: secrets.token_hex(16) for user in ("admin", "nobody")}
        plane = ControlPlane(folder, port, tokens)
        etcd_url, peer_url = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
        etcd = [
            str(programs / "etcd"),
            f"--data-dir={folder / 'etcd'}",
            f"--listen-client-urls={etcd_url}",
            f"--advertise-client-urls={etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
        ]
        server = [
            str(programs / "kube-apiserver"),
            f"--etcd-servers={etcd_url}",
            *_server_flags(plane, webhooks),
            *(_audit_flags(plane) if audit else ()),
            *extra_flags,
        ]
        log = folder / "servers.log"
        plane.processes.extend(stack.enter_context(_running(each, log)) for each in (etcd, server))
        _wait_until_ready(plane, plane.processes, log)
        yield plane


@contextlib.contextmanager
def controllers(plane: ControlPlane) -> Iterator[None]:
    """The real kube-controller-manager. It listens on no port."""
    command = [
        str(control_plane_programs() / "kube-controller-manager"),
        f"--kubeconfig={plane.write_kubeconfig(plane.folder / 'controllers.kubeconfig')}",
        "--secure-port=0",
        "--leader-elect=false",
        # At the default of 20 requests a second, the tests would mostly wait for the controllers.
        "--kube-api-qps=200",
        "--kube-api-burst=300",
        f"--service-account-private-key-file={plane.signing_key}",
        f"--controllers={','.join(CONTROLLERS)}",
    ]
    with _running(command, plane.folder / "controllers.log"):
        yield


def _server_flags(plane: ControlPlane, webhooks: bool) -> list[str]:
    plane.signing_key.write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    token_file = plane.folder / "tokens.csv"
    token_file.write_text(
        f"{plane.tokens['admin']},admin,1,system:masters\n{plane.tokens['nobody']},nobody,2\n"
    )
    return [
        f"--secure-port={plane.port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        # Real manifests hold webhooks and Services; these two keep the server from dialling out.
        "--service-cluster-ip-range=127.77.0.0/16",
        "--disable-admission-plugins=ServiceAccount"
        + ("" if webhooks else ",MutatingAdmissionWebhook,ValidatingAdmissionWebhook"),
        f"--cert-dir={plane.ca_file.parent}",
        f"--token-auth-file={token_file}",
        "--authorization-mode=RBAC",
        f"--service-account-key-file={plane.signing_key}",
        f"--service-account-signing-key-file={plane.signing_key}",
        f"--service-account-issuer={plane.url}",
        "--allow-privileged=true",
    ]


def _audit_flags(plane: ControlPlane) -> list[str]:
    policy = plane.folder / "audit-policy.json"
    policy.write_text(json.dumps(AUDIT_POLICY))
    return [
        f"--audit-policy-file={policy}",
        f"--audit-log-path={plane.audit_log}",
        "--audit-log-maxsize=10000",
    ]


@contextlib.contextmanager
def _reserved_port() -> Iterator[int]:
    """A free port that stays free until a server binds it.

    Linux hands out only higher ports by itself. Other test processes skip this one for as long as
    we hold a Unix socket that is named after it.
    """
    with socket.socket(socket.AF_UNIX) as claim:
        for port in random.sample(range(20_000, 32_000), 100):
            with contextlib.suppress(OSError):
                socket.create_server(("127.0.0.1", port)).close()
                claim.bind(f"\0kubectl-safeapply-port-{port}")
                break
        else:
            raise RuntimeError("found no free port")
        yield port


@contextlib.contextmanager
def _running(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("ab") as output:
        # An environment of their own keeps proxy settings away from the servers.
        process = subprocess.Popen(command, stdout=output, stderr=output, env=_GO_SETTINGS)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def _wait_until_ready(
    plane: ControlPlane, processes: list[subprocess.Popen[bytes]], log: Path
) -> None:
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline and all(process.poll() is None for process in processes):
        with contextlib.suppress(urllib3.exceptions.HTTPError), plane.connection_pool() as pool:
            paths = ("/readyz", "/api/v1/namespaces/default")
            if all(pool.request("GET", path).status == 200 for path in paths):
                return
        time.sleep(0.2)
    raise RuntimeError(f"the control plane did not start:\n{log.read_text()[-3000:]}")
