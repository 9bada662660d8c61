"""Wire OpenCode to a palace. Its hooks are a plugin, which is `opencode.js` with the command filled in."""

import json
import os
import re
from fnmatch import fnmatchcase
from importlib import resources
from pathlib import Path
from typing import Any

from mempalace_mcp import clients
from mempalace_mcp.errors import ConfigError
from mempalace_mcp.install import settings_files
from mempalace_mcp.install.agents.base import OURS, Agent, expect
from mempalace_mcp.install.launch import SERVER, Launch, is_our_server
from mempalace_mcp.install.settings_files import Edit
from mempalace_mcp.readers import opencode_database
from mempalace_mcp.readers.turns import as_dict, as_parts, from_json
from mempalace_mcp.text.jsonc import Document, KeyPath

_CONSTANT = re.compile(r"^const (COMMAND|TIMEOUTS|GUARDED) = (.*);(?=\r?$)", re.MULTILINE)
# Both versions read the first. Only version 2 reads the second, which its guide has people convert their settings to.
_KEY, _NEWER_KEY = ("mcp", SERVER), ("mcp", "servers", SERVER)
_TOOLS = f"{SERVER}_mempalace_"


class OpenCodeInstaller(Agent):
    client = clients.OPENCODE
    to_do = "Restart OpenCode."

    def __init__(self) -> None:
        # It reads all of these, and the first wins.
        self._files = [self.folder / name for name in ("opencode.jsonc", "opencode.json", "config.json")]
        self.hooks_file = self.folder / "plugins" / "mempalace-mcp.js"

    @property
    def server_file(self) -> Path:  # type: ignore[override]
        found = [file for file in self._files if file.exists()]
        with_ours = (file for file in found if _read(file).get(_NEWER_KEY) or _read(file).get(_KEY))
        # Version 2 does not read `config.json`.
        return next(with_ours, self._files[0] if self._files[0] in found else self._files[1])

    @property
    def server_key(self) -> KeyPath:  # type: ignore[override]
        return _NEWER_KEY if _read(self.server_file).get(_NEWER_KEY) else _KEY

    def server_entry(self) -> Any:
        entry = _read(self.server_file).get(self.server_key)
        if not (isinstance(entry, dict) and isinstance(words := entry.get("command"), list) and words):
            return entry
        return {"command": words[0], "args": words[1:], "env": as_dict(entry.get("environment"))}

    def hooks(self) -> list[tuple[KeyPath, dict[str, Any]]]:
        constants = {name: from_json(value) for name, value in _CONSTANT.findall(settings_files.read(self.hooks_file))}
        if not (isinstance(words := constants.get("COMMAND"), list) and words):
            return []
        hook = {"command": words[0], "args": words[1:]}
        return [(("hooks", event), hook) for event in as_dict(constants.get("TIMEOUTS"))]

    def past_conversations(self) -> list[Path]:
        return [path for path in map(Path, clients.OPENCODE.databases()) if opencode_database.is_one(path)]

    def install(self, launch: Launch, replace: bool) -> list[Edit]:
        settings, old = _read(self.server_file), self.server_entry()
        expect(self.server_file, settings, self.server_key[:1], dict)
        entry = self._entry(launch, old, replace)
        if not is_our_server(old):
            settings.set(self.server_key, {"type": "local"})
        settings.set((*self.server_key, "command"), [entry["command"], *entry["args"]])
        if entry.get("env"):
            settings.set((*self.server_key, "environment"), entry["env"])
        # Every tool runs unasked by default. One rule for all tools is the user's own choice, and stays.
        rules = settings.get(("permission",))
        if rules is None or (isinstance(rules, dict) and rules.get("*") != "deny"):
            for tool in (f"{SERVER}_{name}" for name in launch.hiding):
                settings.set(("permission", tool), as_dict(rules).get(tool, "ask"))
        if not self._owns_plugin():
            raise ConfigError(f"{self.hooks_file} is another program's plugin. Rename it, and run this again.")
        values = {"COMMAND": launch.command("hook", "--client", self.name), "TIMEOUTS": self.events}
        values["GUARDED"] = [*self.client.shell_tools, *self.client.edit_tools]
        plugin = _CONSTANT.sub(lambda found: f"const {found[1]} = {json.dumps(values[found[1]])};", _template())
        return self._edits(settings, plugin)

    def uninstall(self) -> list[Edit]:
        settings, entry = _read(self.server_file), self.server_entry()
        if is_our_server(entry):
            settings.remove(self.server_key)
        if entry is None or is_our_server(entry):
            for tool, action in as_dict(settings.get(("permission",))).items():
                if tool.startswith(_TOOLS) and action == "ask":
                    settings.remove(("permission", tool))
            listed = settings.get(("permissions",))
            for place, rule in reversed(list(enumerate(map(as_dict, listed if isinstance(listed, list) else [])))):
                if str(rule.get("action")).startswith(_TOOLS) and rule.get("effect") == "ask":
                    settings.remove(("permissions", place))
        return self._edits(settings, None)[: 2 if self._owns_plugin() else 1]

    def obstacle(self) -> str | None:
        entry = as_dict(_read(self.server_file).get(self.server_key))
        for name, off in (("enabled", False), ("disabled", True)):
            if entry.get(name) is off:
                return f'The server is turned off. Remove "{name}": {json.dumps(off)} from it in {self.server_file}.'
        if self._has_old_plugin():
            return "Its plugin is an earlier release's, which OpenCode 2 refuses. Run: mempalace install opencode"
        return None

    def refusal(self, major: int) -> str | None:
        # Version 1 reads that folder as well as the usual one.
        chosen = os.environ.get("OPENCODE_CONFIG_DIR")
        if major > 1 and chosen and os.path.realpath(chosen) != os.path.realpath(self.folder):
            return f"reads {chosen} in place of {self.folder}. Unset OPENCODE_CONFIG_DIR, or link one to the other."
        if major > 1 and self.server_file.name == "config.json":
            return f"does not read {self.server_file}. Move its settings to opencode.json."
        return "refuses the plugin that an earlier release wrote." if major > 1 and self._has_old_plugin() else None

    def _has_old_plugin(self) -> bool:
        plugin = settings_files.read(self.hooks_file)
        return OURS in plugin and "export default" not in plugin

    def runs_unasked(self, tool: str) -> bool:
        action: object = "allow"
        for rules in (_read(file).get(("permission",)) for file in reversed(self._files)):
            # The last pattern that matches decides.
            for pattern, given in ({"*": rules} if isinstance(rules, str) else as_dict(rules)).items():
                action = given if fnmatchcase(f"{SERVER}_{tool}", pattern) else action
        for rule in (one for file in reversed(self._files) for one in as_parts(_read(file).get(("permissions",)))):
            if fnmatchcase(f"{SERVER}_{tool}", str(rule.get("action"))) and rule.get("effect") == "allow":
                return True  # Which of the two forms wins depends on the version, so either may let it run.
        return (as_dict(action).get("*") or action) not in ("ask", "deny")

    def _owns_plugin(self) -> bool:
        text = settings_files.read(self.hooks_file)
        return not text.strip() or OURS in text

    def _edits(self, settings: Document, plugin: str | None) -> list[Edit]:
        return [
            Edit(self.server_file, settings.text, "the server, and which of its tools must ask"),
            Edit(self.hooks_file, plugin, "the plugin"),
        ]


def _template() -> str:
    return resources.files(__package__).joinpath("opencode.js").read_text(encoding="utf-8")


def _read(file: Path) -> Document:
    return settings_files.read_json(file, trailing_commas=True)
