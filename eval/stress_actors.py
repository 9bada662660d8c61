"""The programs that use the palace during the stress run, and the run's own record of what they were told."""

import itertools
import json
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from eval.stdio import Connection, Sandbox, ToolFailed
from mempalace_mcp import Palace
from mempalace_mcp.errors import SyncError

COMMAND = [sys.executable, "-P", "-m", "mempalace_mcp"]
_ERROR = "Exit code 2\nfatal: the build has no such target"


def _ran(command: str, session: str) -> Iterator[dict[str, object]]:
    """Yield the records of a command that failed."""
    call = {"type": "tool_use", "id": command, "name": "Bash", "input": {"command": command}}
    result = {"type": "tool_result", "tool_use_id": command, "content": _ERROR, "is_error": True}
    for role, part in (("assistant", call), ("user", result)):
        yield {"type": role, "uuid": f"{role} {command}", "sessionId": session, "message": {"content": [part]}}


@dataclass
class Ledger:
    # Each write has a word of its own. `attempts` counts how often it was sent, and `acknowledged` says by what.
    attempts: Counter[str] = field(default_factory=Counter)
    acknowledged: dict[str, str] = field(default_factory=dict)
    # The words whose purge was acknowledged.
    purged: list[str] = field(default_factory=list)
    refusals: Counter[str] = field(default_factory=Counter)
    not_read_back: list[str] = field(default_factory=list)
    crashes: list[str] = field(default_factory=list)
    searches: int = 0
    longest_call: float = 0.0
    waiting_since: dict[int, float] = field(default_factory=dict)
    # Odd while the disk is full or read-only, when a hook's silence is no acknowledgement.
    outages: int = 0
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def word(self) -> str:
        return f"tag{next(self._numbers):06}x"

    @contextmanager
    def call(self) -> Iterator[None]:
        self.waiting_since[threading.get_ident()] = time.monotonic()
        try:
            yield
        finally:
            waited = time.monotonic() - self.waiting_since.pop(threading.get_ident())
            self.longest_call = max(self.longest_call, waited)


@dataclass
class Actors:
    box: Sandbox
    peers: list[Palace]
    seed: int
    ledger: Ledger = field(default_factory=Ledger)
    stopping: threading.Event = field(default_factory=threading.Event)

    def server(self, number: int) -> None:
        """Sends a write again until it is acknowledged, as an agent would, and then looks for it."""
        chance, word = random.Random(f"{self.seed} {number}"), self.ledger.word()
        while not self.stopping.is_set():
            with suppress(OSError, ValueError):  # It was killed.
                with self.ledger.call():
                    connection = Connection([*COMMAND, "serve"], self.box)
                while not self.stopping.wait(chance.uniform(0.1, 1.0)):
                    try:
                        if word not in self.ledger.acknowledged:
                            self._add(connection, word)
                        self._read_back(connection, word)
                        word = self.ledger.word()
                    except ToolFailed as error:
                        self._refused(str(error))
                connection.close()

    def hooks(self, number: int) -> None:
        """Each conversation ends after a few turns, so that no later hook makes up for a lost one."""
        for conversation in itertools.count():
            session, said = f"session-{number}-{conversation}", []
            transcript = self.box.home / f"{session}.jsonl"
            for _ in range(3):
                if self.stopping.wait(0.5):
                    return
                said.append(word := self._attempt())
                message = {"role": "user", "content": f"We decided to name the release branch {word} from now on."}
                record = {"type": "user", "uuid": word, "sessionId": session, "message": message}
                with transcript.open("a", encoding="utf-8") as file:
                    file.writelines(json.dumps(one) + "\n" for one in (record, *_ran(f"make {word}", session)))
                self._ask_hook(session, "PostToolUseFailure" if len(said) > 1 else "SessionStart")
                event = {"hook_event_name": "Stop", "session_id": session, "transcript_path": str(transcript)}
                outages, stdin = self.ledger.outages, json.dumps(event | {"cwd": str(self.box.home)})
                done = self.run("hook", "--client", "claude-code", stdin=stdin)
                if done and outages == self.ledger.outages and outages % 2 == 0:
                    self.ledger.acknowledged |= dict.fromkeys(said, "hook")

    def _ask_hook(self, session: str, event: str) -> None:
        """Have the hook look for a briefing or a hint, which must never hang or crash."""
        failure = {"tool_name": "Bash", "tool_input": {"command": "make"}, "error": _ERROR}
        sent = {"hook_event_name": event, "session_id": session, "cwd": str(self.box.home), **failure}
        self.run("hook", "--client", "claude-code", stdin=json.dumps(sent))

    def miner(self) -> None:
        (project := self.box.home / "project").mkdir()
        written = []
        while not self.stopping.wait(1.0):
            for word in [self._attempt() for _ in range(5)]:
                (project / f"{word}.md").write_text(f"# Notes\n\nThe module {word} parses dates.\n", encoding="utf-8")
                written.append(word)
            if self.run("mine", str(project)):
                self.ledger.acknowledged |= dict.fromkeys(written, "mine")

    def syncer(self, number: int) -> None:
        """Another machine, which meets no faults, publishes notes for the palace to take, and purges every third."""
        peer, published = self.peers[number], []
        for turn in itertools.count(number):
            if self.stopping.wait(1.0):
                return
            word = self._attempt()
            saved = peer.remember(f"The other machine calls its disk {word}.", wing="elsewhere")
            with suppress(SyncError):  # The others won eight races in a row, and the next sync sends it.
                peer.sync.run()
                if turn % 3 == 1:
                    self._purge(peer, saved.drawer_id, word, by_the_palace=bool(number))
                    continue
                published.append(word)
                if self.run("sync", "--quiet"):
                    self.ledger.acknowledged |= dict.fromkeys(published, "sync")

    def _purge(self, peer: Palace, drawer: str, word: str, by_the_palace: bool) -> None:
        if not by_the_palace:
            peer.upkeep.purge([drawer])
        elif not (self.run("sync", "--quiet") and self.run("purge", drawer, "--yes")):
            return
        self.ledger.purged.append(word)

    def run(self, *arguments: str, stdin: str = "") -> bool:
        with self.ledger.call():
            options = {"env": self.box.environment, "cwd": self.box.home, "capture_output": True, "text": True}
            done = subprocess.run([*COMMAND, *arguments], input=stdin, **options)
        if "Traceback" in done.stderr:
            self.ledger.crashes.append(done.stderr[-2000:])
        elif done.returncode > 0:
            self._refused(done.stderr)
        return done.returncode == 0

    def _attempt(self) -> str:
        self.ledger.attempts[word := self.ledger.word()] += 1
        return word

    def _add(self, connection: Connection, word: str) -> None:
        self.ledger.attempts[word] += 1
        with self.ledger.call():
            connection.call("add_drawer", wing="stress", room="notes", content=f"The fixture {word} holds invoices.")
        self.ledger.acknowledged[word] = "server"

    def _read_back(self, connection: Connection, word: str) -> None:
        with self.ledger.call():
            _, reply = connection.call("search", query=word)
        self.ledger.searches += 1
        if not any(word in hit["text"] for hit in json.loads(reply)["results"]):
            self.ledger.not_read_back.append(word)

    def _refused(self, message: str) -> None:
        plain = message.replace(str(Path(self.box.home)), "~").strip().splitlines()[-1]
        self.ledger.refusals[plain[:200]] += 1
