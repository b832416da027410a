"""Refit a model's own parameters to the true states.

An added correction makes a distribution Gaussian. Counts, regimes and heavy tails keep their form
only if it is their parameters that change.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from signalbench.backends import batch
from signalbench.core.arrays import Array
from signalbench.models.base import Model
from signalbench.models.space import ParameterSpace
from signalbench.models.tracing import SymbolicModel
from signalbench.networks.learned.model import PARTS, Part
from signalbench.networks.learned.regression import WORTHWHILE
from signalbench.parameters.optimise import minimise

MOST_PARAMETERS = 20


class Pairs(NamedTuple):
    """What one part of a model was given in each training row, and what came of it."""

    states: Array
    row: batch.Row  # with only the inputs that the model takes
    outcomes: Array  # the next states, or the observations
    inputs: Array  # all of them


def refitted(
    model: Model, symbolic: SymbolicModel, pairs: Mapping[Part, Pairs], parts: Sequence[Part]
) -> Array:
    """The parameter vector, with those of each of the `parts` refitted if the BIC rejects them."""
    parameters = symbolic.values(model)
    usable = [part for part in PARTS if not symbolic.lacks(part, "density")]

    def cost(parameters: Array) -> float:
        total = 0.0
        for part in usable:
            (x, row, outcomes, _), given = pairs[part], getattr(batch.functions(symbolic), part)
            total -= given.log_density(outcomes, x, row._replace(parameters=parameters)).sum()
        return total if np.isfinite(total) else np.inf

    def cost_within(space: ParameterSpace, free: Array) -> float:
        return cost(space.parameters(free)) if space.allows(free) else np.inf

    for part in (one for one in parts if one in usable):
        used = getattr(symbolic, part).free_symbols
        names = [name for name, at in symbolic.slots.items() if used & {*symbolic.parameters[at]}]
        if not names or (space := ParameterSpace.of(model, names)).size > MOST_PARAMETERS:
            continue
        found = minimise(partial(cost_within, space), [space.locate(parameters)])
        penalty = WORTHWHILE + space.size * np.log(max(len(pairs[part].states), 1)) / 2
        if found.cost + penalty < cost(parameters):
            parameters = space.parameters(found.point)
            model = model.unchecked(space.values(parameters))
    return parameters
