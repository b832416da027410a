"""The migrations in their order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from signalbench.core.tasks import Task
from signalbench.winners.migrations import baselines, filters, grid_and_ensemble, hybrid, networks
from signalbench.winners.migrations.stored import StoredFit

if TYPE_CHECKING:
    from signalbench.models.base import Model


def migrated_record(content: Any) -> Any:
    """With what an earlier format took for granted. A damaged one is left to be refused."""
    if not isinstance(content, dict) or content["format"] >= 3:
        return content
    return content | {"timed": content["format"] > 1, "holds_known_inputs": True}


def migrated(
    fit: StoredFit, format: int, task: Task, models: Mapping[str, type[Model]]
) -> StoredFit:
    """A fit of any released format, in today's."""
    if format < 2:
        fit = networks.from_format_1(baselines.from_format_1(fit))
        fit = filters.from_format_1(fit, task, models)
    if format < 3:
        fit = baselines.with_members(fit, lambda one: migrated(one, format, task, models))
        fit = baselines.from_format_2(fit)
        fit = networks.from_format_2(fit)
        fit = hybrid.from_format_2(fit, models)
        fit = grid_and_ensemble.from_format_2(filters.from_format_2(fit))
    return fit
