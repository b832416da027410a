"""The package's layers, and the depth of its methods."""

import graphlib

import pytest

from signalbench.methods.bases.method import Method
from signalbench.methods.floor import Floor
from signalbench.study import identity, imports
from signalbench.study.catalog import Catalog

LAYERS = [
    *("errors", "limits", "system", "core", "models", "backends", "export", "filters"),
    *("parameters", "preparation", "baselines", "networks", "hybrid", "methods", "data", "study"),
    *("measures", "execution", "evaluation", "report", "winners", "api", "dag", "commands", "cli"),
    *("__main__", "__init__"),
]


def module_name(path):
    return ".".join(path.relative_to(imports.PACKAGE).with_suffix("").parts)


@pytest.fixture(scope="module")
def graph():
    """What each module imports when it runs, inside functions too."""
    paths = {module_name(path): path for path in imports.PACKAGE.rglob("*.py")}
    return {
        name: {
            one.removeprefix("signalbench.")
            for one in imports._read(path).modules
            if one.startswith("signalbench.")
        }
        & set(paths)
        for name, path in paths.items()
    }


def test_each_folder_imports_only_from_those_above_it(graph):
    def layer(name):
        return LAYERS.index(name.partition(".")[0])

    assert [(a, b) for a in graph for b in graph[a] if layer(b) > layer(a)] == []


def test_there_are_no_import_cycles(graph):
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


@pytest.mark.parametrize("cls", Catalog().methods.values())
def test_no_method_is_more_than_three_classes_deep(cls):
    assert len([parent for parent in cls.__mro__ if parent not in Method.__mro__[1:]]) <= 3


def test_every_c_file_is_covered_by_the_key_of_some_cell():
    """An edit to one that is not would leave stale results."""
    methods = [*Catalog().methods.values(), Floor]
    covered = {path.resolve() for cls in methods for path in identity.method_dependencies(cls)[0]}
    assert {path.resolve() for path in imports.PACKAGE.rglob("*.[ch]")} - covered == set()
