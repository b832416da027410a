"""Bands and the choice of winner, which both come from held-out training rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import signalbench as sb
from carts import GIVEN, TUNED, by_label, ranking, runs
from signalbench.core.beliefs import Z95, Belief
from signalbench.evaluation.selection import select, winners_by_fold
from signalbench.evaluation.winner import winner_of
from signalbench.execution.validation import Validation, band_factor
from signalbench.hybrid.judging import long_run_variance
from signalbench.hybrid.learned import LearnedModel
from signalbench.methods.bases.calibrated import stretched
from signalbench.methods.learned_filter import LearnedFilter

LEARNERS = [str(Path(__file__).with_name("learners.py"))]


@pytest.mark.parametrize(
    ("count", "between", "slack"), [(3, 0, 0.005), (2, 0.5, 0.012), (6, 1, 0.012), (3, 2, 0.03)]
)
def test_a_calibrated_band_holds_95_per_cent_of_new_runs(count, between, slack):
    """Each run's errors have an offset of their own, of this standard deviation."""
    random, held = np.random.default_rng(count), []
    for _ in range(300):
        errors = 3 * (random.normal(size=(count, 200)) + between * random.normal(size=(count, 1)))
        half_width = Z95 * band_factor(errors) ** 0.5
        held.append(
            np.mean(3 * np.hypot(1, between) * np.abs(random.normal(size=500)) < half_width)
        )
    assert np.mean(held) == pytest.approx(0.95, abs=slack)


def test_every_form_of_spread_is_stretched_alike():
    mean, factors = np.array([[1.0, -2.0]]), np.array([4.0, 0.25])
    gaussian = Belief(mean, covariance=np.array([[[1, 0.5], [0.5, 1]]]))
    lower, upper = gaussian.band()
    levels = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
    others = (
        Belief(mean, lower=lower, upper=upper),
        Belief(mean, quantiles=gaussian.quantiles_at(levels)),
    )
    for belief in (gaussian, *others, Belief(mean)):
        np.testing.assert_allclose(stretched(belief, factors).band()[1], mean + Z95 * factors**0.5)
    np.testing.assert_allclose(stretched(gaussian, factors).covariance, [[[4, 0.5], [0.5, 0.25]]])


def test_the_bands_of_every_family_hold_when_the_sensor_is_noisier_than_stated(tmp_path):
    particles = {"method": "bootstrap", "assume": {"model": "cart", "noise": 4}, "particles": 200}
    frame, methods = runs([300] * 10, noise=9), [GIVEN, TUNED, particles, {"method": "offset"}]
    found = ranking(tmp_path, frame, methods, LEARNERS, test_recordings=list("efghij"))
    for one in found.methods:  # uncalibrated, the given filter's hold 55%
        assert 0.92 <= one.mean("coverage") <= 0.98, one.label
    assert winner_of(found).label == "tuned"


@pytest.mark.parametrize("lone", [False, True])
def test_the_test_rows_change_neither_the_winner_nor_its_estimates(tmp_path, lone):
    frame = runs([1500] if lone else [500] * 3, noise=16)
    keys = {"test_rows": 500} if lone else {"test_recordings": ["c"]}
    honest = ranking(tmp_path / "honest", frame, [GIVEN, TUNED], **keys)
    given = by_label(honest)["given"].scores[0].kept
    frame.loc[1000:, "place"] = given.mean[:, 0] + 1e-3  # now the given filter is all but exact
    rigged = ranking(tmp_path / "rigged", frame, [GIVEN, TUNED], **keys)
    assert rigged.ranked[0].label == "given"
    assert winner_of(rigged).label == winner_of(honest).label == "tuned"
    before, after = (winner_of(one).scores[0].kept for one in (honest, rigged))
    np.testing.assert_array_equal([before.mean, before.variance], [after.mean, after.variance])


def test_a_right_model_keeps_its_filter(tmp_path):
    found = [ranking(tmp_path / f"{k}", runs(seed=k), [TUNED, GIVEN]) for k in range(4)]
    assert [winner_of(one).label for one in found] == ["given"] * 4


def test_a_method_that_learns_where_runs_start_does_not_win(tmp_path):
    noise = np.random.default_rng(0).normal(size=(4, 100))
    place = 2 * np.cos(np.arange(100) / 16)  # the same in every run
    columns = {"run": np.repeat(list("abcd"), 100), "push": 0.0, "place": np.tile(place, 4)}
    frame = pd.DataFrame(columns | {"reading": (place + noise).ravel()})
    found = ranking(tmp_path, frame, [GIVEN, {"method": "memoriser"}], LEARNERS)
    first = select(found).candidates[0]
    assert (first.method.label, first.chance) == ("memoriser", 1) and first.late_ratio > 10
    assert winner_of(found).label == "given"


def test_no_fold_chooses_by_its_own_test_recordings(tmp_path):
    frame = runs([300] * 3, noise=16)
    honest = ranking(tmp_path / "honest", frame, [GIVEN, TUNED])
    last = by_label(honest)["given"].scores[2].kept.mean[:, 0]
    frame.loc[600:, "place"] = last + 1e-3  # there the given filter is now all but exact
    rigged = ranking(tmp_path / "rigged", frame, [GIVEN, TUNED])
    assert [one.label for one in winners_by_fold(honest)] == ["tuned"] * 3
    assert [one.label for one in winners_by_fold(rigged)] == ["given", "given", "tuned"]
    assert select(rigged, 2).candidates[0].ratio == select(honest, 2).candidates[0].ratio


@pytest.mark.parametrize(("keys", "wins"), [({}, "given"), ({"test_recordings": ["c"]}, "tuned")])
def test_folds_but_not_named_test_recordings_can_stop_a_challenger(tmp_path, keys, wins):
    found = ranking(tmp_path, runs([300] * 3, noise=16), [GIVEN, TUNED], **keys)
    assert winner_of(found).label == "tuned"
    by_label(found)["tuned"].loss = 2 * by_label(found)["given"].loss
    assert winner_of(replace(found)).label == wins


def test_validation_repeats_the_search_for_a_form_unless_outer_folds_check_it(monkeypatch):
    model, searches, fit = sb.NoisyAR1(phi=0.9), [], LearnedFilter.fit
    monkeypatch.setattr(LearnedFilter, "fit", lambda *given: searches.append(1) or fit(*given))
    run = sb.simulate(model, 400)
    whole = sb.Series(run.observations, run.inputs)
    series, context = sb.Series.of([whole[:200], whole[200:]]), sb.Context(0, model)
    training = sb.Training(series, (sb.Task("filter"),), context, run.states)
    for keeps_form, further in ((True, 0), (False, 2)):
        Validation(training, run.states, [0], [0], 2, keeps_form).of(fit(LearnedFilter(), training))
        assert len(searches) == further


def test_only_a_refuted_filter_yields_to_an_unsure_form_of_its_model(tmp_path):
    found = ranking(tmp_path, runs(noise=16), [GIVEN, TUNED, {"method": "offset"}], LEARNERS)
    selection = select(found)
    assert selection.refuted
    candidates = {one.method.label: one for one in selection.candidates}
    lead = {"ratio": 0.9, "chance": 0.7, "late_ratio": 0.9}
    unsure = [replace(candidates[k], **lead) for k in ("offset", "tuned")]
    assert replace(selection, candidates=unsure).winner.label == "tuned"
    assert replace(selection, candidates=unsure, widening=1.1).winner.label == "given"


@pytest.mark.parametrize(
    ("lengths", "fitted"), [((60, 60), [60, 60]), ((90,), [30, 60]), ((10, 90), [90, 40, 70])]
)
def test_a_recording_with_most_of_the_truth_is_followed_forwards(lengths, fitted):
    series = sb.Series.of([sb.Series(*np.zeros((2, rows, 1))) for rows in lengths])
    training = sb.Training(series, (), sb.Context(0))
    folds = list(Validation(training, series.observations, [0], [0], 3)._folds())
    assert [len(np.r_[*kept]) for kept, _ in folds] == fitted
    for kept, parts in folds:
        assert not any(set(np.r_[*kept]) & set(range(one.first, one.rows.stop)) for one in parts)


@pytest.mark.parametrize("memory", [-0.5, 0, 0.9])
def test_the_long_run_variance_is_that_of_an_autoregression(memory):
    errors = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=200_000))
    assert long_run_variance(errors) == pytest.approx(1 / (1 - memory) ** 2, rel=0.15)


@pytest.mark.parametrize("physics", [True, False])
def test_a_repeated_fit_learns_nothing_from_the_rows_that_it_leaves_out(physics):
    model, gains = sb.NoisyAR1(phi=0.9), np.repeat([[1.5], [1.8]], 500, axis=0)
    run = sb.simulate(model, 1000)
    whole = sb.Series(run.observations + (gains - 1) * run.states, run.inputs)
    context = sb.Context(0, model if physics else None)
    training = sb.Training(sb.Series.of([whole[:500], whole[500:]]), (), context, run.states)
    fitted = LearnedFilter(physics=physics).fit(training)
    for left_out, kept in ((1.5, 1.8), (1.8, 1.5)):
        learned = LearnedModel.of(fitted.without(gains[:, 0] == left_out))
        read = sb.simulate(learned.model, 20_000)
        slope = np.polyfit(read.states[:, 0], read.observations[:, 0], 1)[0]
        assert slope == pytest.approx(kept, abs=0.07)  # three standard errors
