"""The list of commands, forgetting, and the short forms of ids and dates."""

import re
from datetime import timedelta

import pytest
import typer

from mempalace_mcp.cli.app import app
from mempalace_mcp.text import times
from tests import support
from tests.commands import command, command_json
from tests.work_done import did, worked

pytestmark = pytest.mark.pure

OLD, NEW = (f"The API listens on port {port}." for port in (8080, 9090))


def answers(palace):
    return sorted(one for one in support.texts(palace.recall("API port", counted=False)) if "API" in one)


def follow(printed, start):
    """Run the command that another one suggested."""
    return command(*re.search(f"mempalace ({start} \\w+)", printed.stdout)[1].split())


def test_help_lists_each_command_once_by_task_with_the_everyday_ones_first():
    text = command("--help").stdout
    listed = re.findall(r"^  ([a-z][a-z-]+)  +[A-Z]", text, re.MULTILINE)
    assert sorted(listed) == sorted(typer.main.get_command(app).commands) and listed[0] == "search"
    assert text.index("Look at") < text.index("  forget ") < text.index("Serve agents") < text.index("  token ")


def test_what_is_forgotten_is_shown_hidden_and_brought_back(palace):
    drawer = palace.remember(OLD).drawer_id
    done = command("forget", drawer[2:7])
    assert OLD in done.stdout and answers(palace) == [] and palace.get(drawer).history[-1].by == "user"
    assert "hidden already" in command("forget", drawer).stdout
    assert command_json("forget", drawer)["trust_status"] == "historical"
    follow(done, "restore")
    assert answers(palace) == [OLD]


def test_forgetting_a_correction_leaves_what_was_wrong_hidden_and_says_so(palace):
    old = palace.remember(OLD).drawer_id
    done = command("forget", palace.remember(NEW, supersedes=old).drawer_id)
    assert f"{old}, which stays hidden" in done.stdout and OLD in done.stdout and answers(palace) == []
    follow(done, "restore")
    assert answers(palace) == [OLD]


def test_the_start_of_an_id_is_enough_unless_it_could_mean_two(palace, home):
    for name, word in (("abc-1", "invoice"), ("abd-2", "basket")):
        run = palace.mining.conversations(worked(home / f"{name}.jsonl", word, session=name).path).run
    assert command_json("working", "abd")["session_id"] == "abd-2"
    assert "abd-2 is a session, not a drawer" in command("forget", "abd", code=1).stderr
    for arguments in (["working", "ab"], ["purge", "--yes", "--session", "ab"], ["undo", "r_"]):
        assert "Give more of it" in command(*arguments, code=1).stderr
    assert command_json("undo", run[:-2], "--dry-run")["run"] == run
    assert "Session abc-1: Round the invoice" in command("purge", "--session", "abc", "--dry-run").stdout
    command("purge", "--yes", "--session", "abc")
    assert did(palace, "invoice") == [] and did(palace, "basket")
    palace.remember(OLD)
    [conflict] = palace.remember(NEW).conflicts
    command("conflicts", "settle", conflict.id[:4])
    assert answers(palace) == [OLD, NEW]
    command("conflicts", "reopen", conflict.id[:4])
    assert answers(palace) == [NEW]


def test_every_since_takes_a_span_and_yesterday(palace):
    now = times.now()
    palace.remember("The launch moved to spring.", recorded_at=now - timedelta(days=4))
    found = [len(command_json("search", "launch", "--since", since)["results"]) for since in ("7d", "yesterday")]
    assert found == [1, 0]

    def taking_since(path, one):
        yield from [path] if any("--since" in option.opts for option in one.params) else []
        for name, inner in getattr(one, "commands", {}).items():
            yield from taking_since([*path, name], inner)

    paths = [path for path in taking_since([], typer.main.get_command(app)) if path != ["search"]]
    assert len(paths) >= 5
    for path in paths:
        command(*path, "--since", "yesterday"), command(*path, "--since", "7d")
        assert "yesterday" in command(*path, "--since", "soon", code=1).stderr


def test_what_is_pinned_or_dismissed_is_listed(palace):
    kept, dropped = (palace.remember(text).drawer_id for text in (OLD, "Lunch is at noon."))
    command("pin", kept), command("dismiss", dropped)
    assert [one["id"] for one in command_json("pin")["pinned"]] == [kept]
    assert "Lunch is at noon." in command("dismiss").stdout
    assert "needs an ID" in command("dismiss", "--undo", code=2).stderr
    command("dismiss", "--undo", dropped)
    assert "Nothing is dismissed" in command("dismiss").stdout and "project  2 drawers" in command("wings").stdout


def test_every_rule_is_printed_however_many_and_however_alike(palace):
    opening = "Before any release, always run the slow tests, the linter and the type checker of the module"
    rules = [f"{opening} {a}{b}x." for a in "bcdfghjklmnpqrs" for b in "aeioubcdfg"]
    for n, rule in enumerate(rules):
        palace.remember(rule, room="preferences", importance=5 if n % 50 == 0 else None)
    assert sorted(command_json("wake-up", "--rules")["rules"]) == sorted(rules)
