"""Runs the stages, and decides what a capture shows. `reports` draws the result."""
