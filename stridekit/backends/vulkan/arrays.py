"""Arrays on a device: making them, viewing them, and moving them to and from the host."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from stridekit._view import View
from stridekit.backends.strided import StridedArray
from stridekit.backends.vulkan.device import get_device


@dataclass(frozen=True, eq=False)
class VulkanArray(StridedArray):
    """An array in a device's memory. Factories and `to_copy` make one when given ``backend="vulkan"``.

    Attributes
    ----------
    shape, dtype, strides, ndim, size, nbytes
        These mean what they do in NumPy.
    device : int
        This is the index in a name such as ``"vulkan:1"``.
    buffer : wgpu.GPUBuffer
        This buffer holds the data, with the first element at offset 0.
    """

    device: int
    buffer: Any = field(repr=False)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError(f"the array is on 'vulkan:{self.device}'; fetch it with to_copy(x, backend='cpu')")

    def __reduce__(self) -> NoReturn:
        self.__array__()


def view(array: VulkanArray) -> View:
    return View(array, array.dtype, array.shape, array.strides, device=array.device, memory=array.buffer)


def allocate(size: Sequence[int], stride: Sequence[int], dtype: np.dtype, device: int) -> VulkanArray:
    _check_storable(dtype)
    strides = tuple(step * dtype.itemsize for step in stride)
    _, nbytes = View(None, dtype, size, strides).bounds
    return VulkanArray(tuple(size), dtype, strides, device, get_device(device).buffer(nbytes))


def from_numpy(array: np.ndarray, device: int) -> VulkanArray:
    _check_storable(array.dtype)
    strides = View(None, array.dtype, array.shape, array.strides).dense(array.dtype, None).strides
    data = array.ravel().view(np.uint8) if array.nbytes else np.empty(0, np.uint8)
    return VulkanArray(array.shape, array.dtype, strides, device, get_device(device).upload(data))


def to_numpy(array: VulkanArray) -> np.ndarray:
    data = get_device(array.device).download(array.buffer)
    return np.ndarray(array.shape, array.dtype, data, strides=array.strides)


def _check_storable(dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise NotImplementedError(
            f"dtype is {dtype}, which holds references, but backend 'vulkan' can store only plain data"
        )
