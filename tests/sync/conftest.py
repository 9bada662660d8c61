import pytest

from mempalace_mcp import Palace
from tests import support


@pytest.fixture
def machine(home):
    """Makes palaces that stand for separate machines. They have no worker, and sync only when told to."""
    opened = []

    def make(name, settings="", **options):
        support.configure(home / name, f"[worker]\nenabled = false\n[sync]\nafter_capture = false\n{settings}")
        opened.append(Palace(home / name, **options))
        return opened[-1]

    yield make
    for one in opened:
        one.close()


@pytest.fixture
def remote(home):
    support.git(home / "remote.git", "init", "--bare")
    return str(home / "remote.git")
