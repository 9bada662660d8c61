"""A git repository to file memories in, and to change under them."""

import os
import subprocess
from pathlib import Path

from tests.support import git

CLIENT = '''"""Talking to the billing API."""
MAX_RETRIES = 3
TIMEOUT_MS = 30 * 1000


def send_invoice(invoice):
    return post_with_retries(invoice, attempts=MAX_RETRIES)


class Ledger:
    def close(self):
        return self.connection.shutdown(wait=True)


class Socket:
    def close(self):
        return os.environ["BILLING_HOST"]
'''


class Repository:
    def __init__(self, top):
        self.top = Path(top)

    def begin(self, files, date=None):
        git(self.top, "init")
        return self.write(files).commit(date)

    def write(self, files):
        for path, text in files.items():
            (self.top / path).parent.mkdir(parents=True, exist_ok=True)
            (self.top / path).write_text(text, encoding="utf-8")
        return self

    def edit(self, path, old, new):
        text = (self.top / path).read_text(encoding="utf-8")
        assert old in text
        return self.write({path: text.replace(old, new)})

    def move(self, old, new):
        os.renames(self.top / old, self.top / new)
        return self

    def commit(self, date=None):
        git(self.top, "add", "--all")
        dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date} if date else {}
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        command = ["git", *identity, "commit", "--quiet", "--allow-empty", "-m", f"Work in {self.top}"]
        subprocess.run(command, cwd=self.top, env=os.environ | dates, check=True)
        return self


def note(palace, text, **options):
    drawer_id = palace.remember(text, **options).drawer_id
    palace.staleness.catch_up()
    return drawer_id
