import time
from datetime import UTC, datetime

import pytest
from sqlite_utils import Database

from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.graph import facts
from mempalace_mcp.store import migrations, wings
from mempalace_mcp.text.validate import folded
from tests.support import ToolFailed

POSTGRES = {"subject": "Orders", "predicate": "uses_db", "object": "Postgres"}
SQLITE = POSTGRES | {"object": "SQLite"}


def objects(reply):
    return [fact["object"] for fact in reply.get("facts", reply.get("timeline", []))]


def test_a_fact_that_changes(server):
    one = server()
    first = one.call("kg_add", **POSTGRES, valid_from="2025-11", source_closet="design review")
    assert one.call("kg_add", **POSTGRES | {"subject": " orders"})["triple_id"] == first["triple_id"]
    second = one.call("kg_add", **SQLITE, valid_from="2025-12")
    assert [fact["object"] for fact in second["still_open"]] == ["Postgres"] and "kg_invalidate" in second["note"]
    assert objects(one.call("kg_query", entity="orders", as_of="2025-11-15")) == ["Postgres"]

    assert one.call("kg_invalidate", **POSTGRES, ended="2025-12")["ended"] == "2025-12"
    for as_of, expected in {
        "2024": [],
        "2025-11": ["Postgres"],
        "2025-12-20": ["SQLite"],
        "2025": ["SQLite", "Postgres"],
    }.items():
        assert objects(one.call("kg_query", entity="ORDERS", as_of=as_of)) == expected
    assert objects(one.call("kg_timeline", entity="orders")) == ["Postgres", "SQLite"]
    assert [one.call("kg_query", entity="SQLite", direction=way)["count"] for way in ("incoming", "outgoing")] == [1, 0]
    expected = {"entities": 3, "triples": 2, "current_facts": 1, "expired_facts": 1, "relationship_types": ["uses_db"]}
    assert one.call("kg_stats") == expected

    assert objects(one.call("search", query="which database does orders use?")) == ["SQLite"]
    assert objects(one.call("search", query="what do we use for lunch?")) == []
    assert one.call("kg_query", entity="ordrs")["nearest"] == ["Orders"]
    with pytest.raises(ToolFailed, match=r"never stored.*Postgres"):
        one.call("kg_invalidate", **POSTGRES | {"object": "Oracle"})
    assert one.call("kg_stats") == expected


def test_a_fact_ends_today_and_can_hold_again(palace):
    for _ in range(3):
        assert palace.facts.add(**POSTGRES).reason is None and palace.facts.stats().current_facts == 1
        palace.facts.invalidate(**POSTGRES)
        assert palace.facts.stats().current_facts == 0
    assert "already ended" in palace.facts.invalidate(**POSTGRES).note


def test_bad_periods_are_refused(palace):
    for period in (
        {"valid_from": "November"},
        {"valid_from": "2025-13"},
        {"valid_from": "2025", "valid_to": "2024-12"},
    ):
        with pytest.raises(InvalidInput):
            palace.facts.add(**POSTGRES, **period)
    palace.facts.add(**POSTGRES, valid_from="2025")
    with pytest.raises(InvalidInput, match="before the fact began"):
        palace.facts.invalidate(**POSTGRES, ended="2024")
    assert palace.facts.stats().current_facts == palace.facts.stats().triples == 1


def test_many_facts_are_paged_and_counted_in_full(palace, server):
    for n in range(300):
        palace.facts.add("hub", "links to", f"spoke {n}")
    one, seen, offset = server(), [], 0
    while offset is not None:
        page = one.call("kg_timeline", offset=offset)
        assert page["count"] == 300 and len(page["timeline"]) < 300
        seen, offset = seen + objects(page), page.get("next_offset")
    assert seen == [f"spoke {n}" for n in range(300)]


def test_tunnels_are_topic_rooms_that_wings_share(palace, server):
    for wing, rooms in {"shop": "Auth billing", "blog": "auth search", "wiki": "search media", "lone": "misc"}.items():
        for room in (*rooms.split(), "decisions", "general"):
            palace.remember("A note.", wing=wing, room=room)
    one = server()
    assert [tunnel["room"] for tunnel in one.call("find_tunnels")["tunnels"]] == ["Auth", "search"]
    assert one.call("find_tunnels", wing_a="shop", wing_b="BLOG")["tunnels"] == [
        {"room": "Auth", "wings": ["blog", "shop"], "count": 2}
    ]
    assert one.call("find_tunnels", wing_a="lone")["tunnels"] == []
    assert [(r["room"], r["hop"]) for r in one.call("traverse", start_room="billing")["rooms"]] == [
        ("billing", 0),
        ("Auth", 1),
        ("search", 2),
    ]
    assert one.call("traverse", start_room="decisions")["count"] == 1
    assert one.call("graph_stats").items() >= {"rooms": 7, "tunnels": 2, "edges": 2}.items()
    with pytest.raises(ToolFailed, match="Nearest: billing"):
        one.call("traverse", start_room="biling")


def test_repeating_a_closed_period_leaves_the_gap_and_a_secret_object_is_redacted(palace):
    for period in (
        {"valid_from": "2024-01", "valid_to": "2024-06"},
        {"valid_from": "2025-01"},
        {"valid_from": "2024-01"},
    ):
        palace.facts.add(**POSTGRES, **period)
    assert [(f.valid_from, f.valid_to) for f in palace.facts.timeline().facts] == [
        ("2024-01", "2024-06"),
        ("2025-01", None),
    ]
    assert palace.facts.add("db", "password", "Xk29fjq0zz").fact == "db → password → [REDACTED:password]"


@pytest.mark.pure
@pytest.mark.parametrize("period", [{}, {"valid_from": "2024"}, {"valid_from": "2024", "valid_to": "2025"}])
def test_spellings_of_one_fact_are_one_fact(palace, period):
    first = palace.facts.add("O'Neill", "runs-in", "eu-west", **period).triple_id
    for spelling in (
        ("O’Neill", "runs_in", "eu‑west"),
        ("oʼneill", "Runs In", "ＥＵ-west"),
        ("O'Neill", "runsIn", "eu–west"),
    ):
        assert palace.facts.add(*spelling, **period).triple_id == first
    palace.facts.invalidate("O’Neill", "runs in", "eu-west")
    [fact] = palace.facts.query("O’Neill").facts
    assert (fact.subject, fact.predicate, fact.current) == ("O'Neill", "runs-in", False)


@pytest.mark.pure
def test_symbols_tell_entities_apart(palace):
    for language in ("C", "C++", "C#"):
        palace.facts.add("shop", "uses", language)
    assert [palace.facts.query(language).count for language in ("shop", "C", "C++", "C#")] == [3, 1, 1, 1]


@pytest.mark.pure
def test_copies_that_the_first_release_stored_are_shown_once_and_end_together(palace):
    palace.facts.add("O'Neill", "runs-in", "Cork")
    with palace.store.write() as db:
        wing, triple = wings.by_id(db, 1), facts.Triple("O’Neill", "runs_in", "Cork")
        facts.create(db, facts.identify(wing.key, triple, None), wing, triple, None, "2099-01-01T00:00:00.000000Z")
        db.execute("UPDATE facts SET subject_folded = ? WHERE subject = ?", [folded(triple.subject), triple.subject])
        before = db.execute("SELECT id, subject, predicate FROM facts").fetchall()
        migrations._fold_names_in_facts(Database(db, execute_plugins=False))
        assert db.execute("SELECT id, subject, predicate FROM facts").fetchall() == before
    stats = palace.facts.stats()
    assert (stats.entities, stats.triples, stats.relationship_types) == (2, 1, ("runs-in",))
    assert len(palace.recall("O'Neill").facts) == palace.facts.timeline().count == 1
    palace.facts.invalidate("O’Neill", "runs in", "Cork")
    assert [fact.current for fact in palace.facts.query("O'Neill").facts] == [False]


@pytest.mark.pure
def test_the_source_of_an_ended_fact_carries_a_warning_until_it_holds_again(palace):
    def warnings():
        return [
            palace.recall("Postgres").results[0].warning,
            palace.working_set("s").drawers[0].warning,
            palace.get(source).warning,
        ]

    source = palace.remember("Orders are kept in Postgres.", session_id="s").drawer_id
    palace.facts.add(**POSTGRES, valid_from="2024", valid_to="2999", source_closet=source)
    assert warnings() == [None] * 3
    palace.facts.invalidate(**POSTGRES, ended="2025-03")
    assert warnings() == ["⚠ No longer true: Orders → uses_db → Postgres (ended 2025-03)"] * 3
    palace.facts.add(**POSTGRES)
    assert warnings() == [None] * 3


@pytest.mark.pure
@pytest.mark.parametrize("ended", [None, "2026-12-25", "2026-12", "2026"])
def test_a_fact_holds_through_its_last_month_unless_it_is_ended(machine, ended):
    graph = machine("one", clock=lambda: datetime(2026, 12, 25, 12, tzinfo=UTC)).facts
    for name, end in {"month": "2026-12", "year": "2026", "past": "2026-11"}.items():
        graph.add("lease", "covers", name, valid_from="2026-01", valid_to=end)
    assert {fact.object for fact in graph.query("lease").facts if fact.current} == {"month", "year"}
    assert graph.invalidate("lease", "covers", "month", ended=ended).ended == "2026-12-25"
    assert "already ended" in graph.invalidate("lease", "covers", "month", ended=ended).note
    assert graph.stats().current_facts == 1


@pytest.mark.pure
def test_today_is_the_local_day(machine):
    graph = machine("one", clock=lambda: datetime(2026, 3, 10, 20, tzinfo=UTC)).facts
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "NZDT-13")
            time.tzset()
            graph.add(**POSTGRES, valid_from="2026-03-11")
            assert graph.stats().current_facts == 1
            assert graph.invalidate(**POSTGRES).ended == "2026-03-11"
    finally:
        time.tzset()


@pytest.mark.pure
@pytest.mark.parametrize("crowd", ["in another wing", "ended"])
def test_a_crowd_of_facts_does_not_hide_this_wings(machine, home, monkeypatch, crowd):
    own = machine("one")
    own.facts.add("Redis", "is deployed beside", "the old billing queue")
    (home / "other").mkdir()
    monkeypatch.chdir(home / "other")
    filer = own if crowd == "ended" else machine("one")
    for n in range(210):
        filer.facts.add("Redis", "has", f"k{n}", valid_to="2020" if crowd == "ended" else None)
    assert [fact.object for fact in own.recall("Redis", wing="project").facts] == ["the old billing queue"]
    assert own.recall("Redis").facts[0].object == "the old billing queue"
