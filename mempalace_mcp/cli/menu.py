"""Helps a person find a command: `--help` lists them by task, and Tab completes them."""

import sys
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperGroup

from mempalace_mcp.cli import output

TASKS = {
    "Look at what is remembered": "search sessions session why pitfalls wake-up show ui status",
    "Carry on and report": "continue digest",
    "Add to it and correct it": "rules add forget pin dismiss restore revert verify stale conflicts instructions",
    "Set it up": "install doctor completion uninstall",
    "File projects and past conversations": "mine init extract runs undo",
    "Back it up and move it": "sync export import repair",
    "Tidy it": "rate consolidate archive wings purge",
    "Measure it": "stats recalls working useful-scan re-derivation",
    "Serve agents and teams": "serve hook token llm",
}
_ORDER = " ".join(TASKS.values()).split()

# The shell sets this when it asks what could come next, and typer answers.
COMPLETING = "_MEMPALACE_COMPLETE"
# Typer's own scripts miss the first Tab in zsh, and start us twice for each in fish.
_SCRIPTS = {
    "bash": r"""
_mempalace() {
    local IFS=$'\n'
    COMPREPLY=($(env COMP_WORDS="${COMP_WORDS[*]}" COMP_CWORD="$COMP_CWORD" _MEMPALACE_COMPLETE=complete_bash "$1"))
}
complete -o default -F _mempalace mempalace
""",
    "zsh": """
#compdef mempalace
_mempalace() {
    eval "$(env _TYPER_COMPLETE_ARGS="${words[1,$CURRENT]}" _MEMPALACE_COMPLETE=complete_zsh mempalace)"
}
if [[ ${zsh_eval_context[-1]} == loadautofunc ]]; then
    _mempalace
else
    (( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }
    compdef _mempalace mempalace
fi
""",
    "fish": """
function __mempalace_complete
    set -lx _TYPER_COMPLETE_ARGS (commandline -cp)
    env _MEMPALACE_COMPLETE=complete_fish _TYPER_COMPLETE_FISH_ACTION=get-args mempalace | string match -re .
    or __fish_complete_path (commandline -ct)
end
complete --command mempalace --no-files --arguments '(__mempalace_complete)'
""",
}

commands = typer.Typer()


@commands.command()
def completion(shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(metavar="SHELL")]) -> None:
    """Print a script that makes Tab complete these commands.

    \b
    bash: mempalace completion bash >> ~/.bashrc
    zsh:  mempalace completion zsh >> ~/.zshrc
    fish: mempalace completion fish > ~/.config/fish/completions/mempalace.fish
    """
    output.say(_SCRIPTS[shell].strip())


class Menu(TyperGroup):
    """Groups the commands. Its contexts and formatters are `Any`, since typer keeps their classes private."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [*_ORDER, *(name for name in self.commands if name not in _ORDER)]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for task, names in (TASKS | {"Other commands": " ".join(self.list_commands(ctx)[len(_ORDER) :])}).items():
            if rows := [(name.ljust(width), self._summary(name)) for name in names.split()]:
                with formatter.section(task):
                    formatter.write_dl(rows)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Unpaged, the everyday commands would scroll off the top.
        if args in ([], ["--help"], ["-h"]) and sys.stdout.isatty() and not ctx.resilient_parsing:
            output.page([ctx.get_help()])
            raise typer.Exit(0 if args else 2)
        return super().parse_args(ctx, args)

    def _summary(self, name: str) -> str:
        """Return the first sentence of a command's help."""
        first = self.commands[name].get_short_help_str(limit=200).partition(". ")[0]
        return first if first.endswith((".", "?")) else f"{first}."
