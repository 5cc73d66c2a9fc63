"""NumPy, with its copying functions on stridekit's kernels: ``import stridekit.numpy as np``.

Every other name, submodules included, is NumPy's own object.
"""

import sys as _sys

import numpy as _numpy

from stridekit.numpy._functions import FUNCTIONS as _FUNCTIONS
from stridekit.numpy._submodules import SubmoduleFinder as _SubmoduleFinder

__all__ = list(_numpy.__all__)


def __getattr__(name: str) -> object:
    value = getattr(_numpy, name)
    if name in vars(_numpy):  # A name that NumPy computes on each access may warn, so it is not cached.
        globals()[name] = value
    return value


def __dir__() -> list[str]:
    return dir(_numpy)


globals().update(_FUNCTIONS)
_sys.meta_path.insert(0, _SubmoduleFinder())
