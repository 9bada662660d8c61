"""The plugins agree with `install`, work alone, and stand down beside it."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from mempalace_mcp import __version__, clients
from mempalace_mcp.install import doctor, manifests, plugins, setup
from mempalace_mcp.install.agents import AGENTS
from mempalace_mcp.install.launch import Launch
from mempalace_mcp.server.tools import TOOLS
from tests import support
from tests.support import ROOT
from tests.transcripts import DECISION

pytestmark = pytest.mark.pure

NAMES = [name for name, client in clients.CLIENTS.items() if client.plugin_hooks_file]
SCRIPTS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["scripts"]
PROGRAM = [sys.executable, "-c", "from {} import {} as run; run()".format(*SCRIPTS[plugins.PROGRAM].split(":"))]


def wire(name, folder):
    assert not setup.install(AGENTS[name](), Launch(str(folder)), False, False).error


def test_the_files_are_those_that_the_client_table_and_the_version_give():
    made = manifests.files()
    kept = {path: (ROOT / path).read_text(encoding="utf-8") for path in made}
    assert kept == made, "run: python -m mempalace_mcp.install.manifests"
    assert {one.relative_to(ROOT).as_posix() for one in (ROOT / "plugins").rglob("*.json")} <= set(made)
    versions = [json.loads(text).get("version") for path, text in kept.items() if path.endswith(".json")]
    assert versions.count(__version__) == len(NAMES) + 1
    assert "packages" not in json.loads(kept["server.json"])
    # Claude Code puts this before a plugin's tools, and models take names of 64 characters at most.
    assert max(len(f"mcp__plugin_mempalace_mempalace__{tool}") for tool in TOOLS) <= 64


@pytest.mark.parametrize("name", NAMES)
def test_a_plugin_has_the_hooks_that_install_writes(name, folder):
    def shape(path):
        events = json.loads(path.read_bytes())["hooks"]
        return {event: (one.get("matcher"), one["hooks"][0]["timeout"]) for event, [one] in events.items()}

    wire(name, folder)
    agent = AGENTS[name]()
    assert shape(ROOT / "plugins" / name / "hooks/hooks.json") == shape(agent.hooks_file)
    assert agent.hooks_file == agent.folder / agent.client.plugin_hooks_file


@pytest.mark.parametrize("name", NAMES)
def test_the_hook_stands_down_only_while_the_installed_one_can_run(name, palace, folder):
    def briefing():
        command = [*PROGRAM, "hook", "--client", name]
        event = json.dumps({"hook_event_name": "SessionStart"})
        return subprocess.run(command, input=event, capture_output=True, text=True, check=True).stdout

    palace.remember(DECISION, room="decisions")
    wire(name, folder)
    assert briefing() == "{}\n" and not (folder / "spool").exists()
    file = AGENTS[name]().hooks_file
    file.write_bytes(file.read_bytes().replace(b'"command": "', b'"command": "/gone'))
    assert DECISION in briefing()


def test_the_server_offers_nothing_beside_the_installed_one(server, folder):
    command = [*PROGRAM, "serve", "--client", "claude-code"]
    assert len(server(command=command).request("tools/list")["tools"]) == len(TOOLS)
    wire("claude-code", folder)
    beside = server(command=command, protocol="2025-11-25")
    assert beside.request("tools/list")["tools"] == [] and "instructions" not in beside.greeting


def test_a_wrong_command_line_does_not_block_the_agent():
    done = subprocess.run([*PROGRAM, "hook", "--client", "nobody"], capture_output=True, text=True)
    assert done.returncode == 1 and "Usage" in done.stderr


def test_doctor_knows_a_client_that_is_wired_by_its_plugin(home, folder, monkeypatch):
    def checked(name):
        return doctor._wiring(AGENTS[name](), str(folder))

    for name in (".claude", ".codex", "bin"):
        (home / name).mkdir()
    (home / ".claude/settings.json").write_text(json.dumps({"enabledPlugins": {plugins.PLUGIN: True}}), "utf-8")
    (home / ".codex/config.toml").write_text(f'[plugins."{plugins.PLUGIN}"]\nenabled = true\n', "utf-8")
    shutil.copytree(ROOT / "plugins/gemini", home / ".gemini/extensions/mempalace")
    monkeypatch.setenv("PATH", str(home / "bin"))
    assert {checked(name)[0] for name in NAMES} == {"failed"} and "uv tool install" in checked("gemini")[1]

    os.symlink(support.BIN / "mempalace", home / "bin" / plugins.PROGRAM)
    assert checked("claude-code") == checked("gemini") == ("ok", "It is wired by its plugin.")
    assert "approve the hooks" in checked("codex")[1]
    rules = {"mempalace": {"overrides": [f"{home}/*", f"!{home}/project/*"]}}
    (home / ".gemini/extensions/extension-enablement.json").write_text(json.dumps(rules), "utf-8")
    assert "not registered" in checked("gemini")[1]
    wire("claude-code", folder)
    assert "its plugin stands down" in checked("claude-code")[1]
