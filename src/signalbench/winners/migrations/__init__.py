"""Turning the fits that earlier releases stored into today's, with the same predictions."""
