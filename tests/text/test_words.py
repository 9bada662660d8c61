import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product

import pytest
from hypothesis import given, strategies

from mempalace_mcp.derive.claims import numeric
from mempalace_mcp.text import identifiers, porter
from mempalace_mcp.text.words import parts, stem, stems, words

MARKED = ["कैश", "किशोर", "क्षेत्र", "ক্যাশ", "தற்காலிக", "కాష్", "ಸಂಗ್ರಹ", "ਕੈਸ਼", "ශ්\u200dරී", "ကက်ရှ်", "ឃ្លាំង", "ދިވެހި"]


def indexed(text):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE t USING fts5 (words, tokenize='porter unicode61')")
        db.execute("CREATE VIRTUAL TABLE v USING fts5vocab (t, instance)")
        db.execute("INSERT INTO t VALUES (?)", [" ".join(words(text))])
        return [term for (term,) in db.execute("SELECT term FROM v ORDER BY offset")]


@pytest.mark.parametrize("forms", ["process processes processing", "address addresses", "retry retries retried"])
def test_the_forms_of_a_word_have_the_stem_that_the_index_gives_them(forms):
    assert len(stems(forms)) == 1 and stems(forms) == set(indexed(forms))


def test_acronyms_and_what_is_no_english_word_stay_whole():
    unchanged = ["ios", "k8s", "процессы", "s" * 40_000, ""]
    assert [stem(word) for word in unchanged] == unchanged


def test_threads_stem_more_words_than_the_cache_holds():
    roots = ["".join(letters) + "ork" for letters in product("bcdfghjklmnpqrtv", repeat=4)]
    batches = [[root + "s" for root in roots[n : n + 512]] for n in range(0, len(roots), 512)]
    with ThreadPoolExecutor(4) as pool:
        assert [root for found in pool.map(porter.stem_each, batches) for root in found.values()] == roots


def test_a_plural_and_its_singular_make_one_claim():
    said = ("The maximum number of worker processes is 4", "The worker process limit is 8")
    [first], [second] = (numeric.find(text).claims for text in said)
    assert first.key == second.key and first.value != second.value


@pytest.mark.parametrize("word", MARKED)
def test_a_combining_mark_does_not_end_a_word(word):
    assert len(words(word)) == len(indexed(word)) == 1
    [named] = identifiers.in_query(word)
    assert named.is_word and named.match(f"a {word}, b") == identifiers.WHOLE
    assert named.match(f"{word}\u093e") == identifiers.INSIDE


def test_marks_tell_words_apart_unless_writers_may_leave_them_out():
    assert indexed("कैश") != indexed("कोश") and indexed("ข้าว") != indexed("ข่าว")
    assert words("كَتَبَ שָׁלוֹם café 1\ufe0f\u20e3 ❤\ufe0f") == words("كتب שלום cafe 1 ❤")


def test_a_claim_shows_its_subject_as_it_was_written():
    assert [claim.term for claim in numeric.find("The कैश size is 4").claims] == ["कैश size"]


@given(strategies.text("abABs019 _-.’“—→│\n"))
def test_the_short_cut_for_english_finds_what_the_full_patterns_find(text):
    assert words(text + " é")[:-1] == words(text)
    assert parts(text + " é") == parts(text)
