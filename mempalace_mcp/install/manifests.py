"""Generates the plugins' files from the client table and the version.

Run `python -m mempalace_mcp.install.manifests` at the top of the repository after either changes.
"""

import json
from pathlib import Path
from typing import Any

from mempalace_mcp import __version__, clients
from mempalace_mcp.clients import CLAUDE_CODE, CODEX, GEMINI
from mempalace_mcp.install.launch import SERVER, VARIABLES
from mempalace_mcp.install.plugins import MARKETPLACE, PROGRAM
from mempalace_mcp.rules.review import prompt

_DESCRIPTION = "A local memory for coding agents, with no LLM and no API key."
_NEEDS = "First install the program from a clone of its repository, with: uv tool install ."
_AUTHOR = {"name": "The MemPalace MCP contributors"}
_ABOUT = {"name": SERVER, "version": __version__, "description": f"{_DESCRIPTION} {_NEEDS}"}


def files() -> dict[str, str]:
    """Return the text of each file, by its path in the repository."""
    claude, codex, gemini = (f"plugins/{client.name}" for client in (CLAUDE_CODE, CODEX, GEMINI))
    manifest = _ABOUT | {"author": _AUTHOR, "license": "MIT"}
    found: dict[str, object] = {
        ".claude-plugin/marketplace.json": {
            "name": MARKETPLACE,
            "description": _DESCRIPTION,
            "owner": _AUTHOR,
            "plugins": [{"name": SERVER, "source": f"./{claude}", "description": _ABOUT["description"]}],
        },
        f"{claude}/.claude-plugin/plugin.json": manifest,
        f"{claude}/.mcp.json": _server(CLAUDE_CODE),
        f"{claude}/hooks/hooks.json": _hooks(CLAUDE_CODE),
        ".agents/plugins/marketplace.json": {
            "name": MARKETPLACE,
            "plugins": [{"name": SERVER, "source": {"source": "local", "path": f"./{codex}"}}],
        },
        f"{codex}/.codex-plugin/plugin.json": manifest,
        # Codex gives a server only the variables that it asks for, and the hook must find the same palace.
        f"{codex}/.mcp.json": _server(CODEX, env_vars=["MEMPALACE_MCP_HOME", CODEX.folder_variable, *VARIABLES]),
        f"{codex}/hooks/hooks.json": _hooks(CODEX),
        f"{gemini}/gemini-extension.json": _ABOUT | _server(GEMINI),
        # Gemini takes a missing program's exit status for a block. This ending suits sh and PowerShell alike.
        f"{gemini}/hooks/hooks.json": _hooks(GEMINI, "; exit 0"),
        # It lists no package: one of our name in a registry is not ours.
        "server.json": {
            "$schema": "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",
            "name": f"local/{MARKETPLACE}",
            "title": "MemPalace MCP",
            "description": _DESCRIPTION,
            "version": __version__,
            "_meta": {
                "io.modelcontextprotocol.registry/publisher-provided": {
                    "install": _NEEDS,
                    "command": "mempalace-mcp",
                    "transport": "stdio",
                }
            },
        },
    }
    skills = {f"{plugin}/{prompt.SKILL_FILE}": prompt.skill() for plugin in (claude, codex, gemini)}
    return {path: json.dumps(content, indent=2) + "\n" for path, content in found.items()} | skills


def _server(client: clients.Client, **extra: object) -> dict[str, Any]:
    return {"mcpServers": {SERVER: {"command": PROGRAM, "args": ["serve", "--client", client.name], **extra}}}


def _hooks(client: clients.Client, ending: str = "") -> dict[str, Any]:
    events = {}
    for event, (_, timeout) in client.events.items():
        hook = {"type": "command", "command": f"{PROGRAM} hook --client {client.name}{ending}", "timeout": timeout}
        tools = {"matcher": client.matchers[event]} if event in client.matchers else {}
        events[event] = [{**tools, "hooks": [hook]}]
    return {"hooks": events}


if __name__ == "__main__":
    for name, text in files().items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8", newline="\n")
