"""Build the command lines that an agent runs, and recognise ours among its settings."""

import os
import re
import shlex
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mempalace_mcp import clients, git

SERVER = "mempalace"
_MODULE = "mempalace_mcp"
_SCRIPT = "mempal_save_hook.py"
# Every version of our script holds this, and the fork's script of the same name does not.
_SCRIPT_MARK = b"mempalace_mcp.hook"
_MAX_PATH = 4096
_WINDOWS = os.name == "nt"
_PROGRAMS = (SERVER, f"{SERVER}.exe", _MODULE)
_HOOK_COMMAND = re.compile(r"""[ '"]hook['"]? ['"]?--client\b""")
_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\\ |[^\s'"])+""")
# PowerShell takes the curly quotes for straight ones.
_POWERSHELL_QUOTE = re.compile("['‘’‚‛]")
_POWERSHELL_CALL = re.compile("& '((?:[^'‘’‚‛]|['‘’‚‛]{2})*)'")
# Codex starts servers with next to no environment, so it has to be told where the model and git's settings are.
VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME", "HF_HUB_OFFLINE", "HF_ENDPOINT", *git.SETTINGS_VARIABLES)


@dataclass(frozen=True)
class Launch:
    palace: str
    # Tools that only read or add, and tools that the person must approve: they hide a memory or make a rule.
    harmless: tuple[str, ...] = ()
    hiding: tuple[str, ...] = ()
    windows: bool = _WINDOWS

    def command(self, *words: str) -> list[str]:
        # -P: a module in the user's project must not shadow one of ours.
        return [sys.executable, "-P", "-m", _MODULE, "--palace", self.palace, *words]

    def server_entry(self) -> dict[str, Any]:
        program, *arguments = self.command("serve")
        environment = {name: os.environ[name] for name in VARIABLES if os.environ.get(name)}
        return {"command": program, "args": arguments} | ({"env": environment} if environment else {})

    def hook_entry(self, client: str) -> dict[str, Any]:
        """Return the keys of a hook that say what to run."""
        # Which shell Claude Code has on Windows depends on whether Git Bash is installed.
        if self.windows and clients.CLIENTS[client].has_exec_form:
            program, *arguments = self.command("hook", "--client", client)
            return {"command": program, "args": arguments}
        return {"command": self.hook_line(client, self.windows)}

    def hook_line(self, client: str, windows: bool = _WINDOWS, *options: str) -> str:
        """Return the hook's command line, for PowerShell 5.1 and later on Windows, and for sh elsewhere."""
        words = self.command("hook", "--client", client, *options)
        must_succeed = clients.CLIENTS[client].fails_closed
        if windows:
            quoted = ("'" + _POWERSHELL_QUOTE.sub(r"\g<0>\g<0>", word) + "'" for word in words)
            return f"& {' '.join(quoted)}{'; exit 0' if must_succeed else ''}"
        # Codex approves a hook by its text, so any change here would turn off the hooks that are installed.
        # `|| exit 1`: if the program has gone, Gemini takes the shell's 127 for a block, and loops.
        return shlex.join(words) + f" || exit {0 if must_succeed else 1}"


def program_of(hook: dict[str, Any]) -> str:
    """Return the program that a hook runs."""
    line = str(hook.get("command"))
    if "args" in hook:
        return line
    if called := _POWERSHELL_CALL.match(line):
        return re.sub(f"({_POWERSHELL_QUOTE.pattern}){{2}}", r"\1", called[1])
    try:
        return os.path.expanduser(os.path.expandvars(shlex.split(line, posix=not _WINDOWS)[0].strip("'\"")))
    except ValueError:
        return line


def is_our_hook(hook: object) -> bool:
    """Say whether the hook runs this product. Upstream MemPalace has a `mempalace hook` too, but no --client."""
    if not isinstance(hook, dict):
        return False
    line = str(hook.get("command"))
    if isinstance(arguments := hook.get("args"), list):
        line = shlex.join([line, *map(str, arguments)])
    if command := _HOOK_COMMAND.search(line):
        program = line[: command.start()].partition("--palace")[0]
        return program.rstrip(" '\"").endswith(_PROGRAMS)
    return _SCRIPT in line and _runs_our_script(line)


def _runs_our_script(line: str) -> bool:
    """Tell our script from a fork's of the same name: by its text, or by our option if it cannot be read."""
    word = next((word for word in _WORD.findall(line) if _SCRIPT in word), "")
    if len(word) > _MAX_PATH or "\0" in word:
        word = ""
    path = os.path.expanduser(os.path.expandvars(re.sub(r"""['"]|\\(?= )""", "", word)))
    # A relative path is the agent's to resolve, in whichever project it runs.
    if os.path.isabs(path) and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as script:
            return _SCRIPT_MARK in script.read(1 << 16)
    return "--client" in line.partition(_SCRIPT)[2]


def is_our_server(entry: object) -> bool:
    if not isinstance(entry, dict):
        return False
    program, arguments = str(entry.get("command")), entry.get("args")
    ours = {os.path.dirname(sys.executable), os.path.join(os.path.dirname(sys.prefix), "scripts")}
    beside_us = os.path.dirname(os.path.realpath(program)) in ours and "mempalace" in os.path.basename(program)
    return beside_us or (isinstance(arguments, list) and _MODULE in arguments)
