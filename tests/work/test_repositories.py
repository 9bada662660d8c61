"""Repositories come in many kinds, and git's settings from many places."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from mempalace_mcp import git, projects
from mempalace_mcp.palace import Palace
from tests import support
from tests.work.shop import Shop
from tests.work.test_why import ROUNDING, TAX, TAX_REQUEST

pytestmark = pytest.mark.pure


def two_functions(shop):
    shop.session("rounding", 0, text=ROUNDING).assistant("`round_total` rounds half to even, as the ledger does.")
    shop.commit("Round totals to even", 5)
    shop.session("tax", 60, request=TAX_REQUEST, text=TAX)
    shop.commit("Charge VAT on exports", 65)
    shop.mine()
    return shop


def begun(palace, option):
    if subprocess.run(["git", "init", option, Path.home() / "trial"], capture_output=True).returncode:
        pytest.skip(f"This git lacks {option}. Reftables need 2.45.")
    return Shop(palace).begin(option)


def cloned(shop, home, monkeypatch, option):
    shop.git("config", "uploadpack.allowFilter", "true")
    support.git(home, "clone", option, shop.top.as_uri(), "clone")
    monkeypatch.chdir(home / "clone")
    return Shop(Palace(shop.palace.path))


@pytest.mark.parametrize("place", [".mailmap", "mailmap.file"])
@pytest.mark.parametrize("line", ["Ada <ada@example.com> <al@old.example>", "AL <al@old.example> <ada@example.com>"])
def test_the_mailmap_says_whose_a_commit_is(palace, home, place, line):
    shop = Shop(palace).begin()
    shop.git("config", "log.mailmap", "false")
    if place == ".mailmap":
        shop.write(place, f"{line}\n")
    else:
        (home / "names").write_text(f"{line}\n", encoding="utf-8")
        shop.git("config", place, str(home / "names"))
    for n in range(4):
        shop.write("README.md", "More.\n").commit(f"Write part {n}", n - 500)
    shop.session("rounding", 0, text=ROUNDING)
    shop.commit("Round totals to even", 5, author="AL <al@old.example>")
    shop.session("tax", 60, path="tax.py", request=TAX_REQUEST, text=TAX)
    shop.commit("Charge VAT on exports", 65, author="Bob <bob@example.com>")
    shop.mine()
    assert shop.why("totals.py:2") == ["rounding"]
    assert shop.commits() == {"rounding": [("Round totals to even", "later")]}


@pytest.mark.parametrize("option", ["--ref-format=reftable", "--object-format=sha256"])
def test_other_formats_have_their_branch_and_their_history(palace, home, option):
    shop = two_functions(begun(palace, option))
    assert [shop.why(one) for one in ("totals.py:2", "add_tax", shop.git("rev-parse", "HEAD~1"))] == [
        ["rounding"],
        ["tax"],
        ["rounding"],
    ]
    shop.git("worktree", "add", "-b", "mail/retry", str(home / "mail"))
    shop.git("switch", "-c", "refunds")
    assert [git.branch(str(one)) for one in (shop.top, home / "mail")] == ["refunds", "mail/retry"]
    assert projects.identify(home / "mail").first_commit == shop.git("rev-parse", "HEAD~2")
    shop.git("switch", "--detach")
    assert git.branch(str(shop.top)) is None


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--filter=tree:0"])
def test_a_clone_that_lacks_history_says_so_and_fetches_nothing(palace, home, monkeypatch, option):
    full = two_functions(Shop(palace).begin())
    links = full.commits()
    shop = cloned(full, home, monkeypatch, option)
    objects = shop.git("count-objects", "-v")
    for target in ("totals.py:2", "round_total"):
        found = shop.palace.work.why(target)
        assert "missing" in found.note and found.sessions[0].session_id == "rounding"
    assert sorted(shop.why("totals.py")) == ["rounding", "tax"] and shop.why("HEAD") == ["tax"]
    assert shop.commits() == links and len(links) == 2 and shop.git("count-objects", "-v") == objects
    shop.git(*re.search(r"git (fetch.*)", found.note)[1].split())
    found = shop.palace.work.why("round_total")
    assert found.note is None and [one.session_id for one in found.sessions] == ["rounding"]


def test_a_shallow_clone_is_sure_of_the_history_that_it_has(palace, home, monkeypatch):
    shop = cloned(two_functions(Shop(palace).begin()), home, monkeypatch, "--depth=2")
    for target in ("totals.py:6", "add_tax"):
        assert shop.why(target) == ["tax"] and shop.palace.work.why(target).note is None


@pytest.mark.parametrize("variable", ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "XDG_CONFIG_HOME", "GIT_CONFIG_COUNT"])
def test_settings_are_read_where_the_environment_says(palace, home, monkeypatch, variable):
    shop = Shop(palace).begin().write("clients.md", "Acme gets a discount of forty percent on every order.\n")
    shop.write("guide.md", "Orders are packed in the morning, and leave at noon.\n")
    (home / "ignored").write_text("clients.md\n", encoding="utf-8")
    (settings := home / "dotfiles/git/config").parent.mkdir(parents=True)
    settings.write_text(f"[core]\nexcludesFile = {(home / 'ignored').as_posix()}\n", encoding="utf-8")
    monkeypatch.setenv(
        variable, {"XDG_CONFIG_HOME": str(home / "dotfiles"), "GIT_CONFIG_COUNT": "2"}.get(variable, str(settings))
    )
    # The first pair has lost its key, and GIT_DIR is another repository's.
    others = {"CONFIG_VALUE_0": "x", "CONFIG_KEY_1": "include.path", "CONFIG_VALUE_1": settings, "DIR": home}
    for name, value in others.items():
        monkeypatch.setenv(f"GIT_{name}", str(value))
    palace.mining.project(shop.top)
    found = " ".join(hit.text for word in ("packed", "discount") for hit in palace.recall(word).results)
    assert "packed" in found and "discount" not in found


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="Only root can give a folder away.")
def test_a_folder_is_safe_if_the_named_settings_say_so(palace, home, monkeypatch):
    shop = Shop(palace).begin()
    os.chown(shop.top, 12345, -1)
    assert projects.refusal(projects.identify(shop.top))
    (home / "settings").write_text(f"[safe]\ndirectory = {shop.top}\n", encoding="utf-8")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / "settings"))
    assert projects.identify(shop.top).first_commit
