"""Real Linux TCP through an emulated network, with an answer key for every capture."""
