"""Keeps this machine's log of when each rule was given. It holds only ids, and the hook appends with no lock."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from mempalace_mcp import home

# At a session's start, with a result, as a hold or a block, and that the agent went past a hold and did nothing.
STARTED, AFTER, AT_ERROR, HELD, BLOCKED, UNHEEDED = "start", "after", "error", "held", "blocked", "unheeded"


def log(folder: str, how: str, rule_ids: Iterable[str]) -> None:
    if ids := list(rule_ids):
        with suppress(OSError):  # A read-only palace keeps no log.
            descriptor = os.open(os.path.join(folder, home.RULE_LOG), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            with open(descriptor, "ab", buffering=0) as file:
                file.write(f"\n{json.dumps([how, *ids])}".encode())


def counts(folder: str) -> Counter[tuple[str, str]]:
    """Count the entries by rule and kind."""
    found = Counter[tuple[str, str]]()
    with suppress(OSError), open(os.path.join(folder, home.RULE_LOG), "rb") as file:
        for line in file:
            with suppress(ValueError, TypeError):  # A full disk may have cut a line short.
                how, *ids = json.loads(line)
                found.update((one, how) for one in ids)
    return found
