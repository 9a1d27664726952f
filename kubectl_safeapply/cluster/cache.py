"""Discovery and schemas on disk; never object data. A cache that fails is only slower."""

import contextlib
import hashlib
import json
import os
import time

from kubectl_safeapply._version import VERSION
from kubectl_safeapply.kube.paths import Json


class Cache:
    def __init__(self, folder: str | None = None) -> None:
        default = os.environ.get("KUBECACHEDIR") or os.path.expanduser("~/.kube/cache")
        self._folder = os.path.join(folder or default, "safeapply")

    def read(self, key: str, *, max_age: float = float("inf")) -> Json:
        with contextlib.suppress(OSError), open(self._path(key), "rb") as file:
            checksum, _, payload = file.read().partition(b"\n")
            age = time.time() - os.fstat(file.fileno()).st_mtime
            if checksum == _digest(key, payload).encode() and age < max_age:
                return json.loads(payload)
        return None

    def write(self, key: str, value: Json) -> None:
        payload = json.dumps(value, separators=(",", ":")).encode()
        draft = f"{self._path(key)}.{os.urandom(8).hex()}"
        try:
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            with open(draft, "xb") as file:
                file.write(_digest(key, payload).encode() + b"\n" + payload)
            os.replace(draft, self._path(key))
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(draft)

    def _path(self, key: str) -> str:
        return os.path.join(self._folder, _digest(key))


def _digest(key: str, payload: bytes = b"") -> str:
    return hashlib.sha256(json.dumps([VERSION, key]).encode() + payload).hexdigest()
