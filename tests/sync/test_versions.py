"""Machines that run different versions, with one repository."""

import inspect
import subprocess

import pytest

from mempalace_mcp.sync import exchange
from mempalace_mcp.transfer import records
from tests import support
from tests.palaces import exported, furnish
from tests.work_done import EVERY_KIND, did, upgrade, worked

pytestmark = pytest.mark.pure


def texts(palace):
    return sorted(drawer.text for drawer in support.stored(palace) if drawer.visible)


def tips(remote):
    return subprocess.run(["git", "ls-remote", remote], capture_output=True, check=True).stdout


def test_an_older_release_changes_nothing_and_catches_up_once_upgraded(version, machine, remote, home, old):
    talks = {word: worked(home / f"{word[::-1]}.jsonl", word) for word in ("zebra", "heron")}
    purged_there = old(f"""
print(p.remember('Erased by the new.', wing='shop').drawer_id)
p.mining.conversations({str(talks["heron"])!r}, wing='shop'); p.sync.init({remote!r})""")
    (new := machine("new")).sync.init(remote)
    purged_here = new.remember("Erased by the old.", wing="shop").drawer_id
    for talk in talks.values():
        new.mining.conversations(talk.assistant(f"Let me see {talk.session}."), wing="shop")
        talk.path.unlink()
    new.upkeep.purge([purged_there])
    before = tips(remote)
    refusal = old(f"""
p.remember('From the old.', wing='shop'); p.facts.add('shop', 'uses', 'SQLite')
p.upkeep.purge([p.remember('Erased by the old.', wing='shop').drawer_id])
p.upkeep.purge(session={talks["heron"].session!r})
try: p.sync.run()
except Exception as error: print(error)""")
    assert "Upgrade" in refusal and tips(remote) == before

    upgrade(upgraded := machine("old", f"url = {remote!r}"))
    upgraded.sync.run(), new.sync.run(), upgraded.sync.run()
    assert [text for text in texts(new) if "zebra" not in text and "arbez" not in text] == ["From the old."]
    assert purged_here not in [one.id for one in support.stored(new)] and new.facts.query("shop").facts
    assert did(upgraded, "zebra") == EVERY_KIND and "heron" not in exported(new) and "noreh" not in exported(new)
    assert exported(upgraded) == exported(new) and not any(one.sync.run().sent for one in (upgraded, new))


def test_what_a_release_writes_opens_whole_as_a_palace_an_export_and_a_repository(version, machine, remote, home, old):
    old(f"""
{inspect.getsource(furnish).replace('palace.consolidate("shop", "general")', "")}
furnish(p); p.mining.conversations({str(worked(home / "gone.jsonl", "zebra"))!r})
p.transfer.export({str(home / "old.jsonl")!r}); p.sync.init({remote!r})""")
    (home / "gone.jsonl").unlink()
    upgrade(opened := machine("old"))
    assert (imported := machine("imported")).transfer.load(home / "old.jsonl").problems == ()
    assert (synced := machine("synced")).sync.init(remote).problems == ()
    written = (home / "old.jsonl").read_text(encoding="utf-8").replace('"version": 1', '"version": 3')
    assert exported(opened) == exported(imported) == exported(synced) == written and "zebra" in written
    assert [one.partial for one in synced.work.conversation("s-gone").messages] == [True, True]


def test_a_refused_line_is_reported_until_it_can_be_read(machine, remote, home, monkeypatch):
    (later := machine("later")).remember("Of a later kind.", wing="shop")
    later.sync.init(remote)
    palace, parse = machine("one"), records.parse

    def older(fields, where):
        return parse(fields | {"type": "unknown"} if fields.get("text") == "Of a later kind." else fields, where)

    with monkeypatch.context() as patch:
        patch.setattr(records, "parse", older)
        palace.sync.init(remote)
        palace.remember("Added to the same file.", wing="shop")
        for _ in range(2):
            assert len(palace.sync.run().problems) == 1
            assert [one for one in palace.status().problems if "cannot read 1 line" in one and "line 3" in one]
    assert palace.sync.run().received.drawers == 1 and palace.sync.status().last_error is None


def test_a_field_that_was_ignored_is_read_after_an_upgrade(machine, remote, monkeypatch):
    (later := machine("later")).remember("Refunds take three days.", wing="shop", added_by="claude")
    later.sync.init(remote)
    palace, parse = machine("one"), records.parse

    def older(fields, where):
        for said in fields.get("occurrences", []):
            del said["added_by"]
        return parse(fields, where)

    with monkeypatch.context() as patch:
        patch.setattr(records, "parse", older)
        patch.setattr(exchange, "__version__", "0.9")
        palace.sync.init(remote)
    assert exported(palace) != exported(later)
    assert not palace.sync.run().sent and exported(palace) == exported(later)
