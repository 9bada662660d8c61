import os
import sys
import threading
from contextlib import closing

import pytest

from mempalace_mcp.store import embeddings
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.vectors.engine import Engine
from tests.support import PATIENCE


@pytest.mark.skipif(sys.platform != "linux", reason="only there has a thread a priority of its own")
def test_a_note_is_embedded_at_low_priority_and_a_search_does_not_wait_for_that(palace, monkeypatch):
    palace.worker.wake = lambda: None
    palace.remember("The dog is in the forest.")
    begun, go_on, priorities = threading.Event(), threading.Event(), []
    with closing(Engine(palace.store, palace.settings)) as engine:
        embed = (model := engine.model.get()[0]).embed

        def starved(texts):
            priorities.append(os.getpriority(os.PRIO_PROCESS, threading.get_native_id()))
            if not begun.is_set():
                begun.set()
                go_on.wait(PATIENCE)
            return embed(texts)

        monkeypatch.setattr(model, "embed", starved)
        (background := threading.Thread(target=engine.embed_some)).start()
        assert begun.wait(PATIENCE)
        found = engine.nearest("puppy woods", Scope(), 5)
        go_on.set()
        background.join()
    assert found.passages == [1] and priorities[0] >= 10 and priorities[1:] == [os.nice(0)]
    with palace.store.read() as db:
        assert not embeddings.backlog(db)
