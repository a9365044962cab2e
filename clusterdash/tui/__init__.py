"""The Textual interface. It shows what is in the run directory, and sends commands to the engine."""
