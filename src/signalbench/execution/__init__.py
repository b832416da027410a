"""The store, and filling it: computing cells, tuning, workers and their resources."""
