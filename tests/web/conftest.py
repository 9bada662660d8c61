import shutil
from contextlib import ExitStack

import pytest
from huggingface_hub import constants

from mempalace_mcp import Palace
from scripts.browsing import CHROMIUM, chromium, serving
from scripts.sample_palace import furnish
from tests import support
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


# Not for the session: while Playwright runs, no other test in the process could start an event loop.
@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("there is no chromium on PATH, so the browser tests did not run")
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def window(browser):
    """A new one for each test would cost more than most of the tests do."""
    with browser.new_context() as context:
        context.set_default_timeout(support.PATIENCE * 1000)
        yield context.new_page()


@pytest.fixture
def enter(window, visit):
    """Opens a palace's printed address. A script error, or a request to anywhere else, fails the test."""
    faults = []

    def open_page(palace, page=window):
        site = visit(palace)
        listeners = {
            "pageerror": lambda error: faults.append(error),
            "console": lambda message: "Content Security Policy" in message.text and faults.append(message.text),
            "request": lambda sent: sent.url.startswith(site.origin) or faults.append(sent.url),
        }
        for event, listener in listeners.items():
            page.on(event, listener)
            stack.callback(page.remove_listener, event, listener)
        page.set_viewport_size({"width": 1280, "height": 700})
        page.goto(site.keys.address)
        assert page.url == site.origin + "/"
        return page

    with ExitStack() as stack:
        yield open_page
    window.goto("about:blank")
    assert faults == []
