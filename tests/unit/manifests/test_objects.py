import enum

import pytest

from harness.builders import secret
from harness.canaries import assert_no_canary
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.manifest import manifests_from_objects


def test_python_objects_are_copied_flattened_and_normalised():
    policy = enum.Enum("Policy", {"ALWAYS": "Always"}, type=str)
    given = secret(spec=(1.0, policy.ALWAYS))
    first, second = manifests_from_objects(iter([given, {"kind": "List", "items": [given]}]))
    assert repr(first.body["spec"]) == "[1, 'Always']"
    assert first.body == second.body
    assert first.body["metadata"] is not given["metadata"]
    assert second.where(("spec",)) == "objects[1]"


def containing_itself():
    obj = secret()
    obj["spec"] = obj
    return obj


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        (secret(data={"a": b"CANARY"}), "type bytes"),
        (secret(data={8675309: "a"}), "key that is not a string"),
        (secret(a=float("nan")), "NaN"),
        (secret(a="CANARY\ud800"), "surrogate"),
        (secret(sops={"mac": "x"}), "still encrypted"),
        (secret(""), "metadata.name is not set"),
        (containing_itself(), "limit of 200"),
        ("CANARY", "not a Kubernetes object"),
    ],
)
def test_a_python_object_that_is_no_manifest_is_refused(obj, expected):
    with pytest.raises(InputError, match=rf"^objects\[1\]: .*{expected}") as caught:
        manifests_from_objects([secret(), obj])
    assert_no_canary(str(caught.value), "the error")
