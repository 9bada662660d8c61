"""Run the tools for a remote caller, under their token's name and without this machine's folders."""

import logging
import os
import re
import time
from dataclasses import dataclass
from typing import Any

import anyio
import anyio.to_thread

from mempalace_mcp.context import Visitor
from mempalace_mcp.errors import InvalidInput, NotFound, PalaceError
from mempalace_mcp.models import plain
from mempalace_mcp.palace import Palace
from mempalace_mcp.server import caller, replies
from mempalace_mcp.server.app import App, Context, client_of
from mempalace_mcp.server.registry import Tool

log = logging.getLogger(__name__)

# Reads and writes have separate threads, so that writes which wait for the lock never hold up a search.
_READERS, _WRITERS = 6, 3
_SESSION_GAP = 3600.0
_HIDDEN = "(on the server)"
_PATH = re.compile(r"""(?<![^\s'"(=])(?:~?/|[A-Za-z]:\\)[^\s'"]*[^\s'".,:;)]""")


class RemoteCaller(caller.Caller):
    @property
    def session(self) -> str:
        """Return the caller's session. It is never guessed from hooks, which report the server's own sessions."""
        return self.revealed_session or self.connection


@dataclass
class _Spell:
    session: str
    last_call: float


class RemoteApp(App):
    def __init__(self, palace: Palace) -> None:
        super().__init__()
        self._palace = palace
        self._threads = {True: anyio.CapacityLimiter(_READERS), False: anyio.CapacityLimiter(_WRITERS)}
        self._spells: dict[tuple[str, str, str | None], _Spell] = {}

    def palace_for(self, context: Context) -> Palace:
        assert context.request
        return self._palace.seen_by(context.request.auth)

    async def answer(self, tool: Tool, arguments: dict[str, Any], context: Context) -> str:
        assert context.request
        visitor: Visitor = context.request.auth
        client, reads = client_of(context), tool.effect == "reads"
        session = self._session(visitor, client)
        who = RemoteCaller(self._palace.seen_by(visitor), client, caller.session_in(context.meta or {}), session)
        started, outcome = time.monotonic(), "failed"
        try:
            if not reads:
                visitor.require_write()
            text = await anyio.to_thread.run_sync(self._run, tool, arguments, who, limiter=self._threads[reads])
            outcome = "ok"
            return text
        except (InvalidInput, NotFound):
            outcome = "refused"
            raise
        except PalaceError as error:
            log.warning("%s", error)
            raise PalaceError(f"On the server: {self._without_paths(str(error))}") from error
        finally:
            log.info("%s %s %s %.0f ms", visitor.name, tool.name, outcome, (time.monotonic() - started) * 1000)

    def _run(self, tool: Tool, given: dict[str, Any], who: RemoteCaller) -> str:
        reply = plain(tool.function(who, **tool.validate(given)))
        if "palace_path" in reply:
            reply |= {"palace_path": _HIDDEN, "problems": [self._without_paths(one) for one in reply["problems"]]}
        if tool.function.__name__ in ("search", "check_duplicate") and reply.get("note"):
            reply["note"] = self._without_paths(reply["note"])
        # A note's source is what its author gave. That of a conversation is a transcript on this machine.
        if reply.get("source_file") and reply["kind"] not in ("note", "file"):
            reply["source_file"] = _HIDDEN
        return replies.render(reply, tool.for_the_rest)

    def _session(self, visitor: Visitor, client: str | None) -> str:
        """Name a session for an unbroken spell of calls, since HTTP has no connection to stand in for one."""
        key, now = (visitor.name, visitor.wing, client), time.monotonic()
        if key not in self._spells or self._spells[key].last_call < now - _SESSION_GAP:
            self._spells = {k: spell for k, spell in self._spells.items() if spell.last_call >= now - _SESSION_GAP}
            self._spells[key] = _Spell(caller.connection_name(), now)
        self._spells[key].last_call = now
        return self._spells[key].session

    def _without_paths(self, message: str) -> str:
        # By name first, because a pattern cannot tell where a path with spaces ends.
        for folder, stand_in in ((self._palace.path, "PALACE"), (os.path.expanduser("~"), "~")):
            if len(folder) > 1:
                message = message.replace(folder, stand_in)
        return _PATH.sub("(a path)", message)
