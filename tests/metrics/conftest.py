from datetime import UTC, datetime

import pytest

from mempalace_mcp import Palace
from tests import support


class Clock:
    def __init__(self):
        self.now = datetime.now(UTC)

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def agent(folder, clock, monkeypatch):
    """A palace as the server opens it, on a clock that the test sets."""
    support.configure(folder, "[worker]\nenabled = false")
    with Palace(agent=True, clock=clock) as opened:
        # No background thread, which could hold the write lock just when the log is to be written.
        monkeypatch.setattr(opened.worker, "_work_alone", lambda: None)
        yield opened
