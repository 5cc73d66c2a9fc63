"""Ops that join arrays along a dim, and those that cut one apart."""

import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stridekit._errors import raise_if_foreign
from stridekit._inputs import as_array
from stridekit._primitives import Conversion, distinct_dtypes, joined_extent, parts, shared_dtype
from stridekit._tensors import is_lent
from stridekit._view import View, bounds_meet, dtype_of, mapping_of
from stridekit.backends.driver import CAST
from stridekit.backends.table import host_backend, view_of
from stridekit.ops._support.arguments import Array, Ints, checked_dim, checked_size, choice, integer, result_dtype
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.overlap import overlapping_pair, overlaps
from stridekit.ops._support.results import (
    checked_out,
    deliver,
    destination,
    driver_for,
    materialize,
    safe_target,
    same_place,
)
from stridekit.ops._support.sources import asked_dtype, keeps_values, refuse_loss, source_view

_ndarray = np.ndarray


@op("out", each="arrays")
def cat(
    arrays: Iterable[ArrayLike],
    dim: SupportsIndex = 0,
    *,
    dtype: DTypeLike | None = None,
    casting: str | None = None,
    out: Array = None,
) -> Array:
    """Join arrays along an existing dim.

    The arrays must have the same extents in all other dims. An input of shape ``(0,)`` is skipped if the others have
    more dims. `dtype` defaults to NumPy's `result_type` of the inputs. `casting` is one of NumPy's rules, and defaults
    to ``"same_kind"``.

    Examples
    --------
    >>> sk.cat([[1, 2], [3]])
    array([1, 2, 3])
    """
    if type(arrays) is not list and type(arrays) is not tuple:
        return cat(listed(arrays), dim, dtype=dtype, casting=casting, out=out)
    if dtype is None and casting is None and (result := small_join_result(arrays, dim, False, out)) is not None:
        return result
    items = join_inputs(arrays, dtype, literal_rule(casting), out)
    first = item_view(items[0])
    rank = first.ndim
    if rank == 1 and first.extent(0) == 0:  # An input of shape (0,) may be skipped, so it does not set the rank.
        first = item_view(next(filter(lambda item: item.ndim > 1, items), items[0]))
    if first.ndim == 0:
        raise ValueError("arrays[0] is 0-d, but cat needs a dim to join along; use stack")
    along = checked_dim(dim, first.ndim)
    extent = joined_extent(items, along) if rank == first.ndim else -1
    places = None
    if extent < 0:  # The shapes do not fit together, unless the inputs of shape (0,) are left out.
        places = [place for place, item in enumerate(items) if first.ndim == 1 or item.shape != (0,)]
        refuse_shapes(items, places, along)
        items = [items[place] for place in places]
        extent = joined_extent(items, along)
    return join(arrays, items, places, first.repeated(along, extent), along, dtype, casting, out)


@op("out", each="arrays")
def stack(
    arrays: Iterable[ArrayLike],
    dim: SupportsIndex = 0,
    *,
    dtype: DTypeLike | None = None,
    casting: str | None = None,
    out: Array = None,
) -> Array:
    """Join arrays of one shape along a new dim. `dtype` and `casting` are as for `cat`.

    Examples
    --------
    >>> sk.stack([[1, 2], [3, 4]], 1)
    array([[1, 3],
           [2, 4]])
    """
    if type(arrays) is not list and type(arrays) is not tuple:
        return stack(listed(arrays), dim, dtype=dtype, casting=casting, out=out)
    if dtype is None and casting is None and (result := small_join_result(arrays, dim, True, out)) is not None:
        return result
    items = join_inputs(arrays, dtype, literal_rule(casting), out)
    first = item_view(items[0])
    along = checked_dim(dim, first.ndim + 1)
    if joined_extent(items, -1) < 0:
        refuse_shapes(items, range(len(items)), -1)
    return join(arrays, items, None, first.inserted(along, len(items)), along, dtype, casting, out)


@op("x", "out")
def split_copy(
    x: ArrayLike, split_size: SupportsIndex, dim: SupportsIndex = 0, *, out: Sequence[Array] | None = None
) -> tuple[Array, ...]:
    """Cut `x` along `dim` into copies of length `split_size`. The last is shorter if too little is left for it.

    Examples
    --------
    >>> sk.split_copy(np.arange(5), 3)
    (array([0, 1, 2]), array([3, 4]))
    """
    source = view_of(x)
    along = checked_dim(dim, source.ndim)
    extent = source.shape[along]
    length = integer(split_size, "split_size")
    if not min(extent, 1) <= length < 2**63:
        raise ValueError(f"split_size is {length}, but it must be {min(extent, 1)} or more and fit 64 bits")
    full_count, rest = divmod(extent, length or 1)
    pieces = [source.repeated(along, length)] * full_count
    if rest or not full_count:  # An empty dim still gives one piece.
        pieces.append(source.repeated(along, rest))
    return split_into(source, along, pieces, out)


@op("x", "out")
def split_with_sizes_copy(
    x: ArrayLike, split_sizes: Ints, dim: SupportsIndex = 0, *, out: Sequence[Array] | None = None
) -> tuple[Array, ...]:
    """Cut `x` along `dim` into copies of the lengths `split_sizes`.

    A length may be 0, and the lengths must add up to the extent of `dim`.

    Examples
    --------
    >>> sk.split_with_sizes_copy(np.arange(3), [1, 2])
    (array([0]), array([1, 2]))
    """
    source = view_of(x)
    along = checked_dim(dim, source.ndim)
    lengths = checked_size(split_sizes, "split_sizes")
    if sum(lengths) != source.extent(along):
        raise ValueError(
            f"split_sizes {reprlib.repr(lengths)} add up to {sum(lengths)}, "
            f"but dim {along} of x has extent {source.extent(along)}"
        )
    return split_into(source, along, [source.repeated(along, length) for length in lengths], out)


@op("x", "out")
def unbind_copy(x: ArrayLike, dim: SupportsIndex = 0, *, out: Sequence[Array] | None = None) -> tuple[Array, ...]:
    """Return a copy of each slice of `x` along `dim`, without that dim.

    Examples
    --------
    >>> sk.unbind_copy([[1, 2], [3, 4]], 1)
    (array([1, 3]), array([2, 4]))
    """
    source = view_of(x)
    along = checked_dim(dim, source.ndim)
    return split_into(source, along, [source.selected(along, 0)] * source.extent(along), out)


def listed(arrays: Any) -> list[Any]:
    """Return any iterable of arrays as a list, in which `@op` can see which backend they are on."""
    if isinstance(arrays, (str, bytes, dict, set)) or not np.iterable(arrays):
        raise TypeError(f"arrays is of type {type(arrays).__name__}, but it must be a sequence of arrays")
    return list(as_array(arrays, "arrays") if isinstance(arrays, _ndarray) else arrays)


def is_stack(x: Any) -> bool:
    """Return whether `x` is a list or tuple of plain NumPy arrays of numbers, all of one shape and dtype."""
    if (type(x) is not list and type(x) is not tuple) or not x:
        return False
    items = list(x)
    for item in items:
        if type(item) is not _ndarray:
            return False
    shared = shared_dtype(items)
    return shared is not None and item_view(items[0]).has_native_numbers() and joined_extent(items, -1) >= 0


def small_join_result(arrays: Any, dim: Any, stacks: bool, out: Any) -> Any:
    """Return a join along dim 0 by the host backend's shortcut for small calls, or `None` if that declines."""
    if type(dim) is int and dim == 0:
        return host_backend().driver.small_join(list(arrays), stacks, out)
    return None


def literal_rule(casting: Any) -> str | None:
    """Return the rule by which `as_array` is to convert Python's numbers in a join with this `casting`."""
    return "cast" if isinstance(casting, str) and casting.lower() == "unsafe" else None


def join_inputs(arrays: Any, dtype: Any, rule: str | None, out: Any, nan: Any = None) -> list[Any]:
    """Return the inputs of a join as a new list, after checking that they are on one backend.

    Plain NumPy arrays and lent tensors stay as they are, which saves a `View` for each, and the rest become views.
    `rule` and `nan` are as for `as_array`.
    """
    items = list(arrays)
    if not items:
        raise ValueError("arrays is empty, but it must hold at least one array")
    is_plain = True
    for place in range(len(items)):
        if type(items[place]) is not _ndarray and not is_lent(items[place]):
            items[place] = source_view(items[place], f"arrays[{place}]", dtype, out, rule, nan)
            is_plain = False
    if not is_plain:
        for place in range(len(items)):
            same_place(item_view(items[place]), item_view(items[0]), f"arrays[{place}]")
    return items


def item_view(item: Any) -> View:
    """Return the view of an item from `join_inputs`, which may be a view already."""
    return item if type(item) is View else view_of(item)


def refuse_shapes(items: list[Any], places: Sequence[int], dim: int) -> None:
    """Raise for the first item among `places` whose shape does not fit that of the first.

    Shapes may differ along `dim`. If `dim` is -1, they may not differ at all.
    """
    for place in places:
        if joined_extent([items[places[0]], items[place]], dim) < 0:
            raise ValueError(
                f"arrays[{place}] has shape {items[place].shape}, but arrays[{places[0]}] has {items[places[0]].shape}"
                f"; they {'must be the same' if dim < 0 else f'may differ only in dim {dim}'}"
            )


def join(
    arrays: Any, items: list[Any], places: list[int] | None, like: View, dim: int, dtype: Any, casting: Any, out: Any
) -> Any:
    """Choose and check the dtype of `cat` or `stack`, and return the items joined along `dim`.

    `like` has the shape of the result. If some of the caller's `arrays` were skipped, `places` says where each item
    stood among them, so that errors name the right one.
    """
    if casting is not None:
        casting = choice(casting, "casting", ("same_kind", "no", "equiv", "safe", "unsafe"))
    shared = shared_dtype(items)
    # The view of an array of 0-length strings has length 1, so such items are joined by their views.
    if shared is not None and shared is not like.dtype:
        items = [item_view(item) for item in items]
        shared = like.dtype
    if shared is not None and dtype is None and (promotes_to_itself(like) if out is None else dtype_of(out) is shared):
        dtype = shared
    else:
        kinds = [shared] if shared is not None else distinct_dtypes(items)
        if dtype is None and casting is None and (held := asked_dtype(None, out)) is not None:
            # Only `out` asks for a cast, so any cast is allowed that keeps the values.
            if not all([keeps_values(kind, held) for kind in kinds]):
                for place, item in zip(places or range(len(items)), items, strict=True):
                    refuse_loss(arrays[place], item_view(item), f"arrays[{place}]", held)
            casting = "unsafe"
        dtype = joined_dtype(kinds, dtype, out)
        casting = casting or "same_kind"
        for kind in kinds:
            if not np.can_cast(kind, dtype, casting):
                place = (places or range(len(items)))[[item.dtype for item in items].index(kind)]
                raise TypeError(f"arrays[{place}] has dtype {kind}, which casting={casting!r} does not take to {dtype}")
    target = joined_destination(like, dtype, out, items, shared is dtype)
    if target.count():
        is_plain = shared is dtype or (shared is not None and shared == dtype)
        write_join(target, dim, items, None if is_plain else CAST)
    return deliver(target, out)


def joined_destination(like: View, dtype: np.dtype, out: Any, items: list[Any], cannot_fail: bool) -> View:
    """Return where to write a join, as `destination` does, but with all of `items` as the sources.

    `cannot_fail` says that the conversion of the items cannot raise halfway.
    """
    if out is None:
        return destination(like, dtype, None, like)
    target = checked_out(out, like, dtype)
    if not target.has_numbers():
        target = safe_target(target, item_view(items[0]))
    # Comparing addresses is a cheap way to rule out an overlap, but not for a file, which can be mapped twice.
    by_bounds = cannot_fail and target.backend.on_host and mapping_of(out) is None
    for item in items:
        if target.array is out and (not by_bounds or bounds_meet(target, item)):
            target = safe_target(target, item_view(item))
    return target


def write_join(target: View, dim: int, items: list[Any], conversion: Conversion | None) -> None:
    """Write the items to `target`, end to end along `dim`.

    If `dim` is -1, `target` is 1-D and gets the elements of each item in C order.
    """
    if dim >= 0:
        driver_for(target).copy(parts(target, dim, items, True), conversion)
        return
    start = 0
    pairs = []
    for item in items:
        source = item_view(item)
        if source.count():
            pairs.append((target.sliced(0, start, source.count()).reshaped(source.shape), source))
            start += source.count()
    driver_for(target).copy(pairs, conversion)  # type: ignore[arg-type]


def promotes_to_itself(like: View) -> bool:
    """Return whether NumPy's `result_type` is sure to leave the dtype of `like` as it is."""
    return like.has_native_numbers() or like.dtype.isbuiltin == 1


def joined_dtype(kinds: list[np.dtype], dtype: Any, out: Any) -> np.dtype:
    """Return the dtype of a join whose inputs have the dtypes `kinds`."""
    if dtype is not None or out is not None:
        # The inputs can give different answers if `dtype` leaves a string's length or a time's unit open.
        options = {result_dtype(dtype, out, kind) for kind in kinds}
        return options.pop() if len(options) == 1 else np.result_type(*options)
    try:
        return np.result_type(*kinds)
    except TypeError as error:
        raise_if_foreign(error)
        raise TypeError(f"arrays have dtypes {', '.join(map(str, kinds))}, and none holds all; pass dtype") from None


def split_into(source: View, dim: int, pieces: list[View], out: Any) -> tuple[Any, ...]:
    """Cut `source` along `dim`, and return copies that have the shapes of `pieces`."""
    if out is None:
        targets = [destination(piece, source.dtype, None, source) for piece in pieces]
    else:
        if not isinstance(out, (list, tuple)):
            raise TypeError(f"out is of type {type(out).__name__}, but it must be a list or tuple of arrays")
        if len(out) != len(pieces):
            raise ValueError(f"out has {len(out)} arrays, but there are {len(pieces)} results")
        targets = [checked_out(out[place], piece, source.dtype, f"out[{place}]") for place, piece in enumerate(pieces)]
        if pair := overlapping_pair(targets):
            raise ValueError(f"out[{pair[0]}] and out[{pair[1]}] overlap, but each result needs memory of its own")
        for target in targets:
            if overlaps(target, source):
                source = view_of(materialize(source, None))
                break
        if not source.has_numbers():
            targets = [safe_target(target, source) for target in targets]
    if source.count():
        driver_for(source).copy(parts(source, dim, targets, False), None)
    if out is None:
        return tuple([deliver(target, None) for target in targets])
    return tuple([deliver(target, out[place]) for place, target in enumerate(targets)])
