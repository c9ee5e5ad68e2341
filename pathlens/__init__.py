"""Delay, loss, shared bottlenecks, loss models and predictions from packet captures."""
