"""Has a model review the first half of a history, and replays the rules that it adds on the second half.

    python -m eval.rules --data DATA --copies COPIES --work WORK --only NAME --step STEP [--tool TOOL] [< ARGUMENTS]

`prepare` files the first half. A fresh model that has only the skill then uses `call`, which runs one of the two tools
on JSON from stdin. `replay` runs the second half, and writes questions.json for a second model. Its answers.json has
`{"fair": [RULE], "covers": {GIST: [RULE]}, "fixes": {GIST: [RULE]}, "needed": [HOLD]}`. `score` prints the figures.
"""

import json
import os
import shutil
import statistics
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from eval import history
from eval.common import folded, json_lines, part
from eval.history import History, Session
from mempalace_mcp import Palace
from mempalace_mcp.derive import calls
from mempalace_mcp.derive.speech import forms
from mempalace_mcp.errors import PalaceError
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.reading import everything
from mempalace_mcp.readers.turns import Turn
from mempalace_mcp.readers.work import Command, Edit
from mempalace_mcp.rules import standing, watch, wording
from mempalace_mcp.server import replies
from mempalace_mcp.server.caller import Caller
from mempalace_mcp.server.tools import TOOLS
from mempalace_mcp.store import messages, rules

_CONTEXT, _MOST_HOLDS = 12, 60
# A review reads no other vectors, and embedding the rest would take many minutes.
_ONLY_TYPED = (
    "DELETE FROM unembedded WHERE passage NOT IN (SELECT p.id FROM passages p"
    " JOIN occurrences o ON o.drawer = p.drawer WHERE o.origin = 'human' AND o.form = '')"
)


class _Tree(watch.Place):
    def __init__(self, top: Path) -> None:
        self._top = top
        # Where the call in hand starts.
        self.folder: str | None = None

    def applies(self, rule: rules.Rule, path: str) -> bool:
        return rule.everywhere or self.inside(os.path.join(self.folder or "", path)) is not None

    def inside(self, path: str) -> str | None:
        return super().inside(os.path.relpath(self._top / path, self._top))


def halves(loaded: History) -> tuple[list[Session], list[Session]]:
    middle = len(loaded.sessions) // 2
    return loaded.sessions[:middle], loaded.sessions[middle:]


def prepare(loaded: History, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "first").mkdir(parents=True)
    for session in halves(loaded)[0]:
        os.link(session.path, folder / "first" / session.path.name)
    with history.open_palace(folder / "palace", loaded.tree) as palace:
        palace.mining.conversations(folder / "first")
        with palace.store.write() as db:
            db.execute(_ONLY_TYPED)
        palace.wait_until_indexed()


def call(tree: Path, folder: Path, name: str, arguments: dict[str, Any]) -> str:
    tool = TOOLS[name]
    with Palace(folder / "palace", project=tree, agent=True) as palace:
        try:
            reply = tool.function(Caller(palace, None, None, "mcp-review"), **tool.validate(arguments))
            text = replies.render(reply, tool.for_the_rest)
        except PalaceError as error:
            text = f"Error: {error}"
    with (folder / "calls.jsonl").open("a", encoding="utf-8") as log:
        log.write(json.dumps({"tool": name, "arguments": arguments, "characters": len(text)}) + "\n")
    return text


def replay(loaded: History, folder: Path) -> None:
    """Write what each later session would have been told, and the questions that a second model answers."""
    shutil.rmtree(folder / "later", ignore_errors=True)
    shutil.copytree(folder / "palace", folder / "later")
    told, holds = {}, []
    with history.open_palace(folder / "later", loaded.tree) as palace:
        with palace.store.read() as db:
            every = rules.select(db, "state = 'active'")
            proposals = [_proposal(one, messages.text_of(db, one.source or "")) for one in every]
        for session in halves(loaded)[1]:
            with palace.store.read() as db:
                at_start = [one.id for one in standing.choose(db, {one.wing for one in every}).given]
            told[session.name] = {"start": at_start, "steps": _steps(loaded, session, every, holds)}
            palace.mining.conversations(session.path)
    first = {one.name for one in halves(loaded)[0]}
    said = defaultdict(list)
    for row in (one for one in loaded.labels("rules") if one["session"] in first):
        said[row["gist"]].append(row["span"])
    failures = (one for one in loaded.labels("pitfalls") if first & {*one["sessions"]})
    questions = {
        "rules": proposals,
        "instructions": {gist: spans[:3] for gist, spans in said.items()},
        "failures": {one["gist"]: {key: one[key] for key in ("error", "command", "fix")} for one in failures},
        "holds": dict(enumerate(holds[:: -(-len(holds) // _MOST_HOLDS) or 1])),
    }
    (folder / "told.json").write_text(json.dumps(told), encoding="utf-8")
    (folder / "questions.json").write_text(json.dumps(questions, indent=1, ensure_ascii=False), encoding="utf-8")


def _proposal(rule: rules.Rule, message: str) -> dict[str, object]:
    about = {"id": rule.id, "text": rule.text, "when": wording.when(rule), "everywhere": rule.everywhere}
    return about | {"quote": rule.quote, "from the message": message[:1500]}


def _steps(loaded: History, session: Session, every: list[rules.Rule], holds: list[Any]) -> list[dict[str, Any]]:
    """Return what was typed, printed and given at each step. A held call is taken to be repeated as it was."""
    following, found, done = watch.Watch(every, set(), tree := _Tree(loaded.tree)), [], []
    for step in (one for one in transcripts.read(session.path, keep=everything).steps if not one.delegated):
        if isinstance(step, Turn):
            if step.form == forms.SUMMARY:
                following.forget_holds()
            elif step.role == "human":
                found.append({"typed": folded(step.text)})
                done.append(f"The user: {step.text[:200]}")
        elif isinstance(step, Command | Edit):
            line, paths = (step.text, []) if isinstance(step, Command) else ("", [step.path])
            this = f"Run: {line}" if line else f"Edit: {os.path.relpath(step.path, loaded.tree)}"
            tree.folder = step.folder if isinstance(step, Command) else None
            if held := following.before(line, paths):
                following.before(line, paths)
                holds.append({"before": done[-_CONTEXT:], "call": this[:4000], "reason": wording.reason(held, None)})
            output = step.output if isinstance(step, Command) else ""
            given = following.after(line, output, calls.stated(step.status) == calls.FAILURE) if line else []
            found.append({"held": [one.id for one in held], "given": [one.id for one in given], "out": folded(output)})
            done.append(this[:400])
    return found


def score(loaded: History, folder: Path) -> dict[str, object]:
    told, asked, answers = (
        json.loads((folder / f"{one}.json").read_bytes()) for one in ("told", "questions", "answers")
    )
    first, sessions = {one.name for one in halves(loaded)[0]}, defaultdict(set)
    for row in (one for one in loaded.labels("rules") if one["session"] in first):
        sessions[row["gist"]].add(row["session"])
    repeats = [one for one in loaded.labels("rules") if one["session"] in told and one["gist"] in sessions]
    known = [one for one in loaded.labels("pitfalls") if one["worth_saying"] and first & {*one["sessions"]}]

    def was_given(session: str, ids: list[str], field: str, text: str) -> bool:
        """Say whether one of the rules had been given by the first step that holds the text."""
        given = set(told[session]["start"])
        for step in told[session]["steps"]:
            given |= {*step.get("held", ()), *step.get("given", ())}
            if folded(text) in step.get(field, ""):
                break
        return not given.isdisjoint(ids)

    pages = [one["characters"] for one in json_lines(folder / "calls.jsonl") if one["tool"].endswith("review")]
    return {
        "Labelled rules of two or more sessions that were proposed": part(
            [bool(answers["covers"].get(gist)) for gist, names in sessions.items() if len(names) > 1]
        ),
        "Proposals that are lasting and fair to the evidence": part(
            [one["id"] in answers["fair"] for one in asked["rules"]]
        ),
        "Later repeats of a rule that had been given in that session": part(
            [was_given(one["session"], answers["covers"].get(one["gist"], []), "typed", one["span"]) for one in repeats]
        ),
        "Later sessions that met a failure worth saying, and were given its lesson": part(
            [
                was_given(name, answers["fixes"].get(one["gist"], []), "out", one["error"])
                for one in known
                for name in one["sessions"]
                if name in told
            ]
        ),
        "Holds that bear on the call, and were not yet obeyed": part(
            [int(n) in answers["needed"] for n in asked["holds"]]
        ),
        "Holds in the median session": statistics.median(
            sum(bool(step.get("held")) for step in one["steps"]) for one in told.values()
        ),
        "Calls and characters of the review": f"{len(pages)}; {sum(pages):,}",
    }


if __name__ == "__main__":
    command = history.arguments(__doc__)
    command.add_argument("--step", choices=("prepare", "call", "replay", "score"), required=True)
    command.add_argument("--tool", choices=("mempalace_review", "mempalace_add_rule"))
    given = command.parse_args()
    for name in given.only:
        own = given.work.resolve() / name / "rules"
        if given.step == "call":
            [checkout] = (one.parent for one in own.parent.glob("*/.git"))
            print(call(checkout, own, given.tool, json.load(sys.stdin)))
        elif figures := {"prepare": prepare, "replay": replay, "score": score}[given.step](
            history.load(name, history.inputs(given)), own
        ):
            print(name, json.dumps(figures, indent=1))
