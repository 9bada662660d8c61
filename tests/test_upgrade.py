"""Upgrading a release in place, with its agents wired and its worker running."""

import gzip
import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

from tests import support, transcripts
from tests.released import Released
from tests.support import cli, cli_json, eventually, workers

DECISION = "We decided to keep the orders in PostgreSQL because refunds need transactions."


def format_of(path):
    with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def test_the_stored_commands_go_on_working_and_the_old_worker_gives_way(version, tmp_path, home, folder, monkeypatch):
    release = Released(tmp_path / "release", version)
    monkeypatch.setenv("PYTHONPATH", str(release.folder))
    (home / ".claude").mkdir()
    assert cli("--version").stdout.split()[-1] == f"{version}.0"
    cli("install", "claude", "--no-backfill")
    cli("add", "The cat sleeps on the sofa.")
    cli("search", "feline napping")
    eventually(lambda: len(workers()) == 1)
    [old] = workers()

    shutil.rmtree(release.folder / "mempalace_mcp")
    (release.folder / "mempalace_mcp").symlink_to(support.ROOT / "mempalace_mcp")
    line = json.loads((home / ".claude" / "settings.json").read_bytes())["hooks"]["Stop"][0]["hooks"][0]["command"]
    transcript = transcripts.ClaudeCode(home / "chat.jsonl", "s").user(DECISION).assistant("Understood.")
    event = {"hook_event_name": "Stop", "session_id": "s", "cwd": os.getcwd(), "transcript_path": str(transcript)}
    subprocess.run(line, shell=True, input=json.dumps(event).encode(), check=True, capture_output=True)

    # The hook alone brings about the change of worker, the migration and the capture.
    eventually(lambda: old not in workers() and support.files_holding(folder, "refunds need transactions"))
    entry = json.loads((home / ".claude.json").read_bytes())["mcpServers"]["mempalace"]
    server = support.Server(command=[entry["command"], *entry["args"]])
    assert server.call("search", query="feline napping")["results"][0]["text"] == "The cat sleeps on the sofa."
    assert server.call("search", query="where are orders kept")["results"][0]["text"] == DECISION
    server.close()
    assert cli_json("status")["problems"] == []
    start = json.dumps({"hook_event_name": "SessionStart", "session_id": "next", "cwd": os.getcwd()})
    for is_told in (True, False):
        reply = json.loads(subprocess.run(line, shell=True, input=start.encode(), capture_output=True).stdout)
        assert ("Run: mempalace install" in reply.get("systemMessage", "")) == is_told
        if is_told:
            cli("install", "claude", "--no-backfill")
    number = {"1.0": 1, "1.1": 2}[version]
    assert format_of(folder / "backups" / f"format-{number}.db") == number


def test_a_read_only_palace_of_format_1_is_searched_and_left_as_it_is(folder):
    support.configure(folder, "[worker]\nenabled = false")
    stored = gzip.decompress((support.ROOT / "tests" / "format1" / "palace.db.gz").read_bytes())
    (folder / "palace.db").write_bytes(stored)
    with support.read_only(folder):
        found = cli_json("search", "orders SQLite", "--wing", "shop", preexec_fn=support.obey_permissions)
    assert found["results"][0]["text"] == "Orders are kept in SQLite."
    assert (folder / "palace.db").read_bytes() == stored
