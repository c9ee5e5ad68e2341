"""Debian's kernel in QEMU: plays scenarios without root, whatever the load on this machine."""
