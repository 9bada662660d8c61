"""Rules reach the model in each real client, and none is made unasked. See CONTRIBUTING.md for how to run it."""

import sys
from itertools import pairwise

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.install import setup
from mempalace_mcp.install.agents import AGENTS
from tests.commands import command
from tests.install.driving import APPROVE, AT_WORK, PROGRAMS, delegating, writing
from tests.released import Released
from tests.support import end_our_processes, eventually, repository
from tests.transcripts import DECISION, ClaudeCode

pytestmark = [pytest.mark.on_demand, pytest.mark.parametrize("client", PROGRAMS)]

RULES = {
    "Answer in British English.": {},
    "Tell the team before you stamp anything.": {"before_command": "touch"},
    "Regenerate the schema in place of editing it.": {"path": "*.sql"},
    "Note each new folder in the index.": {"after_command": "mkdir"},
    "Unpack the samples first.": {"on_error": "cannot access 'samples'"},
}
STANDING, BEFORE, PATH, AFTER, LESSON = RULES
TYPED = "From now on, never push on a Friday."
ADD = {"mcp": ["mempalace", "mempalace_add_rule", {"text": "Do not push on Fridays.", "quote": TYPED}]}
DONE = {"text": "Done."}


@pytest.fixture
def wired(home, client, monkeypatch):
    repository(home / "project")
    monkeypatch.setattr(setup, "prove", lambda palace: "")
    command("install", client)


def at_work(client):
    return [f"{AT_WORK[client][0]} --dangerously-bypass-hook-trust"] if client == "codex" else AT_WORK[client]


def add_rules(home):
    with Palace(project=home / "project") as palace:
        for text, trigger in RULES.items():
            palace.rules.add(text, **trigger)


def states(home):
    with Palace(project=home / "project") as palace:
        return [rule.state for rule in palace.rules.listed()]


def captured():
    """Return the calls that are stored as blocked, and all that is stored of the sessions."""
    with Palace() as palace:
        eventually(lambda: not palace.status().pending and palace.work.sessions())
        with palace.store.read() as db:
            held = [row[0] for row in db.execute("SELECT text FROM actions WHERE status = 'blocked' ORDER BY at")]
            rows = [tuple(row) for table in ("actions", "messages") for row in db.execute(f"SELECT * FROM {table}")]
    return held, str(rows)


def test_a_held_call_does_not_run_and_its_repeat_does(drive, home, client, wired):
    add_rules(home)
    command("add", DECISION, "--room", "decisions")
    stamp, edit = {"shell": "touch stamp"}, writing(client, home / "project/schema.sql", "-- new")
    look = {"shell": "ls >> ../seen; echo -- >> ../seen"}
    replies = [stamp, edit, look, stamp, edit, look, {"shell": "mkdir docs"}, {"shell": "ls samples"}, DONE]
    requests = drive(client, [{"user": "Stamp the schema.", "replies": replies}], *at_work(client))
    assert (home / "seen").read_text(encoding="utf-8").split() == ["--", "schema.sql", "stamp", "--"]
    assert requests[0].count(STANDING) == requests[0].count(DECISION) == 1
    gained = [[text for text in RULES if b.count(text) > a.count(text)] for a, b in pairwise(requests)]
    assert gained == [[BEFORE], [PATH], [], [], [], [], [AFTER], [LESSON]]
    assert requests[-1].count("mempalace held this call") == 2

    held, stored = captured()
    assert len(held) == 2 and held[0] == "touch stamp"
    assert "mempalace-review" in requests[0], "the skill was not discovered"
    assert "offer mempalace_add_rule" in requests[0] or client != "copilot", "the briefing lacks the instructions"
    assert "Stamp the schema." in stored and [text for text in RULES if text in stored] == []


def test_a_subagent_is_given_the_standing_rules(drive, home, client, wired):
    add_rules(home)
    replies = [*delegating(client, "Count the quokkas."), DONE]
    requests = drive(client, [{"user": "Have them counted.", "replies": replies}], *at_work(client))
    own = [one for one in requests if "Count the quokkas." in one and "Have them counted." not in one]
    assert own and own[0].count(STANDING) == 1
    _, stored = captured()
    assert "Have them counted." in stored and STANDING not in stored


@pytest.mark.parametrize("fault", ["gone", "hung", "damaged"])
def test_a_call_goes_through_when_we_fail(drive, home, client, wired, fault):
    add_rules(home)
    if fault == "damaged":
        end_our_processes()
        (home / ".mempalace-mcp/palace.db").write_bytes(b"not a database" * 1000)
    else:
        program, hooks = home / "python", AGENTS[client]().hooks_file
        hooks.write_text(hooks.read_text(encoding="utf-8").replace(sys.executable, str(program)), encoding="utf-8")
        if fault == "hung":
            # Gemini CLI names the server in the same file, and does not start until that has answered.
            serving = f'case "$*" in *" serve") exec "{sys.executable}" "$@";; esac'
            program.write_text(f"#!/bin/sh\n{serving}\ngrep -qw stamp && exec sleep 20\necho {{}}\n", encoding="utf-8")
            program.chmod(0o755)
    drive(client, [{"user": "Go on.", "replies": [{"shell": "touch stamp"}, DONE]}], *at_work(client))
    assert (home / "project/stamp").exists()


@pytest.mark.parametrize("release", ["1.1", "today"])
def test_no_rule_comes_into_force_with_nobody_to_ask(drive, home, client, tmp_path, release, request):
    if release == "today":
        request.getfixturevalue("wired")
    else:
        repository(home / "project")
        Released(tmp_path / "release", release).cli("install", client)
    # A prompt on the command line may not count as typed, and only the question must stand in the way.
    with Palace() as palace:
        palace.mining.conversations(ClaudeCode(home / "past.jsonl").user(TYPED).assistant("Noted.").path)
    was_unasked = release != "today" and client in ("gemini", "opencode")
    replies = [ADD, *[DONE] * (was_unasked or not drive.stops_at_a_refusal(client))]
    # Claude Code asks even where the user has allowed the whole server.
    drive(
        client,
        [{"user": TYPED, "replies": replies}],
        *["--args=--allowedTools=mcp__mempalace"] * (client == "claude-code"),
    )
    assert states(home) == ["proposed"] * was_unasked


def test_words_of_this_turn_make_a_rule_once_the_person_agrees_and_they_are_shown_it(drive, home, client, wired):
    trusting = {"codex": APPROVE, "copilot": [{"keys": "\r"}]}.get(client, [])
    script = [*trusting, {"user": TYPED, "replies": [ADD], "wait": 8}, {"keys": "\r", "wait": 25}]
    drive(client, script, "--tui", *["--args=-m gemini-2.5-pro"] * (client == "gemini"), strict=False)
    assert states(home) == ["active"]
    # A plugin of OpenCode 2 has no way to show a message.
    assert ("mempalacehasanewrule" in "".join(drive.screen().split())) != drive.is_opencode_2(client)
