"""Path calibration, simulated scenarios and predictions."""
