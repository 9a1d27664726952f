"""One test's view of a real control plane: a namespace, both programs, and the canary scan."""

import base64
import json
import secrets
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.builders import RECORD, namespace
from harness.canaries import assert_no_canary
from harness.forking import run_forked
from support.cluster.control_plane import environment
from support.cluster.programs import control_plane_programs

PLUGIN = Path(sys.executable).parent / "kubectl-safeapply"

BOTH_MODES = pytest.mark.parametrize("mode", ["--server-side=false", "--server-side"])


def needs_kubernetes(minor, feature):
    return pytest.mark.needs_kubernetes.with_args(minor, feature)


def eventually(check, seconds=30):
    """The check's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


class Cluster:
    """Objects among a command's arguments go to it as `-f -`. `code=None` takes any exit code."""

    def __init__(self, plane, folder):
        self.plane = plane
        self.folder = folder
        self.namespace = f"test-{secrets.token_hex(4)}"
        self.group = f"{self.namespace}.example.com"
        # Set this in a test that ends with a value in metadata, put there by stock kubectl.
        self.leaves_leak_on_purpose = False
        # Set this in a test whose webhook quotes a value in a refusal, which the server then logs.
        self.lets_admission_quote = False
        self.home, self.temporary = folder / "home", folder / "tmp"
        self.home.mkdir()
        self.temporary.mkdir()
        self.kubeconfig = plane.write_kubeconfig(folder / "kubeconfig", namespace=self.namespace)
        self.env = environment(self.home, self.kubeconfig) | {"TMPDIR": str(self.temporary)}
        self._resources = {}
        self._pool = plane.connection_pool()
        self._audit_start = plane.audit_log.stat().st_size
        self.create(namespace(self.namespace))

    def safeapply(self, *args, reveals=False, **options):
        result = self._run([PLUGIN], args, **options)
        if not reveals:
            assert_no_canary(result.stdout, "stdout")
        assert_no_canary(result.stderr, "stderr")
        assert "internal error" not in result.stderr, result.stderr
        return result

    def kubectl(self, *args, env=None, **options):
        # One discovery cache for all tests of a control plane keeps kubectl quick.
        env = {"KUBECACHEDIR": str(self.plane.folder / "kubectl-cache"), **(env or {})}
        return self._run([control_plane_programs() / "kubectl"], args, env=env, **options)

    def run(self, command, **options):
        return self._run(command, (), **options)

    def _run(self, program, args, *, code=0, stdin="", env=None, cwd=None):
        words = [str(arg) for arg in args if not isinstance(arg, dict)]
        if objects := [arg for arg in args if isinstance(arg, dict)]:
            words += ["-f", "-"]
            stdin = "\n".join(map(json.dumps, objects))
        place = {"env": self.env | (env or {}), "cwd": cwd or self.folder}
        # Python reads these when it starts.
        is_for_python = any(name.startswith(("PYTHON", "LANG", "LC_")) for name in env or ())
        if program == [PLUGIN] and not is_for_python:
            result = run_forked(words, stdin=stdin, **place)
        else:
            streams = {"input": stdin, "capture_output": True, "encoding": "utf-8"}
            result = subprocess.run([*program, *words], timeout=300, **streams, **place)
        assert code in (None, result.returncode), (
            f"exit code {result.returncode}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
        )
        return result

    def file(self, name, *objects):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n---\n".join(map(json.dumps, objects)) + "\n")
        return path

    def request(self, method, path, body=None, content_type="application/json"):
        """Straight to the server, as `admin`. Returns the status code and the parsed body."""
        response = self._pool.request(
            method,
            path,
            body=None if body is None else json.dumps(body),
            headers={**self._pool.headers, "Content-Type": content_type},
        )
        is_json = "json" in response.headers.get("Content-Type", "")
        return response.status, response.json() if is_json else None

    def path(self, obj, *, named=True):
        version, kind, meta = obj["apiVersion"], obj["kind"], obj["metadata"]
        prefix = f"/apis/{version}" if "/" in version else f"/api/{version}"

        def served():
            resources = (self.request("GET", prefix)[1] or {}).get("resources", [])
            return [each for each in resources if each["kind"] == kind and "/" not in each["name"]]

        if (version, kind) not in self._resources:
            self._resources[version, kind] = eventually(served)[0]
        resource = self._resources[version, kind]
        if resource["namespaced"]:
            prefix += f"/namespaces/{meta.get('namespace', self.namespace)}"
        return f"{prefix}/{resource['name']}" + (f"/{meta['name']}" if named else "")

    def get(self, obj):
        """The live object that a manifest names, or None."""
        status, body = self.request("GET", self.path(obj))
        assert status in (200, 404), body
        return body if status == 200 else None

    def create(self, obj, manager="another-writer"):
        path = f"{self.path(obj, named=False)}?fieldManager={manager}"
        status, body = self.request("POST", path, obj)
        assert status == 201, body
        return body

    def patch(self, obj, patch, *, manager="another-writer", subresource="", kind="merge"):
        path = "/".join(filter(None, [self.path(obj), subresource])) + f"?fieldManager={manager}"
        status, body = self.request("PATCH", path, patch, f"application/{kind}-patch+json")
        assert status == 200, body
        return body

    def record_text(self, obj):
        return self.get(obj)["metadata"].get("annotations", {}).get(RECORD)

    def record(self, obj):
        return json.loads(self.record_text(obj) or "null")

    def secret_data(self, name="db"):
        live = self.get({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}})
        data = live.get("data", {})
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def audit_events(self):
        """The plugin's requests during this test, as the server logged them."""
        # The server logs a request after it answers, so wait for a later one to show.
        probe = f"/version?probe={secrets.token_hex(4)}"
        self.request("GET", probe)

        def logged():
            with self.plane.audit_log.open("rb") as log:
                log.seek(self._audit_start)
                text = log.read().decode(errors="replace")
            return probe in text and text

        lines = eventually(logged).split("\n")[:-1]
        return [json.loads(line) for line in lines if '"userAgent":"kubectl-safeapply' in line]

    def writes(self):
        """Those of the plugin's requests that could change something."""
        return [
            event
            for event in self.audit_events()
            if event["verb"] not in ("get", "list", "watch") and "dryRun" not in event["requestURI"]
        ]

    def scan_for_canaries(self):
        if not self.lets_admission_quote:
            assert_no_canary(json.dumps(self.audit_events()), "the audit log")
        for path in [*self.home.rglob("*"), *self.temporary.rglob("*")]:
            if path.is_file():
                assert_no_canary(path.read_text(errors="replace"), path)
        if self.leaves_leak_on_purpose:
            return
        for path in set(map(_written_path, self.writes())):
            body = self.request("GET", path)[1] or {}
            for obj in body.get("items", [body]):
                assert_no_canary(json.dumps(obj.get("metadata")), f"metadata under {path}")


def _written_path(event):
    """A create names a collection. One outside any namespace holds other tests' objects too."""
    path = event["requestURI"].partition("?")[0]
    if event["verb"] == "create" and "/namespaces/" not in path:
        return f"{path}/{event['objectRef'].get('name')}"
    return path
