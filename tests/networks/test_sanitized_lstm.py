import pytest

from sanitizers import run_sanitized
from signalbench.backends.c.build import NATIVE

# NumPy's buffers, each of exactly the size asked for, since torch is slow under the sanitizers.
CALLS = """
import numpy as np
from signalbench.networks.architectures.lstm_kernel import *

kernel, random = library(), np.random.default_rng(0)
for sizes in [(1, 1, 1, 1, 1, 1), (3, 7, 3, 2, 33, 4), (19, 17, 2, 21, 13, 3), (1, 8, 2, 1, 64, 5)]:
    inputs, units, layers, outputs, windows, lags = sizes
    count = 4 * units * (inputs + (2 * layers - 1) * units + 2 * layers) + (units + 1) * outputs
    for stateful in (0, 1):
        times = lags if stateful else 1
        w, x, y, s = (
            random.normal(size=size).astype("float32")
            for size in (
                count, *(windows * n for n in (lags * inputs, times * outputs, layers * 2 * units))
            )
        )
        dw, dx, s = np.full_like(w, np.nan), np.full_like(x, np.nan), s if stateful else None
        targets = outputs if outputs % 2 else outputs // 2
        t = y[: windows * times * targets].copy()
        for keep, calls in [
            (KEEP_TILE, [(kernel.lstm_gradient, targets, w, x, s, t, dw)]),
            (KEEP_NONE, [(kernel.lstm_forward, w, x, s, y)]),
            (KEEP_ALL, [(kernel.lstm_forward, w, x, s, y), (kernel.lstm_backward, w, y, dw, dx)]),
        ]:
            shape = Shape(*sizes, keep, stateful)
            workspace = np.full(kernel.lstm_workspace(shape), np.nan, "float32")
            for function, *given in calls:
                function(shape, *(getattr(one, "ctypes", one) for one in (*given, workspace)))
                assert np.isfinite(y).all() and np.isfinite(dw).all()
    print(np.isfinite(dx).all())
"""


@pytest.mark.parametrize("target", [NATIVE, ""], ids=["native", "baseline"])
def test_the_kernel_stays_within_its_memory_and_reads_none_unwritten(target):
    assert run_sanitized(CALLS, target).split() == ["True"] * 4
