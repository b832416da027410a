"""A slice of benchmarks/random_problems.py: a problem of each kind, against its exact answer."""

from dataclasses import replace
from pathlib import Path

import pytest


@pytest.fixture
def problems(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    from problems import judging, kinds

    return kinds.problem, judging.judge


@pytest.mark.parametrize("seed", [0, 3, 4, 5, 6, 7, 8, 9])
def test_every_result_is_right_or_flagged(problems, seed):
    draw, judge = problems
    results = list(judge(draw(seed), seed))
    assert [one for one in results if one.outcome in ("silently wrong", "refused")] == []
    assert sum(one.outcome == "right" for one in results) > len(results) / 2


def test_a_wrong_answer_is_seen(problems):
    draw, judge = problems
    problem = draw(3)
    misread = replace(problem, y=problem.y + 0.1 * problem.model.noise_variance**0.5)
    outcomes = {one.algorithm: one.outcome for one in judge(misread, 3, only="extended")}
    assert outcomes["extended_kalman filter"] == "silently wrong"
