"""The archive for this machine, installed by the real krew. Nothing leaves loopback."""

import ast
import functools
import http.server
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest
import yaml

from harness.builders import secret
from harness.canaries import assert_no_canary, canary
from harness.faulty_relay import Reply, faulty_relay
from harness.side_by_side import configure
from kubectl_safeapply import __version__
from support.cluster.programs import companion_programs, control_plane_programs
from support.packaging import conda_packages, wheels
from support.packaging.files import ROOT, sha256
from support.packaging.krew_archive import PYTHON as OWN_PYTHON
from support.packaging.krew_archive import launcher_for
from support.packaging.platforms import PLATFORMS, this_platform
from support.packaging.releasing import MANIFEST_NAME

SCRIPTS = ROOT / "scripts"
PYTHON = os.path.realpath(sys.executable)
VERSION_LINE = f"kubectl-safeapply {__version__}\n"


def run(*command, code=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == code, done.stdout + done.stderr
    assert_no_canary(done.stdout + done.stderr, "the output")
    return done


def run_script(name, *arguments, env=None, **options):
    return run(
        SCRIPTS / name, *arguments, env=os.environ | {"PYTHON": PYTHON} | (env or {}), **options
    )


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """A release's folder, served at the address that its manifest names."""
    folder = tmp_path_factory.mktemp("dist")
    handler = functools.partial(QuietHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/"
        run_script("release", "--base-url", url, "--platform", this_platform(), "--output", folder)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder
        server.shutdown()


@pytest.fixture(scope="module")
def unpacked(dist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked") / "with a space"
    folder.mkdir()
    run("tar", "-xzf", archive_in(dist), "-C", folder)
    return folder


def archive_in(dist):
    return dist / f"kubectl-safeapply-v{__version__}-{this_platform()}.tar.gz"


@pytest.fixture
def user(cluster):
    """The environment of someone who has krew, but not our virtual environment."""
    root, programs = cluster.folder / "krew root", cluster.folder / "bin"
    programs.mkdir()
    folders = [root / "bin", programs, control_plane_programs(), companion_programs()]
    return cluster.env | {
        "PATH": os.pathsep.join([*map(str, folders), "/usr/bin", "/bin"]),
        "KREW_ROOT": str(root),
        "KREW_NO_UPGRADE_CHECK": "1",
        # krew's own index is this local one, so it has no outside address to turn to.
        "KREW_DEFAULT_INDEX_URI": str(cluster.folder / "index"),
        "GIT_ALLOW_PROTOCOL": "file",
    }


def publish(manifest, user):
    index = Path(user["KREW_DEFAULT_INDEX_URI"])
    (index / "plugins").mkdir(parents=True)
    shutil.copy(manifest, index / "plugins")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Add safeapply"]):
        run("git", *command, cwd=index, env=user)


def test_krew_installs_it_from_an_index_and_it_applies_encrypts_and_audits(cluster, dist, user):
    def kubectl(*arguments, code=0):
        return run("kubectl", *arguments, env=user, cwd=cluster.folder, code=code).stdout

    publish(dist / MANIFEST_NAME, user)
    kubectl("krew", "install", "safeapply")
    assert kubectl("safeapply", "--version") == VERSION_LINE

    db = secret(stringData={"password": canary()})
    path = cluster.file("db.yaml", db)
    assert kubectl("safeapply", "-f", path) == "secret/db created\n"
    kubectl("safeapply", "keygen", "--key-file", "key")
    kubectl("safeapply", "-f", path, "--secrets", "encrypt", "--key-file", "key")
    assert "kubectl-safeapply/sealed" in cluster.record(db)["metadata"]["annotations"]
    assert cluster.secret_data() == db["stringData"]
    kubectl("safeapply", "audit", "secrets")
    cluster.kubectl("apply", secret("leaky", stringData={"password": canary()}))
    cluster.leaves_leak_on_purpose = True
    assert "leaky" in kubectl("safeapply", "audit", "secrets", code=1)

    shim = cluster.folder / "bin/kubectl_complete-safeapply"
    script(shim, kubectl("safeapply", "completion"))
    assert run(shim, "--secrets", "e", env=user).stdout == "encrypt\n:4\n"

    kubectl("krew", "uninstall", "safeapply")
    kubectl("safeapply", "--version", code=1)
    assert list(Path(user["KREW_ROOT"], "store").iterdir()) == []


def test_krew_install_replaces_an_earlier_install(cluster, dist, user):
    # pip's settings and the store of wheels are under the developer's own home.
    developer = {name: value for name, value in user.items() if name not in ("HOME", "TMPDIR")}
    publish(dist / MANIFEST_NAME, user)
    run("kubectl", "krew", "install", "safeapply", env=user)
    installed = Path(user["KREW_ROOT"], "store/safeapply", f"v{__version__}")
    (installed / "stale").touch()
    run_script("krew-install", env=developer)
    assert not (installed / "stale").exists()
    assert run("kubectl", "safeapply", "--version", env=user).stdout == VERSION_LINE


def test_two_builds_give_the_same_bytes(dist, tmp_path):
    (entry,) = yaml.safe_load((dist / MANIFEST_NAME).read_text())["spec"]["platforms"]
    options = ["--base-url", entry["uri"].rpartition("/")[0], "--platform", this_platform()]
    elsewhere = {"cwd": tmp_path, "umask": 0o077, "env": {"TZ": "Asia/Tokyo"}}
    run_script("release", *options, "--output", "again", **elsewhere)
    first, second = (
        {path.name: sha256(path) for path in folder.iterdir()}
        for folder in (dist, tmp_path / "again")
    )
    assert first == second
    assert len(first) == 4


@pytest.mark.parametrize("url", ["dist", "http://127.0.0.1/?v=1", "http://me:pw@127.0.0.1/"])
def test_a_base_url_that_krew_could_not_use_or_publish_is_refused(url):
    assert "argument --base-url" in run_script("release", "--base-url", url, code=2).stderr


def test_the_archive_holds_plain_files_each_licence_and_only_bytecode(dist, unpacked):
    with tarfile.open(archive_in(dist)) as tar:
        assert all(entry.isfile() and ".." not in entry.name for entry in tar)
        assert [name for name in tar.getnames() if name.endswith(".py")] == ["start.py"]
    licences = (unpacked / "THIRD-PARTY-LICENSES").read_text().lower()
    for wheel in wheels.locked(this_platform()):
        assert "==> packages/{}-{}.dist-info/".format(*wheel.lower().split("-")) in licences
    for package in conda_packages.locked(this_platform()):
        assert f"==> {package.removesuffix('.conda')}/" in licences


def test_every_module_that_the_plugin_can_reach_loads_from_the_archive_alone(unpacked):
    sources = (path.read_text() for path in (ROOT / "kubectl_safeapply").rglob("*.py"))
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    # Also those inside functions. Only the Python API, which krew lacks, needs `kubernetes`.
    imports = {ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)}
    program = "\n".join(
        [
            "import sys; sys.path.append(sys.argv[1])",
            *(line for line in sorted(imports) if "kubernetes" not in line),
            "import ctypes.util, plistlib",  # for truststore on macOS
            "import rapidfuzz.distance; print(type(rapidfuzz.distance.Indel.editops))",
        ]
    )
    done = run(unpacked / OWN_PYTHON, "-ISB", "-c", program, unpacked / "packages")
    assert "cython" in done.stdout


def test_it_needs_no_program_on_the_path_and_writes_nothing_into_its_folder(cluster, unpacked):
    def files():
        return {path: path.stat().st_mtime_ns for path in unpacked.rglob("*")}

    before, path = files(), cluster.file("db.yaml", secret(stringData={"password": canary()}))
    env = cluster.env | {"PATH": str(cluster.temporary), "PYTHONPROFILEIMPORTTIME": "1"}
    done = run(unpacked / "kubectl-safeapply", "-f", path, env=env)
    assert (done.stdout, done.stderr) == ("secret/db created\n", "")
    assert run("/bin/sh", "kubectl-safeapply", "version", cwd=unpacked, env=env).stdout == (
        VERSION_LINE
    )
    assert files() == before


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}, {"LC_CTYPE": ""}])
def test_the_users_environment_is_ignored_and_reaches_exec_plugins_unchanged(
    cluster, unpacked, user, locale
):
    decoys, seen = cluster.folder / "decoys", cluster.folder / "seen"
    decoys.mkdir()
    for folder in (decoys, cluster.folder):
        for module in ("click", "yaml", "start", "usercustomize", "json"):
            (folder / f"{module}.py").write_text("raise SystemExit('a decoy was imported')")
    credential = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": cluster.plane.tokens["admin"]},
    }
    plugin = {
        "apiVersion": credential["apiVersion"],
        "interactiveMode": "Never",
        "command": "/bin/sh",
        "args": ["-c", 'env -0 > "$0"; echo "$1"', str(seen), json.dumps(credential)],
    }
    configure(cluster, user={"exec": plugin}, context={"namespace": cluster.namespace})
    # A relative link, in a folder that is itself a link.
    programs = cluster.folder / "deep/down"
    programs.mkdir(parents=True)
    (cluster.folder / "bin").rmdir()
    (cluster.folder / "bin").symlink_to(programs)
    link = programs / "kubectl-safeapply"
    link.symlink_to(os.path.relpath(unpacked / "kubectl-safeapply", programs))
    env = user | locale | {"PYTHONPATH": str(decoys), "PYTHONHOME": str(decoys), "path": "mine"}
    env["PYTHONEXECUTABLE"] = PYTHON
    del env["LANG"]

    path = cluster.file("db.yaml", secret(stringData={"password": canary()}))
    done = run("kubectl", "safeapply", "-f", path, env=env, cwd=cluster.folder)
    assert done.stdout == "secret/db created\n"
    theirs = {tuple(entry.split("=", 1)) for entry in seen.read_text().split("\0") if entry}
    changed = {name for name, _ in theirs ^ env.items()}
    # Shells set the first three; the others are kubectl's own.
    assert changed <= {"PWD", "SHLVL", "_", "KUBERNETES_EXEC_INFO", "KUBECTL_PATH"}


def test_a_system_that_does_not_fit_and_a_copied_launcher_are_explained(tmp_path):
    foreign = next(name for name, each in PLATFORMS.items() if not Path(each.loader).exists())
    script(tmp_path / "launcher", launcher_for(foreign))
    assert "install the plugin with pip" in run(tmp_path / "launcher", code=2).stderr
    script(tmp_path / "launcher", launcher_for(this_platform()))
    assert "unpack the whole archive" in run(tmp_path / "launcher", code=2).stderr


@pytest.mark.parametrize("trusted_by", ["nobody", "SSL_CERT_FILE", "the system"])
def test_the_system_and_ssl_cert_file_vouch_for_servers_and_urls(cluster, unpacked, trusted_by):
    plane, env, prefix = cluster.plane, dict(cluster.env), []
    if trusted_by == "SSL_CERT_FILE":
        env["SSL_CERT_FILE"] = str(plane.ca_file)
    elif trusted_by == "the system":
        store = cluster.folder / "certs"
        store.mkdir()
        shutil.copy(plane.ca_file, store / "ca-certificates.crt")
        # Only this process sees the test's authority in place of the system's.
        mount = 'mount --bind "$0" /etc/ssl/certs && exec "$@"'
        prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, store]
        if not shutil.which("unshare") or subprocess.call([*prefix, "true"]):
            pytest.skip("this system allows no mount namespace")
    code = int(trusted_by == "nobody")
    plugin, db = [*prefix, unpacked / "kubectl-safeapply"], secret(stringData={"a": canary()})
    with faulty_relay(plane, lambda *_: Reply(200, body=db)) as url:
        fetched = run(*plugin, "mask", "-f", f"{url}/db.json", env=env, code=code)
    address = [f"--server={plane.url}", f"--token={plane.tokens['admin']}", "-n", cluster.namespace]
    env["KUBECONFIG"] = str(cluster.file("empty"))
    applied = run(*plugin, *address, "-f", cluster.file("db.yaml", db), env=env, code=code)
    for done in (fetched, applied):
        assert ("its certificate is not trusted" in done.stderr) == bool(code)
