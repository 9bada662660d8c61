"""`install` finds past conversations, files the newest, and leaves the rest to the worker."""

import json
import os
import pty
import subprocess
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from mempalace_mcp import Palace
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.ingest.backfill import order, queue, state, survey
from mempalace_mcp.store import jobs, sessions
from mempalace_mcp.worker.runner import Runner
from tests import support
from tests.support import cli, eventually
from tests.transcripts import DECISION, ClaudeCode, Codex

START = datetime(2026, 3, 1, tzinfo=UTC)


def talk(home, name, day, project="project", said=None, kind=ClaudeCode):
    (home / project).mkdir(exist_ok=True)
    path = home / (f".claude/projects/{project}" if kind is ClaudeCode else ".codex/sessions") / f"{name}.jsonl"
    made = kind(path, name, str(home / project), START + timedelta(days=day))
    return dated(made.user(said or f"Please add retries to the {name} webhook handler in billing."), day)


def dated(transcript, day):
    os.utime(transcript.path, ((START + timedelta(days=day, hours=1)).timestamp(),) * 2)
    return transcript


def queued(palace, home):
    roots = [root for root in (home / ".claude/projects", home / ".codex/sessions") if root.exists()]
    found = survey.take(palace._context, roots)
    ordered = order.newest_first(survey.wanted(palace._context, found), palace._context.project)
    return queue.fill(palace._context, found, ordered), [one.session for one in ordered]


def work_off(palace):
    runner = Runner(palace.store, palace.settings)
    while runner.step(jobs.BACKFILLING):
        pass


def said_in(palace):
    with palace.store.read() as db:
        return {one.text: sessions.by_id(db, one.session).key for one in support.stored(palace) if one.session}


@pytest.mark.pure
def test_this_projects_newest_come_first_but_a_fork_follows_its_parent(palace, home):
    parent = talk(home, "parent", 1, said=DECISION).user("Now write the migration for the orders table.")
    dated(parent, 1)
    first, second = parent.path.read_text(encoding="utf-8").splitlines(keepends=True)
    for name, copied, day in (("fork", first + second, 5), ("partial", second, 6)):
        fork = ClaudeCode(parent.path.with_name(f"{name}.jsonl"), name, start=START + timedelta(days=day))
        fork.path.write_text(copied.replace('"parent"', f'"{name}"'), encoding="utf-8")
        fork.leaf = parent.leaf
        dated(fork.user(f"Rename the {name} column in the ledger."), day)
    talk(home, "newest", 7), talk(home, "middle", 3), talk(home, "other", 9, "elsewhere")
    talk(home, "origin", 2, "elsewhere", kind=Codex)
    talk(home, "branch", 8, "elsewhere", kind=Codex).record("session_meta", id="origin")
    branch = home / ".codex/sessions/branch.jsonl"
    branch.write_bytes(branch.read_bytes().replace(b'"id":"branch"', b'"id":"branch","forked_from_id":"origin"'))

    _, names = queued(palace, home)
    assert names == ["newest", "parent", "fork", "partial", "middle", "origin", "branch", "other"]
    work_off(palace)
    owners = said_in(palace)
    assert owners[DECISION] == owners["Now write the migration for the orders table."] == "parent"
    assert owners["Rename the fork column in the ledger."] == "fork"


@pytest.mark.pure
def test_a_decision_is_no_echo_of_its_own_later_repetition(palace, home):
    talk(home, "later", 2, said=f"{DECISION} Please add that to the README of the service.")
    talk(home, "first", 1, said=DECISION)
    queued(palace, home)
    work_off(palace)
    assert said_in(palace)[DECISION] == "first"
    assert [one.kind for one in support.stored(palace) if one.text == DECISION] == ["extracted"]


@pytest.mark.pure
def test_all_clients_and_notes_are_one_run_and_an_undo_stops_it(palace, home):
    talk(home, "one", 1), talk(home, "two", 2, kind=Codex), talk(home, "deleted", 0)
    (note := home / ".claude/projects/project/memory/MEMORY.md").parent.mkdir()
    note.write_text("The staging cluster is rebuilt every Monday.\n", encoding="utf-8")
    run, _ = queued(palace, home)
    assert Runner(palace.store, palace.settings).step(jobs.BACKFILLING)
    with palace.store.read() as db:
        assert vars(state.progress(db)) == {"filed": 1, "total": 3, "run": run}
    assert [(one.id, one.status) for one in palace.mining.runs()] == [(run, "running")]
    assert palace.mining.undo().hidden == 1
    work_off(palace)
    assert palace.wings() == {}

    run, _ = queued(palace, home)
    (home / ".claude/projects/project/deleted.jsonl").unlink()
    work_off(palace)
    assert palace.wings() == {"project": 3} and palace.status().problems == ()
    assert next((one.id, one.status) for one in palace.mining.runs()) == (run, "done")
    assert palace.mining.undo().hidden == 3


@pytest.mark.pure
def test_leaving_out_the_home_folder_does_not_leave_out_the_projects_in_it(palace, home):
    talk(home, "one", 1), talk(home, "two", 2, "secret")
    ClaudeCode(home / ".claude/projects/home/three.jsonl", "three", str(home)).user("What is the time in Lima now?")
    found = survey.take(palace._context, [home / ".claude/projects"])
    known = survey.places(palace._context, found)
    with pytest.raises(InvalidInput, match="no project or folder 'secrte'"):
        survey.settings_for(known, ["secrte"])
    survey.leave_out(palace._context, survey.settings_for(known, ["~", "Secret"]))
    assert [one.session for one in survey.wanted(palace._context, found)] == ["one"]


@pytest.mark.pure
def test_projects_are_left_out_by_number_or_by_a_name_with_spaces():
    known = [survey.Place("my shop", "/code/my shop", 2, False), survey.Place("api", "/code/api", 1, False)]
    assert survey.names_in("My Shop, api", known) == ["My Shop", "api"]
    assert survey.names_in("1 2", known) == ["/code/my shop", "/code/api"]
    assert survey.names_in(" ", known) == []
    with pytest.raises(InvalidInput, match="name no folder"):
        survey.settings_for([survey.Place("conversations", None, 1, False)], ["conversations"])


def test_in_a_terminal_it_asks_shows_a_briefing_and_the_worker_finishes(home, folder):
    for day in range(12):
        talk(home, f"talk{day}", day)
    talk(home, "last", 20, said=DECISION), talk(home, "private", 30, "secret")
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n9\n2\n")
    with subprocess.Popen([support.BIN / "mempalace", "install", "claude"], stdin=theirs, stdout=theirs) as process:
        os.close(theirs)
        screen = b""
        with pytest.raises(OSError):  # Linux ends a terminal's output so.
            while True:
                screen += os.read(ours, 4096)
    os.close(ours)
    shown = screen.decode()
    assert process.returncode == 0 and "Found 14 past conversations in 2 projects" in shown, shown
    assert "delete old transcripts" in shown and "Turned capture off" in shown and DECISION in shown
    assert "Try: mempalace search" in shown and "of 13 conversations" in shown
    assert all(part in shown.partition("To undo")[2] for part in ("You keep saying", "review my rules")), shown
    with Palace() as palace:
        eventually(lambda: [one.status for one in palace.mining.runs()] == ["done"])
        assert palace.wings() == {"project": 13}
        assert palace.mining.conversations(home / ".claude/projects").files == 0


@pytest.mark.soak
def test_it_runs_at_low_priority_and_resumes_after_a_kill(served, home):
    for day in range(150):
        talk(home, f"talk{day}", day)
    queued(served, home)
    assert "Filing past conversations: 0 of 150" in cli("status").stdout
    eventually(served.wings)
    [filer] = [one for one in support.our_processes() if "mempalace_mcp.worker.background" in one.cmdline()]
    assert filer.nice() > psutil.Process().nice()
    support.end(support.workers())
    eventually(lambda: not support.our_processes())
    assert 0 < json.loads(cli("status", "--json").stdout)["backfill"]["filed"] < 150
    served.wait_until_indexed()
    assert served.wings() == {"project": 150} and [one.status for one in served.mining.runs()] == ["done"]
