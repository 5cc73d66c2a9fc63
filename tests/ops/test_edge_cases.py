"""Inputs that broke other libraries."""

import ml_dtypes
import numpy as np
import pytest
from numpy import arange, inf, nan
from numpy.exceptions import AxisError
from numpy.lib.stride_tricks import as_strided

import stridekit as sk

pytestmark = pytest.mark.usefixtures("engine")


def test_strides_may_not_read_past_the_end():
    with pytest.raises(ValueError, match="reach elements 0 to 7, but x has 6"):
        sk.as_strided_copy(arange(6), (3, 2), (3, 1))


def test_negative_stride():
    assert sk.as_strided_copy(arange(6), (3,), (-2,), 5).tolist() == [5, 3, 1]
    with pytest.raises(ValueError, match="reach elements -1 to 3"):
        sk.as_strided_copy(arange(6), (3,), (-2,), 3)


def test_a_slice_does_not_see_its_parent():
    with pytest.raises(ValueError, match="x has 3"):
        sk.as_strided_copy(arange(8)[2:5], (4,), (1,))


def test_empty_inputs_skip_no_checks():
    with pytest.raises(AxisError):
        sk.cat([np.empty(0)] * 2, 5)


def test_an_empty_result_has_the_right_shape():
    assert sk.pixel_unshuffle(np.empty((0, 2, 6, 6)), 3).shape == (0, 18, 2, 2)


def test_out_overlaps_an_input():
    b = arange(4)
    assert sk.cat([b[2:], b[:2]], out=b).tolist() == [2, 3, 0, 1]


def test_out_overlaps_itself():
    with pytest.raises(ValueError, match="overlap"):
        sk.copy(arange(3), out=as_strided(arange(1), (3,), (0,)))


def test_strided_out_is_not_taken_as_dense():
    z = np.zeros(4, int)
    sk.index_select([5, 6, 7], 0, [2, 0], out=z[::2])
    assert z.tolist() == [7, 0, 5, 0]


def test_channels_last_input():
    result = sk.pixel_unshuffle(sk.to_copy(arange(8).reshape(1, 2, 2, 2), memory_format="channels_last"), 2)
    assert result.tolist() == arange(8).reshape(1, 8, 1, 1).tolist()


@pytest.mark.parametrize("factor", [0, -2, 2**32])
def test_absurd_factor(factor):
    with pytest.raises(ValueError, match=f"upscale_factor is {factor}"):
        sk.pixel_shuffle(np.ones((4, 2, 2)), factor)


def test_offsets_do_not_overflow():
    x = arange(1, 7).reshape(2, 3)
    assert sk.tril(x, 2**63 - 1).tolist() == sk.triu(x, -(2**63)).tolist() == x.tolist()
    assert sk.diagonal_copy(x, 2**40).shape == (0,)


def test_a_mask_does_not_multiply():
    np.testing.assert_array_equal(sk.tril([[1, inf], [nan, 2]]), [[1, 0], [nan, 2]])


def test_an_index_does_not_wrap_when_narrowed():
    with pytest.raises(IndexError, match=str(2**64 - 1)):
        sk.index_select([5, 6, 7], 0, np.uint64([2**64 - 1]))


def test_offsets_past_32_bits():
    weight = np.zeros((65537, 65536), "u1")  # Only the pages that are written take memory.
    weight[-1] = 7
    assert (sk.embedding(weight, np.int32([65536])) == 7).all()


def test_rounds_once():
    assert sk.to_copy([1 + 2**-11 + 2**-30], "float16").tolist() == [1.0009765625]


def test_nan_does_not_become_infinity():
    result = sk.to_copy(np.full(67, 0x7F800001, "u4").view("f4"), ml_dtypes.bfloat16)
    assert (result.view("u2") & 0x7FFF > 0x7F80).all()


def test_a_cast_does_not_depend_on_the_cpu(no_reports):
    assert sk.to_copy([-3.5, 300, nan, inf], "uint8").tolist() == [0, 255, 0, 255]


def test_byte_order():
    assert sk.to_copy(np.array([1, 256], ">i2"), "float32").tolist() == [1, 256]


def test_ties_and_reciprocals():
    assert sk.quantize(np.float32([0.5, 1.5, 2.5, -0.5]), 1, 1).tolist() == [1, 3, 3, 1]
    assert sk.quantize(np.float32([1.55]), 0.1).tolist() == [15]
    assert sk.quantize(np.full(67, 1.55, "f4"), 0.1).tolist() == [15] * 67


def test_vector_body_and_scalar_tail_agree():
    assert sk.quantize(np.full(259, 3e9, "f4"), 1, 0, "uint8").tolist() == [255] * 259


def test_dirty_padding():
    out = np.full((1, 1, 1, 1, 8), nan)
    sk.reorder(np.reshape([1.0, 2.0, 3.0], (1, 3, 1, 1)), "nchw", "nChw8c", out=out)
    assert out.ravel().tolist() == [1, 2, 3, 0, 0, 0, 0, 0]
