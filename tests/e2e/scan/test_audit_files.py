"""`audit --contents` as a gate for pull requests: folders, kustomizations and SARIF."""

import json

from harness.age_keys import RECIPIENT
from harness.builders import config_map, secret
from harness.canaries import b64, canary
from harness.rights import as_user_who_may
from support.cluster.programs import companion_programs

AUDIT = ("audit", "--contents")
SETTINGS = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
%s  app.ini: |
    [db]
    password = %s
    [mail]
    password = %s
    url = amqp://app:%s@mq
"""


def write(cluster, name, text):
    path = cluster.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def findings(cluster, *args, code=1, **options):
    result = cluster.safeapply(*AUDIT, *args, "-ojson", code=code, **options)
    return json.loads(result.stdout)["findings"]


def placed(found):
    return {(f["kind"], f["fields"][0], f["source"]) for f in found}


def sarif(cluster, *args, **options):
    log = json.loads(cluster.safeapply(*args, "-o", "sarif", code=1, **options).stdout)
    (run,) = log["runs"]
    # These are the properties that GitHub's documentation marks as required.
    assert log["$schema"] and log["version"] == "2.1.0" and run["tool"]["driver"]["name"]
    for rule in run["tool"]["driver"]["rules"]:
        assert all(rule[name]["text"] for name in ("shortDescription", "fullDescription", "help"))
    for result in run["results"]:
        assert result["message"]["text"] and list(result["partialFingerprints"]) == [
            "primaryLocationLineHash"
        ]
        place = result["locations"][0]["physicalLocation"]
        assert set(place["region"]) == {"startLine", "startColumn", "endLine", "endColumn"}
    return run


def location(result):
    place = result["locations"][0]["physicalLocation"]
    return place["artifactLocation"]["uri"], place["region"]["startLine"]


def test_each_credential_of_a_config_file_is_a_finding_with_its_key_and_line(cluster):
    write(cluster, "a.yaml", SETTINGS % ("", "password", "password", canary()))
    assert [(f["key"], f["line"], f["source"]) for f in findings(cluster, "-f", "a.yaml")] == [
        ("password", 2, "a.yaml:8"),
        ("password", 4, "a.yaml:10"),
        ("url", 5, "a.yaml:11"),
    ]
    cluster.leaves_leak_on_purpose = True
    cluster.kubectl("apply", "-f", "a.yaml")
    assert [(f["line"], f["copies"]) for f in findings(cluster, "cm")] == [(2, 1), (4, 1), (5, 1)]
    assert 'data["app.ini"] line 5 url' in cluster.safeapply(*AUDIT, "cm", code=1).stdout


def test_a_secret_is_a_finding_unless_it_is_encrypted_empty_or_accepted(cluster):
    path = cluster.file(
        "db.json", secret(data={"a": b64(canary()), "b": ""}, stringData={"c": "${C}"})
    )
    (found,) = findings(cluster, "-f", path)
    assert (found["fields"], found["state"], found["next"]) == (
        ["data.a"],
        "unencrypted",
        ["encrypt"],
    )
    rules = write(cluster, "rules", "rules:\n- match: {kind: Secret}\n  public: [/data/a]\n")
    assert findings(cluster, "-f", path, "--rules", rules, code=0) == []
    sops = [companion_programs() / "sops", "-e", "-i", "--age", RECIPIENT]
    cluster.run([*sops, "--encrypted-regex=^(data|stringData)$", path])
    assert findings(cluster, "-f", path, code=0) == []

    cluster.run([*sops, write(cluster, "db.env", f"PASSWORD={canary()}\n")])
    generator = {"name": "more", "envs": ["db.env"]}
    cluster.file("kustomization.yaml", {"resources": ["db.json"], "secretGenerator": [generator]})
    assert findings(cluster, "-k", ".", "--strict", code=0) == []
    for regex, code in (("^(token|password)$", 0), ("^token$", 1)):
        file = write(cluster, "app.yaml", f"token: {canary()}\npassword: {canary()}\n")
        cluster.run([*sops, f"--encrypted-regex={regex}", file])
        cluster.file(
            "kustomization.yaml", {"secretGenerator": [{"name": "a", "files": ["app.yaml"]}]}
        )
        findings(cluster, "-k", ".", code=code)


def test_a_kustomization_is_built_with_k_and_never_passed_over_with_f(cluster):
    literals = f"- name: a\n  literals:\n  - MODE=fast\n  - DB_PASSWORD={canary()}\n"
    text = f"resources: [db.yaml]\nconfigMapGenerator:\n{literals}"
    write(cluster, "app/kustomization.yaml", text)
    cluster.file("app/db.yaml", secret(stringData={"a": canary()}))
    expected = {
        ("ConfigMap", "data.DB_PASSWORD", "app/kustomization.yaml:6"),
        ("Secret", "stringData.a", "app/db.yaml:1"),
    }
    assert placed(findings(cluster, "-k", "app")) == expected
    assert placed(findings(cluster, "-R", "-f", "app")) == expected
    assert "give its folder to -k" in cluster.safeapply(*AUDIT, "-f", "app", code=1).stderr

    write(cluster, "env/kustomization.yaml", "secretGenerator:\n- {name: a, envs: [a.env]}\n")
    write(cluster, "env/a.env", f"A={canary()}\n")
    assert "give its folder to -k" in cluster.safeapply(*AUDIT, "-f", "env", code=2).stderr
    assert placed(findings(cluster, "-k", "env")) == {("Secret", "data.A", "env/a.env:1")}

    patch = f"apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\nstringData:\n  a: {canary()}\n"
    write(cluster, "prod/patch.yaml", patch)
    write(cluster, "prod/Kustomization", "resources: [../app]\npatches: [{path: patch.yaml}]\n")
    assert ("Secret", "stringData.a", "prod/patch.yaml:5") in placed(
        findings(cluster, "-k", "prod")
    )
    assert "give its folder to -k" in cluster.safeapply(*AUDIT, "-f", "prod", code=2).stderr


def test_sarif_has_file_and_line_and_nothing_that_depends_on_the_value(cluster):
    def results(before, password):
        path = write(cluster, "deploy/my app.yaml", SETTINGS % (before, password, "x", "y"))
        return sarif(cluster, *AUDIT, "-f", path)["results"]

    def fingerprints(results):
        return [each["partialFingerprints"]["primaryLocationLineHash"] for each in results]

    first = results("", canary())
    assert list(map(location, first)) == [("deploy/my%20app.yaml", line) for line in (8, 10, 11)]
    assert results("", canary() * 2) == first and len(set(fingerprints(first))) == 3
    moved = results("  mode: fast\n", canary())
    assert location(moved[0])[1] == 9 and fingerprints(moved) == fingerprints(first)
    piped = sarif(cluster, *AUDIT, "-f", "-", stdin=SETTINGS % ("", canary(), "x", "y"))["results"]
    assert location(piped[0]) == ("STDIN/configmap/settings", 8)
    assert set(fingerprints(piped)).isdisjoint(fingerprints(first))


def test_sarif_of_a_cluster_names_the_object_and_tells_of_what_was_not_read(cluster):
    cluster.leaves_leak_on_purpose = True
    cluster.kubectl("apply", secret(stringData={"password": canary()}), config_map())
    run = sarif(cluster, "audit", as_user_who_may(cluster, ["list"], "secrets"))
    (result,) = run["results"]
    assert result["ruleId"] == "annotation" and "secret/db" in result["message"]["text"]
    assert location(result) == (f"cluster/{cluster.namespace}/secret/db", 1)
    assert "cannot read pods" in json.dumps(run["invocations"])
