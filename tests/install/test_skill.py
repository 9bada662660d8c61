"""`install` writes the skill that starts a review, and `uninstall` removes it."""

import pytest

from mempalace_mcp.install import setup
from mempalace_mcp.install.agents import AGENTS
from mempalace_mcp.install.launch import Launch
from mempalace_mcp.rules.review import prompt

pytestmark = pytest.mark.pure


def skills(home):
    return {path.relative_to(home).parts[0]: path.read_text(encoding="utf-8") for path in home.rglob("SKILL.md")}


@pytest.mark.parametrize("name", AGENTS)
def test_each_client_gets_it_where_it_looks(home, folder, name):
    place = {"claude-code": [".claude"], "claude-desktop": []}.get(name, [".agents"])
    setup.install(AGENTS[name](), Launch(str(folder)), False, True)
    assert not skills(home)
    setup.install(AGENTS[name](), Launch(str(folder)), False, False)
    assert skills(home) == dict.fromkeys(place, prompt.skill())
    setup.uninstall(AGENTS[name](), False)
    assert not list(home.rglob("mempalace-review"))


def test_a_shared_copy_stays_until_its_last_client_is_unwired(home, folder):
    for name in ("codex", "gemini"):
        setup.install(AGENTS[name](), Launch(str(folder)), False, False)
    setup.uninstall(AGENTS["codex"](), False)
    assert skills(home)
    setup.uninstall(AGENTS["gemini"](), False)
    assert not skills(home)
