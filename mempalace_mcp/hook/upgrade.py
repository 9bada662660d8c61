"""Tells a person who has upgraded that their client still runs the hooks of an earlier release."""

import json
import os
from contextlib import suppress

from mempalace_mcp import clients, home

_NOTICE = "mempalace was upgraded, but until you add its new hooks no rule can hold a call. Run: mempalace install"


def notice(folder: str, client: clients.Client) -> str:
    """Return what to show at a session's start. It ends with the migration's backup, so nobody is told for ever."""
    with suppress(OSError, ValueError, AttributeError, RecursionError):
        backups = os.listdir(os.path.join(folder, home.BACKUPS))
        if client.plugin_hooks_file and any(name.startswith(home.OLD_FORMAT_BACKUP) for name in backups):
            with open(os.path.join(client.folder(), client.plugin_hooks_file), "rb") as file:
                hooks = json.load(file).get("hooks", {})
            wired = {kind for event, (kind, _) in client.events.items() if "mempal" in str(hooks.get(event))}
            return _NOTICE if wired and clients.BEFORE not in wired else ""
    return ""
