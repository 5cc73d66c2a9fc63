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
    """Join arrays along a dim that they have.

    `dtype` defaults to NumPy's `result_type`. `casting` is NumPy's, by default ``"same_kind"``. Beside inputs of higher
    rank, one of shape ``(0,)`` is skipped.

    Examples
    --------
    >>> sk.cat([[1, 2], [3]])
    array([1, 2, 3])
    """
    if type(arrays) is not list and type(arrays) is not tuple:
        return cat(listed(arrays), dim, dtype=dtype, casting=casting, out=out)
    if dtype is None and casting is None and (result := end_to_end(arrays, dim, False, out)) is not None:
        return result
    items = operands(arrays, dtype, rule_for(casting), out)
    first = viewed(items[0])
    rank = first.ndim
    if rank == 1 and first.extent(0) == 0:
        first = viewed(next(filter(lambda item: item.ndim > 1, items), items[0]))
    if first.ndim == 0:
        raise ValueError("arrays[0] is 0-d, but cat needs a dim to join along; use stack")
    along = checked_dim(dim, first.ndim)
    extent = joined_extent(items, along) if rank == first.ndim else -1
    places = None
    if extent < 0:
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
    if dtype is None and casting is None and (result := end_to_end(arrays, dim, True, out)) is not None:
        return result
    items = operands(arrays, dtype, rule_for(casting), out)
    first = viewed(items[0])
    along = checked_dim(dim, first.ndim + 1)
    if joined_extent(items, -1) < 0:
        refuse_shapes(items, range(len(items)), -1)
    return join(arrays, items, None, first.inserted(along, len(items)), along, dtype, casting, out)


@op("x", "out")
def split_copy(
    x: ArrayLike, split_size: SupportsIndex, dim: SupportsIndex = 0, *, out: Sequence[Array] | None = None
) -> tuple[Array, ...]:
    """Pieces of length `split_size` along `dim`, the last one shorter.

    Examples
    --------
    >>> sk.split_copy(np.arange(5), 3)
    (array([0, 1, 2]), array([3, 4]))
    """
    source = view_of(x)
    along = checked_dim(dim, source.ndim)
    extent, length = source.shape[along], integer(split_size, "split_size")
    if not min(extent, 1) <= length < 2**63:
        raise ValueError(f"split_size is {length}, but it must be {min(extent, 1)} or more and fit 64 bits")
    whole, rest = divmod(extent, length or 1)
    pieces = [source.repeated(along, length)] * whole
    return cut(source, along, [*pieces, source.repeated(along, rest)] if rest or not whole else pieces, out)


@op("x", "out")
def split_with_sizes_copy(
    x: ArrayLike, split_sizes: Ints, dim: SupportsIndex = 0, *, out: Sequence[Array] | None = None
) -> tuple[Array, ...]:
    """Pieces of the given lengths along `dim`. They may be 0, and must add up to its extent.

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
    return cut(source, along, [source.repeated(along, length) for length in lengths], out)


@op("x", "out")
def unbind_copy(x: ArrayLike, dim: SupportsIndex = 0, *, out: Sequence[Array] | None = None) -> tuple[Array, ...]:
    """One array for each index of `dim`.

    Examples
    --------
    >>> sk.unbind_copy([[1, 2], [3, 4]], 1)
    (array([1, 3]), array([2, 4]))
    """
    source = view_of(x)
    along = checked_dim(dim, source.ndim)
    return cut(source, along, [source.selected(along, 0)] * source.extent(along), out)


def listed(arrays: Any) -> list[Any]:
    """Any iterable as a list, in which the dispatch can see the arrays' backend."""
    if isinstance(arrays, (str, bytes, dict, set)) or not np.iterable(arrays):
        raise TypeError(f"arrays is of type {type(arrays).__name__}, but it must be a sequence of arrays")
    return list(as_array(arrays, "arrays") if isinstance(arrays, _ndarray) else arrays)


def is_stack(x: Any) -> bool:
    """Whether it is a list of plain arrays of numbers with one shape and dtype, which NumPy would stack."""
    if (type(x) is not list and type(x) is not tuple) or not x:
        return False
    items = list(x)
    for item in items:
        if type(item) is not _ndarray:
            return False
    shared = shared_dtype(items)
    return shared is not None and viewed(items[0]).has_native_numbers() and joined_extent(items, -1) >= 0


def end_to_end(arrays: Any, dim: Any, stacks: bool, out: Any) -> Any:
    """The result of a small join along dim 0, if the backend has a short way to it."""
    return host_backend().driver.small_join(list(arrays), stacks, out) if type(dim) is int and dim == 0 else None


def rule_for(casting: Any) -> str | None:
    return "cast" if isinstance(casting, str) and casting.lower() == "unsafe" else None


def operands(arrays: Any, dtype: Any, rule: str | None, out: Any, nan: Any = None) -> list[Any]:
    """The inputs of a join, all on one backend. Plain NumPy arrays stay as they are, and the rest become Views."""
    items = list(arrays)
    if not items:
        raise ValueError("arrays is empty, but it must hold at least one array")
    plain = True
    for place in range(len(items)):
        if type(items[place]) is not _ndarray and not is_lent(items[place]):
            items[place] = source_view(items[place], f"arrays[{place}]", dtype, out, rule, nan)
            plain = False
    if not plain:
        for place in range(len(items)):
            same_place(viewed(items[place]), viewed(items[0]), f"arrays[{place}]")
    return items


def viewed(item: Any) -> View:
    return item if type(item) is View else view_of(item)


def refuse_shapes(items: list[Any], places: Sequence[int], dim: int) -> None:
    for place in places:
        if joined_extent([items[places[0]], items[place]], dim) < 0:
            raise ValueError(
                f"arrays[{place}] has shape {items[place].shape}, but arrays[{places[0]}] has {items[places[0]].shape}"
                f"; they {'must be the same' if dim < 0 else f'may differ only in dim {dim}'}"
            )


def join(
    arrays: Any, items: list[Any], places: list[int] | None, like: View, dim: int, dtype: Any, casting: Any, out: Any
) -> Any:
    """`places` says where the items stood in the caller's `arrays`, if some were skipped."""
    if casting is not None:
        casting = choice(casting, "casting", ("same_kind", "no", "equiv", "safe", "unsafe"))
    shared = shared_dtype(items)
    if shared is not None and shared is not like.dtype:  # The views of strings of length 0 have length 1.
        items, shared = [viewed(item) for item in items], like.dtype
    if shared is not None and dtype is None and (is_promoted(like) if out is None else dtype_of(out) is shared):
        dtype = shared
    else:
        kinds = [shared] if shared is not None else distinct_dtypes(items)
        if dtype is None and casting is None and (held := asked_dtype(None, out)) is not None:
            if not all([keeps_values(kind, held) for kind in kinds]):
                for place, item in zip(places or range(len(items)), items, strict=True):
                    refuse_loss(arrays[place], viewed(item), f"arrays[{place}]", held)
            casting = "unsafe"
        dtype = joined_dtype(kinds, dtype, out)
        casting = casting or "same_kind"
        for kind in kinds:
            if not np.can_cast(kind, dtype, casting):
                place = (places or range(len(items)))[[item.dtype for item in items].index(kind)]
                raise TypeError(f"arrays[{place}] has dtype {kind}, which casting={casting!r} does not take to {dtype}")
    target = joined_destination(like, dtype, out, items, shared is dtype)
    if target.count():
        plain = shared is dtype or (shared is not None and shared == dtype)
        write_join(target, dim, items, None if plain else CAST)
    return deliver(target, out)


def joined_destination(like: View, dtype: np.dtype, out: Any, items: list[Any], cannot_fail: bool) -> View:
    """`destination`, while all of `items` are read. `cannot_fail` is about their conversion."""
    if out is None:
        return destination(like, dtype, None, like)
    target = checked_out(out, like, dtype)
    target = target if target.has_numbers() else safe_target(target, viewed(items[0]))
    by_bounds = cannot_fail and target.backend.on_host and mapping_of(out) is None
    for item in items:
        if target.array is out and (not by_bounds or bounds_meet(target, item)):
            target = safe_target(target, viewed(item))
    return target


def write_join(target: View, dim: int, items: list[Any], conversion: Conversion | None) -> None:
    """Along `dim`; or for -1, the elements of each item in C order, end to end along a 1-D `target`."""
    if dim >= 0:
        driver_for(target).copy(parts(target, dim, items, True), conversion)
        return
    start, pairs = 0, []
    for item in items:
        source = viewed(item)
        if source.count():
            pairs.append((target.sliced(0, start, source.count()).reshaped(source.shape), source))
            start += source.count()
    driver_for(target).copy(pairs, conversion)  # type: ignore[arg-type]


def is_promoted(like: View) -> bool:
    """Whether `result_type` is sure to give the dtype back."""
    return like.has_native_numbers() or like.dtype.isbuiltin == 1


def joined_dtype(kinds: list[np.dtype], dtype: Any, out: Any) -> np.dtype:
    if dtype is not None or out is not None:
        options = {result_dtype(dtype, out, kind) for kind in kinds}  # Several if a length or a unit is left open.
        return options.pop() if len(options) == 1 else np.result_type(*options)
    try:
        return np.result_type(*kinds)
    except TypeError as error:
        raise_if_foreign(error)
        raise TypeError(f"arrays have dtypes {', '.join(map(str, kinds))}, and none holds all; pass dtype") from None


def cut(source: View, dim: int, pieces: list[View], out: Any) -> tuple[Any, ...]:
    """Cut `source` into results with the shapes of `pieces`."""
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
