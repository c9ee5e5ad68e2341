"""Results for the terminal, JSON and HTML."""
