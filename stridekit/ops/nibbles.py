"""4-bit integers, between one in a byte, as `ml_dtypes` keeps them, and two in a byte, as ONNX does."""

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

_BYTE, _PAIR = np.dtype("u1"), np.dtype("<u2")
_PACK, _UNPACK = Conversion("pack"), Conversion("unpack")
_RANGES = (-8, 7), (0, 15)
_STAGED = 1 << 20  # Bytes of a strided array that are laid flat at a time.


@op("q", "out")
def pack_int4(q: ArrayLike, *, out: Array = None) -> Array:
    """The int4 or uint4 values of `q`, in C order, two in each uint8 with the first in the low half.

    Examples
    --------
    >>> sk.pack_int4(sk.to_copy([1, 2, -1], "int4"))
    array([33, 15], dtype=uint8)
    """
    source = view_of(q, "q")
    if integer_range(source.dtype) not in _RANGES:
        raise TypeError(f"q has dtype {source.dtype}, but it must be int4 or uint4")
    target = destination(source.restrided([(source.count() + 1) // 2], None), _BYTE, out, source)
    _repack(target, source.retyped(_BYTE), packs=True)
    return deliver(target, out)


@op("packed", "out")
def unpack_int4(packed: ArrayLike, size: Ints, dtype: DTypeLike, *, out: Array = None) -> Array:
    """The inverse of `pack_int4`: an int4 or uint4 array of shape `size`.

    Examples
    --------
    >>> sk.unpack_int4(np.uint8([33, 15]), 3, "int4").tolist()
    [1, 2, -1]
    """
    source, shape, kind = view_of(packed, "packed"), checked_size(size, "size"), checked_dtype(dtype)
    if integer_range(kind) not in _RANGES:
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
    """Move 4-bit values of any layout to or from their flat, packed form."""
    driver = driver_for(values)

    def convert(first: int, flat: View, count: int) -> None:
        pairs = flat.retyped(_PAIR).restrided([count // 2], [2])
        odd = flat.restrided([count % 2], [1], count - count % 2)
        for start, loose in ((first // 2, pairs), ((first + count) // 2, odd)):
            if loose.count():
                tight = packed.sliced(0, start, loose.count())
                driver.move(*((tight, loose, _PACK) if packs else (loose, tight, _UNPACK)))

    if values.is_contiguous() or not backend_for(values).holds_data:
        convert(0, values, values.count())
        return
    # A slab that begins in the middle of a byte is staged from index 1, after the last value of the slab before it.
    stage = driver.allocate(values.restrided([min(values.count(), _STAGED) + 1], None).dense(_BYTE, None))
    done = 0
    for slab in _slabs(values):
        lead, count = done % 2, slab.count()
        staged = stage.restrided(slab.shape, slab.dense(_BYTE, None).strides, lead)
        if packs:
            driver.move(staged, slab, None)
        convert(done - lead, stage, lead + count)
        if not packs:
            driver.move(slab, staged, None)
        elif (done + count) % 2:
            driver.move(stage.selected(0, 0), slab.restrided((), None, _last_offset(slab)), None)
        done += count


def _last_offset(slab: View) -> int:
    return sum((extent - 1) * stride for extent, stride in zip(slab.shape, slab.strides, strict=True))


def _slabs(values: View) -> Iterator[View]:
    """Pieces that follow each other in C order, each small enough to stage."""
    inner = values.count() // values.extent(0)
    if inner > _STAGED:
        for index in range(values.extent(0)):
            yield from _slabs(values.selected(0, index))
        return
    for start in range(0, values.extent(0), _STAGED // inner):
        yield values.sliced(0, start, min(_STAGED // inner, values.extent(0) - start))
