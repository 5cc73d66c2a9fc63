"""PyTorch's rules for dtypes: those of Python's values, their promotion, and how a cast rounds."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

import stridekit
from stridekit._dtypes import is_float, is_number
from stridekit._inputs import SEQUENCES
from stridekit.ops._support.arguments import checked_dtype

NUMBERS = (bool, int, float, complex)
_MOST_DIMS = 64  # Lists that are nested more deeply than this cannot be an array.


@functools.cache
def torch_dtype(dtype: np.dtype) -> Any:
    """Return PyTorch's dtype for one of NumPy's, or `None` if it has none. Its int4 and the like are placeholders."""
    namesake = getattr(torch, dtype.name, None)
    is_placeholder = "int" in dtype.name and dtype.kind not in "iu"
    return namesake if isinstance(namesake, torch.dtype) and not is_placeholder else None


def dtype_of(value: Any) -> Any:
    """Return the dtype that ``torch.tensor(value)`` has, or `None` for a value that PyTorch does not know."""
    if isinstance(value, torch.Tensor):
        return value.dtype
    if isinstance(getattr(value, "dtype", None), np.dtype):
        return torch_dtype(value.dtype)
    if type(value) in NUMBERS:
        zero = type(value)()
        return torch.result_type(zero, zero)
    return _dtype_of_items(value) if isinstance(value, SEQUENCES) else None


def _dtype_of_items(level: Any) -> Any:
    """Return the dtype that PyTorch gives nested lists, which are walked one level at a time."""
    dtypes = set()
    for _ in range(_MOST_DIMS):
        kinds = set(map(type, level))
        dtypes |= {dtype_of(kind()) for kind in kinds if kind in NUMBERS}
        others = [] if kinds.issubset(NUMBERS) else [item for item in level if type(item) not in NUMBERS]
        dtypes |= {dtype_of(item) for item in others if not isinstance(item, SEQUENCES)}
        lists = {id(item): item for item in others if isinstance(item, SEQUENCES)}
        if not lists:
            return promoted(dtypes) if dtypes else torch.get_default_dtype()
        level = list(itertools.chain.from_iterable(lists.values()))
    return None


def promoted(dtypes: Iterable[Any]) -> Any:
    """Return PyTorch's common dtype, or `None` if one of the dtypes is `None`."""
    ordered = sorted(dtypes, key=str)
    if None in ordered:
        return None
    try:
        return functools.reduce(torch.promote_types, ordered)
    except RuntimeError:
        raise _no_promotion(ordered) from None


def result_type(first: Any, second: Any) -> Any:
    """Return `torch.result_type` of two arrays or numbers, in which numbers and 0-d arrays count for less."""
    dtypes = [dtype_of(first), dtype_of(second)]
    if None in dtypes:
        return None
    try:
        return torch.result_type(_stand_in(first, dtypes[0]), _stand_in(second, dtypes[1]))
    except RuntimeError:
        raise _no_promotion(dtypes) from None


def _stand_in(value: Any, dtype: Any) -> Any:
    """Return a value that PyTorch promotes as it would `value`, without copying any data."""
    if type(value) in NUMBERS:
        return type(value)()
    return value if isinstance(value, torch.Tensor) else torch.empty([0] * value.ndim, dtype=dtype, device="meta")


def _no_promotion(dtypes: list[Any]) -> TypeError:
    return TypeError(f"PyTorch has no common dtype for {' and '.join(map(str, dtypes))}; cast them with to_copy")


def with_default_dtype(value: Any) -> Any:
    """Return Python's floats, alone or in lists, as an array of the dtype that `torch.tensor` gives them."""
    if type(value) not in NUMBERS and not isinstance(value, SEQUENCES):
        return value
    dtype = dtype_of(value)
    if dtype is None or not (dtype.is_floating_point or dtype.is_complex):
        return value
    return stridekit.to_copy(ready_for_cast(value, dtype), dtype)


def ready_for_cast(value: Any, dtype: Any) -> Any:
    """Round `value` to float32 if `dtype` is a narrower float. PyTorch does so, which decides some near ties."""
    source = dtype_of(value) if dtype is not None and _is_below_float32(checked_dtype(dtype)) else None
    if source is None or source.is_complex:
        return value
    if type(value) in NUMBERS:
        return stridekit.to_copy(value, np.float32).item()
    is_exact = not isinstance(value, SEQUENCES) and (source.itemsize < 4 or source == torch.float32)
    return value if is_exact else stridekit.to_copy(value, np.float32, memory_format="preserve")


@functools.cache
def _is_below_float32(dtype: np.dtype) -> bool:
    return is_number(dtype) and is_float(dtype) and dtype.itemsize < 4
