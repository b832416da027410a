"""Filters, smoothers and samplers, as functions of arrays."""
