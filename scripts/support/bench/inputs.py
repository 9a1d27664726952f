"""The benchmark's manifests, as block YAML. Of each five objects two are Secrets."""

from pathlib import Path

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
