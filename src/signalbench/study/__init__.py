"""Study files, their expansion into cells, and the store of results."""
