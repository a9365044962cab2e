"""The run directory: the one interface between the engine and everything that shows a run."""
