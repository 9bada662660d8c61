#!/usr/bin/env python3
"""The same as `mempalace hook`, for wiring by hand: mempal_save_hook.py [--palace DIR] --client NAME"""

import os
import sys


def main() -> None:
    checkout = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    python = os.path.join(checkout, ".venv", "Scripts" if os.name == "nt" else "bin", "python")
    arguments = ["hook", *sys.argv[1:]]
    if not any(argument.startswith("--client") for argument in arguments):
        arguments += ["--client", "claude-code"]
    # The worker that the hook starts needs the checkout's dependencies, which this Python may lack.
    if os.path.exists(python) and os.path.realpath(sys.prefix) != os.path.realpath(os.path.join(checkout, ".venv")):
        os.execv(python, [python, os.path.realpath(__file__), *sys.argv[1:]])
    from mempalace_mcp.hook.entry import run

    run(arguments)


if __name__ == "__main__":
    try:
        main()
    except Exception as error:  # noqa: BLE001 - nothing may fail the agent's turn
        print("{}")
        print(
            f"mempalace is not set up ({error}). Run scripts/mempalace doctor in its checkout.",
            file=sys.stderr,
        )
