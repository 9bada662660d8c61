"""A caller that names no wing reads its own project, and the wings that are no project."""

import json

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.context import Visitor
from mempalace_mcp.errors import InvalidInput, PalaceError
from mempalace_mcp.models import plain
from mempalace_mcp.server.caller import Caller
from mempalace_mcp.server.tools import TOOLS
from mempalace_mcp.store.wings import reach
from tests import support
from tests.capturing import stop
from tests.commands import command
from tests.repositories import Repository, note
from tests.transcripts import ClaudeCode
from tests.work_done import worked

pytestmark = pytest.mark.pure

# It stands in every text of the other project, and in no call.
SECRET = "zorblat"
OURS, THEIRS = "We use SQLite as the database.", f"We use the {SECRET} database."
ANAS = "Ana likes a small database."
QUERY = "which database do we use"
ERROR = "ModuleNotFoundError: No module named 'totals'"


def found(palace, **options):
    return set(support.texts(palace.recall(QUERY, **options)))


@pytest.fixture
def acme(palace, home):
    """The other project, which has something of everything. `palace` is the project that asks."""
    code = Repository(home / "acme").begin({"totals.py": "def add_up(): ...\n"})
    palace.remember(OURS, room="storage")
    anas = palace.remember(ANAS, wing="ana").drawer_id
    with Palace(project=code.top, agent=True) as there:
        # This session is first seen in a wing that is no project.
        tip = there.remember("Ana reviews on Mondays.", wing="ana", session_id="s-0", related_to=[anas]).drawer_id
        for n in range(3):
            stop(there, worked(home / f"{n}.jsonl", SECRET, code.top).edit("totals.py"))
            talk = ClaudeCode(home / f"fix{n}.jsonl", f"fix-{n}", code.top).user(f"Run the {SECRET} tests, please.")
            stop(there, talk.fail(f"pytest {SECRET}", ERROR).run(f"uv run pytest {SECRET}", "3 passed"))
        theirs = there.remember(THEIRS, room=SECRET, related_to=[anas], session_id="s-0").drawer_id
        there.trust.challenge(theirs, f"Is it still {SECRET}?")
        for port in (8080, 9090):
            there.remember(f"The {SECRET} API listens on port {port}.", room="storage")
        there.remember("It is shared.", wing="elsewhere", room="storage")
        note(there, f"`add_up` in totals.py gives {SECRET} a discount.")
        code.edit("totals.py", "add_up", "total")
        there.facts.add("database", "is", SECRET, source_closet=anas, valid_to="2020")
        there.facts.add("database", "is", f"{SECRET} 2")
        there.diary.write("claude", f"Moved the database to {SECRET}.")
        there.recall(f"{SECRET} database"), there.recall(SECRET, wing="ana")
        there.shared = anas, tip
        yield there


def test_no_tool_gives_another_projects_text_but_each_does_when_asked(palace, acme):
    reads = {name.removeprefix("mempalace_"): tool for name, tool in TOOLS.items() if tool.effect == "reads"}
    calls = [(name, {}) for name, tool in reads.items() if "required" not in tool.describe().input_schema]
    queries = (QUERY, "totals", ERROR, "what was I doing lately", "API port", "1a2b3c4")
    calls += [(name, {"query": query}) for name in ("search", "sessions") for query in queries]
    calls += [("search", {"query": QUERY, "room": "none"}), ("search", {"query": "round", "file": "totals.py"})]
    calls += [("search", {"query": QUERY, "include_hidden": True}), ("sessions", {"file": "totals.py"})]
    calls += [("why", {"target": target}) for target in ("totals.py", "1a2b3c4", "totals")]
    calls += [("get_drawer", {"drawer_id": one, "depth": 5}) for one in acme.shared]
    calls += [("check_duplicate", {"content": THEIRS}), ("diary_read", {"agent_name": "claude"})]
    calls += [("kg_query", {"entity": entity}) for entity in ("database", "nothing")]
    calls += [("traverse", {"start_room": room}) for room in ("storage", "none")]
    assert {name for name, _ in calls} == set(reads)
    fact = {"subject": "database", "predicate": "is", "object": "small"}
    calls += [("kg_invalidate", fact), ("kg_add", fact)]
    calls += [("add_drawer", {"wing": "project", "room": "storage", "content": "We use the database."})]

    def reply(name, arguments):
        try:
            return json.dumps(plain(TOOLS[f"mempalace_{name}"].function(Caller(palace, None, None, "c"), **arguments)))
        except PalaceError as error:
            return str(error)

    assert [call for call in calls if SECRET in reply(*call).lower()] == []
    wide = (call for call in calls if "wing" in TOOLS[f"mempalace_{call[0]}"].parameters)
    telling = {name for name, arguments in wide if SECRET in reply(name, arguments | {"wing": "*"})}
    assert telling == {name for name, tool in reads.items() if "wing" in tool.parameters} - {"working_set"}
    assert SECRET not in str(palace.rules.review()) and SECRET not in palace.briefing()


def test_no_command_gives_it_either_except_outside_any_project(palace, acme, home, monkeypatch):
    archive = "archive --older-than 0 --max-importance 500 --dry-run"
    lines = ["search database", "sessions", "pitfalls", "conflicts", "stale", "consolidate --dry-run", archive]
    others = ["why totals.py", "recalls", "stats --no-scan --since 2000-01-01", f"show {acme.shared[0]}"]

    def telling(lines, *options):
        return [line for line in lines if SECRET in command(*line.split(), *options, "--json").stdout]

    palace.recall(QUERY)
    assert QUERY in command("recalls").stdout
    assert telling([*lines, *others, "status", "working", "wake-up --rules"]) == []
    assert telling(lines, "--wing", "*") == telling(lines, "--wing", "acme") == lines
    monkeypatch.chdir(home)
    assert telling(lines) == lines and {"why totals.py", "recalls"} <= set(telling(others))


def test_a_search_has_the_project_and_the_named_wings_and_an_id_opens_the_rest(palace, acme):
    assert {OURS, ANAS} <= found(palace) and THEIRS not in found(palace)
    assert THEIRS in found(palace, wing="acme") & found(palace, wing="*") & found(palace, in_session="s-0")
    assert THEIRS in found(palace.as_listed()), "on the page, no wing means all"
    assert palace.get(acme.recall(QUERY, room=SECRET).results[0].id).text == THEIRS
    assert palace.work.session("s-1").wing == "acme"
    assert '"*"' in palace.recall(SECRET).note and '"*"' in palace.work.sessions().note
    assert '"*"' not in (palace.recall("nowhere").note or "")
    with pytest.raises(InvalidInput):
        palace.remember(OURS, wing="*")


def test_a_project_with_no_wing_yet_reads_only_what_is_shared(palace, home):
    palace.remember(THEIRS), palace.remember(ANAS, wing="ana")
    for folder in (support.repository(home / "new"), home / "plain"):
        with Palace(project=folder) as new:
            assert found(new) == {ANAS}


def test_a_submodule_reads_its_parent_but_not_the_other_way(palace, home):
    support.git(top := support.repository(home / "top"), "init")
    inner = support.repository(home / "library")
    support.git(top, "-c", "protocol.file.allow=always", "submodule", "add", inner, "library")
    with Palace(project=top) as parent, Palace(project=top / "library") as module:
        parent.remember(OURS, room="preferences"), module.remember(THEIRS)
        assert (found(module), found(parent)) == ({OURS, THEIRS}, {OURS})
        assert module.unasked.rules() == [OURS]


@pytest.mark.parametrize("kind", ["git", "plain", "named first"])
def test_a_project_of_another_machine_is_a_project_here_too(machine, remote, home, kind):
    folder = support.repository(home / "acme") if kind == "git" else home / "acme"
    here, there = machine("here"), machine("there", project=folder)
    if kind == "named first":
        machine("there").remember(THEIRS, wing="acme")
    there.remember(THEIRS), there.remember(ANAS, wing="ana")
    there.diary.write("claude", f"The {SECRET} database is slow.")
    for one in (there, here):
        one.sync.init(remote)
        one.sync.run()
    assert found(here) == {ANAS} and len(found(here, wing="*")) == 3
    assert len(found(machine("here", project=folder))) == 3


def test_the_wing_that_init_named_belongs_to_its_project(palace, home):
    (home / "acme").mkdir()
    (home / "acme" / "README.md").write_text(THEIRS, encoding="utf-8")
    command("init", home / "acme", "--wing", "client", "--yes")
    palace.mining.project(home / "acme")
    with Palace(project=home / "acme") as there:
        assert (found(palace), found(there)) == (set(), {THEIRS})


def test_a_diary_entry_stays_with_the_project_in_which_it_was_written(palace, home, monkeypatch):
    def entries(reader, **options):
        return {one.content for one in reader.diary.read("claude", **options).entries}

    with Palace(project=home / "acme") as there, Palace(project=home) as outside:
        stop(there, worked(home / "0.jsonl", "their", home / "acme"))
        there.diary.write("claude", THEIRS, session_id="s-0")
        palace.diary.write("claude", OURS), outside.diary.write("claude", ANAS)
        assert entries(palace) == found(palace) == {OURS, ANAS} and entries(there) == {THEIRS, ANAS}
        assert entries(outside) == entries(palace, wing="*") == {OURS, THEIRS, ANAS}
        assert palace.diary.read("claude").total == 2
        monkeypatch.setattr(reach, "tie", lambda *_: None)  # As earlier releases wrote it.
        there.diary.write("claude", "An old entry.", session_id="s-0")
        assert entries(palace) == {OURS, ANAS} and "An old entry." in entries(there)


def test_a_remote_caller_is_in_the_project_that_its_address_names(palace):
    shop, acme, anywhere = (palace.seen_by(Visitor("ana", False, *wing)) for wing in (["shop"], ["acme"], []))
    shop.remember(OURS, wing="shop"), acme.remember(THEIRS, wing="acme"), anywhere.remember(ANAS)
    assert (found(shop), found(palace)) == ({OURS, ANAS}, {ANAS})
    assert found(anywhere) == found(shop, wing="*") == {OURS, THEIRS, ANAS}


def test_a_filter_by_file_is_not_cut_short_or_hidden_by_another_project(palace, home):
    stop(palace, ClaudeCode(home / "a.jsonl", "theirs", home / "acme").user("Mend the totals.").edit("z.py"))
    many = ClaudeCode(home / "b.jsonl", "many").user("Rename the module everywhere.")
    for n in range(210):
        many.edit(f"src/m{n}.py")
    stop(palace, many)
    stop(palace, ClaudeCode(home / "c.jsonl", "last").user("Mend the totals.").edit("src/z.py"))
    assert {one.session_id for one in palace.work.sessions(file="src").sessions} == {"many", "last"}
    assert [one.session_id for one in palace.work.sessions(file="z.py").sessions] == ["last"]
