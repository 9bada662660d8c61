"""The digest takes what became of each branch from git, and keeps to its project."""

import pytest

from tests.commands import command, command_json
from tests.transcripts import ClaudeCode
from tests.work.shop import Shop

pytestmark = pytest.mark.pure

SINCE = "2026-03-02T08:00:00Z"
SUBJECTS = ["Add the refunds table", "Refund part of an order"]
# How a branch ends, as git commands that are run on main.
ENDINGS = {
    "merge commit": ("merged", [["merge", "--no-ff", "refunds"]]),
    "pull request": ("merged", [["merge", "--no-ff", "-m", "Merge pull request #4 from ada/refunds", "refunds"]]),
    "rebase": ("merged", [["cherry-pick", "main..refunds"]]),
    "squash": ("merged", [["merge", "--squash", "refunds"], ["commit", "-m", "Partial refunds (#4)"]]),
    "listing squash": (
        "merged",
        [["merge", "--squash", "refunds"], ["commit", "-m", "Refunds (#4)", "-m", "* " + "\n* ".join(SUBJECTS)]],
    ),
    "none": ("committed", []),
}


@pytest.fixture
def shop(palace):
    """Main has moved on, by somebody else, since the branch was made."""
    shop = Shop(palace).begin()
    shop.git("checkout", "-b", "refunds")
    for minute, subject in enumerate(SUBJECTS, 10):
        shop.write("refunds.py", f"step_{minute} = 1\n").commit(subject, minute)
    shop.git("checkout", "main", minute=15)
    shop.write("other.py", "x = 1\n").commit("Add the refunds page", 20, author="Bo <bo@example.com>")
    return shop


def fates(found):
    states = ("merged", "committed", "abandoned")
    return {
        (name, one.branch): [made.subject for made in one.commits] for name in states for one in getattr(found, name)
    }


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize("ending", ENDINGS)
def test_git_says_what_became_of_a_branch(shop, palace, ending, is_deleted):
    state, steps = ENDINGS[ending]
    for step in steps + [["branch", "-D", "refunds"]] * is_deleted:
        shop.git(*step, minute=30)
    shop.write("refunds.py", "later = 1\n").commit("Log each refund", 40)
    state = "abandoned" if is_deleted and not steps else state
    assert fates(palace.work.digest(SINCE)) == {
        (state, "refunds"): SUBJECTS,
        ("committed", "main"): ["Log each refund"],
    }
    assert fates(palace.work.digest("2026-03-02T09:35:00Z")) == {("committed", "main"): ["Log each refund"]}


@pytest.mark.parametrize("how", [["branch", "-m", "refunds", "payback"], ["branch", "payback", "refunds"]])
def test_work_that_lives_on_under_another_name_is_not_abandoned(shop, palace, how):
    shop.git(*how)
    shop.git("update-ref", "-d", "refs/heads/refunds")
    assert fates(palace.work.digest(SINCE)) == {("committed", "payback"): SUBJECTS}


def test_a_commit_of_another_clone_is_merged_if_the_trunk_names_it_and_is_never_abandoned(shop, palace):
    for name, subject in (("taxes", "Round the taxes"), ("fees", "Waive the fees")):
        talk = shop.talk(name, 21)
        talk.branch = name
        talk.user(f"Please see to the {name}.").commit(subject, f"abc{len(name)}def")
    shop.mine()
    shop.write("taxes.py", "x = 1\n").commit("Round the taxes (#7)", 30)
    shop.write("tips.py", "x = 1\n").commit("Add tips (#8)", 31)
    assert fates(palace.work.digest(SINCE)) == {
        ("merged", "main"): ["Add tips (#8)"],
        ("merged", "taxes"): ["Round the taxes"],
        ("committed", "fees"): ["Waive the fees"],
        ("committed", "refunds"): SUBJECTS,
    }


def test_a_commit_that_was_amended_elsewhere_before_its_branch_was_merged_is_not_waiting(shop, palace):
    talk = shop.talk("early", 5)
    talk.branch = "refunds"
    talk.user("Please see to the refunds.").commit("Draft the refunds table", "abc1def")
    shop.mine()
    shop.git("merge", "--no-ff", "refunds", minute=30)
    assert fates(palace.work.digest(SINCE)) == {("merged", "refunds"): SUBJECTS}


def test_the_note_has_open_work_and_the_persons_decisions_of_this_project_as_plain_text(shop, home):
    shop.write("a.py", "x = 1\n").commit("Show `<b>` and <img src=x> as [text](http://localhost)", 21)
    talk = shop.session("open", 25).user("We decided to keep totals in cents because floats drift.")
    talk.assistant("I decided to use a decimal column because it is exact.")
    talk.plan("# Split the ledger by year\n\nThe ledger table is too large to vacuum, so each year gets a partition.")
    (home / "acme").mkdir()
    other = ClaudeCode(shop.transcripts / "acme.jsonl", "acme", home / "acme")
    other.user("We decided to buy Zanzibar because it is cheap.").commit("Buy Zanzibar")
    shop.mine()
    note = command("digest", "--since", SINCE).stdout
    assert "- **refunds**\n  - Add the refunds table\n" in note and "uncommitted: totals.py" in note
    assert r"Show `<b>` and \<img src=x> as [text\](http" in note
    assert "in cents" in note and "  - Split the ledger by year\n" in note.partition("## Decisions")[2]
    assert "decimal column" not in note and "Zanzibar" not in note
    there = command_json("digest", "--since", SINCE, "--wing", "acme")
    assert (
        there["committed"][0]["commits"][0]["subject"] == "Buy Zanzibar" and "cents" not in str(there) and there["note"]
    )
    assert "**acme: main**" in command("digest", "--since", SINCE, "--wing", "*").stdout


def test_an_empty_period_and_a_wrong_one_say_so(palace):
    assert "Nothing" in command("digest").stdout
    Shop(palace).git("init")
    assert command_json("digest")["merged"] == [] and "note" not in command_json("digest")
    assert all("7d" in command("digest", "--since", one, code=1).stderr for one in ("soon", "2999-01-01", ""))


def test_a_squash_of_a_sessions_edits_is_no_commit_of_its_branch(shop):
    (talk := shop.talk("first", 9)).branch = "refunds"
    talk.user("Refund part of an order.").edit("refunds.py").assistant("Orders can now be refunded in part.")
    shop.git("merge", "--squash", "refunds")
    shop.commit("Partial refunds (#4)", 30)
    talk.commit(SUBJECTS[-1], shop.git("rev-parse", "refunds"))
    shop.git("branch", "-D", "refunds")
    shop.mine()
    assert fates(shop.palace.work.digest("2026-03-02T09:00:00Z")) == {("merged", "refunds"): list(SUBJECTS)}
