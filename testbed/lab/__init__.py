"""Runs one scenario in three network namespaces: sender, router (the emulator), receiver."""
