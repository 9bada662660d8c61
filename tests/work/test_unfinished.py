from datetime import timedelta

import pytest

from mempalace_mcp.git.state import State
from mempalace_mcp.store import sessions
from mempalace_mcp.text import opener
from mempalace_mcp.work import unfinished
from mempalace_mcp.work.story import Story
from tests.transcripts import Codex, Copilot, Gemini, OpenCode
from tests.work.shop import MORNING, Shop

pytestmark = pytest.mark.pure
ASKED, ANSWER = "把发票编号改成数据库序列，并保留旧的编号。", "发票编号已经改好了，旧的编号都还在。"
PLAN = "# 发票编号\n\n1. 修改 totals.py\n2. 新建 backfill.py\n3. 运行测试"


@pytest.fixture
def shop(palace):
    return Shop(palace).begin()


def left(shop, days=0):
    shop.mine()
    with shop.palace.store.read() as db:
        story = Story(db, sessions.require(db, "first"))
        found = unfinished.still(db, story, State(str(shop.top)), MORNING + timedelta(days, hours=5))
    return {name: value for name, value in vars(found).items() if value}


def begun(shop):
    return shop.write("totals.py", "a = 1\n").talk("first", 0).user(ASKED).edit("totals.py")


def limit(talk):
    said = {"model": "<synthetic>", "content": [{"type": "text", "text": "You've hit your limit"}]}
    return talk.record("assistant", message=said, isApiErrorMessage=True, error="rate_limit")


ENDINGS = [
    (lambda talk: talk.assistant(ANSWER), set()),
    (lambda talk: talk, {"is_cut_off"}),
    (lambda talk: talk.assistant(ANSWER).user("thanks"), set()),
    (lambda talk: talk.assistant(ANSWER).user("yes").run("ls"), {"is_cut_off"}),
    (lambda talk: talk.assistant(ANSWER).run("ls"), {"is_cut_off"}),
    (limit, {"is_cut_off", "stopped_by"}),
    (lambda talk: limit(talk).user("继续").assistant(ANSWER), set()),
    (lambda talk: talk.todos("回填旧数据").assistant(ANSWER), {"todos"}),
    (lambda talk: talk.plan(PLAN).edit("totals.py").assistant(ANSWER), {"steps"}),
    (lambda talk: talk.plan(PLAN).edit("totals.py").edit("backfill.py").assistant(ANSWER), set()),
    (lambda talk: talk.fail("pytest", "1 failed").run("ruff check .").assistant(ANSWER), {"check"}),
    (lambda talk: talk.fail("pytest", "1 failed").run("uv run pytest -q").assistant(ANSWER), set()),
    (lambda talk: talk.fail("git -C . commit -am x", "error: hook failed").assistant(ANSWER), {"refused"}),
]


@pytest.mark.parametrize(("ending", "facts"), ENDINGS)
def test_each_fact_is_said_until_the_work_is_committed(shop, ending, facts):
    ending(begun(shop))
    assert set(left(shop)) == {"uncommitted", *facts}
    shop.commit("Number invoices", 60)
    assert not left(shop)
    shop.write("totals.py", "by = 'hand'\n")
    assert not left(shop)


STOPS = {
    Codex: lambda talk, why: talk.record("event_msg", type="error", message=why),
    Copilot: lambda talk, why: talk.record("session.error", message=why),
    Gemini: lambda talk, why: talk.record("error", f"[API Error: {why}]"),
    OpenCode: lambda talk, why: talk.record("assistant", error={"name": "APIError", "data": {"message": why}}),
}


@pytest.mark.parametrize("kind", STOPS)
@pytest.mark.parametrize(("why", "cause"), [("Rate limit reached", "a usage limit"), ("Overloaded", "an API error")])
def test_each_client_says_what_stopped_a_turn(shop, kind, why, cause):
    STOPS[kind](kind(shop.transcripts / "t.jsonl", "first").user(ASKED), why)
    assert left(shop) == {"is_cut_off": True, "stopped_by": cause}


def test_a_refused_push_is_said_until_the_remote_has_the_commit(shop):
    begun(shop).commit("Number invoices").fail("git push", "error: failed to push some refs").assistant(ANSWER)
    shop.commit("Number invoices", 0.5)
    assert left(shop)["refused"][0] == "push"
    shop.git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert not left(shop)


@pytest.mark.parametrize("ending", ["merged", "went on", "continued"])
def test_a_commit_made_on_the_way_does_not_finish_the_work(shop, ending):
    shop.git("checkout", "-b", "numbers")
    (talk := shop.write("totals.py", "a = 1\n").talk("first", 0)).branch = "numbers"
    limit(talk.user(ASKED).edit("totals.py").commit("Add it", shop.commit("Add it", 5 / 60)))
    assert left(shop)["stopped_by"] == "a usage limit"
    (later := shop.talk("later", 30)).branch = "numbers"
    if ending == "merged":
        shop.git("checkout", "-B", "main")
    elif ending == "went on":
        later.user("回填旧的发票数据").edit("backfill.py")
    else:
        later.user(opener.prompt("first", "/tmp/handoff.md")).assistant("Nothing was left to do, so I changed nothing.")
    assert not left(shop)


def test_the_briefing_leads_with_the_request_that_was_cut_off_and_says_what_the_user_turned_down(shop):
    talk = shop.talk("first", 0).user("Explain how the tax module rounds totals.").assistant("It rounds them half up.")
    limit(talk.user(ASKED).plan(PLAN.partition("\n")[2], approved=False).refuse("git commit -am x"))
    shop.write("totals.py", "a = 1\n").mine()
    said = shop.palace.briefing()
    assert said.index(ASKED) < said.index("Explain") and "not known to be approved" in said and "turned down" in said


def test_work_on_the_trunk_is_done_once_it_is_committed_on_a_new_branch(shop):
    limit(begun(shop))
    shop.git("checkout", "-b", "numbers")
    assert left(shop)["is_cut_off"]
    shop.commit("Number invoices", 60)
    assert not left(shop)


def test_a_failed_check_is_said_until_it_stops_failing(shop):
    begun(shop).fail("pytest", "1 failed").assistant(ANSWER)
    again = shop.talk("again", 30).user("Run the tests again.").fail("pytest", "1 failed")
    assert "check" in left(shop)
    again.run("pytest", "2 passed")
    assert "check" not in left(shop)


def test_edits_in_another_worktree_are_told_with_its_folder(shop, home):
    shop.git("worktree", "add", str(home / "beside"))
    (talk := Shop(shop.palace, home / "beside").write("totals.py", "a = 1\n").talk("first", 0)).branch = "beside"
    limit(talk.user(ASKED).edit("totals.py"))
    shop.mine()
    assert f"{home / 'beside'}: totals.py" in shop.palace.briefing()


def test_work_is_abandoned_once_its_edits_are_put_back(shop):
    shop.write("totals.py", "a = 0\n").commit("Add totals", -60)
    begun(shop).todos("回填旧数据").assistant(ANSWER)
    assert set(left(shop, days=30)) == {"todos", "uncommitted"}
    shop.git("checkout", ".")
    assert not left(shop)


def test_a_plan_is_abandoned_once_other_work_has_gone_on(shop):
    shop.talk("first", 0).user(ASKED).plan(PLAN)
    shop.talk("question", 30).user("What does the README say about the shop?").assistant("It says only that.")
    assert len(left(shop)["steps"]) == 3
    assert not left(shop, days=30)


def test_a_later_session_takes_over_the_files_that_it_edits(shop):
    limit(begun(shop))
    shop.session("other", 30, "README.md")
    assert left(shop)["stopped_by"] == "a usage limit"
    shop.session("next", 60)
    assert not left(shop)


def test_no_program_that_the_repository_names_is_run(shop):
    shop.write(".gitattributes", "* filter=mark\n").write("totals.py", "a = 1\n").commit("Add totals", -60)
    shop.git("config", "filter.mark.clean", "touch ran; cat")
    shop.git("config", "filter.mark.required", "true")
    (shop.top / "totals.py").write_text("a = 2\n", encoding="utf-8")
    assert State(str(shop.top)).uncommitted == {"totals.py"}
    assert not (shop.top / "ran").exists()
