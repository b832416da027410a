"""Printed formulas compute what SymPy does, and hold nothing that the user named."""

import numpy as np
import pytest
import sympy

import signalbench as sb
from signalbench.filters.particles.header import header
from signalbench.models.tracing import trace


def formulas(x, gain, index):
    one_argument = "exp sin cos tan atan sinh cosh tanh asinh erf erfc Abs sign floor ceiling sec"
    return [
        *(getattr(sympy, name)(gain * x) for name in one_argument.split()),
        sympy.log(1 + x**2) + sympy.loggamma(2 + x**2),
        x**3 - x**2.0 + x**-2 + 1 / (3 + x),
        (4 + x) ** 1.5 + 1 / sympy.sqrt(4 + x) + (4 + x) ** gain + 2**x,
        sympy.atan2(x, gain) + sympy.Mod(x, gain),
        sympy.Max(x, gain, -2 * x) + sympy.Min(x, 0) + sympy.Heaviside(x - 1),
        sympy.Piecewise((x, (x > 0) & (x < gain)), (-2, (x < -1) | (index > 6)), (sympy.pi, True)),
        sympy.Piecewise((x, gain > 1), (2 * x, True)) * sympy.cos(index),
        gain / 3,
    ]


class Secretive(sb.Model):
    hidden_gain: float = 0.7

    def initial(self):
        return sb.Normal(-1.9, 0)

    def transition(self, x, step):
        return sb.Normal(x + 0.43, 0)

    def observation(self, x, step):
        return sb.Normal(formulas(x, self.hidden_gain, step.index), 1)


def test_printed_formulas_match_sympy():
    path = -1.9 + 0.43 * np.arange(1, 9)
    exact = np.array([formulas(sympy.Float(x), 0.7, t) for t, x in enumerate(path, 1)], float)
    run = sb.particle_filter(Secretive(), np.full(exact.shape, np.nan), particles=3)
    np.testing.assert_allclose(run.predict().observation.mean, exact, rtol=1e-12, atol=1e-14)


def test_the_header_holds_generated_names_only():
    text = header(trace(Secretive()))
    assert "Secretive" not in text and "hidden_gain" not in text


def test_one_header_serves_all_parameter_values():
    assert header(trace(sb.NoisyAR1(phi=0.123))) == header(trace(sb.NoisyAR1()))


def test_a_function_without_a_counterpart_is_named():
    class Special(Secretive):
        def observation(self, x, step):
            return sb.Normal(sympy.besselj(0, x), 1)

    with pytest.raises(sb.InputError, match="Special uses besselj"):
        sb.log_likelihood(Special(), [1.0])
