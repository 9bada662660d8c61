"""Tests which stored passages are clear enough to be said unasked."""

import subprocess
import sys

import pytest

from mempalace_mcp.derive.speech.clarity import stands_alone

pytestmark = pytest.mark.pure


@pytest.mark.parametrize(
    ("room", "by_human", "text"),
    [
        ("preferences", True, "Always use uv."),
        ("preferences", True, "Never force-push to main."),
        ("preferences", True, "Can you always run ruff before committing?"),
        ("preferences", True, "In this repo, always use pnpm."),
        ("preferences", True, "Never run the e2e tests unasked. They cost money."),
        ("preferences", True, "Always check that all tests pass before you commit."),
        ("decisions", True, "We decided to keep sessions in Redis. It survives a deploy."),
        ("decisions", True, "Let's go with pnpm rather than yarn."),
        ("decisions", True, "Where should sessions be stored?\n→ Redis, with a one-day expiry"),
        ("decisions", False, "# Plan: Replace the cron export with a queue worker\n\nThis export times out."),
        ("decisions", False, "How should the cache be stored?\n→ **Option C:** Store sessions in Redis."),
        ("problems", True, "The nightly export crashes when the bucket is empty."),
        ("problems", False, "The root cause was a missing index on `orders.customer_id`."),
    ],
)
def test_a_plain_statement_that_names_its_subject_stands_alone(room, by_human, text):
    assert stands_alone(text, room, by_human)


@pytest.mark.parametrize(
    ("room", "by_human", "text"),
    [
        ("decisions", True, "→ Like so:"),
        ("decisions", True, "Let's go with option B."),
        ("decisions", True, "Let's use this for the gateway instead."),
        ("decisions", True, "Let's skip the flaky gateway test for now."),
        ("decisions", True, "Should we add file locking as part of this work?\n→ Include it"),
        ("decisions", True, "Postgres it is."),
        ("decisions", False, "The gateway streams responses, so the buffer stays small."),
        ("decisions", False, "Let me switch the gateway to gRPC."),
        ("decisions", False, "# Fix: the export drops the last row\n\nThe loop ends early."),
        ("preferences", False, "Always use uv."),
        ("preferences", True, "Never do that again."),
        ("preferences", True, "Codex says: Always use tabs in Makefiles."),
        ("preferences", True, "We shipped the billing rewrite."),
        ("problems", True, "linting is failing now"),
        ("problems", False, "All 214 tests pass, and the root cause was a stale cache folder."),
        ("problems", False, "The root cause is in the parser:\n```go\nreturn nil\n```"),
        ("milestones", True, "We shipped the billing rewrite to production."),
        ("decisions", True, ""),
    ],
)
def test_what_dangles_passes_or_is_in_the_wrong_room_does_not(room, by_human, text):
    assert not stands_alone(text, room, by_human)


def test_it_needs_only_the_standard_library():
    code = (
        "import sys; before = set(sys.modules); import mempalace_mcp.derive.speech.clarity;"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], encoding="utf-8").split() == ["mempalace_mcp"]
