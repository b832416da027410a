"""What a run records about itself, so that it can be repeated."""

import platform
from datetime import UTC, datetime
from importlib.metadata import requires, version
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from signalbench.study.file import with_paths
from signalbench.study.plan import Plan
from signalbench.system import cpu_name


def describe_run(plan: Plan) -> dict[str, Any]:
    """The study as read and as resolved, package versions and the CPU, as JSON values.

    Files appear without their folders, since results are shared.
    """
    needs = (Requirement(line) for line in requires("signalbench") or ())
    packages = ["signalbench", *(need.name for need in needs if not need.marker)]
    return {
        "format": 1,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "study": with_paths(plan.study, lambda path: Path(path.name)).model_dump(mode="json"),
        "scenarios": {
            scenario.name
            if scenario.id is None
            else scenario.family: scenario.data.settings.without_folders().model_dump(mode="json")
            if scenario.data
            else {**(scenario.content or {}), "steps": scenario.steps.model_dump()}
            for scenario in plan.scenarios
        },
        "methods": [
            {"label": one.label, "method": one.method_name, "settings": one.settings}
            for one in plan.contenders
        ],
        "python": platform.python_version(),
        "packages": {name: version(name) for name in packages},
        "system": platform.platform(),
        "cpu": cpu_name(),
    }
