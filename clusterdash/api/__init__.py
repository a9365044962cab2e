"""The Python API: run a function or a program on local or remote ranks. docs/api.md is its manual."""

from clusterdash.api.handle import Handle
from clusterdash.api.result import Failure, Result, RunFailed
from clusterdash.api.start import launch, run
from clusterdash.api.streams import Std
from clusterdash.errors import ClusterdashError, InputError

__all__ = ["ClusterdashError", "Failure", "Handle", "InputError", "Result", "RunFailed", "Std", "launch", "run"]
