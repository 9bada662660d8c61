"""Measures how often a command's outcome is right or unknown, on a seeded sample of each history's commands.

    python -m eval.outcomes --data DATA --copies COPIES --work WORK --only NAME... [--draw]

With --draw, it prints the sample as JSON lines, with whole outputs and no verdict, to be labelled. The labels are in
outcome_labels.json: a command failed if any of its steps did, and is unclear if its status and output do not show.
"""

import json
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from eval import history
from mempalace_mcp.derive import calls
from mempalace_mcp.readers import transcripts, work
from mempalace_mcp.readers.agents import commands
from mempalace_mcp.readers.reading import everything

SEED, SIZE = 25, 100
_STEPS = commands.steps


def draw(loaded: history.History) -> list[work.Command]:
    with mock.patch.object(commands, "steps", _with_whole_output):
        readings = (transcripts.read(one.path, keep=everything) for one in loaded.sessions)
        found = {step.key: step for one in readings for step in one.work if step.key and isinstance(step, work.Command)}
    return [found[key] for key in random.Random(SEED).sample(sorted(found), SIZE)]


def _with_whole_output(text: str, folder: str | None, status: str | None, output: str) -> Iterator[work.Work]:
    for step in _STEPS(text, folder, status, output):
        if isinstance(step, work.Command):
            step.output = output
        yield step


def score(name: str, sample: list[work.Command]) -> Counter[str]:
    """Count the verdicts that are right, unknown and wrong, and print the wrong ones."""
    listed = json.loads(Path(__file__).with_name("outcome_labels.json").read_bytes())[name]
    labels, counts = {key: label for label, keys in listed.items() for key in keys.split()}, Counter[str]()
    for step in sample:
        label, verdict = labels[step.key[:6]], calls.observe(step.text, step.status, step.output)[0].outcome
        counts[result := "unknown" if verdict == calls.UNKNOWN else "right" if verdict == label else "wrong"] += 1
        counts["unknown, though it failed"] += result == "unknown" and label == calls.FAILED
        if result == "wrong":
            print(f"{step.key[:6]} is labelled {label}, and judged {verdict}")
    return counts


if __name__ == "__main__":
    parser = history.arguments(__doc__)
    parser.add_argument("--draw", action="store_true")
    for chosen in history.chosen(given := parser.parse_args()):
        if not given.draw:
            print(chosen.name, dict(score(chosen.name, draw(chosen))))
        for one in draw(chosen) if given.draw else ():
            print(json.dumps({"key": one.key[:6], "command": one.text, "status": one.status, "output": one.output}))
