"""The best of each side, compared in pairs: classical methods, hybrids and networks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, get_args

from signalbench.evaluation.ranking import LEAGUES, RankedMethod, Ranking
from signalbench.evaluation.shortfall import EQUIVALENT, beats, gaps
from signalbench.methods.bases.method import Knows
from signalbench.models.tracing import trace

NAIVE = ("mean", "previous_value", "seasonal_naive", "preparation")
Weakness = Literal["naive", "unreliable", "linear", "outdone", ""]


@dataclass(frozen=True)
class Contest:
    """Two methods of one league."""

    ahead: RankedMethod
    behind: RankedMethod
    outcome: Literal["clear", "equivalent", "undecided"]
    weakness: Weakness = ""  # why the side that lost has no serious entry

    @property
    def level(self) -> bool:
        """Whether the two knew the same."""
        return self.ahead.knows == self.behind.knows


def groups(ranking: Ranking) -> list[list[RankedMethod]]:
    """Those in which two sides meet: first the methods that knew the same, and then any league
    whose leader has no rival among those."""
    peers = [[one for one in ranking.ranked if one.knows == knows] for knows in get_args(Knows)]
    level = [group for group in peers if len(best_of_sides(group)) > 1]
    leagues = [group for group in map(ranking.league, LEAGUES) if len(best_of_sides(group)) > 1]
    return level + [group for group in leagues if not any(group[0] in met for met in level)]


def open_to(knows: Knows, methods: Sequence[RankedMethod]) -> list[RankedMethod]:
    """Whoever has both a model and true states may also leave either unused."""
    return [one for one in methods if one.knows in (knows, *knows.split(" and "))]


def best_of_sides(group: Sequence[RankedMethod]) -> dict[str, RankedMethod]:
    """In order of error. One that is flagged counts only if its side has no other, and an ensemble
    is on no side."""
    best = {one.side: one for one in sorted(group, key=lambda one: one.status != "ok")[::-1]}
    return {one.side: one for one in group if one is best[one.side] and one.side != "ensemble"}


def contests(ranking: Ranking) -> list[Contest]:
    """Each pair of sides in each group. Those between equals, and then serious ones, come first."""
    found: dict[tuple[RankedMethod, RankedMethod], Contest] = {}
    for group in groups(ranking):
        for pair in combinations(best_of_sides(group).values(), 2):
            found.setdefault(pair, between(ranking, group, *pair))
    return sorted(found.values(), key=lambda one: (not one.level, bool(one.weakness)))


def between(
    ranking: Ranking, group: Sequence[RankedMethod], ahead: RankedMethod, behind: RankedMethod
) -> Contest:
    gap, clear = behind.gap, behind.gap.worse
    if ahead is not ranking.league(ahead.league)[0]:  # the verdict is against a third
        errors = ranking.errors(ahead), ranking.errors(behind)
        _, gap = gaps(errors, [ahead.name, behind.name], ranking.power)
        clear = clear and beats(*errors, among=sum(one.side == ahead.side for one in group))
    if gap.high <= EQUIVALENT:
        return Contest(ahead, behind, "equivalent")
    if not clear:
        return Contest(ahead, behind, "undecided")
    best = best_of_sides(open_to(behind.knows, ranking.ranked))[behind.side]
    if best not in group and not beats(ranking.errors(ahead), ranking.errors(best)):
        return Contest(ahead, behind, "clear", "outdone")
    losers = [one for one in group if one.side == behind.side]
    return Contest(ahead, behind, "clear", _weakness(ranking, losers))


def _weakness(ranking: Ranking, entries: list[RankedMethod]) -> Weakness:
    if not (entries := [one for one in entries if one.contender.method_name not in NAIVE]):
        return "naive"
    if not (entries := [one for one in entries if one.status == "ok"]):
        return "unreliable"
    model = ranking.scenario.model
    nonlinear = model is not None and not trace(model).linear_gaussian
    forecasters = all(one.contender.method.family == "baseline" for one in entries)
    return "linear" if nonlinear and forecasters else ""


def with_preparations(ranking: Ranking) -> Iterator[tuple[RankedMethod, Contest]]:
    """Each network, against what its data path predicts with no network."""
    for one in (one for one in ranking.tops if one.rank):
        alone = getattr(one.contender.method, "preparation", lambda: None)()
        for other in [other for other in ranking.ranked if other.contender.method == alone][:1]:
            ahead, behind = sorted((one, other), key=ranking.ranked.index)
            clear = beats(ranking.errors(ahead), ranking.errors(behind), ahead.tried)
            yield one, Contest(ahead, behind, "clear" if clear else "undecided")
