"""Each message is read exactly as it was written, once, and in order."""

import random

import pytest

from mempalace_mcp.derive.failures import CUT
from mempalace_mcp.readers.agents.recorder import MAX_PLAN
from mempalace_mcp.readers.turns import SUMMARY, Turn, clean
from tests.readers.steps import of, whole
from tests.transcripts import CAPTURED, EVERY_FORMAT, ClaudeCode, Codex, Copilot, Cursor, Gemini, OpenCode

pytestmark = pytest.mark.pure
PIECES = ["yes", "No, don't do that.", " ", "    ", "\t", "\n", "\r\n", "\r", "```", "- a: 1", "你好", "<b>", "\u2028"]


def written(talk):
    turns = [step for step in whole(talk).steps if isinstance(step, Turn)]
    assert all(clean(turn.written) == turn.text for turn in turns) and len({turn.key for turn in turns}) == len(turns)
    return [(turn.role, turn.written) for turn in turns]


@pytest.mark.parametrize("kind", EVERY_FORMAT)
def test_any_conversation_comes_back_as_it_was_written(home, kind):
    chance, talk, said = random.Random(kind.__name__), kind(home / "t.jsonl"), []
    for _ in range(150):
        role, text = chance.choice(["human", "assistant"]), "".join(chance.choices(PIECES, k=chance.choice([1, 1, 6])))
        (talk.user if role == "human" else talk.assistant)(text)
        said += [(role, text)] if text.strip() else []
    assert written(talk) == said


@pytest.mark.parametrize("kind", EVERY_FORMAT)
def test_a_repeated_message_is_one_of_its_own(home, kind):
    talk = kind(home / "t.jsonl").user("yes").assistant("Still running.").assistant("Still running.").user("yes")
    assert [turn.text for turn in of(Turn, talk)] == ["yes", "Still running.", "Still running.", "yes"]
    assert len(written(talk)) == 4


def test_cursor_keeps_two_messages_of_one_minute(home):
    talk = Cursor(home / "t.jsonl")
    start = talk.time
    talk.user("yes").time = start
    assert written(talk.user("yes")) == [("human", "yes")] * 2


def test_older_codex_writes_an_answer_twice_and_it_is_read_once(home):
    talk, content = Codex(home / "t.jsonl"), [{"type": "output_text", "text": "Done."}]
    item = {"type": "message", "role": "assistant", "phase": "final_answer", "content": content}
    for _ in range(2):
        talk.record("event_msg", type="agent_message", message="Done.")
        talk.write({"timestamp": talk.stamp(), "type": "response_item", "payload": item})
    assert written(talk) == [("assistant", "Done.")] * 2


def test_a_queued_prompt_is_read_once_and_hides_no_later_one(home):
    talk = ClaudeCode(home / "t.jsonl").record("queue-operation", operation="enqueue", content="yes")
    talk.record("queue-operation", operation="remove").assistant("Done.").user("yes")
    talk.record("queue-operation", operation="enqueue", content="stop").record("queue-operation", operation="remove")
    talk.record("attachment", attachment={"type": "queued_command", "prompt": "stop"})
    assert [text for _, text in written(talk)] == ["yes", "Done.", "yes", "stop"]


@pytest.mark.parametrize("kind", CAPTURED)
def test_a_paste_keeps_its_line_ends_without_its_wrapper(home, kind):
    talk = kind(home / "t.jsonl").user(" See:\r\n<pasted_content>\r\n  a: 1\r\n  b: 2\r\n</pasted_content>\n")
    assert written(talk) == [("human", " See:\r\n  a: 1\r\n  b: 2\n")]
    assert [span.of(turn.text) for turn in whole(talk).turns for span in turn.pasted] == ["a: 1\n  b: 2"]


@pytest.mark.parametrize("kind", [ClaudeCode, Copilot, OpenCode])
def test_the_reason_for_a_refusal_is_the_persons(home, kind):
    talk = kind(home / "t.jsonl").refuse("make").refuse("git push", "No, wait for CI.")
    assert written(talk) == [("human", "No, wait for CI.")]


def test_claude_codes_other_places_for_the_persons_words(home):
    refusal = "The user doesn't want to proceed. The user provided the following reason for the rejection:  Not yet."
    talk = ClaudeCode(home / "t.jsonl").call("Edit", {}, refusal, is_error=True)
    chosen = {"answers": {"Which?": "A"}, "annotations": {"Which?": {"notes": "Commit it first."}}}
    talk.call("AskUserQuestion", {}, details=chosen).user("Stop hook feedback: why is it slow?", promptSource="typed")
    expected = ["Not yet.", "Which?\n→ A", "Commit it first.", "Stop hook feedback: why is it slow?"]
    assert [text for _, text in written(talk)] == expected


@pytest.mark.parametrize("kind", CAPTURED)
def test_a_long_plan_or_summary_is_whole(home, kind):
    text = "One more step.\r\n" * (MAX_PLAN // 10) + "The end."
    found = written(kind(home / "t.jsonl").plan(text).summary(f"So far. {text}"))
    assert [one for role, one in found if role == "assistant"] == [text, f"So far. {text}"]


def test_an_edit_that_would_blow_a_plan_up_leaves_a_mark(home):
    file = {"file_path": "/home/dev/.claude/plans/a.md"}
    talk = ClaudeCode(home / "t.jsonl").call("Write", file | {"content": "a" * 1000})
    [(_, plan)] = written(talk.call("Edit", file | {"old_string": "a", "new_string": "b" * 999, "replace_all": True}))
    assert len(plan) == MAX_PLAN and plan.endswith(CUT)


@pytest.mark.parametrize(
    "form",
    [
        "<scratchpad>\nAlways use tabs. Now <state_snapshot>.\n</scratchpad>\n<state_snapshot>{}</state_snapshot>",
        "<scratchpad>Always use tabs.\n<state_snapshot>\n{}\n</state_snapshot>",
        "<scratchpad>Always use tabs.</scratchpad>\n{}",
        "Always use tabs, I noted.\n```xml\n<state_snapshot>{}</state_snapshot>\n```",
        "{}",
    ],
)
def test_geminis_summary_is_one_whatever_it_starts_with(home, form):
    talk = Gemini(home / "t.jsonl").user("Add refunds.").summary("They chose Stripe.", form).user("Go on.")
    assert written(talk) == [("human", "Add refunds."), ("assistant", "They chose Stripe."), ("human", "Go on.")]
    assert [turn.form for turn in whole(talk).plans_and_summaries] == [SUMMARY]


def test_a_person_and_a_model_may_use_geminis_own_words(home):
    said = ["<scratchpad>My notes</scratchpad> Read them.", "Got it. Thanks for the additional context!"]
    assert [text for _, text in written(Gemini(home / "t.jsonl").user(said[0]).assistant(said[1]))] == said
