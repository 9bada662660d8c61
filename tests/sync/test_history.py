"""A purge replaces the history of the sync repository."""

import subprocess
from pathlib import Path

import pytest

from mempalace_mcp.sync.repository import Repository
from tests import support
from tests.palaces import exported

pytestmark = pytest.mark.pure
SECRET = "The walrus contract is worth a million."


def history(remote):
    return subprocess.check_output(["git", "-C", remote, "log", "--all", "-p"], text=True)


@pytest.fixture
def two(machine, remote):
    (one := machine("one")).remember(SECRET, wing="shop")
    one.remember("Parcels go by freight.", wing="shop")
    one.sync.init(remote), (other := machine("other")).sync.init(remote)
    return one, other


def test_a_write_between_the_pull_and_the_push_is_not_lost(two, remote, monkeypatch):
    (one, other), replace = two, Repository.replace_history
    other.remember("Written in between.", wing="shop")

    def after_the_other(self, message):
        monkeypatch.setattr(Repository, "replace_history", replace)
        other.sync.run()
        return replace(self, message)

    monkeypatch.setattr(Repository, "replace_history", after_the_other)
    assert one.upkeep.purge([support.stored(one)[0].id]).synced
    assert "walrus" not in history(remote) and "Written in between." in history(remote)
    assert not other.sync.run().sent and exported(one) == exported(other)


@pytest.mark.parametrize("sent", ["Invoices go by post.", SECRET], ids=["a new note", "only the purged one again"])
def test_a_push_that_lost_to_a_purge_leaves_none_of_the_text(two, remote, monkeypatch, sent):
    (one, other), push = two, Repository.push
    other.remember(sent, wing="shop")

    def too_late(self, message):
        monkeypatch.setattr(Repository, "push", push)
        self.stage(), support.git(self.folder, "commit", "--quiet", "--message", message)
        one.upkeep.purge([support.stored(one)[0].id])
        # Git stores a push's objects before it finds that the branch has moved.
        packing = ["git", "-C", self.folder, "pack-objects", "--revs", "--stdout"]
        pack = subprocess.check_output(packing, input=b"HEAD\n")
        subprocess.run(["git", "-C", remote, "unpack-objects", "-q"], input=pack, check=True)
        left.append(b"walrus" in support.git_objects(remote))
        return push(self, message)

    left = []
    monkeypatch.setattr(Repository, "push", too_late)
    other.sync.run()
    assert left == [True] and b"walrus" not in support.git_objects(remote)
    assert (sent in history(remote)) == (sent != SECRET)


def test_a_refusal_is_reported_until_the_host_allows_it(two, remote):
    one, other = two
    support.git(remote, "config", "receive.denyNonFastForwards", "true")
    done = one.upkeep.purge([support.stored(one)[0].id])
    assert done.synced and "force push" in done.note and any("force push" in one for one in one.status().problems)
    other.sync.run()
    assert "walrus" not in exported(other) and "walrus" in history(remote)
    support.git(remote, "config", "receive.denyNonFastForwards", "false")
    assert one.sync.run().note is None and one.sync.status().last_error is None and "walrus" not in history(remote)


def test_what_is_out_of_reach_is_named(two, remote, monkeypatch):
    one, _ = two
    support.git(remote, "tag", "snapshot")
    monkeypatch.setattr(Repository, "drop_old_commits", lambda self: False)  # As for any host but a folder.
    Path(one.path, "backups").mkdir()
    Path(one.path, "backups", "lost-000001-20260101T000000Z.db.zst").write_bytes(b"damaged")
    note = one.upkeep.purge([support.stored(one)[0].id]).note
    assert all(word in note for word in ("snapshot", "host", "lost-000001", "transcripts"))


def test_what_an_older_release_purged_leaves_the_history(version, old, machine, remote):
    old(f"one = p.remember({SECRET!r}).drawer_id; p.remember('Kept.'); p.sync.init({remote!r}); p.upkeep.purge([one])")
    assert "walrus" in history(remote)
    machine("new").sync.init(remote)
    assert "walrus" not in history(remote) and "Kept." in history(remote)
