import io

import pytest

from mempalace_mcp.decoding import decode
from mempalace_mcp.readers import json_lines

pytestmark = pytest.mark.pure

WESTERN = ["Café", "It’s done.", "“Postgres” costs €5 – no more…", "Grüße aus Köln", "Keep it at 20°C."]
OTHERS = {
    "cp1251": "Пользователь должен сменить пароль после первого входа.",
    "cp1253": "Οι παραγγελίες αποθηκεύονται στη βάση δεδομένων.",
    "shift_jis": "注文はデータベースに保存することにしました。",
    "gbk": "我们决定把订单保存在数据库中。",
    "euc_kr": "주문은 데이터베이스에 저장하기로 했습니다.",
}
CODE = "def total(order):\n    return sum(order.lines)\n" * 100


@pytest.mark.parametrize(("encoding", "text"), [*(("cp1252", text) for text in WESTERN), *OTHERS.items()])
def test_a_code_page_is_read(encoding, text):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("text", [*WESTERN, *OTHERS.values(), "", "\x1b[31mrouge é", "# coding: latin-1\né"])
def test_utf8_is_read_wherever_its_first_accent_stands(text):
    for whole in (text, f"{CODE * 60}# {text}\n"):
        assert decode(whole.encode()) == whole


def test_a_damaged_byte_in_a_transcript_costs_one_character_and_is_reported():
    [line] = json_lines.lines(io.BytesIO('{"a": "Grüße ? 上"}\n'.encode().replace(b"?", b"\xff")), 0)
    assert line.record == {"a": "Grüße \ufffd 上"} and "UTF-8" in line.problem


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_offsets_count_the_bytes_of_the_file(encoding, mark):
    first = '{"a": "é"}\n'
    file = io.BytesIO(f'{mark}{first}{{"b": "上"}}\n'.encode(encoding))
    one, two = json_lines.lines(file, 0)
    assert (one.start, one.end) == (len(mark.encode(encoding)), len((mark + first).encode(encoding)))
    assert [line.record for line in json_lines.lines(file, one.end)] == [two.record] == [{"b": "上"}]
