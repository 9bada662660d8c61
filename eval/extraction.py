"""Measures how well capture tells memorable messages from the rest, on DATA/extraction.jsonl.

`python -m eval.extraction DATA` prints the classifier's weights that all the labels give.
"""

import argparse
import re
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from eval.common import folded, json_lines, scratch_palace, share, table
from mempalace_mcp.derive import cutting
from mempalace_mcp.derive.speech import classifier
from mempalace_mcp.ingest import speech
from mempalace_mcp.readers import transcripts
from mempalace_mcp.store import drawers

Row = dict[str, Any]


class Judged(NamedTuple):
    row: Row
    kept: bool
    has_evidence: bool


def _own_words(turn):
    return cutting.own_words(speech.message_of(turn))


def judge(data: Path, rows: list[Row]) -> list[Judged]:
    judged = []
    for transcript in dict.fromkeys(row["transcript"] for row in rows):
        with scratch_palace(worker=False) as palace:
            palace.mining.conversations(data / transcript)
            with palace.store.read() as db:
                memories = drawers.select(db, "d.kind = 'extracted'")
        for row in (row for row in rows if row["transcript"] == transcript):
            own = (m for m in memories if m.is_hearsay == (row["role"] == "assistant"))
            texts = [folded(m.text) for m in own if folded(m.text) in folded(row["text"])]
            judged.append(Judged(row, bool(texts), any(folded(row["evidence"]) in text for text in texts)))
    return judged


def fit(data: Path, rows: list[Row]) -> tuple[classifier.Features, float]:
    """Logistic regression with a ridge of 1, by Newton's method."""
    turns = {name: transcripts.read(data / name).turns for name in {row["transcript"] for row in rows}}
    inputs, labels = [], []
    for row in rows:
        holding = [turn for turn in turns[row["transcript"]] if folded(row["text"]) in folded(turn.text)]
        if holding:
            inputs.append([*_own_words(min(holding, key=lambda turn: len(turn.text))).features(), 1.0])
            labels.append(row["memorable"])
    x, y = np.array(inputs, dtype=float), np.array(labels, dtype=float)
    ridge = np.diag([1.0] * (x.shape[1] - 1) + [0.0])
    weights = np.zeros(x.shape[1])
    for _ in range(30):
        p = 1 / (1 + np.exp(-x @ weights))
        weights -= np.linalg.solve(x.T * (p * (1 - p)) @ x + ridge, x.T @ (p - y) + ridge @ weights)
    *slopes, bias = weights.round(2).tolist()
    return classifier.Features(*slopes), bias


def source(row: Row) -> str:
    """The name that one project's transcripts share."""
    return re.sub(r"-\d+$", "", Path(row["transcript"]).stem)


def scores(name: str, judged: list[Judged]) -> list[object]:
    positives = [one for one in judged if one.row["memorable"]]
    hits, kept = sum(one.kept for one in positives), sum(one.kept for one in judged)
    evidence = share(sum(one.has_evidence for one in positives), len(positives))
    f1 = share(2 * hits, kept + len(positives))
    return [name, len(judged), len(positives), share(hits, kept), share(hits, len(positives)), f1, evidence]


def report(data: Path) -> str:
    rows = json_lines(data / "extraction.jsonl")
    lines, held_out = [], []
    for name in sorted({source(row) for row in rows}):
        weights, bias = fit(data, [row for row in rows if source(row) != name])
        with patch.multiple(classifier, WEIGHTS=weights, BIAS=bias):
            judged = judge(data, [row for row in rows if source(row) == name])
        lines.append(scores(f"{name}, left out of the fit", judged))
        held_out += judged
    lines += [scores("All, each source left out in turn", held_out), scores("All, as shipped", judge(data, rows))]
    return table(["Source", "Messages", "Memorable", "Precision", "Recall", "F1", "Evidence kept"], lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    print(fit(folder, json_lines(folder / "extraction.jsonl")))
