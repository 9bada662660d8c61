"""Write small transcripts in each client's format.

The formats have the same methods, as far as they record such things, and each returns the transcript: `user`,
`assistant`, `edit`, `run`, `fail`, `refuse`, `commit`, `todos`, `plan`, `title`, `summary`, `answer` and `rewind`.
`read` reads a file, and fails with `error` if there is one. `subagent` returns a transcript of its own.
"""

from tests.transcripts.base import Transcript as Transcript
from tests.transcripts.claude_code import ClaudeCode
from tests.transcripts.codex import Codex
from tests.transcripts.copilot import Copilot
from tests.transcripts.cursor import Cursor
from tests.transcripts.gemini import Gemini
from tests.transcripts.opencode import OpenCode
from tests.transcripts.opencode import OpenCode2 as OpenCode2
from tests.transcripts.opencode import OpenCodeDatabase as OpenCodeDatabase

DECISION = "We decided to use PostgreSQL instead of MongoDB for the invoice service because we need transactions."

# The formats whose one file holds all of a session, rewinds too.
FORMATS = [ClaudeCode, Codex, Gemini]
# The formats that hooks capture, and then all that can be mined.
CAPTURED = [*FORMATS, Copilot, OpenCode]
EVERY_FORMAT = [*CAPTURED, Cursor]
