"""The examples in the docstrings, run as they are printed."""

import doctest
import importlib
import inspect
import re

import pytest

import signalbench as sb
from signalbench.study.imports import PACKAGE

MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text()
]
FUNCTIONS = [name for name in sb.__all__ if name[0].islower()]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_print_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.testmod(importlib.import_module(name), optionflags=flags)
    assert attempted and not failed


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_has_its_parameters_and_an_example(name):
    function = getattr(sb, name)
    description, _, example = inspect.getdoc(function).partition(">>> ")
    assert f"{name}(" in example
    headings = re.findall(r"^\s*((?:\**\w+, )*\**\w+) ?:", description, re.MULTILINE)
    assert set(inspect.signature(function).parameters) <= set(re.findall(r"\w+", str(headings)))
