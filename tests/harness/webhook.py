"""An admission webhook on loopback, for one test's namespace. It needs a `busy_cluster`.

with webhook(cluster, "secrets", lambda obj: {"warnings": ["too short"]}):
    cluster.safeapply(...)
"""

import base64
import contextlib
import http.server
import json

from harness.builders import config_map, manifest
from harness.canaries import b64
from harness.cluster import eventually
from harness.faulty_relay import serving_context
from support.cluster.relay import LoopbackServer

_PROBE = "is-the-webhook-called"


@contextlib.contextmanager
def webhook(cluster, resources, review):
    """`review(object)` returns the answer's fields, such as `warnings`, `allowed` or `patch`.

    `resources` are separated by spaces.
    """
    context, probes = serving_context(cluster.plane), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = asked.pop("request")
            answer = {"uid": request["uid"], "allowed": True}
            if request.get("name") == _PROBE:
                probes.append(request)
            elif request["resource"]["resource"] in resources.split():
                answer |= review(request["object"])
            if "patch" in answer:
                answer |= {"patchType": "JSONPatch", "patch": b64(json.dumps(answer["patch"]))}
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(asked | {"response": answer}).encode())

        def log_message(self, *_):
            pass

    def handle(client, address, server):
        with contextlib.suppress(OSError), context.wrap_socket(client, server_side=True) as stream:
            Handler(stream, address, server)

    def is_called():
        probe = config_map(_PROBE)
        cluster.request("POST", f"{cluster.path(probe, named=False)}?dryRun=All", probe)
        return probes

    with LoopbackServer(handle).serving() as port:
        configuration = cluster.create(_configuration(cluster, resources, port))
        try:
            eventually(is_called)
            yield
        finally:
            cluster.request("DELETE", cluster.path(configuration))


def _configuration(cluster, resources, port):
    authority = base64.b64encode(cluster.plane.ca_file.read_bytes()).decode()
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"]}
    hook = {
        "name": "test.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        # The server may go on calling for a moment after the configuration is deleted.
        "failurePolicy": "Ignore",
        "clientConfig": {"url": f"https://127.0.0.1:{port}", "caBundle": authority},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
        "rules": [rule | {"resources": sorted({*resources.split(), "configmaps"})}],
    }
    kind = "MutatingWebhookConfiguration"
    return manifest("admissionregistration.k8s.io/v1", kind, f"hook-{port}", webhooks=[hook])
