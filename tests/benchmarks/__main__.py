"""python -m tests.benchmarks [NAME,...]: us and the real peers, side by side. Run nothing else meanwhile."""

import importlib
import sys

NAMES = ("start", "output", "ending", "recovery", "silence", "slow_link", "overhead", "commands", "scale", "tui", "top")
NAMES += ("laptop", "sync", "trainer", "containers", "kubernetes", "slurm")

for name in sys.argv[1].split(",") if sys.argv[1:] else NAMES:
    sys.argv[1:] = []
    importlib.import_module(f"tests.benchmarks.{name}").main()
