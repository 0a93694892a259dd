"""The examples in the docstrings run, and the package is layered as its manual says."""

import ast
import doctest
import re
from pathlib import Path

import numpy as np
import pytest

import fishercore as fc

PACKAGE, CPP = Path(fc.__file__).parent, Path(__file__).parents[1] / "cpp"
PYTHON_LAYERS = [
    "cli",
    "search nn",
    "jobs",
    "plots",
    "reports",
    "storage datasets reference",
    "estimators",
    "learning",
    "encoders",
    "features",
    "models",
    "sets",
    "_running",
    "_options",
    "errors _core __version__",
]
CPP_LAYERS = [
    "bindings",
    "mixture pursuit moments sift",
    "pipeline",
    "pooling",
    "kernels",
    "runtime",
    "include fishercore",
]
PUBLIC = {name: getattr(fc, name) for name in fc.__all__}


@pytest.mark.parametrize("name", [name for name, item in PUBLIC.items() if ">>>" in item.__doc__])
def test_the_example_runs(name, tmp_path, monkeypatch):
    if "import torch" in PUBLIC[name].__doc__:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(
        PUBLIC[name].__doc__, {"np": np, "fc": fc}, name, None, 0
    )
    with np.printoptions(**{"legacy": False}):
        failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


@pytest.mark.parametrize(
    "name", [name for name, item in PUBLIC.items() if hasattr(item, "get_params")]
)
def test_an_estimator_documents_each_parameter_and_has_an_example(name):
    text = PUBLIC[name].__doc__
    assert ">>>" in text
    for parameter in PUBLIC[name]._get_param_names():
        assert re.search(rf"^ *(\w+, )*{parameter}(, \w+)* : ", text, re.MULTILINE), parameter


def assert_runs_down(layers, own, used, file):
    depth = {name: i for i, layer in enumerate(layers) for name in layer.split()}
    assert own == used or depth[used] > depth[own], f"{file} uses {used}"


def test_imports_run_one_way():
    files = [
        file for file in PACKAGE.rglob("*.py") if file.parent != PACKAGE or "__" not in file.name
    ]
    assert files
    for file in files:
        parts = file.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for used in [node.module] if node.module else [alias.name for alias in node.names]:
                    assert_runs_down(PYTHON_LAYERS, parts[0], used.split(".")[0], file)


def test_includes_run_one_way():
    for file in CPP.rglob("*.?pp"):
        own = file.relative_to(CPP).parts[0].replace("include", "fishercore")
        for used in re.findall(r'#include "(\w+)/', file.read_text(encoding="utf-8")):
            assert_runs_down(CPP_LAYERS, own, used, file)
