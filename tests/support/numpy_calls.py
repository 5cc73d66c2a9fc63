"""Random calls of NumPy's functions, ordinary or odd and wrong, and all that a caller can tell of one."""

import warnings

import ml_dtypes
import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

NUMBERS = ["?", "u1", "i1", "i2", "u2", "i4", "i8", "u8", "f2", "f4", "f8"]
MOVABLE = [*NUMBERS, "c16", "S3", "U2", "M8[s]", ml_dtypes.bfloat16]
ODD_DTYPES = [
    *MOVABLE,
    *[">i2", ">f4", ">f8", "g", "q", "m8[ms]", "O", "V5", np.dtypes.StringDType(), ml_dtypes.float8_e4m3fn],
    np.dtype("u1,f4", align=True),
    np.dtype("i2,S3,u1")[["f0", "f2"]],
    np.dtype("f4", metadata={"unit": "m"}),
    np.dtype([("length", np.dtype("f4", metadata={"unit": "m"}), 2)]),
]
ODD_INTEGERS = [True, 1.0, 1.5, None, "1", 2**63, -(2**70), np.uint8(1), np.int8(-1), np.int64(1), np.array(1), [], [1]]
ORDERS = ["C", "F", "A", "K"]


class Subclass(np.ndarray):
    pass


class Draws:
    """Arguments from one seed. With `odd`, a share of them are unusual or wrong."""

    def __init__(self, seed, odd):
        self.rng, self.odd = np.random.default_rng(seed), odd
        self.usual_dtype = self.pick(MOVABLE)
        if self.strays():
            self.usual_dtype = self.pick(ODD_DTYPES)

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def pick(self, options):
        return options[self.between(0, len(options) - 1)]

    def strays(self, share=0.15):
        return self.odd and self.rng.random() < share

    def either(self, usual, unusual):
        return self.pick(unusual) if self.strays() else usual

    def some(self, **keywords):
        return {name: value for name, value in keywords.items() if self.between(0, 1)}

    def integer(self, low, high):
        return self.either(self.between(low, high), [*ODD_INTEGERS, low - 1, high + 1])

    def axis(self, ndim):
        return self.integer(-ndim, max(ndim - 1, 0))

    def shape(self, least=1):
        shape = [self.between(1, 5) for _ in range(self.between(0 if self.strays() else least, 4))]
        if shape:
            shape[self.between(0, len(shape) - 1)] = self.either(self.pick([1, 2, 3, 3, 7, 70]), [0])
        return shape

    def array(self, shape, dtype=None, values=None, writable=False):
        if dtype is None:
            dtype = self.either(self.usual_dtype, ODD_DTYPES)
        if values is None:
            values = self.rng.integers(1, 100, shape)
        values = np.asarray(values).astype(dtype)
        if self.strays(0.05):
            return self.pick([values.view(Subclass), np.ma.array(values), values.tolist()])
        order = self.rng.permutation(values.ndim) if self.between(0, 1) else np.arange(values.ndim)
        steps = [self.pick([1, 1, 1, 1, -1, 2]) for _ in shape]
        room = np.zeros([shape[dim] * abs(steps[dim]) for dim in order], values.dtype).transpose(np.argsort(order))
        array = room[(*[slice(None, None, step) for step in steps], ...)]
        array[...] = values
        if array.size and array.ndim and (not writable or self.strays()) and self.between(0, 5) == 0:
            array = np.broadcast_to(array.take([0], self.between(0, array.ndim - 1)), shape)
        return array.view(np.memmap) if self.between(0, 7) == 0 else array

    def base_array(self, *arguments):
        """An array that is no memmap, unless the call is odd."""
        array = self.array(*arguments)
        return array if self.odd else np.asarray(array)

    def out(self, shape):
        return self.array(self.either(shape, [self.shape(), [1, *shape]]), writable=True)

    def indices(self, shape, extent, reach=1):
        dtype = self.either(self.pick(["i8", "i8", "i4", "i2", ">i4"]), ["u8", "u1", "?", "f4"])
        limit = max(extent * self.either(reach, [2]), 1)
        return self.array(shape, dtype, self.rng.integers(-limit, limit, shape))

    def casting(self):
        return self.either(self.pick(["same_kind", "safe", "no", "equiv", "unsafe"]), ["same_value", "any", None])

    def casts(self):
        return self.some(casting=self.casting(), dtype=self.either(None, [*ODD_DTYPES, "U", "nonsense"]))

    def sequence(self, shapes):
        arrays = [self.array(self.either(shape, [shape, shape, self.shape()])) for shape in shapes]
        return self.either(self.pick([list, tuple])(arrays), [[], iter(arrays), np.ones((2, 3)), 5])

    def joinable(self, shape, dim):
        shapes = [list(shape) for _ in range(self.between(1, 4))]
        if dim < len(shape):
            for other in shapes[1:]:
                other[dim] = self.between(0, 4)
        return shapes


def covered_bool(source):
    """Bool, unless NumPy is left to cast this dtype to it."""
    return "f8" if np.dtype(source).kind == "f" else "?"


def contiguous(draw):
    return (draw.array(draw.shape()),), draw.some(
        dtype=draw.either(None, [*ODD_DTYPES, draw.usual_dtype])
    ) | draw.either({}, [{"like": np.ones(1)}, {"order": "C"}])


def asanyarray(draw):
    shape, dtype = draw.shape(), draw.either(draw.pick(NUMBERS), ODD_DTYPES)
    source = draw.array(shape, dtype)
    order = draw.either(draw.pick(["C", "F", "K", None]), ["A", "c", "X"])
    if draw.between(0, 2) == 0:
        source = [draw.array(draw.either(shape, [draw.shape()]), draw.either(dtype, ODD_DTYPES)) for _ in range(3)]
        order = draw.either(draw.pick(["C", "K", None]), ["F", "A"])
    wanted = draw.either(draw.pick(["f8", ">f8", covered_bool(dtype), None]), [*ODD_DTYPES, dtype, "U", "nonsense"])
    return (source,), draw.some(dtype=wanted, order=order) | draw.either({}, [{"like": np.ones(1)}, {"ndmin": 3}])


def asarray(draw):
    arguments, keywords = asanyarray(draw)
    return arguments, keywords | draw.some(copy=draw.either(draw.pick([True, None]), [False, 1, "yes"]))


def array(draw):
    arguments, keywords = asarray(draw)
    return arguments, keywords | draw.some(subok=draw.either(True, [1, None]))


def reshape(draw):
    shape = draw.shape()
    other = draw.rng.permutation(shape).tolist()
    other[:2] = draw.pick([other[:2], [int(np.prod(other[:2]))], [-1], [1, -1]])
    other = draw.either(draw.pick([other, tuple(other), -1]), [[-1, -1], [-2, -1], (), [7, -1], 0, *ODD_INTEGERS])
    order = draw.some(order=draw.either(draw.pick("CFA"), ["K", "f", None]))
    return (draw.array(shape), other), order | draw.either({}, [{"copy": True}, {"copy": False}])


def ravel(draw):
    return (draw.array(draw.shape()),), draw.some(order=draw.either(draw.pick(ORDERS), ["c", None, "X"]))


def copy(draw):
    order = draw.either(draw.pick(ORDERS), ["c", None, "X", 0])
    return (draw.array(draw.shape()),), draw.some(order=order, subok=draw.either(True, [False, 1, None]))


def astype(draw):
    source = draw.either(draw.pick(NUMBERS), ODD_DTYPES)
    dtype = draw.either(
        draw.pick(["f8", ">f8", covered_bool(source)]), [*ODD_DTYPES, source, "U", "a3", None, "nonsense"]
    )
    keywords = draw.some(copy=draw.either(True, [False, False, None, 0]))
    return (draw.array(draw.shape(), source), dtype), keywords | draw.either({}, [{"device": "cpu"}, {"device": 0}])


def copyto(draw):
    shape = draw.shape()
    smaller = [draw.pick([extent, extent, 1]) for extent in shape[draw.between(0, len(shape)) :]]
    source = draw.either(draw.array(draw.either(draw.pick([shape, smaller, [1, *shape]]), [draw.shape()])), [1, 300.5])
    flags = draw.pick([shape, shape, smaller or shape])
    where = draw.either(draw.array(flags, "?", draw.rng.integers(0, 2, flags)), [True, False, np.ones(shape), [True]])
    return (draw.out(shape), source), draw.some(casting=draw.casting(), where=where)


def concatenate(draw):
    shape = draw.shape() or [1]
    dim = draw.between(0, len(shape) - 1)
    shapes, axis = draw.joinable(shape, dim), draw.pick([dim, dim - len(shape), None])
    shape[dim] = sum(other[dim] for other in shapes)
    out = draw.out([int(np.prod(shape))] if axis is None else shape)
    return (draw.sequence(shapes), draw.either(axis, [*ODD_INTEGERS, 4])), draw.casts() | draw.some(out=out)


def stack(draw):
    shape, count = draw.shape(0), draw.between(1, 4)
    dim = draw.between(0, len(shape))
    axis = draw.either(draw.pick([dim, dim - len(shape) - 1]), [*ODD_INTEGERS, 5])
    out = draw.out([*shape[:dim], count, *shape[dim:]])
    return (draw.sequence([shape] * count), axis), draw.casts() | draw.some(out=out)


def hstack(draw):
    shape = draw.shape(0)
    return (draw.sequence(draw.joinable(shape, int(len(shape) > 1))),), draw.casts()


def vstack(draw):
    shape = draw.shape(0)
    return (draw.sequence(draw.joinable(shape, 0 if len(shape) > 1 else 2)),), draw.casts()


def dstack(draw):
    return (draw.sequence(draw.joinable(draw.shape(0), 2)),), {}


def column_stack(draw):
    return (draw.sequence(draw.joinable(draw.shape(0), 1)),), {}


def take(draw):
    shape, mode = draw.shape(), draw.either(draw.pick(["raise", "wrap", "clip"]), ["w", 0, None])
    dim = draw.pick([None, *range(len(shape))])
    seen, at = ([int(np.prod(shape))], 0) if dim is None else (shape, dim)
    picks = draw.shape(int(len(seen) == 1))[:2]
    indices = draw.indices(picks, seen[at], 1 if mode == "raise" else draw.pick([1, 5]))
    if isinstance(indices, np.ndarray) and draw.between(0, 3) == 0:
        indices = indices.tolist()
    out = draw.out([*seen[:at], *picks, *seen[at + 1 :]])
    return (draw.array(shape), indices, draw.either(dim, [*ODD_INTEGERS, -1, 4])), {"mode": mode} | draw.some(out=out)


def take_along_axis(draw):
    shape = draw.shape()
    dim = draw.pick([None, *range(len(shape)), *range(len(shape))])
    if dim is None:
        source = draw.array(shape) if draw.odd else np.asarray(draw.array(shape))
        return (source, draw.indices(draw.either([9], [[3, 3]]), int(np.prod(shape))), None), {}
    picks = [draw.between(1, 3) if extent == 1 else draw.either(draw.pick([extent, 1]), [2]) for extent in shape]
    picks[dim] = draw.between(1, 6)
    axis = draw.either({"axis": dim - len(shape) * draw.between(0, 1)}, [{}, {}, {"axis": 4}, {"axis": 1.0}])
    return (draw.array(shape), draw.indices(picks, shape[dim])), axis


def put_along_axis(draw):
    shape = draw.shape() or [1]
    dim = draw.between(0, len(shape) - 1)
    picks = [draw.either(draw.pick([extent, extent, 1]), [2]) for extent in shape]
    picks[dim] = draw.between(1, 6)
    indices = draw.indices(picks, shape[dim])
    if not draw.odd and indices.strides[dim] <= 0:
        indices = indices.copy()
    values = draw.array(draw.pick([picks, picks[1:], [1, *picks]]))
    values = draw.either(values, [7, -1, 300, 2.5, np.nan, np.float64(1e10), np.int8(3), "x", [1]])
    return (draw.out(shape), indices, values, draw.either(dim, [None, -1, 4, 1.0])), {}


def compress(draw):
    shape = draw.shape() or [1]
    dim = draw.pick([None, *range(len(shape))])
    length = draw.either(int(np.prod(shape)) if dim is None else shape[dim], [1, 2, 100])
    flags = draw.rng.random(length) < 0.5
    flags[:1] = draw.either(True, [False])
    condition = draw.array([length], draw.either("?", ["i4", "f4"]), flags)
    return (condition, draw.array(shape)), {"axis": draw.either(dim, [-1, 4, *ODD_INTEGERS])}


def where(draw):
    shape = draw.shape()

    def operand(dtype=None):
        own = [draw.pick([extent, extent, extent, 1]) for extent in shape[draw.between(0, 3) // 3 * (len(shape) > 1) :]]
        own = draw.either(own, [draw.shape()])
        return draw.array(own, dtype, draw.rng.random(own) < 0.5 if dtype else None)

    x, y = operand(), draw.either(operand(), [0, -1, 300, 2.5, 1e300, np.nan, True, np.float32(2), np.array(3), None])
    return (operand(draw.either("?", ["i4", "f4"])), *draw.either(draw.pick([(x, y), (y, x)]), [(), (x,)])), {}


def putmask(draw):
    shape = draw.shape()
    flags = draw.array(draw.either(shape, [shape[::-1], [2]]), draw.either("?", ["i4"]), None)
    mask = flags > 50 if isinstance(flags, np.ndarray) and flags.dtype != bool else draw.rng.random(shape) < 0.5
    values = draw.array(draw.either(draw.pick([shape, shape, [1]]), [[3], shape[::-1], shape[1:]]))
    return (draw.out(shape), draw.either(mask, [flags]), draw.either(values, [7, -1, 2.5, np.nan, [1, 2], "x"])), {}


def nonzero(draw):
    shape = draw.shape()
    flags = draw.rng.random(shape) < draw.pick([0, 0.1, 0.5, 1])
    return (draw.base_array(shape, draw.either("?", ["u1", "f4"]), flags),), {}


def choose(draw):
    shape, count = draw.shape(), draw.between(2, 4)
    dtype = draw.either(draw.pick(["i8", "u1", "?"]), ["u8", "f4", ">i4"])
    picks = draw.base_array(
        shape, dtype, draw.rng.integers(draw.either(0, [-1]), draw.either(count, [count + 1]), shape)
    )
    dtypes = [draw.either(draw.pick(["u1", "i2", "f4"]), NUMBERS) for _ in range(count)]
    choices = [draw.base_array(draw.pick([shape, shape, shape[1:] or shape]), dtype) for dtype in dtypes]
    choices[0] = draw.either(draw.pick([choices[0], choices[0], 7]), [300, -1, 2.5, 1e300, "x", [1]])
    return (picks, draw.pick([list, tuple])(choices)), draw.either({}, [{"mode": "wrap"}, {"out": draw.out(shape)}])


def triangle(draw):
    return (draw.array(draw.shape(2)),), draw.some(k=draw.integer(-8, 8))


def tile(draw):
    reps = [draw.integer(1, 3) for _ in range(draw.between(0, 4))] + [draw.either(2, [1, 1, 0])]
    return (draw.array(draw.shape()), draw.pick([reps, tuple(reps), reps[-1]])), {}


def repeat(draw):
    shape = draw.shape()
    dim = draw.pick([None, *range(len(shape))])
    extent = draw.either(int(np.prod(shape)) if dim is None else shape[dim], [2])
    counts = draw.rng.integers(draw.either(0, [-1]), 12, extent)
    counts[:1] = 3
    counts = np.minimum(counts, 4) if not draw.odd else counts
    vector = draw.array([extent], draw.either(draw.pick(["i8", "u1", ">i4"]), ["u8", "f4", "?"]), counts)
    repeats = draw.pick([draw.integer(1, 4), [2], vector, counts.tolist()])
    return (draw.array(shape), repeats), {"axis": draw.either(dim, [*ODD_INTEGERS, -1, 4])}


def roll(draw):
    shape, count = draw.shape(), draw.between(1, 3)
    shifts, axes = [draw.integer(-9, 9) for _ in range(count)], [draw.axis(len(shape)) for _ in range(count)]
    axis = draw.either(draw.pick([None, axes[0], axes, tuple(axes)]), [(0, 0, 0, 0)])
    return (draw.array(shape), draw.pick([shifts[0], shifts, tuple(shifts)])), {"axis": axis}


def pad(draw):
    shape = draw.shape()
    mode = draw.either(draw.pick(["constant", "edge", "wrap", "reflect", "symmetric"]), ["maximum", "other", None])
    most = [draw.either(extent - (mode == "reflect"), [9]) if extent > 1 else 3 for extent in shape]
    pairs = [(draw.between(0, limit), draw.between(0, limit)) for limit in most]
    alike = [draw.between(0, min(most, default=1)) for _ in range(2)]
    widths = draw.pick([pairs, pairs, np.array(pairs, int), [pair[:1] for pair in pairs], alike, alike[0]])
    keywords = {}
    if mode == "constant" or draw.strays():
        values = draw.either(7, [-1, 300, 1.5, np.nan, 1e30, 1j, "x", None, (1, 2), [[3]], np.float32(2), 2**70])
        keywords = draw.some(constant_values=values)
    if mode in ("reflect", "symmetric"):
        keywords |= draw.some(reflect_type=draw.either("even", ["odd"]))
    return (draw.array(shape), draw.either(widths, [-1, 1.0, (1, 2, 3), {0: 1}, np.uint8(1), [[[1]]]]), mode), keywords


CALLS = {
    "ascontiguousarray": contiguous,
    "asfortranarray": contiguous,
    "concat": concatenate,
    "tril": triangle,
    "triu": triangle,
} | {
    call.__name__: call
    for call in (
        *(copy, copyto, astype, concatenate, stack, hstack, vstack, dstack, column_stack),
        *(array, asarray, asanyarray, reshape, ravel, where, compress, put_along_axis),
        *(take, take_along_axis, tile, repeat, roll, pad, putmask, nonzero, choose),
    )
}
seeded = settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
seeds = st.integers(0, 2**32)


def arrays_in(values):
    for value in values:
        if isinstance(value, np.ndarray):
            yield value
        elif isinstance(value, (list, tuple)):
            yield from arrays_in(value)


def contents(array):
    array = np.asarray(array)
    has_stray_bytes = array.dtype.hasobject or array.dtype.names or array.dtype.char in "gG"
    return repr(array.tolist()) if has_stray_bytes else array.tobytes()


def outcome(function, arguments, keywords):
    """All that a caller can tell of a call: its error or result, its warnings, and what became of its arguments."""
    given = list(arrays_in([*arguments, *keywords.values()]))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments, **keywords)
        except Exception as error:
            return {"error": (type(error), str(error)), "arguments": [contents(array) for array in given]}
    facts = {
        "type": type(result),
        "warnings": [(warning.category, str(warning.message)) for warning in caught],
        "arguments": [contents(array) for array in given],
    }
    if type(result) is tuple:
        return facts | {"parts": [facts_of(part, given) for part in result]}
    return facts | facts_of(result, given)


def facts_of(result, given):
    if not isinstance(result, (np.ndarray, np.generic)):
        return {}
    return {
        "dtype": (result.dtype, result.dtype.metadata, str(result.dtype.descr)),
        "shape": result.shape,
        "strides": [step for step, extent in zip(result.strides, result.shape, strict=True) if extent > 1],
        "writable": result.flags.writeable,
        "is": [result is array for array in given],
        "shares": [np.shares_memory(result, array) for array in given],
        "contents": contents(result),
    }
