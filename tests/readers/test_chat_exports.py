import io
import json
import re
import zipfile

import pytest

from mempalace_mcp.errors import SourceError
from mempalace_mcp.ingest.api import holds_conversations
from mempalace_mcp.ingest.conversations import preview
from mempalace_mcp.readers import json_array, transcripts
from mempalace_mcp.readers.chats import plain_text
from mempalace_mcp.text import times
from tests.exports import chatgpt, claude_ai, slack, tree, write, zipped
from tests.support import cli, configure, repository, stored
from tests.transcripts import DECISION, EVERY_FORMAT, FORMATS, ClaudeCode

ASKED = "We decided that Zoë’s café bills in € because the bank charges for dollars."
ANSWER = "The invoice totals are now rounded to cents in `totals.py`."
SAID = [ASKED, ANSWER]
LAST = "The very last message is about the warehouse in Lyon."


def speech(palace):
    return [(drawer.origin, drawer.text) for drawer in stored(palace) if drawer.visible]


def test_chatgpt_gives_the_branch_on_screen_without_tools_or_citations(palace, home):
    chat = chatgpt([ASKED, "search('euro fees at the bank')", "Hidden custom instructions", f"{ANSWER} 【3†source】"])
    nodes = chat["mapping"]
    nodes["c1-1"]["message"]["recipient"] = "browser"
    nodes["c1-2"]["message"]["metadata"] = {"is_visually_hidden_from_conversation": True}
    nodes["c1-0"]["message"]["content"]["parts"].insert(0, {"content_type": "image_asset_pointer"})
    nodes["c1-root"]["parent"] = "c1-3"
    nodes["old"] = {"parent": "c1-0", "message": chatgpt(["", "An answer that was regenerated."])["mapping"]["c1-1"]}
    palace.mining.conversations(write(home / "anything.json", [chat]))
    assert speech(palace) == [("human", ASKED), ("assistant", ANSWER)]
    assert palace.get(stored(palace)[0].id).session_id == "c1"


def test_claude_ai_is_put_in_order_without_thinking_or_code(palace, home):
    code = '<antThinking>Think of artifacts.</antThinking><antArtifact type="text/html"><p>Markup</p></antArtifact>'
    chat = claude_ai([ASKED, f"{ANSWER}\n\n{code}", LAST, "Thinking, and then the answer."])
    blocks = [{"type": "thinking", "thinking": "Thinking"}, {"type": "text", "text": "Lyon ships on 3 weekdays."}]
    chat["chat_messages"][3]["content"] = blocks
    chat["chat_messages"].reverse()
    palace.mining.conversations(write(home / "conversations.json", [chat]))
    assert [text for _, text in speech(palace)] == [ASKED, ANSWER, LAST, "Lyon ships on 3 weekdays."]


@pytest.mark.parametrize("pack", [zipped, lambda folder: folder])
def test_slack_names_its_speakers(palace, home, pack):
    day = slack([ASKED, "<@U0> the <https://example.com/a|fee table> says R&amp;D pays", "joined", "Build 7 passed"])
    day[2]["subtype"], day[3]["bot_id"] = "channel_join", "B1"
    users = [{"id": "U0", "real_name": "Ada King"}, {"id": "U1", "name": "bo"}]
    files = {"users.json": users, "channels.json": [], "general/2026-03-02.json": day}
    mined = palace.mining.conversations(pack(tree(home / "Acme Slack", files)))
    assert [(drawer.added_by, drawer.text) for drawer in stored(palace)] == [
        ("Ada King", ASKED),
        ("bo", "@Ada King the fee table (https://example.com/a) says R&D pays"),
    ]
    assert not mined.failed


def test_a_colleagues_preference_is_found_but_never_briefed(palace, home):
    palace.mining.conversations(write(home / "day.json", slack(["I prefer tabs over spaces.", ASKED])), wing="project")
    assert len(speech(palace)) == 2 and "café" in palace.briefing() and "tabs" not in palace.briefing()


def test_a_later_export_adds_only_what_is_new_zipped_or_not(palace, home):
    palace.mining.conversations(write(home / "conversations.json", [chatgpt(SAID)]))
    files = {"conversations-000.json": [chatgpt([*SAID, LAST])], "user.json": {"id": "u"}, "chat.html": "<p>"}
    mined = palace.mining.conversations(zipped(tree(home / "export", files)))
    assert mined.known == 2 and [drawer.occurrences for drawer in stored(palace)] == [1, 1, 1]


def test_the_real_exports(palace, shared):
    for name in ("chatgpt", "claude-ai", "slack"):
        assert holds_conversations(shared / "data/transcripts" / name)
        mined = palace.mining.conversations(shared / "data/transcripts" / name, wing=name)
        assert mined.wings[name] > 5 and not mined.failed
    assert stored(palace, "d.added_by = 'user' AND w.name = 'claude-ai'")[0].text.startswith("Built me an artifact")
    assert not [text for _, text in speech(palace) if "<ant" in text or "<@U" in text or "has joined" in text]


@pytest.mark.parametrize(
    "layout",
    [
        "User: {}\nAssistant: {}",
        "## Human\n\n{}\n\n## Claude\n\n{}",
        "**You:** {}\n\n**ChatGPT:** {}",
        "You said:\n{}\nChatGPT said:\n{}",
        "> {}\n{}\n\n> ok",
        "╭─ Claude Code ─╮\n\n> {}\n\n⏺ Bash(ls -l)\n  ⎿  secrets.txt\n\n⏺ {}",
        "❯\xa0{}\n\n⏺\xa0Bash(ls -l)\n  ⎿  secrets.txt\n\n⏺\xa0{}",
        "##\xa0You\xa0said:\n{}\n##\xa0ChatGPT\xa0said:\n{}",
        "\x1b[1mUser:\x1b[0m {}\n\x1b[32mAssistant: {}\x1b[0m",
        "> {}\n\n\x1b[38;5;174m⏺\x1b[39m {}",
    ],
)
def test_conversations_in_plain_text(layout):
    assert [(turn.role, turn.text) for turn in plain_text.turns(layout.format(*SAID))][:2] == [
        ("human", ASKED),
        ("assistant", ANSWER),
    ]


@pytest.mark.parametrize(
    "text", ["# Notes\n\n> A quotation\n\nText\n\n> Another\n\nMore", "```\nUser: a\nAssistant: b\n```", "user: root\n"]
)
def test_a_note_is_not_taken_for_a_conversation(text):
    assert plain_text.turns(text) == []


def test_notes_follow_their_files_and_leave_the_projects_code_alone(palace, home):
    notes = tree(repository(home / "notes"), {"a.md": ASKED, "b.txt": ANSWER, "c.py": "print('code')"})
    write(notes / "emptied.md", "Soon gone.")
    palace.mining.project(notes / "c.py")
    assert palace.mining.conversations(notes).passages == 3
    tree(notes, {"a.md": LAST, "emptied.md": ""})
    (notes / "b.txt").unlink()
    assert palace.mining.conversations(notes).retired == 3
    assert speech(palace) == [("file", "print('code')"), ("file", LAST)]


def test_claude_codes_memory_files_go_to_their_projects(palace, home, folder):
    shop, blog, projects = repository(home / "shop"), repository(home / "my.blog"), home / ".claude/projects"
    ClaudeCode(projects / "-shop/a.jsonl", cwd=shop).user(DECISION)
    memory = f"---\nname: billing\n---\n\n{ASKED}"
    files = {"-shop/memory/billing.md": memory, "-shop/a/tool-results/b1.txt": "The output of a tool."}
    tree(projects, files | {re.sub(r"[\W_]", "-", str(blog)) + "/memory/MEMORY.md": LAST, "-gone-off/memory/a.md": "A"})
    configure(folder, '[worker]\nenabled = false\n[capture.projects]\noff = "off"')
    assert holds_conversations(projects) and not holds_conversations(shop)
    palace.mining.conversations(projects)
    assert palace.taxonomy("*") == {"shop": {"decisions": 1, "memory": 1}, "my.blog": {"memory": 1}}
    assert stored(palace, "t.text LIKE '---%'")[0].source_file == f"{projects}/-shop/memory/billing.md:1-5"
    (projects / "-shop/memory/billing.md").unlink()
    assert palace.mining.conversations(projects / "-shop").retired == 1


def sample(kind, folder, texts):
    if kind in FORMATS:
        transcript = kind(folder / "t.jsonl", cwd="/srv/shop")
        for n, text in enumerate(texts):
            (transcript.assistant if n % 2 else transcript.user)(text)
        return transcript.path
    messages = [{"id": str(n), "type": "gemini" if n % 2 else "user", "content": text} for n, text in enumerate(texts)]
    name, content = {
        "chatgpt": ("conversations.json", [chatgpt(texts[:2]), chatgpt(texts[2:], "c2")]),
        "claude.ai": ("conversations.json", [claude_ai(texts[:2]), claude_ai(texts[2:], "c2")]),
        "slack": ("2026-03-02.json", slack(texts)),
        "old gemini": ("chat.json", {"sessionId": "s", "messages": messages}),
        "dialogue": ("chat.txt", "\n".join(f"{'AI' if n % 2 else 'Me'}: {text}" for n, text in enumerate(texts))),
        "note": ("note.md", "\n".join(f"# {n}\n{text}" for n, text in enumerate(texts))),
        "code": ("rules.py", "\n".join(f"def f{n}():\n    # {text}\n    pass" for n, text in enumerate(texts))),
    }[kind]
    return write(folder / name, content)


IN_JSON = ["chatgpt", "claude.ai", "slack", "old gemini"]
FORMS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "UTF-32 with no mark": lambda text: text.encode("utf-32-le"),
    "blank lines": lambda text: f"\n \n{text}\n\n\t\n".encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("kind", [*FORMATS, *IN_JSON, "dialogue", "note", "code"])
def test_every_reader_gives_the_same_for_every_form(palace, home, kind):
    mine = palace.mining.project if kind == "code" else palace.mining.conversations
    clean = sample(kind, home / "clean", SAID)
    mine(clean)
    expected = speech(palace)
    assert len(expected) == 2 and ASKED in expected[0][1]
    for name, form in FORMS.items():
        palace.mining.undo()
        path = write(home / "Mes données [é]" / name / clean.name, "")
        path.write_bytes(form(clean.read_text(encoding="utf-8")))
        assert not mine(path.parent).failed, name
        assert speech(palace) == expected, name


@pytest.mark.parametrize("kind", [*FORMATS, *IN_JSON, "dialogue", "note"])
def test_text_may_be_in_a_code_page_and_json_may_not(palace, home, kind):
    path = sample(kind, home / "old", SAID)
    path.write_bytes(path.read_text(encoding="utf-8").encode("cp1252"))
    failed = palace.mining.conversations(path).failed
    if kind in ("dialogue", "note"):
        assert not failed and ASKED in speech(palace)[0][1]
    else:
        assert f"{path}, line " in failed[str(path)] and "not UTF-8" in failed[str(path)]


@pytest.mark.parametrize("kind", [*FORMATS, *IN_JSON])
def test_what_comes_before_a_cut_is_read(palace, home, kind):
    path = sample(kind, home / "cut", [*SAID, LAST])
    path.write_bytes(path.read_bytes().rpartition(b"warehouse")[0])
    mined = palace.mining.conversations(path.parent)
    assert [text for _, text in speech(palace)] == SAID
    if kind in FORMATS:
        assert not mined.failed and "cut off" in mined.skipped[str(path)]
    else:
        assert f"{path}, line " in mined.failed[str(path)] and "cut off" in mined.failed[str(path)]


@pytest.mark.parametrize(
    "spelling",
    [
        *(1773480600, 1773480600000, "1773480600.000000", 1773480600 * 10**6, 1773480600 * 10**9),
        *("2026-03-14 10:30:00+01:00", "2026/03/14 09:30", "2026-03-14 09:30:00 UTC", "20260314T093000Z"),
        *("14.03.2026 09:30", "14/03/2026 9:30", "3/14/2026, 9:30:00 AM", "3/14/26 9:30", "14-Mar-2026 09:30"),
        *("Sat, 14 Mar 2026 04:30:00 -0500", "March 14th, 2026 at 9:30 a.m.", "Sat Mar 14 09:30:00 UTC 2026"),
        "Sat Mar 14 2026 15:00:00 GMT+0530 (India Standard Time)",
    ],
)
def test_dates_in_other_spellings(spelling):
    assert times.stamp(times.from_file(spelling)) == "2026-03-14T09:30:00.000000Z"


@pytest.mark.pure
@pytest.mark.parametrize(
    "spelling", ["March 2026", "14 March", "Monday March 2026", "9:30", "1.10.3", "140326", "14 Mar 2026 9:30 CST"]
)
def test_what_is_no_full_date_is_not_filled_in(spelling):
    assert times.from_file(spelling) is None and not times.is_ambiguous(spelling)


@pytest.mark.pure
@pytest.mark.parametrize("spelling", ["1970/03/04", "04.03.1970", "4 Mar 70", "1970年3月4日", "1970-3-4 2:00 gmt+2"])
def test_a_spelling_that_settles_the_order_is_not_ambiguous(spelling):
    assert times.stamp(times.from_file(spelling)) == "1970-03-04T00:00:00.000000Z"


def dated(kind, folder, spelling):
    if kind in FORMATS:
        timed = type("Timed", (kind,), {"stamp": lambda _: spelling})
        return timed(folder / "t.jsonl").user(ASKED).path
    content = {
        "chatgpt": [chatgpt([ASKED], time=lambda _: spelling)],
        "claude.ai": [claude_ai([ASKED], time=lambda _: spelling)],
        "slack": slack([ASKED], time=lambda _: spelling),
        "old gemini": {"sessionId": "s", "messages": [{"type": "user", "content": ASKED, "timestamp": spelling}]},
    }
    return write(folder / "t.json", content[kind])


@pytest.mark.parametrize("kind", [*FORMATS, *IN_JSON])
def test_every_reader_takes_other_dates_and_refuses_to_guess(palace, home, kind):
    path = dated(kind, home / "a", "01/02/2026 09:30")
    [message] = palace.mining.conversations(path).failed.values()
    assert f"{path}, line " in message and "'01/02/2026 09:30' could have the day or the month first" in message
    assert stored(palace) == []
    assert not palace.mining.conversations(dated(kind, home / "b", "1 February 2026, 9:30 PM")).failed
    assert stored(palace)[0].recorded_at.startswith("2026-02-01T21:30")


def test_bad_files_are_named_and_do_not_stop_the_rest(palace, home):
    folder = tree(home / "mixed", {"z.json": [claude_ai(SAID)], "conversations.json": "[" * 200_000, "cut.zip": "PK"})
    with zipfile.ZipFile(folder / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("conversations.json", b" " * (20 << 20))
    deep = ClaudeCode(folder / "deep.jsonl").user(LAST)
    deep.path.write_bytes(deep.path.read_bytes() + b'{"a":' * 200_000 + b"\n")
    errors = cli("mine", folder, "--mode", "convos", code=1).stderr
    for expected in ("conversations.json, line 1: it is nested too deeply", "zip bomb", "not a whole zip", "l, line 2"):
        assert expected in errors
    assert {text for _, text in speech(palace)} == {*SAID, LAST}


def test_an_element_past_the_limit_is_refused_before_it_is_read(monkeypatch):
    monkeypatch.setattr(json_array, "MAX_RECORD", 1 << 20)
    file = io.BytesIO(b'[1,\n"' + b"x" * (16 << 20))
    with pytest.raises(SourceError, match="a, line 2: one element is larger than the limit of 1 MB"):
        list(json_array.elements(file, "a"))
    assert file.tell() < 3 << 20


@pytest.mark.pure
def test_half_an_emoji_a_long_number_and_padding_are_read():
    data = b'\n[{"a": "\\ud83d\\u0041 \\ude00"},\n\n[1.5,\n%d]\n]\0\x1a' % 10**30
    found = list(json_array.elements(io.BytesIO(data), "a"))
    assert found == [(2, {"a": "\ud83dA \ude00"}), (4, [1.5, 10**30])]


@pytest.mark.pure
@pytest.mark.parametrize("damage", [b"2 3]", b'"a\tb"]', b"]", b"2] 3", b"{1}]"])
def test_an_array_is_read_up_to_the_line_that_is_not_json(damage):
    found = []
    with pytest.raises(SourceError, match="a, line 2: it is not valid JSON"):
        found.extend(json_array.elements(io.BytesIO(b"[1,\n" + damage + b"\n"), "a"))
    assert found[0] == (1, 1)


@pytest.mark.pure
def test_an_array_that_is_cut_anywhere_says_so():
    data = b'[17, "s", {"a": [true, 2.5]}, null]'
    for end in range(1, len(data)):
        with pytest.raises(SourceError, match="cut off"):
            list(json_array.elements(io.BytesIO(data[:end]), "a"))


def as_array(transcript, path, indent=None):
    records = [json.loads(line) for line in transcript.path.read_text(encoding="utf-8").splitlines()]
    return write(path, json.dumps(records, indent=indent))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("kind", EVERY_FORMAT)
def test_a_transcript_saved_as_one_array_is_that_conversation(palace, home, kind, indent):
    transcript = kind(home / "t.jsonl", cwd="/srv/shop").user(SAID[0]).assistant(SAID[1])
    path = as_array(transcript, home / "saved/chat.json", indent)
    assert holds_conversations(path) and holds_conversations(path.parent)
    assert not palace.mining.conversations(path).failed
    assert [text for _, text in speech(palace)] == SAID
    assert [turn.key for turn in transcripts.read(path).turns] == [
        turn.key for turn in transcripts.read(transcript.path).turns
    ]


def test_an_array_of_records_that_is_cut_off_is_read_up_to_there(palace, home):
    path = as_array(ClaudeCode(home / "t.jsonl").user(SAID[0]).assistant(SAID[1]).user(LAST), home / "chat.json", 2)
    path.write_bytes(path.read_bytes().rpartition(b"warehouse")[0])
    assert "cut off" in cli("mine", path, code=1).stderr
    assert [text for _, text in speech(palace)] == SAID


@pytest.mark.pure
def test_an_array_of_other_data_with_a_transcripts_keys_is_no_conversation(home):
    assert not holds_conversations(write(home / "clicks.json", [{"sessionId": "s1", "type": "click"}]))


@pytest.mark.pure
@pytest.mark.parametrize("ending", [b"", b"\n"])
@pytest.mark.parametrize("kind", EVERY_FORMAT)
def test_extract_says_that_the_last_line_is_damaged(home, kind, ending):
    path, warnings = kind(home / "t.jsonl").user(DECISION).assistant(LAST).path, []
    path.write_bytes(path.read_bytes().rpartition(b"warehouse")[0] + ending)
    assert [one.text for one in preview(path, warnings.append)] == [DECISION]
    assert len(warnings) == 1 and str(path) in warnings[0]
