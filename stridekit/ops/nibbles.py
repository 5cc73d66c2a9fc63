"""Ops that pack and unpack 4-bit integers. `ml_dtypes` keeps one in each byte, and ONNX keeps two."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stridekit._dtypes import integer_range
from stridekit._primitives import Conversion
from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import Array, Ints, checked_dtype, checked_size
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.results import backend_for, deliver, destination, driver_for, materialize

_BYTE = np.dtype("u1")
_PAIR = np.dtype("<u2")
_PACK = Conversion("pack")
_UNPACK = Conversion("unpack")
_FOUR_BIT_RANGES = (-8, 7), (0, 15)
# The values of a strided array pass through a contiguous buffer, which holds this many at a time.
_MOST_STAGED_VALUES = 1 << 20


@op("q", "out")
def pack_int4(q: ArrayLike, *, out: Array = None) -> Array:
    """Pack the int4 or uint4 values of `q`, in C order, two to a byte, and return a 1-D array of uint8.

    The first value of each pair goes in the low four bits.

    Examples
    --------
    >>> sk.pack_int4(sk.to_copy([1, 2, -1], "int4"))
    array([33, 15], dtype=uint8)
    """
    source = view_of(q, "q")
    if integer_range(source.dtype) not in _FOUR_BIT_RANGES:
        raise TypeError(f"q has dtype {source.dtype}, but it must be int4 or uint4")
    target = destination(source.restrided([(source.count() + 1) // 2], None), _BYTE, out, source)
    _repack(target, source.retyped(_BYTE), packs=True)
    return deliver(target, out)


@op("packed", "out")
def unpack_int4(packed: ArrayLike, size: Ints, dtype: DTypeLike, *, out: Array = None) -> Array:
    """Undo `pack_int4`, and return an array of shape `size` whose `dtype` is int4 or uint4.

    Examples
    --------
    >>> sk.unpack_int4(np.uint8([33, 15]), 3, "int4").tolist()
    [1, 2, -1]
    """
    source = view_of(packed, "packed")
    shape = checked_size(size, "size")
    kind = checked_dtype(dtype)
    if integer_range(kind) not in _FOUR_BIT_RANGES:
        raise TypeError(f"dtype is {kind}, but it must be int4 or uint4")
    if source.dtype not in (_BYTE, np.int8):
        raise TypeError(f"packed has dtype {source.dtype}, but it must be uint8")
    needed = (math.prod(shape) + 1) // 2
    if source.count() != needed:
        raise ValueError(f"packed has {source.count()} bytes, but size {shape} needs {needed}")
    flat = source.reshaped((needed,)) or view_of(materialize(source, None)).restrided([needed], [1])
    target = destination(source.restrided(shape, None), kind, out, source)
    _repack(flat.retyped(_BYTE), target.retyped(_BYTE), packs=False)
    return deliver(target, out)


def _repack(packed: View, values: View, *, packs: bool) -> None:
    """Move 4-bit `values` of any layout into the 1-D `packed` if `packs` is set, and out of it otherwise."""
    driver = driver_for(values)

    def convert(first: int, flat: View, count: int) -> None:
        """Pack or unpack `count` values of `flat`. They begin at value number `first` of `packed`, which is even."""
        pairs = flat.retyped(_PAIR).restrided([count // 2], [2])
        odd = flat.restrided([count % 2], [1], count - count % 2)
        for start, unpacked in ((first // 2, pairs), ((first + count) // 2, odd)):
            if not unpacked.count():
                continue
            packed_part = packed.sliced(0, start, unpacked.count())
            if packs:
                driver.move(packed_part, unpacked, _PACK)
            else:
                driver.move(unpacked, packed_part, _UNPACK)

    if values.is_contiguous() or not backend_for(values).holds_data:
        convert(0, values, values.count())
        return
    # A slab that begins in the middle of a byte is staged from index 1, after the last value of the slab before it.
    stage = driver.allocate(values.restrided([min(values.count(), _MOST_STAGED_VALUES) + 1], None).dense(_BYTE, None))
    done = 0
    for slab in _slabs(values):
        lead = done % 2
        count = slab.count()
        staged = stage.restrided(slab.shape, slab.dense(_BYTE, None).strides, lead)
        if packs:
            driver.move(staged, slab, None)
        convert(done - lead, stage, lead + count)
        if not packs:
            driver.move(slab, staged, None)
        elif (done + count) % 2:  # The slab's last value shares a byte with the first value of the next slab.
            driver.move(stage.selected(0, 0), slab.restrided((), None, _last_offset(slab)), None)
        done += count


def _last_offset(slab: View) -> int:
    """Return how many bytes the last element of `slab`, in C order, lies after its first."""
    return sum((extent - 1) * stride for extent, stride in zip(slab.shape, slab.strides, strict=True))


def _slabs(values: View) -> Iterator[View]:
    """Yield parts of `values` that follow each other in C order, each small enough for the staging buffer."""
    inner = values.count() // values.extent(0)
    if inner > _MOST_STAGED_VALUES:
        for index in range(values.extent(0)):
            yield from _slabs(values.selected(0, index))
        return
    rows_per_slab = _MOST_STAGED_VALUES // inner
    for start in range(0, values.extent(0), rows_per_slab):
        yield values.sliced(0, start, min(rows_per_slab, values.extent(0) - start))
