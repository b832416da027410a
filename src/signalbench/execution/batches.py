"""Grouping cells and simulations into Snakemake jobs, and estimating what each job needs."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from signalbench.execution.costs import Work, cost, floor_cost
from signalbench.methods.floor import Floor
from signalbench.study import identity
from signalbench.study.plan import Cell, Plan

SIMULATE = "simulate"
SECONDS_PER_SIMULATED_STEP = 2e-5
IMPORT_MEGABYTES = 800


@dataclass(frozen=True)
class Pace:
    """A batch lasts at least `seconds`, and longer where there would be more than `jobs`."""

    seconds: float
    jobs: int


CLUSTER = Pace(seconds=600, jobs=500)  # queueing takes 20 s at best


def local_pace(cores: int) -> Pace:
    """Enough jobs to keep the cores busy to the end. Each spends 5 s on importing Lightning."""
    return Pace(seconds=30, jobs=6 * cores)


@dataclass(frozen=True)
class Item:
    key: str
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Batch:
    rule: str
    keys: tuple[str, ...]  # of cells, or of series for the rule that simulates
    seconds: float
    megabytes: float
    threads: int = 1
    gpu: bool = False

    @cached_property
    def name(self) -> str:
        return identity.digest(sorted(self.keys))[:12]

    def memory_request(self, attempt: int) -> int:
        """Megabytes, doubled on each retry."""
        return math.ceil((IMPORT_MEGABYTES + 2 * self.megabytes) * 2 ** (attempt - 1))

    def runtime_request(self, attempt: int) -> int:
        """Minutes, with room for a slower node, doubled on each retry."""
        return math.ceil((10 + 4 * self.seconds / 60) * 2 ** (attempt - 1))


class _Group(NamedTuple):
    """What the items of one batch have in common."""

    rule: str
    threads: int = 1
    gpu: bool = False
    ensembles: bool = False  # which wait for the batches of their members
    shared_fit: str = ""  # the key of a network that is trained once for them all


def distinct_cells(plan: Plan) -> dict[str, Cell]:
    """Every cell to compute. Two labels for the same work share one."""
    return {cell.key: cell for cell in plan.every_cell}


def measure(cell: Cell) -> Item:
    if cell.members:
        return Item(
            cell.key, 0.002 + 5e-6 * cell.replicate.steps[1], 1e-3 * cell.replicate.steps[1]
        )
    search = cell.contender.search
    work = Work(
        cell.contender.method, *cell.replicate.steps, cell.pairing.tasks, cell.pairing.model
    )
    one = floor_cost(work) if isinstance(work.method, Floor) else cost(work)
    data = cell.scenario.data  # with true states, further fits calibrate its bands
    fits = 1 + (search.trials if search else 0) + 2 * bool(data and data.states)
    return Item(cell.key, fits * one.seconds, one.megabytes)


def make_batches(plan: Plan, pace: Pace) -> list[Batch]:
    groups: dict[_Group, list[Item]] = defaultdict(list)
    for key, replicate in {one.key: one for one in plan.floors}.items():
        values = sum(replicate.steps) * replicate.width
        groups[_Group(SIMULATE)].append(
            Item(key, SECONDS_PER_SIMULATED_STEP * values, 1e-3 * values)
        )
    for cell in distinct_cells(plan).values():
        method, shared = cell.contender.method, cell.fit_key if cell.pool else ""
        group = _Group(
            method.rule, method.max_threads, method.wants_gpu, bool(cell.members), shared
        )
        groups[group].append(measure(cell))
    total = sum(item.seconds for items in groups.values() for item in items)
    seconds = max(pace.seconds, total / pace.jobs)
    return [
        Batch(
            group.rule,
            keys=tuple(item.key for item in part),
            seconds=sum(item.seconds for item in part),
            megabytes=max(item.megabytes for item in part),
            threads=group.threads,
            gpu=group.gpu,
        )
        for group, items in groups.items()
        for part in (
            [items] if group.shared_fit else _divide(items, seconds, plan.study.batch_size)
        )
    ]


def _divide(items: list[Item], seconds: float, size: int | None) -> Iterator[list[Item]]:
    """Deal the items, longest first, into batches of `size` items or of about `seconds`."""
    items = sorted(items, key=lambda item: (-item.seconds, item.key))
    wanted = len(items) / size if size else sum(item.seconds for item in items) / seconds
    count = min(len(items), max(1, math.ceil(wanted)))
    return (items[start::count] for start in range(count))
