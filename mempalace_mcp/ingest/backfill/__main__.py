"""Works off the queue at low priority, as `python -m mempalace_mcp.ingest.backfill PALACE`. The worker starts it.

It is a process of its own so that a search never waits for it to let go of the interpreter.
"""

import os
import sys
import threading

from mempalace_mcp.config import SettingsFile
from mempalace_mcp.context import Context
from mempalace_mcp.errors import PalaceError
from mempalace_mcp.ingest.backfill import queue, state
from mempalace_mcp.store.database import Store
from mempalace_mcp.text import times

_NICENESS = 10


def main(folder: str) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if sys.platform != "win32":
        os.nice(_NICENESS)
    # The worker looks for new passages twice a second, so it need not be woken.
    context = Context(Store(folder), SettingsFile(folder), os.path.abspath(os.sep), times.now, "human", lambda: None)
    try:
        with state.claimed(folder) as is_ours:
            runner = queue.Runner(context)
            while is_ours and runner.step():
                context.store.make_way()
    except PalaceError as error:
        print(ascii(str(error))[1:-1], flush=True)
        sys.exit(1)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
