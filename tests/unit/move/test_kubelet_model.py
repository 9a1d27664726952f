"""The model of the kubelet, by which the tests of `--move-to-secrets` judge a rewrite."""

import pytest

from harness.builders import config_map, deployment
from harness.canaries import b64
from harness.containers import containers_of, expanded


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("$(A)-$(B)", "1-$(B)"),
        ("$$(A) $$$(A) $$$$(A)", "$(A) $1 $$(A)"),
        ("$(A $ $A$", "$(A $ $A$"),
        ("$(A$(A))", "$(A$(A))"),
        ("$(REF)", "$(A)"),
        ("$($$", "$($"),
        ("$(A$$B)", "$(A$$B)"),
        ("x$(EMPTY)y \\$(A) ${A} (A) $?", "xy \\1 ${A} (A) $?"),
        ("$(A)-$(", "1-$("),
        ("$($($($(-$é", "$($($($(-$é"),
        ("$$$$$$$(B)", "$$$$(B)"),
    ],
)
def test_the_model_expands_as_the_kubelet_does(text, result):
    assert expanded(text, {"A": "1", "REF": "$(A)", "EMPTY": ""}) == result


def test_the_model_makes_variables_as_the_kubelet_does():
    def by_key(key):
        return {"configMapKeyRef": {"name": "settings", "key": key, "optional": True}}

    env = [
        {"name": "EARLY", "value": "$(LATE)"},
        {"name": "LATE", "value": "$(P_2FA)+$(KUBERNETES_SERVICE_HOST)"},
        {"name": "EMPTY"},
        {"name": "CHAIN", "value": "$(LATE)$(EMPTY)"},
        {"name": "P_B", "value": "env wins"},
        {"name": "RAW", "valueFrom": by_key("B")},
        {"name": "ABSENT", "valueFrom": by_key("none")},
    ]
    sources = [{"configMapRef": {"name": "settings"}, "prefix": "P_"}]
    settings = config_map(data={"2FA": "x", "B": "$(P_2FA)"}, binaryData={"C": b64("no")})
    (got,) = containers_of(
        [settings, deployment(container={"env": env, "envFrom": sources})]
    ).values()
    assert got["env"] == {
        "EARLY": "$(LATE)",
        "LATE": "x+127.77.0.1",
        "EMPTY": "",
        "CHAIN": "x+127.77.0.1",
        "P_2FA": "x",
        "P_B": "env wins",
        "RAW": "$(P_2FA)",
    }
