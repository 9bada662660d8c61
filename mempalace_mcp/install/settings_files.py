"""Read and write an agent's settings files. All are read and edited in memory before any is written."""

import codecs
import json
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from mempalace_mcp import decoding, home
from mempalace_mcp.errors import ConfigError
from mempalace_mcp.text import jsonc


@dataclass(frozen=True)
class Edit:
    """Holds a file's new text; None removes the file."""

    path: Path
    text: str | None
    what: str


def read(path: Path) -> str:
    try:
        return decoding.decode(path.read_bytes())
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error


def read_json(path: Path, trailing_commas: bool = False) -> jsonc.Document:
    try:
        return jsonc.Document(read(path), trailing_commas)
    except json.JSONDecodeError as error:
        raise unusable(path, f"line {error.lineno} is not valid JSON ({error.msg})") from error


def read_toml(path: Path) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(read(path))
    except TOMLKitError as error:
        raise unusable(path, f"it is not valid TOML ({error})") from error


def unusable(path: Path, why: str) -> ConfigError:
    return ConfigError(f"{path} was left as it is, because {why}. Fix that, and run this again.")


def changes(edit: Edit) -> bool:
    if edit.text is None:
        return edit.path.exists()
    old = read(edit.path)
    return edit.text != old and (bool(old.strip()) or edit.text.strip() not in ("", "{}"))


def apply(edit: Edit) -> Path | None:
    """Write the edit. Return the backup, if there was a file to back up."""
    target, backup = Path(os.path.realpath(edit.path)), None  # Dotfiles are often links: write through them.
    try:
        if edit.text is None:
            edit.path.unlink()
            return None
        text = edit.text
        if target.exists():
            backup = _back_up(edit.path)
            text = "\ufeff" + text if target.read_bytes().startswith(codecs.BOM_UTF8) else text
        target.parent.mkdir(parents=True, exist_ok=True)
        home.write_private(str(target), text)
        if backup:
            shutil.copymode(backup, target)
    except OSError as error:
        raise ConfigError(f"Cannot write {edit.path}: {error.strerror}. Check its permissions.") from error
    return backup


def _back_up(path: Path) -> Path:
    stem = f"{path}.mempalace-backup-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (Path(stem + (f"-{n}" if n else "")) for n in range(1000))
    return Path(shutil.copy2(path, next(name for name in names if not name.exists())))
