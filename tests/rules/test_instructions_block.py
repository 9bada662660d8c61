"""`mempalace instructions --write` keeps the rules in one block, and touches nothing else."""

import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mempalace_mcp.errors import SourceError
from mempalace_mcp.instructions import block
from mempalace_mcp.projects import identify
from mempalace_mcp.rules import instruction_files, wording
from mempalace_mcp.store.rules import Rule
from mempalace_mcp.worker.speaker import Speaker
from tests import support
from tests.commands import command, command_json
from tests.repositories import Repository

pytestmark = pytest.mark.pure

RULE = "Lint the café module first"


@pytest.fixture
def top(home):
    return support.repository(home / "project")


@pytest.fixture
def rule(palace, top):
    return palace.rules.add(RULE, before_command="git commit").rule_id


def times_given(top, client):
    return sum(RULE in line.text and line.at_start for line in instruction_files.read(client, identify(top)))


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("# Guide\n\nText \n", "utf-8"),
        ("\ufeff# Guide\r\nmixed\nends\r\n", "utf-8"),
        ("# No last line end\r\nText", "utf-8"),
        ("", "utf-8"),
        ("\ufeff# Guide\r\n", "utf-16-le"),
        ("# Règles\n\nLe café est déjà préparé à côté de l’entrée.\n", "cp1252"),
        (f"---\na: b\n---\n```\n{block.START}\n", "utf-8"),
        ("Much text.\n" * 4000, "utf-8"),
    ],
    ids=range(8),
)
def test_every_other_byte_stays_and_removing_the_rule_restores_the_file(palace, top, rule, text, codec):
    (file := top / "AGENTS.md").write_bytes(before := text.encode(codec))
    file.chmod(0o640)
    assert RULE in palace.instructions.write(dry_run=True).changes[0].diff and file.read_bytes() == before
    assert f"+- {RULE}" in command("instructions", "--write").stdout
    written = file.read_bytes().decode(codec)
    assert RULE in written and "git commit" in written and file.stat().st_mode & 0o777 == 0o640
    assert written.count("\r\n") - text.count("\r\n") == ("\r" in text) * (written.count("\n") - text.count("\n"))
    assert times_given(top, "codex") == (codec != "utf-16-le")
    assert not palace.instructions.write().changes
    palace.rules.remove(rule)
    palace.instructions.write()
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("files", "links", "holders"),
    [
        ({}, {}, ["AGENTS.md"]),
        ({"CLAUDE.md": "", "CLAUDE.local.md": ""}, {}, ["CLAUDE.md"]),
        ({"CLAUDE.md": "@AGENTS.md", "GEMINI.md": "@AGENTS.md", "AGENTS.md": ""}, {}, ["AGENTS.md"]),
        ({"docs/ai.md": "", ".github/copilot-instructions.md": ""}, {"CLAUDE.md": "docs/ai.md"}, ["docs/ai.md"]),
        ({"CLAUDE.md": "", "AGENTS.md": ""}, {}, ["AGENTS.md", "CLAUDE.md"]),
        ({"CLAUDE.md": f"@AGENTS.md\n{block.START}\n{block.END}\n", "AGENTS.md": ""}, {}, ["AGENTS.md"]),
    ],
)
def test_the_fewest_files_hold_the_block(palace, top, rule, files, links, holders):
    Repository(top).write(files)
    for name, target in links.items():
        (top / name).symlink_to(target)
    assert command_json("instructions", "--write")["files"] == holders
    assert times_given(top, "claude-code") == 1 and all((top / name).is_symlink() for name in links)
    assert sum(block.START in one.read_text() for one in top.rglob("*.md") if not one.is_symlink()) == len(holders)


def test_personal_rules_stay_out_and_a_teammates_stay_in(palace, top, rule):
    Repository(top).write({"CLAUDE.md": f"Before\n{block.START}\n- Squash on merge.\n{block.END}\nAfter\n"})
    palace.rules.add("Answer me in French.", everywhere=True)
    palace.rules.undo(proposed := palace.rules.add("Wrap at 72.").rule_id)
    assert palace.rules.get(proposed).state != "active"
    palace.instructions.write()
    palace.rules.add("Lint everything.", supersedes=rule)
    assert "--write" in command("instructions").stdout
    palace.instructions.write()
    rows = (top / "CLAUDE.md").read_text().splitlines()
    assert (rows[0], rows[-1]) == ("Before", "After")
    assert [one for one in rows if one.startswith("- ")] == ["- Squash on merge.", "- Lint everything."]


@pytest.mark.parametrize("how", ["link", "dangling", "folder", "hard link", "git", "two starts", "binary"])
def test_a_file_that_cannot_be_written_safely_is_refused(palace, top, home, rule, how):
    Repository(home).write({"outside/CLAUDE.md": "Theirs"})
    file, outside = top / "AGENTS.md", home / "outside/CLAUDE.md"
    {
        "link": lambda: file.symlink_to(outside),
        "dangling": lambda: file.symlink_to(outside.with_name("new.md")),
        "folder": lambda: (top / ".claude").symlink_to(outside.parent),
        "hard link": lambda: os.link(outside, file),
        "git": lambda: file.symlink_to(".git/config"),
        "two starts": lambda: file.write_text(f"{block.START}\nMine\n{block.START}\n{block.END}\n"),
        "binary": lambda: file.write_bytes(bytes(range(256))),
    }[how]()
    with pytest.raises(SourceError):
        palace.instructions.write()
    assert os.listdir(outside.parent) == ["CLAUDE.md"] and not support.files_holding(top, "Lint the")
    assert outside.read_text() == "Theirs"


PIECES = ["@a.md", "@~/.ssh/id", "`", "```", "\\", " ", "\n", "x", "(", "*", "<!--", "-->", "~~~", block.END]


@settings(max_examples=300)
@given(*[st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)] * 2)
def test_no_text_closes_the_block_or_becomes_an_import(text, trigger):
    line = block.line(Rule(id="r", wing=1, text=f"{text}x", at="", before_command=trigger))
    assert "\n" not in line and "<!--" not in line and not instruction_files.fence_after(line, None)
    assert not re.search(r"\s@\S", line)
    tokens = [child for token in MarkdownIt().parse(line) for child in token.children or ()]
    assert not any(re.search(r"(?<![A-Za-z0-9])@", one.content) for one in tokens if one.type == "text")


def test_a_session_is_not_given_a_rule_that_its_file_holds(palace, top, folder, rule):
    Repository(top).write({"CLAUDE.md": "Never *push* to\nmain. Do not squash commits."})
    for text in ("Never push to main.", "Squash commits."):
        palace.rules.add(text)

    def given_to(client):
        said = Speaker(str(folder), str(top), None).at_start(False, client).text
        return [one in said for one in (RULE, "Never push", "Squash")]

    assert given_to("claude-code") == [True, False, True]
    palace.instructions.write()
    assert (given_to("claude-code"), given_to("codex")) == ([False] * 3, [True] * 3)
    started = support.hook("SessionStart", session_id="s1", cwd=str(top))["hookSpecificOutput"]
    held = support.hook("PreToolUse", session_id="s1", tool_name="Bash", tool_input={"command": "git commit"})
    assert RULE not in str(started) and wording.code("s1") in str(started) and RULE in str(held)


def test_a_purged_rules_line_goes_at_the_next_write_and_a_teammates_stays(palace, top, rule):
    (path := top / "AGENTS.md").write_text(f"{block.START}\n- Sign your commits.\n{block.END}\n", encoding="utf-8")
    assert palace.instructions.write().rules == 2
    assert "instructions --write" in command("purge", rule, "--yes").stdout
    assert palace.instructions.write().rules == 1 and RULE not in path.read_text(encoding="utf-8")
    palace.rules.add(RULE, before_command="git commit")
    assert palace.instructions.write().rules == 2


def test_a_block_with_a_merge_conflict_is_left_alone(palace, top, rule):
    text = f"{block.START}\n<<<<<<< HEAD\n- A.\n=======\n- B.\n>>>>>>> other\n{block.END}\n"
    (top / "AGENTS.md").write_text(text, encoding="utf-8")
    assert "conflict" in command("instructions", "--write", code=1).stderr
    assert (top / "AGENTS.md").read_text(encoding="utf-8") == text
