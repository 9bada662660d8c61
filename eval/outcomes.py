"""Measures how often a command's outcome is right or unknown, on a seeded sample of each history's commands.

    python -m eval.outcomes --data DATA --copies COPIES --work WORK --only NAME... [--draw]

With --draw, it prints as many more as the sample lacks, with whole outputs and no verdict, to be labelled. In
outcome_labels.json, a command failed if any of its steps did, and is unclear if its status and output do not show.
"""

import hashlib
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


def commands_of(loaded: history.History) -> dict[str, work.Command]:
    with mock.patch.object(commands, "steps", _with_whole_output):
        steps = (step for one in loaded.sessions for step in transcripts.read(one.path, keep=everything).work)
        return {key(step, loaded.tree): step for step in steps if step.key and isinstance(step, work.Command)}


def key(step: work.Command, tree: Path) -> str:
    """Name a command in a way that does not depend on where the history was unpacked."""
    return hashlib.sha256(f"{step.at} {step.text.replace(tree.as_posix(), '')}".encode()).hexdigest()[:8]


def _with_whole_output(text: str, folder: str | None, status: str | None, output: str) -> Iterator[work.Work]:
    for step in _STEPS(text, folder, status, output):
        if isinstance(step, work.Command):
            step.output = output
        yield step


def labels_of(name: str) -> dict[str, str]:
    listed = json.loads(Path(__file__).with_name("outcome_labels.json").read_bytes()).get(name, {})
    return {one: label for label, keys in listed.items() for one in keys.split()}


def score(found: dict[str, work.Command], labels: dict[str, str]) -> Counter[str]:
    """Count the verdicts that are right, unknown and wrong, and print the wrong ones."""
    counts = Counter[str]()
    for one, label in labels.items():
        verdict = calls.observe(found[one].text, found[one].status, found[one].output)[0].outcome
        counts[result := "unknown" if verdict == calls.UNKNOWN else "right" if verdict == label else "wrong"] += 1
        counts["unknown, though it failed"] += result == "unknown" and label == calls.FAILED
        if result == "wrong":
            print(f"{one} is labelled {label}, and judged {verdict}")
    return counts


if __name__ == "__main__":
    parser = history.arguments(__doc__)
    parser.add_argument("--draw", action="store_true")
    for chosen in history.chosen(given := parser.parse_args()):
        every, known = commands_of(chosen), labels_of(chosen.name)
        if not given.draw:
            print(chosen.name, dict(score(every, known)))
        for name in random.Random(SEED).sample(sorted(every.keys() - known), SIZE - len(known)) if given.draw else ():
            shown = {"command": every[name].text, "status": every[name].status, "output": every[name].output}
            print(json.dumps({"history": chosen.name, "key": name} | shown))
