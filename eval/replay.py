"""Walks the real history in time order, and writes down all that would have been said unasked.

    python -m eval.replay HISTORY REPOSITORY FOLDER

Each session sees only those that ended before it began, and the code as it stood then. FOLDER gets said.jsonl, one line
for each briefing, hint or reminder. `--sample SEED` instead prints a random draw of those, for a reviewer to label.
"""

import json
import random
import statistics
from collections import Counter, deque
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from eval import history
from eval.common import git, json_lines, share, table
from mempalace_mcp import clients
from mempalace_mcp.hook import tools
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.reading import everything
from mempalace_mcp.readers.turns import ToolCall, Turn
from mempalace_mcp.readers.work import Command
from mempalace_mcp.text.frame import Said
from mempalace_mcp.worker.speaker import Speaker

SETTINGS = "[worker]\nenabled = {}\n[briefing]\non_file = true\non_prompt = true\n"
DRAWN = {"briefing": 10, "failure": 40, "file": 40, "prompt": 40}
BY_DEFAULT = ("briefing", "failure")
# The first sessions have no past to be told of.
SETTLING_IN = 20


def walk(folder: Path, tree: Path, sessions: list[history.Transcript], kinds: list[str]) -> Iterator[dict[str, Any]]:
    past, final = deque(sessions), git(tree, "rev-parse", history.FINAL_COMMIT)
    with history.open_palace(folder, tree) as palace:
        (folder / "config.toml").write_text(SETTINGS.format(json.dumps("prompt" in kinds)), encoding="utf-8")
        # A session that was saved twice is replayed once, from its longer copy.
        for place, one in enumerate(sorted({one.session: one for one in sessions}.values(), key=lambda one: one.start)):
            while past and past[0].end < one.start:
                move(tree, final, past[0].end, "main")
                palace.mining.conversations(past.popleft().path)
            reading = transcripts.read(one.path, keep=everything)
            move(tree, final, one.start, first_branch(one.path))
            palace.staleness.catch_up()
            if "prompt" in kinds:
                palace.wait_until_indexed()
            for kind, at, trigger, said in occasions(folder, tree, one, reading.steps, kinds):
                row = {"kind": kind, "place": place, "file": one.name, "session": one.session, "at": at.isoformat()}
                yield row | {"trigger": trigger, "text": said.text}


def move(tree: Path, final: str, when: datetime, branch: str) -> None:
    """Check out the last commit that had been made by that time, under the session's branch name."""
    commit = git(tree, "rev-list", "-1", f"--before={when.isoformat()}", final)
    git(tree, "checkout", "--quiet", "--detach", commit or git(tree, "rev-list", "--max-parents=0", final).split()[-1])
    for old in git(tree, "for-each-ref", "--format=%(refname)", "refs/heads").split():
        git(tree, "update-ref", "-d", old)
    git(tree, "checkout", "--quiet", "-b", branch)


def first_branch(path: Path) -> str:
    with path.open(encoding="utf-8") as file:
        records = (json.loads(line) for line in file if line.startswith("{") and '"gitBranch"' in line)
        return next((one["gitBranch"] for one in records if one.get("gitBranch") not in (None, "", "HEAD")), "main")


def occasions(
    folder: Path, tree: Path, one: history.Transcript, steps: list[Any], kinds: list[str]
) -> Iterator[tuple[str, datetime, str, Said]]:
    def speaker(at: datetime) -> Speaker:
        return Speaker(str(folder), str(tree), one.session, lambda: at)

    yield "briefing", one.start, "", speaker(one.start).at_start(False)
    request = ""
    for step in (step for step in steps if not step.delegated and step.at):
        if isinstance(step, Turn) and (step.role == "human" or step.form == "plan"):
            request = step.text[:600]
            if step.role == "human" and "prompt" in kinds:
                yield "prompt", step.at, request, speaker(step.at).at_prompt(step.text)
        elif isinstance(step, ToolCall) and step.tool == "Read" and "file" in kinds:
            path = str(step.arguments.get("file_path"))
            yield "file", step.at, f"{path}, for: {request}", speaker(step.at).at_files([path])
        elif isinstance(step, Command) and step.output:
            event = {"tool_name": "Bash", "tool_input": {"command": step.text}, "error": step.output}
            kind = clients.TOOL_FAILED if step.failed else clients.TOOL
            if errors := tools.known_errors(str(folder), clients.CLAUDE_CODE, kind, event):
                said = speaker(step.at).at_failure(step.text, errors)
                yield "failure", step.at, f"{step.text[:400]}\n{errors[0]}", said


def report(rows: list[dict[str, Any]]) -> str:
    said, sizes = Counter(row["kind"] for row in rows if row["text"]), Counter[str]()
    for row in rows:
        sizes[row["session"]] += len(row["text"]) * (row["kind"] in BY_DEFAULT)
    everything_on = Counter[str]()
    for row in rows:
        everything_on[row["session"]] += len(row["text"])
    repeated = {(row["session"], row["trigger"].rpartition("\n")[2]) for row in rows if row["kind"] == "failure"}
    figures = [
        *((f"Said at a {kind}", count) for kind, count in said.items()),
        ("Failures whose error an earlier session had met", len(repeated)),
        ("The share of those that got a hint", share(said["failure"], len(repeated))),
        ("Characters in the median session, by default", int(statistics.median(sizes.values()))),
        ("The same, with hints at files and prompts", int(statistics.median(everything_on.values()))),
    ]
    return table(["Measure", "Result"], figures)


def sample(rows: list[dict[str, Any]], seed: int) -> Iterator[dict[str, Any]]:
    """Draw from the odd-numbered sessions, which were not read while tuning. Hints at failures are too few for that."""
    for kind, count in DRAWN.items():
        found = [row for row in rows if row["kind"] == kind and row["text"] and row["place"] >= SETTLING_IN]
        found = [row for row in found if kind == "failure" or int(row["file"]) % 2]
        yield from sorted(random.Random(seed).sample(found, min(count, len(found))), key=lambda row: row["at"])


if __name__ == "__main__":
    command = history.arguments(__doc__)
    command.add_argument("folder", type=Path)
    command.add_argument("--sample", type=int, metavar="SEED")
    command.add_argument("--kinds", nargs="*", default=list(DRAWN), choices=list(DRAWN))
    given = command.parse_args()
    (scratch := given.folder.resolve()).mkdir(parents=True, exist_ok=True)
    if given.sample is not None:
        print(*map(json.dumps, sample(json_lines(scratch / "said.jsonl"), given.sample)), sep="\n")
    elif (scratch / "palace").exists():
        raise SystemExit(f"{scratch} holds an earlier replay, which has seen the future. Give a new folder.")
    else:
        project = history.checkout(given.repository, scratch)
        with (scratch / "said.jsonl").open("w", encoding="utf-8") as out:
            laid_out = history.unpack(given.history, project, scratch / "sessions")
            for found in walk(scratch / "palace", project, laid_out, given.kinds):
                print(json.dumps(found), file=out, flush=True)
        print(report(json_lines(scratch / "said.jsonl")))
