"""Running studies and comparisons from Python, and stored winners."""
