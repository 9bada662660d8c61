"""Writes and removes the skill that starts a review. All clients but Claude Code share one copy."""

from contextlib import suppress
from pathlib import Path

from mempalace_mcp import clients
from mempalace_mcp.errors import ConfigError
from mempalace_mcp.install.agents import AGENTS, Agent
from mempalace_mcp.install.launch import is_our_server
from mempalace_mcp.install.settings_files import Edit
from mempalace_mcp.rules.review import prompt

_WHAT = "the review skill"


def install(agent: Agent) -> list[Edit]:
    return [Edit(path, prompt.skill(), _WHAT)] if (path := _file(agent)) else []


def uninstall(agent: Agent) -> list[Edit]:
    """Remove it, unless another client that reads it is still wired."""
    others = (kind() for name, kind in AGENTS.items() if name != agent.name)
    if not (path := _file(agent)) or any(_file(one) == path and _is_wired(one) for one in others):
        return []
    return [Edit(path, None, _WHAT)]


def remove_folder(agent: Agent) -> None:
    if path := _file(agent):
        with suppress(OSError):  # It is not empty, or was never made.
            path.parent.rmdir()


def _file(agent: Agent) -> Path | None:
    if agent.client is clients.CLAUDE_DESKTOP:  # It reads no skills from disk, and has the prompt.
        return None
    return (agent.folder if agent.client is clients.CLAUDE_CODE else Path.home() / ".agents") / prompt.SKILL_FILE


def _is_wired(agent: Agent) -> bool:
    try:
        return is_our_server(agent.server_entry())
    except ConfigError:
        return False
