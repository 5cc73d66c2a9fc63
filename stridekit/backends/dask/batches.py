"""Dask's overrides of `rearrange` and `collate`, made of its other ops."""

import string
from typing import Any

import dask.array as da
import numpy as np

import stridekit as sk
from stridekit._view import View
from stridekit.backends.dask.chunks import lazy_empty, reshaped
from stridekit.backends.dask.overrides import backend, from_numpy, lazy, refuse_memory, stand_in, without_empty_chunks
from stridekit.backends.table import view_of
from stridekit.ops._support.axes import resolve, take_sizes
from stridekit.ops.collate import (
    ALIGNMENTS,
    extents_by_dim,
    fill_values,
    item_dim,
    item_layout,
    kept_start,
    padded_extents,
)
from stridekit.ops.rearrange import axis_sizes

MOST_AXES = 25  # `reorder` names each dim by a letter, and "z" is kept for a spare dim, which lets `x` be 0-d.


def _converted(x: da.Array, order: list[int], dtype: np.dtype, dim: int | None, **conversion: Any) -> da.Array:
    """Permute, cast and scale `x` with `reorder`, given dims by number and not by letter."""
    if x.ndim > MOST_AXES:
        raise NotImplementedError(f"backend 'dask' takes {MOST_AXES} axes at most, but there are {x.ndim}")
    src = string.ascii_lowercase[: x.ndim]
    dst = "".join(src[axis] for axis in order)
    letter = None if dim is None else src[dim]
    return sk.reorder(x[None], "z" + src, "z" + dst, dtype=dtype, dim=letter, **conversion)[0]


@backend.impl("rearrange")
def rearrange(x: Any, pattern: str, /, **keywords: Any) -> da.Array:
    sizes = take_sizes(pattern, keywords) if isinstance(pattern, str) else {}
    refuse_memory(keywords.pop("out", None), None)
    x = sk.stack(x) if isinstance(x, (list, tuple)) else x
    checked = {name: stand_in(value, name) for name, value in keywords.items()}
    like = sk.rearrange(stand_in(x, "x"), pattern, **(checked | sizes))
    if not like.size:
        return lazy_empty(like, tuple((extent,) for extent in like.shape))
    keywords.pop("dtype", None)
    along = keywords.pop("along", None)
    conversion = {name: keywords.pop(name, None) for name in ("scale", "shift", "nan")}
    axes = resolve(pattern, x.shape, dict(axis_sizes(keywords | sizes)))
    names = list(axes.extents)
    source_names = {name for group in axes.source for name in group}
    x = reshaped(
        without_empty_chunks(x), [extent if name in source_names else 1 for name, extent in axes.extents.items()]
    )
    if len(source_names) < len(names):
        x = sk.expand_copy(x, tuple(axes.extents.values()))
    order = [names.index(name) for group in axes.target for name in group]
    return reshaped(_converted(x, order, like.dtype, along and names.index(along), **conversion), like.shape)


@lazy
def collate(
    like: Any,
    arrays: Any,
    src: Any,
    dst: Any,
    fields: Any,
    size: Any,
    multiple: Any,
    truncate: bool,
    lengths: bool,
    fill: Any,
    align: str,
    dtype: Any,
    dim: Any,
    **conversion: Any,
) -> Any:
    like, item_lengths = like if lengths else (like, None)
    if not like.size:  # `lazy` handles an empty batch itself, unless it comes in a tuple with its lengths.
        return lazy_empty(like, tuple((extent,) for extent in like.shape)), item_lengths
    items = list(arrays)
    names, order, blocked = item_layout(src, dst, items[0].shape)
    outlines = [View(None, item.dtype, item.shape, item.shape) for item in items]
    extents = padded_extents(outlines, size, multiple, truncate, names)
    limits = extents_by_dim(size, "size", names, len(extents))
    along = None if dim is None else item_dim(dim, names, len(extents), "dim")
    fills = fill_values(fill, view_of(like), None if along is None else extents[along])
    if fills.ndim:
        fills = fills.reshape([-1 if axis == along else 1 for axis in order])
    lead = ALIGNMENTS.index(align.lower())
    padded = []
    for item in items:
        item = _truncated(item, limits, lead)
        spare = [extent - length for extent, length in zip(extents, item.shape, strict=True)]
        widths = [(cells * lead // 2, cells - cells * lead // 2) for cells in spare]
        item_conversion = dict(conversion)
        for name in ("scale", "shift"):
            if along is not None and np.shape(item_conversion[name]) not in ((), (1,)):
                item_conversion[name] = item_conversion[name][widths[along][0] :][: item.shape[along]]
        item = _converted(item, list(order), like.dtype, along, **item_conversion)
        padded.append(_padded(item, [widths[axis] for axis in order], fills) if any(spare) else item)
    batch = sk.stack(padded, dtype=like.dtype)
    batch = sk.reorder(batch, *blocked) if blocked else batch
    return (batch, item_lengths) if lengths else batch


def _truncated(item: da.Array, limits: dict[int, int], lead: int) -> da.Array:
    """Return an item cut down to the `limits` of its dims. `lead` says whether its start, middle or end is kept."""
    for dim, limit in limits.items():
        if item.shape[dim] > limit:
            start = kept_start(item.shape[dim] - limit, lead)
            item = sk.slice_copy(item, dim, start, start + limit)
    return item


def _padded(item: da.Array, widths: list[tuple[int, int]], fills: np.ndarray) -> da.Array:
    """Return an item padded with `fills`, which is 0-d, or has the item's rank and broadcasts to the result."""
    padded = sk.pad(item, widths, value=fills.flat[0])
    if not fills.ndim:
        return padded
    is_inside = sk.pad(da.ones(item.shape, dtype=bool, chunks=item.chunks), widths)
    return sk.where(is_inside, padded, from_numpy(fills, 0))
