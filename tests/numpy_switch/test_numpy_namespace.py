"""`stridekit.numpy` as a stand-in for the module `numpy`."""

import importlib
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest

import stridekit.numpy as snp

OURS = {
    *("ascontiguousarray", "asfortranarray", "copy", "copyto", "astype", "concatenate", "concat", "stack", "hstack"),
    *("vstack", "dstack", "column_stack", "take", "take_along_axis", "tril", "triu", "tile", "repeat", "roll", "pad"),
    *("array", "asarray", "asanyarray", "reshape", "ravel", "where", "compress", "put_along_axis"),
    *("putmask", "nonzero", "choose"),
}


def test_every_name_but_ours_is_numpys_own_object():
    assert {name for name in np.__all__ if getattr(snp, name) is not getattr(np, name)} == OURS
    assert dir(snp) == dir(np)
    assert snp.__version__ == np.__version__
    assert snp.concat is snp.concatenate


def test_a_star_import_gives_numpys_names():
    ours, numpys = {}, {}
    exec("from stridekit.numpy import *", ours)
    exec("from numpy import *", numpys)
    assert ours.keys() == numpys.keys()
    assert {name for name in ours if ours[name] is not numpys[name]} == OURS


def test_missing_names_are_numpys_errors():
    with pytest.raises(AttributeError, match=r"`np\.float_` was removed"):
        _ = snp.float_
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("stridekit.numpy.nothing")


@pytest.mark.parametrize("name", ["linalg", "random", "typing", "ma", "lib.stride_tricks", "lib.recfunctions"])
def test_submodules_are_numpys_own(name):
    module = importlib.import_module(f"stridekit.numpy.{name}")
    assert module is importlib.import_module(f"numpy.{name}")
    assert module.__spec__.name == f"numpy.{name}"


def test_a_submodule_may_be_the_first_import():
    code = """
from stridekit.numpy.fft import rfft
import stridekit.numpy.polynomial.legendre as legendre
import numpy
assert rfft is numpy.fft.rfft and legendre is numpy.polynomial.legendre
"""
    subprocess.run([sys.executable, "-P", "-W", "error", "-c", code], check=True)


@pytest.mark.parametrize("name", sorted(OURS))
def test_functions_describe_themselves_as_numpys_and_pickle(name):
    ours, numpys = getattr(snp, name), getattr(np, name)
    assert (ours.__name__, ours.__doc__) == (numpys.__name__, numpys.__doc__)
    assert inspect.unwrap(ours) is inspect.unwrap(numpys)  # Where `inspect.signature` looks.
    assert inspect.isroutine(ours)
    assert pickle.loads(pickle.dumps(ours)) is ours
