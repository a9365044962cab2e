"""Saying what is wrong: before the start, and after a failure."""
