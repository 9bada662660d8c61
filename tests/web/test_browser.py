"""The page in real Chromium."""

import pytest
from playwright.sync_api import expect

from scripts.browsing import pages, serving
from tests import support
from tests.capturing import stop
from tests.memory.test_judge import NEW, OLD, judging, save_pair, verdict
from tests.transcripts import ClaudeCode
from tests.web.answers import ANSWER, CODE, HOSTILE, ROWS
from tests.web.pressing import AUDIT, go, press, told
from tests.web.visitor import contents, drawer_saying, plant_markup


def audit(page, paths):
    looks = [(360, "light"), (1280, "dark")]
    page.emulate_media(color_scheme="dark")
    for path in paths:
        go(page, path)
        looks.reverse()  # Begin with the look that the last page ended in.
        for width, scheme in looks:
            if page.viewport_size["width"] != width:
                page.set_viewport_size({"width": width, "height": 700})
                page.emulate_media(color_scheme=scheme)
            assert page.evaluate(AUDIT) == [], (path, width)
        yield path


@pytest.mark.soak
def test_every_page_is_legible_in_light_dark_and_narrow(sample, enter):
    assert len(list(audit(enter(sample), pages(sample).values()))) == 21


@pytest.mark.soak
def test_an_empty_palace_says_what_to_do(palace, enter):
    page = enter(palace)
    for path in audit(page, pages(palace).values()):
        assert page.locator(".empty, .notice").count(), path
    go(page, "/")
    expect(page.get_by_text("mempalace install --backfill")).to_be_visible()


@pytest.mark.soak
def test_stored_text_is_only_ever_text(palace, enter):
    text = plant_markup(palace)
    page, found = enter(palace), pages(palace)
    for path in audit(page, [path for kind, path in found.items() if kind not in ("search", "stale", "pulse")]):
        shown = page.locator("main").inner_text()
        assert "<img src=x id=planted>" in shown and not set(shown) & set("\x1b\u202e"), path
        assert page.locator("#planted").count() == 0
    go(page, found["note"])
    assert page.locator("textarea").input_value() == text
    page.get_by_role("link", name="..", exact=True).first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("..")


def test_a_memory_is_found_and_corrected_without_javascript(sample, browser, enter):
    page = browser.new_page(java_script_enabled=False)
    page.set_default_timeout(support.PATIENCE * 1000)
    page, old = enter(sample, page), drawer_saying(sample, "cached at the edge")
    page.get_by_label("Quick search").fill("where do we cache product pages")
    page.keyboard.press("Enter")
    best = page.locator("a.text").first
    expect(best.locator("mark")).to_have_text(["Product pages", "cached"])
    best.click()
    press(page, "Verify")
    told(page, "Verified")
    page.locator("summary", has_text="Challenge").click()
    page.get_by_label("Why you doubt it").fill("The CDN was dropped.")
    press(page, "Challenge")
    told(page, "Challenged")
    page.get_by_label("Importance, in days").fill("250")
    press(page, "Set importance")
    told(page, "Importance set")
    press(page, "Archive")
    told(page, "Archived")
    assert sample.get(old).archived
    press(page, "Restore")
    told(page, "Restored")
    expect(page.locator(".history")).to_contain_text("The CDN was dropped.")
    page.locator("summary", has_text="Supersede").click()
    page.get_by_label("The text that replaces it").fill("Product pages are not cached.\nPrices change too often.")
    press(page, "Supersede")
    told(page, "replaces the old one")
    before = sample.get(old)
    after = sample.get(before.superseded_by)
    assert (before.trust_status, before.confidence, before.importance) == ("superseded", 0.75, 250)
    assert (after.text, after.room) == ("Product pages are not cached.\nPrices change too often.", "caching")
    assert f"/drawers/{after.id}?done=superseded" in page.url
    press(page, "Undo")
    told(page, "Undone")
    assert support.texts(sample.recall("are product pages cached", limit=1)) == [before.text]
    page.get_by_role("link", name="Back to the list").click()
    expect(page.locator(":target")).to_contain_text("cached at the edge")
    page.close()


def test_a_rule_is_tried_added_edited_removed_and_brought_back(palace, enter, home):
    stop(palace, ClaudeCode(home / "t.jsonl").user("Ship it.").run("git push --force '<b>now</b>'"))
    go(page := enter(palace), "/rules")
    page.get_by_label("What every agent should do").fill(text := "Never force <i>a push</i>.")
    page.get_by_label("Before the command").fill("git push.*")
    press(page, "Add")
    expect(page.get_by_role("alert")).to_contain_text("not a pattern")
    page.get_by_label("Before the command").fill("git push --force")
    press(page, "Try it on past sessions")
    expect(page.get_by_role("status")).to_contain_text("<b>now</b>")
    assert not palace.rules.listed()
    press(page, "Add")
    expect(page.locator("p.text")).to_have_text(text)
    page.get_by_label("Block every").check()
    press(page, "Save")
    expect(page.locator(".badge")).to_have_text("blocks")
    press(page, "Remove")
    expect(page.get_by_role("status")).to_contain_text("Removed")
    assert not palace.rules.listed()
    press(page, "Undo")
    expect(page.get_by_role("status")).to_contain_text("Undone")
    assert [(one.text, one.strength) for one in palace.rules.listed()] == [(text, "block")]


def test_the_work_is_followed_from_the_briefing_to_a_file(sample, enter):
    page = enter(sample)
    rule = page.locator(".line", has_text="gateway's request id when")
    press(rule, "Dismiss")
    told(page, "Dismissed")
    assert "request id when" not in sample.briefing()
    page.locator("summary", has_text="Dismissed").click()
    press(rule, "Bring back")
    told(page, "neither")
    assert "request id when" in sample.briefing()
    list(audit(page, ["/", "/sessions"]))
    page.get_by_label("Branch").fill("refunds")
    press(page, "Find")
    expect(page.locator("a.title")).to_have_text(["Refund part of an order"])
    page.locator("a.title").click()
    page.locator("summary", has_text="Plan").click()
    expect(page.locator(".record ol li").first).to_have_text("Add the table refund_items.")
    assert page.evaluate(AUDIT) == []
    page.get_by_role("link", name="payments/charge.py").click()
    expect(page.locator(".days a.title")).to_have_count(3)
    assert page.evaluate(AUDIT) == []


def test_the_review_queue_is_worked_off(sample, enter):
    page, loser = enter(sample), drawer_saying(sample, "is 8 seconds")
    expect(page.locator("#waiting li:visible")).to_have_text(["Conflicts2", "Contested memories1", "Stale memories1"])
    page.get_by_role("link", name="Conflicts").click()
    timeout = page.locator("article", has_text="gateway timeout")
    expect(timeout.locator("mark")).to_have_text(["30 seconds", "8 seconds"])
    older, newer = (side.bounding_box() for side in timeout.locator(".rival").all())
    assert older["y"] == newer["y"] and older["x"] < newer["x"]
    press(timeout, "Keep the older")
    told(page, loser)
    assert sample.get(loser).superseded_by == drawer_saying(sample, "is 30 seconds")
    press(page, "Both are right")
    told(page, "Settled")
    for tab, reason, button in (
        ("Contested 1", "weekday nights", "It is right"),
        ("Stale 1", "retry", "It still holds"),
    ):
        page.get_by_role("link", name=tab).click()
        expect(page.locator("article")).to_contain_text(reason)
        press(page, button)
        expect(page.locator(".empty")).to_be_visible()
    assert (sample.trust.conflicts(), sample.trust.contested(), sample.staleness.check().count) == ([], [], 0)


@pytest.mark.soak
def test_browsing_from_the_map_to_a_turn_and_along_a_timeline(sample, enter):
    page = enter(sample)
    go(page, "/map")
    assert page.locator(".map path").count() == sum(len(tunnel.wings) for tunnel in sample.graph.tunnels()) == 9
    page.get_by_role("link", name="checkout, 27 drawers").click()
    page.get_by_role("link", name="problems 1").click()
    page.get_by_role("link", name="The root cause was").click()
    expect(page.locator(".turn").first).to_contain_text("charged twice")
    page.get_by_role("link", name="Whole session").click()
    expect(page.locator("#hit")).to_contain_text("The root cause was")
    page.get_by_role("link", name="Entities").click()
    page.get_by_role("link", name="checkout").click()
    expect(page.locator(".timeline .badge")).to_have_text(["ended", "ended", "current", "current", "current"])


@pytest.mark.soak
def test_pulse_charts_the_weeks_and_takes_a_verdict(sample, enter):
    page = enter(sample)
    page.get_by_role("link", name="Pulse").click()
    page.get_by_role("link", name="90 days").click()
    decisions = page.get_by_role("img", name="Decisions by week, oldest first: 0, 1, 0, 2, 0, 1, 0, 1")
    heights = [float(bar.get_attribute("height")) for bar in decisions.locator("rect").all()]
    assert len(heights) == 8 and heights[3] == 2 * heights[1] > 10 * heights[0]
    unmeasured = page.get_by_role("img", name="Useful hit rate by week, oldest first: n/a")
    assert unmeasured.is_visible() and unmeasured.locator("rect").count() == 0
    press(page, "The same decision")
    told(page, "Marked")
    assert [pair.mark for pair in sample.metrics.re_derivations().pairs] == [True]
    with sample.store.write() as db:
        db.execute("DELETE FROM re_derivations")
    page.reload()
    expect(page.locator("article, [role=status]")).to_have_count(0)
    press(page, "Scan now")
    told(page, "Scanned")
    expect(page.locator("article")).to_contain_text("Marked: the same decision")


def test_the_keyboard_is_enough(sample, enter):
    page = enter(sample)
    focused = page.locator(":focus")
    page.keyboard.press("Tab")
    expect(focused).to_have_text("Skip to the content")
    expect(focused).to_be_in_viewport()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(focused).to_have_text("checkout")
    expect(focused).to_have_css("outline-style", "solid")
    page.keyboard.type("/idempotency key")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.url.endswith("/search?q=idempotency+key")
    page.keyboard.type("jjk")
    expect(page.locator("a.text").first).to_be_focused()
    page.keyboard.type("gr")
    expect(page).to_have_title("Review · MemPalace")


def test_a_mined_answer_reads_as_one_message_and_hostile_markdown_does_nothing(palace, home, enter):
    talk = ClaudeCode(home / "talk.jsonl")
    for number in range(30):
        talk.user(f"Why does export job {number} stall?").assistant(f"Export job {number} waits for a table lock.")
    palace.mining.conversations(talk.user(HOSTILE).assistant(ANSWER).path)
    page = enter(palace)
    go(page, f"/drawers/{drawer_saying(palace, 'def step_20')}")
    expect(page.locator(".whole pre .name").first).to_contain_text("step_")
    page.get_by_role("link", name="Whole session").click()
    expect(page.locator("#hit")).to_be_in_viewport()
    expect(page.locator("#hit")).to_contain_text("def step_20")
    hostile, answer = page.locator(".turn").nth(-2), page.locator(".turn").last
    assert answer.locator("pre").text_content().strip() == CODE and answer.locator("tbody tr").count() == ROWS
    assert [link.get_attribute("href") for link in hostile.locator(".prose a").all()] == ["https://example.com/x.png"]
    assert page.locator("main :is(img, script, iframe, [style], #planted)").count() == 0
    answer.get_by_text("The exporter holds").dblclick(position={"x": 50, "y": 10})
    assert page.evaluate("getSelection().toString().trim()") == "exporter"
    assert list(audit(page, [page.url.partition("#")[0]]))


def test_a_judges_pair_is_one_case_and_its_verdict_is_undone(palace, folder, enter):
    with judging(folder, verdict("unclear", 1.0)):
        save_pair(palace)
        support.eventually(lambda: palace.status().pending == 0)
    page = enter(palace)

    def warned():
        return {hit.text: bool(hit.warning) for hit in palace.recall("orders", limit=2, min_similarity=0.3).results}

    page.get_by_role("link", name="Contested memories").click()
    expect(page.locator("article")).to_contain_text("Challenged by the judge")
    for button, outcome in (("Keep this one", {NEW: False}), ("Only clear the challenge", {OLD: False, NEW: False})):
        page.get_by_role("button", name=button).first.dblclick()
        expect(page.locator(".empty")).to_be_visible()
        assert warned() == outcome
        press(page, "Undo")
        told(page, "Undone")
        assert warned() == {OLD: True, NEW: True}


def test_a_form_keeps_its_text_while_the_server_is_restarted(palace, window):
    drawer, page = palace.remember("The launch is in spring.").drawer_id, window
    with serving(palace) as keys:
        page.goto(f"http://127.0.0.1:{keys.port}/drawers/{drawer}?open=supersede&token={keys.token}")
        page.get_by_label("The text that replaces it").fill("The launch is in autumn.")
    press(page, "Supersede")
    expect(page.get_by_role("alert")).to_contain_text(f"mempalace ui --port {keys.port}")
    with serving(palace, keys.port) as keys:
        press(page, "Supersede")
        expect(page.get_by_role("alert")).to_contain_text("was restarted")
        page.context.request.get(keys.address)  # As another tab would, it takes the new cookie.
        press(page, "Supersede")
        told(page, "replaces the old one")
        page.goto("about:blank")
    assert support.texts(palace.recall("launch")) == ["The launch is in autumn."]


def test_a_page_on_another_port_can_link_here_but_not_act(palace, window, visit):
    drawer = palace.remember("The launch is in spring.").drawer_id
    site, before = visit(palace), contents(palace)
    markup = f"""<!doctype html><a href="{site.keys.address}">Enter</a>
        <form method="post" action="{site.origin}/drawers/{drawer}/archive"><button>Send</button></form>"""
    page = window
    with support.endpoint(lambda *_: (200, markup.encode())) as other:
        page.goto(other.replace("127.0.0.1", "localhost"))  # Which is another site, as a web terminal would be.
        page.get_by_role("link").click()
        expect(page).to_have_title("Overview · MemPalace")
        assert page.url == site.origin + "/" and "token" not in page.evaluate("document.referrer")
        page.goto(other)
        assert page.evaluate("document.cookie") == ""
        press(page, "Send")
        expect(page.get_by_role("alert")).to_contain_text("another page")
    assert contents(palace) == before
