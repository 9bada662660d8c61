"""Memories that the code no longer agrees with."""

from dataclasses import dataclass, replace

from mempalace_mcp.context import Context
from mempalace_mcp.errors import NotFound
from mempalace_mcp.progress import Progress
from mempalace_mcp.staleness import citations, groups
from mempalace_mcp.staleness.checker import StalenessChecker
from mempalace_mcp.staleness.groups import StaleGroup
from mempalace_mcp.staleness.inspector import Freshness, Memo
from mempalace_mcp.store import drawers, jobs
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.scope import visible
from mempalace_mcp.store.wings.reach import ALL
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.passages import shorten

# Seconds that one reply may spend on the code.
_PATIENCE = 2.0


@dataclass(frozen=True)
class StaleMemory:
    id: str
    text: str
    wing: str
    room: str
    date: str
    stale: str


@dataclass(frozen=True)
class StaleReport:
    """Reports a check for stale memories.

    `count` of the `checked` memories are stale. The `unknown` cite code that is not on this machine.
    """

    memories: tuple[StaleMemory, ...]
    count: int
    checked: int
    unknown: int
    note: str | None = None
    # The same memories by cause, largest group first.
    groups: tuple[StaleGroup, ...] = ()
    # How many memories are still to be looked up in the code. While there are any, `count` may rise.
    waiting: int = 0


@dataclass(frozen=True)
class Member:
    """Holds a group's memory, with its citations as they are and as they would be with that one cause accepted."""

    id: str
    note: str | None
    accepted: str
    has_other_causes: bool


class Staleness:
    """Provides `Palace.staleness`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._memo = Memo()

    def check(self, wing: str | None = None, *, progress: Progress | None = None) -> StaleReport:
        """Hold every visible memory that cites code against the working tree. The stale come newest first."""
        verdicts = self._verdicts(wing, progress)
        stale = tuple(
            StaleMemory(d.id, shorten(d.text, 400), d.wing_name, d.room_name, times.day(d.recorded_at), verdict.reason)
            for d, verdict in verdicts
            if verdict.reason
        )
        checked = sum(verdict.is_known for _, verdict in verdicts)
        unknown = len(verdicts) - checked
        with self._context.store.read() as db:
            waiting = jobs.waiting_of_kind(db, citations.JOB)
        note = self._caveat(checked, unknown, waiting)
        return StaleReport(stale, len(stale), checked, unknown, note, _grouped(verdicts), waiting)

    def survey(self, wing: str | None = None) -> dict[str, bool]:
        """Say whether it is stale, by id, for each memory that `check` counts as checked."""
        return {d.id: bool(verdict.reason) for d, verdict in self._verdicts(wing, None) if verdict.is_known}

    def catch_up(self, progress: Progress | None = None) -> None:
        """Record now the citations that are waiting for the worker."""
        from mempalace_mcp.staleness.recorder import Recorder

        Recorder(self._context.store).catch_up(self._context.settings(), progress=progress)

    def checker(self) -> StalenessChecker:
        return StalenessChecker(self._context.settings(), self._context.project, _PATIENCE, self._memo)

    def _verdicts(self, wing: str | None, progress: Progress | None) -> list[tuple[DrawerRow, Freshness]]:
        code, found = (
            StalenessChecker(self._context.settings(), self._context.project, patience=None, memo=self._memo),
            [],
        )
        with self._context.store.read() as db:
            within = self._context.reach(db, wing).sql
            cited = drawers.select(
                db,
                f"d.id IN (SELECT target FROM events WHERE kind = ?1) AND {visible()} AND +d.wing IN {within}"
                " ORDER BY d.recorded_at DESC, d.clock DESC",
                [citations.EVENT],
            )
            for done, drawer in enumerate(cited):
                if progress:
                    progress(done, len(cited))
                if verdict := code.verdict(db, drawer):
                    found.append((drawer, verdict))
        return found

    def _caveat(self, checked: int, unknown: int, waiting: int) -> str | None:
        if not self._context.settings().staleness.enabled:
            return "Nothing was checked. To check, set enabled = true under [staleness] in config.toml."
        if waiting:
            return f"Still to be looked up in the code: {waiting:,}."
        if checked:
            return None
        if unknown:
            return (
                "Nothing could be checked: the code that the memories cite is not on this machine, or cannot be read."
            )
        return (
            "Nothing could be checked: no memory cites code in a git repository. "
            "An imported memory does once it is verified in its repository."
        )


def members(context: Context, group_id: str) -> tuple[StaleGroup, list[Member]]:
    """Return one of the groups that `check` gives, as it is now, with what verifying it would record."""
    wanted, verdicts = validate.name("group", group_id), Staleness(context)._verdicts(ALL, None)
    every = {group.id: group for group in _grouped(verdicts)}
    if not (group := every.get(wanted := validate.completed(wanted, every, "groups"))):
        raise NotFound(f"There is no group {wanted!r} of stale memories. 'mempalace stale' lists them.")
    found = []
    with context.store.read() as db:
        for drawer, verdict in verdicts:
            now = {one.cited: one.now for one in verdict.causes if groups.group_id(drawer, one) == wanted}
            latest = citations.latest(db, drawer.id) if now else None
            if latest and (baseline := citations.load(latest[0])):
                kept = tuple(filter(None, (now.get(one, one) for one in baseline.citations)))
                accepted = replace(baseline, citations=kept).dump()
                found.append(Member(drawer.id, latest[0], accepted, len(verdict.causes) > len(now)))
    return group, found


def _grouped(verdicts: list[tuple[DrawerRow, Freshness]]) -> tuple[StaleGroup, ...]:
    return groups.of((drawer, cause) for drawer, verdict in verdicts for cause in verdict.causes)
