"""Settings of the client's own that keep a correct wiring from working."""

import json

import pytest
import tomlkit

from mempalace_mcp.install import doctor, setup
from mempalace_mcp.install.agents.codex import approval_hash
from mempalace_mcp.install.launch import Launch

pytestmark = pytest.mark.pure

PLACES = (
    "session_start",
    "user_prompt_submit",
    "stop",
    "pre_compact",
    "session_end",
    "post_tool_use",
    "pre_tool_use",
    "subagent_start",
)


@pytest.fixture
def wire(folder):
    def install(client):
        [agent] = setup.choose([client])
        assert setup.install(agent, Launch(str(folder)), replace=False, dry_run=False).error is None
        return agent

    return install


def diagnosis(client):
    [check] = [check for check in doctor.examine(None, False, False) if check.name == client]
    return f"{check.state}: {check.detail}"


def change(file, edit):
    syntax = tomlkit if file.suffix == ".toml" else json
    settings = syntax.loads(file.read_text(encoding="utf-8"))
    edit(settings)
    file.write_text(syntax.dumps(settings), encoding="utf-8")


def approve(agent, file):
    state = {
        f"{file}:{place}:0:0": {"trusted_hash": approval_hash(path[1], agent.client.matchers.get(path[1]), hook)}
        for place, (path, hook) in zip(PLACES, agent.hooks(), strict=True)
    }
    change(agent.server_file, lambda config: config.update(hooks={"state": state}))


def test_the_approval_hash_is_the_one_that_codex_0_177_gave():
    hook = {"type": "command", "command": "/opt/notes/save é", "timeout": 10}
    assert (
        approval_hash("Stop", None, hook) == "sha256:926505952975ae3ec24b2f2f43567f9b3094bb9642fb0228aff2697cb58c5d9a"
    )
    assert (
        approval_hash("SessionEnd", None, hook)
        == "sha256:1836164b471edb10900d17c7f6fe4fe719aedb245648de2f7668f9234bb4c850"
    )


def test_codexs_approval_holds_for_one_file_and_one_text(wire):
    agent = wire("codex")
    approve(agent, "/a/project/.codex/hooks.json")
    assert diagnosis("codex") == f"warning: {agent.to_do}"
    approve(agent, agent.hooks_file)
    assert diagnosis("codex").startswith("ok")
    change(agent.hooks_file, lambda settings: settings["hooks"]["Stop"][0]["hooks"][0].update(timeout=11))
    assert "have changed since they were approved: Stop. Start codex" in diagnosis("codex")


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda config: config.update(features={"hooks": False}), "hooks = false from [features]"),
        (lambda config: config["mcp_servers"]["mempalace"].update(enabled=False), "The server is turned off"),
        (lambda config: next(iter(config["hooks"]["state"].values())).update(enabled=False), "off: SessionStart."),
        (lambda config: config.update(hooks=3), "approve the hooks"),
    ],
)
def test_what_codex_has_turned_off_is_reported(wire, edit, said):
    agent = wire("codex")
    approve(agent, agent.hooks_file)
    change(agent.server_file, edit)
    assert said in diagnosis("codex")


def test_what_gemini_has_turned_off_is_reported_by_doctor_and_install(wire, folder):
    agent, launch = wire("gemini"), Launch(str(folder))
    wired = agent.server_file.read_bytes()
    for added, said in (
        ({"hooksConfig": {"enabled": False}}, "hooksConfig.enabled"),
        ({"hooksConfig": {"disabled": [launch.hook_line("gemini")]}}, "hooksConfig.disabled"),
        ({"mcp": {"excluded": ["MemPalace"]}}, "mcp.excluded"),
        ({"mcp": {"allowed": ["other"]}}, "mcp.allowed"),
    ):
        agent.server_file.write_text(json.dumps(added), encoding="utf-8")
        assert said in setup.install(agent, launch, replace=False, dry_run=False).to_do
        assert said in diagnosis("gemini")
    harmless = {"hooksConfig": {"enabled": True, "disabled": ["theirs"]}, "mcp": {"allowed": ["mempalace"]}}
    agent.server_file.write_text(json.dumps(json.loads(wired) | harmless), encoding="utf-8")
    assert diagnosis("gemini").startswith("ok")
    (agent.folder / "mcp-server-enablement.json").write_text('{"mempalace": {"enabled": false}}', encoding="utf-8")
    assert "gemini mcp enable mempalace" in diagnosis("gemini")


def test_claude_codes_older_settings_file_is_the_one_that_counts(wire, home):
    wire("claude-code")
    older = home / ".claude/.config.json"
    older.write_text("{}", encoding="utf-8")
    assert f"not registered in {older}" in diagnosis("claude-code")
    agent = wire("claude-code")
    assert "mempalace" in json.loads(older.read_bytes())["mcpServers"] and diagnosis("claude-code").startswith("ok")
    setup.uninstall(agent, dry_run=False)
    assert b"mempalace" not in older.read_bytes() + (home / ".claude.json").read_bytes()
