"""Reading a series from a file as people save it: rightly, or not at all."""
