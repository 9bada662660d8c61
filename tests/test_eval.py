"""The evaluations, on a small history whose right scores are known."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from eval import answers, briefings, history, locomo, oracle, replay, report, retrieval, samples, unasked, verbatim
from eval.common import git
from eval.oracle import Said
from eval.verbatim import CHANGED, CUT, EXACT, MISPLACED, MISSING, SPACING
from mempalace_mcp.store import embeddings
from tests.support import ROOT
from tests.transcripts import ClaudeCode, Codex, Copilot

THEIRS = "/Users/ana/shop"
QUESTIONS = [
    {"query": "Where is ledger0 kept?", "type": "keywords", "evidence": ["keep ledger0 in PostgreSQL"]},
    {"query": "Where is ledger1 kept?", "type": "keywords", "evidence": ["words that nobody said"]},
    {"query": "Which opera did I see in Vienna?", "type": "paraphrase", "evidence": []},
    {"query": "What is the port now?", "type": "changed", "evidence": [], "commit": "abc"},
]


@pytest.fixture
def inputs(home, monkeypatch):
    """A repository with a commit on each of three days, a session after each, and the transcripts on a branch."""
    (copy := home / "copies" / "ana+shop" / "repo").mkdir(parents=True)
    git(copy, "init", "--quiet")
    for n in range(3):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2026-03-0{n + 1}T08:00:00Z")
        (copy / f"day{n}.py").touch()
        git(copy, "add", ".")
        git(copy, "commit", "--quiet", "-m", f"Day {n}")
    source = {"repo": "ana/shop", "head": git(copy, "rev-parse", "HEAD"), "sessions": []}
    for n, client in reversed(list(enumerate([ClaudeCode, Codex, Copilot]))):
        began = datetime(2026, 3, n + 1, 9, tzinfo=UTC)
        transcript = client(copy / f"{n}.jsonl", session=f"s{n}", cwd=THEIRS, start=began)
        transcript.user(f"We decided to keep ledger{n} in PostgreSQL.").assistant(f"I moved ledger{n} there.")
        source["sessions"].append({"id": f"s{n}", "path": f"{n}.jsonl"})
    git(copy, "add", ".")
    git(copy, "commit", "--quiet", "-m", "Transcripts")
    (data := home / "data" / "histories" / "shop").mkdir(parents=True)
    (data / "sessions.json").write_text(json.dumps(source | {"commit": git(copy, "rev-parse", "HEAD")}), "utf-8")
    (data / "recall.jsonl").write_text("\n".join(map(json.dumps, QUESTIONS)), "utf-8")
    return history.Inputs(home / "data", home / "copies", home / "work")


def run_report(inputs, *only):
    folders = [f"--{name}={path}" for name, path in vars(inputs).items()]
    line = [sys.executable, "-m", "eval.report", *folders, "--only", *only]
    return subprocess.run(line, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.pure
def test_a_history_is_loaded_in_time_order_as_if_it_had_run_in_its_checkout(inputs):
    loaded = history.load("shop", inputs)
    assert [one.id for one in loaded.sessions] == ["s0", "s1", "s2"]
    texts = [one.path.read_text("utf-8") for one in loaded.sessions]
    assert all(loaded.tree.as_posix() in text and THEIRS not in text for text in texts)
    assert sorted(one.name for one in loaded.tree.glob("[!.]*")) == ["day0.py", "day1.py", "day2.py"]
    assert loaded.labels("recall") == QUESTIONS and loaded.labels("rules") == []


@pytest.mark.pure
def test_what_is_missing_is_named(inputs, home):
    with pytest.raises(SystemExit, match=r"cafe.*shop"):
        history.load("cafe", inputs)
    with pytest.raises(SystemExit, match=r"git clone .*ana/shop"):
        history.load("shop", history.Inputs(inputs.data, home / "none", inputs.work))
    with pytest.raises(SystemExit, match=r"sessions\.json"):
        history.load("shop", history.Inputs(home / "none", inputs.copies, inputs.work))


def test_a_palace_is_kept_and_keeps_its_vectors_when_it_is_mined_again(inputs):
    loaded = history.load("shop", inputs)
    with loaded.palace(embedded=True) as palace:
        palace.remember("This note shows that the palace was kept.")
        folder, count = Path(palace.path), palace.status().total_drawers
    with loaded.palace() as palace:
        assert palace.status().total_drawers == count
    folder.rename(f"{folder}-of-other-code")
    with loaded.palace() as palace, palace.store.read() as db:
        assert (palace.status().total_drawers, embeddings.backlog(db)) == (count - 1, 0)


@pytest.mark.pure
def test_a_replay_sees_neither_later_sessions_nor_later_code(inputs):
    loaded = history.load("shop", inputs)
    seen = [
        (one.client.name, len(one.palace.work.sessions().sessions), len(list(one.history.tree.glob("*.py"))))
        for one in replay.moments(loaded)
    ]
    assert seen == [("claude-code", 0, 1), ("codex", 1, 2), ("copilot", 2, 3)]
    told = [one.text for one in unasked.occasions(loaded)]
    assert "ledger0" not in told[0] and "ledger0" in told[1] and "ledger1" not in told[1]


@pytest.mark.pure
def test_a_briefing_is_reviewed_without_its_future_and_the_labels_are_counted(inputs, tmp_path):
    briefings.write(history.load("shop", inputs), tmp_path, 1, 3)
    keys = json.loads((tmp_path / "shop.key").read_bytes())
    first = (tmp_path / "shop.md").read_text(encoding="utf-8").rpartition("# Case")[2]
    assert len(keys) == 3 and "ledger0" in first and "ledger1" not in first
    rows = [
        {"case": case, "lines": ["needed"] * len(key["kinds"]), "carries_on": True, "named": not n}
        for n, (case, key) in enumerate(keys.items())
    ]
    (tmp_path / "shop.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    assert "| 1 of 3 |" in briefings.score(tmp_path)


def test_search_is_scored_on_the_questions_that_the_transcripts_answer(inputs):
    scores = answers.measure(history.load("shop", inputs))
    assert scores["hit@5"] == "0.50 (1 of 2)" and scores["Unanswerable questions that get `weak`"] == "1.00 (1 of 1)"


@pytest.mark.pure
def test_a_sample_is_seeded(inputs):
    loaded = history.load("shop", inputs)
    assert len(samples.draw("decisions", loaded, 1, 50)) == len(samples.draw("titles", loaded, 1, 50)) == 3
    assert len(few := samples.draw("decisions", loaded, 2, 2)) == 2 and few == samples.draw("decisions", loaded, 2, 2)


@pytest.mark.pure
def test_the_oracle_leaves_out_what_the_client_wrote_and_counts_a_queued_message_once(home):
    transcript = ClaudeCode(home / "s.jsonl").user("No.").assistant("Then I stop.").tool("output")
    transcript.user("A skill's text.", isMeta=True).user("<system-reminder>Hurry.</system-reminder>Why?")
    transcript.record("queue-operation", operation="enqueue", content="Wait.")
    transcript.user("Wait.").user("No.").user("[Request interrupted by user]").answer("Which?", "The first")
    found = [one.text for one in oracle.messages(home / "s.jsonl")]
    assert found == ["No.", "Then I stop.", "Why?", "Wait.", "No.", "The first"]


@pytest.mark.pure
@pytest.mark.parametrize(
    ("back", "verdicts"),
    [
        (["No.", "The key is abc, so use it.", "No."], [EXACT, EXACT, EXACT]),
        (["No.", "The key is [REDACTED:key], so use it.", "No."], [EXACT, CUT, EXACT]),
        (["No.", "The key is [REDACTED:key], so use", "No."], [EXACT, CHANGED, EXACT]),
        (["No.", "The key is abc,\nso use it.", "No."], [EXACT, SPACING, EXACT]),
        (["No.", "The key is abc, so use it."], [EXACT, EXACT, MISSING]),
        (["No.", "No.", "The key is abc, so use it."], [EXACT, EXACT, MISPLACED]),
    ],
)
def test_only_a_marked_cut_is_forgiven(back, verdicts):
    expected = [Said(n, "user", text) for n, text in enumerate(["No.", "The key is abc, so use it.", "No."])]
    assert verbatim.judge_session(expected, [("user", text) for text in back]) == verdicts


@pytest.mark.pure
def test_the_report_has_a_column_a_history_and_names_what_it_cannot_run(inputs):
    done = run_report(inputs, "unasked", "speed", "shop")
    assert "| Measure | shop |" in done.stdout and "--peer" in done.stdout, done.stderr
    assert (done := run_report(inputs, "cafe")).returncode and "cafe" in done.stderr


@pytest.mark.pure
def test_rewriting_changes_only_the_named_table(home):
    (page := home / "page.md").write_text("Top\n<!-- a -->\n1\n<!-- /a -->\n<!-- b -->\n2\n<!-- /b -->\n", "utf-8")
    report.rewrite(page, "a", "3")
    assert page.read_text("utf-8") == "Top\n<!-- a -->\n3\n<!-- /a -->\n<!-- b -->\n2\n<!-- /b -->\n"


def test_locomo_scores_the_share_of_evidence_turns(home):
    turns = [{"speaker": "A", "dia_id": f"D1:{n}", "text": f"The greyhound bus {n} was late."} for n in range(14)]
    conversation = {"session_1": turns, "session_2": [{"speaker": "B", "dia_id": "D2:1", "text": "Tax is due."}]}
    conversation |= {f"session_{n}_date_time": "1:56 pm on 8 May, 2023" for n in (1, 2)}
    questions = [{"question": "Was greyhound bus 7 late?", "evidence": ["D1:7; D2:1"], "category": c} for c in (1, 5)]
    (home / "small.json").write_text(json.dumps([{"conversation": conversation, "qa": questions}]), encoding="utf-8")
    [outcome] = retrieval.run(locomo.suite(home / "small.json"), locomo.LIMIT, ["full search"])["full search"]
    assert outcome.recall == 0.5
