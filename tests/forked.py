"""Starts the command or the server as a fork of a process that has already imported them.

Importing is most of a short command's time. A fork is still a process of its own, with its own streams, environment and
exit code. What it cannot show, such as another locale or lost rights, `start` leaves to a new interpreter.
"""

import gc
import importlib
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection, Pipe

_PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
_PROGRAMS = {"mempalace": "main", "mempalace-mcp": "serve"}
_running = set()


def _read_at_start(env):
    starts = ("PYTHON", "LD_", "LC_", "LANG", "MALLOC", "_MEMPALACE")
    return {name: value for name, value in env.items() if name.startswith(starts)}


_USUAL = _read_at_start(os.environ)


def start(command, env, **options):
    """Return a running process with three pipes, as `Popen` does."""
    is_plain = os.path.basename(command[0]) in _PROGRAMS and options.keys() <= {"cwd"}
    if is_plain and sys.platform == "linux" and _read_at_start(env) == _USUAL:
        return _Fork([os.fsdecode(word) for word in command], env, **options)
    return subprocess.Popen(command, env=env, **_PIPES | options)


def end_those_with(name, value):
    """The system shows a fork with its parent's command and environment, so only we know whose it is."""
    for fork in [one for one in _running.copy() if one.env.get(name) == value]:
        fork.kill()
        fork.wait()


@cache
def _parent():
    """It leaves when our end of the socket closes."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        env = _USUAL | {"HOME": os.devnull, "OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
        return ours, subprocess.Popen(command, pass_fds=[theirs.fileno()], cwd="/", env=env, **_PIPES)


class _Fork:
    def __init__(self, command, env, cwd="."):
        self.args, self.env, self.returncode = command, env, None
        self._line, line = Pipe()
        (stdin, given), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
        self.stdin, self.stdout, self.stderr = open(given, "wb"), open(output, "rb"), open(errors, "rb")  # noqa: SIM115
        theirs = [stdin, stdout, stderr, os.open(cwd, os.O_PATH)]
        with line:
            socket.send_fds(_parent()[0], [b"."], [*theirs, line.fileno()])
        for descriptor in theirs:
            os.close(descriptor)
        os.umask(mask := os.umask(0o077))
        self._line.send((command, {name: os.fsdecode(value) for name, value in env.items()}, mask))
        self.pid = self._line.recv()
        _running.add(self)

    def poll(self, timeout=0):
        if self.returncode is None and self._line.poll(timeout):
            self.returncode = self._line.recv()
            _running.discard(self)
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def communicate(self, given, timeout):
        threads = ThreadPoolExecutor(3)
        threads.submit(self._give, given)
        reading = [threads.submit(stream.read) for stream in (self.stdout, self.stderr)]
        threads.shutdown(wait=False)
        self.wait(timeout)
        said = [one.result(timeout) for one in reading]
        self.stdout.close()
        self.stderr.close()
        return said

    def _give(self, given):
        with suppress(BrokenPipeError), self.stdin:
            self.stdin.write(given)


def _serve(control):
    """Return only in a fork, which then has the streams, the folder and the environment that were asked for."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(control, 1, 5)[1]:
        *streams, folder, line = descriptors
        if not os.fork():
            break
        for descriptor in descriptors:
            os.close(descriptor)
    else:
        os._exit(0)
    control.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    line = Connection(line)
    sys.argv, env, mask = line.recv()
    if pid := os.fork():  # This one stays behind to report the exit code.
        for descriptor in streams:
            os.close(descriptor)
        line.send(pid)
        line.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    line.close()
    os.fchdir(folder)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    for descriptor in (*streams, folder):
        os.close(descriptor)
    os.umask(mask)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    tempfile.tempdir = None


if __name__ == "__main__":
    gc.disable()
    import mempalace_mcp
    from mempalace_mcp.text import lazy

    modules = [module.name for module in pkgutil.walk_packages(mempalace_mcp.__path__, "mempalace_mcp.")]
    for name in (*modules, "mcp.server.stdio", "anyio._backends._asyncio", "onnxruntime", "tokenizers"):
        importlib.import_module(name)
    for one in gc.get_objects():
        if type(one) is lazy.Pattern:
            for method in ("search", "match", "fullmatch", "finditer", "findall", "sub", "split"):
                getattr(one, method)
    gc.freeze()
    gc.enable()
    _serve(socket.socket(fileno=int(sys.argv[1])))
    getattr(sys.modules["mempalace_mcp.__main__"], _PROGRAMS[os.path.basename(sys.argv[0])])()
