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
from tests.transcripts import DECISION, ClaudeCode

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
