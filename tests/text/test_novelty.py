import gzip
import io
import itertools
import random

import pytest

from mempalace_mcp.memory import novelty_tags
from mempalace_mcp.novelty import classify_novelty, ncd, novelty_score

A, B = "The deploy script needs the staging flag on Fridays.", "Quarterly budgets were approved by finance."


def test_the_measures():
    a, b, both = (len(gzip.compress(text.encode())) for text in (A, B, A + B))
    assert ncd(A, B) == (both - min(a, b)) / max(a, b)
    assert (ncd(A, A), ncd("", ""), ncd(A * 5000, A * 5000), ncd(A, ""), ncd("", A)) == (0, 0, 0, 1, 1)
    assert (novelty_score(A, []), novelty_score(A, [A, B])) == (1.0, pytest.approx(ncd(A, B) / 2))
    assert [classify_novelty(score) for score in (0.5, 0.49, 0.25, 0.24)] == [
        "novel",
        "routine",
        "routine",
        "redundant",
    ]
    assert classify_novelty(0.5, threshold=0.8) == "routine"


def test_a_drawer_is_tagged_by_its_nearest_neighbour_and_saved_all_the_same(palace):
    assert [palace.remember(text).novelty for text in (A, B)] == ["novel", "novel"]
    copy = palace.remember(A.replace("Fridays", "Mondays"))
    assert copy.novelty == palace.get(copy.drawer_id).novelty == "redundant"
    assert palace.status().total_drawers == 3


def test_an_export_has_the_same_tags_before_and_after_they_are_saved(palace):
    texts = [A, B, A.replace("Fridays", "Mondays")]
    for text in [*texts, A]:
        palace.remember(text)

    def exported():
        palace.transfer.export(written := io.StringIO())
        return written.getvalue()

    early = exported()
    novelty_tags.save_all(palace.store)
    tags = [1.0, round(ncd(B, A), 3), round(ncd(texts[2], A), 3)]
    with palace.store.read() as db:
        assert [row[0] for row in db.execute("SELECT novelty FROM drawers ORDER BY n")] == tags
    assert exported() == early and early.count('"novelty"') == 3


def test_the_reply_gives_long_notes_the_tags_that_they_keep(palace):
    words = random.Random(1).choices(["".join(one) for one in itertools.product("bdkmst", "aeiou", "lnrx")], k=2000)
    texts = [" ".join(words[start : start + 150]) for start in (0, 500, 1000, 1010, 40, 575, 1100, 1500)]
    filed = [palace.remember(text) for text in texts]
    assert [one.novelty for one in filed] == [palace.get(one.drawer_id).novelty for one in filed]
    assert {one.novelty for one in filed} == {"novel", "routine", "redundant"}
