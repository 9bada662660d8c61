"""The pages on what sessions did, and on what an agent is told."""

import html
import re
from urllib.parse import urlencode

import pytest

from scripts.browsing import pages
from tests.web.visitor import MARKUP, shown
from tests.work_done import worked
from tests.working import NO_MODULE, Shop

pytestmark = pytest.mark.pure

RULE = "Never run the e2e tests unasked."


@pytest.fixture
def shop(palace, home):
    return Shop(palace, home)


def titles(site, **query):
    page = site.get(f"/sessions?{urlencode(query)}").text
    return [shown(one) for one in re.findall(r'<a class="text title".*?</a>', page)]


def words(reply):
    return " ".join(shown(reply.text).split())


def press_beside(site, page, text, label):
    line = next(one for one in page.text.split('<li class="line">')[1:] if text in shown(one.partition("</li>")[0]))
    return site.press(page._replace(text=line), label)


def test_the_timeline_is_filtered_by_subject_date_branch_and_file(shop, visit):
    for word in ("invoice", "basket", "refund"):
        talk = shop.session(branch=f"fix-{word}").user(f"Make the {word} totals round properly.").title(word)
        talk.edit(f"src/{word}.py").edit("src/money.py" if word != "basket" else "README.md")
        talk.commit(f"Round {word} totals half up", sha=f"{shop.count}a2b3c4").assistant(
            f"The {word} totals are right now."
        )
    shop.mine()
    site = visit(shop.palace)
    assert titles(site) == ["refund", "basket", "invoice"]
    assert "2026-03-03 basket The basket totals are right now" in (page := words(site.get("/sessions")))
    assert "2a2b3c4 Round basket totals half up" in page and "fix-basket" in page
    assert titles(site, branch="fix-basket") == titles(site, since="2026-03-03", before="2026-03-04") == ["basket"]
    assert titles(site, file="money.py") == titles(site, file="src/money.py", wing="project") == ["refund", "invoice"]
    assert titles(site, q="invoice")[0] == "invoice" and titles(site, q="3a2b3c4")[0] == "refund"
    assert titles(site, q="totals", branch="fix-refund") == ["refund"] and titles(site, since="7d") == []
    history = words(site.get("/file?path=src/money.py"))
    assert "2 sessions edited it" in history and "Round invoice totals" in history and "basket" not in history


def test_a_subject_is_looked_for_in_every_project(palace, home, visit):
    palace.mining.conversations(worked(home / "here.jsonl", "invoice").path)
    palace.mining.conversations(worked(home / "there.jsonl", "basket").path, wing="other")
    assert sorted(titles(visit(palace), q="round the totals")) == [
        "Round the basket totals",
        "Round the invoice totals",
    ]


def test_a_session_shows_all_that_it_did(shop, visit):
    talk = shop.session().user("Split the refunds into partial and full ones.")
    aim = "# Split refunds\n\nA refund will name the items that it covers, so that the ledger can be checked.\n\n"
    talk.plan(aim + "".join(f"- Step {n} moves one more caller of `refund`.\n" for n in range(90)))
    for number in range(40):
        talk.edit(f"callers/{number}.py")
    talk.edit("callers/7.py").fail("pytest -q", NO_MODULE).run("uv run pytest -q", "3 passed")
    talk.todos("Migrate the old rows", done=["Move the callers"]).assistant("All callers now pass their items.")
    shop.mine()
    page = visit(shop.palace).get("/session?id=s1-").text
    record = " ".join(shown(re.search('<section class="panel record".*?</section>', page, re.DOTALL)[0]).split())
    for said in (
        "claude --resume s1-0123456789abcdef",
        "Plan approved",
        "Step 89 moves one more caller of refund.",
        "41 edits to 40 files callers/7.py 2 edits",
        "callers/39.py",
        "pytest -q passed later",
        "No module named 'shop'",
        "open Migrate the old rows",
        "done Move the callers",
    ):
        assert said in record


def test_each_line_of_the_briefing_is_pinned_dismissed_and_brought_back(shop, visit):
    shop.wrong_test_command(3)
    palace, site = shop.palace, visit(shop.palace)
    palace.remember(RULE, room="preferences")
    before = palace.briefing()
    assert before in shown(site.get("/?plain=1").text)
    pieces = (piece for line in palace.unasked.lines() for piece in line.text.strip(" -[").replace("`", "").split("] "))
    overview = words(site.get("/"))
    assert all(piece in overview for piece in pieces)
    for said, listed in [
        (RULE, f"drawer {RULE}"),
        ("No module named", "pitfall "),
        ("rule number 2", "session Add the discount rule number 2"),
    ]:
        page = press_beside(site, site.get("/"), said, "Dismiss")
        assert said in before and said not in palace.briefing()
        press_beside(site, page, listed, "Bring back")
        assert palace.briefing() == before and palace.unasked.marked() == []
    pinned = press_beside(site, site.get("/"), RULE, "Pin")
    undone = site.press(press_beside(site, pinned, RULE, "Dismiss"), "Undo")
    assert [line.text[-len(RULE) :] for line in palace.unasked.lines() if line.pinned] == [RULE]
    press_beside(site, undone, RULE, "Unpin")
    assert palace.unasked.marked() == []


def test_another_projects_briefing_is_its_own(palace, home, visit):
    palace.remember(RULE, room="preferences")
    palace.mining.conversations(worked(home / "t.jsonl", "basket").path, wing="other")
    site = visit(palace)
    other = site.get(html.unescape(re.search(r'href="(/\?wing=other)"', site.get("/").text)[1]))
    assert "Unfinished on" in words(other) and "Unfinished on" not in words(site.get("/"))
    press_beside(site, other, "Unfinished on", "Dismiss")
    assert (palace.unasked.marked(), [one.id for one in palace.unasked.marked("other")]) == ([], ["s-t"])
    for fields, status in [({"item": "nothing", "state": "pinned"}, 404), ({"item": "s-t", "state": "loud"}, 400)]:
        assert site.post("/briefing", wing="other", **fields).status == status


def test_a_search_shows_sessions_and_fixes(shop, visit):
    shop.wrong_test_command()
    site = visit(shop.palace)
    fixes = words(site.get("/search?" + urlencode({"q": "ModuleNotFoundError: No module named 'shop'"})))
    assert re.search(r"What got past this error before .* uv run pytest .* met in 2 sessions", fixes)
    link = re.search(r'in <a href="(/session\?.*?)#hit"><bdi>Add the discount', site.get("/search?q=discount").text)
    assert 'id="hit"' in site.get(html.unescape(link[1])).text
    assert "2 sessions, the latest first" in words(site.get("/search?q=what+was+I+working+on"))


def test_what_a_session_did_is_only_ever_text(shop, visit):
    for _ in range(2):
        talk = shop.session(branch=MARKUP).user(f"Round the totals properly. {MARKUP}").title(f"`{MARKUP}` {MARKUP}")
        talk.plan(f"# Round totals\n\n{MARKUP}").edit(MARKUP.replace("/", "")).todos(MARKUP).commit(MARKUP)
        talk.fail("pytest -q", f"{NO_MODULE} {MARKUP}").run("uv run pytest -q").assistant(f"It rounds now. {MARKUP}")
    shop.mine()
    site, found = visit(shop.palace), pages(shop.palace)
    for path in [*(found[kind] for kind in ("overview", "sessions", "work", "file")), "/search?q=round+totals"]:
        page = site.get(path).text
        assert "<img src=x" not in page and "&lt;img src=x" in page, path


def test_a_question_is_shown_with_its_answer(shop, visit):
    shop.session().user("Why does the nightly export stall?").assistant("It waits for `pg_dump` to release a lock.")
    shop.mine()
    assert "Agent: It waits for pg_dump to release" in words(visit(shop.palace).get("/search?q=export+stall&limit=2"))
