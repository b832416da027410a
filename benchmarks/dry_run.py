"""How the cost of planning grows: a dry run of 10,000 cells against one of 100."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

MOST = 3


def dry_run_seconds(folder: Path, settings: int, scenarios: int, replicates: int) -> float:
    study = {
        "name": "planning",
        "replicates": replicates,
        "scenarios": [
            {"model": "noisy_ar1", "grid": {"noise_variance": [*range(1, scenarios + 1)]}}
        ],
        "methods": [{"method": "lstm", "grid": {"lags": [*range(1, settings + 1)]}}],
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    command = [sys.executable, "-m", "signalbench", "run", "study.yaml", "--", "--dry-run"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    cells = (settings + 1) * scenarios * replicates  # a row is added for the networks' data path
    assert f"{cells} cells to compute" in done.stdout
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small = min(dry_run_seconds(Path(scratch), 10, 5, 2) for _ in range(3))
        large = min(dry_run_seconds(Path(scratch), 100, 20, 5) for _ in range(3))
    print(f"Dry run, CPU seconds: {small:.1f} for 100 cells, {large:.1f} for 10,000")
    print(f"Ratio {large / small:.2f}; the target is at most {MOST}")
    sys.exit(large > MOST * small)


if __name__ == "__main__":
    main()
