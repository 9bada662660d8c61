"""What is not read, which keeps large repositories cheap."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

import mempalace_mcp.git
from mempalace_mcp import projects
from mempalace_mcp.git.trees import WorkingTree
from mempalace_mcp.staleness.recorder import _Checkout
from mempalace_mcp.store import jobs
from mempalace_mcp.store.wings import recognition
from mempalace_mcp.worker.loops import Loops
from tests import support
from tests.repositories import CLIENT, Repository, note
from tests.support import git

pytestmark = pytest.mark.pure

PATH = "billing/client.py"


@pytest.fixture
def code(home):
    return Repository(home / "project").begin({PATH: CLIENT}, "2025-01-10T12:00:00Z")


@pytest.fixture
def commands(monkeypatch):
    seen, run = [], mempalace_mcp.git.read
    monkeypatch.setattr("mempalace_mcp.git.read", lambda top, *a, **k: seen.append(a) or run(top, *a, **k))
    return seen


def test_waiting_memories_share_one_search_and_a_named_file_needs_none(code, palace, commands):
    for name in ("send_invoice", "MAX_RETRIES", "TIMEOUT_MS", "BILLING_HOST"):
        palace.remember(f"{name} needs care.")
    palace.staleness.catch_up()
    note(palace, f"send_invoice is in {PATH}.")
    assert sum("grep" in one for one in commands) == 1 and len(palace.staleness.survey()) == 5


def test_history_is_walked_only_back_to_where_it_was_last_seen(code, palace, commands):
    note(palace, "A note.")
    first = projects.identify(code.top).head
    code.commit()
    commands.clear()
    with palace.store.read() as db:
        assert recognition.identify(db, str(code.top)).first_commit == first
        assert [f"^{first}" in one for one in commands if "rev-list" in one] == [True]
        git(code.top, "checkout", "--orphan", "unrelated")
        code.commit()
        assert recognition.identify(db, str(code.top)).first_commit == projects.identify(code.top).head


def test_a_history_too_long_to_walk_is_not_tried_on_every_turn(code, palace, commands):
    note(palace, "A note.")
    with palace.store.write() as db:
        db.execute("UPDATE wing_folders SET first_commit = NULL")
        commands.clear()
        assert recognition.identify(db, str(code.top)).head and not any("rev-list" in one for one in commands)


def test_the_briefing_loads_what_reads_code_only_once_cited_code_has_changed(code, palace):
    def loaded():
        script = (
            "import sys; from mempalace_mcp.worker import speaker as context;"
            f"assert context.Speaker({palace.path!r}, {str(code.top)!r}, None).at_start(False).text;"
            " print(*sys.modules)"
        )
        done = subprocess.run([sys.executable, "-c", script], cwd=support.ROOT, capture_output=True, check=True)
        return {name.rpartition(".")[2] for name in done.stdout.decode().split() if "staleness." in name}

    note(palace, "We chose to bill monthly.", room="decisions")
    assert loaded() <= {"checker", "citations"}
    note(palace, "We keep MAX_RETRIES at 3.", room="decisions")
    assert {"inspector", "drift"} & loaded() == {"inspector"}
    code.edit(PATH, "= 3\n", "= 5\n")
    assert "drift" in loaded()


def test_what_was_mined_is_cited_after_it_is_embedded_and_a_note_at_once(code, palace, tmp_path):
    said = {"type": "user", "sessionId": "s", "uuid": "u", "cwd": str(code.top)}
    said["message"] = {"role": "user", "content": "We decided to keep MAX_RETRIES at 3, because the bank throttles us."}
    (transcript := tmp_path / "s.jsonl").write_text(json.dumps(said) + "\n", "utf-8")
    palace.mining.conversations(transcript)
    palace.remember("MAX_RETRIES is read once, at start-up.")
    loops, embedding = Loops(palace.store, palace.settings, with_index=False), SimpleNamespace(problem=None)

    def left():
        while loops.runner.step(jobs.CITING) or loops._bulk(embedding):
            pass
        with palace.store.read() as db:
            return jobs.waiting(db, jobs.CITING), jobs.waiting(db, jobs.CITING_MINED)

    assert left() == (0, 1)
    assert "Still to be looked up in the code: 1." in palace.staleness.check().note
    embedding.problem = "There is no model."
    assert left() == (0, 0)


def test_many_memories_share_one_walk_of_the_history_though_its_dates_are_out_of_order(code, commands):
    for day in (12, 20, 15, 25):
        code.commit(f"2025-01-{day}T12:00:00Z")
    first = datetime(2025, 1, 8, 12, tzinfo=UTC).timestamp()
    moments, shared = [*(first + 86_400 * day for day in range(20)), first, None], _Checkout(str(code.top))
    found = [getattr(shared.commit_before(moment), "id", None) for moment in moments]
    assert len(commands) < 10 and len(set(found)) == 5
    assert found == [getattr(WorkingTree(str(code.top)).commit_before(moment), "id", None) for moment in moments]


def test_no_code_is_read_for_a_mined_memory_that_was_hidden_while_it_waited(code, palace, tmp_path, commands):
    said = {"type": "user", "sessionId": "s", "uuid": "u", "cwd": str(code.top)}
    said["message"] = {"role": "user", "content": "We decided to keep MAX_RETRIES at 3, because the bank throttles us."}
    (transcript := tmp_path / "s.jsonl").write_text(json.dumps(said) + "\n", "utf-8")
    palace.mining.conversations(transcript)
    palace.delete(support.stored(palace)[0].id)
    assert palace.staleness.check().waiting == 1
    palace.staleness.catch_up()
    assert not palace.staleness.check().waiting and not any("grep" in one for one in commands)
