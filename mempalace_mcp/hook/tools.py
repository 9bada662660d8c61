"""Reads what a tool is about to do, or has done, from its event. It runs round most tools, so it loads little."""

import os

from mempalace_mcp import clients, home

_MOST_FILES = 5
_PATH_FIELDS = ("file_path", "notebook_path", "path", "filePath")
_PATCH_FIELDS = ("command", "input", "patchText")
_PATCHED = ("*** Add File", "*** Update File", "*** Delete File", "*** Move to")
_READERS = r"(?:^|[;&|]\s*)(?:cat|head|tail|nl|sed -n|bat|less)\s([^;&|<>\n]{1,400})"


def command_of(client: clients.Client, event: dict[str, object]) -> str:
    given = _arguments(event).get("command") if event.get("tool_name") in client.shell_tools else None
    return str(given[-1]) if isinstance(given, list) and given else given if isinstance(given, str) else ""


def folder_of(event: dict[str, object], cwd: str) -> str:
    """Return the folder that a call runs in, which may be one of its own."""
    own = _arguments(event).get("dir_path") or _arguments(event).get("workdir")
    return os.path.normpath(os.path.join(cwd, own)) if isinstance(own, str) else cwd


def edited_by(client: clients.Client, event: dict[str, object]) -> list[str]:
    """Return the paths that a call is about to add, change, delete or move to, as it names them."""
    arguments, named, patches = _arguments(event), [], []
    if event.get("tool_name") in client.edit_tools and arguments.get("command") != "view":
        named = [one for field in _PATH_FIELDS if isinstance(one := arguments.get(field), str) and one]
        patches = [one for field in _PATCH_FIELDS if isinstance(one := arguments.get(field), str)]
    elif "apply_patch" in (command := command_of(client, event)):
        patches = [command]
    lines = (line.strip().partition(": ") for patch in patches for line in patch.split("\n"))
    return list(dict.fromkeys([*named, *(path for verb, _, path in lines if verb in _PATCHED and path)]))


def outcome(client: clients.Client, kind: str, event: dict[str, object]) -> tuple[str, bool | None]:
    """Return what a command printed, and whether it failed. That is None where the client does not say."""
    import re  # The hook before a call does without it.

    output = _text(event.get("error") or event.get("tool_response"))
    status = re.search(r"^Exit Code: (\d+)", output[-400:], re.MULTILINE) if "Exit Code: " in output[-400:] else None
    failed = kind == clients.TOOL_FAILED or event.get("failed") is True or bool(status and status[1] != "0")
    return output, failed if failed or client.reports_failures_apart or client is clients.GEMINI else None


def known_error(folder: str, client: clients.Client, kind: str, event: dict[str, object]) -> str | None:
    """Return the signature of a command's error, if it failed and the palace has met that error."""
    if not (command := command_of(client, event)) or event.get("is_interrupt"):
        return None
    output, failed = outcome(client, kind, event)
    # After a pipe or a semicolon, a good exit status says nothing of what came before.
    if client.reports_failures_apart and not failed and not any(joint in command for joint in "|;\n"):
        return None
    import re

    from mempalace_mcp.derive import calls

    output = re.sub(r"\A(?:<untrusted_context>\s*)?Output: ", "", output)
    if not (failed or client.reports_failures_apart):
        # This client may state no status, so only the words of success can clear a command.
        failed = calls.observe(f"{command}\ntrue", calls.OK, output)[0].outcome != calls.PASSED
    signature = calls.observe(command, calls.ERROR if failed else calls.OK, output)[0].signature
    return signature if signature and _is_known(folder, signature) else None


def files_of(client: clients.Client, event: dict[str, object]) -> list[str]:
    """Return the paths that a tool opened, as it named them."""
    import re

    arguments = _arguments(event)
    if event.get("tool_name") in client.file_tools:
        patched = re.findall(r"(?m)^\*\*\* Update File: (.+)", str(arguments.get("command", ""))[:200_000])
        return [one for one in (*map(arguments.get, _PATH_FIELDS), *patched) if isinstance(one, str)][:_MOST_FILES]
    words = " ".join(re.findall(_READERS, command_of(client, event)[:2000])).split()
    return [path for word in words if "." in (path := word.strip("'\"")) and not path.startswith("-")][:_MOST_FILES]


def _arguments(event: dict[str, object]) -> dict[str, object]:
    return given if isinstance(given := event.get("tool_input"), dict) else {}


def _text(result: object) -> str:
    if isinstance(result, dict):
        return "\n".join(
            filter(None, (_text(result.get(key)) for key in ("llmContent", "stdout", "stderr", "output", "text")))
        )
    return "\n".join(map(_text, result[:50])) if isinstance(result, list) else result if isinstance(result, str) else ""


def _is_known(folder: str, signature: str) -> bool:
    # `sqlite3` would also load `datetime`, for adapters that are not needed here.
    import _sqlite3

    if not os.path.isfile(path := os.path.join(folder, home.DATABASE)):
        return False
    try:
        db = _sqlite3.connect(path, timeout=0.2)
        return bool(db.execute("SELECT 1 FROM actions WHERE signature = ?", [signature]).fetchone())
    except _sqlite3.Error:
        return False  # It is busy, damaged or not yet upgraded, which `status` reports.
