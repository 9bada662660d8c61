"""Wire Gemini CLI to a palace."""

import json

from mempalace_mcp import clients
from mempalace_mcp.install import settings_files
from mempalace_mcp.install.agents.base import OURS, Agent, remove_hooks, remove_server
from mempalace_mcp.install.launch import SERVER, Launch
from mempalace_mcp.install.settings_files import Edit
from mempalace_mcp.readers.turns import as_dict, as_parts
from mempalace_mcp.text.jsonc import Document


class GeminiInstaller(Agent):
    client = clients.GEMINI
    to_do = "Restart Gemini CLI. It starts servers and hooks only in folders that you have trusted."

    def __init__(self) -> None:
        self.server_file = self.hooks_file = self.folder / "settings.json"
        self._policy_file = self.folder / "policies" / "mempalace-mcp.toml"

    def install(self, launch: Launch, replace: bool) -> list[Edit]:
        settings = settings_files.read_json(self.server_file)
        self._add_server(settings, launch, replace, trust=True)
        self._add_hooks(settings, launch)
        # `trust` covers all of a server's tools; a policy takes it back from those that the person must approve.
        rules = [
            f'[[rule]]\nmcpName = "{SERVER}"\ntoolName = {json.dumps(tool)}\ndecision = "ask_user"\npriority = 900\n'
            for tool in launch.hiding
        ]
        return self._edits(settings, "\n".join([f"# {OURS}\n", *rules]))

    def uninstall(self) -> list[Edit]:
        settings = settings_files.read_json(self.server_file)
        remove_hooks(settings)
        remove_server(settings)
        return self._edits(settings, None)

    def obstacle(self) -> str | None:
        file, settings = self.hooks_file, settings_files.read_json(self.hooks_file)
        if settings.get(("hooksConfig", "enabled")) is False:
            return f"Hooks are turned off. Remove hooksConfig.enabled from {file}."
        disabled = settings.get(("hooksConfig", "disabled"))
        names = [hook.get("name") or hook["command"] for _, hook in self.hooks()]
        if isinstance(disabled, list) and any(name in disabled for name in names):
            return f"Our hook is turned off. Remove it from hooksConfig.disabled in {file}."
        if _lists_us(settings.get(("mcp", "excluded"))):
            return f"The server is turned off. Remove {SERVER} from mcp.excluded in {file}."
        if (allowed := settings.get(("mcp", "allowed"))) and not _lists_us(allowed):
            return f"The server is not allowed to start. Add {SERVER} to mcp.allowed in {file}."
        if settings_files.read_json(self.folder / "mcp-server-enablement.json").get((SERVER, "enabled")) is False:
            return f"The server is turned off. Run: gemini mcp enable {SERVER}"
        return None

    def runs_unasked(self, tool: str) -> bool:
        is_trusted = as_dict(self.server_entry()).get("trust")
        rules = as_parts(settings_files.read_toml(self._policy_file).unwrap().get("rule"))
        return bool(is_trusted) and not any(
            one.get("toolName") == tool and one.get("decision") != "allow" for one in rules
        )

    def _edits(self, settings: Document, policy: str | None) -> list[Edit]:
        return [
            Edit(self.server_file, settings.text, "the server and the hooks"),
            Edit(self._policy_file, policy, "the policy to ask before a rule is added or a memory is hidden"),
        ]


def _lists_us(names: object) -> bool:
    return isinstance(names, list) and SERVER in (str(name).strip().lower() for name in names)
