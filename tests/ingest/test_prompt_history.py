"""What the person typed is taken from history.jsonl where a session's transcript is gone."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from mempalace_mcp.ingest import cursors
from mempalace_mcp.ingest.api import holds_conversations
from mempalace_mcp.ingest.backfill import order, survey
from mempalace_mcp.readers import prompt_history, transcripts
from mempalace_mcp.readers.source import Source
from mempalace_mcp.store import messages
from tests import support
from tests.support import cli, stored
from tests.transcripts import DECISION, ClaudeCode, Codex

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
ASKED, ANSWER = "Please add retries to the webhook handler in billing.", "The handler now tries three times."
TYPED = [ASKED, "No, don't do that.", DECISION]
both = pytest.mark.parametrize("kind", [ClaudeCode, Codex])


def history(home, kind, texts=TYPED, session="s1", project="project", **fields):
    """Append lines that are two seconds apart, as the prompts of `transcript` are."""
    path = home / (".claude" if kind is ClaudeCode else ".codex") / "history.jsonl"
    path.parent.mkdir(exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        for n, text in enumerate(texts):
            at = int((START + timedelta(seconds=1 + 2 * n)).timestamp())
            line = {"session_id": session, "ts": at, "text": text}
            if kind is ClaudeCode:
                line = {"display": text, "pastedContents": {}, "timestamp": at * 1000 + 4}
                line |= {"project": str(home / project)} | ({"sessionId": session} if session else {})
            file.write(json.dumps(line | fields) + "\n")
    return path


def transcript(home, kind, session="s1", name=None):
    folder = ".claude/projects/project" if kind is ClaudeCode else ".codex/sessions/2026/03/02"
    made = kind(home / folder / f"{name or session}.jsonl", session, home / "project")
    for text in TYPED:
        made.time = START + timedelta(seconds=2 * TYPED.index(text))
        made.user(text).assistant(f"{ANSWER} That was step {TYPED.index(text)}.")
    return made.path


def said(palace, role="human"):
    with palace.store.read() as db:
        found = messages.select(db, "m.role = ? AND NOT m.undone ORDER BY m.session, m.position", [role])
        return [one.message.text for one in found]


@pytest.mark.pure
@both
def test_what_was_typed_is_filed_once_exactly_and_at_its_time(palace, home, kind):
    path = history(home, kind, ["  indented\r\nline ", "/clear", "!ls", "/model opus", "/tmp is full, why?", DECISION])
    assert holds_conversations(path) and not palace.mining.conversations(path).failed
    assert palace.mining.conversations(path).run is None
    assert said(palace) == ["  indented\r\nline ", "/tmp is full, why?", DECISION]
    [decision] = stored(palace, "d.kind = 'extracted'")
    assert decision.recorded_at.startswith("2026-03-02T09:00:11") and decision.origin == "human"
    assert decision.wing_name == ("project" if kind is ClaudeCode else "conversations")
    palace.mining.undo()
    assert not said(palace) and palace.mining.conversations(path).run and len(said(palace)) == 3


@pytest.mark.pure
def test_pastes_are_put_back_and_are_not_the_persons_words(palace, home):
    (home / ".claude/paste-cache").mkdir(parents=True)
    (cached := home / ".claude/paste-cache/da25fba46ea79a3c.txt").write_text(DECISION, encoding="utf-8")
    pastes = {"1": {"content": "a\nb"}, "2": {"contentHash": cached.stem}, "3": {"contentHash": "0" * 16}}
    line = "See [Pasted text #1 +1 lines] and\n[Pasted text #2]\nor [Pasted text #3 +9 lines]"
    path = history(home, ClaudeCode, [line], pastedContents=pastes)
    [reading] = prompt_history.readings(Source.of(path))
    assert [span.of(turn.text) for turn in reading.turns for span in turn.pasted] == ["a\nb", DECISION]
    palace.mining.conversations(path)
    cached.unlink()
    palace.mining.conversations(path)
    assert said(palace) == [f"See a\nb and\n{DECISION}\nor [Pasted text #3 +9 lines]"]
    assert not stored(palace, "d.kind = 'extracted'")


@pytest.mark.pure
def test_a_damaged_line_is_named_and_costs_no_other(palace, home):
    history(home, Codex, [ASKED])
    path = history(home, Codex, ["When was this?"], ts="soon")
    history(home, Codex, [DECISION], "s2")
    assert "line 2" in palace.mining.conversations(path).failed[str(path)]
    assert said(palace) == [ASKED, DECISION]


@pytest.mark.pure
@both
@pytest.mark.parametrize("session", ["s1", "47897225-5c6c-484a-afbc-0d624c3e606d"])
def test_a_session_with_a_transcript_on_disk_or_in_the_palace_is_passed_over(palace, home, kind, session):
    whole, path = transcript(home, kind, session), history(home, kind, [*TYPED, "A draft."], session)
    assert palace.mining.conversations(path).run is None
    palace.mining.conversations(whole)
    whole.unlink()
    assert palace.mining.conversations(path).run is None and said(palace) == TYPED


@pytest.mark.pure
@pytest.mark.parametrize("session", [None, "the parent of a fork"])
def test_lines_that_a_transcript_gave_under_another_id_are_passed_over(palace, home, session):
    palace.mining.conversations(transcript(home, ClaudeCode))
    palace.mining.conversations(history(home, ClaudeCode, [*TYPED, "Rename the ledger."], session))
    assert said(palace) == [*TYPED, "Rename the ledger."]


@pytest.mark.pure
@pytest.mark.parametrize("mode", ["all", "extracted"])
@pytest.mark.parametrize(("kind", "session"), [(ClaudeCode, "s1"), (Codex, "s1"), (ClaudeCode, None)])
def test_a_transcript_that_turns_up_takes_the_place_of_its_lines(palace, machine, home, kind, session, mode):
    def visible(one):
        found = (drawer for drawer in stored(one) if drawer.trust_status == "current")
        return sorted((drawer.id, drawer.occurrences) for drawer in found), said(one), said(one, "assistant")

    fresh = machine("fresh")
    for one in (palace, fresh):
        one.settings.update("capture", {"mode": mode})
    palace.mining.conversations(path := history(home, kind, session=session))
    whole = transcript(home, kind)
    for one in (palace, fresh):
        one.mining.conversations(whole)
    whole.unlink()
    palace.mining.conversations(path)
    assert visible(palace) == visible(fresh) and visible(fresh)[0]
    listed = [[one.work.sessions(wing=wing).sessions for wing in ("project", None)] for one in (palace, fresh)]
    assert listed[0] == listed[1]


@pytest.mark.pure
@both
@pytest.mark.parametrize("first", [history, transcript])
@pytest.mark.parametrize("what", ["session", "wing", "source", "ids"])
def test_what_was_purged_comes_back_from_neither(palace, folder, home, kind, first, what):
    palace.mining.conversations(path := first(home, kind))
    [decision] = [one for one in stored(palace) if one.text == DECISION]
    chosen = {"session": "s1", "wing": decision.wing_name, "source": str(path), "ids": [decision.id]}
    palace.upkeep.purge(**{what: chosen[what]})
    path.unlink()
    palace.mining.conversations((transcript if first is history else history)(home, kind))
    assert not support.files_holding(folder, DECISION)
    assert said(palace) == ([*TYPED[:2], "[purged]"] if what == "ids" else [])
    assert what == "ids" or not said(palace, "assistant")


@pytest.mark.pure
@both
@pytest.mark.parametrize("session", ["s1", None])
def test_what_was_said_while_capture_was_off_stays_out(palace, home, kind, session):
    whole = transcript(home, kind)
    with palace.store.write() as db:
        cursors.withhold(db, cursors.marks_of(transcripts.read(whole)))
    whole.unlink()
    palace.mining.conversations(history(home, kind, session=session))
    assert not said(palace)


@pytest.mark.pure
@pytest.mark.parametrize("by", ["name", "folder"])
def test_a_project_that_is_off_leaks_through_no_line(palace, home, by):
    (home / "clients/acme").mkdir(parents=True)
    palace.settings.update("capture", {"projects": {"acme" if by == "name" else "~/clients/acme": "off"}})
    for session, project in enumerate(["clients/acme", "clients", "project"]):
        path = history(home, ClaudeCode, [f"Work in {project}."], str(session), project)
    palace.mining.conversations(path)
    unplaced = history(home, Codex)
    assert "capture is off" in palace.mining.conversations(unplaced).skipped[str(unplaced)]
    assert said(palace) == ["Work in project."]
    found = survey.take(palace._context, [path, unplaced])
    assert [one.session for one in survey.wanted(palace._context, found)] == ["2"]


@pytest.mark.pure
def test_the_survey_counts_only_lost_sessions_and_puts_them_last(palace, home):
    history(home, ClaudeCode, session="lost")
    roots = [history(home, ClaudeCode), transcript(home, ClaudeCode).parent]
    found = survey.take(palace._context, roots).conversations
    assert [one.session for one in order.newest_first(found, palace._context.project)] == ["s1", "lost"]


@pytest.mark.pure
def test_the_lines_travel_in_an_export(palace, machine, home):
    palace.mining.conversations(history(home, ClaudeCode))
    palace.transfer.export(home / "all.jsonl")
    copy = machine("copy")
    assert not copy.transfer.load(home / "all.jsonl").problems
    assert copy.mining.conversations(home / ".claude/history.jsonl").run is None and said(copy) == TYPED


@pytest.mark.parametrize("flag", ["--backfill", "--background"])
def test_install_files_both_clients_histories(palace, home, flag):
    history(home, ClaudeCode, [ASKED]), history(home, Codex, [DECISION], "s2")
    cli("install", "claude-code", "codex", flag)
    support.eventually(lambda: sorted(said(palace)) == [ASKED, DECISION])
