"""A better rule reaches what is stored, although the transcripts are gone."""

import hashlib
import shutil
from datetime import UTC, datetime

import pytest

from mempalace_mcp.derive import calls, cutting, lexicon, versions
from mempalace_mcp.derive.claims import numeric
from mempalace_mcp.ingest.messages import passages as filing
from mempalace_mcp.store import actions
from mempalace_mcp.text import passages
from tests import support
from tests.palaces import exported
from tests.transcripts import DECISION, ClaudeCode
from tests.work_done import upgrade, worked

pytestmark = pytest.mark.pure
FREIGHT = "Parcels of more than thirty kilograms go by freight, as the courier turns them away at the depot."
REFUNDS = "Refunds for the freight orders are paid by bank transfer, since the card processor caps each refund."
PORT = "We decided that the API listens on port 8080 because the proxy expects it."


@pytest.fixture
def history(home):
    talk = worked(home / "talks" / "a.jsonl", "zebra").user(DECISION).assistant(f"{FREIGHT}\n\n{REFUNDS}").user("Stop.")
    talk.assistant("I recommend that we store the export in Parquet. Shall I switch?").user("Yes, do that.").user(PORT)
    talk.plan("# Split the refunds\n\nPartial refunds get a table of their own.\n\n## Steps\n\n1. Add the table.")
    talk.user("From now on, always squash commits.").rewind().user('Read: """\nNever test on Fridays.\n"""')
    later = ClaudeCode(home / "talks" / "b.jsonl", "b", start=datetime(2026, 3, 9, tzinfo=UTC))
    later.user("Which database is it?").assistant(f"{DECISION} That still holds for the ledger in db/ledger.sql.")
    return home / "talks"


def shorter_passages(patch):
    cut = passages.cut
    patch.setattr(passages, "cut", lambda text, within=None, limit=800: cut(text, within, min(limit, 120)))


RULES = {
    "shorter passages": shorter_passages,
    "no filler": lambda patch: patch.setattr(lexicon, "is_filler", lambda text: False),
    "more filler": lambda patch: patch.setattr(lexicon, "is_filler", lambda text: len(text) < 60),
    "other rooms": lambda patch: patch.setattr(cutting.extraction.statements, "by_human", lambda group: ()),
}


def change(patch, rule="shorter passages"):
    RULES[rule](patch)
    patch.setattr(versions, "PASSAGES", versions.PASSAGES + 1)


def derived(palace):
    with palace.store.read() as db:
        said = db.execute("SELECT source_key, position FROM standing ORDER BY 1").fetchall()
    shown = {
        (d.id, d.kind, d.room_name, d.form, d.added_by, d.occurrences) for d in support.stored(palace) if d.visible
    }
    return shown, [tuple(row) for row in said], palace.taxonomy()


def drawer(palace, words):
    return next(one.id for one in support.stored(palace) if words in one.text and one.visible)


@pytest.mark.parametrize("rule", RULES)
def test_a_changed_rule_gives_what_a_fresh_mine_gives_and_old_ids_resolve(machine, history, monkeypatch, rule):
    (old := machine("old")).mining.conversations(history)
    before, handed_out = derived(old), {one.id: one.text for one in support.stored(old)}
    conversation = old.work.conversation("s-a").messages
    with monkeypatch.context() as patch:
        change(patch, rule)
        (fresh := machine("fresh")).mining.conversations(history)
        shutil.rmtree(history)
        upgrade(old)
        assert before != derived(old) == derived(fresh)
        assert {one: (old.get(one).text, old.get(one).trust_status) for one in handed_out} == {
            one: (text, "current") for one, text in handed_out.items()
        }
        assert old.work.conversation("s-a").messages == conversation
    monkeypatch.setattr(versions, "PASSAGES", versions.PASSAGES + 2)
    upgrade(old)
    assert derived(old) == before


def test_what_a_person_decided_stays(machine, history, monkeypatch):
    (palace := machine("one")).mining.conversations(history)
    hidden, pinned = drawer(palace, "thirty kilograms"), drawer(palace, "MongoDB")
    palace.delete(hidden), palace.unasked.pin(pinned), palace.trust.verify(pinned)
    change(monkeypatch), change(monkeypatch, "other rooms")
    upgrade(palace)
    assert not [one for one in support.stored(palace) if one.visible and "freight" in one.text]
    assert (palace.get(pinned).room, palace.get(pinned).confidence) == ("decisions", 0.85)
    assert palace.get(drawer(palace, "port 8080")).room != "decisions"


def test_a_decision_on_an_outdated_id_takes_effect(machine, history, monkeypatch):
    (palace := machine("one")).mining.conversations(history)
    old = drawer(palace, "thirty kilograms")
    change(monkeypatch)
    upgrade(palace)
    assert drawer(palace, "thirty kilograms") != old
    palace.delete(old)
    upgrade(palace)
    assert not [one for one in support.stored(palace) if one.visible and "freight" in one.text]
    palace.trust.restore([old])
    assert support.texts(palace.recall("freight kilograms"))[0] == f"{FREIGHT}\n\n{REFUNDS}"


@pytest.mark.parametrize("purged", ["old", "new"])
def test_a_purge_reaches_the_passages_of_every_version(machine, history, monkeypatch, purged):
    (palace := machine("one")).mining.conversations(history)
    old = drawer(palace, "thirty kilograms")
    change(monkeypatch)
    upgrade(palace)
    palace.upkeep.purge([old if purged == "old" else drawer(palace, "thirty kilograms")])
    upgrade(palace)
    assert not support.files_holding(palace.path, "thirty kilograms")
    assert (REFUNDS in [one.text for one in support.stored(palace) if one.visible]) == (purged == "new")


def test_an_interrupted_job_goes_on_and_no_passage_is_missing_meanwhile(machine, history, monkeypatch):
    (palace := machine("one")).mining.conversations(history)
    change(monkeypatch)
    (fresh := machine("fresh")).mining.conversations(history)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(filing, "renumber", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        upgrade(palace)
    assert drawer(palace, "thirty kilograms") and derived(palace) != derived(fresh)
    upgrade(palace)
    assert derived(palace) == derived(fresh)


def test_machines_agree_after_a_rule_changes_and_a_later_version_is_left_alone(machine, history, remote, monkeypatch):
    (one := machine("one")).mining.conversations(history)
    one.sync.init(remote), (two := machine("two")).sync.init(remote)
    with monkeypatch.context() as patch:
        change(patch)
        upgrade(one), one.sync.run()
    two.sync.run(), upgrade(two)
    assert derived(two) == derived(one) and not two.sync.run().sent
    change(monkeypatch)
    upgrade(two), (three := machine("three")).sync.init(remote), upgrade(three)
    assert exported(one) == exported(two) == exported(three) and not three.sync.run().sent


def test_claims_and_outcomes_are_worked_out_again(machine, history, monkeypatch):
    (palace := machine("one")).mining.conversations(history)
    palace.remember("The API listens on port 9090.")
    assert palace.trust.conflicts()
    monkeypatch.setattr(numeric, "find", lambda text: numeric.Claims())
    monkeypatch.setattr(calls, "stated", lambda status: calls.ATTEMPT)
    monkeypatch.setattr(versions, "TABLES", {name: version + 1 for name, version in versions.TABLES.items()})
    upgrade(palace)
    with palace.store.read() as db:
        assert actions.held(db, None, calls.ATTEMPT) and not actions.held(db, None, calls.FAILURE)
    assert not palace.trust.conflicts()


def test_a_rule_that_gives_other_results_has_another_version(machine, history):
    """If this fails, raise the number in derive/versions.py, and then put the new digest here."""
    (palace := machine("one")).mining.conversations(history)
    with palace.store.read() as db:
        claims = db.execute("SELECT key, value FROM claims ORDER BY 1, 2").fetchall()
        judged = db.execute(
            "SELECT kind, checks, signature FROM actions WHERE status IS NOT NULL ORDER BY n"
        ).fetchall()
    cut = sorted((one.text, one.room_name, one.form) for one in support.stored(palace))
    digests = [hashlib.sha256(repr([*map(tuple, rows)]).encode()).hexdigest()[:8] for rows in (cut, claims, judged)]
    numbers = [versions.PASSAGES, versions.TABLES["claims"], versions.TABLES["calls"]]
    assert list(zip(numbers, digests, strict=True)) == [(1, "58d447a8"), (1, "271aeb94"), (2, "9b3a21a2")]
