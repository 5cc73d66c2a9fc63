"""Handling the gaps between the fields of a record.

The gaps of one view may be the fields of another. So a write to `out` leaves its gaps alone, and the gaps of a new
array are filled with zeros.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np

from stridekit._view import View

_BYTE = np.dtype(np.uint8)
_MASKED_BYTES = 1 << 14  # A record's mask is repeated to about this length, since NumPy is slow on short loops.


@functools.lru_cache(256)
def has_gaps(dtype: np.dtype) -> bool:
    """Return whether a dtype has bytes that belong to no field, at any depth."""
    if dtype.subdtype is not None:
        return has_gaps(dtype.base)
    if dtype.kind != "V" or dtype.names is None:
        return False
    end = 0
    for offset, field in _fields(dtype):
        if offset > end or has_gaps(field):
            return True
        end = max(end, offset + field.itemsize)
    return end < dtype.itemsize


def field_views(view: View) -> Iterator[View]:
    """Yield views that cover the fields and nothing else. Adjacent fields of plain data come as one run of bytes."""
    dtype = view.dtype
    if dtype.subdtype is not None:
        yield from field_views(
            view.retyped(dtype.base).inserted(view.ndim, math.prod(dtype.shape), dtype.base.itemsize)
        )
        return
    if not has_gaps(dtype):
        yield view
        return
    runs: list[list[int]] = []
    for offset, field in _fields(dtype):
        if field.hasobject or has_gaps(field):
            yield from field_views(_field_at(view, offset, field))
        elif runs and offset <= runs[-1][1]:
            runs[-1][1] = max(runs[-1][1], offset + field.itemsize)
        else:
            runs.append([offset, offset + field.itemsize])
    for start, end in runs:
        yield _field_at(view, start, np.dtype(f"V{end - start}"))


def clear_gaps(new: View) -> None:
    """Write zeros into the gaps of a new array, whose elements all lie a whole number of records apart."""
    if not (has_gaps(new.dtype) and new.count()):
        return
    records = new.restrided([(new.bounds[1] - new.offset) // new.itemsize], [new.itemsize])
    if isinstance(new.array, np.ndarray):
        _mask_on_host(records)
    elif new.backend.holds_data:
        _clear_on_device(records)


def _mask_on_host(records: View) -> None:
    """Clear the gaps with a mask, which takes one pass over the bytes however many gaps there are."""
    data = records.retyped(_BYTE).restrided([records.count() * records.itemsize], [1]).numpy()
    mask = _repeated_mask(records.dtype)
    whole = data.size - data.size % mask.size
    rows = data[:whole].reshape(-1, mask.size)
    rows &= mask
    data[whole:] &= mask[: data.size - whole]


def _clear_on_device(records: View) -> None:
    """Copy zeros into each gap. A backend that cannot copy needs none, since the host cleared what it was sent."""
    backend = records.backend
    if not {"view", "copy", "from_numpy"} <= backend.primitives.keys():
        return
    zeros = backend.driver.view(backend.primitives["from_numpy"](np.zeros(1, records.dtype), records.device))
    zeros = zeros.repeated(0, records.count())
    edges = np.flatnonzero(np.diff(_field_mask(records.dtype) == 0, prepend=False, append=False))
    pairs = []
    for start, end in edges.reshape(-1, 2).tolist():
        gap = np.dtype(f"V{end - start}")
        pairs.append((_field_at(records, start, gap), _field_at(zeros, start, gap)))
    backend.driver.copy(pairs, None)


@functools.lru_cache(16)
def _repeated_mask(dtype: np.dtype) -> np.ndarray:
    return np.tile(_field_mask(dtype), max(_MASKED_BYTES // dtype.itemsize, 1))


def _field_mask(dtype: np.dtype) -> np.ndarray:
    """Return a byte for each byte of a record, which is 255 where a field lies and 0 in the gaps."""
    if not has_gaps(dtype):
        return np.full(dtype.itemsize, 255, _BYTE)
    if dtype.subdtype is not None:
        return np.tile(_field_mask(dtype.base), math.prod(dtype.shape))
    mask = np.zeros(dtype.itemsize, _BYTE)
    for offset, field in _fields(dtype):
        mask[offset : offset + field.itemsize] |= _field_mask(field)
    return mask


def _fields(dtype: np.dtype) -> list[tuple[int, np.dtype]]:
    """Return (offset, dtype) for each field that has any bytes, in the order of their offsets."""
    fields = [(field[1], field[0]) for field in (dtype.fields or {}).values()]
    return sorted([field for field in fields if field[1].itemsize], key=lambda field: field[0])


def _field_at(view: View, offset: int, dtype: np.dtype) -> View:
    """Return a view of the `dtype` that lies `offset` bytes into each record."""
    return view.retyped(dtype).restrided(view.shape, view.strides, offset)
