"""The real agents against a mock model, with no network. See CONTRIBUTING.md for how to run it."""

import json
import re
import tomllib

import pytest

from mempalace_mcp.clients import CODEX
from mempalace_mcp.install import setup
from mempalace_mcp.install.agents.codex import approval_hash
from mempalace_mcp.install.launch import Launch
from tests.install.driving import APPROVE, AT_WORK, CHATTING, writing
from tests.released import Released
from tests.support import cli, cli_json, eventually, repository
from tests.transcripts import DECISION

pytestmark = pytest.mark.on_demand

SEARCH = {"mcp": ["mempalace", "mempalace_search", {"query": "quokka"}]}
NOTE = "The quokka cluster is retired."


def test_a_decision_in_claude_code_reaches_codex_and_gemini(drive, home):
    repository(home / "project")
    cli("install", "claude-code", "codex", "gemini")
    note = json.loads(cli("add", NOTE, "--wing", "elsewhere", "--json").stdout)["drawer_id"]
    delete = {"mcp": ["mempalace", "mempalace_delete_drawer", {"drawer_id": note}]}
    replies = [SEARCH, delete, {"text": "Noted."}]

    first, second, _ = drive("claude-code", [{"user": DECISION, "replies": replies}])
    assert NOTE not in first and NOTE in second

    drive("codex", APPROVE, "--tui")
    said = {"codex": "We chose Alembic for migrations.", "gemini": "We chose Celery for background jobs."}
    for client, prompt in said.items():
        first, second, _ = drive(client, [{"user": prompt, "replies": replies}])
        assert DECISION in first, client
        assert NOTE not in first and NOTE in second, client

    [first] = drive("claude-code", [{"user": "Hello", "replies": [{"text": "Hi."}]}])
    assert all(prompt in first for prompt in said.values())
    assert json.loads(cli("show", note, "--json").stdout)["trust_status"] == "current", "a delete ran unasked"
    checks = json.loads(cli("doctor", "--json").stdout)["checks"]
    assert [check for check in checks if check["state"] != "ok"] == []


@pytest.mark.parametrize("client", CHATTING)
def test_past_and_resumed_sessions_are_filed_once_and_nothing_is_hidden_unasked(drive, home, client):
    repository(home / "project")
    replies = [writing(client, home / "project/db.py", "URL = ''"), {"text": "Noted."}]
    drive(client, [{"user": DECISION, "replies": replies}], *AT_WORK[client])
    cli("install", client, "--backfill")
    note = cli_json("add", NOTE, "--wing", "elsewhere")["drawer_id"]
    delete = {"mcp": ["mempalace", "mempalace_delete_drawer", {"drawer_id": note}]}
    [session] = cli_json("session", cli_json("sessions")["sessions"][0]["session_id"])["sessions"]
    replies = [SEARCH, delete, *[{"text": "It was refused."}] * (not drive.stops_at_a_refusal(client))]
    resuming = f"--args={session['resume'].removeprefix(client)}"
    first, second, *_ = drive(client, [{"user": "We chose Alembic for migrations.", "replies": replies}], resuming)
    assert NOTE not in first and NOTE in second
    [session] = cli_json("session", session["session_id"])["sessions"]
    assert session["requests"] == [DECISION, "We chose Alembic for migrations."]
    assert cli_json("show", note)["trust_status"] == "current", "a delete ran unasked"

    cli("uninstall", client)
    [first] = drive(client, [{"user": "Hello", "replies": [{"text": "Hi."}]}])
    assert "mempalace_search" not in first


def test_sessions_that_keep_no_transcript_are_briefed_and_are_no_failure(drive, home):
    repository(home / "project")
    # Claude Code gets the form of hook that it has on Windows.
    setup.install(setup.choose(["claude"])[0], Launch(str(home / ".mempalace-mcp"), windows=True), False, False)
    cli("install", "codex")
    cli("add", DECISION, "--room", "decisions")
    drive("codex", APPROVE, "--tui")
    for client, flag in (("claude-code", "--no-session-persistence"), ("codex", "--ephemeral")):
        [first] = drive(client, [{"user": "Hello", "replies": [{"text": "Hi."}]}], f"--args={flag}")
        assert DECISION in first, client
        states = {check["name"]: check["state"] for check in json.loads(cli("doctor", "--json").stdout)["checks"]}
        assert states["capture"] != "failed" and states[client] == "ok"


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini"])
def test_the_user_sees_what_was_recalled(client, drive, home):
    repository(home / "project")
    cli("install", client)
    cli("add", DECISION, "--room", "decisions")
    if client == "codex":
        drive(client, APPROVE, "--tui")
    options = ["--args=-m gemini-2.5-pro"] * (client == "gemini")
    drive(client, [{"user": "Where were we?", "replies": [{"text": "Here."}]}], "--tui", *options)
    assert "mempalacerecalled1decision" in "".join(drive.screen().split())


def test_codex_runs_the_hooks_that_it_approved_for_release_1_and_asks_only_about_new_ones(drive, home, tmp_path):
    release_1 = Released(tmp_path / "release", "1.0")
    repository(home / "project")
    release_1.cli("install", "codex")
    release_1.cli("add", DECISION, "--room", "decisions")
    drive("codex", APPROVE, "--tui")
    approved = approvals(home)
    assert "approve the hooks" in cli("install", "codex").stdout

    [first] = drive("codex", [{"user": "We chose Alembic for migrations.", "replies": [{"text": "Noted."}]}])
    assert DECISION in first
    eventually(lambda: "Alembic" in cli("search", "migrations").stdout)

    drive("codex", APPROVE, "--tui")
    assert re.search(r"(?<!\d)3 hooks are new", drive.screen())
    new = {hook.split(":")[1] for hook, _ in approvals(home).items() - approved.items()}
    assert len(approved) == 5 and new == {"post_tool_use", "pre_tool_use", "subagent_start"}
    assert [one["state"] for one in cli_json("doctor")["checks"] if one["name"] == "codex"] == ["ok"]


def approvals(home):
    states = tomllib.loads((home / ".codex/config.toml").read_text(encoding="utf-8"))["hooks"]["state"]
    return {hook: state["trusted_hash"] for hook, state in states.items()}


def test_we_work_out_the_approval_hash_that_codex_records(drive, home):
    repository(home / "project")
    extras = [{}, {"timeout": 0}, {"timeout": 99, "statusMessage": "é"}, {"async": True}]
    extras += [{"additionalContextLimit": 2500}, {"additionalContextLimit": 9}, {"commandWindows": "other"}]
    hooks = [{"type": "command", "command": "true"} | extra for extra in extras]
    groups = [{"hooks": hooks}, {"matcher": "a|b", "hooks": hooks[:1]}, {"matcher": "", "hooks": hooks[:1]}]
    events = {*CODEX.events, "PreToolUse", "PostToolUse"}
    (home / ".codex").mkdir()
    (home / ".codex/hooks.json").write_text(json.dumps({"hooks": dict.fromkeys(events, groups)}), encoding="utf-8")
    drive("codex", APPROVE, "--tui")
    ours = {
        approval_hash(event, one.get("matcher"), hook) for event in events for one in groups for hook in one["hooks"]
    }
    assert set(approvals(home).values()) == ours
