"""Every example in the manual and the docstrings gives what it shows."""

import doctest
import importlib.metadata
import re
from pathlib import Path

import numpy as np
import pytest
from optional import PACKAGES, skip_without

import stridekit as sk

ROOT = Path(__file__).parents[2]
FENCED = re.compile(r"^```(?:python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# From the source, since doctest's finder passes over compiled functions.
DOCSTRING = re.compile(r'"""(.*?)"""', re.DOTALL)
OPTIONAL_IMPORT = re.compile(r"(?:import|from) (torch|jax)\b")


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def examples(name):
    """(line, text) of each block that runs."""
    text = read(name)
    blocks = FENCED.finditer(text) if name.endswith(".md") else (m for m in DOCSTRING.finditer(text) if ">>>" in m[1])
    return [(text.count("\n", 0, block.start(1)), block[1]) for block in blocks]


def files(*patterns):
    return [str(path.relative_to(ROOT)) for pattern in patterns for path in sorted(ROOT.glob(pattern))]


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    backends = set(sk.list_backends())
    yield {"np": np, "sk": sk, "__name__": "__main__"}
    for name in set(sk.list_backends()) - backends:
        sk.unregister_backend(name)


@pytest.mark.parametrize(
    "name", [*filter(examples, files("README.md", "docs/*.md", "stridekit/**/*.py", "stridekit/**/*.pyx"))]
)
def test_examples(name, namespace):
    for line, text in examples(name):
        for package in OPTIONAL_IMPORT.findall(text):
            pytest.importorskip(package)
        for backend in PACKAGES:
            if f'"{backend}' in text or f"import {backend}" in text:
                skip_without(backend)
        if ">>>" in text:
            test, report = doctest.DocTestParser().get_doctest(text, {}, name, name, line), []
            test.globs = namespace
            runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
            runner.run(test, out=report.append, clear_globs=False)
            assert not report, "".join(report)
        else:
            exec(compile("\n" * line + text, name, "exec"), namespace)


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"auto\w+:: stridekit\.(\w+)", read("docs/api.md"))
    assert set(sk.__all__) - set(listed) == set()


def test_the_version_is_the_same_everywhere():
    assert sk.__version__ == importlib.metadata.version("stridekit")
    assert f"## {sk.__version__}" in read("CHANGELOG.md")
