"""Notice that a client has changed its format under us, and tell which version of it did."""

import json
import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from mempalace_mcp import clients
from mempalace_mcp.errors import SourceError
from mempalace_mcp.readers import opencode_database
from mempalace_mcp.readers.reading import Reading
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.turns import Turn, as_dict, as_text, from_json
from mempalace_mcp.readers.work import Command, Edit, Todos, ToolUse
from mempalace_mcp.text import times

_LOOKED_AT = 2 << 20
_VERSION_WAIT = 5
_NUMBER = r"\d{1,4}\.\d{1,5}\.\d{1,6}(?:-[A-Za-z0-9.-]{1,40})?"
_STATED = re.compile(rf'"(?:version|cli_version|copilotVersion)": ?"({_NUMBER})"')
_FOLDER = re.compile(r'"(?:cwd|directory)": ?("(?:[^"\\]|\\.){1,4096}")')
# A record is the model's if a value says so and another holds words. Thinking and errors are no reply.
_BY_MODEL = re.compile(r'(?i): ?"(?:[\w.-]{0,30}(?:assistant|agent_?message)[\w.-]{0,30}|gemini|model|agent)"')
_WORDS = re.compile(r'"(?!cwd")\w{1,40}": ?"[^"]{0,200}\w \w')
_NO_REPLY = re.compile(
    r'<synthetic>|"isSidechain": ?true|[."_](?:thinking|reasoning)"|"thoughts": ?\[\{|"error": ?[{"]'
)


def hides_replies(path: Path, reading: Reading) -> bool:
    """Say whether the model has replied in a transcript, though a reading of all its speech found nothing of that."""
    for step in reading.steps:
        if isinstance(step, Command | Edit | ToolUse | Todos) or (isinstance(step, Turn) and step.role == "assistant"):
            return False
    lines = () if reading.cursor.state.delegated else _start(path).split("\n")[:-1]
    return any(_BY_MODEL.search(line) and _WORDS.search(line) and not _NO_REPLY.search(line) for line in lines)


def folder_in(path: Path) -> str | None:
    """Return the working folder that a transcript names, whatever its format."""
    found = _FOLDER.search(_start(path))
    return as_text(from_json(found[1])) or None if found else None


def version_in(path: Path) -> str | None:
    """Return the version of the client that began a transcript, where it says."""
    with suppress(SourceError):
        if opencode_database.holds(path):
            return _number_in(opencode_database.written_by(path))
    return found[1] if (found := _STATED.search(_start(path))) else None


def installed_version(client: clients.Client) -> str | None:
    """Return the version of the client on the PATH. It is run only if neither its package nor its path says."""
    if not (program := shutil.which(client.program)):
        return None
    real = Path(os.path.realpath(program))
    for folder in real.parents[:2]:
        with suppress(OSError, ValueError):
            package = as_dict(json.loads((folder / "package.json").read_bytes()))
            if client.program in as_dict(package.get("bin")):
                return _number_in(as_text(package.get("version")))
    if re.fullmatch(_NUMBER, real.name):
        return real.name
    with suppress(OSError, subprocess.SubprocessError):
        how = [program, "--version"]
        done = subprocess.run(how, stdin=subprocess.DEVNULL, capture_output=True, timeout=_VERSION_WAIT, check=False)
        return _number_in(done.stdout[:1000].decode(errors="replace"))
    return None


def major(version: str) -> int:
    return int(version.partition(".")[0])


def _number_in(text: str) -> str | None:
    return found[0] if (found := re.search(_NUMBER, text)) else None


def _start(path: Path) -> str:
    with suppress(OSError, SourceError), Source(path, times.now()).open() as file:
        return file.read(_LOOKED_AT).decode(errors="replace")
    return ""
