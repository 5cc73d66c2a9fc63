"""The `meta` backend: arrays with a shape, a dtype and strides, but no values. Ops run their checks and no more."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

import stridekit as sk
from stridekit.backends.primitives import PRIMITIVES
from stridekit.backends.strided import StridedArray

NO_VALUES = "backend 'meta' holds no values to read; make an array like this one with empty_like(x, backend='cpu')"


@dataclasses.dataclass(frozen=True, eq=False)
class MetaArray(StridedArray):
    """An array's shape, dtype and strides, without its values."""

    device: int = 0

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise TypeError(NO_VALUES)


backend = sk.register_backend("meta", MetaArray)
backend.holds_data = False
backend.takes_nan = True


@backend.primitive("view")
def view(array: MetaArray) -> sk.View:
    return sk.View(array, array.dtype, array.shape, array.strides, device=array.device, memory=array)


@backend.primitive("allocate")
def allocate(size: Sequence[int], stride: Sequence[int], dtype: np.dtype, device: int) -> MetaArray:
    return MetaArray(tuple(size), dtype, tuple(step * dtype.itemsize for step in stride), device)


for name, primitive in PRIMITIVES.items():
    if primitive.fills_views:
        backend.primitive(name)(lambda *arguments: None)


@backend.primitive("from_numpy")
def from_numpy(array: np.ndarray, device: int) -> MetaArray:
    return MetaArray(array.shape, array.dtype, array.strides, device)


@backend.primitive("to_numpy")
def to_numpy(array: MetaArray) -> NoReturn:
    raise NotImplementedError(NO_VALUES)


@backend.impl("add")
def add(a: Any, b: Any, *, alpha: complex = 1, out: Any = None) -> Any:
    """Return the shape and dtype of a sum. No primitive adds, so the dtype comes from adding two scalars on the CPU."""
    samples = [np.zeros((), x.dtype) if isinstance(x, MetaArray) else x for x in (a, b)]
    dtype = sk.add(samples[0], samples[1], alpha=alpha).dtype
    device = next(x.device for x in (a, b, out) if isinstance(x, MetaArray))
    return sk.expand_copy(MetaArray((), dtype, (), device), np.broadcast_shapes(np.shape(a), np.shape(b)), out=out)
