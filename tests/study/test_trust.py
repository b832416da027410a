"""What a run promises whatever its methods do, and however it ends."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import signalbench as sb
from signalbench.execution import publishing, schedule
from signalbench.execution.folders import Folders
from signalbench.execution.store import Store
from signalbench.report import text
from studies import computed, planned

PLUGIN = """
from pathlib import Path
import numpy as np, pandas as pd, signalbench as sb

class Own(sb.Method):
    def estimate(self, fitted, series, task):
        y = pd.DataFrame(series.observations)
        past = y.ffill().shift(task.horizon).fillna(0)
        return sb.Estimate(observation=sb.Belief(np.array({})))
"""


def outcome(folder, formula, **study):
    (folder / "own.py").write_text(PLUGIN.format(formula))
    results = computed(folder, plugins=["own.py"], methods=[{"method": "own"}], **study)
    return results.outcome(results.plan.cells[0])


@pytest.mark.parametrize(
    ("formula", "horizon", "leaks"),
    [
        ("past", 1, False),
        ("past + np.random.default_rng().normal(size=y.shape)", 1, False),
        ("past.rolling(5, min_periods=1, center=True).mean()", 1, True),
        ("0.9 * past + 0.1 * y.fillna(0)", 1, True),
        ("y.ffill().shift(1).fillna(0)", 3, True),
        ("0.5 * past + 0.5 * y.mean()", 1, True),
        ("y.interpolate().shift(1).fillna(0)", 1, True),
    ],
)
def test_a_method_that_looks_ahead_fails_its_cell(tmp_path, save, formula, horizon, leaks):
    y = np.random.default_rng(0).normal(size=400).cumsum()
    y[[40, 41, 300]] = np.nan
    scenarios = [{"data": save(y=y).name, "column": "y"}]
    failure = outcome(tmp_path, formula, scenarios=scenarios, horizons=[horizon]).failure
    assert "looks ahead" in failure if leaks else not failure


def test_a_cell_is_outdated_by_a_file_that_its_plugin_read(tmp_path):
    (tmp_path / "gain_1.txt").write_text("0.5")
    assert not outcome(
        tmp_path, "past * np.loadtxt(Path(__file__).with_name(f'gain_{task.horizon}.txt'))"
    ).failure
    methods = [{"method": "own"}, {"method": "mean"}, {"method": "ensemble"}]
    plan, store = planned(tmp_path, plugins=["own.py"], methods=methods), Store(tmp_path / ".store")
    (tmp_path / "gain_1.txt").write_text("0.5")
    assert not schedule.outdated_keys(plan, store)
    (tmp_path / "gain_1.txt").write_text("0.6")
    outdated = schedule.outdated_keys(plan, store)
    labels = {cell.contender.label for cell in plan.cells if cell.key in outdated}
    assert "own" in labels and "mean" not in labels
    schedule.discard(plan, store, outdated)
    assert outdated <= schedule.missing_keys(plan, store)


@pytest.mark.parametrize("killed", [False, True])
def test_results_are_all_old_or_all_new_wherever_publishing_stops(tmp_path, monkeypatch, killed):
    def publish(folders, version, names):
        with publishing.drafting(folders) as draft:
            (draft / "winners").mkdir()
            for name in names:
                (draft / name).write_text(version)

    old, new = ["run.json", "winners/1.npz", "winners/3.npz"], ["winners/1.npz", "winners/2.npz"]
    replace, seen = Path.replace, set()
    for stop in range(5):
        folders, calls = Folders(tmp_path / str(stop), Store(tmp_path)), itertools.count()
        publish(folders, "old", old)

        def stopping(path, target, stop=stop, calls=calls):
            if (call := next(calls)) == stop or (killed and call > stop):
                raise KeyboardInterrupt
            return replace(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", stopping)
            try:
                publish(folders, "new", new)
            except KeyboardInterrupt:
                seen.add("stopped")
        with publishing.reading(folders.results):
            there = (name for name in {*old, *new} if (folders.results / name).exists())
            found = {name: (folders.results / name).read_text() for name in there}
        assert found in (dict.fromkeys(old, "old"), dict.fromkeys(new, "new"))
        seen |= set(found.values())
    assert seen == {"stopped", "old", "new"}


@settings(derandomize=True, max_examples=300)
@given(st.text("'=-+@ \t5.a"))
def test_guarded_text_is_read_back_as_it_was(words):
    guarded = text.spreadsheet(words)
    assert text.from_spreadsheet(guarded) == words
    assert not guarded.lstrip().startswith(("=", "+", "@"))


def test_a_panels_ids_join_and_its_winners_cannot_be_swapped(tmp_path):
    ids = ["-5", "=1+1", "'-a"]
    y = np.random.default_rng(0).normal(size=120)
    frame = pd.DataFrame({"shop": np.repeat(ids, 40), "t": np.tile(range(40), 3), "y": y})
    results = sb.compare(frame, "y", time="t", id="shop", methods=["mean"], out=tmp_path)
    assert set(results.ranking.id.dropna()) == set(results.winner) == set(ids)
    assert "'=1+1" in (tmp_path / "ranking.csv").read_text()
    (tmp_path / "winners/1.npz").write_bytes((tmp_path / "winners/2.npz").read_bytes())
    with pytest.raises(sb.InputError, match="do not belong together"):
        sb.StudyResults(tmp_path).forecast()
