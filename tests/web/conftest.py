import shutil
from contextlib import ExitStack

import pytest
from huggingface_hub import constants

from mempalace_mcp import Palace
from scripts.browsing import serving
from scripts.sample_palace import furnish
from tests.web.visitor import Visitor


@pytest.fixture(scope="session")
def sample_files(tmp_path_factory, model):
    scratch = tmp_path_factory.mktemp("sample")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(scratch))
        patch.setenv("HF_HUB_CACHE", constants.HF_HUB_CACHE)
        patch.setenv("HF_HUB_OFFLINE", "1")
        furnish(scratch / "palace", scratch)
    return scratch


@pytest.fixture
def sample(sample_files, folder):
    """The test's own copy of the furnished palace."""
    shutil.copytree(sample_files / "palace", folder)
    with Palace(project=sample_files / "checkout") as opened:
        yield opened


@pytest.fixture
def visit():
    """Serves a palace's page until the test ends."""
    with ExitStack() as stack:
        yield lambda palace: Visitor(stack.enter_context(serving(palace)))
