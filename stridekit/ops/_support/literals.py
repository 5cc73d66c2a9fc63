"""Turning Python's values into arrays of a given dtype, by stridekit's conversion rules.

`np.array` alone does not keep those rules. With the dtypes of `ml_dtypes` it wraps integers, turns large floats into
NaN, rounds twice and reports nothing. With NumPy's own dtypes it wraps the NumPy integers that a list holds.

The errors raised here are clauses, such as "it is complex", which the caller puts into a sentence.
"""

import math
from typing import Any

import numpy as np

from stridekit._dtypes import integer_range, is_float, is_number, last_step, number_range, part_dtype
from stridekit._inputs import EXACT_UP_TO, SEQUENCES, as_array, rounded_to_odd
from stridekit.backends.rules import convert, noting_faults

_NUMPYS_NUMBERS = (np.number, np.bool)
_LONG_DOUBLES = (np.longdouble, np.clongdouble)


def literal_array(value: Any, name: str, dtype: np.dtype) -> np.ndarray:
    """Return `value` as an array of `dtype`.

    A number that an integer dtype cannot hold is an error. Any other number is converted as `to_copy` would convert it.
    """
    if limits := integer_range(dtype):
        return _integers(value, name, dtype, *limits)
    if is_float(dtype) or part_dtype(dtype) is not None:
        return _floats(value, name, dtype)
    if isinstance(value, SEQUENCES) and not dtype.hasobject:
        # This call is made only for its errors, such as the one for a masked array in the list.
        as_array(value, name, _with_objects(dtype), "cast" if dtype.names else None)
    return _records(value, name, dtype) if has_narrow_fields(dtype) else np.array(value, dtype)


def _integers(value: Any, name: str, dtype: np.dtype, low: int, high: int) -> np.ndarray:
    """Return `value` as an array of an integer dtype whose range is from `low` to `high`."""
    if type(value) is int and low <= value <= high:
        return np.array(value, dtype.type).astype(dtype, copy=False)
    numbers = as_array(value, name, dtype) if isinstance(value, SEQUENCES) else np.asarray(value)
    kind = numbers.dtype.kind
    if kind not in "biu" and not (numbers.dtype.type is np.float64 and (abs(numbers) < EXACT_UP_TO).all()):
        # Python's integers keep every digit, so that the test of the range below is exact.
        whole = [int(each) for each in np.array(value, object).flat]
        numbers = np.array(whole, object).reshape(numbers.shape)
    if numbers.size and not (low <= int(numbers.min()) and int(numbers.max()) <= high):
        raise ValueError(f"its range is from {low} to {high}")
    if is_narrow(dtype):
        numbers = numbers.astype(np.int8)
    return numbers.astype(dtype)


def _floats(value: Any, name: str, dtype: np.dtype) -> np.ndarray:
    """Return `value` as an array of a float or complex dtype, rounded only once."""
    if type(value) in (int, float) and dtype.isnative and _is_in_range(value, dtype):
        return np.array(rounded_to_odd(value, dtype), dtype)
    is_real = is_float(dtype)
    is_plain = isinstance(value, SEQUENCES) or type(value) in (int, float)
    numbers = as_array(value, name, dtype, "cast") if is_plain else np.asarray(value)
    if not is_number(numbers.dtype) or dtype.type in _LONG_DOUBLES:  # NumPy parses text and long doubles itself.
        wide = np.float64 if is_real else np.complex128
        numbers = np.array(value, dtype if dtype.type in _LONG_DOUBLES else wide)
    if is_real and part_dtype(numbers.dtype) is not None:
        raise TypeError("it is complex")
    if not (is_narrow(dtype) or is_narrow(numbers.dtype) or numbers.dtype.type in _LONG_DOUBLES):
        with noting_faults():  # NumPy's cast between these dtypes rounds only once.
            return numbers.astype(dtype)
    return convert("cast", numbers.reshape(-1), dtype).reshape(numbers.shape)


def _is_in_range(number: float, dtype: np.dtype) -> bool:
    """Return whether `dtype` is a float of up to 64 bits whose finite range holds `number`."""
    if not is_float(dtype) or dtype.type in _LONG_DOUBLES:
        return False
    low, high = number_range(dtype)
    return (low or math.ulp(0)) <= number <= high  # An unsigned float may have no zero.


def has_narrow_fields(dtype: np.dtype) -> bool:
    """Return whether a dtype is a record with a number of `ml_dtypes` in it, at any depth."""
    return any([is_narrow(dtype[field].base) or has_narrow_fields(dtype[field].base) for field in dtype.names or ()])


def is_narrow(dtype: np.dtype) -> bool:
    """Return whether a dtype is one of the numbers of `ml_dtypes`."""
    return is_number(dtype) and not issubclass(dtype.type, _NUMPYS_NUMBERS)


def _with_objects(dtype: np.dtype) -> np.dtype:
    """Return `dtype` with objects in place of the numbers of `ml_dtypes`, so that NumPy leaves those unconverted."""
    if not has_narrow_fields(dtype):
        return np.dtype(object) if is_narrow(dtype) else dtype
    return np.dtype([(field, _with_objects(dtype[field].base), dtype[field].shape) for field in dtype.names or ()])


def _records(value: Any, name: str, dtype: np.dtype) -> np.ndarray:
    """Return `value` as an array of records. NumPy sorts the values into fields, and we convert the narrow fields."""
    given = np.array(value, _with_objects(dtype))
    result = np.zeros(given.shape, dtype)
    for field in dtype.names or ():
        field_dtype = dtype[field].base
        if is_narrow(field_dtype) or has_narrow_fields(field_dtype):
            result[field] = literal_array(given[field].tolist(), name, field_dtype)
        else:
            result[field] = given[field]
    return result


def rounded_once(value: Any, cell: np.ndarray) -> np.ndarray:
    """Return `cell`, the 0-d array that NumPy has made of `value`, or a better one if NumPy may have rounded twice.

    A value that is too large for the dtype is refused, where NumPy may have saturated it.
    """
    dtype = cell.dtype
    is_suspect = is_narrow(dtype) or (type(value) is int and abs(value) > EXACT_UP_TO and dtype.type is np.float32)
    if not (is_suspect and is_float(dtype) and isinstance(value, (int, float)) and math.isfinite(value)):
        return cell
    largest = number_range(dtype)[1]
    if abs(value) > largest and abs(value) > largest + last_step(dtype) / 2:
        raise ValueError(f"its largest value is {largest}")
    return _floats(value, "value", dtype)
