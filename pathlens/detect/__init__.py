"""Which flows share a bottleneck."""
