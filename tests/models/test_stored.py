"""A model as data gives the numbers of the class that it came from."""

import json
import pickle
from typing import Annotated, ClassVar

import numpy as np
import pytest
import sympy
from pydantic import Field

import signalbench as sb
from signalbench.backends import batch
from signalbench.models.distributions.angles import Wrapped
from signalbench.models.formulas import jacobian, to_python
from signalbench.models.problem import prepare
from signalbench.models.step import summed
from signalbench.models.stored import from_data, to_data
from signalbench.models.tracing import PARTS, trace
from signalbench.study.catalog import Catalog

UNITS = np.random.default_rng(0).normal(size=(100, 5)) / 5


class Erlang(sb.Univariate):
    rules: ClassVar = {"rate": "above zero"}

    def __init__(self, stages, rate):
        super().__init__(stages=stages, rate=rate)

    def bounds(self, stages, rate):
        return sb.Support(low=0, closed=False)

    def sample(self, random, stages, rate):
        return sum(random.gamma(1) for _ in range(stages - 1)) / rate - sympy.log(random.uniform())

    def log_pdf(self, value, stages, rate):
        return stages * sympy.log(rate * value) - rate * value


class Everything(sb.Model):
    state_names = ("regime", "level", "size")
    input_count = 1
    rate: Annotated[float, Field(gt=0, le=9)] = 0.7
    levels: sb.Vector = (0.5, -1.0)
    noise: sb.Matrix = ((1.0, 0.2), (0.2, 2.0))
    passes: int = 3
    label: str = "a"
    units: dict = Field(default_factory=lambda: {"level": ["m"]})

    def initial(self):
        return [sb.Bernoulli(0.5), sb.Normal([0, 1], sympy.exp(self.rate - 1000.0) + 1)]

    def transition(self, x, step):
        size = step.repeat(lambda z: z / 3 + step.draw(sb.Poisson(self.rate)), x[2], self.passes)
        regime = step.draw(sb.Categorical([0.3, 0.7]))
        target = sb.choose(regime, self.levels) + step.inputs[0] + step.draw(Erlang(2, 4))
        level = step.integrate(lambda z: target - z, x[1], diffusion=lambda z: self.rate)
        return sb.Exactly([regime, level, sympy.Max(size, sympy.pi / 7)])

    def observation(self, x, step):
        bent = sympy.Piecewise((x[1], (x[1] > 0) & (step.index % 3 < 2)), (-0.1, True))
        return [
            sb.Normal([bent, sympy.atan2(x[1], x[2])], covariance=self.noise),
            Erlang([1, 3], self.rate + x[2]),
            sb.Mixture([0.9, 0.1], [sb.WrappedNormal(x[1], 1), sb.Scaled(sb.Beta(2, 3), x[0], 2)]),
        ]


class Layered(sb.Model):
    def initial(self):
        return sb.Normal([0, 0], 1)

    def transition(self, x, step):
        return sb.Normal(summed(lambda r: r[3:] * sympy.tanh(r[0] + r[1:3] @ x), UNITS), 1)

    def observation(self, x, step):
        return sb.Normal(x[0], 1)


class Track(sb.LinearGaussian):
    state_names = ("position", "speed")
    transition_matrix: sb.Matrix = ((1.0, 1.0), (0.0, 1.0))


def read_back(model):
    return from_data(json.loads(json.dumps(to_data(model))))


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("cls", [Layered, *Catalog().models.values()])
def test_the_formulas_come_back_as_they_were(cls, timed):
    small = {"sites": 5} if cls is sb.Lorenz96 else {}
    model = type("Mine", (cls,), {"known_inputs": lambda *given: cls.known_inputs(*given)})(**small)
    again = read_back(model)
    assert again.settings() == model.settings()
    assert trace(again).known_inputs == trace(model).known_inputs
    for part in PARTS:
        assert trace(again, timed).traced(part) == trace(model, timed).traced(part)


@pytest.mark.parametrize("times", [None, np.arange(20.0) ** 1.3], ids=["even", "uneven"])
def test_draws_loops_and_a_users_own_family_give_the_same_numbers(times):
    model, again = Everything(rate=0.4), read_back(Everything()).replace(rate=0.4)
    first, second = (sb.simulate(one, 20, times=times) for one in (model, again))
    np.testing.assert_array_equal(first.observations, second.observations)
    value = sympy.symbols("y:5", real=True)
    densities = [trace(one).observation.log_density(value) for one in (model, again)]
    assert densities[0] == densities[1]
    assert again.state_names == model.state_names and type(again).__name__ == "Everything"


def test_an_angle_in_any_unit_comes_back():
    class Compass(sb.NoisyAR1):
        def observation(self, x, step):
            return Wrapped(sb.Normal(x, 25), [360])

    assert trace(read_back(Compass())).periods == [360]


def test_parameters_keep_their_limits_and_other_fields_their_values():
    again = read_back(Everything())
    for change, message in [
        ({"rate": 10}, "less than or equal to 9"),
        ({"levels": [1, 2, 3]}, r"shape \(2,\)"),
        ({"noise": [[1, 2], [2, 1]]}, "positive semi-definite"),
        ({"passes": 4}, "stored with 3"),
    ]:
        with pytest.raises(sb.InputError, match=message):
            again.replace(**change)
    hidden = pickle.loads(pickle.dumps(read_back(Everything().without(["levels"]))))
    assert np.isnan(hidden.levels).all() and hidden.replace(levels=[1, 2]).levels == (1.0, 2.0)
    assert to_data(again) == to_data(Everything())


def test_built_in_and_linear_models_stay_what_they_are():
    assert read_back(sb.SIR(beta=2)) == sb.SIR(beta=2)
    again = read_back(Track(noise_covariance=3 * np.eye(2)))
    assert trace(again).has_matrices and again.state_names == Track.state_names
    assert pickle.loads(pickle.dumps(again)).noise_covariance == ((3, 0), (0, 3))


@pytest.mark.parametrize("kind", ["exp", "Named", "Symbol", "sympify", "Rational", "given"])
def test_text_in_the_data_is_not_run(kind, tmp_path):
    data = to_data(Layered())
    data["class"]["tapes"]["initial"][0] = [kind, {"is": f"open('{tmp_path}/ran', 'w')"}]
    with pytest.raises(sb.InputError, match="damaged"):
        from_data(data)
    assert not list(tmp_path.iterdir())


def test_a_sum_over_a_table_has_the_value_and_the_slopes_of_its_terms():
    problem, x = prepare(Layered(), [0.0]), np.array([[0.3, -1.0], [2.0, 0.5]])
    transition, row = batch.functions(problem.symbolic).transition, batch.row(problem, 0)
    units = np.tanh(UNITS[:, 0] + x @ UNITS[:, 1:3].T)
    np.testing.assert_allclose(transition.mean(x, row), units @ UNITS[:, 3:])
    slopes = np.einsum("ui,mu,uj->mij", UNITS[:, 3:], 1 - units**2, UNITS[:, 1:3])
    np.testing.assert_allclose(transition.jacobian(x, row), slopes)
    state = problem.symbolic.state
    second = jacobian(jacobian(problem.symbolic.transition.mean[:1], state[:1]), state[:1])
    curvature = -2 * units[0] * (1 - units[0] ** 2) @ (UNITS[:, 3] * UNITS[:, 1] ** 2)
    assert to_python([state], second)(x[0]) == pytest.approx([curvature])


@pytest.mark.parametrize("names", ["ab", ("a",), ("a", "a"), ("a", 2), ("a", " ")])
def test_state_names_must_name_each_state(names):
    with pytest.raises(sb.InputError, match="state_names of Mine"):
        type("Mine", (Track,), {"state_names": names})()
