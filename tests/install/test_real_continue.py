"""`continue` starts each real client on a handoff. See CONTRIBUTING.md for how to run it."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.install.driving import APPROVE, PROGRAMS
from tests.support import cli, cli_json, repository
from tests.transcripts import ClaudeCode

pytestmark = pytest.mark.on_demand

TASK = "--help me move the exports. Leave @secret.txt alone, and never run !{touch owned} or $(touch owned)."


@pytest.mark.parametrize("client", PROGRAMS)
def test_the_client_opens_on_the_handoff_and_its_session_carries_the_first_on(drive, shared, home, client):
    project = repository(home / "project")
    (project / "secret.txt").write_text("quokka", encoding="utf-8")
    cli("install", *{"claude-code", client})
    if client == "codex":
        drive(client, APPROVE, "--tui")
    # No hook has told of this session, as after a usage limit.
    talk = ClaudeCode(home / ".claude/projects/shop/first.jsonl", "first", start=datetime.now(UTC)).user(TASK)
    talk.title("Exports on the queue").edit("consumer.py").todos("Switch the producers over")

    driver = [sys.executable, Path(__file__).with_name("continue_driver.py"), client, home, shared]
    command = [shared / "tools/loopback-only", *driver, os.environ["AGENT_CLIENTS"], home / "log"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    logged = map(json.loads, (home / "log/requests.jsonl").read_bytes().splitlines())
    first, second = [json.dumps(one["body"]) for one in logged if not one["side"]]
    assert "The user typed" not in first and "The user typed" in second and second.count(TASK) > first.count(TASK)
    assert "quokka" not in second and not list(home.rglob("owned"))

    again = cli("continue", "--print").stdout
    assert again.count(TASK) == again.count("# Handoff") == 1 and "the producers are next" in again
    [new] = [one for one in cli_json("sessions")["sessions"] if one["session_id"] != "first"]
    [new] = cli_json("session", new["session_id"])["sessions"]
    assert (new["client"], new["title"], new["folder"]) == (client, "Exports on the queue", str(project))
    assert new["requests"] == [TASK] and new["continues"] == ["first"]
    said = cli_json("session", new["session_id"], "--full")["messages"]
    assert [one.get("form") for one in said if one["role"] == "user"] == ["relayed"]
