"""Every distribution's draws and density against SciPy's, at ordinary and extreme parameters."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

import signalbench as sb
from signalbench.backends import batch
from signalbench.filters.particles.kernel import Filter
from signalbench.models.problem import prepare

DRAWS = 100_000
CHANCE = 1e-6  # of a false alarm in one test
TAILS = np.array([2e-4, 1e-3, 5e-3])
LEVELS = np.concatenate([TAILS, np.linspace(0.02, 0.98, 25), 1 - TAILS[::-1]])


class Blend:
    """SciPy's distributions, mixed."""

    def __init__(self, weights, parts):
        self.pairs = list(zip(weights, parts, strict=True))

    def cdf(self, x):
        return sum(weight * part.cdf(x) for weight, part in self.pairs)

    def ppf(self, levels):
        return np.concatenate([part.ppf(levels[3:-3]) for _, part in self.pairs])

    def density(self, x):
        return sum(weight * np.exp(log_density(part, x)) for weight, part in self.pairs)


def log_density(exact, x):
    if isinstance(exact, Blend):
        return np.log(exact.density(x))
    return exact.logpmf(x) if hasattr(exact, "pmf") else exact.logpdf(x)


def negative_binomial(mean, k):
    return stats.poisson(mean) if k > 1e12 else stats.nbinom(k, k / (k + mean))


def wrapped_normal(mean, variance):
    turns = [stats.norm(mean + 2 * np.pi * k, variance**0.5) for k in range(-9, 10)]

    class Wrapped(stats.rv_continuous):
        def _pdf(self, x):
            return sum(turn.pdf(x) for turn in turns)

        def _cdf(self, x):
            return sum(turn.cdf(x) - turn.cdf(-np.pi) for turn in turns)

        def _ppf(self, levels):
            return np.interp(levels, self._cdf(grid := np.linspace(-np.pi, np.pi, 9999)), grid)

    return Wrapped(a=-np.pi, b=np.pi)


# Ours, SciPy's from the same arguments, and the arguments to try.
FAMILIES = {
    "normal": (sb.Normal, lambda m, v: stats.norm(m, v**0.5), [(1.5, 4), (-1e6, 1e-8)]),
    "student": (
        sb.StudentT,
        lambda m, s, nu: stats.t(nu, m, s),
        [(1, 2, 4.5), (0, 1, 0.2), (0, 1, 3e4), (0, 1, 1e18)],
    ),
    "log_normal": (
        sb.LogNormal,
        lambda m, v: stats.lognorm(v**0.5, 0, np.exp(m)),
        [(0.3, 0.25), (-50, 900)],
    ),
    "gamma": (
        sb.Gamma,
        lambda a, s: stats.gamma(a, 0, s),
        [(2.5, 3), (1, 1), (0.999, 1e-9), (1e-3, 1), (1e7, 2)],
    ),
    "inverse_gamma": (
        sb.InverseGamma,
        lambda a, s: stats.invgamma(a, 0, s),
        [(3, 10), (0.05, 1e-6)],
    ),
    "beta": (sb.Beta, stats.beta, [(2, 5), (0.01, 0.02), (0.5, 1e6), (1e6, 3e6)]),
    "uniform": (sb.Uniform, lambda a, b: stats.uniform(a, b - a), [(-1, 3), (1e9, 1e9 + 1)]),
    "half_normal": (sb.HalfNormal, lambda s: stats.halfnorm(0, s), [(0.3,)]),
    "half_cauchy": (sb.HalfCauchy, lambda s: stats.halfcauchy(0, s), [(3,)]),
    "wrapped_normal": (sb.WrappedNormal, wrapped_normal, [(3, 0.1), (-9, 1.99), (1, 6)]),
    "poisson": (sb.Poisson, stats.poisson, [(1e-3,), (3.2,), (23.9,), (24,), (1e8,)]),
    "binomial": (
        sb.Binomial,
        lambda n, p: stats.binom(int(n), p),
        [(1, 0.5), (12, 0.9), (47, 0.5), (48, 0.5), (1e12, 3e-12), (1e6, 1 - 1e-6), (1e8, 0.7)],
    ),
    "negative_binomial": (
        sb.NegativeBinomial,
        negative_binomial,
        [(10, 5), (1e-2, 2), (1e6, 0.01), (300, 2e4), (7, 1e16)],
    ),
    "bernoulli": (sb.Bernoulli, stats.bernoulli, [(0.3,), (1 - 1e-3,)]),
    "categorical": (
        lambda *p: sb.Categorical(p),
        lambda *p: stats.rv_discrete(values=(range(len(p)), p)),
        [(0.2, 0, 0.001, 0.799, 0)],
    ),
    "outliers": (
        lambda w: sb.Mixture([1 - w, w], [sb.Normal(0, 1), sb.StudentT(5, 9, 2)]),
        lambda w: Blend([1 - w, w], [stats.norm(), stats.t(2, 5, 9)]),
        [(0.05,)],
    ),
    "extra_zeros": (
        lambda w: sb.Mixture([w, 1 - w], [sb.Exactly(0), sb.Poisson(4)]),
        lambda w: Blend([w, 1 - w], [stats.bernoulli(0), stats.poisson(4)]),
        [(0.3,)],
    ),
    "scaled": (
        lambda s: sb.Scaled(sb.Beta(2, 3), -1, s),
        lambda s: stats.beta(2, 3, -1, s),
        [(2,)],
    ),
    "on_square": (lambda a: sb.OnSquare(sb.Gamma(a, 2)), lambda a: stats.chi(2 * a), [(1.5,)]),
}
CASES = [(name, given) for name, (_, _, tried) in FAMILIES.items() for given in tried]
each_case = pytest.mark.parametrize(
    "case", range(len(CASES)), ids=[f"{name}{given}" for name, given in CASES]
)


class Everything(sb.Model):
    """Observes each of the cases. Their arguments reach the C as parameters."""

    arguments: sb.Vector = tuple(value for _, given in CASES for value in given)
    inside: bool = False  # whether by `step.draw`, which has no normals drawn beforehand

    def initial(self):
        return sb.Exactly(0)

    def transition(self, x, step):
        return sb.Exactly(x)

    def observation(self, x, step):
        left = iter(self.arguments)
        each = [FAMILIES[name][0](*(next(left) for _ in given)) for name, given in CASES]
        return sb.Exactly(step.draw(each)) if self.inside else each


def observation_of(model):
    problem = prepare(model, np.full((1, len(CASES)), np.nan))
    return batch.functions(problem.symbolic).observation, batch.row(problem, 0)


@cache
def drawn(by):
    if by == "simulator":
        return sb.simulate(Everything(), DRAWS).observations
    observation, row = observation_of(Everything(inside=True))
    return observation.draw(np.zeros((DRAWS, 1)), row, np.random.default_rng(0))


@cache
def reference(case):
    """SciPy's distribution, and its quantiles where a double can tell them from a bound."""
    name, given = CASES[case]
    exact = FAMILIES[name][1](*given)
    edges = np.unique(exact.ppf(LEVELS))
    if name == "beta":
        edges = edges[edges < 1 - 1e-9]
    return exact, edges[edges > 1e-290] if name in ("gamma", "beta") else edges


@each_case
@pytest.mark.parametrize("by", ["simulator", "vectors"])
def test_draws_fit_scipys_distribution(case, by):
    sample, (exact, edges) = drawn(by)[:, case], reference(case)
    assert np.isfinite(sample).all()
    counts = np.bincount(edges.searchsorted(sample), minlength=len(edges) + 1)
    expected = DRAWS * np.diff(exact.cdf(edges), prepend=0, append=1)
    possible = expected > 1e-6
    assert possible.sum() > 1 and not counts[~possible].any()
    assert stats.chisquare(counts[possible], expected[possible]).pvalue > CHANCE


@pytest.mark.parametrize("by", ["simulator", "vectors"])
def test_draws_are_independent_across_components_and_rows(by):
    ranks = stats.rankdata(drawn(by)[:10_001], axis=0)
    ranks = ranks[:, (ranks != np.median(ranks, axis=0)).mean(axis=0) > 0.1]
    correlations = np.corrcoef(ranks[1:], ranks[:-1], rowvar=False)
    assert np.abs(correlations - np.eye(len(correlations))).max() < 6 / np.sqrt(10_000)


@each_case
def test_the_density_is_scipys(case):
    (exact, edges), (observation, row) = reference(case), observation_of(Everything())
    points = edges if CASES[case][0] == "wrapped_normal" else np.append(edges, [-1.5, -2])
    values = np.full((len(points), len(CASES)), np.nan)
    values[:, case] = points
    with np.errstate(divide="ignore"):
        expected = log_density(exact, points)
    if CASES[case] == ("binomial", (1e12, 3e-12)):  # SciPy's logpmf loses its digits here
        expected[:-2] = np.log(exact.pmf(edges))
    found = observation.log_density(values, np.zeros((len(points), 1)), row)
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-6)


class Counts(sb.Model):
    """The first two states are a number of trials and a probability. The others are drawn."""

    def initial(self):
        return sb.Exactly([0] * 5)

    def transition(self, x, step):
        trials, probability = x[0], x[1]
        mean = trials * probability
        each = [sb.Binomial(trials, probability), sb.Poisson(mean), sb.Gamma(mean, 1)]
        return sb.Exactly([trials, probability, *step.draw(each)])

    def observation(self, x, step):
        return sb.Normal(x[0], 1)


@pytest.fixture(params=["vectors", "blocks"])
def draw_counts(request):
    """The particle filter draws a block of vectors at a time."""
    problem = prepare(Counts(), [np.nan])

    def draw(arguments):
        x = np.pad(np.array(arguments, float), [(0, 0), (0, 3)])
        if request.param == "vectors":
            transition = batch.functions(problem.symbolic).transition
            return transition.draw(x, batch.row(problem, 0), np.random.default_rng(1)).T[2:]
        kernel = Filter(problem, len(x))
        kernel.start(problem.parameters, 1)
        kernel.cloud()[:] = x.T
        kernel.advance(1)
        return kernel.cloud()[2:]

    return draw


@pytest.mark.parametrize("most", [1, 2, 4, 9])
def test_neighbouring_lanes_may_need_different_algorithms(draw_counts, most):
    random = np.random.default_rng(0)
    n, p = np.ceil(10 ** random.uniform(0, most, DRAWS)), random.uniform(0.02, 1, DRAWS)
    binomial, poisson, gamma = draw_counts(np.column_stack([n, p]))
    levels = [
        exact.cdf(counts) - random.random(DRAWS) * exact.pmf(counts)
        for exact, counts in ((stats.binom(n, p), binomial), (stats.poisson(n * p), poisson))
    ]
    for uniform in (*levels, stats.gamma(n * p).cdf(gamma)):
        assert stats.kstest(uniform, "uniform").pvalue > CHANCE


@pytest.mark.parametrize("trials", [20, 5000])
def test_no_draw_tells_of_its_neighbours(draw_counts, trials):
    """Vectors of one block share their random bits, so the sizes of the deviations count too."""
    binomial, poisson, _ = draw_counts([[trials, 0.3]] * DRAWS)
    for deviations in (binomial - 0.3 * trials, poisson - 0.3 * trials):
        groups = deviations.reshape(-1, 32)
        for power in (1, 2):
            correlations = np.corrcoef(groups**power, rowvar=False) - np.eye(32)
            assert np.abs(correlations).max() < 6 / np.sqrt(len(groups))


def test_limiting_and_impossible_arguments_end_at_once(draw_counts):
    nan, inf = np.nan, np.inf
    certain = [[0, 0.5], [9, 0], [1e15, 1]]
    impossible = [[-1, 0.5], [2.5, 0.5], [9, 1.1], [9, -0.1], [nan, 0.5], [9, nan], [inf, 0.5]]
    binomial, poisson, _ = draw_counts(certain + impossible)
    np.testing.assert_array_equal(binomial, [0, 0, 1e15] + [nan] * len(impossible))
    np.testing.assert_array_equal(poisson[[0, 1, 3, 7]], [0, 0, nan, nan])
    assert not np.isfinite(poisson[-1])
