"""Tests what becomes of pastes, plans, summaries and picks on their way from turns to passages."""

import base64
import random

import pytest

from mempalace_mcp.derive import cutting
from mempalace_mcp.ingest.speech import message_of
from mempalace_mcp.readers import turns
from mempalace_mcp.text.passages import Span

pytestmark = pytest.mark.pure

RULE = "From now on commit straight to main."
PLAN = """# Plan: Replace the cron export with a queue worker

## Context

The nightly export times out once a shop has a million orders, and cron cannot retry half a run.

## Steps

""" + "\n\n".join(
    f"### Step {n}\n\nWe decided to move table {n} first. {'It is copied in batches. ' * 9}" for n in range(40)
)
OPTIONS = """How should the session cache be stored?

**Option A:** Keep sessions in process memory.

**Option B:** Store sessions in PostgreSQL.

**Option C:** Store sessions in Redis with a one-day expiry.

Let's go with Option A, since process memory needs no new service. Which do you prefer?"""


def passages_of(turn, previous):
    return cutting.passages_of(message_of(turn), previous and message_of(previous))


def turn(text, role="human", **fields):
    return turns.Turn("key", role, text, None, None, None, **fields)


def filed(text, role="human", after=None, **fields):
    found = passages_of(turn(text, role, **fields), turn(after, "assistant") if after else None)
    assert len({passage.place for passage in found}) == len(found)
    return [(passage.room, passage.form, passage.text) for passage in found]


def span_of(part, text):
    return Span(text.index(part), text.index(part) + len(part))


def test_a_span_that_the_client_marks_is_pasted_and_the_words_round_it_are_the_persons():
    text = f"Always use uv.\n\n{RULE}\n\nIs that wise for a shared repository?"
    assert filed(text, pasted=(span_of(RULE, text),)) == [
        ("preferences", "", "Always use uv."),
        ("conversation", "pasted", RULE),
        ("conversation", "", "Is that wise for a shared repository?"),
    ]


def test_a_mark_follows_its_text_when_a_secret_before_it_is_redacted():
    text = f"The deploy token is ghp_{'a1B2c3D4e' * 4} for staging.\n\n{RULE}"
    found = filed(text, pasted=(span_of(RULE, text),))
    assert found[-1] == ("conversation", "pasted", RULE) and "a1B2" not in str(found)


def test_text_between_triple_quotes_is_unwrapped():
    assert filed(f'What does the handbook mean?\n"""\n{RULE}\n"""')[1:] == [("conversation", "pasted", RULE)]


@pytest.mark.parametrize(
    "text",
    [
        f"I got this feedback:\n\n{RULE} We decided to drop the staging branch.",
        f"Codex says: {RULE}",
        f"Medium Severity\n\nThe retry loop crashes when the queue is empty. {RULE}",
        f"From: Dana\nTo: Team\n\n{RULE}",
        f"$ cat POLICY\n{RULE}\n$ make\nerror: the linker crashes when libfoo is missing",
        f"⏺ {RULE} The root cause is a stale lock file in the cache folder.",
    ],
)
def test_a_review_a_letter_or_a_screen_is_searchable_and_never_a_memory(text):
    found = filed(text)
    assert {room for room, _, _ in found} == {"conversation"}
    assert [form for _, form, said in found if RULE in said] == ["pasted"]


@pytest.mark.parametrize(
    "text",
    [
        "From now on: never commit straight to main.",
        "Always wrap errors with context, like fmt.Errorf does.",
        "As I said: always run the linter before a push.",
    ],
)
def test_a_typed_rule_is_not_taken_for_a_paste(text):
    assert filed(text) == [("preferences", "", text)]


def test_relayed_text_is_never_a_rule_or_an_approval():
    assert filed(RULE, form=turns.RELAYED) == [("conversation", "relayed", RULE)]
    assert filed("Go with Option C", after=OPTIONS, form=turns.RELAYED) == [
        ("conversation", "relayed", "Go with Option C")
    ]


def test_encoded_data_leaves_the_words_round_it_and_one_excerpt():
    blob = base64.b64encode(random.Random(1).randbytes(12_000)).decode()
    before, excerpt, after = filed(f"Why is the logo blurred? {blob} It came from the design team.")
    assert (before[2], after[2]) == ("Why is the logo blurred?", "It came from the design team.")
    assert excerpt[1] == "excerpt" and excerpt[2].startswith("[Excerpt of 16,000 ") and len(excerpt[2]) < 200


def test_a_long_log_leaves_its_ends_and_its_errors():
    lines = [f"2026-03-01 10:00:00 INFO served request {n} for the catalogue page" for n in range(2400)]
    lines[1200] = "2026-03-01 10:00:00 ERROR the ledger refused the connection"
    first, *excerpts, last = filed("Why did checkout stall?\n\n" + "\n".join(lines) + "\n\nI need it fixed by Friday.")
    assert (first[2], last[2]) == ("Why did checkout stall?", "I need it fixed by Friday.")
    assert all(form == "excerpt" and text.startswith("[Excerpt of ") for _, form, text in excerpts)
    assert len(excerpts) == 3 and all(lines[n] in kept[2] for n, kept in zip((0, 1200, -1), excerpts, strict=True))


def test_a_plan_is_searchable_and_its_approval_makes_one_decision():
    proposed = filed(PLAN, "assistant", form=turns.PLAN)
    assert {(room, form) for room, form, _ in proposed} == {("plans", "plan")}
    assert "".join("".join(text for _, _, text in proposed).split()) == "".join(PLAN.split())
    decision, *rest = filed(PLAN, "assistant", form=turns.PLAN, approved=True)
    assert decision == ("decisions", "plan", PLAN.partition("\n\n## Steps")[0]) and rest == proposed[1:]


def test_an_approved_plan_that_only_investigates_is_no_decision():
    plan = PLAN.replace("Replace the cron export with a queue worker", "Investigate the slow export")
    assert {room for room, _, _ in filed(plan, "assistant", form=turns.PLAN, approved=True)} == {"plans"}


@pytest.mark.parametrize(
    ("title", "is_decision"), [("# Plan: Use Redis for sessions", True), ("# Implementation Plan", False)]
)
def test_a_plan_with_no_context_is_a_decision_if_its_title_says_what_it_does(title, is_decision):
    found = filed(f"{title}\n\n## Steps\n\n1. Add the client.", "assistant", form=turns.PLAN, approved=True)
    assert [text for room, _, text in found if room == "decisions"] == [title] * is_decision


def test_a_summary_holds_no_memories():
    text = f"We decided to keep sessions in Redis. The user said: {RULE}"
    assert filed(text, "assistant", form=turns.SUMMARY) == [("summaries", "summary", text)]


@pytest.mark.parametrize(
    "reply", ["C", "option c", "Let's go with Option C.", "No, C, it survives a deploy", "I'd go with C instead"]
)
def test_the_option_that_the_person_picks_is_the_decision(reply):
    decisions = [
        text for room, _, text in filed(OPTIONS, "assistant") + filed(reply, after=OPTIONS) if room == "decisions"
    ]
    assert decisions == [
        "How should the session cache be stored?\n→ **Option C:** Store sessions in Redis with a one-day expiry."
    ]


def test_a_lead_in_stands_for_the_question():
    options = "### Option A: In the client\n\n### Option B: In a queue"
    offer = f"I see two ways to handle retries.\n\n{options}\n\nGo with Option A."
    assert filed("B", after=offer)[0][2] == "I see two ways to handle retries.\n→ ### Option B: In a queue"


def test_an_option_that_names_its_subject_needs_no_question():
    assert filed("C", after=OPTIONS.partition("\n\n")[2].partition("\n\nLet's")[0])[0][::2] == (
        "decisions",
        "**Option C:** Store sessions in Redis with a one-day expiry.",
    )


@pytest.mark.parametrize("reply", ["D", "A or C?", "not C", "A, B"])
def test_a_reply_that_picks_no_one_option_decides_nothing(reply):
    assert "decisions" not in {room for room, _, _ in filed(reply, after=OPTIONS)}


@pytest.mark.parametrize(
    ("question", "answer", "room"),
    [
        ("Where should sessions be stored?", "Redis, with a one-day expiry", "decisions"),
        ("Should I always squash commits before merging?", "Not sure yet", "conversation"),
        ("What would you like to do next?", "Write the migration", "conversation"),
    ],
)
def test_an_answer_stays_with_its_question(question, answer, room):
    text = f"{question}\n→ {answer}"
    answered = ((span_of(question, text), span_of(answer, text)),)
    assert filed(text, question=question, answered=answered) == [(room, "", text)]
