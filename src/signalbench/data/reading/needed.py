"""Which of a wide source's columns are read at all."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from signalbench.data.reading.cells import matches
from signalbench.data.reading.header import plain, width
from signalbench.data.reading.ids import ID_NAME
from signalbench.data.reading.numbers import NUMBER
from signalbench.data.reading.options import MOST_FILE_COLUMNS, check_size
from signalbench.data.reading.timecolumn import (
    DATE_SHAPE,
    DIGIT_DATE,
    LIKELY_NAME,
    PARTS,
    SURE_NAME,
)

SPARE = 12  # of each kind of column that is not asked for
TELLING = re.compile("|".join([SURE_NAME, LIKELY_NAME, ID_NAME, *PARTS.values()]))


def needed_columns(
    names: Sequence[str], wanted: Sequence[str], dated: Sequence[bool], worded: Sequence[bool]
) -> list[int]:
    """The positions of the wanted, and of the few others that may hold a time, an id or a label.

    `dated` and `worded` say which columns seem to hold dates, and which any other text.
    """
    check_size(len(names), MOST_FILE_COLUMNS, "columns")
    spelled, asked = [plain(name) for name in names], set(map(plain, wanted))
    kinds = dated, worded, [bool(TELLING.fullmatch(name)) for name in spelled], [True] * len(names)
    spare = {i for kind in kinds for i in [i for i, holds in enumerate(kind) if holds][:SPARE]}
    if not asked <= set(spelled):  # the refusal will name some of those that there are
        spare |= set(range(50))
    return [i for i, name in enumerate(spelled) if name in asked or i in spare]


def needed_cells(header: list[str], wanted: Sequence[str], rows: Sequence[list[str]]) -> list[int]:
    """The same for a text or a sheet, by some of the rows under its header."""
    names = header[: width(header)]
    samples = [pa.array([*row, *[""] * len(names)][: len(names)], pa.string()) for row in rows]
    dated = sum(
        (matches(one, rf"{DATE_SHAPE}|{DIGIT_DATE}\d\d[\dt]*") for one in samples),
        np.zeros(len(names)),
    )
    worded = sum((~matches(one, rf"\s*({NUMBER})?\s*") for one in samples), np.zeros(len(names)))
    return needed_columns(names, wanted, list(dated > 0), list(2 * worded > len(samples)))
