"""The base class of the `meta` and `vulkan` backends' arrays."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class StridedArray:
    """An array's layout. Each attribute means what it does in NumPy, so `strides` are in bytes."""

    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize
