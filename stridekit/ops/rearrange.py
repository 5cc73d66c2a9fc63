"""`rearrange`, which moves axes by a pattern of einops and converts as `reorder` does."""

import reprlib
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stridekit._primitives import parts, stacked
from stridekit.backends.table import foreign_backend, view_of
from stridekit.ops._support.arguments import Array, checked_size, integer
from stridekit.ops._support.axes import keyword_axes, pattern_plan, take_sizes
from stridekit.ops._support.boxes import LayoutPlan
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.results import deliver, driver_for
from stridekit.ops._support.sources import asked_dtype, scaled_source, source_view
from stridekit.ops.joins import is_stack, joined_destination, stack
from stridekit.ops.reorder import (
    box_view,
    checked_factors,
    checked_nan,
    has_wide_integers,
    placed_factors,
    refuse_nan,
    rounding_conversion,
    run_boxes,
    target_dtype,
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
    """Split, move, merge and repeat the axes of `x` by an einops pattern, and convert it, all in one pass.

    The left side of ``->`` names the axes of `x`, and the right side those of the result. Parentheses group the axes
    that make up one dim, outermost first. ``...`` stands for the dims that are not named, and ``1`` or ``()`` for a dim
    of extent 1. An axis that is only on the right, or a number there, repeats the data. A list of arrays is stacked
    first.

    Parameters
    ----------
    dtype, scale, shift, nan
        These convert the values as in `reorder`.
    along
        The axis along which a vector `scale` or `shift` runs.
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
    if keyword_axes(pattern):  # An axis is named like a keyword, so that keyword may hold the axis's size.
        keywords: Any = {"dtype": dtype, "scale": scale, "shift": shift, "along": along, "nan": nan, "out": out}
        sizes.update(take_sizes(pattern, keywords))
        dtype, scale, shift, along, nan, out = keywords.values()
    if along is not None and not isinstance(along, str):
        raise TypeError(f"along is {reprlib.repr(along)}, but it must be the name of an axis")
    is_scaled = scale is not None or shift is not None
    arrays = x
    items: Any = list(arrays) if is_stack(x) else None  # type: ignore[arg-type]
    if items is not None:
        source = view_of(items[0]).inserted(0, len(items))
    elif needs_stack(x):
        source = view_of(stack(arrays))  # type: ignore[arg-type]
    elif is_scaled:
        source = view_of(scaled_source(x, "x", asked_dtype(dtype, out)))
    else:
        source = source_view(x, "x", dtype, out, "round", nan)
    plan, extent = pattern_plan(pattern, source.shape, axis_sizes(sizes), along)
    kind = target_dtype(source.dtype, dtype, out, is_scaled)
    factors = checked_factors(scale, shift, "along", along, extent, source.dtype, kind)
    nan = checked_nan(nan, source.dtype, kind)
    if items is None:
        return run_boxes(plan, factors, nan, source, kind, out, None)
    return rearranged_list(items, plan, factors, nan, kind, out)


def needs_stack(x: Any) -> bool:
    """Return whether `x` is a list of arrays that `stack` must join, rather than NumPy.

    NumPy cannot join the arrays of another backend, and its error for unequal shapes does not name the item.
    """
    if not isinstance(x, (list, tuple)) or not x or not (type(x[0]) is _ndarray or foreign_backend(type(x[0]))):
        return False
    return any([foreign_backend(type(item)) or getattr(item, "shape", x[0].shape) != x[0].shape for item in x])


def axis_sizes(sizes: dict[str, Any]) -> tuple[tuple[str, int], ...]:
    """Check the sizes of the axes, and return them as (name, extent) pairs, which can be the key of a cache."""
    return tuple([(name, checked_size(integer(size, name), name)[0]) for name, size in sizes.items()])


def rearranged_list(
    items: list[Any], plan: LayoutPlan, factors: Any, nan: int | None, dtype: np.dtype, out: Any
) -> Any:
    """Return the rearranged stack of `items`, which are NumPy arrays of one shape and dtype.

    The items are copied straight to the result if the list is the first dim of the plan's box, and the factors do not
    vary along it. Otherwise they are stacked first, as are 64-bit integers with factors, whose values need a check.
    """
    first = view_of(items[0]).inserted(0, len(items))
    box = plan.boxes[0] if plan.boxes else None
    is_axis = box and box.source and box.shape[:1] == (len(items),) and box.source.steps[0] == ((0, 1),)
    if (
        not (box and box.source and is_axis)
        or box.scale.steps[0]
        or (factors and (has_wide_integers(first) or has_wide_integers(first.retyped(dtype))))
    ):
        return run_boxes(plan, factors, nan, view_of(stack(items, dtype=first.dtype)), dtype, out, None)
    refuse_nan(nan, first)
    target = joined_destination(first.restrided(plan.shape, None), dtype, out, items, True)
    target, factors = placed_factors(factors, target, out)
    whole = box_view(target, box.shape, box.target)
    # If the pattern splits or repeats axes, each item needs a view with the dims of the box.
    if whole.shape != first.shape or () in box.source.steps:
        given = stacked(first, items, False)
        items = [given.item(place, first.itemsize).inserted(0, len(items)) for place in range(len(items))]
        items = [box_view(item, box.shape, box.source).selected(0, 0) for item in items]
    factors = factors and [box_view(factor, box.shape, box.scale).selected(0, 0) for factor in factors]
    driver_for(whole).copy(parts(whole, 0, items, True), rounding_conversion(first.dtype, dtype, factors, nan))
    return deliver(target, out)
