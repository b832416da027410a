"""Refit a model's own parameters to the true states.

An added correction makes a distribution Gaussian. Counts, regimes and heavy tails keep their form
only if it is their parameters that change.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from signalbench.backends import batch
from signalbench.core.arrays import Array
from signalbench.hybrid.model import PARTS, Part
from signalbench.hybrid.regression import WORTHWHILE
from signalbench.hybrid.supervised import Supervised
from signalbench.models.space import ParameterSpace
from signalbench.parameters.optimise import minimise

MOST_PARAMETERS = 20


def refitted(data: Supervised, parts: Sequence[Part]) -> Array | None:
    """The parameter vector, if the BIC rejects the given values of any of the `parts`."""
    model, symbolic, parameters = data.model, data.rows.symbolic, data.problems[0].parameters
    assert model is not None
    pairs = {part: data.pairs(part) for part in PARTS}
    usable = [part for part in PARTS if not symbolic.lacks(part, "density")]

    def cost(parameters: Array) -> float:
        total = 0.0
        for part in usable:
            (x, row, outcomes, _), given = pairs[part], getattr(batch.functions(symbolic), part)
            total -= given.log_density(outcomes, x, row._replace(parameters=parameters)).sum()
        return total if np.isfinite(total) else np.inf

    def cost_within(space: ParameterSpace, free: Array) -> float:
        return np.inf if (parameters := space.allowed(free)) is None else cost(parameters)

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
    return None if model is data.model else parameters
