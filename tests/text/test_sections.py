import textwrap

from hypothesis import given
from hypothesis import strategies as st

from mempalace_mcp.text import sections


def openings(text, is_prose=False):
    return [(one.text.split("\n")[0], one.first, one.last) for one in sections.cut(text, is_prose)]


def test_prose_is_cut_at_headings_but_not_inside_a_fence():
    text = "# Shop\n\n## Install\n\n```sh\n# not a heading\nmake\n```\n\nUsage\n-----\nRun it.\n\n### Limits\nNone.\n"
    assert openings(text, is_prose=True) == [("# Shop", 1, 8), ("Usage", 10, 12), ("### Limits", 14, 15)]


def test_a_definition_keeps_its_comment_and_decorator():
    text = textwrap.dedent("""\
        import os
        import sys

        # Why it is cached.
        @cache
        def one():
            first = 1

            return first

        export async function two() {
          return 2;
        }

        /* The third. */
        static int
        three(void)
        {
            return 3;
        }
        """)
    assert [line for _, line, _ in openings(text)] == [1, 4, 11, 15]


def test_only_a_long_class_is_cut_at_its_methods_and_an_edit_stays_local():
    methods = [f"    def step_{n}(self):\n        return self.compute_the_value_of_step({n})\n" for n in range(30)]
    assert len(sections.cut("class Short:\n" + "\n".join(methods[:3]), False)) == 1
    before = {one.text for one in sections.cut("class Long:\n" + "\n".join(methods), False)}
    methods[4] += "        # More.\n" * 9
    after = {one.text for one in sections.cut("class Long:\n" + "\n".join(methods), False)}
    assert len(before) == 30 and len(after - before) == 1


_LINES = ["", "# Title", "def f():", "    x = 1", "}", "```", "---", "@a", "word " * 90, "é" * 900, "class A {"]


@given(st.lists(st.sampled_from(_LINES), min_size=1, max_size=40), st.booleans())
def test_every_word_is_kept_once_within_the_lines_that_are_named(lines, is_prose):
    found = sections.cut("\n".join(lines), is_prose)
    assert all(one.text in "\n".join(lines[one.first - 1 : one.last]) for one in found)
    assert [*filter(str.isalnum, "".join(one.text for one in found))] == [*filter(str.isalnum, "".join(lines))]
