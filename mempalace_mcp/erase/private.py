"""Cuts a private span from what its session stored before the span was typed, and from its notes and queries."""

from contextlib import suppress
from pathlib import Path

from mempalace_mcp.erase import erasure, redaction
from mempalace_mcp.errors import SourceError
from mempalace_mcp.ingest.messages import private
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.reading import speech_and_work
from mempalace_mcp.store import actions, derivation, drawers, messages, sessions
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.scope import each
from mempalace_mcp.text import times
from mempalace_mcp.text.secrets.repeats import PrivateSpans

_WITH_FORKS = (
    "WITH RECURSIVE line (key) AS (SELECT value FROM json_each(?)"
    " UNION SELECT s.key FROM line JOIN sessions s ON s.parent = line.key)"
    " SELECT id FROM sessions JOIN line USING (key)"
)
# Some clients do not tell the server their session, so what any connection saved meanwhile counts too.
_FILED = (
    "d.n IN (SELECT drawer FROM occurrences WHERE session = ?1 UNION SELECT drawer FROM occurrences"
    f" WHERE session IN (SELECT id FROM sessions WHERE key GLOB '{sessions.CONNECTION}*' AND active_at >= ?2)"
    " AND recorded_at >= ?2)"
)


def run_job(store: Store, transcript: str) -> None:
    with suppress(SourceError):  # It is gone, or it is an export, which was read whole.
        reading = transcripts.read(path := Path(transcript), keep=speech_and_work)
        began = times.stamp(min((step.at for step in reading.steps if step.at), default=times.now()))
        with store.read() as db:
            found = private.repeats(db, reading, path)
            family = [row[0] for row in db.execute(_WITH_FORKS, [each(private.family(db, reading, path))])]
        for session in family:
            # It seldom finds anything, so it looks first without the write lock.
            with store.read() as db:
                is_held = _sweep(db, found, session, began, None)
            if is_held:
                with store.write() as db:
                    _sweep(db, found, session, began, Actor(None, times.stamp(times.now())))


def _sweep(db: Connection, found: PrivateSpans, session: int, began: str, actor: Actor | None) -> bool:
    """Say whether the session holds a repeat. With an actor, cut them all."""
    said = [
        (one, cuts)
        for one in messages.select(db, "m.session = ?", [session])
        if (cuts := found.find(one.message.plain))
    ]
    filed = [one for one in drawers.select(db, _FILED, [session, began]) if found.find(one.text)]
    held = actions.held(db, session)
    done = [new for old, new in zip(held, private.without(found, held), strict=True) if new != old]
    asked = any(
        found.find(row[0]) for row in db.execute("SELECT query FROM recalls WHERE at >= ? AND query != ''", [began])
    )
    if actor:
        for one, cuts in said:
            messages.revise(db, one, one.message.cut(cuts))
            derivation.expect_for(db, [one.message.key])
        for drawer in filed:
            redaction.replace_drawer(db, actor, drawer, found.cut(drawer.text))
        for action in done:
            run = db.execute("SELECT run FROM actions WHERE key = ?", [action.key]).fetchone()[0]
            actions.save(db, session, [action], run)
        if said or done:
            redaction.drop_earlier_versions(db, actor)
        erasure.expect_scrub(db)  # That also erases the queries.
    return bool(said or filed or done or asked)
