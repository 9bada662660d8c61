"""Prints what `mempalace instructions` finds in each history's repository, for a reviewing model to label.

    python -m eval.instructions --data DATA --copies COPIES --work WORK [--only NAME...] [--past N] [--labels FILE]

Each finding is a line of JSON. With `--labels`, a file of lines that have an `id` and `right`, it prints the scores.
With `--past`, it checks that many earlier commits instead, with an empty palace, and gives each distinct finding once.
"""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from eval import history
from eval.common import git, json_lines, part
from mempalace_mcp import Palace


def findings(name: str, palace: Palace, tree: Path) -> Iterator[dict[str, Any]]:
    for one in palace.instructions.check().findings:
        key = f"{name}:{one.file}:{one.kind}:{one.subject[:60]}"
        yield {
            "id": key,
            "history": name,
            "repository": str(tree),
            "commit": git(tree, "rev-parse", "HEAD"),
            **vars(one),
        }


def in_the_past(loaded: history.History, count: int) -> Iterator[dict[str, Any]]:
    """Check the repository at even steps from its first instruction file on."""
    commits = git(loaded.tree, "rev-list", "--first-parent", loaded.head).split()
    changes = git(loaded.tree, "rev-list", "--first-parent", loaded.head, "--", "CLAUDE.md", "AGENTS.md").split()
    for step in range(1, count + 1) if changes else ():
        loaded.check_out(commits[commits.index(changes[-1]) * step // (count + 1)])
        with tempfile.TemporaryDirectory() as folder, history.open_palace(Path(folder), loaded.tree) as palace:
            yield from findings(loaded.name, palace, loaded.tree)
    loaded.check_out(loaded.head)


def scores(found: Sequence[dict[str, Any]], labels: Sequence[dict[str, Any]]) -> Iterator[str]:
    right = {one["id"]: one["right"] for one in labels}
    for field in ("history", "kind"):
        for value in Counter(one[field] for one in found):
            some = [right.get(one["id"]) for one in found if one[field] == value]
            yield f"{value}: {part([bool(one) for one in some])} right, {some.count(None)} without a label"


if __name__ == "__main__":
    command = history.arguments(__doc__)
    command.add_argument("--past", type=int, default=0, metavar="N")
    command.add_argument("--labels", type=Path)
    every: list[dict[str, Any]] = []
    for loaded in history.chosen(options := command.parse_args()):
        if options.past:
            every += {one["id"]: one for one in in_the_past(loaded, options.past)}.values()
            continue
        with loaded.palace() as mined:
            every += findings(loaded.name, mined, loaded.tree)
    dumped = (json.dumps(one, ensure_ascii=False) for one in every)
    print(*(scores(every, json_lines(options.labels)) if options.labels else dumped), sep="\n")
