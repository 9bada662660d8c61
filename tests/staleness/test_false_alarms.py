"""What real memories say, and whether the flag is right."""

import json

import pytest

from mempalace_mcp import git
from mempalace_mcp.staleness import citations, mentions
from mempalace_mcp.staleness.citations import Baseline, Citation
from mempalace_mcp.store import events
from tests.repositories import Repository, note

pytestmark = pytest.mark.pure

MAIN = """package main

const metadataBranch = "shop/sessions"

func loadOrders() {
    hasNewOrders := check(settings["warn_on_overlap"])
    flags.Bool("no-telemetry", false, "Say nothing to anyone")
    fmt.Printf("\\nNo orders to clean up: %s, so try git reset --hard first", hasNewOrders)
    store(".shop/tmp")
    exec.Command("git", "push", "--no-verify")
}
"""


@pytest.fixture
def code(home):
    files = {"go.mod": "module shop\n", "main.go": MAIN, "main_test.go": MAIN.replace("loadOrders", "TestOrders")}
    return Repository(home / "project").begin(files, "2025-01-10T12:00:00Z")


def flags(palace):
    return {memory.text: memory.stale for memory in palace.staleness.check().memories}


def record(palace, drawer_id, *cited):
    """Give a memory the citations that an earlier release would have."""
    with palace.store.write() as db:
        earlier, at = citations.latest(db, drawer_id)
        baseline = Baseline(citations.load(earlier).repository, None, cited)
        events.append(db, events.Actor(None, at), citations.EVENT, drawer_id, note=baseline.dump())


def test_a_renamed_module_leaves_the_programs_name_alone(palace, code):
    code.write({"lib/shop.rb": "module shop\nend\n"})
    note(palace, "`shop status` prints nothing, though `shop` is on the path.")
    old = note(palace, "Run `shop` from main.go, as go.mod says.")
    record(palace, old, Citation("symbol", "go.mod", "shop", pinned=True))
    code.write({"go.mod": "module example.com/team/cli\n", "lib/shop.rb": ""})
    assert flags(palace) == {}


@pytest.mark.parametrize(
    "text",
    [
        "Removed the now-unused wrapper function **`load_all()`** from the client.",
        "I deleted `Ledger` (dead code), its helper `load_all` and their tests.",
        "`load_all` and `save_all` in client.py were both removed.",
        "`load_all` had no callers, so I deleted it.",
        "Deleted unused helpers: `save_all`, `load_all`",
        "Removes `load_all`, which simplifies the client.",
        "There are no references to `load_all` left.",
        "The comment has the old function name `load_all`.",
        "Changed the loader from `load_all` (slow) → `load`.",
        "`load_all` — renamed to `load`, since it now pages.",
        "The original `load_all()` took no filter.",
        "This change removes `load_all`.",
        "`load_all()` in client.py was dead code. I removed it.",
        "`load_all` read every row. Nobody called it. It's gone now.",
        "`load_all` and `save_all` were slow. Both have been deleted.",
        "`load_all` read every row, but it no longer exists.",
        "`load_all` was dead code and has been removed.",
        "`load_all`, which read every row, has been deleted.",
        "Rows came from `load_all`, which we have deleted.",
        "`load_all` had no callers. We deleted the function.",
        "`load_all` had no callers. Removed.",
        "Merged `load_all` and `load_one` into `load`.",
        "- `load_all()` - removed",
        "| `load_all` | Deleted |",
        "**Removed:**\n- `save_all`, which was slow\n- `load_all`",
        "### Dead code\n\n1. `load_all` in client.py",
        "- Before: `rows = load_all(db)`\n- After: `rows = load(db)`",
        "```diff\n-rows = load_all(db)\n+rows = load(db)\n```",
    ],
)
def test_what_a_memory_says_it_removed_is_not_cited(text):
    assert "load_all" not in {one.text for one in mentions.find(text)}


@pytest.mark.parametrize(
    "text",
    [
        "Removed the retry loop from `load_all`.",
        "Replaced the old loader with `load_all`.",
        "The cleanup job removes what `load_all` left.",
        "`load_all` deletes old rows.",
        "**Removed:**\n- `save_all`\n\n**Added:**\n- `load_all`",
        "- Removed:\n  - `save_all`\n- `load_all` is now cached",
        "Before a release, run `load_all`.",
        "`load_all` is the only loader. Never delete it.",
        "`load_all` was slow. I removed the lock around it.",
        "`load_all` finds old rows. They are deleted after a day.",
        "`load_all` is slow. The cache was wrong. I removed it.",
        "`load_all` is slow. `save_all` was dead code. It has been deleted.",
        "`load_all` is slow, and `save_all` has been deleted.",
    ],
)
def test_what_stands_beside_a_removal_is_cited(text):
    assert "load_all" in {one.text for one in mentions.find(text)}


def test_an_adjective_before_the_word_function_is_no_name():
    assert [one.text for one in mentions.find("The new function calls the close method.") if one.firmness] == ["close"]


def test_a_removal_is_no_reason_however_it_was_cited(palace, code):
    old = note(palace, "Removed the slow, unused `orders.loadOrders` from main.go.")
    record(palace, old, Citation("symbol", "main.go", "loadOrders"))
    note(palace, "Deleted main_test.go. `TestOrders` never failed.")
    note(palace, "`loadOrders` is slow.")
    code.edit("main.go", "loadOrders", "fetch").write({"main_test.go": ""})
    assert flags(palace) == {"`loadOrders` is slow.": "loadOrders is gone from main.go"}


def test_a_removal_that_is_told_in_the_next_sentence_is_no_reason(palace, code):
    code.write({"src/old.py": "TOTAL = 1\n", "src/tax.py": "def old_rate():\n    pass\n"}).commit()
    note(palace, "src/old.py held the totals. It has been deleted.")
    note(palace, "The totals were in src/old.py. I deleted the file.")
    note(palace, told := "`old_rate()` in src/tax.py was dead code. I removed it.")
    (code.top / "src/old.py").unlink()
    code.write({"src/tax.py": "RATE = 2\n"})
    assert flags(palace) == {}
    (code.top / "src/tax.py").unlink()
    assert flags(palace) == {told: "src/tax.py is gone"}


def test_a_renamed_local_and_a_name_made_public_are_no_reason(palace, code):
    ids = [note(palace, text) for text in ("main.go stops when `hasNewOrders` is unset.", "`loadOrders` is slow.")]
    code.edit("main.go", "hasNewOrders", "fresh").edit("main.go", "loadOrders", "LoadOrders").write(
        {"main_test.go": ""}
    )
    assert palace.staleness.survey() == dict.fromkeys(ids, False)


def test_a_verb_a_changing_variable_and_a_foreseen_move_are_no_reason(palace, code):
    code.write({"db.go": "func Create(orderKey string) {\n    needSave := false\n    needSave = true\n}\n"})
    for text in ("Create helper functions first.", "`needSave` is false at first.", "Check that `orderKey` is set."):
        note(palace, text)
    foreseen = note(palace, "`loadOrders` in main.go would be better off in orders.go.")
    code.write({"db.go": "", "orders.go": MAIN, "main.go": ""})
    assert palace.staleness.survey() == {foreseen: False}


@pytest.mark.parametrize("has_pcre", [True, False])
def test_a_quoted_string_that_only_tests_and_comments_still_have(palace, code, monkeypatch, has_pcre):
    read = git.read
    unknown = {} if has_pcre else {"-P": "--no-such-option"}
    monkeypatch.setattr(git, "read", lambda *words, **k: read(*(unknown.get(one, one) for one in words), **k))
    said = {
        "Metadata is pushed to `shop/sessions`.": '"shop/sessions" is gone from the code',
        "Never rebase the shop/sessions branch.": '"shop/sessions" is gone from the code',
        'It prints "No orders to clean up: 3".': '"No orders to clean up" is gone from the code',
        "Pass --no-telemetry in CI.": '"--no-telemetry" is gone from the code',
        "Set `options.warn_on_overlap` to see it.": "warn_on_overlap is gone from the code",
        "Never run `git reset --hard` here.": None,
        "Never pass --no-verify.": None,
        "Scratch files go in `.shop/tmp`.": None,
        'The help says "Say nothing to anyone".': None,
        "Renamed the branch from `shop/sessions` to `shop/v1`.": None,
    }
    for text in said:
        note(palace, text)
    assert flags(palace) == {}
    code.write({"main.go": '// It was "shop/sessions".\nvar branch = "shop/sessions-v1"\nvar tmp = join(top, "tmp")\n'})
    code.write({"kinds.go": 'var kind = "sessions"\n', "help.go": 'var help = "Say nothing to anyone"\n'})
    assert flags(palace) == {text: reason for text, reason in said.items() if reason}


def test_quotes_are_read_where_release_1_1_kept_them(palace, code):
    drawer_id = note(palace, "`loadOrders` reads `shop/sessions`.")
    with palace.store.read() as db:
        stored = citations.latest(db, drawer_id)[0]
    symbol, quote = (kept := json.loads(stored))["citations"]
    assert citations.load(json.dumps(kept | {"citations": [symbol], "quotes": [quote]})) == citations.load(stored)
