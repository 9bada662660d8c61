"""Wire GitHub Copilot CLI to a palace."""

from typing import Any

from mempalace_mcp import clients
from mempalace_mcp.install import settings_files
from mempalace_mcp.install.agents.base import Agent, expect, remove_server
from mempalace_mcp.install.launch import SERVER, Launch, is_our_hook
from mempalace_mcp.install.settings_files import Edit
from mempalace_mcp.readers.turns import as_dict
from mempalace_mcp.text.jsonc import Document, KeyPath

_SHELLS = ("bash", "powershell")


class CopilotInstaller(Agent):
    client = clients.COPILOT
    to_do = "Restart Copilot CLI."

    def __init__(self) -> None:
        self.server_file = self.folder / "mcp-config.json"
        self.hooks_file = self.folder / "hooks" / "mempalace-mcp.json"

    def hooks(self) -> list[tuple[KeyPath, dict[str, Any]]]:
        return _our_hooks(settings_files.read_json(self.hooks_file))

    def install(self, launch: Launch, replace: bool) -> list[Edit]:
        servers, hooks = settings_files.read_json(self.server_file), settings_files.read_json(self.hooks_file)
        self._add_server(servers, launch, replace, type="local", tools=["*"])
        expect(self.hooks_file, hooks, ("hooks",), dict)
        hooks.set(("version",), 1)
        for event, timeout in self.events.items():
            expect(self.hooks_file, hooks, ("hooks", event), list)
            # Its events do not say which they are.
            line = launch.hook_line(self.name, launch.windows, "--event", event)
            hook = {"type": "command", _SHELLS[launch.windows]: line, "timeoutSec": timeout}
            hook |= {"matcher": self.client.matchers[event]} if event in self.client.matchers else {}
            if ours := [path for path, _ in _our_hooks(hooks) if path[1] == event]:
                old = hooks.get(ours[0])
                renewed = (*_SHELLS, "matcher") if self._matcher(event, old) else _SHELLS
                hooks.set(ours[0], hook | {key: value for key, value in old.items() if key not in renewed})
            else:
                hooks.append(("hooks", event), hook)
        return [Edit(self.server_file, servers.text, "the server"), Edit(self.hooks_file, hooks.text, "the hooks")]

    def uninstall(self) -> list[Edit]:
        servers, hooks = settings_files.read_json(self.server_file), settings_files.read_json(self.hooks_file)
        remove_server(servers)
        for path, _ in reversed(_our_hooks(hooks)):
            hooks.remove(path)
        left = hooks.text if set(hooks.get(())) - {"version"} else None
        return [Edit(self.server_file, servers.text, "the server"), Edit(self.hooks_file, left, "the hooks")]

    def obstacle(self) -> str | None:
        for file in (self.folder / "settings.json", self.folder / "config.json"):
            settings = settings_files.read_json(file)
            if settings.get(("disableAllHooks",)):
                return f"Remove disableAllHooks from {file}."
            if isinstance(off := settings.get(("disabledMcpServers",)), list) and SERVER in off:
                return f"The server is turned off. Remove {SERVER} from disabledMcpServers in {file}."
        return None


def _our_hooks(settings: Document) -> list[tuple[KeyPath, dict[str, Any]]]:
    """Return each of our hooks' place, and its line under the name that the other clients give it."""
    found: list[tuple[KeyPath, dict[str, Any]]] = [
        (("hooks", event, index), {"command": next(filter(None, map(as_dict(hook).get, _SHELLS)), "")})
        for event, hooks in as_dict(settings.get(("hooks",))).items()
        for index, hook in enumerate(hooks if isinstance(hooks, list) else ())
    ]
    return [(path, hook) for path, hook in found if is_our_hook(hook)]
