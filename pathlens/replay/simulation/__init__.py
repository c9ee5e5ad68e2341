"""Paths and scenarios, and their runs in the native simulator."""
