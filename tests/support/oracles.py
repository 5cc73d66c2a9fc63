"""What the ops must give, worked out from their definitions. Nothing here uses stridekit."""

import functools
import math
import re
import types

import ml_dtypes
import numpy as np


def native(x):
    """In this machine's byte order. The swap is done on integers, so that no NaN changes."""
    if x.dtype.isnative:
        return x
    return x.view(f">u{x.itemsize}").astype(f"<u{x.itemsize}").view(x.dtype.newbyteorder())


def in_byte_order(x, dtype):
    x = np.asarray(x)
    return x if dtype.isnative else x.view(f"<u{x.itemsize}").astype(f">u{x.itemsize}").view(dtype)


@functools.cache
def limits(dtype):
    """The range of an integer dtype; `None` for any other."""
    if "int" not in dtype.name:
        return None
    info = ml_dtypes.iinfo(dtype.type)
    return int(info.min), int(info.max)


def bits(dtype):
    return (ml_dtypes.iinfo if limits(dtype) else ml_dtypes.finfo)(dtype.type).bits


@np.errstate(all="ignore")
def convert(x, dtype, rule="cast"):
    """Real numbers or bools as `dtype`, under the rule "cast" or "round"."""
    dtype = np.dtype(dtype)
    if x.dtype == dtype:
        return x.copy()
    x, target = native(x), np.dtype(dtype.type)
    if x.dtype == target:
        return in_byte_order(x.copy(), dtype)
    if target == np.bool_:
        return np.asarray(x.astype(np.float64) != 0)
    if limits(target) and (limits(x.dtype) or x.dtype == np.bool_) and rule == "cast":
        return in_byte_order(x.astype(np.int64).astype(target), dtype)
    if limits(target):
        whole = saturated(x, *limits(target), np.rint if rule == "round" else np.trunc)
        return in_byte_order(whole.astype(target), dtype)
    is_wide = x.dtype.kind in "iu" and x.itemsize == 8
    exact = to_digits(x, ml_dtypes.finfo(target).nmant + 1) if is_wide else x.astype(np.float64)
    if not np.isinf(np.float32(np.inf).astype(target)):
        info = ml_dtypes.finfo(target)
        exact = np.clip(exact, float(info.min), float(info.max))
    return in_byte_order(nearest(exact, target).astype(np.float64).astype(target), dtype)


def saturated(x, low, high, to_whole):
    """As 64-bit integers, with 0 for NaN. Not every platform has a float that holds all of those."""
    wide = np.int64 if low else np.uint64
    if x.dtype.kind in "iu":
        least, most = limits(x.dtype)
        return np.asarray(np.clip(x, max(low, least), min(high, most))).astype(wide)
    whole = to_whole(x.astype(np.float64))
    below, above = whole < low, whole >= float(high + 1)
    return np.select([below, above, np.isnan(whole)], [wide(low), wide(high), wide(0)], whole.astype(wide))


def to_digits(x, digits):
    """64-bit integers rounded to that many binary digits, ties to even, as float64."""
    size = np.where(x < 0, -x, x).astype(np.uint64)
    length = np.frexp(np.where(size >> 11, size >> 11 << 11, size).astype(np.float64))[1]
    unit = np.uint64(1) << np.maximum(length - digits, 0).astype(np.uint64)
    units, rest = np.divmod(size, unit)
    units = units + (2 * rest + units % 2 > unit)
    return np.where(x < 0, -1.0, 1.0) * units * unit


def nearest(exact, dtype):
    """The nearest values, ties to even, with the precision of a float dtype and no upper limit."""
    info = ml_dtypes.finfo(dtype)
    last_place = np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant
    return np.ldexp(np.rint(np.ldexp(exact, -last_place)), last_place)


@np.errstate(all="ignore")
def faults(x, dtype, rule="cast"):
    """For each value, whether converting it is an overflow, and whether it is invalid."""
    dtype, values = np.dtype(dtype), native(x).astype(np.float64)
    never = np.zeros(x.shape, bool)
    if dtype == np.bool_ or x.dtype.type is dtype.type:
        return never, never
    if not limits(dtype):
        result = native(convert(x, dtype, rule)).astype(np.float64)
        return np.isfinite(values) & np.isinf(result), np.isnan(values) & ~np.isnan(result)
    if rule == "round" or limits(x.dtype):
        return never, np.isnan(values)
    low, high = limits(np.dtype("i8" if dtype.itemsize == 8 else "i4"))
    whole = np.trunc(values)
    return never, ~((whole >= low) & (whole < float(max(high, limits(dtype)[1]) + 1)))


def working_dtype(*sides):
    wide = any(side.type is np.float64 or (limits(side) and side.itemsize >= 4) for side in sides)
    return np.dtype(np.float64 if wide else np.float32)


@np.errstate(all="ignore")
def scaled(x, scale, shift, dtype):
    """``x * scale + shift`` under the rule "round". Either may be `None`."""
    working = working_dtype(x.dtype, dtype)
    values = convert(x, working)
    if scale is not None:
        values = values * convert(np.asarray(scale), working)
    if shift is not None:
        values = values + convert(np.asarray(shift), working)
    return convert(np.asarray(values), dtype, "round")


def lengths_by_dim(ndim, dim, block_size):
    dims = [] if dim is None else np.atleast_1d(dim) % ndim
    return dict(zip(map(int, dims), np.broadcast_to(np.array(block_size, object), len(dims)), strict=True))


def per_element(parameter, shape, dim=None, block_size=None):
    """A scale or a zero point, in a shape that broadcasts against the data."""
    parameter, lengths = np.asarray(parameter), lengths_by_dim(len(shape), dim, block_size)
    if parameter.ndim < len(shape) and parameter.ndim:
        return np.expand_dims(parameter, [dim for dim in range(len(shape)) if dim not in lengths])
    for dim, length in lengths.items() if block_size is not None and parameter.ndim else ():
        parameter = np.take(parameter, np.arange(shape[dim]) // length, dim)
    return parameter


def code_range(dtype):
    return limits(dtype) or (float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max))


@np.errstate(all="ignore")
def quantize(x, scale, zero_point, dtype, dim=None, block_size=None, quant_min=None, quant_max=None, packed=False):
    dtype = np.dtype(dtype)
    working = working_dtype(x.dtype, dtype)
    scale, zero_point = (convert(per_element(p, x.shape, dim, block_size), working) for p in (scale, zero_point))
    values = convert(x, working)
    steps = values / scale
    if limits(dtype):
        steps = np.where(zero_point % 1 == 0, np.rint(steps), steps)
    sums = np.where(np.isnan(steps) & bool(limits(dtype)) | (scale == 0), zero_point, steps + zero_point)
    low, high = code_range(dtype)
    low, high = low if quant_min is None else quant_min, high if quant_max is None else quant_max
    sums = sums if limits(dtype) else np.where(np.isnan(values), values, sums)
    codes = convert(np.asarray(np.clip(sums.astype(np.float64), low, high)), dtype, "round")
    if quant_min == 0:
        codes[codes.astype(np.float64) == 0] = 0
    return codes.view("u1")[..., ::2] + 16 * codes.view("u1")[..., 1::2] if packed else codes


@np.errstate(all="ignore")
def dequantize(q, scale, zero_point, dtype, dim=None, block_size=None, packed=None):
    if packed is not None:
        q = np.stack([q % 16, q // 16], -1).reshape(*q.shape[:-1], 2 * q.shape[-1]).view(packed)
    dtype = np.dtype(dtype)
    working = working_dtype(q.dtype, dtype)
    scale, zero_point = (convert(per_element(p, q.shape, dim, block_size), working) for p in (scale, zero_point))
    return convert(np.asarray((convert(q, working) - zero_point) * scale), dtype)


@np.errstate(all="ignore")
def found_scales(x, dtype, dim=None, block_size=None, scheme="absmax", scale_dtype="float32"):
    """The scale and the zero point of `quantize_dynamic`."""
    dtype, scale_dtype, lengths = np.dtype(dtype), np.dtype(scale_dtype), lengths_by_dim(x.ndim, dim, block_size)
    working = working_dtype(x.dtype, dtype)

    def extreme(ufunc):
        found = convert(x, working)
        if block_size is None:
            return ufunc.reduce(found, tuple(dim for dim in range(x.ndim) if dim not in lengths), initial=0)
        for dim, length in lengths.items():
            found = ufunc.reduceat(found, np.arange(0, x.shape[dim], length), dim)
        return ufunc(found, 0)

    high, low = extreme(np.maximum), extreme(np.minimum)
    size, (lowest, highest) = np.maximum(abs(high), abs(low)), np.array(code_range(dtype), working)
    exact = {
        "absmax": size / highest,
        "minmax": (high - low) / (highest - lowest),
        "signed": np.where(high > -low, high, low) / lowest,
        "mx": 2 ** (np.floor(np.log2(size.astype(float))) - np.floor(np.log2(float(code_range(dtype)[1])))),
    }[scheme]
    least = max(float(ml_dtypes.finfo(kind).smallest_subnormal) for kind in (scale_dtype.type, working))
    if scheme == "mx":
        exact = np.maximum(exact, max(least, 2.0**-127))
    else:
        exact = np.where(size > 0, np.copysign(np.maximum(abs(exact), least), exact), 0)
    scale = convert(np.asarray(exact), scale_dtype)
    if scheme != "mx":
        held = convert(scale, working)
        is_lowered = (abs(held) < abs(exact)) | (abs(exact) < np.finfo(working).smallest_normal)
        scale = np.where(is_lowered & clips(high, low, abs(held), dtype, scheme), next_larger(scale, working), scale)
        scale = in_byte_order(native(scale), scale_dtype)
    if scheme != "minmax":
        return scale, 0
    return scale, convert(np.where(size > 0, lowest - low / convert(scale, working), 0), dtype, "round")


def clips(high, low, scale, dtype, scheme):
    """Whether a block's extremes lie over half a step outside the codes, with a positive scale."""
    lowest, highest = code_range(dtype)
    step = 1 if limits(dtype) else 2.0 ** (math.floor(math.log2(highest)) - ml_dtypes.finfo(dtype).nmant)
    if scheme != "minmax":
        return np.maximum(high, -low) / scale > (highest if scheme == "absmax" else -lowest) + step / 2
    zero_point = np.rint(lowest - low / scale)
    return (high / scale > highest - zero_point + 0.5) | (-low / scale > highest - lowest + 0.5)


def next_larger(scale, working):
    """The next in size that both its own dtype and the working one hold."""
    narrower = min(np.dtype(scale.dtype.type), working, key=lambda dtype: dtype.itemsize)
    codes = convert(scale, narrower).view(f"u{narrower.itemsize}")
    return convert(np.asarray(codes + codes.dtype.type(1)).view(narrower), scale.dtype)


def pack_int4(q):
    halves = np.zeros(q.size + q.size % 2, np.uint8)
    halves[: q.size] = q.astype(np.int8).ravel() % 16
    return halves[0::2] + 16 * halves[1::2]


def unpack_int4(packed, size, dtype):
    packed = packed.view(np.uint8).ravel()
    halves = np.stack([packed % 16, packed // 16], 1).ravel()[: math.prod(size)].astype(np.int8)
    return (np.where(halves > 7, halves - 16, halves) if limits(dtype)[0] else halves).astype(dtype).reshape(size)


def tag_parts(tag):
    """The outer letters, and the inner blocks as (size, letter)."""
    tag = tag.lower()
    return re.match("[a-z]+", tag)[0], [(int(size), letter) for size, letter in re.findall(r"(\d+)([a-z])", tag)]


def tag_shape(tag, sizes):
    outer, blocks = tag_parts(tag)
    products = {letter: math.prod(size for size, name in blocks if name == letter) for letter in outer}
    return (*(-(-sizes[letter] // products[letter]) for letter in outer), *(size for size, _ in blocks))


def tag_offset(tag, sizes, index):
    """Where an element lies in the flat array. `index` maps each letter to an integer or an array of them."""
    outer, blocks = tag_parts(tag)
    index, offset, stride = dict(index), 0, 1
    for size, letter in reversed(blocks):
        index[letter], within = divmod(index[letter], size)
        offset, stride = offset + within * stride, stride * size
    for letter, extent in reversed(list(zip(outer, tag_shape(tag, sizes), strict=False))):
        offset, stride = offset + index[letter] * stride, stride * extent
    return offset


def reorder(x, src, dst, sizes, dtype=None, scale=None, shift=None, dim=None, nan=None):
    dtype = x.dtype if dtype is None else np.dtype(dtype)
    index = dict(zip(sizes, np.indices(tuple(sizes.values()), sparse=True), strict=True))
    values = x.ravel()[tag_offset(src, sizes, index)]
    values = with_nan(values, *(np.asarray(p)[index[dim]] if np.ndim(p) else p for p in (scale, shift)), dtype, nan)
    result = np.zeros(tag_shape(dst, sizes), dtype)
    result.reshape(-1)[tag_offset(dst, sizes, index)] = values
    return result


@np.errstate(all="ignore")
def with_nan(x, scale, shift, dtype, nan):
    """`reorder`'s conversion."""
    x = np.asarray(x)
    result = convert(x, dtype, "round") if scale is None and shift is None else scaled(x, scale, shift, dtype)
    if nan is not None:
        values = scaled(x, scale, shift, working_dtype(x.dtype, dtype))
        result = np.array(result)
        result[np.isnan(values)] = np.array(nan, dtype)
    return result


def rounded(x, dtype, dim=None, scale=None, shift=None, nan=None):
    """With vectors along `dim`."""
    return with_nan(x, *(p if p is None else per_element(p, x.shape, dim) for p in (scale, shift)), dtype, nan)


def rearrange(x, own, after, extents, dtype, along, **scaling):
    """`own` lists the axes of `x` in order, and `after` those of each dim of the result."""
    names = [name for group in after for name in group]
    shape = [extents[name] for name in names]
    index = dict(zip(names, np.indices(shape, sparse=True), strict=True))
    place = np.zeros(shape, int)
    for name in own:
        place = place * extents[name] + index[name]
    values = x.reshape(-1)[np.ravel(place)].reshape(shape)
    values = rounded(values, dtype, along and names.index(along), **scaling)
    return values.reshape([math.prod(extents[name] for name in group) for group in after])


def truncated(item, size, align):
    for dim, limit in size.items():
        excess = max(item.shape[dim] - limit, 0)
        start = {"start": 0, "center": excess // 2, "end": excess}[align]
        item = item[(slice(None),) * dim + (slice(start, start + limit),)]
    return item


def collate(arrays, src, dst, extents, fill, align, dtype, dim, **scaling):
    batch = np.zeros((len(arrays), *extents), dtype)
    batch[...] = np.reshape(fill, [-1] + [1] * (len(extents) - dim - 1)) if np.ndim(fill) else fill
    for number, item in enumerate(arrays):
        spare = np.subtract(extents, item.shape).astype(int)
        starts = {"start": 0 * spare, "center": spare // 2, "end": spare}[align]
        window = [slice(start, start + n) for start, n in zip(starts, item.shape, strict=True)]
        own = {name: value[window[dim]] if np.ndim(value) else value for name, value in scaling.items()}
        batch[(number, *window, ...)] = rounded(item, dtype, dim, **own)
    if dst is None:
        return batch
    return reorder(batch, f"z{src}", f"z{dst}", dict(zip(f"z{src}", batch.shape, strict=True)))


def as_strided(x, size, stride, storage_offset):
    places = np.full(size, storage_offset)
    for index, step in zip(np.indices(size, sparse=True), stride, strict=True):
        places += index * step
    return x.ravel()[places.ravel()].reshape(size)


def triangle(x, diagonal, upper):
    rows, columns = np.indices(x.shape[-2:], sparse=True)
    result = x.copy()
    result[..., columns - rows < diagonal if upper else columns - rows > diagonal] = np.zeros(1, x.dtype)
    return result


def rearranged(x, places):
    """`x` with the given indices in each of some dims."""
    for dim, index in places.items():
        x = x[(slice(None),) * (dim % x.ndim) + (index,)]
    return x


def pad(x, pairs, mode, value=0):
    if mode in ("constant", "wrap"):
        kept = [slice(max(-before, 0), n + min(after, 0)) for n, (before, after) in zip(x.shape, pairs, strict=True)]
        x = x[(*kept, ...)]
        pairs = [(max(before, 0), max(after, 0)) for before, after in pairs]
    if mode == "constant":
        result = np.empty([before + n + after for n, (before, after) in zip(x.shape, pairs, strict=True)], x.dtype)
        result[...] = value
        result[(*(slice(before, before + n) for n, (before, _) in zip(x.shape, pairs, strict=True)), ...)] = x
        return result
    for dim, (n, (before, after)) in enumerate(zip(x.shape, pairs, strict=True)):
        index = np.arange(-before, n + after)
        period = max({"wrap": n, "reflect": 2 * n - 2, "symmetric": 2 * n}.get(mode, 1), 1)
        mirrored = period - index % period - (mode == "symmetric")
        index = index.clip(0, n - 1) if mode == "edge" else np.where(index % period < n, index % period, mirrored)
        x = rearranged(x, {dim: index})
    return x


def pixel_places(wide_shape, r, mode):
    """For each (channel, row, column) of a wide image, the index of that element in the deep one."""
    channel, row, column = np.indices(wide_shape[-3:], sparse=True)
    cell = row % r * r + column % r
    return ..., channel * r * r + cell if mode == "CRD" else cell * wide_shape[-3] + channel, row // r, column // r


def pixel_shuffle(x, r, mode="CRD"):
    channels, height, width = x.shape[-3:]
    return x[pixel_places((channels // r**2, height * r, width * r), r, mode)]


def pixel_unshuffle(x, r, mode="CRD"):
    *batch, channels, height, width = x.shape
    result = np.empty((*batch, channels * r**2, height // r, width // r), x.dtype)
    result[pixel_places(x.shape, r, mode)] = x
    return result


def gather(x, dim, index):
    key = list(np.indices(index.shape, sparse=True))
    key[dim] = index.astype(np.int64)
    return x[tuple(key)]


def assign(x, key, value):
    """A copy of `x` after ``x[key] = value``. NumPy does not promise that the last value wins, so this sees to it."""
    places = np.arange(x.size).reshape(x.shape)[key]
    value = np.asarray(value)
    values = np.broadcast_to(value.reshape(value.shape[max(value.ndim - places.ndim, 0) :]), places.shape)
    written, last = np.unique(places.ravel()[::-1], return_index=True)
    result = np.array(x, order="C")
    result.reshape(-1)[written] = convert(values.ravel()[::-1][last], x.dtype)
    return result


def scatter(x, dim, index, source):
    key = list(np.indices(index.shape, sparse=True))
    key[dim] = index.astype(np.int64)
    return assign(x, tuple(key), source[tuple(map(slice, index.shape))] if source.ndim else source)


def where(condition, x, y, dtype):
    x, y = (each.astype(dtype) if dtype.kind == "c" else convert(each, dtype) for each in (x, y))
    flags, x, y = np.broadcast_arrays(condition, x, y)
    result = np.array(y, order="C")
    result[flags != 0] = x[flags != 0]
    return result


def gather_slices(
    x,
    start_indices,
    slice_sizes,
    offset_dims,
    start_index_map,
    collapsed_slice_dims=(),
    operand_batching_dims=(),
    start_indices_batching_dims=(),
    index_vector_dim=-1,
):
    """StableHLO's formula, term by term, for all result indices at once. Starts are clamped."""
    if index_vector_dim == start_indices.ndim:
        start_indices = start_indices[..., None]
    index_vector_dim %= start_indices.ndim
    batch_sizes = [n for dim, n in enumerate(start_indices.shape) if dim != index_vector_dim]
    sliced_dims = [dim for dim in range(x.ndim) if dim not in (*collapsed_slice_dims, *operand_batching_dims)]
    rank = len(batch_sizes) + len(offset_dims)
    batch_dims = [dim for dim in range(rank) if dim not in offset_dims]
    extents = dict(zip((*batch_dims, *offset_dims), batch_sizes + [slice_sizes[d] for d in sliced_dims], strict=True))
    shape = tuple(extents[dim] for dim in range(rank))
    if 0 in shape:
        return np.empty(shape, x.dtype)

    result_index = np.indices(shape, sparse=True)
    batch_index = [result_index[dim] for dim in batch_dims]
    operand_index = [np.zeros((1,) * rank, np.int64) for _ in range(x.ndim)]
    for entry, dim in enumerate(start_index_map):
        start = start_indices[(*batch_index[:index_vector_dim], entry, *batch_index[index_vector_dim:], ...)]
        start = np.clip(start.astype(np.float64), 0, x.shape[dim] - slice_sizes[dim]).astype(np.int64)
        operand_index[dim] = operand_index[dim] + start
    for dim, partner in zip(operand_batching_dims, start_indices_batching_dims, strict=True):
        operand_index[dim] = operand_index[dim] + batch_index[partner - (partner > index_vector_dim)]
    for dim, offset_dim in zip(sliced_dims, offset_dims, strict=True):
        operand_index[dim] = operand_index[dim] + result_index[offset_dim]
    return np.broadcast_to(x[(*operand_index, ...)], shape).copy()


def leaves(x):
    """The fields of a record array, at any depth, or else the array itself."""
    return [leaf for name in x.dtype.names for leaf in leaves(x[name])] if x.dtype.names else [x]


def gaps(x):
    """The bytes of a record array that belong to no field, with a row for each record."""
    probe = np.zeros(1, x.dtype)
    for leaf in leaves(probe):
        if leaf.itemsize and not leaf.dtype.hasobject:
            leaf.view(f"V{leaf.itemsize}")[...] = np.void(b"\xff" * leaf.itemsize)
    is_gap = _bytes_of(probe)[0] == 0
    for leaf in leaves(probe):
        if leaf.dtype.hasobject:
            start = leaf.ctypes.data - probe.ctypes.data
            is_gap[start : start + leaf.itemsize] = False
    return _bytes_of(x)[:, is_gap]


def _bytes_of(x):
    """NumPy's own copies may skip the gaps, and it gives no view of objects as bytes."""
    interface = {"data": (x.ctypes.data, True), "shape": x.shape, "strides": x.strides, "typestr": f"|V{x.itemsize}"}
    raw = np.asarray(types.SimpleNamespace(__array_interface__=interface | {"version": 3}))
    return raw.flatten().view(np.uint8).reshape(x.size, x.itemsize)


def assert_zero_gaps(x):
    if x.dtype.names:
        assert not gaps(x).any(), "the gaps of a new record differ from zeros"


def assert_same(result, expected, any_nan=False):
    """Shape, dtype and bits. With `any_nan`, one NaN is as good as another."""
    assert result.shape == expected.shape, f"shape {result.shape}, expected {expected.shape}"
    assert result.dtype == expected.dtype, f"dtype {result.dtype}, expected {expected.dtype}"
    if result.dtype.names:  # What lies between the fields is no part of the value.
        for field, wanted in zip(leaves(result), leaves(expected), strict=True):
            assert_same(field, wanted)
    elif result.dtype.hasobject:
        assert result.tolist() == expected.tolist(), f"{result}, expected {expected}"
    elif result.ravel().tobytes() != expected.ravel().tobytes():  # NumPy 2.0 iterates over 32 dims at most.
        differs = np.asarray(result.view(f"V{result.itemsize}") != expected.view(f"V{result.itemsize}"))
        if any_nan and "float" in result.dtype.name:
            with np.errstate(invalid="ignore"):
                differs = differs & ~(np.isnan(native(result)) & np.isnan(native(expected)))
        if differs.any():
            first, last = (tuple(place) for place in np.argwhere(differs)[[0, -1]].tolist())
            raise AssertionError(
                f"{differs.sum()} of {differs.size} elements differ, from {first} to {last}; "
                f"the first is {result[first]!r}, expected {expected[first]!r}"
            )
