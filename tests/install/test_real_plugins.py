"""Each real client installs our plugin from a clone. See CONTRIBUTING.md for how to run it."""

import os
import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.install.plugins import PLUGIN
from tests import support
from tests.install.driving import APPROVE, PROGRAMS
from tests.support import cli, cli_json, eventually, repository
from tests.transcripts import DECISION, ClaudeCode

pytestmark = pytest.mark.on_demand

NOTE = "The quokka cluster is retired."
FAILING, ERROR = "python3 -m unittest shop_checks", "ModuleNotFoundError: No module named 'shop_checks'"
# What each client calls the plugin's server, and what lets it use tools with nobody to ask.
CALLS = {
    "claude-code": ("plugin_mempalace_mempalace", "--allowedTools=Bash,mcp__plugin_mempalace_mempalace"),
    "codex": ("mempalace", "-s danger-full-access"),
    "gemini": ("mempalace", "--yolo -m gemini-2.5-pro"),
}


def installing(client, clone):
    return {
        "claude-code": [["plugin", "marketplace", "add", clone], ["plugin", "install", PLUGIN]],
        "codex": [["plugin", "marketplace", "add", clone], ["plugin", "add", PLUGIN]],
        "gemini": [["extensions", "install", clone / "plugins/gemini", "--consent"]],
    }[client]


def remember_a_pitfall(palace, home):
    for day in (1, 2, 3):
        past = ClaudeCode(home / f"past/{day}.jsonl", f"past-{day}", start=datetime.now(UTC) - timedelta(days=day))
        past.user("Run the checks of the shop.")
        past.fail(FAILING, f"ImportError: Failed to import test module: shop_checks\n{ERROR}")
        past.run(f"PYTHONPATH=tools {FAILING}", "ok")
    palace.mining.conversations(home / "past")
    palace.unasked.dismiss("commands")


@pytest.mark.parametrize("client", CALLS)
def test_the_plugin_works_alone_and_doubles_nothing_beside_install(client, drive, shared, home, monkeypatch):
    monkeypatch.setenv("PATH", f"{support.BIN}{os.pathsep}{os.environ['PATH']}")
    repository(home / "project")
    support.git(home, "clone", "--quiet", support.ROOT, "clone")
    # No plugin can make Codex wait for its server, so the manual asks the user for this.
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text("mcp_optional_startup_grace_ms = 20000\n", encoding="utf-8")
    for words in installing(client, home / "clone"):
        command = [shared / "tools/loopback-only", Path(os.environ["AGENT_CLIENTS"], PROGRAMS[client]), *words]
        clean = {"PATH": os.environ["PATH"], "HOME": str(home), "GEMINI_API_KEY": "dummy"}
        done = subprocess.run(command, env=clean, input="y\n", capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
    with Palace() as palace:
        palace.remember(DECISION, room="decisions")
        palace.remember(NOTE, wing="elsewhere")
        remember_a_pitfall(palace, home)

    server, options = CALLS[client]
    for said, wiring in (("We chose Alembic for migrations.", "by its plugin"), ("We chose Celery.", "stands down")):
        if wiring == "stands down":
            cli("install", client)
            server = "mempalace"
        if client == "codex":
            drive(client, APPROVE, "--tui")
        replies = [{"mcp": [server, "mempalace_search", {"query": "quokka"}]}, {"shell": FAILING}, {"text": "Noted."}]
        if client == "codex":  # It shows the model its servers' tools only when a script asks.
            search = f'await tools.mcp__{server}__mempalace_search({{query: "quokka"}})'
            replies[0] = {"js": f"text({search}); text(Object.keys(tools).join(' '));"}
        first, second, third = drive(client, [{"user": said, "replies": replies}], f"--args={options}")
        assert first.count(DECISION) == 1, "one briefing"
        assert NOTE not in first and NOTE in second
        assert len(set(re.findall(r"\w*mempalace_get_taxonomy", second))) == 1, "one set of tools"
        assert third.count("mempalace-recall") == second.count("mempalace-recall") + 2, "one hint"
        with Palace() as palace:
            eventually(lambda: not palace.status().pending and support.stored(palace, f"t.text = '{said}'"))  # noqa: B023
            [drawer] = support.stored(palace, f"t.text = '{said}'")
            with palace.store.read() as db:
                assert db.execute("SELECT count(*) FROM occurrences WHERE drawer = ?", [drawer.n]).fetchone()[0] == 1
        [check] = [one for one in cli_json("doctor")["checks"] if one["name"] == client]
        assert check["state"] == "ok" and wiring in check["detail"]
