"""Run `mempalace hook`. Whatever happens, it prints one JSON object and exits 0: exit 2 would block the agent."""

import json
import os
import sys
import time

from mempalace_mcp import clients, home
from mempalace_mcp.clients import HOOKED
from mempalace_mcp.errors import InvalidInput, PalaceError
from mempalace_mcp.store import spool

# `typing` would slow the hook on every turn.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mempalace_mcp.text.frame import Said

_USAGE = f"Usage: mempalace [--palace DIR] hook --client {{{','.join(HOOKED)}}} [--event NAME] < EVENT.json"
_STDIN_WAIT = 2.0
_TAIL_BYTES = 1 << 20
# Cursor, VS Code, Copilot and others can run Claude Code's hooks. Their events have one of these, and its own do not.
_FOREIGN_FIELDS = {"conversation_id", "cursor_version", "hookEventName", "sessionId", "timestamp"}


class _Relayed:
    """Holds what the worker composed. It stands in for `Said`, whose module is slow to import."""

    def __init__(self, text: str, message: str) -> None:
        self.text, self.message = text, message


def run(arguments: list[str]) -> None:
    if "--help" in arguments:
        print(_USAGE, "Called by an agent's hooks, which 'mempalace install' sets up.", sep="\n\n")
        return
    folder, reply = None, "{}"
    try:
        folder = home.locate(_option(arguments, "--palace"))
        home.create(folder)
        reply = json.dumps(_answer(folder, _option(arguments, "--client"), _option(arguments, "--event")))
    except BaseException as error:  # noqa: BLE001 - nothing may fail the agent's turn
        _report(folder, error)
    try:
        os.write(1, reply.encode() + b"\n")
    finally:
        os._exit(0)  # Also spares every turn the interpreter's clean-up.


def _answer(folder: str, client: str | None, name: str | None) -> dict[str, object]:
    """Return the reply to the event on stdin. `name` is given for Copilot CLI, whose events have none."""
    whole = _read_event()
    # VS Code runs Copilot's hooks too, and speaks as Claude Code does.
    if not name or "hook_event_name" in whole or "hookEventName" in whole:
        if not (said := _handle(folder, client, whole)) or not said.text:
            return {}
        context = {"hookEventName": whole["hook_event_name"], "additionalContext": said.text}
        return {"hookSpecificOutput": context, "systemMessage": said.message}
    from mempalace_mcp.hook import copilot

    said = _handle(folder, client, event) if (event := copilot.translated(name, whole)) else None
    return {"additionalContext": said.text} if said and said.text else {}


def _handle(folder: str, client: str | None, whole: dict[str, object]) -> "Said | _Relayed | None":
    event = {key: value for key, value in whole.items() if isinstance(value, str) and value}
    name = event.get("hook_event_name", "Stop")
    if (sender := clients.sender_of(name, client)) is None:
        return None
    kind, cwd = sender.events[name][0], event.get("cwd") or _working_folder()
    if kind in (clients.TOOL, clients.TOOL_FAILED):
        return _after_tool(folder, sender, kind, cwd, whole)
    if (session := event.get("session_id")) and (usual := sender.transcript(os.path.basename(session))):
        event.setdefault("transcript_path", usual)
    if not _is_foreign(client, event):
        try:
            _point(folder, client, kind, cwd, event)
        except (OSError, PalaceError) as error:
            _report(folder, error)  # A read-only palace can still brief.
    said = _before_turn(folder, sender, kind, cwd, event)
    if kind == clients.PROMPT:
        from mempalace_mcp.worker import link

        link.expect_search(folder)
    return said


def _before_turn(
    folder: str, sender: clients.Client, kind: str, cwd: str, event: dict[str, str]
) -> "Said | _Relayed | None":
    unannounced = kind == clients.PROMPT and _was_compacted(sender, event.get("transcript_path"))
    briefs = kind == clients.START or unannounced
    if not briefs and not (kind == clients.PROMPT and _may_be_on(folder, b"on_prompt")):
        return None
    from mempalace_mcp.worker import link

    is_compacted = unannounced or event.get("source") == "compact"
    if kind == clients.START and (
        given := link.briefing(folder, os.path.abspath(cwd), event.get("session_id"), is_compacted)
    ):
        return _Relayed(*given)
    from mempalace_mcp.worker.speaker import Speaker

    speaker = Speaker(folder, cwd, event.get("session_id"))
    said = speaker.at_start(is_compacted) if briefs else None
    if not (said and said.text) and kind == clients.PROMPT:
        prompt = event.get("prompt", "")
        return speaker.at_prompt(prompt.rpartition(sender.context_end)[2] if sender.context_end else prompt)
    return said


def _after_tool(
    folder: str, sender: clients.Client, kind: str, cwd: str, event: dict[str, object]
) -> "Said | _Relayed | None":
    from mempalace_mcp.hook import tools

    error = tools.known_error(folder, sender, kind, event)
    files = tools.files_of(sender, event) if kind == clients.TOOL and _may_be_on(folder, b"on_file") else []
    if not (error or files):
        return None
    from mempalace_mcp.worker.speaker import Speaker

    speaker = Speaker(folder, cwd, str(event.get("session_id") or "") or None)
    return speaker.at_failure(tools.command_of(sender, event), error) if error else speaker.at_files(files)


def _may_be_on(folder: str, setting: bytes) -> bool:
    """Say whether a setting that is off by default may be on. It must cost nothing to those who have left it off."""
    lines = _tail(os.path.join(folder, home.CONFIG)).splitlines()
    return any(b"true" in line.partition(setting)[2] for line in lines)


def _point(folder: str, client: str | None, kind: str, cwd: str, event: dict[str, str]) -> None:
    settings = _tail(os.path.join(folder, home.CONFIG))
    lines = (b"".join(line.split()).replace(b"'", b'"') for line in settings.splitlines())
    may_be_off = any(b'="off"' in line and not line.startswith(b"#") for line in lines)
    if kind == clients.PROMPT and not may_be_off:
        return
    transcript, last = event.get("transcript_path"), event.get("last_assistant_message")
    if kind == clients.PROMPT:
        last = event.get("prompt", "").rpartition("</hook_context>")[2]
    elif event.get("error"):  # The turn failed, and that message is the client's own.
        last = None
    # A session that keeps no transcript, such as `codex exec --ephemeral`, is no failure.
    if not (transcript or event.get("session_id")) and kind in (clients.STOP, clients.COMPACT):
        raise InvalidInput("its event named no transcript_path, so nothing was captured.")
    pointer: spool.Pointer = {
        "event": kind,
        "client": client if client in HOOKED else None,
        "session": event.get("session_id"),
        "transcript": transcript and os.path.abspath(os.path.expanduser(transcript)),
        "cwd": cwd,
        "reason": event.get("reason") if kind == clients.END else None,
        "ending": spool.ending(last) if last else None,
        "at": time.time(),
    }
    if may_be_off:
        from mempalace_mcp.hook import screened

        screened.hand_over(folder, pointer)
    else:
        spool.drop(folder, pointer)
        from mempalace_mcp.worker import link

        if not link.nudge(folder):
            link.start(folder)
    if client not in HOOKED:
        raise InvalidInput(f"--client is missing or unknown. {_USAGE}")
    if kind == clients.STOP:
        spool.clear_failure(folder)


def _is_foreign(client: str | None, event: dict[str, str]) -> bool:
    """Say whether another program sent the event, through hooks that were wired for this client."""
    owner = HOOKED.get(client or "")
    if not (owner and owner.lends_hooks and _FOREIGN_FIELDS & set(event)):
        return False
    # The client may add such a field one day, so a transcript in its own folder is always captured.
    return not event.get("transcript_path", "").startswith(owner.folder())


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError as error:
        raise InvalidInput("its event named no cwd, and the folder that it ran in has been deleted.") from error


def _was_compacted(client: clients.Client, transcript: str | None) -> bool:
    """Say whether a compaction that no event announced came after the last briefing."""
    if not (client.compaction_mark and transcript):
        return False
    tail = _tail(transcript)
    return tail.rfind(client.compaction_mark) > tail.rfind(b"mempalace_sessions opens")


def _tail(path: str) -> bytes:
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - _TAIL_BYTES))
        return file.read().replace(b"\0", b"")


def _read_event() -> dict[str, object]:
    data = _read_stdin()
    try:
        event = json.loads(data)
    except UnicodeDecodeError as error:
        raise InvalidInput(
            f"its input was not a JSON object in UTF-8: byte {error.start + 1:,} is of another encoding. "
            "Agents send UTF-8, so remove whatever converts it on the way, or run 'mempalace install' again."
        ) from error
    except ValueError:
        event = None
    if not isinstance(event, dict):
        what = "not a JSON object" if data.strip() else "empty"
        raise InvalidInput(f"its input was {what}. Run 'mempalace install' to wire it again.")
    return event


def _read_stdin() -> bytes:
    if sys.platform == "win32":
        return sys.stdin.buffer.read()
    import select

    blocks = []
    while select.select([0], [], [], _STDIN_WAIT)[0] and (block := os.read(0, 1 << 20)):
        blocks.append(block)
    return b"".join(blocks)


def _option(arguments: list[str], name: str) -> str | None:
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=True):
        if argument == name:
            return following
        if argument.startswith(name + "="):
            return argument.partition("=")[2]
    return None


def _report(folder: str | None, error: BaseException) -> None:
    # Only our own messages are known to hold none of the user's text.
    problem = str(error) if isinstance(error, PalaceError | OSError) else f"{type(error).__name__}."
    try:
        if folder:
            spool.report_failure(folder, problem)
    except OSError:
        return  # `status` and `doctor` see for themselves that the palace is read-only.
