"""Wire agents to a palace, unwire them, and prove that the wiring can work."""

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mempalace_mcp.clients import CLIENTS
from mempalace_mcp.config import Embedding, SettingsFile
from mempalace_mcp.errors import ConfigError, InvalidInput, PalaceError
from mempalace_mcp.ingest.backfill import state
from mempalace_mcp.install import settings_files, skill
from mempalace_mcp.install.agents import AGENTS, Agent
from mempalace_mcp.install.launch import Launch
from mempalace_mcp.install.settings_files import Edit
from mempalace_mcp.store.database import Store
from mempalace_mcp.text import times, validate

_ALIASES = {alias: client.name for client in CLIENTS.values() for alias in client.aliases}
_PROOF_WAIT = 90


@dataclass(frozen=True)
class FileChange:
    path: str
    what: str
    backup: str | None = None


@dataclass(frozen=True)
class Wiring:
    client: str
    changes: tuple[FileChange, ...]
    to_do: str | None = None
    error: str | None = None


def choose(names: Sequence[str]) -> list[Agent]:
    """Return the agents named, or else those on this machine."""
    if names:
        wanted = (validate.choice("client", _ALIASES.get(name, name), tuple(AGENTS)) for name in names)
        return [AGENTS[name]() for name in dict.fromkeys(wanted)]
    if found := [agent for agent in (kind() for kind in AGENTS.values()) if agent.present]:
        return found
    raise InvalidInput(f"No agent was found on this machine. Name the ones you use: {', '.join(AGENTS)}.")


def install(agent: Agent, launch: Launch, replace: bool, dry_run: bool) -> Wiring:
    wiring = _edit(agent, lambda: [*agent.install(launch, replace), *skill.install(agent)], dry_run)
    if wiring.error:
        return wiring
    obstacle = None if dry_run and wiring.changes else agent.obstacle()
    if wiring.changes and agent.to_do not in (obstacle or ""):
        obstacle = f"{obstacle or ''} {agent.to_do}".strip()
    return Wiring(agent.name, wiring.changes, obstacle)


def uninstall(agent: Agent, dry_run: bool) -> Wiring:
    wiring = _edit(agent, lambda: [*agent.uninstall(), *skill.uninstall(agent)], dry_run)
    if not dry_run:
        skill.remove_folder(agent)
    return wiring


def note_wired(store: Store, agents: Sequence[Agent], is_wired: bool) -> None:
    """Note from when on capture may catch up on these agents' transcripts, or that it no longer may."""
    for agent in (one for one in agents if one.events):
        with store.write() as db:
            if is_wired:
                state.wire(db, agent.name, times.stamp(times.now()), by_install=True)
            else:
                state.unwire(db, agent.name)


def runs_unasked(client: str | None, tool: str) -> bool:
    """Say whether a client may have run the tool with no question to the person. Unreadable settings count as that."""
    try:
        return client in AGENTS and AGENTS[str(client)]().runs_unasked(tool)
    except ConfigError:
        return True


def past_conversations(agent: Agent) -> list[Path]:
    return agent.past_conversations()


def prove(palace: str) -> str:
    """Save and search through the very command that the agents will run, in a scratch palace."""
    import anyio

    with tempfile.TemporaryDirectory(prefix="mempalace-proof-", ignore_cleanup_errors=True) as scratch:
        _copy_model_settings(palace, scratch)
        try:
            found, note = anyio.run(_save_and_search, Launch(scratch))
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise PalaceError(f"The server failed its trial: {error}. Run 'mempalace doctor'.") from error
    if not found:
        raise PalaceError("The server saved a note but did not find it again. Run 'mempalace doctor'.")
    return f"A note was saved and found again in a scratch palace. {note}".strip()


def _copy_model_settings(palace: str, scratch: str) -> None:
    """Give the trial the palace's model, and no other setting: those may name a real repository, index or judge."""
    settings, trial = SettingsFile(palace)(), SettingsFile(scratch)
    embedding = {key: value for key, value in vars(settings.embedding).items() if value != getattr(Embedding(), key)}
    if not settings.embedding.endpoint and (folder := Path(palace, settings.embedding.model)).is_dir():
        embedding["model"] = str(folder)  # It was named relative to the palace.
    trial.update("embedding", embedding)
    trial.update("worker", {"enabled": settings.worker.enabled})


async def _save_and_search(launch: Launch) -> tuple[bool, str]:
    from mcp import Client, StdioServerParameters

    program, *arguments = launch.command("serve")
    server = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
    note = {"wing": "self-check", "room": "decisions", "content": "Invoices are kept in PostgreSQL."}
    replies = []
    async with Client(server, read_timeout_seconds=_PROOF_WAIT) as client:
        for tool, given in (
            ("add_drawer", note),
            ("search", {"query": "which database holds the invoices?"}),
        ):
            result = await client.call_tool(f"mempalace_{tool}", given)
            text = getattr(result.content[0], "text", "")
            if result.is_error:
                raise PalaceError(text)
            replies.append(json.loads(text))
    saved, found = replies
    degraded = found.get("note", "") if "Degraded" in found.get("note", "") else ""
    return saved["drawer_id"] in (hit["id"] for hit in found["results"]), degraded


def _edit(agent: Agent, plan: Callable[[], list[Edit]], dry_run: bool) -> Wiring:
    done: list[FileChange] = []
    try:
        for edit in [edit for edit in plan() if settings_files.changes(edit)]:
            backup = None if dry_run else settings_files.apply(edit)
            done.append(FileChange(str(edit.path), edit.what, str(backup) if backup else None))
    except ConfigError as error:
        return Wiring(agent.name, tuple(done), error=str(error))
    return Wiring(agent.name, tuple(done))
