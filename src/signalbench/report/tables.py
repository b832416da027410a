"""The tables of rankings. Each names its task, its target, and what every method was handed."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import get_args

from signalbench.evaluation import direction
from signalbench.evaluation.contests import best_of_sides, between, groups
from signalbench.evaluation.findings import Findings
from signalbench.evaluation.ranking import LEAGUES, RankedMethod, Ranking, setting_text
from signalbench.measures.metrics import METRICS
from signalbench.methods.bases.method import Side
from signalbench.report import text
from signalbench.report.layout import Entry, Table, TableRow, as_latex, as_markdown
from signalbench.report.prose.rankings import HANDED, WITHIN

LEAGUE_TITLES = {
    "knows_parameters": "given the true parameters",
    "learns_from_states": "given true states to learn from",
    "learns": "must learn without true states",
}
PLAIN: dict[str, Callable[[RankedMethod], Entry]] = {
    "League": lambda one: Entry(LEAGUE_TITLES[one.league]),
    "Rank": lambda one: Entry(str(one.rank or ""), one.rank),
    "Knows": lambda one: Entry(_knows(one)),
    "CMSE": lambda one: Entry.number(one.mean("cmse")),
    "Excess": lambda one: Entry.gap(one.excess),
    "Interval of excess": lambda one: _interval(*one.excess_interval),
    "Beats last value": lambda one: Entry(one.beats_previous_value),
    "Coverage": lambda one: Entry.percent(one.mean("coverage")),
    "Fitting": lambda one: _time(one.mean("fit_seconds")),
    "Per step": lambda one: _time(one.mean("step_seconds")),
}
BY_TITLE = {metric.title: name for name, metric in METRICS.items()}
# "Gap" stands for the distance from the league's first, its interval and the verdict read off it.
ACCURACY = ("Knows", "Score", "MSE", "CMSE", "Floor MSE", "Floor CMSE", "Excess", "Gap")
ERRORS = ("MSE", "RMSE", "MAE", "MASE", "CRPS")
BANDS = ("Coverage", "Log score", "NEES", "Fitting", "Per step")


def main_columns(ranking: Ranking) -> tuple[str, ...]:
    """What matters most comes first, since a phone shows only four columns at once."""
    if not ranking.scenario.data:
        return ("Rank", "Method", "Excess", "CMSE", "Score", "MSE", "Gap", "Knows")
    handed = {one.knows for one in ranking.methods} != {"observations"}
    errors = ("MASE",) if ranking.metric == "mase" else ("RMSE", "MAE", "MASE")
    return ("Rank", "Method", "Score", "Gap", *errors, "Coverage", *(["Knows"] if handed else []))


def other_columns(ranking: Ranking) -> tuple[str, ...]:
    shown = (*main_columns(ranking), ranking.title, *(["NEES"] if ranking.scenario.data else []))
    every = (*ERRORS, "Beats last value", *BANDS)
    return ("Method", "Excess", "Interval of excess", *(one for one in every if one not in shown))


def write_tables(findings: Findings, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, table in _tables(findings):
        if table.rows:
            (folder / f"{name}.md").write_text(as_markdown(table), encoding="utf-8")
            (folder / f"{name}.tex").write_text(as_latex(table), encoding="utf-8")


def _tables(findings: Findings) -> Iterator[tuple[str, Table]]:
    for question, rankings in findings.by_question.items():
        ranked = ("Rank", "Method", *ACCURACY)
        errors = ("Method", "Knows", *ERRORS, "Excess", "Interval of excess")
        bands = ("Method", "Knows", "MSE", "Floor MSE", *BANDS)
        grids = ("Grid", "Settings", *ACCURACY)
        slug = question.slug
        yield f"best_{slug}", best(rankings)
        yield f"top_five_{slug}", _listed("the top five of each grid", rankings, _top_five, grids)
        yield f"ranking_{slug}", _listed("every method", rankings, _tops, ranked)
        yield f"errors_{slug}", _listed("every measure of error", rankings, _tops, errors)
        yield f"bands_{slug}", _listed("bands and cost", rankings, _tops, bands)
        yield f"direction_{slug}", directions(rankings)


def best(rankings: Sequence[Ranking]) -> Table:
    def chosen(ranking: Ranking) -> list[RankedMethod]:
        network = [one for one in ranking.tops if one.side == "network"][:1]
        firsts = {*ranking.leaders, *network}
        return [one for one in ranking.tops if one in firsts or one.tried > 1]

    subject = "the leaders, the best network and the best of each grid"
    return _listed(subject, rankings, chosen, ("Rank", "Method", *ACCURACY))


def ranked(ranking: Ranking, members: Sequence[RankedMethod], columns: Sequence[str]) -> Table:
    """One ranking, league by league, under a row for its floor."""
    rows = _rows(ranking, members, [*_league(members), *columns])
    if ranking.yardstick and ("MSE" in columns or ("Score" in columns and ranking.metric == "mse")):
        floor = {
            "Method": Entry(f"the {ranking.yardstick}"),
            "MSE": Entry.number(ranking.floor_mse),
        }
        if "CMSE" in columns:
            floor["CMSE"] = Entry.number(ranking.methods[0].mean("floor_cmse"))
        rows.insert(0, TableRow(dict.fromkeys(rows[0].entries, Entry("")) | floor, "yardstick"))
    title = f"{ranking.scenario.name}: {ranking.asked}"
    if len(members) < len(ranking.tops):
        title += f" ({len(members)} of {len(ranking.tops)} methods)"
    return Table(title, rows, _note([ranking], members, columns))


def contests(rankings: Sequence[Ranking]) -> Table:
    """A row for each group in which two sides meet."""
    rows = []
    for ranking, group in ((one, group) for one in rankings for group in groups(one)):
        best = best_of_sides(group)
        knew = {one.knows for one in group}
        unequal = f"{LEAGUE_TITLES[group[0].league]}, with unequal help"
        league = f"given {HANDED[group[0].knows]}" if len(knew) == 1 else unequal
        row = {"In": ranking.scenario.name, "League": league}
        for side in get_args(Side):
            one = best.get(side)
            excess = f" ({text.gap(one.excess)})" if one and ranking.yardstick else ""
            row[side.capitalize()] = f"{one.label}{excess}" if one else ""
        found = between(ranking, group, *[*best.values()][:2])
        better = {"clear": found.ahead.side, "equivalent": WITHIN, "undecided": "undecided"}
        unopposed = ", with no serious rival" if found.weakness else ""
        rows.append(row | {"Better": better[found.outcome] + unopposed})
    rows.sort(key=lambda row: row["League"])
    return Table.of("The best of each side, with its excess", rows)


def directions(rankings: Sequence[Ranking]) -> Table:
    rows = []
    for ranking in rankings:
        for one in ranking.tops:
            if (counts := one.confusion) is None:
                continue
            move, share = direction.majority(counts)
            entries: dict[str, Entry | str] = {
                "Scenario": ranking.scenario.name if rankings[1:] else "",
                "Method": one.name,
                "Knows": _knows(one),
                "Right": Entry.percent(direction.accuracy(counts)),
                "Majority class": Entry(f"{text.percent(share)} {move}", share),
                "Beats it": direction.beats_majority(counts, ranking.question.task.horizon),
            }
            for happened, said in zip(direction.MOVES, counts.tolist(), strict=True):
                entries[f"On a {happened}"] = " / ".join(map(str, said))
            rows.append(entries)
    note = (
        "The last three columns are the confusion matrix: how often the method said drop / stay / "
        "rise when the series made each move."
    )
    return Table.of(f"{rankings[0].question.doing}: its direction", rows, note)


def _knows(one: RankedMethod) -> str:
    assumed = text.shareable(one.contender.settings.get("assume"))
    if not isinstance(assumed, dict) or not assumed:
        return one.knows
    values = (text.shorten(f"{key}={setting_text(value)}", 30) for key, value in assumed.items())
    return f"{one.knows}, assuming {text.listing(values, 2)}"


def _verdict(one: RankedMethod) -> str:
    share = f" in {one.count(one.status)} of {len(one.scores)}" if one.scores[1:] else ""
    if one.status == "failed":
        return f"failed{share}"
    verdict = "tied, equivalent" if one.tie == "equivalent" else one.verdict
    return f"{verdict}, unreliable{share}" if one.status == "unreliable" else verdict


def _tops(ranking: Ranking) -> list[RankedMethod]:
    return ranking.tops


def _top_five(ranking: Ranking) -> list[RankedMethod]:
    grids = (top.label for top in ranking.tops if top.tried > 1)
    return [one for label in grids for one in ranking.settings_of(label)[:5]]


def _listed(
    subject: str,
    rankings: Sequence[Ranking],
    choose: Callable[[Ranking], list[RankedMethod]],
    columns: Sequence[str],
) -> Table:
    chosen = {ranking: choose(ranking) for ranking in rankings}
    shown = [one for members in chosen.values() for one in members]
    columns = ("Scenario", *_league(shown), *columns)
    rows = [row for ranking in rankings for row in _rows(ranking, chosen[ranking], columns)]
    return Table(f"{rankings[0].question.doing}: {subject}", rows, _note(rankings, shown, columns))


def _league(shown: Sequence[RankedMethod]) -> list[str]:
    """The column that tells the leagues apart, if there are several."""
    return ["League"] if len({one.league for one in shown}) > 1 else []


def _rows(
    ranking: Ranking, members: Sequence[RankedMethod], columns: Sequence[str]
) -> list[TableRow]:
    rows = []
    for one in sorted(members, key=lambda one: -LEAGUES.index(one.league)):
        entries = dict(pair for name in columns for pair in _entries(ranking, one, name).items())
        rows.append(TableRow(entries, f"{one.verdict} {one.status}"))
    return rows


def _entries(ranking: Ranking, one: RankedMethod, column: str) -> dict[str, Entry]:
    """The entries that a column stands for, by heading."""
    match column:
        case "Scenario":
            return {column: Entry(ranking.scenario.name)}
        case "Method" | "Label":
            name = one.name if column == "Method" else one.label
            picked = one.tried > 1 and one.rank is not None and one in ranking.tops
            return {"Method": Entry(f"{name}, best of {one.tried:,}" if picked else name)}
        case "Grid":
            return {column: Entry(f"{one.label}, {one.tried:,} settings")}
        case "Settings":
            return {key.replace("_", " "): _setting(one, key) for key in one.point}
        case "Score":
            return {ranking.title: Entry.number(ranking.score(one))}
        case "Floor MSE" | "Floor CMSE":
            heading = column.replace("Floor", ranking.yardstick.title() or "Floor")
            return {heading: Entry.number(one.mean(column.lower().replace(" ", "_")))}
        case "Gap":
            return {
                "Behind first": Entry.gap(one.gap.value),
                "95% interval": _interval(one.gap.low, one.gap.high),
                "Verdict": Entry(_verdict(one)),
            }
        case _ if column in PLAIN:
            return {column: PLAIN[column](one)}
    return {column: Entry.number(one.mean(BY_TITLE[column]))}


def _note(
    rankings: Sequence[Ranking], shown: Sequence[RankedMethod], columns: Sequence[str]
) -> str:
    notes = []
    if replicates := [r.replicates for r in rankings if not r.scenario.data and r.replicates > 1]:
        notes.append(f"Means over {replicates[0]} replicates.")
    yardsticks = " or ".join(sorted({ranking.yardstick for ranking in rankings} - {""}))
    if yardsticks and "Excess" in columns:
        notes.append(f"Excess is how far the MSE is above that of the {yardsticks}.")
    if any(ranking.yardstick == "reference" for ranking in rankings):
        notes.append("A reference only approximates the best possible error.")
    if "Gap" not in columns:
        return " ".join(notes)
    first = "the first of its group" if _league(shown) else "the first method"
    notes.append(
        f"Behind first is how far a method's {rankings[0].title} is above that of {first}; "
        "it is worse if the interval is above zero."
    )
    if any(ranking.scaled for ranking in rankings):
        notes.append(
            "Each column's errors are scaled by its naive forecast's, and states are combined by a "
            "geometric mean, so units play no part."
        )
    if any(one.tried > 1 for one in shown):
        notes.append("The top of a grid was picked on the test rows, so its figures flatter it.")
    return " ".join(notes)


def _setting(one: RankedMethod, key: str) -> Entry:
    value = one.contender.settings.get(key)
    return Entry(one.point[key], value if isinstance(value, int | float) else None)


def _time(seconds: float) -> Entry:
    return Entry(text.duration(seconds), seconds)


def _interval(low: float, high: float) -> Entry:
    return Entry(text.between(low, high), low)
