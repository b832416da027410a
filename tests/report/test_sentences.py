"""Every sentence about random studies is parsed, and checked against ranking.csv.

A sentence that no pattern here matches fails the test, so a new one needs a check.
"""

import re

import numpy as np

from report.reports import data_file, findings_of, sheet, walk
from signalbench.report import tables, text
from signalbench.report.prose import rankings, series, study

METHODS = [
    {"method": "kalman"},
    {"method": "kalman", "label": "misled", "assume": {"noise_variance": 1.1}},
    {"method": "previous_value"},
    {"method": "mean"},
    {"method": "smoother"},
    {"method": "smoother", "label": "parrot", "gain": 1},
    {"method": "plain"},
    {"method": "plain", "label": "near", "gain": 0.55},
    {"method": "blend", "gain": 0.65},
    {"method": "tutored"},
    {"method": "erratic"},
    {"method": "erratic", "label": "doubter", "fault": "doubt"},
    {"method": "smoother", "label": "broken", "bias": 1e300},
]
LEAGUES = {
    " of the methods that have to learn": "learns",
    " of the methods that learn without true states": "learns",
    " of the methods given true states": "learns_from_states",
    " of the methods given the true parameters": "knows_parameters",
}
AMONG = f"({'|'.join(LEAGUES)}|)"
CHECKS = {}


def check(pattern):
    return lambda function: CHECKS.setdefault(re.compile(pattern), function)


def verify(passages, table):
    """Returns the checks that were used. Sentences on rivals refer to the last leader named."""
    used, context = set(), {}
    for sentence in re.split(r"(?<=\.) ", " ".join(passages)):
        matches = [
            (m, test) for pattern, test in CHECKS.items() if (m := pattern.fullmatch(sentence))
        ]
        assert len(matches) == 1, sentence
        ((match, test),) = matches
        test(table, context, *match.groups())
        used.add(test)
    return used


def league(table, among):
    ranked = table[table["rank"].notna()]
    assert among or ranked.league.nunique() == 1
    return ranked[ranked.league == LEAGUES[among]] if among else ranked


def of_kind(table, kind):
    return table[
        table.family.isin(["network"] if kind == "network" else ["baseline", "kalman", "custom"])
    ]


def contest(table, given):
    """The better and the other of the best network and the best classical method, and the
    classical entries, among those that an opening such as "Given the true model" names."""
    rows = table[table["rank"].notna()]
    if given.lower().startswith("given") and "unequal" not in given:
        rows = rows[rows.knows.map(rankings.HANDED) == given[6:]]
    elif given:
        rows = rows[rows.league == "learns"]
    else:
        assert rows.knows.nunique() == 1
    flagged_last = rows.sort_values("status", kind="stable")
    pair = [of_kind(flagged_last, kind).iloc[0] for kind in ("network", "classical")]
    if given.startswith("With"):
        network, classical = (rankings.HANDED[one.knows] for one in pair)
        assert given.endswith(f"method had {classical}; the network, {network})")
        assert network != classical
    return *sorted(pair, key=lambda row: row["rank"]), of_kind(rows, "classical")


def assert_outcome(ahead, behind, within, clear):
    """Only a gap from the league's first is in the table."""
    if np.isnan(ahead.gap):
        assert within == (behind.gap_high <= 0.01)
        assert within or clear == (behind.verdict == "worse")
    assert not within or behind.mse <= 1.01 * ahead.mse
    assert not clear or behind.verdict == "worse"


def scenarios(table):
    return [rows for _, rows in table[table.headline == "yes"].groupby("scenario", sort=False)]


@check(r"(?:No method has a result: |\w+ing .*, )every method failed\.")
def all_failed(table, context):
    assert set(table[table.headline == "yes"].verdict) == {"failed"}


@check(
    r"(?:Separately|\w+ing [^,]*), (there is no clear winner: )?(\w+) (has the lowest error|is the "
    rf"only one){AMONG}(?: with a result)? \(MSE ([^,)]*)(?:, ([^;)]*))?(?:; 95% interval (.*))?\)"
    r"(?:, (.*) that of repeating the last value)?(?:; (\w+) is kept as the winner, .*)?\."
)
def leader(table, context, unclear, label, claim, among, mse, excess, interval, naive, kept):
    (table,) = scenarios(table)
    context["league"] = rows = league(table, among)
    first = rows.iloc[0]
    assert (first.label, text.number(first.mse)) == (label, mse) and first.mse == rows.mse.min()
    assert (len(rows) == 1) == ("only" in claim) and bool(unclear) == (first.verdict == "tied")
    assert excess is None or excess == text.against(first.excess, "the floor")
    assert interval is None or interval == text.between(first.excess_low, first.excess_high)
    labelled = table.set_index("label")
    if naive:
        assert naive == text.against(first.mse / labelled.mse["previous_value"] - 1, "").strip()
    assert not kept or (labelled.family[kept], labelled.verdict[kept]) == ("ensemble", "tied")


@check(r"The tie is a real equivalence: (both|all \d+) are within 1%\.")
def all_equivalent(table, context, count):
    rows = context["league"]
    assert count == ("both" if len(rows) == 2 else f"all {len(rows)}")
    assert (rows.gap_high[1:] <= 0.01).all() and (rows.verdict != "worse").all()


@check(r"(.*) (?:is|are) equivalent to (\w+), within 1%\.")
def equivalent(table, context, names, first):
    assert first == context["league"].label.iloc[0]
    assert names == text.listing(context["league"].query("gap_low <= 0 and gap_high <= 0.01").label)


@check(r"There is too little data to tell (\w+) from ([^;:]*)(?:[;:] (.*))?\.")
def undecided(table, context, first, names, remedy):
    assert first == context["league"].label.iloc[0]
    rows = context["league"][1:].query("verdict == 'tied' and not gap_high <= 0.01")
    assert names == text.listing(rows.label)
    assert_remedy(rows, remedy)


def assert_remedy(rows, remedy):
    needed = rows.replicates_needed
    if remedy is None or "too few" in remedy:
        assert needed.isna().all() and (remedy is None or rows.gap_low.isna().all())
    elif needed.isna().all():
        assert "might not" in remedy
    else:
        counts = [int(n.replace(",", "")) for n in re.findall(r"\d[\d,]*", remedy)]
        assert (counts[0], counts[-1]) == (needed.min(), needed.max())
        assert ("some of that" in remedy) == needed.isna().any()


@check(r"(.*) (?:is|are) worse\.")
def worse(table, context, names):
    assert names == text.listing(context["league"].query("gap_low > 0").label)


@check(r"((?!.*every method).*) failed\.")
def failed(table, context, names):
    assert names == text.listing(scenarios(table)[0].query("verdict == 'failed'").label)


GIVEN = r"Given [^,]*|With unequal help \([^)]*\)"


@check(
    rf"(?:({GIVEN}), t|T)he MSE of the best (\w+)[^,]*, (\w+), is (.*) that of the best [^,]*, "
    r"(\w+); (.*)\."
)
def one_contest(table, context, given, kind, second, distance, first, outcome):
    ahead, behind, _ = context["contest"] = contest(scenarios(table)[0], given or "")
    assert (ahead.label, behind.label) == (first, second)
    assert (behind.family == "network") == (kind == "network")
    assert distance == text.against(behind.mse / ahead.mse - 1, "").strip()
    assert_outcome(ahead, behind, "within 1%" in outcome, "real" in outcome)


def unserious(entries):
    return (entries.label.isin(["mean", "previous_value"]) | (entries.status != "ok")).all()


@check(r"The classical side has no serious entry: .*\.")
def no_serious_entry(table, context):
    ahead, _, classical = context["contest"]
    assert ahead.family == "network" and unserious(classical)


@check(
    rf"({GIVEN}), (?:there is too little data to tell )?the best (\w+)"
    r"[^(]*\(([^)]*)\) (from|is \w+).* the best [^(]*\(([^)]*)\) in (\d+) scenarios? "
    r"\(([^)]*)\)(, but that side has no serious entry.*)?\."
)
def contests(table, context, given, kind, firsts, verb, seconds, count, where, but):
    met = [rows for rows in scenarios(table) if rows.scenario.iloc[0] in re.findall(r"\w+", where)]
    found = [contest(rows, given) for rows in met]
    assert len(found) == int(count)
    methods = [one for *pair, _ in found for one in pair]
    for names, network in ((firsts, kind == "network"), (seconds, kind != "network")):
        assert names == text.listing(o.label for o in methods if (o.family == "network") == network)
    for ahead, behind, classical in found:
        assert_outcome(ahead, behind, verb == "is within", verb == "is clearly")
        if verb == "is clearly":
            assert (ahead.family == "network") == (kind == "network")
            assert bool(but) == (kind == "network" and unserious(classical))


@check(rf"(.*) (?:has|each have) the lowest error{AMONG} in (\d+) of (\d+) scenarios?\.")
def most_often(table, context, names, among, times, total):
    ranked = (league(one, among) for one in scenarios(table) if one["rank"].notna().any())
    firsts = [label for rows in ranked for label in rows.label[:1]]
    wins = {label: firsts.count(label) for label in sorted(firsts)}
    assert (int(times), int(total)) == (max(wins.values()), len(firsts))
    assert names == text.listing(label for label in wins if wins[label] == int(times))


@check(r"At worst, the error of the best (\w+) .*states is (.*) the best \w+ \((\w+) in (\w+)\)\.")
def distances(table, context, kind, distance, label, where):
    learners = (one.query("league == 'learns' and rank > 0") for one in scenarios(table))
    bests = [
        row
        for rows in learners
        for row in of_kind(rows, kind).sort_values("status", kind="stable").head(1).iloc
    ]
    worst = max(bests, key=lambda row: row.excess)
    assert (label, where) == (worst.label, worst.scenario)
    assert distance == text.against(worst.excess, "").strip()


@check(r"This task separates nothing: a constant, the mean, is already (.*) the floor\.")
def trivial(table, context, distance):
    (rows,) = scenarios(table)
    assert set(rows.scenario) == {"weak"}
    for excess in rows.query("label == 'mean'").excess:
        assert distance == text.against(excess, "").strip()


@check(r"In 1 scenario the task separates nothing, .*|Predicting .* nothing in weak: .*")
def trivial_somewhere(table, context):
    assert (table.query("scenario == 'weak' and label == 'mean'").excess < 0.02).all()
    assert "weak" in set(table.scenario)


@check(r"There is a real equivalence, within 1%, in (\d+) of the (\d+) ties?\.")
def equivalences(table, context, count, total):
    ties = table.query("headline == 'yes' and verdict == 'tied'")
    assert (int(count), int(total)) == ((ties.gap_high <= 0.01).sum(), len(ties))


@check(r"There is too little data to decide (\d+) ties?(?:; (.*))?\.")
def undecided_ties(table, context, count, remedy):
    rows = table.query("headline == 'yes' and verdict == 'tied' and not gap_high <= 0.01")
    assert int(count) == len(rows)
    assert_remedy(rows, remedy)


@check(r"(\w+) (does not|is not shown to) beat repeating the last value \(\w+\)(?: in (.*))?\.")
def idle(table, context, label, verb, where):
    outcome = "no" if verb == "does not" else "unclear"
    rows = table.query(
        f"headline == 'yes' and label == '{label}' and beats_previous_value == '{outcome}'"
    )
    assert len(rows) and where in (None, text.listing(rows.scenario, 3))


@check(r"The 95% band holds too few of the true values(?: in some scenario)? for (.*)\.")
def narrow(table, context, claims):
    for label, share in re.findall(r"(\w+) \((.*?)\)", claims):
        least = table.query(f"headline == 'yes' and label == '{label}'").coverage.min()
        assert share == text.percent(least) and least < 0.9


@check(r"Warning: the 95% band of (\w+) held only (.*) of the test rows, .*")
def narrow_winner(table, context, label, share):
    narrow(table, context, f"{label} ({share})")


@check(r"Some estimates by (.*) are unreliable\.")
def unreliable(table, context, names):
    assert names == text.listing(table.query("headline == 'yes' and status == 'unreliable'").label)


@check(r"(With one replicate|Two replicates).*")
def few_replicates(table, context, words):
    assert set(table.replicates) == {1 if "one" in words else 2}


@check(r"y has (\d+) rows\.")
def extent(table, context, rows):
    assert rows == "300"


def verify_contests(findings, table):
    """The table of networks against classical methods."""
    shown = tables.contests(findings.headlines)
    for row in shown.rows:
        columns = ["In", "League", "Network", "Classical", "Better"]
        name, given, *entries, better = shown.texts(row, columns)
        ahead, behind, _ = contest(*scenarios(table[table.scenario == name]), given)
        pair = sorted((ahead, behind), key=lambda one: one.family != "network")
        assert entries == [f"{one.label} ({text.gap(one.excess)})" for one in pair]
        clear = (better := better.partition(",")[0]) in ("network", "classical")
        assert_outcome(ahead, behind, better == "within 1%", clear)
        assert not clear or (better == "network") == (ahead is pair[0])
    learners = (rows.query("rank > 0 and league == 'learns'") for rows in scenarios(table))
    met = [
        rows for rows in learners if all(len(of_kind(rows, k)) for k in ("network", "classical"))
    ]
    assert {shown.entry(row, "In").text for row in shown.rows} == {r.scenario.iloc[0] for r in met}


def lineup(rng, methods):
    return [methods[i] for i in rng.permutation(len(methods))[: rng.choice([1, 2, 3, 5, 8])]]


def test_every_sentence_agrees_with_its_table(tmp_path):
    rng, used = np.random.default_rng(0), set()
    models = [
        {"name": name, "model": "noisy_ar1", "phi": phi}
        for name, phi in (("weak", 0.05), ("strong", 0.9), ("walk", 1))
    ]
    lineups = [[METHODS[-1]], *(lineup(rng, METHODS) for _ in range(60))]
    for methods in lineups:
        chosen = [models[i] for i in rng.permutation(3)[: rng.choice([1, 3])]]
        keys = {"replicates": int(rng.integers(1, 4)), "steps": {"train": 1000, "test": 1000}}
        findings = findings_of(tmp_path, scenarios=chosen, methods=methods, **keys)
        table = sheet(tmp_path, "ranking")
        opening = study.opening(findings)
        assert 1 <= len(opening) <= 3 and not any("unequal" in one for one in opening)
        verify_contests(findings, table)
        used |= verify([*opening, *study.notes(findings)], table)
        for ranking in findings.headlines:
            used |= verify(rankings.about(ranking), table[table.scenario == ranking.scenario.name])

    data = data_file(tmp_path, y=walk(300))
    for _ in range(20):
        scenario = {"data": data, "column": "y", "test_rows": int(rng.choice([10, 200]))}
        methods = lineup(rng, [one for one in METHODS[2:] if one["method"] != "tutored"])
        findings = findings_of(tmp_path, scenarios=[scenario], methods=methods)
        (result,) = findings.scenarios
        passages = [*series.opening(findings, result), *series.band_warnings(result)]
        passages += [*rankings.about(result.headline), *rankings.warnings(findings.headlines)]
        used |= verify(passages, sheet(tmp_path, "ranking"))
    assert used == set(CHECKS.values())
