"""A failure that recurs is remembered until it stops, with any fix."""

import random
import re

import pytest

from mempalace_mcp.derive import commands, failures
from mempalace_mcp.store import wings
from mempalace_mcp.work import pitfalls
from tests.commands import command, command_json
from tests.working import NO_MODULE

pytestmark = pytest.mark.pure

REFUSED = "psycopg.OperationalError: connection to server at port 5432 failed: Connection refused"


def test_it_is_listed_found_by_its_error_and_lapses_once_the_command_works(shop, palace):
    shop.wrong_test_command(3)
    [found] = command_json("pitfalls")["pitfalls"]
    assert (found["command"], found["worked"], found["sessions"]) == (
        "pytest tests/test_2.py -q",
        "uv run pytest …",
        3,
    )
    for query in (NO_MODULE, "ModuleNotFoundError: No module named 'shop'", "why do I get No module named shop"):
        assert [one.id for one in palace.recall(query).fixes] == [found["id"]]
    assert palace.recall("No module named 'yaml'").fixes == palace.recall("shop module").fixes == ()
    shop.session().user("Install the package for development.").run("pytest", "9 passed")
    shop.mine()
    assert "No failure" in command("pitfalls").stdout and "Pitfall" not in palace.briefing()


def meet(shop, times, line="make test", error=REFUSED):
    for n in range(times):
        talk = shop.session().user(f"Change the basket totals, part {n}.").fail(line, error)
        talk.run("docker compose up -d db").edit("db.py").run("make test | tail")
    shop.mine()


def test_one_with_no_fix_is_briefed_as_a_fact_while_it_is_frequent_and_then_lapses(shop, palace):
    meet(shop, 2)
    [found] = command_json("pitfalls")["pitfalls"]
    assert (found["sessions"], found["fix"], found["worked"]) == (2, "", "") and "Pitfall" not in palace.briefing()
    meet(shop, 1)
    assert re.search(r"`make test`.* 3 of .*Connection refused", palace.briefing())
    assert "docker" not in palace.briefing() + command("pitfalls").stdout and not palace.recall(REFUSED).fixes
    for n in range(pitfalls.LATELY):
        shop.session().user(f"Reword the page about returns, part {n}.").edit("returns.md")
    shop.mine()
    assert not palace.work.pitfalls() and "Pitfall" not in palace.briefing()


def test_what_ran_next_is_kept_for_a_review(shop, palace):
    meet(shop, 2)
    with palace.store.read() as db:
        [found] = pitfalls.current(db, wings.every(db)[0].id)
        latest, _ = pitfalls.sequels(db, found)
    assert (latest.session[:2], latest.command, latest.error) == ("s2", "make test", REFUSED)
    assert latest.then == (("docker compose up -d db", "passed"), ("db.py", "edit"), ("make test | tail", "unknown"))


@pytest.mark.parametrize(
    "step",
    [
        lambda talk: talk.fail("pytest", "FAILED tests/test_new.py::test_total - assert 1 == 2"),
        lambda talk: talk.fail("go build ./...", "a/b.go:3:1: undefined: errors"),
        lambda talk: talk.fail("git merge main", "CONFLICT (content): Merge conflict in a.py"),
        lambda talk: talk.run("npm test 2>&1 | tail", "Error: card declined\nTests: 12 passed, 12 total"),
        lambda talk: talk.run("cat ci.log | tail", REFUSED),
        lambda talk: talk.read("gone.py", error="File does not exist."),
        lambda talk: talk.refuse("git push"),
    ],
)
def test_work_in_progress_or_an_error_that_was_only_shown_is_none(shop, palace, step):
    for n in range(3):
        step(shop.session().user(f"Change the basket totals, part {n}.").edit("basket.py"))
    shop.mine()
    assert not palace.work.pitfalls() and not palace.stats(since="2026-01-01").recurring_errors


@pytest.mark.parametrize(
    ("error", "then", "elsewhere"),
    [
        (NO_MODULE, "uv run pytest", ["uv run pytest"]),
        (NO_MODULE, "VIRTUAL_ENV=/opt/shop pytest", [""]),
        ("bash: pytest: command not found", "uv run pytest", []),
        ("PermissionError: [Errno 1] Operation not permitted: 'cache'", "ls", []),
    ],
)
def test_what_belongs_to_a_machine_is_not_told_to_another(shop, palace, machine, remote, error, then, elsewhere):
    for n in range(3):
        shop.session().user(f"Change the basket totals, part {n}.").fail("pytest", error).run(then)
    shop.mine()
    palace.sync.init(remote)
    (other := machine("other")).sync.init(remote)
    assert len(palace.work.pitfalls()) == 1 and [one.worked for one in other.work.pitfalls()] == elsewhere
    assert ("Pitfall" in other.briefing()) == bool(elsewhere) and "/opt" not in other.briefing()


def test_a_clients_refusals_are_told_apart_by_their_reasons_and_told_to_no_other_client(shop, palace):
    denied = "Permission for this action was denied by the classifier."
    for reason in ("It waits too long", "It waits too long", "It reads a key"):
        talk = shop.session().user("Change the basket totals.").fail("make test", REFUSED)
        talk.call("Bash", {"command": "./run"}, f"{denied} Reason: {reason}.", is_error=True)
    shop.mine()
    with palace.store.read() as db:
        found = [pitfalls.current(db, wings.every(db)[0].id, client) for client in (None, "claude-code", "codex")]
        assert [[len(one.sessions) for one in some] for some in found] == [[3, 2], [3, 2], [3]]


def test_an_error_is_known_again_on_another_machine_but_not_mistaken_for_another():
    def signature(output):
        return failures.signature(failures.lines(output)[0])

    assert signature("ok\n/home/a/.venv/bin/python: No module named pytest") == signature(
        "/usr/bin/python: No module named pytest"
    )
    assert signature("src/a.ts(3,1): error TS2304: no name 'x'") == signature(
        "\x1b[31msrc/a.ts(90,7): error TS2304: no name 'x'"
    )
    assert signature("bash: line 1: uv: command not found") != signature("bash: line 1: tsc: command not found")
    assert failures.lines("[lint] ERROR task failed\nexit status 1\nmake: *** [test] Error 2") == []


def test_a_line_is_split_outside_its_quotes():
    assert commands.steps("cd a && echo 'x; y' 2>&1 | tail; timeout 9 make test") == [
        "cd a",
        "echo 'x; y'",
        "make test",
    ]
    assert commands.checks("cd web && npm run test:unit -- -u | tail") == ["cd web && npm run test:unit -- -u"]
    assert commands.checks("grep pytest README.md; git checkout test") == []


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_commands_gives_a_framed_briefing_and_no_unsafe_fix(shop, palace, seed):
    chance = random.Random(seed)
    words = [
        "pytest",
        "uv run",
        "make",
        "test",
        "cd",
        "a",
        "X=1",
        "&&",
        "|",
        ";",
        "'",
        '"',
        "<<E\n",
        "sudo",
        "--x",
        "#",
    ]
    for _ in range(4):
        talk = shop.session().user("Change the basket totals.")
        for _ in range(40):
            line = " ".join(chance.choices(words, k=chance.randint(1, 4)))
            talk.run(line, chance.choice([NO_MODULE, REFUSED, "a.py:1:1: no such name", ""]), chance.randint(0, 1))
    assert not shop.mine().failed and palace.work.session("s1").failures
    assert len(re.findall(r"<[/\w]", palace.briefing())) == 2 and not any(
        "sudo " in one.worked for one in palace.work.pitfalls()
    )
