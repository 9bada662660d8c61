"""Scores search on the questions of DATA/recall.jsonl, about the real coding transcripts in DATA/transcripts."""

import statistics
from pathlib import Path
from typing import Any

from eval import retrieval
from eval.common import folded, json_lines, scratch_palace, table
from eval.retrieval import Question

LIMIT = 5


def suite(data: Path) -> retrieval.Suite:
    questions = [question(row) for row in json_lines(data / "recall.jsonl")]
    with scratch_palace() as palace:
        palace.mining.conversations(data / "transcripts", wing="transcripts")
        yield palace, questions


def question(row: dict[str, Any]) -> Question:
    """Make a question that any one of its spans answers, if that is in the text that the agent is shown."""
    spans = [folded(span) for span in row["evidence"]]
    return Question(
        row["query"], row["type"], lambda hit: {"answer" for s in spans if s in folded(hit.text)}, int(bool(spans))
    )


def report(data: Path) -> str:
    outcomes = retrieval.run(suite(data), LIMIT)
    full = outcomes["full search"]
    groups = {
        "Unanswerable questions that get nothing or `weak`": [one for one in full if not one.question.needed],
        "Answerable questions marked `weak`": [one for one in full if one.question.needed],
        "Correctly answered questions marked `weak`": [one for one in full if one.rank],
    }
    rows = [[name, f"{sum(one.weak for one in group)} of {len(group)}"] for name, group in groups.items()]
    size = statistics.median(one.reply_bytes for one in full if len(one.evidence) == LIMIT)
    rows.append(["Median bytes of a five-hit reply", f"{size:,.0f}"])
    return retrieval.report(outcomes, LIMIT) + "\n\n" + table(["Measure", "Result"], rows)
