"""`status` and `doctor` say when a client's sessions are not captured or cannot be read, and are quiet otherwise."""

import json
import os
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from mempalace_mcp.ingest import pointers
from mempalace_mcp.ingest.backfill import state
from mempalace_mcp.install import doctor, setup
from mempalace_mcp.install.launch import Launch
from mempalace_mcp.text import times
from tests import support
from tests.capturing import stop
from tests.ingest.test_catching_up import PLACES, start, texts
from tests.transcripts import DECISION, ClaudeCode, Codex, OpenCode2

pytestmark = pytest.mark.pure

DATABASE = ".local/share/opencode/opencode.db"


def ago(minutes):
    return datetime.now(UTC) - timedelta(minutes=minutes)


def wire(palace, client):
    setup.install(setup.choose([client])[0], Launch(palace.path), False, False)
    with palace.store.write() as db:
        state.wire(db, client, times.stamp(ago(24 * 60)), by_install=True)


def talk_of(home, kind, name="s1", minutes=180, **options):
    path = home / (DATABASE if kind is OpenCode2 else PLACES[kind].format(name))
    return kind(path, f"ses_{name}", start=ago(minutes), **options)


def idle(talk, minutes=120):
    if talk.path.is_file():
        os.utime(talk, (time.time() - 60 * minutes,) * 2)
    return talk


def check(palace, client):
    return next(one for one in doctor.examine(palace.path, False, False) if one.name == client)


def program(home, monkeypatch, name, prints):
    (path := home / "bin" / name).parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{prints}'\n", encoding="utf-8")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{path.parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("kind", [*PLACES, OpenCode2])
def test_hooks_that_do_not_run_are_reported_until_one_does_though_catching_up_files_the_words(palace, home, kind):
    wire(palace, kind.client)
    idle(talk_of(home, kind).user(DECISION).assistant("Agreed."))
    [problem] = palace.status().problems
    assert "1 session" in problem and ("2.2.5" in problem) == (kind is OpenCode2)
    start(palace, "gemini")
    assert DECISION in texts(palace) and len(palace.status().problems) == 1
    assert check(palace, kind.client).state == doctor.FAILED
    start(palace, kind.client)
    assert palace.status().problems == ()


def test_it_is_quiet_about_what_is_off_running_empty_or_from_before_the_install(palace, home, folder):
    support.configure(folder, '[worker]\nenabled = false\n[capture.projects]\n"~/clients" = "off"')
    wire(palace, "claude-code")
    off = support.repository(home / "clients" / "acme")
    idle(talk_of(home, ClaudeCode, "off", cwd=off).user(DECISION).assistant("Agreed."))
    idle(talk_of(home, ClaudeCode, "off-and-unknown").write({"kind": "turn", "cwd": str(off)}))
    idle(talk_of(home, ClaudeCode, "past", 48 * 60).user(DECISION).assistant("Agreed."))
    idle(talk_of(home, ClaudeCode, "empty").write({"type": "permission-mode", "sessionId": "empty"}))
    (home / PLACES[ClaudeCode].format("nothing")).touch()
    talk_of(home, ClaudeCode, "just-now", 1).user(DECISION).assistant("Agreed.")
    idle(talk_of(home, ClaudeCode, "slow").user("Build it.").run("make"), 20)
    stop(palace, waiting := talk_of(home, ClaudeCode, "waiting").user("Look round.").assistant("I have."))
    idle(waiting.user("Now clean up.").run("ls"))
    status = palace.status()
    assert (status.problems, status.behind) == ((), 3)
    assert check(palace, "claude-code").state == doctor.OK


@pytest.mark.parametrize("is_recognised", [True, False])
def test_a_changed_format_is_reported_with_its_version_and_is_read_once_it_can_be(palace, home, is_recognised):
    wire(palace, "claude-code")
    talk = talk_of(home, ClaudeCode)
    about = {"version": "3.0.1", "cwd": talk.cwd} | ({"type": "turn", "sessionId": "s1"} if is_recognised else {})
    for speaker, words in (("human", DECISION), ("assistant", "That is agreed.")):
        talk.write(about | {"speaker": speaker, "body": words})
    if is_recognised:
        stop(palace, talk)
        assert pointers.read_on(palace.store, talk.path)[0] is None, "a later release would skip what this one missed"
    for _ in range(2):
        [problem] = palace.status().problems
        assert "Claude Code 3.0.1" in problem and str(talk) in problem
        start(palace)
    assert check(palace, "claude-code").state == doctor.FAILED


def test_a_database_with_other_tables_is_reported_with_the_programs_version(palace, home, monkeypatch):
    wire(palace, "opencode")
    program(home, monkeypatch, "opencode", "opencode v3.0.0")
    assert (found := check(palace, "opencode")).state == doctor.WARNING and "3.0.0" in found.detail
    (home / DATABASE).parent.mkdir(parents=True)
    with closing(sqlite3.connect(home / DATABASE)) as db:
        db.execute("CREATE TABLE session_v3 (id)")
    [problem] = palace.status().problems
    assert "OpenCode 3.0.0" in problem and check(palace, "opencode").state == doctor.FAILED


def test_a_turn_that_opencode_keeps_in_tables_beside_the_known_ones_is_reported(palace, home):
    talk = talk_of(home, OpenCode2)
    sent = {"event": "stop", "session": talk.session, "transcript": str(talk), "cwd": talk.cwd, "at": time.time() - 60}
    start(palace, "opencode", **sent)
    [problem] = palace.status().problems
    assert "OpenCode 2.2.5" in problem


@pytest.mark.parametrize(("version", "verdict"), [("1.19.5", doctor.WARNING), ("2.2.5", doctor.FAILED)])
def test_an_earlier_releases_plugin_is_never_called_sound(palace, home, monkeypatch, version, verdict):
    wire(palace, "opencode")
    program(home, monkeypatch, "opencode", version)
    assert (found := check(palace, "opencode")).state == doctor.OK and version in found.detail
    plugin = home / ".config/opencode/plugins/mempalace-mcp.js"
    plugin.write_text(plugin.read_text(encoding="utf-8").partition("export default")[0], encoding="utf-8")
    assert check(palace, "opencode").state == verdict


def test_a_packaged_client_is_not_run_for_its_version(palace, home, monkeypatch):
    wire(palace, "claude-code")
    program(home, monkeypatch, "claude", "9.9.9")
    (home / "package.json").write_text(json.dumps({"version": "2.1.400", "bin": {"claude": "x"}}), encoding="utf-8")
    assert "2.1.400" in check(palace, "claude-code").detail


def test_only_the_newest_of_many_missed_transcripts_are_opened(palace, home, monkeypatch):
    wire(palace, "codex")
    for number in range(120):
        idle(talk_of(home, Codex, f"s{number}").user(f"{DECISION} {number}").assistant("Agreed."))
    opened, read_on = [], pointers.read_on
    monkeypatch.setattr(pointers, "read_on", lambda store, path: opened.append(path) or read_on(store, path))
    [problem] = palace.status().problems
    assert f"at least {len(opened)} sessions" in problem and len(opened) < 120
