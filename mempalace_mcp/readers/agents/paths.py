"""Join the paths in a transcript, by the rules of the machine that wrote them."""

import ntpath
import posixpath
import re

_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|\\\\")


def moved(folder: str | None, target: str) -> str | None:
    """Return the folder that `cd target` leads to, or None if only the shell can know."""
    if target.startswith(("~", "-")) or "$" in target or "`" in target or len(folder or "") + len(target) > 4096:
        return None
    return path if is_absolute(path := absolute(folder, target)) else None


def is_absolute(path: str) -> bool:
    return path.startswith("/") or bool(_WINDOWS.match(path))


def absolute(folder: str | None, path: str) -> str:
    rules = ntpath if _WINDOWS.match(path) or _WINDOWS.match(folder or "") else posixpath
    return str(rules.normpath(rules.join(folder or "", path)))
