"""Sentences about recordings and their true states, in an engineer's words."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from signalbench.evaluation.findings import ScenarioResult
from signalbench.evaluation.ranking import RankedMethod, Ranking
from signalbench.evaluation.recordings import Tally, scored_columns
from signalbench.evaluation.selection import CONFIDENCE, Selection, select, winners_by_fold
from signalbench.evaluation.winner import winner_of
from signalbench.report.prose.rankings import too_few_inside
from signalbench.report.text import count, listing, number, percent


def opening(result: ScenarioResult) -> list[str]:
    """The data, the winner and why, and how it did on the test rows."""
    ranking = result.headline
    if ranking is None or not ranking.ranked:
        return [_extent(result), *([f"{ranking.doing}, every method failed."] if ranking else [])]
    winner, selection = winner_of(ranking), select(ranking)
    chosen = winners_by_fold(ranking)
    rows = "rows held out within each fold's training" if chosen else "held-out training rows"
    choice = _choice(selection, rows) if selection else f"“{winner.name}” wins."
    sentences = [_extent(result), choice]
    test = f"On the test rows its RMSE is {_errors(ranking, winner)}"
    if selection and selection.given and selection.given is not winner:
        test += f", where “{selection.given.name}” has {_errors(ranking, selection.given)}"
    if not np.isnan(coverage := winner.mean("coverage")):
        test += f"; its 95% bands hold {percent(coverage)}"
    sentences.append(f"{test}.")
    if chosen and not (selection and winner is selection.given and selection.challengers):
        sentences += _without_hindsight(ranking, winner, chosen)
    elif winner.verdict == "worse" and not chosen:
        sentences.append(f"There “{ranking.ranked[0].name}” does better, which played no part.")
    return sentences


def band_warnings(result: ScenarioResult) -> Iterator[str]:
    if not ((ranking := result.headline) and ranking.ranked):
        return
    tally = Tally.of(winner := winner_of(ranking))
    columns = zip(scored_columns(ranking), tally.coverage, tally.values, strict=True)
    if short := [f"{percent(c)} of {k}" for k, c, n in columns if too_few_inside(c, int(n))]:
        yield f"Warning: the 95% bands of “{winner.label}” held only {listing(short)}."
    errors = winner.scores[-1].held_out
    if select(ranking) and (errors is None or np.isnan(errors.factors).all()):
        yield "Warning: there were too few training rows to calibrate its bands."


def limits(ranking: Ranking) -> Iterator[str]:
    data = ranking.scenario.data
    assert data
    if (tested := sum(map(len, data.folds))) > 1:
        yield f"The intervals are over the {tested:,} test recordings, as independent runs."
    else:
        yield "The verdicts cover this recording only; another run may rank the methods otherwise."


def notes(result: ScenarioResult) -> list[str]:
    """What was decided in reading the data."""
    assert result.scenario.data
    return list(
        dict.fromkeys(n for one in result.scenario.data.recordings.values() for n in one.notes)
    )


def _extent(result: ScenarioResult) -> str:
    data = result.scenario.data
    assert data
    if not data.folds:
        split = result.cells[0].cell.replicate.read
        assert split
        tested = data.rows - split.first_scored
        return f"Of the recording's {count(data.rows, 'row')}, the last {tested:,} were tested on."
    held = listing(data.folds[0]) + (" were" if data.folds[0][1:] else " was") + " held out"
    if data.folds[1:]:
        held = f"they were held out in turn, in {len(data.folds)} folds"
    return f"There are {len(data.recordings):,} recordings, with {count(data.rows, 'row')}; {held}."


def _choice(selection: Selection, rows: str) -> str:
    winner, given = selection.winner, selection.given
    if given is None:
        return f"The winner is “{winner.name}”, with the lowest error on {rows}."
    own = f"“{given.name}”, the filter on your model as it stands"
    if winner is given and (lost := [one.method.name for one in selection.challengers]):
        return f"The winner is {own}. It beat {listing(lost)} over the folds, though not on {rows}."
    if winner is given:
        return f"The winner is {own}: on {rows}, no other is shown to do better."
    found = next(one for one in selection.candidates if one.method is winner)
    gain = f"on {rows}, its squared error was {percent(1 - found.ratio)} below that of {own}."
    if found.chance < CONFIDENCE:
        gain += (
            f" That may be chance, but the bands of “{given.name}” were "
            f"{number(selection.widening, 2)} times too narrow, so its settings are wrong."
        )
    return f"The winner is “{winner.name}”: {gain}"


def _without_hindsight(
    ranking: Ranking, winner: RankedMethod, chosen: list[RankedMethod]
) -> Iterator[str]:
    if (same := chosen.count(winner)) == len(chosen):
        yield "Each fold makes the same choice without its own test recordings."
        return
    scores = [one.scores[fold] for fold, one in enumerate(chosen)]
    errors = _errors(ranking, replace(winner, scores=scores))
    yield (
        "Every recording had a part in that choice, which may flatter the winner. Choosing "
        f"without each fold's test recordings picks it in {same} of the {len(chosen)} folds, and "
        f"gives an RMSE of {errors}: that is the figure to quote."
    )


def _errors(ranking: Ranking, method: RankedMethod) -> str:
    columns = zip(scored_columns(ranking), Tally.of(method).rmse, strict=True)
    return listing((f"{number(rmse, 3)} for {name}" for name, rmse in columns), 6)
