"""Real apps with a canary for each of their passwords, and what a viewer can read of those."""

import json
import re

from harness.builders import manifest, pod_template
from harness.canaries import canary
from harness.public_data import PUBLIC

_CHARTS = (
    "SigNoz--postgresql",
    "community-charts--mlflow",
    "fluent--fluent-bit",
    "grafana-community--grafana",
    "helm--nats",
)
_MORE_CHARTS = (
    "helm--gangway",
    "helm--cerebro",
    "helm--incubator-spring-cloud-data-flow",
    "helm--unifi",
    "influxdata--telegraf-ds",
    "newrelic--synthetics-minion",
)
_KINDS = ("Secret", "ConfigMap", "Deployment", "StatefulSet", "DaemonSet")
_READABLE = "cm,deploy,sts,ds,cronjob,job,rs,controllerrevisions,pods"


def apps(*, every=False):
    """Each call gives new passwords."""
    backup = {"args": ["backup", f"--password={canary()}"]}
    template = pod_template("backup", container=backup, pod={"restartPolicy": "Never"})
    spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": {"template": template}}}
    objects = [manifest("batch/v1", "CronJob", "backup", spec=spec)]
    for name in _CHARTS + _MORE_CHARTS * every:
        chart = json.loads((PUBLIC / "charts" / f"{name}.json").read_text())
        text = json.dumps([obj for obj in chart["objects"] if obj["kind"] in _KINDS])
        for planted in chart["planted"]:
            text = text.replace(planted["value"], canary())
        objects += json.loads(re.sub(r"Basic [\w+/=]+", f"Bearer {canary()}", text))
    for obj in objects:
        obj["metadata"].pop("namespace", None)
        if obj["apiVersion"] == "extensions/v1beta1":
            selector = {"matchLabels": obj["spec"]["template"]["metadata"]["labels"]}
            obj |= {"apiVersion": "apps/v1", "spec": obj["spec"] | {"selector": selector}}
    return objects


def canaries_in(node):
    return set(re.findall(r"CANARY[0-9a-f]{12}", json.dumps(node)))


def dump(cluster, user):
    return json.loads(cluster.kubectl("get", _READABLE, "-o", "json", user).stdout)["items"]


def at_field(node, field):
    """The value that a finding's field names."""
    for name, quoted, index, key in re.findall(
        r'\[name=(.*?)\]|\["(.*?)"\]|\[(\d+)\]|([\w-]+)', field
    ):
        if name:
            (node,) = (each for each in node if each["name"] == name)
        else:
            node = node[int(index) if index else quoted or key]
    return node


def value_of(finding, objects):
    """The live value that a finding names, or only the line that it names."""
    identity = finding["kind"], finding["name"]
    (obj,) = (each for each in objects if (each["kind"], each["metadata"]["name"]) == identity)
    value = at_field(obj, finding["fields"][0])
    return value.split("\n")[finding["line"] - 1] if finding["line"] else value
