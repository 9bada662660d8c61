"""Each change is taken back, and a search shows that it was."""

import random
from contextlib import suppress

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.memory import trust
from mempalace_mcp.store.events import Actor
from tests import support
from tests.commands import command
from tests.repositories import CLIENT, Repository, note

pytestmark = pytest.mark.pure

OLD, NEW, THIRD = (f"The API listens on port {port}." for port in (8080, 9090, 7070))


def answers(palace, query="API port"):
    return sorted(support.texts(palace.recall(query, counted=False)))


def corrected(palace):
    old = palace.remember(OLD).drawer_id
    return old, palace.remember(NEW, supersedes=old).drawer_id


def test_restoring_takes_the_correction_back(palace):
    old, new = corrected(palace)
    assert NEW in command("restore", old, "--dry-run").stdout and answers(palace) == [NEW]
    assert f"hides {new}" in command("restore", old).stdout and answers(palace) == [OLD]
    assert palace.trust.restore([new])[0].hid == (old,) and answers(palace) == [NEW]
    third = palace.remember(THIRD, supersedes=new).drawer_id
    assert palace.trust.restore([old])[0].hid == (third,) and answers(palace) == [OLD]
    command("restore", third, "--keep-both")
    assert answers(palace) == [THIRD, OLD] and palace.trust.conflicts() == []


def test_a_restored_drawer_that_is_still_outdated_says_so(palace):
    palace.delete(old := palace.remember(OLD).drawer_id)
    palace.remember(NEW)
    assert "still overrules it" in command("restore", old).stdout and answers(palace) == [NEW]


def test_what_the_judge_superseded_comes_back_beside_the_newer(palace):
    said = ["Orders are exported nightly.", "Orders are kept in SQLite."]
    older, newer = (palace.remember(text).drawer_id for text in said)
    with palace.store.write() as db:
        trust.record(db, Actor("judge", "2026-01-01T00:00:00.000000Z"), "supersede", older, other=newer)
    palace.trust.restore([older])
    assert answers(palace, "orders") == said


def test_archiving_a_correction_brings_back_what_it_corrected(palace):
    old, new = corrected(palace)
    assert palace.trust.archive(new, dry_run=True).brought_back == (old,) and answers(palace) == [NEW]
    palace.trust.archive(new)
    assert palace.trust.archive(new).success and answers(palace) == [OLD]
    assert palace.trust.restore([new])[0].hid == (old,) and answers(palace) == [NEW]
    palace.trust.archive(new, hide_both=True)
    assert answers(palace) == []
    palace.trust.undo(new)
    palace.trust.restore([old])
    palace.trust.archive(old)
    assert answers(palace) == [], "a correction that was taken back stays hidden"


def test_a_second_correction_is_refused_and_a_repeat_is_harmless(palace):
    old, new = corrected(palace)
    history = palace.get(old).history
    with pytest.raises(InvalidInput, match=f"already superseded.*{new}"):
        palace.remember(THIRD, supersedes=old)
    assert palace.remember(NEW, supersedes=old).drawer_id == new and palace.get(old).history == history
    assert [drawer.text for drawer in support.stored(palace)] == [OLD, NEW]


def test_a_settled_conflict_is_reopened_alone(palace):
    said = [f"The API listens on port {port}. The cache timeout is {port // 1000} seconds." for port in (8080, 9090)]
    for text in said:
        palace.remember(text)
    first, second = (palace.trust.settle(one.id).id for one in palace.trust.conflicts())
    assert answers(palace) == said
    assert "Reopened" in command("conflicts", "reopen", first).stdout
    assert [one.id for one in palace.trust.conflicts()] == [first]
    palace.trust.reopen(second)
    assert answers(palace) == said[1:]
    palace.trust.settle(first)
    assert [one.id for one in palace.trust.conflicts()] == [second]
    assert "no conflict" in command("conflicts", "reopen", "c_none", code=1).stderr


def test_winning_names_every_loser_first_and_is_undone_whole(palace):
    ids = [palace.remember(text).drawer_id for text in (OLD, THIRD, NEW)]
    palace.trust.challenge(ids[0], "It moved.", by="ana")
    assert palace.trust.contested()[0].rivals == (ids[2], ids[1])
    assert palace.trust.resolve(ids[0], ids[0], dry_run=True).loser == ids[2] and answers(palace) == [NEW]
    palace.trust.resolve(ids[0], ids[0])
    assert answers(palace) == [OLD]
    assert f"{ids[2]} is visible again" in command("revert", ids[2]).stdout and answers(palace) == [NEW]
    assert [(one.by, one.note) for one in palace.trust.challenges(ids[0])] == [("ana", "It moved.")]
    assert palace.get(ids[0]).confidence == 0.7


def test_an_undo_is_refused_once_the_drawer_has_changed_again(palace):
    drawer = palace.remember(OLD).drawer_id
    with pytest.raises(InvalidInput, match="nothing to undo"):
        palace.trust.undo(drawer)
    palace.trust.archive(drawer)
    at = palace.trust.last_change(drawer).at
    assert palace.trust.undo(drawer, at=at).brought_back == (drawer,)
    with pytest.raises(InvalidInput, match="changed since"):
        palace.trust.undo(drawer, at=at)
    assert answers(palace) == [OLD]


def standings(palace):
    rows = [(d.trust_status, d.confidence, d.importance, d.superseded_by, d.archived) for d in support.stored(palace)]
    return rows, palace.trust.conflicts(), palace.trust.contested(), answers(palace)


def test_undo_gives_the_state_before_any_change_and_again_the_state_after(palace):
    rng, review = random.Random(1), palace.trust
    ids = [*corrected(palace), *(palace.remember(text).drawer_id for text in (THIRD, "The API is public."))]
    changes = [
        review.verify,
        review.challenge,
        review.archive,
        palace.delete,
        lambda one: review.restore([one]),
        lambda one: review.restore([one], keep_both=True),
        lambda one: review.resolve(one, rng.choice(ids)),
        lambda one: palace.rate(one, importance=rng.randrange(1, 500)),
    ]
    made = 0
    while made < 30:
        before, drawer = standings(palace), rng.choice(ids)
        with suppress(InvalidInput):
            rng.choice(changes)(drawer)
        if (after := standings(palace)) != before:
            made += 1
            review.undo(drawer)
            assert standings(palace) == before
            review.undo(drawer)
            assert standings(palace) == after


def test_a_correction_keeps_the_importance_and_the_code_of_another_wing(palace, home):
    code = Repository(home / "billing").begin({"client.py": CLIENT})
    with Palace(project=code.top) as there:
        old = note(there, "`send_invoice` in client.py retries.", wing="ana", room="tips", importance=300)
    new = note(palace, "`send_invoice` in client.py retries with a pause.", supersedes=old)
    code.edit("client.py", "def send_invoice", "def post_bill")
    found = palace.get(new)
    assert (found.wing, found.room, found.importance) == ("ana", "tips", 300) and "send_invoice" in found.stale
    palace.trust.verify(new)
    assert palace.recall("send_invoice").results[0].stale is None
    palace.trust.undo(new)
    assert palace.recall("send_invoice").results[0].stale == found.stale
    assert palace.trust.undo(old).hid == (new,) and [hit.id for hit in palace.recall("send_invoice").results] == [old]


def test_an_undo_cancels_its_own_event_although_another_has_the_same_kind_and_time(palace):
    drawer, at = palace.remember(OLD).drawer_id, "2026-01-01T00:00:00.000000Z"
    with palace.store.write() as db:
        for name in ("ana", "ben"):
            trust.record(db, Actor(name, at), "challenge", drawer)
        trust.cancel(db, Actor(None, at), trust.in_force(db, drawer)[-2])
    assert [one.by for one in palace.trust.challenges(drawer)] == ["ben"]


def test_an_undo_as_release_1_1_stored_it_applies_and_can_be_undone(palace):
    drawer, at = palace.remember(OLD).drawer_id, "2026-01-01T00:00:00.000000Z"
    with palace.store.write() as db:
        trust.record(db, Actor(None, at), "archive", drawer)
        later = Actor(None, "2026-01-02T00:00:00.000000Z")
        assert not trust.record(db, later, "undo", drawer, value=f"archive {at}", note="of archive").archived
        trust.record(db, later, "restore", drawer, note="by the undo")
    assert palace.trust.undo(drawer).hid == (drawer,) and answers(palace) == []


def test_an_undo_holds_on_another_machine(machine, remote):
    here, there = machine("here"), machine("there")
    here.trust.archive(drawer := here.remember(OLD).drawer_id)
    here.trust.undo(drawer)
    for palace in (here, there):
        palace.sync.init(remote)
        palace.sync.run()
    assert answers(there) == [OLD]


DAYS = [f"Deploys happen on {day}." for day in ("Mondays", "Tuesdays", "Fridays", "Sundays")]


@pytest.fixture
def forked(machine, remote):
    """Two machines that have corrected one note differently, one of them twice, and the way to sync them."""
    pair = machine("here"), machine("there")

    def sync():
        for palace in (*pair, pair[0]):
            palace.sync.run()

    old = pair[0].remember(DAYS[0]).drawer_id
    for palace in pair:
        palace.sync.init(remote)
    sync()
    pair[0].remember(DAYS[1], supersedes=pair[0].remember(DAYS[3], supersedes=old).drawer_id)
    pair[1].remember(DAYS[2], supersedes=old)
    sync()
    return pair, sync, old


@pytest.mark.parametrize(
    ("decide", "standing"),
    [
        (lambda palace, case, _: palace.trust.resolve(case.newer, case.older), [DAYS[1]]),
        (lambda palace, case, _: palace.trust.resolve(case.newer, case.newer), [DAYS[2]]),
        (lambda palace, case, _: palace.trust.settle(case.id), DAYS[1:3]),
        (lambda palace, case, _: palace.delete(case.older), [DAYS[2]]),
        (lambda palace, case, _: palace.trust.archive(case.newer), [DAYS[1]]),
        (lambda palace, case, _: palace.trust.undo(case.newer), [DAYS[1]]),
        (lambda palace, _, old: palace.trust.restore([old]), [DAYS[0]]),
    ],
)
def test_two_machines_corrections_conflict_on_both_until_one_decides(forked, decide, standing):
    pair, sync, old = forked
    [case] = pair[0].trust.conflicts()
    for palace in pair:
        hits = {hit.id: hit.conflict for hit in palace.recall("deploys").results}
        assert palace.trust.conflicts() == [case] and case.newer in hits[case.older] and case.older in hits[case.newer]
        assert palace.briefing().count("⚠") == 2
    decide(pair[1], case, old)
    sync()
    for palace in pair:
        assert answers(palace, "deploys") == sorted(standing) and palace.trust.conflicts() == []


def test_two_machines_corrections_of_a_number_are_one_conflict_and_equal_ones_none(machine, remote):
    pair = machine("here"), machine("there")
    for palace, port in zip(pair, (NEW, THIRD), strict=True):
        palace.remember(port, supersedes=palace.remember(OLD).drawer_id)
        palace.remember(DAYS[1], supersedes=palace.remember(DAYS[0]).drawer_id)
        palace.sync.init(remote)
        palace.sync.run()
    assert [(one.older_value, one.newer_value) for one in pair[1].trust.conflicts()] == [("9090", "7070")]


@pytest.mark.parametrize("take_back", [lambda trust, one: trust.undo(one), lambda trust, one: trust.restore([one])])
def test_a_correction_of_two_notes_stands_until_both_are_back(palace, take_back):
    first, second = (palace.remember(text).drawer_id for text in DAYS[:2])
    for one in (first, second):
        palace.remember(DAYS[2], supersedes=one)
    take_back(palace.trust, second)
    assert answers(palace, "deploys") == sorted(DAYS[1:3])
    take_back(palace.trust, first)
    assert answers(palace, "deploys") == DAYS[:2]


@pytest.mark.parametrize(
    "take_back",
    [
        lambda trust, old, _: trust.undo(old),
        lambda trust, _, new: trust.undo(new),
        lambda trust, old, _: trust.restore([old]),
        lambda trust, _, new: trust.archive(new),
    ],
)
def test_a_challenged_note_is_contested_again_when_its_correction_is_taken_back(palace, take_back):
    palace.trust.challenge(old := palace.remember(OLD).drawer_id, "It moved.")
    take_back(palace.trust, old, palace.remember(NEW, supersedes=old).drawer_id)
    assert [(one.drawer_id, one.why) for one in palace.trust.contested()] == [(old, "It moved.")]
    assert answers(palace) == [OLD]


def test_a_contest_that_was_lost_is_not_reopened_by_a_restore(palace):
    loser, winner = (palace.remember(text).drawer_id for text in DAYS[:2])
    palace.trust.challenge(loser)
    palace.trust.resolve(loser, winner)
    assert palace.trust.restore([loser])[0].trust_status == "current"


def test_a_second_revert_makes_the_correction_again(palace):
    _, new = corrected(palace)
    for expected in (OLD, NEW, OLD):
        palace.trust.undo(new)
        assert answers(palace) == [expected]
