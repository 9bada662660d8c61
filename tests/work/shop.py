"""A repository in which sessions edit and people commit, at stated minutes of one morning."""

import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.transcripts import ClaudeCode

MORNING = datetime(2026, 3, 2, 9, tzinfo=UTC)
ME = "Ada <ada@example.com>"
REQUEST = "Round invoice totals half to even, because the auditors' ledger does."


class Shop:
    def __init__(self, palace, top=None):
        self.palace, self.top = palace, Path(top or Path.cwd())
        self.transcripts = Path.home() / "transcripts"

    def begin(self, *options):
        self.git("init", "--initial-branch", "main", *options)
        self.git("config", "user.name", "Ada")
        self.git("config", "user.email", "ada@example.com")
        self.write("README.md", "A shop.\n").commit("Begin", -600)
        return self

    def git(self, *arguments, minute=0):
        date = (MORNING + timedelta(minutes=minute)).isoformat()
        environment = os.environ | {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        done = subprocess.run(["git", *arguments], cwd=self.top, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, path, text):
        """Add text to the end of a file."""
        (self.top / path).parent.mkdir(parents=True, exist_ok=True)
        with (self.top / path).open("a", encoding="utf-8") as file:
            file.write(text)
        return self

    def commit(self, message, minute, *options, author=ME):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--author", author, "-m", message, *options, minute=minute)
        return self.git("rev-parse", "HEAD")

    def talk(self, name, minute):
        start = MORNING + timedelta(minutes=minute)
        return ClaudeCode(self.transcripts / f"{name}.jsonl", name, self.top, start, "main")

    def session(self, name, minute, path="totals.py", request=REQUEST, text=None):
        self.write(path, text or f"{name} = {minute}\n")
        return self.talk(name, minute).user(request).edit(path).assistant(f"The change to {path} is in place.")

    def mine(self, path=None):
        return self.palace.mining.conversations(path or self.transcripts)

    def commits(self):
        """Return each session's commits, as `sessions` lists them."""
        listed = self.palace.work.sessions().sessions
        return {one.session_id: [(c.subject, c.link) for c in one.commits] for one in listed if one.commits}

    def filed(self):
        """Return the visible commit messages."""
        with self.palace.store.read() as db:
            visible = "SELECT text FROM drawers JOIN texts ON drawer = n WHERE form = 'commit' AND trust_status = ?"
            return [row[0] for row in db.execute(visible, ["current"])]

    def why(self, target):
        return [one.session_id for one in self.palace.work.why(target).sessions]

    def reasons(self, target):
        return [reason.text for one in self.palace.work.why(target).sessions[:1] for reason in one.reasons]
