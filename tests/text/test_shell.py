import random
import shlex
import subprocess
import sys

import pytest

from mempalace_mcp.derive import commands
from mempalace_mcp.text import shell

pytestmark = pytest.mark.pure
LONG = "a line that is long enough to be the contents of a file"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "a 'b c' && d | e || f; g &\nh",
            [("a|b c", "&&"), ("d", "|"), ("e", "||"), ("f", ";"), ("g", "&"), ("h", "")],
        ),
        ("(cd web && make) |& tail", [("cd|web", "&&"), ("make", "|"), ("tail", "")]),
        ("a &&\n  b \\\n c # it's; a comment\n", [("a", "&&"), ("b|c", "\n")]),
        ("X='1 2' env Y=3 git push 2>&1 >log -f", [("git|push|-f", "")]),
        ('echo "$(date "+%F; %T")" $(a | b) a#b', [('echo|$(date "+%F; %T")|$(a | b)|a#b', "")]),
        ("git commit -m \"$(cat <<'E'\nIt's (1\"\nE\n)\" && b", [("git|commit|-m|It's (1\"", "&&"), ("b", "")]),
        ("cat <<-E | tee f\n\trm -rf x; y\n\tE\nls", [("cat", "|"), ("tee|f", "\n"), ("ls", "")]),
        ("echo $'a\\nb' $((1<<2)) 'never closed; x", [("echo|a\nb|$((1<<2))|never closed; x", "")]),
    ],
)
def test_a_line_is_split_into_steps(line, expected):
    assert [("|".join(step.command), step.joint) for step in shell.split(line)] == expected


def test_a_step_knows_its_quotes_redirections_and_documents():
    [step] = shell.split(line := "run --name='a b' c >out <<E\none\ntwo\nE")
    assert [[line[start:end] for start, end in word.quotes] for word in step.words] == [[], ["'a b'"], []]
    assert [(how, word.text) for how, word in step.redirects] == [(">", "out"), ("<<", "one\ntwo")]
    assert step.input == line[step.documents[0].start : step.documents[0].end] == "one\ntwo"


@pytest.mark.parametrize(
    ("line", "is_hidden"),
    [
        ("a | b", True),
        ("a; b", True),
        ("a || b", True),
        ("a\nb", True),
        ("a &&\nb;", False),
        ("a '|' <<E\n;\nE", False),
    ],
)
def test_only_a_joint_between_steps_hides_a_status(line, is_hidden):
    assert shell.hides_status(line) == is_hidden


def test_any_text_is_split_and_quoted_words_come_back():
    chance, pieces = random.Random(3), [*"\"'\\$()<>|&;#@\n a=", "<<E", "\nE\n", "$(cat ", "echo "]
    for _ in range(1500):
        words = ["".join(chance.choices(pieces, k=chance.randrange(9))) for _ in range(3)]
        assert [[word.text for word in step.words] for step in shell.split(shlex.join(words))] == [words]
        line = "".join(words)
        assert all(0 <= step.start < step.end <= len(line) for step in shell.split(line))
        assert len(commands.kept(line)) <= len(line)


def test_it_loads_nothing_that_is_slow_to_import():
    code = "import sys, mempalace_mcp.text.shell; print(sorted({'typing', 'dataclasses'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        (f"cat > a <<'E'\n{LONG}\nE\npytest", "cat > a <<'E'\n…\nE\npytest"),
        (f'git commit -m "$(cat <<E\n{LONG}\nE\n)" && make', 'git commit -m "$(cat <<E\n…\nE\n)" && make'),
        (f"ssh web 'cat > a <<E\n{LONG}\nE'", "ssh web 'cat > a <<E\n…\nE'"),
        (f"sh -c 'echo \"{LONG}\" >> a; ls'", "sh -c 'echo … >> a; ls'"),
        (f"printf '%s\\n' {LONG} | sudo tee a", "printf … | sudo tee a"),
        (f"tee a <<< '{LONG}'", "tee a <<< …"),
        (f"@'\nIt's {LONG}\n'@ | Set-Content a", "@'\n…\n'@ | Set-Content a"),
        (f"echo '{LONG}' >&2; echo 1 > a", f"echo '{LONG}' >&2; echo 1 > a"),
        ("pytest " + "tests/a.py " * 200 + "-q", "pytest " + "tests/a.py " * 200 + "-q"),
        ("x" * 5000, "x" * (commands.MAX_KEPT - 1) + "…"),
    ],
    ids=range(10),
)
def test_a_command_is_kept_whole_but_for_what_it_writes(line, kept):
    assert commands.kept(line) == kept


def test_a_check_with_many_flags_is_known_at_once():
    flags = " ".join(f"-Dname{n}=value" for n in range(60))
    assert (commands.purpose(f"mvn {flags} deploy"), commands.purpose(f"mvn {flags} test")) == (None, "test")
