"""Finds the people and projects that a repository declares. Nothing is guessed from its code or prose."""

import configparser
import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mempalace_mcp import git
from mempalace_mcp.readers.files import filters
from mempalace_mcp.readers.turns import Record, as_dict, as_text
from mempalace_mcp.text import validate

_MOST = 25
_LONGEST = 400
_COMMITS = 5000
_NOT_A_PERSON = re.compile(
    r".*(?:\[bot\]|[ _-]bot)|dependabot.*|renovate.*|github[ -]actions?|github|semantic-release.*|copilot"
    r"|claude(?: code| (?:opus|sonnet|haiku).*)?|cursor agent|codex|root|admin|unknown|user|your name|author|\W*",
    re.IGNORECASE,
)
NOT_OURS = frozenset({"test", "tests", "testdata", "fixtures", "__fixtures__", "examples", "templates", "third_party"})
_ADDRESS = re.compile(r"<[^>]*>|\([^)]*\)|\S+@\S+")


class Declared(NamedTuple):
    people: list[str]
    projects: list[str]


def find(root: Path, files: Iterable[Path]) -> Declared:
    people, names = list(_git_authors(root)), []
    for path in sorted((path for path in files if path.name in _READERS), key=lambda path: len(path.parts)):
        if NOT_OURS.isdisjoint(path.relative_to(root).parts):
            manifest = _read(path)
            names.append(as_text(manifest.get("name")))
            for key in ("author", "authors", "maintainers", "contributors"):
                listed = manifest.get(key)
                for one in listed if isinstance(listed, list) else [listed]:
                    people.append(_ADDRESS.sub("", (as_text(one) or as_text(as_dict(one).get("name")))[:_LONGEST]))
    return Declared(
        _distinct(name for name in people if not _NOT_A_PERSON.fullmatch(name.strip())),
        _distinct(name for name in names if name.strip() and not re.search(r"[{}$<>]", name)),
    )


def names_at(top: Path) -> list[str]:
    """Return the names that the manifests in this very folder give it."""
    return [name for file in _READERS if (name := as_text(_read(top / file).get("name")))]


def _read(path: Path) -> Record:
    try:
        return _READERS[path.name](filters.text_of(path, even_generated=True)) if path.is_file() else {}
    except (OSError, ValueError, RecursionError, configparser.Error, filters.Skipped):
        return {}


def _git_authors(root: Path) -> Iterator[str]:
    """Yield the authors, busiest first. One who commits under several names goes by the fullest."""
    within = [] if (root / ".git").exists() else ["--", "."]
    options = (f"-{_COMMITS}", "--no-show-signature", "--encoding=UTF-8", "--format=%aE %aN")
    log = git.ask(root, "log", *options, *within, wait=20) or ""
    commits: Counter[str] = Counter()
    names: dict[str, Counter[str]] = {}
    for line in log.split("\n"):
        address, _, name = line.partition(" ")
        commits[address.lower()] += 1
        names.setdefault(address.lower(), Counter())[name] += 1
    for address, _ in commits.most_common():
        used = [name for name, _ in names[address].most_common()]
        yield from [name for name in used if " " in name] or used[:1]


def _distinct(names: Iterable[str]) -> list[str]:
    spelled: dict[str, str] = {}
    for name in map(validate.as_name, names):
        spelled.setdefault(validate.folded(name), name)
    return list(spelled.values())[:_MOST]


def _toml(text: str) -> Record:
    whole = tomllib.loads(text)
    return as_dict(whole.get("project") or whole.get("package") or as_dict(whole.get("tool")).get("poetry"))


def _setup_cfg(text: str) -> Record:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return dict(parser["metadata"]) if "metadata" in parser else {}


def _matching(**patterns: str) -> Callable[[str], Record]:
    def read(text: str) -> Record:
        found = {key: re.search(pattern, text, re.MULTILINE) for key, pattern in patterns.items()}
        return {key: match[1] for key, match in found.items() if match}

    return read


def _json(text: str) -> Record:
    return as_dict(json.loads(text))


_READERS: dict[str, Callable[[str], Record]] = {
    "package.json": _json,
    "composer.json": _json,
    "deno.json": _json,
    "pyproject.toml": _toml,
    "Cargo.toml": _toml,
    "setup.cfg": _setup_cfg,
    "setup.py": _matching(name=r"\bname ?= ?[\"']([\w.-]+)[\"']", author=r"\bauthor ?= ?[\"']([^\"'\n]+)[\"']"),
    "go.mod": _matching(name=r"^module\s+(?:\S*?/)?([^/\s]+?)(?:/v\d+)?\s*$"),
    "pubspec.yaml": _matching(name=r"^name:\s*(\w+)"),
    "pom.xml": _matching(name=r"\A(?s:.*</parent>)?+(?s:.*?)<artifactId>([\w.-]+)</artifactId>"),
}
