"""A command passed, failed or is unknown, and an error's signature is that of its cause."""

import subprocess
import sys

import pytest

from mempalace_mcp.derive import calls, failures

pytestmark = pytest.mark.pure
PASSED, FAILED, UNKNOWN = calls.PASSED, calls.FAILED, calls.UNKNOWN
GREEN, RED = "12 passed in 0.3s", "1 failed, 11 passed in 0.3s"
MISSING = "ModuleNotFoundError: No module named 'shop'"
RUST = "error[E0308]: mismatched types\n  --> {}\n   |\nerror: could not compile `shop`"
XUNIT = "  Failed Shop.{} [3 ms]\n  Error Message:\n   Assert.Equal() Failure: Values differ\nExpected: 3\nActual: 2"


@pytest.mark.parametrize(
    ("command", "status", "output", "outcome"),
    [
        ("pytest", "0", "Error: card declined", PASSED),
        ("cd web && pnpm test", "ok", "", PASSED),
        ("export A=1\ncd web\npnpm test", "ok", "", PASSED),
        ("set -euo pipefail; pytest | tail -0", "0", "", PASSED),
        ("npm test 2>&1 | tail", "ok", "Error: card declined\nTests: 12 passed, 12 total", PASSED),
        ("npx mocha | tail", "ok", "  ✓ says that the cart is not found\n\n  1 passing (4ms)", PASSED),
        ("go vet ./... && go test ./... | tail", "ok", "ok  \tshop\t0.1s", PASSED),
        ("ruff check . | tail; pytest | tail", "ok", f"All checks passed!\n{GREEN}", PASSED),
        ("pytest | tail", "ok", "", UNKNOWN),
        ("pytest || true", "0", "", UNKNOWN),
        ("pytest; echo done", "0", "done", UNKNOWN),
        ("bash -c 'pytest | tail'", "0", "", UNKNOWN),
        ("ruff check . | tail; mypy | tail", "ok", "All checks passed!", UNKNOWN),
        ("systemctl status web | head", "ok", "● web.service - The shop", UNKNOWN),
        ("git branch -r 2>/dev/null || echo 'Not found'", "ok", "Not found", UNKNOWN),
        ("pytest &", "0", "", UNKNOWN),
        ("pytest | tail && echo ok", "0", "ok", UNKNOWN),
        ("pytest a | tail -1; pytest b | tail -1", "ok", f"{GREEN}\nKilled", UNKNOWN),
        ("ruff check . | tail; pytest | tail", "ok", GREEN, UNKNOWN),
        ("pytest | tail; ./deploy | tail", "ok", GREEN, UNKNOWN),
        ("cargo test | head -9", "ok", "test result: ok. 3 passed; 0 failed", UNKNOWN),
        ("cargo test | tail", "ok", "Finished `test` profile [unoptimized] target(s) in 1s", UNKNOWN),
        ("cat ci.log | tail", "ok", f"{MISSING}\n{RED}", UNKNOWN),
        ("docker compose logs web | tail", "ok", MISSING, UNKNOWN),
        ("pytest " + "tests/a.py " * 400 + "| tail; ./report", "ok", GREEN, UNKNOWN),
        ("rg coupon src", "1", "", UNKNOWN),
        ("pytest | grep FAILED", "1", "", UNKNOWN),
        ("gh pr checks 7", "8", "Error Coverage\tpending\t0", UNKNOWN),
        *[("pytest", status, MISSING, UNKNOWN) for status in ("refused", "interrupted", "130", "running", None)],
        ("pytest", "2", GREEN, FAILED),
        ("pytest", "timed out", "", FAILED),
        ("python -m pytest 2>&1 | tail -1", "ok", "1 error in 0.1s", FAILED),
        ("pytest | tail; git status", "ok", RED, FAILED),
        ("pytest > out.log; tail out.log", "ok", RED, FAILED),
        ("pytest | tail", "ok", f"FAIL Required test coverage of 80% not reached\n{GREEN}", FAILED),
        ("python seed.py 2>&1 | tail", "ok", MISSING, FAILED),
        ("grep -r x --include=*.py . | head; cat a", "ok", "(eval):1: no matches found: --include=*.py\na", FAILED),
        ("cat a.py b.py | head", "ok", "x = 1\ncat: b.py: No such file or directory", FAILED),
        ("wrap bun test 2>&1 | tail", "ok", "error: unrecognized subcommand 'bun'\n\nUsage: wrap <COMMAND>", FAILED),
        ("rg '(' src", "2", "rg: regex parse error:", FAILED),
    ],
)
def test_a_commands_outcome(command, status, output, outcome):
    judged, _ = calls.observe(command, status, output)
    assert judged.outcome == outcome and (judged.kind == calls.FAILURE) == (outcome == FAILED)
    assert outcome == FAILED or not judged.signature


def test_what_a_command_only_showed_is_not_kept():
    assert calls.kept("cat app.log; grep coupon a.py", "1", f"{MISSING}\n{RED}") == (None, None)


@pytest.mark.parametrize(
    ("kind", "command", "error", "outcome"),
    [
        ("command", "pytest", None, PASSED),
        ("failure", "pytest", MISSING, FAILED),
        ("command", "mvn test | tail", None, UNKNOWN),
        ("failure", "npm test | tail", "Error: card declined", UNKNOWN),
        ("failure", "pytest | tail", "zsh:1: command not found: pytest", FAILED),
        ("failure", "pytest | tail", MISSING, FAILED),
        ("attempt", "pytest", None, UNKNOWN),
    ],
)
def test_a_row_of_format_2_keeps_its_kind_and_proves_nothing_behind_a_pipe(kind, command, error, outcome):
    assert calls.judge(kind, command, error, None, False)[:2] == (kind, outcome)


# Each row is one cause.
CAUSES = [
    ["(eval):1: no matches found: --include=*.py", "zsh:12: no matches found: src/config*"],
    ["(eval):1: == not found", "zsh:3: ==== not found"],
    ['(eval):7: unmatched "', 'zsh:1: unmatched "'],
    ["zsh:1: command not found: fd", "/bin/bash: line 3: fd: command not found", "sh: 1: fd: not found"],
    ["bash: uv: command not found"],
    ["(eval):cd:1: no such file or directory: web", "bash: line 1: cd: web: No such file or directory"],
    ["sed: src/a.rs: No such file or directory", "rg: /home/bo/src/a.rs: No such file or directory (os error 2)"],
    ["cat: b.rs: No such file or directory"],
    ["/home/a/.venv/bin/python: No module named pytest", "/usr/bin/python3.12: No module named pytest"],
    [MISSING, f"E   {MISSING}"],
    ["ModuleNotFoundError: No module named 'yaml'"],
    ["src/a.ts(3,1): error TS2307: Cannot find module 'zod'", "b.ts(9,7): error TS2307: Cannot find module 'zod'"],
    [RUST.format("src/cart.rs:3:5"), RUST.format("/home/bo/shop/src/cart.rs:90:1")],
    [RUST.format("src/tax.rs:3:5")],
    [RUST.format("src/tax/mod.rs:3:5")],
    [RUST.format("src/cart/mod.rs:3:5")],
    [XUNIT.format("CartTests.Adds"), XUNIT.format("CartTests.Adds").replace("3 ms", "1 s")],
    [XUNIT.format("TaxTests.Rounds")],
    ["E       assert 1 == 2\nFAILED test_a.py::test_adds - assert 1 == 2"],
    ["E       assert 1 == 2\nFAILED test_a.py::test_rounds - assert 1 == 2"],
    [f"error: unexpected argument '{one}' found\n\nUsage: cargo test [OPTIONS]" for one in ("cart", "tax::rounds")],
    ["error: unexpected argument '-p' found\n\nUsage: cargo insta accept [OPTIONS]"],
    ["error: unrecognized subcommand 'bun'"],
    ["could not add label: 'chore' not found", "could not add label: 'tests' not found"],
    ["No package.json found in /home/ann/shop", "No package.json found in ."],
    [f"open /Users/{one}-d: operation not permitted" for one in ("ann/cache/0a/0a1b2c3d4e", "bo/cache/ff/ff99887766")],
    ["gh: Not Found (HTTP 404)", '{"message":"Not Found"}gh: Not Found (HTTP 404)'],
    ["  × No solution found when resolving dependencies:\n  ╰─▶ Because the current Python version (3.11) is too old"],
    ["  × No solution found when resolving dependencies:\n  ╰─▶ Because shop depends on six>2 and six<1"],
    ["File does not exist.", "File does not exist. Note: your current working directory is /home/ann."],
]


def test_one_cause_has_one_signature_and_no_other_cause_has_it():
    found = [{calls.observe("run", "1", output)[0].signature for output in row} for row in CAUSES]
    assert [row for row, ones in zip(CAUSES, found, strict=True) if len(ones) > 1 or None in ones] == []
    assert len(set().union(*found)) == len(CAUSES)


def test_an_installers_cross_is_no_failed_test():
    assert not failures.is_failed_test("× No solution found when resolving dependencies:")
    assert not failures.is_failed_test("× Getting requirements to build wheel did not run successfully.")
    assert failures.is_failed_test("× cart > adds an item 5ms")


@pytest.mark.parametrize("piece", ["-Da=b ", "uv run ", "cd a && pytest | tail; ", "A=1 ", "a | ", "mvn test\n"])
def test_the_work_of_reading_a_line_grows_no_faster_than_the_line(piece):
    def work(repeats):
        counted = []
        sys.setprofile(lambda *event: counted.append(None))
        try:
            calls.observe(f"mvn {piece * repeats} test | tail", "ok", "BUILD SUCCESS")
        finally:
            sys.setprofile(None)
        return len(counted)

    assert work(2000) < 2.5 * work(1000)


def test_the_hook_can_judge_a_call_without_slow_imports():
    code = "import sys; from mempalace_mcp.derive import calls; calls.observe('make | tail', 'ok', 'error: a b');"
    code += "print(sorted({'typing', 'dataclasses'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_an_error_under_a_caret_names_what_it_points_at():
    output = "error: found 1 error\n\n  shop export --fast\n              ^ Unknown arguments\n"
    assert failures.lines(output) == ["Unknown arguments: shop export --fast"]
