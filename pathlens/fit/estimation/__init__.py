"""Fitting each family of models to the losses, and choosing between them."""
