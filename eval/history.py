"""Loads a project's real history: its sessions in time order, its code, its labels, and a palace of it.

    python -m eval.history --data DATA --copies COPIES --work WORK [--only NAME...] [--embed]

That prints where each history's palace is, to look at.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import mempalace_mcp
from eval.common import git, json_lines
from mempalace_mcp import Palace
from mempalace_mcp.store import embeddings

# This history has its transcripts in DATA/history. Each of the others has pointers in DATA/histories/NAME.
PACKED = "entire-cli"
NO_WORKER = "[worker]\nenabled = false\n"
_PACKED_SOURCE = {"repo": "entireio/cli", "head": "f446dcfc"}
_FOLDER = re.compile(r'"(?:cwd|directory)": ?"(/[^"]+)"')
_SESSION = re.compile(r'"sessionId": ?"([^"]+)"')
_TIME = re.compile(r'"timestamp": ?"(\d{4}-[\d-]+T[\d:.]+Z)"|"created": ?(\d{13})')
_PACKAGE = Path(mempalace_mcp.__file__).parent


@dataclass(frozen=True)
class Inputs:
    data: Path
    # It holds a git copy of each repository, as OWNER+NAME/repo.
    copies: Path
    work: Path


@dataclass(frozen=True)
class Session:
    # As the labels name it.
    name: str
    # As its client names it. A session that was saved twice has two files with one id.
    id: str
    path: Path
    start: datetime
    end: datetime


@dataclass(frozen=True)
class History:
    name: str
    inputs: Inputs
    # A checkout in which every session seems to have run, and the commit at which the history ends.
    tree: Path
    head: str
    # In the order in which they began.
    sessions: list[Session]

    @property
    def folder(self) -> Path:
        return self.tree.parent

    @property
    def transcripts(self) -> Path:
        return self.folder / "sessions"

    @property
    def untuned(self) -> list[Session]:
        """Return the sessions to judge on. The even-numbered ones of the packed history are for tuning."""
        return [one for one in self.sessions if self.name != PACKED or int(one.name) % 2]

    def labels(self, kind: str) -> list[dict[str, Any]]:
        """Return the rows of `recall`, `rules`, `pitfalls` or `commits`, or none if it has no such labels."""
        path = _data_of(self.name, self.inputs.data) / f"{kind}.jsonl"
        return json_lines(path) if path.exists() else []

    def palace(self, embedded: bool = False) -> Palace:
        """Open a palace of every session, as today's code files them. It is kept, so change only a `scratch_copy`.

        It is mined again when the package has changed. Passages keep their vectors unless `vectors/` has changed.
        """
        model = f"palace-{_checksum(_PACKAGE / 'vectors')}"
        folder = self.folder / f"{model}-{_checksum(_PACKAGE)}"
        if not folder.exists():
            shutil.rmtree(unfinished := self.folder / "unfinished", ignore_errors=True)
            with open_palace(unfinished, self.tree) as palace:
                palace.mining.conversations(self.transcripts)
                for earlier in self.folder.glob(f"{model}-*"):
                    copy_vectors(earlier, palace)
            for earlier in self.folder.glob("palace-*"):
                shutil.rmtree(earlier)
            unfinished.rename(folder)
        palace = open_palace(folder, self.tree)
        if embedded:
            palace.wait_until_indexed()
        return palace

    @contextmanager
    def scratch_copy(self, embedded: bool = False) -> Iterator[Palace]:
        self.palace(embedded).close()
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            shutil.copytree(next(self.folder.glob("palace-*")), folder, dirs_exist_ok=True)
            with open_palace(Path(folder), self.tree) as palace:
                yield palace

    def check_out(self, commit: str, branch: str = "main") -> None:
        """Put the tree at that commit, with no other branch that could show the future."""
        for old in git(self.tree, "for-each-ref", "--format=%(refname)", "refs/heads").split():
            git(self.tree, "update-ref", "-d", old)
        git(self.tree, "symbolic-ref", "HEAD", f"refs/heads/{branch}")
        git(self.tree, "reset", "--quiet", "--no-refresh", commit)
        git(self.tree, "clean", "--quiet", "-fdx")
        # A copy of a repository may lack its largest files, for which git reports an error and goes on.
        subprocess.run(["git", "-C", self.tree, "checkout-index", "-afu"], capture_output=True)


def names(data: Path) -> list[str]:
    found = [PACKED] if (data / "history" / "sessions.tar.xz").exists() else []
    found += sorted(one.parent.name for one in data.glob("histories/*/sessions.json"))
    if not found:
        raise SystemExit(f"{data} has no history/sessions.tar.xz or histories/NAME/sessions.json. See eval/README.md.")
    return found


def load(name: str, inputs: Inputs) -> History:
    """Unpack the history into the work folder, unless it is there, and put its tree at the last commit."""
    if name not in (known := names(inputs.data)):
        raise SystemExit(f"{inputs.data} has no history named {name}. It has {', '.join(known)}.")
    data = _data_of(name, inputs.data)
    source = _PACKED_SOURCE if name == PACKED else json.loads((data / "sessions.json").read_bytes())
    copy = (inputs.copies / source["repo"].replace("/", "+") / "repo").resolve()
    if not copy.is_dir():
        clone = f"git clone --mirror https://github.com/{source['repo']} {copy}"
        raise SystemExit(f"The history {name} needs a copy of its repository. Run: {clone}")
    head, folder = git(copy, "rev-parse", "--verify", f"{source['head']}^{{commit}}"), inputs.work.resolve() / name
    tree, index = folder / source["repo"].partition("/")[2], folder / "sessions.json"
    if not index.exists():
        for unfinished in (tree, folder / "sessions"):
            shutil.rmtree(unfinished, ignore_errors=True)
        (folder / "sessions").mkdir(parents=True)
        git(folder, "clone", "--quiet", "--shared", "--no-checkout", "--no-tags", str(copy), tree.name)
        git(tree, "remote", "remove", "origin")
        become(tree, "")
        texts = _unpacked(data) if name == PACKED else _fetched(source, copy)
        index.write_text(json.dumps(_lay_out(texts, tree, name == PACKED)), encoding="utf-8")
    sessions = [
        Session(label, key, folder / "sessions" / f"{label}.jsonl", *(datetime.fromtimestamp(one, UTC) for one in span))
        for label, key, *span in json.loads(index.read_bytes())
    ]
    history = History(name, inputs, tree, head, sorted(sessions, key=lambda one: one.start))
    history.check_out(head)
    return history


def become(tree: Path, address: str) -> None:
    """Set whose checkout it is. With no address, no commit is passed over as someone else's."""
    git(tree, "config", "user.name", address)
    git(tree, "config", "user.email", address)


def open_palace(folder: Path, tree: Path, settings: str = NO_WORKER) -> Palace:
    """Open a palace that by default has no worker, so that nothing is embedded until it is asked for."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "config.toml").write_text(settings, encoding="utf-8")
    return Palace(folder, project=tree)


def copy_vectors(source: Path, palace: Palace) -> None:
    """Give each waiting passage the vectors that the same text has in the palace at `source`."""
    query = (
        "SELECT t.text, p.start, p.stop, v.vector, k.bits FROM passages p JOIN texts t USING (drawer)"
        " JOIN vectors v ON v.passage = p.id JOIN token_vectors k ON k.passage = p.id"
    )
    with closing(sqlite3.connect(source / "palace.db")) as old, palace.store.write() as db:
        known = {text[start:stop]: vectors for text, start, stop, *vectors in old.execute(query)}
        if known:
            embeddings.adopt(db, embeddings.model(old))
        for one in [*embeddings.waiting(db, True, -1), *embeddings.waiting(db, False, -1)]:
            if one.text in known:
                embeddings.save(db, one.passage, *known[one.text])


def _data_of(name: str, data: Path) -> Path:
    return data / "history" if name == PACKED else data / "histories" / name


def _unpacked(data: Path) -> dict[str, str]:
    with tarfile.open(data / "sessions.tar.xz") as archive:
        return {Path(one.name).stem: archive.extractfile(one).read().decode() for one in archive if one.isfile()}


def _fetched(source: dict[str, Any], copy: Path) -> dict[str, str]:
    return {
        one["id"]: git(copy, "show", f"{one.get('commit', source['commit'])}:{one['path']}") + "\n"
        for one in source["sessions"]
    }


def _lay_out(texts: dict[str, str], tree: Path, is_numbered: bool) -> list[tuple[str, str, float, float]]:
    """Write each transcript with `tree` in place of its own folder, and return its name, id, start and end."""
    folders = {name: found[1] for name, text in texts.items() if (found := _FOLDER.search(text))}
    usual, rows = max(counts := Counter(folders.values()), key=counts.__getitem__, default=""), []
    for name, text in texts.items():
        own = folders.get(name, usual)
        if own := usual if own.startswith(usual + "/") else own:
            text = re.sub(re.escape(own) + r"(?![\w.-])", tree.as_posix(), text)
        moments = [
            datetime.fromisoformat(iso).timestamp() if iso else int(ms) / 1000 for iso, ms in _TIME.findall(text)
        ]
        if moments:
            (path := tree.parent / "sessions" / f"{name}.jsonl").write_text(text, encoding="utf-8")
            os.utime(path, (max(moments),) * 2)
            key = [name, *_SESSION.findall(text)][-1] if is_numbered else name
            rows.append((name, key, min(moments), max(moments)))
    return rows


def _checksum(folder: Path) -> str:
    files = sorted(one for one in folder.rglob("*") if one.is_file() and one.suffix != ".pyc")
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, files))).hexdigest()[:8]


def arguments(description: str | None) -> argparse.ArgumentParser:
    """Make a parser of the arguments that `inputs` and `chosen` read."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of labels and transcripts")
    parser.add_argument("--copies", type=Path, required=True, help="the folder of git copies, each OWNER+NAME/repo")
    parser.add_argument("--work", type=Path, required=True, help="where unpacked histories and their palaces are kept")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME")
    return parser


def inputs(given: argparse.Namespace) -> Inputs:
    return Inputs(given.data.resolve(), given.copies.resolve(), given.work.resolve())


def chosen(given: argparse.Namespace) -> list[History]:
    return [load(name, inputs(given)) for name in given.only or names(given.data)]


if __name__ == "__main__":
    command = arguments(__doc__)
    command.add_argument("--embed", action="store_true")
    for loaded in chosen(options := command.parse_args()):
        with loaded.palace(options.embed) as mined:
            print(f"{loaded.name}: {len(loaded.sessions)} sessions of {loaded.tree} are in {mined.path}")
