"""Every failure that we expect. Each message names the cause and the fix."""


class PalaceError(Exception):
    """The base of all our errors."""


class InvalidInput(PalaceError):
    """An argument was refused. Nothing changed."""


class NotFound(PalaceError):
    """A drawer, wing, room or fact does not exist. Nothing changed."""


class ConfigError(PalaceError):
    """A settings file or the choice of palace folder is unusable."""


class StorageError(PalaceError):
    """The database could not be read or written."""


class PalaceBusy(StorageError):
    """Another process held the write lock for too long."""


class PalaceDamaged(StorageError):
    """The database is corrupt. It is left as it is."""


class SyncError(PalaceError):
    """Sync is not set up, or its remote cannot be used. Nothing was lost."""


class SourceError(PalaceError):
    """A file that we were asked to read is missing or is not what it should be."""


class ServiceError(PalaceError):
    """An HTTP endpoint that the user configured is down or answered badly."""


class ModelUnavailable(PalaceError):
    """There is no embedding model for now, so search is by keyword alone."""


class WorkerUnavailable(PalaceError):
    """The worker cannot be reached, so the caller does the work itself."""
