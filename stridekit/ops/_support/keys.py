"""NumPy's keys, as in ``x[key]``: the view that their integers and slices give, and the arrays that pick from it."""

import operator
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from stridekit._errors import raise_if_foreign
from stridekit._primitives import Lookup, lookup
from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import clamped
from stridekit.ops._support.broadcasts import broadcast, common_shape
from stridekit.ops._support.results import backend_for, driver_for, same_place
from stridekit.ops.gathers import checked_indices, sent_indices

_MOST_DIMS = 64
_NAMES = tuple([f"key[{place}]" for place in range(2 * _MOST_DIMS)])
_ndarray, _integer = np.ndarray, np.integer


class Selection:
    """`picks` are views of indices and masks, with `names`. They index the dims of `view` from `dim` on, in turn.

    For a backend without views: the key's `items`, in which ``...`` stands for `spare` dims, give `view` once the
    dims are put in `order`, unless that is `None`.
    """

    view: View
    dim: int
    picks: list[View]
    names: list[str]
    items: list[Any]
    spare: int
    order: tuple[int, ...] | None


def selected(data: View, key: Any) -> Selection:
    """All is checked but the values of index arrays, and that they broadcast."""
    is_tuple = isinstance(key, tuple)
    parts, names = (tuple(key), _NAMES) if is_tuple else ((key,), ("key",))
    if len(parts) > len(names):
        raise IndexError(f"key has {len(parts)} parts, but it may have {len(names)} at most")
    items = [_item(parts[place], names[place]) for place in range(len(parts))]
    selection = Selection.__new__(Selection)
    selection.items, selection.spare, selection.order = items, _spare_dims(items, names, data), None
    selection.picks, selection.names = [], []
    view, dim, picks, added = data, 0, selection.picks, 0
    indexed: list[int] = []
    first, last, are_adjacent = 0, -1, True  # Beside arrays, integers count as arrays.
    for place in range(len(items)):
        item, name = items[place], names[place]
        if item is None:
            view, dim = view.inserted(dim, 1), dim + 1
        elif item is Ellipsis:
            dim += selection.spare
        elif type(item) is slice:
            view, dim = _sliced(view, dim, item, name), dim + 1
        else:
            if last < 0:
                first = dim
            are_adjacent, last = are_adjacent and (last < 0 or last == place - 1), place
            if type(item) is int:
                view = view.selected(dim, _position(item, view.extent(dim), name))
                continue
            pick = item
            if not pick.ndim and is_mask(pick):
                view, pick = view.inserted(dim, 1), pick.inserted(0, 1)
            covered = _fitted_dims(pick, view, dim, name)
            picks.append(pick)
            selection.names.append(name)
            added = max(added, 1 if is_mask(pick) else pick.ndim)
            for _ in range(covered):
                indexed.append(dim)
                dim += 1
    rank = view.ndim - len(indexed) + added
    if rank > _MOST_DIMS:
        raise IndexError(f"key gives {rank} dims, but an array has {_MOST_DIMS} at most")
    if picks and not are_adjacent:
        order = (*indexed, *[other for other in range(view.ndim) if other not in indexed])
        view, first, selection.order = view.permuted(order), 0, order
    selection.view, selection.dim = view, first
    return selection


def is_mask(pick: View) -> bool:
    return not pick.has_integers()


def located(selection: Selection) -> tuple[View, tuple[Lookup, ...]]:
    """A view in the shape of ``x[key]``, and the lookups that lead from each place in it to the element.

    Where that is empty, the indices are checked here and there are no lookups.
    """
    view, first = selection.view, selection.dim
    terms: list[Lookup] = []
    dim = first
    for place in range(len(selection.picks)):
        pick, name = selection.picks[place], selection.names[place]
        if is_mask(pick):
            terms += _mask_lookups(pick, view, dim, name)
        else:
            terms.append(lookup(pick, view.extent(dim), view.stride(dim), "wrap", name))
        dim += pick.ndim if is_mask(pick) else 1
    shape = common_shape([term.index for term in terms])
    if shape is None:
        listed = ", ".join(dict.fromkeys([f"{term.name} {term.index.shape}" for term in terms]))
        raise IndexError(f"the indices must broadcast together, but their shapes are: {listed}")
    block = view.restrided(shape, None)
    extents, steps = view.shape, view.strides
    result = view.restrided(extents[:first] + shape + extents[dim:], steps[:first] + block.strides + steps[dim:])
    lookups = []
    for term in terms if block.count() else []:
        index = sent_indices(term.index, view, term.extent, "wrap", term.name)
        if result.count():
            index = broadcast(index, block).spread(result, first)
            lookups.append(lookup(index, term.extent, term.stride, "wrap", term.name))
        else:
            driver_for(view).check(lookup(index, term.extent, 0, "wrap", term.name))
    return result, tuple(lookups)


def _item(part: Any, name: str) -> Any:
    """A part of a key as `None`, ``...``, a slice, an `int`, or a view of indices or of a mask."""
    if type(part) is int or type(part) is slice or part is None or part is Ellipsis:
        return part
    is_array = (
        type(part) is _ndarray or type(part) is bool or (hasattr(part, "shape") and not isinstance(part, _integer))
    )
    if not is_array and hasattr(part, "__index__"):
        return operator.index(part)
    try:
        seen = view_of(part, name) if is_array or isinstance(part, Sequence) or hasattr(part, "__array__") else None
    except ValueError as error:
        raise_if_foreign(error)
        raise ValueError(f"{name} is not an array: {error}") from None
    if seen is not None:
        if seen.has_integers():
            return int(seen.numpy()) if not seen.ndim and backend_for(seen).on_host else seen
        if seen.dtype.kind == "b":
            return seen
        try:
            return checked_indices(part, name)
        except TypeError as error:
            raise_if_foreign(error)
    held = f"has dtype {part.dtype}" if hasattr(part, "dtype") else f"is {reprlib.repr(part)}"
    raise IndexError(f"{name} {held}, but it must be an integer, a slice, ..., None or an array of integers or bools")


def _spare_dims(items: list[Any], names: tuple[str, ...], data: View) -> int:
    """Those that ``...`` stands for."""
    spare, has_ellipsis = data.ndim, False
    for place in range(len(items)):
        item = items[place]
        if item is Ellipsis:
            if has_ellipsis:
                raise IndexError(f"{names[place]} is a second ..., but a key may have one at most")
            has_ellipsis = True
        elif item is not None:
            spare -= item.ndim if type(item) is View and is_mask(item) else 1
            if spare < 0:
                raise IndexError(f"{names[place]} is past the last dim of x, which has shape {data.shape}")
    return spare


def _sliced(view: View, dim: int, part: slice, name: str) -> View:
    try:
        start, stop, step = part.indices(view.extent(dim))
    except (TypeError, ValueError) as error:
        raise_if_foreign(error)
        raise type(error)(f"{name} is {part}, but it must hold integers or None, with a step other than 0") from None
    pace = clamped(step, name, -view.extent(dim) - 1, view.extent(dim) + 1)
    count = max(-((start - stop) // pace), 0)
    return view.sliced(dim, start if count else 0, count, pace if count > 1 else 1)


def _position(value: int, extent: int, name: str) -> int:
    position = clamped(value, name, -extent - 1, extent)
    if not -extent <= position < extent:
        raise lookup(None, extent, 0, "wrap", name).error(value)  # type: ignore[arg-type]
    return position + extent if position < 0 else position


def _fitted_dims(pick: View, view: View, first: int, name: str) -> int:
    """How many dims of `view` an array covers. As in NumPy, a mask's extent of 0 fits any."""
    if not is_mask(pick):
        return 1
    for dim in range(pick.ndim):
        if pick.extent(dim) and pick.extent(dim) != view.extent(first + dim):
            covered = view.shape[first : first + pick.ndim]
            raise IndexError(f"{name} is a mask of shape {pick.shape}, but the dims that it covers have {covered}")
    return pick.ndim


def _mask_lookups(mask: View, view: View, first: int, name: str) -> list[Lookup]:
    if not backend_for(mask).on_host:
        same_place(mask, view, name)
    flags = mask.numpy() if backend_for(mask).on_host else driver_for(mask).primitive("to_numpy")(mask.array)
    covered = view.permuted(tuple(range(first, first + mask.ndim)))
    flat = covered.reshaped((covered.count(),))
    if flat is not None:
        covered, flags = flat, flags.reshape(-1)
    return [
        lookup(view_of(places), covered.extent(dim), covered.stride(dim), "wrap", name)
        for dim, places in enumerate(flags.nonzero())
    ]
