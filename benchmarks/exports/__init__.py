"""The closed loop: export a captured path, run the export, and analyse what it did."""
