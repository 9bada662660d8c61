import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.store import spool
from tests import support
from tests.support import cli, cli_json, eventually, hook, stored
from tests.transcripts import CAPTURED, DECISION, ClaudeCode

PREFERENCE = "I prefer pytest fixtures over setUp methods."


def captured(palace):
    palace.wait_until_indexed()
    return [drawer.text for drawer in stored(palace)]


@pytest.mark.parametrize("kind", CAPTURED)
def test_each_client_is_captured_turn_by_turn(served, home, kind):
    transcript = kind(home / "t.jsonl").user(DECISION).tool("We decided to print this from a tool.")
    assert hook(kind.stop, transcript, kind.client) == {}
    assert captured(served) == [DECISION]
    transcript.write({"type": "from-the-future", "payload": 3, "message": []}).user(PREFERENCE)
    for event in ("PreCompact", "PreCompact", "SessionEnd"):
        assert hook(event, transcript, kind.client) == {}
    assert captured(served) == [DECISION, PREFERENCE]

    first, second = stored(served)
    assert (first.origin, first.room_name, first.wing_name, first.occurrences) == ("human", "decisions", "project", 1)
    assert (first.position, second.position, first.recorded_at[:16]) == (0, 1, "2026-03-02T09:00")
    assert served.get(first.id).session_id == "session-1"
    assert [near.text for near in served.get(first.id).neighbours] == [PREFERENCE]
    mined = cli_json("mine", transcript, "--mode", "convos")
    assert (mined["extracted"], mined["conversation"], mined["known"]) == (0, 0, 2)


def test_it_waits_for_a_final_message_that_is_not_on_disk_yet(served, home):
    answer = "The root cause was a missing index on orders.customer_id in the reporting replica."
    transcript = ClaudeCode(home / "t.jsonl").user(DECISION)
    served.recall("a worker is ready")
    hook("Stop", transcript, last_assistant_message=answer)
    eventually(lambda: stored(served))
    transcript.assistant(answer)
    assert captured(served) == [DECISION, answer]


def test_a_yes_in_the_next_turn_makes_the_proposal_a_decision(served, home):
    proposal = "We could keep thumbnails in S3 behind CloudFront and purge local copies weekly. Shall I?"
    transcript = ClaudeCode(home / "t.jsonl").user("ok").assistant(proposal)
    hook("Stop", transcript)
    assert captured(served) == [proposal] and stored(served)[0].room_name != "decisions"
    hook("Stop", transcript.user("yes, do that"))
    assert captured(served) == [proposal] and stored(served)[0].room_name == "decisions"


@pytest.mark.parametrize(
    ("arguments", "stdin", "problem"),
    [
        (["hook", "--client", "codex"], b"", "input was empty"),
        (["hook", "--client", "codex"], b"\xff not json", "not a JSON object"),
        (["hook", "--client", "codex"], b"[1]", "not a JSON object"),
        (["hook", "--client", "codex"], b'{"transcript_path": 5, "cwd": []}', "no transcript_path"),
        (["hook", "--client", "codex"], b'{"transcript_path": "gone.jsonl"}', "gone.jsonl does not exist"),
        (["--wat", "hook", "--client"], b'{"hook_event_name": "SessionEnd"}', "--client is missing"),
    ],
    ids=["empty", "not json", "array", "wrong types", "missing transcript", "usage error"],
)
def test_a_bad_call_exits_0_and_shows_in_status_and_doctor(served, arguments, stdin, problem):
    done = cli(*arguments, stdin=stdin)
    assert (done.stdout, done.stderr) == ("{}\n", "")
    eventually(lambda: problem in str(served.status().problems))
    assert problem in cli("doctor", code=1).stdout


def test_a_transcript_that_ends_mid_line(served, home):
    transcript = ClaudeCode(home / "t.jsonl").user(DECISION).user(PREFERENCE)
    whole = transcript.path.read_bytes()
    transcript.path.write_bytes(whole[:-30])
    hook("Stop", transcript)
    assert captured(served) == [DECISION]
    assert "ends in mid-line" in served.status().problems[0]
    transcript.path.write_bytes(whole)
    hook("Stop", transcript)
    assert captured(served) == [DECISION, PREFERENCE]
    assert served.status().problems == ()


def test_a_damaged_palace_keeps_the_capture_for_later(folder, home):
    folder.mkdir()
    (folder / "palace.db").write_bytes(b"garbage" * 1000)
    assert hook("Stop", ClaudeCode(home / "t.jsonl").user(DECISION)) == hook("SessionStart") == {}
    assert "is damaged" in cli("status", code=1).stderr
    assert "is damaged" in cli("doctor", code=1).stdout
    (folder / "palace.db").unlink()
    with Palace() as palace:
        assert captured(palace) == [DECISION]


def test_a_read_only_palace_still_briefs(folder, home):
    support.configure(folder, "[worker]\nenabled = false")
    cli("add", DECISION, "--room", "decisions")
    limited = {"preexec_fn": support.obey_permissions}
    with support.read_only(folder):
        assert hook("Stop", ClaudeCode(home / "t.jsonl").user(PREFERENCE), options=limited) == {}
        assert DECISION in str(hook("SessionStart", options=limited))
        assert "read-only" in cli("status", **limited).stdout
        assert "read-only" in cli("doctor", code=1, **limited).stdout


def test_a_20_mb_transcript_while_the_palace_is_locked(served, home, folder):
    transcript = ClaudeCode(home / "t.jsonl")
    for _ in range(200):
        transcript.tool("x" * 100_000)
    transcript.user(DECISION)
    served.status()
    with closing(sqlite3.connect(served.store.path, isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        # This returns only when every holder of the hook's stdout has closed it, and the lock is still held.
        assert hook("Stop", transcript, last_assistant_message=DECISION) == {}
        [pointer] = spool.waiting(str(folder))
        assert support.files_holding(pointer, "PostgreSQL") == []
        assert "locked" in served.status().problems[0]
        assert "locked" in cli("doctor", code=1).stdout
    assert captured(served) == [DECISION]


@pytest.mark.parametrize("event", ["Stop", "SessionStart", "UserPromptSubmit"])
def test_the_hook_imports_the_standard_library_alone(palace, folder, home, event):
    support.configure(folder, "[worker]\nenabled = false\n[briefing]\non_prompt = true")
    palace.remember(DECISION, room="decisions")
    payload = {"hook_event_name": event, "transcript_path": "t.jsonl", "prompt": "PostgreSQL or MongoDB?"}
    command = [sys.executable, "-S", "-X", "importtime", "-m", "mempalace_mcp", "hook", "--client", "codex"]
    environment = os.environ | {"PYTHONPATH": str(support.ROOT)}
    done = subprocess.run(command, input=json.dumps(payload), capture_output=True, text=True, env=environment)
    assert spool.last_failure(str(folder)) is None
    assert ("PostgreSQL" in done.stdout) == (event != "Stop")
    if event == "Stop":
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "json" in loaded and not loaded & {"typing", "sqlite3", "pathlib", "subprocess", "dataclasses"}


def test_the_script_for_wiring_by_hand(served, home):
    event = {"hook_event_name": "Stop", "transcript_path": str(ClaudeCode(home / "t.jsonl").user(DECISION))}
    command = [sys.executable, support.ROOT / "hooks" / "mempal_save_hook.py"]
    done = subprocess.run(command, input=json.dumps(event), capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "{}\n", "")
    assert captured(served) == [DECISION]


def test_the_capture_setting_in_general_and_by_project(served, folder, home):
    support.configure(folder, '[capture]\nmode = "extracted"\n[capture.projects]\n"~/clients" = "off"\nChatty = "all"')
    question, transcripts = "How does the scheduler pick a worker?", {}
    for name in ("plain", "clients/acme", "chatty"):
        transcripts[name] = ClaudeCode(home / f"{name}.jsonl", name, home / name).user(DECISION).user(question)
        hook("Stop", transcripts[name], cwd=str(home / name), session_id=name)
    served.wait_until_indexed()
    assert served.taxonomy("*") == {"chatty": {"conversation": 1, "decisions": 1}, "plain": {"decisions": 1}}
    assert "capture is off" in cli("mine", transcripts["clients/acme"], "--mode", "convos").stdout

    support.configure(folder, "")
    hook("Stop", transcripts["clients/acme"].user(PREFERENCE), cwd=str(home / "clients/acme"))
    served.wait_until_indexed()
    assert served.taxonomy("*")["acme"] == {"preferences": 1}


def test_a_whole_conversation_leaves_the_project_byte_identical(served, home, server):
    project = support.repository(home / "project")
    (project / "json.py").write_text("raise SystemExit('the project shadowed a module')\n", encoding="utf-8")

    def snapshot():
        return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in project.rglob("*")}

    before = snapshot()
    transcript = ClaudeCode(home / "t.jsonl").user(DECISION)
    for event in ("SessionStart", "UserPromptSubmit", "Stop", "PreCompact", "SessionEnd"):
        hook(event, transcript)
    assert server().ids("PostgreSQL") and captured(served) == [DECISION]
    assert snapshot() == before
