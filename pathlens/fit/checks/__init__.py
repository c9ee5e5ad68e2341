"""Whether the losses support a model, and whether the chosen one describes them."""
