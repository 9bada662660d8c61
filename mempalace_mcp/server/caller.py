"""Work out who is calling a tool, as far as the client reveals it."""

import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mempalace_mcp.clients import CLIENTS
from mempalace_mcp.store import sessions
from mempalace_mcp.text import validate

if TYPE_CHECKING:
    from mempalace_mcp.palace import Palace

_NAMES = {client.mcp_name: client.name for client in CLIENTS.values()}


@dataclass(frozen=True)
class Caller:
    palace: "Palace"
    client: str | None
    revealed_session: str | None
    connection: str

    @property
    def session(self) -> str:
        if self.client not in CLIENTS and not self.revealed_session:
            return self.connection  # No hook reports the sessions of a client that we do not know.
        return self.palace.session_for(self.client, self.revealed_session) or self.connection

    @property
    def known_session(self) -> str | None:
        """Return the session, if it is known. A connection counts only once it has recorded something."""
        if (session := self.session) != self.connection:
            return session
        with self.palace.store.read() as db:
            return session if sessions.find(db, session) else None


def connection_name() -> str:
    """Make a name that stands in for the session of a client that reveals none."""
    return sessions.CONNECTION + secrets.token_hex(6)


def client_name(announced: str) -> str | None:
    return validate.as_name(_NAMES.get(announced, announced)) if announced else None


def session_in(meta: Mapping[str, Any]) -> str | None:
    session = meta.get("sessionId")
    return validate.as_name(session) if isinstance(session, str) and session else None


def project_folder(client: str | None) -> str | None:
    """Return the project's folder, if it is not the one that the server was started in."""
    if client not in CLIENTS:
        return None
    if not CLIENTS[client].has_projects:
        return os.path.expanduser("~")
    named = os.environ.get(CLIENTS[client].project_variable, "")
    # Cursor lists a workspace's folders with commas.
    return (named if os.path.isdir(named) else named.partition(",")[0]) or None


def identify(palace: "Palace", client: str | None, meta: Mapping[str, Any], connection: str) -> Caller:
    # Only the client's own variable counts: an agent started from inside another inherits that one's too.
    inherited = os.environ.get(CLIENTS[client].session_variable) if client in CLIENTS else None
    return Caller(palace, client, session_in(meta) or session_in({"sessionId": inherited}), connection)
