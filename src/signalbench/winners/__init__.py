"""Stored winners: refitting, opening and applying them."""
