"""OpenCode 2's tables are read as version 1's are, and beside them."""

import os
from datetime import UTC, datetime
from pathlib import Path

import pytest

from mempalace_mcp import clients
from mempalace_mcp.derive import calls
from mempalace_mcp.install import setup
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.reading import speech_and_work
from mempalace_mcp.readers.work import Command, Edit
from tests.transcripts import DECISION, OpenCode2, OpenCodeDatabase

pytestmark = pytest.mark.pure


def read(talk, cursor=None):
    return transcripts.read(talk.path, cursor, speech_and_work)


def test_speech_and_work_are_read_and_the_clients_own_messages_are_not(home):
    talk = OpenCode2(home / "opencode.db").user(DECISION).record("system", text="The tools have changed.")
    talk.run("pytest", "No module named shop", 2).edit("shop.py").record("synthetic", text="A job has ended.")
    for message in ("Use the staging database.", "Permission denied: shell", "This non-interactive run cannot ask."):
        talk.call("shell", {"command": "psql"}, error={"type": "permission.rejected", "message": message})
    talk.summary("So far, so good.").record("novelty", text="A later version's.").assistant("Done.").record("idle")
    reading = read(talk)
    said = [(turn.role, turn.text) for turn in reading.turns]
    assert said == [("human", DECISION), ("human", "Use the staging database."), ("assistant", "Done.")]
    ran = [step for step in reading.work if isinstance(step, Command)]
    assert [one.status for one in ran] == ["2", calls.REFUSED, calls.BLOCKED, calls.BLOCKED]
    assert ran[0].output.strip() == "No module named shop"
    assert [step.path for step in reading.work if isinstance(step, Edit)] == [os.path.abspath("shop.py")]
    assert [turn.text for turn in reading.plans_and_summaries] == ["So far, so good."]
    assert [turn.text for turn in read(talk.user("Go on.").assistant("More."), reading.cursor).turns] == [
        "Go on.",
        "More.",
    ]


@pytest.mark.parametrize(
    ("stored", "typed", "expected"),
    [
        ('"Never push."', False, ("Never push.", True, False)),
        ("Never push.", False, ("Never push.", False, True)),
        ('"Never push."', True, ('"Never push."', False, False)),
    ],
)
def test_a_prompt_that_may_be_a_scripts_is_marked(home, stored, typed, expected):
    turn = read(OpenCode2(home / "opencode.db").user(stored, typed).assistant("Noted.")).turns[0]
    assert (turn.text, turn.scripted, turn.alone) == expected


def test_a_session_that_both_versions_carry_on_has_each_message_once(home):
    old = OpenCodeDatabase(home / "opencode.db").user(DECISION).assistant("Agreed.")
    first = read(old)
    new = OpenCode2(old.database, start=old.time)
    copy = "INSERT INTO session_message SELECT id, session_id, 'user', 0, time_created, ? FROM message"
    new.execute((copy, '{"text": "A copy."}')).user("Now in version 2.").assistant("Yes.")
    old.time = new.time
    old.user("And back in version 1.").assistant("Fine.")
    later = ["Now in version 2.", "Yes.", "And back in version 1.", "Fine."]
    assert [turn.text for turn in read(old, first.cursor).turns] == later
    assert [turn.text for turn in read(old).turns] == [DECISION, "Agreed.", *later]


def test_a_subagents_work_is_its_sessions(home):
    talk = OpenCode2(home / "opencode.db").user(DECISION)
    child = talk.subagent().edit("shop.py")
    assert transcripts.subagent_files(talk.path) == [child.path]
    assert [(type(step), step.session) for step in read(child).steps] == [(Edit, "ses_1")]


def test_each_channels_database_is_found_by_the_backfill_and_by_the_hook(home):
    folder, now = home / ".local/share/opencode", datetime.now(UTC)
    talks = [
        kind(folder / name, f"ses_{number}", start=now).user(DECISION)
        for number, (kind, name) in enumerate([(OpenCode2, "opencode-local.db"), (OpenCodeDatabase, "opencode.db")])
    ]
    assert set(setup.past_conversations(setup.choose(["opencode"])[0])) == {talk.database for talk in talks}
    assert [Path(clients.OPENCODE.transcript(talk.session)) for talk in talks] == [talk.path for talk in talks]
    assert sorted(os.listdir(folder)) == ["opencode-local.db", "opencode.db"]
