"""Make the steps of work, and the plans and summaries, in the same way for every client."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from mempalace_mcp.derive import calls, failures
from mempalace_mcp.readers.agents import commands, paths
from mempalace_mcp.readers.agents.history import History
from mempalace_mcp.readers.turns import PLAN, SUMMARY, Record, State, Step, Turn, as_parts, as_text, clean, digest
from mempalace_mcp.readers.work import ACTIVE, DONE, Command, Commit, Edit, Stopped, Title, Todo, Todos, ToolUse, Work
from mempalace_mcp.text import times, validate

# A plan or a summary is known by this many of its characters, and one edit may not grow a plan past them.
MAX_PLAN = 200_000
MAX_TODOS = 200
MAX_LINE = 500
MAX_PATH = 4096
# Reads and searches are the most numerous rows, so their keys are shorter.
_TOOL_KEY = 12

_PLAN_FILE = re.compile(
    r"/(?:\.claude[\w-]{0,40}|\.gemini/tmp(?:/[^/]{1,200}){1,2}|(?:\.|share/)opencode)/plans/[^/]{1,250}\.md$"
    r"|/session-state/[^/]{1,200}/plan\.md$"
)
_LIMIT = re.compile(r"(?i)(?:rate|usage)[ _]?limit|billing_error|quota|\b429\b")
_PATH_FIELDS = ("file_path", "filePath", "notebook_path", "absolute_path", "path", "dir_path", "target_directory")


class Call(NamedTuple):
    id: str
    tool: str
    arguments: Record
    folder: str | None


class Recorder:
    def __init__(self, client: str, state: State, history: History, told_apart: Collection[str]) -> None:
        self._client, self._state, self.history, self._told_apart = client, state, history, told_apart
        # The step of each call that has not ended, by the call's id.
        self._unfinished: dict[str, Work] = {}
        # The time of the record in hand, as it is written.
        self.timestamp: object = None
        self._recorded: set[str] = set()
        self._title = ""
        # The text of each plan file, and its last turn. The one written last comes last.
        self._drafts: dict[str, tuple[str, Turn]] = {}
        self._plan: Turn | None = None
        self._said_at_plan: str | None = None

    @property
    def folder(self) -> str | None:
        return self._state.folder or self._state.cwd

    def record(self, identity: object, step: Work, *detail: object, is_final: bool = True) -> Iterator[Work]:
        """Give the step its key, time and session, and yield it unless this reading has yielded it as final."""
        for name, value in vars(step).items():
            if value and isinstance(value, str):
                setattr(step, name, validate.storable(value))
        step.key = digest(self._client, type(step).__name__, identity or self.timestamp, *detail)
        step.key = step.key[:_TOOL_KEY] if isinstance(step, ToolUse) else step.key
        step.at = times.from_file(self.timestamp) or times.from_file(self._state.time)
        step.session = self._state.session
        if step.key not in self._recorded:
            self._recorded.update([step.key] if is_final else [])
            yield step

    def edited(self, call: str, path: str, folder: str | None) -> Iterator[Work]:
        if path.strip() and len(path) <= MAX_PATH:
            path = paths.absolute(folder, path)
            self._state.note_edit(path)
            yield from self.record(call, Edit(path), path)

    def file_tool(self, call: str, path: str, folder: str | None, arguments: Record) -> Iterator[Step]:
        """Yield the edit that a file tool made or, for a plan file, the plan as it now stands."""
        if len(path) > MAX_PATH or not _PLAN_FILE.search(paths.absolute(folder, path).replace("\\", "/")):
            yield from self.edited(call, path, folder)
            return
        name = path.replace("\\", "/").rpartition("/")[2]
        if name not in self._drafts and "content" not in arguments:
            self.history.look_back()
        before, earlier = self._drafts.pop(name, ("", None))
        text = as_text(arguments.get("content")) or _changed(before, arguments)
        yield from self.plan(text, approved=False, replaces=earlier)
        if clean(text) and self._plan:
            self._drafts[name] = text, self._plan

    def present_plan(self, text: str, approved: bool) -> Iterator[Turn]:
        """Yield the plan that was put to the person. With no text, that is the last one written."""
        name = next(reversed(self._drafts), "")
        written, earlier = self._drafts.get(name, ("", None))
        if not text and not self._plan:
            self.history.look_back()
        text = text or written or (self._plan.written if self._plan else "")
        yield from self.plan(text, approved, earlier)
        if earlier and self._plan:
            self._drafts[name] = text, self._plan

    def plan(self, text: str, approved: bool, replaces: Turn | None = None) -> Iterator[Turn]:
        """Yield a plan, and empty the draft that it replaces."""
        if not clean(text):
            return
        last, key = self._plan, digest(PLAN, clean(text[:MAX_PLAN]))
        # A plan that has been talked about since stays in its place, and this is another showing of it.
        if last and last.key == key and last.text and self._said_at_plan == self._state.latest:
            if last.approved or not approved:
                return
            last.text = ""
        if replaces and not replaces.approved:
            replaces.text = ""
        self._plan = self._written(key, text, PLAN)
        self._plan.approved, self._said_at_plan = approved, self._state.latest
        yield self._plan

    def summary(self, text: str) -> Iterator[Turn]:
        if clean(text) and (key := digest(self._client, SUMMARY, clean(text[:MAX_PLAN]))) not in self._recorded:
            self._recorded.add(key)
            yield self._written(key, text, SUMMARY)

    def _written(self, key: str, text: str, form: str) -> Turn:
        state = self._state
        at = times.from_file(self.timestamp) or times.from_file(state.time)
        return Turn(
            key, "assistant", clean(text), at, state.session, state.cwd, form=form, written=validate.storable(text)
        )

    def used(self, call: Call, status: str | None = None, error: str = "") -> Iterator[Work]:
        """Yield a call of any tool but the shell, with only what it was aimed at."""
        if call.tool in self._told_apart and status in (None, calls.OK):
            return
        given, is_ours = call.arguments, "mempalace" in call.tool
        step = ToolUse(call.tool[:MAX_LINE], call.folder, status)
        if not is_ours:
            path = next(filter(None, (as_text(given.get(name)) for name in _PATH_FIELDS)), "")
            step.pattern = as_text(given.get("pattern") or given.get("glob_pattern"))[:MAX_PATH]
            if "glob" in call.tool.lower() and step.pattern.startswith(("/", "~", "..")):
                path, step.pattern = step.pattern, ""
            step.path = path[:MAX_PATH] if not path or path[0] == "~" else paths.absolute(call.folder, path[:MAX_PATH])
            step.address = as_text(given.get("url"))[:MAX_PATH]
            step.error = error[:MAX_PATH] if calls.stated(status) == calls.FAILURE else ""
        yield from self._call(call.id, step, step.tool, step.path, step.pattern, step.address, is_final=bool(status))

    def began(self, call: str, text: str, folder: str | None, status: str | None = None) -> Iterator[Work]:
        """Yield a command without its output. A later record may tell more of it, or may never come."""
        for step in commands.steps(text.strip(), folder, None, "") if text.strip() else ():
            if isinstance(step, Command):
                step.status = status
                yield from self._call(call, step, step.text, is_final=False)

    def _call(self, call: str, step: Work, *detail: object, is_final: bool = True) -> Iterator[Work]:
        """Yield what is now known of a call, and withdraw what this reading said of it before."""
        if earlier := self._unfinished.pop(call, None):
            earlier.key = ""
        for one in self.record(call, step, *detail, is_final=is_final):
            self._unfinished |= {} if is_final or not call else {call: one}
            yield one

    def ran(
        self, call: str, text: str, folder: str | None, status: str | None, output: str, known: Commit | None = None
    ) -> Iterator[Work]:
        """Yield a command that has its result, and what it did. `known` is a commit that the client itself reports."""
        steps = list(commands.steps(text.strip(), folder, status, output)) if text.strip() else []
        for command in (one for one in steps if isinstance(one, Command)):
            command.left_in = self.folder
        made = [step for step in steps if isinstance(step, Commit)]
        if known and not any(one.sha and one.sha[:7] == known.sha[:7] for one in made):
            if made and not made[-1].sha:
                made[-1].sha, made[-1].branch = known.sha, known.branch
            else:
                known.folder = folder
                steps.append(known)
        for place, step in enumerate(steps):
            if isinstance(step, Edit):
                yield from self.edited(call, step.path, None)
            elif isinstance(step, Command | ToolUse):
                yield from self._call(call, step, step.text if isinstance(step, Command) else step.tool)
            elif isinstance(step, Commit):
                if step.folder == self.folder:
                    self._state.note_branch(step.branch)
                yield from self.record(call, step, place, step.sha, step.subject)

    def todos(self, call: str, listed: object, text_field: str) -> Iterator[Work]:
        """Yield a to-do list. What was cancelled is no longer on it."""
        if isinstance(listed, list):
            items = tuple(
                Todo(text, item.get("status") == DONE, item.get("status") == ACTIVE)
                for item in as_parts(listed[:MAX_TODOS])
                if (text := _line(item.get(text_field))) and item.get("status") != "cancelled"
            )
            yield from self.record(call, Todos(items), items)

    def stopped(self, identity: object, error: object) -> Iterator[Work]:
        """Yield that an error ended the turn. `error` is whatever the client wrote of it, none of which is kept."""
        yield from self.record(identity, Stopped(bool(_LIMIT.search(str(error)[:MAX_PATH]))))

    def title(self, text: object, chosen: bool = False) -> Iterator[Work]:
        """Yield a title, unless it is the last one again."""
        if (line := _line(text)) and f"{chosen}{line}" != self._title:
            self._title = f"{chosen}{line}"
            for step in self.record(line, Title(line, chosen=chosen), chosen):
                self._recorded.remove(step.key)
                yield step


def _line(text: object) -> str:
    return " ".join(clean(as_text(text)[:MAX_LINE]).split())


def _changed(text: str, arguments: Record) -> str:
    """Apply a file tool's replacements to a plan."""
    for change in as_parts(arguments.get("edits") or arguments)[:MAX_TODOS]:
        old, new = as_text(change.get("old_string")), as_text(change.get("new_string"))
        most = max(MAX_PLAN, len(text) + len(new))
        text = text.replace(old, new, most // (len(new) or 1) + 1 if change.get("replace_all") else 1) if old else text
        text = text if len(text) <= most else text[: most - len(failures.CUT)] + failures.CUT
    return text
