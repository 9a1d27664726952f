"""The archive for this machine, installed by the real krew. Nothing leaves loopback."""

import functools
import http.server
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from harness.builders import secret
from harness.canaries import assert_no_canary, canary
from harness.side_by_side import configure
from kubectl_safeapply import __version__
from support.cluster.programs import companion_programs, control_plane_programs
from support.packaging import wheels
from support.packaging.archive.start import PYTHON_VERSIONS
from support.packaging.krew_install import this_platform
from support.packaging.releasing import MANIFEST_NAME

SCRIPTS = wheels.ROOT / "scripts"
PYTHON = os.path.realpath(sys.executable)
PYTHON_NAME = f"python3.{sys.version_info.minor}"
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
    """The environment of someone who has krew and Python, but not our virtual environment."""
    root, programs = cluster.folder / "krew root", cluster.folder / "bin"
    programs.mkdir()
    (programs / "python3").symlink_to(PYTHON)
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


def test_krew_install_needs_no_index_and_replaces_an_earlier_install(cluster, dist, user):
    # pip's settings and the store of wheels are under the developer's own home.
    developer = {name: value for name, value in user.items() if name not in ("HOME", "TMPDIR")}
    run_script("krew-install", env=developer)
    assert run("kubectl", "safeapply", "--version", env=user).stdout == VERSION_LINE

    installed = Path(user["KREW_ROOT"], "store/safeapply", f"v{__version__}")
    (installed / "stale").touch()
    publish(dist / MANIFEST_NAME, user)
    run("kubectl", "krew", "update", env=user)
    run_script("krew-install", env=developer)
    assert not (installed / "stale").exists()
    assert run("kubectl", "safeapply", "--version", env=user).stdout == VERSION_LINE


def test_two_builds_give_the_same_bytes(dist, tmp_path):
    (entry,) = yaml.safe_load((dist / MANIFEST_NAME).read_text())["spec"]["platforms"]
    options = ["--base-url", entry["uri"].rpartition("/")[0], "--platform", this_platform()]
    elsewhere = {"cwd": tmp_path, "umask": 0o077, "env": {"TZ": "Asia/Tokyo"}}
    run_script("release", *options, "--output", "again", **elsewhere)
    first, second = (
        {path.name: wheels.sha256(path) for path in folder.iterdir()}
        for folder in (dist, tmp_path / "again")
    )
    assert first == second
    assert len(first) == 4


def test_the_archive_holds_plain_files_each_licence_and_modules_for_each_python(dist, unpacked):
    with tarfile.open(archive_in(dist)) as tar:
        assert all(entry.isfile() and ".." not in entry.name for entry in tar)
        names = tar.getnames()
    licences = (unpacked / "THIRD-PARTY-LICENSES").read_text().lower()
    for wheel in wheels.locked(this_platform()):
        assert "==> lib/{}-{}.dist-info/".format(*wheel.lower().split("-")) in licences
    for version in PYTHON_VERSIONS:
        compiled = [name for name in names if f".cpython-{version.replace('.', '')}-" in name]
        modules = {Path(name).name.partition(".")[0] for name in compiled}
        assert modules == {"_cffi_backend", "_re2", "_yaml", "rpds"}


def test_every_dependency_loads_from_the_archive_alone(unpacked):
    modules = "click, cryptography.hazmat.primitives.ciphers.aead, jsonschema, socks, tqdm, urllib3"
    program = f"import sys; sys.path.append(sys.argv[1]); import {modules}, yaml.cyaml"
    run(PYTHON, "-IS", "-c", program, unpacked / "lib")


def test_the_users_python_settings_are_ignored_and_reach_exec_plugins_unchanged(
    cluster, unpacked, user
):
    decoys, seen = cluster.folder / "decoys", cluster.folder / "seen.json"
    user_site = cluster.home / ".local/lib" / PYTHON_NAME / "site-packages"
    for folder in (decoys, user_site, cluster.folder):
        folder.mkdir(parents=True, exist_ok=True)
        for module in ("click", "yaml", "start", "usercustomize", "json"):
            (folder / f"{module}.py").write_text("raise SystemExit('a decoy was imported')")
    credential = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": cluster.plane.tokens["admin"]},
    }
    program = f"import json, os; json.dump(dict(os.environ), open({str(seen)!r}, 'w'))"
    plugin = {
        "apiVersion": credential["apiVersion"],
        "interactiveMode": "Never",
        "command": PYTHON,
        "args": ["-I", "-c", f"{program}; print({json.dumps(credential)!r})"],
    }
    configure(cluster, user={"exec": plugin}, context={"namespace": cluster.namespace})
    link = cluster.folder / "bin/kubectl-safeapply"
    link.symlink_to(os.path.relpath(unpacked / "kubectl-safeapply", link.parent))
    env = user | {"PYTHONPATH": str(decoys), "PYTHONHOME": str(decoys)}

    path = cluster.file("db.yaml", secret(stringData={"password": canary()}))
    done = run("kubectl", "safeapply", "-f", path, env=env, cwd=cluster.folder)
    assert done.stdout == "secret/db created\n"
    changed = {name for name, _ in json.loads(seen.read_text()).items() ^ env.items()}
    # Shells set the first three; the others are kubectl's own.
    assert changed <= {"PWD", "SHLVL", "_", "KUBERNETES_EXEC_INFO", "KUBECTL_PATH"}


def test_a_python_that_fits_is_found_and_the_lack_of_one_is_explained(unpacked, tmp_path):
    def version(code=0):
        launcher = unpacked / "kubectl-safeapply"
        return run(launcher, "--version", env={"PATH": str(tmp_path)}, code=code)

    def disguised_python3(change):
        """The real interpreter, to which none of the compiled modules belongs."""
        prelude = shlex.quote(f"import sys; sys.modules['_cffi_backend'] = None; {change}\n")
        start = f'exec {shlex.quote(PYTHON)} -IS -c {prelude}"$code" "$@"'
        script(tmp_path / "python3", f"#!/bin/sh\ncode=$3; shift 3\n{start}\n")

    assert "Python 3.10 to 3.13, and there is no python3" in version(code=2).stderr
    # A version manager's stub, for a version that is not switched on.
    script(tmp_path / "python3.13", "#!/bin/sh\necho not found >&2; exit 127\n")
    for minor, advice in ((9, "PATH\n"), (14, "with pip\n")):
        claimed = f"type('V', (tuple,), dict(major=3, minor={minor}))((3, {minor}))"
        disguised_python3(f"import shutil, subprocess; sys.version_info = {claimed}")
        message = rf"error: .* needs Python 3\.10 to 3\.13, but .* is 3\.{minor}; .*{advice}"
        assert re.fullmatch(message, version(code=2).stderr)
    disguised_python3("")
    assert "cannot load the compiled modules" in version(code=2).stderr

    (tmp_path / PYTHON_NAME).unlink(missing_ok=True)
    (tmp_path / PYTHON_NAME).symlink_to(PYTHON)
    assert version().stdout == VERSION_LINE
    for name in {"python3", "python3.13"} - {PYTHON_NAME}:
        (tmp_path / name).unlink()
    assert version().stdout == VERSION_LINE


def test_the_committed_manifest_names_each_platform_and_no_address_checksum_or_version():
    spec = yaml.safe_load((wheels.ROOT / "plugin.yaml").read_text())["spec"]
    labels = [entry["selector"]["matchLabels"] for entry in spec["platforms"]]
    assert ["{os}-{arch}".format_map(each) for each in labels] == list(wheels.PLATFORM_TAGS)
    assert {entry[key] for entry in spec["platforms"] for key in ("uri", "sha256")} == {None}
    assert spec["version"] is spec["homepage"] is None


@pytest.mark.parametrize("platform", wheels.PLATFORM_TAGS)
def test_the_lock_meets_the_requirements_in_setup_cfg(platform):
    pinned = dict(parse_wheel_filename(name)[:2] for name in wheels.locked(platform))
    for requirement in map(Requirement, wheels.requirements()):
        assert pinned[canonicalize_name(requirement.name)] in requirement.specifier


def test_a_wheel_with_another_checksum_stops_the_build(tmp_path, monkeypatch):
    name = next(iter(wheels.locked(this_platform())))
    monkeypatch.setattr(wheels, "_STORE", tmp_path)
    monkeypatch.setattr(wheels, "_download", lambda *_: (tmp_path / name).write_text("changed"))
    with pytest.raises(SystemExit, match=name):
        wheels.locked_wheels(this_platform())


@pytest.mark.parametrize("url", ["dist", "http://127.0.0.1/?v=1", "http://me:pw@127.0.0.1/"])
def test_a_base_url_that_krew_could_not_use_or_publish_is_refused(url):
    assert "argument --base-url" in run_script("release", "--base-url", url, code=2).stderr
