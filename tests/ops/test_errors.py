"""Each refusal has its type, and a message with the op, the argument, its value and what would fit."""

import numpy as np
import pytest
from numpy.exceptions import AxisError

import stridekit as sk

X, IMAGE, ROW = np.zeros((3, 6)), np.zeros((4, 6, 6)), np.zeros(6)
HUGE, DEEP = np.broadcast_to(np.uint8(0), 2**62), np.zeros((1,) * 64)
PLAIN = sk.Layout("ab", a=3, b=6)


def slices(**changes):
    good = {"start_indices": [[0], [1]], "slice_sizes": (1, 6), "offset_dims": (1, 2), "start_index_map": (0,)}
    return sk.gather_slices(X, **{**good, **changes})


# Each message begins with the text given here.
REFUSALS = {
    AxisError: [
        ("transpose_copy: dim1 is 2, but it must be from -2 to 1", lambda: sk.transpose_copy(X, 0, 2)),
        ("permute_copy: a dim in dims (0, -3) is -3, but it must be from -2 to 1", lambda: sk.permute_copy(X, (0, -3))),
        ("select_copy: dim is 0, but a 0-d array has no dims", lambda: sk.select_copy(1, 0, 0)),
        ("slice_copy: dim is 0, but a 0-d array has no dims", lambda: sk.slice_copy(1)),
        ("unsqueeze_copy: dim is 3, but it must be from -3 to 2", lambda: sk.unsqueeze_copy(X, 3)),
        ("diagonal_copy: dim2 is 1, but it must be from -1 to 0", lambda: sk.diagonal_copy(ROW)),
        ("stack: dim is -3, but it must be from -2 to 1", lambda: sk.stack([ROW], -3)),
        ("gather: dim is 1, but it must be from -1 to 0", lambda: sk.gather(1, 1, 0)),
        ("quantize: dim is 2, but it must be from -2 to 1", lambda: sk.quantize(X, 1, dim=2)),
        ("gather_slices: index_vector_dim is 3, but", lambda: slices(index_vector_dim=3)),
    ],
    IndexError: [
        ("select_copy: index is 3, which is out of range for the extent 3 of dim 0", lambda: sk.select_copy(X, 0, 3)),
        (
            "index_select: index has the value -4, which is out of range; it must be from -3 to 2",
            lambda: sk.index_select(X, 0, [0, -4]),
        ),
        (
            "index_select: index has the value 0, which is out of range; there is nothing",
            lambda: sk.index_select([], 0, [0]),
        ),
        ("index_select: index has the value 5,", lambda: sk.index_select(X[:, :0], 0, [5])),
        (f"index_select: index has the value {2**70},", lambda: sk.index_select(X, 0, 2**70)),
        (f"index_select: index has the value {2**63},", lambda: sk.index_select(X, 0, [2**63, -1])),
        (
            "embedding: indices has the value -1, which is out of range; it must be from 0 to 2",
            lambda: sk.embedding(X, -1),
        ),
        ("embedding: indices has the value 3,", lambda: sk.embedding(X[:, :0], [3])),
        (
            "gather: index has the value 6, which is out of range; it must be from -6 to 5",
            lambda: sk.gather(X, 1, [[6]]),
        ),
        (
            "gather_slices: start_indices has the value 1, which is out of range; it must be from 0 to 0",
            lambda: slices(slice_sizes=(3, 6)),
        ),
        ("gather_slices: start_indices has the value 9,", lambda: slices(start_indices=[[9]], slice_sizes=(1, 0))),
        ("Layout.offset: b is 6, which is out of range for size 6", lambda: PLAIN.offset(a=0, b=6)),
    ],
    TypeError: [
        ("copy: x is of type NoneType, but it must be an array", lambda: sk.copy(None)),
        ("copy: x is of type dict, but it must be an array", lambda: sk.copy({})),
        ("copy: x is or holds a masked array", lambda: sk.copy([np.ma.zeros(2)])),
        ("copy: x is or holds a masked array", lambda: sk.copy([[[np.zeros(2)], [np.ma.zeros(2)]]])),
        ("copy() takes", lambda: sk.copy(X, X)),
        ("tril: diagonal is 1.0, but it must be an integer", lambda: sk.tril(X, 1.0)),
        ("permute_copy: dims is {0, 1}, but it must be a sequence of integers", lambda: sk.permute_copy(X, {0, 1})),
        ("permute_copy: dims is frozenset({0, 1}), but", lambda: sk.permute_copy(X, frozenset({0, 1}))),
        ("cat: arrays is of type int, but it must be a sequence of arrays", lambda: sk.cat(3)),
        ("cat: arrays[1] is of type object,", lambda: sk.cat([X, object()])),
        (
            "cat: arrays[0] has dtype float64, which casting='same_kind' does not take to int32",
            lambda: sk.cat([X], dtype="i4"),
        ),
        ("cat: arrays[2] has dtype complex128, which", lambda: sk.cat([[], X, X * 1j], dtype="f8")),
        (
            "stack: arrays have dtypes float64, datetime64[s], and none holds all",
            lambda: sk.stack([X, np.zeros((3, 6), "M8[s]")]),
        ),
        (
            "unbind_copy: out is of type ndarray, but it must be a list or tuple",
            lambda: sk.unbind_copy(X, out=X.copy()),
        ),
        ("to_copy: dtype is 'float7', which is not a NumPy dtype", lambda: sk.to_copy(X, "float7")),
        ("to_copy: dtype is 'f4,,', which is not a NumPy dtype", lambda: sk.to_copy(X, "f4,,")),
        ("to_copy: dtype is '(2,)f4', but no array has a dtype with a shape", lambda: sk.to_copy(X, "(2,)f4")),
        ("to_copy: dtype is <U0, but from object it needs a length", lambda: sk.to_copy([None], "U")),
        ("to_copy: memory_format is None, but it must be one of", lambda: sk.to_copy(X, memory_format=None)),
        ("index_select: index has dtype bool, but it must hold integers", lambda: sk.index_select(X, 0, [True])),
        ("embedding: indices has dtype float64, but it must hold integers", lambda: sk.embedding(X, [1.0])),
        ("gather: index has dtype float64,", lambda: sk.gather(ROW, 0, np.array([]))),
        ("reorder: src is 3, but it must be a tag", lambda: sk.reorder(X, 3, "ab")),
        (
            "reorder: sizes is (3, 6), but it must map letters to extents",
            lambda: sk.reorder(X, "ab", "ba", sizes=(3, 6)),
        ),
        (
            "reorder: x has dtype uint8, so scale and shift need dtype or out",
            lambda: sk.reorder(X.astype("u1"), "ab", "ba", scale=2),
        ),
        ("reorder: x has dtype <U1, but scale and shift need numbers", lambda: sk.reorder(["a"], "a", "a", scale=2)),
        (
            "reorder: dim is 1, but it must be one of the letters ['a', 'b']",
            lambda: sk.reorder(X, "ab", "ba", scale=ROW, dim=1),
        ),
        (
            "reorder: scale has dtype complex128, but it must hold real numbers",
            lambda: sk.reorder(X, "ab", "ba", scale=1j),
        ),
        ("Layout: the size of 'a' is 2.0, but it must be an integer", lambda: sk.Layout("a", a=2.0)),
        ("Reorder: src is 'ab' and dst is 'ba', but both must be a Layout", lambda: sk.Reorder("ab", "ba", "f4")),
        ("Reorder: x has dtype float64, but the plan is for float32", lambda: sk.Reorder(PLAIN, PLAIN, "f4")(X)),
        ("Reorder: x has dtype StringDType(), but the plan", lambda: sk.Reorder(PLAIN, PLAIN, "f4")(X.astype("T"))),
        ("quantize: dtype is int64, but it must be an integer of 2 to 32 bits", lambda: sk.quantize(X, 1, 0, "i8")),
        ("quantize: zero_point has dtype complex128, but it must hold real", lambda: sk.quantize(X, 1, 0.5j)),
        ("dequantize: q has dtype float64, but it must hold integers", lambda: sk.dequantize(X, 1)),
        ("dequantize: dtype is int8, but it must be a float dtype", lambda: sk.dequantize([1], 1, 0, "i1")),
        ("pack_int4: q has dtype int8, but it must be int4 or uint4", lambda: sk.pack_int4(np.int8([1]))),
        ("unpack_int4: packed has dtype float64, but it must be uint8", lambda: sk.unpack_int4(ROW, 12, "int4")),
        ("unpack_int4: dtype is int8, but it must be int4 or uint4", lambda: sk.unpack_int4(np.uint8([1]), 2, "i1")),
    ],
    ValueError: [
        (
            "as_strided_copy: x has shape (6, 3) and strides (8, 48), but it must be C-contiguous",
            lambda: sk.as_strided_copy(X.T, (), ()),
        ),
        (
            "as_strided_copy: stride is (1,), but it must have one entry for each of size (2, 2)",
            lambda: sk.as_strided_copy(X, (2, 2), (1,)),
        ),
        ("as_strided_copy: storage_offset is -1, but it must be 0 or more", lambda: sk.as_strided_copy(X, (), (), -1)),
        (
            f"as_strided_copy: stride ({2**61},) or storage_offset 0 overflows",
            lambda: sk.as_strided_copy(X, (9,), (2**61,)),
        ),
        (
            "as_strided_copy: the size of an array of float64 and shape",
            lambda: sk.as_strided_copy(X, (2**32, 2**32), (0, 0)),
        ),
        ("permute_copy: dims is (0,), but it must name each of the 2 dims of x once", lambda: sk.permute_copy(X, (0,))),
        ("permute_copy: dims is (1, -1), which names dim 1 twice", lambda: sk.permute_copy(X, (1, -1))),
        ("expand_copy: size is (6,), but it needs an entry for each dim", lambda: sk.expand_copy(X, (6,))),
        ("expand_copy: size is (4, 6), but x has shape (3, 6); only an extent of 1", lambda: sk.expand_copy(X, (4, 6))),
        ("expand_copy: size is (-1, 3, 6), but -1 is negative", lambda: sk.expand_copy(X, (-1, 3, 6))),
        ("view_copy: size is (-1, -1), but it may have one -1 at most", lambda: sk.view_copy(X, (-1, -1))),
        ("view_copy: size is (4, -1), but it must hold the 18 elements of x", lambda: sk.view_copy(X, (4, -1))),
        ("view_copy: the size of an array of float64 and shape (0,", lambda: sk.view_copy([], (0, 2**62, 2**62))),
        (
            "unsqueeze_copy: the result would have 65 dims, but an array has 64 at most",
            lambda: sk.unsqueeze_copy(DEEP, 0),
        ),
        ("slice_copy: step is 0, but it must be positive or negative", lambda: sk.slice_copy(X, step=0)),
        ("diagonal_copy: dim1 is 1 and dim2 is -1, but they must be different", lambda: sk.diagonal_copy(X, 0, 1, -1)),
        ("to_copy: backend is 'abacus', but the backends are cpu, numpy", lambda: sk.to_copy(X, backend="abacus")),
        ("triu: x has shape (6,), but it must have 2 dims or more", lambda: sk.triu(ROW)),
        (
            "cat: arrays[2] has shape (4, 5), but arrays[0] has (3, 6); they may differ only in dim 1",
            lambda: sk.cat([X, X, np.zeros((4, 5))], 1),
        ),
        ("cat: arrays[2] has shape (6,), but arrays[1] has (3, 6)", lambda: sk.cat([[], X, ROW])),
        ("cat: arrays is empty, but it must hold at least one array", lambda: sk.cat([])),
        ("cat: arrays[0] is 0-d, but cat needs a dim to join along; use stack", lambda: sk.cat([1, 2])),
        ("cat: the extents of arrays along dim 0 add up to more than 64 bits hold", lambda: sk.cat([HUGE] * 4)),
        ("cat: casting is 'any', but it must be one of", lambda: sk.cat([X], casting="any")),
        ("stack: arrays[1] has shape (0,), but arrays[0] has (3, 6); they must be the same", lambda: sk.stack([X, []])),
        ("stack: the size of an array of uint8 and shape (4,", lambda: sk.stack([HUGE] * 4)),
        ("stack: the result would have 65 dims", lambda: sk.stack([DEEP])),
        ("split_copy: split_size is 0, but it must be 1 or more", lambda: sk.split_copy(X, 0)),
        ("split_copy: out has 1 arrays, but there are 2 results", lambda: sk.split_copy(X, 2, out=[X])),
        (
            "split_with_sizes_copy: split_sizes (1, 1) add up to 2, but dim 0 of x has extent 3",
            lambda: sk.split_with_sizes_copy(X, [1, 1]),
        ),
        (
            "split_with_sizes_copy: split_sizes is [4, -1], but -1 is negative",
            lambda: sk.split_with_sizes_copy(X, [4, -1]),
        ),
        ("pixel_shuffle: x has shape (3, 6), but it must be (..., C, H, W)", lambda: sk.pixel_shuffle(X, 1)),
        (
            "pixel_shuffle: upscale_factor is 3, but its square must divide the 4 channels",
            lambda: sk.pixel_shuffle(IMAGE, 3),
        ),
        (
            "pixel_shuffle: mode is 'RDC', but it must be one of ('CRD', 'DCR')",
            lambda: sk.pixel_shuffle(IMAGE, 2, mode="RDC"),
        ),
        (
            "pixel_unshuffle: downscale_factor is 4, but it must divide the height 6 and width 6",
            lambda: sk.pixel_unshuffle(IMAGE, 4),
        ),
        (
            f"pixel_unshuffle: downscale_factor is {2**32}, which overflows",
            lambda: sk.pixel_unshuffle(IMAGE[:, :0, :0], 2**32),
        ),
        (
            "to_copy: memory_format is 'channels_last', which needs 3, 4 or 5 dims",
            lambda: sk.to_copy(X, memory_format="channels_last"),
        ),
        ("to_dim_order_copy: dim_order is (0, 0), which names dim 0 twice", lambda: sk.to_dim_order_copy(X, (0, 0))),
        ("index_select: index has shape (1, 1), but it must be 0-d or 1-D", lambda: sk.index_select(X, 0, [[0]])),
        ("index_select: index has shape (2,), but for a 0-d x it must have one", lambda: sk.index_select(1, 0, [0, 0])),
        ("embedding: weight has shape (6,), but it must be 2-D", lambda: sk.embedding(ROW, [0])),
        ("embedding: the result would have 65 dims", lambda: sk.embedding(X, DEEP.astype(int))),
        ("gather: index has shape (1,), but it must have as many dims as x", lambda: sk.gather(X, 0, [0])),
        (
            "gather: index has shape (4, 1), but x has (3, 6); only dim 1 may be larger",
            lambda: sk.gather(X, 1, [[0]] * 4),
        ),
        (
            "gather_slices: slice_sizes is (1, 7), but it needs one size for each extent (3, 6)",
            lambda: slices(slice_sizes=(1, 7)),
        ),
        ("gather_slices: offset_dims is (1,), but it needs 2 entries", lambda: slices(offset_dims=(1,))),
        ("gather_slices: offset_dims is (2, 1), but it must be in ascending order", lambda: slices(offset_dims=(2, 1))),
        (
            "gather_slices: start_index_map is (0, 1), but it needs one dim for each of the 1",
            lambda: slices(start_index_map=(0, 1)),
        ),
        ("gather_slices: start_index_map is (0, 0), which names dim 0 twice", lambda: slices(start_index_map=(0, 0))),
        (
            "gather_slices: slice_sizes is (1, 6), but it must be 1 at most in collapsed_slice_dims (1,)",
            lambda: slices(collapsed_slice_dims=(1,)),
        ),
        (
            "gather_slices: start_index_map is (0,) and operand_batching_dims is (0,), but no dim",
            lambda: slices(operand_batching_dims=(0,)),
        ),
        (
            "gather_slices: start_indices_batching_dims is (1,), but it must not hold index_vector_dim",
            lambda: slices(start_indices_batching_dims=(1,)),
        ),
        (
            "gather_slices: operand_batching_dims (0,) of x, of shape (3, 6), must have the extents",
            lambda: slices(start_index_map=1, operand_batching_dims=0, start_indices_batching_dims=0),
        ),
        ("gather_slices: mode is 'wrap', but it must be one of ('raise', 'clip')", lambda: slices(mode="wrap")),
        ("reorder: dst is 'a b', but a tag is one letter for each dim", lambda: sk.reorder(X, "ab", "a b")),
        ("reorder: dst is 'any', which names no layout", lambda: sk.reorder(IMAGE, "nay", "any")),
        ("reorder: src is 'aA', but 'a' may stand only once", lambda: sk.reorder(X, "aA", "ab")),
        ("reorder: dst is 'ab4c', but the block 4c needs 'c' among the letters", lambda: sk.reorder(X, "ab", "ab4c")),
        ("reorder: dst is 'ab0b', but the blocks of 'b' must be 1 or more", lambda: sk.reorder(X, "ab", "ab0b")),
        (
            "reorder: src is 'ab' and dst is 'hw', but the two tags must use the same letters",
            lambda: sk.reorder(X, "ab", "hw"),
        ),
        ("reorder: x has shape (3, 6), but src 'abc' needs 3 dims", lambda: sk.reorder(X, "abc", "cba")),
        ("reorder: src 'C6c' hides the extent of 'c'; pass sizes={'c': ...}", lambda: sk.reorder(X, "C6c", "c")),
        (
            "reorder: x has shape (3, 6), but src 'C8c' with sizes {'c': 18} has (3, 8)",
            lambda: sk.reorder(X, "C8c", "c", sizes={"c": 18}),
        ),
        (
            "reorder: sizes is {'z': 1}, but it may name only the letters ['a', 'b']",
            lambda: sk.reorder(X, "ab", "ba", sizes={"z": 1}),
        ),
        (
            "reorder: scale has shape (6,), but it must be a scalar unless dim says what it runs along",
            lambda: sk.reorder(X, "ab", "ba", scale=ROW),
        ),
        (
            "reorder: shift has shape (6,), but it must be a scalar or a vector of 3 for 'a'",
            lambda: sk.reorder(X, "ab", "ba", shift=ROW, dim="a"),
        ),
        ("reorder: scale has the value inf, but it must be finite", lambda: sk.reorder(X, "ab", "ba", scale=np.inf)),
        ("reorder: the size of an array of float64 and shape", lambda: sk.reorder(X, "ab", f"ab{2**62}b")),
        ("Layout: tag is 'nc', but no size is given for 'c'", lambda: sk.Layout("nc", n=1)),
        ("Layout: the size of 'n' is -1, but -1 is negative", lambda: sk.Layout("n", n=-1)),
        (f"Layout: the size of shape ({2**32}, {2**32}) overflows", lambda: sk.Layout("ab", a=2**32, b=2**32)),
        ("Layout.offset: got ['a'], but it needs one index for each of ['a', 'b']", lambda: PLAIN.offset(a=0)),
        (
            "Reorder: src has sizes {'a': 3, 'b': 6}, but dst has",
            lambda: sk.Reorder(PLAIN, sk.Layout("ab", a=6, b=3), "f4"),
        ),
        (
            "Reorder: x has shape (6, 3), but Layout('ab', a=3, b=6) has (3, 6)",
            lambda: sk.Reorder(PLAIN, PLAIN, "f8")(X.T),
        ),
        ("quantize: scale has the value nan, but", lambda: sk.quantize(X, [1, np.nan, 1], dim=0)),
        (
            "quantize: scale has the value 1e+39, but it must be finite in 32 bits",
            lambda: sk.quantize(np.float32(1), 1e39),
        ),
        ("quantize: zero_point is 8, but for int4 it must be from -8 to 7", lambda: sk.quantize(X, 1, 8, "int4")),
        (
            "quantize: zero_point has the value -1, but it must be from 0 to 255",
            lambda: sk.quantize(X, 1, [0, -1, 0], "u1", dim=0),
        ),
        ("quantize: scale has shape (6,), but without dim it must be a scalar", lambda: sk.quantize(X, ROW)),
        (
            "quantize: scale has shape (6,), but for dim 0 it must be a scalar or (3,)",
            lambda: sk.quantize(X, ROW, dim=0),
        ),
        (
            "quantize: scale has shape (3, 6), but for dim 1 and block_size 4 it must be a scalar or (3, 2)",
            lambda: sk.quantize(X, X, dim=1, block_size=4),
        ),
        ("quantize: block_size is 2, but it needs dim", lambda: sk.quantize(X, 1, block_size=2)),
        ("dequantize: block_size is 0, but it must be 1 or more", lambda: sk.dequantize([1], 1, dim=0, block_size=0)),
        ("unpack_int4: packed has 1 bytes, but size (3,) needs 2", lambda: sk.unpack_int4(np.uint8([1]), 3, "int4")),
        ("empty: size is (2, -1), but -1 is negative", lambda: sk.empty((2, -1))),
        ("empty: memory_format is 'preserve', but it must be one of", lambda: sk.empty(2, memory_format="preserve")),
        ("empty_strided: stride is (-1,), but -1 is negative", lambda: sk.empty_strided((2,), (-1,))),
        (
            f"empty_strided: size (3,) with stride ({2**61},) overflows 64 bits",
            lambda: sk.empty_strided((3,), (2**61,)),
        ),
        (
            "empty_affine_quantized: zero_point is 256, but for uint8",
            lambda: sk.empty_affine_quantized(2, zero_point=256),
        ),
    ],
    MemoryError: [
        ("copy: ", lambda: sk.copy(HUGE)),
        ("expand_copy: ", lambda: sk.expand_copy(1, (2**58,))),
        ("unbind_copy: ", lambda: sk.unbind_copy(HUGE)),
        ("empty: ", lambda: sk.empty(2**60)),
    ],
}


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize(
    ("error", "message", "call"),
    [pytest.param(error, *row, id=row[0]) for error, rows in REFUSALS.items() for row in rows],
)
def test_refusal(error, message, call, backend):
    with sk.use_backend(backend), pytest.raises(error) as refusal:
        call()
    assert refusal.type is error
    assert str(refusal.value).startswith(message)
