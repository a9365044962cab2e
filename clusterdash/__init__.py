"""Launch a distributed ML job on many machines with one command, and watch it live."""

__version__ = "0.1.0"
__all__ = ["ClusterdashError", "Failure", "Handle", "InputError", "Result", "RunFailed", "Std", "launch", "run"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from clusterdash.api import ClusterdashError, Failure, Handle, InputError, Result, RunFailed, Std, launch, run
else:

    def __getattr__(name: str) -> object:
        """The API is imported on first use, so that the command line does not pay for it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from clusterdash import api

        return getattr(api, name)
