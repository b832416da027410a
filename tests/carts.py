"""Runs of a cart on a rail, and comparisons of them without a report."""

import numpy as np
import pandas as pd

import signalbench as sb
from signalbench.evaluation.findings import find
from studies import computed

PLUGIN = __file__
GIVEN = {"label": "given", "method": "kalman", "assume": {"model": "cart"}, "start": "model"}
TUNED = GIVEN | {"label": "tuned", "fit_to": "states"}
COLUMNS = {"column": "reading", "known_inputs": ["push"], "states": ["place"], "recording": "run"}


class Cart(sb.Model):
    state_names = ("speed", "place")
    input_count = 1

    shaking: sb.Variance = 0.04
    noise: sb.Variance = 1.0

    def initial(self):
        return sb.Normal([0, 0], [1, 4])

    def transition(self, x, step):
        return sb.Normal([0.9 * x[0] + step.inputs[0], x[1] + x[0]], [self.shaking, 0.01])

    def observation(self, x, step):
        return sb.Normal(x[1], self.noise)


def runs(lengths=(150,) * 4, seed=0, **truth):
    """Named a, b, c and so on."""
    parts = []
    for number, rows in enumerate(lengths):
        push = np.random.default_rng([seed, number]).normal(0, 0.3, rows)
        run = sb.simulate(Cart(**truth), rows, inputs=push, seed=100 * seed + number)
        columns = {"run": chr(97 + number), "t": 2 * np.arange(rows), "push": push}
        columns["reading"] = run.observations[:, 0]
        parts.append(pd.DataFrame(columns | dict(zip(Cart.state_names, run.states.T, strict=True))))
    return pd.concat(parts, ignore_index=True)


def study(folder, frame, methods=(GIVEN,), plugins=(), **keys):
    folder.mkdir(exist_ok=True)
    frame.to_csv(folder / "runs.csv", index=False)
    scenario = {k: v for k, v in ({"data": "runs.csv"} | COLUMNS | keys).items() if v is not None}
    plugins = [PLUGIN, *plugins]
    return {"scenarios": [scenario], "methods": methods, "plugins": plugins, "tasks": ["filter"]}


def ranking(folder, *arguments, **keys):
    return find(computed(folder, **study(folder, *arguments, **keys))).scenarios[0].headline


def by_label(ranking):
    return {one.label: one for one in ranking.methods}
