"""A fit that can be repeated on fewer rows, without the search that chose its form."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Learned
from signalbench.methods.bases.method import Estimator


@dataclass(frozen=True)
class Refittable(Estimator):
    without: Callable[[NDArray[np.bool_]], Learned]  # those of its training rows
