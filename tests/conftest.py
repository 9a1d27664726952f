import contextlib

import pytest

pytest.register_assert_rewrite("harness")

from harness.cluster import Cluster  # noqa: E402
from harness.kubelet import kubelet  # noqa: E402
from support.cluster.control_plane import control_plane, controllers  # noqa: E402


@pytest.fixture(scope="session")
def plane():
    with control_plane() as running:
        yield running


@pytest.fixture(autouse=True)
def _skip_on_older_servers(request):
    """The server is asked, as KUBEBUILDER_ASSETS may hold any version."""
    for minor, feature in (mark.args for mark in request.node.iter_markers("needs_kubernetes")):
        if request.getfixturevalue("plane").minor_version() < minor:
            pytest.skip(f"{feature} needs Kubernetes 1.{minor}")


@pytest.fixture
def cluster(plane, tmp_path):
    """A namespace of its own on the shared control plane. It is scanned for canaries afterwards."""
    cluster = Cluster(plane, tmp_path)
    yield cluster
    cluster.scan_for_canaries()


@pytest.fixture(scope="session")
def busy_plane():
    with control_plane(webhooks=True) as running, controllers(running), kubelet(running):
        yield running


@pytest.fixture
def busy_cluster(busy_plane, tmp_path):
    """Like `cluster`, but controllers run, pods get a status, and webhooks are called."""
    cluster = Cluster(busy_plane, tmp_path)
    yield cluster
    cluster.scan_for_canaries()


@pytest.fixture
def empty_cluster(tmp_path_factory):
    """Starts whole control planes, for tests that need one to themselves."""
    with contextlib.ExitStack() as stack:

        def start(*flags):
            running = stack.enter_context(control_plane(flags))
            cluster = Cluster(running, tmp_path_factory.mktemp("cluster"))
            stack.callback(cluster.scan_for_canaries)
            return cluster

        yield start
