import os
import re

import pytest

from mempalace_mcp.projects import Project
from mempalace_mcp.rules import instruction_files

pytestmark = pytest.mark.pure


def write(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def read(home, client, cwd=""):
    top = home / "project"
    return instruction_files.read(client, Project("project", str(top), tree=str(top)), str(top / cwd))


def at_start(home, client, cwd=""):
    return {line.text for line in read(home, client, cwd) if line.at_start}


USERS = (
    ".claude/CLAUDE.md .codex/AGENTS.md .gemini/GEMINI.md .copilot/copilot-instructions.md .config/opencode/AGENTS.md"
)
PROJECTS = """CLAUDE.md CLAUDE.local.md .claude/rules/a/b.md AGENTS.md GEMINI.md .github/copilot-instructions.md
sub/CLAUDE.md sub/AGENTS.md sub/AGENTS.override.md other/AGENTS.md"""


@pytest.mark.parametrize(
    ("client", "wanted"),
    [
        ("claude-code", "~/.claude/CLAUDE.md CLAUDE.md CLAUDE.local.md .claude/rules/a/b.md sub/CLAUDE.md"),
        ("codex", "~/.codex/AGENTS.md AGENTS.md sub/AGENTS.override.md"),
        ("gemini", "~/.gemini/GEMINI.md GEMINI.md"),
        ("opencode", "~/.config/opencode/AGENTS.md AGENTS.md sub/AGENTS.md"),
        (
            "copilot",
            "~/.copilot/copilot-instructions.md AGENTS.md CLAUDE.md GEMINI.md .github/copilot-instructions.md "
            "sub/AGENTS.md sub/CLAUDE.md .claude/rules/a/b.md",
        ),
        ("claude-desktop", ""),
        (None, ""),
    ],
)
def test_each_client_reads_its_own_files(home, client, wanted):
    write(home, {name: f"~/{name}" for name in USERS.split()})
    write(home / "project", {name: name for name in PROJECTS.split()})
    assert at_start(home, client, "sub") == set(wanted.split())


@pytest.mark.parametrize(
    ("client", "files", "wanted"),
    [
        ("claude-code", {"AGENTS.md": "a"}, {"a"}),
        ("opencode", {"CLAUDE.md": "a", "../.claude/CLAUDE.md": "b"}, set()),
        ("opencode", {"CLAUDE.md": "a", "opencode.json": '{"instructions": ["CLAUDE.md"]}'}, {"a"}),
        ("opencode", {"opencode.jsonc": '{"instructions": ["d/*.md",], // x\n}', "d/x.md": "a"}, {"a"}),
        ("gemini", {".gemini/settings.json": '{"context": {"fileName": ["AGENTS.md"]}}', "AGENTS.md": "a"}, {"a"}),
        ("gemini", {".gemini/settings.json": "{broken", "GEMINI.md": "a"}, {"a"}),
        ("codex", {"AGENTS.md": "@x.md", "x.md": "a"}, {"@x.md"}),
        ("codex", {"AGENTS.md": "a\n" + " " * 33_000 + "\nb"}, {"a"}),
        (
            "claude-code",
            {"CLAUDE.md": "@d/x.md", "d/x.md": "@../CLAUDE.md @y", "d/y": "a"},
            {"@d/x.md", "@../CLAUDE.md @y", "a"},
        ),
        ("claude-code", {"CLAUDE.md": "` @x `\n```\n@x\n```\n<!--\n@x\n-->", "x": "a"}, {"` @x `", "@x"}),
        ("claude-code", {"CLAUDE.md": "@../secret", "../secret": "a"}, {"@../secret"}),
        (
            "claude-code",
            {".claude/rules/x.md": "---\npaths: [a]\n---\nb", ".claude/rules/y.md": "---\nx: y\n---\na"},
            {"a"},
        ),
        ("claude-code", {"CLAUDE.md": b"\xef\xbb\xbfa\r\nb\r\n"}, {"a", "b"}),
        ("claude-code", {"CLAUDE.md": "Never push.".encode("utf-16")}, set()),
    ],
)
def test_what_a_session_starts_with(home, client, files, wanted):
    write(home / "project", files)
    assert at_start(home, client) == wanted


def test_claude_code_in_a_nested_worktree_lacks_the_files_of_the_main_tree(home):
    main = home / "project"
    tree = main / ".claude/worktrees/fix"
    write(home, {"CLAUDE.md": "above"})
    write(main, {"CLAUDE.md": "main", ".claude/rules/a.md": "main's rule"})
    write(tree, {"CLAUDE.md": "own"})
    lines = instruction_files.read("claude-code", Project("project", str(main), tree=str(tree)))
    assert {line.text for line in lines} == {"above", "own"}


def test_a_memory_is_loaded_as_far_as_its_index_is(home):
    name = re.sub(r"\W|_", "-", str(home / "project"))
    write(home / ".claude/projects" / name / "memory", {"MEMORY.md": "a" + "\n" * 200 + "b", "topic.md": "c"})
    lines = [(line.text, line.at_start, line.is_memory) for line in read(home, "claude-code")]
    assert lines == [("a", True, True), ("b", False, True), ("c", False, True)]


def test_a_link_gives_the_real_place_once_and_odd_files_are_skipped(home):
    top = home / "project"
    write(top, {"AGENTS.md": "# Rules\n\n- **Never** run the\n  `e2e` tests. @pipe @loop @\0\n", ".claude/rules/x": ""})
    (top / "CLAUDE.md").symlink_to("AGENTS.md")
    (top / "loop").symlink_to("loop")
    (top / ".claude/rules/again").symlink_to(".")
    os.mkfifo(top / "pipe")
    for client in ("claude-code", "copilot"):
        lines = read(home, client)
        assert [line.place(top) for line in lines] == ["AGENTS.md:1", "AGENTS.md:3", "AGENTS.md:4"]
    find = instruction_files.holds(lines)
    assert (find("Never run the e2e tests").number, find("Run the e2e tests."), find("")) == (3, None, None)
