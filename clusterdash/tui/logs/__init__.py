"""Log panes: a window onto the run directory's output, however large that is."""
