"""The pages, the forms and the JSON reads, over real HTTP."""

import html
import re

from mempalace_mcp import Palace
from mempalace_mcp.memory import novelty_tags, trust
from mempalace_mcp.store.events import Actor
from mempalace_mcp.web.app import READS, WRITES
from scripts.browsing import pages
from tests import support
from tests.commands import command_json
from tests.web.visitor import contents, drawer_saying, plant_markup, shown


def test_every_link_leads_somewhere_and_no_get_changes_anything(sample, visit):
    site, drawer = visit(sample), drawer_saying(sample, "Fridays")
    support.eventually(lambda: not sample.status().pending)
    novelty_tags.save_all(sample.store)  # Or the background would, at some moment.
    before, waiting, seen = contents(sample), set(pages(sample).values()), set()
    waiting |= {path for path in READS if path.startswith(("/api/", "/review"))}
    while waiting:
        seen.add(path := waiting.pop())
        reply = site.get(path)
        assert reply.status == 200, path
        links = (html.unescape(link) for link in re.findall(r'(?:href|src)="([^"#]+)', reply.text))
        links = [link.partition("?back=")[0] for link in links]
        # Not every combination of filters.
        waiting |= {link for link in links if link not in seen and (link.count("&") < 1 or "/review" in link)}
    assert len(seen) > 60 and all(path.startswith("/") for path in seen)
    for path in WRITES.keys() - READS.keys():
        assert site.get(path.format(id=drawer, action="archive")).status == 405
    sample.close()  # Which writes any recalls that were counted.
    assert contents(sample) == before


def test_the_json_reads_give_what_the_commands_print(sample, visit):
    site, session = visit(sample), sample.browse.sessions().items[-1].id
    conflicts = site.get("/api/conflicts").json()
    assert conflicts == command_json("conflicts", "--wing", "*") and len(conflicts["conflicts"]) == 2
    working = site.get(f"/api/working?session_id={session}").json()
    assert working == command_json("working", session) and working["drawers"]
    sample.trust.settle(conflicts["conflicts"][0]["id"])
    queries = ["", "?include_settled=true", "?wing=platform"]
    assert [len(site.get(f"/api/conflicts{query}").json()["conflicts"]) for query in queries] == [1, 2, 0]
    stats = site.get("/api/recall/stats?since=90d&weeks=2").json()
    assert (stats["sessions"]["count"], len(stats["weeks"])) == (4, 2) and stats["hit_rate"]["of"] > 20


def test_bad_requests_say_what_is_wrong(palace, visit):
    drawer = palace.remember("The launch is in spring.").drawer_id
    site, before = visit(palace), contents(palace)
    for path, status, message in [
        ("/nowhere", 404, "no such page"),
        ("/drawers/d_00000000000000", 404, "may have been purged"),
        ("/drawers/%00", 400, "NUL"),
        ("/drawers?wing=projct", 404, "Nearest: project"),
        ("/drawers?page=two", 400, "page must be"),
        ("/drawers?page=-1", 400, "page must be"),
        ("/drawers?kind=x'--", 400, "kind must be"),
        ("/search?q=x&since=soon", 400, "not a date"),
        ("/search?q=x&limit=0", 400, "limit must be"),
        ("/session", 400, "id is empty"),
        ("/session?id=x", 404, "no session"),
        ("/sessions?since=soon", 400, "not a date"),
        ("/sessions?wing=projct", 400, "Nearest: project"),
        ("/file", 400, "path is empty"),
        ("/file?path=x.py", 404, "No session edited this file"),
        ("/?wing=projct", 404, "Nearest: project"),
        ("/entity?name=x", 404, "No facts are about this"),
        ("/review?tab=x", 400, "tab must be"),
        ("/pulse?since=x", 400, "since"),
        ("/api/working?session_id=x", 404, '{"error":"There is no session'),
        ("/api/conflicts?include_settled=perhaps", 400, '{"error":"include_settled must be'),
    ]:
        reply = site.get(path)
        assert reply.status == status and message in reply.text, path
    for action, fields, status, message in [
        ("importance", {"importance": "nan"}, 400, "from 1 to 500"),
        ("importance", {"importance": "much"}, 400, "must be a number"),
        ("supersede", {"content": " "}, 400, "content is empty"),
        ("supersede", {"content": "The launch is in spring."}, 400, "unchanged"),
        ("supersede", {"content": b"\xff"}, 400, "could not be read"),
        ("challenge", {"reason": "my doubt " * 500}, 400, "my doubt " * 500),
        ("restore", {}, 400, "nothing to restore"),
        ("purge", {}, 404, "no such page"),
    ]:
        reply = site.post(f"/drawers/{drawer}/{action}", **fields)
        assert reply.status == status and message in reply.text, action
    assert contents(palace) == before


def test_a_correction_that_cannot_be_saved_is_handed_back(palace, visit, monkeypatch):
    drawer = palace.remember("The launch is in spring.").drawer_id
    site = visit(palace)
    monkeypatch.setattr(type(palace.store), "writable", False)
    reply = site.post(f"/drawers/{drawer}/supersede", content="The launch is in autumn.")
    assert "read-only" in reply.text and "The launch is in autumn.</textarea>" in reply.text


def test_events_may_name_drawers_that_are_not_here(palace, visit):
    replaced, doubted = (palace.remember(text).drawer_id for text in ("We ship in spring.", "Lunch is at noon."))
    absent, act = "d_" + "0" * 14, Actor(None, "2026-01-01T00:00:00.000000Z")
    with palace.store.write() as db:
        for kind, target in (("supersede", replaced), ("relate", replaced), ("challenge", doubted)):
            trust.record(db, act, kind, target, other=absent)
    site = visit(palace)
    for path in (f"/drawers/{replaced}", f"/drawers/{doubted}"):
        page = site.get(path).text
        assert "not in this palace" in page and f"/drawers/{absent}" not in page
    assert "Lunch is at noon." in site.get("/review").text
    assert "done=upheld" in site.post(f"/drawers/{doubted}/resolve", winner=doubted).headers["Location"]


def test_a_purged_drawer_is_on_no_page(sample, visit):
    site = visit(sample)
    gone = [drawer_saying(sample, words) for words in ("is 8 seconds", "with every payment retry", "charged twice")]
    kept = drawer_saying(sample, "is 30 seconds")
    sample.trust.resolve(kept, gone[0])
    sample.upkeep.purge(gone)
    for path in [*pages(sample).values(), "/pulse?since=90d", f"/drawers/{kept}"]:
        reply = site.get(path)
        assert reply.status == 200 and not re.search("8 seconds|with every|charged twice", reply.text), path
    assert site.get(f"/drawers/{gone[0]}").status == 404


def test_changes_are_signed_and_a_namesake_projects_drawers_stay_in_their_wing(palace, home, visit):
    with Palace(project=support.repository(home / "elsewhere" / "shop")) as first:
        old, _ = (first.remember(f"The API port is {port}.") for port in (8080, 9090))
    with Palace(project=support.repository(home / "shop")) as namesake:
        assert namesake.remember("Lunch is at noon.").wing != old.wing == "shop"
        site = visit(namesake)
        assert "8080 or 9090" in site.get("/review?tab=conflicts&wing=shop").text
        site.post(f"/drawers/{old.drawer_id}/importance", importance=9)
        site.post(f"/drawers/{old.drawer_id}/supersede", content="The API has no port.")
    replaced = palace.get(old.drawer_id)
    assert palace.get(replaced.superseded_by).wing == "shop"
    assert [(step.event, step.by) for step in replaced.history[1:]] == [("importance", "user"), ("supersede", "user")]


def test_a_long_drawer_is_read_in_pages(palace, visit):
    drawer = palace.remember("First words. " + "Filler goes here. " * 3000 + "Last words.").drawer_id
    site = visit(palace)
    first, second = (re.search(r'"prose whole.*?</p>', site.get(f"/drawers/{drawer}?page={n}").text)[0] for n in (1, 2))
    assert "First words" in first and "Last words" not in first and "Last words" in second


def test_stored_text_is_escaped_on_every_page(palace, visit):
    plant_markup(palace)
    site = visit(palace)
    for kind, path in pages(palace).items():
        page = site.get(path).text
        assert "<img src=x" not in page and not set(shown(page.partition("<textarea")[0])) & set("\x1b\u202e"), path
        assert "&lt;img src=x id=planted&gt;" in page or kind in ("stale", "pulse"), path


def test_an_empty_palace_has_every_page(palace, visit):
    site = visit(palace)
    for path in pages(palace).values():
        assert re.search('class="(empty|notice)', site.get(path).text), path
    assert "mempalace install --backfill" in site.get("/").text
