"""The formulas of a model that each particle filter needs, printed as its header."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Literal

import sympy

from signalbench.backends.c import vectorised
from signalbench.filters.particles.diagnostics import MOST_COLLAPSES, WORST_MISS
from signalbench.models.calculus import is_affine
from signalbench.models.distributions import Distribution
from signalbench.models.formulas import depends, derivatives, is_random, jacobian, symbols
from signalbench.models.nodes import substituted
from signalbench.models.tracing import SymbolicModel

Kind = Literal["bootstrap", "guided", "laplace", "controlled", "swarm"]  # each has a .c file

ON_BLOCKS = ("draw_state", "describe_state", "describe_observation")  # called through FOR_BLOCKS


@cache
def header(symbolic: SymbolicModel, kind: Kind = "bootstrap", varying: tuple[int, ...] = ()) -> str:
    """`varying` are the parameters that differ between a swarm's particles."""
    initial, transition, observation = symbolic.initial, symbolic.transition, symbolic.observation
    y, seen = symbols("y", observation.size), symbols("seen", observation.size)
    noises = [max(part.noise_count, 1) for part in (initial, transition, observation)]
    z = symbols("z", max(*noises, transition.size))
    # A row with nothing seen is skipped, so a lone component needs no flag.
    flags = seen if len(y) > 1 else None
    density = observation.log_density(y, flags)
    formulas = {
        "draw_initial": initial.draw(z[: initial.noise_count]),
        "draw_state": transition.draw(z[: transition.noise_count]),
        "observation_density": density,
    }
    constants: dict[str, object] = {
        "INITIAL_NOISES": noises[0],
        "TRANSITION_NOISES": noises[1],
        "OBSERVATION_NOISES": noises[2],
        "VARYING": len(varying),
        "EXACT": symbolic.linear_gaussian,
        "INITIAL_IS_SAMPLED": is_random(formulas["draw_initial"]),
        "HAS_TRANSITION_DENSITY": transition.has_density,
        "STATE_PERIODS": transition.periods,
        "OBSERVED_PERIODS": observation.periods,
    }
    if kind != "swarm":
        formulas["transition_density"] = transition.log_density(z[: transition.size])
    if kind in ("bootstrap", "guided"):
        formulas["describe_state"] = transition.description(z)
        formulas["describe_observation"] = _description(observation, z)
        constants |= {
            "PREDICTS": bool(observation.can_draw or observation.known_moments),
            "MOST_COLLAPSES(rows)": "({} + {} * (rows))".format(*MOST_COLLAPSES),
            "WORST_MISS(rows)": "({} + {} * (rows))".format(*WORST_MISS),
        }
    if kind == "guided":
        formulas["observation_shape"] = _shape(symbolic, density, y, flags)
        constants |= {
            "TRANSITION_IS_SAMPLED": is_random(formulas["draw_state"]),
            "CONTINUOUS": [not support.discrete for support in symbolic.state_support],
            "QUADRATIC": observation.is_normal
            and is_affine(observation.mean, symbolic.state)
            and not depends(observation.covariance, symbolic.state)
            and is_affine(formulas["draw_state"], z),
        }
    scalars = _laplace_formulas(symbolic, density) if kind == "laplace" else {}
    x = (*symbolic.state, *(symbolic.parameters[i] for i in varying))
    on_blocks = ON_BLOCKS[kind == "guided" :]
    body = vectorised.source(symbolic, formulas, scalars, z, (*y, *seen), x, on_blocks)
    return defined(constants) + body


def defined(constants: Mapping[str, object]) -> str:
    """Numbers, truth values and lists of them, as macros."""

    def spelt(value: object) -> str:
        if isinstance(value, Iterable) and not isinstance(value, str):
            return ", ".join(map(spelt, value))
        return str(int(value) if isinstance(value, bool) else value)

    return "".join(f"#define {name} {spelt(value)}\n" for name, value in constants.items())


def _description(distribution: Distribution, z: Sequence[sympy.Symbol]) -> list[sympy.Expr]:
    """Its means, variances and draws. One that has no sampler still serves for filtering."""
    if distribution.can_draw:
        return distribution.description(z)
    nothing = [sympy.nan] * distribution.size
    mean, variance = distribution.known_moments or (nothing, nothing)
    return [*mean, *variance, *nothing]


def _shape(
    symbolic: SymbolicModel,
    density: list[sympy.Expr],
    y: Sequence[sympy.Symbol],
    seen: Sequence[sympy.Symbol] | None,
) -> list[sympy.Expr]:
    """The observation's log density, its gradient in the state, and its curvature.

    A Gaussian's is that of Gauss and Newton, which is never negative.
    """
    sensor = getattr(symbolic.observation, "unwrapped", symbolic.observation)
    gradient = derivatives(density, symbolic.state)
    if sensor.is_normal and depends(sensor.mean, symbolic.state):
        in_y = derivatives(derivatives(sensor.log_density(y, seen), y), y)
        precision = substituted(in_y, dict(zip(y, sensor.mean, strict=True)))
        slopes = jacobian(sensor.mean, symbolic.state)
        hessian = list(slopes.T * sympy.Matrix(len(y), len(y), precision) * slopes)
    else:
        hessian = derivatives(gradient, symbolic.state)
    return [*density, *gradient, *(-entry for entry in hessian)]


def _laplace_formulas(
    symbolic: SymbolicModel, density: list[sympy.Expr]
) -> dict[str, list[sympy.Expr]]:
    initial, transition = symbolic.initial, symbolic.transition
    gradient = derivatives(density, symbolic.state)
    hessian = derivatives(gradient, symbolic.state)
    slopes = jacobian(transition.mean, symbolic.state)
    return {
        "initial_moments": [*initial.mean, *initial.covariance],
        "transition_moments": [*transition.mean, *transition.covariance, *slopes],
        "observation_log_density": density,
        "observation_derivatives": gradient + hessian,
    }
