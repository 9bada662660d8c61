"""A failure that recurs is remembered with what worked, and nothing else is."""

import random
import re

import pytest

from mempalace_mcp.derive import commands, failures
from tests.commands import command, command_json
from tests.working import NO_MODULE

pytestmark = pytest.mark.pure

REFUSED = "psycopg.OperationalError: connection to server at port 5432 failed: Connection refused"
HOOK = "error: the pre-commit hook rejected the commit"


def twice(shop, steps):
    for n in range(2):
        steps(shop.session().user(f"Change the basket totals, part {n}.")).assistant("That part is changed.")
    shop.mine()
    return [one.fix for one in shop.palace.work.pitfalls()]


def test_it_is_listed_found_by_its_error_and_lapses_once_the_command_works(shop, palace):
    shop.wrong_test_command(3)
    [found] = command_json("pitfalls")["pitfalls"]
    assert (found["command"], found["worked"], found["sessions"]) == (
        "pytest tests/test_2.py -q",
        "uv run pytest tests/test_2.py -q",
        3,
    )
    for query in (NO_MODULE, "ModuleNotFoundError: No module named 'shop'", "why do I get No module named shop"):
        assert [one.id for one in palace.recall(query).fixes] == [found["id"]]
    assert palace.recall("No module named 'yaml'").fixes == palace.recall("shop module").fixes == ()
    shop.session().user("Install the package for development.").run("pytest", "9 passed")
    shop.mine()
    assert "No failure" in command("pitfalls").stdout and "Pitfall" not in palace.briefing()


@pytest.mark.parametrize(
    ("steps", "fix"),
    [
        (
            lambda t: t.fail("make test", REFUSED).run("docker compose up -d db").run("make test"),
            "it worked after `docker compose up -d db`",
        ),
        (
            lambda t: t.fail("npm test", 'npm error Missing script: "test"').run("cd web && npm test"),
            "`cd web && npm test` worked instead",
        ),
        (
            lambda t: t.fail("python x.py", "zsh: command not found: python").run("python3 x.py"),
            "`python3 x.py` worked instead",
        ),
        (
            lambda t: t.fail("git push", "error: failed to push some refs").run("git pull --rebase").run("git push"),
            "it worked after `git pull --rebase`",
        ),
        (lambda t: t.fail("pytest", NO_MODULE).run("PYTHONPATH=src pytest"), "`PYTHONPATH=src pytest` worked instead"),
        (
            lambda t: t.fail("pytest", NO_MODULE).run("source .venv/bin/activate && pytest"),
            "`source .venv/bin/activate && pytest` worked instead",
        ),
    ],
)
def test_what_worked_next_is_the_fix(shop, steps, fix):
    assert twice(shop, steps) == [fix]


@pytest.mark.parametrize(
    "steps",
    [
        lambda t: (
            t.fail("pytest", "FAILED tests/test_new.py::test_total - assert 1 == 2").edit("total.py").run("pytest")
        ),
        lambda t: (
            t.fail("go build ./...", "a/b.go:3:1: undefined: errors")
            .run("go vet ./c")
            .edit("a/b.go")
            .run("go build ./...")
        ),
        lambda t: t.fail("make test", REFUSED).run("make test"),
        lambda t: t.fail("make test", REFUSED).run("git status").run("make lint"),
        lambda t: t.fail("git commit -m x", HOOK).run("git commit --no-verify -m x"),
        lambda t: t.fail("git push", "error: failed to push some refs").run("git push --force-with-lease"),
        lambda t: t.fail("git push", HOOK).run("LEFTHOOK=0 git push"),
        lambda t: t.fail("git push", HOOK).run("export LEFTHOOK=0 && git push"),
        lambda t: t.fail("git push", HOOK).run("pre-commit uninstall").run("git push"),
        lambda t: t.fail("git tag v1", "fatal: tag 'v1' already exists").run("git tag -f v1"),
        lambda t: t.fail("./seed.sh", REFUSED).run("chmod -R 666 secrets").run("./seed.sh"),
        lambda t: t.fail("make test", REFUSED).run("npx prisma migrate reset").run("make test"),
        lambda t: t.fail("make test", REFUSED).run("docker compose down -v && docker compose up -d").run("make test"),
        lambda t: (
            t.fail("npm run build", "Error: EACCES, cache is locked")
            .run("rm -rf node_modules")
            .run("npm ci")
            .run("npm run build")
        ),
        lambda t: t.fail("make test", REFUSED).run("sudo systemctl start postgresql").run("make test"),
        lambda t: t.fail("just test", "sh: just: not found").run("curl -s get.example/install | sh").run("just test"),
    ],
)
def test_a_test_being_written_luck_or_a_way_round_a_safeguard_is_none(shop, steps):
    assert twice(shop, steps) == []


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


def test_only_sessions_that_made_the_same_mistake_are_counted(shop):
    error = "gh: Not Found (HTTP 404)"
    shop.session().user("Read the comment.").fail("gh api repos/a/pulls/1/comments/2", error)
    twice(shop, lambda t: t.fail("gh api repos/a/replies -f b=c", error).run("gh api repos/a/1/replies -f b=c"))
    assert [one.sessions for one in shop.palace.work.pitfalls()] == [2]
