"""Puts the user's rules to a session round each tool call. Unless a trigger matches, it loads next to nothing."""

from __future__ import annotations

import _sqlite3  # `sqlite3` would also load `datetime`, for adapters that are not needed here.
import os
from types import SimpleNamespace

from mempalace_mcp import home
from mempalace_mcp.briefing import told
from mempalace_mcp.rules import watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from mempalace_mcp.rules.reach import Reach
    from mempalace_mcp.store.rules import Rule

_MARK = "rule-"
_FIELDS = ("id", "wing", "everywhere", "block", "before_command", "unless_ran", "unless_edited", "path")
_FIELDS_AFTER = ("id", "wing", "everywhere", "after_command", "on_error")
_MOST_ANNOUNCED = 10


class Reply:
    """Holds what the agent is told, and a line for the person."""

    def __init__(self, text: str, message: str) -> None:
        self.text, self.message = text, message


class _Machine(watch.Place):
    def __init__(self, folder: str, cwd: str, start: str) -> None:
        self._folder, self._cwd = folder, cwd
        # Without git, only the folder in which the session began tells where the project's top is.
        self._start = start if start and (cwd + os.sep).startswith(start + os.sep) else cwd
        self._reach: Reach | None = None

    @property
    def reach(self) -> Reach:
        from mempalace_mcp.rules.reach import Reach

        self._reach = self._reach or Reach(self._folder, self._cwd)
        return self._reach

    def inside(self, path: str) -> str | None:
        whole = self._whole(path)
        top = _top(whole) or self._whole(self._start)
        if not whole.startswith(top.rstrip(os.sep) + os.sep):
            return None
        return os.path.relpath(whole, top).replace(os.sep, "/")

    def applies(self, rule: Rule, path: str) -> bool:
        return bool(rule.everywhere) or rule.wing in self.reach.wings(self._project(path))

    def has_changed(self, glob: str, folder: str) -> bool:
        return self.reach.has_changed(glob, self._project(folder))

    def _whole(self, path: str) -> str:
        return os.path.realpath(os.path.join(self._cwd, os.path.expanduser(path)))

    def _project(self, path: str) -> str:
        """Return the repository that holds a path. Where there is none, the session's own project stands."""
        return _top(self._whole(path)) or self._start


def before(
    folder: str, session: str | None, agent: str | None, cwd: str, command: str, paths: Sequence[str], start: str = ""
) -> Reply | None:
    """Return the reason to turn back a call that is about to run `command` or to edit `paths`."""
    if not (rules := _rules(folder, _FIELDS, "coalesce(before_command, path) IS NOT NULL")):
        return None
    memory, place = told.Told(folder, session), _Machine(folder, cwd, start)
    marks = memory.marks(_MARK)
    following = watch.Watch(rules, set(marks), place, told.checksum(agent) if agent else "")
    turned = following.before(command, paths)
    if not memory.change(_MARK, marks, following.marks):
        turned = [rule for rule in turned if rule.block]  # A hold that is not remembered would never let go.
    if not (turned or following.unheeded):
        return None
    from mempalace_mcp.rules import deliveries, wording

    place.reach.log(deliveries.UNHEEDED, following.unheeded)
    if not (turned := place.reach.whole(turned)):
        return None
    place.reach.log(deliveries.HELD, [rule for rule in turned if not rule.block])
    place.reach.log(deliveries.BLOCKED, blocking := [rule for rule in turned if rule.block])
    return Reply(
        wording.reason(turned, session), wording.message("blocked a call" if blocking else "held a call", turned)
    )


def after(
    folder: str, session: str | None, cwd: str, command: str, output: str, failed: bool | None, start: str = ""
) -> Reply | None:
    """Return the rules to give with a command's result. `failed` is None where the client does not say."""
    rules = _rules(folder, _FIELDS_AFTER, "coalesce(after_command, on_error) IS NOT NULL")
    place = _Machine(folder, cwd, start)
    if not (found := watch.Watch(rules, set(), place).after(command, output, failed)):
        return None
    from mempalace_mcp.rules import deliveries, wording

    found = place.reach.whole(found)
    at_error = [rule for rule in found if not watch.runs(rule.after_command, command)]
    place.reach.log(deliveries.AT_ERROR, at_error)
    place.reach.log(deliveries.AFTER, [rule for rule in found if rule not in at_error])
    return Reply(wording.with_result(found, session), wording.message("gave a rule", found)) if found else None


def compacted(folder: str, session: str | None) -> None:
    marks = (memory := told.Told(folder, session)).marks(_MARK)
    (following := watch.Watch([], set(marks), watch.Place())).forget_holds()
    memory.change(_MARK, marks, following.marks)


def news(folder: str) -> str:
    """Return the rules in force that the person has not been shown, and note that they now have."""
    if os.path.exists(flag := os.path.join(folder, home.RULES_CHANGED)) and os.access(folder, os.W_OK):
        os.unlink(flag)
    path, active = os.path.join(folder, home.RULES_SHOWN), _rules(folder, ("id",), "1")
    shown = []
    if active and os.path.isfile(path):
        with open(path, encoding="ascii", errors="replace") as file:
            shown = file.read().split()
    if not (new := [rule for rule in active if rule.id not in shown][:_MOST_ANNOUNCED]):
        return ""
    from mempalace_mcp.rules import wording
    from mempalace_mcp.rules.reach import Reach

    reach = Reach(folder, "")
    said = "\n".join(wording.announcement(rule, reach.replaced(rule)) for rule in reach.whole(new))
    if os.access(folder, os.W_OK):
        home.write_private(path, "\n".join(rule.id for rule in active if rule.id in shown or rule in new))
        if len(new) == _MOST_ANNOUNCED:
            home.write_private(flag, "")
    return said


def _rules(folder: str, fields: tuple[str, ...], condition: str) -> list[Rule]:
    """Return some fields of the rules in force, in every project. Telling which project this is takes longer."""
    if not os.path.isfile(path := os.path.join(folder, home.DATABASE)):
        return []
    chosen = f"SELECT {', '.join(fields)} FROM rules WHERE state = 'active' AND {condition} ORDER BY said_in DESC, n"
    # WAL needs side files, which a read-only folder cannot get. Without them, nobody is writing.
    if is_fixed := not (os.access(folder, os.W_OK) or os.path.exists(f"{path}-wal")):
        path = f"file:{path.replace('%', '%25').replace('?', '%3f').replace('#', '%23')}?immutable=1"
    try:
        rows = _sqlite3.connect(path, timeout=0.2, uri=is_fixed).execute(chosen).fetchall()
    except _sqlite3.Error:
        return []  # It is busy, damaged or not yet upgraded, which `status` reports.
    return [SimpleNamespace(**dict(zip(fields, row, strict=True))) for row in rows]  # type: ignore[misc]


def _top(path: str) -> str | None:
    """Return the repository that holds a path. A home folder under git does not make one project of all in it."""
    while not os.path.lexists(os.path.join(path, ".git")):
        if path == (path := os.path.dirname(path)):
            return None
    return None if path == os.path.realpath(os.path.expanduser("~")) else path
