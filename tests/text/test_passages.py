from hypothesis import given
from hypothesis import strategies as st

from mempalace_mcp.text import passages

PIECES = ["word ", "Ends here. ", "\n", "\n\n", "```", "数据库。", "x" * 300, "a.b(c, d); ", "\r\n", "\u2003"]


@given(st.lists(st.sampled_from(PIECES), max_size=200))
def test_every_character_is_in_one_passage(pieces):
    text = "".join(pieces)
    spans = passages.cut(text)
    assert "".join("".join(span.of(text) for span in spans).split()) == "".join(text.split())
    assert all(0 < span.end - span.start <= passages.MAX_CHARACTERS for span in spans)


def test_sentences_keep_abbreviations_versions_and_list_numbers_whole():
    text = "Use v1.2.3, e.g. for CI. It runs on Python 3. Then:\n1. Build it. 好。对"
    assert [span.of(text) for span in passages.sentences(text)] == [
        "Use v1.2.3, e.g. for CI.",
        "It runs on Python 3.",
        "Then:",
        "1. Build it.",
        "好。",
        "对",
    ]


def test_passages_fit_the_real_models_window(model):
    import argparse
    import inspect

    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(model.tokenizer)
    tokenizer.truncation = tokenizer.padding = None
    text, encoder = inspect.getsource(argparse), tokenizer.compile()
    sizes = [len(encoder.encode(span.of(text)).ids) for span in passages.cut(text)]
    assert sum(size <= 256 for size in sizes) >= 0.98 * len(sizes)
