"""Reads stored facts: by name, for a search, and by the drawer that they came from.

One fact may be stored more than once under different spellings, by another machine or by release 1.0.
An argument named `wings` is `Reach.sql`.
"""

from collections.abc import Iterable

from mempalace_mcp.graph import periods
from mempalace_mcp.search import legs, signals
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.scope import each
from mempalace_mcp.text import fact_names
from mempalace_mcp.text.words import keywords, stems

_MAX_TERMS = 32
_CANDIDATES = 200
# A fact that holds this much of a query answers it, even if the query names neither entity in full.
_MOST_OF_THE_QUERY = 2 / 3


def select(db: Connection, condition: str, *parameters: object) -> list[Row]:
    """Return facts, oldest first. One with no start stands where it was recorded, or first if it had ended by then."""
    recorded = "substr(recorded_at, 1, 10)"
    start = f"coalesce(valid_from, CASE WHEN valid_to < {recorded} THEN ' ' || valid_to ELSE {recorded} END)"
    return db.execute(f"SELECT * FROM facts WHERE {condition} ORDER BY {start}, n", parameters).fetchall()


def about(db: Connection, entity: str, wings: str) -> list[Row]:
    return distinct(
        select(db, f"(subject_folded = ?1 OR object_folded = ?1) AND wing IN {wings}", fact_names.entity(entity))
    )


def on_predicate(db: Connection, subject: str, predicate: str, wings: str) -> list[Row]:
    """Return every stored fact with this subject and predicate, in any spelling."""
    entity, wanted = fact_names.entity(subject), fact_names.predicate(predicate)
    stored = db.execute("SELECT DISTINCT predicate FROM facts WHERE subject_folded = ?", [entity])
    spellings = each(spelling for (spelling,) in stored if fact_names.predicate(spelling) == wanted)
    condition = f"subject_folded = ? AND predicate IN (SELECT value FROM json_each(?)) AND wing IN {wings}"
    return select(db, condition, entity, spellings)


def statement(row: Row) -> tuple[int, str, str, str]:
    """Return what a fact says in its wing, whatever its spelling and period."""
    return row["wing"], row["subject_folded"], fact_names.predicate(row["predicate"]), row["object_folded"]


def identity(row: Row) -> tuple[object, ...]:
    """Return what all the copies of one fact share."""
    return *statement(row), row["valid_from"], row["valid_to"]


def distinct(rows: Iterable[Row]) -> list[Row]:
    """Keep the first copy of each fact."""
    first: dict[object, Row] = {}
    for row in rows:
        first.setdefault(identity(row), row)
    return list(first.values())


def entities(db: Connection, wings: str) -> list[str]:
    within = f"FROM facts WHERE wing IN {wings}"
    both = f"SELECT subject AS name, subject_folded AS f {within} UNION ALL SELECT object, object_folded {within}"
    return [row[0] for row in db.execute(f"SELECT min(name) FROM ({both}) GROUP BY f")]


def named_in(db: Connection, query: str, wings: str, today: str) -> list[Row]:
    """Return the current facts that a query names. Those with most of its words lead."""
    terms, asked = keywords(query)[:_MAX_TERMS], stems(query)
    matching = legs.facts(db, terms, wings, lambda row: is_current(db, row, today), _CANDIDATES)
    found = {statement(row): row for row in matching}
    scored = []
    for row in found.values():
        subject, value = stems(row["subject"]), stems(row["object"])
        share = signals.coverage(asked, subject | value | stems(row["predicate"]))
        if share >= _MOST_OF_THE_QUERY or any(signals.coverage(entity, asked) == 1 for entity in (subject, value)):
            scored.append(((share, row["n"]), row))
    return [row for _, row in sorted(scored, key=lambda pair: pair[0], reverse=True)]


def ended_from(db: Connection, drawer_id: str, today: str) -> list[Row]:
    """Return the facts that came from a drawer and have ended, except those that hold again."""
    closed = select(db, "source_closet = ? AND valid_to IS NOT NULL", drawer_id)
    ended = {statement(row): row for row in closed if not is_open(db, row, today)}
    return [row for row in ended.values() if not _holds_again(db, row, today)]


def _holds_again(db: Connection, row: Row, today: str) -> bool:
    others = on_predicate(db, row["subject"], row["predicate"], f"({row['wing']})")
    return any(statement(other) == statement(row) and is_current(db, other, today) for other in others)


def is_open(db: Connection, row: Row, today: str) -> bool:
    return periods.is_open(row["valid_to"], today) and not has_handed_over(db, row, today)


def is_current(db: Connection, row: Row, today: str) -> bool:
    return periods.is_current(row["valid_from"], row["valid_to"], today) and not has_handed_over(db, row, today)


def has_handed_over(db: Connection, row: Row, period: str) -> bool:
    """Tell whether a period lies in the year, month or day in which a fact ends, and its successor has begun there."""
    end = row["valid_to"]
    if not end or not period.startswith(end):
        return False
    return any(
        (start := other["valid_from"] or "").startswith(end)
        and start <= period
        and periods.overlaps(start, other["valid_to"], period)
        and (start > (row["valid_from"] or "") or (start == end and other["valid_to"] != end))
        for other in on_predicate(db, row["subject"], row["predicate"], f"({row['wing']})")
    )
