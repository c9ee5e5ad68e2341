"""Per-flow series and summaries, causes of loss and limits."""
