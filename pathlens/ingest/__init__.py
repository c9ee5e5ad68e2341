"""Captures and tcptrace output in, rows out."""
