"""A model of what the kubelet gives a container: its variables, command line, probes and files.

It follows Kubernetes' documentation and the behaviour of `makeEnvironmentVariables`, `Expand` and
the volume plugins for ConfigMaps, Secrets and projections. It shares no code with the plugin.
"""

import base64

_POD_SPECS = {"Pod": ["spec"], "CronJob": ["spec", "jobTemplate", "spec", "template", "spec"]}
_TEMPLATED = (
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "ReplicationController",
    "Job",
)
_POD_SPECS |= dict.fromkeys(_TEMPLATED, ("spec", "template", "spec"))
_OF_SERVICES = {"KUBERNETES_SERVICE_HOST": "127.77.0.1"}  # any other variable comes first
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")


class CannotStart(Exception):
    pass


def containers_of(objects, workloads=None):
    """What each container of these workloads gets from the objects, or why it can't start."""
    objects, seen = _without_nulls(list(objects)), {}
    for obj in objects if workloads is None else _without_nulls(workloads):
        if obj["kind"] not in _POD_SPECS:
            continue
        spec = obj
        for step in _POD_SPECS[obj["kind"]]:
            spec = spec.get(step, {})
        kubelet = _Kubelet(objects, obj["metadata"].get("namespace", ""), spec)
        for field in ("initContainers", "containers"):
            for container in spec.get(field, []):
                place = obj["kind"], obj["metadata"]["name"], field, container["name"]
                try:
                    seen[place] = kubelet.start(container)
                except CannotStart:
                    seen[place] = "cannot start"
    return seen


def without_added_variables(containers):
    def bare(got):
        env = {name: each for name, each in got["env"].items() if not name.startswith("SAFEAPPLY_")}
        return got | {"env": env}

    return {at: got if got == "cannot start" else bare(got) for at, got in containers.items()}


def expanded(text, variables):
    result = ""
    while text:
        if text.startswith("$$"):
            result, text = result + "$", text[2:]
        elif text.startswith("$(") and ")" in text:
            name, _, text = text[2:].partition(")")
            result += variables.get(name, f"$({name})")
        else:
            result, text = result + text[0], text[1:]
    return result


class _Kubelet:
    def __init__(self, objects, namespace, spec):
        self._volumes = {volume["name"]: volume for volume in spec.get("volumes", [])}
        self._objects = {
            (obj["kind"], obj["metadata"]["name"]): obj
            for obj in objects
            if obj["metadata"].get("namespace", "") == namespace
        }

    def start(self, container):
        env = self._variables(container)
        # A probe sees only what is written in the pod's spec.
        static = {each["name"]: str(each.get("value", "")) for each in container.get("env", [])}
        probes = [container.get(probe, {}).get("exec", {}).get("command", []) for probe in _PROBES]
        mounts, every = container.get("volumeMounts", []), _OF_SERVICES | env
        return {
            "env": env,
            "command": [expanded(str(word), every) for word in container.get("command", [])],
            "args": [expanded(str(word), every) for word in container.get("args", [])],
            "probes": [[expanded(str(word), static) for word in probe] for probe in probes],
            "lifecycle": container.get("lifecycle"),
            "files": {mount["mountPath"]: self._mounted(mount, env) for mount in mounts},
        }

    def _variables(self, container):
        env = {}
        for source in container.get("envFrom", []):
            kind = "Secret" if "secretRef" in source else "ConfigMap"
            reference = source.get("secretRef") or source["configMapRef"]
            for key, value in self._data(kind, reference, with_binary=False).items():
                env[source.get("prefix", "") + key] = value.decode(errors="replace")
        for variable in container.get("env", []):
            name, origin = variable["name"], variable.get("valueFrom", {})
            if variable.get("value") and origin:
                raise ValueError("the server refuses a variable with both value and valueFrom")
            if reference := origin.get("secretKeyRef") or origin.get("configMapKeyRef"):
                kind = "Secret" if "secretKeyRef" in origin else "ConfigMap"
                data = self._data(kind, reference, with_binary=False)
                if reference.get("key") in data:
                    env[name] = data[reference["key"]].decode(errors="replace")
                elif not reference.get("optional"):
                    raise CannotStart
            else:
                env[name] = (
                    str(origin)
                    if origin
                    else expanded(str(variable.get("value", "")), _OF_SERVICES | env)
                )
        return env

    def _mounted(self, mount, env):
        volume = self._volumes.get(mount["name"], {})
        if "projected" in volume:
            sources, owner = volume["projected"].get("sources", []), volume["projected"]
        elif "configMap" in volume:
            sources, owner = [{"configMap": volume["configMap"]}], volume["configMap"]
        elif owner := volume.get("secret"):
            sources = [{"secret": owner | {"name": owner.get("secretName")}}]
        else:
            return mount["name"]
        files = {}
        for source in sources:
            files |= self._files(source, owner.get("defaultMode", 0o644))
        below = mount.get("subPath") or expanded(mount.get("subPathExpr", ""), env)
        return {
            path: file
            for path, file in files.items()
            if not below or f"{path}/".startswith(f"{below}/")
        }

    def _files(self, source, mode):
        reference = source.get("secret") or source.get("configMap")
        if not reference:
            return {str(source): None}
        data = self._data("Secret" if "secret" in source else "ConfigMap", reference)
        items = reference.get("items") or [{"key": key, "path": key} for key in data]
        if not reference.get("optional") and any(item.get("key") not in data for item in items):
            raise CannotStart
        return {
            item["path"]: (data[item["key"]], item.get("mode", mode))
            for item in items
            if item.get("key") in data
        }

    def _data(self, kind, reference, with_binary=True):
        obj = self._objects.get((kind, reference.get("name")))
        if obj is None and not reference.get("optional"):
            raise CannotStart
        plain, encoded = ("stringData", "data") if kind == "Secret" else ("data", "binaryData")
        binary = (obj or {}).get(encoded, {}) if with_binary or kind == "Secret" else {}
        return {key: _decoded(value) for key, value in binary.items()} | {
            key: str(value).encode() for key, value in (obj or {}).get(plain, {}).items()
        }


def _decoded(value):
    try:
        return base64.b64decode(value)
    except ValueError:  # a few charts have such Secrets
        return value.encode()


def _without_nulls(node):
    if isinstance(node, dict):
        return {key: _without_nulls(value) for key, value in node.items() if value is not None}
    return [_without_nulls(each) for each in node] if isinstance(node, list) else node
