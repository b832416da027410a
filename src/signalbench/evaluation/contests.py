"""The best of each side in a league, compared in pairs: classical methods, hybrids and networks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from signalbench.evaluation.ranking import LEAGUES, League, RankedMethod, Ranking
from signalbench.evaluation.shortfall import EQUIVALENT, beats
from signalbench.models.tracing import trace

PAIRS = ({"classical", "network"}, {"classical", "hybrid"}, {"hybrid", "network"})
NAIVE = ("mean", "previous_value", "seasonal_naive", "preparation")


@dataclass(frozen=True)
class Contest:
    """Two methods that were handed the same help."""

    ahead: RankedMethod
    behind: RankedMethod
    outcome: Literal["clear", "equivalent", "undecided"]


def contests(ranking: Ranking) -> list[Contest]:
    """Those of networks with classical methods come first."""
    firsts = [best_of_sides(ranking, league) for league in LEAGUES]
    return [
        between(ranking, *(one for side, one in best.items() if side in pair))
        for pair in PAIRS
        for best in firsts
        if pair <= set(best)
    ]


def best_of_sides(ranking: Ranking, league: League) -> dict[str, RankedMethod]:
    """In order of error. An ensemble is on no side."""
    best: dict[str, RankedMethod] = {}
    for one in ranking.league(league):
        best.setdefault(one.side, one)
    best.pop("ensemble", None)
    return best


def between(ranking: Ranking, ahead: RankedMethod, behind: RankedMethod) -> Contest:
    if behind.gap.high <= EQUIVALENT:
        return Contest(ahead, behind, "equivalent")
    if ahead is ranking.league(ahead.league)[0]:
        clear = behind.gap.worse
    else:  # it may owe its verdict to a third
        clear = behind.gap.worse and beats(ranking.errors(ahead), ranking.errors(behind))
    return Contest(ahead, behind, "clear" if clear else "undecided")


def weakness(ranking: Ranking, one: RankedMethod) -> Literal["naive", "unreliable", "linear", ""]:
    """Why the side of this method has no serious entry in its league, or nothing if it has one."""
    entries = [other for other in ranking.league(one.league) if other.side == one.side]
    if not (entries := [other for other in entries if other.contender.method_name not in NAIVE]):
        return "naive"
    if not (entries := [other for other in entries if other.status == "ok"]):
        return "unreliable"
    model = ranking.scenario.model
    nonlinear = model is not None and not trace(model).linear_gaussian
    forecasters = all(other.contender.method.family == "baseline" for other in entries)
    return "linear" if nonlinear and forecasters else ""


def with_preparations(ranking: Ranking) -> Iterator[tuple[RankedMethod, Contest]]:
    """Each network, against what its data path predicts with no network."""
    for one in (one for one in ranking.tops if one.rank):
        alone = getattr(one.contender.method, "preparation", lambda: None)()
        for other in [other for other in ranking.ranked if other.contender.method == alone][:1]:
            ahead, behind = sorted((one, other), key=ranking.ranked.index)
            clear = beats(ranking.errors(ahead), ranking.errors(behind), ahead.tried)
            yield one, Contest(ahead, behind, "clear" if clear else "undecided")
