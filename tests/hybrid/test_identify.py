"""`sb.identify`, and the choice of terms beneath it."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import sympy

import signalbench as sb
from signalbench.errors import InputError
from signalbench.hybrid.first_draft import first_draft
from signalbench.hybrid.recorded import Recorded
from signalbench.hybrid.sparse import select
from signalbench.hybrid.terms import Factor, Library, formulas, spelt, totals
from signalbench.models.formulas import to_python


class Pendulum(sb.Model):
    """Driven by a torque, and seen as the height of its bob."""

    input_count = 1

    def initial(self):
        return sb.Normal([0, 0], 0.3)

    def transition(self, x, step):
        def rates(x):
            return [x[1], -4 * sympy.sin(x[0]) - x[1] / 2 + step.inputs[0]]

        return sb.Normal(step.integrate(rates, x, substeps=4), 0.002 * step.dt)

    def observation(self, x, step):
        return sb.Normal(sympy.sin(x[0]), 0.02)


def swing(seed, rows=2000):
    random = np.random.default_rng(seed)
    given = {"inputs": np.repeat(random.normal(0, 1.5, rows // 10), 10)[:, None]}
    given["times"] = random.uniform(0.05, 0.15, rows).cumsum()
    return sb.simulate(Pendulum(), rows, seed=seed, **given), given


def draft(runs):
    """The weight of each term, for each state and then for each reading."""
    series = sb.Series.of([sb.Series(run.observations, run.inputs) for run in runs])
    states = np.vstack([run.states for run in runs])
    names = [f"x{i}" for i in range(states.shape[1])]
    model, _ = first_draft(Recorded(series, states), names)
    form, weights = model.equations, iter((*model.transition_weights, *model.observation_weights))
    sums = [{spelt(t, names): next(weights) for t in own} for own in (*form.rates, *form.sensors)]
    return sums, form


@pytest.mark.parametrize("seed", range(5))
def test_the_terms_chosen_are_the_best_of_all_subsets(seed):
    random = np.random.default_rng(seed)
    table = random.normal(size=(9, 60)) + 2 * random.normal(size=60)
    target = table[:3].T @ random.normal(size=3) + random.normal(size=60)

    def criterion(chosen):
        explained = np.linalg.lstsq(table[list(chosen)].T, target)[0] @ table[list(chosen)] @ target
        return 6 * len(chosen) - explained

    best = min((one for k in range(1, 10) for one in combinations(range(9), k)), key=criterion)
    found = select(table @ table.T, table @ target, np.negative, np.full(9, 6.0), [9])
    assert found.chosen == list(best)
    np.testing.assert_allclose(found.weights, np.linalg.lstsq(table[found.chosen].T, target)[0])


def test_a_guess_that_repeats_a_term_is_passed_over():
    table = np.random.default_rng(0).normal(size=(3, 60))[[0, 1, 2, 0]]
    found = select(table @ table.T, table @ table[1], np.negative, np.ones(4), [4], guess=[0, 3])
    assert found.chosen == [1]


def test_every_term_means_the_same_in_numbers_and_in_symbols():
    variables = np.random.default_rng(0).normal([[0], [5]], 1, (2, 50))
    terms = Library.of(variables, np.zeros(2), 3, 1000).terms
    terms.append((Factor("above", 0, -2.0, slopes=(1.0, -0.5)),))
    kinds = {tuple(factor.kind for factor in term): term for term in terms}
    sums, symbols = tuple((term,) for term in kinds.values()), sympy.symbols("a b", real=True)
    assert len(sums) > 10
    for point in (variables[:, :1], np.array([[-1e3], [1e3]])):
        expected = totals(sums, np.ones(len(sums)), point)[:, 0]
        found = to_python([symbols], formulas(sums, [1] * len(sums), symbols))(point[:, 0].tolist())
        np.testing.assert_allclose(found, expected)


def test_it_finds_the_lorenz_equations():
    sums, _ = draft([sb.simulate(sb.LorenzFlow(process_variance=1e-4), 2000)])
    rates = [{"x0": -10, "x1": 10}, {"x0": 28, "x1": -1, "x0*x2": -1}, {"x2": -8 / 3, "x0*x1": 1}]
    for found, own in zip(sums, rates, strict=False):
        assert found == pytest.approx({term: 0.02 * rate for term, rate in own.items()}, rel=0.02)


def test_it_finds_a_range_and_a_bearing():
    runs = [sb.simulate(sb.CoordinatedTurn(), 100, seed=seed) for seed in range(10)]
    sums, form = draft(runs)
    assert sums[5:] == [{"hypot(x0, x2)": pytest.approx(1, abs=1e-3)}, {"atan2(x2, x0)": 1}]
    assert form.sensor_periods == (0, 2 * np.pi)


@pytest.mark.parametrize("first", [2000, 201_000])
def test_three_tracks_are_enough_to_follow_new_ones(first):
    truth = sb.CoordinatedTurn()
    runs = [sb.simulate(truth, 100, seed=first + number) for number in range(13)]
    found = sb.identify([run.observations for run in runs[:3]], [run.states for run in runs[:3]])

    def error(model):
        means = [sb.iterated_kalman_filter(model, run.observations).mean for run in runs[3:]]
        return np.mean(np.subtract(means, [run.states for run in runs[3:]])[:, 20:, [0, 2]] ** 2)

    assert error(found.model) < 1.1 * error(truth)


def test_it_finds_a_reset_at_a_threshold():
    class Tank(sb.NoisyAR1):
        def transition(self, x, step):
            return sb.Normal(sympy.Piecewise((0, x > 3), (x + 0.3, True)), 0.01)

    _, form = draft([sb.simulate(Tank(), 1000)])
    (terms,) = form.rates
    (knot,) = {factor.centre for term in terms for factor in term if factor.kind == "above"}
    assert len(terms) <= 4
    assert knot == pytest.approx(3, abs=0.02)


class Rattle(sb.Model):
    """A shaken ball between two walls, which it meets within a row."""

    def initial(self):
        return sb.Normal([0, 0], 0.1)

    def transition(self, x, step):
        free, speed = x[0] + 0.2 * x[1], 0.98 * x[1]
        place = sympy.Piecewise((2 - free, free > 1), (-2 - free, free < -1), (free, True))
        speed = sympy.Piecewise((-0.8 * speed, abs(free) > 1), (speed, True))
        return sb.Normal([place, speed], [1e-4, 0.02])

    def observation(self, x, step):
        return sb.Normal(x[0], 0.02)


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_both_walls_of_a_rattle(seed):
    _, form = draft([sb.simulate(Rattle(), 3000, seed=seed)])
    walls = {f for terms in form.rates for term in terms for f in term if f.kind == "above"}
    planes = sorted((*wall.slopes, wall.centre) for wall in walls)
    np.testing.assert_allclose(planes, [[-1, -0.2, 1], [1, 0.2, 1]], atol=0.03)


def test_impacts_are_filtered_as_well_as_by_the_true_model():
    run, test = sb.simulate(Rattle(), 1000, seed=0), sb.simulate(Rattle(), 1000, seed=1)
    found = sb.identify(run.observations, run.states)
    assert found.filter.startswith("particle filter")
    own, best = (
        sb.particle_filter(model, test.observations).mean - test.states
        for model in (found.model, Rattle())
    )
    assert np.mean(own[20:] ** 2) < 1.1 * np.mean(best[20:] ** 2)


def test_it_finds_counts_and_regimes():
    sums, form = draft([sb.simulate(sb.Ricker(), 1000)])
    assert (form.counts, form.substeps) == ((0,), 0)
    assert sums[0] == pytest.approx({"": 3.8, "exp(x0)": -1}, abs=0.04)
    assert sums[1] == pytest.approx({"": np.log(10), "x0": 1}, abs=0.04)
    run = sb.simulate(sb.RegimeSwitching(), 3000)
    found = sb.identify(run.observations, run.states).model
    own, best = (sb.grid_filter(m, run.observations).mean for m in (found, sb.RegimeSwitching()))
    assert np.mean((own - best) ** 2) < 1e-3


@pytest.mark.parametrize(
    ("truth", "limit"), [("exact", 1.03), ("noisy", 1.15), ("patchy", 1.1), ("sparse", 1.1)]
)
def test_a_pendulum_with_inputs_and_uneven_times(truth, limit):
    (run, given), (test, test_given) = swing(0), swing(1, 4000)
    random, states = np.random.default_rng(2), run.states.copy()
    if truth == "noisy":
        states += random.normal(0, 0.04, states.shape)
    elif truth == "patchy":
        states[random.random(states.shape) < 0.4] = np.nan
    elif truth == "sparse":
        states[np.arange(len(states)) % 4 > 0] = np.nan
    found = sb.identify(run.observations, pd.DataFrame(states, columns=["angle", "rate"]), **given)
    if truth == "exact":
        assert found.equations[0].startswith("dangle/dt = ")
        assert "*sin(angle)" in found.equations[1]
    own, best = (
        sb.extended_kalman_filter(model, test.observations, **test_given).mean - test.states
        for model in (found.model, Pendulum())
    )
    assert np.mean(own[20:] ** 2) < limit * np.mean(best[20:] ** 2)


def test_noise_that_tells_the_state_gets_a_flexible_correction():
    truth = sb.StochasticVolatility()
    run, test = sb.simulate(truth, 3000), sb.simulate(truth, 2000, seed=1)
    found = sb.identify(run.observations, run.states).model
    own, best = (sb.grid_filter(m, test.observations).mean - test.states for m in (found, truth))
    assert np.mean(own**2) < 1.1 * np.mean(best**2)


@pytest.mark.parametrize(
    ("states", "message"),
    [
        (None, "needs the true states"),
        (np.full(200, np.nan), "has no value"),
        (np.where(np.arange(200) % 100, np.nan, 1), "pairs of rows"),
    ],
)
def test_too_little_truth_is_refused(states, message):
    with pytest.raises(InputError, match=message):
        sb.identify(np.zeros(200), states)
