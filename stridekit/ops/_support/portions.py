"""Cutting views into portions, so that an op can cast or reorder a large input without a copy of all of it."""

import itertools
import math
import sys
from collections.abc import Iterator, Sequence

import numpy as np

from stridekit._view import View

_HOST_PORTION_BYTES = 1 << 19  # A portion of this size stays in a core's cache between the copy and its use.
_DEVICE_PORTION_BYTES = 1 << 26  # Each step on a device takes long to start, so portions there are larger.


def portion_size(like: View, dtype: np.dtype) -> int:
    """Return how many elements of `dtype` make a portion on the backend of `like`."""
    if not like.backend.holds_data:
        return sys.maxsize
    portion_bytes = _HOST_PORTION_BYTES if like.backend.on_host else _DEVICE_PORTION_BYTES
    return max(portion_bytes // max(dtype.itemsize, 1), 1)


def portions(views: list[View], size: int, ordered: Sequence[int]) -> Iterator[list[View]]:
    """Cut views of one shape alike, into boxes of at most `size` elements, and yield the views of each box.

    Elements that differ only along the dims in `ordered` come in C order.
    """
    shape = views[0].shape
    box = _box_shape(views, size, ordered)
    cut_dims = [dim for dim in range(len(shape)) if box[dim] < shape[dim]]
    for corner in itertools.product(*[range(0, shape[dim], box[dim]) for dim in cut_dims]):
        portion = views
        for dim, start in zip(cut_dims, corner, strict=True):
            portion = [view.sliced(dim, start, min(box[dim], shape[dim] - start)) for view in portion]
        yield portion


def _box_shape(views: list[View], size: int, ordered: Sequence[int]) -> list[int]:
    """Return the shape of a portion.

    The dim that spans the most bytes is halved until the box is small enough, which keeps each view's runs long.
    """
    box = list(views[0].shape)
    steps = [min([abs(view.stride(dim)) for view in views if view.stride(dim)], default=1) for dim in range(len(box))]
    while math.prod(box) > size:
        waiting = [dim for dim in ordered if box[dim] > 1][1:]  # Only the outermost ordered dim may be cut.
        choices = [dim for dim in range(len(box)) if box[dim] > 1 and dim not in waiting]
        widest = max(choices, key=lambda dim: box[dim] * steps[dim])
        box[widest] = (box[widest] + 1) // 2
    return box
