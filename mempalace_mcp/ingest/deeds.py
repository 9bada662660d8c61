"""Turns the work in a transcript into actions that are fit to keep: short, relative and free of secrets."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mempalace_mcp.derive import calls, commands
from mempalace_mcp.ingest.paths import Paths
from mempalace_mcp.readers import work
from mempalace_mcp.readers.agents.commands import MAX_TEXT
from mempalace_mcp.readers.turns import digest, one_line
from mempalace_mcp.store import actions
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import shell, times
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.text.secrets import redact
from mempalace_mcp.work import todos

_LINE = 200
_LONGEST_FOLDER = 4096
_MOST_TODOS = 200


@dataclass(frozen=True)
class Deeds:
    """Makes one session's actions. `latest` dates a step that has no time, and no step is dated after `now`."""

    session: str
    paths: Paths
    latest: str
    now: str

    def of_steps(self, steps: Sequence[work.Work]) -> Iterator[Action]:
        """Yield the edits, commands, other calls, commits and stops."""
        self.paths.learn(step.path for step in steps if isinstance(step, work.Edit))
        for step in steps:
            if isinstance(step, work.Edit):
                if path := self.paths.relative(step.path):
                    yield Action(step.key, actions.EDIT, self._at(step), _clean(one_line(path)))
            elif isinstance(step, work.Command):
                yield _as_stored(self._command(step))
            elif isinstance(step, work.ToolUse):
                yield _as_stored(self._tool(step))
            elif isinstance(step, work.Commit) and self.is_ours(step):
                yield Action(step.key, actions.COMMIT, self._at(step), _line(step.subject), name=step.sha or None)
            elif isinstance(step, work.Stopped):
                cause = "a usage limit" if step.is_limit else "an API error"
                yield Action(step.key, actions.STOP, self._at(step), cause)

    def completed(self, steps: Sequence[work.Work], stored: dict[str, Action]) -> Iterator[Action]:
        """Yield the stored calls, with what the steps now say of how they ended."""
        ended = [one for one in steps if isinstance(one, work.Command | work.ToolUse) and one.key in stored]
        for new in self.of_steps([one for one in ended if one.status not in (None, stored[one.key].status)]):
            old = replace(stored[new.key], folder=new.folder, status=new.status, piped=new.piped, summary=new.summary)
            # What an earlier release filed has the time of its end already.
            has_ended = old.kind in (actions.COMMAND, actions.FAILURE)
            yield replace(old, detail=new.detail, at=old.at if has_ended else new.at)

    def is_ours(self, commit: work.Commit) -> bool:
        """Say whether a commit was made in the project, and not in some scratch repository."""
        folder = commit.folder
        return folder is not None and self.paths.relative(f"{folder}/file") is not None

    def todo_list(self, db: Connection, steps: Sequence[work.Work]) -> Iterator[Action]:
        """Yield the list as the steps leave it, if they change it."""
        key = digest(actions.TODOS, self.session)
        before = actions.find(db, key)
        before = None if before and before.withdrawn else before
        items, last = {one.id: one for one in todos.load(before.text)} if before else {}, None
        for step in steps:
            if not isinstance(step, work.Todos | work.TodoChange) or (before and self._at(step) < before.at):
                continue
            last = step
            if isinstance(step, work.Todos):
                items = {f"#{n}": todos.Item(f"#{n}", _line(one.text), one.done) for n, one in enumerate(step.items)}
            elif step.status == work.DELETED:
                items.pop(step.id, None)
            elif (known := items.get(step.id)) or step.text:
                done = step.status == work.DONE if step.status else bool(known and known.done)
                items[step.id] = todos.Item(
                    _line(step.id), _line(step.text or "") or (known.text if known else ""), done
                )
        text = todos.dump(list(items.values())[-_MOST_TODOS:])
        if last and not (before and before.text == text):
            yield Action(key, actions.TODOS, self._at(last), text, last.key)

    def title(self, db: Connection, steps: Sequence[work.Work]) -> Iterator[Action]:
        """Yield the client's title, if it is new. One that the person chose gives way only to another such."""
        key = digest(actions.TITLE, self.session)
        titles = [step for step in steps if isinstance(step, work.Title)]
        if best := max(reversed(titles), key=lambda step: step.chosen, default=None):
            new = Action(key, actions.TITLE, self._at(best), _line(best.text), actions.CHOSEN if best.chosen else None)
            old = actions.find(db, key)
            if (
                not old
                or old.withdrawn
                or (old.text != new.text and (bool(old.detail), old.at) <= (best.chosen, new.at))
            ):
                yield new

    def branches(self, db: Connection, steps: Sequence[work.Work], last: str | None) -> Iterator[Action]:
        """Yield the branches that were committed to, and the one that the session is on now, unless they are known."""
        commits = (step for step in steps if isinstance(step, work.Commit) and self.is_ours(step))
        seen = {step.branch: self._at(step) for step in commits if step.branch and step.branch != last}
        tree = self.paths.tree and _clean(one_line(self.paths.tree))
        found = [
            Action(digest(actions.BRANCH, self.session, name), actions.BRANCH, at, _line(name), tree)
            for name, at in (seen | {last or "": min(self.latest, self.now)}).items()
        ]
        known = actions.saved(db, (one.key for one in found))
        yield from (one for one in found[:-1] if one.key not in known)
        current = db.execute(
            "SELECT a.key, a.at FROM actions a JOIN sessions s ON s.id = a.session"
            " WHERE s.key = ? AND a.kind = ? AND NOT a.withdrawn ORDER BY a.at DESC, a.n DESC",
            [self.session, actions.BRANCH],
        ).fetchone()
        is_news = current is None or (
            last and (current["key"] != found[-1].key or found[:-1]) and current["at"] < found[-1].at
        )
        if is_news and (last or tree):
            yield found[-1]

    def _command(self, step: work.Command) -> Action:
        text = _clean(commands.kept(self.paths.within(_clean(step.text))))
        # The reader cuts a very long line, and a pipe may have gone with its end.
        piped = shell.hides_status(step.text) or len(step.text) >= MAX_TEXT
        lines = calls.kept(step.text, step.status, self.paths.within(_clean(step.output)))
        error, summary = (one and _clean(one) for one in lines)
        # Its paths now count from the top, so that is where it has to start.
        folder = "." if self.paths.goes_inside(step.text) else self._folder(step.folder)
        return Action(
            step.key,
            calls.stated(step.status),
            self._at(step),
            text,
            error,
            folder=folder,
            status=step.status,
            piped=int(piped),
            summary=summary,
        )

    def _tool(self, step: work.ToolUse) -> Action:
        # A query string may hold a signed token, and an address of another scheme may hold a whole file.
        address = re.match(r"(?:https?://[^?#]*)?", step.address)
        aims = (step.pattern, step.path and self.paths.folder(step.path), address and address[0])
        text = _line(one_line(" ".join(filter(None, ("_".join(step.tool.split()), *aims)))))
        # The lines after the first often quote the file.
        error = self.paths.within(_clean(step.error)).strip().partition("\n")[0]
        folder = self._folder(step.folder)
        return Action(
            step.key, actions.TOOL, self._at(step), text, _line(error) or None, folder=folder, status=step.status
        )

    def _folder(self, folder: str | None) -> str | None:
        return folder and _clean(one_line(self.paths.folder(folder) or folder))[:_LONGEST_FOLDER]

    def _at(self, step: work.Work) -> str:
        return min(times.stamp(step.at) if step.at else self.latest, self.now)


def _as_stored(call: Action) -> Action:
    return replace(call, status=calls.BLOCKED, detail=call.status) if call.status in calls.BY_RULE else call


def _clean(text: str) -> str:
    """Redact a text. What is cut afterwards is redacted again, or an import would change it."""
    return redact(text).text


def _line(text: str) -> str:
    return _clean(shorten(_clean(text), _LINE))
