"""Launch a distributed ML job on many machines with one command, and watch it live."""

__version__ = "0.1.0"
