import json

import pytest

from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.reading import everything
from mempalace_mcp.readers.turns import ToolCall, ToolResult, Turn
from mempalace_mcp.readers.work import Work
from tests.transcripts import CAPTURED, DECISION, EVERY_FORMAT, ClaudeCode, Codex, Gemini, Transcript


def speech(path):
    return [(turn.role, turn.text) for turn in transcripts.read(getattr(path, "path", path)).turns]


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini"])
def test_the_real_clients_transcripts_give_exactly_the_script_however_they_are_read(shared, home, client):
    script = json.loads((shared / "clients/fixtures/conversation.json").read_bytes())
    expected = [
        message
        for turn in script
        if "user" in turn
        for message in [("human", turn["user"]), *(("assistant", reply["text"]) for reply in turn["replies"])]
    ]
    path = shared / "clients/fixtures" / client / "transcript.jsonl"
    whole = transcripts.read(path).turns
    assert speech(path) == expected
    assert [turn.final for turn in whole if turn.role == "assistant"] == [False, True, False, True, True, True]

    data, cursor, pieces = path.read_bytes(), None, []
    for end in [*range(0, len(data), 997), len(data)]:
        (home / "growing.jsonl").write_bytes(data[:end])
        reading = transcripts.read(home / "growing.jsonl", cursor and transcripts.Cursor.load(cursor.dump()))
        cursor, pieces = reading.cursor, pieces + reading.turns
    assert [turn.key for turn in pieces] == [turn.key for turn in whole]


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini"])
def test_the_real_clients_variants(shared, client):
    variants = shared / "clients/fixtures" / client / "variants"
    assert speech(variants / "subagent.jsonl") == []
    assert (
        speech(variants / "mid-turn-prompt.jsonl").count(("human", "By the way, we decided to drop Python 3.10.")) == 1
    )
    assert "float" not in str(speech(variants / "mid-turn-prompt.jsonl"))
    assert [role for role, _ in speech(variants / "stop-hook-blocked.jsonl")] == ["human", "assistant", "assistant"]


def test_every_labelled_message_of_the_older_transcripts_is_read(shared):
    rows = [json.loads(line) for line in (shared / "data/extraction.jsonl").read_bytes().splitlines()]
    read = {name: speech(shared / "data" / name) for name in {row["transcript"] for row in rows}}
    for row in rows:
        role = "human" if row["role"] == "user" else "assistant"
        assert any(who == role and row["text"].strip() in text for who, text in read[row["transcript"]]), row["id"]
    humans = [text for turns in read.values() for role, text in turns if role == "human"]
    assert not [text for text in humans if text.startswith(("<", "[Request", "Implement the following", "# AGENTS"))]


def test_older_claude_code_records(home):
    rejection = (
        "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nUse uv"
    )
    t = ClaudeCode(home / "t.jsonl")
    for injected in (
        "<command-name>/exit</command-name>",
        "[Request interrupted by user]",
        "Implement the following plan:\nX",
    ):
        t.user(injected)
    t.user("caveat", isMeta=True).user("summary", isCompactSummary=True).user("task", isSidechain=True)
    t.user(
        [{"type": "text", "text": "<ide_opened_file>a.py</ide_opened_file>"}, {"type": "text", "text": "Fix <b>it</b>"}]
    )
    t.record("assistant", message={"model": "<synthetic>", "content": [{"type": "text", "text": "No response."}]})
    t.record("assistant", message={"content": [{"type": "thinking", "thinking": "Hmm"}]})
    t.record("queue-operation", operation="enqueue", content="Also lint").user("Also lint")
    t.tool(rejection).user([{"type": "tool_result", "is_error": True, "content": rejection}])
    t.user([{"type": "tool_result", "content": "answered"}], toolUseResult={"answers": {"Which queue?": "SQS"}})
    assert speech(t) == [("human", text) for text in ("Fix <b>it</b>", "Also lint", "Use uv", "Which queue?\n→ SQS")]


def test_older_codex_records(home):
    t = Transcript(home / "t.jsonl")

    def write(kind, **payload):
        t.write({"timestamp": t.stamp(), "type": kind, "payload": payload})

    def item(role, text, **fields):
        write("response_item", type="message", role=role, content=[{"text": text}], **fields)

    write("session_meta", id="s", cwd="/srv/shop", source="cli", thread_source="subagent")
    item("user", "# AGENTS.md instructions")
    write("event_msg", type="user_message", message="Why?")
    write("event_msg", type="agent_message", message="Twice.", phase="final_answer")
    item("assistant", "Twice.", phase="final_answer")
    item("assistant", "Only once.", phase="final_answer")
    item("assistant", "A summary.", phase="final_answer")
    write("compacted", message="Here it is: A summary.")
    assert speech(t) == [("human", "Why?"), ("assistant", "Twice."), ("assistant", "Only once.")]


def test_gemini_drops_compaction_copies_but_not_a_real_repeat(home):
    t = Gemini(home / "t.jsonl").user("Use port 80").user("<state_snapshot>x</state_snapshot>")
    t.record("gemini", "Got it. Thanks for the additional context!").user("Use port 80").write({"$patch": {}}).user(
        "Use port 80"
    )
    assert speech(t) == [("human", "Use port 80")] * 2


@pytest.mark.parametrize("indent", [None, 2])
def test_older_gemini_is_one_document(home, indent):
    messages = [{"id": "1", "type": "user", "content": DECISION}, {"id": "2", "type": "info", "content": "x"}]
    (home / "t.json").write_text(json.dumps({"sessionId": "s", "messages": messages}, indent=indent), encoding="utf-8")
    assert speech(home / "t.json") == [("human", DECISION)]


@pytest.mark.parametrize("kind", EVERY_FORMAT)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_encodings_line_ends_and_blank_lines(home, kind, encoding, newline):
    t = kind(home / "t.jsonl").user("Zoë’s café costs €5.").assistant("Noté.")
    text = "\n// a comment\n" + t.path.read_text(encoding="utf-8").rstrip("\n").replace("\n", "\n\n")
    t.path.write_bytes(text.replace("\n", newline).encode(encoding))
    assert speech(t) == [("human", "Zoë’s café costs €5."), ("assistant", "Noté.")]


def test_only_new_bytes_are_read_unless_the_file_was_rewritten(home):
    t = Codex(home / "t.jsonl").user("first").tool("x" * 50_000).tool("y" * 50_000)
    cursor = transcripts.read(t.path).cursor
    t.path.write_bytes(t.path.read_bytes().replace(b"x" * 40_000 + b'"', b"\n" * 40_000 + b"?"))
    reading = transcripts.read(t.user("second").path, cursor)
    assert ([turn.text for turn in reading.turns], reading.problems) == (["second"], [])

    t.path.unlink()
    rewritten = Codex(t.path).user("third").tool("z" * 200_000)
    assert [turn.text for turn in transcripts.read(rewritten.path, reading.cursor).turns] == ["third"]


@pytest.mark.pure
@pytest.mark.parametrize("kind", CAPTURED)
def test_steps_come_in_order_and_output_is_held_only_when_asked_for(home, kind):
    path = kind(home / "talk.jsonl").user("Run it.").tool("the output").assistant("It ran.").path
    steps = [step for step in transcripts.read(path, keep=everything).steps if not isinstance(step, ToolCall | Work)]
    assert [(type(step), step.text) for step in steps] == [
        (Turn, "Run it."),
        (ToolResult, "the output"),
        (Turn, "It ran."),
    ]
    assert steps[0].at < steps[1].at < steps[2].at
    assert transcripts.read(path).steps == [steps[0], steps[2]]


@pytest.mark.pure
def test_a_result_finds_its_call_across_readings_and_the_cursor_holds_neither(home):
    talk = Codex(home / "talk.jsonl").user("Run it.")
    talk.record("response_item", type="function_call", call_id="c1", name="shell", arguments='{"cmd": "make lint"}')
    first = transcripts.read(talk.path, keep=everything)
    talk.record("response_item", type="function_call_output", call_id="c1", output="all is well")
    second = transcripts.read(talk.path, transcripts.Cursor.load(first.cursor.dump()), everything)
    call, result = first.steps[1], second.steps[0]
    assert (call.key, call.tool, call.arguments) == ("c1", "shell", {"cmd": "make lint"})
    assert (result.key, result.text) == ("c1", "all is well")
    assert not [text for text in ("Run it", "make lint", "all is well") if text in second.cursor.dump()]


@pytest.mark.pure
def test_a_subagents_steps_are_marked_and_leave_the_conversation_as_it_was(home):
    talk = ClaudeCode(home / "talk.jsonl").user("Which port?").user("Find the port.", isSidechain=True)
    edit = {"type": "tool_use", "id": "e", "name": "Edit", "input": {"file_path": "a.py"}}
    talk.record(
        "assistant", isSidechain=True, timestamp="soon", message={"content": [{"type": "text", "text": "On it."}, edit]}
    )
    reading = transcripts.read(talk.assistant("8080.").path, keep=everything)
    assert [step.delegated for step in reading.steps] == [False, True, True, True, False]
    assert [(turn.text, turn.answers_question) for turn in reading.turns] == [("Which port?", False), ("8080.", True)]
    assert reading.problems == []
