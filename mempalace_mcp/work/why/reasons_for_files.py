"""Finds the reason for a file's present design, in the commit message or the plan of a session that shaped it."""

import re
from collections.abc import Iterator

from mempalace_mcp.derive import lexicon
from mempalace_mcp.derive.speech import forms, gists
from mempalace_mcp.git import TRUNKS
from mempalace_mcp.store import actions, sessions
from mempalace_mcp.store.database import Connection
from mempalace_mcp.work.story import Story
from mempalace_mcp.work.talk import Message

_EDITS_READ = 200
# One reason cannot explain a file that more sessions than this have changed.
_FEW_SESSIONS = 2
_MAIN_FILES = 2
_IS_TEST = re.compile(r"(?i)(?:^|[/_.])(?:tests?|specs?)[/_.]|\.md$")
_GIVES_REASON = re.compile(
    rf"(?i)\b(?:{lexicon.REASON}|{lexicon.CONTRAST}|{lexicon.PURPOSE}|{lexicon.CAUSE}|cause|otherwise|previously)\b"
)


def of(db: Connection, wing: int, path: str, branch: str | None, own: int | None) -> Iterator[tuple[str, str, str]]:
    """Yield a time, a drawer's id and its words, from the file's last editor, if that bears on it now."""
    rows = actions.with_text(db, actions.EDIT, path, _EDITS_READ, wing=wing)
    editors = list(dict.fromkeys(row[0] for row in rows))
    if not editors or own in editors or _IS_TEST.search(path):
        return
    story = Story(db, sessions.by_id(db, editors[0]))
    is_this_work = branch is not None and branch not in TRUNKS and story.branch == branch
    shaped = [one for one in story.files if not _IS_TEST.search(one)][:_MAIN_FILES]
    if path in shaped and (is_this_work or len(editors) <= _FEW_SESSIONS):
        for message in _accounts(story):
            text = story.talk.text(message)
            title, _, body = text.partition("\n")
            said = f"{gists.heading(text) or title.lstrip('# ')}: {gists.plain(body).removeprefix('Context: ')}"
            if _GIVES_REASON.search(said[:300]):
                yield message.at, story.talk.drawer_id(message), said
                return


def _accounts(story: Story) -> list[Message]:
    """Return the plan and the commit message that are surely about the session's main work."""
    commits = story.talk.of_form(forms.COMMIT)
    return [*([story.plan] if story.plan and story.plan.is_approved else []), *(commits if len(commits) == 1 else [])]
