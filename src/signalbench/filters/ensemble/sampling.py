"""Normal draws that add no sampling error to an ensemble's mean and covariance (Pham 2001)."""

from typing import Any

import numpy as np

from signalbench.core.arrays import Array


class Balanced(np.random.Generator):
    """Its normals have mean 0 and covariance I, and no correlation with the members `x`, exactly.

    On a linear-Gaussian model the ensemble then follows the Kalman filter. That takes more members
    than states and draws together; with fewer, the normals are plain ones.
    """

    def __init__(self, random: np.random.Generator, x: Array) -> None:
        super().__init__(random.bit_generator)
        self._x = x

    def standard_normal(self, *shape: Any, **options: Any) -> Any:
        z, x = super().standard_normal(*shape, **options), self._x
        members, known = len(x), 1 + x.shape[1]
        if not 0 < z.shape[1] <= members - known or not np.isfinite(x).all():
            return z
        basis, triangle = np.linalg.qr(np.hstack([np.ones((members, 1)), x - x[0], z]))
        return basis[:, known:] * np.copysign((members - 1) ** 0.5, triangle.diagonal()[known:])
