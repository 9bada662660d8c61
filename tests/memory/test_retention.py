import math
from datetime import UTC, datetime, timedelta

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.errors import InvalidInput
from tests.commands import command, command_json
from tests.support import stored, texts
from tests.transcripts import DECISION, ClaudeCode


@pytest.fixture
def clock():
    return [datetime(2026, 1, 1, tzinfo=UTC)]


@pytest.fixture
def palace(palace, clock):
    with Palace(clock=lambda: clock[0]) as timed:
        yield timed


def test_retention_follows_importance_emotion_recalls_and_repeats(palace, clock):
    note = palace.remember("The quokka cluster is retired.").drawer_id
    preference = palace.remember("Tabs, please.", room="preferences", wing="other").drawer_id
    clock[0] += timedelta(days=100)

    def salience(drawer):
        return pytest.approx(-100 / math.log(palace.get(drawer).retention), rel=0.01)

    assert (salience(note), salience(preference)) == (100, 200)
    palace.rate(note, importance=50, emotion="critical")
    assert salience(note) == 150
    palace.wait_until_indexed()  # A search does not wait to log itself while vectors are being written.
    palace.recall("quokka", wing="project")
    assert salience(note) == 150 * 1.3
    for _ in range(20):
        palace.recall("quokka", wing="project")
    assert salience(note) == 150 * 1.3**8
    palace.remember("Tabs, please.", room="preferences", wing="other", recorded_at="2025-12-01")
    assert palace.get(preference).retention > round(math.exp(-0.5), 3)
    with pytest.raises(InvalidInput, match="from 1 to 500"):
        palace.rate(note, importance=501)
    clock[0] += timedelta(days=50_000)
    assert palace.get(preference).retention == 0 and texts(palace.recall("tabs"))[0] == "Tabs, please."


def test_an_agents_search_counts_and_the_operators_or_a_weak_one_does_not(palace, server):
    note = palace.remember("The quokka cluster is retired.").drawer_id
    command("search", "quokka")
    one = server()
    assert one.call("search", query="how do I bake sourdough bread?")["weak"]
    one.ids("quokka")
    one.close()
    assert palace.get(note).recalls == 1


def test_retention_orders_the_briefing(palace, clock):
    old = palace.remember("Old but vital.", room="decisions").drawer_id
    clock[0] += timedelta(days=10)
    for n in range(60):
        palace.remember(f"Passing thought {n}x", room="decisions", importance=1)
    clock[0] += timedelta(days=5)
    assert old in palace.briefing().splitlines()[3]


def test_promotion_needs_two_sessions_and_good_retention(palace, clock):
    faded = palace.remember("faded", wing="faded", importance=1).drawer_id
    once, twice = (palace.remember(name, wing=name).drawer_id for name in ("once", "twice"))
    for name, sessions in (("faded", "ab"), ("once", "aa"), ("twice", "ab")):
        for session in sessions:
            palace.recall(name, wing=name, session_id=session)
    clock[0] += timedelta(days=30)
    assert palace.consolidate(dry_run=True).promoted == palace.consolidate().promoted == (twice,)
    clock[0] += timedelta(days=3000)
    assert [palace.get(drawer).retention for drawer in (faded, once, twice)] == [0, 0, 1]
    assert palace.stats().long_term == 1


def test_a_summary_counts_nothing_twice_misses_no_backdated_arrival_and_shows_nothing_hidden(palace):
    first = palace.remember("Backups run nightly.\nMore on that here.", room="ops").drawer_id
    palace.remember("The pool size is 5.", room="ops")
    assert "Would roll up 2" in command("consolidate", "--dry-run").stdout
    [rolled] = palace.consolidate().rooms
    assert (rolled.new, palace.consolidate().rooms) == (2, ())
    assert f"- Backups run nightly. [{first}]" in palace.recall("summary of ops").results[0].text

    palace.delete(first)
    palace.remember("The pool size is 9.", room="ops")
    assert palace.get(rolled.summary_id).text == "Summary of ops in project"
    palace.remember("A late arrival.", room="ops", recorded_at="2020-01-01")
    [again] = palace.consolidate().rooms
    assert (again.new, again.total, again.summary_id) == (2, 4, rolled.summary_id)
    assert "late arrival" in palace.get(rolled.summary_id).text

    for n in range(80):
        palace.remember(f"Remark {n}x " + "at length " * 50, room="ops")
    palace.consolidate()
    assert 1500 < len(palace.get(rolled.summary_id).text) <= 2000 and len(stored(palace, "d.kind = 'summary'")) == 1


def test_archive_states_its_rule_previews_hides_and_is_undone(palace, clock, home):
    palace.mining.conversations(
        ClaudeCode(home / "t.jsonl").user(DECISION).user("How does the scheduler pick a worker?")
    )
    palace.remember("An old note that was used.", wing="used", importance=5)
    palace.recall("old note used", wing="used")
    palace.close()
    command("add", "A new note.", "--importance", 5)
    rule = ("archive", "--older-than", 30, "--max-importance", 10)
    preview = command(*rule, "--dry-run").stdout
    assert (
        "scheduler" in preview and "Would archive 1 drawer: recorded more than 30 days ago, never returned" in preview
    )
    assert palace.status().total_drawers == 4

    batch = command_json(*rule)["batch"]
    for query in ("scheduler", "choosing which machine runs a job"):
        assert "scheduler" not in str(palace.recall(query, counted=False))
    assert (palace.status().total_drawers, palace.stats().archived) == (3, 1)
    command("restore", batch)
    assert "scheduler" in texts(palace.recall("scheduler"))[0]
