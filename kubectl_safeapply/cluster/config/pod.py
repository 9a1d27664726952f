"""What Kubernetes tells a pod about its cluster: address, authority, token and namespace."""

import os
from typing import NamedTuple

from kubectl_safeapply.cluster.config.document import read_config_file

SERVICE_ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"


class Pod(NamedTuple):
    server: str
    token_file: str
    authority_file: str
    namespace: str


def surrounding_pod() -> Pod | None:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    token_file = os.path.join(SERVICE_ACCOUNT_FOLDER, "token")
    if not (host and port and os.path.isfile(token_file)):
        return None
    return Pod(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        token_file=token_file,
        authority_file=os.path.join(SERVICE_ACCOUNT_FOLDER, "ca.crt"),
        namespace=os.environ.get("POD_NAMESPACE") or _mounted_namespace(),
    )


def _mounted_namespace() -> str:
    path = os.path.join(SERVICE_ACCOUNT_FOLDER, "namespace")
    if not os.path.isfile(path):
        return ""
    return read_config_file(path, "the pod's namespace").decode(errors="replace").strip()
