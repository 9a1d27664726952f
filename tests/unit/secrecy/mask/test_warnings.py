import re

import pytest

from harness.builders import config_map, deployment, secret
from harness.canaries import b64
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.mask.admission import safe_warnings

SHOWN = [
    "v1 is deprecated",
    "it mustn't be so, and the team's rule doesn't allow it",
    "v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice",
    "batch/v1beta1 CronJob is deprecated in v1.21+, unavailable in v1.25+; use batch/v1 CronJob",
    'spec.template.spec.containers[0].env[1]: hides previous definition of "DB_PASSWORD"',
    'would violate PodSecurity "restricted:v1.30": container "app" must not set runAsUser=0',
    'must set securityContext.capabilities.drop=["ALL"]',
    "web-7 has no team label, and uses the key s3_key",
]


@pytest.mark.parametrize("text", SHOWN)
@pytest.mark.parametrize("value", ["CANARY1", "", "pre"])
def test_a_warning_in_ordinary_words_is_shown(text, value):
    obj = deployment("web-7", env={"DB_PASSWORD": value}, labels={"s3_key": "x"})
    assert safe_warnings([text], Findings({}), [obj]) == (text,)


@pytest.mark.parametrize(
    ("row", "value"),
    [
        ("bad value «canary1»", "CANARY1"),
        ("bad value «CANARY...»", "CANARY123456"),
        ("bad value «can***»", "canarybird"),
        ("bad value «canarybird»", b64("canarybird")),
        ('bad value "«abc»"', "abc\n"),
        (r'bad value "«a\"b\nc»"', 'a"b\nc'),
        (f"bad value «{b64('canarybird')}»", "canarybird"),
        (f"bad value «{b'canarybird'.hex()}»", "canarybird"),
        ("the password has «10» characters", "canarybird"),
        ("the password has «ten» characters", "canarybird"),
        ('the password "«tiger»" is too common', "postgres://scott:tiger@db/app"),
        ("user root may not use «toor»", "mysql://root:toor@db/x"),
        ("it starts with «hunt»", "hunter-Tiger7!x"),
        ("it is «hunxxxxxxxxxxxx» or «???????»", "hunter-Tiger7!x"),
        ("the «cost-center» label is missing", "a: the\nb: cost-center x"),
        ("too short (len=«10»)", "canarybird"),
        ("its hash is «5f4dcc3b»", "canarybird"),
        ("replaced by «Yt5nRb7cWe1q»", "canarybird"),
        ("«correct horse, a (battery)» is a phrase", "correct horse, a (battery)"),
        ("it starts with '«can»'", "canarybird"),
    ],
)
def test_each_word_that_may_tell_of_a_value_is_redacted(row, value):
    obj = secret(stringData={"password": value}, labels={"size": "10"})
    shown = safe_warnings([re.sub("[«»]", "", row)], Findings({}), [obj])
    assert shown == (re.sub("«[^»]*»", "<redacted>", row),)


def test_any_warning_about_an_object_with_nothing_sensitive_is_shown():
    assert safe_warnings(["has 10 keys"], Findings({}), [config_map(data={"a": "b"})]) == (
        "has 10 keys",
    )
