"""The yardstick's own error, and what becomes of a reference that is beaten."""

from dataclasses import replace

import numpy as np
import pytest

from signalbench.evaluation.excess import excess_interval
from signalbench.evaluation.findings import find
from signalbench.filters import choice
from signalbench.measures.statistics import Errors
from signalbench.methods import floor
from studies import computed


def test_a_method_that_clearly_beats_the_reference_takes_its_place(tmp_path, monkeypatch):
    monkeypatch.setattr(
        floor, "candidates", lambda _: [choice.Candidate("extended_kalman", "approximate")]
    )
    scenario = {"model": "nonlinear_growth"}
    methods = [{"method": "grid_filter", "points": 128}, {"method": "bootstrap", "particles": 20}]
    results = computed(
        tmp_path, scenarios=[scenario], methods=methods, steps=600, tasks=["filter"], replicates=3
    )
    (ranking,) = find(results).scenarios[0].rankings
    assert ranking.yardstick == "reference"
    assert [one.excess > 0 for one in ranking.methods] == [False, True]
    assert ranking.methods[0].excess == pytest.approx(0, abs=1e-12)
    assert "grid_filter" in ranking.methods[1].scores[0].floor.how


def test_the_floors_error_raises_the_upper_end_of_an_excess():
    squares = np.random.default_rng(0).chisquare(20, (2, 3, 128))
    errors = Errors(squares[0] + 0.1 * squares[1], 2560, floor=squares[0])
    (low, high), wider = excess_interval(errors), excess_interval(replace(errors, floor_error=0.01))
    assert wider == pytest.approx((low, 1.01 * (1 + high) - 1))
