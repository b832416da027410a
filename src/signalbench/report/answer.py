"""The findings in plain sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median

from signalbench.evaluation import direction
from signalbench.evaluation.findings import Chapter, Findings, Trouble
from signalbench.evaluation.ranking import Ranking, Standing
from signalbench.evaluation.statistics import FEWEST_ROWS
from signalbench.report.sweeps import find_sweeps
from signalbench.report.text import between, count, listing, number, percent


def opening(findings: Findings) -> list[str]:
    """The answer for the whole study, a short paragraph at a time."""
    if len(findings.chapters) == 1:
        (chapter,) = findings.chapters
        return [about(chapter.headline), " ".join(limits(chapter))]
    rankings = defaultdict(list)
    for chapter in findings.chapters:
        rankings[chapter.headline.question].append(chapter.headline)
    paragraphs: list[str] = []
    for group in rankings.values():
        paragraphs += _overall(group) if group[1:] else [about(group[0], named=True)]
    caveats = dict.fromkeys(one for chapter in findings.chapters for one in limits(chapter))
    stories = (sweep.story for sweep in find_sweeps(findings))
    return [*stories, *paragraphs, " ".join(list(caveats)[:8])]


def about(ranking: Ranking, named: bool = False) -> str:
    """The answer to one question in one scenario."""
    where = f" in {ranking.scenario.name}" if named else ""
    if not ranking.ranked:
        return f"{ranking.question.doing}{where}, every method failed."
    sentences = [f"{ranking.question.doing}{where}, {_leader(ranking, ranking.leaders[0])}"]
    sentences += _contest(ranking)
    sentences += (f"Separately, {_leader(ranking, one)}" for one in ranking.leaders[1:])
    return " ".join([*sentences, *_warnings([ranking])])


def limits(chapter: Chapter) -> Iterator[str]:
    """What a scenario's numbers do not show."""
    data, scores = chapter.scenario.data, chapter.headline.standings[0].scores
    if data:
        yield "A data file has no floor: the best possible error is unknown."
        if not data.states:
            yield "With no true states in it, the accuracy of the hidden state cannot be known."
        if chapter.replicates > 1:
            yield "Its rolling origins are stretches of one series, not independent replicates."
        yield "The verdicts cover this series only."
    elif chapter.replicates == 1:
        yield "With one replicate, the verdicts cover this series only, and one fit of each method."
    if sum(score.rows for score in scores) < FEWEST_ROWS:
        yield f"Fewer than {FEWEST_ROWS} scored rows are too few to separate methods."
    elif chapter.replicates == 2 and not data:
        yield "Two replicates separate only large differences; three or more do far better."
    if chapter.floor_failure:
        yield f"The floor of {chapter.scenario.name} is missing: {chapter.floor_failure}."
    if any(ranking.yardstick == "reference" for ranking in chapter.rankings):
        yield "A reference only approximates the best possible error, and can be beaten."


def about_direction(chapter: Chapter, ranking: Ranking) -> str:
    scored = [(counts, one) for one in ranking.tops if (counts := one.confusion) is not None]
    if not scored:
        return ""
    counts, best = max(scored, key=lambda pair: direction.accuracy(pair[0]))
    move, share = direction.majority(counts)
    band = listing(number(value) for value in chapter.bands[ranking.question.task.horizon])
    rule = f"A change of at most {band} counts as staying."
    constant = f"always answering “{move}”, the majority class, which is right in {percent(share)}"
    if direction.accuracy(counts) <= share:
        return f"{rule} No method calls the direction more often than {constant} of the rows."
    right = f"{percent(direction.accuracy(counts))} of {count(int(counts.sum()), 'row')}"
    return f"{rule} {best.label} calls the direction rightly in {right}, against {constant}."


def tally(findings: Findings) -> str:
    """How many cells failed or are unreliable."""
    cells: Counter[str] = Counter()
    for trouble in findings.troubles:
        cells[trouble.status] += len(trouble.scores)
    total, doubtful = count(len(findings.results.plan.cells), "cell"), cells["unreliable"]
    if not cells:
        return f"{total}, all ok."
    parts = [f"{cells['failed']:,} failed"] * bool(cells["failed"])
    parts += [f"{doubtful:,} {'is' if doubtful == 1 else 'are'} unreliable"] * bool(doubtful)
    return f"Of {total}, {' and '.join(parts)}."


def about_trouble(trouble: Trouble, findings: Findings) -> str:
    cells = [score.cell for score in trouble.scores]
    share = count(len(cells), "cell")
    if len({cell.pairing for cell in cells}) == 1:
        (chapter,) = (one for one in findings.chapters if one.scenario is cells[0].scenario)
        share = f"{len(cells)} of {chapter.replicates} replicates"
    where = listing((cell.scenario.name for cell in cells), 3)
    reasons = list(dict.fromkeys(score.reason for score in trouble.scores))
    why = reasons[0] + (f" (and {count(len(reasons) - 1, 'other reason')})" if reasons[1:] else "")
    return f"{trouble.label}: {trouble.status} in {share} of {where}: {why}"


def _leader(ranking: Ranking, first: Standing) -> str:
    rivals = ranking.league(first.league)[1:]
    among = {"learns": "that have to learn", "knows_parameters": "given the true parameters"}
    league = "" if ranking.scenario.data else f" of the methods {among[first.league]}"
    result = f"an MSE of {number(first.mse)}{_distance(ranking, first)}"
    if not rivals:
        return f"{first.name} has {result}; it is the only one{league or ' ranked'}."
    others = [one for one in ranking.tops if one in rivals] or rivals
    tied = listing(
        one.name if one.label == first.label else one.label
        for one in others
        if one.verdict == "tied"
    )
    if first.verdict == "tied":
        return (
            f"there is no clear winner. {first.name} has the lowest error, {result}, but the "
            f"rows cannot tell it apart from {tied}."
        )
    ending = f"It cannot be told apart from {tied}." if tied else "Every other method is worse."
    return f"{first.name} has the lowest error{league}: {result}. {ending}"


def _distance(ranking: Ranking, one: Standing) -> str:
    if not ranking.yardstick or not ranking.floor_mse:
        return ""
    if abs(one.excess) < 5e-5:
        return f", level with the {ranking.yardstick}"
    interval = f" (95% interval {between(one.interval)})" if between(one.interval) else ""
    side = "above" if one.excess > 0 else "below"
    return f", {percent(abs(one.excess))} {side} the {ranking.yardstick}{interval}"


def _champions(ranking: Ranking) -> list[Standing]:
    """The first network and the first classical method that have to learn, the better first."""
    firsts: dict[bool, Standing] = {}
    return [
        one for one in ranking.league("learns") if firsts.setdefault(one.is_network, one) is one
    ]


def _contest(ranking: Ranking) -> Iterator[str]:
    for second in _champions(ranking)[1:]:
        kind = "network" if second.is_network else "classical method"
        more = f"has {percent(second.gap)} more error" if percent(second.gap) else "is behind it"
        clear = "a real difference" if second.verdict == "worse" else "which may be chance"
        yield f"The best {kind}, {second.label}, {more}, {clear}."


def _overall(rankings: list[Ranking]) -> Iterator[str]:
    setting = f"{rankings[0].question.doing} in {count(len(rankings), 'scenario')}"
    learners = any(ranking.league("learns") for ranking in rankings)
    firsts = Counter(ranking.leaders[0].label for ranking in rankings if ranking.ranked)
    if not firsts:
        yield f"{setting}, every method failed."
        return
    (first, times), *others = firsts.most_common()
    league = " of the methods that have to learn" * learners
    lowest = [f"{first} has the lowest error{league} in {times}"]
    sentences = [f"{setting}, {listing(lowest + [f'{label} in {n}' for label, n in others])}."]
    if pairs := [pair for ranking in rankings if len(pair := _champions(ranking)) == 2]:
        won = Counter(first.is_network for first, second in pairs if second.verdict == "worse")
        outcomes = {
            "is clearly better in": won[True],
            "is clearly worse in": won[False],
            "cannot be told apart in": len(pairs) - won.total(),
        }
        found = listing(f"{words} {times}" for words, times in outcomes.items() if times)
        sentences.append(f"Against the best classical method, the best network {found}.")
    yield " ".join([*sentences, *_distances(rankings)])
    yield " ".join(_warnings(rankings))


def _distances(rankings: list[Ranking]) -> Iterator[str]:
    measured = [ranking for ranking in rankings if ranking.yardstick and ranking.floor_mse]
    kinds = ("network", "classical method", "method given the true parameters")
    excesses: dict[str, list[float]] = {kind: [] for kind in kinds}
    for ranking in measured:
        for one in _champions(ranking):
            excesses[kinds[not one.is_network]].append(one.excess)
        for one in ranking.league("knows_parameters")[:1]:
            excesses[kinds[2]].append(one.excess)
    spans = [
        " to ".join(dict.fromkeys([percent(min(values)), percent(max(values))]))
        + f" for the best {kind}"
        for kind, values in excesses.items()
        if values
    ]
    if spans:
        yardstick = " or ".join(sorted({ranking.yardstick for ranking in measured}))
        yield f"The excess over the {yardstick} is {listing(spans)}."


def _warnings(rankings: list[Ranking]) -> Iterator[str]:
    """What would flatter a method if it went unsaid."""
    idle, grids, doubtful = defaultdict(list), {}, []
    for ranking in rankings:
        for one in ranking.tops:
            if one.is_network and one.beats_previous_value in ("no", "unclear"):
                idle[one.label, one.beats_previous_value].append(ranking.scenario.name)
        for one in dict.fromkeys([*ranking.leaders, *_champions(ranking)]):
            doubtful += [one.label] * (one.status == "unreliable")
            if one.tried > 1:
                grids[one.label] = one.tried, ranking
    for (label, beats), names in list(idle.items())[:6]:
        verb = "does not beat" if beats == "no" else "is not shown to beat"
        where = f" in {listing(names, 3)}" if rankings[1:] else ""
        yield f"{label} {verb} repeating the last value (previous_value){where}."
    for label, (tried, ranking) in grids.items():
        middle = number(median(one.mse for one in ranking.settings_of(label)))
        yield (
            f"{label} is shown at the best of {tried:,} settings, picked on the test rows, which "
            f"flatters it{'' if rankings[1:] else f'; their median MSE is {middle}'}."
        )
    if doubtful:
        yield f"Some estimates by {listing(doubtful)} are unreliable."
