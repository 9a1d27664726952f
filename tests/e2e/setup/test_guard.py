import json

import pytest
import yaml

from harness.builders import RECORD, secret
from harness.canaries import assert_no_canary, b64, canary
from harness.cluster import eventually, needs_kubernetes

pytestmark = needs_kubernetes(30, "ValidatingAdmissionPolicy")

KEY = {"SAFEAPPLY_KEY": "A" * 43 + "="}
COMPLAINT = "use kubectl safeapply"


@pytest.fixture
def install(cluster):
    """Installs the guard for the test's namespace alone, and waits until it acts."""
    cluster.leaves_leak_on_purpose = True
    installed = []

    def install(*flags):
        policy, binding = yaml.safe_load_all(cluster.safeapply("guard", *flags).stdout)
        name = cluster.namespace
        policy["metadata"]["name"] = binding["metadata"]["name"] = name
        here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}
        binding["spec"] |= {"policyName": name, "matchResources": here}
        cluster.safeapply(policy, binding)
        installed.extend([binding, policy])
        probe = ["apply", "--dry-run=server", secret("probe", stringData={"a": "b"})]
        eventually(lambda: COMPLAINT in cluster.kubectl(*probe, code=None).stderr)

    yield install
    for obj in installed:
        cluster.request("DELETE", cluster.path(obj))


def test_by_default_a_leak_is_let_through_with_a_warning_and_audited(cluster, install):
    install()
    result = cluster.kubectl("apply", secret("warned", stringData={"a": canary()}))
    assert result.stderr.startswith("Warning: ") and COMPLAINT in result.stderr
    assert cluster.get(secret("warned"))

    def audited():
        lines = cluster.plane.audit_log.read_text().splitlines()
        return [line for line in lines if '"warned"' in line and "validation_failure" in line]

    assert_no_canary(eventually(audited)[0], "the audit log")


def test_deny_refuses_leaks_and_lets_everything_else_pass(cluster, install):
    old = secret("old", stringData={"a": canary()})
    cluster.kubectl("apply", old)
    install("--deny")

    def verdict(record):
        path = cluster.path(secret(), named=False) + "?dryRun=All"
        return cluster.request("POST", path, secret(annotations={RECORD: record}))[0]

    stripped = json.dumps(secret(data={"a": "<redacted>"}))
    for record, status in [
        (json.dumps(secret(data={"a": b64(canary())})), 403),
        (json.dumps(secret(stringData={"a": "}" + canary()}), indent=2), 403),
        (json.dumps(secret(stringData={"a": "<redacted>", "b": "", "c": canary()})), 403),
        (json.dumps(secret(data={}, stringData={"a": canary()})), 403),
        (json.dumps(secret(labels={"data": "yes"}, data={}, type="Opaque")), 201),
        (stripped, 201),
        (stripped.replace("<", "\\u003c").replace(">", "\\u003e"), 201),
    ]:
        assert verdict(record) == status, record

    cluster.safeapply(secret(stringData={"a": canary()}))
    cluster.safeapply(secret(stringData={"a": canary()}), "--secrets=encrypt", env=KEY)
    before = cluster.get(secret())
    refused = cluster.kubectl("apply", "--force", secret(stringData={"a": canary()}), code=1)
    assert "Forbidden" in refused.stderr
    refill = ["apply", "--server-side", secret(stringData=cluster.secret_data())]
    assert COMPLAINT in cluster.kubectl(*refill, code=1).stderr
    assert cluster.get(secret()) == before

    cluster.patch(old, {"metadata": {"labels": {"by": "a-controller"}}})
    assert "secret/old scrubbed" in cluster.safeapply("scrub", "secrets").stdout
