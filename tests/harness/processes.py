"""The plugin as a running process: to signal it, or to watch it on a terminal."""

import contextlib
import fcntl
import os
import pty
import signal
import struct
import subprocess
import termios

from harness.canaries import assert_no_canary
from harness.cluster import PLUGIN


def _heed_signals():
    """The tests may have been started deaf to these: in a shell's background, or by `nohup`."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def started(cluster, *args, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": cluster.env}
    streams["preexec_fn"] = _heed_signals
    command = [PLUGIN, *map(str, args)]
    with subprocess.Popen(command, cwd=cluster.folder, text=True, **streams | options) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(process):
    stdout, stderr = process.communicate(timeout=120)
    assert_no_canary(stdout + stderr, "the output")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def on_terminal(cluster, *args, env=None):
    """All that both streams showed."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    shown = b""
    with started(cluster, *args, stdout=theirs, stderr=theirs, env=cluster.env | (env or {})):
        os.close(theirs)
        with contextlib.suppress(OSError):  # Linux ends a terminal with EIO
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    assert_no_canary(shown.decode(), "the terminal")
    return shown.decode()
