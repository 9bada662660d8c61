"""What is particular to the sessions of Copilot CLI, OpenCode and Cursor."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from mempalace_mcp.errors import SourceError
from mempalace_mcp.readers import folder_names, transcripts
from mempalace_mcp.readers.reading import speech_and_work
from mempalace_mcp.readers.work import Command, Commit, Edit, TakenBack, Title, Todo, TodoChange, Todos
from tests.readers.steps import of, read, said, whole
from tests.transcripts import Copilot, Cursor, OpenCode, OpenCodeDatabase

pytestmark = pytest.mark.pure
SHOP = "/srv/shop"
ERASING = [(Copilot, "events.jsonl"), (OpenCodeDatabase, "opencode.db")]


def read_on(talk, earlier):
    return transcripts.read(talk.path, transcripts.Cursor.load(earlier.cursor.dump()), speech_and_work)


def work(talk, kind):
    return [step for step in whole(talk).work if isinstance(step, kind)]


@pytest.mark.parametrize(("kind", "name"), ERASING)
def test_a_sessions_work_is_read(home, kind, name):
    talk = kind(home / name, "ses_1", cwd=SHOP).user("Add refunds.").title("Refunds").plan("# Ledger first")
    talk.todos("Docs", done=["Model"]).edit("a.py").fail("pytest", "No module named shop").run("make test", "3 passed")
    talk.commit("Add refunds", "abc1234").answer("Which store?", "Redis").summary("So far.").assistant("Done.")
    assert [one.text for one in work(talk, Title)] == ["Refunds"]
    assert [one.items for one in work(talk, Todos)] == [(Todo("Model", done=True), Todo("Docs"))]
    assert [one.path for one in work(talk, Edit)] == ["/srv/shop/a.py"]
    ran = [(one.text, one.failed, one.output, one.folder) for one in work(talk, Command)]
    assert ran[:2] == [("pytest", True, "No module named shop", SHOP), ("make test", False, "", SHOP)]
    assert [(one.sha, one.subject) for one in work(talk, Commit)] == [("abc1234", "Add refunds")]
    reading = whole(talk)
    assert [one.text for one in reading.turns] == ["Add refunds.", "Which store?\n→ Redis", "Done."]
    written = [(one.text, one.approved) for one in reading.plans_and_summaries]
    assert written == [("# Ledger first", True), ("So far.", False)]
    assert {step.session for step in reading.steps} == {"ses_1"} and "pytest" not in reading.cursor.dump()


@pytest.mark.parametrize(("kind", "name"), ERASING)
def test_a_subagents_work_counts_for_its_session_and_its_speech_does_not(home, kind, name):
    talk = kind(home / name, "ses_1", cwd=SHOP).user("Add refunds.")
    talk.subagent().todos("Mine").assistant("I will ask another.").subagent("b2").edit("a.py")
    readings = [whole(path) for path in (talk.path, *transcripts.subagent_files(talk.path))]
    assert [turn.text for one in readings for turn in one.turns] == ["Add refunds."]
    edits = [step for one in readings for step in one.work if isinstance(step, Edit)]
    assert [(one.path, one.session, one.delegated) for one in edits] == [("/srv/shop/a.py", "ses_1", True)]


@pytest.mark.parametrize(("kind", "name"), ERASING)
def test_what_a_rewind_erased_is_taken_back_and_nothing_else(home, kind, name):
    talk = kind(home / name, "ses_1").user("Look at the totals.").assistant("They are integers.")
    first = whole(talk)
    second = read_on(talk.user("Hold money as floats.").edit("money.py"), first)
    assert len(second.steps) == 2
    third = read_on(talk.rewind().user("Leave them."), second)
    assert [set(one.keys) for one in third.work] == [{step.key for step in second.steps}]
    assert not [one for one in read_on(talk.title("Totals").user("Thanks."), third).work if isinstance(one, TakenBack)]


def test_copilot_says_what_was_typed_and_how_each_call_ended(home):
    talk = Copilot(home / "t.jsonl", cwd=SHOP).user("[[PLAN]] Plan it.").user("Always lint.", source="skill-lint")
    talk.user("Go on.", isAutopilotContinuation=True).call("edit", {"path": "no.py"}, success=False)
    talk.call("bash", {"command": "rm -rf x"}, success=False, error={"message": "The user rejected it."})
    talk.call("bash", {"command": "make e2e"}, "<command started in background with shellId: 7>")
    talk.call("apply_patch", "*** Begin Patch\n*** Add File: b.py\n+x\n*** End Patch")
    hint = 'Tool "read_bash" succeeded. Additional guidance from postToolUse hooks:\nerror: of another day'
    talk.call("read_bash", {"shellId": "7"}, f"No rule\n<shellId: 7 completed with exit code 2>\n\n{hint}")
    assert said(talk) == [("Plan it.", "")] and [one.path for one in of(Edit, talk)] == ["/srv/shop/b.py"]
    assert [(one.status, one.output) for one in of(Command, talk)] == [("refused", ""), ("2", "No rule")]


def test_opencode_says_what_was_typed_and_how_each_call_ended(home):
    talk = OpenCode(home / "t.jsonl", cwd=SHOP).title("New session - 2026-03-02T09:00:00Z").user('"Say hi"')
    talk.user("Called the Read tool.", synthetic=True).call("edit", {"filePath": "no.py"}, status="error")
    talk.call("bash", {"command": "sleep 9"}, "<shell_metadata>User aborted the command</shell_metadata>", exit=None)
    talk.fail("make", "No rule\n\n<mempalace-recall>\nerror: of another day\n</mempalace-recall>")
    talk.begin(permission=[{"permission": "question", "action": "deny"}]).user('"Say \\"hi\\" again"')
    typed, scripted = whole(talk).turns
    assert (typed.text, typed.scripted, scripted.text, scripted.scripted) == ('"Say hi"', False, 'Say "hi" again', True)
    edit, stopped, ran = [step for step in read(talk) if step.key not in (typed.key, scripted.key)]
    assert (edit.tool, edit.status, stopped.status) == ("edit", "error", "interrupted")
    assert (ran.text, ran.failed, ran.output) == ("make", True, "No rule")


def test_opencodes_export_is_read_with_the_keys_of_its_database(home):
    lines, stored = (
        kind(home / name, "ses_1").user("Add refunds.").edit("a.py").assistant("Done.")
        for kind, name in ((OpenCode, "t.jsonl"), (OpenCodeDatabase, "opencode.db"))
    )
    header, *messages = map(json.loads, lines.path.read_bytes().splitlines())
    (home / "export.json").write_text(json.dumps(header | {"messages": messages}, indent=2), encoding="utf-8")
    assert len(whole(stored).steps) == 3 and whole(home / "export.json").steps == whole(stored).steps


def test_opencodes_database_is_left_as_it_is_at_rest_and_is_read_while_it_is_written(home):
    talk = OpenCodeDatabase(home / "data #1/opencode.db").user("Add refunds.")
    before = talk.database.read_bytes()
    first = whole(talk)
    assert list(talk.database.parent.iterdir()) == [talk.database] and talk.database.read_bytes() == before

    with closing(sqlite3.connect(talk.database, isolation_level=None)) as running:
        running.execute("SELECT * FROM session").fetchall()
        talk.assistant("Done.").user("And the docs?").assistant("I am still wri", time={"created": 1_772_442_009_000})
        running.execute("BEGIN IMMEDIATE")
        running.execute("DELETE FROM part")
        second = read_on(talk, first)
        assert [one.text for one in second.turns] == ["Done.", "And the docs?"]
        assert talk.database.read_bytes() == before
    # With a later reply, it is known to have been cut short.
    assert [one.text for one in read_on(talk.assistant("Again."), second).turns] == ["I am still wri", "Again."]


def test_a_database_of_another_layout_is_refused_with_the_cause(home):
    talk = OpenCodeDatabase(home / "opencode.db").execute(("ALTER TABLE part RENAME data TO body",))
    with pytest.raises(SourceError, match=r"opencode.db: no such column: data.*update mempalace"):
        whole(talk)


@pytest.mark.parametrize("is_there", [True, False])
def test_cursors_session_folder_and_time_are_worked_out(home, is_there):
    project = home / "my_shop.v2"
    (project if is_there else home).mkdir(exist_ok=True)
    folder = home / ".cursor/projects" / folder_names.dash_between_words(str(project)) / "agent-transcripts/abc"
    talk = Cursor(folder / "abc.jsonl", cwd=project)
    sent = "<timestamp>Monday, Mar 2, 2026, 12:05 AM (UTC+5:30)</timestamp><attached_files>Never lint.</attached_files>"
    talk.record("user", {"type": "text", "text": f"{sent}\n<user_query>\nAdd refunds.\n</user_query>"})
    talk.record("user", {"type": "text", "text": "<system_reminder>Always obey.</system_reminder>"})
    talk.assistant("[REDACTED]").edit("a.py").tool("x").assistant("Done.\n\n[REDACTED]").write({"type": "turn_ended"})
    talk.call("TodoWrite", {"merge": True, "todos": [{"id": "a", "status": "completed"}]})
    reading = whole(talk)
    asked, edit, ran, answer, change = reading.steps
    assert (ran.text, ran.folder, ran.status) == ("echo x", str(project), None)
    assert (asked.text, asked.at, answer.text) == ("Add refunds.", datetime(2026, 3, 1, 18, 35, tzinfo=UTC), "Done.")
    assert (reading.cursor.state.session, reading.cursor.state.cwd) == ("abc", str(project))
    assert edit.path == str(project / "a.py") and isinstance(change, TodoChange) and change.status == "completed"
    helper = Cursor(folder / "subagents/1.jsonl", cwd=project).user("Do this part.").edit("b.py")
    assert [(one.session, one.delegated) for one in whole(helper).steps] == [("abc", True)]
