"""Whether each filter, smoother, fit and interval is right or flagged, on random problems.

    python benchmarks/random_problems.py [--first 100000] [--count 1000] [--only NAME] [--verbose]

Each problem has a seed of its own. problems/kinds.py draws them, problems/exact.py solves them, and
problems/judging.py says what counts as right. Seeds below 100,000 are for mending faults, and the
rest for published figures.
"""

import argparse
import sys
from collections import Counter, defaultdict
from typing import get_args

import numpy as np

from problems.judging import Outcome, judge
from problems.kinds import problem

MOST_SILENT, LEAST_RIGHT, MOST_FALSE_FLAGS = 0.005, 0.95, 0.02


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=100_000, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--only", default="", help="a pattern in the algorithms' names")
    parser.add_argument("--kind", default="", help="the problems whose kinds hold this")
    parser.add_argument("--verbose", action="store_true", help="list all that is not plainly right")
    options = parser.parse_args()
    counts, covered = defaultdict(Counter), []
    for seed in range(options.first, options.first + options.count):
        drawn = problem(seed)
        for result in judge(drawn, seed, options.only) if options.kind in drawn.kind else ():
            counts[result.algorithm][result.outcome] += 1
            covered += [] if result.covered is None else [result.covered]
            if result.outcome == "silently wrong" or (options.verbose and result.detail):
                where = f"{seed} ({drawn.kind}, {len(drawn.y)} rows) {result.algorithm}"
                print(f"{where}: {result.outcome}: {result.detail[:120]}", flush=True)
    total = sum(counts.values(), Counter())
    print("| Algorithm | " + " | ".join(one.capitalize() for one in get_args(Outcome)) + " |")
    for name, own in [*sorted(counts.items()), ("all", total)]:
        print(f"| {name} | " + " | ".join(f"{own[one]:,}" for one in get_args(Outcome)) + " |")
    right = total["right"] + total["right but flagged"]
    silent, false = total["silently wrong"] / total.total(), total["right but flagged"] / right
    print(f"{right / total.total():.1%} right, of which {false:.1%} flagged")
    print(f"{silent:.2%} silently wrong")
    if covered:
        print(f"{np.mean(covered):.1%} of {len(covered):,} intervals hold the true value")
    met = (
        silent <= MOST_SILENT and right >= LEAST_RIGHT * total.total() and false <= MOST_FALSE_FLAGS
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
