"""The suite's cases: calls, with what plain NumPy says that they give."""

import dataclasses
import importlib.util
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.exceptions import AxisError

import stridekit as sk
from stridekit.backends.backend import OPS


class Data(NamedTuple):
    """An argument that is put on the backend first. A plain NumPy array stays on the host."""

    array: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Case:
    """One call of an op. Where it `raises`, `expected` gives only the shape and dtype for an `out`."""

    op: str  # This names the function in `stridekit`.
    label: str  # This tells the case from the op's other cases.
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    expected: Any  # This is an array, or a tuple of arrays if the op has several results.
    raises: type[Exception] | None = None
    is_extra: bool = False  # If this is set, the case uses a feature of its op that a backend need not have.

    def __repr__(self) -> str:
        return f"{self.op}-{self.label}".rstrip("-").replace(" ", "_")

    def call(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the op. Of a `QuantizedArray`, return only the values."""
        result = getattr(sk, self.op)(*arguments, **keywords)
        return result.values if isinstance(result, sk.QuantizedArray) else result

    @property
    def results(self) -> tuple[np.ndarray, ...]:
        """The expected arrays, as a tuple even if there is only one."""
        return self.expected if isinstance(self.expected, tuple) else (self.expected,)

    @property
    def inputs(self) -> list[np.ndarray]:
        """The arrays that are sent to the backend before the call."""
        values = (*self.arguments, *self.keywords.values())
        items = [item for value in values for item in (value if isinstance(value, list) else [value])]
        return [item.array for item in items if isinstance(item, Data)]

    @property
    def sets_values(self) -> bool:
        return not self.op.startswith("empty")

    @property
    def takes_out(self) -> bool:
        return self.sets_values and not self.is_in_place

    @property
    def is_in_place(self) -> bool:
        return self.op == "assign"

    @property
    def is_optional(self) -> bool:
        """Whether a backend may refuse the call without saying so beforehand."""
        return self.is_extra or "nan" in self.keywords or self.op in _OPTIONAL

    @property
    def keeps_order(self) -> bool:
        """Whether the result takes its memory order from the input."""
        return self.op == "empty_like"

    @property
    def needs_c_order(self) -> bool:
        return self.op == "as_strided_copy"

    @property
    def raises_on_values(self) -> bool:
        """Whether only the values of indices on the backend make this call a bad one."""
        return self.raises is IndexError and len(self.inputs) > 1 and not self.is_in_place

    @property
    def needs(self) -> set[str]:
        """What the call asks of a backend, in the words of `refuses`."""
        needs = {self.op, *_dtype_names([*self.inputs, *self.results])}
        data = [*(self.inputs if self.op in ("cat", "stack", "collate") else self.inputs[:1]), *self.results]
        if self.sets_values and (len({array.dtype for array in data}) > 1 or "scale" in self.keywords):
            needs |= {f"convert:{name}" for name in _dtype_names(data)}
        if self.op == "empty_strided" or not all(result.flags.c_contiguous for result in self.results):
            needs.add("strides")
        return needs


_OPTIONAL = {"collate", "flip", "pad", "rearrange", "repeat_interleave", "roll", "tile"}
_OPTIONAL |= {"assign", "index", "index_copy", "quantize_dynamic", "scatter", "where"}
_EXTENSIONS = ("bfloat16", "float8_e4m3fn", "float8_e5m2", "int4", "uint4")
_NUMBERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64")
_RECORD = np.dtype([("a", "u1"), ("b", "<u4")])


def _dtype_names(arrays: list[np.ndarray]) -> set[str]:
    """Return the names by which `refuses` knows the dtypes of the arrays."""
    dtypes = {array.dtype for array in arrays}
    names = {
        "record" if dtype.names else "bytes" if dtype.kind == "S" else dtype.name.split("[")[0] for dtype in dtypes
    }
    return names | {"byteswapped" for dtype in dtypes if not dtype.isnative}


def _case(op: str, label: str, expected: Any, /, *arguments: Any, **keywords: Any) -> Case:
    """Return a case that must give `expected` in C order. A list stands for several results."""
    if isinstance(expected, list):
        return Case(op, label, arguments, keywords, tuple(np.array(part, order="C") for part in expected))
    return Case(op, label, arguments, keywords, np.array(expected, order="C"))


def _error_case(
    kind: type[Exception], op: str, label: str, like: np.ndarray, /, *arguments: Any, **keywords: Any
) -> Case:
    """Return a case that must raise `kind`. `like` gives the shape and dtype for its `out`."""
    return Case(op, label, arguments, keywords, like, kind)


def _optional_case(case: Case) -> Case:
    """Return a case that any backend may refuse."""
    return dataclasses.replace(case, is_extra=True)


def _ramp(*shape: int, dtype: Any = "float32") -> np.ndarray:
    """Return an array that counts up from 1 in C order."""
    return np.arange(1, math.prod(shape) + 1).reshape(shape).astype(dtype)


def _noise(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return an array of seeded random bits, which may include NaNs with payloads."""
    dtype = np.dtype(dtype)
    raw = np.random.default_rng(0).integers(0, 2 if dtype.kind == "b" else 256, math.prod(shape) * dtype.itemsize)
    return raw.astype(np.uint8).view(dtype).reshape(shape)


def _widths() -> Iterator[Case]:
    """Yield cases for each primitive at each element width. The extents are odd, so that rows end inside words."""
    for dtype in ("bool", "uint8", "int16", ">i2", "S3", "float32", _RECORD, "float64", "M8[s]", "complex128"):
        x = _noise((3, 5, 7), dtype)
        label = "record" if dtype is _RECORD else str(dtype)
        below = np.tri(5, 7, 1, bool)
        lower = np.zeros_like(x)
        lower[:, below] = x[:, below]
        yield _case("permute_copy", label, x.transpose(2, 0, 1), Data(x), (2, 0, 1))
        yield _case("slice_copy", label, x[:, :, 5::-2], Data(x), 2, 5, None, -2)
        yield _case("index_select", label, x[:, :, [6, 0, 3]], Data(x), 2, np.array([6, 0, 3]))
        yield _case("where", label, np.where(below, x, x[::-1]), Data(below), Data(x), Data(x[::-1]))
        yield _case("index_copy", label, x[:, ::-1], Data(x), 1, np.arange(5)[::-1], Data(x))
        yield _case("tril", label, lower, Data(x), 1)
    words = np.array([["a", 1], [None, 2.5]], object)
    yield _case("transpose_copy", "object", words.T, Data(words), 0, 1)


def _views() -> Iterator[Case]:
    x = _ramp(3, 4, 5)
    scalar = _ramp()
    empty = _ramp(2, 0, 3)
    for label, array in (("3-d", x), ("0-d", scalar), ("empty", empty)):
        yield _case("copy", label, array, Data(array))
        yield _case("unsqueeze_copy", label, array[..., None], Data(array), -1)
        yield _case("transpose_copy", label, array.T, Data(array), 0, -1)
        yield _case("view_copy", label, array.reshape(1, -1), Data(array), (1, array.size))
    wide = _noise((70, 131), "uint16")
    deep = _ramp(2, 1, 2, 3, 1, 2, 2, 2, 3)
    yield _case("transpose_copy", "several tiles", wide.T, Data(wide), 0, 1)
    yield _case("permute_copy", "9-d", deep.T, Data(deep), tuple(range(9))[::-1])
    yield _case("view_copy", "regrouped", x.reshape(2, 10, 3), Data(x), (2, -1, 3))
    yield _case("expand_copy", "", np.broadcast_to(x[:, :1], (2, 3, 4, 5)), Data(x[:, :1]), (2, -1, 4, 5))
    yield _case("expand_copy", "to empty", _ramp(0, 3), Data(scalar), (0, 3))
    yield _case("squeeze_copy", "all", deep.squeeze(), Data(deep))
    yield _case("squeeze_copy", "named", deep[:, 0], Data(deep), (0, 1))
    yield _case("select_copy", "", x[:, -2], Data(x), 1, -2)
    yield _case("select_copy", "to 0-d", x[0, 0, 3], Data(x[0, 0]), 0, 3)
    yield _case("slice_copy", "past the end", x[:, 1:], Data(x), 1, 1, 99)
    yield _case("slice_copy", "to empty", x[2:1], Data(x), 0, 2, 1)
    for offset, first, second in ((0, 0, 1), (1, 2, 0), (-2, 1, 2), (9, 0, 2)):
        yield _case("diagonal_copy", str(offset), x.diagonal(offset, first, second), Data(x), offset, first, second)
    flat = x.ravel()
    yield _case("as_strided_copy", "windows", flat[np.add.outer([2, 3, 4], [0, 7])], Data(x), (3, 2), (1, 7), 2)
    yield _case("as_strided_copy", "backwards", flat[[50, 30, 10]], Data(x), (3,), (-20,), 50)
    for diagonal in (-9, -1, 0, 2, 9):
        yield _case("tril", str(diagonal), np.tril(x, diagonal), Data(x), diagonal)
        yield _case("triu", str(diagonal), np.triu(x, diagonal), Data(x), diagonal)
    yield _case("triu", "empty", empty, Data(empty))
    image = _ramp(2, 12, 3, 5)
    for mode, split, order in (("CRD", (3, 2, 2), (0, 1, 4, 2, 5, 3)), ("DCR", (2, 2, 3), (0, 3, 4, 1, 5, 2))):
        shuffled = image.reshape(2, *split, 3, 5).transpose(order).reshape(2, 3, 6, 10)
        yield _case("pixel_shuffle", mode, shuffled, Data(image), 2, mode=mode)
        yield _case("pixel_unshuffle", mode, image, Data(shuffled), 2, mode=mode)
    yield _case("pixel_unshuffle", "empty", _ramp(0, 18, 2, 2), Data(_ramp(0, 2, 6, 6)), 3)
    yield _error_case(AxisError, "transpose_copy", "bad dim", x, Data(x), 0, 3)
    yield _error_case(ValueError, "permute_copy", "dim twice", x, Data(x), (0, 0, 1))
    yield _error_case(ValueError, "as_strided_copy", "past the end", _ramp(3), Data(x), (3,), (30,))
    yield _error_case(IndexError, "select_copy", "bad index", x[0], Data(x), 0, 3)


def _patterns() -> Iterator[Case]:
    x = _ramp(3, 4, 5, dtype="int16")
    scalar = _ramp()
    empty = _ramp(2, 0)
    yield _case("flip", "", x[::-1, :, ::-1], Data(x), (0, -1))
    yield _case("flip", "0-d", scalar, Data(scalar), 0)
    yield _case("tile", "fewer counts", np.tile(x, (2, 3)), Data(x), (2, 3))
    yield _case("tile", "more counts", np.tile(x[0], (2, 1, 3)), Data(x[0]), (2, 1, 3))
    yield _case("tile", "to empty", x[:, :, :0], Data(x), 0)
    yield _case("repeat_interleave", "", x.repeat(3, 1), Data(x), 3, 1)
    yield _case("repeat_interleave", "flat", x.repeat(2), Data(x), 2)
    yield _case("repeat_interleave", "uneven", x.repeat([2, 0, 1, 3, 0], 2), Data(x), [2, 0, 1, 3, 0], -1)
    yield _case("roll", "", np.roll(x, (1, -7), (0, 2)), Data(x), (1, -7), (0, 2))
    yield _case("roll", "flat", np.roll(x, 27), Data(x), 27)
    yield _case("roll", "empty", empty, Data(empty), 1, 1)
    widths = ((1, 0), (2, 2), (0, 3))
    yield _case("pad", "constant", np.pad(x, widths, constant_values=-7), Data(x), widths, value=-7)
    yield _case("pad", "empty", np.pad(empty, 1), Data(empty), 1)
    for mode in ("edge", "wrap", "reflect", "symmetric"):
        yield _case("pad", mode, np.pad(x, widths, mode), Data(x), widths, mode)
        yield _case("pad", f"wide {mode}", np.pad(x, ((14, 14), (0, 0), (0, 0)), mode), Data(x), {0: (14, 14)}, mode)
    yield _error_case(ValueError, "pad", "flat pair", x[0], Data(x[0]), (1, 1))
    yield _error_case(ValueError, "repeat_interleave", "negative", x, Data(x), [2, -1, 2], 0)
    yield _error_case(AxisError, "roll", "bad dim", x, Data(x), 1, 3)


def _joins() -> Iterator[Case]:
    a = _ramp(3, 5, dtype="uint8")
    b = _ramp(3, 2, dtype="uint8") + 100
    empty = _ramp(0)
    floats = -_ramp(2, 5)
    yield _case("cat", "", np.concatenate([a, b, a], 1), [Data(a), Data(b), Data(b[:, :0]), Data(a)], -1)
    yield _case("cat", "skips (0,)", a, [Data(empty), Data(a)], 1)
    yield _case("cat", "promotes", np.concatenate([a, floats]), [Data(a), Data(floats)])
    yield _case("cat", "casts", np.concatenate([a, a]).astype("int32"), [Data(a), Data(a)], dtype="int32")
    for dim in (0, 1, 2):
        yield _case("stack", str(dim), np.stack([a, a + 20, a + 40], dim), [Data(a), Data(a + 20), Data(a + 40)], dim)
    yield _case("split_copy", "", np.split(a, [2, 4], 1), Data(a), 2, 1)
    yield _case("split_with_sizes_copy", "", np.split(a, [1, 1], 0), Data(a), (1, 0, 2))
    yield _case("unbind_copy", "", list(a.T), Data(a), 1)
    yield _error_case(ValueError, "cat", "shapes differ", a, [Data(a), Data(b)], 0)
    yield _case("add", "", floats + 2 * floats[0], Data(floats), Data(floats[0]), alpha=2)


def _gathers() -> Iterator[Case]:
    x = _ramp(3, 4, 5)
    weight = _ramp(6, 5, dtype="float16")
    for dtype in _NUMBERS[:8]:
        index = np.array([3, 0, 3, 1, 2], dtype)
        yield _case("index_select", f"{dtype} index", x[:, index], Data(x), 1, Data(index))
    yield _case("index_select", "negative", x[[-1, 0, -3]], Data(x), 0, Data(np.array([-1, 0, -3], "int32")))
    yield _case("index_select", "0-d index", x[..., 2:3], Data(x), -1, 2)
    yield _case("index_select", "no indices", x[:0], Data(x), 0, [])
    tokens = np.array([[5, 0, 2], [2, 2, 1]], "int32")
    yield _case("embedding", "", weight[tokens], Data(weight), Data(tokens))
    yield _case("embedding", "casts", weight[tokens].astype("float32"), Data(weight), tokens, dtype="float32")
    indices = (_ramp(2, 6, 4, dtype="int32") * 5 % 7 - 3).astype("int32")
    yield _case("gather", "", np.take_along_axis(x[:2, :, :4], indices, 1), Data(x), 1, Data(indices))
    yield _case("gather", "host index", np.take_along_axis(x[:2, :, :4], indices, 1), Data(x), 1, indices)
    dim_numbers = {"offset_dims": (1, 2), "start_index_map": (1, 2), "operand_batching_dims": (0,)}
    dim_numbers["start_indices_batching_dims"] = (0,)
    starts = np.array([[0, 2], [2, 0], [1, 1]], "int32")
    out_of_range = np.array([[-4, 9], [3, 0], [1, 1]], "int32")
    crops = np.stack(
        [image[row : row + 2, column : column + 3] for image, (row, column) in zip(x, starts, strict=True)]
    )
    yield _case("gather_slices", "crops", crops, Data(x), Data(starts), (1, 2, 3), **dim_numbers)
    yield _case("gather_slices", "clips", crops, Data(x), Data(out_of_range), (1, 2, 3), mode="clip", **dim_numbers)
    yield _error_case(
        IndexError, "gather_slices", "bad start", crops, Data(x), Data(out_of_range), (1, 2, 3), **dim_numbers
    )
    for label, bad in (
        ("high", np.array([0, 3], "int32")),
        ("low", np.array([0, -4], "int32")),
        ("wide", np.array([0, 2**32 + 1], "int64")),
    ):
        yield _error_case(IndexError, "index_select", f"{label} index", x[:2], Data(x), 0, Data(bad))
    yield _error_case(IndexError, "index_select", "largest uint64", x[:1], Data(x), 0, np.array([2**64 - 1], "uint64"))
    yield _error_case(IndexError, "index_select", "bad index for empty", x[:1, :0], Data(x[:, :0]), 0, [3])
    yield _error_case(IndexError, "embedding", "negative", weight[:2], Data(weight), Data(np.array([0, -1], "int32")))
    yield _error_case(IndexError, "gather", "bad index", x[:1, :1, :1], Data(x), 1, Data(np.array([[[4]]], "int32")))
    yield _error_case(TypeError, "index_select", "float index", x[:1], Data(x), 0, [1.0])


def _assigned(x: np.ndarray, key: Any, value: Any) -> np.ndarray:
    """Return a copy of `x` after ``x[key] = value``."""
    result = x.copy()
    result[key] = value
    return result


def _writes() -> Iterator[Case]:
    x = _ramp(3, 4, 5)
    keys = {
        "slices": np.s_[1:, None, ..., ::-2],
        "integers": (2, -1, 0),
        "indices": np.s_[:, [3, -4]],
        "indices that broadcast": np.s_[:, [[3], [0]], [1, 4, 2]],
        "indices apart": np.s_[-1, ::2, [1, 4, 2]],
        "mask": x % 3 == 0,
        "mask of rows": x[..., 0] > 20,
        "mask of columns": np.s_[..., x[0, 0] > 2],
        "nothing": x < 0,
    }
    for label, key in keys.items():
        yield _case("index", label, x[key], Data(x), key)
        yield _case("assign", label, _assigned(x, key, -x[key]), Data(x), key, Data(np.array(-x[key])))
        yield _case("assign", f"scalar to {label}", _assigned(x, key, 0.5), Data(x), key, 0.5)
    yield _case("assign", "casts", _assigned(x, [2, 0], x[0, 0]), Data(x), [2, 0], Data(_ramp(5, dtype="int16")))
    for op, value in (("index", ()), ("assign", (0,))):
        yield _error_case(IndexError, op, "bad index", x[:2], Data(x), [0, 3], *value)
        yield _error_case(IndexError, op, "bad mask", x, Data(x), np.ones(4, bool), *value)
    yield _error_case(ValueError, "assign", "bad shape", x, Data(x), 0, [1, 2])
    index = np.array([3, 0, -1], "int32")
    rows = -_ramp(3, 3, 5)
    last = _assigned(x, np.s_[:, [0, 3]], rows[:, 1:])
    yield _case("index_copy", "repeats", last, Data(x), 1, Data(index), Data(rows))
    yield _case("index_copy", "no indices", x, Data(x), 0, [], Data(x[:0]))
    yield _error_case(IndexError, "index_copy", "bad index", x, Data(x), 1, Data(index + 1), Data(rows))
    spread = np.broadcast_to(index[:, None], (2, 3, 4))
    last = _assigned(x, np.s_[:2, [0, 3], :4], rows[:2, 1:, :4])
    yield _case("scatter", "repeats", last, Data(x), 1, Data(spread), Data(rows))
    yield _case("scatter", "scalar", _assigned(x, np.s_[:2, [0, 3], :4], 7), Data(x), 1, spread, 7)
    yield _error_case(IndexError, "scatter", "bad index", x, Data(x), 1, Data(spread + 1), Data(rows))
    yield _case("where", "broadcasts", np.where(x[..., :1] > 9, x, x[0, 0]), x[..., :1] > 9, Data(x), Data(x[0, 0]))
    yield _case("where", "scalar", np.where(x > 9, 0, x), Data(x > 9), 0, Data(x))
    yield _error_case(ValueError, "where", "shapes differ", x, Data(x > 9), Data(x), Data(rows))


def _casts() -> Iterator[Case]:
    small = np.array([[0, 1, 2], [7, 100, 127]])
    for dtype in ("bool", *_NUMBERS, ">i2", "complex64"):
        yield _case("to_copy", f"to {dtype}", small.astype(dtype), Data(small.astype("float32")), dtype)
        if dtype != "complex64":
            yield _case("to_copy", f"from {dtype}", small.astype(dtype).astype("f4"), Data(small.astype(dtype)), "f4")
    floats = np.array([-3.5, 2.5, 2.75, 3.5, 300, np.nan, np.inf], "float32")
    integers = np.array([-1, 5, 300], "int32")
    yield _case("to_copy", "truncates", np.array([0, 2, 2, 3, 255, 0, 255], "uint8"), Data(floats), "uint8")
    yield _case("reorder", "rounds", np.array([-4, 2, 3, 4, 127, 0, 127], "int8"), Data(floats), "a", "a", dtype="int8")
    codes = np.array([-4, 2, 3, 4, 127, -128, 127], "int8")
    yield _case("reorder", "nan", codes, Data(floats), "a", "a", dtype="int8", nan=-128)
    yield _case("to_copy", "wraps", np.array([255, 5, 44], "uint8"), Data(integers), "uint8")
    yield _case("reorder", "saturates", np.array([0, 5, 255], "uint8"), Data(integers), "a", "a", dtype="uint8")
    x = _ramp(2, 3, 4, 5)
    last = np.ascontiguousarray(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    yield Case("to_copy", "channels_last", (Data(x),), {"memory_format": "channels_last"}, last)
    yield Case("to_dim_order_copy", "", (Data(x), (0, 2, 3, 1)), {"dtype": "int16"}, last.astype("int16"))
    yield _case("to_dim_order_copy", "C order", x, Data(x), (0, 1, 2, 3))


def _blocked(x: np.ndarray, block: int) -> np.ndarray:
    """Return `x`, which is in the layout nchw, in the layout nChw<block>c."""
    padded = np.pad(x, ((0, 0), (0, -x.shape[1] % block), (0, 0), (0, 0)))
    return np.moveaxis(padded.reshape(len(x), -1, block, *x.shape[2:]), 2, -1)


def _reorders() -> Iterator[Case]:
    x = _ramp(2, 7, 3, 2, dtype="uint8")
    sizes = {"c": 7}
    yield _case("reorder", "plain", x.transpose(0, 2, 3, 1), Data(x), "nchw", "nhwc")
    yield _case("reorder", "to blocks", _blocked(x, 4), Data(x), "abcd", "aBcd4b")
    yield _case("reorder", "from blocks", x, Data(_blocked(x, 4)), "nChw4c", "nchw", sizes=sizes)
    yield _case("reorder", "other blocks", _blocked(x, 3), Data(_blocked(x, 4)), "nChw4c", "nChw3c", sizes=sizes)
    yield _case("reorder", "casts", _blocked(x, 8).astype("float32"), Data(x), "nchw", "nChw8c", dtype="float32")
    yield _case("reorder", "empty", _ramp(0, 2, 3, 2, 4, dtype="uint8"), Data(x[:0]), "nchw", "nChw4c")
    scale = 2 ** np.arange(-3, 4, dtype="float32")
    scaled = _blocked(x * scale[:, None, None] + np.float32(1), 4)
    for label, vector in (("scales", scale), ("scales on the backend", Data(scale))):
        yield _case(
            "reorder", label, scaled, Data(x), "nchw", "nChw4c", dtype="float32", scale=vector, shift=1, dim="c"
        )
    yield _error_case(ValueError, "reorder", "other letters", x, Data(x), "nchw", "abcd")


def _batches() -> Iterator[Case]:
    x = _ramp(4, 6, 3, dtype="uint8")
    scale = np.array([0.5, 1, 4], "float32")
    patches = x.reshape(2, 2, 6, 3).transpose(0, 2, 3, 1).reshape(12, 6)
    yield _case("rearrange", "patches", patches, Data(x), "(h p) w c -> (h w) (c p)", p=2)
    yield _case("rearrange", "repeats", x.repeat(2, 0), Data(x), "h ... -> (h 2) ...")
    planes = (x * scale).transpose(2, 0, 1)
    scaling = {"dtype": "float32", "scale": scale}
    yield _case("rearrange", "scales", planes, Data(x), "h w c -> c h w", along="c", **scaling)
    yield _error_case(ValueError, "rearrange", "does not divide", x, Data(x), "(h p) w c -> h p w c", p=3)
    items = [Data(x), Data(x[:1])]
    yield _case("collate", "rows", np.stack([x, np.pad(x[:1], ((3, 0), (0, 0), (0, 0)))]), items, align="end")
    batch = np.stack([planes, np.pad(planes[:, :1], ((0, 0), (0, 3), (0, 0)), constant_values=-1)])
    yield _case("collate", "pads", batch, items, "hwc", "chw", fill=-1, dim="c", **scaling)
    yield _case("collate", "alike", np.stack([planes] * 2), [Data(x)] * 2, "hwc", "chw", dim="c", **scaling)
    yield _error_case(ValueError, "collate", "too large", np.stack([x, x]), items, size={0: 3})


def _quantizations() -> Iterator[Case]:
    """Yield the cases of quantization.

    The scales are powers of two, so that a backend whose division is not exact still gives these values.
    """
    x = (_ramp(3, 7) - 11) * np.float32(3.25)
    rows = np.array([0.125, 0.5, 4], "float32")
    blocks = 2 ** (_ramp(3, 3) - 5)
    for label, scale, spread, zero, keywords in (
        ("per tensor", 0.5, np.float32(0.5), 3, {}),
        ("per channel", rows, rows[:, None], np.array([1, -2, 3], "int8"), {"dim": 0}),
        ("per block", Data(blocks), blocks.repeat(3, 1)[:, :7], -1, {"dim": 1, "block_size": 3}),
    ):
        zeros = np.array(zero, "float32").reshape(-1, 1)
        q = np.clip(np.rint(x / spread) + zeros, -128, 127).astype("int8")
        yield _case("quantize", label, q, Data(x), scale, zero, **keywords)
        yield _case("dequantize", label, (q - zeros) * spread, Data(q), scale, zero, **keywords)
    edges = np.array([0.5, 1.5, 2.5, -0.5, np.nan, 3e9, -np.inf], "float32")
    yield _case("quantize", "edges", np.array([1, 3, 3, 1, 1, 255, 0], "uint8"), Data(edges), 1, 1, "uint8")
    yield _case("quantize", "scale 0", np.full(7, 9, "int16"), Data(edges), 0, 9, "int16")
    yield _error_case(ValueError, "quantize", "infinite scale", x.astype("int8"), Data(x), np.inf)
    tiles = 2 ** (_ramp(2, 4) - 5)
    q = np.clip(np.rint(x / tiles.repeat(2, 0).repeat(2, 1)[:3, :7]), -128, 127).astype("int8")
    yield _case("quantize", "tiles", q, Data(x), tiles, dim=(0, 1), block_size=2)
    yield _case("dequantize", "broadcast", q * rows[:, None], Data(q), rows[:, None])
    yield _optional_case(
        _case("quantize", "limits", np.rint(x).clip(-7, 9).astype("int8"), Data(x), 1, quant_min=-7, quant_max=9)
    )
    yield _optional_case(_case("quantize", "fractional zero point", np.rint(x + 0.25).astype("int8"), Data(x), 1, 0.25))
    even = np.array([[127, -3, 0, 64], [0, 0, 31.75, -8]], "float32")
    q = np.array([[127, -3, 0, 64], [0, 0, 127, -32]], "int8")
    yield _case("quantize_dynamic", "per channel", q, Data(even), dim=0)
    yield _case(
        "quantize_dynamic",
        "minmax",
        np.array([0, 255, 5], "uint8"),
        Data(np.array([-10, 500, 0], "float32")),
        "uint8",
        scheme="minmax",
    )
    if importlib.util.find_spec("ml_dtypes"):
        import ml_dtypes

        packed = np.array([[0x21, 0xF7], [0x08, 0x30]], "uint8")
        values = np.array([[1, 2, 7, -1], [-8, 0, 0, 3]], "float32")
        yield _optional_case(_case("quantize", "packed", packed, Data(values), 1, 0, "int4", packed=True))
        yield _optional_case(_case("dequantize", "packed", values / 2, Data(packed), 0.5, packed="int4"))
        floats = np.clip(x * 16, -448, 448).astype(ml_dtypes.float8_e4m3fn)
        yield _optional_case(_case("quantize", "float8", floats, Data(x), 1 / 16, 0, "float8_e4m3fn"))


def _extensions() -> Iterator[Case]:
    """Yield the cases that need the dtypes of `ml_dtypes`."""
    import ml_dtypes

    values = np.array([[-6, 0, 1], [2, 3, 7]], "float32")
    for name in _EXTENSIONS[:4]:
        narrow = values.astype(getattr(ml_dtypes, name))
        yield _case("transpose_copy", name, narrow.T, Data(narrow), 0, 1)
        yield _case("to_copy", f"to {name}", narrow, Data(values), name)
        yield _case("to_copy", f"from {name}", values, Data(narrow), "float32")
    q = _ramp(3, 3, dtype=ml_dtypes.uint4)
    packed = np.array([0x21, 0x43, 0x65, 0x87, 0x09], "uint8")
    yield _case("pack_int4", "", packed, Data(q))
    yield _case("unpack_int4", "", q, Data(packed), (3, 3), "uint4")


def _factories() -> Iterator[Case]:
    x = _ramp(2, 3, 4, 5, dtype="int16")
    last = np.empty((2, 4, 5, 3), "int16").transpose(0, 3, 1, 2)
    yield _case("empty", "", x, x.shape, "int16")
    yield _case("empty", "0-d", _ramp(), ())
    yield _case("empty", "empty", _ramp(2, 0), (2, 0))
    yield Case("empty", "channels_last", (x.shape, "int16"), {"memory_format": "channels_last"}, last)
    yield _case("empty_like", "", x.astype("uint8"), Data(x), "uint8")
    yield Case("empty_strided", "", ((2, 3), (1, 4)), {}, _ramp(3, 4).T[:2])
    yield _case("empty_affine_quantized", "", x.astype("uint8"), x.shape, scale=0.5, zero_point=3)
    yield _error_case(ValueError, "empty", "negative size", x, (2, -1))


_FAMILIES = [_widths, _views, _patterns, _joins, _gathers, _writes]
_FAMILIES += [_casts, _reorders, _batches, _quantizations, _factories]
if importlib.util.find_spec("ml_dtypes"):
    _FAMILIES.append(_extensions)
CASES = tuple(case for family in _FAMILIES for case in family())

_DTYPES = {*_EXTENSIONS, *_dtype_names([array for case in CASES for array in (*case.inputs, *case.results)])}
FEATURES = frozenset({"out", "strides", *OPS, *_DTYPES, *(f"convert:{name}" for name in _DTYPES)})
