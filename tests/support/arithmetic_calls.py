"""Random calls of NumPy's ufuncs, reductions and sorts, on arrays that are large enough for several tiles."""

import numpy as np
from numpy_calls import NUMBERS, Draws

DTYPES = [*NUMBERS, "f4", "f4", "f8", "f8", "c8", "c16"]
SPECIAL_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 1e-42, 1e-310, 3e38, 1e308, 65504]
SCALARS = [2, 3, -1, 0, 300, 2**40, 0.5, 2.0, -1.0, 1e300, np.nan, True, 1j, np.float32(1.7), np.int8(3), np.array(2.5)]
REDUCING = ["add"] * 4 + ["maximum"] * 2
REDUCING += ["multiply", "minimum", "logical_and", "logical_or", "bitwise_xor", "subtract", "fmax"]


class Numbers(Draws):
    """Draws arrays of numbers that have many digits, so that a sum of them depends on the order of its steps."""

    def __init__(self, seed, odd):
        super().__init__(seed, odd)
        self.usual_dtype = self.pick(DTYPES)
        self.special_share = self.pick([0, 0, 0, 0.0005, 0.02, 0.4])
        self.specials = self.pick([SPECIAL_FLOATS, SPECIAL_FLOATS, [np.nan], [0.0, -0.0], [np.inf]])

    def shape(self, least=1):
        """Returns up to about 60,000 elements, with extents on both sides of each limit that the rules have."""
        room = self.pick([60, 3000, 20_000, 60_000])
        shape = []
        for _ in range(self.pick([1, 2, 2, 2, 3, 3, 4]) - 1):
            shape.append(min(self.pick([1, 2, 3, 3, 4, 7, 8, 9, 16, 17, 33, 70, 130, 300]), room))
            room //= shape[-1]
        shape.insert(self.between(0, len(shape)), self.between(max(room // 2, 1), room))
        return shape

    def numbers(self, shape, dtype=None, writable=False):
        dtype = np.dtype(dtype or self.either(self.pick([self.usual_dtype] * 5 + [self.pick(DTYPES)]), [">f4", "g"]))
        with np.errstate(all="ignore"):
            array = self.array(shape, dtype, self.values(shape, dtype), writable)
        return np.asarray(array) if type(array) is np.memmap and not self.odd else array

    def values(self, shape, dtype):
        if dtype.kind == "b":
            return self.rng.random(shape) < self.pick([0.001, 0.5, 0.999])
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            low, high = self.pick([(0, 5), (1, 100), (limits.min, limits.max)])
            return self.rng.integers(low, high, shape, dtype, endpoint=True)
        values = np.empty(shape, "c16" if dtype.kind == "c" else "f8")
        for part in [values.real, values.imag] if dtype.kind == "c" else [values]:
            part[...] = self.rng.normal(self.pick([0, 1, 5]), self.pick([0.01, 1, 1, 30]), shape)
            is_special = self.rng.random(shape) < self.special_share
            part[is_special] = self.rng.choice(self.specials, np.count_nonzero(is_special))
        return values

    def beside(self, shape, dtype):
        """Returns an operand that broadcasts with `shape`."""
        kept = [self.pick([extent, extent, 1]) for extent in shape[self.between(0, len(shape) - 1) :]]
        return self.pick([self.numbers(self.pick([shape, shape, kept]), dtype)] * 4 + [self.pick(SCALARS)])

    def axes(self, ndim):
        several = tuple(self.rng.permutation(ndim)[: self.between(0, ndim)].tolist())
        return self.pick([self.axis(ndim), self.axis(ndim), self.axis(ndim), several, several, None])

    def total_dtype(self):
        return self.pick([{}, {}, {}, {"dtype": self.pick(DTYPES)}])


def elementwise(draw, ufunc):
    shape = draw.shape()
    codes = draw.pick([types for types in ufunc.types if not set(types) & set("OmMgG")])
    dtypes = codes[: ufunc.nin] if draw.between(0, 2) else [None] * ufunc.nin
    inputs = [draw.numbers(shape, dtypes[0], True), *[draw.beside(shape, dtype) for dtype in dtypes[1:]]]
    first = np.asanyarray(inputs[0])
    if draw.between(0, 3) == 0:
        inputs.reverse()
    keywords = draw.pick([{}, {}, {}, {}, {"dtype": draw.pick(DTYPES)}])
    # An integer power that fails at a negative exponent leaves the stale bytes of NumPy's buffer in its `out`.
    if draw.between(0, 2) == 0 and (ufunc is not np.power or (first.dtype.kind in "fc" and not keywords)):
        outs = [draw.numbers(shape, draw.pick([code, code, None]), True) for code in codes[-ufunc.nout :]]
        outs[0] = draw.pick([outs[0], first, draw.either(first, [np.flip(first)])])
        keywords |= {"out": tuple(outs)} | draw.some(casting=draw.either("unsafe", ["no", "safe"]))
    return inputs, keywords | draw.either({}, [{"order": "F"}, {"subok": False}, {"signature": codes}])


def reduction(draw):
    """The first argument is the name of the ufunc."""
    shape = draw.shape()
    keywords = {"axis": draw.axes(len(shape))} | draw.total_dtype() | draw.some(keepdims=draw.either(True, [1]))
    return (draw.pick(REDUCING), draw.numbers(shape)), keywords | draw.either({}, [{"initial": 1}, {"where": True}])


def running_total(draw):
    shape = draw.shape()
    return (draw.pick(REDUCING), draw.numbers(shape)), {"axis": draw.axis(len(shape))} | draw.total_dtype()


def along_axes(draw):
    shape = draw.shape()
    return (draw.numbers(shape),), {"axis": draw.axes(len(shape))} | draw.some(keepdims=True)


def deviation(draw):
    """Infinities are left out. They would make a second kind of NaN, and NumPy lets either kind survive a sum."""
    draw.specials = [np.nan, 0.0, -0.0, 1e-42]
    return along_axes(draw)


def along_an_axis(draw):
    shape = draw.shape()
    return (draw.numbers(shape, writable=True),), {"axis": draw.either(draw.axis(len(shape)), [None])}


def extreme_place(draw):
    arguments, keywords = along_an_axis(draw)
    return arguments, keywords | draw.some(keepdims=draw.either(True, [1, None]))


def sort(draw):
    arguments, keywords = along_an_axis(draw)
    kind = draw.either(draw.pick(["stable", "quicksort", None]), ["heapsort", "Stable", "other"])
    return arguments, keywords | draw.pick([{}, {"kind": kind}, {"stable": True}])


def partition(draw):
    (array,), keywords = along_an_axis(draw)
    return (array, draw.either(draw.pick([0, -1, [0, 1], (1, -1)]), [10**6, 1.5, []])), keywords


def percentile(draw):
    (array,), keywords = along_axes(draw)
    return (array, draw.pick([30, [5, 50, 99]])), keywords


def transform(draw):
    arguments, keywords = along_an_axis(draw)
    return arguments, keywords | draw.some(n=draw.between(1, 40), norm=draw.pick(["ortho", "forward"]))


# Each function has the draw of its arguments, and the hook that some of its calls must reach.
FUNCTIONS = {
    "reduce": (lambda name, *rest, **more: getattr(np, name).reduce(*rest, **more), reduction, "ufunc.reduce"),
    "accumulate": (
        lambda name, *rest, **more: getattr(np, name).accumulate(*rest, **more),
        running_total,
        "ufunc.accumulate",
    ),
    **{name: (getattr(np, name), along_axes, "ufunc.reduce") for name in ["sum", "mean", "min", "max", "any", "all"]},
    "std": (np.std, deviation, "ufunc.reduce"),
    "cumsum": (np.cumsum, along_an_axis, "ufunc.accumulate"),
    "argmax": (np.argmax, extreme_place, "x.argmax"),
    "argmin": (np.argmin, extreme_place, "x.argmin"),
    "sort": (np.sort, sort, "x.sort"),
    "sort in place": (lambda array, **keywords: array.sort(**keywords), sort, "x.sort"),
    "argsort": (np.argsort, sort, "x.argsort"),
    "partition": (np.partition, partition, "x.partition"),
    "median": (np.median, along_axes, "x.partition"),
    "percentile": (np.percentile, percentile, "x.partition"),
    "fft": (np.fft.fft, transform, "fft.fft"),
    "ifft": (np.fft.ifft, transform, "fft.ifft"),
    "rfft": (np.fft.rfft, transform, "fft.rfft_n_even"),
    "irfft": (np.fft.irfft, transform, "fft.irfft"),
}
