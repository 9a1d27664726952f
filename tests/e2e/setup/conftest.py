import json

import pytest


@pytest.fixture
def shim(cluster):
    """Runs `kubectl` with the shim first on the PATH."""
    folder = cluster.folder / "my shim"
    assert "first on your PATH" in cluster.safeapply("shim", folder).stderr
    cluster.env["PATH"] = f"{folder}:{cluster.env['PATH']}"

    def run(*args, stdin="", **options):
        text = stdin if isinstance(stdin, str) else json.dumps(stdin)
        return cluster.run([folder / "kubectl", *map(str, args)], stdin=text, **options)

    run.path = folder / "kubectl"
    return run
