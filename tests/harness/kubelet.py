"""A stand-in for the kubelet: it runs nothing, and writes the status that a pod would get.

A pod's first image decides its fate:

    missing:…   stays in ImagePullBackOff
    failing:…   fails, or stays in CrashLoopBackOff if it is to be restarted
    slow:…      stays in ContainerCreating, until a test writes its status
    any other   succeeds, or becomes ready if it is to be restarted

A pod with a nodeSelector is unschedulable. One that names a Secret called `absent` gets the status
that the kubelet gives for a missing one.
"""

import contextlib
import json
import threading
import time

_SECONDS_BETWEEN_ROUNDS = 0.1
_PENDING = "/api/v1/pods?fieldSelector=status.phase=Pending"


@contextlib.contextmanager
def kubelet(plane):
    stopped = threading.Event()

    def run():
        with plane.connection_pool() as pool:
            headers = {**pool.headers, "Content-Type": "application/merge-patch+json"}
            while not stopped.wait(_SECONDS_BETWEEN_ROUNDS):
                for pod in pool.request("GET", _PENDING).json()["items"]:
                    if "conditions" not in pod["status"]:
                        path = "/api/v1/namespaces/{namespace}/pods/{name}/status"
                        body = json.dumps({"status": _status(pod["spec"])})
                        pool.request("PATCH", path.format_map(pod["metadata"]), body, None, headers)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def _status(spec):
    image, restarts = spec["containers"][0]["image"], spec["restartPolicy"] == "Always"
    fails = image.startswith("failing:")
    if "nodeSelector" in spec:
        scheduled = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        return {"phase": "Pending", "conditions": [scheduled]}
    if '"absent"' in json.dumps(spec["containers"]):
        waiting = {"reason": "CreateContainerConfigError", "message": 'secret "absent" not found'}
        phase, state = "Pending", {"waiting": waiting}
    elif image.startswith("slow:") or '"absent"' in json.dumps(spec.get("volumes")):
        phase, state = "Pending", {"waiting": {"reason": "ContainerCreating"}}
    elif image.startswith("missing:"):
        phase, state = "Pending", {"waiting": {"reason": "ImagePullBackOff"}}
    elif not restarts:
        phase, state = "Failed" if fails else "Succeeded", {"terminated": {"exitCode": int(fails)}}
    else:
        phase = "Running"
        state = {"waiting": {"reason": "CrashLoopBackOff"}} if fails else {"running": {}}
    is_ready, now = "running" in state, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    common = {"imageID": "", "ready": is_ready, "restartCount": 0, "state": state}
    return {
        "phase": phase,
        "conditions": [{"type": "Ready", "status": str(is_ready), "lastTransitionTime": now}],
        "containerStatuses": [
            {"name": each["name"], "image": each["image"], **common} for each in spec["containers"]
        ],
    }
