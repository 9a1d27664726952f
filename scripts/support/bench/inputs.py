"""The benchmark's manifests, as block YAML. Of each five objects two are Secrets."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import yaml

SECRET = """\
apiVersion: v1
kind: Secret
metadata:
  name: secret-{number}
  labels:
    app: app-{number}
stringData:
  username: user-{number}
  password: password-{number}-of-revision-{revision}
"""
CONFIG_MAP = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings-{number}
  labels:
    app: app-{number}
data:
  log-level: info
  revision: "{revision}"
"""
SERVICE = """\
apiVersion: v1
kind: Service
metadata:
  name: app-{number}
  labels:
    app: app-{number}
spec:
  selector:
    app: app-{number}
  ports:
  - name: http
    port: 80
    targetPort: 8{revision:03}
"""
DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-{number}
  labels:
    app: app-{number}
spec:
  replicas: 2
  selector:
    matchLabels:
      app: app-{number}
  template:
    metadata:
      labels:
        app: app-{number}
    spec:
      containers:
      - name: app
        image: app:{revision}
        ports:
        - containerPort: 8080
        env:
        - name: LOG_LEVEL
          value: info
        - name: DB_PASSWORD
          valueFrom:
            secretKeyRef:
              name: secret-{number}
              key: password
        resources:
          limits:
            cpu: 500m
            memory: 256Mi
"""
MIX = (SECRET, SECRET, CONFIG_MAP, SERVICE, DEPLOYMENT)


def write_input(folder: Path, count: int, revision: int = 0, mix: tuple[str, ...] = MIX) -> Path:
    """Another revision changes every object."""
    path = folder / f"{count}-of-{len(mix)}-kinds-{revision}.yaml"
    with path.open("w") as file:
        for number in range(count):
            file.write("---\n" + mix[number % len(mix)].format(number=number, revision=revision))
    return path


def running_app(send: Callable[[str, str, dict], dict], number: int) -> None:
    """Creates a Deployment with 4 ReplicaSets and 15 running Pods, as controllers would."""

    def create(prefix: str, kind: str, name: str, owner: dict | None, body: dict) -> dict:
        meta = {"name": name, "labels": labels}
        if owner:
            names = {key: owner["metadata"][key] for key in ("name", "uid")}
            types = {key: owner[key] for key in ("apiVersion", "kind")}
            meta["ownerReferences"] = [{**names, **types, "controller": True}]
        return send("POST", f"{prefix}/namespaces/default/{kind}", {"metadata": meta, **body})

    def spec_of(revision: int) -> dict:
        spec = yaml.load(DEPLOYMENT.format(number=number, revision=revision), yaml.CSafeLoader)[
            "spec"
        ]
        container = spec["template"]["spec"]["containers"][0]
        container["args"] = ["serve", f"--upstream=https://app-{number}.example.com/v1"]
        container["env"].append({"name": "API_TOKEN", "value": f"t0ken-{number}-{revision}"})
        return spec

    name, labels = f"app-{number}", {"app": f"app-{number}"}
    owner = create("/apis/apps/v1", "deployments", name, None, {"spec": spec_of(3)})
    for revision in range(4):
        spec = spec_of(revision) | {"replicas": 15 if revision == 3 else 0}
        newest = create("/apis/apps/v1", "replicasets", f"{name}-{revision}", owner, {"spec": spec})
    for replica in range(15):
        pod = create(
            "/api/v1", "pods", f"{name}-3-{replica}", newest, {"spec": spec["template"]["spec"]}
        )
        digest = hashlib.sha256(pod["metadata"]["uid"].encode()).hexdigest()
        since = pod["metadata"]["creationTimestamp"]
        container = {"name": "app", "image": "app:3", "ready": True, "restartCount": 0}
        container |= {"imageID": f"app@sha256:{digest}", "containerID": f"containerd://{digest}"}
        pod["status"] |= {
            "phase": "Running",
            "startTime": since,
            "conditions": [
                {"type": each, "status": "True", "lastTransitionTime": since}
                for each in ("Initialized", "Ready", "ContainersReady", "PodScheduled")
            ],
            "containerStatuses": [container | {"state": {"running": {"startedAt": since}}}],
        }
        send("PUT", f"/api/v1/namespaces/default/pods/{name}-3-{replica}/status", pod)
