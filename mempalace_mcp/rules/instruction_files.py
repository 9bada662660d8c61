"""Reads the instruction files and the memories that each client has in a project.

It runs at the start of every session, so it starts no program, reads a bounded amount, and skips what it cannot read.
"""

import json
import os
import re
import stat
import tomllib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from mempalace_mcp import clients, decoding
from mempalace_mcp.projects import Project, real_path
from mempalace_mcp.text import jsonc, words

MOST_BYTES = 1_000_000
_MOST_BYTES_IN_ALL, _MOST_FILES, _MOST_FOLDERS, _MOST_HOPS = 2_000_000, 300, 300, 4
CODEX_BYTES, _MEMORY_BYTES, _MEMORY_LINES = 32 * 1024, 25_000, 200

_FENCE = re.compile(r"[\s>]*+(?:(?:[-*+]|\d+\.)\s++)?(`{3,}+(?!.*`)|~{3,}+)(.*)")
FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |[^\s\\#])++)")
_ITEM = re.compile(r"^\s*+(?:[-*+]\s|\d++[.)]\s|#++\s|\|)")
_SENTENCE = re.compile(r"\S.*?(?:[.!?][*_]{0,2}(?=\s)|[\u3002\uff01\uff1f]|$)")
CODE_SPAN = re.compile(r"(?<!`)(`{1,2})([^`]++)\1")


@dataclass(frozen=True)
class Line:
    # The file that really holds it, past any link.
    path: Path
    number: int
    text: str
    # The language of the fenced code that it stands in, which may be empty. None in prose.
    fence: str | None = None
    # Whether the client has it from the start of each session, and not only once a file or a topic calls for it.
    at_start: bool = True
    # Whether the client wrote it, and not a person.
    is_memory: bool = False

    def place(self, top: Path | str) -> str:
        """Return its file and number, such as `CLAUDE.md:41`."""
        return f"{shown(self.path, top)}:{self.number}"


def _always(_: str) -> bool:
    return True


def _never(_: str) -> bool:
    return False


@dataclass(frozen=True)
class _Source:
    path: Path
    # Whether it is loaded at the start, given its front matter.
    at_start: Callable[[str], object] = _always
    follows_imports: bool = False
    is_memory: bool = False
    # How much of it the client loads.
    bytes: int = MOST_BYTES
    lines: int = MOST_BYTES


def read(client: str | None, project: Project, cwd: str | None = None) -> list[Line]:
    """Return the lines that a client has when it is started in `cwd`, or at the project's top, without comments."""
    return [line for lines in by_file(client, project, cwd).values() for line in lines]


def by_file(
    client: str | None, project: Project, cwd: str | None = None, from_top: bool = True
) -> dict[Path, list[Line]]:
    """Return the same lines by their file. Without `from_top`, only the files of `cwd` are read."""
    found: dict[Path, list[Line]] = {}
    if client is None or client not in _SOURCES or not project.folder:
        return found
    top, room = top_of(project), _MOST_BYTES_IN_ALL
    here = real_path(cwd) if cwd else top
    folders = [one for one in (*reversed(here.parents), here) if one.is_relative_to(top)] or [top]
    waiting: list[tuple[_Source, int]] = []
    with suppress(OSError, ValueError, NotImplementedError):
        waiting.extend((source, 0) for source in _SOURCES[client](folders, Path(project.folder)))
    waiting = [one for one in waiting if from_top or one[0].path.is_relative_to(here)]
    # Claude Code asks before it imports from outside the session's folder. The others keep to the repository.
    reach = here if client == clients.CLAUDE_CODE.name and from_top and here.is_relative_to(top) else top
    for source, hops in islice(waiting, _MOST_FILES * 10):
        path = real_path(str(source.path))
        if path in found or len(found) >= _MOST_FILES or room <= 0 or (data := _bytes(path)) is None:
            continue
        room -= len(data)
        found[path] = lines = _lines(path, data, source)
        if source.follows_imports and hops < _MOST_HOPS:
            for line in lines:
                for named in imports(line):
                    target = real_path(os.path.join(path.parent, os.path.expanduser(named)))
                    if target.is_relative_to(reach) or not path.is_relative_to(top):
                        waiting.append((_Source(target, _always if line.at_start else _never, True), hops + 1))
    return found


def sentences(lines: Iterable[Line]) -> Iterator[Line]:
    """Undo the wrapping of prose, and yield each sentence with the number of the line on which it starts."""
    items: list[list[Line]] = []
    for line in lines:
        last = items[-1][-1] if items else None
        follows = last and (last.path, last.number + 1, last.at_start) == (line.path, line.number, line.at_start)
        if last and follows and last.fence is line.fence is None and last.text[0] != "#" and not _ITEM.match(line.text):
            items[-1].append(line)
        else:
            items.append([line])
    for item in items:
        texts = [_ITEM.sub("", line.text).strip() for line in item]
        ends = list(accumulate(len(text) + 1 for text in texts))
        for found in _SENTENCE.finditer(" ".join(texts)):
            yield replace(item[bisect_right(ends, found.start())], text=found[0])


def holds(lines: Iterable[Line]) -> Callable[[str], Line | None]:
    """Return a function that finds where a session starts with a text word for word, whatever its markup or wrapping.

    Only whole sentences count, since "Never push to main" does not hold "Push to main".
    """
    known = {tuple(words.words(one.text)): one for one in sentences(line for line in lines if line.at_start)}

    def find(text: str) -> Line | None:
        wanted = (tuple(words.words(one)) for one in _SENTENCE.findall(" ".join(text.split())))
        found = [known.get(one) for one in wanted if one]
        return found[0] if found and all(found) else None

    return find


def imports(line: Line) -> list[str]:
    prose = CODE_SPAN.sub("`", line.text) if line.fence is None and "@" in line.text else ""
    return [named.replace("\\ ", " ") for named in _IMPORT.findall(prose)]


def fence_after(line: str, fence: tuple[str, str] | None) -> tuple[str, str] | None:
    """Return the opening marks and the language of the fenced code that is open after this line."""
    if not (mark := _FENCE.match(line)):
        return fence
    if fence is None:
        return mark[1], mark[2].strip().lower()
    return None if mark[1].startswith(fence[0]) and not mark[2].strip() else fence


def top_of(project: Project) -> Path:
    return real_path(project.tree or project.folder)


def shown(path: Path, top: Path | str) -> str:
    for base, prefix in ((Path(top), ""), (real_path(os.path.expanduser("~")), "~/")):
        if path.is_relative_to(base):
            return prefix + path.relative_to(base).as_posix()
    return str(path)


def _bytes(path: Path) -> bytes | None:
    with suppress(OSError, ValueError):
        # Opening a pipe or a device could wait for ever.
        if stat.S_ISREG(path.stat().st_mode):
            with path.open("rb") as file:
                return file.read(MOST_BYTES)
    return None


def _lines(path: Path, data: bytes, source: _Source) -> list[Line]:
    text = decoding.plain_text(data) if data else ""
    front = FRONT_MATTER.match(text)
    skipped = front[0].count("\n") if front else 0
    # The clients read UTF-8, so they get nothing out of a file in UTF-16.
    is_loaded = bool(source.at_start(front[1] if front else "")) and b"\0" not in data[:4]
    lines, used, fence, in_comment = [], 0, None, False
    for number, line in enumerate(text.split("\n"), 1):
        used += len(line.encode(errors="replace")) + 1
        if number <= skipped:
            continue
        if in_comment or (fence is None and line.lstrip().startswith("<!--")):
            _, end, line = line.partition("-->")
            in_comment = not end
        elif (following := fence_after(line, fence)) != fence:
            fence = following
            continue
        if line.strip():
            at_start = is_loaded and used <= source.bytes + 1 and number <= source.lines
            lines.append(Line(path, number, line.rstrip(), fence and fence[1], at_start, source.is_memory))
    return lines


def _below(folder: Path, pattern: str) -> list[Path]:
    walked = islice(os.walk(folder, followlinks=True), _MOST_FOLDERS)
    return sorted(islice((Path(at, n) for at, _, names in walked for n in names if fnmatch(n, pattern)), _MOST_FILES))


def _first(folder: Path, *names: str) -> list[Path]:
    return [folder / name for name in names if os.path.isfile(folder / name)][:1]


def _setting(path: Path, *keys: str) -> Any:
    """Return a value from a client's settings, or None if they lack it or cannot be read."""
    with suppress(ValueError, RecursionError):
        text = (_bytes(path) or b"").decode("utf-8-sig")
        text = json.dumps(tomllib.loads(text), default=str) if path.suffix == ".toml" else text
        return jsonc.Document(text, trailing_commas=True).get(keys)
    return None


def _names(value: object) -> list[str]:
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str) and one]


def _memories(folder: Path, index: str) -> Iterator[_Source]:
    yield _Source(folder / index, is_memory=True, bytes=_MEMORY_BYTES, lines=_MEMORY_LINES)
    yield from (_Source(path, _never, is_memory=True) for path in _below(folder, "*.md"))


def _rule_folders(folders: list[Path], follows_imports: bool) -> Iterator[_Source]:
    for path in (path for folder in folders for path in _below(folder / "rules", "*.md")):
        yield _Source(path, lambda front: not re.search(r"(?m)^paths:", front), follows_imports)


def _claude_code(folders: list[Path], main: Path) -> Iterator[_Source]:
    # In a worktree inside the main working tree, it passes over the files of that tree.
    skipped = {one for one in folders[0].parents if one.is_relative_to(main)}
    own, folders = Path(clients.CLAUDE_CODE.folder()), [*reversed(folders[0].parents), *folders]
    names: tuple[str, ...] = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
    if not any(os.path.isfile(one / name) and one / name != own / "CLAUDE.md" for one in folders for name in names):
        names = ("AGENTS.md", ".claude/AGENTS.md")
    folders = [one for one in folders if one not in skipped]
    files = (one / name for one in folders for name in names)
    yield from (_Source(path, follows_imports=True) for path in (*files, own / "CLAUDE.md"))
    yield from _rule_folders([*(one / ".claude" for one in folders), own], follows_imports=True)
    yield from _memories(own / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(main)) / "memory", "MEMORY.md")


def _codex(folders: list[Path], main: Path) -> Iterator[_Source]:
    own, names = Path(clients.CODEX.folder()), ("AGENTS.override.md", "AGENTS.md")
    others = _names(_setting(own / "config.toml", "project_doc_fallback_filenames"))
    chosen = _setting(own / "config.toml", "project_doc_max_bytes")
    room = chosen if isinstance(chosen, int) else CODEX_BYTES
    for path in (path for one in folders for path in _first(one, *names, *others)):
        yield _Source(path, bytes=room)
        room -= path.stat().st_size
    yield from map(_Source, _first(own, *names))
    if _setting(own / "config.toml", "features", "memories"):
        for name in ("memories", "memories_v2"):
            yield _Source(own / name / "memory_summary.md", is_memory=True, bytes=_MEMORY_BYTES)


def _gemini(folders: list[Path], main: Path) -> Iterator[_Source]:
    own = Path(clients.GEMINI.folder())
    chosen = (_setting(one / "settings.json", "context", "fileName") for one in (folders[-1] / ".gemini", own))
    names = next(filter(None, map(_names, chosen)), ["GEMINI.md"])
    yield from (_Source(one / name, follows_imports=True) for one in (*folders, own) for name in names)
    for name in _names(_setting(own / "projects.json", "projects", str(folders[-1]))):
        yield from _memories(own / "tmp" / name / "memory", "MEMORY.md")


def _copilot(folders: list[Path], main: Path) -> Iterator[_Source]:
    own = Path(clients.COPILOT.folder())
    names = ("AGENTS.md", "CLAUDE.md", ".github/copilot-instructions.md")
    yield from (_Source(one / name, follows_imports=True) for one in folders for name in names)
    yield from (_Source(one / "GEMINI.md") for one in folders)
    yield _Source(own / "copilot-instructions.md")
    yield from _rule_folders([one / ".claude" for one in folders], follows_imports=False)
    for folder in (*(one / ".github" for one in folders), own):
        for path in _below(folder / "instructions", "*.instructions.md"):
            yield _Source(path, lambda front: not re.search(r"(?m)^applyTo:(?!\s*['\"]?\*\*(/\*)?['\"]?\s*$)", front))


def _opencode(folders: list[Path], main: Path) -> Iterator[_Source]:
    own, top = Path(clients.OPENCODE.folder()), folders[0]
    kinds = (
        [path for one in folders for path in _first(one, name)] for name in ("AGENTS.md", "CLAUDE.md", "CONTEXT.md")
    )
    found = [*next(filter(None, kinds), []), *_first(own, "AGENTS.md", os.path.expanduser("~/.claude/CLAUDE.md"))]
    yield from (_Source(path) for path in found if path.name == "AGENTS.md")
    for settings in (
        one / name for one in (top, top / ".opencode", own) for name in ("opencode.json", "opencode.jsonc")
    ):
        # A pattern with `**` could walk the whole tree.
        for named in _names(_setting(settings, "instructions")):
            if "**" not in named and not os.path.isabs(named):
                yield from map(_Source, islice(top.glob(named), _MOST_FILES))
    # Only version 1 falls back on the other names, so a session cannot be taken to have those files.
    yield from (_Source(path, _never) for path in found if path.name != "AGENTS.md")


def _cursor(folders: list[Path], main: Path) -> Iterator[_Source]:
    yield from (_Source(folders[0] / name) for name in ("AGENTS.md", "CLAUDE.md", ".cursorrules"))
    for path in _below(folders[0] / ".cursor/rules", "*.mdc"):
        yield _Source(path, lambda front: re.search(r"(?m)^alwaysApply:\s*true", front))


# Each is given the folders from the project's top down to the session's, and the folder of the main working tree.
_SOURCES: dict[str, Callable[[list[Path], Path], Iterator[_Source]]] = {
    clients.CLAUDE_CODE.name: _claude_code,
    clients.CODEX.name: _codex,
    clients.GEMINI.name: _gemini,
    clients.COPILOT.name: _copilot,
    clients.OPENCODE.name: _opencode,
    clients.CURSOR.name: _cursor,
}
READERS = tuple(_SOURCES)
# What a project keeps for each client, the usual file first.
OWN = {
    clients.CODEX.name: ("AGENTS.md", "AGENTS.override.md"),
    clients.OPENCODE.name: ("AGENTS.md",),
    clients.CLAUDE_CODE.name: ("CLAUDE.md", ".claude/CLAUDE.md"),
    clients.GEMINI.name: ("GEMINI.md",),
    clients.COPILOT.name: (".github/copilot-instructions.md",),
    clients.CURSOR.name: (".cursorrules", ".cursor/rules"),
}
