"""Credentials that an unset variable empties: outside Secrets, inside values and after a move."""

import json

import pytest

from harness.builders import account, config_map, deployment, secret
from harness.canaries import canary
from harness.cluster import BOTH_MODES
from harness.faulty_relay import Reply, through_relay

HEAD = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\n"


def with_variables(*values):
    variables = [{"name": name, **value} for name, value in values]
    return deployment(container={"env": variables})


def in_a_config_map(value):
    return config_map(data={"PASSWORD": value, "TOKEN": "CANARY-t0ken"})


def in_a_variable(value):
    """An emptied variable also changes its place in the list."""
    return with_variables(*[("A", {})] * (not value), ("PASSWORD", {"value": value}))


def in_a_flag(value):
    return deployment(container={"args": [f"--password={value}", "-v"]})


def in_a_file(value):
    return config_map(data={"app.ini": f"password = {value}\ntoken = CANARY-t0ken\n"})


def in_a_connection_string(value):
    """Once the password is empty, the rules take the text after it for one."""
    return with_variables(("DSN", {"value": f"host=db password={value} dbname=shop"}))


def in_an_argument(value):
    return deployment(container={"args": ["--password", value]})


@BOTH_MODES
@pytest.mark.parametrize(
    ("make", "emptied", "named"),
    [
        (in_a_config_map, in_a_config_map(None), "data.PASSWORD leaves"),
        (in_a_config_map, in_a_config_map(""), "data.PASSWORD leaves"),
        (in_a_config_map, in_a_config_map("\n"), "data.PASSWORD leaves"),
        (in_a_config_map, config_map() | {"data": None}, "configmap/settings: data leaves"),
        (in_a_config_map, config_map(), "as the manifest has no data"),
        (in_a_variable, in_a_variable(None), "env[1].value leaves"),
        (in_a_variable, in_a_variable(""), "env[1].value leaves"),
        (in_a_variable, with_variables(("PASSWORD", {})), "env[0].value leaves"),
        (in_a_variable, deployment(container={"env": None}), "containers[0].env leaves"),
        (in_an_argument, in_an_argument(""), "args[1] leaves"),
        (in_a_flag, in_a_flag(""), "args[0] leaves"),
        (in_a_file, in_a_file(""), 'data["app.ini"] leaves'),
    ],
)
def test_a_credential_outside_a_secret_is_emptied_only_on_purpose(
    cluster, mode, make, emptied, named
):
    cluster.safeapply(make(value := canary()), mode)
    stderr = cluster.safeapply(emptied, mode, code=1).stderr
    assert named in stderr
    assert value in str(cluster.get(emptied))
    cluster.safeapply(emptied, mode, stderr.split()[-1])
    assert value not in str(cluster.get(emptied))


@pytest.mark.parametrize("first", ["--move-to-secrets", "--move-to-secrets=false"])
@pytest.mark.parametrize(
    ("make", "emptied"),
    [
        (in_a_config_map, in_a_config_map("")),
        (in_a_variable, in_a_variable("")),
        (in_a_variable, deployment(container={"env": None})),
        (in_a_flag, in_a_flag("")),
        (in_a_connection_string, in_a_connection_string("")),
        (in_a_file, in_a_file("")),
    ],
)
def test_a_move_empties_a_credential_only_on_purpose(cluster, first, make, emptied):
    reader = deployment("reader", container={"envFrom": [{"configMapRef": {"name": "settings"}}]})
    cluster.safeapply(make(canary()), reader, first)
    writes, args = len(cluster.writes()), [emptied, reader, "--move-to-secrets"]
    stderr = cluster.safeapply(*args, code=1).stderr
    assert "leaves a live credential empty" in stderr
    assert len(cluster.writes()) == writes
    cluster.safeapply(*args, stderr.split()[-1])
    assert len(cluster.writes()) > writes


@pytest.mark.parametrize("emptied", [config_map(), config_map() | {"data": None}])
def test_a_moved_config_map_loses_all_its_data_only_on_purpose(cluster, emptied):
    reader = deployment(container={"envFrom": [{"configMapRef": {"name": "settings"}}]})
    cluster.safeapply(in_a_config_map(canary()), reader, "--move-to-secrets")
    stderr = cluster.safeapply(emptied, reader, "--move-to-secrets", code=1).stderr
    assert stderr.split()[-1] == "--rotate=configmap/settings"
    cluster.safeapply(emptied, reader, "--move-to-secrets", stderr.split()[-1])
    assert cluster.secret_data("settings-configmap-credentials") == {}


def test_a_password_inside_a_secrets_value_is_emptied_only_on_purpose(cluster):
    def db(password):
        return secret(stringData={"credentials": f"postgres://app:{password}@db/shop"})

    for password, code in ((canary(), 0), (kept := canary(), 0), ("", 1)):
        stderr = cluster.safeapply(db(password), code=code).stderr
    assert "stringData.credentials leaves" in stderr
    assert cluster.secret_data() == db(kept)["stringData"]


USERS = "".join(f'- name: user{number}\n  password: "pw{number}"\n' for number in range(12_000))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "db:5432:a:b:x\ndb:5432:shop:app:§\n",
            "db:5432:a:b:x\ndb:5432:shop:app:\n",
            " in its line 2",
        ),
        ("neo4j/§", "neo4j/", ""),
        (USERS + "# §", USERS.replace("pw7000", "") + "# §", " in its line 14002"),
    ],
    ids=["pgpass", "user and password", "too large to search at once"],
)
def test_a_secrets_value_in_any_format_is_emptied_only_on_purpose(cluster, old, new, said):
    password = canary()
    old, new = (secret(stringData={"file": text.replace("§", password)}) for text in (old, new))
    cluster.safeapply(old)
    assert f"file leaves a live credential empty{said};" in cluster.safeapply(new, code=1).stderr


def test_a_credential_in_an_annotation_is_emptied_only_on_purpose(cluster):
    cluster.safeapply(account(annotations={"example.com/api-token": "Zq8vLm2xKp4wTr7y"}))
    emptied = account(annotations={"example.com/api-token": ""})
    assert "leaves a live credential empty" in cluster.safeapply(emptied, code=1).stderr
    cluster.safeapply(account())


def test_an_empty_value_leaves_a_credential_that_another_writer_put_into_a_config_map(cluster):
    cluster.safeapply(first := config_map(data={"API_TOKEN": "", "banner": ""}))
    theirs = {"API_TOKEN": canary(), "PASSWORD": canary()}
    cluster.patch(first, {"data": theirs | {"banner": "Sale"}})
    cluster.safeapply(first)
    assert cluster.get(first)["data"] == theirs | {"banner": ""}
    second = config_map(data=first["data"] | {"PASSWORD": ""})
    assert "data.PASSWORD leaves a live" in cluster.safeapply(second, code=1).stderr


def test_a_patch_that_adds_a_key_does_not_hide_a_blank_section(cluster):
    patch = json.dumps(secret(stringData={"user": "app"}))
    cluster.file("kustomization.yaml", {"resources": ["db.yaml"], "patches": [{"patch": patch}]})
    for rest, code in ((f"  password: {canary()}\n", 0), ("", 1)):
        (cluster.folder / "db.yaml").write_text(f"{HEAD}stringData:\n{rest}")
        stderr = cluster.safeapply("-k", ".", code=code).stderr
    assert "stringData has no value, which would remove the key password" in stderr


def generating(cluster, generator, password):
    """Writes a kustomization, and returns the flags that deploy it."""
    reference = generator.replace("Generator", "Ref")
    cluster.file("web.yaml", deployment(container={"envFrom": [{reference: {"name": "db"}}]}))
    generated = {generator: [{"name": "db", "envs": ["db.env"]}]}
    cluster.file("kustomization.yaml", {"resources": ["web.yaml"], **generated})
    (cluster.folder / "db.env").write_text(f"MODE=fast\nPASSWORD={password}\n")
    return ["-k.", "--applyset=shop", "--prune"]


@pytest.mark.parametrize(
    ("generator", "moves"),
    [("secretGenerator", False), ("configMapGenerator", False), ("configMapGenerator", True)],
)
def test_a_generated_object_is_compared_with_the_one_it_replaces(cluster, generator, moves):
    for password, code in ((canary(), 0), (canary(), 0), ("", 1)):
        flags = [*generating(cluster, generator, password), *["--move-to-secrets"] * moves]
        writes = len(cluster.writes())
        stderr = cluster.safeapply(*flags, code=code).stderr
    assert "data.PASSWORD leaves" in stderr and len(cluster.writes()) == writes
    cluster.safeapply(*flags, f"--rotate={generator.removesuffix('Generator')}/db")


def test_a_generated_secret_that_no_workload_uses_is_compared_before_it_is_pruned(cluster):
    for password, code in ((canary(), 0), (canary(), 0), ("", 1)):
        flags = generating(cluster, "secretGenerator", password)
        cluster.file("web.yaml", deployment())
        stderr = cluster.safeapply(*flags, code=code).stderr
    assert "data.PASSWORD leaves" in stderr


def test_a_generated_config_map_is_compared_in_the_run_that_first_moves_it(cluster):
    flags, token = generating(cluster, "configMapGenerator", ""), canary()
    for mode, password, more, code in (
        ("fast", canary(), [], 0),
        ("fast", "", ["--move-to-secrets"], 1),
        ("", canary(), ["--move-to-secrets"], 0),
    ):
        (cluster.folder / "db.env").write_text(f"MODE={mode}\nTOKEN={token}\nPASSWORD={password}\n")
        stderr = cluster.safeapply(*flags, *more, code=code).stderr
        assert ("data.PASSWORD leaves" in stderr) == bool(code)


@pytest.mark.parametrize(
    ("unread", "status"), [("predecessor", 500), ("predecessor", 403), ("reader", 500)]
)
def test_a_run_that_cannot_compare_a_generated_object_writes_nothing(cluster, unread, status):
    stdout = cluster.safeapply(*generating(cluster, "secretGenerator", canary()), "-oname").stdout
    name = stdout.split()[0].partition("/")[2] if unread == "predecessor" else "deployments/web"
    flags, writes = generating(cluster, "secretGenerator", ""), len(cluster.writes())
    with through_relay(cluster, lambda asked, go: Reply(status) if name in asked.path else go()):
        assert "must be read to check" in cluster.safeapply(*flags, code=1).stderr
    assert len(cluster.writes()) == writes


def test_other_values_may_be_emptied_and_a_variable_may_get_a_source(cluster):
    source = {"value": None, "valueFrom": {"secretKeyRef": {"name": "db", "key": "a"}}}
    cluster.safeapply(with_variables(("PASSWORD", {"value": canary()})))
    cluster.safeapply(with_variables(("PASSWORD", source)))
    for dropped in (with_variables(("A", {})), deployment(), config_map(data={})):
        make = in_a_variable if dropped["kind"] == "Deployment" else in_a_config_map
        cluster.safeapply(make(value := canary()))
        cluster.safeapply(dropped)
        assert value not in str(cluster.get(dropped))
    data = {"PASSWORD": canary(), "banner": "Sale"}
    reader = deployment("reader", container={"envFrom": [{"configMapRef": {"name": "settings"}}]})
    for change, code in (({}, 0), ({"banner": ""}, 0), ({"PASSWORD": None}, 1)):
        cluster.safeapply(config_map(data=data | change), reader, "--move-to-secrets", code=code)


def test_a_file_that_is_also_a_secrets_value_is_still_checked_inside(cluster):
    def both(password):
        data = {"db.xml": f"<db><password>{password}</password></db>"}
        return config_map(data=data), secret(stringData=data)

    cluster.safeapply(*(first := both(canary())))
    assert "leaves a live credential" in cluster.safeapply(both("")[0], first[1], code=1).stderr
