"""Replays a history, and scores its pitfalls and hints against the labels in `pitfalls.jsonl`.

    python -m eval.advice --data DATA --copies COPIES --work WORK [--only NAME...]

That prints each distinct hint as a line of JSON, with what its session went on to do, for a reviewer to judge.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from typing import Any
from unittest import mock

from eval import history, replay, unasked
from eval.common import folded, part, scratch_palace
from eval.history import History, Session
from mempalace_mcp import Palace, clients, projects
from mempalace_mcp.ingest import record
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.reading import Reading, everything
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.turns import Step
from mempalace_mcp.readers.work import Command
from mempalace_mcp.store import wings
from mempalace_mcp.work import pitfalls
from mempalace_mcp.worker.speaker import Speaker

_LEAST_SESSIONS = 3
_NEXT = 4


@dataclass
class Replayed:
    """Holds the results. A label is known by its gist."""

    # How many entries `pitfalls` had for a label, once the last session that met it had been filed.
    entries: dict[str, int] = field(default_factory=dict)
    # For each session that met a label, from the third on, whether each of its failures was warned of or answered.
    covered: dict[str, list[list[bool]]] = field(default_factory=lambda: defaultdict(list))
    # Whether each line of a briefing is of a label that is worth saying.
    lines: list[tuple[bool, str]] = field(default_factory=list)
    hints: list[dict[str, Any]] = field(default_factory=list)


# On a busy machine, the hook's deadlines would make the figures depend on the load.
@mock.patch.multiple("mempalace_mcp.worker.speaker", _BRIEFING_DEADLINE=600, _HINT_DEADLINE=600)
def run(loaded: History) -> Replayed:
    labels, found = loaded.labels("pitfalls"), Replayed()
    worth = {one["gist"] for one in labels if one["worth_saying"]}
    order = {one.name: (one.start, one.end) for one in loaded.sessions}
    met = {one["gist"]: sorted(one["sessions"], key=order.__getitem__) for one in labels if one["gist"] in worth}
    met = {gist: names for gist, names in met.items() if len(names) >= _LEAST_SESSIONS}
    gists, times = dict[str, str](), Counter[tuple[str, str]]()
    for moment, steps in _moments(loaded):
        palace, session = moment.palace, moment.session
        for key, gist in _labelled(steps, labels):
            gists[key] = gist
            times[session.name, gist] += 1
        ended = [gist for gist in met.keys() - found.entries if max(order[one][1] for one in met[gist]) < session.start]
        found.entries |= _entries(palace, ended, gists)
        if not steps:
            continue
        speaker = Speaker(str(palace.path), str(moment.history.tree), session.id, lambda at=session.start: at)
        briefed = speaker.at_start(False, moment.client.name).lines
        lines = [one for one in briefed if (one.id or "").startswith(pitfalls.PREFIX)]
        warned = [_label_of(palace, one.id, gists) for one in lines]
        found.lines += [(gist in worth, line.text) for gist, line in zip(warned, lines, strict=True)]
        commands, answered = [step for step in moment.steps if isinstance(step, Command) and step.at], Counter[str]()
        hinted: set[str | None] = set()
        for place, step in enumerate(commands):
            if (said := unasked.hint(moment, step)).text:
                hinted.add(gists.get(step.key))
                found.hints.append(_for_review(loaded.name, said.lines[0].text, commands[place : place + 1 + _NEXT]))
            answered[gists.get(step.key, "")] += gists.get(step.key) in hinted
        for gist in (gist for gist, names in met.items() if session.name in names[_LEAST_SESSIONS - 1 :]):
            count = max(1, times[session.name, gist])
            found.covered[gist].append([gist in warned or n < answered[gist] for n in range(count)])
    return found


def _moments(loaded: History) -> Iterator[tuple[replay.Moment, list[Step]]]:
    """Yield each session as it begins, with its subagents' steps too, and then a last moment with no steps.

    Pitfalls need neither speech nor the code of the day, so this files only the work, which is several times quicker.
    """
    project, waiting = projects.identify(str(loaded.tree)), list[tuple[Session, Reading]]()
    setting = record.Setting(project, keeps_actions=True, identify=cache(projects.identify))
    never = datetime.max.replace(tzinfo=UTC)
    with scratch_palace(worker=False, project=loaded.tree) as palace:
        for session in [*loaded.sessions, replace(loaded.sessions[-1], start=never)]:
            for past, reading in [one for one in waiting if one[0].end < session.start]:
                with palace.store.read() as db:
                    work = record.prepare(db, reading, Source(past.path, past.end), setting)
                client = reading.cursor.client
                record.save(palace.store.write, work, client, lambda db: wings.ensure(db, project).id, None)
            reading = transcripts.read(session.path, keep=everything)
            waiting = [*(one for one in waiting if one[0].end >= session.start), (session, reading)]
            steps = [] if session.start == never else reading.steps
            own = [step for step in steps if not step.delegated]
            yield replay.Moment(session, clients.CLIENTS[reading.cursor.client], own, palace, loaded), steps


def _labelled(steps: list[Step], labels: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    """Yield the key and the label of each call whose output has a labelled error."""
    specific = sorted(labels, key=lambda one: (not one["worth_saying"], -len(one["error"])))
    for step in steps:
        output = folded(step.output if isinstance(step, Command) else getattr(step, "error", ""))
        if label := output and next((one for one in specific if one["error"] in output), None):
            yield step.key, label["gist"]


def _label_of(palace: Palace, pitfall: str, gists: dict[str, str]) -> str | None:
    """Return the label that more than half of a pitfall's stored failures have."""
    with palace.store.read() as db:
        keys = db.execute("SELECT key FROM actions WHERE signature = ?", [pitfall.removeprefix(pitfalls.PREFIX)])
        counts = Counter(gists.get(row[0]) for row in keys)
    return next((gist for gist, count in counts.items() if count * 2 > counts.total()), None)


def _entries(palace: Palace, wanted: list[str], gists: dict[str, str]) -> dict[str, int]:
    listed = Counter(_label_of(palace, one.id, gists) for one in palace.work.pitfalls()) if wanted else Counter()
    return {gist: listed[gist] for gist in wanted}


def _for_review(name: str, hint: str, steps: list[Command]) -> dict[str, Any]:
    first, *then = (
        {"command": one.text[:600], "folder": one.folder, "status": one.status, "output": one.output} for one in steps
    )
    return {"history": name, "hint": hint, **first, "next": then}


def distinct(hints: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the first of the hints that differ only in their date, each with their number."""
    alike = defaultdict(list)
    for one in hints:
        alike[one["hint"].partition(") ")[2]].append(one)
    return [some[0] | {"times": len(some)} for some in alike.values()]


def figures(found: Replayed) -> dict[str, object]:
    meetings = [one for some in found.covered.values() for one in some]
    return {
        "Pitfalls worth saying, met in three or more sessions, that are listed as one entry": part(
            [count == 1 for count in found.entries.values()]
        ),
        "Their failures from the third session on that were warned of or got a hint": part(
            [one for some in meetings for one in some]
        ),
        "The same, counting each session once": part(list(map(any, meetings))),
        "Pitfalls in briefings that are labelled as worth saying": part([is_worth for is_worth, _ in found.lines]),
        "Hints given": len(found.hints),
    }


def measure(loaded: History) -> dict[str, object]:
    return figures(run(loaded)) if loaded.labels("pitfalls") else {}


if __name__ == "__main__":
    for chosen in history.chosen(history.arguments(__doc__).parse_args()):
        for row in distinct(run(chosen).hints):
            print(json.dumps(row))
