"""Chooses what a purge erases, and records it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mempalace_mcp.commits import table as commit_table
from mempalace_mcp.context import Context
from mempalace_mcp.erase import erasure, provenance, quotations, repeating, retellings, traces, words
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.ingest import runs
from mempalace_mcp.memory import filing
from mempalace_mcp.rules import states
from mempalace_mcp.store import actions, drawers, messages, occurrences, rules, sessions, tombstones, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each
from mempalace_mcp.text import fact_names, validate

_BATCH = 200
# What an agent is handed unasked, and so may have quoted.
_QUOTED_KINDS = ("note", "extracted", "diary")
# Each text that is looked for in other drawers costs a scan of them all.
_TRACED, _SHORTEST_TRACED, _QUOTES_SHOWN = 20, 12, 20


@dataclass(frozen=True)
class Selector:
    ids: Sequence[str] = ()
    source: str | None = None
    session: str | None = None
    wing: str | None = None


@dataclass(frozen=True)
class Chosen:
    """Holds the ids of the records to erase, and the marks that name so many `actions` and `messages`."""

    ids: list[str]
    marks: list[str]
    # The sessions of which nothing will be left.
    sessions: list[int]
    # What will still hold some of the words.
    held: list[retellings.Held]
    actions: int
    messages: int


def choose(context: Context, db: Connection, selector: Selector) -> Chosen:
    """Return what to erase. An id that is already purged is passed over."""
    selector, commits = _with_commits(db, selector)
    is_all = commits and selector == Selector()
    named = provenance.Found([], [], []) if is_all else _named(context, db, selector)
    retelling = retellings.of(db, named.drawers, named.sessions)
    ids = [*named.drawers, *_twins(db, named.drawers), *_same_facts(db, named.drawers), *retelling.drawers]
    ids = list(dict.fromkeys(ids))
    whole = list(dict.fromkeys([*named.sessions, *_silenced(db, ids)]))
    marks = [*traces.marks_of_sessions(db, whole), *traces.marks_of(named.actions)]
    marks += map(tombstones.step_mark, [*named.messages, *retelling.steps])
    held: list[retellings.Held] = []
    if selector.ids or commits:
        marks += words.echoing(db, _traced(db, ids))
        marks += map(tombstones.step_mark, [*commits, *_commits_repeating(db, _traced(db, ids))])
        taken, held = retellings.uses(db, ids[:_TRACED])
        marks += taken
        marks += (mark for one in ids for mark in traces.repeats_of(db, one, anywhere=True))
    marks += (tombstones.session_mark(sessions.by_id(db, one).key) for one in named.sessions)
    marks = list(dict.fromkeys(marks))
    steps = tombstones.steps_in(" ".join(marks))
    ids = list(dict.fromkeys([*ids, *quotations.about_to_go(db, ids, steps, named.sessions)]))
    held += (retellings.held(one.id, "rule", one.text) for one in quotations.holding(db, ids[:_TRACED]))
    held = [one for one in dict.fromkeys([*_quoting(db, ids), *held]) if one.id not in (*ids, *steps)]
    counts = (sum(bool(table.find(db, key)) for key in steps) for table in (actions, messages))
    return Chosen(ids, marks, whole, held[:_QUOTES_SHOWN], *counts)


def _with_commits(db: Connection, selector: Selector) -> tuple[Selector, list[str]]:
    """Take the commits' ids out of a selector, and name in their place what sessions recorded of those commits."""
    ids, commits = list[str](), list[str]()
    for one in [selector.ids] if isinstance(selector.ids, str) else selector.ids:
        found = commit_table.with_hash(db, one) if str(one).startswith(commit_table.PREFIX) else []
        commits += (commit.id for commit in found)
        ids += [] if found else [one]
        for row in (row for commit in found for row in actions.with_hash(db, commit.sha)):
            ids += [row["key"], *(said["id"] for said in occurrences.of_message(db, row["key"]))]
    return replace(selector, ids=tuple(ids)), commits


def _commits_repeating(db: Connection, texts: Sequence[str]) -> Iterator[str]:
    for text in texts:
        purged = repeating.Purged(text)
        yield from (one.id for one in commit_table.select(db, "message != ''") if purged.is_in(one.message))


def _silenced(db: Connection, chosen: Sequence[str]) -> list[int]:
    """List the sessions that would be left with no drawer."""
    gone = "SELECT n FROM drawers WHERE id IN (SELECT value FROM json_each(?1))"
    rows = db.execute(
        f"SELECT session FROM (SELECT DISTINCT session FROM occurrences WHERE drawer IN ({gone})) s"
        " WHERE session AND NOT EXISTS"
        f" (SELECT 1 FROM occurrences WHERE session = s.session AND NOT outdated AND +drawer NOT IN ({gone}))",
        [each(chosen)],
    )
    return [row[0] for row in rows]


def _twins(db: Connection, chosen: Sequence[str]) -> Iterator[str]:
    joined = "d.id IN (SELECT value FROM json_each(?)) AND d.wing IN (SELECT wing FROM wing_keys)"
    for one in drawers.select(db, joined, [each(chosen)]):
        keys = wings.keys(db, wings.by_id(db, one.wing))
        yield from (twin for twin in filing.twins(one.id, one.text, one.room_name, keys) if drawers.find(db, twin))


def _same_facts(db: Connection, chosen: Sequence[str]) -> Iterator[str]:
    """Yield the facts with the same words, which have an id for each period and for each key of their wing."""
    # A self-join would be quadratic in the facts that share a name.
    db.create_function("folded_predicate", 1, fact_names.predicate, deterministic=True)
    key = "wing, subject_folded, folded_predicate(predicate), object_folded"
    rows = db.execute(
        f"SELECT id FROM facts WHERE ({key}) IN (SELECT {key} FROM facts WHERE id IN (SELECT value FROM json_each(?)))",
        [each(chosen)],
    )
    return (row[0] for row in rows)


def _named(context: Context, db: Connection, selector: Selector) -> provenance.Found:
    ids = [selector.ids] if isinstance(selector.ids, str) else selector.ids
    if bool(ids) + sum(one is not None for one in (selector.source, selector.session, selector.wing)) != 1:
        raise InvalidInput("Say what to purge in one way: by ids, or with one of --source, --session and --wing.")
    if selector.wing is not None:
        wing = wings.require(db, validate.name("wing", selector.wing), context.project)
        said = messages.keys(db, "wing = ?", wing.id)
        return provenance.Found(traces.records_in(db, wing.id), traces.sessions_in(db, wing.id), [], said)
    if selector.session is not None:
        session = sessions.require(db, selector.session, "session")
        spoken = "SELECT id FROM drawers WHERE n IN (SELECT drawer FROM occurrences WHERE session = ?)"
        return provenance.Found([row[0] for row in db.execute(spoken, [session.id])], [session.id], [])
    if selector.source is not None:
        return provenance.of_source(context, db, validate.text("source", selector.source, 4096))
    wanted = [validate.name("id", one) for one in ids]
    done = [action for one in wanted if (action := actions.find(db, one))]
    said = [one for one in wanted if messages.find(db, one)]
    steps = {*(one.key for one in done), *said, *tombstones.steps_among(db, wanted)}
    found = [_identify(db, one) for one in wanted if one not in steps and not tombstones.holds(db, one)]
    # An earlier version of a rule has much the same words.
    found += [
        one.id for rule in filter(None, (rules.find(db, one) for one in found)) for one in states.versions(db, rule)
    ]
    found += (row["id"] for one in said for row in occurrences.of_message(db, one))
    return provenance.Found(found, [], done, said)


def _quoting(db: Connection, chosen: Sequence[str]) -> list[retellings.Held]:
    """List other drawers that hold the text of a chosen one, which their owner may want purged too."""
    if not (texts := _traced(db, chosen)):
        return []
    rows = db.execute(
        "SELECT d.id, t.text FROM texts t JOIN drawers d ON d.n = t.drawer"
        " WHERE d.id NOT IN (SELECT value FROM json_each(?)) "
        "AND EXISTS (SELECT 1 FROM json_each(?) WHERE instr(t.text, value)) LIMIT ?",
        [each(chosen), each(texts), _QUOTES_SHOWN],
    )
    return [retellings.held(identity, "drawer", text) for identity, text in rows]


def _traced(db: Connection, chosen: Sequence[str]) -> list[str]:
    """Return the texts that are worth looking for elsewhere."""
    found = (drawers.find(db, one) for one in (chosen if len(chosen) <= _TRACED else ()))
    return [text for one in found if one and len(text := one.text.strip()) >= _SHORTEST_TRACED]


def record(context: Context, all_of_it: Chosen, wing: str | None) -> None:
    """Erase what was chosen. With `wing` that is all of it, and it goes too."""
    chosen, marks = all_of_it.ids, all_of_it.marks
    with context.store.read() as db:
        whole = context.wing(db, wing)
    if whole:
        with context.write() as db:
            tombstones.add(db, map(tombstones.wing_mark, [whole.name, *wings.keys(db, whole)]))
    # First, since after a kill it is the drawers that lead to the work.
    whole_sessions = sorted(tombstones.sessions_in(" ".join(marks)))
    for some in runs.batches([mark for mark in marks if not tombstones.sessions_in(mark)]):
        with context.write() as db:
            traces.purge_marks(db, context.actor(None), some)
    for start in range(0, len(chosen), _BATCH):
        with context.write() as db:
            for one in chosen[start : start + _BATCH]:
                drawer = drawers.find(db, one)
                quotes = tombstones.quote_marks(drawer.text) if drawer and drawer.kind in _QUOTED_KINDS else None
                other = tombstones.WITH_ITS_WING if whole else quotes
                traces.purge(db, context.actor(None), one, drawer.text if drawer else None, other)
        context.store.make_way()
    # Last, or a machine that receives these would purge everything a second time.
    for some in runs.batches(whole_sessions):
        with context.write() as db:
            traces.purge_marks(db, context.actor(None), some)
    with context.write() as db:
        for session in all_of_it.sessions:
            traces.forget_session(db, session)
    if whole and not chosen:  # A hook may have left its sessions and cursors there.
        with context.write() as db:
            traces.forget_wing(db, whole.id, wholly=True)
            erasure.drop_empty_places(db, whole.id)


def _identify(db: Connection, one: str) -> str:
    if one.startswith(rules.PREFIX):
        return rules.require(db, one).id
    return (
        one if db.execute("SELECT 1 FROM facts WHERE id = ?", [one]).fetchone() else drawers.require(db, one, "id").id
    )
