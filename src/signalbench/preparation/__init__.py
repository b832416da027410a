"""What is done to a series before a method sees it, and to its bands afterwards."""
