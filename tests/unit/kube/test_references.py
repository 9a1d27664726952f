import pytest

from harness.builders import (
    account,
    claim,
    config_map,
    cron_job,
    deployment,
    ingress,
    manifest,
    owned_by,
    pod,
    reading,
    role_binding,
    secret,
    widget,
)
from kubectl_safeapply.kube.references import uses_of


def volume(**source):
    return deployment(pod={"volumes": [{"name": "v", **source}]})


def custom(**spec):
    return widget("example.com", spec=spec)


KEY = {"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "x", "key": "k"}}}]}
BOTH = {"envFrom": [*reading("x")["envFrom"], *reading("x", optional=True)["envFrom"]]}
TOKEN = {"kubernetes.io/service-account.name": "x"}
CLAIM = {"kind": "PersistentVolumeClaim", "name": "x"}


@pytest.mark.parametrize(
    ("obj", "uses"),
    [
        (cron_job(container=reading("x")), "secret/x"),
        (cron_job(container=reading("x", optional=True)), "secret/x?"),
        (cron_job(container=BOTH), "secret/x"),
        (pod(ephemeralContainers=[KEY]), "configmap/x"),
        (pod(imagePullSecrets=[{"name": "x"}], serviceAccount="y"), "secret/x serviceaccount/y"),
        (volume(secret={"secretName": "x", "optional": True}), "secret/x?"),
        (volume(projected={"sources": [{"configMap": {"name": "x"}}]}), "configmap/x"),
        (volume(csi={"nodePublishSecretRef": {"name": "x"}}), "secret/x"),
        (volume(azureFile={"secretName": "x"}), "secret/x"),
        (volume(persistentVolumeClaim={"claimName": "x"}), "persistentvolumeclaim/x"),
        (ingress("x"), "secret/x"),
        (account(secrets=[{"name": "x"}]), "secret/x"),
        (secret(annotations=TOKEN), "serviceaccount/x"),
        (role_binding("b", "r", {"kind": "ServiceAccount", "name": "x"}), "serviceaccount/x"),
        (claim(spec={"dataSource": CLAIM}), "persistentvolumeclaim/x"),
        (custom(a=[{"b": cron_job(container=KEY)["spec"]}]), "configmap/x"),
        (custom(valuesFrom=[{"kind": "Secret", "name": "x"}]), "secret/x"),
        (custom(auth={"password": {"name": "x", "key": "k"}}), "secret/x configmap/x"),
        (custom(secrets=["x"], existingSecret="y"), "secret/x secret/y"),
        (pod(env={"secretName": "x"}, resourceClaims=[{"resourceClaimName": "x"}]), ""),
        (config_map(data={"secretName": "x"}), ""),
        (manifest("v1", "PersistentVolume", "v", spec={"claimRef": CLAIM}), ""),
        (owned_by(secret("x"), custom()), ""),
        (custom() | {"status": {"secretName": "x"}}, ""),
        (custom(secretRef={"name": 7}, secretName=None, kind=[]), ""),
        (manifest("apps/v1", "Deployment", "no-template"), ""),
    ],
)
def test_what_an_object_uses(obj, uses):
    found = (f"{ref}{'' if is_needed else '?'}" for ref, is_needed in uses_of(obj).items())
    assert " ".join(found) == uses


def test_a_reference_is_in_its_objects_namespace_unless_it_names_another():
    spec = {"a": {"secretRef": {"name": "x"}}, "b": {"secretRef": {"name": "x", "namespace": "b"}}}
    assert [ref.namespace for ref in uses_of(widget("g.io", namespace="a", spec=spec))] == [
        "a",
        "b",
    ]
