"""Rough time and memory of a cell, to size batches and cluster requests. No key depends on them."""
