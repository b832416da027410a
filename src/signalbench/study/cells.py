"""The unit of work: one scenario, one method with its settings, one replicate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from signalbench.core.tasks import Target, Task
from signalbench.methods.bases.method import Method
from signalbench.models.base import Model
from signalbench.study import identity
from signalbench.study.catalog import Catalog
from signalbench.study.contenders import Contender
from signalbench.study.scenarios import Replicate, Scenario


@dataclass(frozen=True, eq=False)
class Pairing:
    """A contender in a scenario to which it applies."""

    scenario: Scenario
    contender: Contender
    model: Model | None  # as the method is handed it
    scored: tuple[tuple[Task, Target], ...]
    catalog: Catalog
    unscored: tuple[Task, ...] = ()  # in which a model estimates states that a file does not have
    members: tuple[Pairing, ...] = ()  # the others whose estimates an ensemble combines
    periods: tuple[float, ...] = ()  # a full turn for each of a file's states that is an angle

    @cached_property
    def method(self) -> Method:
        """The contender's, with any members filled in."""
        members = tuple(member.method for member in self.members)
        method = self.contender.method
        return method.model_copy(update={"members": members}) if members else method

    def given_model(self, method: Method) -> Model | None:
        """As another method would be handed it, such as this one with tuned settings."""
        return method.given_model(self.scenario.model, self.catalog.models)

    @cached_property
    def tasks(self) -> tuple[Task, ...]:
        return tuple(dict.fromkeys([*(task for task, _ in self.scored), *self.unscored]))

    @cached_property
    def key(self) -> str:
        model_code = self.model is not None and identity.model_code(type(self.model))
        tasks = [(task.kind, task.horizon) for task in self.tasks]
        members = [member.key for member in self.members]
        return identity.digest(self.contender.key, model_code, tasks, members, self.periods)


@dataclass(frozen=True, eq=False)
class Pool:
    """A replicate of each series in a file of many, for a network that trains on them all."""

    replicates: tuple[Replicate, ...]

    @cached_property
    def key(self) -> str:
        return identity.digest([replicate.key for replicate in self.replicates])


@dataclass(frozen=True, eq=False)
class Cell:
    """The unit of work and of reuse."""

    pairing: Pairing
    replicate: Replicate
    reseeding: int = 0  # from 1 for a further fit to the same series, with another seed
    pool: Pool | None = None  # what it trains on, if not its own replicate alone

    @property
    def scenario(self) -> Scenario:
        return self.pairing.scenario

    @property
    def contender(self) -> Contender:
        return self.pairing.contender

    @cached_property
    def members(self) -> list[Cell]:
        return [Cell(member, self.replicate) for member in self.pairing.members]

    @property
    def prerequisites(self) -> list[str]:
        """The keys of its series, and of the cells that it combines."""
        return [self.replicate.key, *(member.key for member in self.members)]

    @cached_property
    def trials_key(self) -> str:
        """Shared by cells that differ only in their number of tuning trials."""
        replicate, series = self.replicate, (self.pool or self.replicate).key
        files = self.pairing.method.source_files(self.scenario.name, replicate.number)
        read = [file.is_file() and identity.file_digests([file]) for file in files]
        return identity.digest(
            self.pairing.key, series, replicate.study_seed, replicate.number, self.reseeding, *read
        )

    @cached_property
    def fit_key(self) -> str:
        """Shared by the cells of a pool."""
        search = self.contender.search
        return identity.digest(self.trials_key, search.trials) if search else self.trials_key

    @cached_property
    def key(self) -> str:
        return identity.digest(self.fit_key, self.replicate.key) if self.pool else self.fit_key

    @property
    def seed(self) -> int:
        further = (self.reseeding,) if self.reseeding else ()
        return self.replicate.seed(self.contender.content, *further)

    def __str__(self) -> str:
        contender = self.contender
        point = "".join(f" {key}={contender.settings.get(key)}" for key in contender.swept)
        again = f", seed {self.reseeding + 1}" if self.reseeding else ""
        number = self.replicate.number
        return f"{self.scenario.name}, {contender.label}{point}, replicate {number}{again}"
