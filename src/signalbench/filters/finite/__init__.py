"""The exact filter of a state that takes finitely many values."""
