"""A sync repository whose default branch changes."""

import shutil
import subprocess
from pathlib import Path

import pytest

from mempalace_mcp.errors import SyncError
from tests import support
from tests.palaces import exported

pytestmark = pytest.mark.pure


def tips(remote):
    return subprocess.run(["git", "ls-remote", "--heads", remote], capture_output=True, check=True, text=True).stdout


def replace(remote, default, holding=None, on=None):
    shutil.rmtree(remote)
    support.git(remote, "init", "--bare", "--initial-branch", default)
    if holding:
        (support.repository(seed := Path(remote).with_name("seed")) / holding).write_text("Mine.", "utf-8")
        support.git(seed, "add", ".")
        support.git(seed, "commit", "-m", "Begin")
        support.git(seed, "push", remote, f"HEAD:refs/heads/{on or default}")


def point(remote, branch):
    support.git(remote, "symbolic-ref", "HEAD", f"refs/heads/{branch}")


CHANGES = {
    "renamed": lambda remote: support.git(remote, "branch", "-m", "old", "new/é"),
    "renamed to below its old name": lambda remote: support.git(remote, "branch", "-m", "old", "old/new"),
    "copied": lambda remote: (support.git(remote, "branch", "new", "old"), point(remote, "new")),
    "pointed at nothing": lambda remote: point(remote, "new"),
    "replaced by an empty one": lambda remote: replace(remote, "new"),
    "replaced by one with a readme": lambda remote: replace(remote, "new", "README.md"),
    "replaced by one with a readme elsewhere": lambda remote: replace(remote, "new", "README.md", on="other"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_machines_converge_when_the_default_branch_changes(machine, remote, home, change):
    point(remote, "old")
    (early := machine("early")).remember("Filed before the change.", wing="shop")
    early.sync.init(remote)
    CHANGES[change](remote)
    early.remember("Filed by the early machine.", wing="shop")
    (late := machine("late")).remember("Filed by the late machine.", wing="shop")
    early.sync.run()
    late.sync.init(remote)
    early.sync.run()
    assert early.wings() == {"shop": 3} and exported(early) == exported(late)
    before = tips(remote)
    assert not any(one.sync.run().sent for one in (early, late)) and tips(remote) == before
    support.git(home / "look", "clone", remote, ".")
    assert support.files_holding(home / "look" / "wings", "early machine")


def test_what_only_an_old_branch_holds_is_kept_and_a_purge_reaches_it(machine, remote, home):
    point(remote, "old")
    (gone := machine("gone")).remember("Parcels go by freight.", wing="shop")
    doomed = gone.remember("Roses need pruning.", wing="shop").drawer_id
    gone.sync.init(remote)
    point(remote, "new")
    (palace := machine("one")).sync.init(remote)
    support.git(remote, "branch", "stale", "new")
    palace.upkeep.purge([doomed])
    for branch in ("old", "new", "stale"):
        support.git(look := home / branch, "clone", "--depth=1", "--branch", branch, f"file://{remote}", ".")
        assert support.files_holding(look / "wings", "freight") and not support.files_holding(look / "wings", "Roses")


def test_code_is_never_written_to(machine, remote, home):
    replace(remote, "missing", "main.py", on="code")
    (palace := machine("one")).remember("Parcels go by freight.", wing="shop")
    with pytest.raises(SyncError, match="holds other things"):
        palace.sync.init(remote)
    support.git(remote, "branch", "-D", "code")
    palace.sync.init(remote)
    support.git(home / "seed", "push", remote, "HEAD:refs/heads/code")
    point(remote, "code")
    code = tips(remote).splitlines()[0]
    (other := machine("other")).remember("Roses need pruning.", wing="shop")
    assert other.sync.init(remote).received.drawers == palace.sync.run().received.drawers == 1
    assert code.endswith("/code") and code in tips(remote)
