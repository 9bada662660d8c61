"""A session that did something of everything, and what a palace holds of such work."""

from mempalace_mcp.store import actions, jobs
from tests.transcripts import ClaudeCode


def worked(path, word, cwd=None, session=None, writer=ClaudeCode, branch=None):
    """Write a session in whose every request, action and answer `word` stands."""
    talk = writer(path, session or f"s-{path.stem}", cwd, branch=branch or f"fix-{word}")
    talk.user(f"Make the {word} totals round properly.").title(f"Round the {word} totals")
    talk.todos(f"Document the {word} rounding", done=[f"Find the {word} bug"]).edit(f"{word}.py")
    talk.fail(f"pytest {word}", f"ModuleNotFoundError: No module named '{word}'")
    subject = f"Round {word} totals half up"
    talk.run(f'git commit -m "{subject}" -m "The bank does so for {word} too."', f"[{talk.branch} 1a2b3c4] {subject}")
    return talk.assistant(f"The {word} totals now round half up, and their tests pass again.")


def upgrade(palace):
    """Run the jobs that a migration leaves, as the worker does."""
    palace.worker.finish_upgrade()
    with palace.store.read() as db:
        assert jobs.failing(db) == []


def did(palace, word=""):
    """List the kinds of the actions that still count and hold the word."""
    with palace.store.read() as db:
        return sorted(one.kind for one in actions.held(db, None) if word in one.text and not one.withdrawn)


# The kinds that `worked` gives, which are all that format 2 has.
EVERY_KIND = sorted(set(actions.KINDS) - {actions.ATTEMPT, actions.TOOL, actions.STOP})
