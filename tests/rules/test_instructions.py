"""`mempalace instructions` reports the lines of an instruction file that are wrong, and no others."""

from datetime import UTC, datetime

import pytest

from tests import support
from tests.commands import command, command_json
from tests.repositories import Repository
from tests.transcripts import Codex
from tests.working import Shop

pytestmark = pytest.mark.pure

LONG_AGO = "2026-01-01T12:00:00Z"
NO_LIBRARY = "error: no library targets found in package `shop`"
UNKNOWN = "error: unrecognized subcommand 'bun'"


@pytest.fixture
def shop(palace, home):
    return Shop(palace, home)


@pytest.fixture
def code(shop):
    return Repository(shop.folder)


def found(palace):
    return [(one.file, one.line, one.kind, one.subject, one.fix) for one in palace.instructions.check().findings]


GUIDE = """# Shop
Money is in `src/money.py`, and `money.py` has `round_cents()`.
Tax is in `src/tax/rates.py`, and uses `load_rates()`.
Deploy with `npm run deploy`, test with `npm run test`, and add packages with `pnpm add`.
See [the guide](docs/guide.md), [the site](https://example.com/a.md) and [tax](src/tax/).
The bundle is `dist/app.js`. A test is `path/to/test_x.py`, or `src/<name>.py`. We use `requests_cache`.
```sh
./scripts/setup.sh
npm run lint
```
Helpers are in `src/helpers.py`. Commits start with `refactor:`, in src/tax or elsewhere.
`src/old.py` was removed.
`src/old.py` is for old clients. <!-- mempalace:ignore -->
"""


def test_what_the_repository_has_lost_is_found_with_an_empty_palace(palace, code, home):
    files = {
        "src/money.py": "def round_cents(): ...",
        "src/tax/rates.py": "def load_rates(): ...",
        "src/old.py": "refactor",
    }
    scripts = '{"scripts": {"test": "x", "deploy": "y"}}'
    code.write(files | {"CLAUDE.md": GUIDE, "package.json": scripts, "dist/app.js": "2"}).commit()
    code.write({"web/AGENTS.md": "See `src/old.py`, and `src/other.py`."}).commit()
    code.move("src/tax", "lib/levy").edit("lib/levy/rates.py", "...", "...").commit()
    code.edit("lib/levy/rates.py", "load_rates", "read").edit("package.json", "deploy", "ship")
    support.git(code.top, "rm", "-r", "dist", "src/old.py")
    code.write({".gitignore": "dist/"}).commit()
    assert {(*one[:2], *one[3:]) for one in found(palace)} == {
        ("CLAUDE.md", 3, "src/tax/rates.py", "lib/levy/rates.py"),
        ("CLAUDE.md", 3, "load_rates", None),
        ("CLAUDE.md", 4, "deploy", None),
        ("CLAUDE.md", 5, "docs/guide.md", None),
        ("CLAUDE.md", 5, "src/tax/", "lib/levy"),
        ("CLAUDE.md", 8, "./scripts/setup.sh", None),
        ("CLAUDE.md", 9, "lint", None),
        ("CLAUDE.md", 11, "src/helpers.py", None),
        ("web/AGENTS.md", 1, "src/old.py", None),
    }
    assert "CLAUDE.md:3: missing: " in command("instructions", code=3).stdout


def test_the_exit_status_tells_a_clean_file_from_wrong_usage_and_an_error(palace, code, home, monkeypatch):
    assert command_json("instructions") == {"files": [], "findings": []}
    code.write({"AGENTS.md": "Read `a/b.py`.", "a/b.py": ""}).commit()
    assert command_json("instructions")["files"] == ["AGENTS.md"]
    command("instructions", "--dry-run", code=2)
    support.git(home, "clone", "--depth=1", code.top.as_uri(), "clone")
    monkeypatch.chdir(home / "clone")
    assert "shallow" in command("instructions").stdout
    monkeypatch.chdir(home)
    command("instructions", code=1)


def test_a_folder_that_comes_and_goes_is_not_missing(palace, code):
    for name, findings in (("a", 1), ("b", 0)):
        code.write({"AGENTS.md": "Put plans in `docs/plans/`.", f"docs/plans/{name}.md": name}).commit()
        support.git(code.top, "rm", "-r", "docs")
        code.commit()
        assert len(found(palace)) == findings


def test_a_memory_is_checked_against_the_code_of_its_day(palace, code, home):
    code.write({"a.py": "def load_rates(): ..."}).commit(LONG_AGO)
    name = "".join(one if one.isalnum() else "-" for one in str(code.top))
    Repository(home).write({f".claude/projects/{name}/memory/tax.md": "Call `load_rates()` first."})
    code.write({"a.py": ""})
    assert found(palace) == [(f"~/.claude/projects/{name}/memory/tax.md", 1, "missing", "load_rates", None)]


@pytest.mark.parametrize(
    ("text", "failing", "error", "working", "fix"),
    [
        ("Test with `rtk bun test`.", "rtk bun test a.ts", UNKNOWN, "bun test a.ts", "bun test …"),
        ("```sh\n$ bun test # all\n```", "bun test", UNKNOWN.replace("bun", "test"), "bun run test", "bun run test"),
        ("Run `pytest <file>`.", "pytest a", "bash: pytest: command not found", "uv run pytest a", "uv run pytest …"),
        ("Run bun test first.", "bun test", UNKNOWN.replace("bun", "test"), "bun run test", "bun run test"),
        ("    pytest -q", "pytest -q", "bash: pytest: command not found", "uv run pytest", "uv run pytest"),
        ("Prefix every command with `rtk`.", "rtk bun run test", UNKNOWN, "bun run test", "bun run test"),
        ("Run `cargo test --lib`.", "cargo test -q --lib", NO_LIBRARY, "cargo test -q", "cargo test …"),
        ("See `shop list -p <name>`.", "shop list -p a", "error: unexpected argument '-p' found", "ls", None),
        ("Start it with `shop serve`.", "shop serve -v", "error: unknown command 'serve' for shop", "ls", None),
    ],
)
def test_a_command_that_keeps_failing_is_found_until_it_passes(shop, palace, code, text, failing, error, working, fix):
    code.write({"CLAUDE.md": f"# Tests\n{text}\n"}).commit()
    for times in range(3):
        assert len(found(palace)) == (times > 1)
        shop.session().user(f"Add discount number {times}.").fail(failing, error).run(working, "3 passed").run("rtk ls")
        shop.mine()
    [(file, line, kind, _, works)] = found(palace)
    assert (file, line, kind, works) == ("CLAUDE.md", 2 + text.startswith("`"), "failing", fix)
    shop.session().user("Try it again.").run(failing, "3 passed")
    shop.mine()
    assert not found(palace)


def test_passing_with_another_option_does_not_clear_a_command(shop, palace, code):
    code.write({"CLAUDE.md": "Run `cargo insta test`."}).commit()
    for n in range(3):
        talk = shop.session().user(f"Add widget {n}.")
        talk.fail("cargo insta test", "error: aborting because of unreferenced snapshots")
        talk.run("cargo insta test --features i18n", "ok")
    shop.mine()
    [one] = palace.instructions.check().findings
    assert one.subject == "cargo insta test" and "--features" in one.message


@pytest.mark.parametrize(
    ("given", "failing", "error", "working", "named"),
    [
        ("npm test", "npm test", 'npm ERR! Missing script: "test"', "npm run test:unit", "npm run test:unit"),
        ("./check.sh", "./check.sh", "bash: ./check.sh: Permission denied", "ls", "Permission denied"),
        ("shop show --all", "shop show 12 --all", "error: that view is retired", "ls", "retired"),
    ],
)
def test_a_failing_command_is_found_with_no_known_fix(shop, palace, code, given, failing, error, working, named):
    code.write({"CLAUDE.md": f"Run `{given}`.", "check.sh": ""}).commit()
    for n in range(3):
        shop.session().user(f"Add widget {n}.").fail(failing, error).run(working, "3 passed")
    shop.mine()
    [one] = palace.instructions.check().findings
    assert (one.subject, one.fix) == (given, None) and named in one.message


@pytest.mark.parametrize("text", ["Never run `pytest`.", "`pytest` needs the environment: `uv run pytest`.", "`ls`"])
def test_a_line_that_warns_of_the_failure_is_right(shop, palace, code, text):
    code.write({"CLAUDE.md": text}).commit()
    shop.wrong_test_command(3)
    assert not found(palace) and "CLAUDE.md" not in palace.briefing()


def test_a_rule_that_is_still_being_typed_is_found_until_it_has_a_trigger(shop, palace, code):
    rule = "Always update the changelog before you commit."
    code.write({"CLAUDE.md": f"The changelog is in Markdown.\n\n- {rule}\n- Never edit the generated client."})
    code.commit(LONG_AGO)
    for day in (1, 2):
        shop.session(start=datetime(2025, 12, day, tzinfo=UTC)).user("Never edit the generated client!")
        shop.session().user(f"Add discount {day}. And update the changelog before committing, please.")
    shop.mine()
    assert [one[:4] for one in found(palace)] == [("CLAUDE.md", 3, "repeated", rule)]
    palace.rules.add(rule, before_command="git commit")
    assert not found(palace)


CHINESE = "- 提交之前运行测试。\n- 使用中文回答。\n"
RULES = "# Shop\nIt sells hats.\n\n- Never push to main.\n- Always sign commits with GPG.\n- Use Claude's subagents.\n"


@pytest.mark.parametrize(
    ("files", "lines"),
    [
        ({}, []),
        ({"AGENTS.md": "- Commits are always signed, with GPG.\n"}, [4]),
        ({"AGENTS.md": "Read CLAUDE.md first."}, []),
        ({"GEMINI.md": "@CLAUDE.md"}, []),
        ({"GEMINI.md": "It sells caps."}, [4, 5]),
        ({"AGENTS.md": RULES.replace("It sells hats.", "")}, []),
        ({"AGENTS.md": CHINESE, "CLAUDE.md": f"{CHINESE}- 不要修改生成的代码。"}, [3]),
    ],
)
def test_a_rule_that_one_client_lacks_is_found(palace, code, files, lines):
    code.write({"CLAUDE.md": RULES, "CLAUDE.local.md": "Never use my staging box."} | files)
    assert [one[:3] for one in found(palace)] == [("CLAUDE.md", line, "uneven") for line in lines]


def test_a_client_that_works_here_and_reads_nothing_is_reported_once(shop, palace, code):
    code.write({"CLAUDE.md": RULES})
    shop.wrong_test_command(2, Codex)
    assert found(palace) == [("CLAUDE.md", 4, "uneven", "Codex", None)]
    (code.top / "AGENTS.md").symlink_to("CLAUDE.md")
    assert not found(palace)
