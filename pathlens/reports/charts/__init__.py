"""Charts as plain data, prepared once. The report draws them with BokehJS, `plot` with Matplotlib."""
