"""A faulty study gets one plain message, which names the key and the way out."""

import json
import os
import subprocess
import sys

import jsonschema
import pytest
from ruamel.yaml import YAML

from projects import CHECKOUT, PLUGIN
from signalbench import limits
from signalbench.errors import InputError
from signalbench.execution.schedule import check_size
from signalbench.study.file import read_study
from signalbench.study.plan import make_plan
from studies import planned, signalbench, write_study

TEXT = """\
name: small
scenarios:
  - {model: noisy_ar1, noise_variance: 1e-3, name: Tromsø}
methods:
  - {method: kalman, label: no}
"""


def scenario(**entry):
    return {"scenarios": [{"model": "noisy_ar1"} | entry]}


def method(name, **entry):
    return {"methods": [{"method": name} | entry], "plugins": [PLUGIN]}


@pytest.mark.parametrize(
    ("study", "words"),
    [
        ({"replicate": 3}, ["'replicate'", "did you mean 'replicates'"]),
        ({"steps": {"trian": 5}}, ["'trian'", "did you mean 'train'"]),
        ({"tasks": ["smoth"]}, ["'smoth'", "did you mean 'smooth'"]),
        ({"horizons": [0]}, ["horizons", "greater than or equal to 1"]),
        ({"name": "../elsewhere"}, ["name", "cannot name a folder"]),
        ({"methods": []}, ["methods", "at least 1"]),
        ({"plugins": ["absent.py"]}, ["plugins", "absent.py"]),
        (scenario(model="noisy_ar"), ["scenario 1", "did you mean 'noisy_ar1'"]),
        (scenario(noise_varience=1), ["did you mean 'noise_variance'"]),
        (scenario(noise_variance=-1), ["noise_variance", "greater than or equal to 0"]),
        (scenario(phi="1/2"), ["phi", "number"]),
        (scenario(phi=True), ["phi", "number"]),
        (scenario(phi=[0.1, 1]), ["phi", "number"]),
        (scenario(grid={"phi": []}), ["grid.phi is empty"]),
        (scenario(grid={}), ["grid is empty"]),
        (scenario(phi=1, grid={"phi": [0.5]}), ["phi is given both"]),
        (scenario(grid={"phi": [0.5, 0.5]}), ["is taken"]),
        (method("kalmann"), ["method 1", "did you mean 'kalman'"]),
        (method("bootstrap", particle=5), ["did you mean 'particles'"]),
        (method("bootstrap", particles=0), ["particles"]),
        (method("lstm", optimizer="adagard"), ["did you mean 'adagrad'"]),
        (method("kalman", fit=["noise"]), ["did you mean 'noise_variance'"]),
        (method("kalman", assume={"phy": 1}), ["did you mean 'phi'"]),
        (method("kalman", scenarios=["wlak"]), ["did you mean 'walk'"]),
        (method("kalman", scenarios={"walk": 3}), ["scenarios.walk must hold settings"]),
        (method("shrunk", tune={"trails": 5}), ["did you mean 'trials'"]),
        (method("shrunk", tune={"space": {"shar": [1]}}), ["did you mean 'share'"]),
        (method("shrunk", share=1, tune={}), ["nothing to tune"]),
        ({"steps": limits.STEPS + 1}, ["steps", str(limits.STEPS)]),
        (method("bootstrap", particles=limits.PARTICLES + 1), ["particles"]),
        (method("shrunk", tune={"trials": limits.TRIALS + 1}), ["trials"]),
        (method("shrunk", grid={key: list(range(999)) for key in "abcd"}), ["limit"]),
        ({"replicates": limits.CELLS} | scenario(grid={"phi": [0, 1]}), ["limit of 100,000"]),
    ],
    ids=str,
)
def test_a_mistake_is_named(tmp_path, study, words):
    with pytest.raises(InputError) as refusal:
        planned(tmp_path, **study)
    assert "\n" not in str(refusal.value)
    for word in words:
        assert word in str(refusal.value)


@pytest.mark.parametrize(
    "saved",
    [TEXT.encode(), TEXT.encode("utf-8-sig"), TEXT.replace("\n", "\r\n").encode()],
    ids=["plain", "byte-order mark", "windows"],
)
def test_numbers_are_numbers_and_words_are_words(tmp_path, saved):
    (tmp_path / "study.yaml").write_bytes(saved)
    (cell,) = make_plan(read_study(tmp_path / "study.yaml")).cells
    assert cell.scenario.model.noise_variance == 0.001
    assert (cell.scenario.name, cell.contender.label) == ("Tromsø", "no")


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * 9)}]\n" for level in range(12)
)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("", "mapping"),
        ("name: [", "not valid YAML"),
        (TEXT + "name: twice\n", "line 6.*duplicate"),
        (TEXT + "seed: !!python/object/apply:os.getpid []\n", "line 6"),
        (BOMB, "aliases expanded"),
        ("a: &a [*a]", "aliases expanded"),
        ("- " * 5000, "nested"),
        ("#" * (limits.STUDY_BYTES + 1), "bytes"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_is_refused(tmp_path, text, word):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(InputError, match=word):
        read_study(tmp_path / "study.yaml")


def test_the_command_prints_the_message_alone_and_starts_no_job(tmp_path):
    write_study(tmp_path, **method("kalmann"))
    lines = signalbench("run", "study.yaml", cwd=tmp_path, status=2).stderr.splitlines()
    assert lines[-1].startswith("signalbench: study.yaml: method 1: unknown method 'kalmann'")
    assert not any("Traceback" in line for line in lines)
    assert not (tmp_path / "results").exists()


def test_a_missing_compiler_says_what_to_install(tmp_path):
    write_study(tmp_path)
    environment = os.environ | {"CC": "no-such-compiler"}
    done = signalbench("run", "study.yaml", cwd=tmp_path, status=2, env=environment)
    assert "apt install build-essential" in done.stderr
    assert "Traceback" not in done.stderr


def test_files_that_are_not_results_are_never_replaced(tmp_path):
    write_study(tmp_path, results=".")
    (tmp_path / "figures").mkdir()
    done = signalbench("run", "study.yaml", cwd=tmp_path, status=2)
    assert "figures was not written by signalbench" in done.stderr


def test_a_studys_own_sources_are_never_replaced(tmp_path):
    (tmp_path / ".workflow").mkdir()
    (tmp_path / "predictions.csv").write_text("y\n" + "\n".join(map(str, range(50))))
    scenarios = [{"data": "predictions.csv", "column": "y"}]
    write_study(tmp_path, results=".", scenarios=scenarios, **method("previous_value"))
    done = signalbench("run", "study.yaml", cwd=tmp_path, status=2)
    assert "the results would replace" in done.stderr


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("config/*.yaml")), ids=lambda path: path.name)
def test_the_shipped_studies_are_valid(path):
    assert make_plan(read_study(path)).cells


def test_the_thesis_study_has_its_432_networks():
    plan = make_plan(read_study(CHECKOUT / "config" / "thesis.yaml"))
    assert sum(cell.contender.method_name == "lstm" for cell in plan.cells) == 432


def test_the_schema_is_current_and_accepts_the_shipped_studies():
    command = [sys.executable, CHECKOUT / "scripts" / "write_schema.py"]
    schema = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    kept = json.loads((CHECKOUT / "workflow" / "schemas" / "study.schema.json").read_text())
    assert kept == schema, "write it again with scripts/write_schema.py"
    for path in CHECKOUT.glob("config/*.yaml"):
        jsonschema.validate(YAML(typ="safe").load(path), schema)


@pytest.mark.parametrize(
    ("study", "words"),
    [
        (
            {"steps": 10**7, "methods": [{"method": "grid_filter", "points": 4096}]},
            r"\d{3} GB of memory",
        ),
        ({"steps": 10**6, "horizons": list(range(1, 1001))}, r"\d\d GB of disk"),
    ],
)
def test_an_absurd_size_is_refused_with_the_figure(tmp_path, study, words):
    with pytest.raises(InputError, match=words):
        check_size(planned(tmp_path, **study))


def test_a_name_that_snakemake_would_expand_is_refused(tmp_path):
    write_study(tmp_path, name="results <old>")
    (line,) = signalbench("run", "study.yaml", cwd=tmp_path, status=2).stderr.splitlines()[-1:]
    assert "avoid { } and < >" in line


def test_a_cache_that_cannot_be_written_gets_one_message(tmp_path):
    (tmp_path / "home").touch()  # not even root can make a folder in a file
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "home" / ".cache")}
    for options, remedy in (((), "SIGNALBENCH_CACHE"), (("--", "-n"), "XDG_CACHE_HOME")):
        words = "run", write_study(tmp_path), *options
        (line,) = signalbench(*words, cwd=tmp_path, status=2, env=environment).stderr.splitlines()
        assert remedy in line
