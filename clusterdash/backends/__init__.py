"""One small pure module a framework: from a job and a placement to what each rank is given."""

from __future__ import annotations

import importlib

from clusterdash.backends.base import Backend


def load(name: str) -> Backend:
    backend: Backend = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").BACKEND
    return backend
