"""Measures how well capture tells memorable messages from the rest: python eval/extraction.py DATA

DATA holds extraction.jsonl and the transcripts that it names. With --sample, it is a folder of sessions whose names
are numbers, and a seeded draw from each room is printed for a reviewer to label. Only the odd-numbered sessions are
drawn from, since the even ones are for tuning.
"""

import argparse
import json
import random
import re
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from common import folded, json_lines, scratch_palace, share, table

from mempalace_mcp.derive.speech import clarity, classifier, cues
from mempalace_mcp.ingest import speech
from mempalace_mcp.readers import transcripts
from mempalace_mcp.store import drawers

Row = dict[str, Any]


class Judged(NamedTuple):
    row: Row
    kept: bool
    has_evidence: bool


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
            inputs.append([*speech.as_message(min(holding, key=lambda turn: len(turn.text))).features(), 1.0])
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


def sample(sessions: Path, seed: int, size: int) -> list[Row]:
    """Mine the odd-numbered sessions, and draw memories from each room, and then from those fit for a briefing."""
    paths = sorted(path for path in sessions.glob("*.json*") if path.stem.isdecimal() and int(path.stem) % 2)
    if not paths:
        raise SystemExit(f"{sessions} holds no odd-numbered session. Give a folder with files such as 001.jsonl.")
    with scratch_palace(worker=False) as palace:
        for path in paths:
            palace.mining.conversations(path)
        with palace.store.read() as db:
            found = drawers.select(db, "d.kind = 'extracted'")
    memories = sorted({(one.room_name, not one.is_hearsay, one.text) for one in found})
    rooms = (cues.DECISIONS, cues.PROBLEMS, cues.PREFERENCES)
    pools = {room: [one for one in memories if one[0] == room] for room in rooms}
    lasting = pools[cues.DECISIONS] + pools[cues.PREFERENCES]
    pools["briefing"] = [
        (room, human, text) for room, human, text in lasting if clarity.stands_alone(text, room, human)
    ]
    return [
        {"draw": name, "of": len(pool), "room": room, "by": "person" if human else "agent", "text": text}
        for name, pool in pools.items()
        for room, human, text in random.Random(f"{seed} {name}").sample(pool, min(size, len(pool)))
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fit", action="store_true", help="print the weights that all the data gives")
    parser.add_argument("--sample", type=int, metavar="SEED", help="print memories to label, as JSON Lines")
    parser.add_argument("--size", type=int, default=50, help="how many to draw from each room")
    options = parser.parse_args()
    if options.sample is not None:
        for drawn in sample(options.data, options.sample, options.size):
            print(json.dumps(drawn))
    elif options.fit:
        print(fit(options.data, json_lines(options.data / "extraction.jsonl")))
    else:
        print(report(options.data))
