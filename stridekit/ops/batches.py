"""The ops that make a model's input: `rearrange` and `collate`. Both convert as `reorder` does."""

import reprlib
import string
from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stridekit._primitives import distinct_dtypes, joined_extent, largest_extents, parts, shared_dtype, stacked
from stridekit._view import View
from stridekit.backends.table import foreign_backend, view_of
from stridekit.ops._dispatch import op
from stridekit.ops.arguments import Array, checked_dim, checked_size, choice, integer
from stridekit.ops.axes import keyword_axes, pattern_plan, take_sizes
from stridekit.ops.boxes import Plan
from stridekit.ops.joins import is_stack, joined_destination, joined_dtype, listed, operands, stack, viewed
from stridekit.ops.layouts import letters, parse
from stridekit.ops.patterns import filler
from stridekit.ops.precision import refuse_inexact
from stridekit.ops.reorder import (
    checked_factors,
    checked_nan,
    is_wide,
    placed_factors,
    refuse_nan,
    reorder,
    rounding,
    run,
    target_dtype,
    walked,
)
from stridekit.ops.results import deliver, driver_for, on_backend_of
from stridekit.ops.sources import asked_dtype, scaled_source, source_view

ALIGNMENTS = ("start", "center", "end")  # With so many halves of the padding before the item.
_ndarray = np.ndarray


@op("x", "out")
def rearrange(
    x: ArrayLike,
    pattern: str,
    /,
    *,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    along: str | None = None,
    nan: int | None = None,
    out: Array = None,
    **sizes: SupportsIndex,
) -> Array:
    """`x` with its axes split, moved, merged and repeated by a pattern of einops, and converted, in one pass.

    Each side of ``->`` names the axes of each dim. Parentheses hold those of one dim, outermost first; ``...`` stands
    for the dims that are not named, and ``1`` or ``()`` for one of extent 1. An axis that is on the right only, or a
    number there, repeats the data. A list of arrays is stacked first.

    Parameters
    ----------
    dtype, scale, shift, nan
        As for `reorder`. A vector runs along the axis `along`.
    sizes
        The extents that the shape of `x` does not tell. An axis may be named like one of the keywords above: an integer
        for that keyword is then its size, as in einops.

    Examples
    --------
    >>> sk.rearrange(np.arange(8).reshape(2, 4), "h (w p) -> w (h p)", p=2)
    array([[0, 1, 4, 5],
           [2, 3, 6, 7]])
    >>> sk.rearrange([10, 20], "w -> w c", c=3, dtype="float32", scale=[1, 0.5, 0.1], along="c")
    array([[10.,  5.,  1.],
           [20., 10.,  2.]], dtype=float32)
    """
    if not isinstance(pattern, str):
        raise TypeError(f"pattern is {reprlib.repr(pattern)}, but it must be a string such as 'h w c -> c h w'")
    if keyword_axes(pattern):
        keywords: Any = {"dtype": dtype, "scale": scale, "shift": shift, "along": along, "nan": nan, "out": out}
        sizes.update(take_sizes(pattern, keywords))
        dtype, scale, shift, along, nan, out = keywords.values()
    if along is not None and not isinstance(along, str):
        raise TypeError(f"along is {reprlib.repr(along)}, but it must be the name of an axis")
    scales, arrays = scale is not None or shift is not None, x
    items: Any = list(arrays) if is_stack(x) else None  # type: ignore[arg-type]
    if items is not None:
        source = view_of(items[0]).inserted(0, len(items))
    elif are_arrays(x):
        source = view_of(stack(arrays))  # type: ignore[arg-type]
    elif scales:
        source = view_of(scaled_source(x, "x", asked_dtype(dtype, out)))
    else:
        source = source_view(x, "x", dtype, out, "round", nan)
    plan, extent = pattern_plan(pattern, source.shape, named_sizes(sizes), along)
    kind = target_dtype(source.dtype, dtype, out, scales)
    factors = checked_factors(scale, shift, "along", along, extent, source.dtype, kind)
    nan = checked_nan(nan, source.dtype, kind)
    if items is None:
        return run(plan, factors, nan, source, kind, out, None)
    return rearranged_list(items, plan, factors, nan, kind, out)


@op("out", each="arrays")
def collate(
    arrays: Iterable[ArrayLike],
    src: str | None = None,
    dst: str | None = None,
    *,
    size: Mapping[Any, SupportsIndex] | None = None,
    fill: Any = 0,
    align: str = "start",
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    dim: SupportsIndex | str | None = None,
    nan: int | None = None,
    out: Array = None,
) -> Array:
    """A batch: the items stacked along a new first dim, each padded to the largest extents and converted.

    Parameters
    ----------
    src, dst
        The tags of one item, as it is given and as it is in the batch. `src` has no blocks.
    size
        Extents to pad to in place of the largest, by letter or by dim of an item: ``{0: 512}``, ``{"h": 640}``.
    fill
        What the padding holds. It is a value of the result, and is not scaled.
    align
        Where an item lies in its padding: at the ``"start"``, the ``"end"`` or the ``"center"``, with the odd cell
        after it.
    dtype, scale, shift, nan
        As for `reorder`. A vector runs along `dim`, a letter or a dim of an item, and has its extent in the batch.

    Examples
    --------
    >>> sk.collate([[1, 2, 3], [4]], fill=-1)
    array([[ 1,  2,  3],
           [ 4, -1, -1]])
    >>> images = [np.zeros((4, 6, 3), "uint8"), np.zeros((5, 2, 3), "uint8")]
    >>> sk.collate(images, "hwc", "chw", size={"h": 8}, dtype="float32", scale=1 / 255).shape
    (2, 3, 8, 6)
    """
    if type(arrays) is not list and type(arrays) is not tuple:
        conversion: Any = {"dtype": dtype, "scale": scale, "shift": shift, "dim": dim, "nan": nan}
        return collate(listed(arrays), src, dst, size=size, fill=fill, align=align, out=out, **conversion)
    scales = scale is not None or shift is not None
    items = operands(arrays, dtype, None if scales else "round", out, nan)
    first = viewed(items[0])
    names, order, blocked = item_layout(src, dst, first.shape)
    extents = padded_extents(items, size, names)
    lead = ALIGNMENTS.index(choice(align, "align", ALIGNMENTS))
    along = -1 if dim is None else item_dim(dim, names, first.ndim, "dim")

    shared = shared_dtype(items)
    if shared is None or shared is not first.dtype:  # The views of strings of length 0 have length 1.
        items = typed_items(arrays, items)
        shared = shared_dtype(items)
    kinds = [shared] if shared is not None else distinct_dtypes(items)
    if shared is not None or (dtype is None and out is None):
        kind = target_dtype(joined_dtype(kinds, None, None) if shared is None else shared, dtype, out, scales)
    else:
        kind = joined_dtype([target_dtype(each, dtype, out, scales) for each in kinds], dtype, out)
    constant = on_backend_of(view_of(filler(fill, first.retyped(kind), "fill")), first, "fill")

    like = first.restrided((len(items), *[extents[each] for each in order]), None)
    target = joined_destination(like, kind, None if blocked else out, items, shared is not None and first.has_numbers())
    scalings, nans = {}, {}
    for each in kinds:
        nans[each] = checked_nan(nan, each, kind)
        refuse_nan(nans[each], target)
        factors = checked_factors(scale, shift, "dim", dim, None if along < 0 else extents[along], each, kind)
        if factors is not None and (is_wide(target) or is_wide(first.retyped(each))):
            for item in [item for item in items if item.dtype == each]:
                refuse_inexact(viewed(item), lambda values: [values], kind, *factors)
        target, scalings[each] = placed_factors(factors, target, out)
    whole = target.permuted((0, *[1 + order.index(each) for each in range(first.ndim)]))
    if whole.count() and whole.backend.holds_data:
        for each in kinds:
            scalings[each] = vector_views(scalings[each], whole.selected(0, 0), along), nans[each]
        write_batch(whole, items, scalings, order, constant, lead)
    return reorder(target.array, *blocked, dtype=kind, out=out) if blocked else deliver(target, out)


def are_arrays(x: Any) -> bool:
    """Whether it is a list that `stack` is to join, since NumPy cannot or would not name an item that does not fit."""
    if not isinstance(x, (list, tuple)) or not x or not (type(x[0]) is _ndarray or foreign_backend(type(x[0]))):
        return False
    return any([foreign_backend(type(item)) or getattr(item, "shape", x[0].shape) != x[0].shape for item in x])


def named_sizes(sizes: dict[str, Any]) -> tuple[tuple[str, int], ...]:
    return tuple([(name, checked_size(integer(size, name), name)[0]) for name, size in sizes.items()])


def rearranged_list(items: list[Any], plan: Plan, factors: Any, nan: int | None, dtype: np.dtype, out: Any) -> Any:
    """In one pass, if the list is one axis and all items have the same scales."""
    first, box = view_of(items[0]).inserted(0, len(items)), plan.boxes[0] if plan.boxes else None
    is_axis = box and box.source and box.shape[:1] == (len(items),) and box.source.steps[0] == ((0, 1),)
    if (
        not (box and box.source and is_axis)
        or box.scale.steps[0]
        or (factors and (is_wide(first) or is_wide(first.retyped(dtype))))
    ):
        return run(plan, factors, nan, view_of(stack(items, dtype=first.dtype)), dtype, out, None)
    refuse_nan(nan, first)
    target = joined_destination(first.restrided(plan.shape, None), dtype, out, items, True)
    target, factors = placed_factors(factors, target, out)
    whole = walked(target, box.shape, box.target)
    if whole.shape != first.shape or () in box.source.steps:
        given = stacked(first, items, False)
        items = [given.item(place, first.itemsize).inserted(0, len(items)) for place in range(len(items))]
        items = [walked(item, box.shape, box.source).selected(0, 0) for item in items]
    factors = factors and [walked(factor, box.shape, box.scale).selected(0, 0) for factor in factors]
    driver_for(whole).copy(parts(whole, 0, items, True), rounding(first.dtype, dtype, factors, nan))
    return deliver(target, out)


def item_layout(src: Any, dst: Any, shape: tuple[int, ...]) -> tuple[tuple[str, ...], tuple[int, ...], tuple[str, ...]]:
    """The letters of an item, their order in the batch, and the two tags that then put the batch in blocks, if any."""
    if src is None and dst is None:
        return (), tuple(range(len(shape))), ()
    before, after = parse(src, "src"), parse(src if dst is None else dst, "dst")
    names, order = letters(before), letters(after)
    if len(names) != len(before):
        raise ValueError(f"src is {src!r}, but its blocks hide an item's extents; reorder the items out of them first")
    if set(names) != set(order):
        raise ValueError(f"src is {src!r} and dst is {dst!r}, but the two tags must use the same letters")
    if len(names) != len(shape):
        raise ValueError(f"arrays[0] has shape {shape}, but src {src!r} needs {len(names)} dims")
    blocked: tuple[str, ...] = ()
    if len(order) != len(after):
        batch = max(set(string.ascii_lowercase) - set(names), default="a")
        blocked = batch + "".join(order), batch + dst
    return tuple(names), tuple([names.index(letter) for letter in order]), blocked


def item_dim(key: Any, names: tuple[str, ...], ndim: int, name: str) -> int:
    if not isinstance(key, str):
        return checked_dim(key, ndim, name)
    if key.lower() not in names:
        raise ValueError(
            f"{name} is {key!r}, but it must be a dim of an item, or one of the letters {list(names)} of src"
        )
    return names.index(key.lower())


def padded_extents(items: list[Any], size: Any, names: tuple[str, ...]) -> list[int]:
    extents = largest_extents(items)
    if extents is None:
        place = [item.ndim == items[0].ndim for item in items].index(False)
        raise ValueError(
            f"arrays[{place}] has shape {items[place].shape}, but arrays[0] has {items[0].shape}; "
            "they must have one number of dims"
        )
    if size is None:
        return extents
    if not isinstance(size, Mapping):
        raise TypeError(f"size is {reprlib.repr(size)}, but it must map dims or letters to extents, as {{0: 512}} does")
    dims = [item_dim(key, names, len(extents), "a key of size") for key in size]
    if len(set(dims)) != len(dims):
        raise ValueError(f"size is {dict(size)}, which names a dim twice")
    for dim, key in zip(dims, size, strict=True):
        extent = checked_size(integer(size[key], f"size[{key!r}]"), f"size[{key!r}]")[0]
        if extent < extents[dim]:
            place = [item.shape[dim] > extent for item in items].index(True)
            raise ValueError(f"arrays[{place}] has shape {items[place].shape}, which exceeds size[{key!r}] = {extent}")
        extents[dim] = extent
    return extents


def typed_items(arrays: Any, items: list[Any]) -> list[View]:
    """An empty list has no dtype of its own, whatever NumPy says, so it gets that of another item."""
    views = [viewed(item) for item in items]
    is_typed = [view.count() > 0 or hasattr(given, "dtype") for given, view in zip(arrays, views, strict=True)]
    dtype = views[is_typed.index(True) if True in is_typed else 0].dtype
    return [view if typed else view.retyped(dtype) for view, typed in zip(views, is_typed, strict=True)]


def vector_views(factors: Any, slot: View, dim: int) -> Any:
    """A scale and a shift in the shape of `slot`, along whose `dim` they run."""
    if factors is None:
        return None
    return [(factor.permuted(()) if factor.count() == 1 else factor).spread(slot, dim) for factor in factors]


def write_batch(
    whole: View, items: list[Any], scalings: dict[Any, Any], order: tuple[int, ...], constant: View, lead: int
) -> None:
    """`whole` has its dims in the items' order, and `scalings` the factors and the `nan` for each of their dtypes."""
    first = viewed(items[0])
    if len(scalings) == 1:
        factors, nan = scalings[first.dtype]
        conversion = rounding(first.dtype, whole.dtype, factors, nan)
        if first.has_shape_of(whole.selected(0, 0)) and joined_extent(items, -1) >= 0:
            return driver_for(whole).copy(parts(whole, 0, items, True), conversion)
        if factors is None and driver_for(whole).join_padded(whole, items, constant, lead, conversion):
            return None
    return write_items(whole, items, scalings, order, constant, lead)


def write_items(
    whole: View, items: list[Any], scalings: dict[Any, Any], order: tuple[int, ...], constant: View, lead: int
) -> None:
    driver, given = driver_for(whole), stacked(whole, items, True)
    for place in range(len(items)):
        item, slot = given.item(place), whole.selected(0, place)
        factors, nan = scalings[item.dtype]
        for dim in order:
            spare = slot.extent(dim) - item.extent(dim)
            if spare:
                before = spare * lead // 2
                fill_slab(slot, dim, 0, before, constant)
                fill_slab(slot, dim, before + item.extent(dim), spare - before, constant)
                slot = slot.sliced(dim, before, item.extent(dim))
                if factors is not None:
                    factors = [factor.sliced(dim, before, item.extent(dim)) for factor in factors]
        if item.count():
            driver.move(slot, item, rounding(item.dtype, slot.dtype, factors, nan))


def fill_slab(slot: View, dim: int, start: int, count: int, constant: View) -> None:
    if count:
        slot = slot.sliced(dim, start, count)
        driver_for(slot).move(slot, constant.spread(slot, 0), None)
