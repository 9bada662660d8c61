"""Register the server with the clients that get no hooks: Cursor, VS Code and Claude Desktop."""

from pathlib import Path
from typing import Any, ClassVar

from mempalace_mcp import clients
from mempalace_mcp.install import settings_files
from mempalace_mcp.install.agents.base import Agent, remove_server
from mempalace_mcp.install.launch import SERVER, Launch
from mempalace_mcp.install.settings_files import Edit
from mempalace_mcp.text.jsonc import Document, KeyPath


class _ServerOnly(Agent):
    file_name: ClassVar[str] = "mcp.json"
    extra: ClassVar[dict[str, str]] = {"type": "stdio"}
    allows_trailing_commas: ClassVar[bool] = False

    def __init__(self) -> None:
        self.server_file = self.folder / self.file_name

    def server_entry(self) -> Any:
        return self._read().get(self.server_key)

    def hooks(self) -> list[tuple[KeyPath, dict[str, Any]]]:
        return []

    def install(self, launch: Launch, replace: bool) -> list[Edit]:
        self._add_server(settings := self._read(), launch, replace, **self.extra)
        return [Edit(self.server_file, settings.text, "the server")]

    def uninstall(self) -> list[Edit]:
        remove_server(settings := self._read(), self.server_key)
        return [Edit(self.server_file, settings.text, "the server")]

    def _read(self) -> Document:
        return settings_files.read_json(self.server_file, self.allows_trailing_commas)


class CursorInstaller(_ServerOnly):
    client = clients.CURSOR
    to_do = "Restart Cursor. Its conversations are not captured as you go: file them with 'mempalace mine'."

    def past_conversations(self) -> list[Path]:
        return [one for one in super().past_conversations() if next(one.glob("*/agent-transcripts"), None)]


class VsCodeInstaller(_ServerOnly):
    client = clients.VSCODE
    to_do = "Restart VS Code, and trust the server when it asks."
    server_key, allows_trailing_commas = ("servers", SERVER), True


class ClaudeDesktopInstaller(_ServerOnly):
    client = clients.CLAUDE_DESKTOP
    to_do = "Quit Claude Desktop, and start it again."
    file_name, extra = "claude_desktop_config.json", {}
