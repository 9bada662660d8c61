"""Fits the weights of search, and checks them on what they were not fitted to."""

import zlib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eval import coding, history, locomo, retrieval
from eval.common import table
from mempalace_mcp.search import signals
from mempalace_mcp.search.finder import Finder
from mempalace_mcp.search.findings import Search
from mempalace_mcp.search.query import parse
from mempalace_mcp.store import drawers
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text import times
from mempalace_mcp.vectors import profiles
from mempalace_mcp.vectors.engine import Engine

_FREE = [signals.Signals._fields.index(name) for name in signals.FITTED]
_RIDGE = 0.0005
FOLDS = 5
# The coding transcripts have a third as many questions as the history.
_WORTH = {"history": 1.0, "coding": 1 / 3, "locomo": 1.0}
_MEASURES = {"history": "entire-cli, hit@5", "coding": "Coding transcripts, hit@5", "locomo": "LoCoMo, Recall@10"}


class Example(NamedTuple):
    """Holds one question's candidates. It is scored in `fold`, and fitted on in no fold that has its evidence."""

    source: str
    query: str
    fold: int
    evidence_folds: set[int]
    signals: np.ndarray
    evidence: list[set[str]]
    needed: int
    limit: int


def collect(source: str, suite: retrieval.Suite, limit: int, by_model: bool = True) -> list[Example]:
    """Search for each question once. A fold is one conversation of LoCoMo, and a fifth of the others' sessions."""
    examples = []
    for conversation, (palace, questions) in enumerate(suite):
        retrieval.settle(palace)
        model = Engine(palace.store, palace.settings) if by_model else None
        with palace.store.read() as db:
            stored = {one.n: one for one in drawers.select(db, "1")}
            keys = dict(db.execute("SELECT id, key FROM sessions").fetchall())
        for question in questions:
            measured = Finder(palace.store, model, Search(parse(question.text, times.now()), Scope(), limit)).measure()
            evidence = [question.finds(retrieval.Shown(stored[one.drawer].id, one.text)) for one in measured.candidates]
            holders = (one for one in stored.values() if question.finds(retrieval.Shown(one.id, one.text)))
            folds = Counter(zlib.crc32(keys[one.session].encode()) % FOLDS for one in holders)
            folds = Counter([conversation % FOLDS]) if source == "locomo" else folds
            fold = max(sorted(folds), key=folds.__getitem__, default=0)
            values = np.array(measured.signals, float)
            examples.append(Example(source, question.text, fold, set(folds), values, evidence, question.needed, limit))
    return examples


def fit(examples: list[Example]) -> np.ndarray:
    """Fit a softmax over each question's candidates, by Newton's method."""
    weights = np.array(signals.weights(dict.fromkeys(signals.FITTED, 0.0)))
    usable = [one for one in examples if any(one.evidence)]
    sizes = Counter(one.source for one in usable)
    for _ in range(12):
        gradient, hessian = _RIDGE * weights[_FREE], _RIDGE * np.eye(len(_FREE))
        for one in usable:
            scores, x = one.signals @ weights, one.signals[:, _FREE]
            p = np.exp(scores - scores.max())
            p /= p.sum()
            # Where any one hit will do, the best placed counts; where all are needed, each does.
            wanted = np.array([bool(found) for found in one.evidence]) * (1 if one.source == "locomo" else p + 1e-12)
            centred, worth = x - p @ x, _WORTH[one.source] / sizes[one.source]
            gradient = gradient - (wanted / wanted.sum()) @ centred * worth
            hessian = hessian + (centred.T * p) @ centred * worth
        weights[_FREE] -= 0.7 * np.linalg.solve(hessian, gradient)
    return weights


def held_out(examples: list[Example]) -> list[np.ndarray]:
    """Return the weights for each fold, fitted on the questions that have no evidence in its sessions."""
    return [fit([one for one in examples if fold not in one.evidence_folds]) for fold in range(FOLDS)]


def named(weights: np.ndarray) -> dict[str, float]:
    return dict(zip(signals.FITTED, weights[_FREE].round(1).tolist(), strict=True))


def recall(one: Example, weights: np.ndarray) -> float:
    top = np.argsort(-(one.signals @ weights))[: one.limit]
    return len(set().union(*(one.evidence[n] for n in top))) / one.needed


def report(examples: list[Example], fitted: Mapping[str, float]) -> str:
    shipped = np.array(signals.weights(fitted))
    answerable = [one for one in examples if one.needed]
    folds, rows = held_out(answerable), []
    for source, measure in _MEASURES.items():
        own = [one for one in answerable if one.source == source]
        alien = fit([one for one in answerable if one.source != source])
        choices = (lambda _: shipped, lambda one: folds[one.fold], lambda _, alien=alien: alien)
        rows.append([measure, *(float(np.mean([recall(one, choose(one)) for one in own])) for choose in choices)])
    weights = ", ".join(f"{name} {weight}" for name, weight in named(fit(answerable)).items())
    header = ["Measure", "Weights as shipped", "Fitted on the other folds", "Fitted on the other two sets alone"]
    return f"{table(header, rows)}\n\nFitted on everything: {weights}."


def run(inputs: history.Inputs, conversations: Path) -> str:
    loaded = history.load(history.PACKED, inputs)
    questions, reports = [coding.question(row) for row in loaded.labels("recall")], []
    for title, fitted in (("With the model", profiles.MINILM.weights), ("By keyword alone", profiles.BY_KEYWORD)):
        by_model = fitted is not profiles.BY_KEYWORD
        with loaded.palace(embedded=True) as palace:
            examples = collect("history", iter([(palace, questions)]), coding.LIMIT, by_model)
        examples += collect("coding", coding.suite(inputs.data), coding.LIMIT, by_model)
        examples += collect("locomo", locomo.suite(conversations), locomo.LIMIT, by_model)
        reports.append(f"{title}:\n\n{report(examples, fitted)}")
    return "\n\n".join(reports)
