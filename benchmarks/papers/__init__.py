"""The five papers' experiments, rerun in the simulator. `python -m benchmarks.papers` runs them."""
