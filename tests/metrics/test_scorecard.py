import json
from datetime import timedelta

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.metrics.results import FIGURES
from mempalace_mcp.models import plain
from mempalace_mcp.recall import log as recall_log
from mempalace_mcp.text import times
from tests import support
from tests.commands import command, command_json
from tests.support import cli_json, hook
from tests.transcripts import ClaudeCode

DECISION = "We decided that invoices go through the ledger queue with nightly retries."


def fractions(period):
    return {name: (getattr(period, name).count, getattr(period, name).of) for name in FIGURES}


def test_each_figure_has_its_denominator_and_its_week(agent, clock):
    clock.now -= timedelta(days=10)
    agent.remember(DECISION, room="decisions", session_id="a")
    agent.remember("The API port is 8080.", session_id="a")
    agent.recall("invoice queue", since=clock.now + timedelta(days=1), session_id="a")
    clock.now += timedelta(days=10)
    agent.remember(DECISION, room="Decisions", session_id="b")
    agent.remember("The API port is 9090.", session_id="c")
    clock.now += timedelta(seconds=1)
    agent.recall("invoice queue", session_id="b")
    agent.recall("volcanoes of Iceland", session_id="b")
    assert agent.metrics.scorecard().re_derivations.rate is None
    agent.metrics.scan()
    card = agent.stats()
    assert fractions(card) == {
        "sessions": (2, 3),
        "decisions": (1, 2),
        "hit_rate": (2, 2),
        "useful_hit_rate": (0, 0),
        "re_derivations": (1, 1),
        "re_derivations_prevented": (0, 0),
        "open_conflicts": (1, 3),
        "stale_memories": (0, 0),
    }
    assert (card.useful_hit_rate.rate, card.weak_hits.count, card.total_drawers) == (None, 1, 3)
    assert [week.hit_rate.rate for week in card.weeks] == [None, None, 0, 1]
    assert [week.re_derivations.rate for week in card.weeks] == [None, None, 0, 1]
    assert [week.open_conflicts.count for week in card.weeks] == [0, 0, 0, 1]
    assert fractions(agent.stats("2w"))["hit_rate"] == (2, 3) and len(agent.stats("10w").weeks) == 10


def test_the_sessions_of_an_undone_run_are_not_counted(agent, clock, tmp_path):
    agent.remember(DECISION, session_id="kept")
    agent.mining.conversations(ClaudeCode(tmp_path / "t.jsonl", start=clock.now - timedelta(days=1)).user(DECISION))
    assert fractions(agent.stats())["sessions"] == (2, 2)
    agent.mining.undo()
    assert fractions(agent.stats())["sessions"] == (1, 1)


def test_probes_and_the_commands_searches_are_not_logged_and_a_query_is_redacted(agent, folder):
    agent.remember(DECISION)
    agent.recall("Recall test: invoices")
    agent.recall("invoices", counted=False)
    agent.recall("happy path test for key AKIAIOSFODNN7EXAMPLE " + "x" * 5000)
    command("search", "invoices"), command("wake-up")
    [logged] = agent.metrics.recalls()
    assert logged.query.startswith("happy path test") and "AKIA" not in logged.query and len(logged.query) == 500


def test_the_log_is_bounded_and_the_scorecard_does_not_notice(agent, clock):
    note = agent.remember(DECISION, room="decisions").drawer_id
    stamps = [times.stamp(clock.now - timedelta(days=days, seconds=1)) for days in (20, 20, 20, 10, 3, 3, 1, 0)]
    entries = [recall_log.LoggedRecall(at, "search", "s", [note][: n % 3], weak=n == 4) for n, at in enumerate(stamps)]
    recall_log.write(agent.store, 100, entries, wait=30)
    with agent.store.write() as db:
        db.execute("UPDATE recalls SET measured = 1, evidence = iif(n = 2, 'id wording', '') WHERE n < 5")
    whole = agent.metrics.scorecard("30d")
    recall_log.write(
        agent.store, 2, [recall_log.LoggedRecall("2001-01-01T00:00:00.000000Z", "search", "s", [])], wait=30
    )
    assert len(agent.metrics.recalls("30d")) == 1
    assert agent.metrics.scorecard("30d") == whole and fractions(whole)["re_derivations_prevented"] == (1, 2)


def test_a_search_is_logged_in_the_end_although_the_palace_was_locked(agent, folder):
    note = agent.remember(DECISION).drawer_id
    with agent.store.write(), Palace() as other:
        assert other.recall("invoice queue").results
    assert not support.files_holding(folder / recall_log.SPOOL, "invoice")
    [spooled] = (folder / recall_log.SPOOL).iterdir()
    content = spooled.read_bytes()
    (folder / recall_log.SPOOL / "0.json").write_text('[{"at": 3', "utf-8")
    for _ in range(2):  # As if a kill had come between the commit and the file's removal.
        spooled.write_bytes(content)
        agent.metrics.scan_usefulness()
    assert [(one.source, one.ids, one.query) for one in agent.metrics.recalls()] == [("library", (note,), None)]
    assert agent.get(note).recalls == 1 and recall_log.waiting(str(folder)) == []


def test_a_search_is_in_the_log_when_it_returns(agent):
    agent.remember(DECISION)
    agent.recall("invoice queue")
    with Palace() as other:
        assert [one.query for one in other.metrics.recalls()] == ["invoice queue"]


def test_the_worker_logs_the_hooks_recalls(served, folder):
    support.configure(folder, "[briefing]\non_prompt = true")
    hook("SessionStart")
    note = served.remember(DECISION, room="decisions").drawer_id
    # A session is told of a memory once, so the probe has a session of its own.
    hook("UserPromptSubmit", prompt="test probe: invoices ledger queue", session_id="probing")
    hook("UserPromptSubmit", prompt="Do invoices use the ledger queue?")
    hook("SessionEnd")
    support.eventually(lambda: not recall_log.waiting(str(folder)))
    found = [(one.source, one.ids, one.query) for one in served.metrics.recalls()]
    assert found == [("reminder", (note,), None), ("briefing", (), None)]


def test_stats_prints_text_markdown_and_json_even_when_it_cannot_scan(agent, clock, folder):
    assert "0%" not in command("stats").stdout
    text = DECISION + " ![x](http://example.com/a.png) `code`"
    for session, days in (("a", 20), ("b", 2)):
        agent.remember(text, room="decisions", session_id=session, recorded_at=clock.now - timedelta(days=days))
    assert command_json("stats", "--no-scan")["re_derivations"]["rate"] is None
    markdown = command("stats", "--format", "markdown").stdout
    assert f"`` {text} ``" in markdown and markdown.index("Decided again") < markdown.index("| Sessions")
    assert all(markdown.count(f"| {title} ") == 2 for title, _ in FIGURES.values())
    agent.close()
    with support.read_only(folder):
        card = cli_json("stats", "--since", "30d", preexec_fn=support.obey_permissions)
    assert "nothing was scanned" in card["notes"][0] and card["re_derivations"]["count"] == 1
    assert card.keys() == json.loads(json.dumps(plain(agent.stats()))).keys()


@pytest.mark.parametrize("since", ["7", "-3d", "soon", "", "2999-01-01", None, 7])
def test_a_bad_period_is_refused(agent, since):
    with pytest.raises(InvalidInput, match="since"):
        agent.metrics.scan(since)


@pytest.mark.parametrize("since", ["0h", "1.5D", "999999999w", "0001-01-01", "2026"])
def test_any_past_period_will_do(agent, since):
    agent.metrics.scan(since)
    assert agent.stats(since).hit_rate.rate is None


def test_stale_memories_are_counted_among_those_that_cite_code(folder, home, clock):
    project = home / "project"
    for name in ("ledger.py", "refunds.py"):
        (project / name).write_text(f"# {name}\n", "utf-8")
    support.repository(project)
    support.configure(folder, "[worker]\nenabled = false")
    with Palace(clock=clock) as palace:
        for text in ("Totals are summed in ledger.py.", "Refunds are issued by refunds.py.", "We like short names."):
            palace.remember(text)
        palace.metrics.scan()
        (project / "refunds.py").unlink()
        clock.now += timedelta(days=8)
        card = palace.stats()
    assert [fractions(period)["stale_memories"] for period in (card, *card.weeks[2:])] == [(1, 2), (1, 2), (0, 0)]
