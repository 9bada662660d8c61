"""Hold what the installers of all agents share."""

import shutil
from pathlib import Path
from typing import Any, ClassVar

from mempalace_mcp import clients
from mempalace_mcp.errors import ConfigError
from mempalace_mcp.install import settings_files
from mempalace_mcp.install.launch import SERVER, Launch, is_our_hook, is_our_server
from mempalace_mcp.install.settings_files import Edit
from mempalace_mcp.text.jsonc import Document, KeyPath

OURS = "added by mempalace install"
_SERVER_KEY = ("mcpServers", SERVER)


class Agent:
    """Edits one client's settings. A subclass names its row of the client table, and its files."""

    client: ClassVar[clients.Client]
    to_do: ClassVar[str]
    name: ClassVar[str]
    # Each event with its timeout, in the client's own unit.
    events: ClassVar[dict[str, int]]
    server_key: ClassVar[KeyPath] = _SERVER_KEY
    server_file: Path
    hooks_file: Path

    def __init_subclass__(cls) -> None:
        if "client" in vars(cls):
            cls.name = cls.client.name
            cls.events = {event: timeout for event, (_, timeout) in cls.client.events.items()}

    @property
    def folder(self) -> Path:
        return Path(self.client.folder())

    @property
    def present(self) -> bool:
        return self.folder.is_dir() or self.server_file.exists() or bool(shutil.which(self.client.program))

    def install(self, launch: Launch, replace: bool) -> list[Edit]:
        raise NotImplementedError

    def uninstall(self) -> list[Edit]:
        raise NotImplementedError

    def server_entry(self) -> Any:
        return settings_files.read_json(self.server_file).get(self.server_key)

    def hooks(self) -> list[tuple[KeyPath, dict[str, Any]]]:
        settings = settings_files.read_json(self.hooks_file)
        return [(path, settings.get(path)) for path in _our_hooks(settings)]

    def past_conversations(self) -> list[Path]:
        """Return the folders or files that hold the conversations which it has kept."""
        folders = (self.folder / name for name in (self.client.history, *self.client.archives) if name)
        prompts = self.folder.glob("history.jsonl") if self.client.keeps_prompts else ()
        return [*(folder for folder in folders if next(folder.rglob("*.json*"), None)), *prompts]

    def obstacle(self) -> str | None:
        """Return what keeps hooks or a server that are wired correctly from running."""
        return None

    def refusal(self, major: int) -> str | None:
        """Return what this major version of the client does not accept of the wiring as it stands."""
        return None

    def runs_unasked(self, tool: str) -> bool:
        """Say whether the user's settings let one of our tools that writes run with no question to the person."""
        return False

    def why_unregistered(self) -> str:
        return "The server is not registered."

    def _entry(self, launch: Launch, old: object, replace: bool, **extra: object) -> dict[str, Any]:
        """Return our server's entry, with whatever keys the user has added to it."""
        if old is not None and not is_our_server(old) and not replace:
            raise ConfigError(
                f"{self.server_file} already has a server named {SERVER!r} that is not this installation's. "
                "Rename or remove it, or pass --replace."
            )
        kept = old if isinstance(old, dict) and is_our_server(old) else {}
        new = launch.server_entry()
        environment = {"env": kept.get("env", {}) | new["env"]} if "env" in new else {}
        return dict(extra) | kept | new | environment

    def _add_hooks(self, settings: Document, launch: Launch) -> None:
        expect(self.hooks_file, settings, ("hooks",), dict)
        run = launch.hook_entry(self.name)
        for event, timeout in self.events.items():
            expect(self.hooks_file, settings, ("hooks", event), list)
            # Codex approves a hook by its position and content, so ours stays put, and a new one goes last.
            if ours := [path for path in _our_hooks(settings) if path[1] == event]:
                if "args" in settings.get(ours[0]) and "args" not in run:
                    settings.remove((*ours[0], "args"))
                for key, value in run.items():
                    settings.set((*ours[0], key), value)
                if len(settings.get(ours[0][:4])) == 1 and (matcher := self._matcher(event, settings.get(ours[0][:3]))):
                    settings.set((*ours[0][:3], "matcher"), matcher)
            else:
                hook = {"type": "command", **run, "timeout": timeout}
                tools = {"matcher": self.client.matchers[event]} if event in self.client.matchers else {}
                settings.append(("hooks", event), {**tools, "hooks": [hook]})

    def _matcher(self, event: str, entry: dict[str, Any]) -> str | None:
        """Return today's matcher, if the entry's names only some of its tools, as an earlier release's does."""
        new, old = self.client.matchers.get(event, ""), entry.get("matcher")
        return new if isinstance(old, str) and set(old.split("|")) < set(new.split("|")) else None

    def _add_server(self, settings: Document, launch: Launch, replace: bool, **extra: object) -> None:
        expect(self.server_file, settings, self.server_key[:1], dict)
        old = settings.get(self.server_key)
        entry = self._entry(launch, old, replace, **extra)
        if is_our_server(old):
            for key, value in entry.items():
                settings.set((*self.server_key, key), value)
        else:
            settings.set(self.server_key, entry)


def expect(file: Path, settings: Document, path: KeyPath, kind: type) -> None:
    if not isinstance(settings.get(path), kind | None):
        raise settings_files.unusable(
            file, f"its {'.'.join(map(str, path))} is not {'an object' if kind is dict else 'a list'}"
        )


def _our_hooks(settings: Document) -> list[KeyPath]:
    events = settings.get(("hooks",))
    return [
        ("hooks", event, group_index, "hooks", index)
        for event, groups in (events.items() if isinstance(events, dict) else ())
        for group_index, group in enumerate(groups if isinstance(groups, list) else ())
        if isinstance(group, dict) and isinstance(group.get("hooks"), list)
        for index, hook in enumerate(group["hooks"])
        if is_our_hook(hook)
    ]


def remove_hooks(settings: Document) -> None:
    for path in reversed(_our_hooks(settings)):
        settings.remove(path[:3] if len(settings.get(path[:4])) == 1 else path)


def remove_server(settings: Document, key: KeyPath = _SERVER_KEY) -> bool:
    """Remove our server. Return False if the name is another program's, whose permissions must stay too."""
    entry = settings.get(key)
    if is_our_server(entry):
        settings.remove(key)
    return entry is None or is_our_server(entry)
