"""Restoring a palace that was lost, and what a restore keeps besides drawers."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from mempalace_mcp.erase import traces
from mempalace_mcp.errors import StorageError
from mempalace_mcp.store import backups, embeddings
from mempalace_mcp.worker.runner import Runner
from tests import support
from tests.exports import tree
from tests.palaces import exported

pytestmark = pytest.mark.pure
GOOD, CHANGED, WRONG = "Parcels go by freight.", "Parcels go by rail.", "This folder was mined by mistake."


def texts(palace):
    return sorted(drawer.text for drawer in support.stored(palace) if drawer.visible)


def lose(palace, how=os.unlink):
    palace.close()
    how(palace.store.path)


def garble(path, table):
    with closing(sqlite3.connect(path)) as db:
        [page] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
    with open(path, "r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


@pytest.fixture
def one(machine):
    return machine("one", "[backup]\nevery_hours = 0")


@pytest.mark.parametrize("how", [os.unlink, lambda path: os.truncate(path, 0)], ids=["deleted", "emptied"])
def test_a_lost_database_is_reported_until_it_is_restored(one, how):
    one.remember("Of the first database.", wing="shop")
    doomed = one.remember("Purged after the loss.", wing="shop").drawer_id
    one.upkeep.repair()
    lose(one, how)
    assert "repair --restore" in backups.problems(one.store)[0]
    one.remember("Of the second database.", wing="shop")
    for _ in range(3):
        one.upkeep.repair()
    lose(one, how)
    one.remember("Of the third database.", wing="shop")
    assert one.remember("Purged after the loss.", wing="shop").drawer_id == doomed
    with one.store.write() as db:
        traces.purge(db, one._context.actor(None), doomed, "Purged after the loss.")

    assert "lost-" in one.upkeep.repair(restore=True).restored.backup
    assert texts(one) == [f"Of the {nth} database." for nth in ("first", "second", "third")]
    assert backups.problems(one.store) == [] and not support.files_holding(one.store.folder, "Purged after")


@pytest.mark.parametrize("size", [None, 0, 50, 4096 * 3 + 1000, 4096 * 40 + 1000, -1000])
def test_a_restore_may_be_the_first_command_after_the_file_was_cut(one, size):
    one.remember(GOOD, wing="shop")
    one.upkeep.repair()
    before = exported(one)
    lose(one, os.unlink if size is None else lambda path: os.truncate(path, size % os.path.getsize(path)))
    one.upkeep.repair(restore=True)
    assert exported(one) == before and backups.problems(one.store) == []


def test_a_garbled_schema_does_not_stop_a_restore(one):
    one.remember(GOOD, wing="shop")
    one.upkeep.repair()
    lose(one, lambda path: path.write_bytes(path.read_bytes().replace(b"CREATE TABLE rooms", b"CREATE \xffABLE rooms")))
    assert one.upkeep.repair(restore=True).restored.incomplete and texts(one) == [GOOD]


def test_an_emptied_backup_is_passed_over(one):
    one.remember(GOOD, wing="shop")
    sound, emptied = (one.upkeep.repair().backup for _ in range(2))
    os.truncate(emptied, 0)
    lose(one)
    assert one.upkeep.repair(restore=True).restored.backup == sound and texts(one) == [GOOD]


@pytest.mark.parametrize("place", [0, 0.5, 0.99])
def test_a_garbled_backup_is_passed_over(one, place):
    one.remember(GOOD, wing="shop")
    sound, garbled = (Path(one.upkeep.repair().backup) for _ in range(2))
    data = bytearray(garbled.read_bytes())
    data[int(len(data) * place)] ^= 0xFF
    garbled.write_bytes(data)
    lose(one)
    assert one.upkeep.repair(restore=True).restored.backup == str(sound) and texts(one) == [GOOD]


def test_a_backup_of_many_frames_leaves_out_the_vectors_and_asks_for_them_again(one, monkeypatch):
    monkeypatch.setattr(backups, "_FRAME", 1 << 14)
    long = " ".join(f"{n:x}" for n in range(10**9, 10**9 + 6000))
    one.remember(long, wing="shop")
    with one.store.write() as db:
        waiting = embeddings.waiting(db, True, 10_000)
        for item in waiting:
            embeddings.save(db, item.passage, os.urandom(768), os.urandom(2000))
    assert backups.take(one.store, 2).stat().st_size < len(waiting) * 1000
    lose(one)
    one.upkeep.repair(restore=True)
    with one.store.read() as db:
        assert texts(one) == [long] and embeddings.backlog(db) == len(waiting) > 100


@pytest.mark.parametrize("damaged", [None, "passages", "runs"])
def test_undo_after_a_restore_takes_back_the_latest_run(one, home, damaged):
    one.mining.project(tree(home / "good", {"a.md": GOOD}))
    one.upkeep.repair()
    one.mining.project(tree(home / "wrong", {"a.md": WRONG}))
    lose(one, lambda path: damaged and garble(path, damaged))
    assert one.upkeep.repair(restore=True).restored.incomplete == (damaged == "runs")
    one.mining.undo()
    assert texts(one) == [GOOD]


def test_runs_sightings_and_undone_marks_are_as_before(one, home):
    one.mining.project(tree(home / "good", {"a.md": GOOD}))
    one.mining.project(tree(home / "wrong", {"a.md": WRONG}))
    one.upkeep.repair()
    one.mining.undo()
    one.mining.project(tree(home / "good", {"a.md": CHANGED}))
    before = exported(one), one.mining.runs()
    one.upkeep.repair(restore=True)
    assert (exported(one), one.mining.runs()) == before and texts(one) == [CHANGED]
    one.mining.undo()
    assert texts(one) == [GOOD]


def test_format_1_is_restored_from_and_salvaged(machine, releases, home):
    support.configure(home / "one", "[worker]\nenabled = false")
    folders = [str(tree(home / f"f{n}", {"a.md": text})) for n, text in enumerate((GOOD, "Undone.", WRONG))]
    releases("1.0").python(f"""
from mempalace_mcp import Palace
with Palace({str(home / "one")!r}) as p:
    good, undone, wrong = {folders}
    p.mining.project(good); p.upkeep.repair(); p.mining.project(undone); p.mining.undo(); p.mining.project(wrong)""")
    garble(home / "one" / "palace.db", "passages")
    (palace := machine("one")).upkeep.repair(restore=True)
    assert [run.status for run in palace.mining.runs()] == ["done", "undone", "done"]
    palace.mining.undo()
    assert texts(palace) == [GOOD] and exported(palace).count('"undone": true') == 2


def test_the_backup_from_before_a_migration_counts_by_its_age(machine, releases, home):
    support.configure(home / "one", "[worker]\nenabled = false")
    releases("1.0").python(f"""
from mempalace_mcp import Palace
with Palace({str(home / "one")!r}) as p:
    p.remember({GOOD!r}); p.upkeep.repair(); p.remember({CHANGED!r})""")
    palace = machine("one")
    assert len(texts(palace)) == 2
    lose(palace)
    kept = palace.upkeep.repair(restore=True).restored.backup
    assert kept.endswith("format-1.db") and texts(palace) == [GOOD, CHANGED] and os.path.exists(kept)
    assert "palace-" in palace.upkeep.repair(restore=True).restored.backup
    os.utime(kept, (0, time.time() - 31 * 86400))
    palace.upkeep.repair()
    assert not os.path.exists(kept)


def test_a_failed_backup_is_reported_until_one_succeeds(machine):
    (palace := machine("one")).remember(GOOD, wing="shop")
    backups.folder_of(palace.store).touch()
    Runner(palace.store, palace.settings).keep_house()
    assert "backup failed" in backups.problems(palace.store)[0]
    backups.folder_of(palace.store).unlink()
    Runner(palace.store, palace.settings).keep_house()
    assert backups.problems(palace.store) == []


@pytest.mark.parametrize(("step", "code"), [("unlink", 32), ("replace", 5)])
def test_windows_refusal_to_replace_an_open_file_is_explained(one, monkeypatch, step, code):
    one.remember("Kept through a refused restore.")
    before, real = exported(one), getattr(Path, step)

    def refuse(path, *target, **options):
        if str([*target, path][0]).startswith(str(one.store.path)):
            error = PermissionError(13, "Permission denied")
            error.winerror = code
            raise error
        return real(path, *target, **options)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="another program has it open"):
        patch.setattr(Path, step, refuse)
        one.upkeep.repair(restore=True)
    assert exported(one) == before
