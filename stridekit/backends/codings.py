"""The `encode` and `decode` primitives, built from copies that convert.

A *code* is a quantized value. A *factor* is a scale or a shift. A *block* is a set of values that share their factors,
so a factor's view has stride 0 along the dims of a block. The work is cut into *slabs*, which are small enough to stay
in the cache from one step to the next.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from stridekit._dtypes import scaling_dtype
from stridekit._primitives import Conversion
from stridekit._view import View

SLAB = 1 << 19  # A slab holds at most this many values.
SMALL_BLOCK = 1 << 9  # Blocks of more values are not cut into slabs, which could be too thin to be read quickly.

_BYTE = np.dtype("u1")
_PAIR = np.dtype("<u2")


@dataclasses.dataclass(frozen=True)
class Coding:
    """How quantized values are held, for the primitives `encode` and `decode`.

    Attributes
    ----------
    dtype : numpy.dtype
        Each code has this dtype.
    packed : bool
        If this is set, two codes share a byte, with the first in its low half. The views then have a last dim of
        extent 2, along which the byte repeats.
    limits : tuple or None
        These are the lowest and the highest code. `None` stands for the range of `dtype`.
    scheme : str or None
        If this names a scheme of `quantize_dynamic`, `encode` first finds the scales and writes them. The scheme
        ``"minmax"`` writes the shifts too.
    """

    dtype: np.dtype
    packed: bool = False
    limits: tuple[float, float] | None = None
    scheme: str | None = None


# A finder takes (values, scale, shift, coding), and writes the factors that the coding's scheme gives.
Finder = Callable[[View, View, View, Coding], None]


def encode_in_steps(
    driver: Any, find: Finder, codes: View | None, values: View, scale: View, shift: View, coding: Coding
) -> None:
    """Do the work of the `encode` primitive. Where the coding has a scheme, `find` writes the factors first."""
    if codes is None:
        find(values, scale, shift, coding)
    elif coding.scheme is None:
        _encode(driver, codes, values, scale, shift, coding)
    else:
        working = scaling_dtype(values.dtype, coding.dtype)
        for code_slab, value_slab, scales, shifts in block_slabs(codes, values, scale, shift, coding):
            find(value_slab, scales, shifts, coding)
            _encode(
                driver, code_slab, value_slab, _cast(driver, scales, working), _cast(driver, shifts, working), coding
            )


def block_slabs(codes: View, values: View, scale: View, shift: View, coding: Coding) -> Iterator[Sequence[View]]:
    """Cut the four views into slabs. No cut splits a packed byte, or a block whose scale has yet to be found."""
    dims = list(range(values.ndim - 1 if coding.packed else values.ndim))
    if coding.scheme:
        has_small_blocks = values.count() <= SMALL_BLOCK * compact(scale).count()
        dims = [dim for dim in dims if scale.stride(dim)] if has_small_blocks else []
    return slabs((codes, values, scale, shift), dims, SLAB)


def _encode(driver: Any, codes: View, values: View, scale: View, shift: View, coding: Coding) -> None:
    """Write the codes for values whose factors are known."""
    if not coding.packed:
        driver.move(codes, values, Conversion("encode", scale, shift, limits=coding.limits))
        return
    for packed, slab, scales, shifts in _packed_slabs(driver, codes, values, scale, shift):
        one_per_byte = driver.allocate(slab.dense(coding.dtype, None))
        driver.move(one_per_byte, slab, Conversion("encode", scales, shifts, limits=coding.limits))
        pack(driver, packed, one_per_byte)


def decode_in_steps(driver: Any, values: View, codes: View, scale: View, shift: View, coding: Coding) -> None:
    """Do the work of the `decode` primitive: unpack each slab of codes, and then dequantize it."""
    for packed, slab, scales, shifts in _packed_slabs(driver, codes, values, scale, shift):
        driver.move(slab, unpacked(driver, packed, coding.dtype), Conversion("dequantize", scales, shifts))


def pack(driver: Any, packed: View, one_per_byte: View) -> None:
    """Pack pairs of codes into bytes. Both views have a last dim of extent 2, along which the source is dense."""
    last = packed.ndim - 1
    driver.move(
        packed.selected(last, 0).retyped(_BYTE), one_per_byte.selected(last, 0).retyped(_PAIR), Conversion("pack")
    )


def unpacked(driver: Any, packed: View, dtype: np.dtype) -> View:
    """Return a view of a new array that holds each of the packed codes in a byte of its own."""
    last = packed.ndim - 1
    one_per_byte = driver.allocate(packed.dense(dtype, None))
    driver.move(
        one_per_byte.selected(last, 0).retyped(_PAIR), packed.selected(last, 0).retyped(_BYTE), Conversion("unpack")
    )
    return one_per_byte


def _packed_slabs(driver: Any, codes: View, *others: View) -> Iterator[Sequence[View]]:
    """Cut packed codes, and the views that go with them, into slabs of whole bytes.

    A device gets a single slab, because it has no cache to stay in and each of its steps is slow to start.
    """
    return slabs((codes, *others), range(codes.ndim - 1), SLAB if driver.backend.on_host else codes.count())


def slabs(views: Sequence[View], dims: Sequence[int], max_elements: int) -> Iterator[Sequence[View]]:
    """Cut views of one shape into matching parts of at most `max_elements` elements.

    Only `dims` are cut, so a part may stay larger than that.
    """
    if views[0].count() <= max_elements or not dims:
        yield views
        return
    extent = views[0].extent(dims[0])
    step = max(max_elements // (views[0].count() // extent), 1)
    for start in range(0, extent, step):
        yield from slabs(
            [view.sliced(dims[0], start, min(step, extent - start)) for view in views], dims[1:], max_elements
        )


def compact(factor: View) -> View:
    """Return the view of a factor with extent 1 along the dims of a block, so that it shows each value once."""
    return factor.restrided(
        [n if step else 1 for n, step in zip(factor.shape, factor.strides, strict=True)], factor.strides
    )


def like_factor(dense: View, factor: View) -> View:
    """Repeat a compact view along the dims of a block, so that it has the shape of `factor`. This undoes `compact`."""
    strides = [step if factor_step else 0 for step, factor_step in zip(dense.strides, factor.strides, strict=True)]
    return dense.restrided(factor.shape, strides)


def _cast(driver: Any, factor: View, dtype: np.dtype) -> View:
    """Return a factor in another dtype. A value that repeats along a block is converted only once."""
    if factor.dtype == dtype:
        return factor
    distinct = factor.distinct()
    converted = driver.allocate(distinct.dense(dtype, None))
    driver.move(converted, distinct, Conversion("cast"))
    steps = iter(converted.strides)
    varies = [extent > 1 and step for extent, step in zip(factor.shape, factor.strides, strict=True)]
    return converted.restrided(factor.shape, [next(steps) if dim_varies else 0 for dim_varies in varies])
