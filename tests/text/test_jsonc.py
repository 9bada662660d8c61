import json

from hypothesis import given
from hypothesis import strategies as st

from mempalace_mcp.text.jsonc import Document

TEXT = st.text('a"\\/*{[,: é', max_size=4)
VALUES = st.recursive(
    st.none() | st.integers() | TEXT, lambda v: st.lists(v, max_size=3) | st.dictionaries(TEXT, v, max_size=3)
)


@given(st.dictionaries(TEXT, VALUES, max_size=4), VALUES, st.sampled_from([None, 2, "\t"]), st.booleans())
def test_adding_and_removing_keeps_the_rest(settings, value, indent, commented):
    original = json.dumps(settings, indent=indent)
    if commented:
        original = "/* top */" + original.replace("\n", " // keep, me\n")
    document = Document(original)
    document.append(("ours", "list"), value)
    document.append(("ours", "list"), "second")
    assert document.get(()) == settings | {"ours": {"list": [value, "second"]}}
    document.remove(("ours", "list", 0))
    document.remove(("ours", "list", 0))
    assert document.get(()) == settings
    assert document.text.count("keep, me") == original.count("keep, me")
    assert indent is None or document.text == original
