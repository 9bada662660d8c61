"""Scores search on a history's questions, through MCP."""

import json
import statistics
import sys
from pathlib import Path
from typing import Any, NamedTuple

from eval import stdio
from eval.common import folded, part
from eval.history import History

_KINDS = ("paraphrase", "keywords", "identifier", "task", "changed")


class Asked(NamedTuple):
    label: dict[str, Any]
    reply: dict[str, Any]
    size: int

    def rank(self, spans: str = "evidence") -> int | None:
        """Return the place of the first hit whose text holds one of the spans."""
        texts = (folded(hit["text"]) for hit in self.reply["results"])
        return next((n for n, text in enumerate(texts, 1) if any(folded(s) in text for s in self.label[spans])), None)

    @property
    def is_weak(self) -> bool:
        return self.reply.get("weak", False) or not self.reply["results"]


def ask(python: str, palace: str, tree: Path, labels: list[dict[str, Any]]) -> list[Asked]:
    """Ask through a server over stdio that runs in the project's folder."""
    with stdio.sandbox() as box:
        connection = stdio.Connection([python, "-P", "-m", "mempalace_mcp", "--palace", palace, "serve"], box, tree)
        replies = [connection.call("search", query=label["query"])[1] for label in labels]
        connection.close()
    return [Asked(label, json.loads(text), len(text.encode())) for label, text in zip(labels, replies, strict=True)]


def scores(asked: list[Asked]) -> dict[str, object]:
    answerable = [one for one in asked if one.label["evidence"]]
    # A question that only a later commit answers is counted neither way.
    unanswerable = [one for one in asked if not one.label["evidence"] and not one.label.get("commit")]
    changed = [one for one in answerable if one.label.get("outdated")]
    return {
        "hit@5": part([bool(one.rank()) for one in answerable]),
        "hit@1": part([one.rank() == 1 for one in answerable]),
        **{f"hit@5, `{k}`": part([bool(one.rank()) for one in answerable if one.label["type"] == k]) for k in _KINDS},
        "The latest answer is found, and above the outdated one": part(
            [(one.rank() or 7) <= (one.rank("outdated") or 6) for one in changed]
        ),
        "Unanswerable questions that get `weak`": part([one.is_weak for one in unanswerable]),
        "Right answers that get `weak`": part([one.is_weak for one in answerable if one.rank()]),
        "Median bytes of a reply": round(statistics.median(one.size for one in asked)),
    }


def measure(loaded: History) -> dict[str, object]:
    if not (labels := loaded.labels("recall")):
        return {}
    with loaded.scratch_copy(embedded=True) as palace:
        return scores(ask(sys.executable, str(palace.path), loaded.tree, labels))
