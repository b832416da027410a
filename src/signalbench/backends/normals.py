"""What a generator's `standard_normal` gives, to the last digit, in half the time.

NumPy's sampler branches on each draw's sign, which no CPU can foresee. So normals.c hands it words
whose sign is cleared, and puts the sign back. That rests on how it reads a word, which is checked.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from signalbench.backends.c import build
from signalbench.backends.c.series import invoke
from signalbench.core.arrays import Array
from signalbench.errors import MachineError

MANY = 2**13  # fewer do not repay a build
CHECKED = 2**15  # draws, among which are some from either tail


def standard_normals(random: np.random.Generator, count: int) -> Array:
    """No other thread may be using the generator."""
    quick = _quick_sampler() if count >= MANY else None
    return quick(random, count) if quick else random.standard_normal(count)


@cache
def _quick_sampler() -> Callable[[np.random.Generator, int], Array] | None:
    """None without a compiler, or if this NumPy draws in another way."""
    try:
        fill = build.load(Path(__file__).with_name("normals.c"), portable=True).fill
        normal = ctypes.CDLL(np.random._generator.__file__).random_standard_normal
    except (MachineError, OSError, AttributeError):
        return None

    def sample(random: np.random.Generator, count: int) -> Array:
        out, bits = np.empty(count), random.bit_generator.ctypes.bit_generator
        invoke(fill, ctypes.cast(normal, ctypes.c_void_p).value, bits.value, count, out)
        return out

    ours, theirs = (np.random.default_rng(0) for _ in range(2))
    return sample if (sample(ours, CHECKED) == theirs.standard_normal(CHECKED)).all() else None
