"""No comparison takes another's folder, and a folder is safe to share."""

import json

import numpy as np
import pandas as pd
import pytest

import signalbench as sb

QUICK = ("--methods", "previous_value")
NOISE = np.random.default_rng(0).normal(size=40)


def studies(tmp_path):
    return sorted(path.parent.name for path in tmp_path.glob("results/*/study.yaml"))


def test_files_of_one_name_get_a_folder_each_and_keep_it(command, save, tmp_path, unrun):
    for folder in "abab":
        (tmp_path / folder).mkdir(exist_ok=True)
        command("compare", save(f"{folder}/data.csv", y=NOISE), "--column", "y", *QUICK)
    assert studies(tmp_path) == ["data_y", "data_y_2"]
    assert "../../b/data.csv" in (tmp_path / "results/data_y_2/study.yaml").read_text()


@pytest.mark.parametrize("second", [("--column", "b"), ("--column", "a", "--horizon", 2)])
def test_another_question_gets_another_folder(command, save, tmp_path, unrun, second):
    path = save(f"{'long' * 20}.csv", a=NOISE, b=-NOISE)
    for options in (("--column", "a"), second):
        command("compare", path, *options, *QUICK)
    assert len(studies(tmp_path)) == 2


def test_a_named_folder_is_taken_from_another_series_only_when_asked(command, save, unrun):
    words = ("compare", save(a=NOISE, b=-NOISE), *QUICK, "--out", "out", "--column")
    command(*words, "a")
    assert "holds the comparison of a" in command(*words, "b", status=2).err
    command(*words, "b", "--replace")


def test_frames_of_other_rows_do_not_share_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second, again = (
        sb.compare(pd.DataFrame({"y": NOISE + level}), "y", methods=["mean"])
        for level in (20, 750, 20)
    )
    assert first.folder == again.folder != second.folder
    assert again.forecast().predicted[0] == pytest.approx(20, abs=1)


def test_only_its_own_files_are_deleted_and_none_holds_an_absolute_path(command, save, tmp_path):
    words, out = (
        ("compare", save(y=NOISE), "--column", "y", "--out", tmp_path / "out"),
        tmp_path / "out",
    )
    command(*words, "--methods", "mean,previous_value", "--horizon", 2)
    before = set(out.glob("tables/*"))
    mine = [out / name / "mine.png" for name in ("figures", "tables", "winners")]
    for path in mine:
        path.write_text("mine")
    manifest = out / ".workflow/written.json"
    manifest.write_text(json.dumps([*json.loads(manifest.read_text()), "../series.csv"]))
    command(*words, *QUICK)
    assert all(path.exists() for path in (*mine, tmp_path / "series.csv"))
    assert not all(path.exists() for path in before)  # those of step 2 have gone
    for path in out.rglob("*"):
        assert path.is_dir() or str(tmp_path).encode() not in path.read_bytes(), path


def test_a_damaged_fit_is_made_again(command, save, tmp_path):
    words = (
        "compare",
        save(y=NOISE),
        "--column",
        "y",
        "--methods",
        "autoregression",
        "--out",
        "out",
    )
    command(*words)
    before = command("forecast", "out").out
    (fit,) = tmp_path.glob("out/.store/fits/*")
    fit.write_bytes(fit.read_bytes()[:100])
    assert "was damaged, and is made again" in command(*words).out
    assert command("forecast", "out").out == before


def test_a_wild_value_is_named_with_its_line(command, save, unrun):
    path = save(y=np.where(np.arange(40) == 11, 1e6, NOISE))
    assert "1000000 in column 'y', line 13" in command("compare", path, "--column", "y").out
