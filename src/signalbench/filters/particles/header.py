"""The formulas of a model that particles.c needs, printed as its header."""

from collections.abc import Sequence

import sympy

from signalbench.backends.c import vectorised
from signalbench.models.distributions import Distribution
from signalbench.models.formulas import Program, derivatives, is_random, jacobian, symbols
from signalbench.models.tracing import SymbolicModel

ON_BLOCKS = ("draw_state", "describe_state", "describe_observation")  # called through FOR_BLOCKS


def header(symbolic: SymbolicModel, guided: bool = False, varying: Sequence[int] = ()) -> str:
    """For the bootstrap filter; for one with a guide; or with parameters that vary by particle."""
    initial, transition, observation = symbolic.initial, symbolic.transition, symbolic.observation
    y, seen = symbols("y", observation.size), symbols("seen", observation.size)
    noises = [max(part.noise_count, 1) for part in (initial, transition, observation)]
    z = symbols("z", max(*noises, transition.size))
    # A row with nothing seen is skipped, so a lone component needs no flag.
    density = observation.log_density(y, seen if len(y) > 1 else None)
    formulas = {
        "draw_initial": initial.draw(z[: initial.noise_count]),
        "draw_state": transition.draw(z[: transition.noise_count]),
        "observation_density": density,
    }
    if not varying:
        formulas["transition_density"] = transition.log_density(z[: transition.size])
    if not (varying or guided):
        formulas["describe_state"] = transition.description(z)
        formulas["describe_observation"] = (
            observation.description(z) if observation.can_draw else _undrawn(observation)
        )
    laplace = guided and symbolic.linear_dynamics
    constants = {
        "INITIAL_NOISES": noises[0],
        "TRANSITION_NOISES": noises[1],
        "OBSERVATION_NOISES": noises[2],
        "VARYING": len(varying),
        "LAPLACE": int(laplace),
        "CONTROLLED": int(guided and not laplace),
        "EXACT": int(symbolic.linear_gaussian),
        "INITIAL_IS_SAMPLED": int(is_random(formulas["draw_initial"])),
        "HAS_TRANSITION_DENSITY": int(transition.has_density),
        "STATE_PERIODS": ", ".join(map(str, transition.periods)),
        "OBSERVATION_PERIODS": ", ".join(map(str, observation.periods)),
    }
    scalars = _laplace_formulas(symbolic, density) if laplace else {}
    x = (*symbolic.state, *(symbolic.parameters[i] for i in varying))
    body = vectorised.source(symbolic, formulas, scalars, z, (*y, *seen), x, ON_BLOCKS)
    return "".join(f"#define {name} {value}\n" for name, value in constants.items()) + body


def _undrawn(distribution: Distribution) -> Program:
    """The description of one that has no sampler. It is enough for filtering."""
    nothing = [sympy.nan] * distribution.size
    mean, variance = distribution.known_moments or (nothing, nothing)
    return Program([], [*mean, *variance, *nothing])


def _laplace_formulas(symbolic: SymbolicModel, density: Program) -> dict[str, Program]:
    initial, transition = symbolic.initial, symbolic.transition
    gradient = derivatives(density, symbolic.state)
    hessian = derivatives(gradient, symbolic.state)
    slopes = jacobian(transition.mean, symbolic.state)
    return {
        "initial_moments": Program([], [*initial.mean, *initial.covariance]),
        "transition_moments": Program([], [*transition.mean, *transition.covariance, *slopes]),
        "observation_log_density": density,
        "observation_derivatives": Program([], gradient.results + hessian.results),
    }
