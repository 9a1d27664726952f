import json

import pytest

from harness.builders import MARKER, RECORD, config_map, deployment, secret, widget
from harness.canaries import b64
from harness.finding import change_of, clues, find_sensitive, masked_of
from kubectl_safeapply.kube.annotations import CHANGE_CAUSE, PUBLIC, SENSITIVE
from kubectl_safeapply.kube.paths import format_path
from kubectl_safeapply.kube.schemas import Schema
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.input_checks import input_problems
from kubectl_safeapply.secrecy.detect.known import known_values
from kubectl_safeapply.secrecy.mask.objects import mask_and_mark, mask_object
from kubectl_safeapply.secrecy.rules.names import Hint, hint_of

R, P = "<redacted>", "copper-falcon-33"
NAMES = {
    Hint.SURE: """DB_PASSWORD API_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD MYSQL_PWD db.password
        dbPassword SSHPASS SECRET_KEY_BASE DB_PASSWORD_2 MASTERKEY MinIO_SECRET_KEY password.txt
        MaxMind__LicenseKey MAX_MIND_LICENSE_KEY VAULT_SECRET_ID LDAP_BIND_PW client_secret
        Authorization X-Api-Key requirepass encryption.salt NO_REPLY_PASSWORD
        DB_PASSWORD_APP_USER""",
    Hint.LIKELY: "secret GITHUB_PAT credentials private_key WEBHOOK_SECRET",
    Hint.POSSIBLE: "STRIPE_KEY COSMOS_PRIMARY_KEY COOKIE_HASH_KEY tls.key ALLOW_EMPTY_PASSWORD",
    Hint.VAGUE: "auth BASIC_AUTH cookie routing_key",
    Hint.FAINT: "KEY MONKEY TLS_SECRET",
    Hint.ABOUT: """TOKEN_TTL PASSWORD_FILE AWS_ACCESS_KEY_ID SECRET_NAME MAX_TOKENS PASSWORD_CMD
        MIN_PASSWORD_LENGTH secrets.yaml TOKEN_PROVIDER""",
    Hint.NONE: """PUBLIC_KEY BYPASS PATH GOOGLE_APPLICATION_CREDENTIALS TOKENIZER 123 passwordKey
        AUTH_MODE""",
}

INJECTED = """db@azurekeyvault db@azurekeyvault?password gcp:secretmanager:projects/1/secrets/db
    akeyless:/prod/db vault:secret/data/db#password <path:kv/data/db#password>
    projects/shop/secrets/db/versions/1""".split()  # noqa: SIM905


@pytest.mark.parametrize("hint", NAMES)
def test_a_name_hints_at_a_credential(hint):
    names = NAMES[hint].split()
    assert {name: hint_of(name) for name in names} == dict.fromkeys(names, hint)


@pytest.mark.parametrize(
    ("value", "is_hidden"),
    [
        *((value, True) for value in ["12345", "1", "/Zq8vLm2x", "$ecret", "$2a$10$abc", "a b"]),
        *((value, True) for value in ["$(A)tail", "${A:-default}", "/data/Zq8vLm2xKp4w", "admin"]),
        *((value, False) for value in ["", "$(DB_PASSWORD)", "${env:X}", "{{ .Values.x }}"]),
        *((value, True) for value in ["Password$1", "Top$Secret", "Secret123@$(HOST)", "a@vault"]),
        *((value, False) for value in [*INJECTED, "admin:$(DB_PASSWORD)"]),
        *((value, False) for value in ["$(A):$(B)", "true", "No", "/run/secrets/db", "db.pem"]),
    ],
)
def test_under_the_name_of_a_password_a_value_is_hidden_unless_it_is_plainly_none(value, is_hidden):
    assert bool(find_sensitive(deployment(env={"DB_PASSWORD": value}))) == is_hidden


def thing(**spec):
    return widget("x.io", spec=spec)


def running(*words):
    return deployment(container={"command": [words[0]], "args": list(words[1:])})


def probed(value):
    headers = [{"name": "Authorization", "value": value}]
    return deployment(container={"livenessProbe": {"httpGet": {"httpHeaders": headers}}})


# Each makes an object around a value. With a password, it is to be masked to the one with R.
PLACES = {
    "a variable": ("env", lambda x: deployment(env={"STRIPE_KEY": x, "MODE": "a"})),
    "a URL in a variable": ("url", lambda x: deployment(env={"DB": f"postgres://a:{x}@db/shop"})),
    "a webhook, by its name": ("webhook", lambda x: thing(slackUrl=f"https://a.example.com/{x}")),
    "a ConfigMap's key": ("key", lambda x: config_map(data={"DB_PASSWORD": x, "DB_USER": "a"})),
    "a file in a ConfigMap": ("pair", lambda x: config_map(data={"secrets.ini": f"token = {x}"})),
    "a header": ("key", lambda x: probed(f"Bearer {x}")),
    "an annotation": ("key", lambda x: config_map(annotations={"example.com/api-token": x})),
    "JSON in an annotation": (
        "pair", lambda x: config_map(annotations={"a": json.dumps([{"password": x, "b": 1}])})),
    "a JSON object in an annotation": (
        "pair", lambda x: config_map(annotations={"a": json.dumps({"password": x, "b": 1})})),
    "a flag": ("flag", lambda x: running("app", f"--db-password={x}", "--user=a")),
    "the item after a flag": ("flag", lambda x: running("app", "--token", x, "--user", "a")),
    "a program's own flag": ("flag", lambda x: running("redis-cli", "-h", "db", "-a", x, "ping")),
    "a field": ("field", lambda x: thing(auth={"password": x, "user": "a"})),
    "a client's secret": ("field", lambda x: thing(clients=[{"clientId": "a", "secret": x}])),
    "a chart's values": ("field", lambda x: thing(values={"cache": {"secret": x}})),
    "a typed value": ("key", lambda x: thing(credentials=[{"type": "password", "value": x}])),
    "a field's value": ("field", lambda x: thing(password={"value": x})),
    "a list of them": ("field", lambda x: thing(apiKeys=[x])),
    "a list of one": ("field", lambda x: thing(client_secret=[x])),
    "a Secret in a chart's values": ("field", lambda x: thing(values={"authSecret": {"token": x}})),
    "a parameter": ("key", lambda x: thing(parameters=[{"name": "auth.password", "value": x}])),
    "a map of variables": ("key", lambda x: thing(env={"STRIPE_KEY": x})),
    "an embedded ConfigMap": ("key", lambda x: thing(made=config_map(data={"secret": x}))),
    "a recorded command": (
        "pair", lambda x: deployment(annotations={CHANGE_CAUSE: f"kubectl set env d DB_PASS={x}"})),
}  # fmt: skip


@pytest.mark.parametrize(("rule", "around"), PLACES.values(), ids=PLACES)
def test_only_the_credential_is_hidden(rule, around):
    assert masked_of(around(P)) == around(R)
    assert masked_of(around(R)) == around(R)
    assert [found.detector for found in find_sensitive(around(P)).values()] == [rule]


@pytest.mark.parametrize("around", [around for _, around in PLACES.values()], ids=PLACES)
def test_a_changed_credential_makes_a_changed_line(around):
    change = change_of(around(P), around("silver-heron-44"))
    assert change == (around(f"{R} (before)"), around(f"{R} (after)"))
    assert change_of(around(P), around(P)) == (around(R), around(R))


@pytest.mark.parametrize(
    "obj",
    [
        thing(passwordSecretRef={"name": "db", "key": "password"}),
        thing(passwordSecret={"secretName": "db", "password": "the-key"}),
        thing(secret="db-login", tlsSecret="web-tls", credentials="aws-2", caSecretKey="ca"),
        thing(data=[{"secretKey": "password", "remoteRef": {"key": "prod/db"}}]),
        thing(match={"secretKey": "password", "remoteRef": {}}, secretKeys=["a"]),
        thing(description="Password for the user; pass it with --secret at start"),
        thing(encryptedData={"password": "AgB" + "Zq8vLm2x" * 40}),
        thing(objects=[secret(data={"a": "${A}", "b": "{{ b | base64 }}"})]),
        config_map(data={"my-key": "bucket: a\nregion: b\n", "TLS_CERT_SECRET": "web-tls"}),
        deployment(env={"WEBHOOK_SECRET": "shop-webhook-cert", "JWT_KEY_ID": "Gb38a-9f7x-gd2j"}),
        config_map(data={"credentials": '{\n  "s3SecretKeyName": "key",\n  "region": "a"\n}'}),
        thing(automountServiceAccountToken=False, password=None, token=""),
        config_map(labels={"token": P}, annotations={"example.com/auth-secret": "basic-auth"}),
        running("app", "--password", "--verbose", "--token-file", "a", "--pass", "$(PASS)"),
        deployment(env={"EXISTING_SECRET": "db", "PASSWORD_CMD": "cat a", "SHARD_KEY": "a"}),
    ],
)
def test_names_and_references_stay_readable(obj):
    assert mask_and_mark(Findings(obj)) == obj


@pytest.mark.parametrize(
    "obj",
    [
        thing(password=12345),
        thing(encryptedData={"password": P}),
        thing(credentials={"user": "app", "app": "s3cr3tPw9"}),
        config_map(data={"credentials": "db: hunter22\ntoken_ttl: 5\n"}),
        config_map(data={"credentials": "admin: x1\nviewer: x2\n"}),
        thing(secret="Zq8vLm2xKp4wYt5nRb7cWe1q"),
        thing(privateKey="c2VjcmV0+a=="),
        config_map(binaryData={"a": b64(f"password = {P}")}),
        config_map(data={"a": "".join(f"token{number} = x\n" for number in range(30_000))}),
    ],
)
def test_some_values_are_hidden_whole(obj):
    (found,) = find_sensitive(obj).values()
    assert not found.spans


def test_further_copies_within_the_object_are_hidden():
    def around(x):
        return config_map(data={"run": f"[ -n {x} ] && app --pass {x}", "note": f"it is {x}."})

    assert masked_of(around(P)) == around(R)
    noted = secret(data={"a": b64(P)}, annotations={"note": f"is {P}", "encoded": b64(P)})
    assert masked_of(noted)["metadata"]["annotations"] == {
        "note": f"is {R}",
        "encoded": R,
    }


@pytest.mark.parametrize("value", ["postgres", "a1b2", "shop-db-user"])
def test_a_value_that_turns_up_by_chance_is_not_searched_for(value):
    obj = config_map("shop-db-user", data={"PASSWORD": value, "NOTE": f"runs {value}"})
    assert list(find_sensitive(obj)) == [("data", "PASSWORD")]


def test_a_weak_guess_does_not_spread():
    obj = config_map(data={"SHOP_SECRET": "shop-edition", "NOTE": "runs shop-edition"})
    assert list(find_sensitive(obj)) == [("data", "SHOP_SECRET")]
    assert not known_values([Findings(obj)]).present_in(["shop-edition"])


@pytest.mark.parametrize(("value", "is_hidden"), [("db-login-01", False), ("Zq8vLm2xKp4w", True)])
def test_the_name_of_a_secret_or_a_key_is_no_copy_of_the_same_words(value, is_hidden):
    known = known_values([Findings(secret(stringData={"password": value}))])
    places = [
        {"secretKeyRef": {"name": "db", "key": value}},
        {"secret": {"secretName": value}},
        {"items": [{"key": value, "path": "a"}]},
        {"env": [{"name": "SECRET_NAME", "value": value}]},
    ]
    for spec in places:
        assert bool(Findings(thing(**spec)).with_known(known).fields) == is_hidden, spec
    assert Findings(config_map(data={"key": value})).with_known(known).fields


@pytest.mark.parametrize(
    "around",
    [
        lambda x: thing(items=[{"key": "a", "start": f"login app {x}"}]),
        lambda x: thing(authRef={"name": "db", "dsn": f"app {x}"}),
        lambda x: thing(clientSecret={"inline": x}),
        lambda x: thing(encryptedData={"a": x}),
    ],
)
def test_a_copy_beside_a_name_or_among_ciphertext_is_hidden(around):
    known = known_values([Findings(secret(stringData={"password": P}))])
    assert mask_object(Findings(around(P)).with_known(known)) == around(R)


@pytest.mark.parametrize(
    "env", [{"WEBHOOK_SECRET": "my-webhook-secret"}, {"WEBHOOK_SECRET": "webhook-secret-2024"}]
)
def test_a_made_up_password_is_no_name_of_a_secret(env):
    assert find_sensitive(deployment(env=env))


def test_reloaders_hash_is_hidden_in_output_but_is_no_credential():
    findings = Findings(deployment(env={"STAKATER_DB_SECRET": "9f" * 20}))
    assert findings.fields and not findings.exposed() and findings.as_record() == findings.obj


def test_a_credential_that_moves_to_a_place_with_no_rule_is_hidden_in_that_diff():
    change = change_of(config_map(data={"PASS": P}), config_map(data={"A": P}))
    assert change.after == config_map(data={"A": R})


def test_public_switches_off_guesses_and_nothing_else():
    notes = {PUBLIC: "/data", SENSITIVE: "/data/named"}
    obj = config_map(data={"PASSWORD": P, "named": "a"}, annotations=notes)
    assert masked_of(obj)["data"] == {"PASSWORD": P, "named": R}
    obj = secret(stringData={"a": P}, annotations={PUBLIC: "/stringData,/data"})
    assert masked_of(obj)["stringData"] == {"a": R}


def test_checksums_and_merge_keys_are_hidden_in_output_and_kept_in_the_record():
    obj = deployment()
    obj["spec"]["template"]["metadata"]["annotations"] = {"checksum/secret": "ab" * 32}
    obj["spec"]["urls"] = [f"amqp://a:{P}@mq"]
    urls = {"x-kubernetes-list-type": "set"}
    schema = Schema({"properties": {"spec": {"properties": {"urls": urls}}}})
    findings = Findings(obj, clues=clues(schema=lambda: schema))
    assert sorted(map(format_path, findings.sensitive)) == [
        'spec.template.metadata.annotations["checksum/secret"]',
        "spec.urls[0]",
    ]
    assert findings.as_record() == obj


def test_an_object_that_has_lost_a_value_gets_the_marker_even_if_only_its_record_had_one():
    recorded = json.dumps(config_map(data={"a": f"user = a\npassword = {P}"}))
    masked = mask_and_mark(Findings(config_map(annotations={RECORD: recorded})))
    assert masked["metadata"]["creationTimestamp"] == MARKER
    assert json.loads(masked["metadata"]["annotations"][RECORD])["data"] == {
        "a": f"user = a\npassword = {R}"
    }


@pytest.mark.parametrize(
    ("before", "after", "marks"),
    [
        ("[a]\npass=x1\n[b]\npass=y1", "[a]\npass=y1\n[b]\npass=x1", 2),
        ("[a]\npass=x1", "[new]\npass=y1\n[a]\npass=x1", 0),
        ("[a]\npass=x1", "[new]\npass=y1\n[a]\npass=z1", 2),
        ("user=a\npass=x1\ntoken=y1", "user=b\ntoken=y1\npass=z1", 1),
        ("amqp://a:x1@mq", "amqp://a:y1@other", 1),
    ],
)
def test_only_what_changed_in_a_file_is_marked(before, after, marks):
    change = change_of(config_map(data={"a": before}), config_map(data={"a": after}))
    assert change.after["data"]["a"].count("(after)") == marks


def test_a_flag_that_moved_and_changed_is_marked():
    change = change_of(running("app", "--token=a"), running("app", "-v", "--token=b"))
    assert change.after == running("app", "-v", f"--token={R} (after)")


@pytest.mark.parametrize(
    ("patch", "is_hidden"),
    [
        ('[{"op":"replace","path":"/data/DB_PASSWORD","value":"a"}]', True),
        ('[{"op":"add","path":"/spec/template/spec/containers/0/env/0/value","value":"a"}]', True),
        ('[{"op":"replace","path":"/spec/replicas","value":2}]', False),
    ],
)
def test_a_recorded_json_patch_is_hidden_if_it_may_set_a_credential(patch, is_hidden):
    def recorded(text):
        return deployment(annotations={CHANGE_CAUSE: f"kubectl patch d --patch={text} --type=json"})

    assert masked_of(recorded(patch)) == recorded(R if is_hidden else patch)


@pytest.mark.parametrize(
    "fields", [{"data": {"a": b64(f"password={R}")}}, {"stringData": {"a": f"password={R}"}}]
)
def test_a_masked_file_in_a_secret_is_refused_unless_it_is_called_public(fields):
    def problems(obj):
        return [problem.path[-1] for problem in input_problems(obj, find_sensitive(obj))]

    assert problems(secret(**fields)) == ["a"]
    assert problems(secret(annotations={PUBLIC: "/data/a"}, **fields)) == []


def test_a_change_cause_that_is_hidden_whole_stays_so_beside_a_recorded_patch():
    too_deep_to_search = "[" * 120
    text = f"{too_deep_to_search} password: x kubectl patch secret db --token=CANARY"
    for cause in (text, text + ' --patch={"data":{"a":"b"}}'):
        masked = masked_of(deployment(annotations={CHANGE_CAUSE: cause}))
        assert masked["metadata"]["annotations"] == {CHANGE_CAUSE: "<redacted>"}


@pytest.mark.parametrize("key", ["client_id", "image"])
def test_a_random_id_does_not_excuse_a_password_beside_it(key):
    random_id = "Zq8vLm2xKp4wTr7yHb3nQe5d"
    assert not find_sensitive(config_map(data={key: random_id}))
    text = f"{random_id} postgres://app:hunter2x@db/x"
    assert "hunter2x" in find_sensitive(config_map(data={key: text}))["data", key].parts_of(text)
