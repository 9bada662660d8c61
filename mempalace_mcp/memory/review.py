"""Changes a drawer's standing, and lists what waits for a decision."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from mempalace_mcp import models
from mempalace_mcp.context import Context
from mempalace_mcp.errors import InvalidInput, NotFound, PalaceBusy
from mempalace_mcp.memory import conflicts, corrections, stale_groups, trust
from mempalace_mcp.memory import undo as undoing
from mempalace_mcp.memory.conflicts import Clash
from mempalace_mcp.staleness import record as citation_record
from mempalace_mcp.store import drawers, events
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.events import Actor
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.passages import shorten

_STATUSES = ("current", "contested", "superseded", "historical")


class Review:
    """Provides `Palace.trust`."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def verify(self, drawer_id: str, *, by: str | None = None) -> models.Trust:
        """Say that it still holds, which adds 0.05 to its confidence and accepts the code as it is now."""
        from mempalace_mcp.staleness.recorder import Recorder

        verified = self._weigh("verify", drawer_id, None, by)
        with suppress(PalaceBusy):  # The job is queued, so the worker will do it.
            Recorder(self._context.store).catch_up(self._context.settings(), verified.drawer_id)
        return verified

    def challenge(self, drawer_id: str, reason: str | None = None, *, by: str | None = None) -> models.Trust:
        """Say that it may be wrong, which takes 0.1 from its confidence and marks it contested."""
        return self._weigh("challenge", drawer_id, validate.remark("reason", reason), by)

    def resolve(
        self, drawer_id: str, winner_id: str, note: str | None = None, *, by: str | None = None, dry_run: bool = False
    ) -> models.Resolution:
        """Make the winner current, and supersede the other side. A drawer that wins for itself beats all its rivals.

        In a conflict, every drawer that gives another value loses, and the winner's other challenges stay.
        """
        note, actor = validate.remark("resolution_note", note), self._context.actor(by)
        with self._transaction(dry_run) as db:
            drawer = drawers.require(db, drawer_id)
            winner = _visible(drawers.require(db, winner_id, "winner_id"))
            if drawer.superseded_by == winner.id:
                return models.Resolution(True, winner.id, drawer.id)  # It was asked twice.
            rivals = _rivals(db, _visible(drawer))
            at_issue = drawer.trust_status == "contested" or winner.id in rivals or (rivals and winner.id == drawer.id)
            if not at_issue and not (winner.trust_status == "contested" and winner.wing == drawer.wing):
                raise InvalidInput(
                    f"{drawer.id} is neither contested nor in a conflict with it, so there is nothing to resolve. "
                    "To replace it, add a drawer that supersedes it."
                )
            if winner.id == drawer.id:
                losers, is_upheld = rivals, True
            else:
                shared = (case for case in conflicts.open_cases(db, winner) if conflicts.side_in(case, drawer.id))
                beaten = [one for case in shared for one in conflicts.opponents(db, case, winner.id)]
                losers = list(dict.fromkeys([drawer.id, *beaten]))
                # Between rivals, the supersession itself ends the challenges that name the loser.
                is_upheld = winner.id not in rivals and drawer.id not in trust.standing(db, winner.id).rivals
            for loser in [] if dry_run else losers:
                # A supersession with neither a note nor an upheld winner would pass for a correction.
                why = note or (None if is_upheld else "the other was kept")
                trust.record(db, actor, "supersede", loser, other=winner.id, note=why)
            if is_upheld and not dry_run:
                trust.record(db, actor, "uphold", winner.id, note=note)
        return models.Resolution(True, winner.id, losers[0] if losers else None, tuple(losers[1:]))

    def uphold(self, drawer_id: str, *, by: str | None = None) -> models.Changed:
        """Clear a drawer's challenges, and those of a rival that only it contests. Nothing is hidden."""
        actor = self._context.actor(by)
        with self._context.write() as db:
            drawer = _visible(drawers.require(db, drawer_id))
            for rival in trust.standing(db, drawer.id).rivals:
                if {challenge.other for challenge in trust.standing(db, rival).open_challenges} == {drawer.id}:
                    trust.record(db, actor, "uphold", rival, other=drawer.id)
            if drawer.trust_status == "contested":
                trust.record(db, actor, "uphold", drawer.id)
        return models.Changed(True, drawer.id, "current")

    def archive(
        self, drawer_id: str, *, by: str | None = None, hide_both: bool = False, dry_run: bool = False
    ) -> models.Changed:
        """Hide one drawer until it is restored. What it corrected comes back, unless `hide_both` is set."""
        actor = self._context.actor(by)
        with self._transaction(dry_run) as db:
            drawer = drawers.require(db, drawer_id)
            if drawer.archived:
                return models.Changed(True, drawer.id, drawer.trust_status)
            corrected = corrections.corrected_by(db, _visible(drawer))
            back = [one for one in corrected if one.trust_status == "superseded" and one.superseded_by == drawer.id]
            back = [one for one in back if not hide_both and len(corrections.standing_for(db, one.id)) < 2]
            if not dry_run:
                trust.record(db, actor, "archive", drawer.id)
                for older in back:
                    corrections.bring_back(db, actor, older, drawer)
        status = drawer.trust_status if dry_run else "historical"
        return models.Changed(True, drawer.id, status, brought_back=tuple(one.id for one in back))

    def verify_stale(self, group: str, *, dry_run: bool = False, by: str | None = None) -> stale_groups.GroupChanged:
        """Verify a group that `staleness.check` gave. A memory that has another cause too stays stale for that."""
        return stale_groups.verify(self._context, group, dry_run, by)

    def archive_stale(self, group: str, *, dry_run: bool = False, by: str | None = None) -> stale_groups.GroupChanged:
        """Hide a group that `staleness.check` gave. `restore` takes the batch that this returns."""
        return stale_groups.archive(self._context, group, dry_run, by)

    def restore(
        self, ids: Sequence[str], *, dry_run: bool = False, by: str | None = None, keep_both: bool = False
    ) -> list[models.Changed]:
        """Bring hidden drawers back. An archiving's batch id stands for all its drawers.

        A drawer that had taken one's place is superseded by it. With `keep_both` it stays, and both answer.
        """
        actor, changed = self._context.actor(by), []
        with self._transaction(dry_run) as db:
            named = {d.id: d for one in ([ids] if isinstance(ids, str) else ids) for d in _hidden(db, one)}
            for drawer in named.values():
                others = [one for one in corrections.displaced_by(db, drawer) if one.id not in named]
                hid = () if keep_both else tuple(one.id for one in others)
                if dry_run:
                    changed.append(models.Changed(True, drawer.id, drawer.trust_status, hid))
                    continue
                corrections.restore(db, actor, drawer, [] if keep_both else others)
                now = drawers.require(db, drawer.id)
                for clash in _open_clashes(db, now) if keep_both else []:
                    if {clash.older.id, clash.newer.id} & {one.id for one in others}:
                        _settle(db, actor, clash)
                overruled = conflicts.remark(db, now) if conflicts.outdating(db, now) else None
                changed.append(models.Changed(True, now.id, now.trust_status, hid, conflict=overruled))
        return changed

    def last_change(self, drawer_id: str) -> models.Undone | None:
        """Return the change that `undo` would take back, if there is one."""
        with self._context.store.read() as db:
            drawer = drawers.require(db, drawer_id)
            change = undoing.last_change(db, drawer.id)
        return models.Undone(drawer.id, change[0].kind, change[0].at, change[0].actor) if change else None

    def undo(self, drawer_id: str, *, at: str | None = None, by: str | None = None) -> models.Undone:
        """Take back the last change to a drawer, with all that it did to others. A second undo makes it again.

        With `at`, from `last_change`, it is refused if the drawer has changed since.
        """
        with self._context.write() as db:
            drawer = drawers.require(db, drawer_id)
            if not (change := undoing.last_change(db, drawer.id)):
                raise InvalidInput(f"{drawer.id} has not been changed since it was filed, so there is nothing to undo.")
            if at not in (None, change[0].at):
                raise InvalidInput(f"{drawer.id} has changed since then, so nothing was undone. Look at its history.")
            ends = list(filter(None, (drawers.find(db, end) for end in undoing.ends(change))))
            ends += filter(None, [corrections.successor(db, one) for one in ends])
            undoing.take_back(db, self._context.actor(by), change)
            flipped = {one.id: one.visible for one in ends if drawers.require(db, one.id).visible != one.visible}
        hid, back = (tuple(one for one in flipped if flipped[one] is was) for was in (True, False))
        return models.Undone(drawer.id, change[0].kind, change[0].at, change[0].actor, hid, back)

    def undo_group(self, drawer_id: str, at: str, *, by: str | None = None) -> list[str]:
        """Take back the verifying or archiving of a group, given one of its drawers and `at` from `last_change`.

        Return the drawers that it was taken back for, which leaves out any that have changed since.
        """
        actor, undone = self._context.actor(by), []
        with self._context.write() as db:
            made = [one for one in events.about(db, drawers.require(db, drawer_id).id) if one.at == at]
            for member in (one for e in made if e.kind in ("verify", "archive") for one in undoing.made_with(db, e)):
                if (change := undoing.last_change(db, member)) and change[0].at == at:
                    undoing.take_back(db, actor, change)
                    undone.append(member)
        if not undone:
            raise InvalidInput("The group's memories have changed since, so nothing was undone. See their history.")
        return undone

    def challenges(self, drawer_id: str) -> list[models.Happening]:
        """Return a drawer's open challenges in full, with who made each and when, oldest first."""
        with self._context.store.read() as db:
            found = trust.standing(db, drawers.require(db, drawer_id).id).open_challenges
        return [models.Happening(times.second(one.at), one.kind, one.actor, one.other, one.note) for one in found]

    def contested(self, wing: str | None = None) -> list[models.Contested]:
        """List the contested drawers, newest first. `rivals` are all that one would supersede if it won."""
        with self._context.store.read() as db:
            every = drawers.select(db, "d.trust_status != 'current' AND d.trust_status = 'contested'")
            found = list(filter(self._context.reach(db, wing).holds, every))
            standings = {drawer.id: trust.standing(db, drawer.id) for drawer in found}
            rivals = {drawer.id: tuple(_rivals(db, drawer)) for drawer in found}
        return [
            models.Contested(
                drawer_id=drawer.id,
                text=shorten(drawer.text, 400),
                wing=drawer.wing_name,
                room=drawer.room_name,
                date=times.day(drawer.recorded_at),
                why=shorten(standings[drawer.id].why_contested, 400),
                rivals=rivals[drawer.id],
            )
            for drawer in sorted(found, key=lambda drawer: drawer.order, reverse=True)
        ]

    def conflicts(self, wing: str | None = None, *, include_settled: bool = False) -> list[models.Conflict]:
        with self._context.store.read() as db:
            names = dict(db.execute("SELECT id, name FROM wings").fetchall())
            found = conflicts.everything(db, self._context.reach(db, wing).sql)
        still_open = conflicts.cases(one for one in found if not one.settled)
        case_of = {clash: case[0].id for case in still_open if case[1:] for clash in case}
        listed = (clash for clash in found if include_settled or not clash.settled)
        return [clash.public(names[clash.older.wing], case_of.get(clash)) for clash in listed]

    def settle(self, conflict_id: str, *, by: str | None = None, whole_case: bool = False) -> models.Conflict:
        """Say that both sides are right, or all those of its case, so that they answer again. None is superseded."""
        clash, actor = self._clash(conflict_id), self._context.actor(by)
        if not clash.settled:
            with self._context.write() as db:
                cases = conflicts.open_cases(db, drawers.require(db, clash.newer.id)) if whole_case else []
                for one in next((case for case in cases if clash in case), [clash]):
                    _settle(db, actor, one)
        return replace(clash, settled=True).public()

    def reopen(self, conflict_id: str, *, by: str | None = None) -> models.Conflict:
        """Take a settlement back, so that the newer side answers and the conflict waits for review again."""
        clash, actor = self._clash(conflict_id), self._context.actor(by)
        if clash.settled:
            with self._context.write() as db:
                others = {one.id for one in conflicts.against(db, drawers.require(db, clash.older.id))} - {clash.id}
                for event in conflicts.settlements(db, clash.older.id, clash.newer.id):
                    if event.value not in others:
                        trust.cancel(db, actor, event)
        return replace(clash, settled=False).public()

    def stats(self) -> models.TrustStats:
        with self._context.store.read() as db:
            counts = dict(db.execute("SELECT trust_status, sum(drawers) FROM tallies GROUP BY 1").fetchall())
            average = db.execute("SELECT round(avg(confidence), 3) FROM drawers WHERE trust_status = 'current'")
            pending = sum(not clash.settled for clash in conflicts.everything(db))
            return models.TrustStats({name: counts.get(name, 0) for name in _STATUSES}, average.fetchone()[0], pending)

    def _transaction(self, dry_run: bool) -> AbstractContextManager[Connection]:
        return self._context.store.read() if dry_run else self._context.write()

    def _clash(self, conflict_id: str) -> Clash:
        wanted = validate.name("conflict_id", conflict_id)
        with self._context.store.read() as db:
            clashes = {clash.id: clash for clash in conflicts.everything(db)}
        if not (clash := clashes.get(validate.completed(wanted, clashes, "conflicts"))):
            raise NotFound(f"There is no conflict {wanted!r}. 'mempalace conflicts --include-settled' lists them.")
        return clash

    def _weigh(self, kind: str, drawer_id: str, note: str | None, by: str | None) -> models.Trust:
        with self._context.write() as db:
            drawer = _visible(drawers.require(db, drawer_id))
            actor = self._context.actor(by)
            now = trust.record(db, actor, kind, drawer.id, note=note)
            if kind == "verify":
                citation_record.accept(db, drawer, self._context.project, actor)
        return models.Trust(True, drawer.id, now.trust_status, now.confidence, now.verifications, now.challenges)


def relate(db: Connection, actor: Actor, one: DrawerRow, other: DrawerRow) -> None:
    if one.id == other.id:
        raise InvalidInput(f"{one.id} cannot be related to itself. Name another drawer.")
    trust.record(db, actor, "relate", one.id, other=other.id)


def _settle(db: Connection, actor: Actor, clash: Clash) -> None:
    trust.record(db, actor, "settle", clash.older.id, other=clash.newer.id, value=clash.id)


def _open_clashes(db: Connection, drawer: DrawerRow) -> list[Clash]:
    return [clash for clash in conflicts.against(db, drawer) + conflicts.raised_by(db, drawer) if not clash.settled]


def _rivals(db: Connection, drawer: DrawerRow) -> list[str]:
    """List the visible drawers that would be superseded if this one won."""
    numeric = [one for case in conflicts.open_cases(db, drawer) for one in conflicts.opponents(db, case, drawer.id)]
    found = (drawers.find(db, rival) for rival in dict.fromkeys([*trust.standing(db, drawer.id).rivals, *numeric]))
    return [rival.id for rival in found if rival and rival.visible]


def _visible(drawer: DrawerRow) -> DrawerRow:
    if not drawer.visible:
        successor = f" by {drawer.superseded_by}" if drawer.trust_status == "superseded" else ""
        raise InvalidInput(
            f"{drawer.id} is {drawer.trust_status}{successor}. "
            f"To bring it back, file its text again, or run: mempalace restore {drawer.id}"
        )
    return drawer


def _hidden(db: Connection, one: str) -> list[DrawerRow]:
    if validate.name("id", one).startswith("a_"):
        in_batch = "d.id IN (SELECT target FROM events WHERE kind = 'archive' AND value = ?) AND d.archived"
        if found := drawers.select(db, in_batch, [one.strip()]):
            return [
                drawer for drawer in found if not drawer.superseded_by and not trust.standing(db, drawer.id).deleted
            ]
        raise NotFound(f"No drawer is archived under {one!r}. Use the id that 'mempalace archive' printed.")
    drawer = drawers.require(db, one, "id")
    if drawer.visible:
        raise InvalidInput(f"{drawer.id} is not hidden, so there is nothing to restore.")
    return [drawer]
