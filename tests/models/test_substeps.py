"""Draws, loops and differential equations within one row, against exact answers."""

import itertools
import signal
import time

import numpy as np
import pytest
import sympy
from scipy import linalg, stats
from scipy.integrate import solve_ivp

import signalbench as sb
from signalbench.backends import batch
from signalbench.filters.particles.header import header
from signalbench.models.formulas import jacobian
from signalbench.models.problem import prepare
from signalbench.models.tracing import trace

PEOPLE, SUBSTEPS, BETA, MU = 12, 3, 1.9, 0.5
ILL = [2, 3, np.nan, 7, 4, 0]


class Outbreak(sb.Model):
    """With a Python loop."""

    beta: float = BETA

    def initial(self):
        return sb.Exactly([PEOPLE - 1, 1])

    def transition(self, x, step):
        susceptible, ill = x
        for _ in range(SUBSTEPS):
            risk = 1 - sympy.exp(-self.beta * ill / PEOPLE / SUBSTEPS)
            caught = step.draw(sb.Binomial(susceptible, risk))
            healed = step.draw(sb.Binomial(ill, 1 - sympy.exp(-MU / SUBSTEPS)))
            susceptible, ill = susceptible - caught, ill + caught - healed
        return sb.Exactly([susceptible, ill])

    def observation(self, x, step):
        return sb.NegativeBinomial(mean=x[1], dispersion=10)


def exact_outbreak():
    """The forward recursion over all counts: the log-likelihood, and the mean number ill."""
    size = PEOPLE + 1
    moves = np.zeros((size,) * 4)
    for s, i in itertools.product(range(size), repeat=2):
        if s + i <= PEOPLE:
            caught = stats.binom.pmf(range(s + 1), s, -np.expm1(-BETA * i / PEOPLE / SUBSTEPS))
            healed = stats.binom.pmf(range(i + 1), i, -np.expm1(-MU / SUBSTEPS))
            for (c, p), (h, q) in itertools.product(enumerate(caught), enumerate(healed)):
                moves[s, i, s - c, i + c - h] += p * q
    day = np.linalg.matrix_power(moves.reshape(size**2, -1), SUBSTEPS)
    ill, belief, means = np.arange(size**2) % size, np.eye(size**2)[(PEOPLE - 1) * size + 1], []
    for count in ILL:
        belief = belief @ day
        if not np.isnan(count):
            belief *= stats.nbinom.pmf(count, 10, 10 / (10 + ill))
        means.append(belief @ ill / belief.sum())
    return np.log(belief.sum()), means


@pytest.mark.parametrize(
    "model",
    [
        Outbreak(),
        sb.SIR(BETA, MU, 1, 11 / 12, population=PEOPLE, substeps=SUBSTEPS, reports="infected"),
    ],
    ids=["for", "repeat"],
)
def test_a_small_epidemic_has_its_exact_likelihood(model):
    log_likelihood, means = exact_outbreak()
    run = sb.particle_filter(model, ILL, 100_000)
    # About five standard errors, at an effective sample size of 20,000.
    assert run.log_likelihood == pytest.approx(log_likelihood, abs=0.05)
    np.testing.assert_allclose(run.mean[:, 1], means, atol=0.07)


def test_an_accumulator_starts_afresh_in_each_row():
    susceptible, infected, recoveries = sb.simulate(sb.SIR(initial_infected=50), 42).states.T
    assert recoveries.sum() > 1000
    np.testing.assert_array_equal(-np.diff(susceptible + infected), recoveries[1:])


@pytest.mark.parametrize("cls", [sb.SIR, sb.LorenzFlow, sb.Lorenz96])
def test_a_hundred_substeps_are_no_more_code_than_one(cls):
    def statements(substeps):
        symbolic = trace(cls(substeps=substeps, **({"sites": 5} if cls is sb.Lorenz96 else {})))
        code = header(symbolic)
        if symbolic.transition.has_moments:
            code += batch.Kernel(
                symbolic, jacobian(symbolic.transition.mean, symbolic.state)
            ).header
        return code.count(";")

    assert statements(100) <= 1.05 * statements(1)


def test_a_flow_and_its_tangent_are_those_of_an_adaptive_solver():
    def flow(x):
        def rates(_, x):
            return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

        return solve_ivp(rates, (0, 0.05), x, "DOP853", rtol=1e-12, atol=1e-12).y[:, -1]

    problem, x = prepare(sb.Lorenz96(substeps=20), np.zeros((1, 40))), 5 * np.sin(np.arange(40.0))
    transition, row = batch.functions(problem.symbolic).transition, batch.row(problem, 0)
    np.testing.assert_allclose(transition.mean(x[None], row)[0], flow(x), atol=1e-7)
    slopes = [(flow(x + nudge) - flow(x - nudge)) / 2e-4 for nudge in 1e-4 * np.eye(40)]
    np.testing.assert_allclose(transition.jacobian(x[None], row)[0].T, slopes, atol=1e-6)


@pytest.mark.parametrize(("before", "after"), [(0, 2), (3, 0), (1, 1)])
def test_a_flow_among_further_states_has_the_tangent_of_its_own_mean(before, after):
    """Its slopes are a block of a larger matrix, with zeros between its rows."""

    class Among(sb.Lorenz96):
        def initial(self):
            return sb.Normal(np.zeros(before + self.sites + after), 1)

        def transition(self, x, step):
            ring = super().transition(x[before : before + self.sites], step).mean
            return sb.Normal([*x[:before] / 2, *ring, *x[before + self.sites :] / 3], 1)

    x = 5 * np.sin(np.arange(before + 12.0 + after))
    problem = prepare(Among(sites=12), np.zeros((1, len(x))))
    transition, row = batch.functions(problem.symbolic).transition, batch.row(problem, 0)
    above, below = (transition.mean(x + nudge * np.eye(len(x)), row) for nudge in (1e-4, -1e-4))
    slopes = (above - below) / 2e-4
    np.testing.assert_allclose(transition.jacobian(x[None], row)[0].T, slopes, atol=1e-6)


def test_a_stochastic_equation_has_the_moments_of_its_exact_solution():
    drift, spread = np.array([[0, 1], [-1, -0.8]]), np.array([[0.3, 0, 0.1], [0.5, 1, 0]])

    class Spring(sb.Model):
        def initial(self):
            return sb.Exactly([0, 0])

        def transition(self, x, step):
            moved = step.integrate(lambda x: drift @ x, x, substeps=300, diffusion=lambda x: spread)
            return sb.Exactly(moved)

        def observation(self, x, step):
            return sb.Normal(x[0], 1)

    steps, gap = 5000, 0.7
    x = sb.simulate(Spring(), steps, times=gap * np.arange(steps)).states
    decay = linalg.expm(drift * gap)
    settled = linalg.solve_continuous_lyapunov(drift, -spread @ spread.T)
    factor = np.linalg.cholesky(settled - decay @ settled @ decay.T)
    white = np.linalg.solve(factor, (x[1:] - x[:-1] @ decay.T).T)
    np.testing.assert_allclose(np.cov(white), np.eye(2), atol=4 * np.sqrt(2 / steps))


@pytest.mark.parametrize("substeps", [0, 5], ids=["alone", "beside a diffusion"])
def test_a_drawn_regime_keeps_its_values(substeps):
    class Switching(sb.Model):
        def initial(self):
            return sb.Exactly([0, 0])

        def transition(self, x, step):
            regime, level = step.draw(sb.Categorical([0.2, 0.3, 0.5])), x[1]
            if substeps:
                level = step.integrate(lambda z: regime - z, level, 1, substeps, lambda z: 1)
            return sb.Exactly([regime, level])

        def observation(self, x, step):
            return sb.Normal(x[1], 1)

    regime, level = trace(Switching()).state_support
    assert (regime.numeric(), regime.discrete) == ((0, 2), True)
    assert (level.numeric(), level.discrete) == ((-np.inf, np.inf), False)


def flowing(rates, start, **options):
    class Flow(sb.Model):
        def initial(self):
            return sb.Exactly(start)

        def transition(self, x, step):
            return sb.Exactly(step.integrate(rates, x, **options))

        def observation(self, x, step):
            return sb.Normal(x, 0.3)

    return Flow()


def turning(x):
    cos, sin = (np.cos, np.sin) if x.dtype == float else (sympy.cos, sympy.sin)
    return [cos(x[2]), sin(x[2]), 1.7]


@pytest.mark.parametrize(
    ("rates", "start"),
    [
        (lambda x: [-40 * x[0], 40 * x[0] - 0.1 * x[1]], [5, 0]),
        (lambda x: [x[0] * (2 - 1e-4 * x[1]), x[1] * (6e5 * x[0] - 2.5)], [2e-6, 1e4]),
        (lambda x: [x[1], 3 - 9 * x[0] - 0.01 * x[1], x[0]], [1, 0, 0]),
        (lambda x: [*(np.roll(x, 1) - 2 * x + 1)], [*range(11)]),
        (turning, [6e6, 0, 0]),
        (lambda x: [1 - x[0] ** 2, *(x[:-1] - x[1:])], [0] * 7),
    ],
    ids=[
        "stiff",
        "in far-apart units",
        "linear and driven",
        "linear and large",
        "with an offset and no time scale",
        "a chain from zero",
    ],
)
def test_a_long_gap_is_as_accurate_as_a_short_one(rates, start):
    times = np.array([0.01, 0.3, 0.3, 2, 30])
    states = sb.simulate(flowing(rates, start), 5, times=times, start_time=0).states
    exact = solve_ivp(
        lambda _, x: rates(x), (0, 30), start, "DOP853", dense_output=True, rtol=1e-13, atol=1e-22
    ).sol(times)
    np.testing.assert_allclose((states - exact.T) / np.ptp(exact, axis=1), 0, atol=2e-4)


def test_at_rest_the_flow_still_has_its_tangent():
    problem = prepare(flowing(lambda x: -3 * sympy.sin(x), 0), [0.0], times=[2], start_time=0)
    transition, row = batch.functions(problem.symbolic).transition, batch.row(problem, 0)
    assert transition.jacobian(np.zeros((1, 1)), row).item() == pytest.approx(np.exp(-6), rel=5e-3)
    assert trace(flowing(lambda x: 1 - 3 * x, 0), timed=True).linear_gaussian


def test_each_particle_takes_its_own_substeps():
    problem = prepare(flowing(lambda x: -(x**3), 0), [0.0], times=[9], start_time=0)
    x = np.array([0, 0.01, np.nan, 1, 5, 20, -3, 0.3, 2])[:, None]
    moved = batch.functions(problem.symbolic).transition.mean(x, batch.row(problem, 0))
    np.testing.assert_allclose(moved, x / np.sqrt(1 + 18 * x**2), rtol=1e-5)


@pytest.mark.parametrize("gap", [0.1, 4])
def test_a_diffusion_has_its_exact_moments_over_any_gap(gap):
    """dx = 2 (1 - x) dt + 0.3 sqrt(x) dW from 3, by drawing and by the moment equations."""
    model = flowing(lambda x: 2 * (1 - x), 3, diffusion=lambda x: 0.3 * sympy.sqrt(x))
    problem, count = prepare(model, [0.0], times=[gap], start_time=0), 40_000
    transition, row = batch.functions(problem.symbolic).transition, batch.row(problem, 0)
    decay, start = np.exp(-2 * gap), np.full((count, 1), 3.0)
    mean, variance = 1 + 2 * decay, 0.045 * (1 - decay) * (3 * decay + (1 - decay) / 2)
    drawn = transition.draw(start, row, np.random.default_rng(0))
    assert drawn.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance / count))
    assert drawn.var() == pytest.approx(variance, rel=4 * np.sqrt(2 / count))
    assert transition.mean(start[:1], row).item() == pytest.approx(mean, rel=1e-3)
    assert transition.variance(start[:1], row).item() == pytest.approx(variance, rel=5e-3)


def test_the_extended_filter_is_exact_for_linear_draws_and_diffusions():
    drift, spread = np.array([[0, 1], [-1, -0.8]]), np.array([[0.3, 0, 0.1], [0.5, 1, 0]])

    class Kicked(sb.LinearGaussian):
        def transition(self, x, step):
            kick = step.draw(sb.Normal(0, 0.4))
            x = step.integrate(
                lambda z: drift @ z, np.add(x, [0, kick]), 3, diffusion=lambda z: spread
            )
            x = step.repeat(lambda z: z + step.draw(sb.Normal(0, 0.1)), x, 2)
            return sb.Normal(np.add(x, [kick, 0]), 0.05)

    decay = linalg.expm(3 * drift)
    settled = linalg.solve_continuous_lyapunov(drift, -spread @ spread.T)
    kicked = decay[:, 1] + [1, 0]
    noise = settled - decay @ settled @ decay.T + 0.4 * np.outer(kicked, kicked)
    exact = sb.LinearGaussian(decay, process_covariance=noise + 0.2 + 0.05 * np.eye(2))
    y = sb.simulate(exact, 30).observations
    run, truth = sb.extended_kalman_filter(Kicked(np.eye(2)), y), sb.kalman_filter(exact, y)
    np.testing.assert_allclose(run.mean, truth.mean, atol=0.01)
    np.testing.assert_allclose(run.variance, truth.variance, rtol=5e-3)


class Dose(sb.Model):
    absorption: sb.Variance = 4.0
    elimination: sb.Variance = 0.2

    def initial(self):
        return sb.Exactly([10, 0])

    def transition(self, x, step):
        def rates(x):
            return [-self.absorption * x[0], self.absorption * x[0] - self.elimination * x[1]]

        return sb.Exactly(step.integrate(rates, x))

    def observation(self, x, step):
        return sb.Normal(x[1], 1e-6)


def test_rates_are_fitted_across_gaps_far_longer_than_their_time_scales():
    times = np.array([0.2, 0.5, 1, 2, 5, 11, 30])
    y = 10 * 4 / 3.8 * (np.exp(-0.2 * times) - np.exp(-4 * times))
    fit = sb.fit(Dose(1, 1), y, ["absorption", "elimination"], times=times, start_time=0)
    assert (fit.model.absorption, fit.model.elimination) == pytest.approx((4, 0.2), rel=1e-3)


def test_ctrl_c_stops_a_simulation_of_slow_rows():
    """A whole block of normal numbers would last for half a minute."""
    model = sb.LorenzFlow(substeps=300_000)
    sb.simulate(model, 2)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        began = time.thread_time()
        with pytest.raises(KeyboardInterrupt):
            sb.simulate(model, 100_000)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert time.thread_time() - began < 1


def test_linear_rates_may_be_as_stiff_as_they_like():
    (states,) = sb.simulate(Dose(1e7, 0.2), 1, times=[30], start_time=0).states
    assert states == pytest.approx([0, 10 * np.exp(-6)], rel=1e-5)


def test_rates_that_draw_need_equal_substeps():
    class Kicked(sb.NoisyAR1):
        def transition(self, x, step):
            return sb.Exactly(step.integrate(lambda x: step.draw(sb.Normal(x, 1)), x))

    with pytest.raises(sb.InputError, match="need substeps="):
        Kicked()
