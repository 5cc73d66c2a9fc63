"""What each op's own entry in the manual promises, on small cases with the values written out."""

import ml_dtypes
import numpy as np
import oracles
import pytest
from draws import INTEGERS, NIBBLES

import stridekit as sk

pytestmark = pytest.mark.usefixtures("engine")


def test_as_strided_copy_of_no_elements_reads_nothing():
    assert sk.as_strided_copy(np.arange(2), (0, 9), (99, 99), 99).shape == (0, 9)


def test_squeeze_copy_keeps_a_named_dim_that_is_not_1():
    x = np.zeros((1, 2, 1))
    assert [sk.squeeze_copy(x, dim).shape for dim in (None, 1, -1, (0, 1), ())] == [
        (2,),
        (1, 2, 1),
        (1, 2),
        (2, 1),
        (1, 2, 1),
    ]


def test_cat_skips_a_1d_empty_input_with_its_dtype():
    rows = np.ones((2, 3), "i1")
    oracles.assert_same(sk.cat([np.empty(0, "U4"), rows, [], rows], 1), np.ones((2, 6), "i1"))
    assert sk.cat([np.empty(0, "f4"), rows[0]]).dtype == "f4"


@pytest.mark.parametrize(
    "pair", ["u1 i1", "i8 f4", "? f2", ">i2 >i2", "u8 i8", "U2 U5", "M8[s] M8[ms]", "f4 c8", "O i2"]
)
def test_joins_promote_as_numpy_does(pair):
    arrays = [np.arange(3).astype(dtype) for dtype in pair.split()]
    oracles.assert_same(sk.cat(arrays), np.concatenate(arrays))
    oracles.assert_same(sk.stack(arrays, 1), np.stack(arrays, 1))


@pytest.mark.parametrize(("pair", "dtype"), [("M8[s] M8[ms]", "M8"), ("U2 U5", "U"), ("S5 U2", "U")])
def test_an_open_unit_or_length_holds_every_input(pair, dtype):
    arrays = [np.array([12345]).astype(each) for each in pair.split()]
    oracles.assert_same(sk.cat(arrays, dtype=dtype), np.concatenate(arrays))


@pytest.mark.parametrize("casting", ["no", "equiv", "safe", "same_kind", "unsafe"])
@pytest.mark.parametrize("dtype", ["i4", ">i4", "i8", "i2", "u2"])
def test_casting_is_numpys(dtype, casting):
    x = np.int32([1, 2])
    if np.can_cast(x.dtype, dtype, casting):
        assert sk.cat([x, x], dtype=dtype, casting=casting).tolist() == [1, 2, 1, 2]
    else:
        with pytest.raises(TypeError, match=f"casting='{casting}'"):
            sk.cat([x, x], dtype=dtype, casting=casting)


def test_joins_take_any_iterable():
    x = np.arange(6).reshape(2, 3)
    assert sk.cat(x).tolist() == sk.cat(row for row in x).tolist() == list(range(6))


def test_splits_of_nothing():
    assert [piece.shape for piece in sk.split_copy(np.zeros((0, 2)), 3)] == [(0, 2)]
    assert sk.unbind_copy(np.zeros((0, 2))) == sk.split_with_sizes_copy(np.zeros((0, 2)), []) == ()


def test_the_two_channel_orders_of_pixel_shuffle():
    x = np.arange(8).reshape(8, 1, 1)
    assert sk.pixel_shuffle(x, 2).tolist() == [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]
    assert sk.pixel_shuffle(x, 2, mode="DCR").tolist() == [[[0, 2], [4, 6]], [[1, 3], [5, 7]]]


def test_channels_last_keeps_the_shape():
    x = np.zeros((2, 3, 4, 5), "u1")
    for result in (sk.to_copy(x, memory_format="channels_last"), sk.to_dim_order_copy(x, (0, 2, 3, 1))):
        assert (result.shape, result.strides) == (x.shape, (60, 1, 15, 3))


def test_indices_of_any_integer_kind():
    for index in (*(np.array([2, 0], dtype) for dtype in INTEGERS + NIBBLES), [np.uint64(2), -3], range(2, -1, -2)):
        assert sk.index_select([5, 6, 7], 0, index).tolist() == [7, 5]


def test_narrow_indices_count_from_the_end_of_a_long_dim():
    assert sk.index_select(np.arange(1000), 0, np.int8([-1, -128, 127])).tolist() == [999, 872, 127]


def test_empty_lists_are_indices():
    x = np.zeros((2, 3))
    assert sk.index_select(x, 1, []).shape == sk.gather(x, 1, [[], []]).shape == (2, 0)
    assert sk.embedding(x, [[]]).shape == (1, 0, 3)


def test_gather_slices_with_batching_dims_and_a_start_to_clip():
    x = np.arange(1000).reshape(10, 10, 10)[:2]  # Each value spells its own index.
    starts = np.array([[[3, 5], [0, 7]], [[9, 1], [4, 0]]])
    numbers = {
        "slice_sizes": (1, 1, 2),
        "offset_dims": (1,),
        "collapsed_slice_dims": (1,),
        "operand_batching_dims": (0,),
        "start_indices_batching_dims": (1,),
        "start_index_map": (2, 1),
    }
    wanted = np.array([[[53, 170], [54, 171]], [[18, 104], [19, 105]]])
    oracles.assert_same(oracles.gather_slices(x, starts, **numbers), wanted)
    oracles.assert_same(sk.gather_slices(x, starts, **numbers, mode="clip"), wanted)
    with pytest.raises(IndexError, match="has the value 9"):
        sk.gather_slices(x, starts, **numbers)


def test_quantize_per_channel_and_per_block():
    x = np.float32([[2, 4, 6], [8, 10, 12]])
    assert sk.quantize(x, [1, 2], [0, -1], dim=0).tolist() == [[2, 4, 6], [3, 4, 5]]
    assert sk.quantize(x, [[2, 3], [1, 4]], dim=-1, block_size=2).tolist() == [[1, 2, 2], [8, 10, 3]]


def test_nan_and_a_scale_of_0_give_the_zero_point(no_reports):
    x = np.tile(np.float32([np.nan, np.inf, -np.inf, 0, 1]), 13)
    assert sk.quantize(x, 1, 3).tolist() == [3, 127, -128, 3, 4] * 13
    assert sk.quantize(x, 0, 3).tolist() == sk.quantize(x, -0.0, 3).tolist() == [3] * 65


def test_scaling_has_no_fused_multiply_add():
    for dtype, small in (("f4", 2**-13), ("f8", 2**-28)):
        assert not sk.reorder(np.full(67, 1 + small, dtype), "a", "a", scale=1 - small, shift=-1).any()


def test_scaling_is_in_float64_beside_a_wide_type():
    assert sk.reorder(np.int32([2**24 + 1]), "a", "a", shift=-(2**24), dtype="f4").item() == 1
    assert sk.reorder(np.float32([1]), "a", "a", shift=2**24, dtype="i4").item() == 2**24 + 1
    assert sk.dequantize(np.int32([2**24 + 1]), 1, 2**24).item() == 1
    assert sk.reorder(np.float32([2**24]), "a", "a", scale=1 + 2**-30, shift=-(2**24)).item() == 0


def test_a_scale_alone_keeps_the_sign_of_zero():
    assert np.signbit(sk.reorder(np.full(67, -0.0), "a", "a", scale=2)).all()


def test_padding_is_not_shifted():
    assert sk.reorder([1.0, 2.0, 3.0], "c", "C4c", scale=[1, 2, 3], shift=10, dim="C").tolist() == [[11, 14, 19, 0]]


def test_int4_has_the_first_value_in_the_low_half():
    q = np.array([1, -2, 7], ml_dtypes.int4)
    assert sk.pack_int4(q).tolist() == [0xE1, 0x07]
    assert sk.unpack_int4(np.uint8([0xE1, 0xF7]), 3, "int4").tolist() == [1, -2, 7]


@pytest.mark.parametrize("shape", [(1501, 1001), (3, 2**20 + 1)])
def test_int4_of_a_strided_array_too_large_to_stage_at_once(shape):
    q = np.random.default_rng(0).integers(0, 16, shape[::-1], "u1").view(ml_dtypes.uint4).T
    packed = sk.pack_int4(q)
    oracles.assert_same(packed, oracles.pack_int4(q))
    assert (sk.unpack_int4(packed, shape, q.dtype, out=np.zeros_like(q)).view("u1") == q.view("u1")).all()


def test_a_quantized_array_unpacks_into_dequantize():
    q = sk.empty_affine_quantized((2,), scale=0.5, zero_point=128)
    q.values[:] = [128, 131]
    assert sk.dequantize(*q).tolist() == [0, 1.5]


def test_factories_give_the_strides_asked_for():
    assert sk.empty((2, 3, 4), "u1", memory_format="channels_last").strides == (12, 1, 3)
    assert sk.empty_like(np.zeros((2, 3, 4)).transpose(1, 2, 0), "u1").strides == (4, 1, 12)
    for size, stride in (((2, 3), (0, 5)), ((2, 2), (3, 0)), ((1, 2), (9, 1))):
        made = sk.empty_strided(size, stride, "u1")
        made[...] = 1
        assert (made.shape, made.strides) == (size, stride)
    assert sk.empty_strided((2, 2), (3, 0), object).tolist() == [[None, None]] * 2


def test_a_scale_may_be_an_integer_past_64_bits():
    assert sk.dequantize([1], 2**70).item() == sk.reorder([1.0], "a", "a", scale=2**70).item() == 2.0**70
