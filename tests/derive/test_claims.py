import json

import pytest

from mempalace_mcp.derive.claims import choices, numeric, quantities


def conflict(older, newer):
    pairs = ((a, b) for a in numeric.find(older).claims for b in numeric.find(newer).claims)
    return any(a.key == b.key and not quantities.same(a.value, b.value) for a, b in pairs)


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("API listens on port 8080", "Moved the API to port 9090"),
        ("The request timeout is 30 seconds.", "Raised the request timeout from 30s to 2 minutes because of uploads."),
        ("The request timeout is 30 seconds.", "The request timeout was 30 seconds, now 45 seconds."),
        ("We keep five backups.", "We keep 7 backups."),
        ("The API has 3 replicas and 2 GB of memory.", "The API has 4 GB of memory."),
        ("The learning rate is 3e-4.", "The learning rate is 1e-4."),
        ("The cron job runs every 15 minutes.", "The cron job runs every hour."),
        ("We run 4 Gunicorn workers in production.", "Production now runs 8 Gunicorn workers."),
        ("CI runs Python 3.1", "CI runs Python 3.10"),
        ("MAX_RETRIES = 3", "maxRetries: 5"),
        ("In staging, the pool size is 5.", "The pool size is 9 in staging."),
        ("The rate limit is 100 requests a minute.", "The rate limit is 200 requests per minute."),
        ("The maximum number of worker processes is 4", "The worker process limit is 8"),
        ("We allow no more than 4 worker processes.", "The ceiling on worker processes is 8."),
        ("The upper bound on open connections is 50.", "Open connections are capped at 80."),
        ("The minimum number of replicas is 2.", "The lower limit for replicas is 3."),
        ("The coverage threshold is 80%.", "The coverage threshold is 90%."),
        ("The test timeout is 0.5 seconds.", "The test timeout is 2.5 seconds."),
        ("We run 4 tests in parallel.", "We run 8 tests in parallel."),
        ("The retry delay is 0.5 seconds.", "The retry delay is 1.5 seconds."),
        ("2026-01-05: The batch size is 32.", "2026-02-01: The batch size is 64."),
    ],
)
def test_a_different_value_for_the_same_thing(older, newer):
    assert conflict(older, newer)


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("Service A uses port 80", "Service B uses port 90"),
        ("The timeout is 60 seconds.", "The timeout is 1 minute."),
        ("The timeout is 90 minutes.", "The timeout is 1 hour 30 minutes."),
        ("We run five workers.", "We run 5 workers."),
        ("The cache holds 1 GB.", "The cache holds 1024 MB."),
        ("Logs are kept for 12 months.", "Logs are kept for 1 year."),
        ("The frontend needs Node 20.", "The frontend needs Node 20.11.1."),
        ("The login bug is tracked in issue 12.", "The login bug is tracked in issue 19."),
        ("The crash is at src/app.py:41", "The crash is at src/app.py:97"),
        ("The crash is on line 41.", "The crash is on line 97."),
        ("The release is on March 3.", "The release is on March 9."),
        ("Step 1 takes 5 seconds.", "Step 2 takes 9 seconds."),
        ("Worker 1 has 4 GB.", "Worker 2 has 8 GB."),
        ("Added 3 tests for the parser.", "Added 5 tests for the parser."),
        ("6 files changed, 88 insertions", "2 files changed, 370 insertions"),
        ("I continued with one contained step.", "I continued with two contained steps."),
        ("Staging:\n- replicas: 2", "Production:\n- replicas: 5"),
        ("Passwords need at least 8 characters.", "Passwords need at most 64 characters."),
        ("The timeout is 30 seconds.", "If the timeout is 60 seconds, clients give up."),
        ("The server port is 8080.", "Do not set the server port to 9090."),
        ("The API uses port 8080.", "The API doesn't use port 9090."),
        ("The API listens on port 8080.", "The API also listens on port 9090."),
        ("The API port is 9090.", "The API port was 8080."),
        ("The timeout before login is 5 minutes.", "The timeout after login is 30 minutes."),
        ("C++ builds use 4 cores.", "C# builds use 8 cores."),
        ("We traced the slow start to 4.2.1.", "We traced the slow start to 4.2.11."),
        ("We use Postgres for orders.", "We use SQLite for orders."),
    ],
)
def test_what_only_looks_like_one(older, newer):
    assert not conflict(older, newer)


@pytest.mark.parametrize(
    "report",
    [
        "The parser test took 0.0{}s.",
        "--- PASS: TestRewind (0.0{}s)",
        "TestRewind (0.0{}s)",
        "ok  example.com/shop/billing 0.0{}s",
        "TestRewind runs in 0.0{}s.",
        "The build takes {} minutes.",
        "All tests pass ({}9 tests).",
        "All {}9 integration tests are green.",
        "The suite now has {}9 tests.",
        "Tests: {}9",
        "Lint is clean, with {} issues.",
        "The branch is {} commits ahead of main.",
        "Coverage is 8{}%.",
        "The p95 latency is {}0 ms.",
        "explain.go is {}00 lines.",
    ],
)
def test_a_measurement_is_no_claim(report):
    assert not conflict(report.format(4), report.format(5))


def revises(newer, older):
    return choices.revises(choices.read(newer), choices.read(older))


@pytest.mark.parametrize(
    "older",
    [
        "We send mail through Postmark.",
        "We send our emails via postmark.",
        "We deliver mail with Amazon SES.",
        "Mail is sent by Postmark.",
        "All mail goes out through Postmark.",
        "Postmark handles our mail.",
        "Our mail provider is Postmark.",
    ],
)
def test_a_switch_revises_how_a_thing_was_done(older):
    assert revises("Switched mail to Resend.", older) and revises("Moved email over to Resend.", older)
    assert not revises("Switched payments to Adyen.", older)


def test_another_action_on_the_same_thing_is_no_revision():
    assert not revises("We now receive mail through Fastmail.", "We send mail through Postmark.")
    assert not revises("We use Jinja for mail.", "We send mail through Postmark.")
    assert revises("We now send mail through Resend.", "We send mail through Postmark.")


def test_the_labelled_pairs(shared):
    rows = [json.loads(line) for line in (shared / "data/conflicts.jsonl").read_bytes().splitlines()]
    raised = [row["conflict"] for row in rows if conflict(row["older"], row["newer"])]
    assert sum(raised) >= 0.95 * len(raised) and sum(raised) >= 0.85 * sum(row["conflict"] for row in rows)


def test_a_consequence_says_more_and_a_plain_reason_does_not():
    assert numeric.find("The timeout is 30 seconds, so always wrap calls in retry_with_backoff.").says_more
    assert not numeric.find("The timeout is 30 seconds because uploads are slow.").says_more
