import gc
import os
import secrets
import sqlite3
import sys
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from huggingface_hub import constants
from hypothesis import HealthCheck, settings

from mempalace_mcp import YOUNG_OBJECTS, Palace
from mempalace_mcp.config import Embedding
from mempalace_mcp.store import migrations
from mempalace_mcp.store.database import set_meta
from tests import forked, support
from tests.install.driving import Driver
from tests.released import COMMITS, Released

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Idle BLAS threads spin, in this process and in each that it starts.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(YOUNG_OBJECTS)

_APPLY = migrations.apply
_LEAKY = ("MEMPALACE", "CLAUDE", "CODEX", "GEMINI", "XDG_", "GIT_")


def pytest_itemcollected(item):
    needs_no_palace = item.path.parent.name in ("text", "derive")
    if needs_no_palace and not {"model", "palace", "served", "server"} & set(item.fixturenames):
        item.add_marker(pytest.mark.pure)


def pytest_collection_finish():
    gc.freeze()  # Or each search for garbage would go through all the modules and tests.


@pytest.fixture(scope="session")
def model():
    """The default model's files. It is loaded once, since hundreds of tests open a palace in this process."""
    from mempalace_mcp.vectors import model_files

    found = model_files.on_disk(Embedding(), os.devnull) or model_files.fetch(Embedding())
    with pytest.MonkeyPatch.context() as patch:
        forked.share_model(patch.setattr, found)
        yield found


@cache
def _empty_palace():
    db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    _APPLY(db)
    return db.serialize()


def _apply_or_copy(db):
    """Copy a new palace's schema, which is several times quicker than making it. Older palaces are migrated."""
    if db.execute("SELECT 1 FROM sqlite_master").fetchone():
        return _APPLY(db)
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as empty:
        empty.deserialize(_empty_palace())
        empty.execute(f"PRAGMA application_id = {db.execute('PRAGMA application_id').fetchone()[0]}")
        set_meta(empty, "replica", secrets.token_hex(6))
        return empty.backup(db)


@pytest.fixture(autouse=True)
def home(request, tmp_path, monkeypatch):
    """A HOME and a project folder of the test's own. Only the model's cache is shared, and not with a pure test."""
    is_pure = request.node.get_closest_marker("pure") is not None
    if not is_pure:
        request.getfixturevalue("model")
    for name in [name for name in os.environ if name.startswith(_LEAKY)]:
        monkeypatch.delenv(name)
    folder = tmp_path / "home"
    (folder / "project").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "no-models") if is_pure else constants.HF_HUB_CACHE)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv(support.MARK, str(tmp_path))
    monkeypatch.chdir(folder / "project")
    if request.path.parent.name != "store":
        monkeypatch.setattr(migrations, "apply", _apply_or_copy)
    if request.path.name != "test_lifecycle.py" and sys.platform == "linux":
        forked.fork_workers(monkeypatch.setattr)
    yield folder
    support.end_our_processes()


@pytest.fixture
def folder(home):
    """The default palace folder."""
    return home / ".mempalace-mcp"


@pytest.fixture
def palace(folder):
    """With the real model, in this process."""
    support.configure(folder, "[worker]\nenabled = false")
    with Palace() as opened:
        yield opened


@pytest.fixture
def served(folder):
    """With a worker and ChromaDB."""
    with Palace() as opened:
        yield opened


@pytest.fixture
def server():
    started = []

    def start(**options):
        started.append(support.Server(**options))
        return started[-1]

    yield start
    for one in started:
        one.close()


@pytest.fixture(scope="session")
def shared():
    path = Path(os.environ.get("SHARED_DATA") or support.ROOT.parent / "shared")
    if not (path / "data").is_dir():
        pytest.skip("the real transcripts and labelled data are not here; set SHARED_DATA to their folder")
    return path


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


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    """Gives a release by its version. Each is shared, so that it is compiled once."""
    return cache(lambda version: Released(tmp_path_factory.mktemp("release"), version))


@pytest.fixture
def old(request, releases, home):
    """Runs statements on a palace of release 1.0, or of the test's `version`, as `p`. Returns what they print."""
    release = releases(request.getfixturevalue("version") if "version" in request.fixturenames else "1.0")
    support.configure(home / "old", "[worker]\nenabled = false\n[sync]\nafter_capture = false")
    opening = f"from mempalace_mcp import Palace\np = Palace({str(home / 'old')!r})\n"
    return lambda code: release.python(opening + code).strip()


@pytest.fixture(params=COMMITS)
def version(request):
    return request.param


@pytest.fixture
def drive(shared, home):
    if not os.environ.get("AGENT_CLIENTS"):
        pytest.skip("set AGENT_CLIENTS to the node_modules/.bin folder that holds the real clients")
    return Driver(shared, home, Path(os.environ["AGENT_CLIENTS"]))
