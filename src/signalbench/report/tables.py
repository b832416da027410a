"""What the tables say. Each names its task, its target, what every method knew, and the floor."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from signalbench.evaluation import direction
from signalbench.evaluation.findings import Findings
from signalbench.evaluation.ranking import Ranking, Standing, setting_text
from signalbench.report import text
from signalbench.report.layout import Entry, Row, Table, as_latex, as_markdown

LEAGUES = {"knows_parameters": "given the parameters", "learns": "must learn"}
PLAIN: dict[str, Callable[[Standing], Entry]] = {
    "Scenario": lambda one: Entry(one.scores[0].cell.scenario.name),
    "League": lambda one: Entry(LEAGUES[one.league]),
    "Rank": lambda one: Entry(str(one.rank or ""), one.rank),
    "Knows": lambda one: Entry(_knows(one)),
    "MSE": lambda one: _number(one.mse),
    "CMSE": lambda one: _number(one.mean("cmse")),
    "Verdict": lambda one: Entry(_verdict(one)),
    "Beats last value": lambda one: Entry(one.beats_previous_value),
    "Coverage": lambda one: _percent(one.mean("coverage")),
    "Log score": lambda one: _number(one.mean("log_score")),
    "Fitting": lambda one: _time(one.mean("fit_seconds")),
    "Per step": lambda one: _time(one.mean("step_seconds")),
}
ACCURACY = ("Knows", "MSE", "CMSE", "Floor MSE", "Floor CMSE", "Excess", "Verdict")
BANDS_AND_COST = ("Coverage", "Log score", "Fitting", "Per step")
EVERYTHING = ("Rank", "Method", *ACCURACY, "Beats last value", *BANDS_AND_COST)
GRID = ("Grid", "Settings", *ACCURACY)


def write_tables(findings: Findings, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, table in _tables(findings):
        if table.rows:
            (folder / f"{name}.md").write_text(as_markdown(table), encoding="utf-8")
            (folder / f"{name}.tex").write_text(as_latex(table), encoding="utf-8")


def _tables(findings: Findings) -> Iterator[tuple[str, Table]]:
    for question, rankings in findings.by_question.items():
        slug = question.slug
        yield f"best_{slug}", best(rankings)
        yield (
            f"top_five_{slug}",
            _listed("the five best settings of each grid", rankings, _top_five, GRID),
        )
        yield f"ranking_{slug}", _listed("every method", rankings, lambda ranking: ranking.tops)
        columns = ("Method", "Knows", "MSE", "Floor MSE", *BANDS_AND_COST, "Verdict")
        yield f"bands_{slug}", _listed("bands and cost", rankings, lambda r: r.tops, columns)
        yield f"direction_{slug}", directions(rankings)


def best(rankings: Sequence[Ranking]) -> Table:
    def chosen(ranking: Ranking) -> list[Standing]:
        network = [one for one in ranking.tops if one.is_network][:1]
        firsts = {*ranking.leaders, *network}
        return [one for one in ranking.tops if one in firsts or one.tried > 1]

    return _listed(
        "the best of each league and of each grid, and the best network", rankings, chosen
    )


def standings(ranking: Ranking, members: Sequence[Standing], columns: Sequence[str]) -> Table:
    """One ranking, league by league, under a row for its floor."""
    rows = _rows(
        ranking, members, [*_league(members), *(name for name in columns if "Floor" not in name)]
    )
    if ranking.yardstick:
        floor = {
            "Method": Entry(f"the {ranking.yardstick}"),
            "MSE": _number(ranking.floor_mse),
            "CMSE": _number(ranking.standings[0].mean("floor_cmse"))
            if "CMSE" in columns
            else Entry(""),
        }
        rows.insert(0, Row({name: Entry("") for name in rows[0].entries} | floor, "floor"))
    return Table(
        f"{ranking.scenario.name}: {ranking.question}", rows, _note([ranking], members, columns)
    )


def directions(rankings: Sequence[Ranking]) -> Table:
    rows = []
    for ranking in rankings:
        for one in ranking.tops:
            if (counts := one.confusion) is None:
                continue
            move, share = direction.majority(counts)
            entries = {
                "Scenario": Entry(ranking.scenario.name if rankings[1:] else ""),
                "Method": Entry(one.name),
                "Knows": Entry(_knows(one)),
                "Right": _percent(direction.accuracy(counts)),
                "Majority class": Entry(f"{text.percent(share)} {move}", share),
                "Beats it": Entry("yes" if direction.accuracy(counts) > share else "no"),
            }
            for happened, said in zip(direction.MOVES, counts.tolist(), strict=True):
                entries[f"On a {happened}"] = Entry(" / ".join(map(str, said)))
            rows.append(Row(entries))
    note = (
        "The last three columns are the confusion matrix: how often the method said drop / stay / "
        "rise when the series made each move. A data file has no floor."
    )
    return Table(f"{rankings[0].question.doing}: its direction", rows, note)


def _knows(one: Standing) -> str:
    assumed = one.contender.settings.get("assume")
    if not isinstance(assumed, dict) or not assumed:
        return one.contender.method.knows
    values = ", ".join(f"{key}={setting_text(value)}" for key, value in assumed.items())
    return f"{one.contender.method.knows}, assuming {text.shorten(values, 60)}"


def _verdict(one: Standing) -> str:
    share = f"{one.count(one.status)} of {len(one.scores)}"
    if one.status == "failed":
        return f"failed in {share}"
    return one.verdict + (f", unreliable in {share}" if one.status == "unreliable" else "")


def _top_five(ranking: Ranking) -> list[Standing]:
    grids = (top.label for top in ranking.tops if top.tried > 1)
    return [one for label in grids for one in ranking.settings_of(label)[:5]]


def _listed(
    subject: str,
    rankings: Sequence[Ranking],
    choose: Callable[[Ranking], list[Standing]],
    columns: Sequence[str] = ("Rank", "Method", *ACCURACY),
) -> Table:
    chosen = {ranking: choose(ranking) for ranking in rankings}
    shown = [one for members in chosen.values() for one in members]
    columns = ("Scenario", *_league(shown), *columns)
    rows = [row for ranking in rankings for row in _rows(ranking, chosen[ranking], columns)]
    return Table(f"{rankings[0].question.doing}: {subject}", rows, _note(rankings, shown, columns))


def _league(shown: Sequence[Standing]) -> list[str]:
    """The column that tells the leagues apart, if both are there."""
    return ["League"] * (len({one.league for one in shown}) > 1)


def _rows(ranking: Ranking, members: Sequence[Standing], columns: Sequence[str]) -> list[Row]:
    rows = []
    for one in sorted(members, key=lambda one: one.league == "learns"):
        entries = dict(pair for name in columns for pair in _entries(ranking, one, name).items())
        rows.append(Row(entries, f"{one.verdict} {one.status}"))
    return rows


def _entries(ranking: Ranking, one: Standing, column: str) -> dict[str, Entry]:
    """The entries that a column stands for, by heading."""
    match column:
        case "Method" | "Label":
            picked = one.tried > 1 and one.rank is not None and one in ranking.tops
            name = one.name if column == "Method" else one.label
            return {"Method": Entry(name + f", best of {one.tried:,}" * picked)}
        case "Grid":
            return {column: Entry(f"{one.label}, {one.tried:,} settings")}
        case "Settings":
            return {key.replace("_", " "): _setting(one, key) for key in one.point}
        case "Floor MSE" | "Floor CMSE":
            heading = column.replace("Floor", ranking.yardstick.title() or "Floor")
            return {heading: _number(one.mean(column.lower().replace(" ", "_")))}
        case "Excess" if ranking.yardstick:
            return {column: _percent(one.excess), "95% interval": _interval(one.interval)}
        case "Excess":  # without a floor, the distance that matters is from the first method
            return {"Behind first": _percent(one.gap), "95% interval": _interval(one.gap_interval)}
    return {column: PLAIN[column](one)}


def _note(rankings: Sequence[Ranking], shown: Sequence[Standing], columns: Sequence[str]) -> str:
    simulated = [one.standings[0].scores for one in rankings if not one.scenario.data]
    notes = [f"Means over {len(scores)} replicates." for scores in simulated[:1] if scores[1:]]
    yardsticks = " or ".join(sorted({ranking.yardstick for ranking in rankings} - {""}))
    if yardsticks and "Excess" in columns:
        notes.append(f"Excess is the MSE over that of the {yardsticks} on the same rows, less 1.")
    if any(ranking.yardstick == "reference" for ranking in rankings):
        notes.append("A reference only approximates the best possible error.")
    if any(ranking.scenario.data for ranking in rankings):
        notes.append("A data file has no floor.")
    if any(one.verdict == "tied" and one.gap_interval[0] > 0 for one in shown):
        notes.append("A tie means that a gap did not recur often enough for so many comparisons.")
    if _league(shown):
        notes.append("Ranks run across the two leagues, and verdicts within each.")
    if any(one.tried > 1 for one in shown):
        notes.append("The top of a grid was picked on the test rows, so its figures flatter it.")
    if any(len(one.scores) == 1 or one.scores[0].cell.scenario.data for one in shown):
        notes.append("Intervals and verdicts from one series cover that series only.")
    return " ".join(notes)


def _number(value: float) -> Entry:
    return Entry(text.number(value), value)


def _percent(share: float) -> Entry:
    return Entry(text.percent(share), share)


def _setting(one: Standing, key: str) -> Entry:
    value = one.contender.settings.get(key)
    return Entry(one.point[key], value if isinstance(value, int | float) else None)


def _time(seconds: float) -> Entry:
    return Entry(text.duration(seconds), seconds)


def _interval(interval: tuple[float, float]) -> Entry:
    return Entry(text.between(interval), interval[0])
