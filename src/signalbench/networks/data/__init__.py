"""From a series to the examples that every network sees, and from its outputs back."""
