import json
import os
import subprocess
import sys

import pytest

from mempalace_mcp import clients, home
from mempalace_mcp.clients import CLIENTS, HOOKED, Client
from mempalace_mcp.install.agents import AGENTS
from mempalace_mcp.readers.agents.registry import READERS
from tests import support
from tests.transcripts import EVERY_FORMAT

pytestmark = pytest.mark.pure


def test_every_client_has_a_reader_an_installer_an_example_and_a_test_transcript():
    assert set(READERS) == {*HOOKED, *(name for name, one in CLIENTS.items() if one.history)}, (
        "list its reader in readers/agents/registry.py"
    )
    assert set(AGENTS) == set(CLIENTS), "list its installer in install/agents/__init__.py"
    examples = [*support.ROOT.glob("hooks/*.json"), *support.ROOT.glob("mempalace_mcp/install/agents/*.js")]
    assert {path.stem for path in examples} == set(HOOKED), "add hooks/NAME.json"
    assert {kind.client for kind in EVERY_FORMAT} == set(READERS), "add its format to tests/transcripts"


@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_a_row_is_whole_and_frozen(client):
    assert [field for field in Client.__annotations__ if not hasattr(client, field)] == []
    assert [
        field
        for field, value in vars(type(client)).items()
        if field[0] != "_" and not callable(value) and field not in {*dir(Client), *Client.__annotations__}
    ] == []
    kinds = {kind for kind, _ in client.events.values()}
    assert kinds <= {"start", "prompt", "stop", "compact", "end", "before", "tool", "tool failed", "subagent"}
    assert not kinds or {clients.START, clients.STOP} <= kinds
    with pytest.raises(AttributeError):
        client.name = "other"


def test_the_hook_imports_nothing_slow():
    code = "import sys, mempalace_mcp.hook.entry; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-S", "-c", code], cwd=support.ROOT, capture_output=True, text=True, check=True
    )
    assert not {"typing", "dataclasses", "pathlib"} & set(done.stdout.split())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_event_in_unicode_is_read_and_any_other_is_a_recorded_failure(folder, encoding):
    event = {"hook_event_name": "UserPromptSubmit", "cwd": os.getcwd(), "prompt": "Où est le café ?"}
    done = support.cli("hook", "--client", "codex", stdin=json.dumps(event, ensure_ascii=False).encode(encoding))
    assert done.stdout == "{}\n"
    failure = folder / home.HOOK_FAILURE
    assert "another encoding" in failure.read_text("utf-8") if encoding == "cp1252" else not failure.exists()
