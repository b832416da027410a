"""`kalman_net` against the figures of its paper (Revach et al. 2022), on five training series.

    python benchmarks/kalman_net.py

Each fit has 10,000 training rows, a tenth of the paper's, and default settings. The paper's flow
was trained on far more rows, of the trajectory that it was tested on. So that figure is shown for
one fit, and is no target.
"""

import sys

from learned_cases import LORENZ, ROWS, SEEDS, Targets, fit, sample, score

PUBLISHED = {"order 2": -27.07, "rotated": -27.32, "flow": -11.28}


def main():
    targets = Targets()
    for name, (model, assume, _) in LORENZ.items():
        test, compared = sample(model, 2000, range(100, 103)), name != "flow"
        scores = [
            score(fit("kalman_net", model, sample(model, ROWS, [seed]), seed, assume=assume), test)
            for seed in (SEEDS if compared else [0])
        ]
        limit = PUBLISHED[name] + 0.5 if compared else None
        title = f"{name}, dB (published: {PUBLISHED[name]})"
        targets.at_most(title, [one.decibels for one in scores], limit)
        targets.within("  coverage", [one.coverage for one in scores], 0, 1)
    return targets.met


if __name__ == "__main__":
    sys.exit(not main())
