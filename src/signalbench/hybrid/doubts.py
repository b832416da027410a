"""Moved to `modifications`."""

from signalbench.hybrid.modifications import Amended, is_noise, movable

__all__ = ["Amended", "is_noise", "movable"]
