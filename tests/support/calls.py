"""A random call of each op, with the result that it must give and the ways in which it can be spoilt."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import oracles
from choices import replaced
from draws import FEW_BITS, FLOATS, INTEGERS, MINIFLOATS, NIBBLES, NUMBER_TYPES, REALS, TUNED
from numpy.exceptions import AxisError

import stridekit as sk

CALLS = {}


class Call(NamedTuple):
    arguments: dict[str, Any]
    expected: Any  # An array, or a list of them.
    faults: Callable[[], list] = list  # Gives (argument, bad value, error) triples.
    converts: bool = False
    strides: tuple[int, ...] | None = None  # Where the result is not C-contiguous.
    in_place: bool = False  # Whether `x` is the result, and there is no `out`.
    found: tuple = ()  # The scale and the zero point that come with the result.


def drawn(function):
    CALLS[function.__name__] = function
    return function


@functools.cache
def unnamed_parameters(op):
    parameters = inspect.signature(getattr(sk, op)).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind == parameter.POSITIONAL_ONLY]


def invoke(op, arguments, library=sk):
    """With each argument by name, where it may be."""
    keywords = dict(arguments)
    return getattr(library, op)(*[keywords.pop(name) for name in unnamed_parameters(op)], **keywords)


def bad_dims(name, ndim):
    return [(name, dim, AxisError) for dim in (ndim, -ndim - 1, 2**63, -(2**64))] + [(name, 0.0, TypeError)]


def bad_indices(d, name, index, low, high):
    """`index` with one value outside low to high."""
    least, most = oracles.limits(index.dtype)
    outside = [n for n in (low - 1, high + 1, least, most, 2**32, -(2**32)) if least <= n <= most]
    outside = [n for n in outside if not low <= n <= high]
    faults = [(name, index.astype(d.pick(["f4", "?"])), TypeError)]
    if outside and index.size:
        spoilt = index.copy()
        spoilt.flat[d.pick([0, -1, d.between(0, index.size - 1)])] = d.pick(outside)
        faults += [(name, d.holding(spoilt), IndexError)] * 12
    return faults


def any_array(d, least_rank=0, dense=False):
    dtype = d.any_dtype()
    return d.array(d.shape(d.rank(least_rank)), dtype, dense=dense)


def strides_in(order, like):
    return np.empty([like.shape[dim] for dim in order], like.dtype).transpose(np.argsort(order)).strides


@drawn
def copy(d):
    x = any_array(d)
    return Call({"x": x}, x)


@drawn
def as_strided_copy(d):
    dtype = d.any_dtype()
    size = d.shape(d.rank())
    stride = d.strides(size, 1, False) if d.chance(0.5) else [d.between(-4, 4) for _ in size]
    reach = [max(extent - 1, 0) * step for extent, step in zip(size, stride, strict=True)]
    below, above = -sum(n for n in reach if n < 0), sum(n for n in reach if n > 0)
    offset = below + d.pick([0, 0, 1, 9])
    x = d.array((offset + above + d.pick([1, 1, 2, 9]),), dtype, dense=True)
    outside = [-1, 2**63, *([] if 0 in size else [below - 1, x.size - above, 2**62])]
    return Call(
        {"x": x, "size": size, "stride": stride, "storage_offset": offset},
        oracles.as_strided(x, size, stride, offset),
        lambda: [("stride", [*stride, 1], ValueError), *(("storage_offset", n, ValueError) for n in outside)],
    )


@drawn
def permute_copy(d):
    x = any_array(d)
    dims = tuple(dim - x.ndim * d.chance(0.2) for dim in d.shuffled(range(x.ndim)))
    faults = [("dims", (*dims, 0), ValueError)]
    if x.ndim > 1:
        faults += [("dims", (dims[1], *dims[1:]), ValueError), ("dims", (x.ndim, *dims[1:]), AxisError)]
    return Call({"x": x, "dims": dims}, x.transpose(dims), lambda: faults)


@drawn
def transpose_copy(d):
    x = any_array(d)
    dim0, dim1 = d.dim(x.ndim or 1), d.dim(x.ndim or 1)
    expected = x.swapaxes(dim0, dim1) if x.ndim else x
    return Call({"x": x, "dim0": dim0, "dim1": dim1}, expected, lambda: bad_dims(d.pick(["dim0", "dim1"]), x.ndim or 1))


@drawn
def expand_copy(d):
    dtype = d.any_dtype()
    shape = d.shape(d.rank())
    added = d.between(0, len(shape)) // 2
    x = d.array(tuple(1 if d.chance(0.4) else extent for extent in shape[added:]), dtype)
    size = shape[:added] + tuple(
        -1 if a == b and d.chance(0.3) else b for a, b in zip(x.shape, shape[added:], strict=True)
    )
    return Call(
        {"x": x, "size": size},
        np.broadcast_to(x, shape),
        lambda: [("size", (*more, *size), ValueError) for more in ([-1], [-2], [2**63], [2**40, 2**40])],
    )


@drawn
def view_copy(d):
    dtype = d.any_dtype()
    factors = d.shape(d.rank() + 1)

    def regrouped(extents):
        shape = [1] * d.chance(0.1)
        for extent in extents:
            shape.append(extent * (shape.pop() if shape and d.chance(0.4) else 1))
        return tuple(shape)

    x, shape = d.array(regrouped(factors), dtype), regrouped(d.shuffled(factors) if d.chance(0.4) else factors)
    size = replaced(shape, d.dim(len(shape)), -1) if x.size and d.chance(0.4) else shape
    return Call(
        {"x": x, "size": size},
        x.reshape(shape),
        lambda: [("size", bad, ValueError) for bad in ((x.size + 1,), (-1, -1), (-2, *shape), (0, -1), (2**64,))],
    )


@drawn
def squeeze_copy(d):
    dtype = d.any_dtype()
    x = d.array(tuple(1 if d.chance(0.4) else extent for extent in d.shape(d.rank())), dtype)
    dim = d.pick([None, d.dim(x.ndim or 1), d.shuffled(d.some(range(x.ndim)))])
    named = range(x.ndim) if dim is None else dim if isinstance(dim, list) else [dim % (x.ndim or 1)]
    expected = x.reshape([extent for each, extent in enumerate(x.shape) if extent != 1 or each not in named])
    return Call({"x": x, "dim": dim}, expected, lambda: [*bad_dims("dim", x.ndim or 1), ("dim", (0, 0), ValueError)])


@drawn
def unsqueeze_copy(d):
    x = any_array(d)
    dim = d.dim(x.ndim + 1)
    return Call({"x": x, "dim": dim}, np.expand_dims(x, dim), lambda: bad_dims("dim", x.ndim + 1))


@drawn
def select_copy(d):
    dtype, shape = d.any_dtype(), d.shape(d.rank(1))
    dim = d.dim(len(shape))
    extent = shape[dim] or 1
    x, index = d.array(replaced(shape, dim, extent), dtype), d.dim(extent)
    return Call(
        {"x": x, "dim": dim, "index": index},
        np.moveaxis(x, dim, 0)[index, ...],
        lambda: bad_dims("dim", x.ndim) + [("index", n, IndexError) for n in (extent, -extent - 1, 2**64)],
    )


@drawn
def slice_copy(d):
    x = any_array(d, 1)
    dim = d.dim(x.ndim)
    n = x.shape[dim]
    start, end = (d.pick([None, None, d.between(-n - 2, n + 2), d.pick([1, -1, 2**70, -(2**63)])]) for _ in range(2))
    step = d.pick([1, 1, 1, -1, -1, 2, 2, -2, 3, 4, -7, 2**63 - 1, -(2**70)])
    return Call(
        {"x": x, "dim": dim, "start": start, "end": end, "step": step},
        x[(slice(None),) * (dim % x.ndim) + (slice(start, end, step),)],
        lambda: [*bad_dims("dim", x.ndim), ("step", 0, ValueError), ("start", 1.0, TypeError)],
    )


def any_diagonal(d, rows, columns):
    return d.pick([0, 0, 1, -1, *(d.between(-rows - 1, columns + 1) for _ in range(5)), d.pick([2**63 - 1, -(2**70)])])


@drawn
def diagonal_copy(d):
    x = any_array(d, 2)
    dim1, dim2 = (dim - x.ndim * d.chance(0.3) for dim in d.shuffled(range(x.ndim))[:2])
    offset = any_diagonal(d, x.shape[dim1], x.shape[dim2])
    return Call(
        {"x": x, "offset": offset, "dim1": dim1, "dim2": dim2},
        x.diagonal(max(min(offset, 2**30), -(2**30)), dim1, dim2),
        lambda: [*bad_dims("dim1", x.ndim), ("dim2", dim1, ValueError), ("offset", 0.5, TypeError)],
    )


def triangle(d, upper):
    x = any_array(d, 2)
    diagonal = any_diagonal(d, *x.shape[-2:])
    return Call(
        {"x": x, "diagonal": diagonal},
        oracles.triangle(x, diagonal, upper),
        lambda: [("diagonal", 1.0, TypeError), ("x", np.zeros(3, x.dtype), ValueError)],
    )


CALLS.update(tril=functools.partial(triangle, upper=False), triu=functools.partial(triangle, upper=True))


@drawn
def flip(d):
    x = any_array(d)
    dims = [dim - x.ndim * d.chance(0.3) for dim in d.shuffled(d.some(range(x.ndim)))]
    expected = oracles.rearranged(x, {dim: np.arange(x.shape[dim])[::-1] for dim in dims})
    faults = [*bad_dims("dims", x.ndim or 1), ("dims", (0, 0), ValueError)]
    return Call({"x": x, "dims": dims}, expected, lambda: faults)


@drawn
def tile(d):
    dtype, whole = d.any_dtype(), d.shape(d.rank())
    shape = [d.pick([n, n, 1, d.between(1, max(n // 2, 1))]) for n in whole]
    counts = [n // (extent or 1) for n, extent in zip(whole, shape, strict=True)]
    x = d.array(tuple(shape[d.pick([0, 0, 1]) :]), dtype)
    counts = counts[d.pick([0, 0, 1]) :]
    full = x[(None,) * (len(counts) - x.ndim) + (...,)]
    places = {dim: np.arange(full.shape[dim] * counts[dim]) % (full.shape[dim] or 1) for dim in range(-len(counts), 0)}
    faults = [("dims", (-1,), ValueError), ("dims", (2**63,), ValueError), ("dims", (1.0,), TypeError)]
    return Call({"x": x, "dims": counts}, oracles.rearranged(full, places), lambda: faults)


@drawn
def repeat_interleave(d):
    dtype, most = d.any_dtype(), d.pick([1, 2, 2, 3, 4, 9, 40])
    x = d.array(d.shape(d.rank(), d.budget // most), dtype)
    dim = d.dim(x.ndim) if x.ndim and d.chance(0.7) else None
    items = x.reshape(-1) if dim is None else x
    extent = items.shape[dim or 0]
    repeats = d.pick([most, [most], d.indices((extent,), 0, most), d.integers((extent,), 0, most).tolist()])
    ends = np.cumsum(np.broadcast_to(repeats, extent), dtype=int)
    expected = oracles.rearranged(items, {dim or 0: np.searchsorted(ends, np.arange(ends[-1:].sum()), "right")})
    bad = (-1, [1] * (extent + 2), np.full(max(extent, 1), -1), np.ones((1, 1), int), np.uint64(2**63))
    faults = [*bad_dims("dim", x.ndim), ("repeats", 1.0, TypeError), *(("repeats", n, ValueError) for n in bad)]
    return Call({"x": x, "repeats": repeats, "dim": dim}, expected, lambda: faults)


@drawn
def roll(d):
    x = any_array(d)
    dims = [d.dim(x.ndim) for _ in range(d.between(1, 2 * x.ndim))] if x.ndim and d.chance(0.7) else None
    shifts = [d.pick([1, -1, 0, d.between(-x.size, x.size), d.between(-9, 9), 2**70 + 1]) for _ in dims or [0]]
    expected = x if dims else x.reshape(-1)
    for shift, dim in zip(shifts, dims or [0], strict=True):
        n = expected.shape[dim]
        expected = oracles.rearranged(expected, {dim: (np.arange(n) - shift % (n or 1)) % (n or 1)})
    faults = [("shifts", [*shifts, 1], ValueError), ("shifts", 0.5, TypeError)]
    faults.append(("dims", [x.ndim] * len(shifts), AxisError))
    return Call({"x": x, "shifts": shifts, "dims": dims}, expected.reshape(x.shape), lambda: faults)


@drawn
def pad(d):
    dtype, mode = d.any_dtype(), d.pick(["constant", "constant", "edge", "wrap", "reflect", "symmetric"])
    shape, pairs = [], []
    for n in d.shape(d.rank()):
        added = d.pick([0, 1, 2, 4, d.between(0, n), n - d.between(1, 4)])
        added = max(min(added, n - (mode != "constant")), 0)
        before = d.pick([0, added, added // 2, d.between(0, added)])
        shape.append(n - added)
        pairs.append((before, added - before))
        if shape[-1] > 1 and d.chance(0.15):
            crop = -d.between(1, shape[-1] - 1)
            pairs[-1] = d.pick([(crop, added), (added, crop), (crop // 2, crop - crop // 2)])
    x = d.array(tuple(shape), dtype)
    widths = d.pick([pairs, np.array(pairs, int), {dim - x.ndim: pair for dim, pair in enumerate(pairs) if any(pair)}])
    if x.ndim < 3 and 0 < x.size < d.budget // 9 and d.chance(0.3):
        widths, pairs = 1, [(1, 1)] * x.ndim
    value = np.ones((), dtype)[()] if mode == "constant" and dtype.kind in "biufc" else 0
    if mode == "constant" and dtype.kind not in "biufc":
        value = d.values((1,), dtype)[0] if dtype.type is np.void else np.zeros((), dtype)[()]
    bad = (-(2**63), (1, 1), [*pairs, (0, 0)], 2**63)
    faults = [("mode", "mean", ValueError), ("widths", 1.0, TypeError), ("widths", {x.ndim: (1, 1)}, AxisError)]
    return Call(
        {"x": x, "widths": widths, "mode": mode, "value": value},
        oracles.pad(x, pairs, mode, value),
        lambda: faults + [("widths", n, ValueError) for n in bad],
    )


def part_lengths(d, extent):
    """Lengths that add up to `extent`: all the same, or any."""
    count = d.pick([1, 2, 2, 3, 3, 4, 5, 8, 20])
    if extent and extent % count == 0 and d.chance(0.7):
        return [extent // count] * count
    return d.lengths(extent, count)


def join(d, shapes, dim, combine, dtypes):
    source, target = dtypes
    mixed, dense = source != target and d.chance(0.4), d.chance(0.5)
    arrays = [d.array(shape, d.number_dtype() if mixed else source, dense=dense) for shape in shapes]
    arguments = {"arrays": d.pick([list, tuple])(arrays), "dim": dim}
    if mixed or source != target or not source.isnative or source.names:
        arguments.update(dtype=target, casting="unsafe")
    expected = combine([oracles.convert(array, target).view(f"V{target.itemsize}") for array in arrays], dim)
    misfit = np.zeros((2,) * (len(shapes[0]) + 1), source)
    return Call(
        arguments,
        expected.view(target),
        lambda: [
            *bad_dims("dim", expected.ndim),
            ("arrays", [], ValueError),
            ("arrays", [*arrays, np.zeros((2,) * len(shapes[0]), source), misfit], ValueError),
            ("casting", "any", ValueError),
        ],
        converts=mixed or source != target,
    )


@drawn
def cat(d):
    dtypes, shape = d.dtype_pair(), d.shape(d.rank(1))
    dim = d.pick([-1, d.dim(len(shape))])
    return join(d, [replaced(shape, dim, n) for n in part_lengths(d, shape[dim])], dim, np.concatenate, dtypes)


@drawn
def stack(d):
    dtypes, count = d.dtype_pair(), d.pick([1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 17])
    shape = d.shape(d.rank(), d.budget // count)
    return join(d, [shape] * count, d.pick([-1, d.dim(len(shape) + 1)]), np.stack, dtypes)


def pieces(x, lengths, dim):
    return np.split(x, np.cumsum(lengths[:-1], dtype=int), dim)


@drawn
def split_copy(d):
    x = any_array(d, 1)
    dim = d.dim(x.ndim)
    extent = x.shape[dim]
    length = max(d.pick([1, 2, 3, extent // 2, extent // 3, d.between(1, extent + 2)]), extent // 12, 1)
    return Call(
        {"x": x, "split_size": length, "dim": dim},
        pieces(x, [length] * max(-(-extent // length), 1), dim),
        lambda: bad_dims("dim", x.ndim) + [("split_size", n, ValueError) for n in (-1, 0 if extent else -2, 2**63)],
    )


@drawn
def split_with_sizes_copy(d):
    x = any_array(d, 1)
    dim = d.dim(x.ndim)
    lengths = part_lengths(d, x.shape[dim])
    return Call(
        {"x": x, "split_sizes": lengths, "dim": dim},
        pieces(x, lengths, dim),
        lambda: [("split_sizes", [*lengths, *more], ValueError) for more in ([1], [1, -1], [2**63, 2**63])],
    )


@drawn
def unbind_copy(d):
    dtype, count = d.any_dtype(), d.pick([0, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 17])
    shape = list(d.shape(d.rank(), d.budget // (count or 1)))
    dim = d.pick([len(shape), d.between(0, len(shape))])
    x = d.array((*shape[:dim], count, *shape[dim:]), dtype)
    expected = [np.moveaxis(x, dim, 0)[index, ...] for index in range(count)]
    return Call({"x": x, "dim": dim - x.ndim * d.chance(0.3)}, expected, lambda: bad_dims("dim", x.ndim))


def pixels(d, shuffles):
    dtype, r, mode = d.any_dtype(), d.pick([1, 2, 2, 2, 3, 3, 4, 5, 8]), d.pick(["CRD", "DCR"])
    *batch, channels, height, width = d.shape(d.between(3, 5), d.budget // r**2)
    shape = (channels * r * r, height, width) if shuffles else (channels, height * r, width * r)
    x, name = d.array((*batch, *shape), dtype), "upscale_factor" if shuffles else "downscale_factor"
    return Call(
        {"x": x, name: r, "mode": mode},
        (oracles.pixel_shuffle if shuffles else oracles.pixel_unshuffle)(x, r, mode),
        lambda: [("mode", "RDC", ValueError), *((name, n, ValueError) for n in (0, -2, 2**32, 2**64))],
    )


CALLS.update(
    pixel_shuffle=functools.partial(pixels, shuffles=True), pixel_unshuffle=functools.partial(pixels, shuffles=False)
)


@drawn
def to_copy(d):
    source, target = d.dtype_pair()
    x = d.array(d.shape(d.rank()), source)
    expected = oracles.convert(x, target)
    formats = {"contiguous": None, "C": None, "preserve": np.empty_like(x, target, "K").strides}
    formats["F"] = np.empty(x.shape, target, "F").strides
    if 3 <= x.ndim <= 5:
        formats["channels_last"] = strides_in((0, *range(2, x.ndim), 1), expected)
    name = d.pick(list(formats))
    return Call(
        {"x": x, "dtype": target, "memory_format": name},
        expected,
        lambda: [("dtype", "float7", TypeError), ("memory_format", "K", ValueError)],
        source != target,
        formats[name],
    )


@drawn
def to_dim_order_copy(d):
    source, target = d.dtype_pair()
    x = d.array(d.shape(d.rank()), source)
    expected, order = oracles.convert(x, target), d.shuffled(range(x.ndim)) if d.chance(0.8) else None
    return Call(
        {"x": x, "dim_order": order, "dtype": target},
        expected,
        lambda: [("dim_order", [0] * (x.ndim + 1), ValueError), ("dtype", 3, TypeError)],
        source != target,
        strides_in(order, expected) if order else np.empty_like(x, target, "K").strides,
    )


@drawn
def index_select(d):
    dtype, shape = d.any_dtype(), d.shape(d.rank(1))
    dim = d.dim(len(shape))
    extent = d.extent(2 * shape[dim] + 8) or int(shape[dim] > 0)
    x = d.array(replaced(shape, dim, extent), dtype)
    index = d.indices(() if shape[dim] == 1 and d.chance(0.5) else (shape[dim],), -extent * d.chance(0.5), extent - 1)
    return Call(
        {"x": x, "dim": dim, "index": index},
        x[(slice(None),) * (dim % x.ndim) + (index.astype(np.int64).ravel(),)],
        lambda: bad_dims("dim", x.ndim) + bad_indices(d, "index", index, -extent, extent - 1),
    )


@drawn
def embedding(d):
    source, target = d.dtype_pair()
    *shape, width = d.shape(d.between(1, 4))
    rows = d.extent(d.budget // (width or 1) + 2) or 1
    weight, indices = d.array((rows, width), source), d.indices(tuple(shape), 0, rows - 1)
    return Call(
        {"weight": weight, "indices": indices, "dtype": target},
        oracles.convert(weight, target)[indices.astype(np.int64)],
        lambda: [("weight", weight[None], ValueError), *bad_indices(d, "indices", indices, 0, rows - 1)],
        source != target,
    )


@drawn
def gather(d):
    dtype, shape = d.any_dtype(), d.shape(d.rank(1))
    dim = d.dim(len(shape))
    extent, larger = d.extent(2 * shape[dim] + 8) or 1, d.dim(len(shape))
    x = d.array(replaced(replaced(shape, larger, shape[larger] + d.pick([0, 0, 1, 3])), dim, extent), dtype)
    index = d.indices(shape, -extent * d.chance(0.5), extent - 1)
    return Call(
        {"x": x, "dim": dim, "index": index},
        oracles.gather(x, dim, index),
        lambda: [("index", index[None], ValueError), *bad_indices(d, "index", index, -extent, extent - 1)],
    )


@drawn
def gather_slices(d):
    dtype, clips = d.any_dtype(), d.chance(0.4)
    roles = [d.pick(["sliced", "sliced", "sliced", "collapsed", "batching"]) for _ in range(d.between(0, 4))]
    sliced, collapsed, batching = (
        [dim for dim, role in enumerate(roles) if role == name] for name in ("sliced", "collapsed", "batching")
    )
    batch_rank = len(batching) + d.between(0, 2)
    extents = d.shape(batch_rank + len(sliced), d.budget // 2)
    batch, lengths = extents[:batch_rank], dict(zip(sliced, extents[batch_rank:], strict=True))
    sizes = [lengths.get(dim, 1) for dim in range(len(roles))]
    shape = [size + d.pick([0, 1, 2, min(size + 3, 9)]) for size in sizes]
    partners = d.shuffled(range(batch_rank))[: len(batching)]
    for dim, partner in zip(batching, partners, strict=True):
        shape[dim], sizes[dim] = batch[partner], min(batch[partner], 1)
    mapped = d.shuffled(d.some(sliced + collapsed, 0.7))
    starts = np.empty((*batch, len(mapped)), d.index_dtype())
    for entry, dim in enumerate(mapped):
        starts[..., entry] = d.integers(batch, -2 * clips, shape[dim] - sizes[dim] + 2 * clips)
    if clips and starts.size:
        starts.flat[d.between(0, starts.size - 1)] = d.pick(oracles.limits(starts.dtype))
    if len(mapped) == 1 and d.chance(0.5):
        starts, vector_dim = starts[..., 0], batch_rank
    else:
        vector_dim = d.between(0, batch_rank)
        starts = np.moveaxis(starts, -1, vector_dim)
    arguments = {
        "x": d.array(tuple(shape), dtype),
        "start_indices": d.holding(starts),
        "slice_sizes": sizes,
        "offset_dims": sorted(d.shuffled(range(batch_rank + len(sliced)))[: len(sliced)]),
        "start_index_map": mapped,
        "collapsed_slice_dims": collapsed,
        "operand_batching_dims": batching,
        "start_indices_batching_dims": [partner + (partner >= vector_dim) for partner in partners],
        "index_vector_dim": vector_dim,
    }
    last = max((shape[dim] - sizes[dim] for dim in mapped), default=0)
    return Call(
        {**arguments, "mode": "clip" if clips else "raise"},
        oracles.gather_slices(**arguments),
        lambda: [
            ("slice_sizes", [*sizes, 1], ValueError),
            ("offset_dims", [*arguments["offset_dims"], 0], ValueError),
            ("index_vector_dim", starts.ndim + 1, AxisError),
            ("mode", "wrap", ValueError),
            *([] if clips else bad_indices(d, "start_indices", starts, 0, last)),
        ],
    )


def any_mask(d, shape):
    """Of any density, with runs at times, and with other bytes than 1 for true."""
    share, run = d.pick([0, 4, 30, 128, 128, 128, 230, 250, 256]), d.pick([1, 1, 1, 7, 150])

    def flags(shape, dtype):
        count = math.prod(shape)
        marked = (d.noise(count // run + 1) < share).repeat(run)[:count]
        return (marked * (d.noise(count) | 1 if d.chance(0.3) else 1)).astype("u1").reshape(shape)

    return d.array(shape, np.dtype("u1"), flags, dense=d.chance(0.5)).view(bool)


def any_key(d, shape):
    """A key for an array of that shape, and some bad ones."""
    if shape and d.chance(0.3):
        mask = any_mask(d, shape[: d.pick([1, len(shape), d.between(1, len(shape))])])
        return mask, [(np.ones(shape[0] + 1, bool), IndexError)]
    block = d.shape(d.pick([0, 1, 1, 1, 2, 3]), d.pick([4, 4 * max(shape, default=1)]))
    while math.prod(block) * math.prod(shape) > 16 * d.budget * max(shape, default=1) or len(block) + len(shape) > 12:
        block = block[1:]
    parts, faults, dim, kinds = [], [], 0, d.pick([":::i", "::ia", ":a", ":aai", "a", "::::im", "::imb"])
    has_mask = has_ellipsis = False
    while dim < len(shape) and (has_ellipsis or d.chance(0.93)):
        n, kind = shape[dim], d.pick(kinds)
        if d.chance(0.1):
            parts.append(True if kind == "b" or (kind == "a" and d.chance(0.3)) else None)
        elif not has_ellipsis and d.chance(0.1):
            parts.append(...)
            dim, has_ellipsis = d.between(dim, len(shape)), True
        elif kind == "m" and not has_mask:
            parts.append(any_mask(d, shape[dim : dim + d.between(1, 2)]))
            dim, has_mask = dim + parts[-1].ndim, True
        elif kind in "ia" and n and math.prod(block) * math.prod(shape) <= 32 * d.budget * n:
            own = tuple(1 if d.chance(0.3) else extent for extent in block[d.pick([0, 0, 1]) :])
            index = d.indices(own if kind == "a" else (), -n * d.chance(0.5), n - 1)
            parts.append(index.tolist() if d.chance(0.2 if kind == "a" else 0.8) and index.size else index)
            faults += [(len(parts) - 1, bad, IndexError) for bad in (n, -n - 1, 2**64, 0.0, "a", np.zeros(1))]
            if 0 not in block:
                faults += [(len(parts) - 1, np.full(index.shape, bad), IndexError) for bad in (n, -n - 1)] * 3
            dim += 1
        else:
            start, stop = (d.pick([None, None, None, d.between(-n - 2, n + 2), 2**70]) for _ in range(2))
            parts.append(slice(start, stop, d.pick([None, None, None, 1, -1, 2, -3, 2**70])))
            faults += [(len(parts) - 1, slice(0.5), TypeError), (len(parts) - 1, slice(0, 1, 0), ValueError)]
            dim += 1
    spoilt = [((*parts[:place], bad, *parts[place + 1 :]), error) for place, bad, error in faults]
    spoilt += [((*parts, ..., ...), IndexError), ((*parts, *[0] * (len(shape) + 1)), IndexError)]
    return parts[0] if len(parts) == 1 and d.chance(0.7) else tuple(parts), spoilt


@drawn
def index(d):
    x = any_array(d)
    key, spoilt = any_key(d, x.shape)
    expected = x.reshape(-1)[np.arange(x.size).reshape(x.shape)[key], ...]
    return Call({"x": x, "key": key}, expected, lambda: [("key", *fault) for fault in spoilt])


def written_dtypes(d):
    """Those of a value and its target."""
    source, target = d.dtype_pair() if d.chance(0.3) else (d.any_dtype(),) * 2
    return source if np.can_cast(source, target, "same_kind") else target, target


def broadcastable(d, shape):
    if d.chance(0.5):
        return shape
    return tuple(1 if d.chance(0.4) else extent for extent in shape[d.between(0, len(shape)) :])


def uncastable(name, value):
    return (name, np.zeros(np.shape(value), "u1,u1,u1"), TypeError)


@drawn
def assign(d):
    source, target = written_dtypes(d)
    shape = d.shape(d.rank())
    x, (key, spoilt) = d.holding(d.values(shape, target)), any_key(d, shape)
    selection = np.empty(shape, bool)[key].shape
    own = (1,) * d.chance(0.1) + broadcastable(d, selection)
    value = d.blank(own, target, overlapping=True) if d.overlaps else d.array(own, source)
    faults = [("value", np.zeros((2, *selection), target), ValueError), uncastable("value", value)]
    faults += [("x", np.broadcast_to(x, shape), ValueError), ("x", [0], TypeError)]
    return Call(
        {"x": x, "key": key, "value": value},
        oracles.assign(x, key, value),
        lambda: faults + [("key", *fault) for fault in spoilt],
        value.dtype != target,
        in_place=True,
    )


@drawn
def index_copy(d):
    (kind, dtype), shape = written_dtypes(d), d.shape(d.rank(1))
    dim = d.dim(len(shape))
    extent = d.extent(2 * shape[dim] + 8) or int(shape[dim] > 0)
    x, source = d.array(replaced(shape, dim, extent), dtype), d.array(shape, kind)
    index = d.indices(() if shape[dim] == 1 and d.chance(0.5) else (shape[dim],), -extent * d.chance(0.5), extent - 1)
    return Call(
        {"x": x, "dim": dim, "index": index, "source": source},
        oracles.assign(x, (slice(None),) * (dim % x.ndim) + (index.astype(np.int64).ravel(),), source),
        lambda: [
            *bad_dims("dim", x.ndim),
            *bad_indices(d, "index", index, -extent, extent - 1),
            ("source", source[None], ValueError),
            uncastable("source", source),
        ],
        kind != dtype,
    )


@drawn
def scatter(d):
    (kind, dtype), shape = written_dtypes(d), d.shape(d.rank(1))
    dim = d.dim(len(shape))
    extent = d.extent(2 * shape[dim] + 8) or 1
    larger = [replaced(shape, each, shape[each] + d.pick([0, 0, 1, 3])) for each in (d.dim(len(shape)), -1)]
    x, source = d.array(replaced(larger[0], dim, extent), dtype), d.array(() if d.chance(0.2) else larger[1], kind)
    index = d.indices(shape, -extent * d.chance(0.5), extent - 1)
    return Call(
        {"x": x, "dim": dim, "index": index, "source": source},
        oracles.scatter(x, dim, index, source),
        lambda: [
            *bad_indices(d, "index", index, -extent, extent - 1),
            ("index", index[None], ValueError),
            ("source", np.zeros((*shape, 1), dtype), ValueError),
            uncastable("source", source),
        ],
        kind != dtype,
    )


@drawn
def where(d):
    kinds = [d.number_dtype(TUNED[:12]) for _ in range(2)] if d.chance(0.2) else [d.any_dtype()] * 2
    dtype, shape = np.result_type(*kinds), d.shape(d.rank())
    x, y = (d.array(broadcastable(d, shape), dtype if dtype.names else kind, dense=d.chance(0.5)) for kind in kinds)
    dtype, own = np.result_type(x, y), replaced(shape, -1, 1) if shape and d.chance(0.2) else broadcastable(d, shape)
    condition = any_mask(d, own) if d.chance(0.9) else d.indices(own, 0, 1)
    expected = oracles.where(condition, x, y, dtype)
    misfit = [("condition", np.ones(expected.shape[-1] + 1, bool), ValueError)] if x.ndim and x.shape[-1] > 1 else []
    return Call(
        {"condition": condition, "x": x, "y": y},
        expected,
        lambda: [*misfit, uncastable("y", y)],
        x.dtype != dtype or y.dtype != dtype,
    )


def is_python_numbers(value):
    """Such an argument stays as it is where the others go to a backend, since an array would have a dtype."""
    return is_python_numbers(value[0]) if type(value) is list and value else type(value) in (int, float)


def with_python_numbers(op, name, draw):
    """Have a share of an op's calls come from `draw`, which gives `name` as Python's numbers for a narrow dtype."""
    with_arrays = CALLS[op]

    def call(d):
        if not d.chance(0.12):
            return with_arrays(d)
        dtype = d.pick(NARROW)
        x = d.holding(d.values(tuple(n or 1 for n in d.shape(d.between(1, 3), 60)), dtype))

        def numbers(shape):
            given = d.python_numbers(shape, dtype)
            return given, oracles.convert(np.array(given), dtype)

        arguments, expected = draw(d, x, numbers)
        limits = oracles.limits(dtype)
        faults = [(name, bad, ValueError) for bad in ((limits[0] - 1, limits[1] + 1) if limits else ())]
        return Call(arguments, expected, lambda: faults, converts=True, in_place=op == "assign")

    CALLS[op] = call


def assigned_numbers(d, x, numbers):
    key = d.pick([..., 0, [0, -1], any_mask(d, x.shape)])
    shape = np.empty(x.shape)[key].shape
    given, values = numbers(shape if 0 not in shape and d.chance(0.5) else ())
    return {"x": x, "key": key, "value": given}, oracles.assign(x, key, values)


def copied_numbers(d, x, numbers):
    given, values = numbers((2, *x.shape[1:]))
    return {"x": x, "dim": 0, "index": [-1, 0], "source": given}, oracles.assign(x, [-1, 0], values)


def scattered_numbers(d, x, numbers):
    index = d.indices(x.shape, 0, len(x) - 1)
    given, values = numbers(d.pick([(), x.shape]))
    return {"x": x, "dim": 0, "index": index, "source": given}, oracles.scatter(x, 0, index, values)


def selected_numbers(d, x, numbers):
    condition = any_mask(d, x.shape)
    given, values = numbers(())
    return {"condition": condition, "x": x, "y": given}, oracles.where(condition, x, values, x.dtype)


NARROW = [*INTEGERS[:4], *FEW_BITS, FLOATS[0], FLOATS[1], FLOATS[3], *MINIFLOATS]
with_python_numbers("assign", "value", assigned_numbers)
with_python_numbers("index_copy", "source", copied_numbers)
with_python_numbers("scatter", "source", scattered_numbers)
with_python_numbers("where", "y", selected_numbers)


def any_tag(d, letters):
    blocks, room = [], 128
    for _ in range(d.pick([0, 0, 0, 1, 1, 1, 2, 3])):
        size = d.pick([size for size in (1, 2, 3, 4, 4, 5, 6, 8, 8, 16, 16, 32) if size <= room])
        blocks.append(f"{size}{d.pick(letters)}")
        room //= size
    tag = "".join(d.shuffled(letters) + blocks)
    return tag.upper() if d.chance(0.1) else tag


def factors(d, shape, signed):
    """A scale or shift: a Python float, or an array in any layout."""
    unit = d.pick([1, 0.5, 0.25, 1 / 255, 0.1, 3.7, 1e-3, 1e3])
    if not shape and d.chance(0.7):
        return unit * d.between(-2 * signed, 9)
    dtype = np.dtype(d.pick(["f4", "f4", "f8", "f2", ">f4"]))
    return d.array(shape, dtype, lambda shape, _: unit * d.integers(shape, -9 * signed, 30))


@drawn
def reorder(d):
    source, target, scales, small = any_conversion(d)
    letters = d.shuffled("nchwd")[: d.pick([1, 2, 2, 3, 3, 3, 4, 4, 5])]
    src, dst = any_tag(d, letters), any_tag(d, letters)
    sizes = dict(zip(letters, d.shape(len(letters)), strict=True))
    while max(math.prod(oracles.tag_shape(tag, sizes)) for tag in (src, dst)) > 2 * d.budget + 256:
        sizes[max(sizes, key=sizes.get)] //= 2
    x = d.array(oracles.tag_shape(src, sizes), source, small)
    scaling = {}
    if scales:
        scaling["dim"] = d.pick([None, d.pick(letters), d.pick(letters)])
        scaling |= any_scaling(d, sizes.get(scaling["dim"]))
    scaling |= any_nan(d, target)
    hidden = {letter: sizes[letter] for _, letter in oracles.tag_parts(src)[1]}
    return Call(
        {"x": x, "src": src, "dst": dst, "sizes": d.pick([sizes, hidden or None]), "dtype": target, **scaling},
        oracles.reorder(x, src, dst, sizes, target, **scaling),
        lambda: [
            *(("dst", bad, ValueError) for bad in ("", "any", f"z{dst}", f"{dst}0{dst[0]}", f"{dst}4", f"{dst}4z")),
            ("dst", f"{dst}{2**63}{dst[0]}", ValueError),
            ("src", None, TypeError),
            ("x", x[None], ValueError),
            ("dim", "z", ValueError),
            *(("sizes", {**sizes, letters[0]: n}, ValueError) for n in (-1, sizes[letters[0]] + 128, 2**63)),
            *([("scale", np.nan, ValueError), ("shift", np.ones((2, 2)), ValueError)] * 3 if scales else []),
        ],
        scales or source != target,
    )


def any_conversion(d):
    """The dtypes of a source and a result, whether to scale, and what makes values that may be scaled."""
    scales = d.chance(0.4)
    source, target = (d.number_dtype(TUNED, REALS), d.number_dtype(TUNED[1:], REALS)) if scales else d.dtype_pair()
    is_wide = scales and all(dtype.kind in "iu" and dtype.itemsize == 8 for dtype in (source, target))
    # Scaled, larger ones would pass 2**53.
    small = (lambda shape, _: d.integers(shape, -(2**31) * (source.kind == "i"), 2**31)) if is_wide else None
    return source, target, scales, small


def any_scaling(d, extent):
    """A scale, a shift or both; vectors at times, if there is an `extent`."""
    names = d.pick([["scale"], ["shift"], ["scale", "shift"], ["scale", "shift"]])
    return {name: factors(d, (extent,) if extent is not None and d.chance(0.8) else (), True) for name in names}


def any_nan(d, target):
    limits = oracles.limits(target) if target.type in NUMBER_TYPES else None
    return {"nan": d.pick([*limits, max(limits[1] - 1, 0), 0])} if limits and d.chance(0.4) else {}


def any_groups(d, names):
    groups = []
    for name in names:
        groups += [[]] * d.chance(0.05)
        groups.append([*(groups.pop() if groups and d.chance(0.35) else []), name])
    return groups


def spelt(groups):
    return " ".join(group[0] if len(group) == 1 else f"({' '.join(group)})" for group in groups)


@drawn
def rearrange(d):
    source, target, scales, small = any_conversion(d)
    extents = {f"a{number}": extent for number, extent in enumerate(d.shape(d.rank()))}
    own = [name for name in extents if d.chance(0.85)]
    before, after = any_groups(d, own), any_groups(d, d.shuffled(extents))
    inferred = [d.pick(group) for group in before if group and all(extents[name] for name in group)]
    sizes = {name: extent for name, extent in extents.items() if name not in inferred or d.chance(0.1)}
    x = d.array(tuple(math.prod(extents[name] for name in group) for group in before), source, small)
    along = d.pick([None, *extents]) if scales else None
    scaling = (any_scaling(d, extents.get(along)) if scales else {}) | any_nan(d, target)
    pattern = f"{spelt(before)} -> {spelt(after)}"
    is_list = x.ndim > 1 and 0 < len(x) < 20 and source.isnative and not source.names and d.chance(0.3)
    data = [d.holding(item) for item in x] if is_list else x
    return Call(
        {"x": data, "pattern": pattern, "dtype": target, "along": along, **scaling, **sizes},
        oracles.rearrange(x, own, after, extents, target, along, **scaling),
        lambda: [
            *(
                ("pattern", bad, ValueError)
                for bad in ("", f"z {pattern}", f"{pattern} z", f"({pattern}", f"1 {pattern}")
            ),
            ("pattern", None, TypeError),
            ("along", "z", ValueError),
            ("z", 1, ValueError),
            *((name, -1, ValueError) for name in sizes),
            *([("scale", np.nan, ValueError), ("shift", np.ones((2, 2)), ValueError)] if scales else []),
        ],
        scales or source != target,
    )


@drawn
def collate(d):
    source, target, scales, small = any_conversion(d)
    count = d.pick([1, 2, 2, 3, 4, 7, 20])
    largest = d.shape(min(d.rank(), 5), d.budget // count)
    ragged = d.pick([[], [0], [0], d.some(range(len(largest)))])
    shapes = [[d.between(0, n) if dim in ragged else n for dim, n in enumerate(largest)] for _ in range(count)]
    dense, mixed = d.chance(0.6), source != target and small is None and target.itemsize < 8 and d.chance(0.15)
    arrays = [d.array(tuple(shape), d.number_dtype() if mixed else source, small, dense) for shape in shapes]
    src = "".join(d.shuffled("nchwd")[: len(largest)]) if largest and d.chance(0.5) else None
    dst = src and d.pick([None, "".join(d.shuffled(src)), "".join(d.shuffled(src)), f"{src}2{d.pick(src)}"])
    keys = [d.pick([dim, dim - len(largest), *(src or "")[dim : dim + 1]]) for dim in range(len(largest))]
    truncate = d.chance(0.25)
    growths = [-3, -2, -1, 0, 1] if truncate else [0, 1, 2]
    sized = [dim for dim in range(len(largest)) if d.chance(0.6 if truncate else 0.2)]
    sized += [dim for dim in ragged if (src or "")[dim : dim + 1] == "c"]  # Channels are padded only on request.
    size = {dim: max(largest[dim] + d.pick(growths), 0) for dim in sized}
    multiple = {dim: d.pick([1, 2, 3, 4]) for dim in range(len(largest)) if d.chance(0.1)}
    longest = [max(extents) for extents in zip(*shapes, strict=True)]
    extents = [size.get(dim, n) for dim, n in enumerate(longest)]
    extents = [math.ceil(n / multiple.get(dim, 1)) * multiple.get(dim, 1) for dim, n in enumerate(extents)]
    dim = d.pick([None, *range(len(largest))]) if scales or d.chance(0.3) else None
    scaling = (any_scaling(d, None if dim is None else extents[dim]) if scales else {}) | any_nan(d, target)
    fill = np.ones((), target)[()] if target.kind in "biufc" else np.zeros((), target)[()]
    if dim is not None and target.kind in "biufc" and d.chance(0.6):
        fill = [np.array(d.pick([0, 1]), target)[()] for _ in range(extents[dim])]
    align = d.pick(["start", "start", "end", "center"])
    kept = [oracles.truncated(item, size, align) for item in arrays]
    arguments = {"arrays": arrays, "src": src, "dst": dst, "fill": fill, "align": align, "dtype": target, **scaling}
    arguments["size"] = {keys[each]: n for each, n in size.items()}
    arguments["multiple"] = {keys[each]: n for each, n in multiple.items()}
    return Call(
        {**arguments, "truncate": truncate, "dim": None if dim is None else keys[dim]},
        oracles.collate(kept, src, dst, extents, fill, align, target, dim, **scaling),
        lambda: [
            ("arrays", [], ValueError),
            ("arrays", [*arrays, np.zeros((1,) * (len(largest) + 1), source)], ValueError),
            ("src", "z" * 2, ValueError),
            ("align", "left", ValueError),
            ("size", 3, TypeError),
            ("size", {len(largest): 1}, AxisError),
            ("dim", "z", ValueError),
            ("multiple", 8, TypeError),
            ("multiple", {len(largest): 1}, AxisError),
            ("truncate", "no", TypeError),
            ("lengths", [1], TypeError),
            ("fields", {0: {}}, ValueError),
            *(("multiple", {each: 0}, ValueError) for each in range(len(largest))),
            *(("size", {each: n - 1}, ValueError) for each, n in enumerate(longest) if not truncate),
        ],
        scales or source != target,
    )


FOUR_BITS = [*NIBBLES, np.dtype("float4_e2m1fn")]
RARE_CODES = [dtype for dtype in FEW_BITS + MINIFLOATS if oracles.bits(dtype) > 1 and not dtype.name.endswith("fnu")]


def any_blocks(d, shape):
    """`dim`, `block_size` and the shape of the scales."""
    if not shape or d.chance(0.25):
        return None, None, ()
    dims = d.shuffled(range(len(shape)))[: d.pick([1, 1, 1, 2, 2, 3])]
    lengths = [d.pick([1, 2, 3, 8, 16, 32, 32, 128]) for _ in dims]
    is_alone = len(dims) == 1 and d.chance(0.8)
    dim = dims[0] - d.pick([0, len(shape)]) if is_alone else tuple(dims)
    if d.chance(0.4):
        return dim, None, tuple(shape[each] for each in sorted(dims))
    for each, length in zip(dims, lengths, strict=True):
        shape = replaced(shape, each, -(-shape[each] // length))
    return dim, lengths[0] if is_alone else tuple(lengths), shape


def affine(d, oracle, data, shape, codes, **options):
    dim, block, factor_shape = any_blocks(d, shape)
    if dim is None and d.chance(0.3):
        factor_shape = tuple(d.pick([1, extent]) for extent in shape)
    low, high = oracles.code_range(codes)
    least, most = int(max(low, -(2**20))), int(min(high, 2**20))
    zero_point = d.pick([0, d.between(least, most), d.between(4 * least, 4 * most) / 4])
    if d.chance(0.4):
        kind = d.pick([codes if oracles.limits(codes) else np.dtype("f4"), np.dtype("i8"), np.dtype("f4")])
        parts = 4 if kind.kind == "f" else 1
        zero_point = d.array(
            factor_shape, kind, lambda shape, _: d.integers(shape, parts * least, parts * most) / parts
        )
    scale = factors(d, factor_shape if d.chance(0.9) else (), True)
    arguments = {**data, "scale": scale, "zero_point": zero_point, "dim": dim, "block_size": block, **options}
    return Call(
        arguments,
        oracle(**arguments),
        lambda: [
            *(("scale", bad, ValueError) for bad in (np.nan, np.inf, np.ones((2,) * (len(shape) + 2)))),
            *(("zero_point", bad, ValueError) for bad in (low - 1, high + 1, np.nan)),
            *(bad_dims("dim", len(shape)) if not isinstance(block, tuple) else []),
            ("zero_point", 0.5j, TypeError),
            ("block_size", 0, ValueError),
            ("dtype", "int64", TypeError),
            ("packed", "int8", TypeError),
        ],
        converts=True,
    )


def any_codes(d):
    """A shape, a dtype for its codes, and whether they are packed."""
    if d.chance(0.3):
        shape = d.shape(d.rank(1))
        return (*shape[:-1], shape[-1] + shape[-1] % 2), d.pick(FOUR_BITS), True
    return d.shape(d.rank()), d.number_dtype(INTEGERS[:6] + INTEGERS[:2] + FOUR_BITS + FLOATS[4:], RARE_CODES), False


@drawn
def quantize(d):
    shape, codes, packed = any_codes(d)
    x = d.array(shape, d.number_dtype(FLOATS + FLOATS[1:2] * 4 if d.chance(0.9) else INTEGERS, MINIFLOATS))
    low, high = oracles.code_range(codes)
    narrower = [{"quant_min": low + 1}, {"quant_max": high - 1}] if oracles.limits(codes) else [{"quant_max": 2}]
    limits = d.pick([*narrower, {"quant_min": 0, "quant_max": 1}]) if d.chance(0.25) else {}
    return affine(d, oracles.quantize, {"x": x}, shape, codes, dtype=codes, packed=packed, **limits)


@drawn
def dequantize(d):
    shape, codes, packed = any_codes(d)
    codes = d.number_dtype(INTEGERS, FEW_BITS) if not packed and d.chance(0.2) else codes
    q = d.array((*shape[:-1], shape[-1] // 2), np.dtype("u1")) if packed else d.array(shape, codes)
    dtype = d.number_dtype(FLOATS + FLOATS[1:2] * 4, MINIFLOATS)
    return affine(d, oracles.dequantize, {"q": q}, shape, codes, dtype=dtype, packed=codes if packed else None)


@drawn
def quantize_dynamic(d):
    shape, codes, packed = any_codes(d)
    source = d.number_dtype(FLOATS[:4] + FLOATS[1:2] * 3 + FLOATS[3:4], [INTEGERS[0], INTEGERS[4], FLOATS[4]])
    unit, least = d.pick([1, 1, 0.37, 1e-3, 1e-7, 1e-40]), d.pick([-100, -100, -3, 0])
    x = d.array(shape, source, lambda shape, _: unit * d.integers(shape, least, d.pick([100, 100, 1, 0])))
    schemes = ["minmax"] * bool(oracles.limits(codes)) + ["absmax", "signed", "mx"] * (oracles.code_range(codes)[0] < 0)
    scheme, (dim, block, _) = d.pick(schemes), any_blocks(d, shape)
    scale_dtype = d.number_dtype(FLOATS[:4] + FLOATS[1:2] + [np.dtype("float8_e8m0fnu")] * 3 * (scheme == "mx"), FLOATS)
    found = oracles.found_scales(x, codes, dim, block, scheme, scale_dtype)
    options = {"dim": dim, "block_size": block, "scheme": scheme, "scale_dtype": scale_dtype, "packed": packed}
    spoilt = [
        np.where(np.arange(x.size).reshape(shape) == x.size // 2, bad, 1).astype("f4") for bad in (np.nan, -np.inf)
    ]
    return Call(
        {"x": x, "dtype": codes, **options},
        oracles.quantize(x, *found, codes, dim, block, packed=packed),
        lambda: [
            *(("x", bad, ValueError) for bad in spoilt * 2 if x.size),
            ("scheme", "best", ValueError),
            ("scale_dtype", "int8", TypeError),
            ("dtype", "float16", TypeError),
        ],
        found=found,
    )


@drawn
def pack_int4(d):
    q = d.array(d.shape(d.rank()), d.pick(NIBBLES))
    return Call({"q": q}, oracles.pack_int4(q), lambda: [("q", q.view(np.int8), TypeError)])


@drawn
def unpack_int4(d):
    size, dtype = d.shape(d.rank()), d.pick(NIBBLES)
    count = (math.prod(size) + 1) // 2
    packed = d.array((2, count // 2) if count % 2 == 0 and d.chance(0.2) else (count,), np.dtype("u1"))
    return Call(
        {"packed": packed, "size": size, "dtype": dtype},
        oracles.unpack_int4(packed, size, dtype),
        lambda: [("size", 2 * count + 1, ValueError), ("size", (-1,), ValueError), ("dtype", "int8", TypeError)],
    )
