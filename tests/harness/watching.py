"""Every state that objects have been in, as a watch shows them."""

import json


def states_since(cluster, obj, resource_version):
    """Those of all objects of its kind in its namespace, from just after that version until now."""
    listed = cluster.request("GET", cluster.path(obj, named=False))[1]["items"]
    present = max((each["metadata"]["resourceVersion"] for each in listed), key=int)
    if present == resource_version:
        return []
    query = f"watch=1&resourceVersion={resource_version}&timeoutSeconds=20"
    states = []
    with cluster.plane.connection_pool() as pool:
        path = f"{cluster.path(obj, named=False)}?{query}"
        response = pool.request("GET", path, preload_content=False)
        pending = b""
        for chunk in response.stream():
            *lines, pending = (pending + chunk).split(b"\n")
            states += [json.loads(line)["object"] for line in lines]
            if states and states[-1]["metadata"]["resourceVersion"] == present:
                response.close()
                return states
    raise AssertionError("the watch ended before the present state")
