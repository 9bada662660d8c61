import shutil
import time

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.store import jobs
from mempalace_mcp.worker import link
from mempalace_mcp.worker.runner import Runner
from tests import support
from tests.support import cli, cli_json, eventually, texts, workers
from tests.transcripts import DECISION, ClaudeCode

CAT = "The cat sleeps on the sofa."


def finds_by_meaning(palace):
    found = palace.recall("feline napping")
    return texts(found) == [CAT] and "Degraded" not in (found.note or "")


def test_it_leaves_when_idle(folder):
    support.configure(folder, "[worker]\nidle_seconds = 1")
    cli("add", CAT)
    assert eventually(workers)
    eventually(lambda: not workers())
    assert cli_json("status")["pending"] == 0


def test_it_leaves_when_its_palace_is_removed(folder):
    cli("add", CAT)
    eventually(lambda: (Palace().worker.health() or {}).get("indexed"))
    shutil.rmtree(folder)
    eventually(lambda: not workers())
    assert not folder.exists()


def test_a_newer_client_replaces_the_worker_and_an_older_one_does_not(served, monkeypatch):
    served.remember(CAT)
    assert finds_by_meaning(served)
    eventually(lambda: len(workers()) == 1)
    [first] = workers()
    with monkeypatch.context() as older:
        older.setattr(link, "__version__", "0.0.1")
        assert finds_by_meaning(served) and served.worker.health()["pid"] == first.pid
    with monkeypatch.context() as newer:
        newer.setattr(link, "__version__", "99.0")
        link.nudge(served.path)
    eventually(lambda: first not in workers())
    assert finds_by_meaning(served) and served.worker.health()["pid"] != first.pid


def test_a_request_without_the_token_gets_no_answer(served):
    served.recall("anything")
    connection, *_ = link.connect(served.path, 30)
    connection.sendall(link.request("wrong", "health", {}))
    assert connection.recv(100) == b""
    connection.close()


def test_a_suspended_worker_is_done_without(served):
    served.recall("anything")
    [worker] = workers()
    eventually(lambda: served.store.is_free())
    with served.store.write():  # So that it is not stopped with the write lock in its hand.
        support.suspend(worker)
    served.remember(CAT)
    assert finds_by_meaning(served)
    assert "cannot be reached" in served.status().problems[0]


def test_a_long_palace_path(home):
    with Palace(home / ("long " * 30).strip()) as palace:
        palace.remember(CAT)
        assert finds_by_meaning(palace) and palace.worker.health()
        support.end(workers(), gently=True)


@pytest.mark.parametrize(
    "sabotage",
    [
        "import sys\n"
        "def deny(event, arguments):\n"
        "    if event == 'socket.__new__' and sys._getframe(1).f_back.f_code.co_name != 'socketpair':\n"
        "        raise PermissionError(1, 'Operation not permitted')\n"
        "sys.addaudithook(deny)",
        "import os, sys\nif 'mempalace_mcp.worker' in sys.orig_argv: os._exit(1)",
    ],
    ids=["sockets denied", "crash loop"],
)
def test_without_a_worker_a_process_does_its_own_work(server, home, folder, sabotage):
    (home / "sitecustomize.py").write_text(sabotage, encoding="utf-8")
    environment = {"PYTHONPATH": str(home)}
    one = server(env=environment)
    assert [one.add(CAT)["drawer_id"]] == one.ids("feline napping")
    support.hook("Stop", ClaudeCode(home / "t.jsonl").user(DECISION), options={"env": environment})
    assert one.call("search", query="which database did we pick")["results"][0]["text"] == DECISION
    eventually(lambda: one.call("status")["pending"] == 0 and not workers())
    assert not (folder / "chroma-index").exists()


def test_with_the_worker_off_a_hook_still_captures_and_leaves_nothing_behind(folder, home):
    support.configure(folder, "[worker]\nenabled = false")
    support.hook("Stop", ClaudeCode(home / "t.jsonl").user(DECISION))
    eventually(lambda: not support.our_processes())
    assert (cli_json("status")["total_drawers"], cli_json("status")["pending"]) == (1, 0)


def test_a_failing_job_is_set_aside_and_does_not_stop_the_rest(served, home):
    (home / "prose.jsonl").write_text("This is no transcript.\nNor is this.\n", encoding="utf-8")
    support.hook("Stop", home / "prose.jsonl")
    support.hook("Stop", ClaudeCode(home / "t.jsonl").user(DECISION))
    eventually(lambda: served.status().total_drawers == 1)
    eventually(lambda: any("set aside" in problem and "prose.jsonl" in problem for problem in served.status().problems))
    eventually(lambda: served.status().pending == 0)

    (home / "prose.jsonl").unlink()
    ClaudeCode(home / "prose.jsonl").user("I prefer tabs over spaces.")
    cli("doctor", "--retry")
    assert (served.status().total_drawers, served.status().problems) == (2, ())


def test_a_job_survives_the_clock_being_set_back(palace):
    with palace.store.write() as db:
        jobs.enqueue(db, "capture", "key", {}, jobs.URGENT, delay=60)
        assert jobs.due(db, jobs.URGENT) is None
        db.execute("UPDATE jobs SET run_after = ?", [time.time() + 365 * 86_400])
        assert jobs.due(db, jobs.URGENT).key == "key"


@pytest.mark.pure
def test_a_job_that_meets_a_damaged_keyword_index_shows_in_status(palace, home):
    palace.remember("A note")
    with palace.store.write() as db:
        db.execute("DROP TABLE passage_index_data")
        pointer = {"event": "stop", "client": None, "session": None, "cwd": str(home), "ending": None, "at": 0}
        transcript = ClaudeCode(home / "t.jsonl").user(CAT)
        jobs.enqueue(db, "capture", "one", pointer | {"transcript": str(transcript)}, jobs.URGENT)
    assert Runner(palace.store, palace.settings).step()
    assert any("A capture job failed" in problem for problem in palace.status().problems)
