"""The faults of the stress run. Each lasts for the length of a `with` block."""

import ctypes
import os
import random
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from eval.stdio import Sandbox
from mempalace_mcp import PalaceError
from mempalace_mcp.store.database import Store

_DISK = "size=400m"
_IN_NAMESPACE = "STRESS_HAS_OWN_MOUNTS"
_JUMPS = (-400 * 86_400, -3600, 3600, 400 * 86_400)
# Loaded by every Python process of the run, so that all their wall clocks move together.
_MOVABLE_CLOCK = """
import os, time
_file, _real = os.open({path!r}, os.O_RDONLY), time.time_ns
def _now():
    global _file
    try:
        return _real() + int(os.pread(_file, 24, 0))
    except (OSError, ValueError):  # The worker closes all that it inherits.
        _file = os.open({path!r}, os.O_RDONLY)
        return _now()
time.time_ns, time.time = _now, lambda: _now() / 1e9
"""


def enter_own_mounts() -> bool:
    """Start this program again where it can mount a small disk that nobody else sees. False if it may not."""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    with suppress(OSError):
        mount = ["mount", "-t", "tmpfs", "none", os.path.dirname(__file__)]
        if _IN_NAMESPACE not in os.environ and subprocess.run([*unshare, *mount], capture_output=True).returncode == 0:
            os.execvpe("unshare", [*unshare, sys.executable, *sys.orig_argv[1:]], os.environ | {_IN_NAMESPACE: "1"})
    return _IN_NAMESPACE in os.environ


class Faults:
    def __init__(self, box: Sandbox, palace: Path, chance: random.Random, own_disk: bool) -> None:
        self._box, self._palace, self._chance = box, palace, chance
        self.kinds = {
            "full disk": self.full_disk,
            "read-only folder": self.read_only,
            "damaged index": self.damaged_index,
            "suspended worker": self.suspended_worker,
            "stale socket": self.stale_socket,
            "clock jump": self.clock_jump,
        }
        palace.mkdir(mode=0o700)
        if own_disk:
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"{_DISK},mode=700", "none", palace], check=True)
        else:
            del self.kinds["full disk"]
        if os.geteuid() == 0:  # The programs that root starts must obey file modes too.
            drop_from_bounding_set, dac_override = 24, 1
            ctypes.CDLL(None).prctl(drop_from_bounding_set, dac_override, 0, 0, 0)
        self._offset = box.home / "clock" / "offset"
        self._offset.parent.mkdir()
        self._offset.touch()
        self._set_clock(0)
        source = _MOVABLE_CLOCK.format(path=str(self._offset))
        self._offset.with_name("sitecustomize.py").write_text(source, encoding="utf-8")
        box.environment["PYTHONPATH"] = str(self._offset.parent)

    def close(self) -> None:
        if "full disk" in self.kinds:
            subprocess.run(["umount", "--lazy", self._palace], check=True)

    def running(self) -> dict[str, list[psutil.Process]]:
        """The run's own processes, by role."""
        found: dict[str, list[psutil.Process]] = {}
        for process in self._box.processes():
            with suppress(psutil.Error):
                words = [word.removeprefix("mempalace_mcp.") for word in process.cmdline()]
                for role in {"serve", "hook", "mine", "sync", "worker"}.intersection(words):
                    found.setdefault(role, []).append(process)
        return found

    def kill_one(self) -> str | None:
        """Each role is as likely as another, though there are more servers."""
        running = self.running()
        with suppress(IndexError, psutil.Error):
            role = self._chance.choice(sorted(running))
            self._chance.choice(running[role]).kill()
            return role
        return None

    @contextmanager
    def full_disk(self) -> Iterator[None]:
        ballast = self._palace / "ballast"
        # Otherwise writes would go on for a long time in the room that the WAL already has.
        with suppress(PalaceError), closing(Store(str(self._palace))) as store:
            store.compact()
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
        yield
        ballast.unlink()

    @contextmanager
    def read_only(self) -> Iterator[None]:
        self._allow(0o500)
        yield
        self._allow(0o700)

    @contextmanager
    def damaged_index(self) -> Iterator[None]:
        for path in self._files(self._palace / "chroma-index"):
            with suppress(OSError), path.open("r+b") as file:
                file.seek(self._chance.randrange(path.stat().st_size + 1) // 2)
                file.write(self._chance.randbytes(8192))
        yield

    @contextmanager
    def suspended_worker(self) -> Iterator[None]:
        workers = self._signal_workers("suspend")
        yield
        for worker in workers:
            with suppress(psutil.Error):
                worker.resume()

    @contextmanager
    def stale_socket(self) -> Iterator[None]:
        self._signal_workers("kill")
        # Worse than a dead one: this takes connections, and never answers.
        with socket.socket(socket.AF_UNIX) as deaf:
            with suppress(OSError):
                (self._palace / "worker.sock").unlink(missing_ok=True)
                deaf.bind(str(self._palace / "worker.sock"))
                deaf.listen()
            yield

    @contextmanager
    def clock_jump(self) -> Iterator[None]:
        self._set_clock(self._chance.choice(_JUMPS))
        yield
        self._set_clock(0)

    def _signal_workers(self, how: str) -> list[psutil.Process]:
        workers = self.running().get("worker", [])
        for worker in workers:
            with suppress(psutil.Error):
                getattr(worker, how)()
        return workers

    def _set_clock(self, seconds: int) -> None:
        with self._offset.open("r+b", buffering=0) as file:
            file.write(b"%24d" % (seconds * 10**9))

    def _allow(self, mode: int) -> None:
        for path in [self._palace, *self._files(self._palace)]:
            with suppress(OSError):
                path.chmod(mode if path.is_dir() else mode & 0o600)

    @staticmethod
    def _files(folder: Path) -> list[Path]:
        return [Path(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files]
