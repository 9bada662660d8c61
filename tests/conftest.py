import gc
import os
from functools import cache
from pathlib import Path

import pytest
from huggingface_hub import constants
from hypothesis import HealthCheck, settings

from mempalace_mcp import YOUNG_OBJECTS, Palace
from mempalace_mcp.config import Embedding
from tests import support
from tests.install.driving import Driver
from tests.released import COMMITS, Released

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Idle BLAS threads spin, in this process and in each that it starts.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(YOUNG_OBJECTS)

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
    from mempalace_mcp.vectors import model_files, model_loader
    from mempalace_mcp.vectors.onnx_embedder import OnnxEmbedder

    found = model_files.on_disk(Embedding(), os.devnull) or model_files.fetch(Embedding())
    default = cache(lambda: OnnxEmbedder(found, Embedding()))

    def load(files, settings):
        return default() if (files, settings) == (found, Embedding()) else OnnxEmbedder(files, settings)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model_loader, "OnnxEmbedder", load)
        yield found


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
