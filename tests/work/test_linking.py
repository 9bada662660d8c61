"""A commit that the person makes from a session's edits is linked to it, rightly or not at all."""

import subprocess

import pytest

from mempalace_mcp.store import actions, jobs, sessions
from mempalace_mcp.worker.runner import Runner
from tests import capturing, support
from tests.work.shop import Shop

MESSAGE = "Round totals to even\n\nThe ledger would drift by a cent otherwise."
LINKED = {"rounding": [("Round totals to even", "later")]}


@pytest.fixture
def shop(palace):
    return Shop(palace).begin()


def session_row(palace, key="rounding"):
    with palace.store.read() as db:
        return sessions.find(db, key)


def stored(palace, key="rounding"):
    with palace.store.read() as db:
        return actions.of(db, sessions.find(db, key).id, actions.COMMIT)


def test_a_later_commit_is_listed_and_found_without_its_trailers_or_a_new_date(shop, palace):
    shop.session("rounding", 0)
    shop.mine()
    before = session_row(palace).active_at
    shop.commit(f"{MESSAGE}\n\nEntire-Checkpoint: 0a1b2c\nSigned-off-by: Ada <ada@example.com>", 90)
    assert shop.commits() == LINKED
    [hit] = palace.recall("drift by a cent", room="commits").results
    assert (hit.text, hit.session) == (MESSAGE, "rounding")
    assert session_row(palace).active_at == before


def test_a_link_has_one_key_on_every_machine(shop, palace, machine):
    shop.session("rounding", 0)
    shop.commit(MESSAGE, 5)
    shop.mine()
    (other := machine("laptop")).mining.conversations(shop.transcripts)
    assert stored(palace) == stored(other) != []


def test_a_link_travels_without_making_its_session_newer(shop, palace, machine, home):
    shop.session("rounding", 0)
    shop.commit(MESSAGE, 90)
    shop.mine()
    palace.transfer.export(home / "all.jsonl")
    (other := machine("laptop")).transfer.load(home / "all.jsonl")
    assert stored(other) == stored(palace) != []
    assert session_row(other).active_at == session_row(palace).active_at


@pytest.mark.parametrize(
    ("author", "minute", "others"),
    [
        ("Bob <bob@example.com>", 5, 0),
        ("Ada <ada[bot]@example.com>", 5, 0),
        ("Ada <ada@example.com>", -5, 0),
        ("Ada <ada@example.com>", 3 * 24 * 60, 0),
        ("Ada <ada@example.com>", 5, 4),
    ],
    ids=["another person", "a bot", "before the edit", "days later", "mostly other files"],
)
def test_a_doubtful_commit_is_not_linked(shop, author, minute, others):
    shop.commit("Begin again", -500, "--allow-empty")
    shop.session("rounding", 0)
    for number in range(others):
        shop.write(f"other{number}.py", "x = 1\n")
    shop.commit(MESSAGE, minute, author=author)
    shop.mine()
    assert (shop.commits(), shop.filed()) == ({}, [])


def test_an_edit_goes_into_one_commit_and_never_into_a_merge(shop):
    shop.git("switch", "--create", "rounding")
    shop.session("rounding", 0)
    shop.commit(MESSAGE, 5)
    shop.write("totals.py", "by_hand = 1\n").commit("Tidy up by hand", 10)
    shop.git("switch", "main")
    shop.git("merge", "--no-ff", "rounding", minute=12)
    shop.mine()
    assert shop.commits() == LINKED


def test_a_link_is_withdrawn_when_a_later_capture_shows_a_better_one(shop):
    first = shop.session("earlier", -120)
    shop.session("rounding", 0)
    shop.commit(MESSAGE, 5)
    shop.mine(first.path)
    assert list(shop.commits()) == ["earlier"]
    shop.mine()
    assert (shop.commits(), shop.filed()) == (LINKED, [MESSAGE])


def test_a_commit_made_in_silence_gets_its_hash_and_no_second_link(shop, palace):
    talk = shop.session("rounding", 0)
    sha = shop.commit("Round totals to even", 1)
    shop.mine()
    talk.user("Commit it.").run('git commit -q -m "Round totals to even"').assistant("It is committed.")
    shop.mine()
    assert [(one.name, one.detail) for one in stored(palace)] == [(sha, None)]


def test_a_reworded_commit_replaces_its_link(shop):
    shop.session("rounding", 0)
    shop.commit("Work in progress", 5)
    shop.mine()
    shop.commit(MESSAGE, 30, "--amend")
    assert (shop.commits(), shop.filed()) == (LINKED, [MESSAGE])


def test_a_link_is_undone_with_its_session_and_returns_with_it(shop, palace):
    shop.session("rounding", 0)
    run = shop.mine().run
    shop.commit(MESSAGE, 5)
    assert shop.commits() == LINKED
    palace.mining.undo(run)
    shop.commit("Move on", 6, "--allow-empty")
    assert (shop.commits(), stored(palace), shop.filed()) == ({}, [], [])
    shop.mine()
    assert (shop.commits(), shop.filed()) == (LINKED, [MESSAGE])


def test_a_purged_session_keeps_no_message_and_gains_no_link(shop, palace):
    shop.session("rounding", 0).edit("tax.py")
    shop.commit(MESSAGE, 5)
    shop.mine()
    assert shop.filed() == [MESSAGE]
    palace.upkeep.purge(session="rounding")
    sha = shop.write("tax.py", "rate = 1\n").commit("Add a tax rate", 9)
    assert (shop.commits(), shop.filed(), shop.why(sha)) == ({}, [], [])


def test_nothing_is_filed_once_actions_are_off(shop, folder):
    shop.session("rounding", 0)
    shop.mine()
    support.configure(folder, "[worker]\nenabled = false\n[capture]\nactions = false")
    shop.commit(MESSAGE, 5)
    shop.mine()
    assert (shop.commits(), shop.filed()) == ({}, [])


def test_a_start_links_in_the_background_and_then_nothing_runs_git(shop, palace, monkeypatch):
    capturing.stop(palace, shop.session("rounding", 0))
    shop.commit(MESSAGE, 5)
    repository = {path: path.stat().st_mtime_ns for path in (shop.top / ".git").rglob("*")}
    capturing.stop(palace, fresh := shop.talk("next", 60), event="start")
    runner = Runner(palace.store, palace.settings)
    support.eventually(lambda: not runner.step(jobs.CITING) and stored(palace))
    capturing.stop(palace, fresh, event="start")
    with palace.store.read() as db:
        assert jobs.of_kind(db, "link", None) == []
    assert shop.commits() == LINKED
    assert repository == {path: path.stat().st_mtime_ns for path in (shop.top / ".git").rglob("*")}
    monkeypatch.setattr(subprocess, "run", None)
    assert shop.commits() == LINKED


def test_a_teammates_session_gets_none_of_my_commits(shop, palace):
    Shop(palace, "/machine/of/bob/shop").talk("bobs", 0).user("Rename the totals.").edit("totals.py").assistant("Done.")
    palace.mining.conversations(shop.transcripts, wing=palace.remember("A note.").wing)
    sha = shop.write("totals.py", "mine = 1\n").commit(MESSAGE, 5)
    assert shop.why("totals.py") == ["bobs"]
    assert (shop.commits(), shop.why(sha)) == ({}, [])


def test_a_name_that_is_on_no_commit_rules_none_out(shop, palace):
    shop.session("rounding", 0)
    shop.commit(MESSAGE, 5)
    shop.git("reflog", "expire", "--expire=all", "--all")
    shop.git("config", "user.name", "A new laptop")
    shop.git("config", "user.email", "root@localhost")
    shop.mine()
    assert shop.commits() == LINKED
