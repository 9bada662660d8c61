"""Reads a file or a folder into the palace."""

import os
from pathlib import Path
from typing import NoReturn

from mempalace_mcp import home
from mempalace_mcp.context import Context
from mempalace_mcp.erase import scrubbing
from mempalace_mcp.errors import InvalidInput, SourceError
from mempalace_mcp.ingest.runs import ActiveRun
from mempalace_mcp.progress import Progress
from mempalace_mcp.readers.palaces import locate
from mempalace_mcp.transfer import records
from mempalace_mcp.transfer.counts import Imported
from mempalace_mcp.transfer.forms import ARCHIVE, OWN, form_of
from mempalace_mcp.transfer.legacy import Converter
from mempalace_mcp.transfer.merge import Merger


def load(context: Context, source: Path, wing: str | None, dry_run: bool, progress: Progress) -> Imported:
    form = form_of(source) or _refuse(source)
    if form == OWN and wing:
        raise InvalidInput("An export keeps its own wings, which its ids depend on. Leave --wing out.")
    active_run, converter = ActiveRun(context, "import", source), Converter(context, wing, progress)
    arrival = Merger(
        context.store,
        context.actor(None),
        converted=form != OWN,
        run=active_run.id,
        dry_run=dry_run,
        write=active_run.write,
    )
    try:
        if form == OWN:
            arrival.take(records.read(source, str(source), progress))
        elif form == ARCHIVE:
            arrival.take(converter.archive(source))
        elif parts := locate.find(source):
            arrival.take(converter.palace(parts))
    except OSError as error:
        raise SourceError(f"Cannot read {error.filename or source}: {error.strerror}. Check it.") from error
    run = active_run.finish()
    if not dry_run:
        scrubbing.scrub(context.store, context.settings().backup)
        context.wake()
    return Imported(
        source=str(source),
        format=form,
        **vars(arrival.counts),
        known=arrival.tally["known"],
        purged=arrival.tally["purged"] + converter.purged,
        without_text=converter.textless,
        refused=arrival.tally["refused"],
        wings=dict(arrival.by_wing.most_common()),
        problems=tuple(arrival.problems),
        run=run,
        dry_run=dry_run,
    )


def _refuse(source: Path) -> NoReturn:
    if not os.path.exists(source):
        raise SourceError(f"{source} does not exist. Check the path.")
    if not os.access(source, os.R_OK):
        raise SourceError(f"Cannot read {source}: permission denied. Check its permissions.")
    if os.path.isfile(source / home.DATABASE) or source.name == home.DATABASE:
        raise SourceError(f"{source} is a palace of ours. Import an export of it: mempalace --palace DIR export FILE")
    if source.is_dir():
        raise SourceError(
            f"{source} holds no MemPalace palace: no {locate.CHROMA} was found. "
            "Give a folder such as ~/.mempalace, or use 'mempalace mine' for other files."
        )
    raise SourceError(
        f"{source}, line 1: this starts neither an export of ours nor a {locate.ARCHIVE}. "
        "For transcripts and other files, use 'mempalace mine'."
    )
