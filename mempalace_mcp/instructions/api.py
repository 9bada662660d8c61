"""Checks a project's instruction files against its repository and its record, and writes its rules into them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from mempalace_mcp import git
from mempalace_mcp.context import Context
from mempalace_mcp.errors import InvalidInput, SourceError
from mempalace_mcp.git.history import Repository
from mempalace_mcp.instructions import failing, reading, repeated, uneven, writing
from mempalace_mcp.instructions.missing import Missing
from mempalace_mcp.instructions.past import Past
from mempalace_mcp.instructions.results import FAILING, MISSING, UNEVEN, Checked, Finding, Written
from mempalace_mcp.readers.files.manifests import NOT_OURS
from mempalace_mcp.rules import instruction_files, typed
from mempalace_mcp.rules.instruction_files import Line, shown
from mempalace_mcp.store import rules, tombstones
from mempalace_mcp.text import times
from mempalace_mcp.vectors.protocol import Vectors

_IGNORE = "<!-- mempalace:ignore -->"
_NESTED = ("CLAUDE.md", "AGENTS.md", "GEMINI.md")
_MOST_FOLDERS = 100

Files = dict[Path, list[Line]]


class Instructions:
    """Provides `Palace.instructions`."""

    def __init__(self, context: Context, vectors: Vectors, catch_up: Callable[[], object]) -> None:
        self._context, self._vectors, self._catch_up = context, vectors, catch_up

    def check(self) -> Checked:
        """Report the lines that are wrong, or that do not work. It changes nothing in the repository."""
        top, project = self._top(), self._context.project
        self._catch_up()
        found = {name: instruction_files.by_file(name, project) for name in instruction_files.READERS}
        # A user's own files speak of every project, and so does the memory that Codex keeps.
        files = {
            path: lines
            for name, some in found.items()
            for path, lines in some.items()
            if path.is_relative_to(top) or (lines and lines[0].is_memory and name != "codex")
        }
        past, own, notes = Past(top), {path for path in files if path.is_relative_to(top)}, []
        with suppress(git.Unreadable):
            files = self._nested(past) | files
        lines = [line for some in files.values() for line in some if _IGNORE not in line.text]
        findings = list[Finding]()
        try:
            if not project.tree or past.now.is_sparse:
                raise git.Unreadable
            findings += Missing(past, own).find(lines, list(reading.commands(lines)))
            if past.repository.is_shallow():
                notes.append("This clone is shallow, so most of what has been removed cannot be seen. Fetch it whole.")
        except git.Unreadable:
            notes.append("Paths and names were not checked, because git could not read a whole checkout here.")
        findings += self._against_record(lines, self._shared(found), past)
        with suppress(SourceError):
            if any(map(writing.is_marked, own)) and self.write(dry_run=True).changes:
                notes.append("The block of rules is out of date. Run 'mempalace instructions --write'.")
        ignored = {(shown(n.path, top), n.number) for some in files.values() for n in some if _IGNORE in n.text}
        # A line that is wrong should not be copied to another client's file.
        wrong = {(one.file, one.line) for one in findings if one.kind in (MISSING, FAILING)}
        findings = [one for one in findings if one.kind != UNEVEN or (one.file, one.line) not in wrong]
        distinct = {(one.file, one.line, one.kind, one.subject): one for one in reversed(findings)}
        kept = tuple(distinct[key] for key in sorted(distinct) if key[:2] not in ignored)
        return Checked(tuple(sorted(shown(path, top) for path in files)), kept, tuple(notes))

    def write(self, *, dry_run: bool = False) -> Written:
        """Keep the project's rules in a marked block of its instruction files. Raises SourceError."""
        top, project = self._top(), self._context.project
        shared = self._shared({name: instruction_files.by_file(name, project) for name in instruction_files.READERS})
        views = {name: list(files) for name, files in shared.items()}
        with self._context.store.read() as db:
            wing = self._context.own_wing(db)
            known = rules.select(db, "wing = ?", [wing.id]) if wing else []
            return writing.write(
                views, known, lambda line: tombstones.holds(db, tombstones.rule_mark(line)), top, dry_run
            )

    def _top(self) -> Path:
        if self._context.is_outside or not self._context.project.folder:
            raise InvalidInput("This folder is no project. Run this in the project whose instruction files you mean.")
        return instruction_files.top_of(self._context.project)

    def _nested(self, past: Past) -> Files:
        """Read the files that a client loads once it works in their folders, but for samples and fixtures."""
        folders = sorted({os.path.dirname(one) for one in past.now.files if os.path.basename(one) in _NESTED} - {""})
        folders = [one for one in folders if NOT_OURS.isdisjoint(one.split("/"))]
        found = (
            instruction_files.by_file(name, self._context.project, str(past.top / folder), from_top=False)
            for folder in folders[:_MOST_FOLDERS]
            for name in ("claude-code", "copilot")
        )
        return {path: lines for some in found for path, lines in some.items() if path.is_relative_to(past.top)}

    def _shared(self, found: dict[str, Files]) -> dict[str, Files]:
        """Keep the files that teammates get through git."""
        top = self._top()
        paths = {path for some in found.values() for path in some if path.is_relative_to(top)}
        paths = {path for path in paths if path.name != "CLAUDE.local.md"}
        with suppress(git.Unreadable):
            paths = {path for path in paths if not Repository(str(top)).ignores(shown(path, top))}
        return {name: {path: some[path] for path in some if path in paths} for name, some in found.items()}

    def _against_record(self, lines: Sequence[Line], shared: dict[str, Files], past: Past) -> Iterator[Finding]:
        whole = {(line.path, line.number): line for line in lines}

        def written_at(sentence: Line) -> str:
            with suppress(git.Unreadable, OSError):
                return times.stamp(past.written(whole[sentence.path, sentence.number])[1])
            return ""

        with self._context.store.read() as db:
            wing = self._context.own_wing(db)
            ran = "SELECT client, count(*) FROM sessions WHERE wing = ? GROUP BY client HAVING count(*) > 1"
            used = dict(map(tuple, db.execute(ran, [wing and wing.id])))
            yield from failing.find(db, wing.id, lines, past.top) if wing else ()
            said, in_force = (typed.typed(db, [wing.id]), rules.in_force(db, [wing.id])) if wing else ([], [])
        yield from repeated.find(lines, said, in_force, self._vectors, written_at, past.top)
        views = {name: [line for some in files.values() for line in some] for name, files in shared.items()}
        yield from uneven.find(views, used, past.top)
