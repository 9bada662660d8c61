"""Starts the command, the server or the worker as a fork of a process that has already imported them.

Importing is most of a short command's time. A fork is still a process of its own, with its own streams, environment and
exit code. What it cannot show, such as another locale or lost rights, `start` leaves to a new interpreter.
"""

import ctypes
import gc
import importlib
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import astuple
from functools import cache
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

_PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
_PROGRAMS = {"mempalace": "main", "mempalace-mcp": "serve"}
_WORKER = [sys.executable, "-P", "-m", "mempalace_mcp.worker"]
# A forked worker writes its own command and mark over these, which the system then shows as its own.
_ROOM = "." * 1000
# Every process that a test starts inherits this, however far it detaches itself.
MARK = "STARTED_BY_TEST"
_running = set()
_workers = {}
_posix_spawn = getattr(os, "posix_spawn", None)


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


def fork_workers(patch):
    """Have this process's workers forked too. `patch` is as `setattr`."""
    from mempalace_mcp.worker import client

    own = os.getpid()

    def spawn(path, command, env, **options):
        if os.getpid() != own:  # A child that the hook has detached has closed the socket to the parent.
            return _posix_spawn(path, command, env, **options)
        # The product's own variable for malloc only saves memory. Chroma reads its variables when it is imported.
        is_usual = _read_at_start(env | {"MALLOC_ARENA_MAX": ""}) == _USUAL | {"MALLOC_ARENA_MAX": ""}
        if list(command[:4]) != _WORKER or not is_usual or any(name.upper().startswith("CHROMA") for name in env):
            return _posix_spawn(path, command, env, **options)
        fork = _Fork(command, env, "/")
        for stream in (fork.stdin, fork.stdout, fork.stderr):
            stream.close()
        _running.discard(fork)
        _workers[fork.pid] = fork
        return fork.pid

    reap = client._reap
    patch(os, "posix_spawn", spawn)
    patch(client, "_reap", lambda pid: _workers.pop(pid).wait() if pid in _workers else reap(pid))


def share_model(patch, files):
    """Load the default model once, for all the palaces that this process and its forks open."""
    from mempalace_mcp.config import Embedding
    from mempalace_mcp.vectors import model_loader
    from mempalace_mcp.vectors.onnx_embedder import OnnxEmbedder

    default = cache(lambda: OnnxEmbedder(files, Embedding()))
    patch(
        model_loader,
        "OnnxEmbedder",
        lambda *given: default() if given == (files, Embedding()) else OnnxEmbedder(*given),
    )
    return default


def end_those_with(name, value):
    """The system shows a fork with its parent's command and environment, so only we know whose it is."""
    for fork in [one for one in _running.copy() if one.env.get(name) == value]:
        fork.kill()
        fork.wait()


@cache
def _parent():
    """It leaves when our end of the socket closes."""
    from mempalace_mcp.config import Embedding
    from mempalace_mcp.vectors import model_files

    # It is told where the model is, since looking for it would fix the hub's settings for all its forks.
    files = model_files.on_disk(Embedding(), os.devnull)
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno()), _ROOM, *(astuple(files) if files else ())]
        env = _USUAL | {"HOME": os.devnull, "OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
        env |= {"ROOM": _ROOM}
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


def _serve(control, from_forks):
    """Return only in a fork, which then has the streams, the folder and the environment that were asked for."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(select.select([control, from_forks], [], [])[0][0], 1, 5)[1]:
        *streams, folder, line = descriptors
        if not os.fork():
            break
        for descriptor in descriptors:
            os.close(descriptor)
    else:
        os._exit(0)
    control.close()
    from_forks.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    line = Connection(line)
    sys.argv, env, mask = line.recv()
    if pid := os.fork():  # This one stays behind to report the exit code.
        for descriptor in streams:
            os.close(descriptor)
        with suppress(OSError):  # A worker outlives the process that asked for it.
            line.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    if sys.argv[:4] == _WORKER:
        _become_worker(streams, env)
    line.send(os.getpid())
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


def _become_worker(streams, env):
    """Detach as a worker does, and show the system the command and the mark by which the tests find one."""
    os.setsid()
    with open(os.devnull, "r+b") as null:
        for descriptor in streams:
            os.dup2(null.fileno(), descriptor)
    os.environ.clear()  # Until now, its texts were read from the place that is overwritten.
    with open("/proc/self/stat", "rb") as file:
        bounds = [int(one) for one in file.read().rpartition(b")")[2].split()[45:49]]
    for words, start, end in ((sys.argv, *bounds[:2]), ([f"{MARK}={env.get(MARK)}"], *bounds[2:])):
        ctypes.memmove(start, os.fsencode("\0".join(words)).ljust(end - start, b"\0"), end - start - 1)


if __name__ == "__main__":
    gc.disable()
    import mempalace_mcp
    from mempalace_mcp.text import lazy

    modules = [module.name for module in pkgutil.walk_packages(mempalace_mcp.__path__, "mempalace_mcp.")]
    for name in (*modules, "mcp.server.stdio", "anyio._backends._asyncio", "onnxruntime", "tokenizers", "chromadb"):
        importlib.import_module(name)
    for one in gc.get_objects():
        if type(one) is lazy.Pattern:
            for method in ("search", "match", "fullmatch", "finditer", "findall", "sub", "split"):
                getattr(one, method)
    if files := sys.argv[3:]:
        share_model(setattr, mempalace_mcp.vectors.model_files.ModelFiles(*map(Path, files)))()
    assert "huggingface_hub.constants" not in sys.modules
    to_parent, from_forks = socket.socketpair()
    gc.freeze()
    gc.enable()
    _serve(socket.socket(fileno=int(sys.argv[1])), from_forks)
    if sys.argv[:4] == _WORKER:
        to_parent.close()
        folder, *rest = sys.argv[4:]
        sys.modules["mempalace_mcp.worker.__main__"].main(folder, "warm" in rest)
    else:
        _parent = lambda: [to_parent]  # noqa: E731
        fork_workers(setattr)
        getattr(sys.modules["mempalace_mcp.__main__"], _PROGRAMS[os.path.basename(sys.argv[0])])()
