"""The repository's own commits in search: what is read, what is shown, and what a purge does to them."""

import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.commits import reading
from mempalace_mcp.errors import NotFound
from mempalace_mcp.store import jobs
from mempalace_mcp.worker.runner import Runner
from tests import support
from tests.transcripts import ClaudeCode

pytestmark = pytest.mark.pure

START = datetime(2026, 3, 1, 9, tzinfo=UTC)
RETRY = "Retry webhooks with jittered backoff\n\nThe bank drops bursts, so `retry_webhook` now waits."


class Shop:
    def __init__(self, home, folder):
        self.tree, self.talks, self.folder = home / "shop", home / "talks", folder
        support.git(self.tree, "init", "-b", "main")
        self.commit("Begin the shop", "README.md", day=-9)
        self.configure("")
        self.palace = Palace(folder, project=self.tree)
        self.palace.remember("Invoices are sent on Mondays.")

    def configure(self, text):
        support.configure(self.folder, f"[worker]\nenabled = false\n{text}")

    def git(self, *arguments, day=0, who="Dana"):
        when = (START + timedelta(days=day)).isoformat()
        dated = os.environ | {"GIT_AUTHOR_DATE": when, "GIT_COMMITTER_DATE": when}
        command = ["git", "-c", f"user.name={who}", "-c", "user.email=dev@example.com", *map(str, arguments)]
        return subprocess.run(command, cwd=self.tree, env=dated, check=True, capture_output=True, text=True).stdout

    def commit(self, message, *paths, **how):
        for path in (self.tree / one for one in paths):
            path.parent.mkdir(exist_ok=True)
            path.write_text(message, encoding="utf-8")
        self.git("add", ".")
        self.git("commit", "--allow-empty", "-m", message, **how)
        return self.git("rev-parse", "HEAD").strip()

    def talk(self, name="one", branch="main"):
        talk = ClaudeCode(self.talks / f"{name}.jsonl", name, self.tree, branch=branch)
        talk.time = START - timedelta(minutes=5)
        return talk

    def mine(self):
        self.palace.mining.conversations(self.talks)

    def commits(self, query, **filters):
        return [hit for hit in self.palace.recall(query, **filters).results if hit.id.startswith("commit_")]

    def hit(self, query, holding):
        return next(hit for hit in self.palace.recall(query).results if holding in hit.text)


@pytest.fixture
def shop(home, folder):
    made = Shop(home, folder)
    yield made
    made.palace.close()


def test_a_teammates_commit_is_found_by_its_words_and_its_hash_and_opened(shop):
    shop.palace.recall("anything")
    sha = shop.commit(f"{RETRY}\n\nEntire-Checkpoint: 0123456789ab", "hooks.py", who="Mei")
    for query in ("why do webhooks use jittered backoff?", "retry_webhook", sha, sha[:7], f"what did {sha[:8]} do"):
        found = shop.palace.recall(query)
        assert (found.results[0].text, found.results[0].work, found.weak) == (RETRY, "merged", False)
        assert "mentions" not in (found.note or "")
    opened = shop.palace.get(found.results[0].id)
    assert (opened.text, opened.added_by) == (RETRY, "Mei") and "hooks.py" in opened.note
    assert shop.palace.get(sha[:9]) == opened and "jittered" in support.cli("show", opened.id).stdout
    assert shop.palace.recall("Kubernetes ingress").weak


def test_filters_hold(shop):
    shop.commit(RETRY)
    shop.talk().user("Look at the invoices.").assistant("They are fine, as far as I can see.")
    shop.mine(), shop.palace.remember("Seedlings are watered at dawn.", wing="garden")
    for filters in ({"since": "2026-02-27"}, {"before": "2026-03-03"}, {"room": "commits"}, {"wing": "*"}):
        assert shop.commits("jittered backoff", **filters)
    left_out = {"since": "2026-03-03", "before": "2026-02-27", "room": "general", "wing": "garden", "in_session": "one"}
    for name, value in left_out.items():
        assert not shop.commits("jittered backoff", **{name: value})


def test_a_long_message_shows_the_part_that_answers(shop):
    shop.commit("Release the spring changes\n\n" + "Tidy the tables again.\n\n" * 60 + "Refunds round half up now.")
    [hit] = shop.commits("refunds round half up")
    assert hit.text.startswith("Release the spring") and hit.text.endswith("half up now.") and len(hit.text) < 600


def test_amends_rebases_and_deleted_branches_are_followed(shop):
    shop.git("checkout", "-b", "team/retry")
    shop.commit("Retry webhooks thrice", "hooks.py")
    assert [hit.work for hit in shop.commits("retry webhooks")] == ["committed"]
    shop.git("commit", "--amend", "-m", RETRY)
    assert [hit.text for hit in shop.commits("retry webhooks")] == [RETRY]
    shop.git("checkout", "main"), shop.commit("Tidy", "a.py"), shop.git("rebase", "main", "team/retry", day=1)
    assert [hit.id[7:] for hit in shop.commits("retry webhooks")] == [shop.git("rev-parse", "HEAD")[:12]]
    shop.git("checkout", "main")
    assert shop.commits("retry webhooks")
    shop.git("branch", "-D", "team/retry")
    assert not shop.commits("retry webhooks")


def test_a_branch_of_checkpoints_a_secret_and_a_bots_body_are_left_out(shop):
    shop.git("checkout", "--orphan", "snapshots"), shop.commit("Checkpoint zqxj"), shop.git("checkout", "main")
    shop.commit("Bump redis to 6.1\n\nRelease notes zqxj", who="dependabot[bot]")
    shop.commit("Rotate the deploy key\n\nIt was ghp_zqxj" + "a1B2" * 8)
    assert shop.commits("bump redis") and shop.commits("rotate deploy key")
    assert not support.files_holding(shop.folder, "zqxj")


@pytest.mark.parametrize(
    "settings",
    ['[capture]\nmode = "off"', "[capture]\ncommits = 0", '[capture.projects]\n"~/shop/src" = "off"'],
)
def test_the_capture_settings_hold(shop, settings):
    shop.commit(RETRY, "src/hooks.py")
    shop.configure(settings)
    assert not shop.commits("retry webhooks") and not support.files_holding(shop.folder, "jittered")
    shop.configure("")
    assert shop.commits("retry webhooks")
    shop.configure(settings)
    assert not shop.commits("retry webhooks")


def test_a_merge_does_not_tell_of_a_folder_that_is_off(shop):
    shop.configure('[capture.projects]\n"~/shop/src" = "off"')
    shop.git("checkout", "-b", "retry"), shop.commit(RETRY, "src/hooks.py"), shop.git("checkout", "main")
    shop.git("merge", "--no-ff", "retry", "-m", f"Merge pull request #7 from dana/retry\n\n{RETRY}")
    shop.commit("Round the invoices", "bills.py")
    assert shop.commits("round invoices") and not support.files_holding(shop.folder, "jittered")


def test_only_the_projects_own_remotes_say_what_is_merged(shop):
    for remote, message in (("origin", "Round the invoices"), ("mei", RETRY)):
        shop.git("checkout", "--detach", "main")
        shop.git("update-ref", f"refs/remotes/{remote}/main", shop.commit(message, "a.py"))
    shop.git("checkout", "--orphan", "vendored")
    shop.git("update-ref", "refs/remotes/library/main", shop.commit("Parse the tariffs"))
    shop.git("checkout", "main"), shop.git("branch", "-D", "vendored")
    assert [hit.work for hit in shop.commits("round invoices")] == ["merged"]
    assert [hit.work for hit in shop.commits("retry webhooks")] == ["committed"]
    assert not shop.commits("parse tariffs")


def test_a_long_history_is_left_to_a_job_and_kept_to_the_limit(shop, monkeypatch):
    monkeypatch.setattr(reading, "SEARCHING", reading.Pace(1, 5, 5))
    monkeypatch.setattr(shop.palace.worker, "wake", lambda: None)
    shop.configure("[capture]\ncommits = 3")
    names = ["walrus", "ocelot", "gibbon", "tapir"]
    for day, name in enumerate(names):
        shop.commit(f"Feed the {name}", day=day)
    assert [name for name in names if shop.commits(name)] == names[3:]
    assert Runner(shop.palace.store, shop.palace.settings).step(jobs.BACKFILLING)
    assert [name for name in names if shop.commits(name)] == names[1:]


def test_a_search_starts_no_git_while_nothing_changes(shop, monkeypatch):
    shop.commit(RETRY), shop.commits("retry webhooks")
    monkeypatch.setattr(subprocess, "run", None)
    assert shop.commits("retry webhooks")


@pytest.mark.parametrize("option", ["--depth=1", "--filter=tree:0"])
def test_a_clone_that_lacks_history_is_read_without_fetching(shop, home, option):
    shop.commit(RETRY, "hooks.py"), shop.git("config", "uploadpack.allowFilter", "true")
    shop.git("clone", "--no-checkout", option, shop.tree.as_uri(), home / "clone")
    before = sorted((home / "clone/.git/objects").rglob("*"))
    with Palace(shop.folder, project=home / "clone") as there:
        there.remember("This is the clone.")
        assert there.recall("jittered backoff").results[0].text == RETRY
    assert sorted((home / "clone/.git/objects").rglob("*")) == before


def work_on_a_branch(shop):
    shop.git("checkout", "-b", "retry")
    sha, talk = shop.commit(RETRY, "hooks.py"), shop.talk(branch="retry")
    talk.user("Why are payments lost?").edit("hooks.py").commit(RETRY, sha=sha[:7])
    talk.assistant("Payments were lost because the bank throttles us.")
    talk.user("Which currencies do we take?").assistant("We take euros and pounds, and no other currencies.")
    shop.git("checkout", "main")
    return sha


@pytest.mark.parametrize(
    ("steps", "work"),
    [
        ([], "committed"),
        (["merge retry", "branch -d retry"], "merged"),
        (["merge --squash retry", "commit --no-edit", "branch -D retry"], "merged"),
        (["merge --squash retry", "commit -m Payments", "branch -D retry"], "committed"),
        (["branch -D retry"], "abandoned"),
        (["branch -D retry", "reflog expire --expire=all --all", "gc --prune=now"], "committed"),
    ],
)
def test_a_hit_says_what_became_of_its_work(shop, steps, work):
    work_on_a_branch(shop)
    for step in steps:
        shop.git(*step.split(), day=1)
    shop.mine()
    assert shop.hit("why were payments lost", "throttles").work == work
    assert shop.hit("which currencies do we take", "euros").work is None


def test_a_sessions_commit_is_one_hit_and_stays_hidden_with_its_drawer(shop):
    work_on_a_branch(shop), shop.mine()
    [hit] = [hit for hit in shop.palace.recall("jittered backoff").results if "jittered" in hit.text]
    shop.palace.delete(hit.id)
    assert not shop.commits("jittered backoff")


def test_since_then_names_the_later_commits_that_bear_on_a_hit(shop):
    shop.commit("Keep the session cache in a dict", "cache.py", day=-2)
    talk = shop.talk().user("Where should the session cache live?").edit("cache.py")
    talk.assistant("The session cache lives in Redis, because two workers share it.")
    shop.mine()
    assert shop.hit("where does the session cache live", "Redis").since_then == ()
    sha = shop.commit("Move the session cache from Redis to Postgres", "cache.py", day=9)
    shop.commit("Fix a typo", "cache.py", day=10)
    shop.git("checkout", "-b", "idea"), shop.commit("Drop the Redis session cache", "cache.py", day=11)
    shop.git("checkout", "main")
    [line] = shop.hit("where does the session cache live", "two workers").since_then
    assert line.startswith(sha[:8]) and line.endswith("Redis to Postgres")


@pytest.mark.parametrize("by", ["id", "session", "wing", "note"])
def test_a_purged_commit_does_not_come_back(shop, by):
    sha = work_on_a_branch(shop)
    shop.mine()
    note = shop.palace.remember("The bank drops bursts, so `retry_webhook` now waits.").drawer_id
    chosen = {"id": {"ids": [f"commit_{sha[:12]}"]}, "session": {"session": "one"}, "wing": {"wing": "shop"}}
    shop.palace.upkeep.purge(**chosen.get(by, {"ids": [note]}))
    with pytest.raises(NotFound):
        shop.palace.get(f"commit_{sha[:12]}")
    assert not support.files_holding(shop.folder, "jitter") or by == "note"
    shop.palace.remember("The project goes on."), shop.commit("Feed the walrus", "a.py", day=2)
    shop.git("rebase", "main", "retry", day=3)
    assert shop.commits("walrus") and not shop.commits("jittered backoff")


def test_a_commit_that_may_repeat_a_private_span_is_not_kept(shop):
    shop.commit("Add the client Zqxjcorp", "clients.py")
    assert shop.commits("add the client")
    shop.talk().user("Add <private>Zqxjcorp</private> as a client.").edit("clients.py").assistant("It is added.")
    shop.mine(), shop.palace.upkeep.repair()
    assert not shop.commits("add the client") and not support.files_holding(shop.folder, "qxjcorp")
