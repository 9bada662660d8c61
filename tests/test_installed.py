"""The package as a user gets it: outside the checkout, with no development dependency. It needs the network.

Run: PYTHONS="python3.11 python3.13" pytest -m on_demand tests/test_installed.py, with uv on the PATH.
"""

import json
import os
import shutil
import subprocess
import sys
import urllib.request

import pytest

from tests import support
from tests.released import COMMITS
from tests.transcripts import DECISION, ClaudeCode
from tests.working import NO_MODULE

pytestmark = pytest.mark.on_demand

PYTHONS = os.environ.get("PYTHONS", sys.executable).split()


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def downloads(tmp_path_factory):
    if not shutil.which("uv"):
        pytest.skip("uv is not on the PATH")
    cache = tmp_path_factory.mktemp("downloads")
    return {"UV_CACHE_DIR": str(cache / "uv"), "PIP_CACHE_DIR": str(cache / "pip"), "PIP_NO_COMPILE": "0"}


@pytest.fixture(scope="session")
def sources(tmp_path_factory, downloads):
    built = tmp_path_factory.mktemp("built")
    run("uv", "build", "--out-dir", built, support.ROOT, env=os.environ | downloads)
    return {"wheel": next(built.glob("*.whl")), "git": f"git+{support.ROOT.as_uri()}"}


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("python", PYTHONS)
def test_it_installs_captures_searches_and_serves_its_page(python, installer, source, sources, downloads, home):
    if installer == "pip":
        run(python, "-m", "venv", home / "venv")
        run(home / "venv" / "bin" / "pip", "install", sources[source], env=os.environ | downloads)
    else:
        run("uv", "tool", "install", "--python", python, sources[source], env=os.environ | downloads)
    program = home / {"pip": "venv", "uv": ".local"}[installer] / "bin" / "mempalace"
    (home / ".claude").mkdir()
    run(program, "install", "claude-code")

    [[wired]] = [g["hooks"] for g in json.loads((home / ".claude" / "settings.json").read_bytes())["hooks"]["Stop"]]
    talk = ClaudeCode(home / "talk.jsonl").user(DECISION)
    event = {"hook_event_name": "Stop", "session_id": "one", "transcript_path": str(talk), "cwd": os.getcwd()}
    assert wired["command"].startswith(str(home))
    assert run("sh", "-c", wired["command"], input=json.dumps(event)).strip() == "{}"
    found = json.loads(run(program, "search", "which database?", "--json"))
    assert found["results"][0]["text"] == DECISION and found["results"][0]["similarity"] > 0.2

    with subprocess.Popen([program, "ui", "--no-browser"], stdout=subprocess.PIPE, text=True) as page:
        try:
            address = page.stdout.readline().strip()
            browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
            assert "PostgreSQL" in browser.open(address).read().decode()
        finally:
            page.terminate()
    assert json.loads(run(program, "doctor", "--json"))["ok"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_upgrades_a_wired_release_1_and_does_the_whole_job(source, sources, downloads, home):
    def install(package):
        run("uv", "pip", "install", "--python", home / "venv", package, env=os.environ | downloads)

    def hook(event, talk, **fields):
        settings = json.loads((home / ".claude" / "settings.json").read_bytes())
        sent = {"hook_event_name": event, "session_id": talk.session, "transcript_path": str(talk), "cwd": os.getcwd()}
        return run("sh", "-c", settings["hooks"][event][0]["hooks"][0]["command"], input=json.dumps(sent | fields))

    run("uv", "venv", "--python", sys.executable, home / "venv")
    install(f"git+{support.ROOT.as_uri()}@{COMMITS['1.1']}")
    program = home / "venv" / "bin" / "mempalace"
    (home / ".claude").mkdir()
    run(program, "install", "claude-code")
    talk = ClaudeCode(home / "old.jsonl", "old").user(DECISION).edit("invoices.py").fail("pytest", NO_MODULE)
    hook("Stop", talk.run("uv run pytest").assistant("The invoice service now uses it."))
    assert DECISION in run(program, "search", "which database?")

    install(sources[source])
    assert "Run: mempalace install" in subprocess.run([program, "doctor"], capture_output=True, text=True).stdout
    run(program, "install", "claude-code", "opencode")
    support.eventually(lambda: "invoices.py" in run(program, "sessions"))
    new = ClaudeCode(home / "new.jsonl", "new")
    assert "PostgreSQL" in hook("SessionStart", new) and "old" in run(program, "why", "invoices.py")
    failure = {"tool_name": "Bash", "tool_input": {"command": "pytest"}, "error": NO_MODULE}
    assert "uv run pytest" in hook("PostToolUseFailure", new, **failure)
    assert json.loads(run(program, "doctor", "--json"))["ok"]
