"""The map, and names in other scripts."""

import numpy as np
import pytest
from PIL import Image

from report.reports import findings_of, sheet
from signalbench.core.beliefs import Belief
from signalbench.report.figures import fonts
from signalbench.report.figures.accuracy import excess
from signalbench.report.figures.forecast import Plotted, draw, save_forecast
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


def test_the_map_groups_methods_by_what_they_are_given(tmp_path):
    scenarios = [{"name": "walk", "model": "noisy_ar1", "grid": {"train_steps": [50, 1000]}}]
    wrong = {"method": "kalman", "label": "wrong", "assume": {"noise_variance": 9}}
    methods = [{"method": "smoother"}, {"method": "tutored"}, wrong, {"method": "kalman"}]
    findings = findings_of(tmp_path, scenarios=scenarios, methods=methods)
    (axes,) = overview(findings.headlines).figure.axes
    labels, names, groups = (
        [" ".join(one.get_text().split()) for one in texts if one.get_in_layout()]
        for texts in (axes.get_xticklabels(), axes.get_yticklabels(), axes.texts)
    )
    assert names == ["walk, 50 rows", "walk, 1,000 rows"]
    assert dict(zip(labels, groups, strict=True)) == {
        "kalman": "given the true model",
        "wrong": "given a model that may be flawed",
        "tutored": "given true states but no model",
        "smoother": "given observations alone",
    }


def test_each_interval_is_drawn_beside_its_label(tmp_path):
    methods = [{"method": "smoother"}, {"method": "kalman"}, {"method": "previous_value"}]
    (result,) = findings_of(tmp_path, methods=methods, tasks=["predict", "filter"]).scenarios
    panels = excess(result.rankings, result.headline).figure.axes
    labels = [tick.get_text() for tick in panels[0].get_yticklabels()]
    table = sheet(tmp_path, "ranking", "task == 'predict'")
    for axes, (_, rows) in zip(panels, table.groupby("target", sort=False), strict=False):
        bars = (bar for lines in axes.collections[:-1] for bar in lines.get_segments())
        drawn = {labels[int(bar[0, 1])]: bar[:, 0].tolist() for bar in bars}
        for row in rows.iloc:
            assert drawn[row.label] == pytest.approx([row.excess_low, row.excess_high])


def test_a_wild_value_does_not_flatten_the_forecast():
    observed = np.sin(np.arange(100.0))
    observed[40] = 500
    ahead = Belief(np.zeros((2, 1)), np.ones((2, 1)))
    drawing = draw([Plotted("y", observed, ahead, np.arange(102))])
    low, high = drawing.figure.axes[0].get_ylim()
    assert -3 < low < -1.96 and 1.96 < high < 3 and "odd value" in drawing.caption
