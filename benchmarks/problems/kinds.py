"""Seeded problems whose answers are known exactly. The package does not draw their data."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Annotated

import numpy as np
import sympy
from pydantic import Field
from scipy import linalg, stats

import signalbench as sb
from problems import exact
from problems.exact import Exact

Persistence = Annotated[float, Field(gt=-1, lt=1)]
Probability = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0)]
SHAPES = ((1, 1), (2, 1), (3, 2), (6, 2), (12, 1), (40, 4), (150, 4))  # states and sensors
POINTS = 500


@dataclass(frozen=True)
class Problem:
    kind: str
    model: sb.Model
    y: np.ndarray
    solve: Callable[[sb.Model], Exact]  # for any values of the model's parameters
    gaussian: bool = False  # whether the exact beliefs are
    unknown: tuple[str, ...] = ()  # the parameters to fit
    given: dict[str, np.ndarray] = field(default_factory=dict)  # inputs and times
    line: tuple[float, list[float]] | None = None  # a lone sensor's offset and gains, if straight


def with_gaps(rng, y):
    y = np.array(y, float).reshape(len(y), -1)
    y[rng.random(y.shape) < rng.choice([0, 0.05, 0.3])] = np.nan
    if rng.random() < 0.3:
        first = rng.integers(len(y) - 10)
        y[first : first + 10] = np.nan
    return y


def scale_and_offset(rng):
    scale = 10 ** rng.uniform(-3, 3)
    return scale, scale * rng.choice([0, 10, -1000])


def uneven_times(rng, rows):
    gaps = rng.exponential(1, rows) + 0.05
    gaps[0] = gaps[1]
    return gaps, rng.choice([0, 1e4]) + gaps.cumsum()


def simulate_linear(rng, mean, covariance, moves, sensor, noise):
    x, y = mean + np.linalg.cholesky(covariance) @ rng.standard_normal(len(mean)), []
    for matrix, shift, process in moves:
        x = matrix @ x + shift + np.linalg.cholesky(process) @ rng.standard_normal(len(x))
        y.append(sensor @ x + np.linalg.cholesky(noise) @ rng.standard_normal(len(noise)))
    return with_gaps(rng, y)


def linear(rng, rows):
    states, sensors = SHAPES[rng.choice(len(SHAPES), p=[0.2, 0.2, 0.2, 0.15, 0.1, 0.1, 0.05])]
    scale, offset = scale_and_offset(rng)
    rows = min(rows, 60) if states > 12 else rows

    def covariance(size):
        root = rng.standard_normal((size, size + 2))
        product = scale**2 * 10 ** rng.uniform(-1, 1) * root @ root.T / size
        return (product + product.T) / 2

    matrix = rng.standard_normal((states, states))
    matrix *= rng.choice([0.5, 0.9, 1]) / np.abs(np.linalg.eigvals(matrix)).max()
    drive, inputs = offset * rng.standard_normal((states, 1)), rng.random((rows, 1))
    start, process = np.full(states, offset), covariance(states)
    wide = covariance(states) * rng.choice([1, 100])
    sensor, noise = rng.standard_normal((sensors, states)), covariance(sensors)
    system = start, wide, [(matrix, drive @ u, process) for u in inputs], sensor, noise
    model = sb.LinearGaussian(
        transition_matrix=matrix,
        input_matrix=drive,
        process_covariance=process,
        observation_matrix=sensor,
        noise_covariance=noise,
        initial_mean=start,
        initial_covariance=wide,
    )
    y = simulate_linear(rng, *system)
    return Problem(
        "linear", model, y, lambda _: exact.kalman(y, *system), True, (), {"inputs": inputs}
    )


class Relaxing(sb.Model):
    """Falls back towards a level that an input moves, over steps of any length."""

    rate: float
    level: float
    effect: float
    process_variance: sb.Variance
    noise_variance: sb.Variance
    start: float
    start_variance: sb.Variance

    input_count = 1

    def initial(self):
        return sb.Normal(self.start, self.start_variance)

    def transition(self, x, step):
        kept = sympy.exp(-self.rate * step.dt)
        target = self.level + self.effect * step.inputs[0]
        return sb.Normal(target + kept * (x - target), self.process_variance * (1 - kept**2))

    def observation(self, x, step):
        return sb.Normal(x, self.noise_variance)


def relaxing(rng, rows):
    scale, offset = scale_and_offset(rng)
    (gaps, times), inputs = uneven_times(rng, rows), rng.standard_normal((rows, 1))
    variances = scale**2 * 10 ** rng.uniform(-0.5, 0.5, 2)
    model = Relaxing(
        rng.uniform(0.1, 1), offset, scale * rng.normal(0, 2), *variances, offset, scale**2
    )

    def system(m):
        moves = [
            (
                np.array([[k]]),
                (1 - k) * (m.level + m.effect * u),
                [[m.process_variance * (1 - k**2)]],
            )
            for k, u in zip(np.exp(-m.rate * gaps), inputs, strict=True)
        ]
        start = np.array([m.start]), np.array([[m.start_variance]])
        return *start, moves, np.eye(1), np.array([[m.noise_variance]])

    y, unknown = (
        simulate_linear(rng, *system(model)),
        ("level", "effect", "process_variance", "noise_variance"),
    )
    given = {"inputs": inputs, "times": times}
    return Problem(
        "uneven times", model, y, lambda m: exact.kalman(y, *system(m)), True, unknown, given
    )


class Oscillator(sb.Model):
    """A damped spring, as a differential equation, that is kicked at every row."""

    stiffness: Rate
    damping: Rate
    process_variance: sb.Variance
    noise_variance: sb.Variance
    start: float

    def initial(self):
        return sb.Normal([self.start, 0], self.process_variance)

    def transition(self, x, step):
        def slope(z):
            return [z[1], -self.stiffness * z[0] - self.damping * z[1]]

        return sb.Normal(step.integrate(slope, x), self.process_variance)

    def observation(self, x, step):
        return sb.Normal(x[0], self.noise_variance)


def oscillator(rng, rows):
    scale, (gaps, times) = scale_and_offset(rng)[0], uneven_times(rng, rows)
    variances = scale**2 * 10 ** rng.uniform([-2, -1], [0, 0])
    model = Oscillator(rng.uniform(0.3, 6), rng.uniform(0.02, 0.4), *variances, 5 * scale)

    def system(m):
        flows = linalg.expm(np.multiply.outer(gaps, [[0, 1], [-m.stiffness, -m.damping]]))
        process = m.process_variance * np.eye(2)
        moves = [(flow, 0, process) for flow in flows]
        return np.array([m.start, 0]), process, moves, np.eye(1, 2), np.array([[m.noise_variance]])

    y, unknown = simulate_linear(rng, *system(model)), ("stiffness", "damping", "noise_variance")
    return Problem(
        "equation", model, y, lambda m: exact.kalman(y, *system(m)), True, unknown, {"times": times}
    )


class Regimes(sb.Model):
    """Three levels, a step apart, each of which is kept with one probability."""

    stay: Probability
    level: float
    spacing: float
    noise_variance: sb.Variance

    def initial(self):
        return sb.Categorical([0.6, 0.3, 0.1])

    def transition(self, x, step):
        leave = (1 - self.stay) / 2
        rows = [[self.stay if i == j else leave for j in range(3)] for i in range(3)]
        return sb.Categorical(sb.choose(x, rows))

    def observation(self, x, step):
        return sb.Normal(self.level + self.spacing * x, self.noise_variance)


def regimes(rng, rows):
    (scale, offset), values = scale_and_offset(rng), np.arange(3.0)
    model = Regimes(rng.uniform(0.7, 0.97), offset, scale * rng.uniform(1.5, 4), scale**2)
    start = np.array([0.6, 0.3, 0.1])

    def matrix(m):
        return np.where(np.eye(3), m.stay, (1 - m.stay) / 2)

    def solve(m):
        densities = stats.norm.pdf(y, m.level + m.spacing * values, np.sqrt(m.noise_variance))
        return exact.chain(values, start, [matrix(m)] * rows, np.where(np.isnan(y), 1, densities))

    path = [rng.choice(3, p=start)]
    for _ in range(rows):
        path.append(rng.choice(3, p=matrix(model)[path[-1]]))
    y = with_gaps(rng, offset + model.spacing * np.array(path[1:]) + rng.normal(0, scale, rows))
    unknown = "stay", "spacing", "noise_variance"
    return Problem("chain", model, y, solve, False, unknown, line=(offset, [model.spacing]))


class Hidden(sb.Model):
    """A stationary autoregression of variance 1, which each subclass senses in its own way."""

    phi: Persistence
    level: float
    gain: float
    noise_variance: sb.Variance

    def initial(self):
        return sb.Normal(0, 1)

    def transition(self, x, step):
        return sb.Normal(self.phi * x, 1 - self.phi**2)


class Counts(Hidden):
    def observation(self, x, step):
        return sb.Poisson(sympy.exp(self.level + self.gain * x))

    def sensor(self, x):
        return stats.poisson(np.exp(self.level + self.gain * x))


class HeavyTails(Hidden):
    def observation(self, x, step):
        return sb.StudentT(self.level + self.gain * x, sympy.sqrt(self.noise_variance), 3)

    def sensor(self, x):
        return stats.t(3, self.level + self.gain * x, np.sqrt(self.noise_variance))


class TwoModes(Hidden):
    def observation(self, x, step):
        return sb.Normal(self.level + self.gain * (x + 0.5) ** 2, self.noise_variance)

    def sensor(self, x):
        return stats.norm(self.level + self.gain * (x + 0.5) ** 2, np.sqrt(self.noise_variance))


class Clipped(Hidden):
    """A sensor that sticks at either end of its range."""

    low: float
    high: float

    def observation(self, x, step):
        whole = sb.Normal(self.level + self.gain * x, self.noise_variance)
        return sb.Censored(whole, self.low, self.high)

    def sensor(self, x):
        whole = stats.norm(self.level + self.gain * x, np.sqrt(self.noise_variance))

        def pdf(y):
            return np.select(
                [y <= self.low, y >= self.high], [whole.cdf(y), whole.sf(y)], whole.pdf(y)
            )

        return SimpleNamespace(
            pdf=pdf, rvs=lambda **own: whole.rvs(**own).clip(self.low, self.high)
        )


def one_state(cls, kind):
    def make(rng, rows):
        (scale, offset), values = scale_and_offset(rng), np.linspace(-6.5, 6.5, POINTS)
        sensing = offset, scale, scale**2 * 10 ** rng.uniform(-1, 0.3)
        if cls is Counts:
            sensing = rng.uniform(-1, 4), rng.uniform(0.3, 1), 1
        if cls is Clipped:
            limits = offset + scale * rng.uniform([-2, 0.5], [0, 3])
            sensing = offset, scale, scale**2 * 10 ** rng.uniform(-2, 0.3), *limits
        model = cls(rng.uniform(0.3, 0.97), *sensing)

        def solve(m):
            sensor, seen = m.sensor(values), np.nan_to_num(y)
            densities = sensor.pmf(seen) if cls is Counts else sensor.pdf(seen)
            matrices = [exact.gaussian_rows(values, m.phi * values, 1 - m.phi**2)] * rows
            start = exact.gaussian_rows(values, 0, 1)
            return exact.chain(values, start, matrices, np.where(np.isnan(y), 1, densities))

        path = [rng.standard_normal()]
        for _ in range(rows):
            path.append(rng.normal(model.phi * path[-1], np.sqrt(1 - model.phi**2)))
        y = with_gaps(rng, model.sensor(np.array(path[1:])).rvs(random_state=rng))
        line = (offset, [scale]) if cls is HeavyTails else None
        return Problem(kind, model, y, solve, False, ("phi", "level"), line=line)

    return make


class Bursts(sb.Model):
    """An autoregression beside a regime, which raises its noise and shifts its sensor."""

    stay: Probability
    phi: Persistence
    calm: float  # the share of the noise's variance that regime 0 has
    level: float
    gain: float
    shift: float
    noise_variance: sb.Variance

    def initial(self):
        return [sb.Bernoulli(0.5), sb.Normal(0, 1)]

    def transition(self, x, step):
        variance = sb.choose(x[0], [self.calm, 1]) * (1 - self.phi**2)
        regime = sb.Bernoulli(sb.choose(x[0], [1 - self.stay, self.stay]))
        return [regime, sb.Normal(self.phi * x[1], variance)]

    def observation(self, x, step):
        return sb.Normal(self.level + self.gain * (x[1] + self.shift * x[0]), self.noise_variance)


def bursts(rng, rows):
    (scale, offset), grid = scale_and_offset(rng), np.linspace(-6, 6, POINTS // 2)
    stay, phi, calm, shift = rng.uniform([0.8, 0.3, 0.2, 0], [0.98, 0.95, 1, 3])
    noise = scale**2 * 10 ** rng.uniform(-1, 0.3)
    variances = np.array([calm, 1]) * (1 - phi**2)
    regime, x, means = int(rng.random() < 0.5), rng.standard_normal(), []
    for _ in range(rows):
        x = rng.normal(phi * x, np.sqrt(variances[regime]))
        regime = regime if rng.random() < stay else 1 - regime
        means.append(offset + scale * (x + shift * regime))
    y = with_gaps(rng, rng.normal(means, np.sqrt(noise)))

    def solve(_):
        values = np.array([(k, point) for k in (0, 1) for point in grid])
        low, high = (exact.gaussian_rows(grid, phi * grid, variance) for variance in variances)
        matrix = np.block([[stay * low, (1 - stay) * low], [(1 - stay) * high, stay * high]])
        densities = stats.norm.pdf(y, offset + scale * (values @ [shift, 1]), np.sqrt(noise))
        start = np.tile(exact.gaussian_rows(grid, 0, 1) / 2, 2)
        return exact.chain(values, start, [matrix] * rows, np.where(np.isnan(y), 1, densities))

    model = Bursts(stay, phi, calm, offset, scale, shift, noise)
    return Problem("switching", model, y, solve, line=(offset, [scale * shift, scale]))


KINDS = (
    *(linear, linear, bursts, relaxing, oscillator, regimes),
    one_state(Counts, "counts"),
    one_state(HeavyTails, "heavy tails"),
    one_state(TwoModes, "two modes"),
    one_state(Clipped, "clipped"),
)


def problem(seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    return KINDS[seed % len(KINDS)](rng, int(rng.choice([30, 100, 300])))
