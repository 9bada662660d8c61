"""Writes a seeded sample of briefings for a reviewing model, or scores its labels.

    python -m eval.briefings --data DATA --copies COPIES --work WORK [--only NAME...] [--seed 1] [--size 16] OUT
    python -m eval.briefings --score OUT

Each case in OUT/NAME.md has the briefing, `git log`, the end of the sessions before it, and the session that came
next. The reviewer writes OUT/NAME.jsonl, with a row for each case: `case`, `lines` (for each numbered line, "needed",
"useless" or "false"), `carries_on`, and `named`.
"""

import hashlib
import json
import random
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from eval import history, replay, unasked
from eval.common import folded, git, json_lines, table
from eval.history import History
from mempalace_mcp import projects
from mempalace_mcp.derive import calls, failures
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.reading import everything
from mempalace_mcp.readers.turns import Step, Turn
from mempalace_mcp.readers.work import Command, Edit, Stopped, Todos, ToolUse
from mempalace_mcp.rules import instruction_files

_KINDS = {"Pitfall": "Pitfalls", "Last session": "Finished work", "- [": "Preferences and decisions"}
_OPENING, _ENDING, _LATER = 20, 10, 8


def write(loaded: History, out: Path, seed: int, size: int) -> None:
    # The first tenth of the sessions have hardly any past to be told of.
    pool = sorted({one.id for one in loaded.untuned[len(loaded.untuned) // 10 :]})
    drawn, cases, keys = set(random.Random(seed).sample(pool, min(size, len(pool)))), [], {}
    committed = unasked.commit_times(loaded)
    for moment in replay.drawn_moments(loaded, drawn):
        said = unasked.briefing(moment, committed)
        keys[moment.session.name] = {"size": len(said.text), "kinds": [_kind(one.text) for one in said.lines]}
        cases.append("\n".join(_case(moment, said, out)))
    (out / f"{loaded.name}.md").write_text("\n\n".join(cases), encoding="utf-8")
    (out / f"{loaded.name}.key").write_text(json.dumps(keys), encoding="utf-8")


def _kind(line: str) -> str:
    return next((name for start, name in _KINDS.items() if line.startswith(start)), "Unfinished work")


def _case(moment: replay.Moment, said: unasked.Said, out: Path) -> Iterator[str]:
    session, tree = moment.session, moment.history.tree
    yield f"# Case {session.name}\n\n{moment.client.title}, {session.start:%F %R}, on {replay.first_branch(session)}."
    for path, lines in instruction_files.by_file(moment.client.name, projects.identify(str(tree))).items():
        text = "\n".join(f"{one.number}: {one.text}" for one in lines if one.at_start)
        if text and path.is_relative_to(tree):
            name = f"{moment.history.name}-{hashlib.sha256(text.encode()).hexdigest()[:6]}-{path.name}"
            (out / "instructions" / name).write_text(text, encoding="utf-8")
            yield f"Instruction file: instructions/{name}"
    yield "\n## Briefing"
    yield "\n".join(f"{n}. {line.text}" for n, line in enumerate(said.lines, 1)) or "(empty)"
    log = git(tree, "log", "-6", "--format=%as %s", "--invert-grep", f"--grep={unasked.STAND_IN}")
    yield f"\n## git log\n{log}"
    past = sorted((one for one in moment.history.sessions if one.end < session.start), key=lambda one: one.end)
    same_branch = [one for one in past[-12:] if replay.first_branch(one) == replay.first_branch(session)]
    named = {one.id: one for one in past if one.id in {line.id for line in said.lines}}
    for one in {one.id: one for one in [*past[-1:], *same_branch[-1:], *named.values()]}.values():
        steps = [text for step in transcripts.read(one.path, keep=everything).steps if (text := _told(step, tree))]
        asked = [text for text in steps[:-_ENDING] if text.startswith(("PERSON", "PLAN"))]
        yield f"\n## An earlier session: {one.id[:8]}, begun on {replay.first_branch(one)}, ended {one.end:%F %R}"
        yield from [*asked[:1], *asked[1:][-2:], "(…)", *steps[-_ENDING:]]
    steps = [text for step in moment.steps if (text := _told(step, tree))]
    later = [text[:220] for text in steps[_OPENING:] if text.startswith("PERSON")]
    yield from ["\n## The session that came next", *steps[:_OPENING], "(Later requests:)", *later[:_LATER]]
    ran = (one for one in transcripts.read(session.path, keep=everything).steps if isinstance(one, Command | ToolUse))
    errors = {failures.signature(error): f"{name[:40]} => {error[:130]}" for name, error in map(_error, ran) if error}
    yield from ["(Every distinct error that it or its subagents met:)", *map(folded, errors.values())]


def _error(call: Command | ToolUse) -> tuple[str, str]:
    if isinstance(call, ToolUse):
        return call.tool, call.error.strip().partition("\n")[0]
    return call.text, (calls.kept(call.text, call.status, call.output)[0] or "").partition("\n")[0]


def _told(step: Step, tree: Path) -> str:
    def short(text: str, limit: int) -> str:
        text = folded(text.replace(f"{tree}/", ""))
        return text if len(text) <= limit else f"{text[: limit // 3]} … {text[-limit * 2 // 3 :]}"

    if step.delegated:
        return ""
    if isinstance(step, Turn) and step.text and (step.final or step.role == "human"):
        return f"{'PERSON' if step.role == 'human' else step.form.upper() or 'AGENT'}: {short(step.text, 420)}"
    if isinstance(step, Command):
        output = f" => {short(step.output, 200)}" if step.failed or "git status" in step.text else ""
        return f"{'FAILED' if step.failed else 'RAN'}: {short(step.text, 110)}{output}"
    if isinstance(step, ToolUse) and step.error:
        return f"FAILED: {step.tool} => {short(step.error, 160)}"
    if isinstance(step, Todos):
        return f"OPEN TO-DOS: {short('; '.join(one.text for one in step.items if not one.done), 200)}"
    if isinstance(step, Stopped):
        return f"STOPPED by {'a usage limit' if step.is_limit else 'an API error'}"
    return f"EDITED: {short(step.path, 100)}" if isinstance(step, Edit) else ""


def score(out: Path) -> str:
    keys = {one: json.loads(one.with_suffix(".key").read_bytes()) for one in sorted(out.glob("*.jsonl"))}
    found = {one.stem: [row | keys[one][row["case"]] for row in json_lines(one)] for one in keys}
    found["All"], rows = [case for cases in found.values() for case in cases], []
    for name, cases in found.items():
        lines, carried = [one for case in cases for one in case["lines"]], [one for one in cases if one["carries_on"]]
        named = f"{sum(bool(one['named']) for one in carried)} of {len(carried)}"
        rows.append([name, *_counts(lines), named, round(statistics.median(one["size"] for one in cases))])
    kinds = [pair for case in found["All"] for pair in zip(case["kinds"], case["lines"], strict=True)]
    rows += [[name, *_counts([one for kind, one in kinds if kind == name]), "", ""] for name in sorted(dict(kinds))]
    return table(["", "Lines needed", "False", "Unfinished work named", "Median characters"], rows)


def _counts(labels: list[str]) -> tuple[str, int]:
    return f"{labels.count('needed')} of {len(labels)}", labels.count("false")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--score"]:
        print(score(Path(sys.argv[2])))
        sys.exit()
    command = history.arguments(__doc__)
    command.add_argument("out", type=Path)
    command.add_argument("--seed", type=int, default=1)
    command.add_argument("--size", type=int, default=16)
    given = command.parse_args()
    (given.out / "instructions").mkdir(parents=True, exist_ok=True)
    for chosen in history.chosen(given):
        write(chosen, given.out, given.seed, given.size)
