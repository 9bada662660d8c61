"""Tells when each line of an instruction file was written, and what the repository held then."""

import os
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path

from mempalace_mcp.git.history import Repository
from mempalace_mcp.git.trees import Commit, WorkingTree
from mempalace_mcp.rules.instruction_files import Line

_WAIT, _MOST_SEARCHES = 60.0, 100
_EVER = datetime.fromtimestamp(0, UTC)


class Past:
    """Reads one repository. Its methods raise Unreadable."""

    def __init__(self, top: Path) -> None:
        self.top, self.now, self.repository = top, WorkingTree(str(top)), Repository(str(top), _WAIT)
        self._origins = cache(self.repository.origins)
        self._commit = cache(lambda sha: Commit(str(top), sha))
        self._searches = 0
        self._before = cache(self.now.commit_before)

    @cached_property
    def deleted(self) -> dict[str, str]:
        return self.repository.deleted()

    def first_said(self, line: Line, word: str) -> Commit | None:
        """Return the commit that put a word into a line's file. The line may have been reworded since."""
        path, self._searches = self._path(line), self._searches + 1
        found = self.repository.of_file(path, _EVER, 1, word) if path and self._searches <= _MOST_SEARCHES else []
        return self._commit(found[0].sha) if found else self.written(line)[0]

    def _path(self, line: Line) -> str | None:
        is_ours = line.path.is_relative_to(self.top) and self.repository.head()
        return line.path.relative_to(self.top).as_posix() if is_ours else None

    def written(self, line: Line) -> tuple[Commit | None, datetime]:
        """Return the commit that wrote a line, and when. For any other line, its file's last change tells."""
        if (path := self._path(line)) and (origin := self._origins(path).get(line.text.strip())):
            return self._commit(origin[0]), origin[1]
        changed = os.path.getmtime(line.path)
        return self._before(changed), datetime.fromtimestamp(changed, UTC)
