"""How often the 95% intervals of real studies hold the true excess, and how often verdicts err.

    python benchmarks/interval_coverage.py [--replicates 200] [--store DIR] [--no-networks]

One large study is computed, and small ones are drawn from its replicates and ranked as the report
ranks them. A method's true excess is its mean squared distance from the floor's estimate over all
the replicates, relative to the floor's MSE.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from in_process import computed
from signalbench.evaluation.excess import excess_interval
from signalbench.evaluation.findings import find
from signalbench.evaluation.ranking import RankedMethod, Ranking, rank_scenario
from signalbench.measures.statistics import Errors
from signalbench.study.file import Study
from signalbench.study.plan import make_plan

SIZES = (1, 2, 3, 5, 10)  # replicates in a small study
STUDIES, ROWS = 400, 1000
LEAST_COVERAGE = 0.93  # of the median case, at each size from two replicates up
MOST_FALSE_VERDICTS = 0.05
TWINS = "lstm"  # its settings differ by so little that only their seeds tell them apart


def large_study(replicates: int, networks: bool) -> Study:
    variances = ["process_variance", "noise_variance"]
    linear = {"scenarios": ["stationary", "walk"]}
    decays = [None, 0.010001, 0.010002]  # the default, and the same under other seeds
    trained = [
        {"method": "tlfn", "scenarios": ["stationary"]},
        {"method": TWINS, "scenarios": ["walk"], "grid": {"weight_decay": decays}},
    ]
    return Study(
        name="coverage",
        seed=2,  # the interval's form was chosen on seed 1
        steps=ROWS,
        replicates=replicates,
        tasks=["predict"],
        scenarios=[
            {"name": "stationary", "model": "noisy_ar1", "phi": 0.9},
            {"name": "walk", "model": "noisy_ar1", "phi": 1, "noise_variance": 2},
            {"name": "growth", "model": "nonlinear_growth"},
        ],
        methods=[
            {"method": "previous_value", **linear},
            {"method": "autoregression", **linear},
            {"method": "kalman", "label": "kalman_fitted", "fit": variances, **linear},
            {"method": "kalman", "label": "wrong_noise", "assume": {"noise_variance": 5}, **linear},
            {"method": "kalman", "label": "wrong_phi", "assume": {"phi": 0.98}, **linear},
            {"method": "extended_kalman", "scenarios": ["growth"]},
            {"method": "bootstrap", "particles": 200, "scenarios": ["growth"]},
            *(trained if networks else ()),
        ],
    )


def true_excess(errors: Errors) -> float:
    return float(errors.distance.mean() / errors.floor.mean())


def coverage(whole: RankedMethod, draws: np.ndarray) -> tuple[float, float]:
    """The share of small studies covered by our interval, and by the plain symmetric one."""
    errors = whole.errors(squared=True)
    truth = true_excess(errors)
    ours, plain = [], []
    for draw in draws:
        squared, floor = errors.loss[draw], errors.floor[draw]
        for found, distance in ((ours, errors.distance[draw]), (plain, None)):
            lone = len(draw) == 1 and whole.contender.method.learns and found is ours
            part = Errors(squared, errors.rows, floor, distance, trained_on=ROWS if lone else None)
            low, high = excess_interval(part)
            found.append(low <= truth <= high)
    return float(np.mean(ours)), float(np.mean(plain))


def called_worse(league: list[RankedMethod], draw: np.ndarray) -> set[str]:
    (small,) = rank_scenario([one.scores[index] for one in league for index in draw], [], "mse")
    return {one.label for one in small.methods if one.verdict == "worse"}


def verdicts(ranking: Ranking, draws: np.ndarray) -> tuple[float, float]:
    """How often any of the equal methods is called worse, and how often previous_value is."""
    wrong, right = [], []
    for draw in draws[:400]:
        wrong.append(TWINS in called_worse(ranking.settings_of(TWINS), draw))
        right.append("previous_value" in called_worse(ranking.ranked, draw))
    return float(np.mean(wrong)), float(np.mean(right))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--store", type=Path, help="keep the computed cells here, to reuse them")
    parser.add_argument("--no-networks", dest="networks", action="store_false")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        plan = make_plan(large_study(options.replicates, options.networks))
        rankings = find(computed(plan, options.store or Path(scratch))).headlines

    rng = np.random.default_rng(0)
    orders = rng.permuted(np.tile(np.arange(options.replicates), (STUDIES, 1)), axis=1)
    draws = {size: orders[:, :size] for size in SIZES}
    draws[1] = np.arange(options.replicates)[:, None]

    def show(name: str, cells: list[str]) -> None:
        print(f"{name:<44}" + "".join(f"{cell:>15}" for cell in cells))

    show("Coverage (plain interval), by replicates", [str(size) for size in SIZES])
    shares = defaultdict(list)
    for ranking in rankings:
        for one in sorted(ranking.tops, key=lambda one: one.label):
            for size in SIZES:
                shares[size].append(coverage(one, draws[size]))
            cells = ["{:.1%} ({:.1%})".format(*shares[size][-1]) for size in SIZES]
            excess = true_excess(one.errors(squared=True))
            show(f"{ranking.scenario.name}, {one.label}, {excess:.1%}", cells)
    for average in (np.median, np.mean):
        cells = ["{:.1%} ({:.1%})".format(*average(shares[size], axis=0)) for size in SIZES]
        show(average.__name__, cells)
    wrong = (0.0,)
    if options.networks:
        walk = next(ranking for ranking in rankings if ranking.scenario.name == "walk")
        wrong, right = zip(*(verdicts(walk, draws[size]) for size in SIZES), strict=True)
        show("walk: one of three equals is called worse", [f"{share:.1%}" for share in wrong])
        show("walk: previous_value is called worse", [f"{share:.1%}" for share in right])

    least = min(np.median(shares[size], axis=0)[0] for size in SIZES[1:])
    return 0 if least >= LEAST_COVERAGE and max(wrong) <= MOST_FALSE_VERDICTS else 1


if __name__ == "__main__":
    sys.exit(main())
