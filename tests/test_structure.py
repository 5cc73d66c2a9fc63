"""The shape of the source: what is compiled, and which way imports point."""

import ast
import re
import sys
from pathlib import Path

import pytest

import stridekit as sk
import stridekit.numpy
from stridekit.backends.primitives import PRIMITIVES
from stridekit.ops._dispatch import op

SOURCE = Path(__file__).parents[1] / "stridekit"
ENGINE = ["_run", "_cpu", "_plan", "_runtime"]


def test_the_listed_modules_come_from_the_one_library():
    for source in (SOURCE / "_compiled.txt").read_text().replace(" hot", "").split():
        name = "stridekit." + source.partition(".")[0].replace("/", ".")
        assert sys.modules[name].__file__ == sys.modules["stridekit._layer"].__file__


def test_no_backend_that_the_ops_stand_on_imports_an_op():
    for path in (SOURCE / "backends").glob("*.py"):
        imports = [
            node.module for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)
        ]
        assert not [name for name in imports if name.startswith("stridekit.ops")], path


@pytest.mark.parametrize("level", range(len(ENGINE)), ids=ENGINE)
def test_the_engine_imports_downwards(level):
    sources = list((SOURCE / ENGINE[level]).glob("*.p[xy]*"))
    used = {name for path in sources for name in re.findall(r"from stridekit\.(\w+)", path.read_text("utf-8"))}
    assert sources
    assert not used & {"numpy", "ops", "backends", "_kernels", *ENGINE[:level]}


@pytest.mark.parametrize("backend", ["cpu", "numpy", "meta"])
def test_the_bundled_backends_have_every_primitive(backend):
    assert sk.get_backend(backend).primitives.keys() == PRIMITIVES.keys()


def test_an_op_can_declare_only_its_own_parameters():
    with pytest.raises(TypeError, match="has no parameter 'y'"):
        op("x", "y")(lambda x: x)
