"""Every tool call is kept as the client stated it, and is judged from what is kept."""

import pytest

from mempalace_mcp.derive import calls, commands
from mempalace_mcp.store import actions
from tests.working import NO_MODULE

pytestmark = pytest.mark.pure
ERROR = "ModuleNotFoundError: No module named 'shop'"


def stored(palace, columns, condition="kind IN ('command', 'failure', 'attempt', 'tool')"):
    with palace.store.read() as db:
        return [tuple(row) for row in db.execute(f"SELECT {columns} FROM actions WHERE {condition} ORDER BY at, n")]


@pytest.mark.parametrize(
    ("filed_as", "text", "error", "status", "piped", "kind"),
    [
        ("failure", "pytest", None, "0", False, "command"),
        ("command", "pytest", ERROR, "2", False, "failure"),
        ("command", "pytest", None, "timed out", False, "failure"),
        ("command", "pytest | tail", ERROR, "ok", True, "failure"),
        ("failure", "pytest | tail; ./report", ERROR, "ok", True, "command"),
        ("command", "pytest", None, "refused", False, "attempt"),
        ("command", "pytest | tail", ERROR, "130", True, "attempt"),
        ("failure", "pytest", None, None, False, "failure"),
        ("command", "pytest | tail", ERROR, None, False, "command"),
        ("attempt", "pytest", None, None, False, "attempt"),
        ("tool", "pytest", ERROR, "error", False, "tool"),
    ],
)
def test_a_call_is_judged_by_its_stored_fields(filed_as, text, error, status, piped, kind):
    judged = calls.judge(filed_as, text, error, status, piped)
    assert judged.kind == kind
    assert judged.checks == ("pytest" if kind in ("command", "failure") else None)
    assert bool(judged.signature) == bool(kind == "failure" and error)


def test_a_changed_rule_reaches_stored_calls_and_moves_no_clock(shop, palace, monkeypatch):
    shop.session().user("Run the tests.").fail("pytest", NO_MODULE).edit("a.py").run("./verify")
    shop.mine()
    clocks = stored(palace, "key, clock", "1")
    monkeypatch.setattr(commands, "purpose", lambda step: "test" if step == "./verify" else None)
    after, pages = 0, 0
    with palace.store.write() as db:
        db.execute("UPDATE actions SET signature = NULL")
        while (after := actions.rederive(db, after, 1)) is not None:
            pages += 1
    assert stored(palace, "kind, checks, signature IS NOT NULL") == [("failure", None, 1), ("command", "./verify", 0)]
    assert stored(palace, "key, clock", "1") == clocks and pages == len(clocks)
