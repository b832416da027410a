"""How often a method is called worse when no method is better, and when one is.

    python benchmarks/null_verdicts.py [--studies 1000] [--seed 1]

Most kinds draw the errors of equally good methods, and judge them as the report does. The last
ones run `previous_value`, which is the best possible forecast of a random walk, against `theta`.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

from in_process import computed
from signalbench.evaluation.findings import find
from signalbench.evaluation.shortfall import gaps
from signalbench.measures.statistics import Errors
from signalbench.study.file import Study
from signalbench.study.plan import make_plan

LEVEL = 0.05
LEAST_POWER = 0.9
Draw = Callable[[np.random.Generator], list[Errors]]


def errors(squares: np.ndarray, overlap: int = 1) -> Errors:
    """From (replicates, rows)."""
    rows = squares.shape[1]
    starts = np.linspace(0, rows, min(rows, 128) + 1)[:-1].astype(int)
    return Errors(np.add.reduceat(squares, starts, axis=1), rows, overlap=overlap)


def equals(rng, methods=2, replicates=1, rows=100, horizon=1, freedom=1e9) -> list[Errors]:
    """Each adds noise of its own to a shared surprise, and both build up over the horizon."""
    shocks = rng.standard_t(freedom, (methods + 1, replicates, rows + horizon))
    shared, *own = signal.lfilter(np.ones(horizon), 1, shocks)[..., horizon:]
    return [errors((shared + 0.6 * one) ** 2, horizon) for one in own]


def rare(rng, events, rows=2560) -> list[Errors]:
    """Half of one method's MSE comes from about so many rows."""
    steady, spiky = rng.standard_normal((2, 1, rows)) ** 2
    chance = events / rows
    return [errors(steady), errors(spiky * (0.5 + 0.5 * (rng.random(rows) < chance) / chance))]


def recordings(rng, count) -> list[Errors]:
    """Some recordings are far harder than others, and each suits a method more or less."""
    hard = rng.lognormal(0, 1, count)
    return [Errors(hard * rng.lognormal(0, 0.7, (1, count)), 1000, independent=True) for _ in "ab"]


def kinds() -> Iterator[tuple[str, Draw]]:
    for rows, horizon in ((24, 1), (24, 6), (24, 12), (60, 12), (300, 1), (300, 24), (2000, 24)):
        yield f"{rows} rows, {horizon} ahead", partial(equals, rows=rows, horizon=horizon)
    for rows, freedom in product((30, 1000), (2.5, 4)):
        yield f"{rows} rows, t({freedom}) tails", partial(equals, rows=rows, freedom=freedom)
    for replicates, horizon in product((2, 3, 10), (1, 12)):
        draw = partial(equals, replicates=replicates, horizon=horizon)
        yield f"{replicates} replicates, {horizon} ahead", draw
    yield "10 methods, 6 ahead", partial(equals, methods=10, horizon=6)
    for events in (5, 10, 50):
        yield f"half an MSE in about {events} rows", partial(rare, events=events)
    for count in (2, 3, 7):
        yield f"{count} recordings", partial(recordings, count=count)


def any_worse(methods: list[Errors]) -> bool:
    league = sorted(methods, key=lambda one: one.total)
    return any(gap.worse for gap in gaps(league, range(len(league))))


def previous_value_is_worse(walks: np.ndarray, rival: str, test_rows: int, horizon: int) -> float:
    """The share of the series, (count, rows), on which a comparison says so."""
    count, rows = walks.shape
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "walks.csv")
        pd.DataFrame({"walk": np.repeat(range(count), rows), "y": walks.ravel()}).to_csv(
            file, index=False
        )
        study = Study(
            name="null",
            replicates=1,
            tasks=["predict"],
            horizons=[horizon],
            scenarios=[{"data": str(file), "column": "y", "id": "walk", "test_rows": test_rows}],
            methods=[{"method": "previous_value"}, {"method": rival}],
        )
        found = find(computed(make_plan(study), Path(scratch)))
    methods = (one for result in found.scenarios for one in result.headline.methods)
    return float(np.mean([one.verdict == "worse" for one in methods if one.is_previous_value]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng, met = np.random.default_rng(options.seed), True

    def show(name: str, share: float, count: int) -> bool:
        holds = share <= LEVEL + np.sqrt(LEVEL * (1 - LEVEL) / count)
        print(f"{name:<44}{share:>7.1%} of {count}{'' if holds else '  MISSED'}", flush=True)
        return holds

    for name, draw in kinds():
        share = np.mean([any_worse(draw(rng)) for _ in range(options.studies)])
        met &= show(name, share, options.studies)
    count = options.studies // 5
    for test_rows, horizon in ((24, 1), (24, 12), (24, 24), (60, 12)):
        walks = rng.standard_normal((count, 150)).cumsum(axis=1)
        share = previous_value_is_worse(walks, "theta", test_rows, horizon)
        met &= show(f"a walk, {test_rows} test rows, {horizon} ahead", share, count)
    steps, noise = rng.standard_normal((2, count // 5, 3000))
    power = previous_value_is_worse(steps.cumsum(axis=1) + 2 * noise, "theta", 900, 1)
    print(f"{'a noisy walk, where it is worse':<44}{power:>7.1%} of {count // 5}")
    return 0 if met and power >= LEAST_POWER else 1


if __name__ == "__main__":
    sys.exit(main())
