"""Scales and integers that the working float cannot hold are refused."""

import numpy as np
import pytest

import stridekit as sk

X = np.float32([1, 2])
LAYOUT = sk.Layout("a", a=2)


@pytest.mark.parametrize("scale", [1e-50, np.float64(1e-46), [1.0, 1e-300], np.array([0, 1e-60])])
@pytest.mark.parametrize(
    "call",
    [
        lambda scale: sk.quantize(X, scale, dim=0),
        lambda scale: sk.dequantize(np.int8([1, 2]), scale, dim=0),
        lambda scale: sk.reorder(X, "a", "a", scale=np.negative(scale), dim="a"),
        lambda scale: sk.Reorder(LAYOUT, LAYOUT, "f4", scale=scale, dim="a"),
        lambda scale: sk.quantize(sk.to_copy(X, backend="meta"), scale, dim=0),
    ],
)
def test_a_scale_that_underflows(call, scale):
    with pytest.raises(ValueError, match=r"scale has the value -?1e-\d+, which is 0 in the 32 bits"):
        call(scale)


def test_tiny_scales_that_do_not():
    assert sk.quantize(np.float64([1e-50, 2e-50]), 1e-50).tolist() == [1, 2]
    assert sk.quantize(X * np.float32(2**-140), 2**-140).tolist() == [1, 2]
    assert sk.reorder(X, "a", "a", shift=1e-50).tolist() == [1, 2]


@pytest.mark.parametrize(
    "call",
    [
        lambda: sk.reorder(np.int64([2**60 + 5]), "a", "a", dtype="int64", shift=-(2**60)),
        lambda: sk.reorder(np.uint64([2**60 + 5]), "a", "a", dtype="float32", shift=-(2**60)),
        lambda: sk.reorder(np.int64([0, -(2**53) - 1]), "a", "A4a", dtype="int64", shift=1),
        lambda: sk.reorder([2**63 + 1, 1], "a", "a", dtype="uint64", scale=1),
        lambda: sk.reorder(np.int32([2**31 - 1]), "a", "a", dtype=">i8", scale=2**30 + 1),
        lambda: sk.reorder(np.uint8([1]), "a", "a", dtype="uint64", shift=2**60),
        lambda: sk.Reorder(LAYOUT, LAYOUT, "i8", dtype="i8", scale=[1, 3], dim="a")(np.int64([1, 2**52 + 1])),
        lambda: sk.dequantize(np.int64([2**60 + 5]), 1, 2**60),
        lambda: sk.dequantize(np.int64([2**60 + 5]), 1, np.int64([2**60])),
    ],
)
def test_wide_integers_lose_no_digits(call):
    with pytest.raises(ValueError, match=rf"2\*\*5[23]|{2**52}"):
        call()


def test_wide_integers_that_float64_serves():
    assert sk.reorder(np.int64([2**51 + 5]), "a", "a", dtype="int64", shift=-(2**51)).tolist() == [5]
    assert sk.reorder(np.int64([2**60]), "a", "a", dtype="int64", scale=2**-30).tolist() == [2**30]
    assert sk.reorder(np.int64([2**60]), "a", "a", dtype="float64", scale=0.5, shift=1).tolist() == [2**59]
    padded = np.int64([[1, 2**62]])
    assert sk.reorder(padded, "A2a", "a", sizes={"a": 1}, dtype="int64", scale=3).tolist() == [3]
