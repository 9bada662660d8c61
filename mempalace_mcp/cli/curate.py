"""Holds the operator's commands: conflicts, working memory, rating, consolidating, archiving and restoring."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from mempalace_mcp import models
from mempalace_mcp.cli import rules
from mempalace_mcp.cli.common import DrawerId, Emotion, Importance, InRoom, InWing, find_drawer, open_palace
from mempalace_mcp.cli.drawer_report import glimpsed
from mempalace_mcp.cli.output import AsJson, DryRun, emit, indented, wrapped
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.text.times import local_day

if TYPE_CHECKING:
    from mempalace_mcp.palace import Palace

commands = typer.Typer()
conflicts = typer.Typer(rich_markup_mode=None)
commands.add_typer(conflicts, name="conflicts")
wings = typer.Typer(rich_markup_mode=None)
commands.add_typer(wings, name="wings")

_MOST_WINGS = 100_000


@wings.callback(invoke_without_command=True)
def list_wings(context: typer.Context, as_json: AsJson = False) -> None:
    """List the wings, or join two."""
    if context.invoked_subcommand is None:
        found = open_palace(context).browse.wings(size=_MOST_WINGS).items
        lines = ["  ".join([one.wing, counted(one.drawers, "drawer"), *one.project]) for one in found]
        emit({"wings": found}, as_json, lambda: lines or ["There are no wings yet."])


@wings.command()
def merge(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="FROM", help="The wing that goes.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="The wing that takes all that it holds.")],
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Join two wings. Ids stay, the old name leads to the new wing, and it cannot be undone."""
    done = open_palace(context).upkeep.merge_wings(source, target, dry_run=dry_run)
    moved = f"{counted(done.drawers, 'drawer')}, {counted(done.facts, 'fact')} and {counted(done.sessions, 'session')}"
    lines = [f"{'Would move' if dry_run else 'Moved'} {moved} from {done.source} to {done.target}."]
    lines += [f"In both wings, and shown once: {counted(done.duplicates, 'drawer')}."] if done.duplicates else []
    emit(done, as_json, lambda: lines)


@conflicts.callback(invoke_without_command=True)
def list_conflicts(
    context: typer.Context,
    wing: InWing = None,
    include_settled: Annotated[bool, typer.Option("--include-settled", help="Also those settled.")] = False,
    as_json: AsJson = False,
) -> None:
    """List memories that give different values for one thing."""
    if context.invoked_subcommand is None:
        palace = open_palace(context)
        found = palace.trust.conflicts(wing, include_settled=include_settled)
        emit({"conflicts": found}, as_json, lambda: _conflicts(palace, found))


@conflicts.command()
def settle(
    context: typer.Context, conflict_id: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False
) -> None:
    """Say that both sides are right, so that both answer again."""
    settled = open_palace(context).trust.settle(conflict_id, by="user")
    lines = [
        f"Settled {settled.id}: {settled.older} and {settled.newer} both answer again.",
        f"To take it back: mempalace conflicts reopen {settled.id}",
    ]
    emit(settled, as_json, lambda: lines)


@conflicts.command()
def reopen(
    context: typer.Context, conflict_id: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False
) -> None:
    """Take back a settlement, so that the conflict is open again."""
    opened = open_palace(context).trust.reopen(conflict_id, by="user")
    emit(opened, as_json, lambda: [f"Reopened {opened.id}: {opened.older} and {opened.newer} are in conflict again."])


@commands.command()
def working(
    context: typer.Context,
    session_id: Annotated[str | None, typer.Argument(help="Default: the project's latest.")] = None,
    wing: InWing = None,
    as_json: AsJson = False,
) -> None:
    """Print what one session recorded, in order."""
    found = open_palace(context).working_set(session_id, wing=wing)
    emit(found, as_json, lambda: _working(found))


@commands.command()
def rate(
    context: typer.Context,
    drawer_id: DrawerId,
    importance: Importance = None,
    emotion: Emotion = None,
    as_json: AsJson = False,
) -> None:
    """State how much a drawer matters, which sets how slowly it fades."""
    drawer = open_palace(context).rate(drawer_id, importance=importance, emotion=emotion, by="user")
    line = f"{drawer.id}: importance {drawer.importance:g} days, {drawer.emotion}, retention {drawer.retention:.2f}."
    emit(drawer, as_json, lambda: [line])


@commands.command()
def consolidate(
    context: typer.Context, wing: InWing = None, room: InRoom = None, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Roll each room's new memories into its summary, and promote the often recalled."""
    done = open_palace(context).consolidate(wing, room, dry_run=dry_run)
    emit(done, as_json, lambda: _consolidated(done))


@commands.command()
def archive(
    context: typer.Context,
    older_than: Annotated[float, typer.Option(metavar="DAYS", help="Recorded more than this many days ago.")],
    max_importance: Annotated[float, typer.Option(metavar="DAYS", help="10: conversation; 50: extracted; 100: notes.")],
    wing: InWing = None,
    room: InRoom = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Hide old, unimportant drawers that no agent's search has ever returned."""
    done = open_palace(context).archive(older_than, max_importance, wing=wing, room=room, dry_run=dry_run)
    emit(done, as_json, lambda: _archived(done))


@commands.command()
def forget(context: typer.Context, drawer_id: DrawerId, as_json: AsJson = False) -> None:
    """Hide a drawer from your agents. It can be restored; to erase it for good, use purge."""
    palace = open_palace(context)
    drawer = find_drawer(palace, drawer_id)
    was_visible = drawer.trust_status in ("current", "contested")
    # What it corrected was said to be wrong, and forgetting the correction does not make that right.
    corrected = palace.trust.archive(drawer.id, dry_run=True).brought_back if was_visible else ()
    done = palace.delete(drawer.id, by="user")
    emit(done, as_json, lambda: _forgotten(palace, drawer, was_visible, corrected))


@commands.command()
def restore(
    context: typer.Context,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Drawers, or the batch that archive printed.")],
    keep_both: Annotated[bool, typer.Option("--keep-both", help="Do not hide what replaced it.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Bring back what was superseded, deleted or archived, in place of what replaced it."""
    palace = open_palace(context)
    if len(ids) == 1 and ids[0].startswith(rules.PREFIX) and not dry_run:
        rules.change(palace.rules.accept, ids[0], as_json)
        return
    changed = palace.trust.restore(ids, dry_run=dry_run, by="user", keep_both=keep_both)
    emit({"restored": changed, "dry_run": dry_run}, as_json, lambda: _restored(palace, changed, dry_run))


@commands.command()
def revert(context: typer.Context, drawer_id: DrawerId, as_json: AsJson = False) -> None:
    """Take back the last change to a drawer or a rule. A second revert makes the change again."""
    if drawer_id.startswith(rules.PREFIX):
        rules.change(open_palace(context).rules.undo, drawer_id, as_json)
        return
    done = open_palace(context).trust.undo(drawer_id, by="user")
    lines = [f"Took back the last change to {done.drawer_id}: {done.event}, on {local_day(done.at)}."]
    lines += [f"{one} is visible again." for one in done.brought_back] + [f"{one} is hidden." for one in done.hid]
    emit(done, as_json, lambda: lines)


def _forgotten(palace: "Palace", drawer: models.Drawer, was_visible: bool, corrected: tuple[str, ...]) -> Iterator[str]:
    yield f"Forgot {drawer.id}:" if was_visible else f"{drawer.id} was hidden already:"
    yield wrapped(shorten(drawer.text, 300))
    for older in corrected:
        yield f"It had corrected {older}, which stays hidden. If that was right after all: mempalace restore {older}"
        yield wrapped(shorten(palace.get(older, depth=0).text, 300))
    yield f"To bring it back: mempalace restore {drawer.id}. To erase it for good: mempalace purge {drawer.id}"


def _restored(palace: "Palace", changed: list[models.Changed], dry_run: bool) -> Iterator[str]:
    for one in changed:
        yield f"{'Would restore' if dry_run else 'Restored'} {one.drawer_id}."
        for other in one.hid:
            yield f"It {'would hide' if dry_run else 'hides'} {other}, which had taken its place:"
            yield indented(palace.get(other, depth=0).text)
        if one.hid:
            yield "To keep both, add --keep-both." if dry_run else f"To take it back: mempalace revert {one.drawer_id}"
        if one.conflict:
            yield f"A newer memory still overrules it: {one.conflict}. See 'mempalace conflicts'."


def _conflicts(palace: "Palace", found: list[models.Conflict]) -> Iterator[str]:
    for one in found:
        state = "  (settled)" if one.settled else ""
        yield f"{one.id}  {one.wing}  {one.term}: {one.older_value} → {one.newer_value}{state}"
        for label, drawer in (("older", palace.get(one.older, depth=0)), ("newer", palace.get(one.newer, depth=0))):
            yield f"  {label}  {drawer.id}  {local_day(drawer.recorded_at)}  {shorten(drawer.text, 160)}"
    if found:
        yield "The newer side answers. If one side is wrong: mempalace forget DRAWER"
    yield "If both sides of one are right: mempalace conflicts settle ID" if found else "There are no open conflicts."


def _working(found: models.WorkingSet) -> Iterator[str]:
    yield f"Session {found.session_id} ({found.which})" if found.session_id else f"{found.which.capitalize()}."
    for one in found.drawers:
        yield "  ".join(filter(None, [one.id, one.room, one.origin, one.warning, one.conflict]))
        yield wrapped(one.text + ("…" if one.more else ""))


def _consolidated(done: models.Consolidated) -> Iterator[str]:
    for room in done.rooms:
        yield f"{room.wing}/{room.room}: {room.new:,} new, {room.total:,} in all, summary {room.summary_id}"
    rolled, promoted = ("Would roll up", "promote") if done.dry_run else ("Rolled up", "promoted")
    new = counted(sum(room.new for room in done.rooms), "drawer")
    yield f"{rolled} {new}, and {promoted} {len(done.promoted):,} to long-term."


def _archived(done: models.Archived) -> Iterator[str]:
    yield from map(glimpsed, done.drawers)
    yield f"{'Would archive' if done.dry_run else 'Archived'} {counted(len(done.drawers), 'drawer')}: {done.rule}."
    if done.batch:
        yield f"To undo it: mempalace restore {done.batch}"
