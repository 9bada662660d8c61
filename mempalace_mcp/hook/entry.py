"""Run `mempalace hook`. Whatever happens, it prints JSON and exits 0: exit 2 would block the agent."""

import os
import sys
import time
from types import SimpleNamespace

from mempalace_mcp import clients, home
from mempalace_mcp.clients import HOOKED
from mempalace_mcp.errors import InvalidInput, PalaceError
from mempalace_mcp.hook.replies import Reply, worded

_USAGE = f"Usage: mempalace [--palace DIR] hook --client {{{','.join(HOOKED)}}} [--event NAME] < EVENT.json"
_STDIN_WAIT = 2.0
_TAIL_BYTES = 1 << 20
# Cursor, VS Code, Copilot and others can run Claude Code's hooks. Their events have one of these, and its own do not.
_FOREIGN_FIELDS = {"conversation_id", "cursor_version", "hookEventName", "sessionId", "timestamp"}


def run(arguments: list[str]) -> None:
    if "--help" in arguments:
        print(_USAGE, "Called by an agent's hooks, which 'mempalace install' sets up.", sep="\n\n")
        return
    folder, reply, client = None, "{}", _option(arguments, "--client")
    _limit_time(HOOKED.get(client or ""))
    try:
        folder = home.locate(_option(arguments, "--palace"))
        home.create(folder)
        reply = _answer(folder, client, _option(arguments, "--event"))
    except BaseException as error:  # noqa: BLE001 - nothing may fail the agent's turn
        _report(folder, error)
    try:
        os.write(1, reply.encode() + b"\n")
    finally:
        os._exit(0)  # Also spares every turn the interpreter's clean-up.


def _limit_time(client: clients.Client | None) -> None:
    if client and client.hook_limit and sys.platform != "win32":
        import _signal  # type: ignore[import-not-found]  # `signal` would also load `enum`.

        # With no handler, this also ends a call that is stuck in C. The hook's line turns that into a harmless status.
        _signal.alarm(client.hook_limit)


def _answer(folder: str, client: str | None, name: str | None) -> str:
    """Return the reply to the event on stdin. `name` is given for Copilot CLI, whose events have none."""
    whole = _read_event()
    # VS Code runs Copilot's hooks too, and speaks as Claude Code does.
    if name and "hook_event_name" not in whole and "hookEventName" not in whole:
        from mempalace_mcp.hook import copilot

        if not (whole := copilot.translated(name, whole) or {}):
            return "{}"
    event = {key: value for key, value in whole.items() if isinstance(value, str) and value}
    name = event.get("hook_event_name", "Stop")
    if (sender := clients.sender_of(name, client)) is None:
        return "{}"
    kind, cwd = sender.events[name][0], event.get("cwd") or _working_folder()
    if (session := event.get("session_id")) and (usual := sender.transcript(os.path.basename(session))):
        event.setdefault("transcript_path", usual)
    if kind == clients.BEFORE:
        return worded(sender, name, _before_tool(folder, sender, cwd, event, whole))
    if kind == clients.SUBAGENT:
        return worded(sender, name, Reply(_standing_rules(folder, cwd, session)))
    is_own = not _is_foreign(client, event)
    if kind in (clients.TOOL, clients.TOOL_FAILED):
        reply = _after_tool(folder, sender, kind, cwd, event, whole)
        has_news = event.get("tool_name", "").endswith(clients.ADD_RULE)
    else:
        reply = _at_turn(folder, client, sender, kind, cwd, event)
        if reply.message and (sender is clients.COPILOT or whole.get("shows_nothing")):
            reply.pass_on_reminder()
        is_due = kind in (clients.PROMPT, clients.STOP) and os.path.exists(os.path.join(folder, home.RULES_CHANGED))
        has_news = (is_due or kind == clients.START) and not event.get("error")
    is_shown = is_own and "agent_id" not in event and not whole.get("unwatched")
    if has_news and is_shown and sender.is_watched(event.get("transcript_path", "")):
        from mempalace_mcp.hook import guard

        try:
            reply.news = guard.news(folder)
        except (OSError, PalaceError) as error:
            _report(folder, error)
    return worded(sender, name, reply)


def _at_turn(
    folder: str, client: str | None, sender: clients.Client, kind: str, cwd: str, event: dict[str, str]
) -> Reply:
    if not _is_foreign(client, event):
        try:
            _point(folder, client, kind, cwd, event)
        except (OSError, PalaceError) as error:
            _report(folder, error)  # A read-only palace can still brief.
    if kind not in (clients.START, clients.PROMPT):
        return Reply()
    session, is_compacted = event.get("session_id"), _is_owed_briefing(folder, sender, event)
    if event.get("source") == "compact":
        from mempalace_mcp.hook import guard

        if "agent_id" in event:
            return Reply(_standing_rules(folder, cwd, session))
        guard.compacted(folder, session)
        is_compacted = True
    briefs = is_compacted or kind == clients.START
    reply = _briefing(folder, cwd, session, is_compacted, sender) if briefs else Reply()
    if kind == clients.PROMPT:
        from mempalace_mcp.worker import link

        if not reply.text and _may_be_on(folder, b"on_prompt"):
            from mempalace_mcp.worker.speaker import Speaker

            prompt = event.get("prompt", "")
            typed = prompt.rpartition(sender.context_end)[2] if sender.context_end else prompt
            said = Speaker(folder, cwd, session).at_prompt(typed)
            reply.add(said.text, said.message)
        link.expect_search(folder)
    elif kind == clients.START:
        from mempalace_mcp.hook import upgrade

        reply.add("", upgrade.notice(folder, sender))
    return reply


def _briefing(folder: str, cwd: str, session: str | None, is_compacted: bool, client: clients.Client) -> Reply:
    from mempalace_mcp.worker import link

    if given := link.briefing(folder, os.path.abspath(cwd), session, is_compacted, client.name):
        reply = Reply(given[0], given[1])
    else:
        from mempalace_mcp.worker.speaker import Speaker

        said = Speaker(folder, cwd, session).at_start(is_compacted, client.name)
        reply = Reply(said.text, said.message)
    if not client.passes_instructions:
        reply.add_instructions()
    return reply


def _standing_rules(folder: str, cwd: str, session: str | None) -> str:
    from mempalace_mcp.worker.speaker import Speaker

    return Speaker(folder, cwd, session).at_subagent().text


def _before_tool(
    folder: str, sender: clients.Client, cwd: str, event: dict[str, str], whole: dict[str, object]
) -> Reply:
    from mempalace_mcp.hook import guard, tools

    session, given = event.get("session_id"), whole.get("tool_input")
    if event.get("tool_name") == sender.subagent_tool and isinstance(given, dict) and "prompt" in given:
        rules = _standing_rules(folder, cwd, session)
        # The reader knows by this tag that the text is ours.
        prompt = f"<hook_context>{rules}{sender.context_end}\n\n{given['prompt']}"
        return Reply(arguments=given | {"prompt": prompt} if rules else None)
    command, paths = tools.command_of(sender, whole), tools.edited_by(sender, whole)
    if not (command or paths):
        return Reply()
    _note_compaction(folder, sender, event)
    start = os.environ.get(sender.project_variable) or cwd
    held = guard.before(folder, session, event.get("agent_id"), tools.folder_of(whole, cwd), command, paths, start)
    return Reply(held.text, held.message) if held else Reply()


def _after_tool(
    folder: str, sender: clients.Client, kind: str, cwd: str, event: dict[str, str], whole: dict[str, object]
) -> Reply:
    from mempalace_mcp.hook import guard, tools

    session, command = event.get("session_id"), tools.command_of(sender, whole)
    reply = _briefing(folder, cwd, session, True, sender) if _is_owed_briefing(folder, sender, event) else Reply()
    start, cwd = os.environ.get(sender.project_variable) or cwd, tools.folder_of(whole, cwd)
    if command and not whole.get("is_interrupt"):
        output, failed = tools.outcome(sender, kind, whole)
        if rules := guard.after(folder, session, cwd, command, output, failed, start):
            reply.add(rules.text, rules.message)
    error = tools.known_error(folder, sender, kind, whole)
    files = tools.files_of(sender, whole) if kind == clients.TOOL and _may_be_on(folder, b"on_file") else []
    if error or files:
        from mempalace_mcp.worker.speaker import Speaker

        speaker = Speaker(folder, cwd, session)
        hint = speaker.at_failure(command, error) if error else speaker.at_files(files)
        reply.add(hint.text, hint.message)
    return reply


def _may_be_on(folder: str, setting: bytes) -> bool:
    """Say whether a setting that is off by default may be on. It must cost nothing to those who have left it off."""
    lines = _tail(os.path.join(folder, home.CONFIG)).splitlines()
    return any(b"true" in line.partition(setting)[2] for line in lines)


def _point(folder: str, client: str | None, kind: str, cwd: str, event: dict[str, str]) -> None:
    from mempalace_mcp.store import spool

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


def _note_compaction(folder: str, client: clients.Client, event: dict[str, str]) -> str | None:
    """Find the latest compaction that no event announced, and start the holds again if it is new. Returns its name."""
    if not client.compaction_mark or "agent_id" in event:
        return None
    end = len(tail := _tail(event.get("transcript_path", "")))
    while (at := tail.rfind(client.compaction_mark, 0, end)) >= 0:
        end = tail.rfind(b"\n", 0, at) + 1
        record, is_whole, _ = tail[end:].partition(b"\n")
        # A palace that cannot note a compaction would answer it again at every event.
        if is_whole and client.is_compaction(record) and os.access(folder, os.W_OK):
            from mempalace_mcp.briefing.told import Told
            from mempalace_mcp.hook import guard

            if Told(folder, session := event.get("session_id")).add("compacted", name := record.decode("latin-1")):
                guard.compacted(folder, session)
            return name
    return None


def _is_owed_briefing(folder: str, client: clients.Client, event: dict[str, str]) -> bool:
    """Say, once for each, that there was a compaction which no event announced."""
    if not (name := _note_compaction(folder, client, event)):
        return False
    from mempalace_mcp.briefing.told import Told

    return Told(folder, event.get("session_id")).add("briefed", name)


def _tail(path: str) -> bytes:
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - _TAIL_BYTES))
        return file.read().replace(b"\0", b"")


def _read_event() -> dict[str, object]:
    data = _read_stdin()
    try:
        event = _parsed(data)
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


def _parsed(data: bytes) -> object:
    """Parse JSON. Importing `json` loads `re` and takes a quarter of the hook's time, so its C scanner goes first."""
    how = {"strict": True, "object_hook": None, "object_pairs_hook": None}
    try:
        from _json import make_scanner

        scan = make_scanner(SimpleNamespace(**how, parse_int=int, parse_float=float, parse_constant=float))  # type: ignore[arg-type]
        value, end = scan(text := data.decode().strip(), 0)
        if end == len(text):
            return value
    except Exception:  # noqa: BLE001 - `json` reads other encodings too, and names what is wrong
        pass
    import json

    return json.loads(data)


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
    from mempalace_mcp.store import spool

    # Only our own messages are known to hold none of the user's text.
    problem = str(error) if isinstance(error, PalaceError | OSError) else f"{type(error).__name__}."
    try:
        if folder:
            spool.report_failure(folder, problem)
    except OSError:
        return  # `status` and `doctor` see for themselves that the palace is read-only.
