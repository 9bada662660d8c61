"""Finds the parts of a person's message that they pasted and did not type."""

import re
from collections.abc import Iterable, Iterator

from mempalace_mcp.derive.speech import spans
from mempalace_mcp.text import lazy, passages
from mempalace_mcp.text.passages import Span

# Of a longer stretch, only the two ends are likely to be the person's own words.
LONGEST_TYPED = 6000
_SHORTEST_DOCUMENT = 600
_SHORTEST_REVIEW = 200
# A line is judged by its start.
_LOOKED_AT = 300

BLOB = lazy.pattern(r"(?<![\w+/=-])(?:[A-Za-z0-9+/=_-]{200,}+|(?:[A-Za-z0-9+/=]{60,199}+\n){3,}+[A-Za-z0-9+/=]*+(?! ))")
_LINE = lazy.pattern(r"^[^\S\n]*+\S.*", re.MULTILINE)
_PARAGRAPH = lazy.pattern(r"(?:^[^\S\n]*+\S.*\n?)++", re.MULTILINE)
_TRIPLE_QUOTED = lazy.pattern(r'""".*?"""|\'\'\'.*?\'\'\'', re.DOTALL)
_DOCSTRING = lazy.pattern(r"(?<=[\n\t])|(?<=  )")
_OUTPUT_START = lazy.pattern(
    r"\s*+(?:\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )\d\d:\d\d|\[?\d\d:\d\d:\d\d"  # A time.
    r"|\[?(?:TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL|FAIL(?:ED)?|PASS(?:ED)?)\b|npm (?:ERR|WARN)|E {3}"
    r"|(?:[\w.]*(?:Error|Exception)|error(?:\[\w+\])?|fatal|panic|warning|hint|remote|Usage): ?(?:\S|$)"
    r"|Traceback \(|File \".*\", line \d|at \S+ ?\(.*:\d+|[\w./\\-]+\.\w+:\d+(?::\d+)?: "  # A place in a trace.
    r"|[$❯➜>] |PS [A-Z]:\\|[\w.-]+@[\w.-]+[: ].{0,100}?[$%#>] "  # A prompt or a quotation.
    r"|(?:---|={3,80}|\+\+\+) \S|@@ |diff --git|\d+ [+-](?:\S|$)"
    r"|[⎿⏺●✓✔✗✘⨯\u2500-\u259f]|[{}\]]|\[[{\"]|\"[\w-]+\": |</?[a-z][\w-]*>)"
)
_OUTPUT_WITHIN = lazy.pattern(r"[\u2500-\u259f]|\S {6}|(?:\b\w+=\S+ ){2}\w+=|(?:\{|\);)\s*$")
_SOURCE = (
    r"(?:feedback|reviews?|reviewer|comments?|findings?|e-?mail|message|answer|reply|response|output|logs?|report|ticket"
    r"|docs?|document(?:ation)?|readme|spec|article|notes|transcript|error|thread)"
)
_INTRODUCTION = lazy.pattern(
    # "I got this feedback:"
    r"(?:(?<!\bfor )(?<!\bin )\b(?:this|these|following|here(?:'s| is| are)|got|from(?! now)|pasted?|pasting|another)"
    rf"(?: [\w'-]+){{0,3}} {_SOURCE}\b[^:.?!\n]{{0,80}}|^{_SOURCE}|^fwd?):(?: *+\n\s*+| ++(?=(?-i:[^a-z])))"
    # "Codex says:"
    r"|(?<!\bI )(?<!\bwe )\b(?:says|said|wrote|writes|replied|answered|suggests|suggested|reported|sent(?: me| us)?)"
    r"(?: this| the following)?:\s++"
    # "Can you fix this:", before more than a person would type.
    r"|\b(?:fix|check|address|look at|evaluate|clarify|explain)(?: this| these| the following)?(?: \w+)?:\s++"
    r"(?=(?-i:[A-Z\d])[\s\S]{250})",
    re.IGNORECASE | re.MULTILINE,
)
_LETTER = lazy.pattern(
    r"^(?:From: .*\n(?:To|Sent|Date|Subject|Cc): |Subject: \S|On .{5,100} wrote:$"
    r"|-{3,20} ?(?:Forwarded|Original) [Mm]essage|(?:Hi|Hello|Hey|Dear) (?:all|team|everyone|folks),$"
    r"|[⏺●] )",
    re.MULTILINE,
)
_HEADING = lazy.pattern(r"^(?:#{1,4} \S|(?:\d+\. |- )?\*\*[^*\n]{3,80}\*\*)", re.MULTILINE)
_SEVERITY = lazy.pattern(
    r"^ {0,8}(?:(?:Low|Medium|High|Critical) Severity|Severity: \w+|Suggested (?:change|fix):?) *$|\[P[0-3]\]",
    re.MULTILINE,
)
_REVIEW = lazy.pattern(
    rf"{_SEVERITY.pattern}|(?:(?:^|[.:] )Consider|, consider) (?:also )?(?:\w+ing|whether)\b"
    r"|(?:\(|\b(?:at|on|see) )lines? \d+|\blines \d+-\d+",
    re.MULTILINE,
)
_PERSONAL = lazy.pattern(
    r"(?i:\b(?:i|we|me|you|let's|please|pls)\b)|\?\s*$|^(?:but|so|and|also|why|what|it|this|that|the|now|ok|always|never)\b"
    r"|^(?:Always|Never|From now on|Don't)\b"
)
_TO_THE_AGENT = lazy.pattern(
    r"[a-z]+\b|(?:Please|Can|Could|Fix|What|Why|How|Is|Do|Does|Any|Thoughts|Let's|I think|I (?:dis)?agree|My take"
    r"|Anyway|So|OK|Ok)\b"
)
_LEAD_IN = lazy.pattern(r"[^:\n`]{3,120}(?::|\.\.)\s++(?=[A-Z\d])")


def find(text: str, marked: Iterable[Span] = ()) -> list[Span]:
    """Return the pasted parts in order, without overlap. `marked` are those that the client vouches for."""
    found = list(marked)
    for finder in (_enclosed, _blobs, _introduced, _output, _quoted, _review, _middle):
        for part in spans.outside(text, [Span(0, len(text))], found):
            found += (Span(part.start + start, part.start + end) for start, end in finder(part.of(text)))
    return spans.merged(text, found)


def unwrapped(text: str, paste: Span) -> list[Span]:
    """Return the paste without the triple quotes that set it, or its parts, apart."""
    body = paste.of(text)
    quoted = (span for span in _quoted(body) if "\n" in span.of(body) or not span.start or span.end == len(body))
    marks = [Span(at, at + 3) for start, end in quoted for at in (start, end - 3)]
    parts = spans.outside(body, [Span(0, len(body))], marks)
    return [Span(paste.start + start, paste.start + end) for start, end in parts]


def is_output(line: str) -> bool:
    """Say whether a program, and not a person, seems to have written the line."""
    start = line[:_LOOKED_AT]
    return bool(_OUTPUT_START.match(start) or _OUTPUT_WITHIN.search(start))


def _enclosed(text: str) -> Iterator[Span]:
    """Yield code blocks and quotations, but not yet a lone quoted line, which may be a docstring within output."""
    quoted = [span for span in _quoted(text) if "\n" in span.of(text) or not _DOCSTRING.match(text, span.start)]
    fenced = [block for block in passages.blocks(text) if passages.is_code(block.of(text))] if "\n" in text else []
    yield from quoted + fenced


def _quoted(text: str) -> Iterator[Span]:
    return (Span(*match.span()) for match in _TRIPLE_QUOTED.finditer(text))


def _blobs(text: str) -> Iterator[Span]:
    return (Span(*match.span()) for match in BLOB.finditer(text))


def _introduced(text: str) -> Iterator[Span]:
    """Yield what the person presents as someone else's, or what is laid out as a letter or a document."""
    head = text[:LONGEST_TYPED]
    starts = [match.end() for match in [_INTRODUCTION.search(head)] if match]
    starts += [match.start() for match in [_LETTER.search(head)] if match]
    headings = list(_HEADING.finditer(head))
    if len(headings) >= 2 and len(text) - headings[0].start() >= _SHORTEST_DOCUMENT:
        starts.append(headings[0].start())
    if starts and (start := min(starts)) < len(text):
        closing = text.rfind("\n\n", start) + 2
        is_theirs = start < closing > len(text) - passages.MAX_CHARACTERS and _TO_THE_AGENT.match(text, closing)
        yield Span(start, closing if is_theirs and not is_output(text[closing:]) else len(text))


def _output(text: str) -> Iterator[Span]:
    """Yield logs, traces and terminal screens. A line between two of their lines is theirs, unless it is personal."""
    run: Span | None = None
    is_adjoining = False
    for line in _LINE.finditer(text):
        if is_output(line[0]) or (run and is_adjoining and line[0][0].isspace()):
            run, is_adjoining = Span(run.start if run else line.start(), line.end()), True
            continue
        is_adjoining = False
        if run and text[line.start() - 2] == "\n" and _PERSONAL.search(line[0][:_LOOKED_AT]):
            yield run
            run = None
    if run:
        yield run


def _review(text: str) -> Iterator[Span]:
    """Yield the impersonal paragraphs of a message that has the marks of a code review."""
    if len(text) > LONGEST_TYPED or not (_REVIEW if len(text) >= _SHORTEST_REVIEW else _SEVERITY).search(text):
        return
    found: list[Span] = []
    for paragraph in _PARAGRAPH.finditer(text):
        lead_in = _LEAD_IN.match(paragraph[0])
        skipped = lead_in.end() if lead_in and not found and _PERSONAL.search(lead_in[0]) else 0
        body = paragraph[0][skipped:]
        if not (_PERSONAL.search(body) or body[:1].islower()) or (
            _REVIEW.search(body) and not re.search(r"\bI\b|\?\s*$", body)
        ):
            found.append(Span(paragraph.start() + skipped, paragraph.end()))
    if any(_REVIEW.search(span.of(text)) for span in found):
        yield Span(found[0].start, found[-1].end)


def _middle(text: str) -> Iterator[Span]:
    if len(text) > LONGEST_TYPED:
        reach = passages.MAX_CHARACTERS
        first, last = text[:reach], text[-reach:]
        start = next((at for joint in ("\n\n", "\n", ". ") if (at := first.find(joint) + 1)), 0)
        end = next((at for joint in ("\n\n", "\n", ". ") if (at := last.rfind(joint) + 1)), reach)
        yield Span(start, len(text) - reach + end)
