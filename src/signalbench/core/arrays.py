"""The array types that every part shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Learned = dict[str, NDArray[Any]]  # what a fit keeps: numeric arrays, which need no pickle
