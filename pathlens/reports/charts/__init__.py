"""Charts as plain data, which the report draws with BokehJS and `plot` with Matplotlib."""
