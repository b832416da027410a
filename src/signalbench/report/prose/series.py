"""Sentences about a series from a file, in a forecaster's words."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from signalbench.core.outliers import outlier_rows
from signalbench.evaluation import direction, fits
from signalbench.evaluation.findings import Findings, ScenarioResult
from signalbench.evaluation.ranking import Ranking, name_of
from signalbench.evaluation.winner import winner_of
from signalbench.report.fit_tables import band_of
from signalbench.report.prose import rankings
from signalbench.report.text import against, count, listing, located, number, percent

TRANSFORMS = {0.0: "logarithms", 0.5: "square roots"}


def opening(findings: Findings, result: ScenarioResult) -> list[str]:
    """The series and its dates, the forecast, and how the winner did."""
    sentences = [_extent(result), _forecast(findings, result), _test(result.headline)]
    return list(filter(None, sentences))


def about_files(findings: Findings) -> str:
    """For a study of several files."""
    winners = Counter(winner_of(one).label for one in findings.headlines if one.ranked)
    names = listing(dict.fromkeys(one.scenario.family for one in findings.scenarios))
    found = listing(f"{label} for {times}" for label, times in winners.most_common())
    return f"This study compares forecasts of {names}." + (
        f" The winner is {found}." if found else ""
    )


def band_warnings(result: ScenarioResult) -> Iterator[str]:
    ranking = result.headline
    if ranking and ranking.ranked and rankings.band_fails(winner := winner_of(ranking)):
        yield (
            f"Warning: the 95% band of {winner.label} held only {percent(winner.mean('coverage'))} "
            "of the test rows, so it is too narrow to be trusted."
        )


def found(findings: Findings, result: ScenarioResult) -> Iterator[str]:
    """In the series, and in reading the file."""
    assert result.scenario.data
    yield from patterns(findings, result)
    yield from result.scenario.data.recording.notes


def patterns(findings: Findings, result: ScenarioResult) -> Iterator[str]:
    """Seasons, the transform, odd values and shifts of level."""
    data = result.scenario.data
    assert data
    for column, periods in zip(data.column, diagnostic(result, "periods"), strict=False):
        if not periods:
            yield f"No season was found in {column}."
            continue
        lengths = listing(_season(result, period) for period in periods)
        yield f"{column} has {'seasons' if periods[1:] else 'a season'} of {lengths}."
    for column, power in zip(data.column, diagnostic(result, "powers"), strict=False):
        if power == 1:
            yield f"{column} needed no transform."
        else:
            transform = TRANSFORMS.get(power, f"a Box-Cox scale of power {power:g}")
            yield f"{column} varies more at higher levels, so it was modelled on {transform}."
    if odd := odd_values(findings, result):
        yield f"Set aside in fitting as too odd to be real: {listing(odd, 6)}."
    shifts = [
        f"by {number(one['size'])} at {data.recording.place(one['row'])}"
        for one in diagnostic(result, "level_shifts")
    ]
    if shifts:
        yield f"The level shifts {listing(shifts)}, and the forecasts follow it."


def diagnostic(result: ScenarioResult, key: str) -> Any:
    """As the winner's last fit reports it, or else the best method that does."""
    ranking = result.headline
    order = [winner_of(ranking), *ranking.ranked] if ranking and ranking.ranked else []
    reports = {one.cell.contender: one.diagnostics for one in result.last_cells}
    return next((reports[o.contender][key] for o in order if key in reports[o.contender]), [])


def odd_values(findings: Findings, result: ScenarioResult) -> list[str]:
    """The outliers among the training rows, each with its place in the file."""
    data, training = (
        result.scenario.data,
        findings.results.split(result.cells[-1].cell.replicate).training,
    )
    assert data
    return [
        f"{training.observations[row, index]:.10g}"
        + (f" in {data.column[index]}" if data.column[1:] else "")
        + f" ({data.recording.place(row)})"
        for row, index in np.argwhere(outlier_rows(training)).tolist()
    ]


def limits(ranking: Ranking) -> Iterator[str]:
    if ranking.methods[0].scores[0].cell.scenario.id is None:
        yield "The verdicts cover this series only."
        yield from unmeasured_luck(ranking)


def unmeasured_luck(ranking: Ranking) -> Iterator[str]:
    lucks = ((one, ranking.errors(one).luck) for one in ranking.tops if one.rank)
    if labels := [one.label for one, luck in lucks if luck and len(luck.fits) == 1]:
        yield (
            f"Luck with the seed was not measured for {listing(labels)}, so the verdicts allow "
            "generously for it; network_fits: 3 measures it."
        )


def about_direction(result: ScenarioResult, ranking: Ranking) -> str:
    scored = [(counts, one) for one in ranking.tops if (counts := one.confusion) is not None]
    if not scored:
        return ""
    counts, best = max(scored, key=lambda pair: direction.accuracy(pair[0]))
    move, share = direction.majority(counts)
    band = listing(number(value) for value in result.stay_bands[ranking.question.task.horizon])
    rule = f"A change of at most {band} counts as staying."
    constant = f"always answering “{move}”, the majority class, which is right in {percent(share)}"
    if direction.accuracy(counts) <= share:
        return f"{rule} No method calls the direction more often than {constant} of the rows."
    right = f"{percent(direction.accuracy(counts))} of {count(int(counts.sum()), 'row')}"
    real = direction.beats_majority(counts, ranking.question.task.horizon, len(scored)) == "yes"
    doubt = "" if real else "; that may be chance"
    return f"{rule} {best.label} calls the direction rightly in {right}, against {constant}{doubt}."


def about_likelihoods(result: ScenarioResult) -> str:
    measure, models = fits.rival_models(result)
    if measure != "aic" and len(set(map(fits.likelihood_rows, models[:2]))) > 1:
        return "The models' likelihoods cover different rows, so only their test errors compare."
    values = [fits.likelihoods(one)[measure] for one in models[:2]]
    if len(values) < 2 or math.isnan(lead := abs(values[0] - values[1])):
        return ""
    first, second = (name_of(one.cell.contender) for one in models[:2])
    title = "AIC" if measure == "aic" else measure.replace("_", " ")
    slight = ", which is too little to prefer it" if lead < (2 if measure == "aic" else 1) else ""
    if measure != "aic" and len(set(map(fits.likelihood_rows, models))) > 1:
        title += f", among the likelihoods of {fits.likelihood_rows(models[0])} rows"
    return f"By {title}, {first} fits the training rows best, {lead:.1f} ahead of {second}{slight}."


def _extent(result: ScenarioResult) -> str:
    data = result.scenario.data
    assert data
    names, recording = data.states or data.column, data.recording
    words = f"{listing(names)} {'have' if names[1:] else 'has'} {count(len(recording), 'row')}"
    if clock := recording.clock:
        first, *_, last = clock.labels()
        step = "" if clock.step.unit == "number" else f", {clock.step} apart"
        words += f" from {first} to {last}{step}"
    if blank := int(np.isnan(recording.stack(names)).sum()):
        words += f", with {count(blank, 'value')} missing"
    return f"{words}."


def _forecast(findings: Findings, result: ScenarioResult) -> str:
    data, ahead = result.scenario.data, findings.forecasts.get(result.scenario)
    if not data or not ahead:
        return ""
    lower, upper = band_of(ahead.belief)

    def at(step: int) -> str:
        when = ahead.times[step] if ahead.times else f"row {len(data.recording) + step + 1:,}"
        mean, low, high = located(ahead.belief.mean[step, 0], lower[step, 0], upper[step, 0])
        band = f" (95% band {low} to {high})" if low else ""
        return f"{mean} for {when}{band}"

    steps = listing(map(at, (0, len(ahead.belief.mean) - 1)))
    return f"The forecast of {data.column[0]}, by {ahead.label}, is {steps}."


def _test(ranking: Ranking | None) -> str:
    if ranking is None:
        return ""
    task = ranking.doing
    if not ranking.ranked:
        return f"{task}, every method failed."
    first, winner = ranking.ranked[0], winner_of(ranking)
    rows = count(sum(score.rows for score in first.scores), "test row")
    words = f"{task} on {rows}, {rankings.leader(ranking, first)}"
    naive = next((one for one in ranking.ranked if one.is_previous_value), first)
    if naive is not first and ranking.score(naive):
        share = ranking.score(first) / ranking.score(naive) - 1
        words += f", {against(share, 'that of repeating the last value')}"
    if winner is not first:
        why = (
            "no method is shown to beat it" if first.contender.can_win else "that cannot be stored"
        )
        words += f"; {winner.label} is kept as the winner, since {why}"
    return f"{words}."


def _season(result: ScenarioResult, period: float) -> str:
    assert result.scenario.data
    clock = result.scenario.data.recording.clock
    if clock is None or clock.step.unit == "number":
        return f"{period:g} rows"
    return f"{period:g} rows ({replace(clock.step, step=clock.step.step * period)})"
