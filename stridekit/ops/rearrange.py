"""`rearrange`, which moves axes by a pattern of einops and converts as `reorder` does."""

import reprlib
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stridekit._primitives import parts, stacked
from stridekit.backends.table import foreign_backend, view_of
from stridekit.ops._support.arguments import Array, checked_size, integer
from stridekit.ops._support.axes import keyword_axes, pattern_plan, take_sizes
from stridekit.ops._support.boxes import Plan
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.results import deliver, driver_for
from stridekit.ops._support.sources import asked_dtype, scaled_source, source_view
from stridekit.ops.joins import is_stack, joined_destination, stack
from stridekit.ops.reorder import (
    checked_factors,
    checked_nan,
    is_wide,
    placed_factors,
    refuse_nan,
    rounding,
    run,
    target_dtype,
    walked,
)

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
