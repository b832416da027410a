"""The study file, its plan, and the identity of its cells."""
