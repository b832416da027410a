"""The iterated Kalman filter, against exact filters where the plain ones fail."""

import numpy as np
import pytest
import sympy
from scipy import stats

import signalbench as sb


class Rate(sb.NoisyAR1):
    def observation(self, x, step):
        return sb.Poisson(sympy.exp(x))


def distance(belief, exact):
    return np.mean((belief.mean - exact.mean) ** 2) / exact.variance.mean()


def test_counts_are_filtered_smoothed_and_scored_as_by_the_grid():
    model = Rate(phi=0.9, process_variance=0.4)
    y = sb.simulate(model, 1000).observations
    y[20:24] = np.nan
    run, grid = sb.iterated_kalman_filter(model, y), sb.grid_filter(model, y, points=128)
    assert not run.unreliable
    assert distance(run, grid) < 0.01
    assert distance(run.smooth(), grid.smooth()) < 0.01
    assert run.log_likelihood == pytest.approx(grid.log_likelihood, abs=0.01 * len(y))
    assert stats.kstest(run.residuals[24:, 0], "norm").pvalue > 0.01
    lower, upper = run.predict().observation.band()
    assert lower.min() == 0 and (upper % 1 == 0).all()
    assert np.mean((y < lower) | (y > upper)) < 0.05


@pytest.mark.parametrize(("variance", "count"), [(1, 1000), (1, 10**7), (25, 40)])
def test_a_surprising_count_does_not_make_it_overshoot(variance, count):
    run = sb.iterated_kalman_filter(Rate(process_variance=0, initial_variance=variance), [count])
    x = np.log(count) + np.linspace(-8, 8, 2001) / count**0.5
    logs = stats.norm.logpdf(x, 0, variance**0.5) + stats.poisson.logpmf(count, np.exp(x))
    mean = np.average(x, weights=np.exp(logs - logs.max()))
    assert run.mean[0, 0] == pytest.approx(mean, abs=0.1 / count**0.5)
    assert run.variance[0, 0] == pytest.approx(1 / count, rel=0.05)


def test_it_beats_the_unscented_filter_on_a_turning_target():
    model, errors = sb.CoordinatedTurn(), []
    for seed in range(40):
        series = sb.simulate(model, 100, seed)
        runs = (
            run_filter(model, series.observations)
            for run_filter in (sb.iterated_kalman_filter, sb.unscented_kalman_filter)
        )
        errors.append([((run.mean - series.states)[:, [0, 2]] ** 2).mean() for run in runs])
    iterated, unscented = np.mean(errors, axis=0)
    assert iterated < 0.9 * unscented


class Square(sb.NoisyAR1):
    def observation(self, x, step):
        return sb.Normal(x**2, self.noise_variance)


def test_two_modes_are_merged_rather_than_one_chosen():
    model = Square(process_variance=0, noise_variance=0.01, initial_mean=0.2, initial_variance=4)
    run, x = sb.iterated_kalman_filter(model, [9.0]), np.linspace(-4, 4, 80001)
    weights = stats.norm.pdf(x, 0.2, 2) * stats.norm.pdf(9, x**2, 0.1)
    mean = np.average(x, weights=weights)
    assert run.mean[0, 0] == pytest.approx(mean, abs=0.01)
    assert run.variance[0, 0] == pytest.approx(np.average((x - mean) ** 2, weights=weights), 0.01)
    assert run.log_likelihood == pytest.approx(np.log(weights.sum() * 1e-4), abs=0.01)


class Diffusing(sb.Model):
    def initial(self):
        return sb.Normal(1, 1)

    def transition(self, x, step):
        return sb.Exactly(step.integrate(lambda x: -0.7 * x, x, diffusion=lambda x: 0.5))

    def observation(self, x, step):
        return sb.Normal(x, 0.1)


@pytest.mark.parametrize("run_filter", [sb.extended_kalman_filter, sb.iterated_kalman_filter])
def test_a_linear_diffusion_has_its_exact_answer_at_any_gap(run_filter):
    times, y = np.cumsum([0.3, 0.01, 2, 15, 0.5]), np.array([0.4, 0.6, -0.2, 0.1, 0.9])
    phi = np.exp(-0.7)
    exact = sb.NoisyAR1(phi, 0.25 * (1 - phi**2) / 1.4, 0.1, 1, 1)
    ours, theirs = run_filter(Diffusing(), y, times=times), sb.kalman_filter(exact, y, times=times)
    assert ours.smooth().mean == pytest.approx(theirs.smooth().mean, abs=5e-3)
    assert ours.variance == pytest.approx(theirs.variance, rel=2e-2)


def test_forecasts_of_a_chaotic_count_are_good_or_flagged():
    y = sb.simulate(sb.Ricker(), 300).observations
    near, far = sb.iterated_kalman_filter(sb.Ricker(), y).predictions([2, 10])
    assert not near.observation.unreliable
    assert np.mean((near.observation.mean - y) ** 2) < y.var() / 2
    assert "by the particle filter" in far.observation.unreliable


@pytest.mark.parametrize("gap", [5, 10, 40])
def test_it_finds_a_chaotic_count_again_after_a_gap(gap):
    for seed in range(30, 40):
        series = sb.simulate(sb.Ricker(), 100, seed)
        y, whole = series.observations.copy(), series.observations
        y[20 : 20 + gap] = np.nan
        run, unbroken = (sb.iterated_kalman_filter(sb.Ricker(), one) for one in (y, whole))
        assert run.mean[-20:] == pytest.approx(unbroken.mean[-20:], abs=0.01)


def test_a_long_gap_late_in_the_series_is_checked_too():
    y = sb.simulate(sb.Ricker(), 500).observations
    assert not sb.iterated_kalman_filter(sb.Ricker(), y).unreliable
    y[420:460] = np.nan
    assert "by the particle filter" in sb.iterated_kalman_filter(sb.Ricker(), y).unreliable


class Folded(sb.NoisyAR1):
    def observation(self, x, step):
        return sb.Normal((x + 0.5) ** 2, self.noise_variance)


@pytest.mark.parametrize("name", ["extended", "unscented", "iterated"])
def test_a_smoother_that_takes_the_wrong_mode_is_flagged(name):
    model, wrong = Folded(phi=0.95, process_variance=0.1, noise_variance=0.1), 0
    for seed in range(12):
        y = sb.simulate(model, 50, seed).observations
        own, exact = getattr(sb, f"{name}_kalman_filter")(model, y), sb.grid_filter(model, y)
        own, exact = own.smooth(), exact.smooth()
        if (1 + distance(own, exact)) * exact.variance.mean() > 4 * own.variance.mean():
            wrong += 1
            assert own.unreliable
    assert wrong


def test_the_lag_is_checked():
    with pytest.raises(sb.InputError, match="lag must be a whole number from 1"):
        sb.iterated_kalman_filter(Rate(), [1], lag=0)
