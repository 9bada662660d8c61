import gzip
import sqlite3
from contextlib import closing
from itertools import permutations

import pytest

from mempalace_mcp.store import events
from tests import support
from tests.commands import command, command_json
from tests.databases import counting_steps
from tests.support import stored, texts
from tests.transcripts import ClaudeCode

OLD, NEW = "API listens on port 8080", "Moved the API to port 9090"


def test_the_latest_value_leads_each_time_and_names_what_it_replaced(server):
    one = server()
    old = one.add(OLD)["drawer_id"]
    for text, replaced in ((NEW, "8080"), (OLD, "9090")):
        saved = one.add(text)
        assert (saved["conflicts"][0]["newer"], saved["conflicts"][0]["older_value"]) == (saved["drawer_id"], replaced)
        for query in ("which port is the API on?", "8080", "9090"):
            [hit] = one.call("search", query=query)["results"]
            assert hit["text"] == text and f"replaces API port {replaced}" in hit["conflict"]
    [conflict] = one.call("memory_conflicts")["conflicts"]
    assert conflict.items() >= {"newer": old, "term": "API port", "newer_value": "8080", "settled": False}.items()
    assert one.call("trust_stats")["conflicts_pending"] == 1


def test_settling_makes_both_answer_and_supersedes_neither(palace):
    palace.remember(OLD)
    [conflict] = palace.remember(NEW).conflicts
    assert OLD not in palace.briefing() and conflict.id in command("conflicts").stdout
    command("conflicts", "settle", conflict.id)
    assert set(texts(palace.recall("API port"))) == {OLD, NEW} and OLD in palace.briefing()
    assert {drawer.trust_status for drawer in stored(palace)} == {"current"}
    assert command_json("conflicts")["conflicts"] == []
    assert command_json("conflicts", "--include-settled")["conflicts"][0]["settled"]
    assert "no conflict" in command("conflicts", "settle", "c_nothing", code=1).stderr


def test_a_drawer_that_says_more_stays_with_the_outdated_value_pointed_out(palace):
    palace.remember(f"{OLD}. Its logs go to the central bucket.")
    palace.remember(NEW)
    hit = palace.recall("where do logs go").results[0]
    assert "central bucket" in hit.text and "8080 is outdated: now 9090" in hit.conflict
    assert "8080 is now 9090" in palace.briefing()


def test_the_order_of_arrival_does_not_matter_and_deleting_the_newest_goes_back_one(palace):
    notes = [(f"The pool size is {n}.", f"2025-0{n}-01") for n in (1, 2, 3)]
    for wing, order in enumerate(permutations(notes)):
        for text, date in order:
            palace.remember(text, wing=str(wing), recorded_at=date)
        [hit] = palace.recall("pool size", wing=str(wing)).results
        assert hit.text == "The pool size is 3."
        assert texts(palace.recall("pool size", wing=str(wing), before="2025-01-15")) == ["The pool size is 1."]
        palace.delete(hit.id)
        assert texts(palace.recall("pool size", wing=str(wing))) == ["The pool size is 2."]


def test_notes_conflict_within_a_room_and_extracted_memories_across_the_wing(palace, home):
    palace.remember(OLD, room="a", recorded_at="2025-01-01")
    assert not palace.remember("API listens on port 7070", room="b", recorded_at="2025-01-02").conflicts
    assert not palace.remember("API listens on port 6060", room="a", wing="other").conflicts
    palace.mining.conversations(ClaudeCode(home / "t.jsonl").user(NEW))
    assert {conflict.older_value for conflict in palace.trust.conflicts()} == {"8080", "7070"}
    assert texts(palace.recall("API port", wing="project")) == [NEW]


def test_an_assistant_never_hides_what_a_person_said(palace, home):
    said = "We decided that the billing gateway API listens on port 8080."
    transcript = (
        ClaudeCode(home / "t.jsonl").user(said).assistant("We decided to move the billing gateway API to port 9090.")
    )
    palace.mining.conversations(transcript)
    hits = {hit.origin: hit for hit in palace.recall("billing gateway port").results}
    assert "disputed" in hits["human"].conflict and said in palace.briefing()


def test_a_write_does_no_more_work_in_a_large_room(palace):
    with palace.store.read() as db:
        pass  # The store lends an idle connection again, so the saves below run on this one.

    def steps_to_save(text):
        with counting_steps(db) as steps:
            palace.remember(text)
        return len(steps)

    def fill(numbers):
        for n in numbers:
            palace.remember(f"The pool size is {n}." if n % 2 else f"Shard s{n} has {n} replicas.")

    fill(range(100))
    small = min(steps_to_save(f"The pool size is {n}.") for n in (5000, 5001, 5002))
    fill(range(100, 500))
    assert 0 < min(steps_to_save(f"The pool size is {n}.") for n in (6000, 6001, 6002)) < small * 1.5


def test_real_transcripts_raise_none(palace, shared):
    palace.mining.conversations(shared / "data/transcripts", wing="all")
    assert palace.status().total_drawers > 500 and palace.trust.conflicts() == []


@pytest.mark.pure
def test_a_settlement_whose_id_was_made_from_other_stems_still_counts(palace):
    palace.remember("The worker process limit is 4.")
    [conflict] = palace.remember("The worker process limit is 8.").conflicts
    with palace.store.write() as db:
        actor = events.Actor("operator", "2026-01-01T00:00:00.000000Z")
        events.append(db, actor, "settle", conflict.older, other=conflict.newer, value="c_0123456789")
    assert palace.get(conflict.older).conflict is None


def test_an_upgrade_reads_the_claims_of_every_memory_again(folder, palace):
    (folder / "palace.db").write_bytes(gzip.decompress((support.ROOT / "tests/format1/palace.db.gz").read_bytes()))
    said = {
        3: "Coverage is 81%.",
        4: "Coverage is 83%.",
        5: "We run no more than 4 workers.",
        6: "The worker limit is 8.",
    }
    with closing(sqlite3.connect(folder / "palace.db")) as db, db:
        db.executemany("UPDATE texts SET text = ?2 WHERE drawer = ?1", said.items())
    palace.worker.finish_upgrade()
    with palace.store.read() as db:
        assert [row["shown"] for row in db.execute("SELECT shown FROM claims WHERE drawer < 7 ORDER BY drawer")] == [
            "4",
            "8",
        ]
