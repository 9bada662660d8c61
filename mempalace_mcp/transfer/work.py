"""Takes in the actions and messages of another palace."""

from mempalace_mcp.derive import versions
from mempalace_mcp.erase import erasure, words
from mempalace_mcp.store import actions, derivation, messages, sessions, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import times
from mempalace_mcp.transfer import records
from mempalace_mcp.work.attribution import WINDOW


def clock_if_news(db: Connection, record: records.Action, synced: bool) -> int | None:
    """Return the clock to save an action with, or None if the version here stands.

    The later clock wins, and on a tie the published version. An import that was undone can be done again.
    """
    ours = db.execute(
        "SELECT a.clock, a.withdrawn, r.mode FROM actions a LEFT JOIN runs r ON r.id = a.run WHERE a.key = ?",
        [record.key],
    ).fetchone()
    if ours is None or record.clock > ours["clock"]:
        return record.clock
    if synced:
        return record.clock if record.clock == ours["clock"] and record.stored != actions.find(db, record.key) else None
    is_redone = ours["mode"] == "import" and ours["withdrawn"] == actions.UNDONE != record.withdrawn
    return ours["clock"] + 1 if is_redone else None


def adopt(db: Connection, record: records.Action, wing: wings.Wing, run: str | None) -> None:
    """Save an action. Its session is in the wing that its latest action names, whatever the order of arrival."""
    # A commit that the person made later shows only that the session was active in the days before.
    is_later = record.kind == actions.COMMIT and record.detail == actions.LATER and record.at > "1970"
    active = times.stamp(times.moment(record.at) - WINDOW) if is_later else record.at
    session = sessions.touch(db, record.session, record.client, wing.id, active)
    if record.parent:
        sessions.set_parent(db, record.session, record.parent)
    if sessions.by_id(db, session).wing != wing.id:
        later = "SELECT 1 FROM actions WHERE session = ? AND clock > ?"
        if not db.execute(later, [session, record.clock]).fetchone():
            sessions.move(db, record.session, wing.id)
    actions.save(db, session, [record.stored], run, record.clock)


def message_clock(db: Connection, record: records.Message, synced: bool) -> int | None:
    """Return the clock to save a message with, or None if the version here stands. The rule is that of actions."""
    ours = messages.find(db, record.key)
    if ours is None or record.clock > (clock := ours.clock or 0):
        return record.clock
    if synced:
        local = {"derived": ours.derived, "client": ours.client, "parent": ours.parent}
        theirs = record.model_copy(update=local).stored(ours.wing, ours.run)
        return clock if record.clock == clock and theirs != ours else None
    was_imported = db.execute("SELECT 1 FROM runs WHERE id = ? AND mode = 'import'", [ours.run]).fetchone()
    return clock + 1 if was_imported and ours.undone and not record.undone else None


def adopt_message(db: Connection, filed: messages.Filed) -> bool:
    """Save a message without the words that were purged here. Returns whether it held any."""
    before = messages.find(db, filed.message.key)
    messages.save(db, filed)
    if before and before.message.text != filed.message.text:  # Only a purge or a redaction changes a text.
        erasure.expect_scrub(db)
    if filed.derived < versions.PASSAGES:
        derivation.expect_for(db, [])
    if was_cut := words.cut(db, [filed]):
        erasure.expect_scrub(db)
    return was_cut
