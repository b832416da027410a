"""Migrations of the stored networks."""

import re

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
