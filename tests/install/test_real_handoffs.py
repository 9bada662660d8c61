"""Work that was begun in one real client is carried on in others. See CONTRIBUTING.md for how to run it."""

import subprocess

import pytest

from tests.install.driving import APPROVE, AT_WORK, listing, writing
from tests.support import cli, cli_json, git, repository

pytestmark = pytest.mark.on_demand

TASK = "Move the nightly exports from cron to the job queue. Don't touch the invoices table."
TODOS = ("Add the consumer", "Switch the producers over", "Retire the crontab entries")
FAILS, WORKS, ERROR = "python3 -m unittest check", "PYTHONPATH=src python3 -m unittest check", "No module named 'shop'"
# A fix leaves out the command's own arguments.
FIX = WORKS.removesuffix("check")
GROUPS = ("claude-code codex gemini", "claude-code copilot opencode")
SUBJECT = "Consume export jobs from the queue"


@pytest.fixture
def project(home):
    folder = repository(home / "project")
    (folder / "src").mkdir()
    (folder / "src/shop.py").write_text("", encoding="utf-8")
    check = "import shop, unittest\nclass Shop(unittest.TestCase):\n    def test(self): pass\n"
    (folder / "check.py").write_text(check, encoding="utf-8")
    (folder / ".gitignore").write_text("__pycache__\n", encoding="utf-8")
    for words in (["config", "user.name", "Test"], ["config", "user.email", "test@example.com"], ["add", "-A"]):
        git(folder, *words)
    git(folder, "commit", "-m", "Add the check")
    return folder


def ask(tool, **arguments):
    return {"mcp": ["mempalace", f"mempalace_{tool}", arguments]}


@pytest.mark.parametrize(("first", "group"), [(first, group) for group in GROUPS for first in group.split()])
def test_work_in_one_client_is_handed_to_the_others_and_found_from_them(drive, project, first, group):
    cli("install", *group.split())
    if "codex" in group:
        drive("codex", APPROVE, "--tui")
    work = [writing(first, project / "consumer.py", "QUEUE = 'exports'"), {"shell": FAILS}, {"shell": WORKS}]
    # Git's times are whole seconds, and a commit in the session's last one would count as made after it.
    work += [{"shell": f"git add -A && git commit -m '{SUBJECT}' && sleep 2"}, *listing(first, *TODOS)]
    drive(first, [{"user": TASK, "replies": [*work, {"text": "Step 1 of 3 is done."}]}], *AT_WORK[first])
    commit = subprocess.check_output(["git", "rev-parse", "--short=7", "HEAD"], cwd=project, text=True).strip()

    # Each question, with what its answer must add to the conversation.
    questions = [
        (ask("sessions", file="consumer.py"), [commit, SUBJECT, "consumer.py"]),
        (ask("search", query=f"ModuleNotFoundError: {ERROR}"), [FIX]),
        (ask("search", query="consume export jobs"), [SUBJECT]),
        (ask("why", target="consumer.py:1"), [commit, "nightly exports"]),
        ({"shell": FAILS}, ["An earlier session", FIX, "worked instead"]),
    ]
    for other in sorted(set(group.split()) - {first}):
        replies = [*(question for question, _ in questions), {"text": "I see."}]
        requests = drive(other, [{"user": "Where were we?", "replies": replies}], *AT_WORK[other])
        for part in ("Don't touch the invoices table", "; ".join(TODOS[1:])):
            assert part in requests[0], (other, part)
        assert requests[0].count("Records of earlier work") == 1, other
        for (question, parts), before, after in zip(questions, requests, requests[1:], strict=False):
            assert [part for part in parts if after.count(part) <= before.count(part)] == [], (other, question)
        # Or the next client would be handed this session.
        for session in cli_json("sessions")["sessions"]:
            if session["client"] == other:
                cli("dismiss", session["session_id"])
    assert [check for check in cli_json("doctor")["checks"] if check["state"] != "ok"] == []
