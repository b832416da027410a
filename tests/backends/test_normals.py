"""The quick normals are NumPy's own."""

import numpy as np
import pytest

from signalbench.backends import normals

TAIL = 3.66  # just past the ziggurat's last layer


@pytest.mark.parametrize("seed", [1, 2])
def test_they_are_the_same_numbers_and_leave_the_same_generator(seed):
    assert normals._quick_sampler()
    ours, theirs = (np.random.default_rng(seed) for _ in range(2))
    for count in (5, 100_001, 0, normals.MANY):
        np.testing.assert_array_equal(
            normals.standard_normals(ours, count), theirs.standard_normal(count)
        )
    assert ours.random() == theirs.random()


def test_the_check_at_first_use_meets_both_tails():
    drawn = np.random.default_rng(0).standard_normal(normals.CHECKED)
    assert drawn.min() < -TAIL
    assert drawn.max() > TAIL
