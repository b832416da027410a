"""What `signalbench init` writes."""

from pathlib import Path

import pytest

from signalbench.commands.init import STARTERS
from signalbench.execution.compute import compute
from signalbench.execution.store import Store
from signalbench.study.file import read_study
from signalbench.study.plan import make_plan


@pytest.mark.parametrize("starter", STARTERS)
def test_every_method_of_a_starter_applies_and_its_filters_run(command, starter):
    assert (
        "signalbench run 'my study/study.yaml'"
        in command("init", "my study", "--starter", starter).out
    )
    plan = make_plan(read_study(Path("my study/study.yaml"), {"replicates": 1, "steps": 200}))
    assert not plan.left_out
    for cell in (cell for cell in plan.cells if cell.contender.method.needs.model):
        outcome = compute(
            cell, cell.replicate.read or cell.replicate.simulate(), Store(Path("store"))
        )
        assert outcome.estimates and not any(one.unreliable for one in outcome.estimates.values())


def test_an_edited_study_is_not_replaced(command):
    command("init")
    Path("study.yaml").write_text("mine")
    assert "exists already" in command("init", "--starter", "model", status=2).err
    assert Path("study.yaml").read_text() == "mine" and not Path("my_model.py").exists()
