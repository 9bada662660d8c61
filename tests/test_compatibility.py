"""What was released stays usable. Lines may be added to format1/interface.txt; nothing else there ever changes."""

import gzip
import json
import re
import shutil

import pytest

from tests import interface, support
from tests.palaces import exported
from tests.work_done import EVERY_KIND, did

RELEASED = support.ROOT / "tests" / "format1"


def records(text):
    return [json.loads(line) for line in text.split("\n") if line]


def holds(now, then):
    """A later version may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


def test_no_public_name_has_gone_and_each_new_one_is_pinned():
    pinned, current = set((RELEASED / "interface.txt").read_text(encoding="utf-8").splitlines()), set(interface.names())
    # A star marks what a caller must give. That may become optional, but not the reverse.
    assert sorted(line for line in pinned if not {line, line.removesuffix("*")} & current) == []
    assert sorted(current - pinned) == [], "add these lines to interface.txt"


@pytest.fixture(params=["format1", "format2", "format3"])
def fixtures(request):
    """Each release wrote its own."""
    return RELEASED.with_name(request.param)


@pytest.fixture
def released(folder, palace, fixtures):
    (folder / "palace.db").write_bytes(gzip.decompress((fixtures / "palace.db.gz").read_bytes()))
    return palace


@pytest.mark.parametrize("form", ["palace", "export", "repository"])
def test_what_each_format_stored_opens_whole(request, palace, home, fixtures, form):
    expected = records((fixtures / "export.jsonl").read_text(encoding="utf-8"))[1:]
    if form == "palace":
        request.getfixturevalue("released")
    elif form == "export":
        assert palace.transfer.load(fixtures / "export.jsonl").problems == ()
        # An import only proposes its rules.
        expected = [one | {"kind": "rule_offer"} if one.get("kind") == "rule_accept" else one for one in expected]
    else:
        shutil.copytree(fixtures / "repository", home / "remote")
        for command in (["init"], ["add", "."], ["commit", "-m", "As released"]):
            support.git(home / "remote", *command)
        done = palace.sync.init(str(home / "remote"))
        assert done.problems == () and not done.sent
        # Summaries and recall counts are each machine's own.
        expected = [one for one in expected if not re.search(r'"(type|kind)": "summary"', json.dumps(one))]
        expected = [{key: value for key, value in one.items() if not key.startswith("recall")} for one in expected]

    assert holds(records(exported(palace))[1:], expected)
    palace.wait_until_indexed()
    assert (
        support.texts(palace.recall("which database holds purchases", wing="shop"))[0] == "Orders are kept in SQLite."
    )
    assert "replaces" in palace.recall("API port", wing="shop").results[0].conflict
    assert palace.get("drawer_0").text == "Refunds take three days."
    assert [fact.object for fact in palace.facts.query("shop", as_of="2026-02", wing="*").facts if fact.valid_from] == [
        "PostgreSQL"
    ]
    assert palace.diary.read("claude").entries[0].content == "Moved the port."
    assert palace.remember("The API listens on port 9090.", wing="shop").reason == "already_exists"
    if fixtures != RELEASED:
        assert did(palace, "invoice") == EVERY_KIND
        with palace.store.read() as db:
            error = db.execute("SELECT detail FROM actions WHERE kind = 'failure' AND NOT withdrawn").fetchone()[0]
        assert "action" in [hit.form for hit in palace.recall(error, wing="*").results]
        forms = {"", "plan", "summary", "commit", "pasted", "relayed", "taken back"}
        assert {drawer.form for drawer in support.stored(palace)} == forms
    if fixtures.name == "format3":
        said = [one.text for one in palace.work.conversation("coupons").messages]
        assert "No." in said and "[purged]" in said and "marmalade" not in str(said)
        rules = {one.text for one in palace.rules.listed("shop")}
        assert rules >= {"Update the changelog with every change.", "Never force a push."}


def test_a_released_palace_ends_with_the_schema_of_a_new_one(released, home):
    """It fails if a released step of the schema is edited, where a migration should have been added."""

    def schema(palace):
        with palace.store.read() as db:
            # Without the tables that SQLite keeps for itself and for a keyword index.
            ours = "name NOT LIKE 'sqlite%' AND name NOT GLOB '*_index_*'"
            rows = db.execute(f"SELECT name, replace(sql, char(34), '') FROM sqlite_master WHERE {ours}")
            return dict(rows.fetchall())

    with type(released)(home / "new") as new:
        assert schema(released) == schema(new)
