"""Scores, rankings, tables, figures and the page."""
