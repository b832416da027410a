"""Migrations of the stored filters."""

from signalbench.api.migrations.stored import StoredFit


def from_format_1(fit: StoredFit) -> StoredFit:
    """A fit of any other method comes back unchanged."""
    return fit
