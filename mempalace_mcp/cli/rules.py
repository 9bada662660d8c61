"""Commands that keep the rules which every agent is given."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from mempalace_mcp.cli.common import InWing, open_palace
from mempalace_mcp.cli.output import AsJson, emit, wrapped
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.passages import shorten

if TYPE_CHECKING:
    from mempalace_mcp.rules.results import Added, Rule
    from mempalace_mcp.rules.review.models import Failure, Group, Suggestions

PREFIX = "rule_"

commands, group = typer.Typer(), typer.Typer()
commands.add_typer(group, name="rules")

RuleId = Annotated[str, typer.Argument(metavar="ID", help="A rule's id, or the start of it.")]
_NONE = 'There are no rules here yet. Say "review my rules" to your agent, or run: mempalace rules add "…"'
TO_REVIEW = 'To turn what you keep saying into rules that every agent keeps, say "review my rules" to your agent.'
_LINE = 100
# Two messages that are alike but not the same mostly share only a topic, so a habit takes this many sessions.
_HABIT = 3
_NEXT = {
    "active": "is in force",
    "proposed": "is proposed. To put it in force: mempalace rules accept {id}",
    "removed": "is removed. To bring it back: mempalace rules accept {id}",
}


@group.callback(invoke_without_command=True)
def rules(
    context: typer.Context,
    wing: InWing = None,
    removed: Annotated[bool, typer.Option("--all", help="Also those that were removed or replaced.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the rules that every agent is given, with their evidence and whether they work."""
    if context.invoked_subcommand is None:
        kept = open_palace(context).rules
        found, problem = kept.listed(wing, removed=removed), kept.problem(wing)
        lines = [line for one in found for line in _described(one)]
        emit({"rules": found}, as_json, lambda: [*lines, *filter(None, [problem])] if found else [_NONE])


@group.command()
def add(
    context: typer.Context,
    text: Annotated[str, typer.Argument(help="One instruction that makes sense by itself.")],
    before: Annotated[str | None, typer.Option(metavar="COMMAND", help="Hold this command once.")] = None,
    unless_ran: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Not if this ran since the last edit.")
    ] = None,
    unless_edited: Annotated[str | None, typer.Option(metavar="GLOB", help="Not if such a file was edited.")] = None,
    after: Annotated[str | None, typer.Option(metavar="COMMAND", help="Give it with this command's result.")] = None,
    path: Annotated[str | None, typer.Option(metavar="GLOB", help="Hold the first edit of such a file.")] = None,
    on_error: Annotated[str | None, typer.Option(metavar="TEXT", help="Give it with an error that holds this.")] = None,
    block: Annotated[bool, typer.Option("--block", help="Turn back every matching call.")] = False,
    everywhere: Annotated[bool, typer.Option("--everywhere", help="In every project.")] = False,
    supersedes: Annotated[str | None, typer.Option(metavar="ID", help="The rule that it replaces.")] = None,
    wing: Annotated[str | None, typer.Option(help="Default: the current project's.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print what it would have done, and add nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add a rule. It is given at the start of each session, and again at its trigger."""
    done = open_palace(context).rules.add(
        text,
        before_command=before,
        unless_ran=unless_ran,
        unless_edited=unless_edited,
        after_command=after,
        path=path,
        on_error=on_error,
        block=block,
        everywhere=everywhere,
        supersedes=supersedes,
        wing=wing,
        by="user",
        dry_run=dry_run,
    )
    emit(done, as_json, lambda: _added(done))


@group.command()
def accept(context: typer.Context, rule_id: RuleId, as_json: AsJson = False) -> None:
    """Put a proposed or a removed rule in force."""
    change(open_palace(context).rules.accept, rule_id, as_json)


@group.command()
def remove(context: typer.Context, rule_id: RuleId, as_json: AsJson = False) -> None:
    """End a rule, or decline a proposed one. It can be undone."""
    change(open_palace(context).rules.remove, rule_id, as_json)


@group.command()
def suggest(
    context: typer.Context,
    wing: InWing = None,
    since: Annotated[str | None, typer.Option(help="A date, or a span such as 7d.")] = None,
    limit: Annotated[
        int, typer.Option(min=1, help="How many of each to print. JSON has all, and looser groups too.")
    ] = 10,
    as_json: AsJson = False,
) -> None:
    """Show what you keep saying and what keeps failing, with no agent."""
    found = open_palace(context).rules.suggest(since=since, wing=wing)
    lines = suggested(found, limit, 2, ", which a higher --limit shows") or ["Nothing stands out that has no rule."]
    emit(found, as_json, lambda: [*lines, TO_REVIEW])


def suggested(found: "Suggestions", most: int, wordings: int, for_more: str = "") -> list[str]:
    """Word the findings, instructions first. Chores, slash commands and mere topics are left out."""
    from mempalace_mcp.rules.review.repeats import is_chore

    told = {one.text for group in found.instructions for one in group.messages}
    habits = [
        group
        for group in found.repeated
        if (group.sessions >= _HABIT or group.messages[0].sessions > 1)
        and len(text := group.messages[0].text) <= _LINE
        and not (is_chore(text) or text.startswith("/") or any(one in text for one in told))
    ]
    again, once = ([one for one in found.instructions if (one.sessions > 1) == wanted] for wanted in (True, False))

    def said(group: "Group") -> list[str]:
        first, *others = (f'"{shorten(one.text, _LINE)}"' for one in group.messages[:wordings])
        label = f"{group.sessions:>4} sessions" if group.sessions > 1 else f"{group.messages[0].date:>13}"
        return [f"{label}  {first}", *(f"{'':15}{one}" for one in others)]

    def failed(one: "Failure") -> list[str]:
        fix = [f"{'':15}Fix: {shorten(one.hint, _LINE)}"] if one.hint else []
        return [f"{one.sessions:>4} sessions  {shorten(one.error, _LINE)}", *fix]

    def part(heading: str, entries: list[list[str]]) -> list[str]:
        rest = [f"{'':15}and {len(entries) - most:,} more{for_more}"] if len(entries) > most else []
        return [f"{heading}:", *(line for entry in entries[:most] for line in entry), *rest, ""] if entries else []

    return [
        *part("You keep saying", [said(group) for group in (*again, *habits)]),
        *part("You said once, and it sounds like a rule", [said(group) for group in once]),
        *part("These keep failing", [failed(one) for one in found.failures]),
    ]


def change(make: Callable[..., "Rule"], rule_id: str, as_json: bool) -> None:
    done = make(rule_id, by="user")
    emit(done, as_json, lambda: [f"{done.id} {_NEXT[done.state].format(id=done.id)}", wrapped(done.text)])


def _described(rule: "Rule") -> Iterator[str]:
    state = f"replaced by {rule.superseded_by}" if rule.superseded_by else rule.state * (rule.state != "active")
    facts = [rule.id, state, "everywhere" if rule.everywhere else rule.wing, "blocks" * (rule.strength == "block")]
    yield "  ".join(filter(None, [*facts, rule.when]))
    yield wrapped(rule.text)
    if found := rule.evidence:
        where = f"{found.date}, session {(found.session_id or '')[:8]}; {counted(found.sessions, 'session')} in all"
        yield wrapped(f'Evidence: "{found.quote}" ({where})' if found.quote else f"Evidence: {where}")
    if rule.record:
        yield wrapped(rule.record)
    if rule.would_replace:
        yield wrapped(f'It would replace: "{rule.would_replace}"')
    if rule.state == "proposed":
        yield wrapped(f"To put it in force: mempalace rules accept {rule.id}")
    yield ""


def _added(done: "Added") -> Iterator[str]:
    yield (
        "Nothing was added." if done.dry_run else f"{'That is already' if done.duplicate else 'Added'} {done.rule_id}."
    )
    yield done.replay.summary
    yield from map(wrapped, done.replay.examples)
    for one in (one for one in done.related if one.id != done.rule_id):
        yield from (f"It {one.relation} {one.id}, which stays in force:", wrapped(one.text))
    yield from filter(None, [done.note])
