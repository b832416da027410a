"""A column of angles in radians, whose step from pi to -pi is no jump."""

from collections.abc import Sequence

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.memory import Memory

TURN = 2 * np.pi


def is_angle(sequences: Sequence[Array]) -> bool:
    """Whether it stays within half a turn of zero, and its jumps are usual changes less a turn."""
    present = [one[~np.isnan(one)] for one in sequences]
    changes = np.abs(np.concatenate([np.diff(one) for one in present]))
    wraps = changes > np.pi
    if not wraps.any() or np.abs(np.concatenate(present)).max() > 1.001 * np.pi:
        return False
    return bool(TURN - np.median(changes[wraps]) < min(TURN / 8, changes[~wraps].max(initial=0)))


def unwrapped(angles: Array, memory: Memory | None = None) -> Array:
    """One sequence, each value within half a turn of the last that is present."""
    memory, values, present = memory or Memory(), angles.copy(), ~np.isnan(angles)
    before = memory.kept.get("last", angles[:0])
    turned = np.unwrap(np.append(before, angles[present]))
    values[present], memory.kept["last"] = turned[len(before) :], turned[-1:]
    return values


def whole_turns(angles: Array) -> Array:
    """What to take from each to bring it within half a turn of zero."""
    return TURN * np.round(angles / TURN)
