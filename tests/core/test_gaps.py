import numpy as np
import pytest
from scipy.signal import lfilter

from signalbench.core.gaps import discounted_sum


@pytest.mark.parametrize("discount", [0, 0.3, -0.9, 0.999, 1])
@pytest.mark.parametrize("shape", [(1,), (37, 2), (5000,)])
def test_a_discounted_sum_is_a_first_order_filter(shape, discount):
    values = np.random.default_rng(0).normal(size=shape)
    right = lfilter([1], [1, -discount], values, axis=0)
    np.testing.assert_allclose(discounted_sum(values, discount), right, atol=1e-10)
