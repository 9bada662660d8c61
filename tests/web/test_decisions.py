"""What a person decides on the page, and what the page then shows, in real Chromium."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from mempalace_mcp.errors import ModelUnavailable
from mempalace_mcp.rules import deliveries
from mempalace_mcp.text import times
from scripts.browsing import serving
from tests import support
from tests.capturing import stop
from tests.commands import command
from tests.repositories import CLIENT, Repository, note
from tests.search import test_commits
from tests.transcripts import ClaudeCode
from tests.web.pressing import AUDIT, go, press, told
from tests.web.test_access import started_ui
from tests.web.visitor import drawer_saying
from tests.work.shop import Shop

pytestmark = pytest.mark.pure

TIMEOUTS = [f"The gateway timeout is {seconds} seconds." for seconds in (30, 60, 90)]


def answers(palace, query="gateway timeout"):
    return sorted(support.texts(palace.recall(query, counted=False)))


def decide_twice(palace, word, first, again):
    for days in (first, again):
        text = f"We {'decided' if days == first else 'agreed'} that {' '.join(word + one for one in 'abcdefghijkl')}."
        palace.remember(text, room="decisions", session_id=f"{word}{days}", recorded_at=times.now() - timedelta(days))


@pytest.fixture
def zone():
    with pytest.MonkeyPatch.context() as patch:
        yield lambda name: (patch.setenv("TZ", name), time.tzset())
    time.tzset()


def test_the_overview_says_what_is_told_what_works_what_waits_and_what_is_open(palace, home, enter):
    working = palace.rules.add("Lint before you commit.", before_command="git commit").rule_id
    page = enter(palace)
    expect(page.locator("#waiting li:visible")).to_have_text(["Nothing needs your word."])
    expect(page.locator("#rules .badge")).to_have_text(["too soon to tell"])
    page.get_by_role("link", name="Add a rule").click()
    page.get_by_label("What every agent should do").fill("Never force a push.")
    page.get_by_label("Before the command").fill("git push")
    press(page, "Add")
    told(page, "Saved")
    [noisy] = [one.id for one in palace.rules.listed() if one.id != working]
    for _ in range(4):
        deliveries.log(palace.store.folder, deliveries.HELD, [working, noisy])
        deliveries.log(palace.store.folder, deliveries.UNHEEDED, [noisy])
    palace.rules.add("Keep commits small.", propose=True)
    for text in TIMEOUTS:
        palace.remember(text), palace.remember(text, wing="other")
    talk = ClaudeCode(home / "t.jsonl").user("Move invoice numbers into a sequence.").edit("billing.py")
    stop(palace, talk.todos("Backfill the old rows").assistant("The sequence is in place."))
    go(page, "/")
    waiting = ["Rules to accept1", "Rules to reword1", "Conflicts1", "In other wings1"]
    expect(page.locator("#waiting li:visible")).to_have_text(waiting)
    expect(page.locator("#rules .badge")).to_have_text(["noisy", "working"])
    expect(page.locator("#unfinished li")).to_contain_text(["Backfill the old rows"])
    expect(page.locator("#briefing")).to_contain_text(TIMEOUTS[2])
    assert page.evaluate(AUDIT) == []


def test_three_values_are_one_case_and_the_one_kept_answers_with_its_challenge(palace, enter):
    ids = [palace.remember(text).drawer_id for text in TIMEOUTS]
    palace.trust.challenge(ids[0], "It names the wrong gateway.")
    go(page := enter(palace), "/review")
    for place, kept in enumerate(TIMEOUTS):
        expect(page.locator("article mark")).to_have_text(["30 seconds", "60 seconds", "90 seconds"])
        expect(page.locator("article")).to_have_count(1)
        press(page.locator(".rival").nth(place), "Keep this one")
        told(page, "Resolved" if place else "stays under Contested")
        assert (answers(palace), palace.trust.conflicts()) == ([kept], [])
        assert [one.why for one in palace.trust.contested()] == ([] if place else ["It names the wrong gateway."])
        press(page, "Undo")
        told(page, "Undone")
    press(page, "All are right")
    told(page, "Settled")
    assert answers(palace) == TIMEOUTS
    press(page, "Undo")
    told(page, "Undone")
    assert len(palace.trust.conflicts()) == 2


def test_a_case_that_another_tab_closed_leads_back_to_what_was_decided(palace, enter):
    older, newer = (palace.remember(text).drawer_id for text in TIMEOUTS[:2])
    page = enter(palace)
    for button in ("Both are right", "Keep the newer"):
        go(page, "/review")
        palace.trust.resolve(newer, older, by="ana")
        press(page, button)
        expect(page.get_by_role("status").locator("b")).to_have_text(["Kept", "Superseded"])
        assert "/review" in page.url and answers(palace) == TIMEOUTS[:1]
        palace.trust.undo(newer)


def test_a_deleted_file_is_one_case_and_archiving_a_correction_revives_nothing(palace, home, enter):
    code = Repository(home / "project").begin({"client.py": CLIENT, "README.md": "A shop."}, "2025-01-10T12:00:00Z")
    wrong = note(palace, "Invoices go out by fax.")
    correction = note(palace, "Invoices go out through `send_invoice` in client.py.", supersedes=wrong)
    for text in ("Billing lives in client.py.", "`Ledger.close` in client.py waits.", "`send_invoice()` retries."):
        note(palace, text)
    (code.top / "client.py").unlink()
    go(page := enter(palace), "/review?tab=stale")
    expect(page.locator("article h2")).to_have_text(["4 memories: client.py is gone"])
    press(page, "All 4 still hold")
    told(page, "Verified")
    assert palace.staleness.check().count == 0
    press(page, "Undo")
    page.locator("article summary").click()
    press(page.locator(".rival", has_text=correction), "Archive")
    told(page, "Archived")
    assert palace.get(wrong).trust_status == "superseded" and "by fax" not in " ".join(answers(palace, "fax"))
    palace.trust.verify_stale(palace.staleness.check().groups[0].id)
    press(page, "All 3 still hold")
    expect(page.get_by_role("status").locator("b")).to_have_text(["Verified"] * 3)


def test_pulse_scans_every_period_or_says_how_far_it_went_and_a_mark_is_undone(palace, enter):
    decide_twice(palace, "apple", 85, 70), decide_twice(palace, "birch", 20, 2)
    palace.metrics.scan()
    go(page := enter(palace), "/pulse?since=90d")
    reached = times.local_day(times.stamp(times.now() - timedelta(30)))
    expect(page.locator(".notice")).to_contain_text(reached)
    assert reached in " ".join(palace.stats("90d").notes) and reached not in " ".join(palace.stats().notes)
    go(page, "/pulse")
    press(page, "Scan now")
    page.get_by_role("link", name="90 days").click()
    expect(page.locator(".tile", has_text="Re-derivations detected")).to_contain_text("2 of 4")
    expect(page.locator(".notice")).to_have_count(0)
    press(page.locator("article").first, "The same decision")
    press(page, "Undo")
    told(page, "Undone")
    found = palace.metrics.re_derivations()
    assert ([pair.mark for pair in found.pairs], found.precision.of) == ([None], 0)


def test_marks_that_arrive_by_sync_are_shown_and_their_removal_goes_back(machine, remote, enter):
    here, there = machine("here"), machine("there")
    decide_twice(there, "apple", 20, 2)
    [pair] = there.metrics.scan_re_derivations().pairs
    there.metrics.mark(pair.id, False), there.unasked.pin(pair.later.drawer_id)
    for palace in (there, here):
        palace.sync.init(remote), palace.sync.run()
    page = enter(here)
    expect(page.locator(".line", has_text="We agreed").get_by_role("button", name="Unpin")).to_be_visible()
    go(page, "/pulse")
    press(page, "Scan now")
    expect(page.locator("article")).to_contain_text("Marked: not the same")
    press(page, "Remove the mark")
    told(page, "Undone")
    here.sync.run(), there.sync.run()
    assert there.metrics.explain(pair.id).pair.mark is None


@pytest.mark.parametrize(("name", "at"), [("PST8", "2026-03-21T03:00Z"), ("NZDT-13", "2026-03-19T18:00Z")])
def test_days_are_local_throughout(machine, home, enter, zone, name, at):
    zone(name)
    start = datetime.fromisoformat(at)
    palace = machine("one", clock=lambda: start + timedelta(hours=1))
    talk = ClaudeCode(home / "t.jsonl", start=start).user("Why does the export stall?")
    palace.mining.conversations(talk.assistant("It waits for a table lock.").path)
    page = enter(palace)
    go(page, "/pulse")
    expect(page.locator(".tile svg").first.locator("text").last).to_have_text("03-20")
    expect(page.locator("tbody th").last).to_have_text("2026-03-20")
    later = machine("one")
    for day in (19, 20, 21):
        later.remember(f"The export ran on day {'x' * day}.", recorded_at=f"2026-03-{day}")
    go(page, "/sessions?since=2026-03-20&before=2026-03-21")
    expect(page.locator(".days h2")).to_have_text(["2026-03-20"])
    go(page, "/search?q=export&since=2026-03-20&before=2026-03-21")
    expect(page.locator(".rows a.text", has_text="ran on day")).to_have_count(1)
    expect(page.locator(".rows")).to_contain_text("export stall")
    assert set(page.locator(".rows time").all_inner_texts()) == {"2026-03-20"}
    assert not palace.work.sessions(since="2026-03-21").sessions + palace.work.sessions(before="2026-03-20").sessions
    assert palace.work.sessions().sessions[0].date == "2026-03-20"


def test_a_drawer_is_pinned_from_its_page_and_a_full_briefing_says_what_gave_way(palace, home, enter):
    talk = ClaudeCode(home / "t.jsonl").user("Move invoice numbers into a sequence. " * 6).edit("billing.py")
    stop(palace, talk.todos("Backfill the old rows").assistant("We decided to use a sequence, because gaps are fine."))
    palace.remember("Never run the e2e tests unasked, since each run costs money. " * 4, room="preferences")
    drawer, page = drawer_saying(palace, "gaps are fine"), enter(palace)
    go(page, f"/drawers/{drawer}")
    page.get_by_label("Importance, in days").fill("1")
    retained = palace.get(drawer).retention
    press(page, "Set importance")
    told(page, "Importance set")
    assert drawer not in palace.briefing() and palace.get(drawer).retention <= retained
    press(page, "Pin")
    told(page, "will hold it")
    assert drawer in palace.briefing()
    press(page, "Unpin")
    told(page, "neither")
    assert "Backfill the old rows" in palace.briefing()
    *others, last = (palace.remember(f"{one * 9} " * 20).drawer_id for one in "abcdefghij")
    notes = [palace.unasked.pin(one).note for one in others]
    go(page, f"/drawers/{last}")
    press(page, "Pin")
    told(page, "1 pin")
    [unsaid] = [one for one in [*others, last] if one not in palace.briefing()]
    for said in (page.get_by_role("status").inner_text(), command("pin", last).stdout):
        assert unsaid in said and "1 recent session" in said and "1 preference" in said
    assert notes[0] is None and "1 preference" in notes[-1]


def test_lowering_an_old_preference_does_not_bring_it_into_the_briefing(palace, home):
    palace.mining.conversations(ClaudeCode(home / "t.jsonl").user("Always sort the imports by name.").path)
    old = drawer_saying(palace, "sort the imports")
    assert old in palace.briefing()
    palace.rate(old, importance=1)
    assert old not in palace.briefing()
    buried = palace.remember("The office is in Porto.").drawer_id
    for number in range(30):
        palace.unasked.dismiss(palace.remember(f"Remark {'x' * (number + 2)}.").drawer_id)
    for importance, is_said in ((1, False), (300, True)):
        palace.rate(buried, importance=importance)
        assert (buried in palace.briefing()) is is_said


def test_commits_by_hand_stand_at_their_time(palace, enter):
    shop = Shop(palace).begin()
    talk = shop.talk("a", 0)
    for step, name in enumerate(("totals", "taxes", "fees")):
        talk.user(f"Round the {name} half to even.").edit(f"{name}.py").assistant(f"The {name} now round so.")
        shop.write(f"{name}.py", "rounded = True\n").commit(f"Commit the {name}", step * 10 + 5)
        talk.time += timedelta(minutes=10)
    shop.mine()
    assert len(shop.commits()["a"]) == 3
    go(page := enter(palace), "/session?id=a")
    said = [f"{verb} {name}" for name in ("totals", "taxes", "fees") for verb in ("Round the", "The", "Commit the")]
    expect(page.locator(".turn .prose")).to_contain_text(said)
    expect(page.locator(".turn time").last).to_have_attribute("datetime", "2026-03-02T09:25:00Z")


@pytest.mark.parametrize("begun", ["2026", "2026-03"])
def test_an_entity_has_its_oldest_fact_first_and_only_the_successor_is_current(machine, enter, begun):
    palace = machine("one", clock=lambda: datetime(2026, 6, 10, 12, tzinfo=UTC))
    for value, start, end in (("Postgres", "2019", "2026"), ("SQLite", begun, None), ("MySQL", None, "2019")):
        palace.facts.add("orders", "runs_on", value, valid_from=start, valid_to=end)
    go(page := enter(palace), "/entity?name=orders")
    expect(page.locator(".timeline li")).to_contain_text(["MySQL", "Postgres", "SQLite"])
    expect(page.locator(".timeline .badge")).to_have_text(["ended", "ended", "current"])
    for facts in (palace.facts.query("orders", as_of="2026-06").facts, palace.recall("orders").facts):
        assert [one.object for one in facts] == ["SQLite"]
    assert palace.facts.stats().current_facts == palace.browse.entities("orders").items[0].current == 1


def test_a_subject_that_many_sessions_match_is_paged(palace, home, enter):
    for number in range(27):
        talk = ClaudeCode(home / "talks" / f"{number}.jsonl", f"s{number}")
        talk.user(f"Speed up export job {number}.").assistant(f"Job {number} now streams its rows.")
    palace.mining.conversations(home / "talks")
    with suppress(ModelUnavailable):  # Vectors that arrived between two pages would change the order.
        palace.wait_until_indexed()
    go(page := enter(palace), "/sessions?q=export")
    expect(page.locator(".pager")).to_contain_text("1–25 of 27")
    links = page.locator("a.title")
    first = links.evaluate_all("all => all.map(one => one.href)")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("26–27 of 27")
    assert len({*first, *links.evaluate_all("all => all.map(one => one.href)")}) == 27


def test_search_shows_commits_and_what_came_since_and_each_hit_opens(home, folder, enter):
    shop = test_commits.Shop(home, folder)
    with shop.palace as palace:
        talk = shop.talk().user("Where should the session cache live?").edit("cache.py")
        talk.assistant("The session cache lives in Redis, because two workers share it.")
        shop.mine()
        sha = shop.commit("Move the session cache from Redis to <b>Postgres</b>", "cache.py", day=9)
        go(page := enter(palace), "/search?q=where+does+the+session+cache+live")
        expect(page.locator(".since li")).to_contain_text(["Redis to <b>Postgres</b>"])
        assert page.evaluate(AUDIT) == []
        go(page, f"/search?q={sha}")
        expect(page.locator(".rows .badge").first).to_have_text("merged")
        page.locator("a.text").first.click()
        expect(page.locator("main")).to_contain_text("It changed cache.py")
        go(page, f"/search?q={palace.rules.add('Keep commits small.').rule_id}")
        page.locator("a.text").first.click()
        expect(page.get_by_role("heading", level=1)).to_have_text("A rule")


def test_the_notice_of_a_restart_wraps_and_leaves_its_line_readable(palace, window):
    palace.remember("The launch is in spring.")
    with serving(palace) as keys:
        window.goto(keys.address, wait_until="networkidle")
    line = window.locator(".line", has_text="The launch")
    with serving(palace, keys.port):
        press(line, "Pin")
        expect(window.get_by_role("alert")).to_contain_text("was restarted")
        for width in (360, 1280):
            window.set_viewport_size({"width": width, "height": 700})
            notice, text = window.get_by_role("alert").bounding_box(), line.locator(".text").bounding_box()
            assert notice["x"] + notice["width"] <= width and text["width"] > 200
        window.goto("about:blank")


def test_the_browser_gets_in_by_its_ticket_and_only_once(palace, home, window):
    with started_ui(home):
        support.eventually((home / "opened").exists)
        address = (home / "opened").read_text(encoding="utf-8").strip()
        assert "ticket=" in address and window.goto(address).ok and "ticket" not in window.url
        go(window, "/rules")
        window.context.clear_cookies()
        assert window.goto(address).status == 401
        window.goto("about:blank")
