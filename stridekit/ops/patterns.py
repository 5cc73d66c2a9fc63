"""Ops that reverse, repeat, rotate or pad one array: `flip`, `tile`, `repeat_interleave`, `roll` and `pad`."""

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

# An uneven repeat makes this many indices at a time: enough to share among threads, and few enough to stay in cache.
_INDICES_PER_BLOCK = 1 << 16
# An uneven repeat of narrow slices goes to NumPy if a slice is repeated at least this often on average.
_FEWEST_REPEATS_FOR_NUMPY = 5
# Slices of this many bytes or more are not narrow, so an uneven repeat always gathers them.
_WIDE_SLICE_BYTES = 32


@op("x", "out")
def flip(x: ArrayLike, dims: Ints, *, out: Array = None) -> Array:
    """Return a copy of `x` with the order of its elements reversed along each of `dims`.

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
    """Return copies of `x` laid end to end, as many along each dim as `dims` says.

    If `dims` and the shape of `x` differ in length, the shorter one gets 1s in front.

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
    """Repeat each slice of `x` along `dim`, with the copies of a slice next to each other.

    `repeats` is one count for all slices, or one count for each. Without `dim`, the elements are repeated in C order,
    and the result is 1-D.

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
    """Return `x` moved along each of `dims` by its shift. What leaves at one end comes back at the other.

    Without `dims` there is one shift, by which the elements move along their C order.

    Examples
    --------
    >>> sk.roll([1, 2, 3, 4], 1)
    array([4, 1, 2, 3])
    """
    source = view_of(x)
    steps = integers(shifts, "shifts")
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
    """Return a copy of `x` with margins around it. A margin may be wider than `x`.

    `widths` is one number for all sides, a (before, after) pair for each dim, or ``{dim: (before, after)}``. A bare
    pair such as ``(1, 2)`` is refused, since NumPy and PyTorch read it differently. `mode` says what the margins hold,
    as in NumPy:

    =============== =========================
    ``"constant"``  ``v v v | a b c | v v v``
    ``"edge"``      ``a a a | a b c | c c c``
    ``"wrap"``      ``a b c | a b c | a b c``
    ``"reflect"``   ``b c b | a b c | b a b``
    ``"symmetric"`` ``c b a | a b c | c b a``
    =============== =========================

    `value` is the constant `v`. It may be rounded to a float dtype, but must otherwise fit the dtype of `x`.

    A negative width crops `x`, as in PyTorch. The mode ``"wrap"`` then repeats what is left, while the other modes
    fill their margins from all of `x`.

    Examples
    --------
    >>> sk.pad([[1, 2]], {-1: (2, 1)}, "edge")
    array([[1, 1, 1, 2, 2]])
    >>> sk.pad([1, 2, 3], [(-1, 2)])
    array([2, 3, 0, 0])
    """
    source = view_of(x)
    mode = choice(mode, "mode", MODES)
    margins = checked_widths(widths, source.ndim)
    if mode == "constant":
        return padded(
            source, margins, mode, on_backend_of(view_of(fill_scalar(value, source)), source, "value"), out, None
        )
    if not isinstance(value, (int, float)) or value != 0:
        raise ValueError(f"value is {reprlib.repr(value)}, but only mode='constant' takes one")
    return padded(source, margins, mode, None, out, None)


def tiled(source: View, counts: tuple[int, ...], out: Any) -> Any:
    """Return `source` laid end to end `counts[dim]` times along each dim.

    This is one copy: each tiled dim of the target is split into (tile, index), and the source repeats along the tile.
    """
    while source.ndim < len(counts):
        source = source.inserted(0, 1)
    counts = (1,) * (source.ndim - len(counts)) + counts
    target = destination_of_shape([counts[dim] * source.extent(dim) for dim in range(source.ndim)], source, out, None)
    if target.count():
        tiles = target
        for dim in reversed(range(source.ndim)):
            if counts[dim] > 1:
                tiles = tiles.split(dim, counts[dim], source.extent(dim))
                source = source.inserted(dim, counts[dim])
        driver_for(source).move(tiles, source, None)
    return deliver(target, out)


def repeated(source: View, repeats: Any, dim: int, out: Any) -> Any:
    """Return `source` with each slice along `dim` repeated. If `dim` is -1, each element is, in C order."""
    if type(repeats) is not int or repeats < 0:
        counts = checked_counts(repeats, source.count() if dim < 0 else source.extent(dim))
        if counts.size != 1 or counts.item() < 0:
            return repeated_unevenly(source, counts, dim, out)
        repeats = counts.item()
    shape = [source.count()] if dim < 0 else [source.extent(each) for each in range(source.ndim)]
    shape[max(dim, 0)] *= repeats
    target = destination_of_shape(shape, source, out, None)
    if target.count():
        spread = source.inserted(source.ndim if dim < 0 else dim + 1, repeats)
        runs: Any = target.reshaped(spread.shape) if dim < 0 else target.split(dim, source.extent(dim), repeats)
        driver_for(source).move(runs, spread, None)
    return deliver(target, out)


def checked_counts(repeats: Any, extent: int) -> np.ndarray:
    """Return `repeats` as a new array, which no other thread can change.

    Negative counts in an array are not refused here, because `Repeater` does that.
    """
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
    """Return `source` with each slice along `dim` repeated by its own count.

    This is a gather. Its indices are made a block at a time, so that they need little memory.
    """
    repeater = Repeater(counts, _INDICES_PER_BLOCK)
    if dim < 0:
        source = flattened(source)
        dim = 0
    total = repeater.total
    slice_bytes = source.itemsize
    for inner in range(dim + 1, source.ndim):
        slice_bytes *= source.extent(inner)
    like = source.repeated(dim, total)
    is_narrow = slice_bytes < _WIDE_SLICE_BYTES
    has_long_runs = like.count() > 0 and total // _FEWEST_REPEATS_FOR_NUMPY >= source.extent(dim)
    # The `repeat` of NumPy 2.0 corrupts strings of `StringDType`, whose kind is "T".
    if is_narrow and has_long_runs and backend_for(source).on_host and source.dtype.kind != "T":
        return repeated_by_numpy(source, counts, dim, like, out)
    target = destination(like, source.dtype, out, source)
    done = 0
    while done < total and target.count() and backend_for(source).holds_data:
        index = on_backend_of(view_of(repeater.next_block()), source, "repeats")
        part = target.sliced(dim, done, index.count())
        index_lookup = lookup(index.spread(part, dim), source.extent(dim), source.stride(dim), "raise", "repeats")
        driver_for(source).gather(part, source.repeated(dim, index.count()), (index_lookup,))
        done += index.count()
    return deliver(target, out)


def repeated_by_numpy(source: View, counts: np.ndarray, dim: int, like: View, out: Any) -> Any:
    """Return the repeat as NumPy makes it. `like` has the shape of the result.

    NumPy writes long runs of narrow slices in less time than we would need to make their indices.
    """
    like.dense(like.dtype, None)  # This raises if the size of the result overflows.
    result = source.numpy().repeat(counts, dim)
    return deliver(view_of(result), None) if out is None else materialize(view_of(result), out)


def rolled(source: View, shifts: Sequence[int], dims: Sequence[int], out: Any, order: tuple[int, ...] | None) -> Any:
    """Return `source` rolled along `dims`. The shifts of a dim that is named twice add up.

    `order` is the order of a new result's dims in memory, or `None` for C order.
    """
    totals = [0] * source.ndim
    for place in range(len(dims)):
        totals[checked_dim(dims[place], source.ndim, "a dim in dims")] += shifts[place]
    target = destination(source, source.dtype, out, source, order)
    cuts = []
    if target.count():
        for dim in range(source.ndim):
            extent = source.extent(dim)
            if totals[dim] % extent:
                cuts.append((dim, periodic_runs([(0, extent, 1)], totals[dim] % extent, extent)))
        assemble(target, source, cuts, None)
    return deliver(target, out)


def rolled_flat(source: View, shift: int, out: Any) -> Any:
    """Return `source` with its elements rolled along their C order.

    The result holds the elements from position `start` on, and then those before it. If the source cannot be viewed as
    1-D, each of those two parts is made of one box for each dim. The boxes are then joined.
    """
    if source.count() < 2:
        return materialize(source, out)
    target = destination(source, source.dtype, out, source)
    start = -shift % source.count()
    if out is not None and target.reshaped((target.count(),)) is None:
        target = destination(source, source.dtype, None, source)
    rest = source.reshaped((source.count(),)) or source
    before: list[View] = []
    after: list[View] = []
    while rest.ndim > 1:
        inner = rest.count() // rest.extent(0)
        index = start // inner
        start = start % inner
        before.append(rest.sliced(0, 0, index))
        after.insert(0, rest.sliced(0, index + 1, rest.extent(0) - index - 1))
        rest = rest.selected(0, index)
    boxes = [rest.sliced(0, start, rest.extent(0) - start), *after, *before, rest.sliced(0, 0, start)]
    write_join(flattened(target), -1, boxes, None)
    return deliver(target, out)


def padded(
    source: View, margins: list[Any], mode: str, constant: View | None, out: Any, order: tuple[int, ...] | None
) -> Any:
    """Return `source` with margins. `margins` holds a (before, after) pair for each dim.

    `constant` is the 0-d value for the mode "constant", and `None` for the others. `order` is the order of a new
    result's dims in memory, or `None` for C order.
    """
    shape = list(source.shape)
    cuts = []
    for dim in range(source.ndim):
        before, after = margins[dim]
        if before or after:
            check_margins(dim, shape[dim], before, after, mode)
        shape[dim] += before + after
    target = destination_of_shape(shape, source, out, order)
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
    """Return any form of the `widths` of `pad` as a (before, after) pair for each dim."""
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
    """Return whether `value` has a length. A 0-d array has none, though it has the method for it."""
    return type(value) is not int and hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def checked_pair(pair: Any, dim: int) -> Any:
    """Return the (before, after) widths of one dim as two integers."""
    sides = signed_widths(pair, f"widths[{dim}]")
    if len(sides) != 2:
        raise ValueError(f"widths[{dim}] is {reprlib.repr(pair)}, but it must be a (before, after)")
    return sides


def signed_widths(widths: Any, name: str) -> tuple[int, ...]:
    """Return `widths` as a tuple of integers that fit 64 bits. They may be negative."""
    sides = integers(widths, name)
    for side in sides:
        if side.bit_length() > 63:
            raise ValueError(f"{name} is {reprlib.repr(widths)}, but {side} does not fit 64 bits")
    return sides


def fill_scalar(value: Any, like: View, name: str = "value") -> np.ndarray:
    """Return `value` as a 0-d array with the dtype of `like`.

    The value may be rounded to a float dtype. Any other change, such as a cut string or a lost fraction, is an error.
    """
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
            raise TypeError  # The handler below supplies the message.
        if like.dtype.names and type(value) is tuple and has_narrow_fields(like.dtype):
            return literal_array(value, name, like.dtype)
        with np.errstate(all="ignore"):
            cell[()] = value
        if holds_value(value, cell, like):
            return rounded_once(value, cell)
    except TypeError as error:
        raise_if_foreign(error)
        raise TypeError(f"{name} is {reprlib.repr(value)}, but it must be a scalar of dtype {like.dtype}") from None
    except (ValueError, OverflowError) as error:
        raise_if_foreign(error)
    raise ValueError(f"{name} is {reprlib.repr(value)}, but it must be one that {like.dtype} can hold")


def holds_value(value: Any, cell: np.ndarray, like: View) -> bool:
    """Return whether the 0-d `cell` holds `value`. A float may have been rounded, but may not have overflowed."""
    held = cell.item()
    if like.dtype.kind in "SU":
        return bool(held == np.array(value, like.dtype.kind).item())
    if not like.has_numbers() or held == value:
        return True
    return not isinstance(held, int) and all([test(held) == test(value) for test in (cmath.isinf, cmath.isnan)])


def destination_of_shape(shape: list[int], source: View, out: Any, order: tuple[int, ...] | None) -> View:
    """Return where to write a result that has the given `shape` and the dtype of `source`."""
    try:
        like = source.restrided(shape, None)
    except OverflowError:
        raise ValueError(f"the result would have shape {tuple(shape)}, which does not fit 64 bits") from None
    return destination(like, source.dtype, out, source, order)
