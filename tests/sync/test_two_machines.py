"""Mining, importing and purging on machines that sync."""

import json

import pytest

from mempalace_mcp.erase import purge as purger
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.sync import api as sync_api
from mempalace_mcp.sync import files as sync_files
from tests import palaces, support
from tests.exports import tree, write

OLD, NEW = "Parcels over twenty kilograms go by freight.", "Parcels over thirty kilograms go by rail."


def visible(palace):
    return sorted(drawer.text for drawer in support.stored(palace) if drawer.visible)


def meet(remote, *machines):
    for one in machines:
        one.sync.run() if one.sync.status().url else one.sync.init(remote)


@pytest.fixture
def clones(home):
    support.git(home / "b" / "shop", "clone", support.repository(home / "a" / "shop"), ".")
    return home / "a" / "shop", home / "b" / "shop"


def test_a_passage_that_an_old_clone_brought_back_is_retired_again(machine, remote, clones):
    first, second = machine("first"), machine("second")
    first.mining.project(tree(clones[0], {"README": OLD}))
    first.mining.project(tree(clones[0], {"README": NEW}))
    meet(remote, first, second)
    second.mining.project(tree(clones[1], {"README": OLD}))
    meet(remote, second, first)
    assert visible(first) == [OLD]
    first.mining.project(clones[0])
    assert visible(first) == [NEW]


def test_clones_whose_wings_were_made_in_different_ways_are_mined_as_one(machine, remote, clones, home):
    first, second = machine("first"), machine("second")
    second.remember("Filed by name.", wing="shop")
    for palace, clone in zip((first, second), clones, strict=True):
        palace.mining.project(tree(clone, {"README": OLD}))
    meet(remote, first, second, first)
    first.transfer.export(home / "all.jsonl")
    (third := machine("third")).transfer.load(home / "all.jsonl")
    for palace in (second, third):
        palace.mining.project(tree(clones[1], {"README": NEW}))
        assert visible(palace) == ["Filed by name.", NEW]
    assert third.remember("Filed by name.", wing="shop").reason == "already_exists"


def test_a_folder_outside_git_does_not_retire_its_namesake_on_another_machine(machine, remote, home):
    first, second = machine("first"), machine("second")
    first.mining.project(tree(home / "a" / "notes", {"freight.md": OLD}))
    meet(remote, first, second)
    second.mining.project(tree(home / "b" / "notes", {"rail.md": NEW}))
    assert visible(second) == [NEW, OLD]


def test_an_import_is_due_to_be_sent_and_one_undone_elsewhere_can_be_done_again(machine, remote, home):
    first, second = machine("first"), machine("second")
    old = json.loads(palaces.archive(OLD))
    old[0]["meta"]["kind"] = "conversation"
    meet(remote, first)
    first.transfer.load(archive := write(home / "drawers_export.json", old))
    with first.store.read() as db:
        assert sync_api.has_changed(db)
    first.mining.undo()
    meet(remote, first, second)
    second.transfer.load(archive)
    meet(remote, second, first)
    assert visible(first) == [OLD] and palaces.exported(first) == palaces.exported(second)


def test_a_source_names_one_file_wherever_it_was_mined(machine, remote, clones, home):
    first, second = machine("first"), machine("second", project=clones[1])
    first.mining.project(tree(clones[0], {"README": OLD, "docs/keys.md": "The keys are in the vault."}))
    first.mining.project(tree(support.repository(home / "garden"), {"README": NEW}))
    first.remember("Roses need pruning.", wing="roses", source_file="README")
    meet(remote, first, second)

    def doomed(palace, source):
        return sorted(palace.get(one).text for one in palace.upkeep.purge(source=str(source), dry_run=True).ids)

    assert doomed(second, "README") == doomed(second, "README:1-1") == doomed(first, clones[1] / "README") == [OLD]
    assert doomed(second, "docs") == doomed(first, "docs/keys.md") == ["The keys are in the vault."]
    with pytest.raises(InvalidInput, match="more than one file"):
        doomed(first, "README")


@pytest.mark.parametrize("met_before", [True, False])
def test_a_purge_reaches_the_same_drawer_under_another_id(machine, remote, clones, home, met_before):
    first, second = machine("first"), machine("second", project=clones[1])
    doomed = first.remember(OLD, wing="shop").drawer_id
    assert second.remember(OLD).drawer_id != doomed
    meet(remote, *[second] * met_before, first)
    first.upkeep.purge([doomed])
    meet(remote, second, first, second)
    support.git(home / "look", "clone", remote, ".")
    assert visible(first) == visible(second) == [] and not support.files_holding(home / "look", "freight")

    second.remember(OLD)
    meet(remote, second, first)
    assert visible(first) == [OLD]


def test_a_purge_reaches_the_same_fact_under_another_id(machine, remote, clones, home):
    (home / "shop").mkdir()
    first, second = machine("first", project=home / "shop"), machine("second", project=clones[1])
    doomed, twin = (one.facts.add("parcels", "go by", "freight").triple_id for one in (first, second))
    second.facts.add("parcels", "go by", "bicycle")
    meet(remote, second, first)
    assert doomed != twin and palaces.exported(first).count('"object": "freight"') == 2

    first.upkeep.purge([doomed])
    meet(remote, first, second)
    for one in (first, second):
        assert [fact.object for fact in one.facts.query("parcels").facts] == ["bicycle"]
        assert not support.files_holding(one.store.folder, "freight")


def test_a_purge_during_a_sync_still_takes_the_text_out(machine, remote, home, monkeypatch):
    palace, strike = machine("one"), sync_files.strike
    early, late = (palace.remember(text, wing="shop").drawer_id for text in (NEW, OLD))
    meet(remote, palace)
    purger.record(palace._context, purger.Chosen([early], [], [], [], 0, 0), None)

    def then_purge(db, path):
        monkeypatch.setattr(sync_files, "strike", strike)
        purger.record(palace._context, purger.Chosen([late], [], [], [], 0, 0), None)
        return strike(db, path)

    monkeypatch.setattr(sync_files, "strike", then_purge)
    assert palace.sync.run().sent.purges == 2
    support.git(home / "look", "clone", remote, ".")
    assert not support.files_holding(home / "look", "Parcels")
