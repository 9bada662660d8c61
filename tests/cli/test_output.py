"""Stored text is shown as text by every command."""

import ast
import io
import json
import sys
import unicodedata

import pytest

from mempalace_mcp.cli import app, output
from mempalace_mcp.text.display import spelled_out
from tests.support import ROOT
from tests.transcripts import DECISION, ClaudeCode

BIDIRECTIONAL = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
CONTROLS = {one for one in map(chr, range(0x3000)) if unicodedata.category(one) in ("Cc", "Zl", "Zp")}
UNSAFE = CONTROLS - {"\t", "\n"} | set(BIDIRECTIONAL)
TEXT = "[red]beware[/red] \x1b]0;title\x07 \x9b2J \u202e\u200f"
# A name cannot hold a control character, but it can hold a bidirectional one.
NAME = "[red]beware\u202e"


def test_every_unsafe_character_is_spelled_out_and_nothing_else():
    assert {one for one in map(chr, range(0x3000)) if spelled_out(one) != one} == UNSAFE
    text = "".join(UNSAFE) + "\r\n"
    assert json.loads(spelled_out(json.dumps(text, ensure_ascii=False))) == text


def test_commands_print_only_through_output():
    """So that a new command cannot miss the escaping."""
    printers = {"print", "echo", "secho", "Console", "pprint"}
    streams = ("stdout.write", "stderr.write", "stdout.buffer.write")
    direct = {
        path.name
        for path in (ROOT / "mempalace_mcp").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call)
        and ((called := ast.unparse(node.func)).rpartition(".")[2] in printers or called.endswith(streams))
    }
    # The hook and the plugin print their usage, and the process of bulk work writes an escaped error to its log.
    assert direct == {"output.py", "entry.py", "plugin.py", "background.py"}


@pytest.fixture
def run(capsys):
    def printed(*arguments):
        with pytest.raises(SystemExit):
            app.run(list(map(str, arguments)))
        return "".join(capsys.readouterr())

    return printed


def test_stored_text_reaches_the_terminal_as_text(palace, home, run):
    for seconds in (30, 60):
        note = f"The gateway timeout is {seconds} seconds.\n{TEXT}"
        drawer = palace.remember(note, wing=NAME, room=NAME, session_id=NAME, added_by=NAME, source_file=NAME).drawer_id
    palace.trust.challenge(drawer, TEXT)
    palace.facts.add("gateway", "runs_on", NAME)
    palace.recall(f"gateway {TEXT}")
    palace.close()
    transcript = ClaudeCode(home / "t.jsonl").user(f"{DECISION[:-1]} {TEXT}.")
    for command in (
        ["search", "gateway"],
        ["show", drawer],
        ["status"],
        ["conflicts"],
        ["working", NAME],
        ["wake-up", "--wing", NAME],
        ["add", f"The gateway is slow. {TEXT}", "--wing", NAME],
        ["consolidate", "--dry-run"],
        ["archive", "--older-than", 0, "--max-importance", 500, "--dry-run"],
        ["extract", transcript],
        ["mine", transcript, "--mode", "convos", "--wing", NAME, "--dry-run"],
        ["recalls"],
        ["init", "--wing", NAME, "--dry-run"],
        ["search", "gateway", "--wing", "absent"],
    ):
        for form in ([], ["--json"]):
            shown = run(*command, *form)
            assert "[red]beware" in shown and not set(shown) & UNSAFE, command


@pytest.mark.parametrize("form", ["jsonl", "json"])
def test_an_export_to_the_terminal_is_text(palace, run, form):
    palace.remember(TEXT, wing=NAME)
    shown = run("export", "-", "--format", form)
    assert "[red]beware" in shown and not set(shown) & UNSAFE


def test_a_progress_bars_label_is_not_markup(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with output.progress("[/red]\u202e") as report:
        report(1, 2)
    assert "[/red]\\u202e" in terminal.getvalue()
