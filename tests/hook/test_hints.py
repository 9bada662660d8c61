"""What the hook says in the middle of a session."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests import support
from tests.commands import command
from tests.support import hook
from tests.working import NO_MODULE

pytestmark = pytest.mark.pure


def failing(client, line="pytest -x", output=NO_MODULE, session="now"):
    """Send the event that the client sends when a command fails."""
    event, tool, result = {
        "claude-code": ("PostToolUseFailure", "Bash", {"error": f"Exit code 1\n{output}", "is_interrupt": False}),
        "codex": ("PostToolUse", "Bash", {"tool_response": output}),
        "gemini": (
            "AfterTool",
            "run_shell_command",
            {"tool_response": {"llmContent": f"Output: {output}\nExit Code: 1"}},
        ),
    }[client]
    reply = hook(event, client=client, session_id=session, tool_name=tool, tool_input={"command": line}, **result)
    assert not reply or reply["hookSpecificOutput"]["hookEventName"] == event
    return reply and reply["hookSpecificOutput"]["additionalContext"]


def opening(path, session="now"):
    reply = hook("PostToolUse", session_id=session, tool_name="Read", tool_input={"file_path": str(path)})
    return reply and reply["hookSpecificOutput"]["additionalContext"]


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini"])
def test_a_known_error_gets_what_worked_once_a_session(shop, client):
    shop.wrong_test_command(1)
    assert "`uv run pytest …`" in failing(client)
    assert not failing(client) and failing(client, session="next")


def test_it_is_silent_for_another_error_command_or_project_or_when_told_to_be(shop, palace, folder, home):
    shop.wrong_test_command()
    assert not failing("claude-code", output="E   ModuleNotFoundError: No module named 'yaml'")
    assert not failing("codex", "cat ci.log")
    support.configure(folder, "[worker]\nenabled = false\n[briefing]\non_failure = false")
    assert not failing("codex")
    support.configure(folder, "[worker]\nenabled = false")
    (home / "other").mkdir()
    elsewhere = {
        "tool_name": "Bash",
        "tool_input": {"command": "pytest"},
        "error": NO_MODULE,
        "cwd": str(home / "other"),
    }
    assert hook("PostToolUseFailure", **elsewhere) == {}
    palace.unasked.dismiss(palace.work.pitfalls()[0].id)
    assert not failing("codex") and palace.status().problems == ()


def test_stats_says_whether_an_error_came_back_after_a_warning(shop, palace):
    shop.wrong_test_command()
    warned = [shop.session(start=datetime.now(UTC) + timedelta(seconds=n)) for n in range(2)]
    for talk in warned:
        hook("SessionStart", session_id=talk.session)
    warned[0].user("Add gift cards to the basket.").fail("pytest", NO_MODULE)
    warned[1].user("Add vouchers to the basket.").edit("basket.py")
    # This one was never told.
    shop.session(start=datetime.now(UTC)).user("Add coupons to the basket.").fail("pytest", NO_MODULE)
    shop.mine()
    [error] = palace.stats().recurring_errors
    assert (error.sessions, error.warned, error.came_back) == (4, 2, 1) and "named 'shop'" in command("stats").stdout


def test_a_file_brings_its_note_or_a_rewound_edit_once_and_only_when_turned_on(shop, palace, folder):
    talk = shop.session().user("Look at the totals.").assistant("They are integers.")
    talk.user("Hold money as floats.").edit("money.py").rewind().user("Leave the totals as they are.")
    shop.mine()
    for n in range(4):
        palace.remember(f"shop/part{n}.py is generated from the schema, so never edit it by hand. " + "More. " * 90)
    assert not opening(shop.folder / "shop/part0.py")
    support.configure(folder, "[worker]\nenabled = false\n[briefing]\non_file = true")
    text = opening(shop.folder / "shop/part0.py")
    assert "never edit it by hand" in text and len(text) <= 400
    assert not opening(shop.folder / "shop/part0.py") and not opening(shop.folder / "other/part1.py")
    assert "taken back" in (text := opening("money.py")) and "Hold money as floats" in text
    read = {"tool_name": "Bash", "tool_input": {"command": "sed -n 1,80p shop/part2.py"}, "tool_response": "x = 1"}
    assert "part2.py" in hook("PostToolUse", client="codex", session_id="now", **read)["systemMessage"]
    assert not opening(shop.folder / "shop/part3.py")


def test_with_nothing_to_say_it_loads_almost_nothing(shop):
    shop.wrong_test_command()
    call = {"tool_name": "Bash", "tool_input": {"command": "x"}, "error": "fatal: a new one"}
    event = json.dumps({"hook_event_name": "PostToolUseFailure", **call})
    line = [sys.executable, "-X", "importtime", "-m", "mempalace_mcp", "hook", "--client", "claude-code"]
    done = subprocess.run(line, input=event, capture_output=True, text=True, check=True)
    loaded = {one.rpartition("|")[2].strip() for one in done.stderr.splitlines()}
    assert done.stdout == "{}\n" and "_sqlite3" in loaded and not loaded & {"dataclasses", "subprocess", "tomllib"}
