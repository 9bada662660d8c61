"""Every message comes back as it was written, whatever search makes of it."""

import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mempalace_mcp.text.message import Message
from mempalace_mcp.text.passages import Span
from tests import capturing, support
from tests.palaces import exported
from tests.transcripts import CAPTURED, DECISION, ClaudeCode
from tests.transcripts.base import new_id

pytestmark = pytest.mark.pure
YAML = "```yaml\n" + "".join(f"job_{n}:\n  steps:\n      - run: make target_{n}\n\n" for n in range(60)) + "```"
PIECES = [DECISION, "No, don't do that.", "Stop.", "ok", "Let me check.", YAML, "    return 1", "| a | b |", "> said"]
PIECES += [
    "我们决定用缓存。",
    "🐟",
    "d_0123456789abcd says so.",
    "According to the palace, it is so.",
    "```",
    "\t- item",
]
texts = st.lists(st.sampled_from([*PIECES, "\n", "\n\n", "\r\n", " ", "  "]), min_size=1, max_size=8).map("".join)


def said(palace, session="session-1"):
    return [(one.role, one.text) for one in palace.work.conversation(session).messages]


def tell(talk, conversation):
    for role, text in conversation:
        getattr(talk, role)(text)
    return talk


@settings(max_examples=30)
@given(st.lists(st.tuples(texts.filter(str.strip), texts.filter(str.strip)), min_size=1, max_size=3), st.data())
def test_any_conversation_comes_back_exactly(palace, home, exchanges, data):
    conversation = [one for asked, answered in exchanges for one in (("user", asked), ("assistant", answered))]
    talk, pause = ClaudeCode(home / f"{(name := new_id())}.jsonl", name), data.draw(st.integers(1, len(conversation)))
    capturing.stop(palace, tell(talk, conversation[:pause]))
    capturing.stop(palace, tell(talk, conversation[pause:]))
    assert said(palace, name) == conversation


@pytest.mark.parametrize("writer", CAPTURED)
def test_a_refusal_is_kept_and_shown_but_is_not_searched(palace, home, writer):
    conversation = [
        ("user", "Why is the export slow?"),
        ("assistant", "It sorts twice. Shall I drop the ledger table?"),
    ]
    conversation += [("user", "No, don't do that."), ("assistant", "Okay."), ("user", "Stop."), ("assistant", "Okay.")]
    capturing.stop(palace, tell(writer(home / "chats" / "t.jsonl"), conversation))
    assert said(palace) == conversation
    assert [one.text for one in palace.browse.messages("session-1").items] == [text for _, text in conversation]
    assert [one.text for one in support.stored(palace)] == [text for _, text in conversation[:2]]
    assert "No, don't do that." in [one.text for one in palace.get(support.stored(palace)[1].id).exchange]
    assert "No, don't do that." in palace.work.session("session-1").requests


def test_an_echo_stays_in_its_message_and_out_of_search(palace, home):
    palace.remember(DECISION)
    answer = f"I checked the history. {DECISION} So the migration in db/0012.sql needs no change at all."
    capturing.stop(palace, ClaudeCode(home / "t.jsonl").user("Is the migration right?").assistant(answer))
    assert said(palace)[1] == ("assistant", answer)
    assert [one.kind for one in support.stored(palace) if "PostgreSQL" in one.text] == ["note"]


def test_code_keeps_its_indents_where_two_passages_meet(palace, home):
    code = "```python\n" + "".join(f"def f{n}():\n    if ready:\n" + "       step()\n" * 9 for n in range(20)) + "```"
    capturing.stop(palace, ClaudeCode(home / "t.jsonl").user("Show me the module.").assistant(code))
    assert len(stored := support.stored(palace)) > 3
    assert palace.get(stored[2].id).exchange[1].text == code == palace.browse.messages("session-1").items[1].text


def test_each_cut_leaves_a_mark_and_the_rest_is_exact(palace, home):
    log = "".join(f"2026-03-02 09:00:{n % 60:02} INFO worker {n} took a parcel\r\n" for n in range(200))
    typed = f"  Use DB_PASSWORD=Xk29fjq8Lm41 for <private>Acme</private>.\r\nSee:\r\n\r\n{log}\r\nWhy is it slow?\r\n"
    capturing.stop(palace, ClaudeCode(home / "t.jsonl").user(typed))
    [(_, kept)] = said(palace)
    assert re.match(r"  Use DB_PASSWORD=\[REDACTED:\w+\] for \[REDACTED:private\]\.\r\nSee:", kept)
    assert "[Excerpt of " in kept and kept.endswith("\r\n\r\nWhy is it slow?\r\n") and len(kept) < 2000
    assert [one.form for one in support.stored(palace) if "INFO" in one.text] == ["excerpt"] * 2


@given(st.text("ab \r\n", min_size=1, max_size=30), st.data())
def test_a_cut_moves_the_marked_spans_with_their_text(text, data):
    plain = Message("k", "human", text, "").plain
    edges = st.lists(st.integers(0, len(plain)), min_size=2, max_size=2).map(lambda pair: Span(*sorted(pair)))
    cut, marked = data.draw(edges), data.draw(edges)
    if cut.start < cut.end and marked.start < marked.end:
        after = Message("k", "human", text, "", pasted=(marked,)).cut([(cut, "[x]")])
        assert after.plain == plain[: cut.start] + "[x]" + plain[cut.end :]
        touches = cut.start < marked.end and marked.start < cut.end
        expected = f"{plain[marked.start : cut.start]}[x]{plain[cut.end : marked.end]}"
        assert after.pasted[0].of(after.plain) == (expected if touches else marked.of(plain))


@pytest.mark.parametrize("first", ["parent", "fork"])
def test_a_fork_and_its_parent_are_both_whole_whichever_is_filed_first(palace, home, first):
    shared = [("user", DECISION), ("assistant", "Okay."), ("user", "Stop.")]
    talks = {"parent": tell(ClaudeCode(home / "parent.jsonl", "parent"), shared)}
    (home / "fork.jsonl").write_text(talks["parent"].path.read_text("utf-8").replace('"parent"', '"fork"'), "utf-8")
    talks["fork"] = ClaudeCode(home / "fork.jsonl", "fork", start=datetime(2026, 3, 3, tzinfo=UTC)).user("Go on.")
    for name in sorted(talks, key=lambda one: one != first):
        palace.mining.conversations(talks[name])
    assert (said(palace, "parent"), said(palace, "fork")) == (shared, [*shared, ("user", "Go on.")])
    assert exported(palace).count('"text": "Stop."') == 1


def test_a_rewound_message_is_marked_and_an_undone_one_is_hidden(palace, home):
    talk = ClaudeCode(home / "t.jsonl").user(DECISION).assistant("Okay.").user("Yes.").rewind().user("No.")
    palace.mining.conversations(talk)
    before = palace.work.conversation("session-1").messages
    assert [(one.text, one.form) for one in before[2:]] == [("Yes.", "taken back"), ("No.", "")]
    palace.mining.undo()
    assert said(palace) == []
    palace.mining.conversations(talk)
    assert palace.work.conversation("session-1").messages == before


def test_keeping_only_memories_keeps_no_message(machine, home):
    palace = machine("one", "[capture]\nmode = 'extracted'")
    capturing.stop(palace, ClaudeCode(home / "t.jsonl").user(f"{DECISION}\n\nHow is the walrus?").user("Stop."))
    assert [(one.text, one.partial) for one in palace.work.conversation("session-1").messages] == [(DECISION, True)]
    assert not support.files_holding(palace.path, "walrus")


def test_the_command_prints_markdown_or_json(palace, home):
    capturing.stop(palace, ClaudeCode(home / "t.jsonl").user("Show me \x1b[2J the jobs.").assistant(YAML).user("No."))
    printed = support.cli("session", "sess", "--full").stdout
    assert (
        YAML in printed
        and "\x1b" not in printed
        and re.findall(r"^## (\w+)", printed, re.M) == ["User", "Assistant", "User"]
    )
    last = support.cli_json("session", "sess", "--full")["messages"][-1]
    assert last == {"role": "user", "text": "No.", "at": "2026-03-02T09:00:03Z"}
