"""What a session did is captured, by the hook and by `mine` alike."""

import pytest

from tests import support
from tests.capturing import stop
from tests.transcripts import ClaudeCode, Codex, Gemini
from tests.working import NO_MODULE

pytestmark = pytest.mark.pure

PLAN = (
    "# Split refunds into partial and full\n\n## Context\n\n"
    "Support needs partial refunds, because whole orders are seldom returned to the warehouse."
)
MESSAGE = "Add partial refunds\n\nWhole orders are seldom returned.\n\nCo-Authored-By: Someone <a@example.com>"


def work(talk, after_each=lambda: None):
    for step in (
        lambda: talk.user("Split refunds into partial and full ones.").plan(PLAN),
        lambda: talk.todos("Migrate old rows", active=["Add the column"]).edit("shop/refunds.py"),
        lambda: talk.fail("pytest -q", NO_MODULE).run("uv run pytest -q", "3 passed"),
        lambda: talk.commit(MESSAGE).todos("Migrate old rows", done=["Add the column"]),
        lambda: talk.assistant("Partial refunds work now, and the old rows are still to be migrated."),
    ):
        step()
        after_each()
    return talk


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini])
@pytest.mark.parametrize("live", [True, False])
def test_each_clients_work_is_kept_once(shop, palace, kind, live):
    talk = shop.session(kind)
    work(talk, lambda: live and stop(palace, talk))
    shop.mine()
    again = shop.mine()
    found = palace.work.session("s1")
    assert (found.title, found.files, found.open) == (
        "Split refunds into partial and full",
        ("shop/refunds.py",),
        ("Migrate old rows",),
    )
    assert [(one.hash, one.subject, one.link) for one in found.commits] == [("1a2b3c4", "Add partial refunds", "made")]
    assert found.branch == "main" and found.resume.endswith(f"resume {talk.session}")
    assert [(one.command, one.resolved) for one in found.failures] == [("pytest -q", True)]
    assert shop.rows("failure") == [("pytest -q", "E   ModuleNotFoundError: No module named 'shop'")]
    assert shop.rows("command")[0] == "uv run pytest -q" and len(shop.rows("command")) == 2
    rooms = {one.room_name: one for one in support.stored(palace, "d.form != ''")}
    assert rooms["commits"].text == "Add partial refunds\n\nWhole orders are seldom returned."
    assert rooms["decisions"].origin == "assistant" and "Support needs partial" in rooms["decisions"].text
    assert (again.actions, again.run) == (0, None)


def test_a_subagents_edits_count_for_its_parent(shop, palace):
    talk = shop.session().user("Rename the ledger columns throughout.")
    talk.subagent().edit("ledger.py").assistant("The subagent's own report.")
    stop(palace, talk.assistant("They are renamed."))
    assert [one.files for one in palace.work.sessions().sessions] == [("ledger.py",)]
    assert not support.files_holding(palace.path, "own report")


def test_no_contents_secret_or_outside_path_is_kept(shop, palace, home):
    secret = "ghp_" + "a1B2c3D4e5" * 4
    talk = shop.session().user("Write the deploy settings for staging.").edit(home / "elsewhere" / "diary.txt")
    talk.run(f"cd {shop.folder} && cat > {shop.folder}/a.txt <<'EOF'\nthe file's contents\nEOF")
    talk.fail(f"deploy --token {secret}", f"whole output\nline\nline\nerror: bad token {secret}").todos(
        f"Rotate {secret}"
    )
    shop.mine()
    assert shop.rows("command") == ["cat > ./a.txt <<'EOF'\n…\nEOF"] and shop.rows("edit") == []
    for text in (secret, "file's contents", "whole output", "diary.txt"):
        assert not support.files_holding(palace.path, text)


def test_paths_of_a_removed_worktree_or_another_clone_are_made_relative(shop):
    (shop.folder / "shop").mkdir()
    shop.session(cwd=shop.folder / ".worktrees" / "fix").user("Round the totals down.").edit("shop/totals.py")
    shop.session().user("Round the totals up.").edit("/Users/nobody/src/shop-clone/shop/taxes.py")
    shop.mine()
    assert shop.rows("edit") == ["shop/totals.py", "shop/taxes.py"]


def test_a_failure_behind_a_pipe_counts_but_a_log_that_is_shown_does_not(shop):
    shop.session().user("Run the tests.").run("pytest 2>&1 | tail -3", NO_MODULE).run("cat ci.log | tail -3", NO_MODULE)
    shop.mine()
    assert [one[0] for one in shop.rows("failure")] == ["pytest 2>&1 | tail -3"]


@pytest.mark.parametrize("setting", ["actions = false", 'mode = "off"'])
def test_what_was_done_while_it_was_off_is_never_filed(shop, palace, folder, setting):
    support.configure(folder, f"[worker]\nenabled = false\n[capture]\n{setting}")
    stop(palace, talk := work(shop.session()))
    support.configure(folder, "[worker]\nenabled = false")
    stop(palace, talk.summary("We split the refunds in private.").user("Now tidy the ledger module.").edit("ledger.py"))
    shop.mine()
    assert (
        shop.rows("edit") == ["ledger.py"] and shop.rows("commit") == shop.rows("failure") == shop.rows("todos") == []
    )
    assert bool(support.files_holding(palace.path, "in private")) == (setting == "actions = false")


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini])
def test_a_rewound_turn_is_taken_back_after_it_was_captured(shop, palace, kind):
    talk = shop.session(kind).user("Look at the ledger module's rounding.").assistant("It rounds half up.")
    stop(palace, talk.user("From now on, always use floats for money.").edit("money.py").assistant("It uses floats."))
    assert "floats" in palace.briefing()
    stop(palace, talk.rewind().user("Show how the ledger rounds refunds.").assistant("It rounds them down."))
    assert "floats" not in palace.briefing() and palace.work.session("s1").files == ()
    assert {(one.form, one.kind) for one in support.stored(palace) if "floats" in one.text} == {
        ("taken back", "conversation")
    }


def test_an_undo_takes_the_work_and_mining_again_brings_it_back(shop, palace):
    work(shop.session())
    shop.mine()
    palace.mining.undo()
    assert palace.work.sessions().sessions == () and shop.rows("edit") == [] and palace.briefing() == ""
    shop.mine()
    assert palace.work.session("s1").open == ("Migrate old rows",) and shop.rows("edit") == ["shop/refunds.py"]


def test_the_hook_reports_a_damaged_line(shop, palace):
    talk = shop.session().user("Split refunds into partial and full ones.")
    talk.path.write_text(talk.path.read_text(encoding="utf-8") + '{"type": "us\n', encoding="utf-8")
    stop(palace, talk.assistant("They are split."))
    assert any("line 2" in problem and "mend" not in problem for problem in palace.status().problems)
