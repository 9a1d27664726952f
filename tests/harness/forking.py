"""Runs the plugin in a fork of a process that has imported it, which saves most of a short run.

Each run is still a process of its own, with its own streams, environment and exit code. The tests
of signals, terminals, the manual and the packages start the installed program instead.
"""

import gc
import importlib
import itertools
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

_SECONDS_PER_RUN = 300
# Two runs in a row get different hash seeds, so that output cannot lean on the order of a set.
_turns = itertools.cycle(range(2))
_lock = threading.Lock()


@cache
def _parent(_number):
    """It ends when this process does."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-I", __file__, str(theirs.fileno())]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        environment = {"LANG": "C.UTF-8"}
        return ours, subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()], **pipes)


def run_forked(words, *, stdin, env, cwd):
    orders, streams = socket.socketpair(), [os.pipe() for _ in range(3)]
    theirs = [streams[0][0], streams[1][1], streams[2][1], orders[1].detach()]
    with _lock:
        socket.send_fds(_parent(next(_turns))[0], [b"."], theirs)
    for descriptor in theirs:
        os.close(descriptor)

    def write():
        try:
            with open(streams[0][1], "wb") as pipe:
                pipe.write(stdin.encode())
        except BrokenPipeError:
            pass

    def read(descriptor):
        with open(descriptor, encoding="utf-8") as pipe:
            return pipe.read()

    with orders[0] as line, ThreadPoolExecutor(3) as pool:
        line.sendall(json.dumps([words, env, str(cwd)]).encode())
        line.shutdown(socket.SHUT_WR)
        pool.submit(write)
        stdout, stderr = pool.map(read, (streams[1][0], streams[2][0]))
        return subprocess.CompletedProcess(words, int(line.recv(8)), stdout, stderr)


def _serve(requests):
    import kubectl_safeapply

    for module in pkgutil.walk_packages(kubectl_safeapply.__path__, "kubectl_safeapply."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    gc.freeze()  # or each fork would copy all pages in its first collection
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if not os.fork():
            requests.close()
            _supervise(descriptors[:3], socket.socket(fileno=descriptors[3]))
        for descriptor in descriptors:
            os.close(descriptor)


def _supervise(streams, line):
    from kubectl_safeapply.cli.main import main

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with line.makefile() as order:
        words, env, cwd = json.load(order)
    if not (process := os.fork()):
        line.close()
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
            os.close(descriptor)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        sys.argv = ["kubectl-safeapply", *words]
        signal.alarm(_SECONDS_PER_RUN)
        main()
    for descriptor in streams:
        os.close(descriptor)
    line.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]))
    os._exit(0)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
