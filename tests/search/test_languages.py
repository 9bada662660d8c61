"""Where the model cannot read the query or a passage, keywords decide."""

import pytest

from tests.support import texts

NOTES = {
    "triển khai": "Chúng tôi triển khai dịch vụ thanh toán vào thứ Sáu hàng tuần.",
    "배포": "결제 서비스는 매주 금요일에 배포합니다.",
    "数据库": "我们决定使用新的数据库来存储订单。",
    "キャッシュ": "ログインのキャッシュを削除しました。",
    "миграция": "Миграция базы прошла успешно вчера вечером.",
    "ฐานข้อมูล": "เราเลือกฐานข้อมูลใหม่แล้ว",
    "κλειδί": "Το κλειδί αλλάζει κάθε μήνα.",
}
ENGLISH = "The car would not start this morning."


@pytest.fixture
def mixed(palace):
    for note in (*NOTES.values(), ENGLISH):
        palace.remember(note)
    palace.wait_until_indexed()
    return palace


def test_an_exact_match_leads_and_junk_is_left_out(mixed):
    for query, note in NOTES.items():
        found = mixed.recall(query)
        assert texts(found) == [note] and not found.weak and not found.note, query
    assert texts(mixed.recall("trien khai"))[0] == NOTES["triển khai"]


def test_an_english_question_gets_no_passage_that_the_model_cannot_read(mixed):
    assert texts(mixed.recall("automobile engine trouble")) == [ENGLISH]


def test_a_foreign_word_counts_in_an_english_question(mixed):
    assert texts(mixed.recall("what did we decide about the 数据库 for storing things?"))[0] == NOTES["数据库"]


@pytest.mark.parametrize("query", ["德语翻译是谁负责校对的？", "我们为什么没有使用 WebDAV？", "Кто проверяет перевод?"])
def test_a_foreign_question_with_no_answer_is_admitted(mixed, query):
    found = mixed.recall(query)
    assert found.weak or not found.results
