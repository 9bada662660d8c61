import pytest

from mempalace_mcp.errors import NotFound
from tests.commands import command, command_json
from tests.repositories import CLIENT, Repository, note

pytestmark = pytest.mark.pure

PATH = "billing/client.py"
GONE, CHANGED = f"send_invoice is gone from {PATH}", f"MAX_RETRIES is now 5, not 3, in {PATH}"


@pytest.fixture
def code(home):
    return Repository(home / "project").begin({PATH: CLIENT}, "2025-01-10T12:00:00Z")


@pytest.fixture
def ids(code, palace):
    texts = ["send_invoice is slow.", "Mock `send_invoice` in tests.", "send_invoice stops as MAX_RETRIES is 3."]
    filed = [note(palace, text) for text in [*texts, "MAX_RETRIES is 3 for the bank's sake.", "`Ledger` is final."]]
    code.edit(PATH, "send_invoice", "submit").edit(PATH, "= 3\n", "= 5\n")
    return filed


def groups(palace):
    return {group.cause: set(group.drawer_ids) for group in palace.staleness.check().groups}


def test_memories_are_grouped_by_each_cause_and_listed_once(palace, ids):
    assert list(groups(palace).items()) == [(GONE, set(ids[:3])), (CHANGED, set(ids[2:4]))]
    listed = command("stale").stdout
    assert [listed.count(one) for one in ids] == [1, 1, 1, 1, 0]
    assert f"{GONE}  (3 memories)" in listed and f"{CHANGED}  (2 memories, 1 listed above)" in listed


def test_verifying_a_group_accepts_that_cause_alone_and_goes_on_watching(palace, code, ids):
    gone, changed = (group["id"] for group in command_json("stale")["groups"])
    assert "Would verify 2 memories" in command("stale", "--verify", changed, "--dry-run").stdout
    assert len(groups(palace)) == 2
    assert command_json("stale", "--verify", changed)["still_stale"] == [ids[2]]
    assert groups(palace) == {GONE: set(ids[:3])} and palace.get(ids[3]).confidence == 0.85
    palace.trust.verify_stale(gone)
    code.edit(PATH, "= 5\n", "= 7\n")
    assert groups(palace) == {f"MAX_RETRIES is now 7, not 5, in {PATH}": set(ids[2:4])}


def test_an_archived_group_is_hidden_until_its_batch_is_restored(palace, ids):
    gone = palace.staleness.check().groups[0].id
    assert palace.trust.archive_stale(gone, dry_run=True).batch is None and len(groups(palace)) == 2
    batch = command_json("stale", "--archive", gone)["batch"]
    assert groups(palace) == {CHANGED: {ids[3]}}
    with pytest.raises(NotFound, match="mempalace stale"):
        palace.trust.archive_stale(gone)
    palace.trust.restore([batch])
    assert groups(palace)[GONE] == set(ids[:3])


def test_it_says_when_nothing_could_be_checked(palace):
    note(palace, "send_invoice is slow.")
    report = palace.staleness.check()
    assert report.checked == 0 and report.note in command("stale").stdout
