import pytest

from mempalace_mcp.errors import InvalidInput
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
