import argparse
import hashlib
import inspect
import typing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.text import validate
from tests.support import texts


def test_by_meaning_with_no_word_in_common(palace):
    for text in ("The car would not start this morning.", "Invoices are due monthly.", "Use tabs in Makefiles."):
        palace.remember(text)
    assert texts(palace.recall("automobile engine trouble"))[0] == "The car would not start this morning."


def test_a_hash_and_its_prefix_rank_first_among_700_chunks_of_code(palace):
    source = inspect.getsource(argparse) + inspect.getsource(typing)
    for n in range(700):
        palace.remember(f"# chunk {n}\n{source[n * 200 : n * 200 + 200]}", room="code")
    commit = hashlib.sha1(b"a commit").hexdigest()
    note = palace.remember(f"The regression came in with {commit}.").drawer_id
    palace.wait_until_indexed()
    for query in (commit, commit[:7], commit[:7].upper(), f"what happened in {commit[:10]}?"):
        assert palace.recall(query, min_similarity=0.99).results[0].id == note


def test_a_full_hash_finds_its_abbreviation(palace):
    palace.remember("Reverted 9fceb02 on Monday.")
    palace.remember("Reverted 9fceb03 on Tuesday.")
    assert texts(palace.recall("9fceb02d0ae598e95dc970b74767f19372d61af8", limit=1)) == ["Reverted 9fceb02 on Monday."]


@pytest.mark.parametrize(
    "family",
    [
        ["E1101", "E1102", "E11011"],
        ["ERR_CONN_4012", "ERR_CONN_4013"],
        ["db-01.prod.example.com", "db-02.prod.example.com", "db-01.prod.example.co"],
        ["config.yml", "config.yaml", "configs.yml"],
        ["src/a/util.py", "src/b/util.py", "src/a/utils.py"],
        ["1.2.3", "1.2.4", "1.2.30", "1.2.3.1", "11.2.3"],
        ["--force", "--force-with-lease", "--no-force", "-f"],
        ["get_user", "get_users", "getUser", "_get_user", "get_user_id"],
        ["10.0.0.1", "10.0.0.11", "10.0.1.0"],
        ["C++", "C#"],
    ],
    ids=lambda family: family[0],
)
def test_names_that_differ_by_one_character_each_find_their_own_note(palace, family):
    notes = {name: palace.remember(f"The deploy failed on {name}.").drawer_id for name in family}
    for name, note in notes.items():
        for query in (name, f"why did the deploy fail on {name}?"):
            assert [hit.id for hit in palace.recall(query, limit=1).results] == [note], query


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("backoff", "Wrapped it in retryWithBackoff."),
        ("retry with backoff", "Wrapped it in retryWithBackoff."),
        ("WithBackoff", "Wrapped it in retryWithBackoff."),
        ("ledger", "Set MAX_LEDGER_ROWS."),
        ("totals.py", "See src/billing/totals.py:42."),
        ("os.path", "It calls os.path.join."),
        ("2.4.1", "Pinned to v2.4.1."),
        ('"blue green"', "We do blue green deploys."),
        ("cafe zoe", "Zoë is at the café."),
        ("du lieu", "Chúng tôi đã chọn cơ sở dữ liệu mới."),
        ("数据库", "我们决定使用新的数据库来存储订单。"),
        ("猫", "我的猫很可爱"),
        ("Redis", "缓存用Redis实现"),
        ("キャッシュ", "ログインのキャッシュを削除しました。"),
        ("데이터베이스", "새로운 데이터베이스를 선택했습니다."),
        ("🚀", "Launched 🚀 at last"),
    ],
)
def test_parts_phrases_accents_and_unspaced_scripts(palace, query, text):
    others = (
        "The green and blue themes.",
        "Retry the path totals.",
        "他们喜欢喝茶。",
        "今日は晴れです。",
        "날씨가 좋습니다.",
    )
    for note in (text, *others):
        palace.remember(note)
    assert texts(palace.recall(query))[0] == text


def test_query_syntax_is_plain_text(palace):
    palace.remember("To be or not to be: the NEAR operator AND the * wildcard.")
    for query in (
        '"',
        '"unclosed',
        "*",
        "-",
        "a - b",
        "AND",
        "NEAR(",
        "NEAR(a b)",
        "words:x",
        "^a",
        "to be or not",
        "' OR 1",
    ):
        palace.recall(query)
    assert len(palace.recall("to be or not").results) == len(palace.recall("NEAR( AND *").results) == 1

    @given(st.text(st.characters(codec="utf-8", exclude_characters="\0" + validate.SURROGATE_STAND_IN)))
    def any_text(query):
        assert len(palace.recall(f"wildcard {query}").results) <= 1

    any_text()


def test_the_last_line_of_a_long_drawer_is_found_and_shown(palace):
    filler = "\n".join(f"Line {n} of the build log shows nothing unusual." for n in range(400))
    note = palace.remember(f"{filler}\n\nThe giraffe escaped from the zoo at midnight.").drawer_id
    palace.remember("Lunch is at noon.")
    for query in ("giraffe", "tall animal ran away at night"):
        hit = palace.recall(query).results[0]
        assert hit.id == note and "giraffe escaped" in hit.text and hit.more


@pytest.mark.parametrize("fixture", ["palace", "served"])
def test_filters_apply_inside_each_leg(request, fixture):
    palace = request.getfixturevalue(fixture)
    for n in range(150):
        palace.remember(f"The cache eviction policy, note {n}", wing="big", recorded_at="2025-06-01")
    wanted = "We once talked about memoizing results, among much else, and a cache came up."
    palace.remember(wanted, wing="small", room="rare", recorded_at="2024-02-10T12:00")
    palace.wait_until_indexed()
    for only in ({"wing": "small"}, {"room": "rare"}, {"since": "2024-02-10", "before": "2024-02-11"}):
        assert texts(palace.recall("cache eviction policy", **only)) == [wanted]
        assert texts(palace.recall("caches evicted", **only)) == [wanted]
    assert texts(palace.recall("cache", before="2024-02-10")) == []


def test_min_similarity_cuts_on_cosine_but_not_an_exact_match(palace):
    palace.remember("After a long afternoon of gardening and cooking we noticed ZX_4471 in the corner.")
    assert texts(palace.recall("afternoon meetings", min_similarity=0.9)) == []
    [hit] = palace.recall("ZX_4471", min_similarity=0.9).results
    assert hit.similarity < 0.9


@pytest.mark.parametrize(
    "arguments",
    [{"query": " "}, {"query": "x" * 10_001}, {"limit": -1}, {"limit": 0}, {"limit": True}, {"since": "soon"},
     {"min_similarity": 2}, {"min_similarity": float("nan")}, {"since": "2025-02", "before": "2025-01"}],
    ids=lambda arguments: next(iter(arguments)),
)  # fmt: skip
def test_bad_arguments_are_named(palace, arguments):
    with pytest.raises(InvalidInput, match=next(iter(arguments))):
        palace.recall(**{"query": "fine"} | arguments)
