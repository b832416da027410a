from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pytest

from signalbench.core.arrays import Array, Learned
from signalbench.core.packing import pack, unpack


class Part(NamedTuple):
    count: int
    values: Array


@dataclass(frozen=True)
class Whole:
    parts: tuple[Part, ...]
    periods: tuple[float, ...] = (7.0,)
    extra: Part | None = None
    limit: float | None = 1.0
    flag: bool = False
    weights: Learned = field(default_factory=dict)


PARTS = tuple(Part(count, np.arange(count) / 2) for count in range(12))


@pytest.mark.parametrize("name", ["", "a", "a.b"])
@pytest.mark.parametrize(
    "whole",
    [Whole((), (), None, None), Whole(PARTS, (2.5, 3.0), PARTS[1], 2.0, True, {"x.y": np.eye(2)})],
)
def test_what_is_packed_comes_back_the_same(whole, name):
    arrays = pack(whole, name)
    assert all(array.dtype.kind in "bif" for array in arrays.values())
    assert repr(unpack(Whole, arrays | pack(1, f"{name}b"), name)) == repr(whole)


def test_a_field_that_was_not_stored_takes_its_default():
    whole = Whole(PARTS, flag=True, limit=3.0)
    earlier = {key: array for key, array in pack(whole).items() if key != "limit"}
    assert repr(unpack(Whole, earlier)) == repr(replace(whole, limit=1.0))
    with pytest.raises(KeyError, match="parts"):
        unpack(Whole, {"flag": np.array(True)})
