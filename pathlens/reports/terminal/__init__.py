"""Results for the terminal. Each module has a `render` function that returns a Rich renderable."""
