"""Dask's overrides of `rearrange` and `collate`, made of its other ops."""

import string
from typing import Any

import dask.array as da
import numpy as np

import stridekit as sk
from stridekit._view import View
from stridekit.backends.dask.chunks import reshaped, unset
from stridekit.backends.dask.overrides import backend, lazy, refuse_memory, stand_in, without_empty_chunks
from stridekit.ops.axes import resolve, take_sizes
from stridekit.ops.batches import ALIGNMENTS, item_dim, item_layout, named_sizes, padded_extents


def _converted(x: da.Array, order: list[int], dtype: np.dtype, dim: int | None, **conversion: Any) -> da.Array:
    """`reorder`, with dims by number."""
    if x.ndim > 25:
        raise NotImplementedError(f"backend 'dask' takes 25 axes at most, but there are {x.ndim}")
    src = string.ascii_lowercase[: x.ndim]
    dst, letter = "".join(src[each] for each in order), None if dim is None else src[dim]
    return sk.reorder(x[None], "z" + src, "z" + dst, dtype=dtype, dim=letter, **conversion)[0]


@backend.impl("rearrange")
def rearrange(x: Any, pattern: str, /, **keywords: Any) -> da.Array:
    sizes = take_sizes(pattern, keywords) if isinstance(pattern, str) else {}
    refuse_memory(keywords.pop("out", None), None)
    x = sk.stack(x) if isinstance(x, (list, tuple)) else x
    checked = {name: stand_in(value, name) for name, value in keywords.items()}
    like = sk.rearrange(stand_in(x, "x"), pattern, **(checked | sizes))
    if not like.size:
        return unset(like, tuple((extent,) for extent in like.shape))
    keywords.pop("dtype", None)
    along = keywords.pop("along", None)
    conversion = {name: keywords.pop(name, None) for name in ("scale", "shift", "nan")}
    axes = resolve(pattern, x.shape, dict(named_sizes(keywords | sizes)))
    names, own = list(axes.extents), {name for group in axes.source for name in group}
    x = reshaped(without_empty_chunks(x), [extent if name in own else 1 for name, extent in axes.extents.items()])
    if len(own) < len(names):
        x = sk.expand_copy(x, tuple(axes.extents.values()))
    order = [names.index(name) for group in axes.target for name in group]
    return reshaped(_converted(x, order, like.dtype, along and names.index(along), **conversion), like.shape)


@lazy
def collate(
    like: Any,
    arrays: Any,
    src: Any,
    dst: Any,
    size: Any,
    fill: Any,
    align: str,
    dtype: Any,
    dim: Any,
    **conversion: Any,
) -> da.Array:
    items = list(arrays)
    names, order, blocked = item_layout(src, dst, items[0].shape)
    extents = padded_extents([View(None, item.dtype, item.shape, item.shape) for item in items], size, names)
    along = None if dim is None else item_dim(dim, names, len(extents), "dim")
    lead, padded = ALIGNMENTS.index(align.lower()), []
    for item in items:
        spare = [extent - own for extent, own in zip(extents, item.shape, strict=True)]
        widths = [(cells * lead // 2, cells - cells * lead // 2) for cells in spare]
        own = dict(conversion)
        for name in ("scale", "shift"):
            if along is not None and np.shape(own[name]) not in ((), (1,)):
                own[name] = own[name][widths[along][0] :][: item.shape[along]]
        item = _converted(item, list(order), like.dtype, along, **own)
        padded.append(sk.pad(item, [widths[each] for each in order], value=fill) if any(spare) else item)
    batch = sk.stack(padded, dtype=like.dtype)
    return sk.reorder(batch, *blocked) if blocked else batch
