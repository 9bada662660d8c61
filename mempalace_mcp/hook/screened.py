"""Takes an event through the gate before any of it is written down, where capture may be off.

The gate needs git and the database, so a child of the hook asks it, and the agent does not wait for that.
"""

import os
import sys

from mempalace_mcp import clients, home
from mempalace_mcp.errors import PalaceError
from mempalace_mcp.store import spool


def hand_over(folder: str, pointer: "spool.Pointer") -> None:
    # The settings that count are those of this moment, whatever the person changes next.
    with open(os.path.join(folder, home.CONFIG), "rb") as file:
        written, changed = file.read(), os.fstat(file.fileno()).st_mtime
    place = spool.reserve(folder, pointer["event"])
    if sys.platform == "win32":
        _screen(folder, pointer, place, written, changed)
    elif not os.fork():
        try:
            os.setsid()
            # A client waits for whoever holds the hook's streams.
            for stream in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            os.closerange(3, 256)
            _screen(folder, pointer, place, written, changed)
        finally:
            os._exit(0)


def _screen(folder: str, pointer: "spool.Pointer", place: str, written: bytes, changed: float) -> None:
    """Put the pointer in its place in the spool, or give the place up. If this fails, the next start catches up."""
    import json
    from pathlib import Path

    from mempalace_mcp import config
    from mempalace_mcp.ingest import modes, pointers
    from mempalace_mcp.store.database import Store
    from mempalace_mcp.store.wings import gate
    from mempalace_mcp.worker import link

    passed = None
    try:
        settings, store = config.parse(config.decoded(written), Path(folder, home.CONFIG)), Store(folder)
        gate.note_settings(store, settings, changed, pointer["at"])
        if pointers.admit(store, modes.Places(store, settings), pointer) and pointer["event"] != clients.PROMPT:
            passed = pointer
        elif pointer["event"] == clients.START:
            passed = spool.bare_start(pointer["client"])
    except PalaceError as error:
        spool.report_failure(folder, str(error))
    finally:
        home.write_private(place, json.dumps(passed)) if passed else os.unlink(place)
    if spool.waiting(folder) and not link.nudge(folder):
        link.start(folder)
