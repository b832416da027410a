"""How often networks that differ only in their seed get different verdicts.

    python benchmarks/seed_luck.py [--pool 12] [--store DIR] [--laser FILE]

A pool of LSTMs is trained on each series. Small studies are drawn from it and ranked as the report
ranks them: two or three networks alone, and one network beside previous_value. The laser file is
set A of the Santa Fe competition, with a column `intensity`.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from comparing import verdict
from in_process import computed
from signalbench.evaluation.findings import find
from signalbench.evaluation.ranking import RankedMethod, Ranking, rank
from signalbench.evaluation.scoring import Score
from signalbench.study.file import Study
from signalbench.study.plan import Cell, make_plan

STUDIES = 300
MOST_FALSE_VERDICTS = 0.05
LEAST_POWER = 0.9
FITS = (3, 1)  # the default network_fits, and the least


def cases(folder: Path, laser: Path | None) -> Iterator[tuple[dict, int]]:
    """Scenarios, each with the replicates of a default study or of `compare`."""
    yield {"name": "study: random walk", "model": "noisy_ar1"}, 1
    yield {"name": "study: growth model", "model": "nonlinear_growth"}, 1
    rng, rows = np.random.default_rng(0), np.arange(400)
    files = {
        f"season {n}": 10 * np.sin(2 * np.pi * rows / period) + noise * rng.normal(size=400)
        for n, (period, noise) in enumerate([(12, 1), (7, 3), (24, 0.3)], 1)
    }
    files["random walk"] = rng.normal(size=3000).cumsum() + rng.normal(size=3000)
    for name, values in files.items():
        pd.DataFrame({"y": values}).to_csv(path := folder / f"{name}.csv", index=False)
        yield {"name": f"compare: {name}", "data": str(path), "column": "y"}, 3
    if laser:
        yield {"name": "compare: laser", "data": str(laser.absolute()), "column": "intensity"}, 3


def pooled(scenario: dict, replicates: int, pool: int, folder: Path) -> Ranking:
    """The ranking of an LSTM with `pool` fits at every origin, and of previous_value."""
    methods = [{"method": "lstm"}, {"method": "previous_value"}]
    keys = {"tasks": ["predict"], "replicates": replicates, "network_fits": 1}
    plan = make_plan(Study(name="luck", scenarios=[scenario], methods=methods, **keys))
    pairing = next(cell.pairing for cell in plan.cells if cell.contender.label == "lstm")
    plan.reseeded[pairing] = [
        Cell(pairing, one, number) for one in plan.replicates for number in range(1, pool)
    ]
    return find(computed(plan, folder)).headlines[0]


def fits_by_origin(ranking: Ranking) -> list[list[Score]]:
    (lstm,) = ranking.settings_of("lstm")
    every = [*lstm.scores, *lstm.refits]
    return [[one for one in every if one.cell.replicate is s.cell.replicate] for s in lstm.scores]


def twins(ranking: Ranking, count: int, fits: int, rng: np.random.Generator) -> list[RankedMethod]:
    """Networks under different labels, which share no fit."""
    first, *later = (
        [pool[i] for i in rng.permutation(len(pool))] for pool in fits_by_origin(ranking)
    )
    methods = []
    for number in range(count):
        own, *refits = first[number * fits : (number + 1) * fits]
        contender = replace(own.cell.contender, label=f"lstm {number}")
        cell = replace(own.cell, pairing=replace(own.cell.pairing, contender=contender))
        scores = [replace(own, cell=cell), *(pool[number] for pool in later)]
        methods.append(RankedMethod(scores, refits))
    return methods


def called_worse(ranking: Ranking, methods: list[RankedMethod]) -> set[str]:
    small = rank(ranking.scenario, ranking.question, methods, ranking.metric)
    return {one.label for one in small.methods if one.verdict == "worse"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pool", type=int, default=12, help="fits on each series; at least 9")
    parser.add_argument("--store", type=Path, help="keep the fits here, to reuse them")
    parser.add_argument("--laser", type=Path)
    options, rng, checks = parser.parse_args(), np.random.default_rng(0), {}
    print("The share of studies in which a network is called worse than its twins, and in which")
    print("previous_value is called worse than a network; by network_fits.")
    columns = [f"{count} twins, {fits}" for fits, count in product(FITS, (2, 3))]
    columns += [f"previous, {fits}" for fits in FITS]
    print(f"{'':22}{'seed spread':>12}", *(f"{column:>12}" for column in columns))
    shares = []
    with tempfile.TemporaryDirectory() as scratch:
        for scenario, replicates in cases(Path(scratch), options.laser):
            name = scenario["name"]
            ranking = pooled(scenario, replicates, options.pool, options.store or Path(scratch))
            (naive,) = ranking.settings_of("previous_value")
            wrong, right = [], []
            for fits, count in product(FITS, (2, 3)):
                studies = (twins(ranking, count, fits, rng) for _ in range(STUDIES))
                wrong.append(np.mean([bool(called_worse(ranking, one)) for one in studies]))
            for fits in FITS:
                studies = ([*twins(ranking, 1, fits, rng), naive] for _ in range(STUDIES // 3))
                right.append(np.mean([naive.label in called_worse(ranking, s) for s in studies]))
            avoidable = [
                (one.loss if one.distance is None else one.distance).sum()
                for one in fits_by_origin(ranking)[0]
            ]
            spread = np.log(avoidable).std(ddof=1)
            print(
                f"{name:22}{spread:12.3f}", *(f"{one:12.1%}" for one in wrong + right), flush=True
            )
            shares.append(wrong + right)
            checks[f"{name}: twins are seldom told apart"] = max(wrong) <= MOST_FALSE_VERDICTS
            if "growth" in name:  # on a linear signal, every seed may keep its linear start
                checks[f"{name}: the seeds give different fits"] = spread > 1e-6
            if "walk" in name:
                checks[f"{name}: previous_value is worse"] = right[0] >= LEAST_POWER
    # Studies from one pool share their fits, so only the series are independent.
    errors = np.std(shares, axis=0, ddof=1) / np.sqrt(len(shares))
    for name, row in (("mean", np.mean(shares, axis=0)), ("its standard error", errors)):
        print(f"{name:34}", *(f"{one:12.1%}" for one in row))
    return verdict(checks)


if __name__ == "__main__":
    sys.exit(main())
