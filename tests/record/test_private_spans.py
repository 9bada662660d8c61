"""A private span is cut wherever its session repeats it."""

from datetime import UTC, datetime, timedelta

import pytest

from mempalace_mcp.text.secrets.repeats import MARK, PrivateSpans
from mempalace_mcp.worker.runner import Runner
from tests import support
from tests.capturing import stop
from tests.transcripts import CAPTURED, FORMATS, ClaudeCode

pytestmark = pytest.mark.pure
ASK = "Look up <private>Ottoline Vargaszky</private> in the ledger."


def holders(palace):
    """Do the queued work, and list the files that hold a part of the name."""
    runner = Runner(palace.store, palace.settings)
    while runner.step():
        pass
    runner.keep_house()
    parts = ("ttoline", "argaszky", "TTOLINE")
    return [file for part in parts for file in support.files_holding(palace.store.folder, part)]


def repeat(talk):
    talk.fail("./lookup --name 'Ottoline Vargaszky'", "Error: OTTOLINE_VARGASZKY does not exist")
    talk.edit("people/ottoline-vargaszky/notes.md").read("people/OttolineVargaszky.csv", error="No vargaszky here")
    talk.todos("Write to Ottoline").plan("# Refund Ottoline Vargaszky\n\n1. Add a ledger entry.")
    talk.commit("Refund Ms Vargaszky\n\nOttoline asked for it.").title("Refund for Ottoline Vargaszky")
    return talk.assistant("Ottoline Vargaszky's balance is settled in the ledger.").summary("We refunded Vargaszky.")


@pytest.mark.parametrize("kind", CAPTURED)
@pytest.mark.parametrize("captures", [1, 2])
def test_no_later_repeat_is_ever_stored(palace, home, kind, captures):
    talk = kind(home / "events.jsonl", branch="fix/ottoline-vargaszky").user(ASK).assistant("I will look.")
    if captures > 1:
        stop(palace, talk)
    stop(palace, repeat(talk.user("Go on with it.")))
    assert not support.files_holding(palace.store.folder, "argaszky")
    assert not holders(palace)
    assert f"{MARK}'s balance is settled in the ledger." in [one.text for one in support.stored(palace)]


@pytest.mark.parametrize("kind", CAPTURED)
def test_what_was_stored_before_the_span_is_cut_too(palace, home, kind):
    talk = kind(home / "events.jsonl", branch="ottoline").user("Refund Ottoline Vargaszky today.")
    stop(palace, repeat(talk))
    assert holders(palace)
    stop(palace, talk.user(ASK).assistant("I will look."))
    assert not holders(palace)
    assert palace.work.conversation(talk.session).messages[0].text == f"Refund {MARK} today."
    stop(palace, talk.user("Go on.").todos("Check the totals"))
    assert "Check the totals" in str(palace.work.session(talk.session))


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("is_mined", [True, False])
def test_a_subagents_repeats_are_cut(palace, home, kind, is_mined):
    name = {"claude-code": "session-1", "codex": "rollout-session-1", "gemini": "session-x-session-"}[kind.client]
    talk = kind(home / "chats" / f"{name}.jsonl").user(ASK)
    child = talk.subagent().run("./lookup vargaszky").edit("ottoline/a.py")
    palace.mining.conversations(child.path) if is_mined else stop(palace, talk)
    assert support.files_holding(palace.store.folder, f"./lookup {MARK}")
    assert not support.files_holding(palace.store.folder, "ttoline") and not holders(palace)


def test_a_session_that_goes_on_from_its_plan_is_cut_too(palace, home):
    plan = "# Refund Ottoline Vargaszky\n\n1. Add a ledger entry."
    stop(palace, ClaudeCode(home / "a.jsonl", "a").user(ASK).plan(plan))
    stop(palace, fork := ClaudeCode(home / "b.jsonl", "b").user(f"Implement the following plan:\n\n{plan}"))
    stop(palace, repeat(fork))
    assert not support.files_holding(palace.store.folder, "argaszky")


def test_the_sessions_notes_and_queries_are_cut_and_other_sessions_stay(palace, home):
    talk = ClaudeCode(home / "a.jsonl").user(ASK)
    note = palace.remember("Ottoline Vargaszky is refunded by cheque.", session_id=talk.session)
    palace.recall("Vargaszky refund", session_id=talk.session)
    stop(palace, talk.assistant("Saved."))
    # The search has started this process's own upkeep, which may be taking a backup. The scrub follows that.
    support.eventually(lambda: not holders(palace))
    assert palace.get(note.drawer_id).text == f"{MARK} is refunded by cheque."
    stop(palace, ClaudeCode(home / "b.jsonl", "b").user("Ottoline is the name of our new font."))
    assert holders(palace)


def test_a_commit_that_git_tells_of_brings_no_repeat(palace, home):
    support.repository(home / "project")
    talk = ClaudeCode(home / "a.jsonl", start=datetime.now(UTC) - timedelta(minutes=5)).user(ASK).edit("ledger.py")
    (home / "project" / "ledger.py").write_text("total = 1\n")
    support.git(home / "project", "add", "-A")
    support.git(home / "project", "commit", "-m", "Refund Ottoline Vargaszky")
    palace.mining.conversations(talk.assistant("It is changed.").path)
    assert palace.work.session(talk.session).commits and not holders(palace)


@pytest.mark.parametrize(
    ("span", "text", "left"),
    [
        ("Bob", "Tell bob, not Bobby.", "Tell #, not Bobby."),
        ("José Núñez", "jose.nunez and Jos%C3 and José%20Núñez", "# and Jos%C3 and #"),
        ("Mark Price", "Mark will mark the price.", "# will mark the price."),
        ("王小明", "我查了王小明的账户", "我查了#的账户"),
        ("her card is 4111 1111 1111 1111, pin 4821", "pay 4111-1111-1111-1111 with 4821", "pay # with #"),
        ("write to ann@corp.example about it", "mail ann@corp.example now", "mail # now"),
        ("we will lay off half of the Lisbon office in May", "So: lay off half of the Lisbon office.", "So: #."),
        *[
            (span, "Yes, a test of 42 is the main one in 2026.", None)
            for span in ("a", "42", "yes", "the main", "2026")
        ],
    ],
)
def test_what_counts_as_a_repeat(span, text, left):
    assert PrivateSpans([span]).cut(text) == (left or text).replace("#", MARK)
