"""A study's methods, one for each combination of settings."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from typing import Any

from signalbench.core.names import study_name
from signalbench.core.validation import build, within
from signalbench.errors import InputError
from signalbench.methods.bases.method import Method
from signalbench.methods.imported import Imported
from signalbench.study import identity
from signalbench.study.catalog import Catalog
from signalbench.study.file import Section, Study
from signalbench.study.grid import by_scenario, combinations
from signalbench.study.scenarios import Scenario
from signalbench.study.search import Search, read_search


class _Heading(Section):
    method: str
    label: str | None = None
    scenarios: list[str] | None = None


@dataclass(frozen=True, eq=False)
class Contender:
    """A method with its settings, under the label that the study gave it."""

    label: str
    method: Method
    search: Search | None = None  # how to tune it
    only: tuple[str, ...] = ()  # the scenarios that it is restricted to, if any
    swept: tuple[str, ...] = ()  # the settings that differ within this label, in some scenario
    place: int = 0  # of its entry among the study's methods, from 1; 0 if it was entered unasked

    @property
    def method_name(self) -> str:
        return study_name(type(self.method))

    @property
    def pooled(self) -> bool:
        """Whether it trains on all the series of a file together."""
        return getattr(self.method, "pooled", False)

    @property
    def can_win(self) -> bool:
        """Whether it may be stored: the study asked for it, and it can run on new rows."""
        return bool(self.place) and self.method.checks_causality

    def enters(self, scenario: Scenario) -> bool:
        return not self.only or not {scenario.name, scenario.family}.isdisjoint(self.only)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Every setting, defaults included. Those being tuned appear only under `tune`."""
        tuned = set(self.search.space) if self.search else set()
        settings = self.method.model_dump(mode="json", exclude=tuned)
        return settings | {"tune": self.search.model_dump(mode="json")} if self.search else settings

    @cached_property
    def content(self) -> str:
        """What its seed derives from. A setting that a later version adds leaves this alone."""
        changed = self.method.model_dump(mode="json", exclude_defaults=True)
        return identity.digest(self.method_name, changed, bool(self.search))

    @cached_property
    def key(self) -> str:
        """Changes with its settings and code, but not with the number of trials."""
        settings: list[Any] = [self.method.model_dump(mode="json")]
        if self.search:
            tuner = identity.package_code("execution/tuning.py", libraries=("optuna",))
            settings += [self.search.model_dump(mode="json", exclude={"trials"}), tuner]
        return identity.digest(
            self.method_name,
            settings,
            identity.code_of(self.method),
        )


def expand_contenders(study: Study, catalog: Catalog, scenarios: list[Scenario]) -> list[Contender]:
    by_label: dict[str, dict[str, Contender]] = defaultdict(dict)
    # From the entries, since a job plans only some of the scenarios.
    has_states = any("data" not in entry or entry.get("states") for entry in study.scenarios)
    scorable = [task for task in study.all_tasks() if has_states or task.horizon]
    for number, entry in enumerate(study.methods, 1):
        with within(f"method {number}"):
            for values, _ in chain(*map(combinations, by_scenario(entry))):
                contender = replace(_contender(values, catalog, study), place=number)
                if isinstance(contender.method, Imported):
                    contender = replace(contender, method=contender.method.among(scorable))
                _add(by_label[contender.label], contender)
    for added in _preparations([one for peers in by_label.values() for one in peers.values()]):
        labels = (f"{added.label}{number if number > 1 else ''}" for number in count(1))
        label = next(
            label for label in labels if all(_apart(added, one) for one in by_label[label].values())
        )
        _add(by_label[label], replace(added, label=label))
    return [one for peers in by_label.values() for one in _mark_swept([*peers.values()], scenarios)]


def _preparations(entered: list[Contender]) -> list[Contender]:
    """What each network's data path predicts alone, so that the network is not credited with it."""
    added: list[Contender] = []
    for contender in entered:
        method = getattr(contender.method, "preparation", lambda: None)()
        if method is None or any(one.method == method and not one.only for one in entered):
            continue
        same = next((one for one in added if one.method == method), None)
        only = contender.only
        if same:
            added.remove(same)
            only = tuple(sorted({*only, *same.only})) if only and same.only else ()
        added.append(Contender(method.label, method, only=only))
    return added


def _apart(one: Contender, other: Contender) -> bool:
    """Whether they are one method in different scenarios, and so may share a label."""
    alike = type(one.method) is type(other.method)
    return alike and bool(one.only and other.only) and set(one.only).isdisjoint(other.only)


def _contender(values: dict[str, Any], catalog: Catalog, study: Study) -> Contender:
    own = tuple(_Heading.model_fields)
    heading = build(_Heading, {key: values.pop(key) for key in own if key in values})
    tune = values.pop("tune", None)
    method = catalog.build_method(heading.method, values, also=(*own, "grid", "tune"))
    with within("tune"):
        search = None if tune is None else read_search(tune, method, study.rank_by)
    return Contender(
        heading.label or heading.method, method, search, tuple(heading.scenarios or ())
    )


def _add(peers: dict[str, Contender], contender: Contender) -> None:
    first = next(iter(peers.values()), contender)
    if type(first.method) is not type(contender.method):
        raise InputError(f"the label {contender.label!r} is taken by {first.method_name}")
    if peers.setdefault(identity.digest(contender.settings), contender) is not contender:
        raise InputError(f"{contender.label!r} appears twice with the same settings; remove one")


def _mark_swept(peers: list[Contender], scenarios: list[Scenario]) -> list[Contender]:
    rivals = {tuple(peer for peer in peers if peer.enters(scenario)) for scenario in scenarios}
    keys = dict.fromkeys(key for peer in peers for key in peer.settings)
    swept = tuple(
        key
        for key in keys
        if any(one.settings.get(key) != met[0].settings.get(key) for met in rivals for one in met)
    )
    return [replace(peer, swept=swept) for peer in peers]
