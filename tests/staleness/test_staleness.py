import json
import os
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.projects import Project, identify
from mempalace_mcp.staleness import api as staleness_api
from mempalace_mcp.staleness import checker, citations, inspector
from mempalace_mcp.staleness import record as citation_record
from mempalace_mcp.store import events
from tests import support
from tests.commands import command, command_json
from tests.repositories import CLIENT, Repository, note
from tests.support import cli_json, eventually, git, hook
from tests.transcripts import ClaudeCode

PATH = "billing/client.py"


@pytest.fixture(autouse=True)
def code(home, monkeypatch):
    monkeypatch.setattr(staleness_api, "_PATIENCE", support.PATIENCE)  # On a slow machine, a reply would give up.
    files = {PATH: CLIENT, "config.yaml": "db:\n  timeout: 30\n", "CHANGES.md": "Added send_invoice.\n"}
    return Repository(home / "project").begin(files, "2025-01-10T12:00:00Z")


def reasons(palace, *ids):
    return [palace.get(one).stale for one in ids]


def test_a_file_that_is_gone_or_moved(palace, code):
    full = note(palace, f"Invoices go out through {PATH}:12.")
    absolute = note(palace, f"Read {code.top / PATH} first.")
    short, folder = note(palace, "Retries are in client.py."), note(palace, "Keep `billing/` free of SQL.")
    assert reasons(palace, full, absolute, short, folder) == [None] * 4
    code.move("billing", "src/pay")
    moved = f"{PATH} moved to src/pay/client.py"
    assert reasons(palace, full, absolute, short, folder) == [moved, moved, None, "billing/ moved to src/pay/"]
    code.move("src/pay/client.py", "api.py").edit("api.py", "MAX_RETRIES = 3", "MAX_RETRIES = 4").commit()
    assert reasons(palace, full, short) == [f"{PATH} moved to api.py"] * 2
    (code.top / "api.py").unlink()
    assert reasons(palace, full, folder) == [f"{PATH} is gone", "billing/ is gone"]


def test_a_symbol_that_is_gone_though_its_name_lingers(palace, code):
    bare, placed = note(palace, "send_invoice is not idempotent."), note(palace, f"`send_invoice()` is in {PATH}.")
    code.edit(PATH, "def send_invoice(", "# def send_invoice(\ndef submit(")
    code.write({"billing/out.py": "def send_invoice(invoice): ...\n", "tests/fakes.py": "def send_invoice(): ...\n"})
    assert reasons(palace, bare, placed) == [None, "send_invoice moved to billing/out.py"]
    code.write({"billing/out.py": "send_invoice(None)\n"})
    assert reasons(palace, bare, placed) == [f"send_invoice is gone from {PATH}"] * 2


def test_a_method_is_its_own_classs_or_inherited(palace, code):
    method, variable = note(palace, "Ledger.close() blocks."), note(palace, "Set BILLING_HOST before you start.")
    code.edit(PATH, "class Ledger:\n    def close", "class Ledger(Socket):\n    def flush")
    assert reasons(palace, method, variable) == [None, None]
    code.edit(PATH, "Ledger(Socket)", "Ledger").edit(PATH, "BILLING_HOST", "PAY_HOST")
    assert reasons(palace, method, variable) == [
        f"Ledger.close is gone from {PATH}",
        "BILLING_HOST is gone from the code",
    ]


def test_a_method_may_be_inherited_through_a_renamed_import(palace, code):
    method = note(palace, "Ledger.close() blocks.")
    renamed = "from wire import Socket as Base\n\n\nclass Ledger(Base):\n    def flush"
    code.edit(PATH, "class Ledger:\n    def close", renamed)
    assert reasons(palace, method) == [None]


def test_a_search_sees_at_once_that_what_was_gone_is_back_in_another_file(palace, code, monkeypatch):
    note(palace, "`send_invoice` retries.")
    code.edit(PATH, "def send_invoice", "def post_bill")
    monkeypatch.setattr(inspector.WorkingTree, "changed_at", lambda *_: 0.0)
    assert palace.recall("send_invoice").results[0].stale
    (code.top / "moved.py").write_text("def send_invoice(invoice): ...\n", encoding="utf-8")
    assert palace.recall("send_invoice").results[0].stale is None


def test_a_constant_with_another_value(palace, code):
    texts = {
        "MAX_RETRIES is 3 and BATCH_SIZE is 5.": f"MAX_RETRIES is now 5, not 3, in {PATH}",
        "TIMEOUT_MS gives a request 30 seconds.": None,
        "The timeout in config.yaml is 30.": "timeout is now 45, not 30, in config.yaml",
        "MAX_RETRIES limits how often we try.": None,
        "MAX_RETRIES is 3, but should be 5.": None,
        "We will raise MAX_RETRIES from 3 to 10.": None,
    }
    ids = [note(palace, text) for text in texts]
    code.edit(PATH, "= 3\n", "= 5\n").edit(PATH, "30 * 1000", "30_000").edit("config.yaml", "30", "45")
    assert reasons(palace, *ids) == list(texts.values())
    code.edit(PATH, "30_000", "5_000")
    assert reasons(palace, ids[1]) == [f"TIMEOUT_MS is now 5_000, not 30 * 1000, in {PATH}"]


def test_an_unrelated_edit_and_what_never_existed_are_no_reason(palace, code):
    real = note(palace, f"send_invoice in {PATH} gives up after MAX_RETRIES = 3.")
    planned = note(palace, "We plan a refund_order function in billing/refunds.py.")
    code.write({"billing/refunds.py": "def refund_order(): ...\n"}).commit()
    code.write({PATH: "import os\n\n" + CLIENT.replace("attempts", "tries").replace("class Socket", "class Pipe")})
    (code.top / "billing/refunds.py").unlink()
    assert palace.staleness.survey() == {real: False} and reasons(palace, planned) == [None]


def test_uncommitted_code_counts_and_ignored_files_do_not(palace, code):
    code.write({"draft.go": "func ParseDraft() {}\n", ".gitignore": "build/\n", "build/out.js": "x"})
    draft, _ = note(palace, "ParseDraft is slow."), note(palace, "The bundle is build/out.js.")
    (code.top / "draft.go").unlink()
    shutil.rmtree(code.top / "build")
    assert palace.staleness.survey() == {draft: True}


def test_verify_and_filing_again_accept_the_code_and_go_on_watching(palace, code):
    value, place = note(palace, "MAX_RETRIES is 3."), note(palace, f"Invoices are in {PATH}.")
    code.edit(PATH, "= 3\n", "= 5\n").move(PATH, "pay.py")
    assert all(reasons(palace, value, place))
    palace.trust.verify(value)
    palace.remember(f"Invoices are in {PATH}.")
    assert reasons(palace, value, place) == [None, None]
    palace.staleness.catch_up()
    assert palace.staleness.survey() == {value: False, place: False}
    assert [step.event for step in palace.get(value).history] == ["filed", "verify"]
    code.edit("pay.py", "= 5\n", "= 7\n").move("pay.py", "pay2.py")
    assert reasons(palace, value, place) == ["MAX_RETRIES is now 7, not 5, in pay2.py", "pay.py moved to pay2.py"]


def test_a_job_that_runs_late_still_records_the_code_as_it_stood(palace, code):
    late = palace.remember("send_invoice gives up once MAX_RETRIES is 3.").drawer_id
    report = palace.staleness.check()
    assert (report.note, report.waiting) == ("Still to be looked up in the code: 1.", 1)
    assert any("leaves out 1 that" in one for one in palace.stats().notes)
    time.sleep(0.02)  # File times move in ticks.
    code.edit(PATH, "= 3\n", "= 5\n").edit(PATH, "send_invoice", "submit")
    palace.staleness.catch_up()
    assert set(palace.get(late).stale.split("; ")) == {
        f"send_invoice is gone from {PATH}",
        f"MAX_RETRIES is now 5, not 3, in {PATH}",
    }


def test_a_late_job_misses_no_file_that_was_deleted_meanwhile(palace, code):
    late = palace.remember("send_invoice is slow.").drawer_id
    time.sleep(0.02)
    (code.top / PATH).unlink()
    palace.staleness.catch_up()
    assert palace.get(late).stale == f"send_invoice is gone from {PATH}"


def test_an_old_transcript_is_held_against_the_code_of_its_day(palace, code, home):
    code.edit(PATH, "class Ledger", "class Journal").write({"fx.py": "def convert_rate(): ...\n"})
    code.commit("2025-02-01T10:00:00Z")
    code.edit(PATH, "= 3\n", "= 5\n").write({"fx.py": "def new_rate(): ...\n"}).commit("2025-06-01T10:00:00Z")
    said = {
        "We decided to keep MAX_RETRIES at 3 because the bank throttles us.": True,
        "We decided to use convert_rate for all currency work because it rounds well.": True,
        "We decided that `Ledger` is a confusing name because it holds no accounts.": False,
        "We decided that new_rate would be a better name because it is shorter.": False,
    }
    transcript = ClaudeCode(home / "t.jsonl", start=datetime(2025, 2, 1, 9, tzinfo=UTC))
    for text in said:
        transcript.user(text)
    palace.mining.conversations(transcript)
    palace.staleness.catch_up()
    code.write({"fx.py": ""})
    stale = {memory.text: memory.id for memory in palace.staleness.check().memories}
    assert {text: text in stale for text in said} == said
    # Nor does an old repeat undo a verification.
    first = next(iter(said))
    palace.trust.verify(stale[first])
    palace.mining.conversations(ClaudeCode(home / "u.jsonl", "two", start=datetime(2025, 3, 1, tzinfo=UTC)).user(first))
    palace.staleness.catch_up()
    assert palace.get(stale[first]).occurrences == 2 and palace.get(stale[first]).stale is None


def test_each_caller_is_answered_from_its_own_tree_and_a_missing_one_is_unknown(palace, code, home):
    own, named = note(palace, "MAX_RETRIES is 3."), note(palace, "MAX_RETRIES is 3.", wing="payments")
    git(code.top, "worktree", "add", home / "branch")
    Repository(home / "branch").edit(PATH, "= 3\n", "= 9\n")
    other = Repository(home / "other").begin({PATH: "MAX_RETRIES = 1\n"})
    with Palace(project=home / "branch" / "billing") as branch, Palace(project=other.top) as outside:
        assert branch.staleness.survey() == {own: True, named: True}
        assert palace.staleness.survey() == outside.staleness.survey("*") == {own: False, named: False}
        code.edit(PATH, "= 3\n", "= 4\n")
        assert "is now 4" in outside.get(named).stale
        os.chdir(home)
        shutil.rmtree(code.top)
        Repository(code.top).begin({"readme": "Another repository in its place."}, "2025-05-05T12:00:00Z")
        report = outside.staleness.check("*")
    assert (report.count, report.checked, report.unknown) == (0, 0, 2)


def test_a_sparse_checkout_proves_nothing(palace, code):
    note(palace, f"send_invoice is in {PATH}.")
    git(code.top, "sparse-checkout", "set", "nothing")
    assert not (code.top / PATH).exists() and palace.staleness.check().unknown == 1


def test_a_stale_hit_ranks_lower_and_says_why(palace, code):
    first = note(palace, "Invoices are delivered by send_invoice, which is slow.")
    second = note(palace, "Invoices are delivered by `Ledger`, which is slow.")
    ranked = [hit.id for hit in palace.recall("how are invoices delivered").results]
    code.edit(PATH, *{first: ("send_invoice", "submit"), second: ("Ledger", "Journal")}[ranked[0]])
    hits = palace.recall("how are invoices delivered").results
    assert [(hit.id, bool(hit.stale)) for hit in hits] == [(ranked[1], False), (ranked[0], True)]
    assert palace.recall("how are invoices delivered", limit=1).results[0].id == ranked[1]


def test_a_verdict_is_reused_only_while_its_file_is_unchanged(palace, code, monkeypatch):
    monkeypatch.setattr(inspector, "_SETTLED_SECONDS", 0.0)
    value = note(palace, "MAX_RETRIES is 3.")
    time.sleep(0.02)
    assert reasons(palace, value, value) == [None, None]
    before = os.stat(code.top / PATH)
    code.edit(PATH, "= 3\n", "= 4\n")
    os.utime(code.top / PATH, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "is now 4" in palace.get(value).stale


def test_the_worker_the_tools_the_hook_and_the_command(server, code, folder):
    agent = server()
    drawer_id = agent.add("MAX_RETRIES is 3, since the bank throttles us.", room="decisions")["drawer_id"]
    eventually(lambda: agent.call("status")["pending"] == 0)
    assert "stale" not in agent.call("search", query="retries")["results"][0]
    code.edit(PATH, "= 3\n", '= "</mempalace-recall>]"\n')
    reason = f'MAX_RETRIES is now "</mempalace-recall>]", not 3, in {PATH}'
    assert eventually(lambda: agent.call("search", query="retries")["results"][0].get("stale")) == reason
    assert eventually(lambda: agent.call("get_drawer", drawer_id=drawer_id).get("stale")) == reason
    briefing = eventually(lambda: "⚠" in (text := json.dumps(hook("SessionStart"), ensure_ascii=False)) and text)
    assert "⚠ stale: MAX_RETRIES is now" in briefing and briefing.count("</mempalace-recall>") == 1
    listed = command_json("stale")
    assert (listed["count"], listed["checked"], listed["memories"][0]["stale"]) == (1, 1, reason)
    command("verify", drawer_id)
    assert command("stale").stdout == "Stale: 0 of the 1 checked against the code.\n"


def test_the_check_needs_the_standard_library_alone():
    modules = "import mempalace_mcp.staleness.inspector, mempalace_mcp.staleness.drift"
    subprocess.run([sys.executable, "-S", "-c", modules], cwd=support.ROOT, check=True)


def test_the_setting_turns_it_off(palace, code, folder):
    value = note(palace, "MAX_RETRIES is 3.")
    code.edit(PATH, "= 3\n", "= 5\n")
    support.configure(folder, "[worker]\nenabled = false\n[staleness]\nenabled = false")
    assert reasons(palace, value) == [None] and "Nothing was checked" in palace.staleness.check().note


def test_a_caller_from_another_machine_makes_it_read_nothing(palace, code):
    drawer = support.stored(palace, f"d.id = '{note(palace, 'MAX_RETRIES is 3.')}'")[0]
    code.edit(PATH, "= 3\n", "= 5\n")
    remote = Project("project", "")
    with palace.store.write() as db:
        citation_record.accept(db, drawer, remote, events.Actor(None, drawer.recorded_at))
        assert not citations.is_awaited(db, drawer.id)
        assert checker.StalenessChecker(palace.settings(), remote, None).verdict(db, drawer) is None


def test_secrets_are_neither_recorded_nor_shown(palace, code, folder):
    token = "ghp_" + "a1B2" * 9
    code.write({"keys.py": 'UPSTREAM = "public"\nDB_PASSWORD = "tangerine"\n'})
    value, _ = note(palace, 'UPSTREAM is "public".'), note(palace, "DB_PASSWORD comes from the vault.")
    code.edit("keys.py", "public", token)
    assert reasons(palace, value) == ["UPSTREAM has another value in keys.py"]
    palace.trust.verify(value)
    assert support.files_holding(folder, token) == support.files_holding(folder, "tangerine") == []


def test_links_are_never_followed(palace, code, home):
    Repository(home / "outside").write({"client.py": "MAX_RETRIES = 99\ndef hidden_one(): ...\n"})
    (code.top / "link.py").symlink_to(home / "outside/client.py")
    (code.top / "linked").symlink_to(home / "outside")
    note(palace, "hidden_one is in linked/client.py and in ../outside/client.py.")
    value = note(palace, "MAX_RETRIES is 3.")
    shutil.rmtree(code.top / "billing")
    (code.top / "billing").symlink_to(home / "outside")
    report = palace.staleness.check()
    assert reasons(palace, value) == [None] and (report.checked, report.unknown) == (0, 1)


def test_a_malformed_note_from_another_machine_cites_nothing(palace, code, home):
    (home / "outside.py").write_text("MAX_RETRIES = 99\n", encoding="utf-8")
    value = note(palace, "MAX_RETRIES is 3.")
    with palace.store.read() as db:
        good, at = citations.latest(db, value)
    code.edit(PATH, "= 3\n", "= 5\n")
    paths = ["../outside.py", str(home / "outside.py"), ".git/config", "a\0b", "", 7, None]
    bad = [good.replace(json.dumps(PATH), json.dumps(path)) for path in paths]
    bad += [None, "{", "[]", "[" * 3000, good.replace('"commit":"', '"commit":"--all'), good.replace('"3"', "[3]")]
    for text in [*bad, good]:
        with palace.store.write() as db:
            events.append(db, events.Actor(None, at), "cite", value, note=text)
        assert palace.staleness.survey() == ({value: True} if text == good else {}), text


def test_it_writes_nothing_to_the_repository_and_runs_none_of_its_programs(palace, code, home):
    program = home / "program"
    program.write_text(f"#!/bin/sh\ntouch {home}/ran\ncat\n", encoding="utf-8")
    program.chmod(0o700)
    code.write({".gitattributes": "* diff=x filter=x\n"})
    for key in (
        "core.fsmonitor",
        "core.pager",
        "diff.external",
        "diff.x.textconv",
        "filter.x.clean",
        "filter.x.smudge",
    ):
        git(code.top, "config", key, program)

    def state():
        return {path: path.stat().st_mtime_ns for path in code.top.rglob("*")}

    os.utime(code.top / "config.yaml", (1, 1))  # Which git would like to note in its index.
    before = state()
    ids = [note(palace, f"send_invoice is in {PATH}.", recorded_at=at, room=str(at)) for at in (None, "2025-02-01")]
    assert state() == before
    before = code.move(PATH, "pay.py").edit("pay.py", "send_invoice", "submit") and state()
    assert reasons(palace, *ids) == [f"{PATH} moved to pay.py; send_invoice is gone from pay.py"] * 2
    assert state() == before and not (home / "ran").exists()


def test_a_read_only_palace_still_flags(palace, code, folder):
    note(palace, "MAX_RETRIES is 3.")
    palace.remember("send_invoice is still to be looked up.")
    palace.close()
    code.edit(PATH, "= 3\n", "= 5\n")
    with support.read_only(folder):
        assert cli_json("stale", preexec_fn=support.obey_permissions)["count"] == 1


def test_a_key_of_an_object_on_one_line_has_its_value(palace, code):
    code.write({"retry.ts": "export const retryConfig = { maxAttempts: 4, backoffMs: 250 } as const;\n"})
    ids = [note(palace, text) for text in ("retryConfig.maxAttempts is 4.", "backoffMs is 250.")]
    code.edit("retry.ts", "4,", "6,")
    assert reasons(palace, *ids) == ["retryConfig.maxAttempts is now 6, not 4, in retry.ts", None]


def test_a_value_is_told_from_its_namesakes(palace, code):
    code.write({"config.yaml": "http:\n  timeout: 60\ndb:\n  timeout: 30\n"})
    value = note(palace, "The timeout in config.yaml is 30.")
    code.edit("config.yaml", "30", "45").edit("config.yaml", "60", "30")
    assert reasons(palace, value) == ["timeout is now 45, not 30, in config.yaml"]


def test_a_repository_with_no_commit_yet_and_one_that_git_cannot_read(palace, home):
    git(home / "new", "init")
    new = Repository(home / "new").write({"app.py": "PORT_NUMBER = 80\n"})
    broken = Repository(home / "broken").write({".git/junk": "", "app.py": "PORT_NUMBER = 80\n"})
    with Palace(project=new.top) as young, Palace(project=broken.top) as unreadable:
        value, _ = note(young, "PORT_NUMBER is 80."), note(unreadable, "PORT_NUMBER is 80.")
    new.commit().edit("app.py", "80", "81")
    assert palace.staleness.survey("*") == {value: True} and palace.staleness.check("*").note is None


@pytest.mark.parametrize("name", ["a\0b", "a\ud800b"])
def test_a_folder_that_no_file_system_could_hold_is_in_no_repository(home, name):
    assert identify(f"{home}/{name}").tree is None
