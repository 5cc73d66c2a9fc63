"""Rewrites ``x[key]`` so that NumPy's rules of indexing select what PyTorch's rules would."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from stridekit._inputs import SEQUENCES, as_array
from stridekit.backends.table import foreign_backend
from stridekit.ops._support.loans import Loans

_LONGEST_LIST_OF_PARTS = 31


def in_numpys_terms(x: Any, key: Any, loans: Loans) -> tuple[Any, Any]:
    """Return `x` or a view of it, and the key for that. A key that is not valid is left for the op to refuse."""
    if not (isinstance(key, tuple) or _stands_for_tuple(key)):
        return x, _plain_part(key, "key", loans)
    parts = [_plain_part(part, f"key[{place}]", loans) for place, part in enumerate(key)]
    if all([_is_basic(part) for part in parts]) or sum([part is Ellipsis for part in parts]) > 1:
        return x, tuple(parts)
    if any([part is Ellipsis for part in parts[:-1]]) and any(map(_is_miscounted, key, parts)):
        raise TypeError("key has ... beside a mask whose dims PyTorch miscounts; make the mask a tensor")
    if foreign_backend(type(x)) is None:
        x = as_array(x, "x")
    uncovered = x.ndim - sum([_covered_dims(part) for part in parts])
    if uncovered < 0:
        return x, tuple(parts)
    if uncovered == 0:  # NumPy would take a ... that covers no dims for a gap between two arrays.
        parts = [part for part in parts if part is not Ellipsis]
    if not any([type(part) is int for part in parts]):
        return x, tuple(parts)
    if not isinstance(x, np.ndarray):
        raise TypeError("key has integers beside arrays, and x is on another backend; use stridekit's own op")
    # PyTorch applies the integers first, whereas NumPy counts them among the arrays.
    integers: list[Any] = []
    for part in parts:
        count = uncovered if part is Ellipsis else _covered_dims(part)
        integers += [part] if type(part) is int else [slice(None)] * count
    return x[(*integers, ...)], tuple([part for part in parts if type(part) is not int])


def _stands_for_tuple(key: Any) -> bool:
    """Return whether PyTorch takes this list for the parts of a key, as it does a short one that is not flat."""
    if not isinstance(key, SEQUENCES) or len(key) > _LONGEST_LIST_OF_PARTS:
        return False
    kinds = (torch.Tensor, np.ndarray, Sequence, slice)
    return any([item is None or item is Ellipsis or isinstance(item, kinds) for item in key])


def _plain_part(part: Any, name: str, loans: Loans) -> Any:
    """Return one part of a key, with an `int` for any kind of integer and bools for a mask of uint8."""
    if type(part) is int or type(part) is bool or part is None or part is Ellipsis:
        return part
    if type(part) is slice:
        if hasattr(part.step, "__index__") and operator.index(part.step) < 0:
            raise TypeError(f"{name} has a negative step, which PyTorch does not take; use flip, or stridekit's own op")
        return part
    array = loans.lend(part, name, None)
    if foreign_backend(type(array)) is not None:
        return array
    if isinstance(array, np.generic) or not (isinstance(array, SEQUENCES) or hasattr(array, "__array__")):
        return operator.index(array) if hasattr(array, "__index__") and not isinstance(array, np.bool) else array
    array = as_array(array, name)
    if array.dtype == np.uint8:
        return array != 0
    if array.dtype.kind in "iu" and array.ndim == 0:
        return int(array)
    return array if array.dtype.kind in "biu" else part


def _is_miscounted(given: Any, part: Any) -> bool:
    """Return whether PyTorch counts one dim for a mask that covers another number, as it does unless it is a tensor."""
    return hasattr(part, "dtype") and _covered_dims(part) != 1 and not isinstance(given, torch.Tensor)


def _is_basic(part: Any) -> bool:
    return type(part) is int or type(part) is slice or part is None or part is Ellipsis


def _covered_dims(part: Any) -> int:
    """Return how many dims of the array one part of a key covers. An ellipsis counts as none."""
    if part is None or part is Ellipsis or type(part) is bool:
        return 0
    dtype = getattr(part, "dtype", None)
    return int(part.ndim) if isinstance(dtype, np.dtype) and dtype.kind == "b" else 1
