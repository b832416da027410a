"""One file per method: its settings, and how it learns and estimates."""
