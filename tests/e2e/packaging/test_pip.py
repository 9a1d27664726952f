"""pip installs, in an empty environment outside the checkout."""

import subprocess
import sys

from harness.builders import secret
from harness.canaries import canary
from kubectl_safeapply import __version__
from support.cluster.programs import control_plane_programs
from support.packaging.distributions import build_wheel_and_sdist
from support.packaging.wheels import ROOT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def repository_of_the_working_tree(folder):
    """So that changes are tested before they are committed."""
    run("git", "init", "--bare", folder)
    git = ["git", "--git-dir", folder, "--work-tree", ROOT]
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, *identity, "commit", "--no-verify", "--no-gpg-sign", "-m", "Copy the working tree")
    return folder


def test_the_wheel_and_a_git_url_each_give_a_working_plugin_and_library(cluster, tmp_path):
    """It is one test so that both share the installed dependencies."""
    wheel, _ = build_wheel_and_sdist(tmp_path)
    repository = repository_of_the_working_tree(tmp_path / "repository")
    pip, downloads = [sys.executable, "-m", "pip"], tmp_path / "downloads"
    run(*pip, "download", "--dest", downloads, wheel, "setuptools")
    (downloads / wheel.name).unlink()

    venv = tmp_path / "venv"
    python = venv / "bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    for name, source in (("wheel", wheel), ("git", f"git+{repository.as_uri()}")):
        offline = ["--no-index", "--find-links", downloads, "--no-cache-dir"]
        run(*pip, "--python", python, "install", "--no-compile", *offline, source, cwd=tmp_path)
        (package,) = venv.glob("lib/*/site-packages/kubectl_safeapply")
        assert shipped(package) == shipped(ROOT / package.name)
        assert (package / "py.typed").exists()

        env = {"PATH": f"{venv / 'bin'}:{control_plane_programs()}"}
        version = cluster.kubectl("safeapply", "--version", env=env).stdout
        assert version == f"kubectl-safeapply {__version__}\n"
        completed = run(venv / "bin/kubectl_complete-safeapply", "--secrets", "e")
        assert completed == "encrypt\n:4\n"
        db = secret(name, stringData={"password": canary()})
        assert cluster.kubectl("safeapply", db, env=env).stdout == f"secret/{name} created\n"
        assert cluster.secret_data(name) == db["stringData"]
        program = f"from kubectl_safeapply import apply; print(apply([{db}])[0].action)"
        assert run(python, "-c", program, env=cluster.env, cwd=tmp_path) == "unchanged\n"
        run(*pip, "--python", python, "uninstall", "--yes", "kubectl-safeapply")
        assert not (package / "api.py").exists()


def shipped(package):
    files = (path for path in package.rglob("*") if path.is_file())
    return {path.relative_to(package) for path in files if "__pycache__" not in path.parts}
