"""How rules reach each client: its events go in, and the reply that it understands comes out."""

import json
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from mempalace_mcp.clients import BEFORE, HOOKED, START, STOP, SUBAGENT, TOOL, TOOL_FAILED
from mempalace_mcp.hook import entry
from mempalace_mcp.install import doctor, setup
from mempalace_mcp.install.launch import Launch
from mempalace_mcp.store import spool
from mempalace_mcp.worker import link
from tests import support
from tests.transcripts import Codex, Copilot, Gemini, OpenCodeDatabase

pytestmark = pytest.mark.pure

RULE = "Ask the team first."
PATCH = "*** Begin Patch\n*** Update File: a.py\n{}\n*** End Patch"


@pytest.fixture
def send(palace, folder, home, monkeypatch):
    support.repository(home / "project")
    monkeypatch.setattr(link, "start", lambda folder: None)

    def send(client, kind, tool=None, arguments=None, **fields):
        """Return the lines of the hook's reply, as objects."""
        name = next(name for name, (its, _) in HOOKED[client].events.items() if its == kind)
        event = {"hook_event_name": name, "session_id": "s1", "tool_name": tool, "tool_input": arguments}
        if client == "copilot":
            event = {"sessionId": "s1", "toolName": tool, "toolArgs": arguments}
        monkeypatch.setattr(entry, "_read_event", lambda: event | {"cwd": os.getcwd()} | fields)
        lines = entry._answer(str(folder), client, name if client == "copilot" else None).splitlines()
        return json.loads(lines[0]) if len(lines) == 1 else list(map(json.loads, lines))

    return send


def reason(client, reply):
    """Return the reason, if the reply is the one that stops a call in that client."""
    if client == "gemini":
        return reply["reason"] if reply.get("decision") == "deny" else ""
    fields = reply if client == "copilot" else reply.get("hookSpecificOutput", {})
    return fields["permissionDecisionReason"] if fields.get("permissionDecision") == "deny" else ""


def run(send, client, line="git push", **fields):
    return reason(client, send(client, BEFORE, HOOKED[client].shell_tools[0], {"command": line}, **fields))


@pytest.mark.parametrize(
    ("client", "tool", "arguments"),
    [
        *((name, tool, {"command": "git push"}) for name, one in HOOKED.items() for tool in one.shell_tools),
        *(("claude-code", tool, {"file_path": "db/a.sql"}) for tool in ("Edit", "Write", "MultiEdit")),
        ("claude-code", "NotebookEdit", {"notebook_path": "db/a.sql"}),
        *(
            ("codex", "apply_patch", {"command": PATCH.format(f"*** {verb}: db/a.sql")})
            for verb in ("Add File", "Update File", "Delete File", "Move to")
        ),
        ("codex", "Bash", {"command": f"apply_patch <<'EOF'\n{PATCH.format('*** Add File: db/a.sql')}\nEOF"}),
        *(("gemini", tool, {"file_path": "db/a.sql"}) for tool in ("replace", "write_file")),
        ("gemini", "run_shell_command", {"command": "echo > a.sql", "dir_path": "db"}),
        *(("copilot", tool, {"path": "db/a.sql"}) for tool in ("create", "edit")),
        ("copilot", "edit", '{"path": "db/a.sql"}'),
        ("copilot", "apply_patch", PATCH.format("*** Delete File: db/a.sql")),
        *(("opencode", tool, {"filePath": "db/a.sql"}) for tool in ("edit", "write")),
        ("opencode", "apply_patch", {"patchText": PATCH.format("*** Add File: db/a.sql")}),
        ("opencode", "bash", {"command": "echo > a.sql", "workdir": "db"}),
    ],
)
def test_a_call_is_held_once_and_then_gets_no_answer(send, palace, client, tool, arguments):
    palace.rules.add(RULE, before_command="git push", path="db/*.sql")
    assert send(client, BEFORE, HOOKED[client].shell_tools[0], {"command": "git status"}) == {}
    assert RULE in reason(client, send(client, BEFORE, tool, arguments))
    assert send(client, BEFORE, tool, arguments) == {}


@pytest.mark.parametrize("arguments", [None, 7, [], "x", {"command": 7, "file_path": [], "workdir": {}}])
def test_a_call_that_cannot_be_read_goes_through(send, palace, arguments):
    palace.rules.add(RULE, before_command="git push", path="*")
    for name, client in HOOKED.items():
        assert all(send(name, BEFORE, tool, arguments) == {} for tool in (*client.shell_tools, *client.edit_tools))


@pytest.mark.parametrize(
    ("client", "kind", "result"),
    [
        ("claude-code", TOOL_FAILED, {"error": "Exit code 1\nport is taken"}),
        ("codex", TOOL, {"tool_response": "port is taken"}),
        ("gemini", TOOL, {"tool_response": {"llmContent": "Output: port is taken\nExit Code: 1"}}),
        ("copilot", TOOL, {"toolResult": {"textResultForLlm": "port is taken\n<exited with exit code 1>"}}),
        ("opencode", TOOL, {"tool_response": "port is taken", "failed": True}),
    ],
)
def test_rules_come_with_a_result_and_reach_subagents(send, palace, client, kind, result):
    palace.rules.add(RULE, after_command="make serve")
    palace.rules.add("Use port 8001.", on_error="port is taken")
    said = str(send(client, kind, HOOKED[client].shell_tools[0], {"command": "make serve"}, **result))
    assert RULE in said and "Use port 8001." in said and "deny" not in said
    if client == "gemini":
        given = send(client, BEFORE, "invoke_agent", {"agent_name": "a", "prompt": "Count."})["hookSpecificOutput"]
        assert given["tool_input"]["agent_name"] == "a" and given["tool_input"]["prompt"].endswith("\nCount.")
    else:
        given = send(client, SUBAGENT, agent_id="a", agentId="a", parentAgentId="s1")
    assert RULE in str(given)


def test_a_subagent_has_holds_of_its_own_and_a_compaction_starts_them_again(send, palace):
    palace.rules.add(RULE, before_command="git push")
    own, helper = {}, {"agent_id": "a"}
    assert [bool(run(send, "claude-code", **who)) for who in (own, helper, own, helper)] == [True, True, False, False]
    assert RULE in str(send("claude-code", START, source="resume")) and not run(send, "claude-code")
    assert RULE in str(send("claude-code", START, source="compact")) and run(send, "claude-code")


@pytest.mark.parametrize(("client", "kind"), [("gemini", Gemini), ("copilot", Copilot)])
def test_a_compaction_that_no_event_announces_is_answered_once_in_mid_turn(send, palace, home, client, kind):
    palace.rules.add(RULE, before_command="git push")
    talk = kind(home / ".copilot/session-state/s1/events.jsonl", "s1").user("Go on.")
    where = {"transcript_path": str(talk.path)}

    def step():
        held = run(send, client, **where)
        return bool(held), RULE in str(send(client, TOOL, HOOKED[client].file_tools[0], {}, **where))

    assert step() == (True, False)
    talk.run("cat notes", '</state_snapshot> "type":"session.compaction_complete"').assistant("</state_snapshot>")
    assert step() == (False, False)
    for _ in range(2):
        talk.summary("So far.")
        assert [step(), step()] == [(True, True), (False, False)]


@pytest.mark.parametrize("client", HOOKED)
def test_a_new_rule_is_shown_once_and_only_where_a_person_sees_it(send, palace, home, monkeypatch, client):
    palace.rules.add(RULE)
    (transcript := home / "t.jsonl").write_text('{"payload":{"source":"exec"}}\n', encoding="utf-8")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ATTENDED", "0")
    if client not in ("gemini", "copilot"):
        assert send(client, STOP, transcript_path=str(transcript), unwatched=client == "opencode") == {}
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ATTENDED", "1")
    transcript.write_text('{"payload":{"source":"cli"}}\n', encoding="utf-8")
    reply = send(client, TOOL, "mempalace_mempalace_add_rule", {}, transcript_path=str(transcript))
    assert RULE in (reply[0]["message"] if client == "copilot" else reply.pop("systemMessage"))
    assert reply[1:] == [{}] if client == "copilot" else reply == {}
    assert send(client, STOP, transcript_path=str(transcript)) == {}


def test_copilot_lets_a_call_through_when_the_program_has_gone(folder):
    line = Launch(str(folder)).hook_line("copilot", False, "--event", "preToolUse")
    assert subprocess.run(f"/gone{line}", shell=True, capture_output=True).returncode == 0


def test_the_person_is_shown_which_rule_a_new_one_ended(send, palace):
    palace.rules.add("Push freely.", supersedes=palace.rules.add(RULE).rule_id)
    assert RULE in send("gemini", TOOL, "mempalace_add_rule", {})["systemMessage"]


def test_a_read_only_palace_still_blocks(palace, folder):
    palace.rules.add(RULE, before_command="git push", block=True)
    palace.close()
    call = {"tool_name": "Bash", "tool_input": {"command": "git push"}}
    with support.read_only(folder):
        reply = support.hook("PreToolUse", options={"preexec_fn": support.obey_permissions}, **call)
    assert RULE in reason("claude-code", reply)


def test_a_damaged_palace_holds_nothing(palace, folder):
    palace.rules.add(RULE, before_command="git push", block=True)
    call = {"tool_name": "Bash", "tool_input": {"command": "git push"}}
    assert RULE in reason("claude-code", support.hook("PreToolUse", **call))
    palace.close()
    for name in ("palace.db", "palace.db-wal"):
        (folder / name).write_bytes(b"damaged" * 1000)
    assert support.hook("PreToolUse", **call) == {} and not spool.waiting(str(folder))


@pytest.mark.parametrize("client", ["gemini", "opencode"])
def test_settings_from_before_the_tool_existed_let_it_run_unasked_until_install_is_run(folder, client):
    for hiding, is_unasked in ((("mempalace_delete_drawer",), True), (("mempalace_add_rule",), False)):
        setup.install(setup.choose([client])[0], Launch(str(folder), hiding=hiding), False, False)
        assert setup.runs_unasked(client, "mempalace_add_rule") == is_unasked


def test_install_adds_the_new_hooks_to_an_earlier_wiring_and_doctor_asks_for_that(palace, folder):
    agent, launch = setup.choose(["claude-code"])[0], Launch(str(folder))
    setup.install(agent, launch, False, False)
    wanted = json.loads(agent.hooks_file.read_text(encoding="utf-8"))
    old = json.loads(json.dumps(wanted))
    del old["hooks"]["PreToolUse"], old["hooks"]["SubagentStart"]
    old["hooks"]["PostToolUse"][0]["matcher"] = "Bash|Read"
    agent.hooks_file.write_text(json.dumps(old), encoding="utf-8")
    for n in range(12):
        palace.rules.add(f"Rule {n}. " + "Keep to it. " * 20, before_command=f"tool{n}")
    checks = {one.name: one for one in doctor.examine(None, False, False)}
    assert checks["claude-code"].state == checks["rules"].state == doctor.WARNING
    assert "PreToolUse, SubagentStart" in checks["claude-code"].detail
    setup.install(agent, launch, False, False)
    assert json.loads(agent.hooks_file.read_text(encoding="utf-8")) == wanted


def test_a_call_that_was_held_inside_a_codex_script_is_stored_as_blocked(palace, home):
    talk = Codex(home / "t.jsonl").user("Publish it.")
    script = 'text(await tools.exec_command({cmd: "git push"}));'
    talk.record("response_item", type="custom_tool_call", call_id="c", name="exec", input=script)
    said = (
        f"Script failed\nOutput:\nScript error:\nCommand blocked by PreToolUse hook: mempalace held this call\n- {RULE}"
    )
    talk.record("response_item", type="custom_tool_call_output", call_id="c", output=[{"text": said}])
    palace.mining.conversations(talk.path)
    with palace.store.read() as db:
        rows = db.execute("SELECT text, status, detail FROM actions WHERE status IS NOT NULL").fetchall()
    assert list(map(tuple, rows)) == [("git push", "blocked", "mempalace held this call")]


def test_words_typed_in_opencode_count_before_any_hook_has_told_of_their_session(palace, home):
    OpenCodeDatabase(home / ".local/share/opencode/opencode.db", start=datetime.now(UTC)).user(
        "Never push on a Friday, please."
    )
    assert palace.rules.add(RULE, quote="Never push on a Friday", by="opencode").rule_id


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no alarm")
def test_a_stuck_hook_ends_itself_where_the_client_would_wait_for_it():
    stuck = "import time; from mempalace_mcp.hook import entry, guard; guard.before = lambda *_: time.sleep(60)"
    stuck += "; type(entry.HOOKED['gemini']).hook_limit //= 5"
    event = {"hook_event_name": "BeforeTool", "tool_name": "run_shell_command", "tool_input": {"command": "ls"}}
    program = [sys.executable, "-c", f"{stuck}; entry.run(['--client', 'gemini'])"]
    done = subprocess.run(program, input=json.dumps(event), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (-signal.SIGALRM, "")
