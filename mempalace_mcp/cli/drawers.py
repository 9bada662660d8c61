"""Commands that save, find and show drawers."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from mempalace_mcp import models
from mempalace_mcp.cli import drawer_report, output, work
from mempalace_mcp.cli.common import (
    Before,
    DrawerId,
    Emotion,
    Importance,
    InRoom,
    InWing,
    OfFile,
    OnBranch,
    Since,
    find_drawer,
    open_palace,
)
from mempalace_mcp.cli.output import AsJson, emit, indented, wrapped
from mempalace_mcp.decoding import decode
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.times import local_day
from mempalace_mcp.text.validate import MAX_TEXT
from mempalace_mcp.work_models import Sessions

commands = typer.Typer()


@commands.command()
def add(
    context: typer.Context,
    text: Annotated[str, typer.Argument(help="The note; - reads it from stdin.")] = "-",
    wing: Annotated[str | None, typer.Option(help="Default: the current project's.")] = None,
    room: Annotated[str, typer.Option(help="Its topic.")] = "general",
    source_file: Annotated[str | None, typer.Option(help="Where it came from.")] = None,
    added_by: Annotated[str, typer.Option(help="Who says so.")] = "user",
    session_id: Annotated[str | None, typer.Option(help="The session that it belongs to.")] = None,
    recorded_at: Annotated[str | None, typer.Option(help="An ISO date or time. Default: now.")] = None,
    supersedes: Annotated[str | None, typer.Option(metavar="ID", help="The drawer that it replaces.")] = None,
    related_to: Annotated[list[str] | None, typer.Option(metavar="ID", help="A drawer to link.")] = None,
    importance: Importance = None,
    emotion: Emotion = None,
    as_json: AsJson = False,
) -> None:
    """Save a note."""
    filed = open_palace(context).remember(
        _piped() if text == "-" else text,
        wing=wing,
        room=room,
        source_file=source_file,
        added_by=added_by,
        session_id=session_id,
        recorded_at=recorded_at,
        supersedes=supersedes,
        related_to=related_to or (),
        importance=importance,
        emotion=emotion,
    )
    emit(filed, as_json, lambda: _filed(filed))


@commands.command()
def search(
    context: typer.Context,
    query: Annotated[list[str], typer.Argument(help="Put -- before a query that starts with a dash.")],
    limit: Annotated[int, typer.Option(help="How many results.")] = 5,
    wing: InWing = None,
    room: InRoom = None,
    min_similarity: Annotated[float | None, typer.Option(help="From -1 to 1. Exact matches always pass.")] = None,
    since: Since = None,
    before: Before = None,
    session_id: Annotated[str | None, typer.Option("--session-id", "--session", help="Only this session.")] = None,
    branch: OnBranch = None,
    file: OfFile = None,
    include_hidden: Annotated[bool, typer.Option("--include-hidden", help="Also hidden drawers.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search by meaning and by keyword."""
    found = open_palace(context).recall(
        " ".join(query),
        limit=limit,
        wing=wing,
        room=room,
        min_similarity=min_similarity,
        since=since,
        before=before,
        include_hidden=include_hidden,
        counted=False,
        in_session=session_id,
        branch=branch,
        file=file,
    )
    emit(found, as_json, lambda: _found(found))


@commands.command()
def show(
    context: typer.Context,
    drawer_id: DrawerId,
    depth: Annotated[int, typer.Option(help="How many links and neighbouring turns to follow.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Print a drawer whole, with its history."""
    drawer = find_drawer(open_palace(context), drawer_id, depth)
    emit(drawer, as_json, lambda: drawer_report.lines(drawer, depth))


@commands.command()
def status(context: typer.Context, wing: InWing = None, as_json: AsJson = False) -> None:
    """Count what the palace holds, and list its problems."""
    palace = open_palace(context)
    state, tree = palace.status(), palace.taxonomy(wing)
    emit(models.plain(state) | {"taxonomy": tree}, as_json, lambda: _status(state, tree))


def _piped() -> str:
    if sys.stdin.isatty():
        raise InvalidInput('Give the note as an argument, as in: mempalace add "We use PostgreSQL."')
    return decode(sys.stdin.buffer.read(MAX_TEXT * 4 + 4)).replace("\r\n", "\n").rstrip("\n")


def _filed(filed: models.Filed) -> Iterator[str]:
    verb = "Brought back" if filed.restored else "Already saved as" if filed.reason else "Saved"
    yield f"{verb} {filed.drawer_id} in {filed.wing}/{filed.room}."
    if filed.superseded:
        yield f"It supersedes {filed.superseded}."
    for one in filed.conflicts:
        yield f"Conflict {one.id}: {one.term} is {one.older_value} in {one.older}, {one.newer_value} in {one.newer}."
    if filed.conflicts:
        yield "To see both sides, and what you can do: mempalace conflicts"
    if filed.similar:
        yield "Similar; if this replaces one, add it again with --supersedes ID:"
        yield from map(drawer_report.glimpsed, filed.similar)
    if filed.redacted:
        yield f"Secrets were left out: {', '.join(filed.redacted)}."


def _found(found: models.Recall) -> Iterator[str]:
    yield from work.listed(Sessions(found.sessions))
    yield from (line for fix in found.fixes for line in work.pitfall_lines(fix))
    for hit in () if found.sessions else found.results:
        state = None if hit.trust_status == "current" else hit.trust_status
        likeness = None if hit.similarity is None else f"similarity {hit.similarity:.2f}"
        yield "  ".join(
            filter(None, [hit.id, f"{hit.wing}/{hit.room}", local_day(hit.date), hit.origin, hit.form, state, likeness])
        )
        yield from [wrapped(f"Asked: {hit.question}")] if hit.question else []
        yield indented(hit.text) if hit.source else wrapped(hit.text)
        yield from [wrapped(f"Answer: {hit.answer}")] if hit.answer else []
        yield from (wrapped(f"Since then: {line}") for line in hit.since_then)
        remarks = [
            hit.work and f"Work: {hit.work}",
            hit.warning,
            hit.conflict,
            hit.stale and f"Stale: {hit.stale}",
            hit.source,
            hit.session and f"Session {hit.session}",
            hit.more and f"More: mempalace show {hit.id}",
        ]
        yield from (indented(f"({remark})") for remark in remarks if remark)
        yield ""
    for fact in found.facts:
        yield f"Fact: {fact.subject} → {fact.predicate} → {fact.object}" + (
            f", since {fact.valid_from}" if fact.valid_from else ""
        )
    if found.note or not (found.results or found.facts):
        yield found.note or "Nothing was found."


def _status(state: models.Status, tree: dict[str, dict[str, int]]) -> Iterator[str]:
    # Counted from the lines below, since a worker may have filed more between the two readings.
    counts = state.wings | {wing: sum(rooms.values()) for wing, rooms in tree.items()}
    total = sum(counts.values())
    hidden = f", and {state.hidden_drawers:,} hidden" if state.hidden_drawers else ""
    yield f"{state.palace_path}: {counted(total, 'drawer')}{hidden}"
    for wing, held in counts.items():
        rooms = ", ".join(f"{room} {count:,}" for room, count in tree.get(wing, {}).items())
        yield f"  {wing}: {held:,}" + f" ({rooms})" * bool(rooms)
    yield f"This folder's wing: {state.current_wing}"
    if state.backfill:
        yield f"Filing past conversations: {state.backfill.filed:,} of {state.backfill.total:,} ({state.backfill.run})"
    if state.behind:
        yield f"Capture is behind in {counted(state.behind, 'transcript')}, until a turn ends or a session starts."
    if state.pending:
        yield f"Still to be filed or indexed: {counted(state.pending, 'item')}"
    yield from (f"Problem: {problem}" for problem in state.problems)


@commands.command()
def extract(
    file: Annotated[Path, typer.Argument(help="A transcript or a chat export.")], as_json: AsJson = False
) -> None:
    """Preview the memories in a transcript, and save nothing."""
    from mempalace_mcp.ingest.conversations import preview

    found = preview(file.expanduser(), output.warn)
    lines = (f"{one.room} ({one.role})\n{indented(one.text)}\n" for one in found)
    emit(found, as_json, lambda: lines if found else ["Nothing in it would be extracted."])
