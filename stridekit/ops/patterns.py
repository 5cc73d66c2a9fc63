"""Ops that lay out the parts of one array anew, some of them many times."""

import cmath
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from stridekit._errors import raise_if_foreign
from stridekit._inputs import as_array
from stridekit._primitives import lookup
from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import Array, Ints, checked_dim, checked_size, choice, distinct_dims, integers
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.indices import Repeater
from stridekit.ops._support.literals import has_narrow_fields, literal_array, rounded_once
from stridekit.ops._support.results import backend_for, deliver, destination, driver_for, materialize, on_backend_of
from stridekit.ops._support.runs import assemble, flattened, padded_runs, periodic_runs
from stridekit.ops.joins import write_join

MODES = ("constant", "edge", "wrap", "reflect", "symmetric")
_INDEX_BLOCK = 1 << 16  # Indices made at a time: enough to share among threads, and few enough to stay in cache.
_LONG_RUN = 5
_NARROW_BYTES = 32


@op("x", "out")
def flip(x: ArrayLike, dims: Ints, *, out: Array = None) -> Array:
    """`x` with the order along each of `dims` reversed.

    Examples
    --------
    >>> sk.flip([[1, 2], [3, 4]], (1,))
    array([[2, 1],
           [4, 3]])
    """
    source = view_of(x)
    for dim in distinct_dims(dims, source.ndim or 1, "dims"):
        if source.ndim and source.count():
            source = source.sliced(dim, source.extent(dim) - 1, source.extent(dim), -1)
    return materialize(source, out)


@op("x", "out")
def tile(x: ArrayLike, dims: Ints, *, out: Array = None) -> Array:
    """`x` laid end to end, as many times along each dim as `dims` says. The shorter of the two gets 1s in front.

    Examples
    --------
    >>> sk.tile([1, 2], (2, 2))
    array([[1, 2, 1, 2],
           [1, 2, 1, 2]])
    """
    return tiled(view_of(x), checked_size(dims, "dims"), out)


@op("x", "out")
def repeat_interleave(
    x: ArrayLike, repeats: SupportsIndex | ArrayLike, dim: SupportsIndex | None = None, *, out: Array = None
) -> Array:
    """Each slice along `dim`, `repeats` times in a row. That is one count, or one for each slice.

    Without `dim`, the elements are repeated in C order, and the result is 1-D.

    Examples
    --------
    >>> sk.repeat_interleave([[1, 2], [3, 4]], [1, 2], 1)
    array([[1, 2, 2],
           [3, 4, 4]])
    """
    source = view_of(x)
    return repeated(source, repeats, -1 if dim is None else checked_dim(dim, source.ndim), out)


@op("x", "out")
def roll(x: ArrayLike, shifts: Ints, dims: Ints | None = None, *, out: Array = None) -> Array:
    """`x` moved along each of `dims` by its shift. What leaves at one end comes back at the other.

    Without `dims`, the elements move along their C order by one shift.

    Examples
    --------
    >>> sk.roll([1, 2, 3, 4], 1)
    array([4, 1, 2, 3])
    """
    source, steps = view_of(x), integers(shifts, "shifts")
    along = () if dims is None else integers(dims, "dims")
    if len(steps) != (len(along) or 1):
        fits = f"one shift for each of dims {along}" if along else "one shift, since there are no dims"
        raise ValueError(f"shifts is {reprlib.repr(shifts)}, but it must hold {fits}")
    return rolled(source, steps, along, out, None) if along else rolled_flat(source, steps[0], out)


@op("x", "out")
def pad(
    x: ArrayLike,
    widths: SupportsIndex | Sequence[Ints] | Mapping[Any, Ints] | np.ndarray,
    mode: str = "constant",
    value: Any = 0,
    *,
    out: Array = None,
) -> Array:
    """`x` with margins, of any width.

    `widths` is one number for all sides, a (before, after) for each dim, or ``{dim: (before, after)}``. A flat pair is
    refused, since NumPy and PyTorch read it differently. The modes are NumPy's:

    =============== =========================
    ``"constant"``  ``v v v | a b c | v v v``
    ``"edge"``      ``a a a | a b c | c c c``
    ``"wrap"``      ``a b c | a b c | a b c``
    ``"reflect"``   ``b c b | a b c | b a b``
    ``"symmetric"`` ``c b a | a b c | c b a``
    =============== =========================

    `value` is the constant `v`. It may be rounded to a float dtype, but must otherwise fit the dtype of `x`.

    A negative width crops, as in PyTorch: ``"wrap"`` repeats what is left, and the other modes look at all of `x`.

    Examples
    --------
    >>> sk.pad([[1, 2]], {-1: (2, 1)}, "edge")
    array([[1, 1, 1, 2, 2]])
    >>> sk.pad([1, 2, 3], [(-1, 2)])
    array([2, 3, 0, 0])
    """
    source, mode = view_of(x), choice(mode, "mode", MODES)
    margins = checked_widths(widths, source.ndim)
    if mode == "constant":
        return padded(source, margins, mode, on_backend_of(view_of(filler(value, source)), source, "value"), out, None)
    if not isinstance(value, (int, float)) or value != 0:
        raise ValueError(f"value is {reprlib.repr(value)}, but only mode='constant' takes one")
    return padded(source, margins, mode, None, out, None)


def tiled(source: View, counts: tuple[int, ...], out: Any) -> Any:
    while source.ndim < len(counts):
        source = source.inserted(0, 1)
    counts = (1,) * (source.ndim - len(counts)) + counts
    target = result_of([counts[dim] * source.extent(dim) for dim in range(source.ndim)], source, out, None)
    if target.count():
        tiles = target
        for dim in reversed(range(source.ndim)):
            if counts[dim] > 1:
                tiles, source = tiles.split(dim, counts[dim], source.extent(dim)), source.inserted(dim, counts[dim])
        driver_for(source).move(tiles, source, None)
    return deliver(target, out)


def repeated(source: View, repeats: Any, dim: int, out: Any) -> Any:
    """`dim` is -1 for all the elements in C order."""
    if type(repeats) is not int or repeats < 0:
        counts = checked_counts(repeats, source.count() if dim < 0 else source.extent(dim))
        if counts.size != 1 or counts.item() < 0:
            return repeated_unevenly(source, counts, dim, out)
        repeats = counts.item()
    shape = [source.count()] if dim < 0 else [source.extent(each) for each in range(source.ndim)]
    shape[max(dim, 0)] *= repeats
    target = result_of(shape, source, out, None)
    if target.count():
        spread = source.inserted(source.ndim if dim < 0 else dim + 1, repeats)
        runs: Any = target.reshaped(spread.shape) if dim < 0 else target.split(dim, source.extent(dim), repeats)
        driver_for(source).move(runs, spread, None)
    return deliver(target, out)


def checked_counts(repeats: Any, extent: int) -> np.ndarray:
    """As an array of our own, which no other thread can change. `Repeater` refuses negative ones."""
    if isinstance(repeats, (int, list, tuple, range)):
        counts = np.array(checked_size(repeats, "repeats"), np.intp)
    else:
        given = view_of(repeats, "repeats")
        if not given.has_integers():
            raise TypeError(f"repeats has dtype {given.dtype}, but it must hold integers")
        values = given.array if backend_for(given).on_host else driver_for(given).primitive("to_numpy")(given.array)
        counts = values.astype(np.intp)
    if counts.ndim > 1 or counts.size not in (1, extent):
        raise ValueError(
            f"repeats has shape {counts.shape}, but it must be one count, or one for each of {extent} items"
        )
    return counts


def repeated_unevenly(source: View, counts: np.ndarray, dim: int, out: Any) -> Any:
    """A gather, with its indices made a block at a time."""
    repeater = Repeater(counts, _INDEX_BLOCK)
    if dim < 0:
        source, dim = flattened(source), 0
    total, item_bytes = repeater.total, source.itemsize
    for inner in range(dim + 1, source.ndim):
        item_bytes *= source.extent(inner)
    like = source.repeated(dim, total)
    has_long_runs = like.count() > 0 and item_bytes < _NARROW_BYTES and total // _LONG_RUN >= source.extent(dim)
    if has_long_runs and backend_for(source).on_host and source.dtype.kind != "T":  # NumPy 2.0 would corrupt those.
        return repeated_by_numpy(source, counts, dim, like, out)
    target = destination(like, source.dtype, out, source)
    done = 0
    while done < total and target.count() and backend_for(source).holds_data:
        index = on_backend_of(view_of(repeater.next_block()), source, "repeats")
        part = target.sliced(dim, done, index.count())
        term = lookup(index.spread(part, dim), source.extent(dim), source.stride(dim), "raise", "repeats")
        driver_for(source).gather(part, source.repeated(dim, index.count()), (term,))
        done += index.count()
    return deliver(target, out)


def repeated_by_numpy(source: View, counts: np.ndarray, dim: int, like: View, out: Any) -> Any:
    """NumPy writes long runs of narrow items in less time than their indices would take us."""
    like.dense(like.dtype, None)  # For its check of the size.
    result = source.numpy().repeat(counts, dim)
    return deliver(view_of(result), None) if out is None else materialize(view_of(result), out)


def rolled(source: View, shifts: Sequence[int], dims: Sequence[int], out: Any, order: tuple[int, ...] | None) -> Any:
    totals = [0] * source.ndim
    for place in range(len(dims)):
        totals[checked_dim(dims[place], source.ndim, "a dim in dims")] += shifts[place]
    target, cuts = destination(source, source.dtype, out, source, order), []
    if target.count():
        for dim in range(source.ndim):
            extent = source.extent(dim)
            if totals[dim] % extent:
                cuts.append((dim, periodic_runs([(0, extent, 1)], totals[dim] % extent, extent)))
        assemble(target, source, cuts, None)
    return deliver(target, out)


def rolled_flat(source: View, shift: int, out: Any) -> Any:
    """The elements from some place in C order on, and then those before it. Each half is a box for each dim."""
    if source.count() < 2:
        return materialize(source, out)
    target, start = destination(source, source.dtype, out, source), -shift % source.count()
    if out is not None and target.reshaped((target.count(),)) is None:
        target = destination(source, source.dtype, None, source)
    rest = source.reshaped((source.count(),)) or source
    before: list[View] = []
    after: list[View] = []
    while rest.ndim > 1:
        inner = rest.count() // rest.extent(0)
        index, start = start // inner, start % inner
        before.append(rest.sliced(0, 0, index))
        after.insert(0, rest.sliced(0, index + 1, rest.extent(0) - index - 1))
        rest = rest.selected(0, index)
    boxes = [rest.sliced(0, start, rest.extent(0) - start), *after, *before, rest.sliced(0, 0, start)]
    write_join(flattened(target), -1, boxes, None)
    return deliver(target, out)


def padded(
    source: View, margins: list[Any], mode: str, constant: View | None, out: Any, order: tuple[int, ...] | None
) -> Any:
    shape, cuts = list(source.shape), []
    for dim in range(source.ndim):
        before, after = margins[dim]
        if before or after:
            check_margins(dim, shape[dim], before, after, mode)
        shape[dim] += before + after
    target = result_of(shape, source, out, order)
    if target.count():
        for dim in range(source.ndim):
            if margins[dim][0] or margins[dim][1]:
                cuts.append((dim, padded_runs(source.extent(dim), margins[dim][0], margins[dim][1], mode)))
        assemble(target, source, cuts, constant)
    return deliver(target, out)


def check_margins(dim: int, extent: int, before: int, after: int, mode: str) -> None:
    """Refuse margins that crop more than there is, or that have nothing to copy."""
    kept = extent + min(before, 0) + min(after, 0)
    crops_first = mode in ("constant", "wrap")
    if before + extent + after < 0 or (crops_first and kept < 0):
        raise ValueError(f"widths[{dim}] is {(before, after)}, which crops more than the {extent} that x has there")
    if mode != "constant" and not extent:
        raise ValueError(f"dim {dim} of x is empty, so only mode='constant' can pad it")
    if mode == "wrap" and not kept and max(before, after) > 0:
        raise ValueError(f"widths[{dim}] is {(before, after)}, which crops all that mode='wrap' could repeat")


def checked_widths(widths: Any, ndim: int) -> list[Any]:
    """A (before, after) for each dim."""
    if hasattr(widths, "keys"):
        margins = [(0, 0)] * ndim
        for dim, pair in zip(distinct_dims(list(widths), ndim, "the keys of widths"), widths.values(), strict=True):
            margins[dim] = checked_pair(pair if is_sequence(pair) else (pair, pair), dim)
        return margins
    if not is_sequence(widths):
        return [signed_widths(widths, "widths") * 2] * ndim
    if len(widths) != ndim or not all([is_sequence(pair) for pair in widths]):
        raise ValueError(
            f"widths is {reprlib.repr(widths)}, but it must be one number, a (before, after) for each of the {ndim} "
            "dims of x, or {dim: (before, after)}"
        )
    return [checked_pair(widths[dim], dim) for dim in range(ndim)]


def is_sequence(value: Any) -> bool:
    return type(value) is not int and hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def checked_pair(pair: Any, dim: int) -> Any:
    sides = signed_widths(pair, f"widths[{dim}]")
    if len(sides) != 2:
        raise ValueError(f"widths[{dim}] is {reprlib.repr(pair)}, but it must be a (before, after)")
    return sides


def signed_widths(widths: Any, name: str) -> tuple[int, ...]:
    sides = integers(widths, name)
    for side in sides:
        if side.bit_length() > 63:
            raise ValueError(f"{name} is {reprlib.repr(widths)}, but {side} does not fit 64 bits")
    return sides


def filler(value: Any, like: View, name: str = "value") -> np.ndarray:
    """`value` as a 0-d array with the dtype of `like`."""
    cell = np.zeros((), like.dtype)
    if type(value) is int and value == 0 and (like.has_numbers() or (like.dtype.kind == "V" and not like.dtype.names)):
        return cell
    if isinstance(value, np.ndarray) and like.dtype.kind != "O":
        value = as_array(value, name)[()]
    if isinstance(value, (list, tuple)) and like.has_numbers():
        as_array(value, name)  # This refuses a tensor that the message below could not print safely.
    if isinstance(value, np.generic) and like.has_numbers():
        value = value.item()
    try:
        if like.dtype.kind not in "OV" and not isinstance(value, (str, bytes)) and is_sequence(value):
            raise TypeError
        if like.dtype.names and type(value) is tuple and has_narrow_fields(like.dtype):
            return literal_array(value, name, like.dtype)
        with np.errstate(all="ignore"):
            cell[()] = value
        if is_kept(value, cell, like):
            return rounded_once(value, cell)
    except TypeError as error:
        raise_if_foreign(error)
        raise TypeError(f"{name} is {reprlib.repr(value)}, but it must be a scalar of dtype {like.dtype}") from None
    except (ValueError, OverflowError) as error:
        raise_if_foreign(error)
    raise ValueError(f"{name} is {reprlib.repr(value)}, but it must be one that {like.dtype} can hold")


def is_kept(value: Any, cell: np.ndarray, like: View) -> bool:
    """Whether `cell` holds `value`, if rounded to a float."""
    held = cell.item()
    if like.dtype.kind in "SU":
        return bool(held == np.array(value, like.dtype.kind).item())
    if not like.has_numbers() or held == value:
        return True
    return not isinstance(held, int) and all([test(held) == test(value) for test in (cmath.isinf, cmath.isnan)])


def result_of(shape: list[int], source: View, out: Any, order: tuple[int, ...] | None) -> View:
    try:
        like = source.restrided(shape, None)
    except OverflowError:
        raise ValueError(f"the result would have shape {tuple(shape)}, which does not fit 64 bits") from None
    return destination(like, source.dtype, out, source, order)
