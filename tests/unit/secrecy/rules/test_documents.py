"""Credentials that only a text's structure gives away, and texts that wrap others."""

import base64
import gzip
import io
import json
import random
import re
import string
import zipfile

import pytest

from harness.builders import config_map, deployment, secret, widget
from harness.canaries import b64
from harness.finding import find_sensitive, masked_of
from kubectl_safeapply.kube.annotations import PUBLIC
from kubectl_safeapply.kube.objects import with_annotation
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.known import known_values
from kubectl_safeapply.secrecy.mask.objects import mask_text

R, P = "<redacted>", "copper-falcon-33"
SECRET = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\nstringData:\n"
SCRIPT = f"#!/bin/sh\nkubectl apply -f - <<EOF\n{SECRET}  a: %s\n  b: ${{B}}\nEOF\n"


@pytest.mark.parametrize(
    "row",
    [
        "- name: DB_PASSWORD  # from ops\n  value: «x1»\n",
        "- value: «x1»\n  name: DB_PASSWORD",
        '{"adminPassword": {"value": "«x1»"}}',
        '\ufeff{"é😀": "\\ud83d\\ude00", "adminPassword": {\n\t"value": "«a\\"b»"}}',
        "common: &pw «x1»\npassword: «*pw»\n",
        "password:\r\n  type: plain\r\n  value: '«it''s»'\r\n",
        "auth_password:\n  inline_string: «x1»",
        "{{- if .Values.db }}\nhost: {{ .Host }}\ntoken:\n  default: «x1»\n{{- end }}\n",
        "a: 1\n---\ntoken:\n  value: |\n    «one\n    two»\nuser: a",
        "passwords:\n  admin: «x1»\n  minLength: 8\nport: 1",
        "secureJsonData:\n  a: «x1»\n  b: ${B}\njsonData:\n  c: x2",
        "#!/bin/sh\ncat <<EOF\n  secureJsonData:\n    a: «x1»\n  url: a\nEOF\nls\n",
        '{"httpHeaderName1": "Authorization", "httpHeaderValue1": "«x1»"}',
        """curl -d '{"kind":"Secret","data":«{"a":"}x1"}»}' api\nls""",
        f"#!/bin/sh\ncat <<EOF\n{SECRET}  «a: |\n    x1 $HOME\n    x2»\nEOF\n",
        f"#!/bin/sh\ncat <<EOF\n{SECRET}  «a: |\n    PASSWORD=$PASSWORD\n    DSN={P}»\nEOF\n",
        "token:\n  value: «x1»\nthis line: is: no YAML",
        "token:\n  value: «x1»\ntoken:\n  value: «x2»\n",
        "file: |\n  a: 1\n  token:\n    value: «x1»\n  b: 2\n",
        json.dumps({"file": "a: 1\ntoken:\n  value: «x1»\n"}, ensure_ascii=False),
        "#!/bin/sh\ncat <<EOF\nenv:\n- name: DB_PASSWORD # a\n  value: «x1»\nEOF\nls\n",
        "set -e\ncat <<EOF\n  - value: «x1»\n    name: DB_PASSWORD\n  - value: a\nEOF\n",
        """curl -d '{"value":"«x1»","name":"DB_PASSWORD"}' api""",
        '{"msg":"a"}\n12:00 {"adminPassword":{"value":"«x1»"}}\n',
        '// a: b: c\n{\n  "token": {\n    "value": "«x1»"\n  }\n}',
        SECRET + '  a: «{{ "x1" | b64enc }}»\n  # b: «x2»\n',
        f"#!/bin/sh\ncat <<EOF\n{SECRET}  «a: $(echo -n x1 | base64)»\nEOF\n",
        "import common.conf\npassword = «Xk4mQ[9zR2vLp7w»",
        "#!/bin/sh\ncat <<'EOF'\npassword=«$XkmQzRvLpw»\nEOF",
        "UPSTREAM='«IAQhFFK0KUAHF1p+uOAeGh${8eB*N-wR»' run",
        "upstream: «k7(x2m_q9@vz4w*p8rt3=yb6n!h5d&s0f#j1^c+a)e%u-i$o»\n",
        'mysql -e "select a | b" -p«x1»',
        "args: [redis-cli, -a, «x1», ping]\nsecret_key: ''",
        SECRET + "  a: «x1»\n  b: '{{ .b }}'\n",
        '{"kind": "Secret", "data": {"a": "«eDE=»"}}',
        f"#!/bin/sh\nkubectl apply -f - <<EOF\n{SECRET}  «a: x1\n  b: $B»\nEOF\n",
    ],
)
def test_only_the_credential_of_a_document_is_hidden(row):
    masked = re.sub("«[^»]*»", R, row)
    assert mask_text(re.sub("[«»]", "", row)) == masked
    assert mask_text(masked) == masked


@pytest.mark.parametrize(
    "around",
    [
        lambda x: {"password": {"type": "plain", "value": x}},
        lambda x: {"params": [{"name": "DB_PASSWORD", "default": x}]},
        lambda x: {"secureJsonData": {"a": x}, "jsonData": {"a": "x1"}},
        lambda x: {"secureJsonData": {"a": {"b": x}}},
        lambda x: {"key": "request.headers[x-api-key]", "values": [x]},
        lambda x: {"description": f"see postgres://app:{x}@db"},
        lambda x: {"apiKeys": {"billing": x, "header": "X-Key"}},
        lambda x: {"httpHeaderName1": "X-Api-Key", "httpHeaderValue1": x, "httpHeaderValue2": "a"},
        lambda x: {"auth": {"header": "Authorization", "value": x}},
        lambda x: deployment(env={"HEADER_NAME": "X-Auth-Token", "HEADER_VALUE": x}),
        lambda x: config_map(data={"a.header": "Authorization", "a.header.value": x}),
        lambda x: {"headers": {"authorization": {"exact": x}}},
        lambda x: {"env": {"NO_REPLY_PASSWORD": x, "DB_PASSWORD_APP_USER": x}},
    ],
)
def test_a_value_takes_the_name_beside_or_above_it(around):
    assert masked_of(widget("x.io", spec=around("x1")))["spec"] == around(R)


def test_a_name_that_describes_a_credential_does_not_excuse_a_password():
    env = {"PASSWORD_HINT": "Tr0ub4dor!x", "SECRET_NAME": "db-login-01", "TOKEN_TTL": "30m"}
    assert masked_of(deployment(env=env)) == deployment(env=env | {"PASSWORD_HINT": R})


def test_random_values_are_hidden_under_any_name_and_in_any_position():
    rng, alphabet = random.Random(1), string.ascii_letters + string.digits + "-_"
    values = ["".join(rng.choices(alphabet, k=rng.randint(24, 40))) for _ in range(500)]
    hidden = [mask_text(f"login app {value} now") == f"login app {R} now" for value in values]
    assert sum(hidden) >= 0.97 * len(values)


@pytest.mark.parametrize(
    "text",
    [
        "import db\ndef login(password, token):\n    db.login(password=password, token=token)\n",
        'import os\nauth = get()\nheaders = {"Authorization": auth, "X-Token": f"Bearer {auth}"}',
        "import jwt\nself.token = jwt.encode(\n    claims)\n",
        "#!/bin/sh\npw=$(cat /a)\napp --password=$pw\nTOKEN=$tok run\n",
        'const password = process.env.PASSWORD || "";',
        "import a\napi_key = cfg.api_key\ndef f(password: str = None): pass",
        '#!/bin/sh\ncurl -u "$u:$p" a; docker run -u 1000:1000 i\nsshpass -f a true -p 2222',
        "model: deepseek-ai/DeepSeek-R1-Distill-Qwen-32B-W8A8",
        "/nix/store/b6gvzjyb2pg0kjfwrjmg1vfhh54ad73z-firefox",
        "role/eksctl-prod-nodegroup-ng-1-NodeInstanceRole-1X9K2M4P7QZ3A",
        SCRIPT % "$A",
        SCRIPT % "$(echo -n $a | base64)",
        SCRIPT % "|\n    type: s3\n    secret_key: $SECRET_KEY",
        "cat <<EOF\nref:\n  kind: Secret\n  name: db\ndata:\n  a: b\nEOF\n",
        SCRIPT % "$A" + "cat <<EOF\nkind: ConfigMap\ndata:\n  a: b\nEOF\n",
        """curl -d '{"kind":"Secret","data":{"a":"'"$A"'","b":"${B}"}}' api""",
        "staticPasswords:\n- email: a@example.com\n  hashFromEnv: HASH\n",
        "api_key: !env_var SONARR_API_KEY",
        "- name: GITHUB_TOKEN_SECRET_KEY\n  value: token\n",
    ],
)
def test_code_variables_and_names_of_secrets_stay_readable(text):
    assert mask_text(text) == text


@pytest.mark.parametrize(
    "text", ['import db\ndb.login(password="x1")', "import a\nINI = '\npassword = x1\n'"]
)
def test_a_literal_in_a_script_is_hidden(text):
    assert mask_text(text) == text.replace("x1", R)


def test_public_lifts_a_script_that_builds_a_secret():
    obj = config_map(data={"run": SCRIPT % "literal"})
    assert [found.detector for found in find_sensitive(obj).values()] == ["manifest"]
    assert not find_sensitive(with_annotation(obj, PUBLIC, "/data/run"))


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("original", content)
    return buffer.getvalue()


def packed(text, pack=bytes):
    return base64.b64encode(pack(text.encode())).decode()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zipped])
@pytest.mark.parametrize("name", ["banzaicloud.com/last-applied", "example.com/copy"])
def test_a_packed_copy_of_a_secret_is_a_leak(name, pack):
    obj = secret(annotations={name: packed(json.dumps({"data": {"a": b64("x1")}}), pack)})
    assert masked_of(obj)["metadata"]["annotations"] == {name: R}
    assert list(Findings(obj).leaks()[name]) == [("data", "a")]


@pytest.mark.parametrize(
    ("content", "is_hidden"),
    [
        (json.dumps({"name": "shop", "manifest": f"---\n# Source: a\n{SECRET}  a: x1\n"}), True),
        (json.dumps({"name": "shop", "config": {"db": {"password": "x1"}}}), True),
        (json.dumps({"name": "shop", "manifest": "kind: Service\n"}), False),
        (" " * 10**7, True),
    ],
    ids=["a Secret", "values", "nothing", "too large"],
)
def test_a_release_in_a_config_map_is_looked_into(content, is_hidden):
    obj = config_map(data={"release": packed(content, gzip.compress)})
    assert (masked_of(obj)["data"] == {"release": R}) == is_hidden


@pytest.mark.parametrize(
    "text",
    [
        "token: &a0 [x, x]\n"
        + "".join(f"b{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)),
        "token: ''\n" + "".join(f"{' ' * n}a:\n" for n in range(300)),
    ],
    ids=["aliases", "depth"],
)
def test_a_document_past_the_limits_is_hidden_whole(text):
    assert mask_text(text) == R


@pytest.mark.parametrize(
    ("value", "is_hidden"),
    [
        ("k7x2mq9vz4wp8rt3yb6n", True),
        ("3f2b8c1e-9a4d-4e7b-b6c5-1d2e3f4a5b6c", True),
        ("Europe/Berlin", False),
        ("Shop_Production", False),
        ("db-1.shop.svc:5432", False),
    ],
)
def test_a_secrets_value_is_hidden_in_other_objects_unless_it_is_ordinary(value, is_hidden):
    known = known_values([Findings(secret(stringData={"a": value}))])
    assert (
        bool(Findings(config_map(data={"name": f"is {value}"})).with_known(known).fields)
        == is_hidden
    )
