"""Says where the palace folder is, and what is in it. On the hook's path, so `os.path` and not `pathlib`."""

import os

from mempalace_mcp.errors import ConfigError

DATABASE = "palace.db"
CONFIG = "config.toml"
SPOOL = "spool"
# What each session has been told, so that nothing is said to it twice.
TOLD = "told"
# When each rule was given, and the ids of the rules that the person has been shown.
RULE_LOG, RULES_SHOWN = "rule-log.jsonl", "rules-shown.txt"
# It is there while the person may not have seen a rule, so that a turn's hooks need not open the database to ask.
RULES_CHANGED = "rules-changed"
# A lock for each agent's window that is open.
WINDOWS = "windows"
INDEX = "chroma-index"
BACKUPS = "backups"
# How the names start of the backups of a database that was lost, and of the one taken before a migration.
LOST_BACKUP = "lost-"
OLD_FORMAT_BACKUP = "format-"
SYNC_COPY = "sync"
SYNC_LOCK = "sync.lock"
UPKEEP_LOCK = "upkeep.lock"
WRITE_LOCK = "write.lock"
JOBS_LOCK = "jobs.lock"
WORKER_LOCK = "worker.lock"
WORKER_CARD = "worker.json"
WORKER_LOG = "worker.log"
HOOK_FAILURE = "hook-failure.txt"

_FOREIGN_FILES = ("chroma.sqlite3", "knowledge_graph.sqlite3", os.path.join("palace", "chroma.sqlite3"))


def default() -> str:
    return _absolute("~/.mempalace-mcp")


def locate(folder: "str | os.PathLike[str] | None" = None) -> str:
    """Return the palace's absolute path: the folder given, else MEMPALACE_MCP_HOME, else the default."""
    path = _absolute(os.fspath(folder or os.environ.get("MEMPALACE_MCP_HOME") or default()))
    if _is_foreign(path):
        raise ConfigError(
            f"{path} belongs to another MemPalace program, and is left untouched. "
            "Choose another folder with --palace or MEMPALACE_MCP_HOME. 'mempalace import' copies it into ours."
        )
    return path


def create(path: str) -> None:
    """Make the folder, private to its user, unless it is already in use."""
    try:
        os.makedirs(path, mode=0o700, exist_ok=True)
        if not os.listdir(path):
            os.chmod(path, 0o700)
    except OSError as error:
        raise ConfigError(
            f"Cannot use {path} as the palace folder: {error.strerror}. "
            "Choose a writable folder with --palace or MEMPALACE_MCP_HOME."
        ) from error


def write_private(path: str, text: str) -> None:
    """Replace a small file in one step, so that a reader never sees half of it."""
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.write(text)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise


def from_here(path: "str | os.PathLike[str]") -> str:
    """Return the path joined to the working folder, unless it is absolute."""
    try:
        return os.fspath(path) if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    except FileNotFoundError as error:
        raise ConfigError(
            "The working folder has been deleted. Change to one that exists, and run the command or the agent again."
        ) from error


def _absolute(path: str) -> str:
    return os.path.realpath(from_here(os.path.expanduser(path)))


def _is_foreign(path: str) -> bool:
    owned = ["~/.mempalace", "~/.config/mempalace", os.environ.get("MEMPALACE_PALACE_PATH")]
    if any((path + os.sep).startswith(_absolute(other) + os.sep) for other in owned if other):
        return True
    return any(os.path.exists(os.path.join(path, name)) for name in _FOREIGN_FILES)
