"""Pixel shuffle: between deep images, (..., C·r·r, H, W), and wide ones, (..., C, H·r, W·r)."""

from typing import Any, SupportsIndex

from numpy.typing import ArrayLike

from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import Array, choice, positive
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.results import deliver, destination, driver_for

_LARGEST = 0x7FFF_FFFF_FFFF_FFFF


@op("x", "out")
def pixel_shuffle(x: ArrayLike, upscale_factor: SupportsIndex, *, mode: str = "CRD", out: Array = None) -> Array:
    """Spread channels over space: ``(..., C·r·r, H, W)`` becomes ``(..., C, H·r, W·r)``.

    `mode` is the order of the channels: ``"CRD"`` is PyTorch's, ``"DCR"`` TensorFlow's and ONNX's default.

    Examples
    --------
    >>> sk.pixel_shuffle(np.arange(4).reshape(4, 1, 1), 2)
    array([[[0, 1],
            [2, 3]]])
    """
    deep, factor = checked_images(x), positive(upscale_factor, "upscale_factor")
    wide = destination(widened(deep, factor), deep.dtype, out, deep)
    driver_for(deep).move(wide_cells(wide, factor), deep_cells(deep, factor, mode), None)
    return deliver(wide, out)


@op("x", "out")
def pixel_unshuffle(x: ArrayLike, downscale_factor: SupportsIndex, *, mode: str = "CRD", out: Array = None) -> Array:
    """The inverse of `pixel_shuffle`: ``(..., C, H·r, W·r)`` becomes ``(..., C·r·r, H, W)``.

    Examples
    --------
    >>> sk.pixel_unshuffle(np.zeros((3, 8, 8)), 2).shape
    (12, 4, 4)
    """
    wide, factor = checked_images(x), positive(downscale_factor, "downscale_factor")
    deep = destination(deepened(wide, factor), wide.dtype, out, wide)
    driver_for(wide).move(deep_cells(deep, factor, mode), wide_cells(wide, factor), None)
    return deliver(deep, out)


def checked_images(x: Any) -> View:
    source = view_of(x)
    if source.ndim < 3:
        raise ValueError(f"x has shape {source.shape}, but it must be (..., C, H, W)")
    return source


def widened(deep: View, r: int) -> View:
    """A view with the shape of the wide image."""
    h = deep.ndim - 2
    channels, height, width = deep.extent(h - 1), deep.extent(h), deep.extent(h + 1)
    if r > 0x7FFF_FFFF or max(height, width) > _LARGEST // r:
        raise ValueError(f"upscale_factor is {r}, which overflows 64 bits for x of shape {deep.shape}")
    if channels % (r * r):
        raise ValueError(f"upscale_factor is {r}, but its square must divide the {channels} channels of x")
    return deep.repeated(h - 1, channels // (r * r)).repeated(h, height * r).repeated(h + 1, width * r)


def deepened(wide: View, r: int) -> View:
    """A view with the shape of the deep image."""
    h = wide.ndim - 2
    channels, height, width = wide.extent(h - 1), wide.extent(h), wide.extent(h + 1)
    if height % r or width % r:
        raise ValueError(f"downscale_factor is {r}, but it must divide the height {height} and width {width} of x")
    if r > 0x7FFF_FFFF or channels > _LARGEST // (r * r):
        raise ValueError(f"downscale_factor is {r}, which overflows 64 bits for x of shape {wide.shape}")
    return wide.repeated(h - 1, channels * r * r).repeated(h, height // r).repeated(h + 1, width // r)


def deep_cells(deep: View, factor: int, mode: Any) -> View:
    """A deep image as (..., C, H, row, W, column)."""
    h = deep.ndim - 2
    channels, column = deep.extent(h - 1) // (factor * factor), deep.stride(h - 1)
    if choice(mode, "mode", ("CRD", "DCR")) == "CRD":
        firsts = deep.sliced(h - 1, 0, channels, factor * factor)
    else:
        firsts, column = deep.sliced(h - 1, 0, channels), column * channels
    return firsts.inserted(h + 1, factor, column * factor).inserted(h + 3, factor, column)


def wide_cells(wide: View, factor: int) -> View:
    """A wide image as (..., C, H, row, W, column)."""
    h = wide.ndim - 2
    return wide.split(h + 1, wide.extent(h + 1) // factor, factor).split(h, wide.extent(h) // factor, factor)
