"""Credentials outside Secrets, through every command."""

import json
import subprocess

import pytest
import yaml

import kubectl_safeapply
from harness.age_keys import IDENTITY, RECIPIENT
from harness.builders import MARKER, RECORD, config_map, deployment, secret
from harness.canaries import assert_no_canary, b64, canary
from harness.places import DOCS
from harness.public_data import PUBLIC, needs_public_data
from kubectl_safeapply.kube.annotations import CHANGE_CAUSE
from support.cluster.programs import companion_programs

R = "<redacted>"


def shop(password, level="info"):
    ini = f"[log]\nlevel = {level}\n[db]\npassword = {password}\n"
    url = f"postgres://shop:{password}@db/shop"
    return (
        config_map(data={"DB_PASSWORD": password, "app.ini": ini}),
        deployment(env={"DATABASE_URL": url}, container={"args": [f"--db-password={password}"]}),
    )


def changed_lines(result):
    lines = result.stdout.splitlines()
    return [" ".join(line.split()) for line in lines if line[:2] in ("+ ", "- ")]


@pytest.mark.parametrize("mode", [[], ["--server-side"]])
def test_a_config_file_gets_an_ordinary_diff_on_every_run(cluster, mode):
    password = canary()
    assert "+ level = info" in changed_lines(cluster.safeapply("diff", *shop(password), code=1))
    for old, new in [(None, "info"), ("info", "warn"), ("warn", "error")]:
        if old:
            diff = cluster.safeapply("diff", *shop(password, new), code=1)
            assert changed_lines(diff) == [f"- level = {old}", f"+ level = {new}"]
        printed = cluster.safeapply(*mode, "-o", "yaml", *shop(password, new)).stdout
        assert f"postgres://shop:{R}@db/shop" in printed
    assert cluster.get(config_map())["data"] == shop(password, "error")[0]["data"]
    assert cluster.safeapply(*shop(password, "error")).stdout.count("unchanged") == 2
    rotated = changed_lines(cluster.safeapply("diff", *shop(canary(), "error"), code=1))
    assert [line.count(f"{R} (after)") for line in rotated if line[0] == "+"] == [1, 1, 1, 1]
    cluster.safeapply("audit", "cm,deploy")
    cluster.safeapply("drift", "cm,deploy")


def test_what_stock_kubectl_leaked_is_found_by_rule_and_scrubbed(cluster):
    password = canary()
    cluster.kubectl("apply", *shop(password))
    report = json.loads(cluster.safeapply("audit", "cm,deploy", "-o", "json", code=1).stdout)
    assert [each["rules"] for each in report["findings"]] == [["key", "pair"], ["flag", "url"]]
    assert f"password = {R}" in cluster.safeapply("view-last-applied", "cm/settings").stdout
    cluster.safeapply("scrub", "cm,deploy")
    assert "Looked at each object's own" in cluster.safeapply("audit", "cm,deploy").stdout
    assert cluster.safeapply(*shop(password)).stdout.count("unchanged") == 2
    diff = cluster.safeapply("diff", *shop(password, "warn"), code=1)
    assert changed_lines(diff) == ["- level = info", "+ level = warn"]


def test_a_sealed_guess_comes_back_whole(cluster):
    settings, _ = shop(canary())
    env = {"SAFEAPPLY_KEY": cluster.safeapply("keygen").stdout}
    cluster.safeapply("--secrets=encrypt", settings, env=env)
    viewed = cluster.safeapply(
        "view-last-applied", "cm/settings", "--reveal", env=env, reveals=True
    )
    revealed = yaml.safe_load(viewed.stdout)
    assert (revealed["data"], revealed["metadata"]["annotations"]) == (settings["data"], {})
    assert "1 in sync" in cluster.safeapply("drift", "cm/settings", env=env).stdout


def test_a_recorded_patch_is_found_and_scrubbed(cluster):
    value = canary()
    cluster.create(secret())
    patch = json.dumps({"stringData": {"dsn": f"{value} --and=more"}})
    cluster.kubectl("patch", "secret", "db", "-p", patch, "--record")
    found = cluster.safeapply("audit", "secrets", code=1).stdout.splitlines()[1].split()
    assert (found[2], found[-1]) == (CHANGE_CAUSE, "change-cause")
    assert "secret/db scrubbed" in cluster.safeapply("scrub", "secrets").stdout
    notes = cluster.get(secret())["metadata"]["annotations"]
    assert notes == {CHANGE_CAUSE: f"kubectl patch secret db --patch={R} --record=true"}
    assert cluster.secret_data() == {"dsn": f"{value} --and=more"}
    cluster.safeapply("audit", "secrets")


def test_a_credential_in_another_annotation_is_found_and_left(cluster):
    cluster.leaves_leak_on_purpose = True
    notes = {"example.com/upstream": f"https://a:{canary()}@example.com"}
    cluster.create(config_map(annotations=notes))
    assert "example.com/upstream" in cluster.safeapply("audit", "cm", code=1).stdout
    assert "holds a credential; it is left" in cluster.safeapply("scrub", "cm").stderr
    assert cluster.get(config_map())["metadata"]["annotations"] == notes


def test_mask_needs_no_cluster_and_its_output_cannot_be_applied(cluster):
    objects, no_cluster = shop(canary()), {"KUBECONFIG": "absent"}
    one = json.loads(cluster.safeapply("mask", "-o", "json", objects[0], env=no_cluster).stdout)
    assert (one["data"], one["metadata"]["creationTimestamp"]) == (shop(R)[0]["data"], MARKER)
    assert json.loads(cluster.safeapply("mask", "-o", "json", *objects).stdout)["kind"] == "List"
    fields = cluster.safeapply("mask", "-o", "fields", objects[0]).stdout
    assert [line.split() for line in fields.strip().splitlines()[1:]] == [
        ["configmap/settings", "data.DB_PASSWORD", "key"],
        ["configmap/settings", 'data["app.ini"]', "pair"],
    ]
    masked = cluster.safeapply("mask", *objects).stdout
    assert cluster.safeapply("mask", "-f", "-", stdin=masked).stdout == masked
    cluster.safeapply("-f", "-", stdin=masked, code=1)
    cluster.kubectl("apply", "-f", "-", stdin=masked, code=1)
    assert "in place of a credential" in cluster.safeapply(shop(R)[1], code=1).stderr
    assert cluster.get(config_map()) is cluster.get(deployment()) is None


def test_mask_hides_an_export_with_its_record(cluster):
    cluster.leaves_leak_on_purpose = True
    cluster.kubectl("apply", *shop(canary()), secret(stringData={"a": canary()}))
    export = cluster.kubectl("get", "cm,deploy,secrets", "-o", "yaml").stdout
    masked = list(yaml.safe_load_all(cluster.safeapply("mask", "-f", "-", stdin=export).stdout))
    assert [RECORD in each["metadata"]["annotations"] for each in masked] == [True] * 3


def test_what_sops_decrypted_is_hidden_even_when_it_later_comes_in_the_clear(cluster):
    settings = config_map(data={"licence": f"for {canary()}", "mode": "a"})
    path = cluster.folder / "settings.yaml"
    path.write_text(yaml.safe_dump(settings))
    sops = [companion_programs() / "sops", "--encrypt", "--age", RECIPIENT, "-i"]
    subprocess.run([*sops, "--encrypted-regex", "^licence$", path], check=True)
    env = {"SOPS_AGE_KEY": IDENTITY, "PATH": str(companion_programs())}
    fields = cluster.safeapply("mask", "-f", path, "-o", "fields", env=env).stdout
    assert fields.split()[3:] == ["configmap/settings", "data.licence", "sops"]
    assert "+  mode: a" in cluster.safeapply("diff", "-f", path, env=env, code=1).stdout
    cluster.safeapply("-f", path, "-o", "yaml", env=env)
    assert cluster.record(settings)["data"] == {"licence": R, "mode": "a"}
    cluster.safeapply("-o", "yaml", config_map(data={"licence": f"for {canary()}"}))


RULES = """
rules:
- match: {kind: ConfigMap}
  sensitive: [/data/terms]
  public: [/data/DEMO_PASSWORD]
"""


def test_rules_serve_apply_audit_scrub_mask_and_python(cluster, monkeypatch):
    settings = config_map(data={"terms": canary(), "DEMO_PASSWORD": "demo"})
    hidden = {"terms": R, "DEMO_PASSWORD": "demo"}
    rules = cluster.folder / "rules.yaml"
    rules.write_text(RULES)
    masked = cluster.safeapply("mask", settings, env={"SAFEAPPLY_RULES": str(rules)})
    assert yaml.safe_load(masked.stdout)["data"] == hidden
    cluster.kubectl("apply", settings)
    assert "data.terms   named" in cluster.safeapply("audit", "cm", "--rules", rules, code=1).stdout
    cluster.safeapply("scrub", "cm", "--rules", rules)
    assert cluster.record(settings)["data"] == hidden
    cluster.safeapply("--rules", rules, settings)
    cluster.safeapply("audit", "cm")
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    monkeypatch.setenv("HOME", str(cluster.home))
    (result,) = kubectl_safeapply.apply([settings], rules=rules)
    assert (result.action, result.object["data"]) == ("unchanged", hidden)
    warned = cluster.safeapply("--rules", rules, secret()).stderr
    assert warned == f"Warning: {rules}:3: the rule matches no object\n"


def test_a_named_variable_stays_hidden_under_a_new_name(cluster):
    value, flag = canary(), "--sensitive=deploy:/spec/template/spec/containers/0/env/0/value"
    cluster.safeapply("--server-side", flag, deployment(env={"DSN": value}))
    for each in (value, canary()):
        assert_no_canary(cluster.safeapply("-oyaml", deployment(env={"DB": each})).stdout, "output")


@needs_public_data
def test_one_rule_keeps_the_values_that_harbor_makes_up_at_each_rendering(cluster):
    (path,) = PUBLIC.glob("charts/*goharbor*.json")
    objects = json.loads(path.read_text())["objects"]
    secrets = [each for each in objects if each["kind"] == "Secret" and each.get("data")]
    for each in secrets:
        each["metadata"].pop("namespace", None)
    rules = cluster.folder / "rules.yaml"
    rules.write_text("rules:\n- match: {kind: Secret, name: '*harbor*'}\n  create-only: [/data/*]")
    cluster.safeapply("--rules", rules, *secrets)
    before = [cluster.get(each)["data"] for each in secrets]
    again = [each | {"data": dict.fromkeys(each["data"], "bmV3")} for each in secrets]
    assert "give --rules" in cluster.safeapply("diff", *again).stderr
    assert (
        cluster.safeapply("--rules", rules, *again).stdout.count("unchanged") == len(secrets) >= 5
    )
    assert [cluster.get(each)["data"] for each in secrets] == before


def test_a_secrets_value_is_hidden_in_other_objects_and_a_user_name_is_not(cluster):
    key = canary()
    db = secret(stringData={"api": key, "user": "postgres", "host": "db-1.shop.svc"})
    settings = config_map(data={"UPSTREAM": key, "note": "postgres at db-1.shop.svc"})
    plan = cluster.safeapply("diff", "-o", "markdown", settings, db, code=1).stdout
    assert "postgres at db-1.shop.svc" in plan
    cluster.safeapply("mask", settings, db)
    cluster.safeapply(settings, db)
    # Without the Secret, only the record still tells.
    assert cluster.safeapply(settings).stdout == "configmap/settings unchanged\n"
    cluster.safeapply("-oyaml", config_map(data={"UPSTREAM": key, "note": "changed"}))


def test_the_old_side_of_a_move_into_a_secret_and_of_a_rotation_is_hidden(cluster):
    moved, old = canary(), canary()
    cluster.create(config_map(data={"A": moved, "B": old}))
    cluster.create(secret(stringData={"b": old}))
    new = secret(stringData={"a": moved, "b": canary()})
    emptied = config_map(data={"A": "", "B": ""})
    diff = cluster.safeapply("diff", emptied, new, "--rotate=cm/settings", code=1).stdout
    assert f"A: {R}" in diff


def test_a_renamed_variable_stays_out_of_the_record_until_it_is_called_public(cluster):
    value, pointer = canary(), "/spec/template/spec/containers/0/env"
    cluster.safeapply(deployment(env={"DB_PASSWORD": value}))
    for name, image in [("DB_X", "app:1"), ("DB_X", "app:2"), ("DB_CONN", "app:2")]:
        cluster.safeapply("-oyaml", deployment(env={name: value}, container={"image": image}))
        assert_no_canary(cluster.record_text(deployment()), "the record")
    masked = deployment(env={"DB_CONN": R})
    assert "placeholder" in cluster.safeapply(masked, code=1).stderr
    public = {"kubectl-safeapply/public": pointer}
    cluster.safeapply(deployment(env={"DB_CONN": "shop-db"}, annotations=public))
    assert "shop-db" in cluster.record_text(deployment())


def test_masked_text_does_not_replace_a_live_value_that_no_name_explains(cluster):
    generated = "Zq8vLm2xKp4wTr7yHb3nQe5d"
    cluster.safeapply("--server-side", config_map(data={"run": f"login app {generated}"}))
    result = cluster.safeapply(config_map(data={"run": f"login app {R}"}), code=1)
    assert "data.run has the placeholder" in result.stderr
    assert generated in cluster.get(config_map())["data"]["run"]


@pytest.mark.parametrize("stock", [["apply"], ["apply", "--server-side"]], ids=" ".join)
def test_a_key_dropped_from_a_sops_file_is_hidden_after_an_apply_by_kubectl(cluster, stock):
    cluster.leaves_leak_on_purpose = True
    kept = {"licence": f"for {canary()}", "mode": "a"}
    cluster.kubectl(*stock, config_map(data=kept | {"terms": f"for {canary()}"}))
    path = cluster.folder / "settings.yaml"
    path.write_text(yaml.safe_dump(config_map(data=kept | {"mode": "b"})))
    sops = [companion_programs() / "sops", "--encrypt", "--age", RECIPIENT, "-i"]
    subprocess.run([*sops, "--encrypted-regex", "^(licence|terms)$", path], check=True)
    env = {"SOPS_AGE_KEY": IDENTITY, "PATH": str(companion_programs())}
    diff = cluster.safeapply("diff", "-f", path, env=env, code=1)
    assert {"- mode: a", "+ mode: b", f"- terms: {R}"} <= set(changed_lines(diff))


def test_mask_takes_any_text(cluster):
    cluster.leaves_leak_on_purpose = True
    cluster.kubectl("apply", *shop(canary()), secret(stringData={"a": canary()}))
    for command in (["describe"], ["get", "-oyaml"], ["get", "-ojson"]):
        text = cluster.kubectl(*command, "cm,deploy,secrets").stdout
        masked = cluster.safeapply("mask", "--text", "-f", "-", stdin=text).stdout
        assert f"postgres://shop:{R}@db/shop" in masked
    assert cluster.safeapply("mask", "--text", "-f", "-", stdin="a\a\tb").stdout == "a\\x07\tb"
    assert "--text needs -f" in cluster.safeapply("mask", "--text", code=1).stderr


@needs_public_data
def test_the_helm_guides_recipe_converges_on_grafanas_chart(cluster):
    objects = json.loads((PUBLIC / "charts/bitnami--grafana.json").read_text())["objects"]
    rules = cluster.folder / "rules.yaml"
    rules.write_text((DOCS / "examples/helm/rules.yaml").read_text().replace("session-key", "*"))

    def rendered():
        chosen = [each for each in objects if each["kind"] in ("Secret", "Deployment")]
        for each in chosen:
            each["metadata"].pop("namespace", None)
            each.update(
                {"data": dict.fromkeys(each["data"], b64(canary()))} if "data" in each else {}
            )
        chosen[-1]["spec"]["template"]["metadata"]["annotations"]["checksum/secret"] = canary()
        return chosen

    cluster.safeapply("--rules", rules, *rendered())
    again = cluster.safeapply("--rules", rules, *rendered()).stdout.splitlines()
    assert {line.split()[1] for line in again} == {"unchanged"}
    assert cluster.get(rendered()[-1])["metadata"]["generation"] == 1
