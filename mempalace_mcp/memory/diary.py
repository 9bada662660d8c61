"""Keeps each agent's own diary: drawers in a wing of its own, searchable like any others."""

from mempalace_mcp import models
from mempalace_mcp.context import Context
from mempalace_mcp.memory import filing
from mempalace_mcp.memory.views import clipped
from mempalace_mcp.store import wings
from mempalace_mcp.store.wings import reach
from mempalace_mcp.text import times, validate

ROOM = "diary"
_WING_PREFIX = "wing_"
_SHOWN_CHARACTERS = 4000


class Diaries:
    """Provides `Palace.diary`."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def write(
        self, agent_name: str, entry: str, topic: str | None = None, *, session_id: str | None = None
    ) -> models.DiaryWritten:
        agent, context = _agent(agent_name), self._context
        text, now, actor = validate.text("entry", entry), context.now(), context.actor(agent)
        draft = filing.Draft(
            text, wing_of(agent), ROOM, "diary", context.origin, now, actor.name, session=session_id, topic=topic
        )
        prepared = filing.prepare(draft)
        with context.write() as db:
            drawer, _ = filing.file_one(db, prepared, actor)
            reach.tie(db, actor, drawer, context.project)
        context.wake()
        return models.DiaryWritten(True, drawer.id, times.second(times.stamp(now)), prepared.redacted)

    def read(self, agent_name: str, last_n: int = 10, *, wing: str | None = None) -> models.Diary:
        """Return an agent's entries, latest first, without those that it wrote in other projects. "*" reads all."""
        agent = _agent(agent_name)
        validate.whole("last_n", last_n, 1, 1000)
        with self._context.store.read() as db:
            entries = (
                "FROM drawers d JOIN standing o ON o.drawer = d.n JOIN texts t ON t.drawer = d.n"
                f" WHERE d.wing = ? AND d.kind = 'diary' AND {self._context.reach(db, wing).scope(db).where()[0]}"
            )
            diary = wings.find(db, wing_of(agent), None)
            if diary is None:
                names = [one.name for one in wings.every(db) if one.name.startswith(_WING_PREFIX)]
                absent = wings.missing("diary of", agent, (name.removeprefix(_WING_PREFIX) for name in names))
                return models.Diary(agent, (), 0, str(absent))
            total = db.execute(f"SELECT count(*) {entries}", [diary.id]).fetchone()[0]
            rows = db.execute(
                f"SELECT d.id, o.recorded_at, o.topic, t.text {entries} ORDER BY 2 DESC, o.clock DESC LIMIT ?",
                [diary.id, last_n],
            ).fetchall()
        return models.Diary(agent, tuple(_entry(*row) for row in rows), total)


def wing_of(agent: str) -> str:
    return _WING_PREFIX + agent


def _agent(name: str) -> str:
    return validate.name("agent_name", name, validate.MAX_NAME - len(_WING_PREFIX))


def _entry(drawer_id: str, at: str, topic: str | None, text: str) -> models.DiaryEntry:
    return models.DiaryEntry(drawer_id, times.day(at), topic or "general", *clipped(text, _SHOWN_CHARACTERS))
