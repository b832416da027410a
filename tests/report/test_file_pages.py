"""The page and printed summary of a data file, of a model fitted to it, and of many series."""

import html
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from report.reports import data_file, findings_of, results_of, sheet, walk
from signalbench.core.beliefs import Belief
from signalbench.core.tasks import Task
from signalbench.evaluation.findings import find
from signalbench.evaluation.forecasts import Forecast
from signalbench.evaluation.winner import choose_winners
from signalbench.report.summary import summary
from signalbench.report.write import write_report

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

VARIANCES = ["process_variance", "noise_variance"]
LEVEL = {"model": "noisy_ar1", "phi": 1}
NOISE = {"model": "noisy_ar1", "phi": 0.5}


def reported(findings, folder):
    printed = write_report(findings, folder / "out")
    source = (folder / "out" / "report.html").read_text()
    source = re.sub(r'src="data:[^"]*"', "", source)
    words = html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", source, flags=re.S))
    return SimpleNamespace(
        findings=findings,
        folder=folder / "out",
        source=source,
        page=" ".join(words.split()),
        printed=" ".join(printed.split()),
    )


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sales")
    values = 100 + walk(200)
    values[40] = 54321
    days = np.datetime64("2024-01-01") + np.arange(200)
    scenario = {"data": data_file(folder, day=days, sales=values), "column": "sales"}
    methods = [{"method": "reporter", "gain": 0.3}, {"method": "smoother", "bias": 1e300}]
    results = results_of(folder, scenarios=[scenario], methods=methods, tasks=["predict", "smooth"])
    results.plan.notes.append(f"Skipped, since {folder}/data.csv is short.")
    findings = find(results)
    belief = Belief(np.array([[101.0], [102], [103]]), np.ones((3, 1)))
    times = ["2024-07-19", "2024-07-20", "2024-07-21"]
    findings.forecasts[results.plan.scenarios[0]] = Forecast("reporter", belief, times)
    return reported(findings, folder)


@pytest.mark.parametrize("medium", ["page", "printed"])
def test_it_leads_with_the_series_and_the_forecast(sales, medium):
    words = getattr(sales, medium)
    assert 0 <= words.index("sales has 200 rows from 2024-01-01 to 2024-07-18, 1 day apart.") < 40
    assert (
        "The forecast of sales, by reporter, is 101.00 for 2024-07-19 (95% band 99.04 to 102.96) "
        "and 103.00 for 2024-07-21"
    ) in words[:300]
    coverage = sheet(sales.folder, "ranking").coverage[0]
    assert f"Warning: the 95% band of reporter held only {coverage:.1%} of the test rows" in words


@pytest.mark.parametrize("medium", ["page", "printed"])
def test_it_says_what_was_found_and_what_was_dropped(sales, medium):
    for words in (
        "sales has a season of 7 rows (1 week).",
        "modelled on logarithms",
        "54321 (line 42)",
        "The level shifts by 25.00 at line 102",
        "The task smooth is left out of data: the file has no column of true states",
        "Of 2 fits, 1 failed.",
    ):
        assert words in getattr(sales, medium)


def assert_a_forecasters_words(report):
    tables = [path.read_text() for path in (report.folder / "tables").iterdir()]
    for words in (report.source, report.printed, *tables):
        assert not re.findall("floor|league|cell", words, re.I)


def test_it_names_no_floor_league_cell_or_folder(sales):
    assert_a_forecasters_words(sales)
    assert "since data.csv is short" in sales.printed
    outputs = [path.read_bytes() for path in sales.folder.rglob("*.*")]
    for content in (*outputs, sales.printed.encode()):
        assert str(sales.folder.parent.parent).encode() not in content


@pytest.fixture(scope="module")
def modelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modelled")
    scenario = {"data": data_file(folder, t=np.arange(300) + 1700, y=walk(300)), "column": "y"}
    methods = [
        {"method": "kalman", "label": "level", "assume": LEVEL, "fit": VARIANCES},
        {"method": "kalman", "label": "noise", "assume": NOISE, "fit": VARIANCES},
    ]
    results = results_of(folder, scenarios=[scenario], methods=methods, tasks=["predict", "filter"])
    return reported(find(results), folder)


def test_fitted_parameters_are_written_and_shown(modelled):
    table = sheet(modelled.folder, "parameters")
    assert ",".join(table) == "scenario,label,replicate,parameter,estimate,lower,upper"
    level = table.query("label == 'level'").set_index("parameter").loc[VARIANCES]
    assert ((level.lower < [1, 9]) & (level.upper > [1, 9])).all()
    for row in level.iloc:
        shown = re.search(rf"level {row.name} (\S+) (\S+) to (\S+)", modelled.page).groups()
        assert list(map(float, shown)) == pytest.approx([row.estimate, row.lower, row.upper], 0.02)
    assert_a_forecasters_words(modelled)


def test_rival_models_are_compared_by_likelihood(modelled):
    aic = sheet(modelled.folder, "scores").set_index("label").aic
    lead = f"level fits the training rows best, {aic['noise'] - aic['level']:.1f} ahead of noise."
    assert f"By AIC, {lead}" in modelled.page and lead in modelled.printed


def test_a_models_states_are_written_and_drawn(modelled):
    results = modelled.findings.results
    table = sheet(modelled.folder, "states", "label == 'level'")
    for kind, rows in table.groupby("task"):
        state = results.outcome(results.plan.cells[0]).estimates[Task(kind)].state
        expected = np.hstack([state.mean, *state.band()])
        np.testing.assert_allclose(rows[["estimate", "lower", "upper"]], expected)
        assert rows.time.tolist() == list(range(1700, 2000))
    assert set(table.task) == {"filter", "smooth"}
    assert "The task filter is drawn but not ranked in data" in modelled.page
    assert "figures/states_level_data.pdf" in modelled.page


def many(folder, methods, units=lambda number: 10.0**number):
    frames = [
        pd.DataFrame({"shop": f"s{n}", "t": range(60), "y": units(n) * (walk(60, n) + shift)})
        for n, shift in enumerate([-20] * 9 + [20] * 3)
    ]
    pd.concat(frames).to_csv(folder / "shops.csv", index=False)
    scenario = {"data": "shops.csv", "column": "y", "time": "t", "id": "shop", "test_rows": 8}
    return findings_of(folder, scenarios=[scenario], methods=methods)


def test_many_series_are_ranked_one_by_one_and_overall(tmp_path):
    methods = [{"method": "previous_value"}, {"method": "blend"}, {"method": "erratic"}]
    findings = many(tmp_path, methods)
    table = sheet(tmp_path, "ranking")
    overall = table[table.id.isna()].set_index("label")
    mase = table.dropna(subset="id").pivot(index="id", columns="label", values="mase")
    assert mase.shape == (12, 3) and mase.erratic.isna().sum() == 3
    charged = mase.apply(lambda row: row.fillna(row.max()), axis=1).mean()
    assert overall.mase.to_dict() == pytest.approx(charged.to_dict())
    assert overall.mase.is_monotonic_increasing and set(overall.ranked_by) == {"mase"}
    assert (overall.verdict["erratic"], overall.status["erratic"]) == ("worse", "unreliable")
    assert "no result for 3 of 12 series" in overall.reason["erratic"]
    assert sheet(tmp_path, "predictions", "label == 'blend'").groupby("id").size().eq(8).all()
    assert [one.contender.label for one in choose_winners(findings)] == ["blend"] * 12

    report = reported(findings, tmp_path)
    for words in (report.page, report.printed):
        assert "shops has 12 series of y, with 60 rows each, between 0 and 59." in words
        assert (
            f"{overall.index[0]} has the lowest error (MASE {overall.mase.iloc[0]:#.4g})" in words
        )
        assert "Each series has its own winner: blend for 12." in words
    assert "These are the first 6 of 12 series." in report.page
    assert_a_forecasters_words(report)


def test_what_was_found_in_many_series_is_counted(tmp_path):
    findings = many(tmp_path, [{"method": "reporter"}], units=lambda number: 10)
    words = " ".join(summary(findings).split())
    assert "A season was found that is 7 rows long in 12 series." in words
    assert "A transform, such as logarithms, was used for 12 series." in words
    coverage = sheet(tmp_path, "ranking").dropna(subset="id").coverage.mean()
    assert f"the winners' 95% bands held only {coverage:.1%} of the test rows" in words


def test_the_units_of_each_series_play_no_part_overall(tmp_path):
    tables = []
    for units in (lambda number: 1, lambda number: 10.0**number):
        findings = many(tmp_path, [{"method": "previous_value"}, {"method": "plain"}], units)
        tables.append(sheet(tmp_path, "ranking").head(2)[["score", "gap_low", "gap_high"]])
    np.testing.assert_allclose(*tables)
    assert len(summary(findings).splitlines()) < 25
