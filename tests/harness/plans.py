"""What `diff` plans, by the name of each object."""

import json


def plan(cluster, *args, code=None):
    report = json.loads(cluster.safeapply("diff", "-o", "json", *args, code=code).stdout)
    return {each["name"]: (each["action"], each["changedPaths"]) for each in report["objects"]}
