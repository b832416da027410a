"""Running studies and comparisons from Python."""
