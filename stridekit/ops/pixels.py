"""Ops that turn deep images, (..., C·r·r, H, W), into wide ones, (..., C, H·r, W·r), and back.

Each pixel of the deep image becomes a cell of r rows and r columns in the wide one. Both images can be viewed as
(..., C, H, row, W, column), so either op is one copy between those two views.
"""

from typing import Any, SupportsIndex

from numpy.typing import ArrayLike

from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import Array, choice, positive
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.results import deliver, destination, driver_for

_LARGEST_EXTENT = 0x7FFF_FFFF_FFFF_FFFF
_LARGEST_FACTOR = 0x7FFF_FFFF  # The square of a factor up to this one is sure to fit 64 bits.


@op("x", "out")
def pixel_shuffle(x: ArrayLike, upscale_factor: SupportsIndex, *, mode: str = "CRD", out: Array = None) -> Array:
    """Spread channels over space: ``(..., C·r·r, H, W)`` becomes ``(..., C, H·r, W·r)``.

    ``r`` is `upscale_factor`. `mode` is the order of the channels of `x`. ``"CRD"`` is (C, r, r), as in PyTorch.
    ``"DCR"`` is (r, r, C), as in TensorFlow and by default in ONNX.

    Examples
    --------
    >>> sk.pixel_shuffle(np.arange(4).reshape(4, 1, 1), 2)
    array([[[0, 1],
            [2, 3]]])
    """
    deep = checked_images(x)
    factor = positive(upscale_factor, "upscale_factor")
    wide = destination(widened(deep, factor), deep.dtype, out, deep)
    driver_for(deep).move(wide_cells(wide, factor), deep_cells(deep, factor, mode), None)
    return deliver(wide, out)


@op("x", "out")
def pixel_unshuffle(x: ArrayLike, downscale_factor: SupportsIndex, *, mode: str = "CRD", out: Array = None) -> Array:
    """Undo `pixel_shuffle`: ``(..., C, H·r, W·r)`` becomes ``(..., C·r·r, H, W)``.

    ``r`` is `downscale_factor`, and `mode` is the order of the result's channels, as in `pixel_shuffle`.

    Examples
    --------
    >>> sk.pixel_unshuffle(np.zeros((3, 8, 8)), 2).shape
    (12, 4, 4)
    """
    wide = checked_images(x)
    factor = positive(downscale_factor, "downscale_factor")
    deep = destination(deepened(wide, factor), wide.dtype, out, wide)
    driver_for(wide).move(deep_cells(deep, factor, mode), wide_cells(wide, factor), None)
    return deliver(deep, out)


def checked_images(x: Any) -> View:
    source = view_of(x)
    if source.ndim < 3:
        raise ValueError(f"x has shape {source.shape}, but it must be (..., C, H, W)")
    return source


def widened(deep: View, r: int) -> View:
    """Return a view with the shape of the wide image, after checking the factor `r`."""
    h_dim = deep.ndim - 2
    channels = deep.extent(h_dim - 1)
    height = deep.extent(h_dim)
    width = deep.extent(h_dim + 1)
    if r > _LARGEST_FACTOR or max(height, width) > _LARGEST_EXTENT // r:
        raise ValueError(f"upscale_factor is {r}, which overflows 64 bits for x of shape {deep.shape}")
    if channels % (r * r):
        raise ValueError(f"upscale_factor is {r}, but its square must divide the {channels} channels of x")
    return deep.repeated(h_dim - 1, channels // (r * r)).repeated(h_dim, height * r).repeated(h_dim + 1, width * r)


def deepened(wide: View, r: int) -> View:
    """Return a view with the shape of the deep image, after checking the factor `r`."""
    h_dim = wide.ndim - 2
    channels = wide.extent(h_dim - 1)
    height = wide.extent(h_dim)
    width = wide.extent(h_dim + 1)
    if height % r or width % r:
        raise ValueError(f"downscale_factor is {r}, but it must divide the height {height} and width {width} of x")
    if r > _LARGEST_FACTOR or channels > _LARGEST_EXTENT // (r * r):
        raise ValueError(f"downscale_factor is {r}, which overflows 64 bits for x of shape {wide.shape}")
    return wide.repeated(h_dim - 1, channels * r * r).repeated(h_dim, height // r).repeated(h_dim + 1, width // r)


def deep_cells(deep: View, factor: int, mode: Any) -> View:
    """Return a deep image viewed as (..., C, H, row, W, column)."""
    h_dim = deep.ndim - 2
    channels = deep.extent(h_dim - 1) // (factor * factor)
    column_stride = deep.stride(h_dim - 1)
    # `corners` holds row 0, column 0 of each cell.
    if choice(mode, "mode", ("CRD", "DCR")) == "CRD":
        corners = deep.sliced(h_dim - 1, 0, channels, factor * factor)
    else:
        corners = deep.sliced(h_dim - 1, 0, channels)
        column_stride = column_stride * channels
    return corners.inserted(h_dim + 1, factor, column_stride * factor).inserted(h_dim + 3, factor, column_stride)


def wide_cells(wide: View, factor: int) -> View:
    """Return a wide image viewed as (..., C, H, row, W, column)."""
    h_dim = wide.ndim - 2
    with_columns = wide.split(h_dim + 1, wide.extent(h_dim + 1) // factor, factor)
    return with_columns.split(h_dim, wide.extent(h_dim) // factor, factor)
