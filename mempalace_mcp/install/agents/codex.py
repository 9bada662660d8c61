"""Wire Codex to a palace."""

import hashlib
import json
import os
import re
from typing import Any

import tomlkit

from mempalace_mcp import clients
from mempalace_mcp.install import settings_files
from mempalace_mcp.install.agents.base import OURS, Agent, remove_hooks
from mempalace_mcp.install.launch import SERVER, Launch, is_our_server
from mempalace_mcp.install.settings_files import Edit
from mempalace_mcp.text.jsonc import Document

_ADD_CONTEXT = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "SubagentStart")


class CodexInstaller(Agent):
    client = clients.CODEX
    to_do = 'Start codex and approve the hooks ("Hooks need review"): until then it skips them without a word.'
    _GRACE = "mcp_optional_startup_grace_ms"

    def __init__(self) -> None:
        self.server_file, self.hooks_file = self.folder / "config.toml", self.folder / "hooks.json"

    def server_entry(self) -> Any:
        servers = settings_files.read_toml(self.server_file).unwrap().get("mcp_servers", {})
        if not isinstance(servers, dict):
            raise settings_files.unusable(self.server_file, "its mcp_servers is not a table")
        return servers.get(SERVER)

    def install(self, launch: Launch, replace: bool) -> list[Edit]:
        config, hooks = settings_files.read_toml(self.server_file), settings_files.read_json(self.hooks_file)
        old = self.server_entry()
        entry = self._entry(launch, old, replace)
        servers = config.setdefault("mcp_servers", tomlkit.table(is_super_table=True))
        if is_our_server(old):
            servers[SERVER].update({key: value for key, value in entry.items() if old.get(key) != value})
        else:
            servers[SERVER] = entry
        if self._GRACE not in config:
            # Otherwise a conversation's first request goes out after a second, without our tools.
            config[self._GRACE] = tomlkit.integer(20_000).comment(OURS)
        self._add_hooks(hooks, launch)
        return self._edits(config, hooks)

    def uninstall(self) -> list[Edit]:
        config, hooks = settings_files.read_toml(self.server_file), settings_files.read_json(self.hooks_file)
        if is_our_server(self.server_entry()):
            servers: Any = config["mcp_servers"]
            del servers[SERVER]
        grace: Any = config.get(self._GRACE)
        if grace is not None and OURS in grace.trivia.comment:
            del config[self._GRACE]
        remove_hooks(hooks)
        return self._edits(config, hooks)

    def obstacle(self) -> str | None:
        config = settings_files.read_toml(self.server_file).unwrap()
        features = _table(config, "features")
        if features.get(switch := "hooks" if "hooks" in features else "codex_hooks") is False:
            return f"Hooks are turned off. Remove {switch} = false from [features] in {self.server_file}."
        if _table(config, "mcp_servers", SERVER).get("enabled") is False:
            return f"The server is turned off. Remove enabled = false from its table in {self.server_file}."
        states = self._hook_states(_table(config, "hooks", "state"))
        if off := [event for event, state, _ in states if state.get("enabled") is False]:
            return f"These hooks are turned off: {', '.join(off)}. Start codex, and turn them on under /hooks."
        if changed := [event for event, state, checksum in states if state.get("trusted_hash", checksum) != checksum]:
            return f"These hooks have changed since they were approved: {', '.join(changed)}. {self.to_do}"
        return None if all("trusted_hash" in state for _, state, _ in states) else self.to_do

    def _hook_states(self, recorded: dict[str, Any]) -> list[tuple[str, dict[str, Any], str]]:
        """Return each of our hooks' event, what Codex has recorded of it, and the checksum that would approve it."""
        hooks, states = settings_files.read_json(self.hooks_file), []
        files = (self.hooks_file, self.folder.resolve() / self.hooks_file.name, self.hooks_file.resolve())
        for path, hook in self.hooks():
            event = str(path[1])
            keys = (f"{file}:{_snake_case(event)}:{path[2]}:{path[4]}" for file in files)
            state = next(filter(None, (_table(recorded, key) for key in keys)), {})
            states.append((event, state, approval_hash(event, hooks.get((*path[:3], "matcher")), hook)))
        return states

    def _edits(self, config: tomlkit.TOMLDocument, hooks: Document) -> list[Edit]:
        return [
            Edit(self.server_file, config.as_string(), "the server, and a longer wait for it to start"),
            Edit(self.hooks_file, hooks.text, "the hooks"),
        ]


def approval_hash(event: str, matcher: object, hook: dict[str, Any]) -> str:
    """Return the checksum that Codex records when the user approves a hook. We only ever compare it."""
    usual, longest = (1, 3) if event == "SessionEnd" else (600, None)
    timeout = max(1, given) if isinstance(given := hook.get("timeout"), int) else usual
    limit = hook.get("additionalContextLimit")
    handler = {
        "type": "command",
        "command": (os.name == "nt" and hook.get("commandWindows")) or hook.get("command"),
        "timeout": min(timeout, longest or timeout),
        "async": hook.get("async", False),
        "statusMessage": hook.get("statusMessage"),
        "additionalContextLimit": limit if limit != 2500 and event in _ADD_CONTEXT else None,
    }
    identity: dict[str, object] = {
        "event_name": _snake_case(event),
        "hooks": [{key: value for key, value in handler.items() if value is not None}],
    }
    if matcher is not None and event not in ("UserPromptSubmit", "Stop"):
        identity["matcher"] = matcher
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "sha256:" + hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _snake_case(event: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", event).lower()


def _table(config: Any, *path: str) -> dict[str, Any]:
    for key in path:
        config = config.get(key) if isinstance(config, dict) else None
    return config if isinstance(config, dict) else {}
