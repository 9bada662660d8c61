"""Keeps the re-derivations that scans have found, and people's marks on them."""

from collections.abc import Sequence

from mempalace_mcp.errors import NotFound
from mempalace_mcp.metrics import decisions
from mempalace_mcp.metrics.decisions import Decision
from mempalace_mcp.metrics.rederivation import scan as rederivation_scan
from mempalace_mcp.metrics.results import Explanation, Figure, Pair, Side
from mempalace_mcp.store import drawers, events
from mempalace_mcp.store.database import Connection, Row, get_meta, set_meta
from mempalace_mcp.store.events import Actor
from mempalace_mcp.text import times, validate

FLOOR = "Rewordings are missed, so the re-derivation rate is a floor."
_SCANNED_AT = "re_derivations_scanned_at"
_SCANNED_SINCE = "re_derivations_scanned_since"
_BOTH_STAND = " AND ".join(
    f"EXISTS (SELECT 1 FROM drawers d WHERE d.n = {side} AND {decisions.STANDS})" for side in ("earlier", "later")
)


def replace(
    db: Connection, since: str, at: str, found: Sequence[rederivation_scan.Rederivation], among: Sequence[Decision]
) -> None:
    """Put a scan's findings in place of those for the same time. A drawer may have been purged meanwhile."""
    db.execute("DELETE FROM re_derivations WHERE later_at > ?", [since])
    db.execute("DELETE FROM scanned_decisions WHERE at > ?", [since])
    db.executemany(
        "REPLACE INTO re_derivations (id, earlier, earlier_session, earlier_at, later, later_session, later_at,"
        " days_apart, overlap, entity, entity_sessions)"
        " SELECT ?, a.n, ?, ?, b.n, ?, ?, ?, ?, ?, ? FROM drawers a, drawers b"
        " WHERE a.n = ? AND b.n = ?",
        [
            (
                *(pair.id, pair.earlier.session, pair.earlier.at, pair.later.session, pair.later.at),
                *(pair.days_apart, pair.overlap, rederivation_scan.digest(pair.entity), pair.entity_sessions),
                *(pair.earlier.drawer.n, pair.later.drawer.n),
            )
            for pair in found
            if pair.later.at <= at  # Sync can bring a date that is yet to come.
        ],
    )
    counted = [(decision.at, decision.drawer.n) for decision in among if decision.at <= at]
    db.executemany("INSERT INTO scanned_decisions (drawer, at) SELECT n, ? FROM drawers WHERE n = ?", counted)
    set_meta(db, _SCANNED_AT, at)
    set_meta(db, _SCANNED_SINCE, since)


def unscanned(db: Connection, since: str) -> str | None:
    """Say so if the last scan did not go back as far as a period does."""
    reached = get_meta(db, _SCANNED_SINCE)
    if reached is None or reached <= since:
        return None
    return f"The last scan went back to {times.local_day(reached)}, so earlier re-derivations may be missing."


def notes(db: Connection, since: str) -> tuple[str, ...]:
    at = get_meta(db, _SCANNED_AT)
    if at is None:
        return ("Re-derivations have not been looked for yet: run 'mempalace re-derivation scan'.", FLOOR)
    return tuple(filter(None, [f"{FLOOR} It is as of the scan of {times.local_day(at)}.", unscanned(db, since)]))


def rate(db: Connection, since: str, until: str) -> Figure:
    found = f"SELECT count(*) FROM re_derivations WHERE later_at > ?1 AND later_at <= ?2 AND {_BOTH_STAND}"
    among = (
        "SELECT count(*) FROM scanned_decisions CROSS JOIN drawers d ON d.n = drawer"
        f" WHERE at > ?1 AND at <= ?2 AND {decisions.STANDS}"
    )
    return Figure.share(*db.execute(f"SELECT ({found}), ({among})", [since, until]).fetchone())


def latest(db: Connection, since: str, limit: int = -1) -> tuple[Pair, ...]:
    query = f"SELECT * FROM re_derivations WHERE later_at > ? AND {_BOTH_STAND} ORDER BY later_at DESC, id LIMIT ?"
    return _pairs(db, db.execute(query, [since, limit]).fetchall())


def precision(db: Connection) -> Figure:
    marks = _marks(db)
    return Figure.share(sum(marks.values()), len(marks))


def mark(db: Connection, actor: Actor, pair_id: str, verdict: bool | None) -> Pair:
    """Record a person's verdict on a pair, or with None withdraw it.

    It is a verdict on the two texts, so it holds for every session that says the later one.
    """
    row = _require(db, pair_id)
    [pair] = _pairs(db, [row])
    if pair.mark is not verdict:
        # Earlier releases would read a third value of "mark" as false.
        kind, value = ("unmark", None) if verdict is None else ("mark", str(verdict).lower())
        events.append(db, actor, kind, pair.later.drawer_id, other=pair.earlier.drawer_id, value=value)
    return _pairs(db, [row])[0]


def explain(db: Connection, pair_id: str) -> Explanation:
    row = _require(db, pair_id)
    [pair] = _pairs(db, [row])
    old, new = decisions.tokens(pair.earlier.text), decisions.tokens(pair.later.text)
    named = decisions.Entities(db).of(pair.later.session_id)
    entity = next((one for one in named if rederivation_scan.digest(one) == row["entity"]), "name that has since gone")
    needed, gap = rederivation_scan.threshold(row["entity_sessions"]), rederivation_scan.GAP.days
    conditions = {
        "entity": f"The sessions share the {entity} (sessions in the window that have it: {row['entity_sessions']:,}).",
        "overlap": f"They share {len(old & new)} of {len(old | new)} words: {pair.overlap:.2f}, at least {needed}.",
        "gap": f"The later session began {pair.days_apart:g} days after the decision: at least {gap}.",
        "not_superseded": "Neither decision supersedes the other.",
        "not_resumed": "The later session neither resumes nor forks the earlier.",
        "not_recalled": f"No recall returned {pair.earlier.drawer_id} in between.",
    }
    return Explanation(pair, tuple(sorted(old & new)), tuple(sorted(old - new)), tuple(sorted(new - old)), conditions)


def _require(db: Connection, pair_id: str) -> Row:
    known = (row[0] for row in db.execute("SELECT id FROM re_derivations"))
    wanted = validate.completed(validate.name("pair_id", pair_id), known, "pairs")
    row: Row | None = db.execute("SELECT * FROM re_derivations WHERE id = ?", [wanted]).fetchone()
    if row is None:
        raise NotFound(f"There is no pair {wanted!r}. 'mempalace re-derivation scan' lists them.")
    return row


def _marks(db: Connection) -> dict[tuple[str, str], bool]:
    """Return the last word on each (later, earlier) pair of drawers."""
    rows = db.execute(
        "SELECT target, other, value FROM events WHERE kind = 'mark' OR kind = 'unmark'"
        " ORDER BY clock, replica, seq, at, value"
    )
    last = {(later, earlier): value for later, earlier, value in rows}
    return {pair: value == "true" for pair, value in last.items() if value}


def _pairs(db: Connection, rows: Sequence[Row]) -> tuple[Pair, ...]:
    stored = drawers.by_number(db, {row[side] for row in rows for side in ("earlier", "later")})
    marks = _marks(db) if rows else {}

    def side(row: Row, name: str) -> Side:
        drawer = stored[row[name]]
        return Side(drawer.id, drawer.text, drawer.wing_name, row[f"{name}_session"], times.second(row[f"{name}_at"]))

    def pair(row: Row) -> Pair:
        earlier, later = side(row, "earlier"), side(row, "later")
        verdict = marks.get((later.drawer_id, earlier.drawer_id))
        return Pair(row["id"], earlier, later, round(row["overlap"], 3), round(row["days_apart"], 1), verdict)

    return tuple(map(pair, rows))
