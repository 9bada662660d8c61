"""A local memory for coding agents."""

__version__ = "1.2.0"
__all__ = ["Palace", "PalaceError", "__version__"]
# Our own processes look for garbage only after so many new objects. At Python's 700, that is a tenth of each start.
YOUNG_OBJECTS = 20_000

# The hook imports this package on every turn, so nothing loads before it is asked for; not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mempalace_mcp.errors import PalaceError
    from mempalace_mcp.palace import Palace
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        modules = {"Palace": "palace", "PalaceError": "errors"}
        if name not in modules:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{modules[name]}"), name)
