"""Prints what `mempalace instructions` finds in each history's repository, for a reviewing model to label.

    python -m eval.instructions --data DATA --copies COPIES --work WORK [--only NAME...] [--labels FILE]

Each finding is a line of JSON. With `--labels`, a file of lines that have an `id` and `right`, it prints the scores.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from eval import history
from eval.common import json_lines, part
from mempalace_mcp import Palace


def findings(name: str, palace: Palace, tree: Path) -> Iterator[dict[str, Any]]:
    for one in palace.instructions.check().findings:
        key = f"{name}:{one.file}:{one.line}:{one.kind}:{one.subject[:40]}"
        yield {"id": key, "history": name, "repository": str(tree), **vars(one)}


def scores(found: Sequence[dict[str, Any]], labels: Sequence[dict[str, Any]]) -> Iterator[str]:
    right = {one["id"]: one["right"] for one in labels}
    for field in ("history", "kind"):
        for value in Counter(one[field] for one in found):
            some = [right.get(one["id"]) for one in found if one[field] == value]
            yield f"{value}: {part([bool(one) for one in some])} right, {some.count(None)} without a label"


if __name__ == "__main__":
    command = history.arguments(__doc__)
    command.add_argument("--labels", type=Path)
    every: list[dict[str, Any]] = []
    for loaded in history.chosen(options := command.parse_args()):
        with loaded.palace() as mined:
            every += findings(loaded.name, mined, loaded.tree)
    dumped = (json.dumps(one, ensure_ascii=False) for one in every)
    print(*(scores(every, json_lines(options.labels)) if options.labels else dumped), sep="\n")
