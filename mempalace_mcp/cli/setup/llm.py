"""Sets up and tries the optional local judge."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from mempalace_mcp.cli import output
from mempalace_mcp.cli.common import open_palace
from mempalace_mcp.cli.data.sync import Remove, WhichScheduler, set_schedule
from mempalace_mcp.cli.output import AsJson, DryRun, emit
from mempalace_mcp.config import Judge
from mempalace_mcp.errors import InvalidInput, ServiceError
from mempalace_mcp.store import jobs
from mempalace_mcp.text import validate
from mempalace_mcp.text.display import counted

if TYPE_CHECKING:
    from mempalace_mcp.palace import Palace

commands = typer.Typer()
llm = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Set up the optional judge of disagreements.")
commands.add_typer(llm, name="llm")

PROVIDERS = {
    "ollama": "http://localhost:11434/v1",
    "lmstudio": "http://localhost:1234/v1",
    "vllm": "http://localhost:8000/v1",
}
_OLDER = "We keep orders in PostgreSQL."
_TRIALS = {"replaces": "We moved orders from PostgreSQL to SQLite.", "compatible": "Order emails are sent nightly."}


@llm.command()
def setup(
    context: typer.Context,
    provider: Annotated[str | None, typer.Option(help="ollama, lmstudio or vllm, on its usual port.")] = None,
    endpoint: Annotated[str | None, typer.Option(metavar="URL", help="Any OpenAI-compatible server.")] = None,
    model: Annotated[str | None, typer.Option(help="Default: the server's only model.")] = None,
    api_key_env: Annotated[str | None, typer.Option(metavar="NAME", help="The variable that holds its key.")] = None,
    cooldown: Annotated[float | None, typer.Option(help="Seconds from a save to its review. Default: 120.")] = None,
    pause: Annotated[float | None, typer.Option(help="Seconds between requests. Default: 5.")] = None,
    off: Annotated[bool, typer.Option("--off", help="Turn the judge off.")] = False,
    as_json: AsJson = False,
) -> None:
    """Choose the server and the model. With no flags, it asks."""
    palace = open_palace(context)
    old = palace.settings().judge
    values: dict[str, object] = {"enabled": not off}
    for key, flag, seconds in (("cooldown_seconds", "--cooldown", cooldown), ("pause_seconds", "--pause", pause)):
        if seconds is not None:
            values[key] = validate.number(flag, seconds, 0, 86_400)
    if not off:
        asks = sys.stdin.isatty() and not as_json
        chosen = endpoint or (provider and PROVIDERS[validate.choice("--provider", provider, tuple(PROVIDERS))])
        adjusting = bool(old.endpoint) and (len(values) > 1 or model or api_key_env or not asks)
        url = _checked(chosen or (old.endpoint if adjusting else _ask_endpoint(asks)))
        same_server = url == old.endpoint
        key_name = (old.api_key_env if same_server else "") if api_key_env is None else api_key_env
        kept = old.model if same_server and (adjusting or chosen) else None
        values |= {
            "endpoint": url,
            "model": model or kept or _choose_model(url, key_name, asks),
            "api_key_env": key_name,
        }
    palace.settings.update("judge", values)
    _report(palace, as_json, probe=False)


@llm.command()
def status(context: typer.Context, as_json: AsJson = False) -> None:
    """Show the settings, whether the server answers, and the work that waits."""
    _report(open_palace(context), as_json, probe=True)


@llm.command()
def test(context: typer.Context, as_json: AsJson = False) -> None:
    """Have the model judge two made-up pairs. No drawer is touched."""
    from mempalace_mcp.memory import judge, judge_llm

    palace = open_palace(context)
    settings = palace.settings().judge
    if not settings.endpoint:
        raise InvalidInput("No judge is set up. Run: mempalace llm setup")
    answers = {expected: judge_llm.ask(settings, _OLDER, newer) for expected, newer in _TRIALS.items()}
    right = all(answer.verdict == expected and answer.confidence >= judge.SURE for expected, answer in answers.items())
    with palace.store.write() as db:
        if jobs.revive(db, "judge"):
            palace.worker.wake()
    lines = [f"Expected {expected}, got {got.verdict} at {got.confidence:g}." for expected, got in answers.items()]
    ending = (
        "The judge works." if right else "The server works, but this model misjudges plain cases. Choose a larger one."
    )
    emit({"ok": right, "answers": answers}, as_json, lambda: [*lines, ending])
    raise typer.Exit(0 if right else 1)


@llm.command()
def autostart(
    context: typer.Context,
    command: Annotated[list[str] | None, typer.Argument(help="What starts it, after --: ollama serve.")] = None,
    remove: Remove = False,
    scheduler: WhichScheduler = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Start your model server at login."""
    from mempalace_mcp.install.scheduler import MODEL_SERVER

    if bool(command) == remove:
        raise InvalidInput("Give either the server's command, as in 'llm autostart -- ollama serve', or --remove.")
    if command:
        # A scheduler has another PATH than this shell.
        if not (program := shutil.which(os.path.expanduser(command[0]))):
            raise InvalidInput(f"There is no program {command[0]!r}. Give its whole path, and each argument apart.")
        command = [os.path.abspath(program), *command[1:]]
    set_schedule(open_palace(context), MODEL_SERVER, command or (), scheduler, dry_run, as_json)


def _checked(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise InvalidInput(f"The endpoint {validate.shown(url)} must start with http:// or https://.")
    return url


def _ask_endpoint(asks: bool) -> str:
    if not asks:
        raise InvalidInput(f"Name the server with --provider ({', '.join(PROVIDERS)}) or --endpoint URL.")
    output.say("The judge sends pairs of memories to the server that you name here.")
    answer: str = typer.prompt(f"Server ({', '.join(PROVIDERS)}, or a URL)", default="ollama")
    return PROVIDERS.get(answer.strip().lower(), answer.strip())


def _choose_model(url: str, api_key_env: str, asks: bool) -> str:
    from mempalace_mcp.memory.judge_llm import models_at

    offered = models_at(url, api_key_env)
    if asks:
        output.say(*(f"  {name}" for name in offered))
        return str(typer.prompt("Model", default=offered[0] if offered else None))
    if len(offered) != 1:
        raise InvalidInput(f"Name the model with --model. {url} offers: {', '.join(offered) or 'none'}.")
    return offered[0]


def _report(palace: "Palace", as_json: bool, probe: bool) -> None:
    from mempalace_mcp.memory.judge_llm import models_at

    settings, reachable = palace.settings().judge, None
    if probe and settings.enabled and settings.endpoint:
        reachable = False
        with suppress(ServiceError):
            reachable = models_at(settings.endpoint, settings.api_key_env) is not None
    with palace.store.read() as db:
        waiting = jobs.waiting(db, jobs.BACKGROUND)
        errors = list(dict.fromkeys(job.error or "" for job in jobs.failing(db) if job.kind in ("judge", "review")))
    state = vars(settings) | {"reachable": reachable, "waiting": waiting, "errors": errors}
    emit(state, as_json, lambda: _lines(settings, reachable, waiting, errors))


def _lines(settings: Judge, reachable: bool | None, waiting: int, errors: list[str]) -> Iterator[str]:
    if settings.delay is None:
        yield "The judge is off. To turn it on: mempalace llm setup"
        return
    yield f"The judge is on: {settings.model} at {settings.endpoint}."
    yield f"Cooldown: {settings.cooldown_seconds:g} s. Pause between requests: {settings.pause_seconds:g} s."
    if reachable is None:
        yield "To try it: mempalace llm test"
    else:
        yield f"The server {'answers' if reachable else 'does not answer'}. Waiting: {counted(waiting, 'job')}."
    yield from (f"Problem: {error}" for error in errors[:5])
    if errors[5:]:
        yield f"And {counted(len(errors) - 5, 'more problem')}, which --json lists."
