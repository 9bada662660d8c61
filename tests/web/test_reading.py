"""Sessions and drawers read as the conversation that they were."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mempalace_mcp.text import stitching
from mempalace_mcp.web import markdown, preview
from tests.transcripts import ClaudeCode
from tests.web.answers import ANSWER, CODE, HOSTILE, ROWS
from tests.web.visitor import drawer_saying, shown

pytestmark = pytest.mark.pure

QUESTION = "Why does the nightly export stall on large tables?"
MARKS = [
    "`",
    "```py\n",
    "\n",
    "\n\n",
    "|",
    "|-|-|\n",
    "*",
    "_",
    "[",
    "](",
    ")",
    "<",
    ">",
    "- ",
    "# ",
    "!",
    "&lt;",
    "\\",
]
OUR_TAGS = r"p|br|hr|h[3-6]|[uo]l|li|blockquote|strong|em|s|code|pre|div|span|a|table|thead|tbody|t[rhd]"


def test_a_message_is_whole_again_with_its_time(palace, home):
    palace.mining.conversations(ClaudeCode(home / "t.jsonl").user(QUESTION).assistant(ANSWER).path)
    asked, answer = palace.browse.messages("session-1").items
    assert (asked.text, answer.text, answer.at) == (QUESTION, ANSWER, "2026-03-02T09:00:02Z")
    openings = {passage.opening.partition("\n")[0] for passage in answer.passages}
    assert openings == {"", "```python", "| Table | Rows |"}


def test_a_closing_fence_that_was_not_kept_is_put_back():
    pieces = [stitching.Piece(0, "```go\nreturn nil"), stitching.Piece(22, "That is all of it.")]
    assert stitching.stitch(pieces)[1] == ("\n```\n\n", "")


def test_hostile_markdown_is_all_shown_and_none_of_it_is_live():
    page = markdown.render(HOSTILE)
    assert re.findall(r'<a href="(.*?)"', page) == ["https://example.com/x.png"]
    assert all(re.fullmatch(OUR_TAGS, tag) for tag in re.findall(r"</?(\w+)", page))
    assert shown(page).count("unseen") == HOSTILE.count("unseen") and "&#x202e;" in shown(page)


@given(st.lists(st.sampled_from([*MARKS, "word", " ", "\x1b", "\u202e"]), max_size=40).map("".join), st.integers(0, 60))
def test_any_markdown_keeps_its_words_and_makes_only_our_tags(text, start):
    for brief in (preview.render(text, "word"), preview.line(text)):
        assert set(re.findall(r"</?(\w+)", brief)) <= {"b", "code", "samp", "mark"}
        assert not set(brief) & set("\x1b\u202e")
    page = markdown.render(text, (start, start + 5))
    assert all(re.fullmatch(OUR_TAGS, tag) for tag in re.findall(r"</?(\w+)", page))
    assert shown(page).count("word") == text.count("word") and not set(page) & set("\x1b\u202e")


@pytest.mark.parametrize(
    "text", ["|a" * 300 + "\n" + "|-" * 300 + "\n" + "a\n" * 300, "**a** " * 10_000, "- " * 10 + "deep"]
)
def test_markdown_that_would_be_slow_or_lose_text_is_shown_as_it_is(text):
    assert markdown.render(text) == f'<p class="text">{text}</p>'


def test_a_corrected_or_archived_part_is_shown_with_a_link(palace, home, visit):
    palace.mining.conversations(ClaudeCode(home / "t.jsonl").user(QUESTION).assistant(ANSWER).path)
    asked, opens = drawer_saying(palace, "nightly export"), drawer_saying(palace, "```python")
    palace.trust.archive(asked)
    correction = palace.remember("The exporter takes a lock for each table.", supersedes=opens).drawer_id
    page = visit(palace).get("/session?id=session-1").text
    assert "nightly export" in shown(page) and "class Exporter" in shown(page)
    assert "was archived" in page and "was superseded" in page
    assert all(f'href="/drawers/{one}' in page for one in (asked, opens, correction))
    assert CODE[-200:] in shown(re.search("<pre.*</pre>", page, re.DOTALL)[0]) and page.count("<tr") == ROWS + 1


def test_a_turn_said_in_two_sessions_opens_in_the_one_that_you_came_from(palace, home, visit):
    for name in ("first", "second"):
        talk = ClaudeCode(home / f"{name}.jsonl", name).user(QUESTION).assistant(f"The {name} export waits for a lock.")
        palace.mining.conversations(talk.path)
    site, drawer = visit(palace), drawer_saying(palace, "nightly export")
    for name, other in (("first", "second"), ("second", "first")):
        link = re.search(f'href="(/drawers/{drawer}.*?)"', site.get(f"/session?id={name}").text)[1]
        page = site.get(html.unescape(link)).text
        assert f"The {name} export waits" in shown(page) and f"The {other} export waits" not in shown(page)
        assert f"/session?id={name}&amp;hit={drawer}" in page and f"/drawers/{drawer}?session={other}" in page


def test_what_a_person_did_not_type_is_marked(palace, home, visit):
    log = "\n".join(f"2026-03-02 09:00:{n % 60:02} ERROR worker_{n}.py:{n} __export__ failed" for n in range(200))
    plan = "# Lock each export table alone\n\nThe exporter will release its lock between tables, so that writers go on."
    talk = ClaudeCode(home / "t.jsonl").user(f"{QUESTION}\n\n```\n{log}\n```")
    talk.record(
        "assistant",
        message={"content": [{"type": "tool_use", "id": "p", "name": "ExitPlanMode", "input": {"plan": plan}}]},
    )
    palace.mining.conversations(talk.path)
    page = visit(palace).get("/session?id=session-1").text
    assert re.findall(r'"badge form">(.*?)<', page) == ["excerpt of a long paste", "plan"]
    assert page.index(f"<p>{QUESTION}") < page.index('class="brought"') < page.index("worker_0.py")


def test_what_was_relayed_or_taken_back_is_marked(palace, home, visit):
    talk = ClaudeCode(home / "t.jsonl").user(QUESTION).assistant("The export waits for a lock on each large table.")
    talk.user("Drop the lock from the exporter altogether.").assistant("The exporter now runs without any lock.")
    talk.rewind()
    talk.user("Release the lock between the tables instead.").assistant("The exporter releases it between tables.")
    talk.user('<channel source="chat" user="ana">The export lock still covers two tables.</channel>', isMeta=True)
    palace.mining.conversations(talk.path)
    turns = visit(palace).get("/session?id=session-1").text.split('<li class="turn')[1:]
    labels = [re.findall(r'"badge form">(.*?)<', turn) for turn in turns]
    assert labels == [[], [], ["taken back"], ["taken back"], [], [], ["relayed, not typed"]]
    assert "Drop the lock" in turns[2] and "still covers two tables" in turns[6]


def test_lists_and_hits_show_no_markdown_but_a_files_text_stays_as_it_is(palace, home, visit):
    palace.remember(
        "## Locks\n\n- **Never** hold `export_lock` [long](https://example.com).\n\n| a | b |\n|-|-|\n| 1 | 2 |"
    )
    (home / "project" / "lock.py").write_text(
        "# Locks are taken for each export.\narea = width * height * 2\n", "utf-8"
    )
    palace.mining.project(home / "project")
    for path in ("/drawers", "/search?q=locks"):
        items = re.findall(r'<a class="text.*?</a>', visit(palace).get(path).text, re.DOTALL)
        assert sorted(shown(one).strip() for one in items) == [
            "# Locks are taken for each export.\narea = width * height * 2",
            "Locks\n• Never hold export_lock long.\na · b\n1 · 2",
        ]
    assert "<b><mark>Locks</mark></b>" in "".join(items)
