"""The first lines of the engine process. Every launch waits for its imports."""

import gc
import os
import sys

os.setsid()
os.closerange(3, 1024)  # whatever the client had inherited, such as the pipe that its own caller waits on
gc.disable()
sys.modules["ssl"] = None  # type: ignore[assignment]  # asyncio does without it, and only etcd needs it
import asyncio  # noqa: E402, F401

del sys.modules["ssl"]
from clusterdash.engine.main import main  # noqa: E402

gc.freeze()
gc.enable()
main()
