"""Turning a user's class into formulas, and what is said when that cannot be done."""

import dataclasses
import functools
import math
import os
import random
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import stats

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
        (lambda m, x, step: round(x), r"sympy.floor\(x \+ 0.5\)"),
        (lambda m, x, step: np.arange(2)[x], "sb.choose"),
    ],
)
def test_an_untraceable_model_is_told_the_method_and_the_remedy(mean, remedy):
    with pytest.raises(sb.InputError, match=rf"Mine\.transition.*{remedy}"):
        with_mean(mean)()


GENERATOR = np.random.default_rng(0)
HELD = [GENERATOR]
NAMED = {"jumps": GENERATOR}
JUMP = functools.partial(GENERATOR.binomial, 1, 1e-9)
BINOMIAL = GENERATOR.binomial


def rare_jump():
    return JUMP()


# Each all but always gives the same, so that tracing twice would not show it.
@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.binomial(1, 1e-9),  # noqa: NPY002
        lambda: np.random.default_rng(0).normal(),
        lambda: GENERATOR.random() < 1e-9,
        lambda: HELD[0].poisson(1e-9),
        lambda: NAMED["jumps"].poisson(1e-9),
        lambda: BINOMIAL(1, 1e-9),
        rare_jump,
        lambda: random.random() < 1e-9,
        lambda: os.urandom(4) == b"rare",
        lambda: stats.bernoulli.rvs(1e-9),
        lambda: stats.poisson(1e-9).rvs(),
        lambda: pd.Series([0, 0]).sample().item(),
    ],
)
def test_a_random_draw_is_refused_with_the_remedy(draw):
    with pytest.raises(sb.InputError, match=r"Mine\.transition.*drawing random.*step\.draw"):
        with_mean(lambda m, x, step: x + 50 * int(draw()))()


@pytest.mark.parametrize("method", ["initial", "observation", "known_inputs"])
def test_a_random_draw_is_refused_in_every_method(method):
    def drawing(*_):
        return [JUMP()] if method == "known_inputs" else sb.Normal(JUMP(), 1)

    with pytest.raises(sb.InputError, match=rf"Mine\.{method}.*drawing random numbers"):
        type("Mine", (sb.NoisyAR1,), {method: drawing})()


def test_a_constant_from_scipy_is_no_draw():
    model = with_mean(lambda m, x, step: x * stats.norm(0, 2).cdf(0))()
    assert sb.kalman_filter(model, [np.nan]).mean.item() == pytest.approx(0.15)


def test_tracing_changes_nothing_for_other_threads_and_leaves_nothing_behind():
    def from_another_thread():
        x = sympy.Symbol("x")
        return x == 0, bool(x % 2), bool((x > 0) & (x < 1)), functools.reduce(bend, [x] * 9)

    def bend(a, b):
        return sympy.sin(a) * b

    def mean(m, x, step):
        during.append(pool.submit(from_another_thread).result())
        return x

    def classes():
        return [dict(vars(one)) for one in (sympy.Basic, sympy.Expr, sympy.Piecewise)]

    during, before = [], classes()
    with ThreadPoolExecutor(1) as pool:
        with_mean(mean)()
    assert during and all(seen == from_another_thread() for seen in during)
    assert classes() == before


def gain():
    """It shares the name of a field, and is never called."""
    return np.random.default_rng().normal()


def test_a_generator_that_is_at_hand_but_not_used_is_no_draw():
    def moved(x, noisy):
        return x + (GENERATOR.normal() if noisy else 0)

    model = with_mean(lambda m, x, step: moved(m.gain * x, noisy=False))()
    assert sb.kalman_filter(model, [np.nan]).mean.item() == pytest.approx(0.15)


@pytest.mark.parametrize(
    ("advance", "passes"),
    [
        (lambda x, f: f.Piecewise((1.9 * x, x < 0.5), (1.9 - 1.9 * x, True)), 12),
        (lambda x, f: x + 0.05 * (f.sin(x) - abs(x) * x / (1 + f.exp(x))), 50),
    ],
    ids=["branches", "arithmetic"],
)
def test_a_long_python_loop_is_traced(advance, passes):
    def repeated(x, functions):
        for _ in range(passes):
            x = advance(x, functions)
        return x

    def first(*branches):
        return next(value for value, test in branches if test)

    exact = repeated(0.3, types.SimpleNamespace(sin=np.sin, exp=np.exp, Piecewise=first))
    run = sb.extended_kalman_filter(with_mean(lambda m, x, step: repeated(x, sympy))(), [np.nan])
    assert run.mean.item() == pytest.approx(exact)


NOTEBOOK = """
import numpy as np, signalbench as sb, types
GAIN, table, options, box = 2, np.ones(2), {"shift": [0]}, types.SimpleNamespace(power=1)
def helper(x):
    return GAIN * table[1] * x**box.power + options["shift"][0]
class Mine(sb.Model):
    gain: float = 1.0
    scale = 1
    def initial(self):
        return sb.Exactly(3)
    def transition(self, x, step):
        return sb.Normal(self.scale * self.gain * helper(x), step.dt)
    def observation(self, x, step):
        return sb.Normal(x, 1)
model = Mine()
"""


@pytest.mark.parametrize(
    ("cell", "mean"),
    [
        ("GAIN = 5", 15),
        ("def helper(x): return -x", -3),
        ("table[1] = 0.5", 3),
        ("options['shift'][0] = 1", 7),
        ("box.power = 2", 18),
        ("Mine.scale = 10", 60),
    ],
)
def test_a_model_follows_what_a_notebook_redefines(cell, mean):
    def predicted():
        runs = (sb.extended_kalman_filter(own["model"], [np.nan], **t) for t in ({}, timed))
        return [run.mean.item() for run in runs]

    own, timed = {"__name__": "__main__"}, {"times": [2], "start_time": 0}
    exec(NOTEBOOK, own)
    assert predicted() == [6, 6]
    exec(cell, own)
    assert predicted() == [mean, mean]


def test_a_global_that_only_shares_a_fields_name_costs_no_new_code():
    own = {"__name__": "__main__"}
    exec(NOTEBOOK, own)
    first = trace(own["model"])
    exec("gain = 0.5; model = Mine(gain)", own)
    assert trace(own["model"]) is first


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


def test_threads_may_trace_at_once():
    def linear(power):
        return trace(with_mean(lambda m, x, step: x**power)()).linear_gaussian

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(linear, [1, 2] * 4)) == [True, False] * 4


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


@pytest.mark.parametrize(
    ("mean", "slope"),
    [
        (lambda m, x, step: abs(x**m.gain - 1), 0.5 / 0.3**0.5),
        (lambda m, x, step: sympy.frac(5 * x), 5),
        (lambda m, x, step: 2 * x - sympy.sqrt(sympy.Max(x - 1, 0)), 2),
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


def test_a_covariance_is_fixed_unless_it_moves_with_the_state():
    def noise(model):
        return trace(model).fixed_covariance("observation", trace(model).values(model))

    assert noise(sb.NoisyAR1(noise_variance=3)) == noise(sb.LinearGaussian(noise_covariance=3)) == 3
    assert noise(sb.Ricker()) is None
