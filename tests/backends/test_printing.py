"""A formula has one meaning, in the simulator and in each kind of C, and that is Python's."""

import math
import operator
import random
from functools import cache

import numpy as np
import pytest
import sympy
from scipy.optimize import brentq
from scipy.special import polygamma

import signalbench as sb
from signalbench.backends import batch
from signalbench.filters.particles.header import header
from signalbench.models.problem import prepare
from signalbench.models.tracing import trace

ROWS, START, STRIDE, GAIN = 9, -2.3171, 0.4619, 0.7283
PATH = START + STRIDE * np.arange(1, ROWS + 1)
SAME_NAME = ("sin", "cos", "tan", "atan", "sinh", "tanh", "asinh", "erf", "erfc", "exp", "floor")

# Each operation on symbols, and on floats.
UNARY = [
    *((getattr(sympy, name), getattr(math, name)) for name in SAME_NAME),
    *((f, f) for f in (abs, operator.neg, lambda a: a**2, lambda a: a**-3, lambda a: 2**a)),
    *((f, f) for f in (lambda a: a / 3, lambda a: 1 - a, lambda a: a % 1.5, lambda a: a // 0.7)),
    (sympy.ceiling, math.ceil),
    (sympy.sign, np.sign),
    (sympy.frac, lambda a: a % 1),
    (sympy.cbrt, math.cbrt),
    (sympy.sec, lambda a: 1 / math.cos(a)),
    (sympy.Heaviside, lambda a: np.heaviside(a, 0.5)),
    (lambda a: a ** sympy.Rational(2, 3), lambda a: math.cbrt(a) ** 2),
    (lambda a: sympy.sqrt(abs(a)), lambda a: math.sqrt(abs(a))),
    (lambda a: sympy.log(1 + a**2), lambda a: math.log(1 + a**2)),
    (lambda a: sympy.loggamma(2 + a**2), lambda a: math.lgamma(2 + a**2)),
    (lambda a: sympy.polygamma(1, 0.1 + abs(a)), lambda a: float(polygamma(1, 0.1 + abs(a)))),
]
BINARY = [
    *((f, f) for f in (operator.add, operator.sub, operator.mul, operator.truediv) * 3),
    *((f, f) for f in (operator.mod, operator.mod, lambda a, b: (1 + abs(a)) ** b)),
    (sympy.atan2, math.atan2),
    (sympy.Max, max),
    (sympy.Min, min),
    (lambda a, b: sympy.Piecewise((a, b > 0.3), (-b, True)), lambda a, b: a if b > 0.3 else -b),
    (
        lambda a, b: sympy.Piecewise((b, (a < -0.2) | ~(a + 0.1 < b)), (2, True)),
        lambda a, b: b if a < -0.2 or not a + 0.1 < b else 2,
    ),
]


def random_formula(choose, depth):
    """A function of (0 for symbols or 1 for floats, the state, a parameter, the row)."""
    if not depth:
        leaf = choose([0, 0, 0, 1, 2])
        return lambda kind, *leaves: leaves[leaf]
    arity = choose([1, 2, 2])
    operation = choose(UNARY if arity == 1 else BINARY)
    below = [random_formula(choose, choose([depth - 1, depth // 2])) for _ in range(arity)]
    return lambda kind, *leaves: operation[kind](*(part(kind, *leaves) for part in below))


def on_floats(formula, shift=0.0):
    points = [(x + shift, GAIN, t) for t, x in enumerate(PATH.tolist(), 1)]
    return np.array([formula(1, *point) for point in points], float)


def is_tame(formula):
    """Whether it varies, is of a moderate size, and keeps clear of jumps at these points."""
    try:
        here, *near = (on_floats(formula, shift) for shift in (0, 1e-5, -1e-5, 3e-5, -7e-5))
    except (ArithmeticError, ValueError):
        return False
    return np.ptp(here) > 1e-6 and np.abs(here).max() < 100 and np.abs(near - here).max() < 1e-3


def observing(means):
    class Secretive(sb.Model):
        hidden_gain: float = GAIN

        def initial(self):
            return sb.Normal(START, 0)

        def transition(self, x, step):
            return sb.Normal(x + STRIDE, 0)

        def observation(self, x, step):
            return sb.Normal(means(x, self.hidden_gain, step.index), 1e-40)

    return Secretive()


def by_back_end(model):
    """The observation's mean in each row."""
    simulated = sb.simulate(model, ROWS).observations
    unseen = np.full(simulated.shape, np.nan)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", "no-such-compiler")
        interpreted = sb.simulate(type("Uncompiled", (type(model),), {})(), ROWS).observations
    return {
        "compiled simulator": simulated,
        "interpreted simulator": interpreted,
        "scalar C": sb.unscented_kalman_filter(model, unseen).predict().observation.mean,
        "vector C": sb.particle_filter(model, unseen, particles=3).predict().observation.mean,
    }


@cache
def random_model(seed=0):
    choose, formulas = random.Random(seed).choice, []
    while len(formulas) < 60:
        if is_tame(formula := random_formula(choose, 3)):
            formulas.append(formula)
    return formulas, observing(lambda *leaves: [formula(0, *leaves) for formula in formulas])


def test_all_back_ends_agree_on_random_formulas():
    formulas, model = random_model()
    exact = np.transpose([on_floats(formula) for formula in formulas])
    for name, found in by_back_end(model).items():
        np.testing.assert_allclose(found, exact, rtol=1e-9, atol=1e-10, err_msg=name)


def test_the_slopes_of_random_formulas_are_their_difference_quotients():
    formulas, model = random_model()
    exact = np.transpose([(on_floats(f, 1e-6) - on_floats(f, -1e-6)) / 2e-6 for f in formulas])
    problem = prepare(model, np.full(exact.shape, np.nan))
    observation = batch.functions(problem.symbolic).observation
    found = observation.jacobian(PATH[:, None], batch.row(problem, np.arange(ROWS)))
    np.testing.assert_allclose(found[..., 0], exact, rtol=1e-5, atol=1e-6)


def test_formulas_that_sit_on_a_jump_or_leave_the_reals():
    def means(x, gain, t):
        period = 1 / (sympy.floor(gain * 8) / 40)  # 1 / 0.125, and no constant
        return [
            *(sympy.Mod(t, period), sympy.Mod(-t, period), 3 * sympy.Mod(t, -4), t % (2 * period)),
            *(gain / sympy.frac(x), -sympy.frac(x), sympy.floor(t * 49 / sympy.Integer(49 * 3))),
            *(sympy.cbrt(x), sympy.cbrt(-8) * x, 1 / sympy.cbrt(-gain), sympy.real_root(x, 5)),
            *(-gain * sympy.exp(400 * x - 730.0), 1 / (1 + sympy.exp(9000.0 - 1e3 * t))),
            sympy.Piecewise((1, sympy.Eq(t % 3, 0)), (sympy.log(x**2), x < 0), (sympy.pi, True)),
        ]

    t, x = np.arange(1, ROWS + 1), PATH
    exact = [
        *(t % 8, -t % 8, 3 * (t % -4), t % 16, GAIN / (x % 1), -(x % 1), t // 3),
        *(np.cbrt(x), -2 * x, 1 / np.cbrt(-GAIN) + 0 * t, np.sign(x) * np.abs(x) ** 0.2),
        *(-GAIN * np.exp(400 * x - 730), t // 9 / 2),
        np.select([t % 3 == 0, x < 0], [1, np.log(x**2)], np.pi),
    ]
    for name, found in by_back_end(observing(means)).items():
        np.testing.assert_allclose(found.T, exact, rtol=1e-11, atol=1e-14, err_msg=name)


def test_an_exponential_far_from_zero_keeps_its_slope():
    model = observing(lambda x, gain, t: gain * sympy.exp(sympy.sin(x) * x**3 - 1000.0))
    problem = prepare(model, [np.nan])
    observation = batch.functions(problem.symbolic).observation
    x = brentq(lambda x: np.sin(x) * x**3 - 1000, 12.6, 14)
    slope = GAIN * (np.cos(x) * x**3 + 3 * np.sin(x) * x**2)
    assert observation.jacobian(np.array([[x]]), batch.row(problem, 0)) == pytest.approx(slope)


def test_the_header_holds_generated_names_only():
    text = header(trace(observing(lambda x, gain, t: gain * x)))
    assert "Secretive" not in text and "hidden_gain" not in text


def test_one_header_serves_all_parameter_values():
    assert header(trace(sb.NoisyAR1(phi=0.123))) == header(trace(sb.NoisyAR1()))


def test_a_function_without_a_counterpart_is_named():
    with pytest.raises(sb.InputError, match="Secretive uses besselj"):
        sb.log_likelihood(observing(lambda x, gain, t: sympy.besselj(0, x)), [1.0])
