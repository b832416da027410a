"""Turning a user's class into formulas, and what is said when that cannot be done."""

import dataclasses
import math
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy

import signalbench as sb
from signalbench.models.tracing import trace


def with_mean(mean):
    class Mine(sb.Model):
        gain: float = 0.5

        def initial(self):
            return sb.Normal(0.3, 0)

        def transition(self, x, step):
            return sb.Normal(mean(self, x, step), 1)

        def observation(self, x, step):
            return sb.Normal(x, 1)

    return Mine


@pytest.mark.parametrize(
    ("mean", "remedy"),
    [
        (lambda m, x, step: x if x > 0 else 0, "sympy.Piecewise"),
        (lambda m, x, step: x if step.index == 3 else 0, "sympy.Eq"),
        (lambda m, x, step: x if m.gain else 0, "sympy.Piecewise"),
        (lambda m, x, step: x if step.index == m.gain else 0, "sympy.Eq"),
        (lambda m, x, step: x if step.index % 7 in {5, 6} else 0, "sympy.Eq"),
        (lambda m, x, step: np.where((x > 0) & (x < 1), x, 0), "sympy.Piecewise"),
        (lambda m, x, step: [1, 2][step.index % 2], "sympy.Piecewise"),
        (lambda m, x, step: max(x, 0), "sympy.Max"),
        (lambda m, x, step: np.sin(x), r"sympy.sin\(x\) for np.sin\(x\)"),
        (lambda m, x, step: math.exp(x), "Use SymPy's function"),
        (lambda m, x, step: x[0], "With one state x is a scalar"),
        (lambda m, x, step: step.inputs[0], "input_count"),
        (lambda m, x, step: [x, x], "has 2 components, but initial"),
        (lambda m, x, step: x + sympy.Symbol("k"), "make it a field"),
        (lambda m, x, step: x + np.random.default_rng().normal(), "drawing random numbers"),
    ],
)
def test_an_untraceable_model_is_told_the_method_and_the_remedy(mean, remedy):
    with pytest.raises(sb.InputError, match=rf"Mine\.transition.*{remedy}"):
        with_mean(mean)()
    assert sympy.Symbol("x") != 0  # SymPy is left as it was found


def test_sympys_own_tests_and_substitutions_are_allowed():
    def mean(m, x, step):
        s = sympy.Symbol("s")
        inside = (x > 0) & (step.index % 7 < 5)
        return sympy.Piecewise((sympy.diff(s**2, s).subs({s: x}), inside), (0, True))

    assert sb.extended_kalman_filter(with_mean(mean)(), [np.nan]).mean.item() == 0.6


def test_a_method_may_change_its_state_in_place():
    class Stepped(sb.Lorenz):
        def transition(self, x, step):
            x[0] += x[1]
            return sb.Normal(x, 0)

    assert sb.simulate(Stepped(), 2).states[:, 0].tolist() == [2, 3]


def test_threads_that_trace_at_once_leave_sympy_as_it_was():
    before, interval = dict(vars(sympy.Expr)), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda _: with_mean(lambda m, x, step: sympy.sin(x))(), range(18)))
    finally:
        sys.setswitchinterval(interval)
    assert dict(vars(sympy.Expr)) == before


def store(model):
    vars(model)["decay"] = model.phi**2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"phi": 0.5}, "sets phi without an annotation"),
        ({"__init__": lambda model: None}, "defines __init__"),
        ({"__post_init__": store}, "stores decay.*@property"),
        (
            {
                "__post_init__": store,
                "__annotations__": {"decay": float},
                "decay": dataclasses.field(default=1.0, init=False),
            },
            "stores decay",
        ),
        ({"__annotations__": {"gains": np.ndarray}, "gains": None}, "sb.Vector"),
        ({"__annotations__": {"gains": sb.Vector}, "gains": [1, 2]}, "as a tuple"),
    ],
)
def test_a_class_whose_values_would_be_ignored_or_go_stale_is_refused(body, message):
    with pytest.raises(sb.InputError, match=message):
        type("Mine", (sb.NoisyAR1,), body)()


def test_a_function_without_code_is_named():
    with pytest.raises(sb.InputError, match="besselj"):
        sb.simulate(with_mean(lambda m, x, step: sympy.besselj(0, x))(), 1)


@pytest.mark.parametrize(
    ("mean", "linear"),
    [
        (lambda m, x, step: m.gain**2 * x + sympy.sin(step.index), True),
        (lambda m, x, step: sympy.Piecewise((x, step.index < 9), (-x, True)), True),
        (lambda m, x, step: x * (x + 1), False),
        (lambda m, x, step: x + sympy.floor(x), False),
        (lambda m, x, step: x % 2, False),
        (lambda m, x, step: sympy.Max(x, 0), False),
        (lambda m, x, step: sympy.Piecewise((x + 1, x > 0), (x, True)), False),
    ],
)
def test_linearity_is_read_from_the_formulas(mean, linear):
    assert trace(with_mean(mean)()).linear_gaussian is linear


def test_c_and_python_agree_on_a_medley_of_functions():
    def mean(m, x, step):
        kinks = sympy.Max(x, 0) + sympy.Min(x, m.gain) + abs(x) + sympy.sign(x) + (x - 1) % 2
        curves = sympy.tanh(x) + sympy.erf(x) + sympy.atan2(x, 2) + 2**-x + 1 / (1 + x) ** 2
        return kinks + curves + sympy.pi * x / 3 + sympy.E + sympy.sqrt(2)

    model = with_mean(mean)()
    exact = float(mean(model, sympy.Float(0.3), None))
    for run in (sb.extended_kalman_filter, sb.unscented_kalman_filter, sb.grid_filter):
        assert run(model, [np.nan]).mean.item() == pytest.approx(exact, rel=1e-12)


@pytest.mark.parametrize(
    ("mean", "slope"),
    [
        (lambda m, x, step: abs(x**m.gain - 1), 0.5 / 0.3**0.5),
        (lambda m, x, step: sympy.frac(5 * x), 5),
    ],
)
def test_the_extended_filter_takes_the_slope_between_kinks(mean, slope):
    class Spread(with_mean(mean)):
        def initial(self):
            return sb.Normal(0.3, 1)

    run = sb.extended_kalman_filter(Spread(), [np.nan])
    assert run.variance.item() == pytest.approx(slope**2 + 1)


def test_a_branch_that_is_not_taken_is_not_computed():
    def mean(m, x, step):
        return sympy.Piecewise((sympy.log(x) + sympy.log(x) ** 2 / 9, x > 0.1), (0, True))

    assert sb.simulate(with_mean(mean)(), 50).states.min() < 0


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sb.NoisyAR1(noise_varience=1), "did you mean 'noise_variance'"),
        (lambda: sb.NoisyAR1(noise_variance=-1), "noise_variance of NoisyAR1"),
        (lambda: sb.NoisyAR1(phi=math.nan), "phi of NoisyAR1.*finite"),
        (lambda: sb.StochasticVolatility(phi=1), "less than 1"),
        (lambda: sb.LinearGaussian(np.eye(2), [[1, 0, 0]]), r"must have shape \(1, 2\)"),
        (
            lambda: sb.LinearGaussian(np.eye(2), process_covariance=[[1, 2], [2, 1]]),
            "positive semi-definite; change process_covariance",
        ),
    ],
)
def test_bad_parameters_are_named(build, message):
    with pytest.raises(sb.InputError, match=message):
        build()


def test_one_form_serves_all_real_values_but_not_other_integers():
    assert trace(sb.Lorenz(noise_variance=2)) is trace(sb.Lorenz(rotation=1))
    assert trace(sb.Lorenz(order=2)) is not trace(sb.Lorenz())


def test_an_observation_of_the_state_itself_is_recognised():
    assert sb.NoisyAR1().observes_state
    assert sb.Lorenz().observes_state
    assert not sb.Lorenz(rotation=1).observes_state
    assert not sb.NonlinearGrowth().observes_state
    assert not sb.StochasticVolatility().observes_state
