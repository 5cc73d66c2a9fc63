"""From what a caller passes to a NumPy array, without losing what `np.asarray` would lose."""

import itertools
import math
import operator
import sys
from collections import deque
from typing import Any

import numpy as np

from stridekit._dtypes import is_float, part_dtype
from stridekit._engine.plan.formats import format_of
from stridekit._errors import raise_if_foreign
from stridekit._tensors import array_of, library_of, torch_state
from stridekit.backends.rules import convert, is_number

SEQUENCES = (list, tuple, deque, range)
_SCALARS = frozenset({bool, int, float, complex, str, bytes})
_PLAIN = _SCALARS | {np.ndarray}
_MOST_DIMS = 64


def as_array(x: Any, name: str, dtype: np.dtype | None = None, rule: str | None = None, nan: Any = None) -> np.ndarray:
    """`np.asarray`, but it refuses an array that means more than its values.

    `dtype` is where the values are going. If the one dtype that NumPy finds for them would change some on the way,
    they are converted here, each from its own type, by a `rule` of `Conversion`; with no rule, only if none changes.
    NaN then becomes `nan`, if that is given.
    """
    if isinstance(x, np.generic) or type(x) is np.ndarray:
        return np.asarray(x)
    kinds = _checked_types(x, name, dtype)
    if not kinds <= _PLAIN and any([_lends(kind) for kind in kinds]):
        return as_array(_without_tensors(x, name, torch_state()), name, dtype, rule, nan)
    is_literal = dtype is not None and (isinstance(x, SEQUENCES) or type(x) in _SCALARS)
    array = np.asanyarray(x, _parsed_as(dtype, kinds, rule) if dtype is not None and is_literal else None)
    if type(array) is not np.ndarray:
        refuse_richer(type(array), name)
        array = np.asarray(array)
    if array.ndim == 0 and array.dtype == object and not (is_literal or isinstance(x, np.ndarray)):
        raise TypeError(f"{name} is of type {type(x).__name__}, but it must be an array or convertible to one")
    if dtype is not None and rule and is_literal and array.dtype == object and is_float(dtype):
        return _with_long_integers(array, dtype)
    if dtype is None or array.dtype.char not in "dD" or hasattr(x, "dtype") or kinds <= {float, complex}:
        return array
    if not (is_number(dtype) and (abs(array.real) >= 2**53).any()):
        return array
    exact = np.array(x, object)
    if rule:
        is_replaced = np.isnan(array.real) & (nan is not None)
        converted = _converted_by_type(exact, np.where(is_replaced, 0, array), dtype, rule)
        try:
            converted[is_replaced] = operator.index(nan)
        except (TypeError, ValueError, OverflowError) as error:  # The op refuses a bad one by name.
            raise_if_foreign(error)
        return converted
    with np.errstate(all="ignore"):
        converted = array if array.dtype.kind == "c" else _converted_by_type(exact, array, dtype, "round")
    return converted if _has_values(converted, exact) else array


def rounded_to_odd(number: float, dtype: np.dtype) -> float:
    """Cut a finite number to two more digits than a float dtype has, and set the last if any were lost.

    NumPy and `ml_dtypes` round by way of float64 or float32. From here, that gives what one rounding would.
    """
    row = format_of(dtype)
    if row is None:
        return number
    numerator, denominator = abs(number).as_integer_ratio()
    dropped = max(numerator.bit_length() - row.mantissa - 3, 0)
    kept = numerator >> dropped
    kept |= kept << dropped != numerator
    return math.copysign((kept << dropped) / denominator, number)


def _with_long_integers(objects: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """NumPy keeps a list as objects if an integer has over 64 bits. Make floats of it, on its way to a float dtype."""
    if format_of(dtype) is None or not all([isinstance(each, (int, float, np.floating)) for each in objects.flat]):
        return objects
    floats = [rounded_to_odd(each, dtype) if isinstance(each, int) else each for each in objects.flat]
    return np.array(floats, np.float64).reshape(objects.shape)


def described(x: Any, name: str) -> np.ndarray | None:
    """For an array that may have to be read from somewhere, one of its shape and dtype with no memory behind it."""
    if isinstance(x, (np.ndarray, np.generic)) or not isinstance(getattr(x, "dtype", None), np.dtype):
        return None
    refuse_richer(type(x), name)
    return np.broadcast_to(np.empty((), x.dtype), x.shape) if hasattr(x, "shape") else None


def refuse_richer(kind: type, name: str) -> None:
    """Refuse a type of array that has units, a mask or the like."""
    masked = sys.modules.get("numpy.ma")
    if masked is not None and issubclass(kind, masked.MaskedArray):
        raise TypeError(f"{name} is or holds a masked array, whose mask would be lost; use .filled() or .data")
    if getattr(kind, "__array_function__", None) not in (None, np.ndarray.__array_function__):
        raise TypeError(
            f"{name} is or holds a {kind.__name__}, which has its own __array_function__ and so means more than its "
            f"values; pass np.asarray({name}) if the values are all that you need"
        )


def _lends(kind: type) -> bool:
    library: Any = library_of(kind)
    return library is not None and not library.suits_numpy


def _without_tensors(x: Any, name: str, state: int) -> Any:
    """For those that lie deeper in lists than an op looks."""
    if isinstance(x, SEQUENCES):
        items = [_without_tensors(item, f"{name}[{place}]", state) for place, item in enumerate(x)]
        return tuple(items) if isinstance(x, tuple) else items
    try:
        return array_of(x, library_of(type(x)), True, state) if _lends(type(x)) else x  # type: ignore[arg-type]
    except TypeError as error:
        raise TypeError(f"{name} {error}") from None


def _checked_types(x: Any, name: str, dtype: np.dtype | None) -> set[type]:
    """The types of `x` or, at any depth, of what its lists hold."""
    found: set[type] = set()
    level: Any = x if type(x) is list or type(x) is tuple else [x]
    for _ in range(_MOST_DIMS + 1):
        kinds = set(map(type, level))
        if kinds <= _PLAIN:
            return found | kinds
        nested = {kind for kind in kinds if issubclass(kind, SEQUENCES)}
        found |= kinds - nested
        for kind in kinds - nested - _PLAIN:
            refuse_richer(kind, name)
            if dtype is not None and any([hasattr(kind, mark) for mark in ("isna", "null_count", "itercolumns")]):
                _refuse_missing([item for item in level if type(item) is kind], name, dtype)
        lists = {id(item): item for item in level if type(item) in nested}
        level = list(itertools.chain.from_iterable(lists.values()))
    return found


def _refuse_missing(tables: list[Any], name: str, dtype: np.dtype) -> None:
    if not _has_nan(dtype) and any([_has_missing(table) for table in tables]):
        raise ValueError(f"{name} has missing values, which {dtype} cannot hold; fill them or drop them first")


def _has_missing(x: Any) -> bool:
    """For a column or a table of pandas, Arrow or Polars. A NaN in one of NumPy's own float dtypes is a value."""
    kind = type(x)
    if hasattr(kind, "isna"):
        if x.ndim == 2 and hasattr(kind, "items"):
            return any([_has_missing(column) for _, column in x.items()])
        return not (isinstance(x.dtype, np.dtype) and x.dtype.kind in "fcMm") and bool(x.isna().any())
    for columns in ("iter_columns", "itercolumns"):
        if hasattr(kind, columns):
            return any([_has_missing(column) for column in getattr(x, columns)()])
    count = getattr(x, "null_count", 0)
    if count() if callable(count) else count:
        return True
    return hasattr(getattr(x, "dtype", None), "inner") and len(x) > 0 and _has_missing(x.explode())


def _has_nan(dtype: np.dtype) -> bool:
    """Or something else that stands for a missing value."""
    if is_float(dtype):
        return bool(np.isnan(convert("cast", np.array([np.nan], np.float32), dtype))[0])
    return dtype.kind in "OMm" or part_dtype(dtype) is not None or hasattr(dtype, "na_object")


def _parsed_as(dtype: np.dtype, kinds: set[type], rule: str | None) -> Any:
    """What NumPy must know to read a list: that tuples are records, say, or that 1 beside 2.5 is the text "1"."""
    if dtype.kind in "SU":
        return dtype.kind if dtype.itemsize or len(kinds) > 1 else None
    if dtype.kind in "Mm":
        return dtype if rule and not kinds & {float, np.ndarray} else None
    return dtype if dtype.kind in "OT" or (rule and dtype.names is not None) else None


def _converted_by_type(exact: np.ndarray, floats: np.ndarray, dtype: np.dtype, rule: str) -> np.ndarray:
    """`floats` is what NumPy has made of the numbers in `exact`."""
    is_integer = np.array([isinstance(value, (int, np.integer)) for value in exact.flat]).reshape(exact.shape)
    result = np.empty(exact.shape, dtype)
    result[~is_integer] = convert(rule, floats[~is_integer], dtype)
    rule = rule if is_integer.all() else "round"  # Beside floats, integers saturate as floats do.
    for chosen, wide in ((is_integer & (floats.real < 0), np.int64), (is_integer & (floats.real >= 0), np.uint64)):
        result[chosen] = convert(rule, exact[chosen].astype(wide), dtype)
    return result


def _has_values(array: np.ndarray, exact: np.ndarray) -> bool:
    return array.ravel().tolist() == [value.item() if isinstance(value, np.generic) else value for value in exact.flat]
