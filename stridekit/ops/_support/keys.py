"""Reading NumPy's keys, as in ``x[key]``.

`selected` applies a key's integers and slices, which give a view. `gather_terms` then turns the key's *picks*,
which are its index arrays and masks, into the lookups of a gather or a scatter.
"""

import operator
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from stridekit._errors import raise_if_foreign
from stridekit._inputs import MOST_DIMS
from stridekit._primitives import Lookup, lookup
from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import clamped
from stridekit.ops._support.broadcasts import broadcast, common_shape
from stridekit.ops._support.results import backend_for, driver_for, same_place
from stridekit.ops.gathers import checked_indices, indices_on_backend

# Errors call the parts of a key by these names, which are made once because formatting them would slow each call.
_NAMES = tuple([f"key[{place}]" for place in range(2 * MOST_DIMS)])

# Compiled code reads these C variables faster than attributes of `np`.
_ndarray = np.ndarray
_integer = np.integer


class Selection:
    """What is left to do for a key once its integers and slices have been applied.

    The last three fields serve a backend that has no views, and so must apply the key itself.
    """

    view: View  # This is the data after the key's integers, slices and new dims.
    dim: int  # The picks index the dims of `view` from this one on, in turn.
    picks: list[View]  # These are the key's index arrays and masks.
    names: list[str]  # Errors call the picks by these names.
    items: list[Any]  # These are all the parts of the key, as `_checked_item` returns them.
    spare: int  # The key's ``...`` stands for this many dims.
    order: tuple[int, ...] | None  # The dims were put in this order to bring those of the picks together, if need be.


def selected(data: View, key: Any) -> Selection:
    """Check a key and apply its integers and slices to `data`.

    The values of index arrays are not checked here, nor is it checked that those arrays broadcast together.
    """
    if isinstance(key, tuple):
        parts = tuple(key)
        names = _NAMES
    else:
        parts = (key,)
        names = ("key",)
    if len(parts) > len(names):
        raise IndexError(f"key has {len(parts)} parts, but it may have {len(names)} at most")
    items = [_checked_item(parts[place], names[place]) for place in range(len(parts))]
    picks: list[View] = []
    selection = Selection.__new__(Selection)
    selection.items = items
    selection.spare = _ellipsis_dims(items, names, data)
    selection.order = None
    selection.picks = picks
    selection.names = []
    view = data
    dim = 0  # The next item applies to this dim of `view`.
    indexed_dims: list[int] = []
    added_dims = 0  # The picks broadcast to a shape with this many dims.

    # NumPy puts the dims of the picks where the first pick stands if all are adjacent in the key, and in front if not.
    # For this rule an integer counts as a pick.
    first_dim = 0
    last_place = -1
    are_adjacent = True
    for place in range(len(items)):
        item = items[place]
        name = names[place]
        if item is None:
            view = view.inserted(dim, 1)
            dim += 1
        elif item is Ellipsis:
            dim += selection.spare
        elif type(item) is slice:
            view = _sliced(view, dim, item, name)
            dim += 1
        else:
            if last_place < 0:
                first_dim = dim
            elif last_place != place - 1:
                are_adjacent = False
            last_place = place
            if type(item) is int:
                view = view.selected(dim, _position(item, view.extent(dim), name))
                continue
            pick = item
            if not pick.ndim and is_mask(pick):  # A single bool is a mask over a new dim of extent 1.
                view = view.inserted(dim, 1)
                pick = pick.inserted(0, 1)
            covered = _covered_dims(pick, view, dim, name)
            picks.append(pick)
            selection.names.append(name)
            added_dims = max(added_dims, 1 if is_mask(pick) else pick.ndim)
            for _ in range(covered):
                indexed_dims.append(dim)
                dim += 1
    rank = view.ndim - len(indexed_dims) + added_dims
    if rank > MOST_DIMS:
        raise IndexError(f"key gives {rank} dims, but an array has {MOST_DIMS} at most")
    if picks and not are_adjacent:
        order = (*indexed_dims, *[other for other in range(view.ndim) if other not in indexed_dims])
        selection.order = order
        view = view.permuted(order)
        first_dim = 0
    selection.view = view
    selection.dim = first_dim
    return selection


def is_mask(pick: View) -> bool:
    """Return whether a pick holds bools. Every other pick holds integers."""
    return not pick.has_integers()


def gather_terms(selection: Selection) -> tuple[View, tuple[Lookup, ...]]:
    """Return a view in the shape of ``x[key]``, and the lookups that lead from each place in it to its element.

    The view has strides of 0 along the dims that the picks give. If it is empty, no gather will check the indices, so
    they are checked here and no lookups are returned.
    """
    view = selection.view
    first = selection.dim
    terms: list[Lookup] = []
    dim = first
    for place in range(len(selection.picks)):
        pick = selection.picks[place]
        name = selection.names[place]
        if is_mask(pick):
            terms += _mask_lookups(pick, view, dim, name)
        else:
            terms.append(lookup(pick, view.extent(dim), view.stride(dim), "wrap", name))
        dim += pick.ndim if is_mask(pick) else 1
    shape = common_shape([term.index for term in terms])
    if shape is None:
        listed = ", ".join(dict.fromkeys([f"{term.name} {term.index.shape}" for term in terms]))
        raise IndexError(f"the indices must broadcast together, but their shapes are: {listed}")
    index_space = view.restrided(shape, None)
    extents = view.shape
    steps = view.strides
    result = view.restrided(extents[:first] + shape + extents[dim:], steps[:first] + index_space.strides + steps[dim:])
    if not index_space.count():
        return result, ()
    lookups = []
    for term in terms:
        index = indices_on_backend(term.index, view, term.extent, "wrap", term.name)
        if result.count():
            index = broadcast(index, index_space).spread(result, first)
            lookups.append(lookup(index, term.extent, term.stride, "wrap", term.name))
        else:
            driver_for(view).check(lookup(index, term.extent, 0, "wrap", term.name))
    return result, tuple(lookups)


def _checked_item(part: Any, name: str) -> Any:
    """Return a part of a key as `None`, ``...``, a slice, an `int`, or a view of indices or of a mask."""
    if type(part) is int or type(part) is slice or part is None or part is Ellipsis:
        return part
    is_array = (
        type(part) is _ndarray or type(part) is bool or (hasattr(part, "shape") and not isinstance(part, _integer))
    )
    if not is_array and hasattr(part, "__index__"):
        return operator.index(part)
    try:
        view = view_of(part, name) if is_array or isinstance(part, Sequence) or hasattr(part, "__array__") else None
    except ValueError as error:
        raise_if_foreign(error)
        raise ValueError(f"{name} is not an array: {error}") from None
    if view is not None:
        if view.has_integers():
            return int(view.numpy()) if not view.ndim and backend_for(view).on_host else view
        if view.dtype.kind == "b":
            return view
        try:
            return checked_indices(part, name)
        except TypeError as error:
            raise_if_foreign(error)
    description = f"has dtype {part.dtype}" if hasattr(part, "dtype") else f"is {reprlib.repr(part)}"
    raise IndexError(
        f"{name} {description}, but it must be an integer, a slice, ..., None or an array of integers or bools"
    )


def _ellipsis_dims(items: list[Any], names: tuple[str, ...], data: View) -> int:
    """Return how many dims of `data` no item indexes, which are those that ``...`` stands for."""
    spare = data.ndim
    has_ellipsis = False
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
    """Return `view` with a Python slice applied to `dim`."""
    try:
        start, stop, step = part.indices(view.extent(dim))
    except (TypeError, ValueError) as error:
        raise_if_foreign(error)
        raise type(error)(f"{name} is {part}, but it must hold integers or None, with a step other than 0") from None
    clamped_step = clamped(step, name, -view.extent(dim) - 1, view.extent(dim) + 1)
    count = max(-((start - stop) // clamped_step), 0)
    return view.sliced(dim, start if count else 0, count, clamped_step if count > 1 else 1)


def _position(value: int, extent: int, name: str) -> int:
    """Return an integer of a key as an index from 0, and refuse one that is out of range."""
    position = clamped(value, name, -extent - 1, extent)
    if not -extent <= position < extent:
        raise lookup(None, extent, 0, "wrap", name).error(value)  # type: ignore[arg-type]
    return position + extent if position < 0 else position


def _covered_dims(pick: View, view: View, first: int, name: str) -> int:
    """Return how many dims of `view` a pick covers from `first` on, and refuse a mask of the wrong shape.

    As in NumPy, a mask's extent of 0 fits any dim.
    """
    if not is_mask(pick):
        return 1
    for dim in range(pick.ndim):
        if pick.extent(dim) and pick.extent(dim) != view.extent(first + dim):
            covered = view.shape[first : first + pick.ndim]
            raise IndexError(f"{name} is a mask of shape {pick.shape}, but the dims that it covers have {covered}")
    return pick.ndim


def _mask_lookups(mask: View, view: View, first: int, name: str) -> list[Lookup]:
    """Return lookups for the places where a mask is true. One is enough if the dims that it covers can be merged."""
    if not backend_for(mask).on_host:
        same_place(mask, view, name)
    flags = mask.numpy() if backend_for(mask).on_host else driver_for(mask).primitive("to_numpy")(mask.array)
    covered = view.permuted(tuple(range(first, first + mask.ndim)))
    flat = covered.reshaped((covered.count(),))
    if flat is not None:
        covered = flat
        flags = flags.reshape(-1)
    return [
        lookup(view_of(places), covered.extent(dim), covered.stride(dim), "wrap", name)
        for dim, places in enumerate(flags.nonzero())
    ]
