"""Seeded draws of shapes, dtypes and arrays, laid out in memory in all the ways that a caller might."""

import ctypes
import functools
import math
import mmap
import sys

import ml_dtypes
import numpy as np
import oracles
from choices import Choices


def dtypes(*names):
    return [np.dtype(name) for name in names]


INTEGERS = dtypes("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")
# All that the installed ml_dtypes has, so that a new one is drawn before stridekit knows it.
EXTENSIONS = dtypes(*(getattr(ml_dtypes, name) for name in ml_dtypes.__all__ if name[-1].isdigit() or "_e" in name))
FLOATS = dtypes("f2", "f4", "f8", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)
TUNED = [np.dtype(bool), *INTEGERS, *FLOATS]
NIBBLES = dtypes(ml_dtypes.int4, ml_dtypes.uint4)
FEW_BITS = [dtype for dtype in EXTENSIONS if "int" in dtype.name]
MINIFLOATS = [dtype for dtype in EXTENSIONS if dtype.name.startswith("float")]
REALS = [np.dtype(bool), *INTEGERS, *FLOATS[:4], *MINIFLOATS, *FEW_BITS]
NUMBER_TYPES = {dtype.type for dtype in REALS}
WORDS = dtypes("u1", "u1", "i2", "f2", "f4", "f4", "f8", "c16")
ALIGNED = np.dtype("u1,f4", align=True)
GAPPED = [ALIGNED, np.dtype("i2,i2,u1,f4")[["f3", "f1"]], np.dtype([("flag", "u1"), ("pairs", ALIGNED, 2)])]
GAPPED += [np.dtype("i4,S8,i4")[["f0", "f2"]], np.dtype([("inner", GAPPED[1]), ("rest", "S5")])[["inner"]]]
OTHERS = [*dtypes("M8[s]", "U3", ">c8", "u1,f4", ">i2", ">f8", "?"), *GAPPED, *FLOATS[:3], *EXTENSIONS]
WIDTHS = [*range(1, 18), 24, 31, 32, 33, 64, 100]

EDGES = [15, 16, 17, 31, 32, 33, 63, 64, 65, *range(127, 131), *range(255, 261), 511, 512, 513, 1024, 4096]
PAGE_NOACCESS = 1
MOST_BYTES = 1 << 20
ROOM = 8 << 20  # The size of a fenced region and of the noise.
NOISE = np.frombuffer(np.random.default_rng(0).bytes(ROOM), np.uint8)


@functools.cache
def fenced_region(number, size=ROOM):
    """Bytes with an unreadable page on either side."""
    pages = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE, access=mmap.ACCESS_COPY), np.uint8)
    for fence in (pages[: mmap.PAGESIZE], pages[-mmap.PAGESIZE :]):
        span = ctypes.c_void_p(fence.ctypes.data), ctypes.c_size_t(fence.size)
        if sys.platform == "win32":
            assert ctypes.windll.kernel32.VirtualProtect(*span, PAGE_NOACCESS, ctypes.byref(ctypes.c_ulong()))
        else:
            assert ctypes.CDLL(None).mprotect(*span, 0) == 0
    return pages[mmap.PAGESIZE : -mmap.PAGESIZE]


@functools.cache
def telling_values(dtype):
    """Numbers on which conversions go wrong: any bits, ties, each type's limits, and ordinary ones."""
    rng, count = np.random.default_rng(1), 1 << 14
    powers = 2.0 ** rng.choice([3, 4, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64], count)
    ordinary = [
        rng.integers(-600, 600, count) / 2,
        rng.standard_normal(count) * 10.0 ** rng.integers(-8, 6, count),
        (powers + rng.integers(-3, 4, count) / 2) * rng.choice([-1, 1], count),
        rng.choice([0.0, -0.0, 1, -1, 0.5, 448, 464, 57344, 65504, 65520, np.inf, -np.inf, np.nan], count // 4),
    ]
    bits = NOISE[: count * dtype.itemsize] & (1 if dtype == np.bool_ else 2 ** min(oracles.bits(dtype), 8) - 1)
    values = np.concatenate([oracles.convert(np.concatenate(ordinary), dtype).view(np.uint8), bits])
    return np.resize(rng.permutation(values.view(f"u{dtype.itemsize}")), 2 * MOST_BYTES // dtype.itemsize).view(dtype)


def run_of(pool, start, count):
    start %= max(len(pool) - count, 1)
    return pool[start : start + count] if count <= len(pool) else np.resize(pool, count)


class Draw(Choices):
    """The random choices of one call, and the buffers that hold its arrays."""

    def __init__(self, seed, big_share=0.03):
        super().__init__(seed)
        self.buffers = []  # As (bytes, where the array's lowest byte is).
        self.regions = 0
        self.overlaps = self.chance(0.06)
        big = self.chance(big_share)
        self.budget = self.pick([40_000, 70_000, 70_000, MOST_BYTES] if big else [30, 100, 300, 300, 1000, 3000, 9000])

    def dim(self, ndim):
        return self.between(-ndim, ndim - 1)

    def rank(self, least=0):
        return max(least, self.pick([0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 6, 7, 10]))

    def extent(self, most):
        kind = self.random()
        if kind < 0.1:
            return int(kind > 0.012)
        extent = self.between(2, 8) if kind < 0.5 else self.pick(EDGES) if kind < 0.8 else self.between(2, 100)
        return extent if extent <= most else self.between(1, max(min(most, 20), 1))

    def shape(self, ndim, budget=None):
        """Extents whose product is within the budget, and often near it."""
        left, extents = max(self.budget if budget is None else budget, 1), []
        for remaining in reversed(range(ndim)):
            fills = not remaining and self.chance(0.5)
            extents.append(self.between(left // 2 + 1, left) if fills else self.extent(left >> min(remaining, 3)))
            left = max(left // (extents[-1] or 1), 1)
        return tuple(self.shuffled(extents))

    def any_dtype(self):
        kind = self.random()
        dtype = self.pick(WORDS) if kind < 0.65 else self.pick(OTHERS) if kind < 0.8 else f"V{self.pick(WIDTHS)}"
        return self.sized(np.dtype(dtype))

    def number_dtype(self, options=TUNED, seldom=()):
        dtype = self.pick(seldom if seldom and self.chance(0.2) else options)
        return self.sized(dtype.newbyteorder() if dtype.itemsize > 1 and self.chance(0.15) else dtype)

    def dtype_pair(self):
        """A source's dtype and a result's; often the same."""
        if self.chance(0.35):
            return (self.any_dtype(),) * 2
        options = REALS if self.chance(0.3) else TUNED
        return self.number_dtype(options), self.number_dtype(options)

    def sized(self, dtype):
        self.budget = min(self.budget, MOST_BYTES // dtype.itemsize)
        return dtype

    def noise(self, count):
        return run_of(NOISE, self.between(0, ROOM), count)

    def values(self, shape, dtype):
        count = math.prod(shape)
        if dtype.type in NUMBER_TYPES:
            return run_of(telling_values(dtype), self.between(0, ROOM), count).reshape(shape)
        return self.noise(count * dtype.itemsize).view(dtype).reshape(shape)

    def integers(self, shape, low, high):
        """From `low` to `high`, with both ends among them at times."""
        values = (self.noise(4 * math.prod(shape)).view(np.uint32) % np.int64(high - low + 1)) + low
        if values.size and self.chance(0.5):
            values[self.between(0, values.size - 1)], values[-1] = self.shuffled([low, high])
        return (np.sort(values) if self.chance(0.1) else values).reshape(shape)

    def indices(self, shape, low, high, dtype=None):
        dtype = self.index_dtype() if dtype is None else dtype
        least, most = oracles.limits(dtype)
        return self.array(shape, dtype, lambda shape, _: self.integers(shape, max(low, least), min(max(high, 0), most)))

    def python_numbers(self, shape, dtype):
        """A number or nested lists, for a dtype: in its range if it is an integer, and else of any size."""
        if limits := oracles.limits(dtype):
            return self.integers(shape, max(limits[0], -(2**31)), min(limits[1], 2**31)).tolist()
        with np.errstate(invalid="ignore"):
            values = self.values(shape, np.dtype("f8"))
            if self.chance(0.3):  # These lie just past a tie, where rounding twice goes wrong.
                half_step = 2.0 ** -(ml_dtypes.finfo(dtype.type).nmant + 1)
                values = (1 + half_step + 2.0**-40) * 2.0 ** self.integers(shape, -2, 2)
            return np.asarray(values).tolist()

    def index_dtype(self):
        dtype = self.pick(INTEGERS if self.chance(0.5) else INTEGERS[4::2])
        return dtype.newbyteorder() if self.chance(0.08) else dtype

    def array(self, shape, dtype, values=None, dense=False):
        """An input, in any layout: zero strides and read-only ones too."""
        repeats = not dense and self.chance(0.08)
        distinct = tuple(min(extent, 1) if repeats and self.chance(0.5) else extent for extent in shape)
        array = self.blank(distinct, dtype, dense)
        array[...] = (values or self.values)(distinct, dtype)
        return np.broadcast_to(array, shape) if repeats else array

    def holding(self, values):
        array = self.blank(values.shape, values.dtype)
        array[...] = values
        return array

    def blank(self, shape, dtype, dense=False, overlapping=False):
        """An array of noise whose elements do not overlap each other, with noise around and between them."""
        strides = self.strides(shape, dtype.itemsize, dense)
        below, span = 0, 0 if 0 in shape else dtype.itemsize
        for extent, stride in zip(shape, strides, strict=True) if span else ():
            below, span = below - (extent - 1) * min(stride, 0), span + (extent - 1) * abs(stride)
        hosts = [entry for entry in self.buffers if len(entry[0]) >= span] if overlapping else []
        if hosts:
            buffer, start = self.pick(hosts)
            start += self.pick([0, 0, dtype.itemsize, -dtype.itemsize, 1, self.between(-span, span)])
            start = min(max(start, 0), len(buffer) - span)
        else:
            buffer, start = self.buffer(span, dtype.alignment)
        return np.ndarray(shape, dtype, buffer, start + below, strides)

    def strides(self, shape, width, dense):
        style = 0 if dense else self.random()
        order = self.shuffled(range(len(shape))) if 0.4 < style < 0.8 else reversed(range(len(shape)))
        strides, step, gaps = [0] * len(shape), width, 2
        for dim in order:
            if style > 0.62 and gaps and self.chance(0.4):
                padded = -(-step // 64) * 64 if step > 16 else 4 * step
                step, gaps = self.pick([2 * step, 3 * step, step + width, step + width, step + 1, padded]), gaps - 1
            strides[dim] = -step if style > 0.62 and self.chance(0.25) else step
            step *= shape[dim] or 1
        return strides

    def buffer(self, span, alignment):
        before, after = (self.pick([0, 64, 64, 80, 64 + alignment, self.between(1, 130)]) for _ in range(2))
        if self.overlaps:
            before, after = before + span // 128 * 64, after + span + 512
        place = self.random()
        if place < 0.6 and self.regions < 4 and before + span + after <= ROOM:
            region, self.regions = fenced_region(self.regions), self.regions + 1
            if place < 0.3:
                buffer = region[ROOM - before - span :]
            else:  # The region begins on a page, so here the array's alignment is the one drawn.
                before *= place > 0.42
                buffer = region[: before + span + after]
            buffer[:] = self.noise(len(buffer))
        else:
            buffer = self.noise(before + span + after).copy()
        self.buffers.append((buffer, before))
        return buffer, before
