"""Several real servers on one palace, with processes killed and the index damaged."""

import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import support
from tests.support import eventually, workers
from tests.transcripts import DECISION, ClaudeCode

# Each note is asked for in other words than its own, so that only the vector leg can find it.
ANIMALS = {
    "dog": "puppy", "cat": "kitten", "horse": "pony", "rabbit": "bunny", "pig": "hog",
    "snake": "serpent", "frog": "toad", "turtle": "tortoise", "chicken": "hen", "monkey": "chimpanzee",
}  # fmt: skip
PLACES = {
    "ocean": "sea", "forest": "woods", "automobile": "car", "physician": "doctor", "violin": "fiddle",
    "sofa": "couch", "airplane": "aircraft", "cash": "money", "cinema": "movie", "bicycle": "bike",
}  # fmt: skip
NOTES = {f"The {a} and the {p}.": f"{ANIMALS[a]} {PLACES[p]}" for a in ANIMALS for p in PLACES}


def assert_all_found(palace, saved, every=1):
    assert palace.status().total_drawers == len(saved)
    for text, drawer in list(saved.items())[::every]:
        assert palace.recall(f'"{text}"', limit=1).results[0].id == drawer
        assert drawer in [hit.id for hit in palace.recall(NOTES[text], limit=20).results], text


def indexed(palace):
    return (palace.worker.health() or {}).get("indexed")


def test_four_servers_start_at_once_and_find_each_others_drawers(server):
    servers = [server() for _ in range(4)]
    notes = list(NOTES)[::26]
    with ThreadPoolExecutor(4) as pool:
        saved = list(pool.map(lambda one, text: one.add(text)["drawer_id"], servers, notes))
        found = list(pool.map(lambda one: [one.ids(NOTES[text])[0] for text in notes], servers))
    assert found == [saved] * 4
    eventually(lambda: len(workers()) == 1)


def test_an_idle_server_finds_what_a_hook_saved(server, home):
    one = server()
    one.add("An earlier note about lunch.")
    support.hook("Stop", ClaudeCode(home / "t.jsonl").user(DECISION))
    assert one.call("search", query="which database did we pick")["results"][0]["text"] == DECISION


def test_no_write_is_refused_or_lost_while_servers_and_the_worker_are_killed(server, served):
    saved, killed = {}, {"servers": 0, "workers": 0}
    chance = random.Random(7)

    def write(notes):
        one = server()
        for n, text in enumerate(notes):
            while text not in saved:
                try:
                    saved[text] = one.add(text)["drawer_id"]
                    if n % 5 == 2:
                        one.ids(text)
                except OSError:
                    one = server()  # Only a dead server is excused: a refusal raises ToolFailed.
            if n % 10 == 4:
                threading.Timer(chance.uniform(0, 0.02), one.process.kill).start()
                killed["servers"] += 1
            if n % 8 == 7 and (running := workers()):
                support.end(running)
                killed["workers"] += 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [list(NOTES)[n::4] for n in range(4)]))

    assert len(saved) == 100 and killed["servers"] == 12 and killed["workers"] >= 3
    assert_all_found(served, saved)
    eventually(lambda: indexed(served) == 100)
    assert_all_found(served, saved)


def delete(index):
    shutil.rmtree(index)


def truncate(index):
    for path in index.rglob("*"):
        if path.is_file() and path.name != "seal.json":
            path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def garble(index):
    for path in index.rglob("*"):
        if path.is_file() and path.name != "seal.json":
            data = bytearray(path.read_bytes())
            data[200::7] = random.Random(1).randbytes(len(data[200::7]))
            path.write_bytes(data)


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
@pytest.mark.parametrize("damage", [delete, truncate, garble])
def test_a_damaged_index_is_refilled_unasked(served, folder, damage, running):
    saved = {text: served.remember(text).drawer_id for text in NOTES}
    eventually(lambda: indexed(served) == 100)
    before = {path for path in (folder / "chroma-index").iterdir() if path.is_dir()}
    if not running:
        support.end(workers(), gently=True)
    damage(folder / "chroma-index")

    assert_all_found(served, saved, every=7)
    # A deleted folder lists as empty until the worker has made it again.
    eventually(lambda: (now := set(folder.glob("chroma-index/*"))) and not before & now)
    eventually(lambda: indexed(served) == 100)
    assert_all_found(served, saved, every=7)
    assert served.status().problems == ()


def test_a_sound_index_is_used_again_after_a_restart(served, folder):
    saved = {text: served.remember(text).drawer_id for text in NOTES}
    eventually(lambda: indexed(served) == 100)
    before = set((folder / "chroma-index").iterdir())
    support.end(workers(), gently=True)
    assert_all_found(served, saved, every=7)
    eventually(lambda: indexed(served) == 100)
    assert set((folder / "chroma-index").iterdir()) == before
