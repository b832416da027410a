"""The C sources, the printing of models to C, and the build cache."""
