"""Headless output: whole lines, labelled by rank."""
