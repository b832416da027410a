"""Causal operations along time that can be resumed, so that one piece of code serves live use too.

A function that looks back only through a `Memory` gives the same rows whether a sequence comes
whole, or in blocks of any size. A whole sequence is one block, with a new memory.

>>> memory, values = Memory(), np.arange(1.0, 5)
>>> [memory["lag"].delayed(block, 1).tolist() for block in (values[:3], values[3:])]
[[0.0, 1.0, 2.0], [3.0]]
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from signalbench.core import gaps
from signalbench.core.arrays import Array, Learned


class Memory:
    """A tree of arrays. Each use takes its own branch by name, and is called once for a block.

    Time runs along the first axis. A kept array is replaced, never written to.
    """

    def __init__(self) -> None:
        self.kept: Learned = {}
        self._branches: dict[str, Memory] = {}

    def __getitem__(self, name: str | int) -> Memory:
        if (branch := self._branches.get(key := str(name))) is None:
            branch = self._branches[key] = Memory()
        return branch

    def copy(self) -> Memory:
        other = Memory()
        other.kept = dict(self.kept)
        other._branches = {name: branch.copy() for name, branch in self._branches.items()}
        return other

    def clear(self) -> None:
        """Forget all the rows so far."""
        self.kept, self._branches = {}, {}

    def arrays(self) -> Learned:
        """All that it holds, by path."""
        branches = self._branches.items()
        below = {f"{name}/{k}": a for name, one in branches for k, a in one.arrays().items()}
        return self.kept | below

    @classmethod
    def of(cls, arrays: Learned) -> Memory:
        """From its `arrays`."""
        memory = cls()
        for path, array in arrays.items():
            *names, key = path.split("/")
            branch = memory
            for name in names:
                branch = branch[name]
            branch.kept[key] = np.asarray(array)
        return memory

    def rows(self, count: int) -> NDArray[np.intp]:
        """The block's row numbers within the sequence."""
        first = int(self.kept.get("rows", 0))
        self.kept["rows"] = np.array(first + count)
        return np.arange(first, first + count)

    def with_past(self, values: Array, count: int, first: float | Array = 0.0) -> Array:
        """The block after the `count` rows before it, which are `first` before the start."""
        whole = np.concatenate([self._past(values, count, first), values])
        self.kept["past"] = whole[len(values) :].copy()
        return whole

    def delayed(self, values: Array, lag: int, first: float | Array = 0.0) -> Array:
        """Row t holds row t - lag, or `first` where that is before the start."""
        return self.with_past(values, lag, first)[: len(values)]

    def discounted_sum(self, values: Array, discount: float = 1.0, period: int = 1) -> Array:
        """Row t holds the sum over k of row t - k * period times discount ** k. None may be NaN."""
        return self._scan(values, period, 0.0, lambda table: gaps.discounted_sum(table, discount))

    def carry_forward(
        self, values: Array, default: float | Array = np.nan, lag: int = 0, period: int = 1
    ) -> Array:
        """The last value among the rows t - lag - k * period, or `default` if there is none."""
        latest = self._scan(values, period, np.nan, _filled)
        latest = self["lag"].delayed(latest, lag, np.nan) if lag else latest
        return np.where(np.isnan(latest), default, latest)

    def age(self, values: Array, lag: int = 0) -> NDArray[np.intp]:
        """How many rows before t the value from `carry_forward` was seen; at least `lag`."""
        rows = self.rows(len(values)).reshape(-1, *(1,) * (values.ndim - 1))
        latest = self.carry_forward(np.where(np.isnan(values), np.nan, rows), -1, lag)
        return np.maximum(rows - latest, lag).astype(np.intp)

    def _past(self, values: Array, count: int, first: float | Array) -> Array:
        past = self.kept.get("past")
        return np.full((count, *values.shape[1:]), first) if past is None else past

    def _scan(
        self, values: Array, period: int, first: float, along: Callable[[Array], Array]
    ) -> Array:
        """A recurrence from each row to the one a period later, which `along` runs over cycles."""
        shape: Any = values.shape[1:]
        if period == 1:
            whole = along(np.concatenate([self._past(values, 1, first), values]))
            self.kept["past"] = whole[-1:].copy()
            return whole[1:]
        padding = np.zeros((-len(values) % period, *shape))
        table = np.concatenate([self._past(values, period, first), values, padding])
        whole = along(table.reshape(len(table) // period, period, *shape)).reshape(table.shape)
        self.kept["past"] = whole[len(values) :][:period].copy()
        return whole[period:][: len(values)]


def _filled(table: Array) -> Array:
    missing = np.isnan(table)
    if not missing[1:].any():
        return table
    rows = np.arange(len(table)).reshape(-1, *(1,) * (table.ndim - 1))
    cells = np.maximum.accumulate(np.where(missing, 0, rows)) * table[0].size
    return table.take(cells + np.arange(table[0].size).reshape(table.shape[1:]))
