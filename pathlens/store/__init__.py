"""The DuckDB schema, its version and typed queries."""
