"""Each family on more than 2**32 elements: `pytest -m large`. A test needs up to 17 GiB of memory."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import stridekit as sk
import stridekit.numpy as snp

pytestmark = pytest.mark.large

ROWS, COLUMNS = 65_538, 65_540
LINE = np.random.default_rng(0).integers(0, 256, ROWS + COLUMNS - 1, "u1")
PATTERN = sliding_window_view(LINE, COLUMNS)  # No two rows are alike, yet it takes no memory.
PATTERN_T = sliding_window_view(LINE, ROWS)


@pytest.fixture(scope="module")
def x():
    return PATTERN.copy()


def assert_rows(result, wanted, change=lambda rows, start: rows):
    assert len(result) == len(wanted)
    for start in range(0, len(result), 256):
        assert np.array_equal(result[start : start + 256], change(wanted[start : start + 256], start)), start


def test_too_many_inputs_for_numpy():
    with pytest.raises(ValueError, match="only supports up to"):
        snp.concatenate((np.ones(1),) * 2**31)


def test_one_run(x):
    assert_rows(sk.copy(x.ravel()).reshape(x.shape), PATTERN)


def test_one_reversed_run(x):
    assert_rows(sk.slice_copy(x.ravel(), step=-1).reshape(x.shape), PATTERN[::-1, ::-1])


def test_fill():
    assert_rows(
        sk.expand_copy(np.uint8(7), (ROWS * COLUMNS,)).reshape(ROWS, -1), np.broadcast_to(np.uint8(7), PATTERN.shape)
    )


def test_transpose(x):
    assert_rows(sk.transpose_copy(x, 0, 1), PATTERN_T)


def test_narrow_transpose(x):
    for lane, plane in enumerate(sk.permute_copy(x.reshape(-1, 4), (1, 0))):
        assert_rows(plane.reshape(ROWS, -1), PATTERN[:, lane::4])


def test_triangle(x):
    assert_rows(sk.tril(x, 3), PATTERN, lambda rows, start: np.tril(rows, start + 3))


def test_cat(x):
    assert_rows(sk.cat([x[:-1].ravel(), x[-1]]).reshape(x.shape), PATTERN)


def test_stack(x):
    assert_rows(sk.stack([x.ravel()[0::2], x.ravel()[1::2]], 1).reshape(x.shape), PATTERN)


def test_split(x):
    body, last = sk.split_copy(x.ravel(), x.size - COLUMNS)
    assert_rows(body.reshape(-1, COLUMNS), PATTERN[:-1])
    assert np.array_equal(last, PATTERN[-1])


def test_pixel_unshuffle(x):
    for cell, plane in enumerate(sk.pixel_unshuffle(x[None], 2)):
        assert_rows(plane, PATTERN[cell // 2 :: 2, cell % 2 :: 2])


def test_conversion(x):
    assert_rows(sk.to_copy(x, "i2"), PATTERN)


def test_index_select(x):
    assert_rows(sk.index_select(x, 0, ~np.arange(ROWS, dtype="i4")), PATTERN[::-1])
    places = np.array([2**31, 2**32, 2**32 + 5, -1])
    assert np.array_equal(sk.index_select(x.ravel(), 0, places), x.ravel()[places])


def test_more_than_2_to_the_32_indices(x):
    table = ~np.arange(256, dtype="u1")
    assert_rows(sk.gather(table, 0, x.ravel()).reshape(x.shape), PATTERN, lambda rows, _: ~rows)


def test_gather_slices(x):
    halves = sk.gather_slices(x, [[ROWS // 2], [0]], (ROWS // 2, COLUMNS), offset_dims=(1, 2), start_index_map=0)
    assert_rows(halves[0], PATTERN[ROWS // 2 :])
    assert_rows(halves[1], PATTERN[: ROWS // 2])


def test_reorder(x):
    result = sk.reorder(x, "ab", "aB16b", dtype="i1").reshape(ROWS, -1)
    assert_rows(result[:, :COLUMNS], PATTERN, lambda rows, _: np.minimum(rows, 127))
    assert not result[:, COLUMNS:].any()


def test_quantize(x):
    zero_points = (np.arange(ROWS) % 100).astype("u1")
    result = sk.quantize(x, 1.0, zero_points, "u1", dim=0)
    assert_rows(
        result, PATTERN, lambda rows, start: np.minimum(rows, 255 - (z := zero_points[start : start + 256, None])) + z
    )


def test_pack_int4(x):
    packed = sk.pack_int4(x.view(ml_dtypes.uint4)).reshape(ROWS, -1)
    assert_rows(packed, PATTERN, lambda rows, _: rows[:, 0::2] & 15 | rows[:, 1::2] << 4)
