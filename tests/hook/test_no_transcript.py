"""Sessions that leave no transcript of ours to read."""

import json
import os

import pytest

from mempalace_mcp.ingest import pointers
from mempalace_mcp.store import jobs, spool
from tests.support import cli, eventually, hook
from tests.transcripts import DECISION, ClaudeCode

pytestmark = pytest.mark.pure


@pytest.fixture
def failure(palace, monkeypatch):
    """Runs the capture that the hook queued, and returns what went wrong."""
    monkeypatch.setattr(pointers, "_FINAL_MESSAGE_WAIT", 0)

    def is_captured():
        # The process that the hook starts has the usual wait, so it may have put the job off.
        palace.worker.await_capture()
        if spool.waiting(palace.path):
            return False
        with palace.store.read() as db:
            return not db.execute("SELECT 1 FROM jobs WHERE kind = 'capture' AND error IS NULL").fetchone()

    def after_capture():
        eventually(is_captured)
        with palace.store.read() as db:
            assert not spool.waiting(palace.path) and jobs.due(db, jobs.URGENT) is None
            errors = [row[0] for row in db.execute("SELECT error FROM jobs WHERE error IS NOT NULL")]
        return " ".join(filter(None, [spool.last_failure(palace.path), *errors]))

    return after_capture


@pytest.mark.parametrize(
    ("client", "event"),
    [
        ("codex", {"hook_event_name": "Stop", "session_id": "s", "transcript_path": None}),
        ("claude-code", {"hook_event_name": "PreCompact", "session_id": "s"}),
        (
            "claude-code",
            {"hook_event_name": "Stop", "session_id": "s", "transcript_path": "~/.claude/projects/p/s.jsonl"},
        ),
        ("claude-code", {"hook_event_name": "stop", "conversation_id": "c", "transcript_path": None}),
        ("claude-code", {"hookEventName": "stop", "sessionId": "s"}),
        ("claude-code", {"hook_event_name": "Stop", "timestamp": "2026-03-02T10:00:00Z", "transcript_path": "gone"}),
        ("claude-code", {"hook_event_name": "Stop", "session_id": "s", "transcript_path": "~/events.jsonl"}),
    ],
    ids=["ephemeral", "no path", "no persistence", "cursor", "camel case", "vs code", "another format"],
)
def test_it_is_no_failure(failure, home, client, event):
    (home / "events.jsonl").write_text('{"kind": "spoke", "words": "hello"}\n' * 2, encoding="utf-8")
    assert cli("hook", "--client", client, stdin=json.dumps(event).encode()).stdout == "{}\n"
    assert failure() == ""


def test_a_transcript_that_has_gone_or_is_not_understood_is_still_one(failure, home):
    path = home / ".claude/projects/p/session-1.jsonl"
    ClaudeCode(path).user(DECISION)
    hook("Stop", path)
    assert failure() == ""
    path.unlink()
    hook("Stop", path)
    assert "does not exist" in failure()
    path.write_text('{"kind": "spoke"}\n' * 2, encoding="utf-8")
    hook("Stop", path)
    assert "is not a Claude Code" in failure()


def test_a_hook_in_a_deleted_folder_says_so(failure, home):
    os.rmdir(home / "project")
    cli("hook", "--client", "codex", stdin=b'{"session_id": "s"}')
    os.chdir(home)
    assert "has been deleted" in failure()
