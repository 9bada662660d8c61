"""Wiring Copilot CLI, OpenCode, Cursor, VS Code and Claude Desktop, and what then reaches the palace."""

import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from mempalace_mcp import clients
from mempalace_mcp.ingest.backfill import order, queue, survey
from mempalace_mcp.install import doctor, setup
from mempalace_mcp.install.launch import Launch
from mempalace_mcp.readers import folder_names
from mempalace_mcp.server import caller
from mempalace_mcp.store import jobs, spool
from mempalace_mcp.text.guidance import INSTRUCTIONS
from mempalace_mcp.worker.runner import Runner
from tests import support
from tests.commands import command_json
from tests.transcripts import DECISION, ClaudeCode, Copilot, Cursor, OpenCode2, OpenCodeDatabase

pytestmark = pytest.mark.pure

# Each client's file, and the key that holds its servers.
FILES = {
    "copilot": (".copilot/mcp-config.json", "mcpServers"),
    "opencode": (".config/opencode/opencode.jsonc", "mcp"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": (".config/Code/User/mcp.json", "servers"),
    "claude-desktop": (".config/Claude/claude_desktop_config.json", "mcpServers"),
}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the folders are those of Linux")


def wire(client, folder, replace=False):
    [agent] = setup.choose([client])
    return agent, setup.install(agent, Launch(str(folder), hiding=("mempalace_delete_drawer",)), replace, False)


def checked(client, folder):
    """Return doctor's check of one client, without the slow checks that come before it."""
    [agent] = setup.choose([client])
    assert agent.present
    return doctor._wiring(agent, str(folder))


def put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
    return file


@on_linux
@pytest.mark.parametrize("client", FILES)
def test_it_is_wired_once_checked_and_unwired_to_the_byte(home, folder, client):
    comma = "," * (client in ("opencode", "vscode"))
    text = f'{{\n  // Mine\n  "{FILES[client][1]}": {{\n    "other": {{"command": "x"}}{comma}\n  }}{comma}\n}}\n'
    file = put(home / FILES[client][0], text)
    assert f"mempalace install {client}" in checked(client, folder)[1]
    agent, wiring = wire(client, folder)
    assert wiring.changes[0].path == str(file) and not wire(client, folder)[1].changes
    assert agent.server_entry()["args"][-3:] == ["--palace", str(folder), "serve"]
    assert checked(client, folder)[0] == "ok"
    setup.uninstall(agent, dry_run=False)
    assert file.read_text(encoding="utf-8") == text
    assert [path for path in agent.folder.rglob("*") if path.is_file() and "backup" not in path.name] == [file]


@on_linux
@pytest.mark.parametrize("client", FILES)
def test_another_programs_server_of_our_name_is_left_alone(home, folder, client):
    text = json.dumps({FILES[client][1]: {"mempalace": {"command": ["theirs"] if client == "opencode" else "theirs"}}})
    file = put(home / FILES[client][0], text)
    agent, wiring = wire(client, folder)
    setup.uninstall(agent, dry_run=False)
    assert "--replace" in wiring.error and file.read_text(encoding="utf-8") == text
    assert not wire(client, folder, replace=True)[1].error and "theirs" not in file.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("client", "name", "change", "named"),
    [
        ("copilot", "settings.json", {"disableAllHooks": True}, "disableAllHooks"),
        ("copilot", "settings.json", {"disabledMcpServers": ["mempalace"]}, "disabledMcpServers"),
        ("opencode", "plugins/mempalace-mcp.js", {}, "hooks are missing"),
    ],
)
def test_doctor_names_what_is_turned_off(folder, client, name, change, named):
    put(wire(client, folder)[0].folder / name, json.dumps(change))
    state, detail = checked(client, folder)
    assert state == "warning" and named in detail


@pytest.mark.parametrize(("platform", "top"), [("darwin", "Library/Application Support"), ("win32", "AppData/Roaming")])
def test_the_desktop_apps_folders_on_other_systems(home, monkeypatch, platform, top):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        found = clients.VSCODE.folder(), clients.CLAUDE_DESKTOP.folder()
    assert found == (str(home / top / "Code/User"), str(home / top / "Claude"))


@pytest.fixture
def known_error(palace, home):
    earlier = ClaudeCode(home / "t.jsonl").user(DECISION).fail("pytest", "ModuleNotFoundError: No module named 'shop'")
    palace.mining.conversations(earlier.run("uv run pytest").path)
    return "ModuleNotFoundError: No module named 'shop'"


def test_copilots_hooks_brief_hint_and_point_at_the_transcript(home, folder, known_error):
    lines = {path[1]: hook["command"] for path, hook in wire("copilot", folder)[0].hooks()}

    def send(event, **fields):
        sent = json.dumps({"sessionId": "s1", "timestamp": 1, "cwd": os.getcwd()} | fields).encode()
        return json.loads(subprocess.check_output(lines[event], shell=True, input=sent))

    assert "PostgreSQL" in send("sessionStart", source="new")["additionalContext"]
    for code, is_hinted in ((0, False), (1, True)):
        result = {"textResultForLlm": f"{known_error}\n<shellId: 0 completed with exit code {code}>"}
        reply = send("postToolUse", toolName="bash", toolArgs={"command": "pytest"}, toolResult=result)
        assert ("`uv run pytest` worked" in reply.get("additionalContext", "")) == is_hinted
    talk = Copilot(home / ".copilot/session-state/s1/events.jsonl", "s1").user("Move the exports to the job queue.")
    assert send("agentStop", sessionId="helper", parentAgentId="s1") == send("sessionEnd", reason="complete") == {}
    assert [one["resume"] for one in command_json("session", "s1")["sessions"]] == ["copilot --resume s1"]
    assert send("userPromptSubmitted", prompt="Go on.") == {}
    talk.summary("So far.")
    assert "before it was compacted" in send("userPromptSubmitted", prompt="Go on.")["additionalContext"]
    # VS Code runs the same lines.
    assert "PostgreSQL" in str(send("sessionStart", hook_event_name="SessionStart")["hookSpecificOutput"])
    assert spool.last_failure(str(folder)) is None


PLAY = """
const { MemPalace } = await import(process.argv[1]);
const client = { session: { get: async ({ path }) => ({ data: { parentID: path.id === "ses_2" && "ses_1" } }) } };
const plugin = await MemPalace({ client, directory: process.cwd() });
const systems = [];
for (const sessionID of ["ses_1", "ses_2"]) {
  await plugin["chat.message"]({ sessionID }, { message: {}, parts: [] });
  systems.push(["You are OpenCode."]);
  await plugin["experimental.chat.system.transform"]({ sessionID }, { system: systems.at(-1) });
}
const result = { output: process.argv[2], metadata: { exit: 1 } };
await plugin["tool.execute.after"]({ tool: "bash", sessionID: "ses_1", args: { command: "pytest" } }, result);
await plugin.dispose();
console.log(JSON.stringify([...systems, result.output]));
"""


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js runs the plugin")
def test_opencodes_plugin_briefs_hints_and_captures_and_is_silent_once_we_are_gone(home, folder, known_error):
    text = wire("opencode", folder)[0].hooks_file.read_text(encoding="utf-8")
    OpenCodeDatabase(home / ".local/share/opencode/opencode.db").user("Move the exports to the job queue.")

    def play(plugin):
        words = ["node", "--input-type=module", "-e", PLAY, put(home / "plugin.mjs", plugin), known_error]
        return json.loads(subprocess.check_output(words))

    [own], subagents, output = play(text)
    assert "PostgreSQL" in own and subagents == ["You are OpenCode."] and "`uv run pytest` worked" in output
    assert [one["resume"] for one in command_json("session", "ses_1")["sessions"]] == ["opencode --session ses_1"]
    assert play(text.replace(sys.executable, "/gone/python")) == [subagents, subagents, known_error]


PLAY_2 = """
const { default: plugin } = await import(process.argv[1]);
await plugin.setup({});
const on = {}, hook = async (name, callback) => (on[name] = callback), sessionID = "ses_1";
const end = await plugin.setup({
  location: { directory: process.cwd() },
  session: { hook, get: async () => ({}) },
  tool: { hook },
  mcp: { list: async () => ({ data: [] }), transform: async () => {} },
  event: { subscribe: async function* () {} },
});
const system = [], result = { content: [{ type: "text", text: process.argv[2] }], metadata: { exit: 1 } };
await on.prompt({ sessionID, messageID: "msg_1", prompt: { text: "Go on." } });
await on.context({ sessionID, system, messages: [] });
const call = { sessionID, tool: "shell", input: { command: "pytest" }, result };
const held = await on["execute.before"](call).catch((error) => error.message);
await on["execute.after"](call);
await end();
console.log(JSON.stringify([system[0].text, held, call.result.content.at(-1).text]));
"""


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js runs the plugin")
def test_the_same_plugin_briefs_holds_hints_and_captures_in_opencode_2(palace, home, folder, known_error):
    plugin = put(home / "plugin.mjs", wire("opencode", folder)[0].hooks_file.read_text(encoding="utf-8"))
    palace.rules.add("Start the database first.", before_command="pytest")
    OpenCode2(home / ".local/share/opencode/opencode-local.db").user("Move the exports to the job queue.")
    words = ["node", "--input-type=module", "-e", PLAY_2, plugin, known_error]
    briefing, held, hint = json.loads(subprocess.check_output(words))
    assert "PostgreSQL" in briefing and "Start the database first." in held and "`uv run pytest` worked" in hint
    assert command_json("session", "ses_1")["sessions"][0]["requests"] == ["Move the exports to the job queue."]


def test_opencode_2_is_not_wired_while_a_variable_sends_it_to_another_folder(home, folder, monkeypatch):
    agent, _ = wire("opencode", folder)
    monkeypatch.setenv("OPENCODE_CONFIG_DIR", str(home / "profile"))
    assert "OPENCODE_CONFIG_DIR" in agent.refusal(2) and not agent.refusal(1)
    (home / "profile").symlink_to(agent.folder)
    assert not agent.refusal(2)


def test_settings_in_opencode_2s_own_form_are_kept_to(home, folder):
    agent, _ = wire("opencode", folder)
    ours, tool = json.loads(agent.server_file.read_text(encoding="utf-8")), "mempalace_delete_drawer"
    assert not agent.runs_unasked(tool)
    servers = {"mempalace": ours["mcp"]["mempalace"] | {"disabled": True}}
    allowed = [{"action": "*", "resource": "*", "effect": "allow"}]
    put(agent.server_file, json.dumps({"mcp": {"servers": servers}, "permissions": allowed}))
    assert "turned off" in wire("opencode", folder)[1].to_do and agent.runs_unasked(tool)
    assert json.loads(agent.server_file.read_text(encoding="utf-8"))["mcp"] == {"servers": servers}
    setup.uninstall(agent, False)
    assert "mempalace" not in agent.server_file.read_text(encoding="utf-8")


@pytest.mark.parametrize(("client", "event"), [("copilot", "sessionStart"), ("opencode", "session.start")])
def test_what_a_client_would_keep_from_the_model_or_the_person_comes_with_the_briefing(palace, home, client, event):
    for number in range(3):
        talk = ClaudeCode(home / f"{number}.jsonl", f"s{number}")
        for step in range(11):
            talk.user(f"Please rename column {number}-{step} in the orders table.").assistant("Renamed.")
        palace.mining.conversations(talk.path)
    sent = {"cwd": os.getcwd()} | ({"hook_event_name": event, "shows_nothing": True} if client == "opencode" else {})
    words = Launch(palace.path).command("hook", "--client", client, "--event", event)
    replies = [json.loads(subprocess.check_output(words, input=json.dumps(sent).encode())) for _ in range(2)]
    told = [reply.get("hookSpecificOutput", reply).get("additionalContext", "") for reply in replies]
    assert ["review my rules" in text for text in told] == [True, False]
    assert [INSTRUCTIONS in text for text in told] == [client == "copilot"] * 2


@pytest.mark.parametrize("client", ["copilot", "opencode", "cursor"])
def test_past_conversations_are_found_and_filed_once_in_their_projects_wing(palace, home, client):
    name = folder_names.dash_between_words(os.getcwd())
    kind, path, beside = {
        "copilot": (Copilot, ".copilot/session-state/1/events.jsonl", "checkpoints/index.md"),
        "opencode": (OpenCodeDatabase, ".local/share/opencode/opencode.db", "repos/other/README.md"),
        "cursor": (Cursor, f".cursor/projects/{name}/agent-transcripts/1/1.jsonl", "../../terminals/1.txt"),
    }[client]
    kind(home / path).user(DECISION).edit("invoices.py")
    put((home / path).parent / beside, "We decided to keep this working file out of the palace.")
    [past] = setup.past_conversations(setup.choose([client])[0])
    assert command_json("mine", past.parent if client == "opencode" else past)["extracted"] == 1
    assert command_json("mine", past)["known"] == 1
    assert [(one.text, one.wing_name) for one in support.stored(palace)] == [(DECISION, "project")]
    assert [(one["client"], one["files"]) for one in command_json("sessions")["sessions"]] == [
        (client, ["invoices.py"])
    ]


def test_opencodes_sessions_are_queued_one_by_one_and_a_fork_after_its_source(palace, home):
    database, start = home / "opencode.db", datetime(2026, 3, 2, tzinfo=UTC)
    for key, folder, days in (("ses_a", "project", 0), ("ses_b", "project", 2), ("ses_c", "other", 1)):
        OpenCodeDatabase(database, key, home / folder, start + timedelta(days)).user(f"{DECISION} {key}")
    fork = OpenCodeDatabase(database, "ses_fork", home / "project", start).user(f"{DECISION} ses_a")
    fork.time += timedelta(3)
    fork.user("And the reports move to a read replica.")
    context = palace._context
    found = survey.take(context, [database])
    ordered = order.newest_first(found.conversations, context.project)
    assert [one.session for one in ordered] == ["ses_a", "ses_fork", "ses_b", "ses_c"]
    queue.fill(context, found, ordered)
    runner = Runner(palace.store, palace.settings)
    while runner.step(jobs.BACKFILLING):
        pass
    assert [one.wing_name for one in support.stored(palace)] == ["project"] * 3 + ["other"]


@pytest.mark.parametrize(("client", "start"), [("any", "/"), ("claude-ai", "~/project")])
def test_a_server_outside_any_project_makes_no_wing_of_its_folder_and_sees_all(palace, server, home, client, start):
    for number, place in enumerate([home, home / "project", home / "other"]):
        talk = ClaudeCode(home / f"{number}.jsonl", f"s{number}", place).user(f"{DECISION} Part {number}.").edit("a.py")
        palace.mining.conversations(talk.path)
    agent = server(client=client, cwd=Path(start).expanduser())
    agent.call("kg_add", subject="Ana", predicate="leads", object="billing")
    assert agent.call("status")["current_wing"] == "general"
    assert set(palace.wings()) == {"general", "project", "other"}
    assert len(agent.call("sessions")["sessions"]) == 3
    assert {hit["wing"] for hit in agent.call("search", query="PostgreSQL")["results"]} == set(palace.wings())


def test_copilot_gets_the_tools_of_a_server_that_was_too_slow_for_its_first_message(palace, server):
    agent, info = server(client="copilot-cli"), {"name": "copilot-cli", "version": "1"}
    probe = {"method": "server/discover", "params": {"_meta": agent._meta}}
    agent.send(json.dumps({"jsonrpc": "2.0", "id": 0} | probe).encode())
    assert ((reply := agent.receive())["id"], reply["error"]["code"]) == (0, -32601)
    agent._meta = {}
    agent.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=info)
    assert agent.request("tools/list")["tools"]


def test_cursors_server_is_in_the_workspaces_first_folder(monkeypatch, home):
    monkeypatch.setenv("WORKSPACE_FOLDER_PATHS", f"{home}/project,{home}/other")
    assert caller.project_folder(caller.client_name("cursor-vscode")) == f"{home}/project"
