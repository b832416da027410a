"""A filter as a folder of plain C, to run without Python."""
