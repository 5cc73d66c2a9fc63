"""The attempts that write a strided array to a file, one portion at a time."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from stridekit.backends.table import view_of
from stridekit.ops._support.portions import portion_size, portions
from stridekit.ops._support.results import materialize


def tofile(a: Any, /, file: Any, sep: str = "", format: str = "%s") -> Any:
    """Attempt ``a.tofile(file)``, in which NumPy writes each element of a strided array by itself."""
    is_path = isinstance(file, (str, bytes, os.PathLike))
    if not _has_plain_bytes(a) or a.flags.c_contiguous or sep != "" or type(format) is not str:
        return NotImplemented
    with open(file, "wb") if is_path else contextlib.nullcontext(file) as stream:
        for portion in _contiguous_portions(a):
            portion.tofile(stream)
    return None


def save(file: Any, arr: Any, allow_pickle: bool = True) -> Any:
    """Attempt `np.save` into memory, where NumPy copies the data twice. For a real file it calls `tofile`."""
    if type(file) is not io.BytesIO or not _has_plain_bytes(arr):
        return NotImplemented
    header = np.lib.format.header_data_from_array_1_0(arr)
    np.lib.format.write_array_header_1_0(file, header)
    for portion in _contiguous_portions(arr.T if header["fortran_order"] else arr):
        file.write(portion.reshape(-1).view(np.uint8).data)
    return None


def _has_plain_bytes(array: Any) -> bool:
    """Return whether `array` is a plain array of numbers, times or fixed-width text, that has elements."""
    if type(array) not in (np.ndarray, np.memmap):
        return False
    dtype = array.dtype
    return dtype.kind in "biufcmMSU" and dtype.isbuiltin != 2 and dtype.metadata is None and array.nbytes > 0


def _contiguous_portions(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yield contiguous arrays that together hold the elements of `array` in C order."""
    whole = view_of(array)
    if whole.is_contiguous():
        yield whole.numpy()
        return
    for (portion,) in portions([whole], portion_size(whole, whole.dtype), range(whole.ndim)):
        yield materialize(portion, None)
