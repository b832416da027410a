"""Prior distributions of single parameters."""
