import json
import random
import signal
import subprocess
import sys
import tracemalloc

import pytest

from mempalace_mcp.errors import InvalidInput, SourceError
from tests import palaces, support
from tests.palaces import exported, state

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "other dates": lambda text: text.replace("2026-03-01T09:30", "2026-03-01 09:30").encode(),
}
KILLED_IN_A_LATER_TRANSACTION = """
import itertools, os, signal, sys
from mempalace_mcp import Palace
from mempalace_mcp.memory import filing
placed, place = itertools.count(), filing.place
filing.place = lambda *a, **k: os.kill(os.getpid(), signal.SIGKILL) if next(placed) == 220 else place(*a, **k)
Palace(sys.argv[1]).transfer.load(sys.argv[2])
"""


@pytest.fixture
def full(machine):
    palaces.furnish(palace := machine("full"))
    return palace


def test_an_export_imported_twice_gives_the_same_palace(full, machine, home):
    full.transfer.export(home / "all.jsonl")
    copy = machine("copy")
    first, second = copy.transfer.load(home / "all.jsonl"), copy.transfer.load(home / "all.jsonl")

    assert (first.drawers, first.facts, first.problems) == (10, 2, ())
    assert (second.drawers, second.repeats, second.facts, second.events, second.run) == (0, 0, 0, 0, None)
    assert state(copy) == state(full)
    assert copy.diary.read("claude") == full.diary.read("claude")
    assert exported(copy) == exported(full)
    assert support.texts(copy.recall("where are orders kept"))[0] == "Orders are kept in SQLite."


@pytest.mark.parametrize("given", ["drawers_export.json", "all.jsonl"])
def test_an_import_that_is_killed_resumes_as_one_run(machine, home, given):
    texts = [f"Shelf {n} holds crates." for n in range(240)]
    (home / "drawers_export.json").write_text(palaces.archive(*texts), encoding="utf-8")
    whole, cut = machine("whole"), machine("cut")
    whole.transfer.load(home / "drawers_export.json")
    whole.transfer.export(home / "all.jsonl")

    killed = subprocess.run([sys.executable, "-c", KILLED_IN_A_LATER_TRANSACTION, home / "cut", home / given])
    [run] = cut.mining.runs()
    assert (killed.returncode, run.status) == (-signal.SIGKILL, "interrupted") and 0 < run.drawers < 220

    rest = cut.transfer.load(home / given)
    assert (rest.run, rest.drawers) == (run.id, 240 - run.drawers)
    assert state(cut) == state(whole) and cut.get("drawer_0").text == texts[0]
    assert cut.mining.undo().hidden == 240


def test_the_order_of_the_lines_does_not_matter(full, machine, home):
    header, *lines = exported(full).rstrip("\n").split("\n")
    wings = [line for line in lines if '"type": "wing"' in line]
    rest = [line for line in lines if line not in wings and '"type": "summary"' not in line]
    random.Random(1).shuffle(rest)
    (home / "mixed.jsonl").write_text("\n".join([header, *wings, *rest, lines[-1]]), encoding="utf-8")
    (copy := machine("copy")).transfer.load(home / "mixed.jsonl")
    assert state(copy) == state(full)


def test_one_wing_is_stable_and_diffable_and_holds_nothing_else(full):
    before = exported(full, wing="Shop")
    full.remember("Tomatoes like sun.", wing="garden")
    assert exported(full, wing="shop") == before
    assert not any(word in before for word in ("garden", "Seedlings", "Moved the port", "wing_claude"))

    full.remember("Refunds take three days.", wing="shop")
    after = exported(full, wing="shop").splitlines()
    assert [line for line in after if "Refunds" not in line] == before.splitlines()
    assert len(after) == len(before.splitlines()) + 1


def test_the_commands_write_and_read_both_formats(full, home):
    there = ["--palace", full.path]
    lines = support.cli(*there, "export", "-").stdout
    assert lines == exported(full)
    support.cli(*there, "export", home / "the café.json", "--format", "json")
    listed = json.loads((home / "the café.json").read_text(encoding="utf-8"))
    assert {tuple(one) for one in listed} == {("id", "content", "meta")}
    assert "staging" not in json.dumps(listed)
    assert (home / "the café.json").stat().st_mode & 0o077 == 0

    assert support.cli_json("import", home / "the café.json", "--dry-run")["drawers"] == 9
    assert support.cli_json("status")["total_drawers"] == 0
    assert "mempalace undo" in support.cli("import", home / "the café.json").stdout
    found = [hit["text"] for hit in support.cli_json("search", "which database holds purchases")["results"]]
    assert found[0] == "Orders are kept in SQLite." and "Orders are kept in PostgreSQL." not in found


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["ours", "archive"])
def test_files_as_people_have_them(machine, home, form, kind):
    text, source = "Jürgen’s café closes at six.", machine("source")
    source.remember(text, wing="shop", room="notes", recorded_at="2026-03-01T09:30:00Z")
    (home / "my données").write_bytes(FORMS[form](exported(source) if kind == "ours" else palaces.archive(text)))
    assert (copy := machine("copy")).transfer.load(home / "my données").problems == ()
    assert [(d.id, d.text, d.recorded_at) for d in support.stored(copy)] == [
        (d.id, d.text, d.recorded_at) for d in support.stored(source)
    ]


def test_bad_lines_are_named_and_the_rest_is_taken(machine, home):
    source = machine("source")
    for n in range(5):
        source.remember(f"Note number {n} is here.", wing="shop")
    lines = exported(source).splitlines()
    lines[2] = lines[2].replace('"kind": "note"', '"kind": "gossip"')
    lines[3] = "[" * 100_000
    lines[4] = lines[4].replace("is here", f"has {SECRET}").replace('"recorded_at": "20', '"recorded_at": "29')
    lines[6] = lines[6][:-20]
    (home / "bad.jsonl").write_text("\n".join(lines), encoding="utf-8")

    errors = support.cli("import", home / "bad.jsonl", code=1).stderr
    assert "bad.jsonl, line 3: kind must be one of" in errors
    assert "line 4: it is not a JSON record" in errors and "line 7: it is cut off" in errors
    assert support.cli_json("status")["total_drawers"] == 2
    assert not support.files_holding(home / ".mempalace-mcp", SECRET)
    assert '"recorded_at": "29' not in support.cli("export", "-").stdout


def test_an_ambiguous_date_is_not_guessed(machine, home):
    archive = palaces.archive("First.", "Second.").replace("2026-03-01T09:30:00+00:00", "{}")
    (home / "old.json").write_text(
        archive.replace("{}", "01/02/2026", 1).replace("{}", "14 Mar 2026"), encoding="utf-8"
    )
    [problem] = (palace := machine("one")).transfer.load(home / "old.json").problems
    assert "old.json, line 2: filed_at could be day first or month first" in problem
    assert [(one.text, one.recorded_at[:10]) for one in support.stored(palace)] == [("Second.", "2026-03-14")]


def test_what_cannot_be_done_is_refused_whole(full, machine, home):
    (home / "later.jsonl").write_text(exported(full).replace('"version": 3', '"version": 4'), encoding="utf-8")
    (home / "notes.txt").write_text("Just some notes.", encoding="utf-8")
    copy = machine("copy")
    for path, cause in [
        ("later.jsonl", "Upgrade mempalace-mcp"),
        ("notes.txt", "mempalace mine"),
        ("absent", "does not exist"),
        ("project", "holds no MemPalace palace"),
        ("full", "Import an export of it"),
    ]:
        with pytest.raises(SourceError, match=cause):
            copy.transfer.load(home / path)
    assert support.stored(copy) == []
    with pytest.raises(InvalidInput, match="inside the palace"):
        full.transfer.export(full.store.path)


def test_an_undone_import_can_be_done_again(machine, home):
    (home / "drawers_export.json").write_text(palaces.archive("Refunds take three days."), encoding="utf-8")
    palace = machine("palace")
    palace.mining.undo(palace.transfer.load(home / "drawers_export.json").run)
    assert palace.status().total_drawers == 0
    palace.transfer.load(home / "drawers_export.json")
    assert palace.status().total_drawers == 1


def test_memory_does_not_grow_with_the_file(machine, home):
    def peaks(count):
        palace, path = machine(f"palace-{count}"), home / f"{count}.json"
        path.write_text(
            palaces.archive(*(f"Note {n}." + " " * 12_000 + "End." for n in range(count))), encoding="utf-8"
        )
        found = []
        for step in (lambda: palace.transfer.load(path), lambda: palace.transfer.export(home / "out.jsonl")):
            tracemalloc.start()
            assert step().drawers == count
            found.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        return found

    peaks(1)
    assert all(large < small * 1.5 for small, large in zip(peaks(70), peaks(210), strict=True))
