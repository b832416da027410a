"""Put a question to a model's own simulations, each of which has a vote."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from signalbench.backends.simulation import simulated
from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.models.problem import Problem

MOST_VOTES = 15
LEAD = 3  # votes


def series_like(problems: Sequence[Problem]) -> Iterator[tuple[list[Problem], list[Array]]]:
    """Those problems with new readings in the same places, and their states; for each vote."""
    for vote in range(MOST_VOTES):
        try:
            drawn = [simulated(one, vote * len(problems) + k) for k, one in enumerate(problems)]
        except InputError:  # it diverged
            continue
        pairs = zip(problems, drawn, strict=True)
        new = [
            replace(one, y=np.where(np.isnan(one.y), np.nan, own.observations))
            for one, own in pairs
        ]
        yield new, [own.states for own in drawn]


def outvoted(ballots: Iterable[Array]) -> int | None:
    """The first place in the ballots at which True comes to lead by enough, before False does."""
    votes = np.zeros((), int)
    for ballot in ballots:
        votes = votes + np.where(ballot, 1, -1) * (votes > -LEAD)
        if abs(votes.max()) == LEAD:
            return int(votes.argmax()) if votes.max() > 0 else None
    return None
