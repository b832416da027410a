"""The grid filter against Kalman's, and against a fixed grid written out in NumPy."""

import numpy as np
import pytest
import sympy
from scipy import stats

import signalbench as sb


def answers(run):
    ahead = run.predict(3)
    return run.filtered(), run.smooth(), ahead.state, ahead.observation


@pytest.mark.parametrize(
    "model",
    [
        sb.NoisyAR1(initial_variance=0),
        sb.NoisyAR1(phi=-0.6, noise_variance=9),
        sb.NoisyAR1(phi=1.05, noise_variance=1e-4),  # runs off to thousands
        sb.NoisyAR1(1, 1e-12, 1e-12, 1e-3, 1e-12),
    ],
)
def test_it_follows_a_linear_model_wherever_it_drifts(model):
    y = sb.simulate(model, 150).observations
    y[40:45] = np.nan
    grid, exact = sb.grid_filter(model, y), sb.kalman_filter(model, y)
    assert grid.log_likelihood == pytest.approx(exact.log_likelihood, abs=1e-5)
    for ours, theirs in zip(answers(grid), answers(exact), strict=True):
        sd = np.sqrt(theirs.variance)
        assert not ours.unreliable
        assert (ours.mean - theirs.mean) / sd == pytest.approx(0, abs=1e-6)
        assert ours.variance / theirs.variance == pytest.approx(1, abs=1e-6)
        if ours.upper is not None:
            assert (ours.upper - theirs.mean) / sd == pytest.approx(1.96, abs=0.02)
            assert (ours.lower - theirs.mean) / sd == pytest.approx(-1.96, abs=0.02)


class Counts(sb.Model):
    def initial(self):
        return sb.LogNormal(1, 0.1)

    def transition(self, x, step):
        return sb.LogNormal(0.5 + sympy.log(x) / 2, 0.1)

    def observation(self, x, step):
        return sb.Poisson(x)


class Outliers(sb.NoisyAR1):
    def observation(self, x, step):
        return sb.StudentT(x, 0.5, 3)


class SkewedStart(Counts):
    def initial(self):
        return sb.Gamma(6, 0.5)


class FlatStart(Outliers):
    reach: float = 2.0

    def initial(self):
        return sb.Uniform(-self.reach, self.reach)


# The model, a fixed grid, and the densities of x_0, of x_t given x_{t-1}, and of y_t given x_t.
CASES = {
    "growth": (
        sb.NonlinearGrowth(),
        np.linspace(-45, 45, 900),
        stats.norm(0, 5**0.5).pdf,
        lambda x, t: stats.norm(x / 2 + 25 * x / (1 + x**2) + 8 * np.cos(1.2 * t), 10**0.5).pdf,
        lambda x: stats.norm(x**2 / 20).pdf,
    ),
    "volatility": (
        sb.StochasticVolatility(0.8, 0.6, 2),
        np.linspace(-8, 8, 200),
        stats.norm().pdf,
        lambda x, t: stats.norm(0.8 * x, 0.6).pdf,
        lambda x: stats.norm(0, 2 * np.exp(x / 2)).pdf,
    ),
    "counts": (
        Counts(),
        np.linspace(0.05, 30, 600),
        stats.lognorm(0.1**0.5, scale=np.e).pdf,
        lambda x, t: stats.lognorm(0.1**0.5, scale=np.sqrt(np.e * x)).pdf,
        lambda x: stats.poisson(x).pmf,
    ),
    "outliers": (
        Outliers(phi=0.5),
        np.linspace(-9, 9, 400),
        stats.norm().pdf,
        lambda x, t: stats.norm(x / 2).pdf,
        lambda x: stats.t(3, x, 0.5).pdf,
    ),
}
CASES["gamma start"] = (SkewedStart(), CASES["counts"][1], stats.gamma(6, scale=0.5).pdf)
CASES["gamma start"] += CASES["counts"][3:]
CASES["uniform start"] = (FlatStart(phi=0.5), np.arange(-8.99, 9, 0.02), stats.uniform(-2, 4).pdf)
CASES["uniform start"] += CASES["outliers"][3:]


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_a_fine_fixed_grid(name):
    model, x, initial, transition, observation = CASES[name]
    y, step = sb.simulate(model, 8).observations[:, 0], x[1] - x[0]
    moves = [transition(x[:, None], t)(x) * step for t in range(1, 9)]
    fits = [observation(x)(value) for value in y]
    forward, backward = [initial(x) * step], [np.ones_like(x)]
    for t in range(8):
        forward.append(forward[-1] @ moves[t] * fits[t])
        backward.insert(0, moves[7 - t] @ (fits[7 - t] * backward[0]))
    forward, backward = np.array(forward[1:]), np.array(backward[1:])
    run = sb.grid_filter(model, y, points=256)
    assert run.log_likelihood == pytest.approx(np.log(forward[-1].sum()), abs=1e-4)
    for ours, weights in ((run, forward), (run.smooth(), forward * backward)):
        mean, square = (weights @ x**k / weights.sum(axis=1) for k in (1, 2))
        assert ours.mean[:, 0] == pytest.approx(mean, abs=1e-4)
        assert ours.variance[:, 0] == pytest.approx(square - mean**2, rel=1e-3)


def test_a_very_wide_start_is_resolved_by_the_first_observation():
    model = sb.NoisyAR1(initial_variance=1e6)
    grid, exact = (run(model, [700, 701]) for run in (sb.grid_filter, sb.kalman_filter))
    assert grid.log_likelihood == pytest.approx(exact.log_likelihood)
    assert "too few" in grid.predict(2).state.unreliable


def test_too_few_points_are_admitted_and_by_default_refined():
    model = sb.NoisyAR1(process_variance=1e-3)
    y = sb.simulate(model, 20).observations
    assert "32 points are too few" in sb.grid_filter(model, y, points=32).unreliable
    assert sb.grid_filter(model, y).mean == pytest.approx(sb.kalman_filter(model, y).mean)


def test_two_narrow_modes_are_never_taken_for_one():
    model = sb.NonlinearGrowth(noise_variance=1e-5)
    for y in np.linspace(3, 9, 7):
        assert sb.grid_filter(model, [y], points=64).unreliable


@pytest.mark.parametrize("size", [8, 15, 20, 40, 70, 1000])
def test_an_outlier_is_followed_exactly_or_refused(size):
    y = [0, 0, size, 0, 0]
    if size <= 15:
        exact = sb.kalman_filter(sb.NoisyAR1(), y).log_likelihood
        assert sb.grid_filter(sb.NoisyAR1(), y).log_likelihood == pytest.approx(exact)
    else:
        with pytest.raises(sb.InputError, match="row 3"):
            sb.grid_filter(sb.NoisyAR1(), y)


def test_with_given_points_it_goes_on_past_an_impossible_row_and_says_so():
    run = sb.grid_filter(sb.NoisyAR1(), [0, 1, 1000, 2], points=64)
    assert "row 3 is too far out" in run.smooth().unreliable
    assert run.mean == pytest.approx(sb.kalman_filter(sb.NoisyAR1(), [0, 1, np.nan, 2]).mean)


class WildStart(sb.NoisyAR1):
    def initial(self):
        return sb.StudentT(0, 1, 2.5)


class Jumps(sb.NoisyAR1):
    def transition(self, x, step):
        return sb.StudentT(x, 1, 3)


@pytest.mark.parametrize(
    ("model", "y", "points", "message"),
    [
        (sb.Lorenz(), [[1, 1, 1]], None, "a grid takes one state"),
        (WildStart(), [1], None, "WildStart.initial has tails too heavy"),
        (Jumps(), [1], None, "too heavy"),
        (sb.NoisyAR1(process_variance=0), [1], None, "transition has no noise"),
        (sb.NoisyAR1(noise_variance=0), [1], None, "observation has no noise"),
        (sb.NoisyAR1(), [1], 10**9, "points must be from"),
        (sb.NoisyAR1(), np.zeros(100_000), 4096, "use fewer points"),
        (Counts(), [1, 2.5], None, "not a count at row 2"),
    ],
)
def test_what_no_grid_can_hold_is_refused(model, y, points, message):
    with pytest.raises(sb.InputError, match=message):
        sb.grid_filter(model, y, points=points)
