"""Filters and smoothers, as functions of arrays. Each C file lies beside its driver."""
