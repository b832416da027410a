"""What releases stored and computed. The files beside this one are never made again."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from signalbench.backends.c import build
from signalbench.cli import main
from signalbench.evaluation.findings import find
from signalbench.report.sheets import write_sheets
from studies import computed, planned

HERE = Path(__file__).parent
SEEDS = json.loads((HERE / "series_seeds.json").read_text())
WITH_PARTICLES = ("bootstrap", "ensemble_kalman", "learned_filter_without_physics")


def same_particles():
    """The files were made with AVX-512. Narrower vectors draw other random numbers."""
    return "__AVX512F__" in build._identity(build._compiler())


def reseeded(folder, copy):
    """A copy of a winner that draws other particles, and so shows its Monte Carlo error."""
    shutil.copytree(folder, copy, dirs_exist_ok=True)
    record = copy / "winners" / "1.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"seed": 7}))
    return copy


@pytest.mark.parametrize("folder", sorted(HERE.glob("format_1/*")), ids=lambda path: path.name)
def test_a_stored_winner_gives_its_predictions(folder, capsys):
    """Each was fitted on the first 160 rows of series.csv."""
    assert main(["apply", str(folder), str(HERE / "series.csv")]) == 0
    then = pd.read_csv(folder / "predictions.csv")
    now = pd.read_csv(io.StringIO(capsys.readouterr().out))
    now = now[then.columns][: len(then)]
    if folder.name == "bootstrap" and not same_particles():
        assert (now - then).abs().mean().max() < 0.03 * (then.upper - then.lower).median()
    else:
        np.testing.assert_allclose(now, then, rtol=1e-5)


@pytest.mark.parametrize("folder", sorted(HERE.glob("format_2/*")), ids=lambda path: path.name)
def test_a_winner_of_format_2_gives_its_predictions_and_forecasts(folder, tmp_path, capsys):
    """Each was fitted on the first 160 rows of signals.csv, or 66 of each series in panel.csv."""
    file = HERE / ("panel.csv" if folder.name.startswith("panel") else "signals.csv")
    commands = {"predictions": ["apply", file], "forecast": ["forecast", "--steps", 8]}

    def answer(results, command, *words):
        assert main([command, str(results), *map(str, words)]) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out))

    for stored in folder.glob("*.csv"):
        then = pd.read_csv(stored)
        now = answer(folder, *commands[stored.stem])[then.columns]
        if folder.name in WITH_PARTICLES:
            other = answer(reseeded(folder, tmp_path), *commands[stored.stem])[then.columns]
            assert ((now - then).abs().mean() <= 2 * (now - other).abs().mean()).all()
        if folder.name not in WITH_PARTICLES or same_particles():
            # This one's sums are now in another order, which in time flips a resampling.
            rows = 100 if folder.name == "learned_filter_without_physics" else None
            np.testing.assert_allclose(
                now[:rows], then[:rows], rtol=1e-5, atol=1e-5 * then.predicted.std()
            )


@pytest.mark.parametrize(("shift", "status"), [(0, 0), (0.3, 2)])
def test_a_winner_opens_with_other_particles_but_not_with_a_bias(tmp_path, shift, status):
    arrays = reseeded(HERE / "format_1" / "bootstrap", tmp_path) / "winners" / "1.npz"
    stored = dict(np.load(arrays))
    np.savez(arrays, **stored | {"probe": stored["probe"] + shift})
    assert main(["apply", str(tmp_path), str(HERE / "series.csv")]) == status


@pytest.mark.parametrize("pinned", SEEDS, ids=lambda pinned: pinned["scenario"]["model"])
def test_a_scenario_keeps_its_seed_and_series(tmp_path, pinned):
    study = {"scenarios": [pinned["scenario"]], "methods": [{"method": "previous_value"}]}
    (replicate,) = planned(tmp_path, steps=8, **study).replicates
    assert replicate.seed("train") == pinned["seed"]
    split = replicate.simulate()
    for part in ("training", "test"):
        last = getattr(split, part).observations.ravel()[-3:]
        np.testing.assert_allclose(last, pinned[part], rtol=1e-9)


def test_the_miniature_study_keeps_its_scores(tmp_path):
    study = YAML(typ="safe").load(HERE.parent / "miniature.yaml")
    write_sheets(find(computed(tmp_path, **study)), tmp_path)
    now = pd.read_csv(tmp_path / "scores.csv")
    now["lags"] = [json.loads(settings).get("lags") or 0 for settings in now.settings]
    then = pd.read_csv(HERE / "miniature_scores.csv")
    both = then.merge(now, on=list(then.columns.drop("mse")), validate="1:1")
    assert len(both) == len(then)
    # Another CPU rounds differently, which resampling and training magnify.
    exact = both.label.isin(["previous_value", "kalman"])
    np.testing.assert_allclose(both.mse_y[exact], both.mse_x[exact], rtol=1e-8)
    tolerance = 0.01 if same_particles() else 0.1
    np.testing.assert_allclose(both.mse_y[~exact], both.mse_x[~exact], rtol=tolerance)
