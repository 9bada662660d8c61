"""Wire Claude Code to a palace."""

import os
from pathlib import Path

from mempalace_mcp import clients
from mempalace_mcp.install import settings_files
from mempalace_mcp.install.agents.base import Agent, expect, remove_hooks, remove_server
from mempalace_mcp.install.launch import SERVER, Launch
from mempalace_mcp.install.settings_files import Edit
from mempalace_mcp.text.jsonc import Document


class ClaudeCodeInstaller(Agent):
    client = clients.CLAUDE_CODE
    to_do = "Restart Claude Code."
    _ALLOWED = ("permissions", "allow")

    def __init__(self) -> None:
        self._usual_file = Path(os.environ.get(self.client.folder_variable) or Path.home(), ".claude.json")
        # While a file of the older name exists, Claude Code reads that one alone.
        older = self.folder / ".config.json"
        self.server_file = older if older.exists() else self._usual_file
        self.hooks_file = self.folder / "settings.json"

    def install(self, launch: Launch, replace: bool) -> list[Edit]:
        servers, settings = settings_files.read_json(self.server_file), settings_files.read_json(self.hooks_file)
        self._add_server(servers, launch, replace, type="stdio")
        self._add_hooks(settings, launch)
        expect(self.hooks_file, settings, self._ALLOWED[:1], dict)
        expect(self.hooks_file, settings, self._ALLOWED, list)
        # Releases from before this tool had every tool loaded. Once it is allowed, that setting is the user's own.
        if f"mcp__{SERVER}__mempalace_review" not in (settings.get(self._ALLOWED) or []):
            servers.remove((*self.server_key, "alwaysLoad"))
        for tool in launch.harmless:
            if (rule := f"mcp__{SERVER}__{tool}") not in (settings.get(self._ALLOWED) or []):
                settings.append(self._ALLOWED, rule)
        return self._edits(servers, settings)

    def uninstall(self) -> list[Edit]:
        servers, settings = settings_files.read_json(self.server_file), settings_files.read_json(self.hooks_file)
        remove_hooks(settings)
        if remove_server(servers):
            for index, rule in reversed(list(enumerate(settings.get(self._ALLOWED) or []))):
                if str(rule).startswith(f"mcp__{SERVER}__mempalace_"):
                    settings.remove((*self._ALLOWED, index))
        edits = self._edits(servers, settings)
        if self.server_file != self._usual_file:
            remove_server(unread := settings_files.read_json(self._usual_file))
            edits.append(Edit(self._usual_file, unread.text, "the server"))
        return edits

    def why_unregistered(self) -> str:
        if self.server_file == self._usual_file:
            return super().why_unregistered()
        return f"The server is not registered in {self.server_file}, which is read in place of {self._usual_file}."

    def obstacle(self) -> str | None:
        disabled = settings_files.read_json(self.hooks_file).get(("disableAllHooks",))
        return f"Remove disableAllHooks from {self.hooks_file}." if disabled else None

    def _edits(self, servers: Document, settings: Document) -> list[Edit]:
        return [
            Edit(self.server_file, servers.text, "the server"),
            Edit(self.hooks_file, settings.text, "the hooks, and the permissions to read and add"),
        ]
