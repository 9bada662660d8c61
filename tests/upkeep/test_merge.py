"""Joining two wings."""

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.errors import InvalidInput, NotFound
from mempalace_mcp.worker.runner import Runner
from tests import support
from tests.palaces import exported

pytestmark = pytest.mark.pure

BOTH = "Parcels are weighed twice."


def settle(palace):
    while Runner(palace.store, palace.settings).step():
        pass


def furnish(palace):
    notes = [("old", "The API listens on port 8080."), ("new", "The API listens on port 9090."), ("old", BOTH)]
    return [palace.remember(text, wing=wing).drawer_id for wing, text in [*notes, ("new", BOTH)]]


def test_ids_names_and_the_project_all_lead_to_the_new_wing(palace, home):
    with Palace(project=support.repository(home / "old")) as there:
        ids = furnish(there)
        there.facts.add("old", "uses", "SQLite")
        there.consolidate()
        before = exported(palace)
        assert "Would move 3 drawers, 1 fact" in support.cli("wings", "merge", "old", "new", "--dry-run").stdout
        assert exported(palace) == before
        assert support.cli_json("wings", "merge", "old", "new")["duplicates"] == 1
        settle(palace)

        assert list(palace.wings()) == ["new"] and {palace.get(one).wing for one in ids} == {"new"}
        assert support.texts(palace.recall("parcels weighed", wing="old")).count(BOTH) == 1
        assert there.facts.query("old").facts[0].wing is None and BOTH in there.briefing()
        assert [(one.older, one.newer) for one in there.trust.conflicts()] == [tuple(ids[:2])]
        assert palace.remember(BOTH, wing="old").drawer_id == ids[3]
        assert ids[0] in [one.id for one in palace.browse.similar(ids[1])]
        assert there.remember("Filed from the old folder.").wing == "new"


@pytest.mark.parametrize("source, target", [("old", "new"), ("new", "old")])
def test_it_reaches_machines_that_knew_both_wings_and_ones_that_knew_neither(machine, remote, source, target):
    here, there, fresh = map(machine, ("here", "there", "fresh"))
    ids = furnish(here)
    for one in (here, there):
        one.sync.init(remote)
    here.upkeep.merge_wings(source, target)
    here.sync.run()
    ids.append(there.remember("Said meanwhile.", wing=source).drawer_id)
    there.sync.run()
    here.sync.run()
    fresh.sync.init(remote)
    for one in (here, there, fresh):
        assert one.wings() == {target: 4} and {one.get(each).wing for each in ids} == {target}


def test_a_wing_that_one_machine_keeps_private_is_not_sent_after_a_merge_elsewhere(machine, remote):
    here, there = machine("here"), machine("there", 'exclude_wings = ["old"]')
    furnish(here)
    there.remember("Zanzibarquux is private.", wing="old")
    for one in (here, there):
        one.sync.init(remote)
    here.upkeep.merge_wings("old", "new")
    for one in (here, there, there, here):
        one.sync.run()
    assert support.files_holding(here.path, "Zanzibarquux") == []


def test_what_cannot_be_merged_is_refused(machine):
    palace = machine("one", 'exclude_wings = ["old"]')
    furnish(palace)
    with pytest.raises(InvalidInput, match="exclude_wings"):
        palace.upkeep.merge_wings("old", "new")
    with pytest.raises(InvalidInput, match="already one wing"):
        palace.upkeep.merge_wings("new", "NEW")
    with pytest.raises(NotFound, match="Nearest: new"):
        palace.upkeep.merge_wings("old", "neww")
