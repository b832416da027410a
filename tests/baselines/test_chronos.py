import shutil
from pathlib import Path

import numpy as np
import pytest

from fitting import forecast, later_mse, predicted
from signalbench.baselines import pretrained
from signalbench.errors import InputError, MachineError
from signalbench.methods.chronos import Chronos

TINY = Chronos(weights="amazon/chronos-bolt-tiny", context=96)
VALUES = 50 + 10 * np.sin(np.arange(150) * np.pi / 6) + np.random.default_rng(0).normal(size=150)


@pytest.fixture(scope="module")
def pipeline():
    try:
        return pretrained.load(TINY.weights, TINY.fingerprint())
    except MachineError as error:
        pytest.skip(str(error))


def test_every_step_is_the_pipelines_own_forecast(pipeline):
    import torch

    theirs, _ = pipeline.predict_quantiles(torch.tensor(VALUES[24:120]), 5)
    theirs = theirs[0].mean(dim=-1).numpy()
    np.testing.assert_allclose(forecast(TINY, VALUES[:120], 5).mean[:, 0], theirs, rtol=1e-4)
    rolling = predicted(TINY, VALUES, trained=100, horizon=5)
    assert rolling.observation.mean[124, 0] == pytest.approx(theirs[4], rel=1e-4)
    assert later_mse(rolling, VALUES, 100) < 5  # the series' variance is 51


def test_later_rows_change_nothing_before_them(pipeline):
    changed = np.concatenate([VALUES[:110], np.full(20, np.nan), VALUES[130:] + 1000])
    before, after = (predicted(TINY, y, trained=100).observation for y in (VALUES, changed))
    np.testing.assert_allclose(after.quantiles[:111], before.quantiles[:111], rtol=1e-5)
    assert np.isfinite(after.quantiles).all()


def test_a_folder_serves_as_a_name_does_and_its_content_is_its_fingerprint(pipeline, tmp_path):
    from huggingface_hub import try_to_load_from_cache

    shutil.copytree(
        Path(try_to_load_from_cache(TINY.weights, "config.json")).parent, tmp_path / "w"
    )
    local = TINY.model_copy(update={"weights": str(tmp_path / "w")})
    np.testing.assert_allclose(forecast(local, VALUES, 2).mean, forecast(TINY, VALUES, 2).mean)
    before, config = local.fingerprint(), tmp_path / "w" / "config.json"
    config.write_text(config.read_text() + "\n")
    assert local.fingerprint() != before
    with pytest.raises(InputError, match="there is no folder"):
        Chronos(weights=str(tmp_path / "absent")).fingerprint()


def test_without_the_package_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(pretrained, "find_spec", lambda name: None)
    with pytest.raises(MachineError, match=r"pip install 'signalbench\[chronos\]'"):
        TINY.fingerprint()
