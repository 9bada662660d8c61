"""Finds the paths, tasks and names in an instruction file that the repository no longer has.

Any word could be an example or belong to another project, so git's history must show that the thing was here. Only a
link, a command's script or task, and a file's full path are reported without that.
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from mempalace_mcp.git.trees import Commit, Tree, is_inside
from mempalace_mcp.instructions.past import Past
from mempalace_mcp.instructions.reading import Command
from mempalace_mcp.instructions.results import MISSING, Finding
from mempalace_mcp.rules.instruction_files import CODE_SPAN, Line, imports, shown
from mempalace_mcp.staleness import mentions

_LINK = re.compile(r"\]\(([^\s()#?:]++)(?:#[^\s()]*+)?\)")
_MOST_EMPTYINGS = 10
_DOCUMENTS = (".md", ".mdx", ".mdc", ".rst")
_INTERPRETERS = ("sh", "bash", "zsh", "python", "python3", "node", "ruby", "pwsh")
# The files in which each runner's tasks are declared.
_MANIFESTS = dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",)) | {
    "deno": ("deno.json*", "package.json"),
    "composer": ("composer.json",),
    "make": ("*makefile*", "*.mk"),
    "just": ("*justfile", "*.just"),
    "task": ("taskfile*",),
    "mise": ("*mise*.toml", "config.toml"),
}
# These run nothing but declared tasks. `pnpm x` and `bun run x` may also run a program.
_ONLY_TASKS = re.compile(r"(?:npm|pnpm|mise) run |make |just ")


class Missing:
    """Checks lines against one repository. `own` are the files whose paths are known to count from its top."""

    def __init__(self, past: Past, own: set[Path]) -> None:
        self._past, self._own = past, own
        self._places = cache(lambda tree: _places(tree.files))
        self._declared = cache(_declared)

    def find(self, lines: Sequence[Line], commands: Sequence[Command]) -> Iterator[Finding]:
        said = [(line, one) for line in lines for one in mentions.find(line.text) if not one.is_quote]
        # In prose, a slash may mean "or".
        paths = [(line, one.text) for line, one in said if one.may_be_path]
        paths = [
            (n, text) for n, text in paths if n.fence is not None or _is_code(n, text) or re.search(r"\.|/$", text)
        ]
        yield from self._paths(lines, paths, commands)
        yield from self._tasks(commands)
        named = [(line, one) for line, one in said if one.firmness and one.parts and len(one.parts[-1]) > 3]
        # A plain word may have stood in the code by chance.
        named = [(line, one) for line, one in named if one.firmness == mentions.SURE or not one.parts[-1].islower()]
        yield from self._names([(line, one) for line, one in named if _is_code(line, one.text)])

    def _paths(
        self, lines: Sequence[Line], named: list[tuple[Line, str]], commands: Sequence[Command]
    ) -> Iterator[Finding]:
        now, deleted = self._places(self._past.now), dict[str, str]()
        scripts = {(one.line, script) for one in commands for script in _scripts(one)}
        absent = {(line, text): path for line in lines for text, path in self._links(line)}
        for line, text in named:
            path = posixpath.normpath(text.removeprefix("@"))
            if (line, text) in absent or not is_inside(path) or path in now or self._is_on_disk(line, path):
                continue
            deleted = deleted or _places(self._past.deleted)
            # A bare name may be anybody's, unless it was ours when the line was written.
            if path in deleted and ("/" in path or ((then := self._then(line)) and path in self._places(then))):
                absent[line, text] = deleted[path]
            elif line.path in self._own and ((line, text) in scripts or self._is_full_path(line, text)):
                absent[line, text] = path
        for (line, text), path in absent.items():
            if not (self._past.repository.ignores(path) or self._comes_and_goes(path)):
                yield self._gone(line, text, path)

    def _links(self, line: Line) -> Iterator[tuple[str, str]]:
        """Yield the links and imports that lead nowhere, each with its path from the top."""
        linked = _LINK.findall(CODE_SPAN.sub("", line.text)) if line.fence is None else []
        imported = (one for one in imports(line) if one.endswith(".md"))
        for text in (*linked, *imported) if line.path in self._own else ():
            path = posixpath.normpath(posixpath.join(shown(line.path, self._past.top), "..", unquote(text)))
            if is_inside(path) and re.fullmatch(r"[\w./% -]+", text) and re.search(r"\w[./]", text):
                yield from [] if self._is_on_disk(line, unquote(text)) else [(text, path)]

    def _is_on_disk(self, line: Line, path: str) -> bool:
        # Only caches may be left of a folder that git no longer has.
        found = (folder / path for folder in (self._past.top, line.path.parent))
        return any(os.path.lexists(one) and not _is_emptied(one) for one in found)

    def _is_full_path(self, line: Line, text: str) -> bool:
        """Say whether it names a file in a folder that has others of its kind, and that no code makes or reads."""
        folder, name = posixpath.split(posixpath.normpath(text))
        if not (folder and f"`{text}`" in line.text and line.fence is None and (kind := posixpath.splitext(name)[1])):
            return False
        has_kin = any(posixpath.dirname(one) == folder and one.endswith(kind) for one in self._past.now.files)
        return has_kin and not _in_code(self._past.now, [name])

    def _comes_and_goes(self, folder: str) -> bool:
        """Say whether a folder was emptied before, and so is one that is made when it is needed."""
        emptying = dict.fromkeys(sha for path, sha in self._past.deleted.items() if path.startswith(f"{folder}/"))
        trees = (Commit(str(self._past.top), sha) for sha in list(emptying)[1:_MOST_EMPTYINGS])
        return any(not any(path.startswith(f"{folder}/") for path in tree.files) for tree in trees)

    def _gone(self, line: Line, text: str, path: str) -> Finding:
        deleted = self._past.deleted
        last = next((one for one in deleted if one == path or one.startswith(f"{path}/")), None)
        if last is None:
            return self._finding(line, text, f"`{text}` does not exist.")
        moved = self._past.repository.renamed(deleted[last]).get(last, "")
        moved = moved.removesuffix(last[len(path) :]) if moved.endswith(last[len(path) :]) else ""
        if moved in self._places(self._past.now):
            return self._finding(line, text, f"`{text}` was moved to `{moved}` in {deleted[last][:8]}.", moved)
        return self._finding(line, text, f"`{text}` no longer exists. It went in {deleted[last][:8]}.")

    def _tasks(self, commands: Sequence[Command]) -> Iterator[Finding]:
        for one in commands:
            run, now = one.act.run, self._past.now
            for task in run.tasks[:1] if run.program in _MANIFESTS else ():
                declared = self._declared(now, run.program)
                if not re.fullmatch(r"\w[\w:-]*", task) or _has_task(declared, task) or self._is_file(task):
                    continue
                then, name = self._then(one.line), " ".join(one.act.words)
                is_sure = _ONLY_TASKS.match(name) and one.line.path in self._own and one.line.fence != ""
                # A Makefile may work its targets out, or take them from a file that we have not read.
                is_open = re.search(r"(?m)^(?:-?include |import |mod |[^\s#]*[%$][^\n=]*:)", declared)
                if then and _has_task(self._declared(then, run.program), task):
                    yield self._finding(one.line, task, f"`{name}` names the task `{task}`, which no longer exists.")
                elif is_sure and declared and not is_open and task not in declared:
                    yield self._finding(one.line, task, f"`{name}` names the task `{task}`, which does not exist.")

    def _is_file(self, task: str) -> bool:
        """Say whether it may be a task that is a script of its own, as mise has them."""
        return any(re.search(rf"tasks/{task.replace(':', '/')}\b", one) for one in self._past.now.files)

    def _names(self, named: list[tuple[Line, mentions.Mention]]) -> Iterator[Finding]:
        named = [(line, one) for line, one in named if posixpath.normpath(one.text) not in self._places(self._past.now)]
        present = _in_code(self._past.now, [one.parts[-1] for _, one in named])
        by_commit = defaultdict(list)
        for line, one in named:
            if one.parts[-1] not in present and (then := self._past.first_said(line, one.text)):
                by_commit[then].append((line, one))
        for then, some in by_commit.items():
            earlier = _in_code(then, [one.parts[-1] for _, one in some])
            for line, one in (pair for pair in some if pair[1].parts[-1] in earlier):
                message = f"`{one.text}` is no longer in the code. At {then.id[:8]} it was in {earlier[one.parts[-1]]}."
                yield self._finding(line, one.text, message)

    def _then(self, line: Line) -> Commit | None:
        return self._past.written(line)[0]

    def _finding(self, line: Line, subject: str, message: str, fix: str | None = None) -> Finding:
        return Finding(MISSING, shown(line.path, self._past.top), line.number, subject, message, fix)


def _places(files: Iterable[str]) -> dict[str, str]:
    """Map each way to name a file or a folder from some folder above it to its whole path."""
    found: dict[str, str] = {}
    for path in files:
        while path and found.get(path) != path:
            found[path], parts = path, path.split("/")
            for start in range(1, len(parts)):
                found.setdefault("/".join(parts[start:]), path)
            path = posixpath.dirname(path)
    return found


def _is_emptied(path: Path) -> bool:
    return os.path.isdir(path) and set(os.listdir(path)) <= {"__pycache__", ".DS_Store"}


def _is_code(line: Line, text: str) -> bool:
    return line.fence is None and any(text in span[2] for span in CODE_SPAN.finditer(line.text))


def _scripts(one: Command) -> list[str]:
    run = one.act.run
    first = run.arguments[:1] if run.program in _INTERPRETERS else one.act.words[:1] if one.line.fence else []
    first = first or [word for word in one.act.words[:1] if word.startswith("./")]
    is_script = re.compile(r"(?!path/)[\w./-]+/[\w-]+\.(?:sh|py|[cm]?js|rb|ps1)").fullmatch
    return [word for word in first if is_script(word) and one.act.folder == "."]


def _in_code(tree: Tree, names: Sequence[str]) -> dict[str, str]:
    """Return the names that some file other than a document has, each with such a file."""
    wanted, found = set(names), dict[str, str]()
    for path, text in tree.lines_with(sorted(wanted)) if wanted else ():
        if not path.endswith(_DOCUMENTS):
            parts = (word for pattern in (r"\w+", r"[\w-]+", r"[\w.-]*\w") for word in re.findall(pattern, text))
            found |= dict.fromkeys(wanted.intersection(parts) - found.keys(), path)
    return found


def _declared(tree: Tree, runner: str) -> str:
    names = (one for one in tree.files if any(fnmatch(posixpath.basename(one).lower(), n) for n in _MANIFESTS[runner]))
    return "\n".join(tree.read(one) or "" for one in sorted(names) if not os.path.islink(os.path.join(tree.top, one)))


def _has_task(declared: str, task: str) -> bool:
    as_key, as_rule = rf"""["']{task}["']\s*[:=\]]|tasks\.{task}\]""", rf"^[ @]*(?:[\w.-]+ +)*{task}(?: [^\n:]*)?[:=]"
    return bool(re.search(f"{as_key}|{as_rule}", declared, re.MULTILINE))
