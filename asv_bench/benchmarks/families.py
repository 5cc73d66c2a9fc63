"""Jobs drawn from the families that users bring, at any element width and in shapes that nobody chose."""

import functools
import math
import random

import numpy as np

from .jobs import Job, indices, sample

FAMILIES = {}
WIDTHS = {"uint8": 2, "float16": 2, "float32": 3, "float64": 1}  # With how often each is drawn.
CASTS = [
    *[("uint8", "float32"), ("uint8", "float16"), ("int16", "float32"), ("float16", "float32")],
    *[("bfloat16", "float32"), ("float32", "float16"), ("float32", "bfloat16"), ("float64", "float32")],
    ("int64", "int32"),
]


class Dice(random.Random):
    def size(self, low, high):
        """Each order of magnitude is as likely as any other."""
        return round(low * (high / low) ** self.random())

    def channels(self):
        return self.choice([3, self.randint(2, 4), self.randint(2, 8), self.size(5, 96)])

    def images(self, pixels, multiple=1):
        """How many, their height and their width."""
        side = min(self.size(24, 1200), math.isqrt(pixels))
        height, width = (max(round(side * self.uniform(0.7, 1.3) / multiple), 1) * multiple for _ in range(2))
        return max(round(pixels / (height * width)), 1), height, width


def drawn(seed, each, smallest=1e5, largest=6e7, names=()):
    """(name, job) for `each` jobs of every family, spread over the sizes in bytes."""
    for name, make in makers(seed, each, smallest, largest, names).items():
        yield name, make()


def makers(seed, each, smallest=1e5, largest=6e7, names=()):
    """The same, by name, as functions that make the jobs."""

    def make(family, number):
        dice = Dice(f"{seed} {family} {number}")
        dtype = dice.choices(list(WIDTHS), list(WIDTHS.values()))[0]
        size = smallest * (largest / smallest) ** ((number + dice.random()) / each)
        return FAMILIES[family](dice, int(size) // np.dtype(dtype).itemsize, dtype)

    return {f"{family} {n}": functools.partial(make, family, n) for family in names or FAMILIES for n in range(each)}


def family(function):
    return FAMILIES.setdefault(function.__name__, function)


def permuted(shape, dims, dtype):
    return Job("permute_copy", sample(shape, dtype), dims)


@family
def to_pixels(dice, count, dtype):
    channels = dice.channels()
    batch, height, width = dice.images(count // channels)
    return permuted((channels, batch * height, width), (1, 2, 0), dtype)


@family
def to_planes(dice, count, dtype):
    channels = dice.channels()
    batch, height, width = dice.images(count // channels)
    return permuted((batch * height, width, channels), (2, 0, 1), dtype)


@family
def small_matrices(dice, count, dtype):
    rows, columns = dice.size(2, 50), dice.size(2, 50)
    return permuted((count // (rows * columns) + 1, rows, columns), (0, 2, 1), dtype)


@family
def matrix(dice, count, dtype):
    columns = dice.size(math.isqrt(count) // 3, math.isqrt(count) * 3)
    shape = [count // columns, columns]
    for dim in range(2):
        if dice.random() < 0.2:  # Rows a power of two apart crowd into few sets of a cache.
            shape[dim] = 2 ** round(math.log2(shape[dim]))
    return permuted(shape, (1, 0), dtype)


@family
def patches(dice, count, dtype):
    side = dice.choice([2, 4, 6, 7, 8, 14, 14, 16, 16, 32])
    batch, height, width = dice.images(count // 3, side)
    grid = dict(n=batch, c=3, H=height // side, h=side, W=width // side, w=side)
    before, after = dice.choice(["ncHhWw", "ncHhWw", "nHhWwc"]), dice.choice(["nHWchw", "nHWhwc"])
    return permuted([grid[letter] for letter in before], tuple(map(before.index, after)), dtype)


@family
def heads(dice, count, dtype):
    depth, number = dice.size(3, 200), dice.size(2, 64)
    length = max(min(dice.size(40, 4096), count // (depth * number)), 2)
    return permuted((count // (depth * number * length) or 1, length, number, depth), (0, 2, 1, 3), dtype)


@family
def tensor(dice, count, dtype):
    shares = [dice.uniform(1, 4) for _ in range(dice.randint(3, 7))]
    dims = tuple(dice.sample(range(len(shares)), len(shares)))
    shape = [max(round(count ** (share / sum(shares))), 2) for share in shares]
    return permuted(shape, dims[::-1] if list(dims) == sorted(dims) else dims, dtype)


@family
def pixel_shuffles(dice, count, dtype):
    factor, channels = dice.size(2, 8), dice.choice([1, 3, dice.size(4, 64)])
    batch, height, width = dice.images(count // channels, factor)
    if dice.random() < 0.5:
        return Job("pixel_unshuffle", sample((batch, channels, height, width), dtype), factor)
    deep = (batch, channels * factor**2, height // factor, width // factor)
    return Job("pixel_shuffle", sample(deep, dtype), factor)


@family
def slices(dice, count, dtype):
    channels = dice.channels()
    batch, height, width = dice.images(count // channels)
    x = sample((batch * height, width, channels), dtype)
    ranges = [(2, None, None, -1), (1, None, None, -1), (1, None, None, 2), (2, 0, -1, 1), (2, 1, 2, 1), (1, 3, -3, 1)]
    return Job("slice_copy", x, *dice.choice(ranges))


@family
def columns(dice, count, dtype):
    parts, kind = dice.size(2, 24), dice.choice(["cat", "cat", "stack", "unbind_copy"])
    if kind == "unbind_copy":
        return Job(kind, sample((count // parts, parts), dtype), 1)
    if kind == "stack":
        return Job(kind, [sample((count // parts,), dtype) for _ in range(parts)], 1)
    widths = [dice.size(1, 32) for _ in range(parts)]
    return Job(kind, [sample((count // sum(widths), width), dtype) for width in widths], 1)


@family
def blocked(dice, count, dtype):
    if dice.random() < 0.3:
        side = math.isqrt(count // 9)
        tag = dice.choice(["OIhw8i8o", "OIhw16i16o", "OIhw4i16o4i"])
        return Job("reorder", sample((side, side, 3, 3), dtype), "oihw", tag)
    sizes = dict(c=dice.size(3, 320), h=(side := dice.size(7, 100)), w=side)
    sizes["n"], src = count // (sizes["c"] * side**2) or 1, dice.choice(["nchw", "nchw", "nhwc"])
    return Job("reorder", sample([sizes[letter] for letter in src], dtype), src, f"nChw{dice.choice([4, 8, 16])}c")


@family
def casts(dice, count, dtype):
    source, target = dice.choice(CASTS)
    count = count * np.dtype(dtype).itemsize // max(np.dtype(source).itemsize, np.dtype(target).itemsize)
    x, dims = dice.choice([to_pixels, to_planes, matrix, patches, heads])(dice, count, source).args
    return Job("to_copy", x if dice.random() < 0.25 else x.transpose(dims), target)


@family
def runs(dice, count, dtype):
    length = dice.size(64, count // 2)
    x = sample((count // length, length), dtype)
    if dice.random() < 0.25:
        return Job("expand_copy", x[:1], x.shape)
    return Job("copy", dice.choice([x, x[:, 5:-5], x[::-1]]))


@family
def rows(dice, count, dtype):
    width = dice.size(1, 2048)
    length = max(dice.size(1000, 30_000_000) // width, 16)
    table = sample((width, length), dtype).T if dice.random() < 0.15 else sample((length, width), dtype)
    return Job("index_select", table, 0, indices(min(count // width + 8, 3_000_000), length))


@family
def elements(dice, count, dtype):
    count = min(count, 4_000_000)
    width = dice.size(8, min(count // 16, 4096))
    x, dim = sample((count // width, width), dtype), dice.choice([0, 1, 1])
    if dice.random() < 0.4:
        return Job("index_select", x, 1, indices(dice.randint(2, width), width))
    return Job("gather", x, dim, indices(x.shape, x.shape[dim]))
