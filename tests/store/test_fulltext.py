import random

from mempalace_mcp.memory import filing
from mempalace_mcp.store import fulltext
from mempalace_mcp.text import times
from mempalace_mcp.text.words import words
from tests.databases import file_drafts

FEW_WORDS = ["cache", "queue", "retry", "the", "Café", "数据库"]


def file_notes(palace, texts):
    now = times.now()
    drafts = [filing.Draft(text, "shop", "notes", "note", "human", now) for text in texts]
    with palace.store.write() as db:
        return file_drafts(db, drafts)


def test_a_run_of_words_finds_the_latest_memories_that_hold_it_and_no_other(palace):
    """With so few words, many texts have a run's marks without the run."""
    chance = random.Random(1)
    texts = [", ".join(chance.choices(FEW_WORDS, k=40)) for _ in range(150)]
    stored = list(zip(file_notes(palace, texts), map(words, texts), strict=True))[::-1]
    runs = [said[start : start + chance.randint(6, 20)] for _, said in stored for start in [chance.randrange(34)]]
    runs += [words(" ".join(chance.choices(FEW_WORDS, k=6))) for _ in range(150)]
    holders = [[n for n, said in stored if f" {' '.join(run)} " in f" {' '.join(said)} "][:2] for run in runs]
    assert {len(found) for found in holders} == {0, 1, 2}

    for rebuilt in (False, True):
        if rebuilt:
            palace.upkeep.repair()
        with palace.store.read() as db:
            assert [fulltext.saying(db, run, 2) for run in runs] == holders
            assert fulltext.saying(db, runs[0][:5], 2) == []


def test_a_run_is_found_across_the_passages_of_a_long_memory(palace):
    said = [f"word{n}" for n in range(300)]
    [number] = file_notes(palace, [" ".join(said)])
    assert len(fulltext.entries(" ".join(said))) > 2
    with palace.store.read() as db:
        assert all(fulltext.saying(db, said[start : start + 6], 5) == [number] for start in range(295))
