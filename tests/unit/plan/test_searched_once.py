"""From the index to the masked result, each version of an object is searched once."""

import json
from collections import Counter

import pytest

from harness.builders import deployment, secret
from harness.canaries import canary
from harness.planning import stored, target_of
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.planning import make_plan
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge
from kubectl_safeapply.secrecy.detect.known import known_values
from kubectl_safeapply.secrecy.mask.objects import mask_change, mask_object
from kubectl_safeapply.secrecy.rules.fields import Walk


@pytest.fixture
def searches(monkeypatch):
    """How often each object was searched, by its content."""
    counts, walk = Counter(), Walk.__init__

    def counting(self, guesser, obj):
        counts[json.dumps(obj, sort_keys=True)] += 1
        walk(self, guesser, obj)

    monkeypatch.setattr(Walk, "__init__", counting)
    return counts


@pytest.mark.parametrize(
    "make",
    [
        lambda: secret(stringData={"password": canary()}),
        lambda: deployment(env={"DB_PASSWORD": canary()}),
    ],
    ids=["Secret", "Deployment"],
)
def test_no_version_is_searched_twice(make, searches):
    live = stored(make())
    searches.clear()
    target = target_of(make())
    known = known_values([target.findings, target.live_findings(live)])
    plan = make_plan(target.with_known(known), live, ApplyOptions(Knowledge()))
    assert plan.is_sensitive
    mask_change(plan.findings.of(live), plan.findings.of(plan.after))
    mask_object(plan.findings.of(plan.after))
    assert len(searches) >= 3  # the manifest, the live object and the result
    assert set(searches.values()) == {1}
