"""The shape of the source: what is compiled, and which way imports point."""

import ast
import collections
import importlib
import re
from pathlib import Path

import pytest

import stridekit as sk
from stridekit.backends.primitives import PRIMITIVES
from stridekit.ops._support.dispatch import op

SOURCE = Path(__file__).parents[2] / "stridekit"
ENGINE = ["routes", "run", "kernels", "plan", "runtime"]


def test_the_listed_modules_are_extensions():
    sources = re.findall(r"^  '(\S+)\.pyx?',$", (SOURCE / "meson.build").read_text("utf-8"), re.MULTILINE)
    assert len(sources) > 30
    for source in sources:
        module = importlib.import_module("stridekit." + source.replace("/", "."))
        assert module.__file__.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES))


def test_no_two_types_have_one_name():
    files_by_name = collections.defaultdict(set)
    for path in SOURCE.rglob("*.p*"):
        if path.suffix in (".py", ".pyx", ".pxd"):
            for name in re.findall(
                r"^(?:cdef )?(?:class|struct|enum) ([A-Z]\w+)", path.read_text("utf-8"), re.MULTILINE
            ):
                files_by_name[name].add(str(path.relative_to(SOURCE).with_suffix("")))
    del files_by_name["Strategy"]  # `explain` shows the engine's strategies as a named tuple.
    assert {name: files for name, files in files_by_name.items() if len(files) > 1} == {}


def test_no_backend_that_the_ops_stand_on_imports_an_op():
    for path in [*SOURCE.glob("backends/*.py"), *SOURCE.glob("backends/cpu/*.py")]:
        imports = [
            node.module for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)
        ]
        assert not [name for name in imports if name.startswith("stridekit.ops")], path


@pytest.mark.parametrize("level", range(len(ENGINE)), ids=ENGINE)
def test_the_engine_imports_downwards(level):
    sources = list((SOURCE / "_engine" / ENGINE[level]).glob("*.p[xy]*"))
    used = {
        name for path in sources for name in re.findall(r"from stridekit\.(?:_engine\.)?(\w+)", path.read_text("utf-8"))
    }
    assert sources
    assert not used & {"numpy", "ops", "backends", "_kernels", *ENGINE[:level]}


@pytest.mark.parametrize("backend", ["cpu", "numpy", "meta"])
def test_the_bundled_backends_have_every_primitive(backend):
    assert sk.get_backend(backend).primitives.keys() == PRIMITIVES.keys()


def test_an_op_can_declare_only_its_own_parameters():
    with pytest.raises(TypeError, match="has no parameter 'y'"):
        op("x", "y")(lambda x: x)
