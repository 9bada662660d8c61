"""Commands that show what past sessions did."""

from collections.abc import Iterator
from typing import Annotated

import typer

from mempalace_mcp.cli.common import Before, InWing, OfFile, OnBranch, Since, open_palace
from mempalace_mcp.cli.output import AsJson, emit, wrapped
from mempalace_mcp.text import times
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.times import local_day
from mempalace_mcp.work_models import Commit, Conversation, Pitfall, Session, Sessions, Why

commands = typer.Typer()

_LINKS = {
    "made": "Committed",
    "later": "Committed later",
    "squashed": "Squashed into",
    "rewrote": "Amended or rebased",
    "edited": "Had edited files of",
    "discussed": "Had just discussed",
}


@commands.command()
def sessions(
    context: typer.Context,
    query: Annotated[list[str] | None, typer.Argument(help="A subject. Without one, the newest come first.")] = None,
    wing: InWing = None,
    branch: OnBranch = None,
    file: OfFile = None,
    since: Since = None,
    before: Before = None,
    limit: Annotated[int, typer.Option(help="How many sessions.")] = 10,
    offset: Annotated[int, typer.Option(help="How many to pass over first.")] = 0,
    as_json: AsJson = False,
) -> None:
    """List past sessions, with what each did."""
    found = open_palace(context).work.sessions(
        " ".join(query or ()),
        wing=wing,
        branch=branch,
        file=file,
        since=since,
        before=before,
        limit=limit,
        offset=offset,
    )
    emit(found, as_json, lambda: listed(found))


@commands.command()
def session(
    context: typer.Context,
    session_id: Annotated[str, typer.Argument(metavar="ID", help="Its id, or the start of it.")],
    full: Annotated[bool, typer.Option("--full", help="Print the whole conversation, as Markdown.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print one session as a handoff, or in full."""
    from mempalace_mcp.work import handoff_text

    if full:
        whole = open_palace(context).work.conversation(session_id)
        emit(whole, as_json, lambda: _markdown(whole))
    else:
        found = open_palace(context).work.session(session_id)
        emit(Sessions((found,)), as_json, lambda: [handoff_text.markdown(found)])


def _markdown(whole: Conversation) -> Iterator[str]:
    yield from (f"# {whole.title}", "", " · ".join(filter(None, [whole.session_id, whole.wing, whole.client])))
    for one in whole.messages:
        at = f"{times.moment(one.at).astimezone():%Y-%m-%d %H:%M}"
        labels = [one.role.capitalize(), one.author, one.form, "some words may be missing" * one.partial, at]
        yield from ("", f"## {' · '.join(filter(None, labels))}", "", one.text)
    if not whole.messages:
        yield from ("", "No message of this session is stored.")


@commands.command()
def why(
    context: typer.Context,
    target: Annotated[str, typer.Argument(help="A path, path:line, a symbol or a commit.")],
    as_json: AsJson = False,
) -> None:
    """Show the sessions behind some code, and their reasons."""
    found = open_palace(context).work.why(target)
    emit(found, as_json, lambda: _origins(found))


def _origins(found: Why) -> Iterator[str]:
    yield from filter(None, [found.note])
    for one in found.sessions:
        yield "  ".join(filter(None, [one.session_id, local_day(one.date), one.wing]))
        yield wrapped(one.title)
        yield from map(commit_line, one.commits)
        yield from (wrapped(f"- {r.kind.capitalize()}: {' '.join(r.text.split())} [{r.id}]") for r in one.reasons)
        yield ""
    if found.more:
        yield f"Left out: {counted(found.more, 'less likely session')}."


@commands.command()
def pitfalls(context: typer.Context, wing: InWing = None, as_json: AsJson = False) -> None:
    """List the failures that keep coming back, with any fix."""
    found = open_palace(context).work.pitfalls(wing)
    nothing = ["No failure keeps coming back."]
    emit({"pitfalls": found}, as_json, lambda: [line for one in found for line in pitfall_lines(one)] or nothing)


def pitfall_lines(one: Pitfall) -> Iterator[str]:
    last = f"last {'fixed' if one.fix else 'met'} {local_day(one.date)}"
    yield "  ".join(filter(None, [one.id, one.wing, counted(one.sessions, "session"), last]))
    yield from (f"    `{one.command}` fails with: {one.error}", f"    Fix: {one.fix or 'none is known'}", "")


def listed(found: Sessions) -> Iterator[str]:
    yield from filter(None, [found.note])
    for one in found.sessions:
        yield from _summary(one)
        yield ""
    if found.more:
        yield f"And {counted(found.more, 'more session')}. To go on, add: --offset {found.next_offset}"


def commit_line(commit: Commit) -> str:
    return f"    {_LINKS.get(commit.link, commit.link)}: {' '.join(filter(None, [commit.hash, commit.subject]))}"


def _summary(one: Session) -> Iterator[str]:
    facts = [one.session_id, local_day(one.date), one.wing, one.client, one.branch, "still running" * one.running]
    yield "  ".join(filter(None, facts))
    yield wrapped(one.title)
    if one.outcome and one.outcome.rstrip(".")[:40] not in one.title:
        yield wrapped(f"Outcome: {one.outcome}")
    if one.more_commits:
        yield f"    ({counted(one.more_commits, 'earlier commit')})"
    yield from map(commit_line, one.commits)
    if one.files:
        yield wrapped(f"Edited: {', '.join(one.files)}{f' and {one.more_files} more' * bool(one.more_files)}")
    yield from (wrapped(f"To do: {item}") for item in one.open)
