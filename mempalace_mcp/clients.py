"""Describe each coding agent that we work with. A new one is a row here, a reader and an installer.

The hook imports this on every turn, so a row is a plain class: `dataclasses` and `typing` are slow to import.
"""

import os
import sys

# The kinds of hook event. The spool stores these words.
START, PROMPT, STOP, COMPACT, END = "start", "prompt", "stop", "compact", "end"
# A tool is about to run, has returned or has failed, or a subagent starts. None of these is spooled.
BEFORE, TOOL, TOOL_FAILED, SUBAGENT = "before", "tool", "tool failed", "subagent"
# Each client puts a prefix of its own before this name.
ADD_RULE = "mempalace_add_rule"


class Client:
    """Holds what sets one agent apart. A row must give every field that has no default."""

    name: str
    title: str
    program: str
    aliases: tuple[str, ...] = ()
    # The newest version that its hooks and its reader were run against. A later major one may break both.
    tested = ""
    # What comes between the program and a session's id, to carry that session on. Empty if nothing does.
    resume = "--resume"
    # The arguments that open it for a person on a first prompt, and let it read the handoff's folder unasked.
    opening: tuple[str, ...] = ()

    # Its folder in the user's home, and the variable that moves it.
    folder_name: str
    folder_variable: str
    variable_names_home = False
    # The folder, inside its own, that holds its transcripts. Empty if they are elsewhere, or cannot be read.
    history: str
    # The sessions' own transcripts in that folder, as a pattern.
    transcripts = ""
    # The folders beside it to which old transcripts are moved.
    archives: tuple[str, ...] = ()
    # Whether `history.jsonl` in its folder holds every prompt, also those whose transcripts are deleted.
    keeps_prompts = False

    # Each hook event's kind, and its timeout in the client's own unit. A client with none gets only the server.
    events: dict[str, tuple[str, int]]
    # The tools that each tool event is wired for, as a pattern.
    matchers: dict[str, str]
    # The tools that run a command, those that change a file, and those that open one.
    shell_tools: tuple[str, ...] = ("Bash",)
    edit_tools: tuple[str, ...] = ()
    file_tools: tuple[str, ...]
    # Where no event announces a subagent: the tool that starts one, whose `prompt` the hook may add to.
    subagent_tool = ""
    # Whether it stops a call when the hook before it fails.
    fails_closed = False
    # Where its timeout kills only the shell, and it still waits for the hook: the seconds after which that ends itself.
    hook_limit = 0
    # Whether its events say plainly that a command failed, so that any other ended well.
    reports_failures_apart = False
    # Whether a hook may be a program with `args`, which needs no shell. On Windows the others get a PowerShell line.
    has_exec_form = False
    # Whether other programs run the hooks in its settings too, and send events and transcripts of their own.
    lends_hooks = False
    # Where no event follows a compaction, a record that holds this may show one. `is_compaction` decides.
    compaction_mark = b""
    # Where the hook's own text may come back in front of a prompt, this ends it.
    context_end = ""
    # For a client that we have a plugin for: the file in its folder in which `install` would put the same hooks.
    plugin_hooks_file = ""

    # How it names itself to an MCP server, and what it tells the server through the environment.
    mcp_name: str
    session_variable = ""
    project_variable = ""
    reveals_session = True
    # Whether it must be made to use `initialize`. It sends that if `server/discover` is slow, and gives up if refused.
    needs_handshake = False
    # Whether it shows the model a server's instructions. If not, they come with the briefing.
    passes_instructions = True
    # Whether it works in a project at all. If not, the folder that it starts a server in means nothing.
    has_projects = True

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A client's {name} cannot be changed.")

    def folder(self) -> str:
        """Return the folder that holds its settings and transcripts on this machine."""
        chosen = os.environ.get(self.folder_variable)
        if chosen and not self.variable_names_home:
            return chosen
        return os.path.join(chosen or os.path.expanduser("~"), self.folder_name)

    def history_path(self) -> str:
        return os.path.join(self.folder(), self.history)

    def transcript(self, session: str) -> str | None:
        """Return the path of a session's transcript, for a client whose events may not name it."""
        return None

    def is_compaction(self, record: bytes) -> bool:
        """Say whether a line of the transcript that holds `compaction_mark` is the session's own compaction."""
        return False

    def is_watched(self, transcript: str) -> bool:
        """Say whether the client will show the hook's message to a person."""
        return True


class _ClaudeCode(Client):
    name, title, program, aliases = "claude-code", "Claude Code", "claude", ("claude",)
    folder_name, folder_variable, history = ".claude", "CLAUDE_CONFIG_DIR", "projects"
    transcripts, keeps_prompts, tested = "*/*.jsonl", True, "2.1.358"
    opening = ("{prompt}", "--allowedTools", "Read(/{posix_folder}/**)")
    events = {  # noqa: RUF012
        "SessionStart": (START, 10),
        "UserPromptSubmit": (PROMPT, 10),
        "Stop": (STOP, 10),
        # It comes in place of Stop when a turn ends on a usage limit or an error of the API.
        "StopFailure": (STOP, 10),
        "PreCompact": (COMPACT, 10),
        "SessionEnd": (END, 10),
        "PostToolUse": (TOOL, 5),
        "PostToolUseFailure": (TOOL_FAILED, 5),
        "PreToolUse": (BEFORE, 5),
        "SubagentStart": (SUBAGENT, 5),
    }
    shell_tools, edit_tools = ("Bash", "PowerShell"), ("Edit", "Write", "MultiEdit", "NotebookEdit")
    matchers = {  # noqa: RUF012
        "PreToolUse": "|".join(shell_tools + edit_tools),
        "PostToolUse": f"Bash|PowerShell|Read|mcp__.*{ADD_RULE}",
        "PostToolUseFailure": "Bash|PowerShell",
    }
    file_tools, reports_failures_apart = ("Read", "Edit"), True
    has_exec_form = lends_hooks = True
    plugin_hooks_file = "settings.json"
    mcp_name = "claude-code"
    session_variable, project_variable = "CLAUDE_CODE_SESSION_ID", "CLAUDE_PROJECT_DIR"

    def is_watched(self, transcript: str) -> bool:
        if attended := os.environ.get("CLAUDE_CODE_SESSION_ATTENDED"):
            return attended != "0"
        return not os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")


class _Codex(Client):
    name, title, program = "codex", "Codex", "codex"
    folder_name, folder_variable, history = ".codex", "CODEX_HOME", "sessions"
    archives, resume, keeps_prompts = ("archived_sessions",), "resume", True
    transcripts, opening, tested = "**/*.jsonl", ("{prompt}",), "0.177.4"
    # It allows SessionEnd three seconds at most.
    events = {name: how for name, how in _ClaudeCode.events.items() if "Fail" not in name} | {"SessionEnd": (END, 3)}
    # A changed matcher would turn off a hook that the user has approved, so a new rule is shown when the turn ends.
    matchers = dict.fromkeys(("PreToolUse", "PostToolUse"), "Bash|apply_patch")
    edit_tools = file_tools = ("apply_patch",)
    plugin_hooks_file = "hooks.json"
    mcp_name = "codex-mcp-client"

    def is_watched(self, transcript: str) -> bool:
        if not os.path.isfile(transcript):
            return False
        with open(transcript, "rb") as file:
            return b'"source":"exec"' not in file.readline(1 << 14)


class _Gemini(Client):
    name, title, program, aliases = "gemini", "Gemini CLI", "gemini", ("gemini-cli",)
    folder_name, folder_variable, history = ".gemini", "GEMINI_CLI_HOME", "tmp"
    transcripts, variable_names_home, tested = "*/chats/*.json*", True, "0.72.0"
    opening = ("--prompt-interactive", "{prompt}")
    events = {  # noqa: RUF012
        "SessionStart": (START, 10_000),
        "BeforeAgent": (PROMPT, 10_000),
        "AfterAgent": (STOP, 10_000),
        "PreCompress": (COMPACT, 10_000),
        "SessionEnd": (END, 10_000),
        "AfterTool": (TOOL, 5_000),
        "BeforeTool": (BEFORE, 5_000),
    }
    shell_tools, edit_tools, file_tools = ("run_shell_command",), ("replace", "write_file"), ("read_file", "replace")
    subagent_tool, hook_limit = "invoke_agent", 10
    matchers = {  # noqa: RUF012
        "BeforeTool": "|".join((*shell_tools, *edit_tools, subagent_tool)),
        "AfterTool": f"run_shell_command|read_file|{ADD_RULE}",
    }
    compaction_mark = b"</state_snapshot>"
    context_end = "</hook_context>"
    plugin_hooks_file = "settings.json"
    mcp_name = "gemini-cli-mcp-client"
    reveals_session = False

    def is_compaction(self, record: bytes) -> bool:
        start = record[:200]
        return start.startswith(b'{"id"') and b'"type":"user","content":[{"text"' in start


class _Copilot(Client):
    name, title, program, aliases = "copilot", "Copilot CLI", "copilot", ("copilot-cli",)
    folder_name, folder_variable, history = ".copilot", "COPILOT_HOME", "session-state"
    transcripts, opening = "*/events.jsonl", ("--interactive", "{prompt}", "--add-dir", "{folder}")
    events = {  # noqa: RUF012
        "sessionStart": (START, 10),
        "userPromptSubmitted": (PROMPT, 10),
        "agentStop": (STOP, 10),
        "preCompact": (COMPACT, 10),
        "sessionEnd": (END, 10),
        "postToolUse": (TOOL, 5),
        "preToolUse": (BEFORE, 5),
        "subagentStart": (SUBAGENT, 5),
    }
    shell_tools, file_tools = ("bash", "powershell"), ("view",)
    edit_tools = ("create", "edit", "apply_patch", "str_replace_editor")
    matchers = {  # noqa: RUF012
        "preToolUse": "|".join(shell_tools + edit_tools),
        "postToolUse": f"bash|powershell|view|.*{ADD_RULE}",
    }
    reports_failures_apart = lends_hooks = fails_closed = True
    compaction_mark = b'"type":"session.compaction_complete"'
    mcp_name, session_variable = "copilot-cli", "COPILOT_AGENT_SESSION_ID"
    needs_handshake, passes_instructions, tested = True, False, "1.0.102"

    def transcript(self, session: str) -> str:
        return os.path.join(self.folder(), self.history, session, "events.jsonl")

    def is_compaction(self, record: bytes) -> bool:
        return b'"success":true' in record and b'"agentId":' not in record


class _OpenCode(Client):
    name, title, program, resume = "opencode", "OpenCode", "opencode", "--session"
    folder_name, folder_variable, history = "opencode", "XDG_CONFIG_HOME", ""
    opening, tested = ("--prompt", "{prompt}"), "2.2.5"
    # Our plugin sends these.
    events = {  # noqa: RUF012
        "session.start": (START, 10_000),
        "chat.message": (PROMPT, 10_000),
        "session.idle": (STOP, 10_000),
        "session.compacted": (COMPACT, 10_000),
        "session.end": (END, 3_000),
        "tool.execute.after": (TOOL, 5_000),
        "tool.execute.before": (BEFORE, 5_000),
        "subagent.start": (SUBAGENT, 5_000),
    }
    matchers = {}  # noqa: RUF012
    shell_tools, file_tools, reports_failures_apart = ("bash", "shell"), ("read",), True
    edit_tools = ("edit", "write", "multiedit", "apply_patch", "patch")
    mcp_name, reveals_session = "opencode", False

    def folder(self) -> str:
        return os.path.join(_folder_in(self.folder_variable, ".config"), self.folder_name)

    def _usual_database(self) -> str:
        data = _folder_in("XDG_DATA_HOME", ".local", "share")
        return os.path.join(data, self.folder_name, os.environ.get("OPENCODE_DB") or "opencode.db")

    def history_path(self) -> str:
        return os.path.dirname(self._usual_database())

    def databases(self) -> list[str]:
        """List its databases. A build from another channel keeps its own, as `opencode-CHANNEL.db`."""
        folder, usual = os.path.split(self._usual_database())
        names = os.listdir(folder) if os.path.isdir(folder) and not os.environ.get("OPENCODE_DB") else []
        others = sorted(name for name in names if name.startswith("opencode-") and name.endswith(".db"))
        return [path for name in (usual, *others) if os.path.isfile(path := os.path.join(folder, name))]

    def transcript(self, session: str) -> str | None:
        if (usual := self._usual_database()).endswith(":memory:"):
            return None
        found = self.databases() or [usual]
        if len(found) > 1:
            # People copy a database to another channel's name. The one in use has a log, and was written last.
            found.sort(key=lambda path: -os.path.getmtime(f"{path}-wal" if os.path.exists(f"{path}-wal") else path))
            found = [path for path in found if _has_session(path, session)] or found
        return os.path.join(found[0], session)


def _has_session(database: str, session: str) -> bool:
    import _sqlite3

    # Even a read-only connection would make the log's files beside a database that is at rest.
    how = "mode=ro" if os.path.exists(f"{database}-wal") else "immutable=1"
    address = database.replace("%", "%25").replace("?", "%3f").replace("#", "%23")
    try:
        db = _sqlite3.connect(f"file:{address}?{how}", timeout=0.5, uri=True)
        try:
            tables = db.execute("SELECT name FROM sqlite_master WHERE name IN ('session', 'session_v2')").fetchall()
            return any(db.execute(f"SELECT 1 FROM {name} WHERE id = ?", [session]).fetchone() for (name,) in tables)
        finally:
            db.close()
    except _sqlite3.Error:
        return False


class _WithoutHooks(Client):
    folder_variable = history = resume = ""
    events, matchers, file_tools = {}, {}, ()
    reveals_session = False


class _Cursor(_WithoutHooks):
    name, title, program = "cursor", "Cursor", "cursor"
    folder_name, history = ".cursor", "projects"
    mcp_name, project_variable = "cursor-vscode", "WORKSPACE_FOLDER_PATHS"


class _DesktopApp(_WithoutHooks):
    def folder(self) -> str:
        settings = {
            "darwin": os.path.expanduser("~/Library/Application Support"),
            "win32": _folder_in("APPDATA", "AppData", "Roaming"),
        }
        return os.path.join(settings.get(sys.platform) or _folder_in("XDG_CONFIG_HOME", ".config"), self.folder_name)


class _VsCode(_DesktopApp):
    name, title, program, aliases = "vscode", "VS Code", "code", ("vs-code",)
    folder_name, mcp_name = os.path.join("Code", "User"), "Visual Studio Code"


class _ClaudeDesktop(_DesktopApp):
    name, title, program = "claude-desktop", "Claude Desktop", "claude-desktop"
    folder_name, mcp_name, has_projects = "Claude", "claude-ai", False


CLAUDE_CODE, CODEX, GEMINI, COPILOT, OPENCODE = _ClaudeCode(), _Codex(), _Gemini(), _Copilot(), _OpenCode()
CURSOR, VSCODE, CLAUDE_DESKTOP = _Cursor(), _VsCode(), _ClaudeDesktop()
CLIENTS: dict[str, Client] = {
    client.name: client for client in (CLAUDE_CODE, CODEX, GEMINI, COPILOT, OPENCODE, CURSOR, VSCODE, CLAUDE_DESKTOP)
}
HOOKED = {name: client for name, client in CLIENTS.items() if client.events}


def sender_of(event: str, named: str | None) -> Client | None:
    """Return the client whose hook event this is: the one named if it has the event, or else any that has."""
    senders = [client for client in CLIENTS.values() if event in client.events]
    return next((client for client in senders if client.name == named), senders[0] if senders else None)


def listed(field: str, names: list[str] | None = None) -> str:
    """Return one field of the clients named, or of all, as a phrase such as "a, b or c"."""
    *others, last = (getattr(client, field) for name, client in CLIENTS.items() if names is None or name in names)
    return f"{', '.join(others)} or {last}"


def _folder_in(variable: str, *usual: str) -> str:
    """Return the folder that the variable names, or else the usual one in the user's home."""
    return os.environ.get(variable) or os.path.join(os.path.expanduser("~"), *usual)
