"""Migrations of the stored networks."""

import re

import numpy as np

from signalbench.winners.migrations.stored import StoredFit

# From format 1's names for the learned arrays, after the task's, to today's.
_RENAMED = (
    (r"columns\.(\d+)\.(centre|drifts|gain|slope_gain)$", r"columns.\1.scaling.tracker.\2"),
    (r"columns\.(\d+)\.surprise_(\w+)$", r"columns.\1.scaling.innovation_\2"),
    (r"columns\.(\d+)\.(factor|low|high)$", r"columns.\1.scaling.\2"),
    (r"encoder\.fillers\.(\d+)\.", r"encoder.columns.\1.imputer."),
    (r"^(\w+)\.spreads\.", r"\1.variance_models."),
)


def from_format_1(fit: StoredFit) -> StoredFit:
    """A fit of any other method comes back unchanged. A user's own network is migrated too."""
    if not any(name.endswith(".encoder.flagged") for name in fit.learned):
        return fit
    learned = {}
    for name, array in fit.learned.items():
        task, _, field = name.partition(".")
        if field == "encoder.flagged":
            for column, flag in enumerate(array):
                learned[f"{task}.encoder.columns.{column}.flags_gaps"] = flag
        elif field.startswith("decoder."):
            learned[name] = array[None]  # one position serves every row
        else:
            for old, new in () if field.startswith("weights.") else _RENAMED:
                name = re.sub(old, new, name)
            learned[name] = array
    return fit._replace(learned=learned)


def from_format_2(fit: StoredFit) -> StoredFit:
    """A fit of any other method comes back unchanged. A user's own network is migrated too."""
    tasks = [
        name.removesuffix(".is_observed") for name in fit.learned if name.endswith(".is_observed")
    ]
    tasks = [task for task in tasks if f"{task}.decoder.loadings" in fit.learned]
    learned = dict(fit.learned)
    for task in tasks:
        if f"{task}.wild" in learned:
            learned[f"{task}.outliers"] = learned.pop(f"{task}.wild")
        prefix = f"{task}.encoder.polar."
        polar = {name: learned.pop(name).ravel() for name in fit.learned if name.startswith(prefix)}
        if f"{prefix}full_turn" in polar:  # a range and a bearing, as two products
            (distance,), (angle,), (turn,) = (
                polar[prefix + name] for name in ("range_column", "bearing_column", "full_turn")
            )
            count = learned[f"{task}.decoder.loadings"].shape[1] // 2
            factors = np.column_stack([1 + np.arange(count), np.zeros((count, 2), int)])
            factors[distance, :2] = 1 + distance, 1 + count + angle
            factors[angle, :2] = 1 + distance, 1 + 2 * count + angle
            learned[f"{task}.encoder.conversion.factors"] = factors
            learned[f"{task}.encoder.conversion.frequencies"] = np.full(count, 2 * np.pi / turn)
    if tasks and not learned[f"{tasks[0]}.is_observed"]:
        return fit._replace(learned=learned, settings=fit.settings | {"learns_variance": False})
    return fit._replace(learned=learned)
