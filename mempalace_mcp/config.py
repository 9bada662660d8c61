"""Reads and changes the palace's config.toml."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NoReturn

from mempalace_mcp import home
from mempalace_mcp.errors import ConfigError

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
CAPTURE_MODES = ("all", "extracted", "off")


@dataclass(frozen=True)
class Embedding:
    model: str = DEFAULT_MODEL
    file: str = ""
    pooling: str = field(default="mean", metadata={"choices": ("mean", "cls")})
    query_prefix: str = ""
    passage_prefix: str = ""
    endpoint: str = field(default="", metadata={"url": True})
    api_key_env: str = ""


@dataclass(frozen=True)
class Worker:
    enabled: bool = True
    idle_seconds: float = 300.0


@dataclass(frozen=True)
class Capture:
    mode: str = field(default="all", metadata={"choices": CAPTURE_MODES})
    actions: bool = True
    commits: int = 10_000
    projects: dict[str, str] = field(default_factory=dict, metadata={"choices": CAPTURE_MODES})


@dataclass(frozen=True)
class Briefing:
    enabled: bool = True
    on_failure: bool = True
    on_file: bool = False
    on_prompt: bool = False


@dataclass(frozen=True)
class Judge:
    enabled: bool = False
    endpoint: str = field(default="", metadata={"url": True})
    model: str = ""
    api_key_env: str = ""
    cooldown_seconds: float = 120.0
    pause_seconds: float = 5.0
    timeout_seconds: float = 120.0

    @property
    def delay(self) -> float | None:
        """Return how long after a save its review is due, or None if there is to be none."""
        return self.cooldown_seconds if self.enabled and self.endpoint else None


@dataclass(frozen=True)
class Index:
    url: str = field(default="", metadata={"url": True})
    tenant: str = ""
    database: str = ""
    api_key_env: str = ""


@dataclass(frozen=True)
class Staleness:
    enabled: bool = True


@dataclass(frozen=True)
class Metrics:
    probes: tuple[str, ...] = ("test probe", "concurrency probe", "path test", "recall test")
    keep_recalls: int = 20_000


@dataclass(frozen=True)
class Sync:
    url: str = ""
    exclude_wings: tuple[str, ...] = ()
    conversation: bool = True
    after_capture: bool = True
    debounce_seconds: float = 120.0


@dataclass(frozen=True)
class Backup:
    every_hours: float = 24.0
    keep: int = 2


@dataclass(frozen=True)
class Settings:
    embedding: Embedding = field(default_factory=Embedding)
    worker: Worker = field(default_factory=Worker)
    capture: Capture = field(default_factory=Capture)
    briefing: Briefing = field(default_factory=Briefing)
    judge: Judge = field(default_factory=Judge)
    index: Index = field(default_factory=Index)
    staleness: Staleness = field(default_factory=Staleness)
    metrics: Metrics = field(default_factory=Metrics)
    sync: Sync = field(default_factory=Sync)
    backup: Backup = field(default_factory=Backup)


class SettingsFile:
    """Returns the current settings when called, so a long-lived process sees an edit at its next call."""

    def __init__(self, folder: str) -> None:
        self.path = Path(folder, home.CONFIG)
        self._cached: tuple[object, Settings] = (None, Settings())

    def __call__(self) -> Settings:
        try:
            stat = os.stat(self.path)
            stamp = (stat.st_mtime_ns, stat.st_size, stat.st_ino)
            if stamp != self._cached[0]:
                self._cached = (stamp, parse(self._text(), self.path))
        except (FileNotFoundError, NotADirectoryError):
            self._cached = (None, Settings())
        except OSError as error:
            raise ConfigError(f"Cannot read {self.path}: {error.strerror}. Fix or remove it.") from error
        return self._cached[1]

    def update(self, section: str, values: dict[str, object]) -> None:
        """Change some settings and keep the rest of the file, comments included."""
        import tomlkit

        self()
        document = tomlkit.parse(self._text() if self.path.exists() else "")
        document.setdefault(section, tomlkit.table()).update(values)
        parse(document.as_string(), self.path)
        try:
            home.write_private(str(self.path.resolve()), document.as_string())
        except OSError as error:
            raise ConfigError(f"Cannot write {self.path}: {error.strerror}. Check its permissions.") from error

    def _text(self) -> str:
        return decoded(self.path.read_bytes())


def decoded(data: bytes) -> str:
    """Return the file's text. The hook reads it too, so the library is loaded only for a file in a code page."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        from mempalace_mcp.decoding import decode

        return decode(data)


def parse(text: str, path: Path) -> Settings:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        where = str(error).replace("(at end of document)", f"(at line {len(text.splitlines())})")
        raise ConfigError(f"{path} is not valid TOML: {where}. Fix that line.") from error

    def refuse(section: str, key: str, problem: str) -> NoReturn:
        raise ConfigError(f"{path}, line {_line_of(text, section, key)}: {problem}.")

    defaults = vars(Settings())
    sections: dict[str, Any] = {}
    for section, values in document.items():
        if section not in defaults or not isinstance(values, dict):
            refuse(section, "", f"{section!r} is not a section; {_suggest(section, defaults)}")
        known = {spec.name: spec for spec in fields(defaults[section])}
        for key, value in values.items():
            if key not in known:
                refuse(section, key, f"[{section}] has no setting {key!r}; {_suggest(key, known)}")
            if wanted := _wanted(value, getattr(defaults[section], key), dict(known[key].metadata)):
                refuse(section, key, f"{section}.{key} must be {wanted}")
        frozen = {key: tuple(value) if isinstance(value, list) else value for key, value in values.items()}
        sections[section] = type(defaults[section])(**frozen)
    return Settings(**sections)


def _wanted(value: object, default: object, rules: dict[str, Any]) -> str | None:
    """Return what the value should have been, or None if it is fine."""
    if isinstance(default, bool):
        return None if isinstance(value, bool) else "true or false"
    if isinstance(default, float):
        is_number = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e9
        return None if is_number else "a number, zero or more"
    if isinstance(default, int):
        return None if type(value) is int and 0 <= value < 10**9 else "a whole number, zero or more"
    if isinstance(default, tuple):
        is_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
        return None if is_list else 'a list of texts, such as ["one", "two"]'
    if isinstance(default, dict):
        if not isinstance(value, dict):
            return "a table"
        wrong = next(filter(None, (_wanted(item, "", rules) for item in value.values())), None)
        return wrong and f"a table whose values are {wrong}"
    if "choices" in rules and value not in rules["choices"]:
        return "one of " + ", ".join(f'"{choice}"' for choice in rules["choices"])
    if not isinstance(value, str):
        return "text in quotes"
    if rules.get("url") and value and not value.startswith(("http://", "https://")):
        return "a URL that starts with http:// or https://"
    return None


def _suggest(name: str, known: Iterable[str]) -> str:
    close = [other for other in difflib.get_close_matches(name, list(known), n=1) if other != name]
    return f"did you mean {close[0]!r}" if close else "use one of " + ", ".join(known)


def _line_of(text: str, section: str, key: str) -> int:
    """Find the first line that names the key after its section, since tomllib keeps no positions."""
    lines = text.splitlines()
    found = 0
    for name in filter(None, (section, key)):
        naming = re.compile(rf"[^#]*?(?<![\w-]){re.escape(name)}[\"']?\s*[=.\]]")
        found = next((n for n in range(found, len(lines)) if naming.match(lines[n])), found)
    return found + 1
