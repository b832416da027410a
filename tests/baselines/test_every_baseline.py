import numpy as np
import pytest

from fitting import later_mse, predicted
from signalbench.methods.arima import ARIMA
from signalbench.methods.autoregression import Autoregression
from signalbench.methods.ensemble import Ensemble
from signalbench.methods.ets import ETS
from signalbench.methods.hmm import HMM
from signalbench.methods.previous_value import PreviousValue
from signalbench.methods.seasonal_naive import SeasonalNaive
from signalbench.methods.structural import Structural
from signalbench.methods.theta import Theta

FOLLOWERS = [PreviousValue(), Autoregression(), Structural(), ETS(), ARIMA(), Theta(), Ensemble()]
EVERY = [*FOLLOWERS, HMM(), SeasonalNaive()]
every = pytest.mark.parametrize("method", EVERY, ids=lambda method: type(method).__name__)


def wavy(rows=200):
    rng = np.random.default_rng(0)
    return 3 * np.sin(2 * np.pi * np.arange(rows) / 12) + rng.normal(size=rows)


@every
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e8)])
def test_units_do_not_matter(method, scale, offset):
    plain = predicted(method, wavy(), trained=150).observation
    moved = predicted(method, offset + scale * wavy(), trained=150).observation
    np.testing.assert_allclose((moved.mean[20:] - offset) / scale, plain.mean[20:], atol=0.01)
    np.testing.assert_allclose(moved.variance[20:] / scale**2, plain.variance[20:], rtol=0.01)


@every
@pytest.mark.parametrize("horizon", [1, 4])
def test_later_rows_change_nothing_before_them(method, horizon):
    values, inputs = wavy(), np.random.default_rng(1).normal(size=200)
    values[[0, 1, 40, 168, 169, 170]] = np.nan
    changed = values + 1000 * (np.arange(200) > 170)
    before, after = (
        predicted(method, y, inputs, 150, horizon).observation for y in (values, changed)
    )
    stop = 171 + horizon
    np.testing.assert_array_equal(after.mean[:stop], before.mean[:stop])
    np.testing.assert_array_equal(after.variance[:stop], before.variance[:stop])
    assert not np.array_equal(after.mean, before.mean)


@every
@pytest.mark.parametrize(
    "values",
    [
        [1.0],
        [1.0, 2.0],
        [np.nan, 1.0, np.nan, 3.0, 2.0],
        [3.3] * 40,
        np.arange(40.0),
        [0.0] * 39 + [1.0],
        np.where(np.arange(60) % 2, np.nan, wavy(60)),
        np.column_stack([wavy(60), wavy(60)]),
    ],
    ids=["one", "two", "holes", "constant", "line", "spike", "alternate", "twins"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_awkward_series_give_finite_bands(method, values):
    belief = predicted(method, values, horizon=2).observation
    assert np.isfinite([belief.mean, *belief.band()]).all()
    assert (belief.variance > 0).all()


@pytest.mark.parametrize(
    "method",
    [Autoregression(), Structural(), HMM(), ARIMA()],
    ids=lambda method: type(method).__name__,
)
def test_inputs_are_used(method):
    inputs, noise = np.random.default_rng(2).normal(size=(2, 600))
    values = 5 * inputs + noise
    assert later_mse(predicted(method, values, inputs, 300), values, 300) < 1.1 * noise[300:].var()


def test_previous_value_reaches_over_gaps():
    belief = predicted(PreviousValue(calibrated=False), [1, 2, np.nan, np.nan, 6, 7]).observation
    assert belief.mean[1:, 0].tolist() == [1, 2, 2, 2, 6]
    assert belief.variance[1, 0] == 1


@pytest.mark.parametrize("method", FOLLOWERS, ids=lambda method: type(method).__name__)
@pytest.mark.parametrize("horizon", [1, 5])
def test_random_walk_in_noise_has_the_known_error(method, horizon):
    steps, noise = np.random.default_rng(3).normal(size=(2, 8000))
    values = steps.cumsum() + noise
    exact = horizon + (2 if isinstance(method, PreviousValue) else (1 + 5**0.5) / 2)
    estimate = predicted(method, values, trained=4000, horizon=horizon)
    tolerance = 3 * np.sqrt(2 * horizon / 4000)  # errors overlap over `horizon` rows
    assert later_mse(estimate, values, 4000) == pytest.approx(exact, rel=tolerance)
    assert estimate.observation.variance[4000:].mean() == pytest.approx(exact, rel=tolerance)
