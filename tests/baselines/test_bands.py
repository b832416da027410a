"""Calibration, and the ensemble that relies on it."""

import numpy as np
import pytest

from fitting import coverage, fitted, later_mse, predicted, series
from signalbench.core.beliefs import LEVELS, Belief, Estimate
from signalbench.core.tasks import Task
from signalbench.core.validation import build
from signalbench.methods.autoregression import Autoregression
from signalbench.methods.ensemble import Ensemble
from signalbench.methods.ets import ETS
from signalbench.methods.mean import Mean
from signalbench.methods.previous_value import PreviousValue
from signalbench.methods.theta import Theta
from signalbench.preparation.calibration import calibrate
from signalbench.study.file import Study
from signalbench.study.plan import make_plan

ROWS, TASK = 6000, Task("predict", 1)
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(4, ROWS))


def calibrated(errors):
    column = errors[:, None]
    return calibrate(Belief(0 * column, 1 + 0 * column), column, 1)


@pytest.mark.parametrize(
    "errors",
    [
        4 * NOISE[0],
        NOISE[0] / 4,
        NOISE[0] * np.exp(np.arange(ROWS) / 1000),
        NOISE[0] * np.where(np.arange(ROWS) % 400 < 100, 5, 1),
        RNG.gamma(4, size=ROWS) - 4,
        RNG.standard_t(3, size=ROWS),
    ],
    ids=["too narrow", "too wide", "growing", "bursts", "skewed", "heavy"],
)
def test_every_quantile_holds(errors):
    below = (errors[:, None] < calibrated(errors).quantiles[:, 0])[1000:].mean(axis=0)
    levels = np.array(LEVELS)
    assert (np.abs(below - levels) < 4 * np.sqrt(levels * (1 - levels) / 5000)).all()


def test_a_right_variance_is_kept_even_after_an_outlier():
    errors = NOISE[0].copy()
    errors[3000] = 1e9
    variance = calibrated(errors).variance
    assert variance.mean() == pytest.approx(1, abs=0.06)
    assert variance[3050:].max() < 1.6


def member(mean, variance=1.0):
    return Estimate(observation=Belief(mean[:, None], np.full((ROWS, 1), variance)))


def combined(estimates, trained=0):
    ensemble = Ensemble(members=(Mean(),) * len(estimates))
    return ensemble.combine(series(NOISE[0]), TASK, estimates, trained)


def test_equal_members_are_averaged_and_a_bad_or_failed_one_is_ignored():
    truth, holed = NOISE[0], np.where(np.arange(ROWS) % 2, np.nan, NOISE[0] + 30)
    members = [member(truth + NOISE[1]), None, member(truth + NOISE[2]), member(holed)]
    found = combined([*members, member(truth + 10 * NOISE[3])])
    assert later_mse(found, truth, 200) == pytest.approx(0.5, rel=0.15)
    assert coverage(found, truth, 200) == pytest.approx(0.95, abs=0.015)
    with pytest.raises(ValueError, match="every member"):
        combined([None, None])


def test_a_member_that_memorised_its_training_rows_is_soon_found_out():
    truth, trained = NOISE[0], 3000
    memoriser = member(truth + 3 * NOISE[1] * (np.arange(ROWS) >= trained), variance=1e-9)
    found = combined([memoriser, member(truth + NOISE[2])], trained)
    errors = (found.observation.mean[:, 0] - truth)[trained + 20 :][:200]
    assert np.mean(errors**2) < 1.2 * np.mean(NOISE[2, trained + 20 :][:200] ** 2)


def test_its_own_fit_gives_what_its_members_estimates_give():
    values, members = NOISE[0, :200].cumsum(), (PreviousValue(), ETS(), Autoregression(order=400))
    ensemble = Ensemble(members=members)
    estimates = [predicted(one, values, trained=150, horizon=2) for one in members[:2]]
    reused = ensemble.combine(series(values), Task("predict", 2), [*estimates, None], trained=150)
    own = predicted(ensemble, values, trained=150, horizon=2)
    np.testing.assert_equal(own.observation.arrays(), reused.observation.arrays())
    assert ensemble.model_dump()["members"][0] == {"method": "previous_value", "calibrated": True}


def test_evidence_from_other_series_moves_the_weights_and_fades_further_ahead():
    known, future = series(NOISE[0, :40].cumsum()), series(np.full(20, np.nan))
    own = fitted(Ensemble(members=(PreviousValue(), Theta())), known)
    last = own.forecast(known, future).mean[:, 0] - known.observations[-1]
    told = Ensemble.handicapped(own, [1, 20]).forecast(known, future).mean[:, 0]
    shares = (told - known.observations[-1]) / last  # of its weight that theta keeps
    assert shares[0] < 0.1 and 0.8 < shares[-1] < 1


def test_a_member_that_needs_states_is_refused():
    with pytest.raises(ValueError, match="mean cannot be combined"):
        Ensemble(members=(Mean(learns_from="states"),))


def test_the_mean_is_that_of_the_training_rows_without_their_outlier():
    values = 5 + NOISE[0, :100]
    values[40] = 1e6
    belief = fitted(Mean(), series(values)).estimate(series(NOISE[1]), TASK).observation
    np.testing.assert_allclose(belief.mean[100:], np.delete(values, 40).mean())


def test_a_study_combines_every_forecaster_but_the_mean():
    study = {"name": "s", "scenarios": [{"model": "noisy_ar1"}], "tasks": ["predict"]}
    methods = ["mean", "theta", "kalman", "ets", "ensemble"]
    plan = make_plan(build(Study, study | {"methods": [{"method": name} for name in methods]}))
    members = {member.contender.label for cell in plan.cells for member in cell.members}
    assert members == {"theta", "ets"}


@pytest.mark.parametrize(
    ("errors", "most"),
    [
        ([NOISE[1], NOISE[1], NOISE[1], NOISE[2]], 0.57),  # at best 0.5; equal weights, 0.625
        ([NOISE[1], -2 * NOISE[1] + NOISE[2]], 0.2),  # at best 0.1; the better one alone, 1
    ],
    ids=["copies", "opposed"],
)
def test_weights_allow_for_errors_that_go_together(errors, most):
    found = combined([member(NOISE[0] + error) for error in errors])
    assert later_mse(found, NOISE[0], 200) < most
