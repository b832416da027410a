"""A traced model as functions that can be run."""
