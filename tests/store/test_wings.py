import shutil

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.errors import NotFound
from tests.support import git, repository

pytestmark = pytest.mark.usefixtures("palace")


def wing_of(folder, **options):
    with Palace(project=folder) as palace:
        return palace.remember(f"A note from {folder}", **options).wing


def test_worktrees_subfolders_and_clones_share_a_wing_and_namesakes_do_not(home):
    shop = repository(home / "work" / "shop")
    git(shop, "worktree", "add", home / "feature")
    git(home, "clone", shop, "shop-copy")
    (shop / "src").mkdir()
    namesake = repository(home / "other" / "shop")

    places = (home / "feature", shop, shop / "src", home / "shop-copy", shop / "since-removed")
    assert {wing_of(place) for place in places} == {"shop"}
    assert wing_of(namesake) != "shop"
    assert wing_of(namesake, wing=" SHOP ") == wing_of(namesake)


def test_a_shallow_clone_is_known_by_its_remote(home):
    shop = repository(home / "shop")
    git(shop, "commit", "--allow-empty", "-m", "Second")
    git(home, "clone", "--depth=1", shop.as_uri(), "shallow")
    git(shop, "remote", "add", "origin", "git@example.com:team/shop.git")
    git(home / "shallow", "remote", "set-url", "origin", "https://someone:hunter2@example.com/team/shop")
    assert wing_of(shop) == wing_of(home / "shallow")


def test_a_wing_follows_its_folder_into_git_but_not_into_another_repository(home):
    shop = home / "shop"
    assert wing_of(home / "project", wing="Shop") == "Shop"
    shop.mkdir()
    assert wing_of(shop) == wing_of(repository(shop)) == "Shop"
    git(shop, "checkout", "--orphan", "pages")
    git(shop, "commit", "--allow-empty", "-m", "Pages")
    assert wing_of(shop) == "Shop"
    shutil.rmtree(shop)
    git(shop, "init")
    git(shop, "commit", "--allow-empty", "-m", "Something else")
    assert wing_of(shop) != "Shop"


def test_names_ignore_case_and_space_and_a_wrong_one_gets_the_nearest(palace):
    palace.remember("one", wing="Billing", room="Database")
    palace.remember("two", wing=" billing ", room="DATABASE ")
    assert palace.taxonomy() == {"Billing": {"Database": 2}}
    with pytest.raises(NotFound, match="Nearest: Billing"):
        palace.recall("one", wing="biling")
    with pytest.raises(NotFound, match="Nearest: Database"):
        palace.recall("one", room="databse")
