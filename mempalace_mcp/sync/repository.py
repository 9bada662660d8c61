"""Keeps the working copy of the sync repository. It is a cache: it is never merged, and may be deleted at any time."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from mempalace_mcp.erase import erasure
from mempalace_mcp.errors import SyncError
from mempalace_mcp.text.secrets import redact

# Each file's path, with a hash of its contents.
Files = dict[str, str]
# Given the default branch and the files of every branch, it names the branch to use.
Chooser = Callable[[str, dict[str, Files]], str]

_PATIENCE = 600.0
_FETCHED = "refs/fetched/"
# Whatever the user's own git settings say, nothing here signs, converts, follows a link or runs a hook.
_SETTINGS = {
    "init.defaultBranch": "main",
    "core.autocrlf": "false",
    "core.symlinks": "false",
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "commit.gpgSign": "false",
    "push.gpgSign": "false",
    "gc.autoDetach": "false",
    "maintenance.autoDetach": "false",
    "user.name": "mempalace",
    "user.email": "mempalace@localhost",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
}
# Since git 2.54, settings can define hooks too, and core.hooksPath does not stop those. They are turned off by name.
# A setting may depend on the repository, and so be unknown before a clone; since 2.55 an event's name stops those.
_HOOK_EVENTS = (
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-push"),
    *("post-checkout", "post-index-change", "reference-transaction", "pre-auto-gc"),
)
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
# Of git's variables, only those that say how to reach a remote. A hook may have set the others for its own repository.
_PASSED_ON = re.compile(
    r"(?!GIT_)|GIT_(SSH|SSL|PROXY|ASKPASS|EXEC_PATH|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|KEY|VALUE))"
)


class Rejected(SyncError):
    """Means that a round is out of date, most likely because another machine pushed first."""


class Refused(SyncError):
    """Means that the host would not let a branch's history be replaced."""


class Repository:
    """Runs git for a sync. A branch is named in full, as `refs/heads/main`."""

    def __init__(self, folder: Path, url: str, interactive: bool) -> None:
        self.folder = folder
        self._url = url
        self._interactive = interactive
        self._has_branches = False
        self._tips: dict[str, str] = {}
        self._hooks = set(_HOOK_EVENTS)
        self._local = path if os.path.isdir(path := url.removeprefix("file://")) else None
        self._before_push: set[tuple[Path, int]] = set()

    def pull(self, choose: Chooser) -> tuple[str, dict[str, Files]]:
        """Make the copy what a branch of the remote is now. Returns that branch, and the files of every branch."""
        if self.folder.exists():
            with suppress(SyncError):  # If the remote is at fault, the clone below fails too, and says why.
                self._find_hooks(inside=True)
                if self._git("config", "remote.origin.url").strip() == self._url and (default := self._ask()):
                    return self._follow(default, choose)
            erasure.remove(self.folder)  # A kill can leave it locked or half made.
        clone = ("clone", "--quiet", "--depth=1", "--no-local", "--no-checkout", "--origin=origin", "--template=")
        self._find_hooks(inside=False)
        self._git(*clone, "--", self._url, str(self.folder), inside=False)
        self._find_hooks(inside=True)
        (self.folder / ".git" / "info").mkdir(exist_ok=True)
        (self.folder / ".git" / "info" / "attributes").write_bytes(b"* -text -filter -ident -working-tree-encoding\n")
        return self._follow(self._ask() or self._branch(), choose)

    def copy_from(self, branch: str, paths: Sequence[str]) -> Files:
        """Give the copy these paths as another branch has them, and return its files."""
        self._git("checkout", self._tips[branch], "--", *paths)
        return self.stage()

    def stage(self) -> Files:
        """Return the files as they now stand in the copy."""
        self._git("add", "--all", "--force")
        return self._files(self._git("write-tree").strip())

    def push(self, message: str) -> Files:
        """Publish the files as they now stand, and return them."""
        files = self.stage()
        self._git("commit", "--quiet", "--allow-empty", "--message", message)
        self._before_push = self._loose_objects()
        try:
            self._git("push", "--quiet", "origin", f"HEAD:{self._branch()}")
        except SyncError as error:
            raise Rejected(str(error)) from error
        return files

    def replace_history(self, message: str) -> Files:
        """Publish the files as a commit with no past. The lease makes it fail if anyone has pushed since the pull."""
        files, branch = self.stage(), self._branch()
        commit = self._git("commit-tree", "-m", message, self._git("write-tree").strip()).strip()
        self._before_push = self._loose_objects()
        lease = f"--force-with-lease={branch}:{self._tips.get(branch, '')}"
        try:
            self._git("push", "--quiet", lease, "origin", f"{commit}:{branch}")
        except SyncError as error:
            tip = self._git("ls-remote", "origin", branch).partition("\t")[0]
            raise (Refused if tip == self._tips.get(branch, "") else Rejected)(str(error)) from error
        return files

    def switch_to(self, branch: str) -> None:
        self._git("symbolic-ref", "HEAD", branch)
        self._git("reset", "--quiet", "--hard", self._tips[branch])
        self._git("clean", "--quiet", "-fdx")

    def tags(self) -> list[str]:
        return re.findall(r"refs/tags/(\S+)", self._git("ls-remote", "--tags", "--refs", "origin"))

    def drop_old_commits(self) -> bool:
        """Delete what no branch leads to any more, if the remote is a folder here. Returns whether it is."""
        if not self._local:
            return False
        # What was there before our push cannot be part of one that will still succeed, unless git has touched it since.
        for path, _ in self._before_push & self._loose_objects():
            with suppress(OSError):
                os.utime(path, (1, 1))
        pruning = ("prune", "--expire=1.hour.ago")
        for step in (("reflog", "expire", "--expire-unreachable=now", "--all"), ("repack", "-adq"), pruning):
            self._git("-C", self._local, *step, inside=False)
        return True

    def _loose_objects(self) -> set[tuple[Path, int]]:
        """List the remote's unpacked objects with their times, if it is a folder here."""
        if not self._local:
            return set()
        found = set()
        for folder in ("objects", ".git/objects"):
            for path in Path(self._local, folder).glob("??/*"):
                with suppress(OSError):
                    found.add((path, path.stat().st_mtime_ns))
        return found

    def _ask(self) -> str | None:
        """Return the remote's default branch. None if it does not exist yet, when only a clone learns its name."""
        listed = self._git("ls-remote", "--symref", "origin", "HEAD", "refs/heads/*")
        self._has_branches = "\trefs/heads/" in listed
        if named := re.search(r"^ref: (refs/heads/\S+)\tHEAD$", listed, re.MULTILINE):
            return named[1]
        return branch if f"\t{(branch := self._branch())}\n" in listed else None

    def _follow(self, default: str, choose: Chooser) -> tuple[str, dict[str, Files]]:
        self._tips = {}
        if self._has_branches:
            self._git("fetch", "--quiet", "--depth=1", "--no-tags", "--prune", "origin", f"+refs/heads/*:{_FETCHED}*")
            listed = self._git("for-each-ref", "--format=%(objectname) %(refname)", _FETCHED).split("\n")
            pairs = (line.split(" ", 1) for line in listed if line)
            self._tips = {"refs/heads/" + name.removeprefix(_FETCHED): tip for tip, name in pairs}
        branches = {name: self._files(tip) for name, tip in self._tips.items()}
        self._git("symbolic-ref", "HEAD", chosen := choose(default, branches))
        if chosen in branches:
            self._git("reset", "--quiet", "--hard", self._tips[chosen])
        else:
            self._git("update-ref", "-d", chosen)
            self._git("read-tree", "--empty")
        self._git("clean", "--quiet", "-fdx")
        return chosen, branches

    def _branch(self) -> str:
        return self._git("symbolic-ref", "HEAD").strip()

    def _files(self, tree: str) -> Files:
        entries = (entry.partition("\t") for entry in self._git("ls-tree", "-rz", tree).split("\0") if entry)
        return {path: about.split()[2] for about, _, path in entries if about.split()[1] == "blob"}

    def _find_hooks(self, inside: bool) -> None:
        keys = self._git("config", "--null", "--name-only", "--list", inside=inside).split("\0")
        self._hooks.update(hook[1] for key in keys if (hook := re.fullmatch(r"hook\.(.+)\.event", key)))

    def _environment(self) -> dict[str, str]:
        environment = {name: value for name, value in os.environ.items() if _PASSED_ON.match(name)}
        # Not with -c, which cannot carry a name that holds "=".
        count = environment.get("GIT_CONFIG_COUNT", "")
        for number, hook in enumerate(self._hooks, int(count) if count.isdecimal() else 0):
            environment[f"GIT_CONFIG_KEY_{number}"] = f"hook.{hook}.enabled"
            environment[f"GIT_CONFIG_VALUE_{number}"] = "false"
            environment["GIT_CONFIG_COUNT"] = str(number + 1)
        return environment if self._interactive else environment | _NO_PROMPTS

    def _git(self, *arguments: str, inside: bool = True) -> str:
        options = [word for name, value in _SETTINGS.items() for word in ("-c", f"{name}={value}")]
        # Named outright, or git would take a half-made copy for part of a repository further up.
        where = ["-C", str(self.folder), "--git-dir=.git", "--work-tree=."] if inside else []
        try:
            process = subprocess.Popen(
                ["git", *where, *options, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self._environment(),
                # With no terminal of its own, ssh cannot ask for a passphrase either.
                start_new_session=not self._interactive,
            )
        except OSError as error:
            raise SyncError(f"Cannot run git: {error.strerror}. Install it, and put it on the PATH.") from error
        with process:
            try:
                out, err = process.communicate(timeout=_PATIENCE)
            except BaseException as error:
                self._end(process)
                if not isinstance(error, subprocess.TimeoutExpired):
                    raise
                out, err = b"", f"no answer in {_PATIENCE:g} seconds".encode()
        if process.returncode != 0:
            said = (line for line in err.decode(errors="replace").splitlines() if not line.startswith("hint:"))
            reason = shown(" ".join(" ".join(said).split()))[:400].rstrip(".")
            raise SyncError(
                f"git {arguments[0]} failed for {shown(self._url)}: {reason}. "
                "Nothing is lost. Check the address, your access, the network and the disk, then run: mempalace sync"
            )
        return out.decode(errors="replace")

    def _end(self, process: "subprocess.Popen[bytes]") -> None:
        with suppress(OSError):
            if self._interactive or os.name == "nt":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def shown(text: str) -> str:
    """Return the text without the credentials that an address may hold."""
    return redact(re.sub(r"(?<=://)[^/@\s:]*:[^/\s]*@|(?<=https://)[^/@\s]+@", "", text)).text
