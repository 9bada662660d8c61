"""Capture makes up for what it missed, keeps to the right project, and brings back nothing unasked."""

import os
import shutil
import time
from datetime import UTC, datetime, timedelta

import pytest

from mempalace_mcp import Palace, clients
from mempalace_mcp.install import setup
from mempalace_mcp.store import spool
from mempalace_mcp.worker.runner import Runner
from tests import support
from tests.capturing import stop
from tests.support import git, repository, stored
from tests.transcripts import DECISION, ClaudeCode, Codex, Copilot, Gemini, OpenCodeDatabase

pytestmark = pytest.mark.pure

OLD = "We decided to acquire Zanzibarquux Limited in May because their patents expire."
LATER = "We decided to keep the ledger in SQLite because it needs no server."
PLACES = {
    ClaudeCode: ".claude/projects/shop/{}.jsonl",
    Codex: ".codex/sessions/2026/03/02/rollout-{}.jsonl",
    Copilot: ".copilot/session-state/{}/events.jsonl",
}


def texts(palace):
    return [drawer.text for drawer in stored(palace) if drawer.visible]


def talk_of(home, kind, name, **options):
    time.sleep(0.02)  # A file's time is coarser than the clock.
    return kind(home / PLACES[kind].format(name), name, **{"start": datetime.now(UTC)} | options)


def wire(palace, client, is_wired=True):
    setup.note_wired(palace.store, setup.choose([client]), is_wired)


def start(palace, client="claude-code", **fields):
    spool.drop(palace.path, spool.bare_start(client) | fields)
    while Runner(palace.store, palace.settings).step():
        pass


@pytest.mark.parametrize("kind", PLACES)
def test_the_next_start_files_what_was_missed_and_no_history(palace, home, kind):
    past = talk_of(home, kind, "past", start=datetime(2026, 3, 2, tzinfo=UTC)).user(OLD)
    wire(palace, kind.client)
    stop(palace, partly := talk_of(home, kind, "partly").user(DECISION))
    assert palace.status().behind == 0
    partly.user(LATER)
    talk_of(home, kind, "missed").user("We decided to bill monthly because it is simple.")
    past.path.touch()
    assert palace.status().behind == 2
    start(palace, Gemini.client)
    assert len(texts(palace)) == 3 and OLD not in texts(palace) and palace.status().behind == 0
    past.time = datetime.now(UTC)
    past.user("We decided to ship on Fridays because the week is done.")
    start(palace)
    assert len(texts(palace)) == 4 and OLD not in texts(palace)


def test_it_goes_on_with_a_transcript_that_is_kept_elsewhere(palace, home):
    wire(palace, "claude-code")
    stop(palace, talk := ClaudeCode(home / "work-profile" / "t.jsonl", start=datetime.now(UTC)).user(DECISION))
    time.sleep(0.02)
    talk.user(LATER)
    start(palace)
    assert texts(palace) == [DECISION, LATER]


def test_it_finds_the_sessions_in_opencodes_database(palace, home):
    database = home / ".local" / "share" / "opencode" / "opencode.db"
    OpenCodeDatabase(database, "ses_1").user(OLD).assistant("Agreed.")
    wire(palace, "opencode")
    talk = OpenCodeDatabase(database, "ses_2", start=datetime.now(UTC))
    for said in (DECISION, LATER):
        talk.user(said).assistant("Agreed.")
        start(palace)
        assert said in texts(palace) and OLD not in texts(palace)


def test_a_hook_that_was_killed_holds_up_no_capture_for_long(palace, home):
    os.utime(spool.reserve(palace.path, "stop"), (0, 0))
    wire(palace, "claude-code")
    talk_of(home, ClaudeCode, "missed").user(DECISION)
    start(palace)
    assert texts(palace) == [DECISION] and not spool.waiting(palace.path)


def test_it_leaves_alone_what_is_off_what_was_purged_and_a_client_that_is_not_wired(palace, home, folder):
    support.configure(folder, '[worker]\nenabled = false\n[capture.projects]\n"~/clients" = "off"')
    for client in ("claude-code", "codex"):
        wire(palace, client)
    wire(palace, "codex", False)
    talk_of(home, Codex, "unwired").user(OLD)
    talk_of(home, ClaudeCode, "off", cwd=repository(home / "clients" / "acme")).user(OLD)
    stop(palace, talk_of(home, ClaudeCode, "purged", cwd=repository(home / "zanzibarquux")).user(OLD))
    support.cli("purge", "--wing", "zanzibarquux", "--yes")
    assert palace.status().behind == 0
    start(palace)
    support.configure(folder, "[worker]\nenabled = false")
    start(palace)
    assert support.files_holding(folder, "zanzibarquux") == []


def test_a_plugins_first_event_counts_as_its_wiring(palace, home):
    talk_of(home, ClaudeCode, "past").user(OLD)
    time.sleep(0.02)
    start(palace)
    talk_of(home, ClaudeCode, "missed").user(DECISION)
    start(palace, "codex")
    assert texts(palace) == []
    start(palace)
    assert texts(palace) == [DECISION]


def test_a_turn_that_ends_on_a_usage_limit_is_captured(palace, home):
    talk = ClaudeCode(home / "t.jsonl").user(DECISION)
    support.hook("StopFailure", talk, error="rate_limit", last_assistant_message="You've hit your limit")
    assert support.eventually(lambda: texts(palace)) == [DECISION]
    assert "StopFailure" not in clients.CODEX.events


def test_undone_turns_stay_hidden_when_the_session_goes_on(palace, home):
    talk = ClaudeCode(home / "t.jsonl").user(OLD).edit("zanzibarquux.py").title("Buy Zanzibarquux")
    palace.mining.undo(palace.mining.conversations(talk.assistant("I suggest we use Zanzibarquux's bank.")).run)
    stop(palace, talk.user("yes, do that").user(DECISION))
    stop(palace, talk.summary("The user wants to acquire Zanzibarquux Limited."))
    assert texts(palace) == [DECISION] and "zanzibarquux" not in palace.briefing().lower()
    palace.mining.conversations(talk)
    assert OLD in texts(palace)


def test_a_tracked_file_that_is_ignored_later_is_skipped(palace, home):
    shop = repository(home / "shop")
    (shop / "private").mkdir()
    for name, text in (("a.md", DECISION), ("b.md", OLD), ("private/c.md", LATER)):
        (shop / name).write_text(text, encoding="utf-8")
    git(shop, "add", ".")
    (shop / ".gitignore").write_text("b.md\nprivate/\n", encoding="utf-8")
    assert len(palace.mining.project(shop).skipped) == 2
    assert DECISION in texts(palace) and not {OLD, LATER} & set(texts(palace))


@pytest.mark.parametrize("by_sync", [False, True])
def test_no_time_counts_as_later_than_its_arrival(machine, remote, home, monkeypatch, by_sync):
    fast, real = machine("fast"), time.time
    other = machine("other") if by_sync else fast
    with monkeypatch.context() as clock:
        clock.setattr(time, "time", lambda: real() + 30 * 86_400)
        ahead = datetime.now(UTC) + timedelta(days=29)
        stop(fast, ClaudeCode(home / "a.jsonl", "ahead", start=ahead).user(OLD).run("make").edit("a.py"))
        if by_sync:
            fast.sync.init(remote)
    other.sync.init(remote) if by_sync else start(other)
    stop(other, ClaudeCode(home / "b.jsonl", "next", start=datetime.now(UTC)).user(DECISION).edit("b.py"))
    assert [one.session_id for one in other.work.sessions().sessions] == ["next", "ahead"]
    for one in (other, fast) * by_sync:
        one.sync.run()
    times = "SELECT at FROM messages UNION SELECT at FROM actions UNION SELECT recorded_at FROM drawers ORDER BY 1"
    with fast.store.read() as ours, other.store.read() as theirs:
        found = [row[0] for row in ours.execute(times)]
        assert found == [row[0] for row in theirs.execute(times)] and found[-1] < ahead.isoformat()


@pytest.mark.parametrize("how", ["moved", "moved to another disk", "copied", "replaced"])
def test_a_project_without_git_keeps_its_memories_when_it_is_moved(palace, home, how):
    old, new = home / "drafts" / "thesis", home / ("book" if how == "moved" else "thesis")
    old.mkdir(parents=True)
    (old / "one.md").write_text("One", encoding="utf-8")
    with Palace(project=old) as before:
        before.remember(DECISION)
    if how == "moved":
        old.rename(new)
    elif how != "replaced":
        shutil.copytree(old, new)
    if how in ("moved to another disk", "replaced"):
        shutil.rmtree(old)
        new.mkdir(exist_ok=True)
    with Palace(project=new) as after:
        assert (after.remember(DECISION).reason == "already_exists") == how.startswith("moved")


@pytest.mark.parametrize(
    ("place", "branch", "is_shops"),
    [
        ("shop-coupons", "coupons", True),
        ("shop-2", "feature/tax", True),
        ("shop.worktrees/mail", None, True),
        (".codex/worktrees/1f2e/shop", None, True),
        ("scratch/listed", None, True),
        ("shop-admin", "main", False),
        ("shop-admin", "login", False),
    ],
)
def test_a_removed_worktree_is_its_projects_where_there_is_evidence(palace, home, place, branch, is_shops):
    git(shop := repository(home / "shop"), "branch", "feature/tax")
    git(shop, "worktree", "add", home / "scratch" / "listed")
    shutil.rmtree(home / "scratch")
    stop(palace, ClaudeCode(home / "a.jsonl", "a", cwd=shop).user(LATER))
    talk = ClaudeCode(home / "b.jsonl", "b", cwd=home / place, branch=branch).user(DECISION).edit("src/tax.py")
    palace.mining.conversations(talk)
    assert (list(palace.wings()) == ["shop"]) == is_shops
    assert ("src/tax.py",) in [one.files for one in palace.work.sessions(wing="shop" if is_shops else place).sessions]


def test_a_remote_in_the_transcript_says_whose_worktree_it_was(palace, home):
    git(shop := repository(home / "shop"), "remote", "add", "origin", "git@example.com:us/shop.git")
    stop(palace, ClaudeCode(home / "a.jsonl", "a", cwd=shop).user(LATER))
    for name, place, remote in (("b", "tmp/x1", "shop"), ("c", "worktrees/2/shop", "another")):
        talk = Codex(home / f"{name}.jsonl", name, cwd=home / place)
        talk.record("session_meta", id=name, cwd=talk.cwd, git={"repository_url": f"https://example.com/us/{remote}"})
        palace.mining.conversations(talk.user(DECISION))
    assert sorted(palace.wings().values()) == [1, 2] and palace.wings()["shop"] == 2
