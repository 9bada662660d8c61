"""The manual names what the product has."""

import json
import re
from dataclasses import asdict
from pathlib import Path

import pytest
import typer

from mempalace_mcp import config
from mempalace_mcp.cli.app import app
from mempalace_mcp.clients.agents import AGENTS
from mempalace_mcp.server.tools import TOOLS
from tests.support import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def block(text, language):
    return re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]


def test_every_tool_is_documented_with_its_arguments():
    rows = dict(re.findall(r"^\| `(\w+)` \|([^|]*)\|", page("tools.md"), re.MULTILINE))
    assert len(TOOLS) == 27
    for name, tool in TOOLS.items():
        listed = re.findall(r"`(\w+)\*?`", re.sub(r"\(.*?\)", "", rows[name.removeprefix("mempalace_")]))
        assert set(listed) == set(tool.parameters), name


def test_every_command_is_documented():
    documented = set(re.findall(r"`([a-z-]+)[ `]", "".join(page(p.name) for p in (ROOT / "docs").glob("*.md"))))
    assert set(typer.main.get_command(app).commands) <= documented


def test_the_documented_settings_are_the_defaults():
    text = block(page("commands.md"), "toml")
    assert config.parse(text, Path("docs")) == config.Settings()
    assert all(key in text for section in asdict(config.Settings()).values() for key in section)


def test_the_library_example_runs(palace, capsys):
    exec(block(page("commands.md"), "python"))
    assert capsys.readouterr().out == "We use PostgreSQL for orders.\n"


@pytest.mark.parametrize("client", AGENTS)
def test_the_snippets_wire_what_install_does(client):
    hooks = json.loads((ROOT / "hooks" / f"{client}.json").read_bytes())["hooks"]
    assert {event: groups[0]["hooks"][0]["timeout"] for event, groups in hooks.items()} == AGENTS[client].events
