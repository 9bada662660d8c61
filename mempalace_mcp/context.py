"""Says where and when the library is being used."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from mempalace_mcp import home
from mempalace_mcp.config import SettingsFile
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.projects import Project, identify, superproject
from mempalace_mcp.store import wings
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.wings import gate, reach
from mempalace_mcp.store.wings.reach import Reach
from mempalace_mcp.text import times, validate


@dataclass
class Context:
    store: Store
    settings: SettingsFile
    folder: str
    clock: times.Clock
    # What this caller's own writes are marked as.
    origin: str
    # Told after each write that leaves work for later.
    wake: Callable[[], None]
    # The caller is the page, where a person chooses the wing. No name means all wings, and a name means the wing that
    # is listed under it, even inside a project of that name which has another.
    as_listed: bool = False

    @cached_property
    def project(self) -> Project:
        return identify(self.folder)

    @cached_property
    def projects(self) -> list[Project]:
        """List the project and, for a submodule, the repository that holds it."""
        return list(filter(None, [self.project, superproject(self.project)]))

    @property
    def is_outside(self) -> bool:
        return self.project.is_outside

    def now(self) -> datetime:
        return times.parse("clock", self.clock())

    def actor(self, by: str | None) -> Actor:
        return Actor(validate.optional_name("by", by), times.stamp(self.now()))

    @contextmanager
    def write(self) -> Iterator[Connection]:
        self.settings()
        _ = self.projects  # It runs git, which should not happen under the write lock.
        home.create(self.store.folder)
        if self.origin == "tool" and self.settings().capture.projects:
            with self.store.read() as db:
                gate.require_on(db, self.settings(), self.project, self.folder)
        with self.store.write() as db:
            yield db

    def wing(self, db: Connection, name: str | None) -> wings.Wing | None:
        """Return the wing that a filter names, if it names one. Raises NotFound."""
        wanted = validate.optional_name("wing", name)
        if wanted and self.as_listed and (listed := wings.find(db, wanted, None)):
            return listed
        return wings.require(db, wanted, self.project) if wanted else None

    def own_wing(self, db: Connection) -> wings.Wing | None:
        return wings.of_project(db, self.project)

    def reach(self, db: Connection, name: str | None = None) -> Reach:
        """Return what a call may read: the wing that it names, all for "*", or else the project's. Raises NotFound."""
        wanted = validate.optional_name("wing", name)
        if wanted or self.as_listed or self.is_outside:
            return reach.of_wing(db, None if wanted == reach.ALL else self.wing(db, wanted))
        return reach.of_projects(db, self.projects)


DEFAULT_WING = "shared"


@dataclass(frozen=True)
class Visitor:
    name: str
    read_only: bool
    # What stands in for the current project. It is a name, and is never looked for on disk.
    wing: str = DEFAULT_WING

    def require_write(self) -> None:
        if self.read_only:
            raise InvalidInput(
                f"The token of {self.name!r} is read-only, so nothing was changed. It can search and read. "
                "The server's operator can allow writing with 'mempalace token set NAME --read-write'."
            )


class VisitorContext(Context):
    def __init__(self, host: Context, visitor: Visitor) -> None:
        super().__init__(host.store, host.settings, "", host.clock, "tool", host.wake)
        self._visitor = visitor

    @cached_property
    def project(self) -> Project:
        return Project(self._visitor.wing, folder="")

    @property
    def is_outside(self) -> bool:
        return self._visitor.wing == DEFAULT_WING

    def actor(self, by: str | None) -> Actor:
        return super().actor(self._visitor.name)

    @contextmanager
    def write(self) -> Iterator[Connection]:
        self._visitor.require_write()
        with super().write() as db:
            yield db
            if not self.is_outside and (own := self.own_wing(db)):
                wings.claim(db, own)
