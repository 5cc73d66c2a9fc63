"""Turning what a caller passes into a NumPy array, without the silent losses of `np.asarray`.

`np.asarray` drops masks and units, turns missing values into NaN, and rounds large integers that stand beside floats.
"""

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
_PLAIN_TYPES = _SCALARS | {np.ndarray}
MOST_DIMS = 64  # NumPy allows an array no more dims than this.
EXACT_UP_TO = 2**53  # float64 holds every integer up to this.


def as_array(x: Any, name: str, dtype: np.dtype | None = None, rule: str | None = None, nan: Any = None) -> np.ndarray:
    """Return `x` as `np.asarray` does, but refuse an array that means more than its values. Errors call it `name`.

    `dtype` is the dtype that the caller will convert the values to. NumPy finds one dtype for a whole list, and that
    may round some of its values. Such a list is converted to `dtype` here, each value from its own type. `rule` is the
    rule of `Conversion` to use, and NaN becomes `nan` if that is given. With no rule, the list is converted only if
    `dtype` holds all its values exactly.
    """
    if isinstance(x, np.generic) or type(x) is np.ndarray:
        return np.asarray(x)
    kinds = _checked_types(x, name, dtype)
    if not kinds <= _PLAIN_TYPES and any([_is_lent_tensor(kind) for kind in kinds]):
        return as_array(_without_tensors(x, name, torch_state()), name, dtype, rule, nan)
    is_literal = dtype is not None and (isinstance(x, SEQUENCES) or type(x) in _SCALARS)
    array = np.asanyarray(x, _parsing_dtype(dtype, kinds, rule) if dtype is not None and is_literal else None)
    if type(array) is not np.ndarray:
        refuse_richer(type(array), name)
        array = np.asarray(array)
    if array.ndim == 0 and array.dtype == object and not (is_literal or isinstance(x, np.ndarray)):
        raise TypeError(f"{name} is of type {type(x).__name__}, but it must be an array or convertible to one")
    if dtype is not None and rule and is_literal and array.dtype == object and is_float(dtype):
        return _with_long_integers(array, dtype)
    # NumPy can have rounded a value only if it has put a large integer of a list into float64 or complex128.
    if dtype is None or array.dtype.char not in "dD" or hasattr(x, "dtype") or kinds <= {float, complex}:
        return array
    if not (is_number(dtype) and (abs(array.real) >= EXACT_UP_TO).any()):
        return array
    return _converted_without_rounding(np.array(x, object), array, dtype, rule, nan)


def _converted_without_rounding(
    exact: np.ndarray, floats: np.ndarray, dtype: np.dtype, rule: str | None, nan: Any
) -> np.ndarray:
    """Finish `as_array` for a list whose values are the objects in `exact`, and which NumPy has rounded to `floats`."""
    if rule:
        is_replaced = np.isnan(floats.real) & (nan is not None)
        converted = _converted_by_type(exact, np.where(is_replaced, 0, floats), dtype, rule)
        try:
            converted[is_replaced] = operator.index(nan)
        except (TypeError, ValueError, OverflowError) as error:  # The op checks `nan` itself, with a clearer error.
            raise_if_foreign(error)
        return converted
    with np.errstate(all="ignore"):
        converted = floats if floats.dtype.kind == "c" else _converted_by_type(exact, floats, dtype, "round")
    return converted if _has_values(converted, exact) else floats


def rounded_to_odd(number: float, dtype: np.dtype) -> float:
    """Return a finite number cut to two more bits than a float dtype has, with the last bit set if any were lost.

    NumPy and `ml_dtypes` convert by way of float64 or float32, and so may round twice. A number that was cut in this
    way passes the first step unchanged, and the second step gives the correctly rounded result.
    """
    number_format = format_of(dtype)
    if number_format is None:
        return number
    numerator, denominator = abs(number).as_integer_ratio()
    dropped = max(numerator.bit_length() - number_format.mantissa - 3, 0)
    kept = numerator >> dropped
    if kept << dropped != numerator:
        kept |= 1
    return math.copysign((kept << dropped) / denominator, number)


def _with_long_integers(objects: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return an array of Python numbers as float64, in a form that rounds correctly to the float `dtype`.

    NumPy keeps a list as objects if one of its integers has over 64 bits. An array of other objects is left as it is.
    """
    if format_of(dtype) is None or not all([isinstance(each, (int, float, np.floating)) for each in objects.flat]):
        return objects
    floats = [rounded_to_odd(each, dtype) if isinstance(each, int) else each for each in objects.flat]
    return np.array(floats, np.float64).reshape(objects.shape)


def described(x: Any, name: str) -> np.ndarray | None:
    """Return a NumPy array with the shape and dtype of `x` and no data, or `None` if `x` does not tell them.

    This spares reading an array that lives elsewhere, as in a file. A NumPy array needs no reading, and gives `None`.
    """
    if isinstance(x, (np.ndarray, np.generic)) or not isinstance(getattr(x, "dtype", None), np.dtype):
        return None
    refuse_richer(type(x), name)
    return np.broadcast_to(np.empty((), x.dtype), x.shape) if hasattr(x, "shape") else None


def refuse_richer(kind: type, name: str) -> None:
    """Raise a `TypeError` for a type of array that has more than values, such as units or a mask."""
    masked = sys.modules.get("numpy.ma")
    if masked is not None and issubclass(kind, masked.MaskedArray):
        raise TypeError(f"{name} is or holds a masked array, whose mask would be lost; use .filled() or .data")
    if getattr(kind, "__array_function__", None) not in (None, np.ndarray.__array_function__):
        raise TypeError(
            f"{name} is or holds a {kind.__name__}, which has its own __array_function__ and so means more than its "
            f"values; pass np.asarray({name}) if the values are all that you need"
        )


def _is_lent_tensor(kind: type) -> bool:
    """Return whether a type is another library's tensor that `array_of` must read, since NumPy cannot be left to."""
    library: Any = library_of(kind)
    return library is not None and not library.suits_numpy


def _without_tensors(x: Any, name: str, state: int) -> Any:
    """Return `x` with a NumPy array in place of each tensor, at any depth. An op replaces only the outermost ones."""
    if isinstance(x, SEQUENCES):
        items = [_without_tensors(item, f"{name}[{place}]", state) for place, item in enumerate(x)]
        return tuple(items) if isinstance(x, tuple) else items
    if not _is_lent_tensor(type(x)):
        return x
    try:
        return array_of(x, library_of(type(x)), True, state)  # type: ignore[arg-type]
    except TypeError as error:
        raise TypeError(f"{name} {error}") from None


def _checked_types(x: Any, name: str, dtype: np.dtype | None) -> set[type]:
    """Return the type of `x`, or if it is a list, the types of what it holds at any depth.

    Arrays with more than values are refused on the way, as are missing values that `dtype` cannot hold.
    """
    found: set[type] = set()
    level: Any = x if type(x) is list or type(x) is tuple else [x]
    for _ in range(MOST_DIMS + 1):
        kinds = set(map(type, level))
        if kinds <= _PLAIN_TYPES:
            return found | kinds
        nested = {kind for kind in kinds if issubclass(kind, SEQUENCES)}
        found |= kinds - nested
        for kind in kinds - nested - _PLAIN_TYPES:
            refuse_richer(kind, name)
            if dtype is not None and any([hasattr(kind, mark) for mark in ("isna", "null_count", "itercolumns")]):
                _refuse_missing([item for item in level if type(item) is kind], name, dtype)
        lists = {id(item): item for item in level if type(item) in nested}  # A list that recurs is read once.
        level = list(itertools.chain.from_iterable(lists.values()))
    return found


def _refuse_missing(tables: list[Any], name: str, dtype: np.dtype) -> None:
    if not _has_nan(dtype) and any([_has_missing(table) for table in tables]):
        raise ValueError(f"{name} has missing values, which {dtype} cannot hold; fill them or drop them first")


def _has_missing(x: Any) -> bool:
    """Return whether a column or a table of pandas, Arrow or Polars has missing values.

    A NaN in one of NumPy's own float dtypes counts as a value.
    """
    kind = type(x)
    if hasattr(kind, "isna"):  # Only pandas has this method.
        if x.ndim == 2 and hasattr(kind, "items"):
            return any([_has_missing(column) for _, column in x.items()])
        return not (isinstance(x.dtype, np.dtype) and x.dtype.kind in "fcMm") and bool(x.isna().any())
    for columns in ("iter_columns", "itercolumns"):
        if hasattr(kind, columns):
            return any([_has_missing(column) for column in getattr(x, columns)()])
    count = getattr(x, "null_count", 0)
    if count() if callable(count) else count:
        return True
    # A Polars column of lists does not count the nulls inside those lists.
    return hasattr(getattr(x, "dtype", None), "inner") and len(x) > 0 and _has_missing(x.explode())


def _has_nan(dtype: np.dtype) -> bool:
    """Return whether a dtype has NaN, or another value that stands for a missing one."""
    if is_float(dtype):
        return bool(np.isnan(convert("cast", np.array([np.nan], np.float32), dtype))[0])
    return dtype.kind in "OMm" or part_dtype(dtype) is not None or hasattr(dtype, "na_object")


def _parsing_dtype(dtype: np.dtype, kinds: set[type], rule: str | None) -> Any:
    """Return the dtype with which NumPy must read a list that is bound for `dtype`, or `None` to let NumPy choose.

    NumPy must be told, for example, that tuples are records, or that 1 beside 2.5 is the text "1" and not "1.0".
    """
    if dtype.kind in "SU":
        return dtype.kind if dtype.itemsize or len(kinds) > 1 else None
    if dtype.kind in "Mm":
        return dtype if rule and not kinds & {float, np.ndarray} else None
    return dtype if dtype.kind in "OT" or (rule and dtype.names is not None) else None


def _converted_by_type(exact: np.ndarray, floats: np.ndarray, dtype: np.dtype, rule: str) -> np.ndarray:
    """Return the objects in `exact` as `dtype`. Integers are converted from 64 bits, and the rest from `floats`.

    `floats` is the array that NumPy has made of the same numbers.
    """
    is_integer = np.array([isinstance(value, (int, np.integer)) for value in exact.flat]).reshape(exact.shape)
    result = np.empty(exact.shape, dtype)
    result[~is_integer] = convert(rule, floats[~is_integer], dtype)
    if not is_integer.all():
        rule = "round"  # Beside floats, integers saturate as floats do.
    for chosen, wide in ((is_integer & (floats.real < 0), np.int64), (is_integer & (floats.real >= 0), np.uint64)):
        result[chosen] = convert(rule, exact[chosen].astype(wide), dtype)
    return result


def _has_values(array: np.ndarray, exact: np.ndarray) -> bool:
    """Return whether `array` equals the objects in `exact`. Python compares integers with floats without rounding."""
    return array.ravel().tolist() == [value.item() if isinstance(value, np.generic) else value for value in exact.flat]
