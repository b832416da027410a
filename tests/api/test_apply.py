import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fitting import NILE, nile
from signalbench.core.beliefs import Z95
from signalbench.evaluation.winner import Choice
from signalbench.execution import compute
from signalbench.execution.store import Store
from signalbench.winners.refitting import store_winners
from studies import planned

STORED = Path(__file__).with_name("format_1")  # the structural model of the Nile; never rewrite it


@pytest.fixture
def crown(tmp_path):
    """Store a method as the winner of each scenario."""

    def crown(method, *scenarios, **study):
        plan = planned(tmp_path, scenarios=scenarios, methods=[method], **study)
        choices = [
            Choice(c.scenario, c.contender, *c.pairing.scored[0], "best") for c in plan.cells
        ]
        store_winners(plan, Store(tmp_path / ".store"), tmp_path, choices)
        return tmp_path

    return crown


@pytest.fixture
def apply(command):
    return lambda *words: pd.read_csv(io.StringIO(command("apply", *words).out))


def test_a_winner_stored_in_format_1_still_opens(apply):
    last = apply(STORED, NILE).iloc[-1]
    assert (last.row, last.time) == (101, 1971) and np.isnan(last.observed)
    # The filtered level of 1970 is 798.37 with variance 4032, at the published variances.
    assert last.predicted == pytest.approx(798.37, abs=0.1)
    assert last.upper - last.predicted == pytest.approx(Z95 * (4032 + 1469 + 15099) ** 0.5, abs=0.1)


def test_new_rows_alone_continue_the_fitted_series(apply, save):
    flows = [*nile(), np.nan, 800, 950, 700]
    whole = apply(STORED, save(year=range(1871, 1975), flow=flows))
    for first, stop in ((95, 104), (100, 104), (101, 104), (101, 102)):
        part = apply(STORED, save(year=range(1871 + first, 1871 + stop), flow=flows[first:stop]))
        np.testing.assert_allclose(part.predicted, whole.predicted[first : stop + 1])


def test_a_code_for_missing_is_known_among_few_new_rows(apply, save):
    coded, blank = (
        apply(STORED, save(year=[1971, 1972, 1973], flow=[800, gap, 700])) for gap in (-999, None)
    )
    pd.testing.assert_frame_equal(coded, blank)


@pytest.mark.parametrize("columns", [{}, {"year": [1900, 1901]}, {"year": [1700, 1701]}])
def test_another_series_is_not_given_that_history(apply, save, columns):
    assert apply(STORED, save(**columns, flow=[5.0, 6.0])).predicted[1] == pytest.approx(5)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"year": [1971, 1972], "level": [1, 2]}, "unknown column 'flow'"),
        ({"year": [1971, 1976], "flow": [1, 2]}, "a gap of 5 steps"),
        ({"day": ["1971-01-01", "1971-01-02"], "flow": [1, 2]}, "'1971-01-01' is not a number"),
        ({"flow": [None, None]}, "column 'flow' has no values"),
    ],
)
def test_a_file_unlike_the_fitted_one_is_refused(command, save, columns, message):
    assert message in command("apply", STORED, save(**columns), status=2).err


def test_an_unsound_winner_is_refused(command, tmp_path):
    def refusal():
        return command("apply", tmp_path, NILE, status=2).err

    assert "holds no winner" in refusal()
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    record, arrays = tmp_path / "winners/1.json", tmp_path / "winners/1.npz"
    content, stored = json.loads(record.read_text()), dict(np.load(arrays))
    for change, message in (({"format": 99}, "has format 99"), ({"method": "mine"}, "--plugin")):
        record.write_text(json.dumps(content | change))
        assert message in refusal()
    record.write_text(json.dumps(content | {"code": "older"}))
    np.savez(arrays, **stored | {"probe": stored["probe"] + 1})
    assert "no longer gives its stored predictions" in refusal()
    np.savez(arrays, **stored | {"history": np.array([{}])})  # would need unpickling
    assert "damaged" in refusal()
    arrays.write_bytes(arrays.read_bytes()[:100])
    assert "damaged" in refusal()


def test_an_unchanged_rerun_refits_nothing(crown, apply, monkeypatch):
    entries = {"method": "autoregression"}, {"data": NILE, "column": "flow"}
    first = apply(crown(*entries), NILE)
    monkeypatch.setattr(compute, "fit", None)
    pd.testing.assert_frame_equal(apply(crown(*entries), NILE), first)


@pytest.mark.parametrize(
    "method",
    [
        {"method": "previous_value"},
        {"method": "hmm"},
        {"method": "lstm", "rounds": 2},
        {"method": "tlfn", "rounds": 2},
        {"method": "kalman", "assume": {"model": "noisy_ar1"}, "fit": ["noise_variance"]},
    ],
    ids=lambda method: method["method"],
)
def test_any_kind_of_method_predicts_to_its_horizon(crown, apply, method):
    table = apply(crown(method, {"data": NILE, "column": "flow"}, horizons=[3]), NILE)
    assert table.time.tolist() == list(range(1871, 1974))
    assert ((table.lower < table.predicted) & (table.predicted < table.upper)).all()


def test_inputs_drive_the_step_after_the_last_row(crown, apply, save):
    cause, schedule = np.random.default_rng(0).normal(size=(2, 100))
    values = 2 * np.roll(cause, 1) + schedule
    path = save(y=values, u=cause, s=schedule)
    scenario = {"data": path, "column": "y", "inputs": "u", "known_inputs": "s"}
    folder = crown({"method": "autoregression"}, scenario)
    table = apply(folder, save("new.csv", y=[*values, None], u=[*cause, None], s=[*schedule, 7]))
    assert table.predicted[100] == pytest.approx(2 * cause[-1] + 7, abs=1e-4)


def test_a_transformation_needs_only_its_sources(crown, apply, save):
    demand = np.random.default_rng(1).normal(size=100)
    scenario = {"data": save(demand=demand, price=5 + 2 * demand), "column": "demand"}
    method = {"method": "autoregression", "learns_from": "states"}
    folder = crown(method, scenario | {"states": "price"}, tasks=["filter"])
    table = apply(folder, save("new.csv", demand=[1, 3]))
    np.testing.assert_allclose(table.predicted, [7, 11], atol=1e-6)


def test_several_scenarios_and_columns(crown, apply, command, save):
    path = save(**{"a": nile(), "=b": -nile()})
    one, both = {"data": path, "column": "a"}, {"data": path, "column": ["a", "=b"]}
    folder = crown({"method": "previous_value"}, one | {"name": "one"}, both | {"name": "both"})
    assert "--scenario: one, both" in command("apply", folder, path, status=2).err
    last = apply(folder, path, "--scenario", "both").tail(2)
    assert (last.column.tolist(), last.predicted.tolist()) == (["a", "'=b"], [740, -740])
