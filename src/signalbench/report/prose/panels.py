"""Sentences about the many series of one file."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from signalbench.evaluation.findings import Findings, Panel
from signalbench.evaluation.ranking import RankedMethod
from signalbench.evaluation.winner import winner_of
from signalbench.report.prose import rankings, series
from signalbench.report.text import count, listing, percent


def opening(panel: Panel) -> list[str]:
    sentences = [_extent(panel)]
    ranking = panel.headline
    if ranking and ranking.ranked:
        first = rankings.leader(ranking, ranking.ranked[0])
        sentences.append(f"{ranking.doing} over all series, {first}.")
    if winners := Counter(one.label for one in _winners(panel)):
        found = listing((f"{label} for {times:,}" for label, times in winners.most_common()), 5)
        sentences.append(f"Each series has its own winner: {found}.")
    else:
        sentences.append("No method has a result: every method failed.")
    return sentences


def band_warnings(panel: Panel) -> Iterator[str]:
    winners = [one for one in _winners(panel) if not np.isnan(one.mean("coverage"))]
    if winners:
        coverage = float(np.mean([one.mean("coverage") for one in winners]))
        rows = sum(score.rows for one in winners for score in one.scores)
        if rankings.too_few_inside(coverage, rows):
            yield (
                f"Warning: the winners' 95% bands held only {percent(coverage)} of the test rows, "
                "so they are too narrow to be trusted."
            )


def found(findings: Findings, panel: Panel) -> Iterator[str]:
    seasons: Counter[float] = Counter()
    transformed = 0
    odd: list[str] = []
    for result in panel.series:
        seasons.update({one for column in series.diagnostic(result, "periods") for one in column})
        transformed += any(power != 1 for power in series.diagnostic(result, "powers"))
        odd += (f"{value} in {result.scenario.id}" for value in series.odd_values(findings, result))
    if seasons:
        lengths = (f"{k:g} rows long in {count(n, 'series')}" for k, n in seasons.most_common(3))
        yield f"A season was found that is {listing(lengths)}."
    if transformed:
        yield f"A transform, such as logarithms, was used for {count(transformed, 'series')}."
    if odd:
        yield f"Set aside in fitting as too odd to be real: {listing(odd, 6)}."


def _winners(panel: Panel) -> list[RankedMethod]:
    return [winner_of(r) for one in panel.series if (r := one.headline) and r.ranked]


def _extent(panel: Panel) -> str:
    files = [one.scenario.data for one in panel.series if one.scenario.data]
    lengths = [len(data.recording) for data in files]
    span = " to ".join(dict.fromkeys(f"{size:,}" for size in (min(lengths), max(lengths))))
    words = f"{panel.name} has {count(len(files), 'series')} of {listing(files[0].column)}"
    words += f", with {span} rows each"
    clocks = [data.recording.clock for data in files if data.recording.clock]
    if len({clock.step.unit for clock in clocks}) == 1:
        start = min(clocks, key=lambda clock: clock.ticks[0]).labels()[0]
        end = max(clocks, key=lambda clock: clock.ticks[-1]).labels()[-1]
        words += f", between {start} and {end}"
    return f"{words}."
