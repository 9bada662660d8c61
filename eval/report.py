"""Prints each figure of docs/benchmarks.md that a script can compute.

    python -m eval.report --data DATA --copies COPIES --work WORK [--peer PEER] [--only NAME...]

`--only` takes the names of parts and of histories. `--write` also puts the tables into the page.
"""

import argparse
import os
import platform
import re
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from eval import (
    advice,
    answers,
    coding,
    commits,
    cost,
    extraction,
    fit,
    history,
    locomo,
    redaction,
    scale,
    since_then,
    speed,
    stories,
    unasked,
    verbatim,
)
from eval.common import table
from eval.history import History

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "benchmarks.md"
# The option without which a part cannot run.
NEEDS = {"speed": "peer"}


def parts(given: argparse.Namespace, names: list[str]) -> dict[str, Callable[[], str]]:
    inputs = history.inputs(given)
    load = cache(partial(history.load, inputs=inputs))
    conversations = inputs.data / "locomo/locomo5.json"

    def each(measure: Callable[[History], dict[str, object]]) -> Callable[[], str]:
        return lambda: by_history({name: measure(load(name)) for name in names})

    return {
        "verbatim": each(verbatim.measure),
        "search": each(answers.measure),
        "since_then": each(since_then.measure),
        "coding": partial(coding.report, inputs.data),
        "locomo": partial(locomo.report, conversations),
        "fit": partial(fit.run, inputs, conversations),
        "unasked": each(unasked.measure),
        "advice": each(advice.measure),
        "stories": stories.report,
        "commits": each(commits.measure),
        "secrets": redaction.report,
        "extraction": partial(extraction.report, inputs.data),
        "filing": each(cost.filing),
        "worker": each(cost.worker),
        "hook": cost.stop_hook,
        "before": cost.before_hook,
        "speed": partial(speed.report, inputs.data, given.peer),
        "scale": scale.report,
        "stress": stress,
    }


def by_history(figures: dict[str, dict[str, object]]) -> str:
    """Make a table with a column for each history that has figures."""
    if not (columns := {name: found for name, found in figures.items() if found}):
        return "None of these histories has the labels that this part needs."
    measures = next(iter(columns.values()))
    return table(["Measure", *columns], ([name, *(found[name] for found in columns.values())] for name in measures))


def stress() -> str:
    """Run it in a process of its own, which it moves into a mount namespace."""
    done = subprocess.run([sys.executable, "-m", "eval.stress"], cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(f"{done.stdout}The stress run failed.")
    return done.stdout.strip()


def provenance() -> str:
    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True).stdout.strip()

    changed = " with uncommitted changes" if git("status", "--porcelain", "mempalace_mcp") else ""
    cpu = Path("/proc/cpuinfo").read_text(encoding="utf-8") if Path("/proc/cpuinfo").exists() else ""
    model = found[1] if (found := re.search(r"model name\s*: (.*)", cpu)) else platform.machine()
    return (
        f"Commit {git('rev-parse', '--short', 'HEAD')}{changed}; {os.cpu_count()} cores of {model}, "
        f"{platform.system()}, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}."
    )


def rewrite(page: Path, name: str, figures: str) -> None:
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, found, rest = page.read_text(encoding="utf-8").partition(opening)
    if not found or closing not in rest:
        raise SystemExit(f"{page} lacks {opening} or {closing}. Put them where the figures belong.")
    page.write_text(f"{before}{opening}\n{figures}\n{closing}{rest.partition(closing)[2]}", encoding="utf-8")


def main() -> None:
    parser = history.arguments(__doc__)
    parser.add_argument("--peer", type=Path, help="the folder that holds upstream MemPalace")
    parser.add_argument("--write", action="store_true", help="rewrite the tables of docs/benchmarks.md")
    given = parser.parse_args()
    known = history.names(given.data)
    names = [name for name in known if name in given.only]
    possible = parts(given, names or known)
    if unknown := set(given.only) - {*known, *possible}:
        parser.error(f"--only does not know {', '.join(sorted(unknown))}. It takes {', '.join([*possible, *known])}.")
    if given.write and names:
        parser.error("--write would drop the other histories' columns. Name only parts with it.")
    for name in [name for name in possible if name in given.only] or possible:
        if name in NEEDS and not getattr(given, NEEDS[name]):
            print(f"## {name}\n\nIt was not run, because it needs --{NEEDS[name]}.\n", flush=True)
            continue
        where = provenance()
        result = f"{possible[name]()}\n\n{where}"
        print(f"## {name}\n\n{result}\n", flush=True)
        if given.write:
            rewrite(PAGE, name, result)


if __name__ == "__main__":
    main()
