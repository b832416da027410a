"""A learned model with the filter that suits it, and the two as plain arrays."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from signalbench.core.arrays import Array, Learned
from signalbench.filters.angles import wrapped
from signalbench.filters.choice import Candidate, Score, candidates, choose
from signalbench.hybrid.evidence import COMPARED_ROWS, MOST_CURVED, MOST_PARTICLE_STATES, attempt
from signalbench.hybrid.recorded import Mask, Recorded
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.models.stored import from_data, to_data

NEGLIGIBLE = 0.002  # a squared difference between two filters, as a share of the variance
PARTICLES, MOST_POINTS = 4096, 512


@dataclass(frozen=True)
class LearnedModel:
    """Its model may have further states, after those that are asked for."""

    model: Model
    filter: Candidate
    widening: Array  # (2, states): factors on the variances of the filter and of the smoother
    changes: list[dict[str, Any]] = field(default_factory=list)
    equations: list[str] = field(default_factory=list)
    unreliable: str = ""
    refit: Callable[[Mask], Model] | None = None  # in its form, without those rows; not stored

    def arrays(self) -> Learned:
        rest = {name: getattr(self, name) for name in ("changes", "equations", "unreliable")}
        text = json.dumps({"model": to_data(self.model), "filter": asdict(self.filter), **rest})
        return {"text": np.frombuffer(text.encode(), np.uint8), "widening": self.widening}

    @classmethod
    def of(cls, arrays: Learned) -> LearnedModel:
        data = json.loads(np.asarray(arrays["text"], np.uint8).tobytes())
        model, chosen = from_data(data.pop("model")), Candidate(**data.pop("filter"))
        return cls(model, chosen, arrays["widening"], **data)


def final_filter(
    model: Model, data: Recorded, searched: Candidate, heavy_tails: bool, score: Score | None = None
) -> Candidate:
    """The one that was `searched` with, resolved; or for `heavy_tails`, perhaps particles."""
    problems = data.leading(2 * COMPARED_ROWS).problems(model)
    rivals = candidates(problems[0])
    if rivals[0].kind == "exact":
        return rivals[0]
    if "points" in searched.settings and "points" in rivals[0].settings:
        grid = replace(searched, settings={"points": 128})
        while grid.settings["points"] < MOST_POINTS and _is_coarse(grid, problems):
            grid = grid.finer() or grid
        return grid
    particles = [one for one in rivals if one.method == "bootstrap"]
    among = [one for one in rivals if one.method == searched.method] or rivals[:1]
    iterated = [one for one in rivals if one.method == "iterated_kalman"]
    if not score and searched.method == "extended_kalman" and _differ(among + iterated, problems):
        among = iterated + among  # the likelihood of a few rows can miss that it is better
    among += [one for one in rivals if one.method == "switching_kalman" and one not in among]
    if heavy_tails and problems[0].symbolic.state_size <= MOST_PARTICLE_STATES:
        among += [one for one in particles if one not in among]
    among = [replace(c, settings={"particles": PARTICLES}) if c in particles else c for c in among]
    return choose(problems, data.seed, among, score)


def _differ(filters: Sequence[Candidate], problems: Sequence[Problem]) -> bool:
    """Whether there are two, and they estimate the states differently."""
    if len(filters) < 2 or problems[0].symbolic.state_size > MOST_CURVED:
        return False
    if not (found := attempt(lambda: [one.runs(problems) for one in filters])):
        return True
    gaps = np.vstack([a.mean - b.mean for a, b in zip(*found, strict=True)])
    squares = wrapped(gaps, problems[0].symbolic.state_periods) ** 2
    return bool(
        (squares.sum(axis=0) > NEGLIGIBLE * sum(b.variance.sum(axis=0) for b in found[1])).any()
    )


def _is_coarse(grid: Candidate, problems: Sequence[Problem]) -> bool:
    runs = attempt(lambda: grid.runs(problems))
    return runs is None or any(getattr(run, "coarse", False) for run in runs)
