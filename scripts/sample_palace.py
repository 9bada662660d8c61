"""A small palace about an invented shop, for the web page's tests and its screenshot."""

import subprocess
from datetime import timedelta
from pathlib import Path

from mempalace_mcp import Palace
from mempalace_mcp.rules import deliveries
from mempalace_mcp.text import times
from scripts.sample_transcript import committed, edited, listed, planned, ran, write

# Days ago, wing, room and text.
NOTES = [
    (54, "checkout", "database", "We use PostgreSQL for orders, because refunds need transactions across tables."),
    (47, "checkout", "payments", "The payment gateway timeout is 30 seconds."),
    (45, "storefront", "auth", "Sessions are signed cookies. The API never reads a session from the query string."),
    (40, "checkout", "auth", "Calls between services carry a short-lived token from the identity service."),
    (38, "platform", "deploys", "Deploys go out from main by canary, and roll back when errors double."),
    (33, "checkout", "database", "The connection pool size is 20."),
    (31, "checkout", "payments", "Webhook retries are handled by `retry_webhook` in `payments/retry.py`."),
    (26, "storefront", "caching", "Product pages are cached at the edge, and purged by tag when a price changes."),
    (24, "platform", "database", "Run migrations before the deploy, and never drop a column in the same release."),
    (19, "checkout", "deploys", "Do not deploy checkout on Fridays: the settlement job runs over the weekend."),
    (17, "platform", "caching", "Redis holds only what can be recomputed, so it runs without persistence."),
    (12, "storefront", "deploys", "Preview builds are made for each pull request and removed on merge."),
    (9, "checkout", "payments", "ERR_GATEWAY_504 means that the charge may have gone through. Look it up, then retry."),
    (5, "checkout", "payments", "The payment gateway timeout is 8 seconds, since slow charges were blocking workers."),
    (2, "checkout", "database", "PgBouncer is now in front of the database. The connection pool size is 50."),
]
_NO_MODULE = "ImportError while loading conftest.\nE   ModuleNotFoundError: No module named 'payments'"
_TESTS = [ran("pytest", _NO_MODULE, 1), ran("uv run pytest", "41 passed")]
_PLAN = """# Refund part of an order

A refund names the line items that it covers, so that the ledger can be checked against the order.

## Steps

1. Add the table `refund_items`.
2. Let `refund()` take items, and default to all of them.
"""
# Days ago and the branch, then what the person and the assistant said in turn, and what the assistant did.
TALKS = [
    (
        43,
        "double-charge",
        "Some customers were charged twice last night. Can you find out why?",
        "The root cause was that a gateway timeout made us retry the charge without an idempotency key.",
        "We decided to send an idempotency key with every payment retry, because a timeout does not mean failure.",
        edited("payments/charge.py"),
        edited("tests/test_charge.py"),
        *_TESTS,
        committed("9f3c2ab", "Send an idempotency key with each charge"),
        "Each charge now derives its key from the order id, and the retry test covers a timeout.",
    ),
    (
        29,
        "faster-export",
        "The order export is slow for large merchants. Where does the time go?",
        "It loads the line items once per order, so a large export makes thousands of queries.",
        "Let's use a server-side cursor for the order export instead of paging, because offsets get slower.",
        edited("orders/export.py"),
        *_TESTS,
        committed("41d07e5", "Stream the order export"),
        "We decided to stream the order export as CSV, because large merchants ran the worker out of memory.",
    ),
    (
        15,
        "refunds",
        "I prefer small pull requests, one migration in each.",
        planned(_PLAN),
        edited("payments/refund.py"),
        edited("payments/charge.py"),
        ran("uv run pytest", "44 passed"),
        committed("7c1e20a", "Add the table of refunded items"),
        listed(done=["Add the table of refunded items"], left=["Migrate the old refunds", "Update the API docs"]),
        "I will split the refund work into three.",
    ),
    (
        3,
        "main",
        "What should happen when the payment gateway times out?",
        "We decided to send an idempotency key with each payment retry, since a timeout does not mean a failure.",
        "Always log the gateway's request id when a payment fails.",
        edited("payments/charge.py"),
        committed("c85b913", "Log the gateway's request id"),
    ),
]
# Days ago on which each began and ended.
FACTS = [
    ("checkout", "runs_on", "MySQL", 700, 420),
    ("checkout", "runs_on", "PostgreSQL", 420, None),
    ("checkout", "queues_with", "RabbitMQ", 600, 150),
    ("checkout", "queues_with", "SQS", 150, None),
    ("storefront", "calls", "checkout", 520, None),
    ("platform", "operates", "PostgreSQL", None, None),
]
QUERIES = ["how do deploys roll back", "connection pool size", "tax rules", "edge caching"]


def furnish(folder: Path, scratch: Path) -> None:
    """`scratch` gets the project and its transcripts. Time passes as it would have, so that there is a trend."""
    today = times.now().replace(microsecond=0)
    project, present = scratch / "checkout", [today]
    _start_project(project)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "config.toml").write_text("[worker]\nenabled = false\n", encoding="utf-8")

    def ago(days: int | None) -> str | None:
        return None if days is None else (today - timedelta(days)).date().isoformat()

    with Palace(folder, project=project, clock=lambda: present[0], agent=True) as palace:
        for days, branch, *steps in TALKS:
            path = scratch / f"{days}.jsonl"
            write(path, project, branch, today - timedelta(days), steps)
            palace.mining.conversations(path)
        for number, (days, wing, room, text) in enumerate(NOTES):
            present[0] = today - timedelta(days)
            drawer = palace.remember(text, wing=wing, room=room, added_by="claude-code").drawer_id
            if "Fridays" in text:
                palace.trust.challenge(drawer, "The settlement job moved to weekday nights.", by="codex")
            for query in QUERIES[: 1 + number % 4]:
                palace.recall(query, limit=2, min_similarity=0.4)
        present[0] = today
        for subject, predicate, value, began, ended in FACTS:
            palace.facts.add(subject, predicate, value, valid_from=ago(began), valid_to=ago(ended))
        with Palace(folder, project=project) as own:
            lint = own.rules.add(
                "Run the linter before you commit.", before_command="git commit", unless_ran="ruff check"
            )
            deliveries.log(str(folder), deliveries.HELD, [lint.rule_id or ""] * 3)
            own.rules.add("Never run the e2e tests unasked, since they cost money.")
        palace.staleness.catch_up()
        palace.wait_until_indexed()
        palace.metrics.scan(weeks=8)
    (project / "payments" / "retry.py").unlink()
    # It is uncommitted, so the work on refunds is unfinished.
    (project / "payments" / "refund.py").write_text("def refund(items): ...\n", encoding="utf-8")


def _start_project(project: Path) -> None:
    (project / "payments").mkdir(parents=True)
    (project / "payments" / "retry.py").write_text("def retry_webhook(): ...\n", encoding="utf-8")
    git = ["git", "-c", "user.name=Sample", "-c", "user.email=sample@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Begin"]):
        subprocess.run([*git, *arguments], cwd=project, check=True, capture_output=True)
