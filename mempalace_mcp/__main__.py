"""Holds the entry points. The hook and the server are picked out by hand, so that they never load the CLI."""

import gc
import sys

from mempalace_mcp import YOUNG_OBJECTS


def main() -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    arguments = sys.argv[1:]
    if "hook" in _command(arguments):
        from mempalace_mcp.hook.entry import run

        run(arguments)
    elif arguments[-1:] == ["serve"] and _palace_alone(arguments[:-1]):
        _serve(arguments[:-1])
    else:
        from mempalace_mcp.cli.app import run as run_cli

        run_cli(arguments)


def serve() -> None:
    """Run `mempalace-mcp`, which is `mempalace serve`."""
    arguments = sys.argv[1:]
    if _palace_alone(arguments):
        _serve(arguments)
    else:
        from mempalace_mcp.cli.app import run as run_cli

        at = arguments.index("--palace") if "--palace" in arguments else len(arguments)
        run_cli([*arguments[at : at + 2], "serve", *arguments[:at], *arguments[at + 2 :]])


def _command(arguments: list[str]) -> list[str]:
    """Return the command's name, if there is one. Whatever else is wrong with a hook's line, it must be seen as one."""
    words = [
        a for n, a in enumerate(arguments) if a[:1] != "-" and arguments[n - 1 : n] not in (["--palace"], ["--client"])
    ]
    return words[:1] or (["hook"] if "hook" in arguments and "--client" in arguments else [])


def _palace_alone(arguments: list[str]) -> bool:
    return not arguments or (len(arguments) == 2 and arguments[0] == "--palace")


def _serve(arguments: list[str]) -> None:
    from mempalace_mcp.server.stdio import serve_stdio

    serve_stdio(arguments[1] if arguments else None)


if __name__ == "__main__":
    main()
