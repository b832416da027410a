"""`kalman_net` against the figures of its paper (Revach et al. 2022), on five training series.

    python benchmarks/kalman_net.py

Each fit has 10,000 training rows, a tenth of the paper's, and default settings.
"""

import sys

from learned_cases import LORENZ, ROWS, SEEDS, Targets, fit, sample, score

PUBLISHED = {"order 2": -27.07, "rotated": -27.32}


def main():
    targets = Targets()
    for name, published in PUBLISHED.items():
        model, assume, _ = LORENZ[name]
        test = sample(model, 2000, range(100, 103))
        scores = [
            score(fit("kalman_net", model, sample(model, ROWS, [seed]), seed, assume=assume), test)
            for seed in SEEDS
        ]
        title = f"{name}, dB (published: {published})"
        targets.at_most(title, [one.decibels for one in scores], published + 0.5)
        targets.within("  coverage", [one.coverage for one in scores], 0, 1)
    return targets.met


if __name__ == "__main__":
    sys.exit(not main())
