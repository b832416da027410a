"""The map, and names in other scripts."""

import numpy as np
import pytest
from PIL import Image

from report.reports import findings_of, sheet
from signalbench.core.beliefs import Belief
from signalbench.report.figures import fonts
from signalbench.report.figures.forecast import save_forecast
from signalbench.report.figures.overview import SHADES, STEPS, brief, overview

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # such as a missing glyph


def test_the_map_shows_each_excess_and_marks_failures(tmp_path):
    scenarios = [{"name": "ar", "model": "noisy_ar1", "grid": {"phi": [0.5, 1]}}]
    methods = [
        {"method": "kalman"},
        {"method": "mean"},
        {"method": "smoother", "scenarios": ["ar phi=1"]},
        {"method": "smoother", "label": "broken", "bias": 1e300},
    ]
    findings = findings_of(tmp_path, scenarios=scenarios, methods=methods)
    (axes,) = overview(findings.headlines).figure.axes
    labels, names = (
        [tick.get_text() for tick in axis.get_ticklabels()] for axis in (axes.xaxis, axes.yaxis)
    )
    written = {one.get_position(): one.get_text() for one in axes.texts if not one.get_in_layout()}
    (mesh,) = axes.collections
    colours = mesh.to_rgba(mesh.get_array())
    table = sheet(tmp_path, "ranking", "headline == 'yes'")
    assert len(written) == len(table) == 7
    for row in table.iloc:
        x, y = labels.index(row.label), names.index(row.scenario)
        assert written[x, y] == ("failed" if row.label == "broken" else brief(row.excess))
        if row.label != "broken":
            assert colours[y, x] == pytest.approx(SHADES[sum(row.excess > s for s in STEPS)])


@pytest.mark.parametrize("installed", [True, False])
def test_names_in_any_script_are_told_apart(tmp_path, monkeypatch, installed):
    if not installed:
        monkeypatch.setattr(fonts, "_installed", list)
        monkeypatch.setattr(fonts, "_font_for", fonts._font_for.__wrapped__)
    pictures = []
    for title in ("売上 बिक्री ยอด", "気温 मौसमी ฝนต"):
        ahead = Belief(np.ones((2, 1)), np.ones((2, 1)))
        save_forecast([(title, np.arange(8.0), ahead, np.arange(10))], tmp_path / "figure.png")
        pictures.append(np.array(Image.open(tmp_path / "figure.png")))
    assert (pictures[0] != pictures[1]).any()
