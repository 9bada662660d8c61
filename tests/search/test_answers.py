"""What search makes of whole conversations: their structure, and hits that make sense alone."""

from datetime import UTC, datetime

import pytest

from mempalace_mcp.derive.claims import retired
from mempalace_mcp.models import plain
from mempalace_mcp.search import relevance
from mempalace_mcp.server.replies import MAX_REPLY, render
from mempalace_mcp.store import sessions, wings
from mempalace_mcp.text import times
from tests.support import texts
from tests.transcripts import ClaudeCode

ERROR = "psycopg.OperationalError: connection pool exhausted after 30.0 seconds"
TRACE = f'Traceback (most recent call last):\n  File "shop/export.py", line 12, in run\n    pool.get()\n{ERROR}'
CAUSE = "The root cause is that the nightly export opens a cursor for each customer and never closes it."


def session(home, name, day=2):
    return ClaudeCode(home / "talks" / f"{name}.jsonl", name, start=datetime(2026, 3, day, 9, tzinfo=UTC))


def mine(palace, home):
    palace.mining.conversations(home / "talks")
    palace.wait_until_indexed()


def paragraph(subject):
    return " ".join(f"The {subject} in region {n} keeps its own ledger of open invoices." for n in range(10))


@pytest.fixture
def outage(palace, home):
    talk = session(home, "outage").user(f"why this?\n\n```\n{TRACE}\n```")
    for name in ("pool", "settings", "export", "jobs", "cron"):
        talk.assistant(f"Let me read `shop/{name}.py` to see how it gets its connections.").tool("…")
    talk.assistant(CAUSE).tool("…").assistant("I wrapped each cursor in a with block, so the export holds only one.")
    talk.user("Thanks. Now rename the invoice template.").assistant("The template is now called statement.html.")
    mine(palace, home)
    return palace


def test_a_decision_gains_nothing_from_following_the_one_that_is_asked_for(palace, home):
    talk = session(home, "billing")
    talk.user("We decided to use PostgreSQL instead of MongoDB for the invoice service because we need transactions.")
    talk.assistant("Noted, and the ledger columns will hold their times in UTC.")
    talk.user("Invoice totals are sometimes off by one cent. Can you find out why?").assistant(
        "They are summed as floats."
    )
    talk.user("Let's go with Alembic for migrations rather than raw SQL files.").assistant("Alembic it is, from today.")
    mine(palace, home)
    assert "PostgreSQL" in palace.recall("which relational store did we choose for billing?").results[0].text


def test_a_pasted_error_says_so_and_comes_with_its_cause(outage):
    hit = outage.recall(ERROR).results[0]
    assert ERROR in hit.text and hit.form == "pasted" and hit.session == "outage"
    assert "never closes it" in hit.answer and "with block" in hit.answer and "statement.html" not in hit.answer


def test_a_hidden_passage_is_in_no_answer_and_no_exchange(outage):
    outage.delete(outage.recall(CAUSE).results[0].id)
    found = outage.recall(ERROR)
    assert "never closes" not in str(plain(found)) + str(plain(outage.get(found.results[0].id)))


def test_get_gives_the_whole_exchange_and_no_more(outage):
    drawer = outage.get(outage.recall(CAUSE).results[0].id)
    assert [one.origin for one in drawer.exchange] == ["human"] + ["assistant"] * 7
    assert ERROR in drawer.exchange[0].text and "with block" in drawer.exchange[-1].text
    assert outage.get(drawer.id, depth=0).exchange == ()


def test_a_long_exchange_keeps_its_request_and_its_answer_within_one_reply(palace, home):
    talk = session(home, "long").user("Why do the ledgers disagree about refunds?")
    for n in range(40):
        talk.assistant(paragraph(f"office {n}")).tool("…")
    talk.assistant("They disagree because refunds are rounded twice.")
    palace.mining.conversations(home / "talks")
    drawer_id = palace.recall('"office 3"').results[0].id
    brief = palace.get(drawer_id, page=12_000)
    assert "rounded twice" in brief.exchange[-1].text and "office 20" not in str(brief) and "depth=2" in brief.note
    drawer = palace.get(drawer_id, depth=2, page=12_000)
    said = " ".join(one.text for one in drawer.exchange)
    assert "disagree about refunds" in said and "office 3 " in said and "rounded twice" in said
    assert "cut short" in drawer.note and "truncated" not in render(drawer, "") and len(render(drawer, "")) < MAX_REPLY
    assert len(palace.get(drawer_id).exchange) == 42


def test_a_passage_from_mid_answer_carries_its_heading_or_question_and_a_table_its_header(palace, home):
    header = "| Queue | Owner | Retries |\n|---|---|---|"
    rows = "\n".join(f"| queue_{n} | the team that handles shipment class {n} | {n} |" for n in range(60))
    sections = f"## Billing\n\n{paragraph('biller')}\n\n## Delivery queues\n\n{header}\n{rows}"
    session(home, "one").user("Describe the system.").assistant(sections)
    prose = "\n\n".join(paragraph(name) for name in ("bakery", "brewery", "giraffe farm", "foundry"))
    session(home, "two").user("How do our subsidiaries track invoices?").assistant(prose)
    palace.remember(f"{header}\n{rows.replace('queue_', 'topic_')}")
    mine(palace, home)
    assert palace.recall("queue_45").results[0].text.startswith(f"## Delivery queues\n…\n{header}\n| queue_")
    assert palace.recall("topic_45").results[0].text.startswith(f"{header}\n| topic_")
    assert palace.recall("giraffe farm").results[0].question == "How do our subsidiaries track invoices?"


def test_near_copies_give_way_but_notes_that_differ_do_not(palace, home):
    said = (
        "The webhook handler verifies each signature against the signing secret, rejects events that are older than"
        " five minutes, stores the raw payload in the inbox table, and lets a background worker retry delivery with"
        " exponential back-off until the partner acknowledges receipt"
    )
    for day in range(1, 7):
        session(home, f"s{day}", day).user("Explain it.").assistant(f"{said}, as of build {day}.")
    mine(palace, home)
    assert sum(said in text for text in texts(palace.recall("how are webhooks verified and retried?"))) == 1
    notes = [f"Always {what} the staging database before a large import on Friday." for what in ("copy", "lock")]
    for note in (*notes, notes[0].replace("before a", "before any")):
        palace.remember(note)
    found = [text for text in texts(palace.recall("staging database import")) if "Friday" in text]
    assert sorted(text.split()[1] for text in found) == ["copy", "lock"]


def test_a_summary_follows_the_turn_that_it_repeats_and_a_rewound_turn_says_so(palace, home):
    talk = session(home, "s").user("Look at the thumbnails.").assistant("Checking the `thumb_cache` eviction now:")
    talk.summary("We checked how `thumb_cache` eviction works, because thumbnails were evicted too early.")
    talk.user("Send the newsletter by carrier pigeon.").assistant("Fine.")
    mine(palace, home)
    talk.rewind().user("Leave it.").assistant("OK.")
    mine(palace, home)
    found = [hit.form for hit in palace.recall("how thumb_cache eviction works").results if "thumb_cache" in hit.text]
    assert found == [None, "summary"]
    assert palace.recall("carrier pigeon").results[0].form == "taken back"


def test_a_note_ranks_with_the_best_of_a_conversation(outage):
    note = outage.remember("The nightly export must close each cursor, or it exhausts the connection pool.").drawer_id
    assert outage.recall("nightly export cursor connection pool").results[0].id == note


def test_later_work_leads_and_the_older_hit_says_so(palace, home):
    old = "To turn telemetry off, pass the `--no-telemetry` flag to the enable command, because it is on by default."
    new = "I removed the `--no-telemetry` flag. The setup wizard asks about usage reports instead."
    session(home, "old", 1).user("How do I turn telemetry off?").assistant(old)
    session(home, "new", 9).user("Tidy the setup options.").assistant(new)
    mine(palace, home)
    hits = {hit.text: hit for hit in palace.recall("which flag turns telemetry off?").results}
    assert [text for text in hits if text in (old, new)] == [new, old]
    assert hits[new].id in hits[old].conflict and "--no-telemetry" in hits[old].conflict and not hits[new].conflict


@pytest.mark.pure
@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Renamed `load_all()` to `load`.", ("load_all",)),
        ("The `api_key` field has been removed.", ("api_key",)),
        ("Changed flag from `--quiet` to `--silent`.", ("--quiet",)),
        ("Removed `check()` from the loop.", ()),
        ("If we removed `api_key`, the tests would fail.", ()),
        ("`api_key` was not removed.", ()),
    ],
)
def test_names_that_a_text_retires(text, names):
    assert retired.names(text) == names


def test_what_the_palace_lacks_is_named(outage):
    for name in ("deadbeef1234", "MAX_UPLOAD_BYTES"):
        for query in (name, f"connection pool {name}"):
            found = outage.recall(query)
            assert found.weak and f'Nothing in the palace mentions "{name}"' in found.note
    assert '"Kubernetes" or "ingress"' in outage.recall("Kubernetes ingress").note
    found = outage.recall("why was the connection pool exhausted?")
    assert not found.weak and found.note is None


def test_a_word_that_only_a_hidden_drawer_or_another_wing_has_is_lacking(outage):
    gone = outage.remember("Sentry reports our crashes.", wing="other").drawer_id
    assert 'within these filters mentions "Sentry"' in outage.recall("Sentry crashes", wing="project").note
    outage.delete(gone)
    assert '"Sentry"' in outage.recall("Sentry crashes").note


def test_a_prompt_gets_what_is_plainly_about_it_from_other_sessions(outage):
    with outage.store.read() as db:
        wing, own = wings.find(db, "project", None), sessions.find(db, "outage").id

    def recalled(prompt, **options):
        found = relevance.for_prompt(outage.store, outage.worker.rank, prompt, wing, times.now(), **options)
        return [one.match.drawer.text for one in found if one.is_plain]

    prompt = "Make the nightly export open a cursor for each customer"
    assert CAUSE in recalled(prompt)
    assert recalled(prompt, session=own) == recalled("commit and push") == []
    assert recalled("Design a new logo for the landing page") == []
