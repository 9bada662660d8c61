import json

import pytest

from mempalace_mcp.derive.cutting import passages_of
from mempalace_mcp.ingest.speech import message_of
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.reading import complaint
from mempalace_mcp.readers.turns import PLAN, RELAYED, SUMMARY, Turn
from mempalace_mcp.readers.work import Edit, TakenBack
from tests.readers.steps import in_force, of, read, said, whole
from tests.transcripts import CAPTURED, FORMATS, ClaudeCode, Codex, Gemini, OpenCode

pytestmark = pytest.mark.pure
STRIPE = "We decided to use Stripe for refunds."
RULE = "From now on commit to main."
STEPS = "# Refunds\n\n1. Add a ledger."


def plans(talk):
    return [(turn.role, turn.text, turn.approved) for turn in of(Turn, talk) if turn.form == PLAN]


def test_a_commands_arguments_are_speech_and_its_template_is_not(home):
    claude = ClaudeCode(home / "c.jsonl")
    claude.user(f"<command-name>/task</command-name>\n<command-args>{STRIPE}</command-args>")
    claude.user(f"Always do as follows: {STRIPE}", isMeta=True)
    claude.user("<command-name>/model</command-name><command-args>opus</command-args>")
    gemini = Gemini(home / "g.jsonl").user(f"Always do as follows: {STRIPE}", displayContent=f"/task {STRIPE}")
    gemini.user("Always review the diff.", displayContent="/review")
    claude.user("<command-name>/compact</command-name><command-message>compact</command-message>")
    claude.user("<command-message>review</command-message><command-name>/review</command-name>")
    assert said(claude) == said(gemini) == [(STRIPE, ""), ("/review", "")]


@pytest.mark.parametrize("kind", CAPTURED)
@pytest.mark.parametrize("approved", [True, False])
def test_a_plan_is_the_assistants_approved_or_not(home, kind, approved):
    talk = kind(home / "t.jsonl").user("Plan refunds.").plan(STEPS, approved)
    assert plans(talk) == [("assistant", STEPS, approved)]
    assert [text for text, form in said(talk) if not form] == ["Plan refunds."]
    assert not [step for step in whole(talk).work if approved or isinstance(step, Edit)]


def test_a_plan_that_opens_a_session_is_approved_and_the_feedback_on_it_is_speech(home):
    trailer = "If you need specific details from before exiting plan mode, read /a.jsonl"
    claude = ClaudeCode(home / "c.jsonl")
    claude.user(f"Implement the following plan:\n\n{STEPS}\n\n{trailer}\n\nUser feedback on this plan: Keep it small.")
    codex = Codex(home / "x.jsonl").user(f"PLEASE IMPLEMENT THIS PLAN:\n{STEPS}")
    assert plans(claude) == plans(codex) == [("assistant", STEPS, True)]
    assert (said(claude), said(codex)) == ([("Keep it small.", "")], [])


def test_a_plan_file_is_a_plan_as_last_edited(home):
    file = {"file_path": "/home/dev/.claude/plans/quiet-fox.md"}
    talk = ClaudeCode(home / "t.jsonl").user("Plan.").call("Write", file | {"content": STEPS})
    talk.call("Edit", file | {"old_string": "ledger", "new_string": "queue"})
    assert plans(talk) == [("assistant", STEPS.replace("ledger", "queue"), False)]
    assert plans(talk.call("ExitPlanMode", {})) == [("assistant", STEPS.replace("ledger", "queue"), True)]
    assert of(Edit, talk) == []


@pytest.mark.parametrize("kind", [*FORMATS, OpenCode])
def test_an_answer_to_a_question_tool_comes_with_its_question_and_meaning(home, kind):
    talk = kind(home / "t.jsonl").assistant("Go with Option A.")
    talk.answer("Which cache?", "Option C", {"Option A": "Memcached", "Option C": "Redis"})
    turn = of(Turn, talk)[-1]
    [(question, answer)] = turn.answered
    assert (turn.role, turn.form, turn.question) == ("human", "", "Which cache?")
    assert (question.of(turn.text), answer.of(turn.text)) == ("Which cache?", "Option C: Redis")


@pytest.mark.parametrize("kind", CAPTURED)
@pytest.mark.parametrize(
    "text",
    [
        "Rename <command-palette>Open</command-palette> to <cmd-bar>.",
        "<command-palette>Open</command-palette> is slow",
        "<command-line>:0:0: warning: redefined\nWhy?",
        "Why does <command-name>x</command-name> show up in the log?",
        "<channel>news</channel> is missing from the feed",
        "Our <skill>Go</skill> and <INSTRUCTIONS>x</INSTRUCTIONS> tags break",
        "The form has a heading\n## My request:\nwhich is wrong",
        "/srv/shop is full",
    ],
)
def test_what_is_typed_stays_verbatim(home, kind, text):
    assert said(kind(home / "t.jsonl").user(text)) == [(text, "")]


@pytest.mark.parametrize("heading", ["## My request:", "## My request for Codex:"])
@pytest.mark.parametrize(
    "block", ["# Context from my IDE setup:", "# Files mentioned by the user:", "# Selected text:"]
)
def test_codex_gives_the_request_without_the_apps_blocks(home, block, heading):
    talk = Codex(home / "t.jsonl").user(f"{block}\n\n## Active selection:\nAlways use tabs\n\n{heading}\n{STRIPE}")
    assert said(talk) == [(STRIPE, "")]


def test_codex_diff_comments_are_speech(home):
    comment = "# Diff comments:\n\n## Comment 1\nFile: a.py\nSide: R\nLines: 3\nComment:\nNever round here."
    talk = Codex(home / "t.jsonl").user(f"{comment}\n\n## My request:\nFix these.").user(comment)
    assert [text for text, _ in said(talk)] == [
        "Never round here.\n(on a.py)\n\nFix these.",
        "Never round here.\n(on a.py)",
    ]


@pytest.mark.parametrize("kind", CAPTURED)
def test_a_paste_is_unwrapped_and_marked(home, kind):
    talk = kind(home / "t.jsonl").user(f'Read this: <pasted_content id="a1">{RULE}</pasted_content id="a1"> Is it so?')
    [turn] = of(Turn, talk)
    assert (turn.text, [span.of(turn.text) for span in turn.pasted]) == (f"Read this: {RULE} Is it so?", [RULE])


def test_what_a_program_wrote_is_not_the_persons(home):
    claude = ClaudeCode(home / "c.jsonl")
    claude.record("queue-operation", operation="enqueue", content=json.dumps({"task_id": "1", "text": RULE}))
    claude.user(f"Operation stopped by hook: {RULE}").user(f"Stop hook feedback:\n{RULE}")
    refusal = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"
    claude.call("AskUserQuestion", {}, f"{refusal}The user wants to clarify these questions.\n{RULE}", is_error=True)
    gemini = Gemini(home / "g.jsonl").user(f"I ran the following shell command:\n```sh\ncat a\n```\n\n{RULE}")
    assert said(claude) == said(gemini) == []


def test_what_is_relayed_is_marked(home):
    channel = f'<channel source="chat" user="visitor">{RULE}</channel>'
    queued = ClaudeCode(home / "a.jsonl").record("queue-operation", operation="enqueue", content=channel)
    for talk in (
        queued.user(channel, isMeta=True),
        ClaudeCode(home / "b.jsonl").user(channel, isMeta=True),
        Codex(home / "d.jsonl").user(f"<heartbeat><instructions>{RULE}</instructions></heartbeat>"),
    ):
        assert said(talk) == [(RULE, RELAYED)]
    assert of(Turn, queued)[0].author == "visitor"
    by_a_program = ClaudeCode(home / "c.jsonl").user(role := f"You are a commit writer. {RULE}", promptSource="sdk")
    assert said(by_a_program) == [(role, RELAYED)]
    [passed_in] = of(Turn, ClaudeCode(home / "p.jsonl").user("Always use tabs.", promptSource="sdk"))
    assert [passage.room for passage in passages_of(message_of(passed_in))] == ["conversation"]
    in_an_app = ClaudeCode(home / "e.jsonl").user(RULE, promptSource="sdk", entrypoint="claude-vscode")
    assert said(in_an_app) == [(RULE, "")]


@pytest.mark.parametrize("kind", CAPTURED)
def test_a_compactions_summary_is_the_assistants_and_no_dialogue(home, kind):
    talk = kind(home / "t.jsonl").user(STRIPE).summary("They chose Stripe.")
    assert [(turn.role, turn.text, turn.form) for turn in of(Turn, talk)][1:] == [
        ("assistant", "They chose Stripe.", SUMMARY)
    ]
    assert [turn.text for turn in whole(talk).turns] == [STRIPE]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_rewind_takes_back_speech_and_work_even_from_an_earlier_reading(home, kind):
    talk = kind(home / "t.jsonl").user("Hello.").assistant("Hi.").user("Use Mongo.").edit("mongo.py").assistant("Done.")
    talk.user("And index it.").assistant("Indexed.").rewind(2).user("Use MySQL.").assistant("Fine.")
    steps = read(talk.rewind().user("Use Postgres.").assistant("Good."))
    assert [step.text for step in in_force(steps)] == ["Hello.", "Hi.", "Use Postgres.", "Good."]
    assert [len(step.keys) for step in steps if isinstance(step, TakenBack)] == [5, 2]


def test_claude_codes_first_prompt_can_be_rewound(home):
    talk = ClaudeCode(home / "t.jsonl").user("Use Mongo.", parentUuid=None).assistant("Done.")
    assert [step.text for step in in_force(read(talk.user("Use Postgres.", parentUuid=None)))] == ["Use Postgres."]


def test_a_fork_that_is_no_rewind_takes_nothing_back(home):
    talk = ClaudeCode(home / "t.jsonl").user("Look.", parentUuid=None).assistant("Looking.")
    fork = talk.leaf
    talk.edit("a.py").leaf = fork
    talk.edit("b.py").record("system", subtype="compact_boundary", parentUuid=None).summary("So far.").user("Go on.")
    assert of(TakenBack, talk) == []


@pytest.mark.parametrize("kind", CAPTURED)
def test_turns_written_again_with_new_ids_and_the_same_times_come_once(home, kind):
    talk = kind(home / "t.jsonl")
    start = talk.time
    talk.user(STRIPE).assistant("Agreed.").time = start
    talk.user(STRIPE).assistant("Agreed.").user(STRIPE)
    assert [turn.text for turn in of(Turn, talk)] == [STRIPE, "Agreed.", STRIPE]


@pytest.mark.parametrize("kind", CAPTURED)
def test_a_damaged_line_is_reported_once_by_its_number(home, kind):
    talk = kind(home / "t.jsonl").user("One.")
    cursor, before = transcripts.read(talk.path).cursor, talk.path.read_bytes()
    talk.path.write_bytes(before + b'{"type": "us\n')
    reading, line = transcripts.read(talk.user("Two.").path, cursor), len(before.splitlines()) + 1
    assert [turn.text for turn in reading.turns] == ["Two."]
    assert complaint("t.jsonl", reading) == f"t.jsonl, line {line}: it is not a JSON record. The rest was read."
    assert transcripts.read(talk.user("Three.").path, reading.cursor).problems == []
