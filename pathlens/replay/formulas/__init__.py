"""What the papers say of a path without any simulation."""
