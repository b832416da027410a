"""Forecasters that never see a model."""
