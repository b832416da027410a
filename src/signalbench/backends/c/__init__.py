"""Printing a model as C, the headers that all kernels share, and the build cache."""
